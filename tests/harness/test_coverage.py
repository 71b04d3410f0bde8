"""Each interval of a study, on laws whose answer is known. The limits allow for the runs' noise."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import isotonic_regression
from scipy.special import ndtr, ndtri, xlog1py, xlogy

from infobench.harness.judge.differences import difference_table, threshold_difference
from infobench.harness.judge.fits import fit_table
from infobench.harness.judge.study import Quantity, Study
from infobench.harness.judge.thresholds import Search, Solve
from tests.studies import halls_interval, table_of

N = [10, 30, 100, 300, 1000]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def covered(found, truth):
    return ((found["low"] <= truth) & (truth <= found["high"])).mean()


@pytest.mark.parametrize(
    ("draw", "truth", "trials", "least", "most"),
    [
        (lambda rng: rng.normal(3), 3, 2, 0.93, 0.97),
        (lambda rng: rng.normal(3), 3, 20, 0.93, 0.97),
        (lambda rng: rng.standard_t(3), 0, 30, 0.94, 0.97),
        (lambda rng: rng.exponential(), 1, 10, 0.935, 0.97),
        (lambda rng: rng.exponential(), 1, 30, 0.945, 0.975),
        (lambda rng: -rng.lognormal(), -math.exp(0.5), 30, 0.925, 0.97),
        (lambda rng: int(rng.random() < 0.03), 0.03, 20, 0.95, 0.995),
        (lambda rng: int(rng.poisson(0.2)), 0.2, 10, 0.95, 1.001),
    ],
)
def test_means(rng, draw, truth, trials, least, most):
    table = table_of(lambda rng, run: {"y": draw(rng)}, {"run": range(2000)}, trials, rng)
    assert least < covered(Study(table).quantity("y", {}).estimates, truth) < most


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_intervals_scale_with_values_whose_squares_no_float_holds(unit):
    def intervals(unit):
        first, second = (lambda r: unit * r.exponential()), (lambda r: unit * r.normal())
        table = table_of(lambda rng: {"y": first(rng)}, [{}], 8, np.random.default_rng(0))
        found = [compared(first, second, (8, 8), (0, seed), cells=2) for seed in (0, 1)]
        return pd.concat([Study(table).quantity("y", {}).estimates, *found])[["low", "high"]]

    np.testing.assert_allclose(intervals(unit) / unit, intervals(1.0))


def test_a_constant_has_the_exponent_zero_within_its_interval(rng):
    assert covered(fits(lambda rng, n: 0.1, 12, rng, runs=1), 0) == 1


def test_a_comparison_says_when_it_has_no_interval(caplog):
    found = compared(lambda r: 2.5, lambda r: 9.5, (1, 1), (0, 0), cells=3)
    assert found["low"].isna().all() and "3 of 3 rows have no interval" in caplog.text


def fits(measure, trials, rng, runs=600):
    table = table_of(
        lambda rng, run, n: {"y": measure(rng, n)}, {"run": range(runs), "n": N}, trials, rng
    )
    return fit_table(Study(table).quantity("y", {}), "n", ["run"])


@pytest.mark.parametrize(
    ("measure", "trials", "most"),
    [
        (lambda rng, n: n**-0.5 * rng.lognormal(0, 0.2), 1, 0.98),
        (lambda rng, n: n**-0.5 * rng.lognormal(0, 0.2), 2, 0.99),
        (lambda rng, n: abs(rng.normal(0, n**-0.5)), 20, 0.98),
        (lambda rng, n: n**-0.5 * rng.lognormal(), 20, 0.98),
        (lambda rng, n: int(rng.random() < 3 * n**-0.5), 100, 0.99),
    ],
)
def test_exponents(rng, measure, trials, most):
    found = fits(measure, trials, rng)
    assert 0.92 < covered(found, -0.5) < most
    is_blamed = found["note"].str.contains("badly") & ~found["note"].str.contains("may be noise")
    assert is_blamed.mean() < 0.04


@pytest.mark.parametrize("trials", [1, 10])
def test_a_logarithm_is_no_power_law(rng, trials):
    found = fits(lambda rng, n: math.log(n) * rng.lognormal(0, 0.005), trials, rng, runs=20)
    assert found["note"].str.contains("fits badly").mean() > 0.8


def searched(chance, trials, share, rng, ends=(4, 4096)):
    solve, hits = Solve("k", ends, "error", 0.1, None, share), {}
    probes = [solve.first_probe]
    while probes:
        hits |= {k: rng.binomial(trials, chance(k)) for k in probes}
        values = sorted(hits)
        search = Search(
            solve, [], values, np.array([hits[k] for k in values]), np.full(len(hits), trials)
        )
        probes = search.next_probes()
    return search


def probit(truth, spread, share=0.5, top=1.0):
    return lambda k: top * ndtr(ndtri(share / top) + math.log(k / truth) / spread)


@pytest.mark.parametrize(
    ("trials", "spread", "share", "top", "widest"),
    [
        (5, 0.2, 0.5, 1, 1.5),
        (20, 0.2, 0.5, 1, 1.25),
        (200, 0.2, 0.5, 1, 1.08),
        (20, 0.2, 0.9, 1, 1.3),
        (40, 0.2, 0.5, 0.7, 1.4),
    ],
)
def test_thresholds(rng, trials, spread, share, top, widest):
    truth = np.exp(rng.uniform(4, 7, 300))
    found = [searched(probit(k, spread, share, top), trials, share, rng) for k in truth]
    limits = pd.DataFrame([search.limits() for search in found], columns=["low", "high"])
    assert covered(limits, np.ceil(truth)) > 0.94
    assert (limits["high"] / limits["low"]).median() < widest
    assert abs(np.log([search.estimate for search in found] / truth).mean()) < 0.02
    assert np.mean([len(search.values) for search in found]) < found[0].solve.grid_size / 20


@pytest.mark.parametrize("ends", [(4, 4096), (0, 50), (1e-6, 1e3), (-40.0, 60.0), (30, 31)])
@pytest.mark.parametrize("trials", [1, 10])
def test_without_noise_the_answer_meets_the_target_within_two_percent(rng, ends, trials):
    for truth in rng.uniform(*ends, 20):
        search = searched(lambda k, truth=truth: float(k >= truth), trials, 0.5, rng, ends)
        exact = math.ceil(truth) if search.solve.is_whole else truth
        assert exact <= search.estimate <= exact + 0.021 * abs(exact) + 0.01
        assert search.limits()[0] <= exact <= search.limits()[1]


def test_the_limits_are_those_of_the_likelihood_ratio_test(rng):
    for _ in range(100):
        size, share = rng.integers(2, 12), rng.uniform(0.1, 0.9)
        trials = rng.integers(1, 20, size)
        hits = rng.binomial(trials, np.sort(rng.random(size)))
        likelihoods = []
        for gap in range(size + 1):
            parts = [(slice(gap), 0, share), (slice(gap, size), share, 1)]
            chances = np.concatenate(
                [
                    isotonic_regression((hits / trials)[at], weights=trials[at]).x.clip(*ends)
                    for at, *ends in parts
                ]
            )
            likelihoods.append((xlogy(hits, chances) + xlog1py(trials - hits, -chances)).sum())
        kept = np.flatnonzero(
            2 * (max(likelihoods) - np.array(likelihoods)) < stats.chi2.ppf(0.95, 1)
        )
        solve = Solve("k", (1.0, 99.0), "error", 0.1, None, share)
        edges = [-np.inf, *range(1, size + 1), np.inf]
        search = Search(solve, [], edges[1:-1], hits, trials)
        assert search.limits() == (edges[kept[0]], edges[kept[-1] + 1])


def test_exponents_of_thresholds(rng):
    cells = pd.DataFrame([(run, n) for run in range(100) for n in N], columns=["run", "n"])
    found = pd.Series([searched(probit(30 * n**0.5, 0.2), 20, 0.5, rng) for n in cells["n"]])
    estimates = pd.DataFrame({"mean": [search.estimate for search in found]})
    fitted = fit_table(Quantity("k", cells, estimates, found, is_threshold=True), "n", ["run"])
    assert covered(fitted, 0.5) > 0.94
    assert (fitted["high"] - fitted["low"]).median() < 0.06
    assert fitted["note"].str.contains("badly").mean() < 0.04


def test_differences_of_thresholds(rng):
    rows = [
        threshold_difference(*(searched(probit(k, 0.2), 20, 0.5, rng) for k in (300, 400)), 0.025)
        for _ in range(200)
    ]
    found = pd.DataFrame(rows, columns=["before", "after", "difference", "low", "high"])
    assert covered(found, 100) > 0.94 and covered(found, 0) < 0.1


def compared(first, second, trials, seeds, cells):
    tables = [
        table_of(
            lambda rng, cell, draw=draw: {"y": draw(rng)},
            {"cell": range(cells)},
            count,
            np.random.default_rng(seed),
        )
        for draw, count, seed in zip((first, second), trials, seeds, strict=True)
    ]
    return difference_table(*map(Study, tables), [{}, {}], seeds[0] == seeds[1])


@pytest.mark.parametrize(
    ("first", "second", "truth", "trials", "is_paired", "most"),
    [
        (lambda r: r.normal(), lambda r: 1 + 1.2 * r.normal(), 1, (5, 5), True, 0.996),
        (lambda r: r.normal(), lambda r: 1 + 3 * r.normal(), 1, (30, 8), False, 0.996),
        (lambda r: r.normal(1, 0.1), lambda r: r.exponential(), 0, (30, 30), True, 0.998),
        (lambda r: 3 * r.exponential(), lambda r: r.exponential(), -2, (50, 20), False, 0.998),
        (lambda r: int(r.random() < 0.1), lambda r: int(r.random() < 0.3), 0.2, (20, 20), True, 1),
        (lambda r: int(r.random() < 0.1), lambda r: int(r.random() < 0.3), 0.2, (20, 30), False, 1),
        (lambda r: int(r.poisson(2)), lambda r: int(r.binomial(4, 0.5)), 0, (3, 3), False, 1),
    ],
)
def test_differences(monkeypatch, first, second, truth, trials, is_paired, most):
    """Each at 99%, as among five comparisons. The next test checks that share of the 5%."""
    monkeypatch.setattr("infobench.harness.judge.differences.CONFIDENCE", 1 - 0.01 * 3000)
    found = compared(first, second, trials, (0, int(not is_paired)), cells=3000)
    assert 0.984 < covered(found, truth) <= most


@pytest.mark.parametrize("seeds", [(0, 0), (0, 1)])
def test_differences_are_students_and_welchs_widened_towards_a_skew(seeds):
    first, second = (lambda r: r.normal()), (lambda r: 0.1 + 1.01 * r.normal())
    found = compared(first, second, (12, 12), seeds, cells=4)
    a, b = (
        np.reshape([draw(rng) for _ in range(48)], (4, 12))
        for draw, rng in zip((first, second), map(np.random.default_rng, seeds), strict=True)
    )
    is_paired = seeds[0] == seeds[1]
    test = (
        stats.ttest_rel(b, a, axis=1)
        if is_paired
        else stats.ttest_ind(b, a, axis=1, equal_var=False)
    )
    steps = (b - a).mean(axis=1)
    errors = steps / test.statistic
    cumulants = [stats.kstat(own, 3, axis=1) / 12**2 for own in (a, b, b - a)]
    skews = (cumulants[2] if is_paired else cumulants[1] - cumulants[0]) / errors**3
    parts = zip(steps, errors, skews, test.df, strict=True)
    low, high = np.transpose([halls_interval(*own, 1 - 0.05 / 4) for own in parts])
    np.testing.assert_allclose(found[["low", "high"]].T, [low, high])
    verdicts = found["verdict"].map({"lower": -1, "no difference shown": 0, "higher": 1})
    assert list(verdicts) == list(1 * (low > 0) - (high < 0))
