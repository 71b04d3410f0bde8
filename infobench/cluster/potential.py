"""Each row's divergence from the nearest seed so far, and draws in proportion to it."""

import math

import numpy as np

from infobench.kernels.compile import kernel, readonly
from infobench.kernels.threads import run_tasks, shares

# Costs are totalled in blocks of so many rows, so that a draw reads one block.
_BLOCK = 256


class Potential:
    """`costs` are the rows' divergences from the seeds, of which there are none at first."""

    def __init__(self, weights: np.ndarray) -> None:
        self._weights, self.costs = readonly(weights), np.full(len(weights), math.inf)
        self._reach = np.full(1, math.inf)  # the running total of the blocks

    @np.errstate(over="ignore")
    def add_cheapest(self, values: np.ndarray) -> int:
        """Of candidates, with a line of `values` each, take the one that leaves the least cost.

        The weight that is left at infinity counts first.
        """
        infinite, finite = totals = self._lower(values, self.costs)
        best = int(np.lexsort(totals.sum(axis=2)[::-1])[0])
        self.costs, self._reach = (
            values[best],
            np.where(infinite[best], math.inf, finite[best]).cumsum(),
        )
        return best

    def draw(self, rng: np.random.Generator, count: int, taken: list[int]) -> np.ndarray:
        """Rows by weight·cost; those at infinity, or else any not `taken`, by weight alone."""
        costs, reach = self.costs, self._reach
        if not 1e-200 < reach[-1] < math.inf:
            top = costs.max()
            costs = costs / top if 0 < top < math.inf else (costs == top) * 1.0
            costs[taken] = 0
            reach = np.cumsum(self._lower(costs[None], costs)[1, 0])
        targets = (1 - rng.random(count)) * reach[-1]
        return _rows_at(self._weights, costs, reach, reach.searchsorted(targets), targets)

    def _lower(self, values: np.ndarray, costs: np.ndarray) -> np.ndarray:
        totals = np.empty((2, len(values), -(-len(costs) // _BLOCK)))
        tasks = shares(totals.shape[2], 128 / len(values))
        run_tasks(lambda s: _lower(values, costs, self._weights, s.start, s.stop, totals), tasks)
        return totals


@kernel(fastmath=("reassoc",))
def _lower(
    values: np.ndarray,
    costs: np.ndarray,
    weights: np.ndarray,
    first: int,
    last: int,
    totals: np.ndarray,
) -> None:
    """Lower these blocks' values to `costs`; total the weight at infinity, and the rest's cost."""
    for block in range(first, last):
        start, stop = np.uintp(block * _BLOCK), np.uintp(min((block + 1) * _BLOCK, len(costs)))
        for line in range(len(values)):
            infinite = finite = 0.0
            for row in range(start, stop):
                value = values[line, row] = min(values[line, row], costs[row])
                infinite += weights[row] if value == math.inf else 0.0
                finite += 0.0 if value == math.inf else weights[row] * value
            totals[0, line, block], totals[1, line, block] = infinite, finite


@kernel
def _rows_at(
    weights: np.ndarray,
    costs: np.ndarray,
    reach: np.ndarray,
    blocks: np.ndarray,
    targets: np.ndarray,
) -> np.ndarray:
    """Where in its block the running total meets each target; never at a row of no cost."""
    rows = blocks * _BLOCK
    for draw, block in enumerate(blocks):
        total = reach[block - 1] if block else 0.0
        for row in range(block * _BLOCK, min((block + 1) * _BLOCK, len(costs))):
            if costs[row] > 0:
                total, rows[draw] = total + weights[row] * costs[row], row
                if total >= targets[draw]:
                    break
    return rows
