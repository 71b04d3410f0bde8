"""Lloyd's iteration."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from infobench.cluster.centroids import centroids
from infobench.cluster.problem import Problem
from infobench.kernels.compile import readonly
from infobench.kernels.progress import open_ended
from infobench.search.found import NOWHERE
from infobench.search.pairs import Pairs


class TooFewRowsError(ValueError):
    """The rows are distinct, but too alike for each centre to keep one."""


class Clustering(NamedTuple):
    """Centres, each row's nearest among them, and the passes over the rows that it took."""

    centres: np.ndarray
    labels: np.ndarray
    passes: int


def lloyd(
    problem: Problem, centres: np.ndarray, most_passes: int, least_shift: float
) -> Clustering:
    """Assign and recentre until no label changes, or Σ D(new centre‖old) ≤ `least_shift`."""
    count = len(centres)
    centres_of, each = centroids(problem, count), np.arange(count)
    centres = np.asarray(centres, problem.rows.dtype)
    labels = np.full(len(problem.weights), NOWHERE)
    for passes in open_ended(range(1, most_passes + 1)):
        previous, (labels, had_empty) = labels, partition(problem, centres)
        if np.array_equal(labels, previous):
            if had_empty:
                break
            return Clustering(centres, labels, passes)
        old, centres = centres, centres_of(labels)
        if (
            least_shift
            and Pairs(problem.divergence, centres, readonly(old))(each, each).sum() <= least_shift
        ):
            break
    return Clustering(*_without_empty_clusters(problem, centres, centres_of), passes)


def partition(problem: Problem, centres: np.ndarray) -> tuple[np.ndarray, bool]:
    """Each row's nearest centre, except that a costly row fills each empty cluster, if any.

    A row that is infinitely far from every centre is tied, and so goes to the first.
    """
    labels = problem.nearest.labels(centres)
    np.maximum(labels, 0, out=labels)
    if np.bincount(labels[: 64 * len(centres)], minlength=len(centres)).all():  # as is usual
        return labels, False
    sizes = np.bincount(labels, minlength=len(centres))
    empty = list(np.flatnonzero(sizes == 0))
    if not empty:
        return labels, False
    costs = problem.nearest.costs(centres, labels)
    for row in np.argsort(-costs, kind="stable"):
        if sizes[labels[row]] > 1:
            sizes[labels[row]] -= 1
            labels[row] = empty.pop(0)
            if not empty:
                break
    return labels, True


def _without_empty_clusters(
    problem: Problem, centres: np.ndarray, centres_of: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The last assignment. If it leaves a centre with no row, the iteration has to go on."""
    for _ in range(len(centres) + 100):
        labels, had_empty = partition(problem, centres)
        if not had_empty:
            return centres, labels
        old, centres = centres, centres_of(labels)
        if np.array_equal(centres, old):
            break
    raise TooFewRowsError(
        f"{problem.divergence.name} tells fewer than n_clusters={len(centres)} rows of X "
        "apart; ask for fewer clusters, or rescale the rows if its values overflow"
    )
