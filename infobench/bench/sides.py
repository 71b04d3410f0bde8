"""One round: a fresh process for each tree, and turns between them on each benchmark."""

import json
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

# Slow benchmarks get this many turns, if those fit in so many times their share of the round.
_WANTED_TURNS, _MOST_SHARES = 3, 3


class Timing(NamedTuple):
    """`outcome` is pytest's, or "absent". `turns` has the seconds per call in each turn."""

    outcome: str
    reason: str = ""
    turns: Sequence[Sequence[float]] = ()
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
        """Of lower quartiles, since other programs can interrupt half of the calls in a turn."""
        old, new = ([sorted(t)[len(t) // 4] for t in timing.turns] for timing in self.timings)
        return statistics.median(b / a for a, b in zip(old, new, strict=True))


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
    """A sample of each benchmark, from about `share` seconds of turns.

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
    start, turns = time.monotonic(), 0
    while all(side.is_waiting and side.last["more"] for side in sides):
        for side in order:
            side.pause(False)
            side.tell({"cpu": cpu})
            side.hear()
            side.pause(True)
            seconds[side] += [side.last["seconds"]] if side.is_waiting else []
        order.reverse()  # so that a drift in the machine's speed cancels
        spent, turns = time.monotonic() - start, turns + 1
        is_short = turns < _WANTED_TURNS and spent / turns * (turns + 1) < _MOST_SHARES * share
        if spent >= share and not is_short:
            break
    for side in sides:
        side.pause(False)
        # The rest of the test may need a result, so even a lone side gets a turn.
        while side.is_waiting:
            side.tell(None if side.last["seconds"] else {"cpu": None})
            side.hear()
    timings = [Timing(**side.last, turns=seconds[side]) for side in sides]
    return Sample(node_id, timings, time.monotonic() - began)
