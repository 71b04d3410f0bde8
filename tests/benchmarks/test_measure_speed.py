"""Distortion and the triple scan."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

import infobench as ib
from tests.benchmarks import experts


def by_scipy(X, Z):
    def extremes(part):
        after, before = (
            np.append(pdist(M[part], "sqeuclidean"), cdist(M[part], M[part.stop :], "sqeuclidean"))
            for M in (Z, X)
        )
        after /= before
        return after.min(initial=np.inf), after.max(initial=0)

    least, most = np.transpose(experts.on_all_cores(extremes, experts.blocks(len(X), 100)))
    return least.min(), most.max()


def by_gram_matrices(X, Z):
    """Much faster, but it cancels on close rows."""
    after, before = Z @ Z.T, X @ X.T
    for gram in (after, before):
        halves = gram.diagonal() / 2
        gram -= halves
        gram -= halves[:, None]
        np.fill_diagonal(gram, np.nan)
    after /= before
    return np.fmin.reduce(after, axis=None), np.fmax.reduce(after, axis=None)


@pytest.mark.parametrize(
    ("peer", "peer_name", "floor"),
    [
        pytest.param(by_scipy, "SciPy", 8, id="pairs"),
        pytest.param(by_gram_matrices, "NumPy", None, id="gram", marks=pytest.mark.blas("numpy")),
    ],
)
def test_distortion_sqeuclidean(side_by_side, peer, peer_name, floor):
    X = np.random.default_rng(0).dirichlet(np.ones(10**4), 1000)
    Z = ib.RandomProjection(1000, random_state=0).fit_transform(X)

    def check(ours, theirs):
        assert (ours.min_ratio, ours.max_ratio) == pytest.approx(theirs, rel=1e-9)

    calls = lambda: ib.distortion(X, Z, "sqeuclidean"), lambda: peer(X, Z)
    side_by_side(*calls, peer_name, floor, check, rounds=3)


def test_worst_triple_kl(side_by_side):
    X = np.random.default_rng(0).dirichlet(np.ones(8), 1000)
    M = ib.pairwise(X, divergence="kl")

    def by_broadcasting():
        detours = np.empty_like(M)

        def fill(part):
            """A strip of rows at a time, so that the sums stay in cache."""
            detours[part], sums = np.inf, np.empty_like(M[part])
            for middle, onward in enumerate(M):
                np.add(M[part, middle, None], onward, out=sums)
                np.minimum(detours[part], sums, out=detours[part])

        experts.on_all_cores(fill, experts.blocks(len(M), 16))
        np.fill_diagonal(detours, 1)
        return np.divide(M, detours, out=detours).max()

    def check(ours, theirs):
        assert ours.triangle_ratio == pytest.approx(theirs, rel=1e-9)

    side_by_side(lambda: ib.mu_similarity(X, "kl"), by_broadcasting, "NumPy", 8, check, rounds=3)
