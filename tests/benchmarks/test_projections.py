"""Projections and scaling beside scikit-learn's, fit included."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold import smacof
from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection

import infobench as ib

K = 1000
PEERS = {
    "gaussian": GaussianRandomProjection(K, random_state=0),
    "achlioptas": SparseRandomProjection(K, density=1 / 3, random_state=0),
    "hadamard": SparseRandomProjection(K, random_state=0),  # very sparse: its fastest
}
both = pytest.mark.parametrize("library", ["infobench", "scikit-learn"])


def assert_distances_kept(before, after):
    assert abs(after / before - 1).max() < 0.35


@both
@pytest.mark.parametrize("kind", PEERS)
def test_random_projection(benchmark, kind, library):
    X = ib.datasets.dirichlet(1000, 10_000, random_state=0)
    ours = ib.RandomProjection(K, kind=kind, random_state=0)
    project = (ours if library == "infobench" else PEERS[kind]).fit_transform
    assert_distances_kept(pdist(X[:50], "sqeuclidean"), pdist(project(X)[:50], "sqeuclidean"))
    benchmark.group = f"project 1000 × 10⁴ to 1000, {kind}"
    benchmark.pedantic(project, (X,), rounds=5)


@both
def test_simplex_projection(benchmark, library):
    """The peer has a third of the entries to multiply, and keeps only Euclidean distances."""
    X = ib.datasets.sparse(100_000, 100_000, 100, random_state=0)
    if library == "infobench":
        projection = ib.SimplexProjection(512, divergence="js", random_state=0)
        after = ib.pdist(projection.fit_transform(X[:30]), "js") / projection.scale_
        assert_distances_kept(ib.pdist(X[:30], "js"), after)
    else:
        projection = GaussianRandomProjection(512, random_state=0)
        after = pdist(projection.fit_transform(X[:30]), "sqeuclidean")
        assert_distances_kept(ib.pdist(X[:30], "sqeuclidean"), after)
    benchmark.group = "project 10⁵ sparse rows, d = 10⁵, to 512"
    benchmark.pedantic(projection.fit_transform, (X,), rounds=3)


@pytest.fixture(scope="module")
def scaling():
    """Distances, a start, and SMACOF's run from there with its stress."""
    distances = squareform(pdist(np.sqrt(ib.datasets.mixture(2000, 30, random_state=0))))
    start = ib.MDS(max_iter=1, random_state=0).fit_transform(distances)

    def peer():
        return smacof(distances, init=start.copy(), n_init=1, normalized_stress=False)[1]

    return distances, start, peer, peer()


@both
def test_mds(benchmark, scaling, library):
    distances, start, peer, peer_stress = scaling

    def ours():
        return ib.MDS(init=start).fit(distances).stress_

    assert ours() <= peer_stress
    benchmark.group = "scale 2000 points to the plane"
    benchmark.pedantic(ours if library == "infobench" else peer, rounds=3)
