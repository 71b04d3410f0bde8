"""Smoothed sparse rows, held against the dense rows that they stand for."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array

import infobench as ib
from infobench.tiles import sparse_products
from infobench.tiles.walk import tile_source
from tests.oracle import assert_accurate, exact, floor_of
from tests.samples import CATALOGUE, skewed_counts

WIDTH = 40
KINDS = ["one weight", "own weights", "uneven", "uneven, own weights", "gaps", "tiny", "nearly all"]


def recipe(kind, rng, n, width=WIDTH):
    """The arguments of `smooth`. Some rows repeat, and some nearly do."""
    X = ib.normalize(skewed_counts(rng, n, width, 12)).toarray()
    X[1] = X[0]
    for row, gap in enumerate((1e-2, 1e-4, 1e-6, 1e-9), 2):
        X[row] = ib.normalize(X[0] * (1 + gap * rng.random(width)))
    weight = {"tiny": 1e-13, "nearly all": 1 - 1e-6}.get(kind, 0.01)
    if "own" in kind or kind == "gaps":
        weight = rng.uniform(0.01, 0.9, n)
        weight[:4] = 0.3, 0.3 * (1 + 1e-7), 0.3, 0.301
    background = rng.dirichlet(np.ones(width)) if "uneven" in kind or "all" in kind else None
    if kind == "gaps":
        weight[-2:], background = (0, 1), ib.normalize(np.arange(width) % 7)
    if kind == "subnormal":
        background = ib.normalize(np.where(np.arange(width) % 5, 1, 1e-319))
    return csr_array(X), weight, background


def both_ways(kind, rng, n, width=WIDTH):
    X, *rest = recipe(kind, rng, n, width)
    return ib.smooth(X, *rest), ib.smooth(X.toarray(), *rest)


def every_pair(D, X, Y):
    return D(np.asarray(X)[:, None], np.asarray(Y)[None])


@pytest.mark.parametrize("kind", KINDS)
def test_they_expand_to_what_dense_rows_give(kind):
    S, dense = both_ways(kind, np.random.default_rng(0), 12)
    np.testing.assert_array_equal(S, dense)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(S)), dense)
    keys = 3, -1, slice(2, 9, 3), [5, 1], dense[:, 0] > 0.1, (2, 3), np.s_[:, 4], np.s_[1:, ::-2]
    for key in (*keys, ([1, 2], [3, 4]), np.s_[:, [7, 2]], np.s_[:0]):
        np.testing.assert_array_equal(S[key], dense[key])
    for axis in (None, 0, 1):
        np.testing.assert_allclose(S.sum(axis=axis), dense.sum(axis=axis), rtol=1e-13)
    np.testing.assert_array_equal(2 * S - 1, 2 * dense - 1)
    np.testing.assert_array_equal(ib.smooth(S, 0.2), ib.smooth(dense, 0.2))


@pytest.mark.parametrize("name", CATALOGUE)
def test_every_divergence_keeps_the_promise(name):
    D, rng = ib.divergence(name), np.random.default_rng(1)
    for kind in KINDS:
        S, dense = both_ways(kind, rng, 14)
        if not D.domain.contains(dense).all():
            with pytest.raises(ValueError, match=r"row \d+, column \d+ of X"):
                ib.pairwise(S, divergence=D)
            continue
        truth = every_pair(D, dense, dense)
        assert_accurate(ib.pairwise(S, divergence=D), truth, 1e-10)
        assert_accurate(ib.pairwise(S[:5], dense, D), truth[:5], 1e-10)
        assert_accurate(ib.pairwise(dense[:5], S, D), truth[:5], 1e-10)
        others = [1, 2, 3, 0, 0, 0, 7, 13]
        expected = [exact(name, dense[i], dense[j]) for i, j in enumerate(others)]
        assert_accurate(D(S[:8], S[others]), expected, 1e-12, floor_of(name, WIDTH))


@pytest.mark.parametrize("name", ["kl", "reverse:kl", "js", "renyi:0.3", "euclidean"])
def test_they_meet_every_other_kind_of_row(name):
    D, rng = ib.divergence(name), np.random.default_rng(2)
    S, plain = both_ways("uneven, own weights", rng, 9)[0], recipe("one weight", rng, 9)[0]
    A = rng.normal(size=(9, WIDTH))
    others = plain, plain.astype(np.float32), ib.smooth(plain, 0.1), ib.logits(A), plain.toarray()
    for other in others:
        dense = other.toarray() if isinstance(other, csr_array) else other
        for sides, given in (((S, dense), (S, other)), ((dense, S), (other, S))):
            truth = every_pair(D, *sides)
            assert_accurate(ib.pairwise(*given, D), truth, 1e-10)
            assert_accurate(D(*given), truth.diagonal(), 1e-12)
        search = ib.NearestNeighbors(2, D)
        if np.isfinite(truth).all():
            assert_accurate(search.fit(S).kneighbors(other)[0], np.sort(truth)[:, :2], 1e-10)
        if np.isfinite(truth := every_pair(D, S, dense)).all():
            assert_accurate(search.fit(other).kneighbors(S)[0], np.sort(truth)[:, :2], 1e-10)


@pytest.mark.parametrize("name", ["kl", "reverse:kl", "jeffreys", "hellinger", "bhattacharyya"])
@pytest.mark.parametrize("kind", KINDS[:4])
def test_products_settle_most_pairs_across_blocks(monkeypatch, name, kind):
    monkeypatch.setattr(sparse_products, "_WIDTH", 96)
    monkeypatch.setattr(sparse_products, "_HEIGHT", 40)
    D, (S, dense) = ib.divergence(name), both_ways(kind, np.random.default_rng(3), 230, 300)
    truth, repaired, of_pairs = every_pair(D, dense, dense), [], ib.Divergence.of_pairs
    assert isinstance(tile_source(D, S, S), sparse_products.ProductTiles)

    def counted(self, X, Y, i, j):
        repaired.append(len(i))
        return of_pairs(self, X, Y, i, j)

    monkeypatch.setattr(ib.Divergence, "of_pairs", counted)
    assert_accurate(ib.pairwise(S, divergence=D), truth, 1e-10)
    assert sum(repaired) < (0.5 if D.overlap else 0.02) * truth.size


@pytest.mark.parametrize("name", ["kl", "js"])
def test_distortion(name):
    rng = np.random.default_rng(4)
    (S, dense), (T, images) = (both_ways("own weights", rng, 1100, width) for width in (60, 30))
    found, expected = ib.distortion(S, T, name), ib.distortion(dense, images, name)
    assert (found.min_pair, found.max_pair) == (expected.min_pair, expected.max_pair)
    assert found.n_pairs == expected.n_pairs
    assert found.max_ratio == pytest.approx(expected.max_ratio, rel=1e-9)


@pytest.mark.parametrize("name", ["kl", "reverse:kl", "js", "sqhellinger", "itakura_saito"])
@pytest.mark.parametrize("kind", ["one weight", "uneven, own weights"])
def test_kmeans_is_that_of_the_dense_rows(name, kind):
    rng = np.random.default_rng(5)
    (S, dense), weights = both_ways(kind, rng, 400, 90), rng.integers(0, 3, 400)
    found, expected = (
        ib.KMeans(4, divergence=name, init=dense[10:14], tol=0).fit(rows, sample_weight=weights)
        for rows in (S, dense)
    )
    np.testing.assert_array_equal(found.labels_, expected.labels_)
    np.testing.assert_allclose(found.cluster_centers_, expected.cluster_centers_, rtol=1e-9)
    np.testing.assert_allclose(found.transform(S), expected.transform(dense), rtol=1e-8)
    assert found.inertia_ == pytest.approx(expected.inertia_, rel=1e-10)


@pytest.mark.parametrize("init", ["k-means++", "hellinger", "sampling"])
@pytest.mark.parametrize("kind", ["uneven, own weights", "gaps"])
def test_kmeans_from_every_start(init, kind):
    S, dense = both_ways(kind, np.random.default_rng(6), 300, 90)
    model = ib.KMeans(4, divergence="kl", init=init, n_init=1, random_state=0).fit(S)
    table = every_pair(ib.kl, dense, model.cluster_centers_)
    np.testing.assert_array_equal(model.labels_, table.argmin(axis=1))
    assert model.inertia_ == pytest.approx(table.min(axis=1).sum(), rel=1e-10)


def test_a_background_that_underflows():
    S, dense = both_ways("subnormal", np.random.default_rng(9), 14)
    assert_accurate(ib.pairwise(S, divergence="kl"), every_pair(ib.kl, dense, dense), 1e-10)


def test_zeros_are_counted_without_expanding():
    S, dense = both_ways("gaps", np.random.default_rng(9), 14)
    np.testing.assert_array_equal(S.zeros_by_column(), (dense == 0).sum(axis=0))


def test_functions_of_dense_rows_take_them():
    S, dense = both_ways("one weight", np.random.default_rng(7), 30)
    assert ib.mu_similarity(S, "kl") == ib.mu_similarity(dense, "kl")
    np.testing.assert_array_equal(ib.normalize(S), ib.normalize(dense))
    for call in (
        lambda X: ib.SimplexProjection(8, divergence="js", random_state=0).fit_transform(X),
        lambda X: ib.NearestNeighbors(3, "kl", algorithm="balltree").fit(X).kneighbors(X)[0],
    ):
        np.testing.assert_array_equal(call(S), call(dense))


def test_memory_follows_the_stored_entries():
    """Expanded, these rows would take 3.2 GB."""
    X = ib.normalize(skewed_counts(np.random.default_rng(8), 2000, 200_000, 30))

    def work(rows):
        S = ib.smooth(rows, 0.01)
        for name in ("kl", "js"):
            ib.pairwise(S[:100], S, name)
            ib.NearestNeighbors(3, name).fit(S).kneighbors()
        ib.distortion(S, ib.smooth(rows, 0.1), "kl")
        ib.KMeans(2, divergence="kl", n_init=1, max_iter=2, random_state=0).fit(S)

    work(X[:50])  # compiles
    tracemalloc.start()
    try:
        with ib.threads(2):
            work(X)
        assert tracemalloc.get_traced_memory()[1] < 1e8
    finally:
        tracemalloc.stop()
