"""The VA-file of Zhang, Ooi, Parthasarathy and Tung: a byte for each lifted coordinate.

On the lifted rows (x, φ(x)) a query is linear, so its least value in a row's cell is a sum of
table entries. Rows are then evaluated while that bound leaves them a chance.
"""

import math
from functools import reduce
from typing import Any

import numpy as np

from infobench.divergences.record import Divergence
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.pointwise import PADDING, evaluate
from infobench.kernels.threads import run_tasks, shares, spans
from infobench.search.found import Found
from infobench.search.heaps import NOBODY, offer, sort_heaps
from infobench.search.lifting import lifting_for

_CELLS = 256
_ENTRIES_PER_STEP = 1 << 16


class VAFile:
    """For a divergence that is a plain sum of terms, and has a lifting."""

    def __init__(self, divergence: Divergence, rows: np.ndarray) -> None:
        lifting = lifting_for(divergence, rows)
        assert lifting is not None and divergence.term is not None
        self._lifting, self._term, self._rows = lifting, divergence.term, rows
        # Cells hold equal shares of the rows, since gradients have long tails.
        sample = np.sort(self._lifted(rows[:: len(rows) // 4096 + 1].copy(), 1), axis=0)
        edges = sample[np.arange(_CELLS) * len(sample) // _CELLS].T.copy()
        self._codes = np.empty((len(edges), len(rows)), np.uint8)

        def encode(span: slice) -> tuple[np.ndarray, np.ndarray]:
            low, high = np.full(edges.shape, math.inf), np.full(edges.shape, -math.inf)
            for part in spans(span.stop, _ENTRIES_PER_STEP // len(edges), span.start):
                _encode(self._lifted(rows[part], 1), edges, part.start, self._codes, low, high)
            return low, high

        tasks = shares(len(rows), 16 * _CELLS, max(2**24 / len(edges), 16 * _CELLS))
        lows, highs = zip(*run_tasks(encode, tasks), strict=True)
        self._low, self._high = reduce(np.minimum, lows), reduce(np.maximum, highs)

    @np.errstate(all="ignore")
    def _lifted(self, rows: np.ndarray, position: int) -> np.ndarray:
        """The features, then the lowest offset: −∞ for a row that is out of range."""
        features, offsets, errors, _ = self._lifting.lift(rows, position)
        lifted = np.column_stack([features, offsets - errors])
        lifted[~(abs(lifted).max(axis=1) < 1e100)] = [0.0] * features.shape[1] + [-math.inf]
        return lifted

    def search(self, queries: np.ndarray, k: int, limit: float, eps: float) -> Found:
        found, lifting = Found.empty(len(queries), k, limit), self._lifting
        cells = self._codes, self._low, self._high, lifting.scale, lifting.bracket[1] / (1 + eps)

        def answer(span: slice) -> None:
            block = readonly(queries[span])
            lifted = self._lifted(block, 0)
            _search(self._term.handle, block, lifted, self._rows, cells, found.part(span))

        each = self._codes.size
        run_tasks(answer, shares(len(queries), 2**19 / each, 2**26 / each))
        return found


@kernel
def _encode(
    lifted: np.ndarray,
    edges: np.ndarray,
    first: int,
    codes: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> None:
    """Find each entry's cell, and widen the cell's range to hold it."""
    for k in range(len(edges)):
        for row in range(len(lifted)):
            entry, cell, step = lifted[row, k], 0, _CELLS // 2
            while step:
                cell, step = cell + step * (edges[k, np.uintp(cell + step)] <= entry), step // 2
            codes[k, first + row] = cell
            low[k, cell], high[k, cell] = min(low[k, cell], entry), max(high[k, cell], entry)


@kernel
def _search(
    term: int,
    queries: np.ndarray,
    lifted: np.ndarray,
    rows: np.ndarray,
    cells: tuple[Any, ...],
    results: tuple[np.ndarray, ...],
) -> None:
    """Bound every row from its cells, then evaluate those that the bounds leave a chance."""
    (codes, low, high, scale, shrink), (values, ids, work, unsure) = cells, results
    (columns, n), k, width = codes.shape, values.shape[1], rows.shape[1]
    lowers, table, out = np.empty(n), np.empty(_CELLS), np.empty(width + PADDING)
    # The rows with the least bounds go first, in order; by then the limit is nearly final.
    size = min(4 * k + 32, n)
    least, firsts = np.empty((1, size)), np.empty((1, size), np.intp)
    for i in range(len(queries)):
        for j in range(n):
            lowers[j] = lifted[i, columns - 1]
        for column in range(columns):
            weight = scale * lifted[i, column] if column < columns - 1 else 1.0
            for cell in range(_CELLS):
                entry = min(weight * low[column, cell], weight * high[column, cell])
                table[cell] = entry - abs(entry) * (2.0**-40 + columns * 2.0**-52)  # for rounding
            for j in range(n):
                lowers[j] += table[codes[column, j]]
        for place in range(size):
            least[0, place], firsts[0, place] = math.inf, NOBODY
        for j in range(n):
            if lowers[j] <= least[0, 0]:
                offer(least, firsts, 0, size, lowers[j], j)
        sort_heaps(least, firsts)
        for place in range(size + n):
            j = firsts[0, place] if place < size else place - size
            if lowers[j] <= values[i, 0] * shrink:
                value, lowers[j] = evaluate(term, queries[i], rows[j], out, width), math.nan
                unsure[i] |= math.isnan(value)
                offer(values, ids, i, k, value, j)
                work[i, 0] += 1
        work[i, 1] = work[i, 0]
    sort_heaps(values, ids)
