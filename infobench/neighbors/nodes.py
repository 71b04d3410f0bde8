"""The balanced binary tree that the kd-tree and the ball tree share.

Node 1 is the root, and node i has the children 2i and 2i + 1. Rows are reordered so that each
node owns a run of the filter's panels.
"""

from collections.abc import Callable

import numpy as np

from infobench.kernels.compile import kernel
from infobench.kernels.threads import run_tasks, shares, spans
from infobench.rows.entries import take
from infobench.search.scan import WIDTH

_SAMPLE, _BAND_SAMPLE = 32, 4096
_ROWS_PER_TASK, _ENTRIES_PER_TASK = 1 << 15, 1 << 17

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
        self.rows, leaves, cuts = take(given, self.order), 1 << self.depth, self.cuts(self.depth)
        self.low, self.high = np.zeros((2, 2 * leaves, width))
        boxes = self.rows, cuts, self.low, self.high
        run_tasks(lambda s: _bound(*boxes, leaves + s.start, leaves + s.stop), self.leaf_tasks())
        _bound(*boxes, 1, leaves)

    def leaf_tasks(self) -> list[slice]:
        return spans(1 << self.depth, (_ENTRIES_PER_TASK << self.depth) // self.rows.size)

    def cuts(self, level: int) -> np.ndarray:
        """Where the rows of each node of a level start, and where the last one's end."""
        return np.minimum(
            (np.arange((1 << level) + 1) * self._panels >> level) * WIDTH, self._count
        )

    def _split(self, given: np.ndarray, level: int, choose: Chooser) -> None:
        cuts = self.cuts(level + 1)
        size = min(_SAMPLE, self._count >> level + 2)

        def split(span: slice) -> None:
            own = cuts[2 * span.start : 2 * span.stop + 1]
            starts, lengths = own[:-1:2, None], np.diff(own[::2])[:, None]
            sample = given.take(self.order[starts + lengths * np.arange(size) // size], axis=0)
            with np.errstate(all="ignore"):  # any direction gives a correct tree
                directions = np.nan_to_num(choose(sample), posinf=0.0, neginf=0.0)
            if lengths[0] > _ROWS_PER_TASK * 2:
                own = _narrowed(given, directions[0], own, self.order)
            _partition(given, directions, own, self.order)

        nodes = min(_ROWS_PER_TASK // (self._count >> level), (1 << 13) // given.shape[1])
        run_tasks(split, spans(1 << level, nodes))


def _narrowed(
    rows: np.ndarray, direction: np.ndarray, cuts: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """Order a large node's rows roughly, on all threads; returns the cuts of what is left to do.

    They are sorted into those below, within and above a narrow band that should hold the middle.
    """
    own, middle = order[cuts[0] : cuts[2]], cuts[1] - cuts[0]
    sample = np.sort(_keys(rows, direction, own[:: len(own) // _BAND_SAMPLE].copy()))
    reach, rank = int(1.5 * len(sample) ** 0.5), len(sample) * middle // len(own)
    band = sample[max(rank - reach, 0)], sample[min(rank + reach, len(sample) - 1)]
    tasks = shares(len(own), 1 << 12)
    sorted_ = run_tasks(lambda s: _three_ways(own[s], _keys(rows, direction, own[s]), *band), tasks)
    sizes = np.array([size for _, size in sorted_])
    ends = np.cumsum(sizes.T).reshape(3, -1)

    def place(task: int) -> None:
        for kind, size, end in zip(sorted_[task][0], sizes[task], ends[:, task], strict=True):
            own[end - size : end] = kind[:size]

    run_tasks(place, range(len(tasks)))
    bounds, kind = np.append(0, ends[:, -1]), np.searchsorted(ends[:, -1], middle, "right")
    return cuts[0] + np.array([bounds[kind], middle, bounds[kind + 1]])


@kernel
def _three_ways(
    ids: np.ndarray, keys: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, ...]:
    """The ids whose keys are below, within and above a band, each in order; and how many."""
    kinds, below, within, above = np.empty((3, len(ids)), np.intp), 0, 0, 0
    for place in range(len(ids)):
        kinds[0, np.uintp(below)] = kinds[1, np.uintp(within)] = ids[place]
        kinds[2, np.uintp(above)] = ids[place]
        below, above = below + (keys[place] < low), above + (keys[place] > high)
        within = place + 1 - below - above
    return kinds, np.array([below, within, above])


@kernel(fastmath=("reassoc",))
def _keys(rows: np.ndarray, direction: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """How far along the direction these rows lie. Along an axis, that reads one column."""
    keys, first, last = np.empty(len(ids)), np.uintp(0), np.uintp(0)
    for k in range(len(direction)):
        if direction[k]:
            first, last = first if last else np.uintp(k), np.uintp(k + 1)
    for place in range(len(ids)):
        row, key = np.uintp(ids[place]), 0.0
        for column in range(first, last):
            key += rows[row, column] * direction[column]
        keys[place] = key
    return keys


@kernel
def _partition(
    rows: np.ndarray, directions: np.ndarray, cuts: np.ndarray, order: np.ndarray
) -> None:
    """Split each node at its middle cut along its direction, by Hoare's selection."""
    for node in range(len(directions)):
        own = order[cuts[2 * node] : cuts[2 * node + 2]]
        low, middle, high = 0, cuts[2 * node + 1] - cuts[2 * node], len(own) - 1
        keys = _keys(rows, directions[node], own)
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
                    keys[a], keys[b], own[a], own[b] = keys[b], keys[a], own[b], own[a]
                    i, j = i + 1, j - 1
            low, high = i if j < middle else low, j if middle < i else high


@kernel
def _bound(
    rows: np.ndarray, cuts: np.ndarray, low: np.ndarray, high: np.ndarray, first: int, last: int
) -> None:
    """Each leaf's box from its rows, and each other node's from its children."""
    leaves, width = len(cuts) - 1, rows.shape[1]
    for node in range(last - 1, first - 1, -1):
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
