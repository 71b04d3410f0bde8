"""k-means costs by brute force, and a search for bad inputs, for the clustering claims."""

from collections.abc import Callable
from functools import cache

import numpy as np

import infobench as ib
from infobench.harness import assume

_MOST_ENUMERATED, _MOST_LABELLINGS, _MOST_ON_A_LINE = 14, 1 << 20, 3000


def divergences(D: ib.Divergence, X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """D(X[i]‖centres[j]) at [i, j], pair by pair."""
    values = D(np.repeat(X, len(centres), axis=0), np.tile(centres, (len(X), 1)))
    return values.reshape(len(X), len(centres))


def costs_at(D: ib.Divergence, X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """ΣD(row‖c) for each centre c."""
    return divergences(D, X, centres).sum(axis=0)


def partition_costs(D: ib.Divergence, X: np.ndarray, k: int) -> np.ndarray:
    """The cost of every partition into at most k clusters, each around its mean."""
    n = len(X)
    assume(
        n <= _MOST_ENUMERATED and k ** (n - 1) <= _MOST_LABELLINGS, "too many partitions to list"
    )
    members = np.arange(1, 1 << n)[:, None] >> np.arange(n) & 1
    means = np.einsum("si,ij->sj", members, X) / members.sum(axis=1, keepdims=True)
    subset, row = np.nonzero(members)
    costs = np.bincount(subset + 1, D(X[row], means[subset]))
    return costs[_partitions(n, k)].sum(axis=1)


@cache
def _partitions(n: int, k: int) -> np.ndarray:
    """Each partition once, as the bit sets of its k clusters."""
    labels = np.arange(k ** (n - 1))[:, None] // k ** np.arange(n) % k
    sets = np.stack([((labels == c) << np.arange(n)).sum(axis=1) for c in range(k)], axis=1)
    return np.unique(np.sort(sets, axis=1), axis=0)


def optimal_cost(D: ib.Divergence, X: np.ndarray, k: int) -> float:
    """The least cost of k clusters: on a line by dynamic programming, or else by enumeration."""
    if k == 1:
        return float(D(X, X.mean(axis=0)).sum())
    if X.shape[1] > 1:
        return float(partition_costs(D, X, k).min())
    x, n = np.sort(X, axis=0), len(X)
    assume(n <= _MOST_ON_A_LINE, f"the exact optimum takes at most {_MOST_ON_A_LINE} points")
    # Optimal clusters are intervals. Measuring each from its first point keeps tight ones exact.
    intervals = np.full((n + 1, n + 1), np.inf)
    for first in range(n):
        sizes = np.arange(1, n - first + 1)
        means = x[first] + (np.cumsum(x[first:] - x[first]) / sizes)[:, None]
        spread = np.cumsum(D(x[first:], x[first])) - sizes * D(means, x[first])
        intervals[first, first + 1 :] = spread
    best = intervals[0]
    for _ in range(k - 1):
        best = np.minimum(best, (best[:, None] + intervals).min(axis=0))
    return float(best[n])


def climb(
    rng: np.random.Generator,
    score: Callable[[np.ndarray], float],
    start: np.ndarray,
    settle: Callable[[np.ndarray], np.ndarray],
    steps: int,
) -> tuple[np.ndarray, float]:
    """The best input that random relative changes of all sizes find, and its score.

    `settle` brings a changed input back into the allowed set.
    """
    best, highest = start, score(start)
    for _ in range(steps):
        changed = rng.random(start.shape) < rng.choice([0.3, 1.0])
        noise = 10 ** rng.uniform(-2.5, 0.3) * rng.standard_normal(start.shape)
        trial = settle(best * np.exp(changed * noise))
        if (value := score(trial)) > highest:
            best, highest = trial, value
    return best, highest
