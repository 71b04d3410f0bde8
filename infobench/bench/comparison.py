"""The working tree against a commit, in interleaved processes."""

import json
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from filecmp import cmp
from pathlib import Path
from typing import Any, NamedTuple

from infobench.bench.statistics import Judgement, judge
from infobench.bench.suite import BenchError, Selection, benchmark_name, git, pytest_process

# Verdicts are drawn after this many pairs of processes; inconclusive benchmarks go on.
LOOKS = (4, 7, 12)
_SECONDS_PER_ROUND = 0.15
_MEMORY = " (peak memory)"
_LEAST_BYTES = 1 << 23  # smaller peaks are the allocator's own doing


class Change(NamedTuple):
    """`verdict` is a judgement's, or "added", "vanished", "skipped" or "failed"."""

    name: str
    verdict: str
    judgement: Judgement | None = None
    remark: str = ""


def compare(
    checkout: Path, reference: str, selection: Selection, progress: Callable[[str], None]
) -> list[Change]:
    """Time copies of both trees with the working tree's benchmarks, so both do the same job."""
    with tempfile.TemporaryDirectory() as scratch:
        # Names of one length, since even the size of the environment can move timings.
        old, new = Path(scratch, "old"), Path(scratch, "new")
        _copy_commit(checkout, reference, old)
        _copy_working_tree(checkout, new)
        shutil.copy(Path(__file__).with_name("turns.py"), Path(scratch, "infobench_turns.py"))
        listed_before = _share_benchmarks(old, new, selection)
        return _Rounds((old, new), selection, progress).run(listed_before)


def _copy_commit(checkout: Path, reference: str, tree: Path) -> None:
    try:
        commit = git(
            checkout, "rev-parse", "--verify", "--end-of-options", f"{reference}^{{commit}}"
        )
    except BenchError as error:
        raise BenchError(f"{reference!r} names no commit in {checkout} ({error})") from None
    archive = tree.with_suffix(".zip")
    git(checkout, "archive", f"--output={archive}", commit)
    shutil.unpack_archive(archive, tree)
    if not (tree / "infobench").is_dir():
        raise BenchError(f"{reference} holds no infobench package")


def _copy_working_tree(checkout: Path, tree: Path) -> None:
    listing = git(checkout, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in listing.split("\0"):
        needed = name.startswith(("infobench/", "tests/", "experiments/", "pyproject.toml"))
        if needed and (checkout / name).is_file():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(checkout / name, tree / name)


def _share_benchmarks(old: Path, new: Path, selection: Selection) -> list[str] | None:
    """Give the old tree the new one's tests. Returns the benchmarks it had, if they differ."""
    files = [{path.relative_to(t) for path in (t / "tests").rglob("*.py")} for t in (old, new)]
    if files[0] == files[1] and all(cmp(old / name, new / name, False) for name in files[0]):
        return None
    listed: list[str] = []
    if (old / "tests" / "benchmarks").is_dir():
        with _side(old, selection) as side:
            listed = side.hear()["collected"]
    shutil.rmtree(old / "tests", ignore_errors=True)
    shutil.copytree(new / "tests", old / "tests")
    shutil.copy(new / "pyproject.toml", old)
    return listed


class _Side(NamedTuple):
    process: Any
    log: Path

    def hear(self) -> dict[str, Any]:
        line = self.process.stdout.readline()
        if not line:
            ending = "\n".join(self.log.read_text("utf-8", "replace").splitlines()[-15:])
            raise BenchError(f"pytest stopped in the {self.log.stem} tree:\n{ending}")
        return json.loads(line)

    def tell(self, answer: Any) -> None:
        print(json.dumps(answer), file=self.process.stdin, flush=True)


@contextmanager
def _side(tree: Path, selection: Selection) -> Iterator[_Side]:
    arguments = ["-p", "no:benchmark", "-p", "infobench_turns", *selection.arguments]
    if tree.name == "old":  # it may lack what a new benchmark imports
        arguments.append("--continue-on-collection-errors")
    log, pipe = tree.with_suffix(".log"), subprocess.PIPE
    variables = {"NUMBA_CACHE_DIR": str(tree / ".cache")}
    with log.open("w") as errors:
        streams = {"stdin": pipe, "stdout": pipe, "stderr": errors}
        with pytest_process(tree, arguments, tree.parent, env=variables, **streams) as process:
            try:
                yield _Side(process, log)
            finally:
                process.kill()


class _Rounds:
    def __init__(
        self, trees: tuple[Path, Path], selection: Selection, progress: Callable[[str], None]
    ) -> None:
        self._trees, self._selection, self._progress = trees, selection, progress
        self._ratios: dict[str, list[float]] = defaultdict(list)
        self._changes: dict[str, Change] = {}

    def run(self, listed_before: list[str] | None) -> list[Change]:
        pending: list[str] = []
        for number in range(1, LOOKS[-1] + 1):
            with ExitStack() as stack:
                sides = [stack.enter_context(_side(t, self._selection)) for t in self._trees]
                before, after = (side.hear()["collected"] for side in sides)
                if number == 1:
                    pending = self._common(listed_before, before, after)
                for side in sides:
                    side.tell(pending)
                for place, node_id in enumerate(pending):
                    self._progress(f"round {number}: {place + 1} of {len(pending)} benchmarks")
                    self._measure(benchmark_name(node_id), sides, first=number % 2)
            if number in LOOKS:
                self._judge(last=number == LOOKS[-1])
            open_names = {n.removesuffix(_MEMORY) for n in self._ratios if n not in self._changes}
            pending = [node_id for node_id in pending if benchmark_name(node_id) in open_names]
            if not pending:
                break
        return sorted(self._changes.values())

    def _common(self, listed: list[str] | None, before: list[str], after: list[str]) -> list[str]:
        had = {benchmark_name(node_id) for node_id in (before if listed is None else listed)}
        if not (had or after):
            raise BenchError("no benchmark matches")
        runnable = set(before)
        common = [n for n in after if n in runnable and benchmark_name(n) in had]
        for name in map(benchmark_name, set(after) - set(common)):
            remark = "it cannot be loaded with the old package" if name in had else ""
            self._changes[name] = Change(name, "inconclusive" if remark else "added", None, remark)
        for name in had - set(map(benchmark_name, after)):
            self._changes[name] = Change(name, "vanished")
        return common

    def _measure(self, name: str, sides: list[_Side], first: int) -> None:
        last = [side.hear() for side in sides]
        ratios: list[float] = []
        end = time.monotonic() + _SECONDS_PER_ROUND
        while not ratios or time.monotonic() < end:
            for k in (first, 1 - first):
                if all("seconds" in message for message in last):
                    sides[k].tell(True)
                    last[k] = sides[k].hear()
            if not all("seconds" in message for message in last):
                break
            ratios.append(last[1]["seconds"] / last[0]["seconds"])
            first = 1 - first  # so that a drift in the machine's speed cancels
        for k, side in enumerate(sides):
            while "seconds" in last[k]:
                side.tell(False)
                last[k] = side.hear()
        self._record(name, ratios, *last)

    def _record(self, name: str, ratios: list[float], old: Any, new: Any) -> None:
        if new["outcome"] == "failed":
            self._changes[name] = Change(name, "failed", None, new["reason"])
        elif new["outcome"] == "skipped":
            self._changes[name] = Change(
                name, "vanished" if old["outcome"] == "passed" else "skipped"
            )
        elif old["outcome"] != "passed":
            self._changes[name] = Change(name, "added", None, f"{old['outcome']} before")
        elif not ratios:
            self._changes[name] = Change(name, "skipped", None, "it times nothing")
        else:
            self._ratios[name].append(statistics.median(ratios))
            if old.get("peak_bytes") is not None and new.get("peak_bytes") is not None:
                before, after = (max(side["peak_bytes"], _LEAST_BYTES) for side in (old, new))
                self._ratios[name + _MEMORY].append(after / before)

    def _judge(self, last: bool) -> None:
        for name, ratios in self._ratios.items():
            judgement = judge(ratios, len(self._ratios))
            if name not in self._changes and (last or judgement.verdict != "inconclusive"):
                self._changes[name] = Change(name, judgement.verdict, judgement)
