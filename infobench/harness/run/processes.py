"""Worker processes on this machine, and the back end that runs batches on them."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any, Protocol

import psutil

from infobench.harness.define.plan import Job
from infobench.harness.errors import SweepStopped
from infobench.harness.run.worker import READY
from infobench.harness.trial import FAILED, Result, Task
from infobench.kernels.threads import thread_count

Deliver = Callable[[Task, Result], None]

_START = """import sys
scratch, *sys.path[:] = sys.argv[1:]
from infobench.harness.run.worker import serve
serve(scratch)"""
# Libraries' sums change with their thread count, and a value must not depend on the job count.
_ONE_THREAD = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR")


class Backend(Protocol):
    def capacity(self) -> int:
        """How many batches to keep under way."""

    def submit(self, job: Job, tasks: list[Task], deliver: Deliver) -> Future[Any]:
        """Run the first few tasks, and deliver their results in order.

        The future's result is true if they were lost with their host, by the fault of any batch.
        """

    def close(self) -> None:
        """End all work at once."""


class Worker:
    def __init__(self, threads: int) -> None:
        limits = {f"{library}_NUM_THREADS": "1" for library in _ONE_THREAD}
        limits |= {"VECLIB_MAXIMUM_THREADS": "1", "NUMBA_NUM_THREADS": str(threads)}
        self._scratch = TemporaryDirectory(prefix="infobench-", ignore_cleanup_errors=True)
        self.process: Any = subprocess.Popen(
            [sys.executable, "-c", _START, self._scratch.name, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **limits, "PYTHONHASHSEED": "0"},
            # Ctrl-C is for the sweep to handle. Windows has the second way, and others the first.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._job: Job | None = None
        self._killed = False

    def run(self, job: Job, tasks: list[Task], deliver: Deliver) -> None:
        done, since = 0, None
        try:
            pickle.dump((None if job == self._job else job, tasks), self.process.stdin)
            self.process.stdin.flush()
            self._job, since = job, perf_counter()
            if (answer := pickle.load(self.process.stdout)) != READY:
                raise SweepStopped(f"a worker cannot load {job.code.name}: {answer}")
            since = perf_counter()
            while (answer := pickle.load(self.process.stdout)) is not None:
                deliver(tasks[done], Result(*answer))
                done, since = done + 1, perf_counter()
        except EOFError, OSError, pickle.UnpicklingError:  # a dead pipe is EINVAL on Windows
            status = self.process.wait()
            if not self._killed and done < len(tasks):
                seconds = perf_counter() - since if since else 0.0
                cause = _cause(status, seconds, job.time_limit)
                deliver(tasks[done], Result(FAILED, cause, {}, seconds, lost_process=True))

    def kill(self) -> None:
        self._killed = True
        if self.process.poll() is None:
            with suppress(psutil.Error):
                for child in psutil.Process(self.process.pid).children(recursive=True):
                    child.kill()
            self.process.kill()
        self.process.wait()

    def close(self) -> None:
        self.kill()
        self.process.stdout.close()
        with suppress(OSError):
            self.process.stdin.close()
        self._scratch.cleanup()


def _cause(status: int, seconds: float, limit: float | None) -> str:
    # The clock here starts a little after the worker's own.
    if status == 1 and limit and seconds > 0.9 * limit - 0.1:
        return f"passed the time limit of {limit:g} s"
    if status >= 0:
        return f"its process crashed with exit status {status}"
    hint = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
    return f"its process crashed with signal {-status} ({signal.strsignal(-status)}){hint}"


class Pool:
    """Lends a worker to each thread that asks, and replaces those that die."""

    def __init__(self, threads_each: int) -> None:
        self._threads_each = threads_each
        self._lock = threading.Lock()
        self._idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self._closed = False

    def run(self, job: Job, tasks: list[Task], deliver: Deliver) -> None:
        with self._lock:
            if self._closed:
                return
            while self._idle and self._idle[-1].process.poll() is not None:
                self._idle.pop().close()
            worker = self._idle.pop() if self._idle else Worker(self._threads_each)
            self._busy.add(worker)
        try:
            worker.run(job, tasks, deliver)
        finally:
            with self._lock:
                self._busy.remove(worker)
                self._idle.append(worker)
            if self._closed:
                self.release_idle()

    def release_idle(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for worker in self._busy:
                worker.kill()
        self.release_idle()


class LocalBackend:
    """`jobs` processes, which share the allowed threads among them."""

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._pool = Pool(max(thread_count() // jobs, 1))
        self._executor = ThreadPoolExecutor(jobs)

    def capacity(self) -> int:
        return self._jobs

    def submit(self, job: Job, tasks: list[Task], deliver: Deliver) -> Future[Any]:
        return self._executor.submit(self._pool.run, job, tasks, deliver)

    def close(self) -> None:
        self._pool.close()
        self._executor.shutdown(cancel_futures=True)
