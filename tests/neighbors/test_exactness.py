"""Every method against a sorted table of all stable values, and against mpmath."""

import math

import numpy as np
import pytest
from scipy.sparse import csr_array

import infobench as ib
from infobench.search import brute
from tests.oracle import assert_accurate, exact
from tests.samples import CATALOGUE, rows_in

pytestmark = pytest.mark.filterwarnings("ignore:.*infinitely far")

KINDS = ("plain", "close", "clusters", "zeros", "mostly_zero", "extreme", "repeated")
BREGMAN = ["sqeuclidean", "generalized_kl", "kl", "itakura_saito", "logistic", "exponential"]
BREGMAN += ["beta:0.5", "beta:3"]


def algorithms(name):
    """Those that the manual's rule allows for this record."""
    D = ib.divergence(name)
    plain = D.square or D
    return ["brute"] + ["kdtree"] * plain.monotone + ["balltree", "vafile"] * bool(plain.generator)


@pytest.fixture
def always_filter(monkeypatch):
    """Otherwise problems this small would go to tiles."""
    monkeypatch.setattr(brute.Brute, "_time_by_tiles", lambda *_: math.inf)


def all_values(divergence, queries, rows):
    return np.array([divergence(query, rows) for query in queries])


def assert_nearest(found, table, rows, tolerance=1e-10):
    values, indices = found
    k = values.shape[1]
    assert_accurate(values, np.sort(table)[:, :k], tolerance)
    assert_accurate(values, np.take_along_axis(table, indices, 1), tolerance)
    assert (values[:, 1:] >= values[:, :-1]).all()
    assert (np.diff(np.sort(indices)) > 0).all()
    groups = np.unique(rows, axis=0, return_inverse=True)[1]
    for row, own, listed in zip(table, values, indices, strict=True):
        infinite = listed[np.isinf(row[listed])]
        assert infinite.tolist() == np.flatnonzero(np.isinf(row))[: len(infinite)].tolist()
        for group in set(groups[listed]) if groups.max() < len(rows) - 1 else ():
            copies = groups[listed] == group
            assert (listed[copies] == np.flatnonzero(groups == group)[: copies.sum()]).all()
            assert (own[copies] == own[copies][0]).all()


@pytest.mark.parametrize("name", sorted({*CATALOGUE, *(f"reverse:{b}" for b in BREGMAN[1:])}))
def test_hard_rows(name, always_filter):
    divergence, rng = ib.divergence(name), np.random.default_rng(1)
    for kind in KINDS:
        for d in (2, 5):
            points = rows_in(divergence.domain, rng, 640, d, kind)
            queries, rows = points[:14], points[7:]
            table = all_values(divergence, queries, rows)
            for algorithm in algorithms(name):
                search = ib.NearestNeighbors(4, name, algorithm=algorithm).fit(rows)
                for k in (1, 4):
                    assert_nearest(search.kneighbors(queries, k), table, rows)


@pytest.mark.parametrize("name", CATALOGUE)
def test_other_algorithms_are_refused_and_auto_avoids_them(name):
    divergence = ib.divergence(name)
    rows = rows_in(divergence.domain, np.random.default_rng(15), 3000, 3)
    for algorithm in {"kdtree", "balltree", "vafile"} - set(algorithms(name)):
        with pytest.raises(ValueError, match=r"needs .*'auto' and 'brute' take anything"):
            ib.NearestNeighbors(4, name, algorithm=algorithm).fit(rows)
    found = ib.NearestNeighbors(4, name).fit(rows[20:]).kneighbors(rows[:20])
    assert_nearest(found, all_values(divergence, rows[:20], rows[20:]), rows[20:])


@pytest.mark.parametrize("name", ["kl", "reverse:kl", "js", "euclidean", "renyi:2"])
def test_values_are_those_of_exact_arithmetic(name):
    points = rows_in(ib.divergence(name).domain, np.random.default_rng(2), 72, 3, "close")
    queries, rows = points[:2], points[2:]
    table = np.array([[exact(name, query, row) for row in rows] for query in queries])
    for algorithm in algorithms(name):
        search = ib.NearestNeighbors(9, name, algorithm=algorithm).fit(rows)
        assert_nearest(search.kneighbors(queries), table, rows)


@pytest.mark.parametrize("algorithm", ["auto", *algorithms("kl")])
@pytest.mark.parametrize("name", ["kl", "reverse:kl"])
def test_k_up_to_n_on_a_count_table(name, algorithm):
    counts = np.random.default_rng(3).poisson(0.6, (300, 6))
    for n in (1, 2, 17, 65, 200):
        rows = ib.normalize(counts[counts.any(axis=1)])[:n]
        table = all_values(ib.divergence(name), rows[:9], rows)
        search = ib.NearestNeighbors(1, name, algorithm=algorithm).fit(rows)
        for k in {n, n // 2 + 1}:
            assert_nearest(search.kneighbors(rows[:9], k), table, rows)


@pytest.mark.parametrize("algorithm", algorithms("kl"))
def test_equal_values_of_different_rows_come_by_index(algorithm):
    rng = np.random.default_rng(4)
    rows, queries = rng.integers(12, size=(2000, 3)), rng.integers(12, size=(20, 3))
    table = ((queries[:, None] - rows) ** 2).sum(axis=2)
    search = ib.NearestNeighbors(15, "sqeuclidean", algorithm=algorithm).fit(rows)
    for k in (1, 15, 1500):
        assert (search.kneighbors(queries, k)[1] == np.argsort(table, kind="stable")[:, :k]).all()
    for radius in (5, 101):  # rows at exactly the radius count
        sizes = map(len, search.radius_neighbors(queries, radius)[1])
        assert list(sizes) == (table <= radius).sum(axis=1).tolist()


def test_equal_values_of_sparse_rows_come_by_index():
    rng = np.random.default_rng(16)
    small = rng.integers(4, size=(620, 6))
    # Large entries that all rows share: a sum of terms against zero rounds, and their gaps do not.
    points = np.hstack([small, np.full((620, 3), [10.1, 7.3, 9.7])])
    table = ((small[:20, None] - small[20:]) ** 2).sum(axis=2)
    search = ib.NearestNeighbors(15, "sqeuclidean").fit(csr_array(points[20:]))
    assert (search.kneighbors(points[:20])[1] == np.argsort(table, kind="stable")[:, :15]).all()


@pytest.mark.parametrize("count", [1, 5, 300])
def test_of_thousands_of_tied_rows_the_first_are_taken(count):
    rows = np.random.default_rng(13).permuted(np.tile(np.arange(30) < 7, (3000, 1)), axis=1) * 1.0
    rows[2500, rows[2500].argmax()] = 0
    search = ib.NearestNeighbors(3, "sqeuclidean", algorithm="brute").fit(rows)
    values, indices = search.kneighbors(np.zeros((count, 30)))
    assert (indices == [2500, 0, 1]).all() and (values[:, 1:] == 7).all()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("algorithm", algorithms("euclidean"))
def test_a_root_whose_square_is_out_of_range(algorithm, scale):
    rows = np.random.default_rng(5).normal(size=(300, 3)) * scale
    search = ib.NearestNeighbors(3, "euclidean", algorithm=algorithm).fit(rows)
    assert_nearest(search.kneighbors(rows[:5]), all_values(ib.euclidean, rows[:5], rows), rows)


@pytest.mark.parametrize("algorithm", ["auto", *algorithms("kl")])
def test_a_quadratic_form(algorithm, always_filter):
    rng = np.random.default_rng(6)
    factor = rng.normal(size=(4, 4))
    divergence = ib.sqmahalanobis(factor @ factor.T + np.eye(4))
    for kind in ("plain", "clusters", "repeated"):
        rows = rows_in(divergence.domain, rng, 900, 4, kind)
        search = ib.NearestNeighbors(5, divergence, algorithm=algorithm).fit(rows)
        assert_nearest(search.kneighbors(rows[:20]), all_values(divergence, rows[:20], rows), rows)


@pytest.mark.parametrize("algorithm", ["kdtree", "balltree"])
def test_a_batch_that_a_tree_reorders_comes_back_in_order(algorithm):
    rows, queries = np.split(ib.datasets.dirichlet(2300, 6, random_state=14), [2000])
    search = ib.NearestNeighbors(3, "kl", algorithm=algorithm).fit(rows)
    assert_nearest(search.kneighbors(queries), all_values(ib.kl, queries, rows), rows)


@pytest.mark.parametrize("name", ["kl", "reverse:kl", "jeffreys", "js"])
def test_few_long_rows(name, always_filter):
    D, rng = ib.divergence(name), np.random.default_rng(17)
    for kind in ("plain", "clusters", "heavy"):
        points = rows_in(D.domain, rng, 140, 2500, kind)
        found = ib.NearestNeighbors(5, D, algorithm="brute").fit(points[5:]).kneighbors(points[:9])
        assert_nearest(found, all_values(D, points[:9], points[5:]), points[5:])


def test_users_divergences():
    rows, queries = np.split(ib.datasets.dirichlet(1020, 3, random_state=7), [1000])
    own = ib.bregman(lambda x: x * math.log(x), lambda x: math.log(x) + 1)
    cases = [(own, ib.kl), (own.reversed, ib.kl.reversed)]
    cases.append((ib.f_divergence(lambda t: (t - 1) ** 2), ib.chi_square))
    for divergence, same in cases:
        for algorithm in algorithms(same.name):
            search = ib.NearestNeighbors(3, divergence, algorithm=algorithm).fit(rows)
            assert_nearest(search.kneighbors(queries), all_values(same, queries, rows), rows, 1e-6)
            assert search.search_work(queries, 3).examined.mean() < 500 or algorithm == "brute"


@pytest.mark.parametrize("name", ["js", "kl", "reverse:kl", "total_variation", "bhattacharyya"])
def test_sparse_and_dense_mix(name):
    divergence = ib.divergence(name)
    rows = rows_in(divergence.domain, np.random.default_rng(8), 400, 30, "mostly_zero")
    rows[200:230] = rows[:30]
    table = all_values(divergence, rows[:40], rows)
    for stored, asked in [(csr_array, csr_array), (csr_array, np.array), (np.array, csr_array)]:
        search = ib.NearestNeighbors(12, name).fit(stored(rows))
        assert_nearest(search.kneighbors(asked(rows[:40])), table, rows)


@pytest.mark.parametrize("name", ["kl", "reverse:kl", "js", "renyi:2"])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_clusters_too_tight_for_the_filter(name, is_sorted, always_filter, monkeypatch):
    rng, sizes = np.random.default_rng(9), [20_000, 6000, 3000, 500, 300, 199]
    labels = np.repeat(np.arange(6), sizes)
    centres = rng.dirichlet(np.ones(40), 6) * (np.arange(40) != np.arange(-3, 3)[:, None])
    rows = ib.normalize(centres[labels] * rng.uniform(1, 1 + 1e-7, (len(labels), 40)))
    queries = np.vstack([rows[::500], rows[-1]]) * rng.uniform(1, 1 + 1e-10, (61, 40))
    rows = rows if is_sorted else rng.permutation(rows)
    search, sizes = ib.NearestNeighbors(10, name, algorithm="brute").fit(rows), []
    tiles, table = brute.by_tiles, all_values(ib.divergence(name), queries, rows)
    monkeypatch.setattr(brute, "by_tiles", lambda *a: sizes.append(len(a[0].queries)) or tiles(*a))
    # Two queries share out the rows among tasks, and many share out themselves.
    for chosen in (slice(2), slice(None)):
        found = search.kneighbors(queries[chosen])
        assert_nearest(found, table[chosen], np.arange(len(rows))[:, None])
    assert max(sizes) >= 40  # the largest cluster's queries were ranked together


@pytest.mark.parametrize("name", ["kl", "js"])
def test_a_large_group_gets_a_filter_of_its_own(name, always_filter, monkeypatch):
    rng = np.random.default_rng(18)
    centres = rng.dirichlet(np.ones(30), 3)[np.arange(9300) % 3]
    # Half of each cluster is so tight that it crowds that filter too.
    spread = np.where(np.arange(9300) % 2, 1e-3, 1e-8)[:, None]
    queries, rows = np.split(ib.normalize(centres * (1 + spread * rng.random((9300, 30)))), [300])
    search, sizes, made = ib.NearestNeighbors(4, name, algorithm="brute").fit(rows), [], brute.Brute
    monkeypatch.setattr(brute, "Brute", lambda *a: sizes.append(len(a[1])) or made(*a))
    assert_nearest(search.kneighbors(queries), all_values(ib.divergence(name), queries, rows), rows)
    assert sizes or name == "js"  # whose bracket follows the values down, and so is not crowded


@pytest.mark.parametrize("name", ["kl", "reverse:kl", "euclidean", "js", "renyi:0.3"])
def test_radius(name, always_filter):
    divergence = ib.divergence(name)
    rows = rows_in(divergence.domain, np.random.default_rng(10), 1200, 4, "zeros")
    table = all_values(divergence, rows[:30], rows)
    radii = [0, *(np.quantile(table[np.isfinite(table)], [0.01, 0.6]) * 1.000001), math.inf]
    for algorithm in algorithms(name):
        search = ib.NearestNeighbors(1, name, algorithm=algorithm, eps=3.0).fit(rows)
        for radius in radii:
            found = search.radius_neighbors(rows[:30], radius)
            for row, values, indices in zip(table, *found, strict=True):
                assert np.array_equal(np.sort(indices), np.flatnonzero(row <= radius))
                np.testing.assert_allclose(values, row[indices], rtol=1e-10)
                assert (values[1:] >= values[:-1]).all()


@pytest.mark.parametrize("name", ["kl", "reverse:kl", "euclidean"])
@pytest.mark.parametrize("algorithm", ["kdtree", "balltree", "vafile"])
def test_eps_trades_accuracy_for_work(name, algorithm):
    rows, queries = np.split(ib.datasets.dirichlet(4100, 6, random_state=11), [4000])
    table = all_values(ib.divergence(name), queries, rows)
    search = ib.NearestNeighbors(5, name, algorithm=algorithm, eps=0.7).fit(rows)
    values, indices = search.kneighbors(queries)
    assert_accurate(values, np.take_along_axis(table, indices, 1), 1e-10)
    assert (values / np.sort(table)[:, :5]).max() <= 1.7
    loose, strict = (search._index.search(queries, 5, eps=e).work[:, 0].sum() for e in (0.7, 0.0))
    assert loose < strict


def test_sparse_rows_with_far_more_columns_than_entries():
    narrow = rows_in(ib.js.domain, np.random.default_rng(12), 60, 200, "mostly_zero")
    narrow[20:, 150:] = 0  # the queries have columns that no row has
    narrow = ib.normalize(narrow)
    packed = csr_array(narrow)
    columns = packed.indices.astype(np.int64) * 10**10
    wide = csr_array((packed.data, columns, packed.indptr), (60, 2 * 10**12))
    found = ib.NearestNeighbors(4, "js").fit(wide[20:]).kneighbors(wide[:20])
    assert_nearest(found, all_values(ib.js, narrow[:20], narrow[20:]), narrow[20:])


def test_ties_between_the_pieces_of_a_crowd_come_by_index():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (30_000, 200)) * (rng.random((30_000, 200)) < 0.03) * 1.0
    X[:10_000] += 1e4
    X = rng.permutation(X)
    whole = np.array([((X - query) ** 2).sum(axis=1) for query in X[:40]])
    found = ib.NearestNeighbors(10, "sqeuclidean", algorithm="brute").fit(X).kneighbors(X[:40])
    np.testing.assert_array_equal(found[1], np.argsort(whole, kind="stable")[:, :10])


@pytest.mark.parametrize("seed", range(6))
def test_a_query_s_candidates_do_not_depend_on_the_masses_in_its_block(seed):
    rng = np.random.default_rng(seed)
    clumps = rng.dirichlet(np.full(32, 3), 3)[rng.integers(3, size=6300)]
    X = ib.normalize(clumps * rng.uniform(0.958, 1.042, clumps.shape)).round(5)
    search = ib.NearestNeighbors(10, "renyi:2", algorithm="brute").fit(X[:6000])
    results = []
    for count in (1, 2):
        with ib.threads(count):
            results.append([*search.kneighbors(X[6000:]), search.search_work(X[6000:]).evaluated])
    np.testing.assert_equal(*results)
