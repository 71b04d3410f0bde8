import math

import numpy as np
import pytest
from scipy.sparse import csr_array

import infobench as ib


@pytest.mark.parametrize("name", ["kl", "reverse:kl", "js", "hellinger", "itakura_saito"])
@pytest.mark.parametrize(("n", "d"), [(3, 40), (270, 3)])
def test_the_worst_triple_matches_brute_force(name, n, d):
    D = ib.divergence(name)
    X = np.random.default_rng(0).dirichlet(np.ones(d), n)
    M = np.array([D(row, X) for row in X])
    np.fill_diagonal(M, np.nan)
    worst = max(np.nanmax(M[a] / (M[a, :, None] + M)) for a in range(n))

    result = ib.mu_similarity(X, D)
    a, b, c = result.triple
    assert result.triangle_ratio == pytest.approx(worst, rel=1e-9)
    assert M[a, c] / (M[a, b] + M[b, c]) == pytest.approx(worst, rel=1e-9)
    assert result.asymmetry == pytest.approx(np.nanmax(M / M.T), rel=1e-9)
    assert (result.mu is None) == (D.generator is None)
    assert not result.sampled


@pytest.mark.parametrize(
    ("name", "mu", "coordinate_mu"),
    [
        ("sqeuclidean", 1, 1),
        ("generalized_kl", 8, 2),
        ("reverse:itakura_saito", 64, 4),
        ("exponential", math.exp(0.7), math.exp(0.4)),
        ("beta:3", 8, 2),
        ("logistic", 0.25 / 0.09, 0.16 / 0.09),
        (ib.sqmahalanobis([[2, 1], [1, 2]]), 3, 1),
    ],
)
def test_curvature_ratios_have_their_closed_forms(name, mu, coordinate_mu):
    X = np.array([[0.1, 0.8], [0.2, 0.4], [0.15, 0.7]])
    for rows in (X, csr_array(X)):
        result = ib.mu_similarity(rows, name)
        assert (result.mu, result.coordinate_mu) == pytest.approx((mu, coordinate_mu), rel=1e-12)


def test_zeros_and_repeated_rows():
    result = ib.mu_similarity([[1, 0], [0.5, 0.5], [0.5, 0.5], [0.1, 0.9]], "kl")
    assert result.mu == result.coordinate_mu == result.asymmetry == math.inf
    assert result.triangle_ratio == pytest.approx(math.log(10) / math.log(2 * 5 / 3))
    constant = ib.mu_similarity([[0, 1], [0, 2], [0, 3]], "generalized_kl")
    assert constant.coordinate_mu == pytest.approx(3)
    undefined = ib.mu_similarity(np.ones((3, 2)), "sqeuclidean")
    assert math.isnan(undefined.triangle_ratio)
    assert undefined.triple is None


def test_many_rows_need_a_sample():
    X = np.random.default_rng(1).uniform(1, 2, (6000, 2))
    with pytest.raises(ValueError, match="sample="):
        ib.mu_similarity(X, "generalized_kl")
    result = ib.mu_similarity(X, "generalized_kl", sample=50, random_state=0)
    assert result == ib.mu_similarity(X, "generalized_kl", sample=50, random_state=0)
    assert (result.sampled, result.n_scanned) == (True, 50)
    assert result.mu == pytest.approx(X.max() / X.min())
    a, b, c = X[list(result.triple)]
    D = ib.generalized_kl
    assert result.triangle_ratio == pytest.approx(D(a, c) / (D(a, b) + D(b, c)))


def test_curvatures_beyond_the_float_range_and_very_wide_rows():
    if np.finfo(np.longdouble).maxexp > 1024:
        assert ib.mu_similarity([[-750], [-749.5], [-749]], "exponential").mu == pytest.approx(
            math.e
        )
    wide = csr_array(([1.0, 2.0, 3.0], [5, 5, 10**11], [0, 1, 2, 3]), (3, 10**12))
    assert ib.mu_similarity(wide, "exponential").mu == pytest.approx(math.exp(3))


def test_a_turn_of_the_curvature_is_found_in_a_narrow_box():
    found = ib.mu_similarity([[0.499], [0.5], [0.501]], "logistic").mu
    assert found == pytest.approx(0.25 / (0.499 * 0.501), rel=1e-12)
