"""The balanced binary tree that the kd-tree and the ball tree share.

Node 1 is the root, and node i has the children 2i and 2i + 1. Rows are reordered so that each
node owns a run of the filter's panels.
"""

from collections.abc import Callable

import numpy as np

from infobench.kernels.compile import kernel, readonly
from infobench.kernels.threads import run_tasks, spans
from infobench.search.scan import WIDTH

_SAMPLE = 32
_ROWS_PER_TASK = 1 << 15

# From a sample of each node's rows, of shape (nodes, sample, d), to the direction of its split.
Chooser = Callable[[np.ndarray], np.ndarray]


class Nodes:
    """`rows` is `given[order]`. Node i lies in the box from `low[i]` to `high[i]`.

    A leaf has at most `leaf_panels`, and at least half as many.
    """

    def __init__(self, given: np.ndarray, choose: Chooser, leaf_panels: int) -> None:
        count, width = given.shape
        self._count, self._panels = count, -(-count // WIDTH)
        self.depth = (-(-self._panels // leaf_panels) - 1).bit_length()
        self.order = np.arange(count)
        for level in range(self.depth):
            self._split(given, level, choose)
        self.rows = readonly(given.take(self.order, axis=0))
        self.low, self.high = np.zeros((2, 2 << self.depth, width))
        _bound(self.rows, self.cuts(self.depth), self.low, self.high)

    def cuts(self, level: int) -> np.ndarray:
        """Where the rows of each node of a level start, and where the last one's end."""
        return np.minimum(
            (np.arange((1 << level) + 1) * self._panels >> level) * WIDTH, self._count
        )

    def _split(self, given: np.ndarray, level: int, choose: Chooser) -> None:
        cuts, keys = self.cuts(level + 1), np.empty(self._count)
        size = min(_SAMPLE, self._count >> level + 2)

        def split(span: slice) -> None:
            own = cuts[2 * span.start : 2 * span.stop + 1]
            starts, lengths = own[:-1:2, None], np.diff(own[::2])[:, None]
            sample = given.take(self.order[starts + lengths * np.arange(size) // size], axis=0)
            with np.errstate(all="ignore"):  # any direction gives a correct tree
                directions = np.nan_to_num(choose(sample), posinf=0.0, neginf=0.0)
            _partition(given, directions, own, keys, self.order)

        nodes = min(_ROWS_PER_TASK // (self._count >> level), (1 << 13) // given.shape[1])
        run_tasks(split, spans(1 << level, nodes))


@kernel(fastmath=("reassoc",))
def _partition(
    rows: np.ndarray, directions: np.ndarray, cuts: np.ndarray, keys: np.ndarray, order: np.ndarray
) -> None:
    """Split each node at its middle cut along its direction, by Hoare's selection."""
    for node in range(len(directions)):
        low, middle, high = cuts[2 * node], cuts[2 * node + 1], cuts[2 * node + 2] - 1
        first, last = np.uintp(0), np.uintp(0)
        for k in range(rows.shape[1]):
            if directions[node, k]:
                first, last = first if last else np.uintp(k), np.uintp(k + 1)
        for place in range(np.uintp(low), np.uintp(high + 1)):
            row, key = np.uintp(order[place]), 0.0
            for column in range(first, last):
                key += rows[row, column] * directions[node, column]
            keys[place] = key
        state = 1
        while low < high:
            state = state * 48271 % 2147483647
            pivot, i, j = keys[low + state % (high - low + 1)], low, high
            while i <= j:
                while keys[np.uintp(i)] < pivot:
                    i += 1
                while keys[np.uintp(j)] > pivot:
                    j -= 1
                if i <= j:
                    a, b = np.uintp(i), np.uintp(j)
                    keys[a], keys[b], order[a], order[b] = keys[b], keys[a], order[b], order[a]
                    i, j = i + 1, j - 1
            low, high = i if j < middle else low, j if middle < i else high


@kernel
def _bound(rows: np.ndarray, cuts: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Each leaf's box from its rows, and each other node's from its children."""
    leaves, width = len(cuts) - 1, rows.shape[1]
    for node in range(2 * leaves - 1, 0, -1):
        if node < leaves:
            for k in range(width):
                low[node, k] = min(low[2 * node, k], low[2 * node + 1, k])
                high[node, k] = max(high[2 * node, k], high[2 * node + 1, k])
            continue
        for k in range(width):
            low[node, k], high[node, k] = np.inf, -np.inf
        for row in range(cuts[node - leaves], cuts[node - leaves + 1]):
            for k in range(width):
                low[node, k] = min(low[node, k], rows[row, k])
                high[node, k] = max(high[node, k], rows[row, k])


@kernel(fastmath=("reassoc",))
def nearby_leaves(points: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Where each point ends up if it always goes to the child whose box is nearer."""
    leaves = np.empty(len(points), np.intp)
    for i in range(len(points)):
        node = np.uintp(1)
        while node < np.uintp(len(low) // 2):
            left, right, excess = node + node, node + node + np.uintp(1), 0.0
            for k in range(points.shape[1]):
                x = points[i, k]
                excess += max(low[left, k] - x, x - high[left, k], 0.0)
                excess -= max(low[right, k] - x, x - high[right, k], 0.0)
            node = left + np.uintp(excess > 0)
        leaves[i] = node
    return leaves
