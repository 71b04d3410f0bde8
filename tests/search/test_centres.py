import numpy as np
import pytest
from scipy.sparse import csr_array

import infobench as ib
from infobench.rows.inputs import as_rows
from infobench.search.centres import NearestCentre
from infobench.search.found import NOWHERE
from infobench.search.pairs import Pairs
from tests.samples import rows_in

NAMES = ["sqeuclidean", "kl", "reverse:kl", "logistic", "sqhellinger", "js"]
KINDS = ["plain", "close", "clusters", "zeros", "mostly_zero", "extreme", "repeated"]


@pytest.fixture(autouse=True)
def always_filter(monkeypatch):
    monkeypatch.setattr("infobench.search.centres._FEW_TERMS", 0)


def check_against_all_pairs(D, X, centres, layout):
    X, centres = X.astype(np.float64), centres.astype(np.float64)
    exact = np.stack([D(X, centre) for centre in centres], axis=1)
    nearest = NearestCentre(D, as_rows(layout, "X"))
    labels, least = nearest.labels(centres), exact.min(axis=1)
    assert np.array_equal(labels == NOWHERE, least == np.inf)
    labels = labels.clip(min=0)
    np.testing.assert_allclose(exact[np.arange(len(X)), labels], least, rtol=1e-10)
    np.testing.assert_allclose(nearest.costs(centres, labels), least, rtol=1e-10)
    np.testing.assert_allclose(nearest.estimates(centres[:5]).T, exact[:, :5], rtol=0.011)
    return labels


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", NAMES)
def test_filters_find_the_nearest_centre(name, kind):
    D, rng = ib.divergence(name), np.random.default_rng(0)
    for d, k in [(3, 40), (70, 7)]:
        X = rows_in(D.domain, rng, 203, d, kind)
        centres = np.vstack([X[: k - 3], X[-3:] / 2 + X[-6:-3] / 2])
        for layout in (X, csr_array(X)):
            check_against_all_pairs(D, X, centres, layout)


@pytest.mark.parametrize("kind", ["plain", "close", "zeros", "extreme"])
def test_float32_rows_are_assigned_exactly(kind):
    X = rows_in(ib.kl.domain, np.random.default_rng(1), 150, 9, kind, np.float32)
    for layout in (X, csr_array(X)):
        check_against_all_pairs(ib.kl, X, X[:30], layout)


@pytest.mark.parametrize("name", ["kl", "reverse:kl", "sqhellinger", "beta:0.5"])
@pytest.mark.parametrize("spread", [1e-2, 1e-4, 1e-7, 1e-12])
def test_centres_within_tight_clusters(name, spread, monkeypatch):
    D, rng, evaluated = ib.divergence(name), np.random.default_rng(6), []
    middles = rng.dirichlet(np.ones(50), 3) * (1 - np.eye(3, 50))
    X = ib.normalize(middles[np.arange(2000) % 3] * rng.uniform(1, 1 + spread, (2000, 50)))
    check_against_all_pairs(D, X, X[:15], X)
    original = Pairs.__call__
    monkeypatch.setattr(Pairs, "__call__", lambda *a: evaluated.extend(a[1]) or original(*a))
    NearestCentre(D, as_rows(X, "X")).labels(X[:15])
    if spread >= 1e-3:  # float64's products tell these apart
        assert len(evaluated) < 200


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("copies", [2, 40, 2000])
def test_ties_go_to_the_first_centre(sparse, copies):
    X = np.random.default_rng(2).integers(-3, 4, (300, 2)).astype(float)
    centres = np.tile([[1.0, 1], [-1, 1], [1, -1], [-1, -1]], (copies, 1))
    labels = check_against_all_pairs(ib.sqeuclidean, X, centres, csr_array(X) if sparse else X)
    assert np.array_equal(labels, np.square(X[:, None] - centres).sum(axis=2).argmin(axis=1))


@pytest.mark.parametrize("d", [17, 700])
def test_equal_centres_tie_wherever_a_row_stands(d):
    X = np.random.default_rng(7).dirichlet(np.ones(d), 2000)
    assert not NearestCentre(ib.kl, as_rows(X, "X")).labels(X[[0, 0]]).any()


def test_rows_a_hair_from_a_bisector():
    rng = np.random.default_rng(3)
    centres = rng.dirichlet(np.ones(20), 2)
    normal = np.log(centres[0] / centres[1])
    P, Q = (rng.dirichlet(200 * centre, 400) for centre in centres)
    share = (Q @ normal / ((Q - P) @ normal) + np.tile([1e-9, -1e-9], 200))[:, None]
    X = share * P + (1 - share) * Q
    for layout in (X, csr_array(X)):
        assert np.array_equal(
            check_against_all_pairs(ib.kl, X, centres, layout), np.arange(400) % 2
        )


def test_a_sparse_row_that_ties_between_unlike_centres_goes_to_the_first():
    cells = ib.geometry.voronoi([[0.7, 0.1, 0.2], [0.7, 0.2, 0.1]], "kl")
    assert cells.locate(csr_array([[1.0, 0, 0]])).tolist() == [0]
