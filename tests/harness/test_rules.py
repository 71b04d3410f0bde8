from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from infobench.claims import check
from infobench.harness import (
    AtLeast,
    AtMost,
    Claim,
    Equal,
    Exceeds,
    FailureRate,
    Follows,
    MeanAtMost,
    assume,
    describe,
)
from infobench.harness.judge.outcome import judge
from infobench.harness.table import build_table


def judged(rules, *cells, **settings):
    """Judge given rows: each cell is a list of what its trials return."""
    queues = [iter(cell) for cell in cells]
    claim = Claim(
        id="given", statement="", measure=lambda rng, i: next(queues[i]), rules=rules, plots=[]
    )
    grid = [{"i": i, "trials": len(cell)} for i, cell in enumerate(cells)]
    return check(replace(claim, **settings), grid=grid)


def coin(failures, trials, bound):
    return [{"failed": int(i < failures), "bound": bound} for i in range(trials)]


@pytest.mark.parametrize(
    ("failures", "trials", "bound", "verdict"),
    [
        (0, 29, 0.1, "holds"),  # 0.9 ** 29 < 0.05 < 0.9 ** 28
        (0, 28, 0.1, "inconclusive"),
        (0, 200, 1e-7, "inconclusive"),
        (3, 3, 0.09, "refuted"),  # 0.09 ** 3 < 0.001 < 0.11 ** 3
        (3, 3, 0.11, "inconclusive"),
        (50, 50, 1.5, "inconclusive"),
    ],
)
def test_failure_rate(failures, trials, bound, verdict):
    assert judged([FailureRate()], coin(failures, trials, bound)).verdict == verdict


def test_rate_limits_are_clopper_pearson_and_corrected_for_the_cells():
    checks = judged([FailureRate()], coin(7, 60, 0.5), coin(0, 4, 0.5), coin(0, 5, 2)).checks
    assert stats.binom.cdf(7, 60, checks["upper"][0]) == pytest.approx(0.05)
    assert stats.binom.sf(6, 60, checks["lower"][0]) == pytest.approx(0.001 / 2)
    assert list(checks["verdict"]) == ["holds", "inconclusive", "no evidence"]


def test_one_refuted_cell_refutes_and_one_holding_cell_suffices():
    good, unsure, bad = coin(0, 50, 0.1), coin(0, 5, 0.1), coin(40, 50, 0.1)
    assert judged([FailureRate()], good, unsure).verdict == "holds"
    assert judged([FailureRate()], good, bad).verdict == "refuted"


def test_mean_is_judged_by_students_interval():
    values = np.random.default_rng(0).normal(1, 0.2, 30)
    rows = [{"cost": value} for value in values]
    upper = stats.ttest_1samp(values, 0, alternative="less").confidence_interval(0.95).high
    lower = stats.ttest_1samp(values, 0, alternative="greater").confidence_interval(0.999).low
    bounds = [upper + 1e-9, upper - 1e-9, lower + 1e-9, lower - 1e-9]
    verdicts = [judged([MeanAtMost("cost", bound)], rows).verdict for bound in bounds]
    assert verdicts == ["holds", "inconclusive", "inconclusive", "refuted"]
    assert judged([MeanAtMost("cost", 100)], rows[:2]).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("rule", "values", "verdict", "worst"),
    [
        (AtMost("x", 2), [1, 2 + 1e-12], "holds", 2 + 1e-12),
        (AtMost("x", 2), [1, 2.001, 2.0001], "refuted", 2.001),
        (AtMost("x", 2), [1, np.inf], "refuted", np.inf),
        (AtMost("x", np.inf), [1, np.inf], "holds", np.inf),
        (AtMost("x", 0), [0, 1e-300], "refuted", 1e-300),
        (AtLeast("x", 0, atol=1e-12), [3, -1e-13], "holds", -1e-13),
        (AtLeast("x", 0), [3, -1e-13], "refuted", -1e-13),
        (Equal("x", 1), [1, 0.999], "refuted", 0.999),
        (Equal("x", np.inf), [5], "refuted", 5),
        (Equal("x", 1, rtol=0.01), [1.001, 0.995], "holds", 0.995),
        (Exceeds("x", 1), [0.5, 1.2], "holds", 1.2),
        (Exceeds("x", 1), [0.5, 1 + 1e-12], "refuted", 1 + 1e-12),
    ],
)
def test_worst_case_rules(rule, values, verdict, worst):
    outcome = judged([rule], [{"x": value} for value in values])
    assert (outcome.verdict, outcome.headline.measured) == (verdict, worst)


def test_counterexample_comes_from_the_first_refuted_cell():
    cells = [[{"x": x, "example": describe(a=[x, 0])} for x in xs] for xs in ([0], [2, 3], [9])]
    outcome = judged([AtLeast("x", 0), AtMost("x", 1)], *cells)
    assert outcome.refuted == ["x ≤ 1"]
    assert outcome.counterexample == "a = (3, 0); measured 3 against 1; i = 1, trial = 1"


def test_a_rule_that_nothing_measured_cannot_hold():
    assert judged([AtMost("x", 1), AtMost("typo", 1)], [{"x": 0}]).verdict == "inconclusive"


def test_nan_is_an_error_and_no_pass():
    with pytest.raises(ValueError, match="'x' is NaN"):
        judged([AtMost("x", 1)], [{"x": 0}, {"x": np.nan}])


def test_a_cell_whose_assumption_fails_is_no_evidence():
    def measure(rng, i):
        assume(i == 0, "i is too large", x=5)
        return {"x": 0}

    outcome = judged([AtMost("x", 1)], [0], [0], measure=measure)
    assert outcome.verdict == "holds"
    assert list(outcome.checks["note"]) == ["", "i is too large"]
    assert list(outcome.trials["x"]) == [0, 5]


def test_a_vacuous_bound_in_a_few_trials_does_not_excuse_the_others():
    outcome = judged([FailureRate()], coin(30, 98, 0.001) + coin(0, 2, 30))
    assert outcome.verdict == "refuted"
    assert outcome.headline.bound == pytest.approx((98 * 0.001 + 2) / 100)


@pytest.mark.parametrize(
    ("others", "planned", "verdict"),
    [([], 1, "refuted"), ([], 2, "inconclusive"), ([(0, 1, "failed", "", {})], 2, "inconclusive")],
)
def test_only_a_whole_search_refutes_that_an_input_exists(others, planned, verdict):
    table = build_table([{"n": 1}], [(0, 0, "ok", "", {"x": 0.5}), *others], [planned])
    assert judge(table, [Exceeds("x", 1)]).verdict == verdict


def test_a_holding_cell_does_not_outvote_an_estimate_beyond_the_bound():
    outcome = judged([FailureRate()], coin(0, 50, 0.1), coin(3, 20, 0.1))
    assert list(outcome.checks["verdict"]) == ["holds", "inconclusive"]
    assert (outcome.verdict, outcome.headline.measured) == ("inconclusive", 0.15)


def batches(draw, rule, count=300):
    values = draw(np.random.default_rng(0), (count, 40))
    frame = pd.DataFrame({"cell": np.repeat(range(count), 40), "value": values.ravel(), "bound": 9})
    return rule.judge(frame)


def test_limits_for_a_range_cover_a_heavy_tail_that_students_miss():
    def rare(rng, shape):
        return rng.random(shape) + 99 * (rng.random(shape) < 0.02)

    ranged, students = (batches(rare, MeanAtMost("x", 9, range=r)) for r in ((0, 100), None))
    assert (students["upper"] < 2.48).mean() > 0.3
    assert (ranged["upper"] < 2.48).mean() <= 0.05 and (ranged["lower"] < 2.48).all()
    assert "Student" in MeanAtMost("x", 9).method


@pytest.mark.parametrize("varies", [False, True])
@pytest.mark.parametrize(
    ("mean", "verdict"), [(0.3, "holds"), (0.5, "inconclusive"), (0.7, "refuted")]
)
def test_a_mean_in_a_range(mean, verdict, varies):
    cell = [
        {"x": mean + 0.2 * (-1) ** k, "b": 0.5 + 0.1 * varies * (k % 3 - 1)} for k in range(300)
    ]
    assert judged([MeanAtMost("x", "b", range=(0, 1))], cell).verdict == verdict
    outside = judged([MeanAtMost("x", "b", range=(0.4, 0.6))], cell)
    assert (outside.verdict, "outside" in outside.checks["note"][0]) == ("inconclusive", True)


@pytest.mark.parametrize(("least", "verdict"), [(1.1e-6, "holds"), (0.9e-6, "refuted")])
def test_the_level_of_an_exact_law_is_shared_among_the_trials(least, verdict):
    assert judged([Follows("p")], [{"p": 0.5}] * 9, [{"p": least}]).verdict == verdict
