from collections import Counter
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.special import rel_entr
from scipy.stats import chisquare

import infobench as ib

X = np.random.default_rng(0).dirichlet(np.ones(5), 40)


def test_pairs_of_seeds_have_their_exact_probabilities():
    rows, times = np.array([[0.5, 0.5], [0.9, 0.1], [0.02, 0.98]]), np.array([1, 1, 2])
    odds = times * rel_entr(rows, rows[:, None]).sum(axis=2)
    chances = times[:, None] / 4 * odds / odds.sum(axis=1, keepdims=True)
    options = {"divergence": "kl", "n_local_trials": 1, "random_state": np.random.default_rng(0)}
    repeated = np.repeat(rows, times, axis=0)
    seen = Counter(tuple(ib.kmeans_plusplus(repeated, 2, **options)[1]) for _ in range(800))
    pairs = list(permutations(range(3), 2))
    assert chisquare([seen[p] for p in pairs], [800 * chances[p] for p in pairs]).pvalue > 1e-3


@pytest.mark.parametrize("divergence", ["kl", "reverse:kl", "js"])
def test_kmeans_starts_from_these_seeds(divergence):
    rows = np.vstack([X, X[:9]])
    seeds, _ = ib.kmeans_plusplus(rows, 5, divergence=divergence, random_state=3)
    named, given = (
        ib.KMeans(5, divergence=divergence, init=init, n_init=1, max_iter=1, random_state=3).fit(
            rows
        )
        for init in ("k-means++", seeds)
    )
    np.testing.assert_allclose(named.cluster_centers_, given.cluster_centers_)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "container",
    [np.array, csr_array, lambda rows: pd.DataFrame(rows, range(40, 0, -1), [*"edcba"])],
)
def test_indices_are_positions_in_any_container(container, dtype):
    rows = ib.normalize(X * (X > 0.1)).astype(dtype)
    centres, indices = ib.kmeans_plusplus(container(rows), 6, divergence="kl", random_state=0)
    np.testing.assert_array_equal(centres, rows[indices], strict=True)
    assert centres.flags.writeable
    assert len(np.unique(centres, axis=0)) == 6
    assert list(indices) == list(ib.kmeans_plusplus(rows, 6, divergence="kl", random_state=0)[1])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": X[[0, 0, 1]]}, "more than the 2 distinct rows"),
        ({"X": X[:0]}, "no rows"),
        ({"X": X[0]}, "must be a matrix"),
        ({"X": 2 * X}, "sum"),
        ({"n_clusters": 0}, "n_clusters"),
        ({"n_local_trials": 0}, "n_local_trials"),
        ({"divergence": "total_variation"}, "no centroid rule"),
        ({"random_state": -1}, "random_state"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        ib.kmeans_plusplus(**{"X": X, "n_clusters": 3, "divergence": "kl"} | changes)
