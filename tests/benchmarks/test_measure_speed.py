"""Distortion and the triple scan."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import infobench as ib


def test_distortion_sqeuclidean(side_by_side):
    X = np.random.default_rng(0).dirichlet(np.ones(10**4), 1000)
    Z = ib.RandomProjection(1000, random_state=0).fit_transform(X)

    def by_scipy():
        ratios = pdist(Z, "sqeuclidean") / pdist(X, "sqeuclidean")
        return ratios.min(), ratios.max()

    def check(ours, theirs):
        assert (ours.min_ratio, ours.max_ratio) == pytest.approx(theirs, rel=1e-9)

    side_by_side(lambda: ib.distortion(X, Z, "sqeuclidean"), by_scipy, "SciPy", 8, check, rounds=3)


def test_worst_triple_kl(side_by_side):
    X = np.random.default_rng(0).dirichlet(np.ones(8), 1000)
    M = ib.pairwise(X, divergence="kl")

    def by_broadcasting():
        detours = np.array([(row[:, None] + M).min(axis=0) for row in M])
        np.fill_diagonal(detours, 1)
        return (M / detours).max()

    def check(ours, theirs):
        assert ours.triangle_ratio == pytest.approx(theirs, rel=1e-9)

    side_by_side(lambda: ib.mu_similarity(X, "kl"), by_broadcasting, "NumPy", 8, check, rounds=3)
