"""Exact search in a table of counts that is 3.5% filled, with skewed column frequencies."""

from functools import cache

import numpy as np
import pytest

import infobench as ib
from tests.samples import skewed_counts

K, WIDTH, WEIGHT = 15, 20_000, 0.01


@cache
def shares(n):
    return ib.normalize(skewed_counts(np.random.default_rng(0), n, WIDTH, 1400))


def by_scipy(rows):
    """KL less the query's own part is a sparse product, and a term for each row."""
    level, logs = WEIGHT / WIDTH, rows.copy()
    logs.data = np.log1p(logs.data * ((1 - WEIGHT) / level))
    by_column, own = logs.T.tocsr(), level * logs.sum(axis=1)

    def search(queries):
        scores = ((1 - WEIGHT) * queries @ by_column).toarray()
        scores += own
        return np.argpartition(scores, -K)[:, -K:]

    return search


def test_neighbors_of_smoothed_rows(side_by_side):
    rows, queries = shares(10_200)[200:], shares(10_200)[:200]
    ours, theirs = ib.NearestNeighbors(K, "kl").fit(ib.smooth(rows, WEIGHT)), by_scipy(rows)

    def check(found, indices):
        np.testing.assert_array_equal(np.sort(found[1]), np.sort(indices))
        query, nearest = (
            np.asarray(ib.smooth(X, WEIGHT)) for X in (queries[:1], rows[found[1][0]])
        )
        np.testing.assert_allclose(found[0][0], ib.kl(query, nearest), rtol=1e-10)

    calls = lambda: ours.kneighbors(ib.smooth(queries, WEIGHT)), lambda: theirs(queries)
    side_by_side(*calls, "SciPy's sparse product", 3, check, rounds=3)


def test_graph_beside_a_sparse_product(side_by_side):
    """Hellinger's neighbours are those with the largest product of square roots."""
    X = shares(2000)

    def theirs():
        roots = X.sqrt()
        scores = (roots @ roots.T).toarray()
        np.fill_diagonal(scores, 0)
        return np.argpartition(scores, -K)[:, -K:]

    def check(found, indices):
        assert (np.sort(found[1]) == np.sort(indices)).mean() > 0.999

    def ours():
        return ib.NearestNeighbors(K, "hellinger").fit(X).kneighbors()

    side_by_side(ours, theirs, "SciPy's sparse product", None, check, rounds=1)


@pytest.mark.parametrize("name", ["js", "total_variation"])
def test_graph_of_a_skewed_table(benchmark, name):
    X = shares(2000)

    def graph():
        return ib.NearestNeighbors(K, name).fit(X).kneighbors()

    truth = np.sort(ib.divergence(name)(X[[0] * 2000], X))[1 : K + 1]
    np.testing.assert_allclose(graph()[0][0], truth, rtol=1e-10)
    benchmark.pedantic(graph, rounds=2)
