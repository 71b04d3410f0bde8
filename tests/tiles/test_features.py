import mpmath
import numpy as np
import pytest
import scipy.sparse

import infobench as ib
from infobench.rows.inputs import as_rows
from infobench.tiles.features import SMALLEST_TOL, best_features, fewest_features

TERMS = {
    "js": lambda p, q: sum(x * mpmath.log(2 * x / (p + q)) / 2 for x in (p, q) if x),
    "triangular": lambda p, q: (p - q) ** 2 / (p + q),
    "sqhellinger": lambda p, q: (mpmath.sqrt(p) - mpmath.sqrt(q)) ** 2,
}


@pytest.mark.parametrize("name", TERMS)
@pytest.mark.parametrize("tol", [0.4, 0.05, 0.02, 1e-3, SMALLEST_TOL])
def test_the_bracket_holds_and_is_tight_for_every_ratio_of_two_entries(name, tol):
    rng = np.random.default_rng(0)
    log_ratios = np.r_[np.geomspace(1e-4, 600, 200), rng.uniform(0, 30, 400), np.inf]
    p = np.r_[10 ** rng.uniform(-3, 0, len(log_ratios)), 1e-300]
    q = np.r_[p[:-1] * np.exp(-log_ratios), 5e-324]
    with mpmath.workdps(40):
        exact = [
            float(TERMS[name](mpmath.mpf(a), mpmath.mpf(b))) for a, b in zip(p, q, strict=True)
        ]
    features = fewest_features(ib.divergence(name), tol)
    gaps = features.embed(p[:, None]) - features.embed(q[:, None])
    worst = abs((gaps**2).sum(axis=1) / exact - 1).max()
    assert features.error <= tol
    assert 0.97 * features.error <= worst <= features.error + 1e-11


@pytest.mark.parametrize(("count", "factor"), [(3, 1.0235), (5, 1.0037), (7, 1.001)])
def test_few_features_reach_the_known_factors_for_js(count, factor):
    low, high = best_features(ib.js.spectrum, count).bracket
    assert high / low < factor + 5e-5  # the factors are rounded


@pytest.mark.parametrize("D", [ib.js, ib.triangular])
def test_each_added_feature_helps_so_the_first_that_fits_is_the_fewest(D):
    most = fewest_features(D, SMALLEST_TOL).count
    found = [best_features(D.spectrum, count) for count in range(1, most + 1)]
    assert [features.count for features in found] == list(range(1, most + 1))
    assert np.diff([features.error for features in found]).max() < 0
    assert found[-2].error > SMALLEST_TOL


@pytest.mark.parametrize("tol", [0.02, 0.005])
def test_features_follow_their_formula_in_every_layout(tol):
    features = fewest_features(ib.js, tol)
    X = ib.datasets.sparse(70, 600, 500, random_state=0)
    dense = X.toarray()
    waves = np.sqrt(dense[..., None] * features.weights) * np.exp(
        1j * features.frequencies * np.log(np.where(dense > 0, dense, 1))[..., None]
    )
    expected = np.delete(waves.view(float), [1] * (features.count % 2), axis=2).reshape(70, -1)
    np.testing.assert_allclose(features.embed(dense), expected, atol=1e-15)
    np.testing.assert_allclose(features.embed(dense, np.float32), expected, atol=1e-8)
    embedded = features.embed(as_rows(X, "X"))
    assert scipy.sparse.issparse(embedded)
    assert embedded.nnz == X.nnz * features.count
    assert np.array_equal(embedded.toarray(), features.embed(dense))
