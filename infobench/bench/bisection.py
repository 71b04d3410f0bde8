"""Finds the first commit at which a benchmark is slower."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from infobench.bench.comparison import Change, Rule, compare
from infobench.bench.repository import Commit
from infobench.bench.statistics import Judgement
from infobench.bench.suite import Suite
from infobench.bench.trees import CannotRun, Tree


class Finding(NamedTuple):
    """The `suspects` hold the first slow commit. `changes` lead from just before them to the last.

    With no suspects, the ends showed no slowdown, and `changes` are theirs.
    """

    suspects: Sequence[Commit]
    changes: list[Change]

    @property
    def slower(self) -> list[Change]:
        return sorted(_slower(self.changes), key=_ratio, reverse=True)


def bisect(
    suite: Suite, good: Commit, commits: Sequence[Commit], rule: Rule, say: Callable[[str], None]
) -> Finding:
    """Each probe is timed against `good`. The one found is then timed afresh against its parent.

    A wrong turn therefore ends in doubt, and not in a wrong name.
    """
    line, ids = [good, *commits], suite.ids
    with suite.tree_of(good) as base:
        ends = _probe(suite, base, line[-1], ids, rule)
        if not (slower := _slower(ends)):
            return Finding([], ends)
        say(_worst(line[-1], slower))
        # Halfway, on a logarithmic scale, where the slowdown is barely over the threshold.
        cut = min(rule.threshold, math.sqrt(min(map(_ratio, slower))))

        def is_on_one_side(found: Judgement) -> bool:
            return found.verdict == "slower" or not found.low <= cut <= found.high

        probing = Rule(cut, rule.budget / max(math.log2(len(line)), 1), is_on_one_side)
        low, high, broken = 0, len(commits), set[int]()
        while untried := [k for k in range(low + 1, high) if k not in broken]:
            middle = min(untried, key=lambda k: abs(2 * k - low - high))
            try:
                changes = _probe(suite, base, line[middle], _ids(slower), probing, all)
            except CannotRun as error:
                say(f"{line[middle]}: cannot run ({error})")
                broken.add(middle)
                continue
            say(_worst(line[middle], changes))
            if slow := [change for change in changes if _ratio(change) > cut]:
                high, slower = middle, slow
            else:
                low = middle
    with suite.tree_of(line[low]) as base:
        step = _probe(suite, base, line[high], _ids(slower), rule._replace(threshold=cut))
    return Finding(line[low + 1 : high + 1], step)


def _probe(
    suite: Suite,
    base: Tree,
    commit: Commit,
    ids: Sequence[str],
    rule: Rule,
    must_run: Callable[[list[bool]], bool] = any,
) -> list[Change]:
    with suite.tree_of(commit) as tree:
        changes = compare(suite, (base, tree), ids, rule)
    if not must_run([change.judgement is not None for change in changes]):
        lost = next(change for change in changes if change.judgement is None)
        raise CannotRun(f"{lost.name} cannot be compared in {tree.label}: {lost.remark}")
    return changes


def _ids(changes: list[Change]) -> list[str]:
    return list(dict.fromkeys(change.id for change in changes))


def _slower(changes: list[Change]) -> list[Change]:
    return [change for change in changes if change.verdict == "slower"]


def _ratio(change: Change) -> float:
    return change.judgement.ratio if change.judgement else 0


def _worst(commit: Commit, changes: list[Change]) -> str:
    worst = max(changes, key=_ratio)
    return f"{commit}: {worst.name} at {worst.judgement}"
