"""Bregman balls, and Cayton's lower bound on the divergence from a query to one.

With T(q, x) the divergence searched, a ball is {x : T(m, x) ≤ R}. By weak duality, for θ in [0, 1)

    T(q, x_θ) + θ/(1−θ)·(T(m, x_θ) − R)

is a lower bound on T(q, x) in the ball, where x_θ minimises (1−θ)·T(q, x) + θ·T(m, x). If rows are
D_φ's first argument, x_θ mixes the gradients of q and m; if its second, q and m themselves.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from infobench.divergences.generators import SeparableGenerator
from infobench.divergences.record import Divergence
from infobench.kernels.compile import kernel
from infobench.kernels.pointwise import evaluate
from infobench.kernels.threads import run_tasks
from infobench.neighbors.nodes import Nodes

# The rows that `ball_bound` needs in its scratch array.
SCRATCH_ROWS = 4
# The steps that a tree spends on one ball.
BISECTIONS = 6
_HALVINGS = 16


class Balls(NamedTuple):
    """What `ball_bound` takes, besides the centres."""

    # The centres in the coordinates that x_θ mixes.
    duals: np.ndarray
    radii: np.ndarray
    # Handles: φ′(a) − φ′(b), or 0 if x_θ mixes the points; and the inverse of φ′, or 0 if unknown.
    gap: int
    inverse: int
    # The entries at which φ′ is infinite, or NaN.
    poles: tuple[float, float]


class BallGeometry:
    """The parts of a separable Bregman divergence that its balls need."""

    def __init__(self, divergence: Divergence) -> None:
        assert isinstance(divergence.generator, SeparableGenerator)
        self._divergence, self._generator = divergence, divergence.generator
        self._is_dual = divergence.swapped
        self._gap = divergence.gradient_gap

    def duals(self, points: np.ndarray) -> np.ndarray:
        return np.array(self._generator.grad(points) if self._is_dual else points)

    def balls(self, centres: np.ndarray, radii: np.ndarray) -> Balls:
        inverse = self._generator.vectorised_inverse if self._is_dual else None
        first, second = (*self._divergence.poles[0], math.nan, math.nan)[:2]
        handles = self._gap.handle if self._is_dual else 0, inverse.handle if inverse else 0
        return Balls(self.duals(centres), radii, *handles, (first, second))

    def split(self, sample: np.ndarray) -> np.ndarray:
        """The normal of the bisector between each sample's two means, after Lloyd's steps."""
        mean = sample.mean(axis=1)
        normal = self._gap((sample[:, 0] + mean) / 2, mean)
        for _ in range(4):
            keys = np.einsum("isk,ik->is", sample, np.nan_to_num(normal))
            above = keys > np.median(keys, axis=1, keepdims=True)
            # A share of the mean keeps a centre off the poles.
            sides = (
                (np.einsum("isk,is->ik", sample, side) + mean) / (side.sum(axis=1)[:, None] + 1)
                for side in (above, ~above)
            )
            normal = self._gap(*sides)
        return normal

    @np.errstate(all="ignore")
    def around(self, tree: Nodes, levels: range) -> tuple[np.ndarray, Balls]:
        """Each node's centre, which has the least total divergence to its rows, and its ball."""
        generator, leaves, cuts = self._generator, 1 << tree.depth, tree.cuts(tree.depth)

        def sum_leaves(span: slice) -> np.ndarray:
            rows = tree.rows[cuts[span.start] : cuts[span.stop]]
            averaged = rows if self._is_dual else generator.grad(rows)
            return np.add.reduceat(averaged, cuts[span] - cuts[span.start])

        def reach_leaves(level: int, span: slice) -> np.ndarray:
            above = (leaves + np.arange(span.start, span.stop)) >> (tree.depth - level)
            owners = np.repeat(above, np.diff(cuts[span.start : span.stop + 1]))
            rows = np.arange(cuts[span.start], cuts[span.stop])
            values = self._divergence.of_pairs(centres, tree.rows, owners, rows)
            return np.maximum.reduceat(values, cuts[span] - cuts[span.start])

        sums = np.concatenate(run_tasks(sum_leaves, tree.leaf_tasks()))
        centres, radii = tree.low.copy(), np.zeros(len(tree.low))
        for level in range(tree.depth, 0, -1):
            if level in levels:
                nodes, means = (
                    slice(1 << level, 2 << level),
                    sums / np.diff(tree.cuts(level))[:, None],
                )
                means = means if self._is_dual else generator.grad_inverse(means)
                centres[nodes] = np.fmin(np.fmax(means, tree.low[nodes]), tree.high[nodes])
                reach = np.concatenate(run_tasks(partial(reach_leaves, level), tree.leaf_tasks()))
                radii[nodes] = reach.reshape(1 << level, -1).max(axis=1)
            sums = sums[::2] + sums[1::2]
        return centres, self.balls(centres, radii)


@kernel
def ball_bound(
    term: int,
    query: np.ndarray,
    query_dual: np.ndarray,
    centres: np.ndarray,
    balls: Balls,
    node: int,
    limit: float,
    steps: int,
    scratch: np.ndarray,
) -> float:
    """A lower bound on T(query, x) in a ball, by bisection until it is clear of `limit`."""
    width, centre, duals = len(query), centres[node], balls.duals
    radius = balls.radii[node] * (1 + 1e-11)
    x, out, low, high = scratch[0], scratch[1], scratch[2], scratch[3]
    from_centre = evaluate(term, centre, query, out, width)
    if not from_centre > radius:
        return 0.0
    # Where T is quadratic, the first θ is the best one.
    below, above, theta = 0.0, 1.0, min(max(1 - math.sqrt(radius / from_centre), 0.001), 0.9)
    for _ in range(steps):
        weight = theta / (1 - theta)
        for k in range(width):
            x[k] = (1 - theta) * query_dual[k] + theta * duals[node, k]
        if balls.inverse:
            evaluate(balls.inverse, x, x, x, width)
        elif balls.gap:
            _solve(balls.gap, query, centre, weight, x, out, low, high)
        for k in range(width):
            least, most = min(query[k], centre[k]), max(query[k], centre[k])
            x[k] = min(x[k], most) if x[k] >= least else least
        near, far = evaluate(term, query, x, out, width), evaluate(term, centre, x, out, width)
        bound = (near + weight * far) * (1 - 1e-11) - weight * radius
        if limit < bound < math.inf:
            # x is only near x_θ, so take off all that the true minimum can be lower by.
            if balls.gap:
                evaluate(balls.gap, x, query, low, width)
                evaluate(balls.gap, x, centre, high, width)
                for k in range(width):
                    at_pole = (query[k] in balls.poles and x[k] == query[k]) or (
                        centre[k] in balls.poles and x[k] == centre[k]
                    )
                    if not at_pole and query[k] != centre[k]:
                        bound -= abs((low[k] + weight * high[k]) * (query[k] - centre[k]))
            else:
                for k in range(width):
                    slip = 0.0 if query[k] == centre[k] else abs(x[k]) * 2.0**-50 + 1e-323
                    low[k] = x[k] - slip
                bound -= (1 + weight) * evaluate(term, low, x, out, width)
            if bound > limit:
                return bound
        if far > radius:
            below = theta
        elif near <= limit:
            break
        else:
            above = theta
        theta = (below + above) / 2
    return 0.0


@kernel
def _solve(
    gap: int,
    query: np.ndarray,
    centre: np.ndarray,
    weight: float,
    x: np.ndarray,
    out: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> None:
    """x_θ by bisection between the query and the centre, if φ′ has no compiled inverse."""
    width = len(query)
    for k in range(width):
        low[k], high[k] = min(query[k], centre[k]), max(query[k], centre[k])
    for _ in range(_HALVINGS):
        for k in range(width):
            x[k] = low[k] / 2 + high[k] / 2
        evaluate(gap, x, query, out, width)
        evaluate(gap, x, centre, x, width)
        for k in range(width):
            middle, is_past = low[k] / 2 + high[k] / 2, out[k] + weight * x[k] > 0
            low[k], high[k] = low[k] if is_past else middle, middle if is_past else high[k]
    for k in range(width):
        x[k] = high[k] if query[k] > centre[k] else low[k]
