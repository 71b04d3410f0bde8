import math

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import softmax

import infobench as ib
from infobench.cluster.sums import Change, RunningSums
from infobench.rows.entries import Entries
from infobench.rows.inputs import as_rows
from tests.samples import rows_in

FORWARD = ["sqeuclidean", "kl", "generalized_kl", "itakura_saito", "logistic", "beta:0.5", "beta:3"]
NAMES = [*FORWARD, *(f"reverse:{name}" for name in FORWARD[1:]), "sqhellinger", "js"]


def centre_of(D, X, weights=None):
    return ib.KMeans(1, divergence=D).fit(X, sample_weight=weights).cluster_centers_[0]


@pytest.mark.parametrize("name", NAMES)
def test_an_optimiser_finds_the_same_centre(name):
    D, rng = ib.divergence(name), np.random.default_rng(0)
    X, weights = rows_in(D.domain, rng, 9, 3), rng.uniform(0.2, 3, 9)
    place = softmax if D.domain.is_simplex else lambda z: np.exp(z).clip(max=D.domain.high)
    if D.domain.low < 0:
        place = np.asarray
    found = minimize(lambda z: weights @ D(X, place(z)), np.full(3, -1.0), tol=1e-9)
    centre = centre_of(D, X, weights)
    assert weights @ D(X, centre) <= found.fun * (1 + 1e-13)
    np.testing.assert_allclose(centre, place(found.x), rtol=1e-3)


@pytest.mark.parametrize("name", [name for name in NAMES if "itakura" not in name])
def test_with_zeros_no_nearby_centre_is_cheaper_dense_or_sparse(name):
    D, rng = ib.divergence(name), np.random.default_rng(1)
    X = rng.uniform(0.1, 0.9, (12, 6)) * (rng.random((12, 6)) < [1, 1, 0.7, 0.4, 0.1, 0])
    X = ib.normalize(X) if D.domain.is_simplex else X
    weights = rng.uniform(0.2, 3, 12)
    centre = centre_of(D, X, weights)
    np.testing.assert_allclose(centre_of(D, csr_array(X), weights), centre, rtol=1e-9, atol=1e-8)
    least = weights @ D(X, centre)
    assert least < math.inf
    for size in np.geomspace(1e-6, 0.1, 40):
        rival = centre * np.exp(size * rng.standard_normal(6)) + size**2 * (rng.random(6) < 0.1)
        rival = rival / rival.sum() if D.domain.is_simplex else rival
        assert weights @ D(X, rival) >= least * (1 - 1e-14)


def test_the_js_centre_of_sparse_rows_meets_its_optimality_condition():
    rng = np.random.default_rng(2)
    X = ib.normalize(rng.poisson(20 / np.arange(1, 401) ** 1.2, (300, 400)))
    centre = centre_of("js", csr_array(X))
    used = centre > 0
    assert centre.min(where=used, initial=1) < 1e-30
    gradient = np.log1p(X[:, used] / centre[used]).mean(axis=0)
    np.testing.assert_allclose(gradient, gradient[0], rtol=1e-9)


@pytest.mark.parametrize(("b", "scale"), [(3, 1e-12), (3, 1e-5), (-1, 1e12)])
def test_dual_centres_keep_their_digits_at_any_scale(b, scale):
    X = np.random.default_rng(3).uniform(1, 5, (20, 4)) * scale
    power_mean = np.mean(X ** (b - 1.0), axis=0) ** (1 / (b - 1))
    np.testing.assert_allclose(centre_of(ib.beta(b).reversed, X), power_mean, rtol=1e-10)


def test_a_users_divergence_works_in_both_directions():
    D = ib.bregman(lambda x: x**4 + x * x, lambda x: 4 * x**3 + 2 * x)
    X = np.random.default_rng(4).normal(size=(900, 30)) + np.arange(900)[:, None] % 3 * 4 - 4
    for divergence, feature in [(D, np.asarray), (D.reversed, lambda x: 4 * x**3 + 2 * x)]:
        model = ib.KMeans(3, divergence=divergence, init=X[:3], tol=0).fit(X)
        means = [feature(X[model.labels_ == c]).mean(axis=0) for c in range(3)]
        np.testing.assert_allclose(feature(model.cluster_centers_), means, rtol=1e-9)
        assert np.array_equal(model.labels_, model.transform(X).argmin(axis=1))


@pytest.mark.parametrize(
    ("name", "X"),
    [
        ("kl", np.array([[1, 5e-324], [1, 0], [1, 0]])),
        ("kl", np.array([[1, 1e-45], [1, 0], [1, 0]], np.float32)),
        ("logistic", np.array([[1 - 2.0**-53, 0.2], [1, 0.3], [1, 0.4]])),
    ],
)
def test_a_mean_is_not_rounded_onto_a_pole(name, X):
    assert ib.KMeans(1, divergence=name).fit(X).inertia_ < 1


def test_running_sums_forget_a_large_row_that_has_left():
    rng = np.random.default_rng(4)
    X = rng.random((400, 3)) * [1, 1e-30, 0]
    X[0] = 1e9
    sums = RunningSums(Entries.of(as_rows(X, "X")), np.ones(400), (3, 3))
    labels = rng.integers(3, size=400)
    before = np.full(400, -1)
    for step in range(8):
        labels[rng.integers(400, size=20)], labels[0] = rng.integers(3, size=20), step % 3
        expected = [X[labels == c].sum(axis=0) for c in range(3)]
        found, before = sums(Change.to(labels, before, np.ones(400), 3)), labels.copy()
        np.testing.assert_allclose(found, expected, rtol=1e-13)
