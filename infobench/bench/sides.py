"""One round: a fresh process for each tree, and turns between them on each benchmark."""

import json
import math
import os
import statistics
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from queue import Empty, SimpleQueue
from subprocess import PIPE, Popen
from typing import Any, NamedTuple

import psutil

from infobench.bench.suite import Suite, file_of
from infobench.bench.trees import CannotRun, Tree

# The seconds per call, for each group of calls in each turn.
type Turns = Sequence[Sequence[float]]

# A round's ratio needs no more turns once it has this relative error.
_PRECISION, _LEAST_TURNS = 0.015, 4


class Timing(NamedTuple):
    """`outcome` is pytest's, or "absent"."""

    outcome: str
    reason: str = ""
    turns: Turns = ()
    peak_bytes: float | None = None

    @property
    def seconds(self) -> float:
        return statistics.median(chain.from_iterable(self.turns))


class Sample(NamedTuple):
    """A benchmark's timing on each tree, and the seconds that it took to get them."""

    id: str
    timings: list[Timing]
    cost: float

    @property
    def ratio(self) -> float:
        return math.exp(statistics.median(_log_ratios(*(t.turns for t in self.timings))))


class _Side:
    def __init__(self, tree: Tree, process: Popen[str], timeout: float) -> None:
        self.tree, self._process, self._timeout = tree, process, timeout
        self._handle = psutil.Process(process.pid)
        self._lines: SimpleQueue[str] = SimpleQueue()
        self.last: dict[str, Any] = {}
        self.end: CannotRun | None = None
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        with suppress(ValueError):  # the pipe was closed on our side
            for line in self._process.stdout or ():
                self._lines.put(line)
        self._lines.put("")

    def hear(self) -> None:
        """A process that has crashed or hangs is heard as a failure."""
        try:
            if line := self._lines.get(timeout=self._timeout):
                self.last = json.loads(line)
                return
            self.end = self.tree.stopped(f"pytest ended with status {self._process.wait()}")
        except Empty:
            self.end = CannotRun(f"it gave no answer in {self._timeout:g} s")
        self.last = {"outcome": "failed", "reason": str(self.end)}

    def tell(self, answer: Any) -> None:
        with suppress(BrokenPipeError):  # `hear` will say why
            print(json.dumps(answer), file=self._process.stdin, flush=True)

    @property
    def is_waiting(self) -> bool:
        return "seconds" in self.last

    def pause(self, is_paused: bool) -> None:
        """Idle BLAS and OpenMP threads spin for a while, and would slow the other side."""
        with suppress(psutil.NoSuchProcess):
            self._handle.suspend() if is_paused else self._handle.resume()

    def start_turn(self, cpu: int | None) -> None:
        """The main thread goes to this core, and the others wake elsewhere. None stays bound.

        On a busy machine, threads that once share a core go on doing so, at half the speed.
        """
        with ExitStack() as release, suppress(psutil.NoSuchProcess, ProcessLookupError):
            for thread in self._handle.threads() if cpu is not None else ():
                allowed = os.sched_getaffinity(thread.id)
                if thread.id != self._process.pid and allowed > {cpu}:
                    os.sched_setaffinity(thread.id, allowed - {cpu})
                    release.callback(_set_affinity, thread.id, allowed)
            self.pause(False)
        self.pause(False)  # also if a thread had ended
        self.tell({"cpu": cpu})


def _set_affinity(thread: int, cpus: set[int]) -> None:
    with suppress(ProcessLookupError):
        os.sched_setaffinity(thread, cpus)


@contextmanager
def _side(suite: Suite, tree: Tree, node_ids: Sequence[str]) -> Iterator[_Side]:
    arguments, orders = suite.call_for(node_ids)
    # In a group of its own, a paused process is ended by the system if we are killed.
    options: dict[str, Any] = {"stdin": PIPE, "stdout": PIPE, "process_group": 0}
    with (
        tree.log.open("w") as log,
        suppress(BrokenPipeError),
        tree.pytest(["-p", "infobench_turns", *arguments], orders, stderr=log, **options) as child,
    ):
        yield _Side(tree, child, suite.timeout)


def one_round(
    suite: Suite,
    trees: Sequence[Tree],
    node_ids: Sequence[str],
    share: float,
    number: int = 0,
) -> Iterator[Sample]:
    """A sample of each benchmark, from up to about `share` seconds of turns.

    Raises `CannotRun` if pytest does not start in a tree, and refuses if a tree's own code was
    not what ran. After a crash, new processes go on with the next benchmark.
    """
    left = list(node_ids)
    while left:
        with ExitStack() as stack:
            sides = [stack.enter_context(_side(suite, tree, left)) for tree in trees]
            left, absent = _agree(sides, left)
            yield from absent
            # Cores can differ in speed for seconds on end, so all turns start on the same one.
            cpu, has_passed = psutil.Process().cpu_num() if psutil.LINUX else None, False
            while left and not any(side.end for side in sides):
                sample = _take_turns(left.pop(0), sides, share, number + len(left), cpu)
                has_passed |= all(timing.outcome == "passed" for timing in sample.timings)
                yield sample
        for tree in trees:
            tree.refuse_other_copies(is_complete=tree is suite.working_tree)
            if has_passed:
                suite.require_own_code(tree)


def _agree(sides: list[_Side], node_ids: list[str]) -> tuple[list[str], list[Sample]]:
    """Tell the sides to run the benchmarks that all have. Returns those, and the rest."""
    missing = []
    for side in sides:
        side.hear()
        if side.end:
            raise side.end
        errors = (side.tree.listing() or {}).get("errors", {})
        lacking = set(node_ids) - set(side.last["collected"])
        missing.append({id: errors.get(file_of(id), "it is not collected") for id in lacking})
    common = [id for id in node_ids if not any(id in reasons for reasons in missing)]
    for side in sides:
        side.tell(common)
    return common, [
        Sample(id, [Timing("absent", m[id]) if id in m else Timing("passed") for m in missing], 0)
        for id in sorted(set(node_ids) - set(common))
    ]


def _take_turns(
    node_id: str, sides: list[_Side], share: float, number: int, cpu: int | None
) -> Sample:
    began = time.monotonic()
    for side in sides:
        side.hear()
    seconds: dict[_Side, list[list[float]]] = {side: [] for side in sides}
    order = sides[:: -1 if number % 2 else 1]
    if all(side.is_waiting for side in sides):
        for side in sides:
            side.pause(True)
    start = time.monotonic()
    while all(side.is_waiting and side.last["more"] for side in sides):
        for side in order:
            side.start_turn(cpu)
            side.hear()
            side.pause(True)
            seconds[side] += [side.last["seconds"]] if side.is_waiting else []
        order.reverse()  # so that a drift in the machine's speed cancels
        if _is_enough([seconds[side] for side in sides], time.monotonic() - start, share):
            break
    for side in sides:
        side.pause(False)
        # The rest of the test may need a result, so even a lone side gets a turn.
        while side.is_waiting:
            side.tell(None if side.last["seconds"] else {"cpu": None})
            side.hear()
    timings = [Timing(**side.last, turns=seconds[side]) for side in sides]
    return Sample(node_id, timings, time.monotonic() - began)


def _is_enough(turns: list[Turns], spent: float, share: float) -> bool:
    """Quiet benchmarks stop early, by their scatter alone, so that the ratio stays unbiased."""
    count = min(map(len, turns))
    if count >= _LEAST_TURNS and len(turns) == 2:
        scatter = statistics.stdev(_log_ratios(*(side[:count] for side in turns)))
        return spent >= share or scatter <= _PRECISION * math.sqrt(count)
    # A slow benchmark may take a little longer, for a median of three.
    return spent >= share and (count >= 3 or spent / max(count, 1) * (count + 1) > 2 * share)


def _log_ratios(old: Turns, new: Turns) -> list[float]:
    """Of lower quartiles, since other programs can interrupt half of the calls in a turn."""
    pairs = zip(map(sorted, old), map(sorted, new), strict=True)
    return [math.log(b[len(b) // 4] / a[len(a) // 4]) for a, b in pairs]
