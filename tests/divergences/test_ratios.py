"""The fast forms of users' f-divergences, in matrices and in searches."""

import math
from functools import cache

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import infobench as ib
from infobench.divergences.record import Divergence
from infobench.search import brute
from tests.oracle import assert_accurate

# For `math` or `mpmath`; then the slope at 1, f(0), and the limit of f(t)/t.
CONVEX = {
    "log": (lambda m: lambda t: t * m.log(t) if t > 0 else 0.0, 1, 0, math.inf),
    "pole at 0": (lambda m: lambda t: t**-0.7 - 1, -0.7, math.inf, 0),
    "slow limit": (lambda m: lambda t: 1 - t**0.03, -0.03, 1, 0),
    "root": (lambda m: lambda t: (m.sqrt(t) - 1) ** 2, 0, 1, 1),
    "log of sum": (
        lambda m: lambda t: t * m.log(t) - (1 + t) * m.log((1 + t) / 2),
        0,
        *[math.log(2)] * 2,
    ),
    "steep tangent": (lambda m: lambda t: 1e3 * (t - 1) + (t - 1) ** 2, 1e3, -999, math.inf),
    "kink": (lambda m: lambda t: max(t - 1.75, 0.0), 0, 0, 1),
    "rough": (lambda m: lambda t: abs(t - 1) ** 1.3, 0, 1, math.inf),
    "overflow": (lambda m: lambda t: (t - 1) ** 2 / m.sqrt(1 + t * t), 0, 1, 1),
}


@cache
def own(name):
    build, _, at_zero, slope = CONVEX[name]
    return ib.f_divergence(build(math), at_zero=at_zero, slope_at_infinity=slope)


def exact(name, p, q):
    build, tangent, at_zero, slope = CONVEX[name]

    def term(a, b):
        if a == b:
            return 0
        value = b * at_zero if a == 0 else a * slope if b == 0 else b * build(mpmath)(a / b)
        return value - tangent * (a - b)

    with mpmath.workdps(120):
        return float(sum(map(term, *(map(mpmath.mpf, x.tolist()) for x in (p, q)), strict=True)))


def rows(seed, spread, tiny, count=48, width=12):
    """Around one row, with some entries as tiny as this: in one row, or in all of them."""
    rng = np.random.default_rng(seed)
    X = rng.dirichlet(np.ones(width)) * np.exp(spread * rng.normal(size=(count, width)))
    X[rng.random(X.shape) < 0.02] *= tiny
    X[:, 0] *= tiny if seed % 2 else 1
    return X / X.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("name", CONVEX)
def test_matrices_keep_the_promise(name):
    @settings(max_examples=40, derandomize=True, deadline=None)
    @given(
        st.integers(0, 99),
        st.sampled_from([1e-6, 1e-4, 1e-3, 1e-2, 0.1, 0.3, 1, 4]),
        st.sampled_from([1, 0, 1e-12, 1e-25, 1e-35, 1e-70]),
    )
    def check(seed, spread, tiny):
        for dtype, tolerance in ((np.float64, 1e-10), (np.float32, 1e-4)):
            X = rows(seed, spread, tiny).astype(dtype)
            wide = X.astype(np.float64)
            expected = own(name)(np.repeat(wide, len(X), axis=0), np.tile(wide, (len(X), 1)))
            with np.errstate(over="ignore"):
                expected = expected.reshape(len(X), -1).astype(dtype)
            found = ib.pairwise(X, X.copy(), own(name))
            assert_accurate(found, expected, tolerance)
            assert_accurate(ib.pairwise(X, divergence=own(name).reversed), expected.T, tolerance)
            if dtype == np.float64:
                assert_accurate(found[0, :4], [exact(name, X[0], row) for row in X[:4]], 1e-9)

    check()


@pytest.fixture
def by_the_term(monkeypatch):
    """How many pairs each call has left to the stable term."""
    counts, of_pairs = [], Divergence.of_pairs
    monkeypatch.setattr(Divergence, "of_pairs", lambda *a: counts.append(len(a[3])) or of_pairs(*a))
    return counts


@pytest.mark.parametrize("tiny", [1, 0])
@pytest.mark.parametrize("name", ["log", "pole at 0", "root", "log of sum", "rough", "overflow"])
def test_plain_rows_and_zeros_need_no_repair(name, tiny, by_the_term):
    X = rows(1, 1, tiny, 200)
    ib.pairwise(X[:100], X[100:], own(name))
    assert sum(by_the_term) < 20


def test_an_f_that_overflows_early_is_left_to_the_term():
    D, X = ib.f_divergence(lambda t: math.exp(t - 1) - t), rows(0, 0.3, 1)
    assert D.forms == ()
    assert_accurate(
        ib.pairwise(X, divergence=D)[0, 1:], np.vecdot(np.exp(X[0] / X[1:] - 1), X[1:]) - 1, 1e-9
    )


@pytest.mark.parametrize("copies", [1, 3, 30])
@pytest.mark.parametrize("tiny", [1, 0, 1e-40])
@pytest.mark.parametrize("name", ["log", "log of sum", "kink"])
@pytest.mark.filterwarnings("ignore:.*infinite")
def test_a_search_in_float32_is_exact(name, tiny, copies, monkeypatch):
    """Each row has copies that float32 cannot tell apart."""
    searches, search = [], brute.by_rough_tiles
    monkeypatch.setattr(brute, "by_rough_tiles", lambda *a: searches.append(a) or search(*a))
    X, Q = np.split(rows(2, 1, tiny, 6000 // copies + 60), [-60])
    X = np.repeat(X, copies, axis=0)
    X = ib.normalize(X * (1 + 3e-8 * np.random.default_rng(0).normal(size=X.shape)))
    for D in (own(name), own(name).reversed):
        table = np.array([D(query, X) for query in Q])
        nearest = np.argsort(table, stable=True)[:, :5]
        index = ib.NearestNeighbors(5, D, algorithm="brute").fit(X)
        values, found = index.kneighbors(Q)
        assert_accurate(values, np.take_along_axis(table, nearest, 1), 1e-10)
        assert_accurate(values, np.take_along_axis(table, found, 1), 1e-10)
        radius = np.sort(table[0])[7] * (1 + 1e-12)
        if radius < math.inf:
            within = index.radius_neighbors(Q, radius)[1]
            assert list(map(len, within)) == (table <= radius).sum(axis=1).tolist()
    assert searches
