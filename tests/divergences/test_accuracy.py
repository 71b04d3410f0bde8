"""Single pairs and paired rows against the oracle, over the whole catalogue."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

import infobench as ib
from tests.oracle import assert_accurate, exact, floor_of
from tests.samples import CATALOGUE, EDGE_MEMBERS, rows_in

KINDS = ["plain", "close", "zeros", "mostly_zero", "extreme", "repeated"]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", CATALOGUE + EDGE_MEMBERS)
def test_pairs_keep_the_promise(name, dtype):
    D, rng = ib.divergence(name), np.random.default_rng(0)
    allowed = 1e-12 if dtype == np.float64 else 1e-4, floor_of(name, 3)
    for kind in KINDS:
        P, Q = np.split(rows_in(D.domain, rng, 12, 3, kind, dtype), 2)
        expected = [exact(name, p, q) for p, q in zip(P, Q, strict=True)]
        assert_accurate(D(P, Q), expected, *allowed)
        assert_accurate([D(p, q) for p, q in zip(P, Q, strict=True)], expected, *allowed)
        assert_accurate(D(csr_array(P), csr_array(Q)), expected, *allowed)


def entries(domain):
    # Beyond ±10⁶ the oracle's exponentials are slow, and ours are 0 or infinite.
    low, high = max(domain.low, -1e6), 1e6 if domain.low < 0 else domain.high
    return st.floats(low, 1e-8 if domain.is_simplex else high)


@pytest.mark.parametrize("name", CATALOGUE + EDGE_MEMBERS)
@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_one_coordinate_at_any_scale(name, data):
    D = ib.divergence(name)
    p = data.draw(entries(D.domain))
    nearby = st.floats(-16, 1).map(lambda power: min(p * (1 + 10**power), D.domain.high))
    q = data.draw(entries(D.domain) | nearby)
    P, Q = ([x, 1.0] if D.domain.is_simplex else [x] for x in (p, q))
    expected = [exact(name, P, Q), exact(name, Q, P)]
    assert_accurate([D(P, Q), D(Q, P)], expected, 1e-12, floor_of(name, 2))


@pytest.mark.parametrize(
    ("name", "p", "q"),
    [
        ("euclidean", [1e300, 3e-200, 4e-200], [1e300, 0, 0]),
        ("euclidean", [3e200, 4e200], [0, 0]),
        ("hellinger", [1, 5e-324], [1, 0]),
        ("jensenshannon", [1, 1e-320], [1, 3e-320]),
        ("fisher_rao", [1, 1e-320], [1, 0]),
        ("bhattacharyya", [1, 5e-324, 0], [0, 5e-324, 1]),
        ("chi_square", [1 - 1e-10, 1e-10], [1, 1e-320]),
        ("renyi:3", [0.5, 0.5], [1, 1e-300]),
        ("generalized_kl", [1.7e308], [0.4e308]),
        ("exponential", [-1e308], [-1000]),
        ("exponential", [720], [720.0000001]),
        ("logistic", [1e-20], [2e-20]),
        ("kl", [-0.0, 1], [0.0, 1]),
        ("chi_square", [0.5, 0.5], [-0.0, 1]),
    ],
)
def test_results_in_range_survive_steps_that_are_not(name, p, q):
    assert_accurate(ib.divergence(name)(p, q), exact(name, p, q), 1e-12)


def test_a_million_equal_terms_sum_accurately():
    p, q = np.full(10**6, 0.1), np.full(10**6, 0.3)
    expected = 10**6 * exact("generalized_kl", [0.1], [0.3])
    assert math.isclose(ib.generalized_kl(p, q), expected, rel_tol=1e-12)
    assert math.isclose(ib.generalized_kl(p[None], q)[0], expected, rel_tol=1e-12)


@pytest.mark.parametrize("name", [*CATALOGUE, "renyi:100000"])
def test_sparse_rows_against_one_long_row(name):
    D, rng = ib.divergence(name), np.random.default_rng(2)
    if D.domain.low > 0:
        pytest.skip("zeros are outside the domain")
    X = rows_in(D.domain, rng, 40, 90, "mostly_zero")
    for kind in ("plain", "zeros"):
        X[0] = q = rows_in(D.domain, rng, 1, 90, kind)[0]
        assert_accurate(D(csr_array(X), q), D(X, q), 1e-12)
        assert_accurate(D(q, csr_array(X)), D(q, X), 1e-12)
