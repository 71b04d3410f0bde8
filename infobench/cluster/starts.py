"""The centres from which k-means starts. Each start takes distinct rows."""

import math
from itertools import chain, combinations

import numpy as np

from infobench.cluster.centroids import centroids
from infobench.cluster.lloyd import lloyd
from infobench.cluster.problem import Problem
from infobench.divergences.bregman import sqeuclidean
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.threads import run_tasks, shares
from infobench.rows.domain import NON_NEGATIVE
from infobench.rows.entries import take
from infobench.rows.inputs import as_dense, as_rows

# How far a seed moves towards the mean, if rows would otherwise be infinitely far from it.
_SOFTENING = 0.1
# The sampling start's budget: rows to judge by, and rows drawn and averaged at each depth.
_POOL, _POOL_PER_CLUSTER, _DRAWN, _AVERAGED = 2048, 8, 5, 2
_HELLINGER_PASSES = 50
_BLOCK = 256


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
    weights = problem.weights
    seeds: list[int] = []
    nearest = np.full(len(weights), np.inf)
    for step in range(count):
        drawn = _draw(rng, weights, nearest, seeds, trials if step else 1)
        values = problem.nearest.estimates(softened(problem, as_dense(take(problem.rows, drawn))))
        best = _cheapest(values, nearest, weights)
        nearest = values[best]
        seeds.append(drawn[best])
    return np.array(seeds)


def hellinger(problem: Problem, count: int, rng: np.random.Generator) -> np.ndarray:
    """Chaudhuri and McGregor's start: the centroids of Euclidean k-means on the square roots."""
    try:
        NON_NEGATIVE.check(problem.rows, "X")
    except ValueError:
        raise ValueError(
            "init='hellinger' takes square roots, but X has a negative entry"
        ) from None
    roots = Problem(sqeuclidean, as_rows(problem.rows**0.5, "X"), problem.weights)
    labels = lloyd(roots, plus_plus(roots, count, rng), _HELLINGER_PASSES, 0.0).labels
    return centroids(problem, count)(labels)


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
    nearest = np.full(len(weights), np.inf)
    for step in range(count):
        order = np.argsort(-nearest, kind="stable")
        reach = np.cumsum(weights[order])
        depths = np.arange(len(weights).bit_length() if step else 1)[:, None]
        places = np.searchsorted(reach, rng.random((len(depths), _DRAWN)) * reach[-1] / 2.0**depths)
        members = order[places][:, subsets].ravel()
        groups = np.arange(len(members)) // _AVERAGED
        sample = Problem.unweighted(pool.divergence, take(pool.rows, members))
        candidates = centroids(sample, len(members) // _AVERAGED)(groups)
        values = pool.nearest.estimates(softened(problem, candidates))
        best = _cheapest(values, nearest, weights)
        nearest = values[best]
        chosen.append(candidates[best].copy())
    return np.array(chosen)


def _draw(
    rng: np.random.Generator, weights: np.ndarray, costs: np.ndarray, taken: list[int], count: int
) -> np.ndarray:
    """Rows in proportion to weight·cost; rows of infinite cost, if any, in proportion to weight."""
    costs[taken] = 0
    top = costs.max()
    if not 0 < top < math.inf:
        costs, top = (costs == top).astype(np.float64), 1.0
        costs[taken] = 0
    return _at_shares(readonly(weights), costs, top, 1 - rng.random(count))


@kernel(fastmath=("reassoc",))
def _at_shares(
    weights: np.ndarray, costs: np.ndarray, top: float, shares: np.ndarray
) -> np.ndarray:
    """Where the running sum of weight·cost reaches these shares of its total, found by blocks."""
    reach, found = np.zeros(-(-len(costs) // _BLOCK) + 1), np.empty(len(shares), np.intp)
    scale = min(1 / top, 1e300)
    for block in range(len(reach) - 1):
        total = 0.0
        for row in range(np.uintp(block * _BLOCK), np.uintp(min((block + 1) * _BLOCK, len(costs)))):
            total += weights[row] * (costs[row] * scale)
        reach[block + 1] = reach[block] + total
    for draw in range(len(shares)):
        target, block = shares[draw] * reach[-1], 0
        while reach[block + 1] < target or (reach[block + 1] == 0 and block + 2 < len(reach)):
            block += 1
        total, found[draw] = reach[block], block * _BLOCK
        for row in range(block * _BLOCK, min((block + 1) * _BLOCK, len(costs))):
            if costs[row] > 0:  # whatever the rounding, no row is drawn that has no chance
                total, found[draw] = total + weights[row] * (costs[row] * scale), row
                if total >= target:
                    break
    return found


def _cheapest(values: np.ndarray, nearest: np.ndarray, weights: np.ndarray) -> int:
    """Lower each line of `values` to `nearest`. Which has the least infinite weight, then total?"""

    def lower(span: slice) -> list[tuple[float, float]]:
        return [_lowered(line, nearest, readonly(weights)) for line in values[span]]

    totals = list(chain(*run_tasks(lower, shares(len(values), 2**16 / len(weights)))))
    return totals.index(min(totals))


@kernel(fastmath=("reassoc",))
def _lowered(values: np.ndarray, nearest: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The weight at infinity and the others' weighted total, once values are at most `nearest`."""
    infinite = total = 0.0
    for row in range(len(values)):
        value = values[row] = min(values[row], nearest[row])
        infinite += weights[row] if value == math.inf else 0.0
        total += 0.0 if value == math.inf else weights[row] * value
    return infinite, total


STARTS = {"k-means++": plus_plus, "hellinger": hellinger, "sampling": sampling}
