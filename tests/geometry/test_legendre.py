import numpy as np
import pytest
from scipy import sparse
from scipy.special import logsumexp

import infobench as ib
from infobench import geometry
from tests.geometry.cases import EVERY, FORWARD, OWN, case


@pytest.mark.parametrize("name", EVERY)
def test_generator_and_gradient_rebuild_the_divergence(name):
    D, X = case(name, 20)
    P, Q = X[:10], X[10:]
    tangent = np.sum(geometry.gradient(Q, D) * (P - Q), axis=1)
    rebuilt = geometry.generator(P, D) - geometry.generator(Q, D) - tangent
    np.testing.assert_allclose(rebuilt, D(Q, P) if D.swapped else D(P, Q), rtol=1e-10)


@pytest.mark.parametrize("name", FORWARD)
def test_the_conjugate_is_a_supremum_that_the_inverse_attains(name):
    D, X = case(name, 200)
    Y = geometry.gradient(X, D)
    np.testing.assert_allclose(geometry.gradient_inverse(Y, D), X, rtol=1e-12)
    searched = (Y @ X.T - geometry.generator(X, D)).max(axis=1)
    np.testing.assert_allclose(geometry.conjugate(Y, D), searched, atol=1e-13)


@pytest.mark.parametrize("name", FORWARD)
def test_the_hessian_is_the_slope_of_the_gradient_and_gives_the_local_form(name):
    D, (x, y) = case(name, 2)
    step = 1e-6 * (y - x)
    slope = geometry.gradient(x + step, D) - geometry.gradient(x - step, D)
    matrix = geometry.hessian(x, D)
    np.testing.assert_allclose(matrix @ (2 * step), slope, rtol=1e-6)
    np.testing.assert_array_equal(geometry.hessian([x], D, diagonal=True), [np.diag(matrix)])
    local = geometry.local_mahalanobis(x, D.reversed)
    assert local(x + step, x) == pytest.approx(D(x + step, x), rel=1e-4, abs=0)


@pytest.mark.parametrize(
    ("D", "y", "expected"),
    [
        ("itakura_saito", 0.0, np.inf),
        ("exponential", 0.0, 0.0),
        ("exponential", -1.0, np.inf),
        ("generalized_kl", -np.inf, 0.0),
        ("generalized_kl", 800.0, np.inf),
        ("logistic", 800.0, 800.0),
        ("beta:3", -2.0, 0.0),
        ("beta:0.5", 1.0, np.inf),
        (OWN, 0.5, np.inf),
        (OWN, -np.inf, 0.0),
    ],
)
def test_the_conjugate_beyond_the_gradients_range(D, y, expected):
    assert geometry.conjugate([y], D) == expected


def test_on_the_simplex_the_conjugate_is_log_sum_exp():
    Y = np.array([[1000.0, 999.0, -np.inf], [-3.0, 0.5, 2.0]])
    np.testing.assert_allclose(geometry.conjugate(Y, "kl"), logsumexp(Y, axis=1) + 1)


def test_a_singular_form_has_a_conjugate_only_on_its_range():
    D = ib.sqmahalanobis([[1, 1], [1, 1]])
    np.testing.assert_allclose(geometry.conjugate([[2, 2], [2, 1]], D), [1, np.inf])


@pytest.mark.parametrize("b", [-3, 0.01, 0.5, 1.01, 3, 12])
def test_the_beta_gradient_keeps_small_and_large_entries(b):
    x = np.geomspace(1e-12, 1e12, 9)
    back = geometry.gradient_inverse(geometry.gradient(x, ib.beta(b)), ib.beta(b))
    np.testing.assert_allclose(back, x, rtol=1e-12)


def test_sparse_and_single_precision_rows():
    X = np.array([[0.5, 0, 0.5], [0, 1, 0]])
    for function in (geometry.generator, geometry.gradient, geometry.hessian):
        np.testing.assert_array_equal(function(sparse.csr_array(X), "kl"), function(X, "kl"))
        assert function(X.astype(np.float32), "kl").dtype == np.float32


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: geometry.gradient([0.5, 0.5], "js"), "js has no Bregman generator"),
        (lambda: geometry.generator([1, 2], "kl"), "row 0 of X sums to 3"),
        (lambda: geometry.conjugate([np.nan], "exponential"), "column 0 of Y is NaN"),
        (lambda: geometry.gradient_inverse([-1, 2], "itakura_saito"), "column 1 of Y is 2"),
        (lambda: geometry.local_mahalanobis([1, 0], "kl"), "column 1 of point is 0"),
        (lambda: geometry.hessian(np.ones((99, 10**5)), "exponential"), "diagonal=True"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
