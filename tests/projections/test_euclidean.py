import math

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse
import scipy.stats
from scipy.spatial.distance import pdist
from sklearn.exceptions import NotFittedError

import infobench as ib
from infobench.projections.euclidean import KINDS
from tests.estimator_checks import failed_checks, feed_distributions

every_kind = pytest.mark.parametrize("kind", KINDS)


def normal(n, d):
    return np.random.default_rng(0).standard_normal((n, d))


def ratios(X, Z):
    return pdist(Z, "sqeuclidean") / pdist(X, "sqeuclidean")


@every_kind
@pytest.mark.parametrize(("n", "d", "k"), [(1, 1, 1), (3, 5, 9), (1100, 130, 70), (40, 2100, 600)])
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-13), (np.float32, 1e-4)])
def test_transform_is_the_product_with_the_components(kind, n, d, k, dtype, error):
    projection = ib.RandomProjection(k, kind=kind, random_state=1).fit(normal(n, d))
    for share in (1, 0.2, 0.005):
        X = (normal(n, d) * (np.random.default_rng(1).random((n, d)) < share)).astype(dtype)
        expected = X @ projection.components_.T
        for given in (X, np.asfortranarray(X), scipy.sparse.coo_matrix(X)):
            Z = projection.transform(given)
            assert Z.dtype == dtype
            np.testing.assert_allclose(Z, expected, atol=error, rtol=error)


def entries(kind, d=1100, k=1001):
    projection = ib.RandomProjection(k, kind=kind, random_state=0).fit(np.ones((1, d)))
    return projection.components_ * math.sqrt(k)


def test_gaussian_entries_are_independent_normals():
    matrix = entries("gaussian")
    assert scipy.stats.kstest(matrix.ravel(), "norm").pvalue > 0.01
    assert (abs(matrix) > 4).sum() == pytest.approx(
        matrix.size * 2 * scipy.stats.norm.sf(4), rel=0.4
    )
    assert abs(np.triu(np.corrcoef(matrix.T), 1)).max() < 0.18


@pytest.mark.parametrize(
    ("kind", "values", "shares"),
    [
        ("sign", [-1, 1], [1 / 2, 1 / 2]),
        ("achlioptas", [-(3**0.5), 0, 3**0.5], [1 / 6, 2 / 3, 1 / 6]),
    ],
)
def test_discrete_entries_have_their_laws(kind, values, shares):
    found, counts = np.unique(entries(kind), return_counts=True)
    np.testing.assert_allclose(found, values)
    np.testing.assert_allclose(counts / counts.sum(), shares, atol=0.002)


def test_hadamard_components_are_distinct_rows_of_sylvesters_matrix_with_signs():
    matrix = entries("hadamard", d=128, k=50)
    matches = (matrix * matrix[0]) @ scipy.linalg.hadamard(128) / 128
    np.testing.assert_allclose(matches.max(axis=1), 1)
    assert len(set(matches.argmax(axis=1))) == 50


@every_kind
@pytest.mark.parametrize("seed", [int, np.random.default_rng])
def test_auto_keeps_distances_even_of_data_drawn_with_the_same_seed(kind, seed):
    for X in (normal(60, 2000), ib.datasets.dirichlet(60, 2000, random_state=seed(0))):
        projection = ib.RandomProjection(eps=0.3, kind=kind, random_state=seed(0))
        assert abs(ratios(X, projection.fit_transform(X)) - 1).max() < 0.3
        assert projection.n_components_ == ib.min_dim(60, 0.3)


@every_kind
def test_results_do_not_depend_on_the_thread_count(kind):
    projection = ib.RandomProjection(520, kind=kind, random_state=0)
    for X in (normal(150, 4100), ib.datasets.sparse(900, 4100, random_state=0)):
        with ib.threads(1):
            alone = projection.fit_transform(X)
        assert np.array_equal(alone, projection.fit(X).transform(X))


@every_kind
def test_sparse_rows_are_not_densified(kind):
    X = ib.datasets.sparse(10_000, 10**6, 1, random_state=0)  # 80 GB if dense
    Z = ib.RandomProjection(4, kind=kind, random_state=0).fit_transform(X)
    assert (Z**2).sum(axis=1).mean() == pytest.approx(1, rel=0.03)


def test_an_automatic_k_above_d_is_refused_with_both_numbers():
    projection = ib.RandomProjection(3).fit(normal(100, 50))
    with pytest.raises(ValueError, match=rf"k={ib.min_dim(100, 0.1)} .* d=50 .*distortion"):
        projection.set_params(n_components="auto").fit(normal(100, 50))
    with pytest.raises(NotFittedError):
        projection.transform(normal(100, 50))


@pytest.mark.parametrize(
    "bad",
    [{"n_components": 0}, {"n_components": "all"}, {"eps": 1}, {"delta": 0}, {"kind": "fast"}],
)
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=f"^{next(iter(bad))}"):
        ib.RandomProjection(**{"n_components": 2} | bad).fit(normal(3, 4))


def test_bad_entries_are_located():
    X = normal(3, 4)
    X[2, 1] = np.nan
    with pytest.raises(ValueError, match="row 2, column 1 of X is NaN"):
        ib.RandomProjection(2).fit(X)
    with pytest.raises(ValueError, match="masked"):
        ib.RandomProjection(2).fit(np.ma.masked_less(normal(3, 4), 0))


def test_labelled_columns_are_never_paired_by_position():
    numbered = pd.DataFrame(normal(3, 4), columns=[7, 8, 9, 10])
    projection = ib.RandomProjection(2, random_state=0).fit(numbered)
    assert np.array_equal(
        projection.transform(numbered.iloc[:, ::-1]), projection.transform(numbered)
    )
    with pytest.raises(ValueError, match="labels"):
        projection.transform(numbered.rename(columns={7: 6}))
    named = numbered.rename(columns=str)
    with pytest.raises(ValueError, match="feature names"):
        projection.fit(named).transform(named.iloc[:, ::-1])
    frame = projection.set_output(transform="pandas").fit_transform(named)
    assert list(frame) == ["randomprojection0", "randomprojection1"]


@every_kind
def test_sphere_projection_keeps_chords_of_close_and_far_pairs(kind):
    roots = np.sqrt(ib.datasets.close_pairs(30, 1500, random_state=0))
    projection = ib.SphereProjection(eps=0.5, kind=kind, random_state=0)
    Z = projection.fit_transform(roots)
    vectors, inner = 30 + 3 * 435, 0.5 / 2.5
    assert Z.shape[1] == math.ceil(2 * math.log(2 * vectors / 0.1) / (inner**2 / 2 - inner**3 / 3))
    np.testing.assert_allclose(np.linalg.norm(Z, axis=1), 1, rtol=1e-14)
    assert abs(ratios(roots, Z) - 1).max() < 0.5
    np.testing.assert_allclose(projection.transform(scipy.sparse.csr_array(roots)), Z, atol=1e-14)


def test_sphere_projection_refuses_what_has_no_place_on_the_sphere():
    with pytest.raises(ValueError, match="row 1 of X has length 2"):
        ib.SphereProjection(2).fit([[1, 0], [0, 2]])
    with pytest.raises(ValueError, match="projects to zero"):
        ib.SphereProjection(1, kind="achlioptas", random_state=0).fit_transform(np.eye(20))


@every_kind
def test_random_projection_passes_scikit_learns_checks(kind):
    assert not failed_checks(ib.RandomProjection(2, kind=kind))


def test_sphere_projection_passes_scikit_learns_checks_on_unit_vectors(monkeypatch):
    feed_distributions(monkeypatch, ib.SphereProjection, then=np.sqrt)
    assert not failed_checks(ib.SphereProjection(2))
