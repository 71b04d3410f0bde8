"""The back end for Dask distributed.

A Dask task hands its batch to a worker process of ours, just as a local thread does. So a trial
that crashes or hangs takes no Dask worker with it, and the values are the same.
"""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Any
from uuid import uuid4

lazy from distributed import KilledWorker

from infobench.harness.define.plan import Job
from infobench.harness.errors import SweepError, SweepStopped, explain
from infobench.harness.run.processes import Deliver, Pool
from infobench.harness.trial import Result, Task
from infobench.kernels.scheduler import CANCELLED, Connection

_IDLE_SECONDS = 60.0

# On a Dask worker: the processes of each sweep, and the timer that ends them if it falls silent.
_pools: dict[str, Pool] = {}
_timers: dict[str, threading.Timer] = {}
_lock = threading.Lock()


class DaskBackend:
    """`scheduler` is an address, or Dask's `Cluster` or `Client`."""

    def __init__(self, scheduler: Any, say: Callable[[str], None]) -> None:
        try:
            self._connection = Connection(scheduler)
        except ConnectionError as error:
            raise SweepError(str(error)) from None
        self._client, self._token = self._connection.client, uuid4().hex
        self._executor = self._client.get_executor(pure=False)
        try:
            self.capacity()
        except SweepStopped:
            self.close()
            raise
        if not self._connection.threads:
            say("The scheduler has no workers yet; the sweep waits for them.")

    def capacity(self) -> int:
        try:
            return self._connection.capacity()
        except ConnectionError as error:
            raise SweepStopped(str(error)) from None

    def submit(self, job: Job, tasks: list[Task], deliver: Deliver) -> Future[Any]:
        delivered: Future[bool] = Future()

        def hand_over(remote: Future[list[Result]]) -> None:
            try:
                for task, result in zip(tasks, remote.result(), strict=False):
                    deliver(task, result)
            except KilledWorker:  # Dask counts a worker's death against every task sent to it
                delivered.set_result(True)
            except CancelledError:
                delivered.set_exception(SweepStopped(CANCELLED))
            except SweepStopped as error:
                delivered.set_exception(error)
            except Exception as error:
                delivered.set_exception(SweepStopped(f"Dask failed: {explain(error)}"))
            else:
                delivered.set_result(False)

        batch = _Batch(self._token, job, tasks)
        self._executor.submit(_run_batch, batch).add_done_callback(hand_over)
        return delivered

    def close(self) -> None:
        if self._client.status == "running":
            with suppress(OSError):
                self._executor.shutdown(wait=False)
                self._client.run(_close_pool, self._token, on_error="ignore")
        self._connection.close()


class _Batch:
    """Opaque to Dask, which would search lists and data classes item by item for its own keys."""

    def __init__(self, token: str, job: Job, tasks: list[Task]) -> None:
        self.token, self.job, self.tasks = token, job, tasks


def _run_batch(batch: _Batch) -> list[Result]:
    with _lock:
        pool = _pools.setdefault(batch.token, Pool(threads_each=1))
    results: list[Result] = []
    try:
        pool.run(batch.job, batch.tasks, lambda _, result: results.append(result))
    finally:
        timer = threading.Timer(_IDLE_SECONDS, pool.release_idle)
        timer.daemon = True
        with _lock:
            if batch.token in _timers:
                _timers[batch.token].cancel()
            _timers[batch.token] = timer
            timer.start()
    return results


def _close_pool(token: str) -> None:
    with _lock:
        pool = _pools.setdefault(token, Pool(threads_each=1))  # kept, to turn late batches away
    pool.close()
