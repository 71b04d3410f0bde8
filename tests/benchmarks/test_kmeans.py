"""k-means beside scikit-learn's, which is Euclidean: the same rows, start and iterations."""

import numpy as np
import pytest
from scipy.sparse import issparse
from scipy.special import xlogy
from sklearn.cluster import KMeans

import infobench as ib

ROWS = 100_000


def check_kl_fit(X, model):
    """On a sample of rows the labels are the nearest centres, by the definition."""
    sample = X[::2000].toarray() if issparse(X) else X[::2000]
    scores = [-xlogy(sample, centre).sum(axis=1) for centre in model.cluster_centers_]
    assert np.array_equal(model.labels_[::2000], np.argmin(scores, axis=0))


def by_scikit_learn(X, **options):
    """It may centre the rows in place, so it has a copy of its own."""
    own = X.copy()
    return lambda: KMeans(copy_x=False, **options).fit(own)


@pytest.mark.blas("scipy")
@pytest.mark.parametrize(
    ("d", "k", "floor"),
    [(128, 64, 2), (8, 1000, None), (32, 10, None)],
    ids=["d128-k64", "d8-k1000", "d32-k10"],
)
def test_kl_kmeans(side_by_side, d, k, floor):
    X = ib.datasets.dirichlet(ROWS, d, 0.3, random_state=0)
    options = {"n_clusters": k, "init": X[:k], "max_iter": 20, "tol": 0}

    def check(ours, theirs):
        assert ours.n_iter_ == theirs.n_iter_ == 20
        check_kl_fit(X, ours)

    side_by_side(
        lambda: ib.KMeans(divergence="kl", **options).fit(X),
        by_scikit_learn(X, **options),
        "scikit-learn",
        floor,
        check,
        rounds=3,
    )


@pytest.mark.blas("scipy")
def test_kl_kmeans_with_its_own_start(side_by_side):
    X = ib.datasets.dirichlet(ROWS, 128, 0.3, random_state=0)
    options = {"n_clusters": 64, "max_iter": 20, "tol": 0, "random_state": 0}
    side_by_side(
        lambda: ib.KMeans(divergence="kl", **options).fit(X),
        by_scikit_learn(X, **options),
        "scikit-learn",
        None,
        lambda ours, _: check_kl_fit(X, ours),
        rounds=1,
    )


def test_sparse_kl_kmeans(side_by_side):
    X = ib.datasets.sparse(ROWS, ROWS, nonzeros=100, random_state=0)
    # Such rows stall Lloyd's iteration on both sides, so only its first steps can be compared.
    options = {
        "n_clusters": 64,
        "init": 0.9 * X[:64].toarray() + 0.1 / ROWS,
        "max_iter": 2,
        "tol": 0,
    }

    def check(ours, theirs):
        assert ours.n_iter_ == theirs.n_iter_ == 2
        check_kl_fit(X, ours)

    side_by_side(
        lambda: ib.KMeans(divergence="kl", **options).fit(X),
        by_scikit_learn(X, **options),
        "scikit-learn",
        None,
        check,
        rounds=1,
    )
