import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist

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


def test_coordinates_in_very_different_units():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 6)) @ rng.normal(size=(6, 6)) * [1, 1e4, 1e-4, 1, 1e4, 1e-4]
    A = np.linalg.inv(np.cov(X.T))
    np.testing.assert_allclose(
        ib.pdist(X, ib.sqmahalanobis(A)), pdist(X, "mahalanobis", VI=A) ** 2, rtol=1e-9
    )


def test_the_matrixs_labels_are_never_paired_by_position():
    A = pd.DataFrame([[0, 1], [100, 0]], index=["a", "b"], columns=["b", "a"])
    X = pd.DataFrame({"a": [1.0, 0, 2], "b": [0.0, 0, 1]})
    for D in (ib.sqmahalanobis(A), ib.sqmmd(pd.Series({"b": 0, "a": 1}), 1)):
        D = pickle.loads(pickle.dumps(D))
        assert D(X[["b", "a"]].iloc[0], [0, 0]) == pytest.approx(1)
        calls = [
            partial(D, X, X),
            partial(ib.pairwise, X.to_numpy(), X, D),
            *(partial(function, X, D) for function in (ib.pdist, ib.mu_similarity)),
            partial(ib.distortion, X, X, D),
            partial(ib.NearestNeighbors(n_neighbors=1, divergence=D).fit, X),
        ]
        for call in calls:
            with pytest.raises(ValueError, match=r"built for the coordinates \['b', 'a'\]"):
                call()
