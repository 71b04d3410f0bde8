import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import pdist
from sklearn.kernel_approximation import AdditiveChi2Sampler

import infobench as ib
from tests.estimator_checks import failed_checks, feed_distributions


@pytest.mark.parametrize("divergence", ["js", ib.triangular, "reverse:sqhellinger"])
def test_every_pair_is_inside_the_bracket(divergence):
    X = np.vstack([ib.datasets.close_pairs(20, 64, 0), ib.datasets.digits()[:20], np.eye(64)[:3]])
    feature_map = ib.FeatureMap(divergence=divergence)
    ratios = pdist(feature_map.fit_transform(X), "sqeuclidean") / ib.pdist(X, divergence)
    low, high = feature_map.bracket_
    assert 0.98 <= low <= ratios.min() + 1e-8
    assert ratios.max() - 1e-8 <= high <= 1.02


@pytest.mark.parametrize(("count", "tol"), [(3, 0.0345), (5, 0.0072)])
def test_it_is_far_closer_than_scikit_learns_map_of_the_same_size(count, tol):
    share = 1 / (1 + np.exp(np.geomspace(1e-3, 100, 500)))
    P = np.column_stack([share, 1 - share])

    def worst(feature_map):
        gaps = feature_map.fit(P).transform(P) - feature_map.transform(P[:, ::-1])
        assert gaps.shape[1] == 2 * count
        return (gaps**2).sum(axis=1) / ib.triangular(P, P[:, ::-1])

    assert abs(worst(ib.FeatureMap("triangular", tol=tol)) - 1).max() <= tol
    assert abs(worst(AdditiveChi2Sampler(sample_steps=(count + 1) // 2)) - 1).max() > 0.2


@pytest.mark.parametrize("container", [scipy.sparse.csr_array, scipy.sparse.csr_matrix])
def test_sparse_and_float32_input_keep_their_kind(container):
    X = container(ib.datasets.sparse(5, 10**9, 4, random_state=0), dtype=np.float32)
    features = ib.FeatureMap("js").fit_transform(X)
    assert (type(features), features.dtype, features.shape) == (
        container,
        np.float32,
        (5, 3 * 10**9),
    )
    assert np.array_equal(features.indices[::3] // 3, X.indices)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"divergence": "kl"}, [[1.0]], "kl has no known feature map"),
        ({"divergence": "hellinger"}, [[1.0]], "sqhellinger have one"),
        ({"divergence": "js", "tol": 1e-9}, [[1.0]], "tol must be at least 1e-06"),
        ({"divergence": "js", "tol": 0}, [[1.0]], "tol must be"),
        ({"divergence": "js"}, [[1, 2]], "normalize"),
    ],
)
def test_bad_input_is_named(options, X, message):
    with pytest.raises(ValueError, match=message):
        ib.FeatureMap(**options).fit(X)


def test_it_passes_scikit_learns_checks_on_distributions(monkeypatch):
    feed_distributions(monkeypatch, ib.FeatureMap)
    assert not failed_checks(ib.FeatureMap("js"))
