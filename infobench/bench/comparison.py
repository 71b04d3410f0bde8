"""Two trees against each other, in rounds that go on only for the benchmarks still in doubt."""

import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from infobench.bench.repository import Commit
from infobench.bench.sides import Sample, one_round
from infobench.bench.statistics import LEAST_RATIOS, THRESHOLD, Judgement, judge
from infobench.bench.suite import Suite, names_of
from infobench.bench.trees import CannotRun, Tree

BUDGET_SECONDS = 280
MOST_ROUNDS = 40
# A benchmark's seconds of turns in a round. They grow with the rounds that it has needed.
_FIRST_SHARE, _LARGEST_SHARE = 0.06, 0.5
_RIVALS = 5  # while so many are in doubt, none may take more than its part of the budget
_MEMORY = " (peak memory)"
_LEAST_BYTES = 1 << 23  # smaller peaks are the allocator's own doing


class Rule(NamedTuple):
    """After `budget` seconds, only what looks slower is measured further."""

    threshold: float = THRESHOLD
    budget: float = BUDGET_SECONDS
    is_settled: Callable[[Judgement], bool] = lambda found: found.verdict != "inconclusive"


class Change(NamedTuple):
    """`verdict` is a judgement's, or "added", "vanished", "skipped" or "failed"."""

    name: str
    id: str
    verdict: str
    judgement: Judgement | None = None
    remark: str = ""
    seconds: tuple[float, float] | None = None


def against(suite: Suite, commit: Commit, rule: Rule) -> list[Change]:
    """The working tree against a commit. Both run the working tree's benchmarks."""
    began, ids = time.monotonic(), suite.ids
    old = suite.own_tree(commit)
    had = suite.own_ids(old)
    trees = suite.give_benchmarks(old), suite.working_tree
    rule = rule._replace(budget=rule.budget - (time.monotonic() - began))
    changes = compare(suite, trees, ids, rule)
    new, gone = (set(), set()) if had is None else (set(ids) - set(had), set(had) - set(ids))
    lost = [change for change in changes if change.verdict == "added" and change.id not in new]
    if lost and not any(change.judgement or change.verdict == "failed" for change in changes):
        raise CannotRun(f"{old.label} can run none of the benchmarks; {lost[0].remark}")
    changes = [
        change._replace(remark="added") if change.id in new and not change.remark else change
        for change in changes
    ]
    names = names_of([*ids, *gone])
    return sorted(changes + [Change(names[id], id, "vanished") for id in gone])


def compare(suite: Suite, trees: tuple[Tree, Tree], ids: Sequence[str], rule: Rule) -> list[Change]:
    """The second tree's times over the first's."""
    began, evidence = time.monotonic(), _Evidence(names_of(suite.ids), rule)
    pending, costs, start_up = list(ids), defaultdict[str, list[float]](list), 0.0
    for number in range(MOST_ROUNDS):
        start, share = time.monotonic(), _share(number, start_up / len(pending))
        for done, sample in enumerate(one_round(suite, trees, pending, share, number)):
            evidence.add(sample)
            costs[sample.id].append(sample.cost)
            left = (time.monotonic() - start) / (done + 1) * (len(pending) - done - 1)
            suite.progress(
                f"{trees[1].label}, round {number + 1}: {done + 1} of {len(pending)} "
                f"benchmarks in doubt, about {left:.0f} s to the next round"
            )
        start_up = time.monotonic() - start - sum(costs[id][-1] for id in pending)
        doubts = evidence.doubts()
        left = rule.budget - (time.monotonic() - began) - start_up
        worth = _worth_a_round(doubts, costs, rule, left)
        if not (pending := [id for id in ids if id in worth]):
            break
    return evidence.changes()


def _share(number: int, start_up: float) -> float:
    """Fresh processes are worth at least as much timing as they take to start."""
    growth = max(number + 1 - LEAST_RATIOS, 0)
    return min(max(_FIRST_SHARE * (1 + growth), start_up / 2), _LARGEST_SHARE)


def _worth_a_round(
    doubts: dict[str, float], costs: dict[str, list[float]], rule: Rule, left: float
) -> set[str]:
    """All that look slower, then the cheapest of the rest. `doubts` has their ratios so far."""
    chosen = {
        id
        for id, ratio in doubts.items()
        if ratio > rule.threshold or len(costs[id]) < LEAST_RATIOS
    }
    left -= sum(costs[id][-1] for id in chosen)
    for id in sorted(doubts.keys() - chosen, key=lambda id: costs[id][-1]):
        # The first round's cost is left out, since it holds the compiling.
        if costs[id][-1] < left and sum(costs[id][1:]) < rule.budget / min(len(doubts), _RIVALS):
            chosen.add(id)
            left -= costs[id][-1]
    return chosen


class _Evidence:
    """Ratios of time, and of peak memory where it is recorded. A verdict once given stands."""

    def __init__(self, names: dict[str, str], rule: Rule) -> None:
        self._names, self._rule = names, rule
        self._ratios: dict[tuple[str, str], list[float]] = defaultdict(list)
        self._seconds: dict[str, list[float]] = defaultdict(list)
        self._settled: dict[tuple[str, str], Judgement] = {}
        self._dropped: dict[str, Change] = {}

    def add(self, sample: Sample) -> None:
        id, (old, new) = sample.id, sample.timings
        if new.outcome in ("failed", "absent"):
            self._drop(id, "failed", new.reason)
        elif new.outcome == "skipped":
            self._drop(id, "vanished" if old.outcome == "passed" else "skipped", new.reason)
        elif old.outcome != "passed":
            verdict = "inconclusive" if id in self._seconds else "added"
            self._drop(id, verdict, f"it could not run before: {old.reason}")
        elif not new.turns:
            self._drop(id, "skipped", "it times nothing")
        else:
            self._ratios[id, ""].append(sample.ratio)
            self._seconds[id].append(old.seconds)
            if old.peak_bytes is not None and new.peak_bytes is not None:
                before, after = (
                    max(peak, _LEAST_BYTES) for peak in (old.peak_bytes, new.peak_bytes)
                )
                self._ratios[id, _MEMORY].append(after / before)

    def _drop(self, id: str, verdict: str, remark: str) -> None:
        self._dropped[id] = Change(self._names[id], id, verdict, None, remark)

    def _judged(self) -> dict[tuple[str, str], Judgement]:
        return {
            key: self._settled.get(key) or judge(ratios, len(self._ratios), self._rule.threshold)
            for key, ratios in self._ratios.items()
            if key[0] not in self._dropped
        }

    def doubts(self) -> dict[str, float]:
        """Settles what can be, and gives each other benchmark's largest ratio in doubt."""
        doubts: dict[str, float] = defaultdict(float)
        for (id, measure), found in self._judged().items():
            if self._rule.is_settled(found):
                self._settled[id, measure] = found
            else:
                doubts[id] = max(doubts[id], found.ratio)
        return doubts

    def changes(self) -> list[Change]:
        changes = list(self._dropped.values())
        for (id, measure), found in self._judged().items():
            before = statistics.median(self._seconds[id])
            seconds = None if measure else (before, before * found.ratio)
            changes.append(Change(self._names[id] + measure, id, found.verdict, found, "", seconds))
        return sorted(changes)


def tally(changes: Sequence[Change]) -> str:
    counts = Counter(change.verdict for change in changes)
    return ", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items()))
