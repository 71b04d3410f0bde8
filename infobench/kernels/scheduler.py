"""The connection to a Dask scheduler, and one job's blocks spread over its workers."""

import math
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from importlib.util import find_spec
from itertools import islice
from platform import python_version_tuple
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any

lazy import cloudpickle
lazy from distributed import Client, KilledWorker

from infobench.kernels.progress import paced, portion
from infobench.kernels.threads import threads

_RECOUNT_SECONDS = 2.0
_PYTHON = ".".join(python_version_tuple()[:2])
CANCELLED = "the scheduler has gone, or has cancelled the work"


class Connection:
    """`scheduler` is an address, or Dask's `Cluster` or `Client`. Faults are `ConnectionError`s."""

    def __init__(self, scheduler: Any) -> None:
        if find_spec("distributed") is None:
            raise ConnectionError("a scheduler needs Dask: pip install '.[cluster]' in a clone")
        self._owns_client = not isinstance(scheduler, Client)
        try:
            self.client = (
                Client(scheduler, set_as_default=False) if self._owns_client else scheduler
            )
        except (OSError, ValueError, TypeError) as error:
            raise ConnectionError(f"cannot reach the scheduler {scheduler!r}: {error}") from None
        self.threads, self._counted = 0, -math.inf
        self._checked: set[str] = set()

    def capacity(self) -> int:
        """How many tasks to keep under way."""
        if self.client.status != "running":
            raise ConnectionError("the connection to the scheduler was lost")
        if monotonic() > self._counted + _RECOUNT_SECONDS:
            try:
                workers = self.client.nthreads()
                is_new = workers.keys() - self._checked
                versions: Any = self.client.get_versions() if is_new else {"workers": {}}
            except OSError as error:
                raise ConnectionError(f"the scheduler does not answer: {error}") from None
            self._check_python(versions["workers"])
            self.threads, self._counted = sum(workers.values()), monotonic()
        # Twice the threads hides the round trip, and lets Dask's adaptive scaling see a queue.
        return max(2 * self.threads, 1)

    def _check_python(self, versions: dict[str, Any]) -> None:
        """Functions travel as bytecode, which crashes any other version."""
        for address, found in versions.items():
            if not (python := found["host"]["python"]).startswith(f"{_PYTHON}."):
                theirs = ".".join(python.split(".")[:2])
                raise ConnectionError(
                    f"the Dask worker {address} runs Python {theirs}, and this program {_PYTHON}; "
                    "start the workers with the same one"
                )
            self._checked.add(address)

    def close(self) -> None:
        if self._owns_client:
            self.client.close()


def over_blocks[Block, Result](
    work: Callable[[Block], Result],
    blocks: Sequence[Block],
    take: Callable[[int, Result], None],
    scheduler: Any = None,
) -> None:
    """`take(i, work(blocks[i]))` for each block, in any order, with the work on the `scheduler`.

    `work` travels once to each worker, and blocks should be small. Few results are held at once.
    """
    if scheduler is None:
        for place in paced(range(len(blocks))):
            take(place, work(blocks[place]))
        return
    with closing(Connection(scheduler)) as connection:
        try:
            with closing(_results(connection, work, blocks)) as results:
                for place, result in results:
                    with portion(1 / len(blocks)):
                        take(place, result)
        except KilledWorker as error:
            raise ConnectionError(
                f"workers keep dying, perhaps for want of memory: {error}"
            ) from None
        except CancelledError:
            raise ConnectionError(CANCELLED) from None


def _results(connection: Connection, work: Callable[..., Any], blocks: Sequence[Any]) -> Any:
    client, waiting, running = connection.client, enumerate(blocks), dict[Any, int]()
    finished: SimpleQueue[Any] = SimpleQueue()
    connection.capacity()
    if not connection.threads:
        warnings.warn("the scheduler has no workers yet; waiting for them", stacklevel=1)
    # As a task, not as scattered data, so that the scheduler can replace a dead worker's copy.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        parcel = client.submit(_Parcel, cloudpickle.dumps(work), pure=False)
    try:
        while True:
            for place, block in islice(waiting, max(connection.capacity() - len(running), 0)):
                running[future := client.submit(_open, parcel, block, pure=False)] = place
                future.add_done_callback(finished.put)
            if not running:
                return
            with suppress(Empty):  # meanwhile new workers may have come
                future = finished.get(timeout=_RECOUNT_SECONDS)
                yield running.pop(future), future.result()
    finally:
        if running and client.status == "running":
            client.cancel(list(running))


class _Parcel:
    """A pickle that is opened once on each worker, and in a task, since that may compile."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled, self._lock, self._content = pickled, threading.Lock(), None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self._pickled,)

    def content(self) -> Any:
        with self._lock:
            if self._content is None:
                self._content = cloudpickle.loads(self._pickled)
        return self._content


def _open(work: _Parcel, block: Any) -> Any:
    with threads(1):  # Dask runs a task on each of its own
        return work.content()(block)
