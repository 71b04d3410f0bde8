"""Projections and scaling beside scikit-learn's, fit included."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold import smacof
from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection

import infobench as ib

K = 1000


def assert_distances_kept(before, after):
    assert abs(after / before - 1).max() < 0.35


@pytest.mark.parametrize(
    ("kind", "peer", "peer_name", "floor"),
    [
        pytest.param(
            "gaussian",
            GaussianRandomProjection(K),
            "scikit-learn",
            1.2,
            marks=pytest.mark.blas("numpy"),
        ),
        ("achlioptas", SparseRandomProjection(K, density=1 / 3), "scikit-learn, density ⅓", 6),
        ("hadamard", SparseRandomProjection(K), "scikit-learn, very sparse", 4),
    ],
    ids=["gaussian", "achlioptas", "hadamard"],
)
def test_random_projection(side_by_side, kind, peer, peer_name, floor):
    X = ib.datasets.dirichlet(1000, 10_000, random_state=0)
    ours = ib.RandomProjection(K, kind=kind, random_state=0)
    peer.set_params(random_state=0)

    def check(*images):
        for Z in images:
            assert_distances_kept(pdist(X[:50], "sqeuclidean"), pdist(Z[:50], "sqeuclidean"))

    calls = lambda: ours.fit_transform(X), lambda: peer.fit_transform(X)
    side_by_side(*calls, peer_name, floor, check, rounds=1 if kind == "achlioptas" else 3)


def test_simplex_projection(side_by_side):
    """The peer has a third of the entries to multiply, and keeps only Euclidean distances."""
    X = ib.datasets.sparse(100_000, 100_000, 100, random_state=0)
    ours = ib.SimplexProjection(512, divergence="js", random_state=0)
    peer = GaussianRandomProjection(512, random_state=0)

    def check(Z, theirs):
        assert_distances_kept(ib.pdist(X[:30], "js"), ib.pdist(Z[:30], "js") / ours.scale_)
        assert_distances_kept(ib.pdist(X[:30], "sqeuclidean"), pdist(theirs[:30], "sqeuclidean"))

    name = "scikit-learn, Gaussian"
    side_by_side(lambda: ours.fit_transform(X), lambda: peer.fit_transform(X), name, None, check, 1)


def test_simplex_projection_memory(benchmark, report):
    def peak():
        tracemalloc.start()
        X = ib.datasets.sparse(100_000, 100_000, 100, random_state=0)
        Z = ib.SimplexProjection(512, divergence="js", random_state=0).fit_transform(X)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert most > Z.nbytes
        return most

    most = benchmark.pedantic(peak, rounds=1)
    report(f"{most / 1e6:.0f} MB with the input and the output (at most 2,000 MB)", peak_bytes=most)


@pytest.mark.blas("numpy")
@pytest.mark.parametrize("start", ["classical", "random"])
def test_mds(side_by_side, start):
    """Both run until they stop by their own defaults, and ours must end no higher."""
    distances = squareform(pdist(np.sqrt(ib.datasets.dirichlet(2000, 10, random_state=0))))
    init = ib.MDS(init=start, max_iter=1, random_state=0).fit_transform(distances)

    def check(stress, theirs):
        assert stress <= theirs

    side_by_side(
        lambda: ib.MDS(init=init).fit(distances).stress_,
        lambda: smacof(distances, init=init.copy(), n_init=1, normalized_stress=False)[1],
        "scikit-learn's SMACOF",
        2,
        check,
        rounds=1,
    )
