"""Two trees against each other, in rounds that go on only for the benchmarks still in doubt."""

import math
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

from infobench.bench.repository import Commit
from infobench.bench.sides import Sample, one_round
from infobench.bench.statistics import LEAST_RATIOS, Judgement, judge
from infobench.bench.suite import Suite, names_of
from infobench.bench.trees import CannotRun, Tree

MOST_ROUNDS, _EVIDENT_ROUNDS = 40, 8
# The part of the budget that one round may spend on turns, and each benchmark's seconds of it.
_TIMED_PART, _LEAST_SHARE, _LARGEST_SHARE = 0.09, 0.06, 0.5
_MOST_PARTS = 5  # of the time left, in equal parts, that one benchmark's round may cost
_MEMORY = " (peak memory)"
_LEAST_BYTES = 1 << 23  # smaller peaks are the allocator's own doing


class Rule(NamedTuple):
    """After `budget` seconds, only what looks changed is measured further."""

    threshold: float
    budget: float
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
    end, evidence = time.monotonic() + rule.budget, _Evidence(names_of(suite.ids), rule)
    pending, costs = list(ids), dict[str, float]()
    for number in range(MOST_ROUNDS):
        start = time.monotonic()
        share = min(max(_TIMED_PART * rule.budget / len(pending), _LEAST_SHARE), _LARGEST_SHARE)
        for done, sample in enumerate(one_round(suite, trees, pending, share, number), 1):
            evidence.add(sample)
            costs[sample.id] = sample.cost
            left = (time.monotonic() - start) / done * (len(pending) - done)
            suite.progress(
                f"Round {number + 1} for {trees[1].label}: {done} of {len(pending)} "
                f"benchmarks in doubt, about {left:.0f} s to the next"
            )
        start_up = time.monotonic() - start - sum(costs[id] for id in pending)
        doubts = evidence.doubts()
        if number + 1 >= LEAST_RATIOS:
            is_open = not evidence.count("slower")
            urgent = {
                id for id, found in doubts.items() if _is_urgent(found, rule, is_open, number + 1)
            }
            left = end - time.monotonic() - start_up - sum(costs[id] for id in urgent)
            chosen = urgent | _affordable({id: costs[id] for id in doubts.keys() - urgent}, left)
        else:
            chosen = set(doubts)
        if not (pending := [id for id in ids if id in chosen]):
            break
    return evidence.changes()


def _is_urgent(found: Judgement, rule: Rule, is_open: bool, rounds: int) -> bool:
    """No clock may let a slowdown pass while the outcome `is_open`, or hide an evident change."""
    is_evident = found.low > rule.threshold or found.high < 1 / rule.threshold
    return (is_open and found.ratio > rule.threshold) or (is_evident and rounds < _EVIDENT_ROUNDS)


def _affordable(costs: dict[str, float], left: float) -> set[str]:
    """The cheapest that fit in the time left. A costly one waits until it has few rivals."""
    order = sorted(costs, key=costs.__getitem__)
    return {
        id
        for id, total in zip(order, accumulate(map(costs.__getitem__, order)), strict=True)
        if total <= left and costs[id] <= _MOST_PARTS * left / len(costs)
    }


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

    def count(self, verdict: str) -> int:
        return sum(found.verdict == verdict for found in self._settled.values())

    def _judged(self) -> dict[tuple[str, str], Judgement]:
        """Many changes in one direction lower the bar for each, by Benjamini and Hochberg's rule.

        Where nothing is slower, that leaves the rate of false alarms as it was.
        """
        live = {key: ratios for key, ratios in self._ratios.items() if key[0] not in self._dropped}
        judged = {key: self._settled[key] for key in live.keys() & self._settled.keys()}
        for verdict in ("faster", "slower"):
            is_slower, known = verdict == "slower", self.count(verdict)
            keys = [k for k in live.keys() - judged.keys() if (math.prod(live[k]) > 1) == is_slower]
            # The most that pass the bar for so many. Each pass can only lower the count.
            count, assumed = known + len(keys), math.inf
            while count < assumed:
                assumed, rivals = count, len(self._ratios) / max(count, 1)
                found = {key: judge(live[key], rivals, self._rule.threshold) for key in keys}
                count = known + sum(one.verdict == verdict for one in found.values())
            judged |= found
        return judged

    def doubts(self) -> dict[str, Judgement]:
        """Settles what can be, and gives each other benchmark's largest ratio in doubt."""
        doubts = {}
        for key, found in sorted(self._judged().items(), key=lambda item: item[1].ratio):
            if self._rule.is_settled(found):
                self._settled[key] = found
            else:
                doubts[key[0]] = found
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
