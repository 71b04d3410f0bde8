import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array

import infobench as ib
from tests.samples import rows_in


@pytest.mark.parametrize("kind", ["plain", "close", "clusters", "zeros", "repeated"])
@pytest.mark.parametrize("rank", [3, 12])
def test_error_is_relative_to_the_matrix_and_the_gap(kind, rank):
    rng = np.random.default_rng(0)
    root = rng.normal(size=(12, rank))
    A = root @ root.T
    D = ib.sqmahalanobis(A)
    X = rows_in(D.domain, rng, 90, 12, kind) + (1e6 if kind == "plain" else 0)
    gaps = X[:, None] - X[None]
    expected = np.einsum("ijk,kl,ijl->ij", gaps, A, gaps)
    unit = np.linalg.norm(A, 2) * (gaps**2).sum(axis=2)
    for actual in (ib.pairwise(X, divergence=D), ib.pairwise(csr_array(X), X, D)):
        assert (actual >= 0).all()
        assert (np.abs(actual - expected) <= 1e-10 * unit).all()
    assert (np.abs(D(X, X[0]) - expected[:, 0]) <= 1e-12 * unit[:, 0]).all()


def test_mmd_grows_with_the_shift():
    D = pickle.loads(pickle.dumps(ib.sqmmd(np.arange(6), bandwidth=2)))
    expected = 2 - 2 * np.exp(-(np.arange(6) ** 2) / 8)
    np.testing.assert_allclose(D(np.eye(6), np.eye(6)[0]), expected, atol=1e-14)
    assert ib.sqmmd([[0, 0], [3, 4]], 5)([1, 0], [0, 1]) == pytest.approx(2 - 2 * np.exp(-0.5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ib.sqmahalanobis([[1, 2], [2, 1]]), "eigenvalue -1"),
        (lambda: ib.sqmahalanobis(np.ones((2, 3))), "square"),
        (lambda: ib.sqmahalanobis([[np.nan]]), "NaN"),
        (lambda: ib.sqmahalanobis(np.eye(2))([1, 2, 3], [1, 2, 3]), "3 coordinates"),
        (lambda: ib.sqmmd([0, 1], 0), "bandwidth"),
        (lambda: ib.sqmmd(np.arange(10**5), 1), "at most 10,000"),
    ],
)
def test_bad_forms_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
