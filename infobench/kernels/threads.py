"""A thread pool for serial kernels that release the GIL.

Unlike `parallel=True`, it is safe from several threads and after a fork, and Ctrl-C waits for
one task only. Where a cut could change a bit of the result, it is made by `spans`, without regard
to the thread count. Other work is cut by `shares`, for the threads at hand.
"""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache, partial
from numbers import Integral
from queue import SimpleQueue
from typing import Any

import numba

from infobench.kernels.cgroups import allowed_cores

_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)
# Set inside a parallel task. It gets an entry when the outermost call is interrupted.
_abandoned: ContextVar[list[bool] | None] = ContextVar("abandoned", default=None)
# Makes the context manager inside which the pool's threads work on this caller's tasks.
task_setting: ContextVar[Callable[[], Any]] = ContextVar("task_setting", default=nullcontext)


@contextmanager
def threads(n: int) -> Iterator[None]:
    """Use at most `n` threads for the calls that this thread makes inside the block.

    `NUMBA_NUM_THREADS` limits the whole process. Results are the same for any count.

    Examples
    --------
    >>> import infobench as ib
    >>> with ib.threads(1):
    ...     ib.total_variation([1, 0], [0, 1])
    1.0
    """
    if not isinstance(n, Integral) or n < 1:
        raise ValueError(f"the number of threads must be a whole number, at least 1; got {n!r}")
    with _limit.set(int(n)):
        yield


def thread_count() -> int:
    """How many threads a call made from here may use."""
    if (limit := _limit.get()) == 1:
        return 1
    most = int(min(numba.config.NUMBA_NUM_THREADS, allowed_cores()))
    return min(limit or most, most)


def spans(count: int, step: int, start: int = 0) -> list[slice]:
    """Cut `range(start, count)` into slices of `step` items, at least one each."""
    step = max(step, 1)
    return [slice(first, min(first + step, count)) for first in range(start, count, step)]


def shares(count: int, least: float, most: float = math.inf, unit: int = 1) -> list[slice]:
    """Cut `range(count)` evenly for the threads at hand, at multiples of `unit`.

    A slice has from `least` to `most` items, roughly. Only for work that no cut can change.
    """
    if count < 2 * least and count <= most:
        return [slice(0, count)] if count else []
    at_hand = thread_count()
    tasks = max(
        min(2 * at_hand - (at_hand == 1), int(count / max(least, 1))),
        math.ceil(count / max(most, 1)),
        1,
    )
    tasks += -tasks % at_hand if tasks > at_hand else 0  # so that no thread finishes alone
    return spans(count, -(-count // (tasks * unit)) * unit)


def threads_of_tasks(count: int, tasks: int) -> list[int]:
    """How tasks share `count` threads. Where they are few, each has several for its own calls."""
    each, spare = divmod(count, tasks)
    return [max(each + (task < spare), 1) for task in range(tasks)]


def run_tasks[Task, Result](work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """`[work(task) for task in tasks]`, on the allowed threads.

    Keep a task under half a second, so that Ctrl-C is prompt. If several tasks raise, the
    earliest one's error is reported.
    """
    count = thread_count() if len(tasks) > 1 else 1
    if count == 1:
        return [_run(work, task) for task in tasks]

    results: list[Any] = [None] * len(tasks)
    errors: dict[int, BaseException] = {}
    queue = threading.serialize_iterator(enumerate(threads_of_tasks(count, len(tasks))))
    if (abandoned := _abandoned.get()) is None:
        abandoned = []

    def drain(caught: type[BaseException]) -> None:
        with _abandoned.set(abandoned):
            while not errors and (item := next(queue, None)):
                try:
                    with _limit.set(item[1]):
                        results[item[0]] = _run(work, tasks[item[0]])
                except caught as error:
                    errors[item[0]] = error

    def assist(turn: threading.Lock) -> None:
        with turn:
            if not (finished or abandoned):
                with task_setting.get()():
                    drain(BaseException)

    # A helper holds its lock while it works. One that comes late finds nothing left to do.
    finished: list[bool] = []
    turns = [threading.Lock() for _ in range(min(count, len(tasks)) - 1)]
    try:
        for turn in turns:
            # The copied context also carries NumPy's error state to the other threads.
            _pool(numba.config.NUMBA_NUM_THREADS).put(partial(copy_context().run, assist, turn))
        drain(Exception)
        finished.append(True)
        _wait_for(turns)
    except BaseException:
        abandoned.append(True)
        _wait_for(turns)
        raise
    if errors:
        raise errors[min(errors)]
    return results


def _wait_for(turns: list[threading.Lock]) -> None:
    for turn in turns:
        with turn:
            pass


def _run[Task, Result](work: Callable[[Task], Result], task: Task) -> Result:
    if _abandoned.get():
        raise CancelledError
    try:
        return work(task)
    except SystemError as error:
        # This is how Numba reports a Ctrl-C that arrives while a kernel returns an array.
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        raise cause if isinstance(cause, KeyboardInterrupt) else error from None


@cache
def _pool(size: int) -> SimpleQueue[Callable[[], None]]:
    """The queue that the helpers serve. An executor's futures would cost as much as a short job."""
    jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def serve() -> None:
        while True:
            jobs.get()()

    for number in range(size - 1):
        threading.Thread(target=serve, name=f"infobench_{number}", daemon=True).start()
    return jobs


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork
