import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist
from scipy.special import rel_entr

import infobench as ib


@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_agrees_with_scipy_across_tiles_and_repeated_rows(container):
    rng = np.random.default_rng(0)
    X = rng.dirichlet(np.ones(8), 700)
    X[[5, 650]] = X[1]
    Z = X @ rng.normal(size=(8, 4))
    before, after = pdist(X, "jensenshannon"), pdist(Z)
    pairs = np.transpose(np.triu_indices(700, 1))[before > 0]
    ratios = after[before > 0] / before[before > 0]

    result = ib.distortion(container(X), Z, "jensenshannon", target="euclidean")
    assert (result.min_ratio, result.max_ratio) == pytest.approx((ratios.min(), ratios.max()))
    assert result.min_pair == tuple(pairs[ratios.argmin()])
    assert result.max_pair == tuple(pairs[ratios.argmax()])
    assert (result.n_pairs, result.n_skipped) == (len(ratios), 3)
    counts, edges = result.histogram
    assert 64 <= len(counts) <= 128
    assert np.array_equal(counts, np.histogram(ratios, edges)[0])


def test_an_asymmetric_divergence_is_measured_in_both_orders():
    X, Z = np.random.default_rng(1).dirichlet(np.ones(4), (2, 30))
    before, after = (rel_entr(M[:, None], M).sum(axis=2)[~np.eye(30, dtype=bool)] for M in (X, Z))
    result = ib.distortion(X, Z, "kl")
    assert result.n_pairs == 30 * 29
    assert result.max_ratio == pytest.approx((after / before).max())
    assert result.min_ratio == pytest.approx((after / before).min())


def test_collapsed_and_infinite_pairs():
    X = [[0.5, 0.5], [0.25, 0.75], [0.75, 0.25]]
    result = ib.distortion(X, [[0.5, 0.5], [0.5, 0.5], [1, 0]], "kl")
    assert (result.min_ratio, result.min_pair) == (0, (0, 1))
    assert (result.max_ratio, result.max_pair) == (np.inf, (0, 2))
    counts, edges = result.histogram
    assert (counts[0], counts[-1], counts.sum(), edges[0], edges[-1]) == (2, 2, 6, 0, np.inf)
    identity = ib.distortion(X, X, "js")
    assert identity.min_ratio == identity.max_ratio == 1


def test_memory_is_far_below_the_number_of_pairs():
    X = np.random.default_rng(2).normal(size=(6000, 4))
    ib.distortion(X[:600], X[:600, :2], "sqeuclidean")
    tracemalloc.start()
    with ib.threads(2):
        result = ib.distortion(X, X[:, :2], "sqeuclidean")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < result.n_pairs  # bytes: an eighth of the condensed matrix


@pytest.mark.parametrize(
    ("X", "Z", "message"),
    [
        (np.eye(3), np.eye(2), "3 rows but Z has 2"),
        (np.eye(1), np.eye(1), "at least 2"),
        (np.full((2, 2), 0.5), np.eye(2), "all equal"),
        (np.eye(2), -np.eye(2), "of Z is negative"),
    ],
)
def test_bad_input(X, Z, message):
    with pytest.raises(ValueError, match=message):
        ib.distortion(X, Z, "js")
