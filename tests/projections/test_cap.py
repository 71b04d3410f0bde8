import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import pdist

import infobench as ib
from tests.estimator_checks import failed_checks, feed_distributions


@pytest.mark.parametrize("d", [2, 3, 700])
def test_the_map_is_the_lectures(d):
    X = ib.datasets.cap(20, d, random_state=0, rim=True)
    projection = ib.CapProjection(500, random_state=0).fit(X)
    directions = projection.components_
    np.testing.assert_allclose(directions.sum(axis=1), 1, rtol=1e-11)
    np.testing.assert_allclose(np.linalg.norm(directions, axis=1), 1, rtol=1e-11)
    y = np.sqrt(X) @ directions.T
    assert y.min() > -1e-11
    for given in (X, scipy.sparse.csr_array(X)):
        expected = y**2 / (y**2).sum(axis=1, keepdims=True)
        np.testing.assert_allclose(projection.transform(given), expected, atol=1e-13)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_auto_keeps_hellinger_distances_up_to_the_rim(dtype):
    X = np.vstack([ib.datasets.cap(15, 1500, 0, rim=rim) for rim in (False, True)]).astype(dtype)
    X[0] = np.arange(1500).clip(max=1) / 1499  # on the rim, and on a face of the simplex
    Z = ib.CapProjection(eps=0.5, random_state=0).fit_transform(X)
    assert Z.dtype == np.float64
    assert Z.shape[1] == ib.SphereProjection(eps=0.5).fit(np.sqrt(X)).n_components_
    ratios = pdist(np.sqrt(Z), "sqeuclidean") / pdist(np.sqrt(X), "sqeuclidean")
    assert abs(ratios - 1).max() < 0.5


def test_rows_outside_the_cap_are_refused_and_pointed_elsewhere():
    X = ib.datasets.cap(3, 10_000, random_state=0, rim=True)
    projection = ib.CapProjection(5).fit(X)
    X[1] += 1e-6 * (X[1] - 1 / 10_000)
    for call in (projection.transform, ib.CapProjection(5).fit):
        with pytest.raises(ValueError, match=r"row 1 of X lies outside .*SimplexProjection"):
            call(X)
    with pytest.raises(ValueError, match="row 0 of X lies outside"):
        projection.transform(ib.datasets.sparse(3, 10_000, random_state=0))
    with pytest.raises(ValueError, match="normalize"):
        projection.transform(2 * X)


def test_it_passes_scikit_learns_checks_inside_the_cap(monkeypatch):
    feed_distributions(monkeypatch, ib.CapProjection)
    assert not failed_checks(ib.CapProjection(2))


@pytest.mark.parametrize("given", [np.asarray, scipy.sparse.csr_array, np.ndarray.tolist])
def test_contains_is_the_inequality_that_defines_the_cap(given):
    X = np.random.default_rng(0).dirichlet(np.ones(4), 200)
    expected = np.sqrt(X).sum(axis=1) >= np.sqrt(3)
    assert 0 < expected.sum() < len(X)
    np.testing.assert_array_equal(ib.CapProjection.contains(given(X)), expected)
    with pytest.raises(ValueError, match="normalize"):
        ib.CapProjection.contains(given(2 * X))


@pytest.mark.parametrize("d", [2, 3, 4])
def test_every_generated_row_of_the_rim_is_taken(d):
    assert ib.CapProjection.contains(ib.datasets.cap(200_000, d, random_state=0, rim=True)).all()


def test_equal_draws_still_give_a_direction(monkeypatch):
    monkeypatch.setattr("infobench.projections.gaussian._draw_normals", lambda _, out: out.fill(0))
    directions = ib.CapProjection(50, random_state=0).fit([[0.5, 0.5]]).components_
    assert set(map(tuple, directions.round(12))) == {(0, 1), (1, 0)}
