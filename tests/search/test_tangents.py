"""Searches that prune by tangents, against all values."""

import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array

import infobench as ib
from tests.divergences.test_transport import KINDS, ground, shares

GROUNDS = ["grid", "squared", "lopsided", "lopsided metric", "ties", "free"]


@pytest.mark.parametrize("name", GROUNDS)
def test_tangents_are_tight_and_below_all_values(name):
    (D, cost), X = ground(name), shares(40, kind="half_zero")
    values, f, g = D.tangents(X[:20], X[20:])
    bounds = (f @ X.T)[:, :, None] + (g @ X.T)[:, None]
    assert np.array_equal(values, D(X[:20], X[20:]))
    assert (bounds <= D(X[:, None], X)).all()
    assert (bounds[range(20), range(20), range(20, 40)] > values - 2e-11 * max(cost.max(), 1)).all()


@pytest.mark.parametrize("name", [*GROUNDS, "any scale"])
def test_no_pair_is_shown_to_exceed_its_own_value(name):
    D = ground(name)[0]
    for kind in KINDS:
        P, Q = np.split(shares(40, kind=kind), 2)
        for limit in (values := D(P, Q)):
            assert not D.exceeds(P * (1 + 9e-5), Q, limit)[values <= limit].any()


@pytest.mark.parametrize("name", ["grid", "squared", "lopsided metric"])
def test_far_pairs_are_shown_to_be_far(name):
    D, (P, Q) = ground(name)[0], np.split(shares(200), 2)
    values = D(P, Q)
    limit = np.median(values) / 1.5
    assert D.exceeds(P, Q, limit)[values > 1.5 * limit].mean() > 0.9


@pytest.mark.parametrize("kind", ["plain", "clusters", "mostly_zero", "counts"])
@pytest.mark.parametrize("name", GROUNDS)
def test_neighbours_are_exact_and_ties_go_by_index(name, kind):
    D, rng = ground(name)[0].reversed, np.random.default_rng(0)
    X = shares(306, kind=kind)
    if kind == "counts":
        X = rng.multinomial(4, np.full(12, 1 / 12), 306) / 4
    else:
        X *= 1 + rng.uniform(-9e-5, 9e-5, (306, 1))
    X, queries = X[:300], X[298:]
    table = D(queries[:, None], X)
    order, radius = np.argsort(table, kind="stable"), np.sort(table[0])[100]
    for rows in (X, csr_array(X)):
        search = ib.NearestNeighbors(3, D).fit(rows)
        for k in (3, 70):
            values, ids = search.kneighbors(csr_array(queries) if k == 3 else queries, k)
            assert np.array_equal(ids, order[:, :k])
            assert np.array_equal(values, np.sort(table)[:, :k])
        for found, row in zip(search.radius_neighbors(queries, radius)[1], table, strict=True):
            assert sorted(found) == np.flatnonzero(row <= radius).tolist()


@pytest.mark.parametrize("name", ["grid", "squared"])
def test_few_pairs_are_solved(name):
    X = shares(3008, 16)
    search = pickle.loads(pickle.dumps(ib.NearestNeighbors(5, ground(name, 16)[0]).fit(X[8:])))
    solved = search.search_work(X[:8]).evaluated
    assert solved.min() >= 5 and solved.mean() < 150


def test_a_handful_of_rows_and_logits():
    (D, _), X = ground("grid"), shares(5)
    expected = np.argsort(D(X[:, None], X))[:, :2]
    for rows in (X, ib.logits(np.log(X))):
        assert np.array_equal(ib.NearestNeighbors(2, D).fit(rows).kneighbors(rows)[1], expected)
