"""The error rates of comparisons and bisections, on simulated timings."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from infobench.bench import comparison
from infobench.bench.bisection import bisect
from infobench.bench.comparison import Rule, compare
from infobench.bench.repository import Commit
from infobench.bench.sides import Sample, Timing
from infobench.bench.trees import CannotRun

RULE = Rule(threshold=1.1, budget=270)


@pytest.fixture
def suite(monkeypatch):
    """A tree is each benchmark's true time. A process adds `noise`, with heavy tails."""
    rng = np.random.default_rng(0)
    state = SimpleNamespace(now=0.0, noise={}, costs={}, samples=[], progress=lambda _: None)

    def one_round(_, trees, ids, share, number):
        state.now += 2
        for id in ids:
            state.now += (cost := state.costs.get(id, 0.2))
            state.samples.append(id)
            factors = np.exp(state.noise.get(id, 0.03) * rng.standard_t(5, 2))
            seconds = [tree.times[id] * factor for tree, factor in zip(trees, factors, strict=True)]
            yield Sample(id, [Timing("passed", turns=[[s]]) for s in seconds], cost)

    monkeypatch.setattr(comparison, "one_round", one_round)
    monkeypatch.setattr(comparison, "time", SimpleNamespace(monotonic=lambda: state.now))
    return state


def tree(**times):
    return SimpleNamespace(label="", times=times)


def verdicts(suite, rule=RULE, **ratios):
    suite.ids = list(ratios)
    trees = tree(**dict.fromkeys(ratios, 1)), tree(**ratios)
    return {change.id: change.verdict for change in compare(suite, trees, suite.ids, rule)}


def test_false_alarms_are_rare_even_where_noise_dwarfs_the_threshold(suite):
    suite.noise = dict.fromkeys("abcde", 0.3)
    runs = [verdicts(suite, **dict.fromkeys("abcde", 1)).values() for _ in range(100)]
    assert sum(bool({"slower", "faster"} & set(run)) for run in runs) <= 5


def test_a_fifth_slower_is_caught_among_many_even_with_no_time_to_spare(suite):
    others = {f"b{k}": 1 for k in range(30)}
    runs = [verdicts(suite, RULE._replace(budget=1), slow=1.2, **others) for _ in range(40)]
    assert sum(run["slow"] == "slower" for run in runs) >= 36


def test_samples_go_where_the_doubt_is_and_stop_at_the_budget(suite):
    suite.noise, suite.costs = {"quiet": 1e-4, "noisy": 0.1, "dear": 0.01}, {"dear": 30}
    found = verdicts(suite, quiet=1, noisy=1, dear=1 / 1.1)
    assert (found["quiet"], found["noisy"]) == ("unchanged", "unchanged")
    assert suite.samples.count("quiet") == 2 < 5 < suite.samples.count("noisy")
    assert suite.now <= RULE.budget


def search(suite, times):
    """The suspects' places, and whether their step was confirmed. A time of None cannot run."""

    @contextmanager
    def tree_of(commit):
        if times[commit.time] is None:
            raise CannotRun("broken")
        yield tree(job=times[commit.time], other=1)

    suite.ids, suite.tree_of = ["job", "other"], tree_of
    good, *commits = (Commit(str(k), "", k) for k in range(len(times)))
    finding = bisect(suite, good, commits, RULE, lambda _: None)
    return [commit.time for commit in finding.suspects], bool(finding.slower)


def test_a_fifth_slower_is_found_at_any_of_32_commits_and_no_other_is_named(suite):
    found = {k: search(suite, [1] * k + [1.2] * (33 - k)) for k in range(1, 33)}
    named = {k: suspects for k, (suspects, is_confirmed) in found.items() if is_confirmed}
    assert len(named) >= 29
    assert all(suspects == [k] for k, suspects in named.items())


def test_what_bisection_can_and_cannot_tell(suite):
    suite.noise = {"job": 0.005}
    assert search(suite, [1, 1, 1.3, 1.3, 1.3, 4, 4]) == ([2], True)
    assert search(suite, [1, 1, None, None, 1.3, 1.3]) == ([2, 3, 4], True)
    assert search(suite, [1, 1, 1]) == ([], False)
    assert not search(suite, list(1.02 ** np.arange(20)))[1]
