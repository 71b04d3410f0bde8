import numpy as np
import pytest

import infobench as ib
from infobench.kernels.compile import kernel
from infobench.search.filter import Filter
from infobench.search.heaps import NOBODY, empty_heaps, offer_all, offer_bound, sort_heaps
from infobench.search.scan import WIDTH, scan_one
from tests.samples import CATALOGUE, rows_in


def listed(divergence, queries, rows, k, limit=np.inf, **options):
    filter = Filter.of(divergence, rows)
    found = filter.shortlist(filter.code(queries, 0), filter.code(rows, 1), k, limit, **options)
    kept = np.zeros((len(queries), len(rows)), bool)
    kept[found.queries, found.rows] = True
    marks = np.unpackbits(found.marks.view(np.uint8), axis=1, bitorder="little")
    assert not marks[:, len(rows) :].any()
    kept[found.crowded] = marks[:, : len(rows)]
    return kept, found.crowded


def stable_matrix(divergence, queries, rows):
    i, j = np.indices((len(queries), len(rows))).reshape(2, -1)
    return divergence.of_pairs(queries, rows, i, j).reshape(len(queries), len(rows))


@pytest.mark.parametrize("name", CATALOGUE)
def test_no_near_row_is_left_out(name):
    divergence, rng = ib.divergence(name), np.random.default_rng(0)
    if not (divergence.centred or (divergence.square or divergence).spectrum):
        assert Filter.of(divergence, np.eye(3)) is None
        return
    for kind in ("plain", "close", "clusters", "zeros", "mostly_zero", "extreme", "repeated"):
        for d in (2, 7, 40):
            queries, rows = np.split(rows_in(divergence.domain, rng, 170, d, kind), [20])
            values = stable_matrix(divergence, queries, rows)
            third = np.sort(values)[:, 2:3]
            kept, crowded = listed(divergence, queries, rows, 3)
            assert not len(crowded)
            assert kept[(values <= third) & (values < np.inf)].all(), (kind, d)
            assert np.array_equal(kept, listed(divergence, queries, rows, 3, longest=3)[0])
            limit = float(np.sort(third[:, 0])[10])
            kept, _ = listed(divergence, queries, rows, 150, limit)
            assert kept[(values <= limit) & (values < np.inf)].all(), (kind, d)


@pytest.mark.parametrize(
    ("name", "most"),
    [("kl", 11), ("reverse:kl", 11), ("hellinger", 11), ("renyi:0.3", 11), ("jensenshannon", 20)],
)
def test_few_rows_are_listed(name, most):
    queries, rows = np.split(ib.datasets.dirichlet(5013, 64, 0.3, random_state=0), [13])
    kept, crowded = listed(ib.divergence(name), queries, rows, 10)
    assert not len(crowded)
    assert 10 <= kept.sum(axis=1).mean() <= most


def test_columns_of_very_different_sizes_are_balanced():
    points = np.random.default_rng(0).uniform(1, 3, (2010, 9)) * np.geomspace(1e-9, 1e9, 9)
    assert listed(ib.itakura_saito, points[:10], points[10:], 5)[0].sum() < 60


def test_a_query_with_many_ties_is_crowded():
    rows = np.vstack([np.full((2001, 2), 0.5), [[0.1, 0.9]]])[::-1].copy()
    kept, crowded = listed(ib.kl, rows[[-1, 0]], rows, 1)
    assert crowded.tolist() == [0]
    assert np.array_equal(kept, [np.arange(2002) > 0, np.arange(2002) == 0])


def test_a_query_that_a_far_cluster_crowds_still_leaves_out_most_of_it():
    rng = np.random.default_rng(0)
    rows = np.repeat(rng.normal(size=(2, 8)), [30_000, 3000], axis=0)
    rows += 1e-7 * rng.normal(size=rows.shape)
    (kept,), crowded = listed(ib.sqeuclidean, rows[-1:], rows, 5)
    assert len(crowded) and kept[30_000:].all() and kept[:30_000].mean() < 0.5


def test_heaps_keep_the_smallest_pairs_in_order():
    rng = np.random.default_rng(0)
    offered, names = rng.integers(9, size=60).astype(float), rng.permutation(60)
    values, ids = empty_heaps(2, 11, 8.0)
    offer_all(values, ids, np.zeros(60, np.intp), offered, names)
    sort_heaps(values, ids)
    assert (
        list(zip(values[0], ids[0], strict=True)) == sorted(zip(offered, names, strict=True))[:11]
    )
    assert (ids[1] == NOBODY).all()


@pytest.mark.parametrize("k", [1, 7, 50])
def test_bounds_keep_the_k_least(k):
    values, bounds = np.random.default_rng(0).integers(200, size=400) * 1.0, np.full((1, k), np.inf)
    for seen, value in enumerate(values, 1):
        if value < bounds[0, 0]:
            largest = offer_bound(bounds, 0, value)
        assert largest == (np.sort(values[:seen])[k - 1] if seen >= k else np.inf)


@pytest.mark.parametrize("depth", [2, 9, 128, 513, 1700])
def test_codes_bracket_each_product(depth):
    """Among the rows are some whose entries all round by nearly ½, at each step that is tried."""
    rng = np.random.default_rng(depth)
    rows = rng.normal(size=(96, depth)) * np.geomspace(1, 30, depth)
    rows[:32] = rng.choice([-1.0, 1.0], depth) * rng.uniform(0.5, 2, (32, 1))
    rows[:32, 0] *= rng.uniform(1, 9, 32)
    rows = np.vstack([rows, -rows])  # so that the mean is 0
    filter = Filter.of(ib.sqeuclidean, rows)
    filter.weights = np.full(depth, -2.0), np.ones(depth)
    queries, coded = filter.code(rows, 0), filter.code(rows, 1)
    lower, hits = (
        np.empty((len(rows), len(rows) // WIDTH, WIDTH), np.float32),
        np.empty(1, np.int32),
    )
    limits = np.full(len(rows), np.inf, np.float32)
    for i, panel in np.ndindex(lower.shape[:2]):
        scanned(queries.words, i, limits, coded.words, panel, filter.bias, lower[i, panel], hits)
    lower = lower.reshape(len(rows), -1) + queries.terms[:, 1:2]
    spread = 2.001 * filter.bias * np.outer(queries.terms[:, 0], coded.terms[:, 0])
    exact = ((rows[:, None] - rows) ** 2).sum(axis=2)
    assert (lower <= exact).all()
    assert (exact <= lower + spread + queries.terms[:, 2:] + coded.terms[:, 2]).all()


@kernel
def scanned(queries, first, limits, panels, panel, bias, values, hits):
    scan_one(queries, first, limits, panels, panel, panel + 1, bias, values, hits)
