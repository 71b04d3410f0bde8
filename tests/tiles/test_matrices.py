"""Matrices against the stable term on every entry, and against the oracle on a sample."""

import numpy as np
import pytest
from scipy.sparse import csr_array, random_array
from scipy.spatial import distance

import infobench as ib
from infobench.tiles import dense, sparse, tile, walk
from tests.oracle import assert_accurate, exact, floor_of
from tests.samples import CATALOGUE, EDGE_MEMBERS, rows_in

KINDS = ["plain", "close", "clusters", "zeros", "mostly_zero", "extreme", "repeated"]
KINDS += ["heavy", "one_hot"]
TOLERANCE = {np.float64: 1e-10, np.float32: 1e-4}


def by_pairs(D, X, Y):
    P, Q = np.repeat(X, len(Y), axis=0), np.tile(Y, (len(X), 1))
    return D(P.astype(np.float64), Q.astype(np.float64)).reshape(len(X), len(Y))


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", CATALOGUE + EDGE_MEMBERS)
def test_every_entry_keeps_the_promise(name, dtype):
    D, rng = ib.divergence(name), np.random.default_rng(2)
    for kind in KINDS:
        X, Y = np.split(rows_in(D.domain, rng, 110, 19, kind, dtype), [51])
        expected = by_pairs(D, X, Y)
        for container in (np.asarray, csr_array):
            actual = ib.pairwise(container(X), container(Y), D)
            assert actual.dtype == dtype
            assert_accurate(actual, expected, TOLERANCE[dtype])
        if name in CATALOGUE and kind in ("plain", "close"):
            allowed = TOLERANCE[dtype], floor_of(name, 19)
            assert_accurate(ib.pairwise(X, Y, D)[7, 9], exact(name, X[7], Y[9]), *allowed)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", ["js", "triangular", "jeffreys", "bhattacharyya", "renyi:900"])
@pytest.mark.parametrize("d", [2, 1031])
def test_narrow_and_wide_rows(name, d, dtype):
    D = ib.divergence(name)
    X = rows_in(D.domain, np.random.default_rng(3), 150 if d == 2 else 40, d, "clusters", dtype)
    assert_accurate(ib.pairwise(X, divergence=D), by_pairs(D, X, X), TOLERANCE[dtype])


@pytest.mark.parametrize("name", ["kl", "reverse:kl", "generalized_kl", "hellinger", "sqeuclidean"])
def test_long_float32_rows_whose_parts_are_in_float32(name):
    D, rng = ib.divergence(name), np.random.default_rng(12)
    for kind in KINDS:
        X, Y = np.split(rows_in(D.domain, rng, 330, 131, kind, np.float32), [151])
        assert_accurate(ib.pairwise(X, Y, D), by_pairs(D, X, Y), 1e-4)


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("name", ["renyi:999", "renyi:1e9", "reverse:renyi:1e9", "renyi:1e12"])
def test_close_rows_at_a_high_order(name, container):
    rng, order = np.random.default_rng(11), float(name.split(":")[-1])
    X = ib.normalize(rng.dirichlet(np.ones(500)) * (1 + 30 / order * rng.uniform(-1, 1, (9, 500))))
    expected = [exact(name, X[0], row) for row in X[1:3]]
    assert_accurate(ib.pairwise(container(X), divergence=name)[0, 1:3], expected, 1e-10)


@pytest.fixture
def repaired(monkeypatch):
    """How many entries each tile left to the stable term."""
    counts, put = [], tile._put
    monkeypatch.setattr(tile, "_put", lambda *a: (counts.append(len(a[-1])), put(*a)))
    return counts


@pytest.mark.parametrize("name", CATALOGUE)
@pytest.mark.parametrize("kind", ["plain", "zeros", "close", "heavy", "repeated"])
def test_ordinary_rows_stay_on_the_fast_forms(name, kind, repaired):
    D = ib.divergence(name)
    if not D.forms:
        pytest.skip("it declares no fast form")
    is_plain = kind == "close" or (kind == "zeros" and D.domain.low > 0)
    X = rows_in(D.domain, np.random.default_rng(4), 200, 40, "plain" if is_plain else kind)
    if kind == "close":
        X = 1e-7 * X + (1 - 1e-7) * X.mean(axis=0)
    ib.pairwise(X[:96], X[96:192], D)
    assert sum(repaired) < 0.02 * 96 * 96


@pytest.mark.parametrize("name", ["js", "kl", "alpha:-3", "renyi:2", "renyi:60", "renyi:1000"])
@pytest.mark.parametrize("kind", ["heavy", "one_hot"])
def test_entries_of_very_different_sizes_stay_on_the_fast_forms(name, kind, repaired):
    D = ib.divergence(name)
    X, Y = np.split(rows_in(D.domain, np.random.default_rng(10), 600, 64, kind), 2)
    actual = ib.pairwise(X, Y, D)
    assert sum(repaired) < 0.02 * actual.size
    assert_accurate(actual[0, :6], [exact(name, X[0], y) for y in Y[:6]], 1e-10)


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("name", ["js", "kl", "reverse:kl", "jeffreys", "fisher_rao"])
def test_tiles_and_bands_cover_the_matrix(name, container, monkeypatch):
    plan_for = dense.plan_for
    monkeypatch.setattr(dense, "plan_for", lambda *a: plan_for(*a)._replace(tile_shape=(48, 48)))
    monkeypatch.setattr(sparse, "_TILE_WIDTH", 50)
    monkeypatch.setattr(sparse, "_TILE_AREA", 50 * 23)
    monkeypatch.setattr(walk, "_BAND_BYTES", 1)
    D = ib.divergence(name)
    X = rows_in(D.domain, np.random.default_rng(5), 211, 6, "zeros")
    expected = by_pairs(D, X, X)
    actual = ib.pairwise(container(X), divergence=D, out=np.full((211, 211), -1.0))
    assert_accurate(actual, expected, 1e-10)
    assert_accurate(ib.pairwise(container(X[:3]), X, D), expected[:3], 1e-10)
    assert_accurate(ib.pairwise(X, container(X[:1]), D), expected[:, :1], 1e-10)
    if D.symmetric:
        assert np.array_equal(actual, actual.T)
        assert np.array_equal(ib.pdist(container(X), D), actual[np.triu_indices(211, 1)])


@pytest.mark.parametrize("name", ["jensenshannon", "euclidean", "sqeuclidean"])
def test_pdist_agrees_with_scipy(name):
    X = np.random.default_rng(6).dirichlet(np.ones(9), 400)
    np.testing.assert_allclose(ib.pdist(X, name), distance.pdist(X, name), rtol=1e-10)


def test_dense_rows_that_are_mostly_zero_use_the_index():
    X = rows_in(ib.js.domain, np.random.default_rng(7), 300, 200, "mostly_zero")
    assert isinstance(walk.tile_source(ib.js, X, X), sparse.SparseTiles)
    assert isinstance(walk.tile_source(ib.renyi(1e12), X + 1, X + 1), dense.DenseTiles)
    assert_accurate(ib.pairwise(X, divergence="js")[:20], by_pairs(ib.js, X[:20], X), 1e-10)


def test_sparse_rows_are_never_densified():
    narrow = ib.normalize(random_array((30, 50), density=0.3, rng=0, format="csr"))
    columns = narrow.indices.astype(np.int64) * 10**10
    wide = csr_array((narrow.data, columns, narrow.indptr), (30, 10**12))
    expected = by_pairs(ib.js, narrow.toarray(), narrow.toarray())
    assert_accurate(ib.pairwise(wide, divergence="js"), expected, 1e-10)
    assert_accurate(ib.js(wide[:15], wide[15:]), np.diag(expected, 15), 1e-12)


def test_empty_and_single_rows():
    none, one = np.empty((0, 2)), [[0.5, 0.5]]
    assert ib.pairwise(none, one, "js").shape == (0, 1)
    assert ib.pairwise(one, none, ib.sqmahalanobis(np.eye(2))).shape == (1, 0)
    assert ib.pairwise(one, divergence="js").tolist() == [[0.0]]
    assert ib.pdist(one, "js").shape == ib.js(none, none).shape == (0,)


def test_out_may_be_a_memmap_or_any_layout(tmp_path):
    X = np.random.default_rng(8).dirichlet(np.ones(5), 70)
    expected = ib.pairwise(X, divergence="js")
    for out in (
        np.memmap(tmp_path / "m", "f8", "w+", shape=(70, 70)),
        np.empty((70, 70), order="F"),
    ):
        assert ib.pairwise(X, divergence="js", out=out) is out
        assert np.array_equal(out, expected)
    condensed = np.memmap(tmp_path / "c", "f8", "w+", shape=70 * 69 // 2)
    assert np.array_equal(distance.squareform(ib.pdist(X, "js", out=condensed)), expected)


def test_bad_destinations_are_refused():
    X = np.eye(3)
    frozen = np.broadcast_to(np.zeros(3), (3, 3))
    refused = {"shape": np.empty((3, 2)), "float64": np.empty((3, 3), int), "read-only": frozen}
    for message, out in {**refused, "overlaps an input": X}.items():
        with pytest.raises(ValueError, match=message):
            ib.pairwise(X, divergence="js", out=out)
    assert np.array_equal(X, np.eye(3))


def test_a_result_beyond_memory_is_refused_with_its_size():
    X = np.full((3 * 10**6, 2), 0.5)
    with pytest.raises(ValueError, match=r"72,000\.0 GB.*out="):
        ib.pairwise(X, divergence="js")
    with pytest.raises(MemoryError, match=r"36,000\.0 GB.*out="):
        ib.pdist(X, "js")


def test_the_caller_names_a_fitting_divergence():
    with pytest.raises(TypeError, match="needs a divergence"):
        ib.pairwise(np.eye(2))
    with pytest.raises(ValueError, match="symmetric"):
        ib.pdist(np.eye(2), "kl")


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", ["kl", "reverse:kl", "hellinger", "renyi:2", "sqmmd"])
@pytest.mark.parametrize("count", [3, 12])
def test_tight_clusters_are_expanded_around_their_own_means(name, dtype, count, repaired):
    D = ib.sqmmd(np.arange(100), 0.7) if name == "sqmmd" else ib.divergence(name)
    rng = np.random.default_rng(9)
    centres = rng.dirichlet(np.ones(100), count)[rng.integers(count, size=280)]
    X = ib.normalize(centres * (1 + 1e-5 * rng.normal(size=centres.shape))).astype(dtype)
    actual = ib.pairwise(X, divergence=D)
    assert sum(repaired) < 0.01 * actual.size
    assert_accurate(actual[:20], by_pairs(D, X[:20], X), TOLERANCE[dtype])
