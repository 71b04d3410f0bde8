import math

import numpy as np
import pytest
from scipy.sparse import csr_array

import infobench as ib

MAXIMA = {
    "js": math.log(2),
    "jensenshannon": math.sqrt(math.log(2)),
    "sqhellinger": 2,
    "hellinger": math.sqrt(2),
    "fisher_rao": math.pi,
    "triangular": 2,
    "total_variation": 1,
    "alpha:0.5": 16 / 3,
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", MAXIMA)
def test_disjoint_rows_reach_the_maximum_and_never_pass_it(name, dtype):
    halves = np.random.default_rng(0).dirichlet(np.ones(20), 100)
    X = np.hstack([halves, 0 * halves]).astype(dtype)
    Y, D, maximum = X[::-1, ::-1].copy(), ib.divergence(name), MAXIMA[name]
    search = ib.NearestNeighbors(100, D).fit(X)
    nearest, ids = search.kneighbors(Y)
    for values in (
        D(X, Y),
        np.array([D(p, q) for p, q in zip(X, Y, strict=True)]),
        ib.pairwise(X, Y, D),
        ib.pairwise(csr_array(X), Y, D),
        nearest,
    ):
        values = values.astype(float)
        assert maximum * (1 - (1e-12 if dtype is np.float64 else 1e-5)) < values.min()
        assert values.max() <= maximum
    at_maximum = (nearest == maximum) & (dtype is np.float64)  # float32 rounds unequal ones alike
    assert all((np.diff(row[tied]) > 0).all() for row, tied in zip(ids, at_maximum, strict=True))
    assert {len(row) for row in search.radius_neighbors(Y, maximum)[1]} == {100}


def test_rows_that_sum_to_more_than_one_keep_their_exact_value():
    X = (1 + 1e-9) * np.eye(2)
    expected = pytest.approx((1 + 1e-9) * math.log(2), rel=1e-12)
    assert ib.js(X[0], X[1]) == expected and ib.pdist(X, "js")[0] == expected


@pytest.mark.parametrize("order", [1e15, 1e16, 1e17, 1e40, 1e100])
def test_huge_renyi_orders_give_the_largest_log_ratio(order):
    X, D = np.array([[0.75, 0.25], [0.25, 0.75], [0.1, 0.9], [0.3, 0.7]]), ib.renyi(order)
    assert D(X[0], X[1]) == pytest.approx(math.log(3), rel=1e-12)
    rounded = ib.pairwise([[0.1, 0.2, 0.7]], [[0.3, 0.3, 0.4]], D)
    assert rounded == pytest.approx(math.log(1.75), rel=1e-12)
    for rows in (X, csr_array(X)):
        expected = np.log(X[:, None] / X).max(axis=2)
        np.testing.assert_allclose(ib.pairwise(rows, divergence=D), expected, rtol=1e-12)
