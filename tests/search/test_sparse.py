"""Searches among sparse and smoothed rows, held against the value of every pair."""

from collections import Counter

import numpy as np
import pytest
from scipy.sparse import csr_array

import infobench as ib
from infobench.search import sparse
from infobench.tiles import sparse_products
from infobench.tiles.split import SplitTiles
from infobench.tiles.tile import Source
from infobench.tiles.walk import tile_source
from tests.oracle import assert_accurate
from tests.samples import skewed_counts

pytestmark = pytest.mark.filterwarnings("ignore:.*infinitely far")
NAMES = ["js", "jensenshannon", "triangular", "hellinger", "kl", "total_variation", "euclidean"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(sparse_products, "_WIDTH", 96)
    monkeypatch.setattr(sparse_products, "_HEIGHT", 40)
    monkeypatch.setattr(sparse, "_PLACES_PER_BLOCK", 1000)


def table(kind, n=260):
    """Shallow rows tie often, and deep ones crowd together."""
    rng = np.random.default_rng(0)
    counts = skewed_counts(rng, n, 400, 4 if kind == "shallow" else 64)
    X = ib.normalize(counts[rng.integers(n, size=n)] if kind == "copies" else counts)
    if kind == "close":
        X = X[rng.integers(3, size=n)]
        X.data *= 1 + 10 ** rng.uniform(-7, -1, n).repeat(np.diff(X.indptr)) * rng.random(X.nnz)
        X = ib.normalize(X)
    if kind == "smoothed":
        return ib.smooth(X, rng.uniform(0.01, 0.5, n), rng.dirichlet(np.ones(400)))
    return X


def every_pair(D, X):
    i, j = np.divmod(np.arange(X.shape[0] ** 2), X.shape[0])
    return D(X[i], X[j]).reshape(X.shape[0], -1)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind", ["deep", "shallow", "copies", "close", "smoothed"])
def test_neighbours_are_those_of_a_stable_sort(name, kind):
    D, X = ib.divergence(name), table(kind)
    truth, search = every_pair(D, X), ib.NearestNeighbors(7, D).fit(X)
    order = np.argsort(truth, kind="stable")
    others = order[order != np.arange(len(order))[:, None]].reshape(len(order), -1)
    for queries, expected in ((None, others), (X[:50], order[:50])):
        values, indices = search.kneighbors(queries)
        np.testing.assert_array_equal(indices, expected[:, :7])
        np.testing.assert_allclose(
            values, np.take_along_axis(truth[: len(values)], indices, 1), rtol=1e-10
        )
    radius = np.median(np.sort(truth)[:, 9])
    for found, row, ranked in zip(search.radius_neighbors(X, radius)[1], truth, order, strict=True):
        np.testing.assert_array_equal(found, ranked[: np.count_nonzero(row <= radius)])


@pytest.mark.parametrize("name", ["js", "hellinger", "total_variation"])
@pytest.mark.parametrize("kind", ["deep", "copies", "smoothed"])
def test_a_graph_computes_each_pair_once(monkeypatch, name, kind):
    X, computed, fill = table(kind), Counter(), Source.fill

    def counted(self, tile, *rest):
        if self._rows[0] is self._rows[1]:
            computed[self] += int(np.broadcast_to(tile.kept, tile.shape).sum())
        fill(self, tile, *rest)

    search = ib.NearestNeighbors(5, name).fit(X)
    monkeypatch.setattr(Source, "fill", counted)
    with ib.threads(1):
        search.kneighbors_graph()
    n = len(np.unique(X.toarray(), axis=0))
    assert set(computed.values()) == {n * (n - 1) // 2}


@pytest.mark.parametrize("kind", ["deep", "smoothed"])
def test_the_filter_leaves_few_rows(kind):
    X = table(kind)
    assert ib.NearestNeighbors(5, "js").fit(X).search_work(X[:50]).evaluated.mean() < 8


def test_columns_far_apart_in_very_wide_rows():
    X = table("deep")
    wide = csr_array((X.data, X.indices.astype(np.int64) << 30, X.indptr), (X.shape[0], 1 << 40))
    for name in ("js", "hellinger"):
        found, expected = (ib.NearestNeighbors(4, name).fit(M).kneighbors() for M in (wide, X))
        np.testing.assert_array_equal(found[1], expected[1])
        np.testing.assert_allclose(found[0], expected[0], rtol=1e-10)


@pytest.mark.parametrize("name", ["js", "hellinger"])
def test_any_thread_count_gives_the_same_bits(name):
    X, found = table("smoothed"), []
    for count in (1, 2):
        with ib.threads(count):
            found.append(ib.NearestNeighbors(5, name).fit(X).kneighbors())
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("name", ["js", "jensenshannon", "total_variation", "kl", "alpha:0.5"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_matrices_with_dense_columns_keep_the_promise(name, dtype):
    D, kinds = ib.divergence(name), (SplitTiles, sparse_products.ProductTiles)
    for X in (table("deep").astype(dtype), table("close").astype(dtype)):
        assert isinstance(tile_source(D, X, X), kinds)
        truth, tolerance = (
            every_pair(D, X.astype(np.float64)),
            1e-10 if dtype is np.float64 else 1e-4,
        )
        assert_accurate(ib.pairwise(X, divergence=D), truth, tolerance)
        assert_accurate(ib.pairwise(X[:70], X, D), truth[:70], tolerance)
