"""The centres from which k-means starts. Each start takes distinct rows."""

import math
from itertools import combinations

import numpy as np

from infobench.cluster.centroids import centroids
from infobench.cluster.lloyd import lloyd
from infobench.cluster.potential import Potential
from infobench.cluster.problem import Problem
from infobench.divergences.bregman import sqeuclidean
from infobench.kernels.progress import paced
from infobench.rows.domain import NON_NEGATIVE
from infobench.rows.entries import take
from infobench.rows.inputs import Rows, as_dense, as_rows, is_implicit, is_smoothed
from infobench.rows.smoothed import Smoothed

# How far a seed moves towards the mean, if rows would otherwise be infinitely far from it.
_SOFTENING = 0.1
# The sampling start's budget: rows to judge by, and rows drawn and averaged at each depth.
_POOL, _POOL_PER_CLUSTER, _DRAWN, _AVERAGED = 2048, 8, 5, 2
_HELLINGER_PASSES = 50


def softened(problem: Problem, centres: np.ndarray) -> np.ndarray:
    """Centres that no row is infinitely far from, as far as moving centres can achieve that."""
    if not problem.bars_rows:
        return centres
    return centres + _SOFTENING * (problem.mean - centres)


def plus_plus(problem: Problem, count: int, rng: np.random.Generator) -> np.ndarray:
    return as_dense(take(problem.rows, seed_indices(problem, count, rng)))


def seed_indices(
    problem: Problem, count: int, rng: np.random.Generator, trials: int | None = None
) -> np.ndarray:
    """Bregman k-means++: each seed is drawn in proportion to its divergence from those before.

    As in scikit-learn, the best of 2 + ln k draws is kept, unless `trials` says how many.
    """
    trials = trials or 2 + int(math.log(count))
    potential, seeds = Potential(problem.weights), list[int]()
    for step in paced(range(count)):
        drawn = potential.draw(rng, trials if step else 1, seeds)
        values = problem.nearest.estimates(softened(problem, as_dense(take(problem.rows, drawn))))
        values[np.arange(len(drawn)), drawn] = 0  # a softened seed must not be drawn again either
        seeds.append(drawn[potential.add_cheapest(values)])
    return np.array(seeds)


def hellinger(problem: Problem, count: int, rng: np.random.Generator) -> np.ndarray:
    """Chaudhuri and McGregor's start: the centroids of Euclidean k-means on the square roots."""
    try:
        NON_NEGATIVE.check(problem.rows, "X")
    except ValueError:
        raise ValueError(
            "init='hellinger' takes square roots, but X has a negative entry"
        ) from None
    roots = Problem(sqeuclidean, _square_roots(problem.rows), problem.weights)
    labels = lloyd(roots, plus_plus(roots, count, rng), _HELLINGER_PASSES, 0.0).labels
    return centroids(problem, count)(labels)


def _square_roots(rows: Rows) -> Rows:
    if is_smoothed(rows):
        background = None if rows.background is None else np.sqrt(rows.background)
        return Smoothed(rows.stored.sqrt(), np.sqrt(rows.levels), background)
    return as_rows((as_dense(rows) if is_implicit(rows) else rows) ** 0.5, "X")


def sampling(problem: Problem, count: int, rng: np.random.Generator) -> np.ndarray:
    """Ackermann, Blömer and Sohler's recursion under a budget: a heuristic.

    For the next centre it tries the centroids of a sample's subsets, drops the half of the rows
    nearest the centres so far, and tries again. Of all these branches it follows the cheapest.
    """
    pool, size = problem, max(_POOL, _POOL_PER_CLUSTER * count)
    if len(problem.weights) > size:
        drawn = rng.choice(len(problem.weights), size, p=problem.weights / problem.weights.sum())
        kept, times = np.unique(drawn, return_counts=True)
        pool = Problem(problem.divergence, take(problem.rows, kept), times / size)
    subsets = np.array(list(combinations(range(_DRAWN), _AVERAGED)))
    weights, chosen = pool.weights, []
    potential = Potential(weights)
    for step in range(count):
        order = np.argsort(-potential.costs, kind="stable")
        reach = np.cumsum(weights[order])
        depths = np.arange(len(weights).bit_length() if step else 1)[:, None]
        places = np.searchsorted(reach, rng.random((len(depths), _DRAWN)) * reach[-1] / 2.0**depths)
        members = order[places][:, subsets].ravel()
        groups = np.arange(len(members)) // _AVERAGED
        sample = Problem.unweighted(pool.divergence, take(pool.rows, members))
        candidates = centroids(sample, len(members) // _AVERAGED)(groups)
        values = pool.nearest.estimates(softened(problem, candidates))
        chosen.append(candidates[potential.add_cheapest(values)].copy())
    return np.array(chosen)


STARTS = {"k-means++": plus_plus, "hellinger": hellinger, "sampling": sampling}
