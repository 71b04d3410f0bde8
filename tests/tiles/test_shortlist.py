import numpy as np
import pytest

import infobench as ib
from infobench.tiles.heaps import NOBODY, empty_heaps, offer_all, sort_heaps
from infobench.tiles.shortlist import Filter
from tests.samples import CATALOGUE, rows_in


def listed(divergence, queries, rows, k, limit=np.inf):
    sieve = Filter.of(divergence, rows)
    found = sieve.shortlist(sieve.code(queries, 0), sieve.code(rows, 1), k, limit)
    kept = np.zeros((len(queries), len(rows)), bool)
    kept[found.queries, found.rows] = True
    return kept, found.crowded


def stable_matrix(divergence, queries, rows):
    i, j = np.indices((len(queries), len(rows))).reshape(2, -1)
    return divergence.of_pairs(queries, rows, i, j).reshape(len(queries), len(rows))


@pytest.mark.parametrize("name", [name for name in CATALOGUE if name != "total_variation"])
def test_no_near_row_is_left_out(name):
    divergence, rng = ib.divergence(name), np.random.default_rng(0)
    for kind in ("plain", "close", "clusters", "zeros", "mostly_zero", "extreme", "repeated"):
        for d in (2, 7, 40):
            queries, rows = np.split(rows_in(divergence.domain, rng, 170, d, kind), [20])
            values = stable_matrix(divergence, queries, rows)
            third = np.sort(values)[:, 2:3]
            kept, crowded = listed(divergence, queries, rows, 3)
            assert not crowded.any()
            assert kept[(values <= third) & (values < np.inf)].all(), (kind, d)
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
    assert not crowded.any()
    assert 10 <= kept.sum(axis=1).mean() <= most


def test_columns_of_very_different_sizes_are_balanced():
    points = np.random.default_rng(0).uniform(1, 3, (2010, 9)) * np.geomspace(1e-9, 1e9, 9)
    assert listed(ib.itakura_saito, points[:10], points[10:], 5)[0].sum() < 60


def test_a_query_with_many_ties_is_crowded():
    rows = np.vstack([np.full((2000, 2), 0.5), [[0.1, 0.9]]])
    kept, crowded = listed(ib.kl, rows[[0, -1]], rows[::-1].copy(), 1)
    assert crowded.tolist() == [True, False]
    assert np.argwhere(kept).tolist() == [[1, 0]]


def test_a_divergence_that_is_no_product_has_no_filter():
    assert Filter.of(ib.total_variation, np.eye(3)) is None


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
