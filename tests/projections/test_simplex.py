import pickle
import tracemalloc

import numpy as np
import pytest
from sklearn.base import clone

import infobench as ib
from tests.estimator_checks import failed_checks, feed_distributions

every_divergence = pytest.mark.parametrize("divergence", ["js", "triangular", "sqhellinger"])


@every_divergence
def test_auto_keeps_all_ratios_for_rows_that_fit_never_saw(divergence):
    d = 1200
    projection = ib.SimplexProjection(divergence=divergence, eps=0.3, random_state=0)
    projection.fit(ib.datasets.dirichlet(40, d, random_state=0))
    assert ib.min_dim(40, 0.3) < projection.n_components_ < 1.8 * ib.min_dim(40, 0.3)
    spiky = ib.datasets.dirichlet(10, d, 0.01, random_state=0)
    X = np.vstack([np.eye(d)[:10], spiky, ib.datasets.close_pairs(20, d, random_state=0)])
    Z = projection.transform(X)
    np.testing.assert_allclose(Z.sum(axis=1), 1, rtol=1e-14)
    ratios = ib.pdist(Z, divergence) / ib.pdist(X, divergence) / projection.scale_
    assert abs(ratios - 1).max() < 0.3
    assert ratios.mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("k", [2, 3, 40])
def test_even_the_rows_that_push_a_coordinate_furthest_stay_in_range(k):
    d = 30
    projection = ib.SimplexProjection(k, divergence="sqhellinger", random_state=0).fit(np.eye(d))
    slopes = projection.transform(np.eye(d)).T - 1 / k  # the map is linear in √p
    worst = np.vstack([slopes.clip(min=0), slopes.clip(max=0)]) ** 2
    reach = abs(k * projection.transform(ib.normalize(worst)) - 1).max()
    assert projection.eta_ / 3 < reach <= projection.eta_  # and the bound wastes few digits


@every_divergence
def test_sparse_dense_and_float32_rows_agree_on_any_number_of_threads(divergence):
    X = ib.datasets.sparse(1500, 200, 128, random_state=0).astype(np.float32)
    projection = ib.SimplexProjection(16, divergence=divergence, random_state=0)
    Z = projection.fit_transform(X)
    assert Z.dtype == np.float64
    np.testing.assert_allclose(projection.transform(X.toarray()), Z, rtol=1e-15)
    with ib.threads(1):
        assert np.array_equal(clone(projection).fit_transform(X), Z)
    assert np.array_equal(pickle.loads(pickle.dumps(projection)).transform(X), Z)


def test_memory_is_the_output_the_signs_and_small_blocks():
    X = ib.datasets.sparse(10_000, 20_000, 100, random_state=0)
    projection = ib.SimplexProjection(128, divergence="js", random_state=0)
    projection.fit_transform(X[:2])
    tracemalloc.start()
    with ib.threads(2):
        Z = projection.fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Z.nbytes + 3 * 20_000 * 128 / 4 + 20e6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": "auto"}, r"k=\d+ .* d=3 .*choose n_components"),
        ({"n_components": 1}, "at least 2"),
        ({"divergence": "kl"}, "no known feature map"),
        ({"eps": 1e-7}, "eps must be at least"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        ib.SimplexProjection(**{"n_components": 2, "divergence": "js"} | options).fit(np.eye(3))


def test_it_passes_scikit_learns_checks_on_distributions(monkeypatch):
    feed_distributions(monkeypatch, ib.SimplexProjection)
    failed = failed_checks(ib.SimplexProjection(2, divergence="js"))
    # These set n_components to 1, and a simplex with one coordinate is a single point.
    assert set(failed) == {
        "check_dont_overwrite_parameters",
        "check_fit2d_1feature",
        "check_fit2d_1sample",
        "check_fit2d_predict1d",
        "check_methods_sample_order_invariance",
        "check_methods_subset_invariance",
    }
    assert all("at least 2; got 1" in str(error) for error in failed.values())
