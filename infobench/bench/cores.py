"""How fast a job could run on many cores, from the times of its tasks on one.

All parallel work goes through `run_tasks`. While a job is recorded, a stand-in runs each call's
tasks in turn and times them; the rest is the serial part. The clock is the thread's own CPU time,
which other processes do not add to.
"""

import heapq
import inspect
import sys
import time
import timeit
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple
from unittest.mock import patch

from threadpoolctl import threadpool_limits

from infobench.kernels import threads

_PACKAGE = str(Path(__file__).parents[1])
_SHOWN = 6  # lines of each kind in an explanation


def finish_time(tasks: Sequence[float], cores: int) -> float:
    """When the last task ends, if the first core to be free takes the next, as in the pool."""
    free_at = [0.0] * min(cores, len(tasks))
    for seconds in tasks:
        heapq.heapreplace(free_at, free_at[0] + seconds)
    return max(free_at, default=0.0)


class Call(NamedTuple):
    """One call of `run_tasks`: its function, and each task's seconds on the threads it had."""

    work: str
    tasks: list[float]


class Recording(NamedTuple):
    """`serial` holds the seconds outside of tasks, by line of source if they were traced."""

    result: Any
    serial: dict[str, float]
    calls: list[Call]

    @property
    def serial_seconds(self) -> float:
        return sum(self.serial.values())

    def seconds(self, cores: int) -> float:
        return self.serial_seconds + sum(finish_time(call.tasks, cores) for call in self.calls)


def record(job: Callable[[], Any], cores: int, by_line: bool = False) -> Recording:
    """Run `job` on this thread, cut as for `cores` threads. It must have run before, to compile.

    Tracing `by_line` adds about a microsecond to each line of Python in the serial part.
    """
    recorder = _Recorder(cores)
    with (
        threadpool_limits(1),
        _replaced("run_tasks", recorder.run_tasks),
        _replaced("thread_count", recorder.thread_count),
        _traced(recorder.trace if by_line else None),
    ):
        recorder.lap()
        result = job()
        recorder.charge_line()
    return Recording(result, recorder.serial, recorder.calls)


def measured_speed_up(job: Callable[[], Any], cores: int) -> float | None:
    """By the clock on the wall, the better of two runs each; None if there are fewer cores."""

    def seconds(count: int) -> float:
        with threads.threads(count), threadpool_limits(1):
            return min(timeit.repeat(job, number=1, repeat=2))

    return seconds(1) / seconds(cores) if threads.thread_count() >= cores else None


def explain(recording: Recording, cores: int) -> list[str]:
    """The lines and the tasks that take most of the time on `cores` cores."""
    lines = [
        f"{seconds * 1e3:9.2f} ms serial    {place}"
        for place, seconds in Counter(recording.serial).most_common(_SHOWN)
    ]
    calls: dict[str, list[list[float]]] = defaultdict(list)
    for work, tasks in recording.calls:
        calls[work].append(tasks)
    spent = Counter({work: sum(finish_time(t, cores) for t in calls[work]) for work in calls})
    for work, seconds in spent.most_common(_SHOWN):
        tasks = [task for call in calls[work] for task in call]
        lines.append(
            f"{seconds * 1e3:9.2f} ms in tasks  {work}: {len(tasks)} in {len(calls[work])} calls, "
            f"{sum(tasks) * 1e3:.4g} ms in all, the longest {max(tasks) * 1e3:.3g} ms"
        )
    return lines


class _Recorder:
    def __init__(self, cores: int) -> None:
        self.serial: dict[str, float] = defaultdict(float)
        self.calls: list[Call] = []
        self._threads, self._line, self._since = cores, "elsewhere", 0.0

    def lap(self) -> float:
        before, self._since = self._since, time.thread_time()
        return self._since - before

    def charge_line(self) -> None:
        self.serial[self._line] += self.lap()

    def thread_count(self) -> int:
        return self._threads

    def run_tasks(self, work: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
        # As in the pool, a lone task keeps all threads for the calls that it makes itself.
        if len(tasks) < 2 or self._threads == 1:
            return [work(task) for task in tasks]
        self.charge_line()
        code = getattr(inspect.unwrap(work), "__code__", None)
        place = _place(code.co_filename, code.co_firstlineno) if code else _line(sys._getframe(1))
        results, times, outer = [], [], (self.serial, self.calls, self._threads)
        with _traced(None):
            for task, own in zip(
                tasks, threads.threads_of_tasks(outer[2], len(tasks)), strict=True
            ):
                # A task is a job of its own, on its share of the cores.
                self.serial, self.calls, self._threads = defaultdict(float), [], own
                self.lap()
                results.append(work(task))
                self.charge_line()
                times.append(Recording(None, self.serial, self.calls).seconds(own))
        self.serial, self.calls, self._threads = outer
        self.calls.append(Call(place, times))
        self.lap()
        return results

    def trace(self, frame: FrameType, event: str, _: Any) -> Any:
        """Time in other libraries goes to the line of ours that called them."""
        if not _is_ours(frame):
            return None
        self.charge_line()
        self._line = _line(frame.f_back if event == "return" else frame)
        self.lap()
        return self.trace


def _is_ours(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return file.startswith(_PACKAGE) and file != __file__


def _line(frame: FrameType | None) -> str:
    while frame and not _is_ours(frame):
        frame = frame.f_back
    if frame is None:
        return "elsewhere"
    return f"{_place(frame.f_code.co_filename, frame.f_lineno)} {frame.f_code.co_name}"


def _place(file: str, line: int) -> str:
    return f"{file.removeprefix(_PACKAGE)[1:] if file.startswith(_PACKAGE) else file}:{line}"


@contextmanager
def _replaced(name: str, stand_in: Callable[..., Any]) -> Iterator[None]:
    """Replace a function of `threads` in every module of ours that has imported it."""
    original = getattr(threads, name)
    with ExitStack() as patches:
        for module_name, module in list(sys.modules.items()):
            if module_name.startswith("infobench.") and vars(module).get(name) is original:
                patches.enter_context(patch.object(module, name, stand_in))
        yield


@contextmanager
def _traced(trace: Callable[..., Any] | None) -> Iterator[None]:
    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(before)
