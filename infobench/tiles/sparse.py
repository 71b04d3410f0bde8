"""Tiles of a divergence matrix between sparse rows, by walking an inverted index.

Σ t(p, q) is Σ t(p, 0) + Σ t(0, q), corrected at the coordinates that both rows have.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from infobench.divergences.record import Divergence
from infobench.divergences.sums import LARGEST_WEIGHT, TermSum
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.pointwise import BATCH, PADDING, evaluate
from infobench.kernels.threads import run_tasks, thread_count
from infobench.rows.inputs import Rows, row_spans, row_sums
from infobench.tiles.pending import Pending
from infobench.tiles.tile import Source, Tile, link_handle, margin
from infobench.tiles.window import Window, deliver

_TILE_WIDTH, _TILE_AREA, _TERMS_PER_TILE = 3072, 48 * 3072, 1 << 23


class InvertedRows:
    """The right rows by column. It can serve any number of left ones."""

    def __init__(self, divergence: Divergence, Y: Rows) -> None:
        assert divergence.sparse_sum is not None
        alone, self.terms, self.poles = _alone(
            Y, divergence.sparse_sum.reversed, 0 in divergence.poles[0]
        )
        # Columns are renumbered if there are more of them than entries.
        self._used = np.unique(Y.indices) if Y.shape[1] > Y.nnz else None
        width = Y.shape[1] if self._used is None else len(self._used) + 1
        bounds, columns, values = _settled(Y.indptr, self.columns_of(Y), Y.data)
        starts, rows, entries = (
            np.zeros(width + 1, np.intp),
            np.empty(Y.nnz, np.intp),
            np.empty((2, Y.nnz)),
        )
        # Each task takes a range of the columns, with about as many entries as the others have.
        sample, count = np.sort(columns[:: Y.nnz // 1024 + 1]), min(thread_count(), Y.nnz >> 16)
        cuts = list(
            pairwise([0, *(sample[k * len(sample) // count] for k in range(1, count)), width])
        )
        run_tasks(lambda cut: _count_columns(bounds, columns, *cut, starts[1:]), cuts)
        np.cumsum(starts, out=starts)
        given, inverted = (bounds, columns, values, alone), (starts, rows, *entries)
        run_tasks(lambda cut: _invert(given, *cut, inverted), cuts)
        self.arrays = tuple(map(readonly, inverted))

    def columns_of(self, rows: Rows) -> np.ndarray:
        """Each entry's column here. Those that no right row has share an empty one."""
        if self._used is None:
            return rows.indices
        places = np.searchsorted(self._used, rows.indices)
        is_used = np.searchsorted(self._used, rows.indices, side="right") > places
        return np.where(is_used, places, len(self._used))


class SparseTiles(Source):
    """For a divergence that has a term."""

    def __init__(
        self, divergence: Divergence, X: Rows, Y: Rows, inverted: InvertedRows | None = None
    ) -> None:
        assert divergence.sparse_sum is not None
        super().__init__(divergence, X, Y)
        self._sum = divergence.sparse_sum
        x_alone, self._left, self._left_poles = _alone(X, self._sum, 0 in divergence.poles[1])
        self._right = inverted = inverted or InvertedRows(divergence, Y)
        x_columns, bounds = inverted.columns_of(X), inverted.arrays[0]
        self._x = *_settled(X.indptr, x_columns, X.data), x_alone
        step = X.nnz // 4096 | 1
        met = (bounds[x_columns[::step] + 1] - bounds[x_columns[::step]]).sum() * step
        shared = met / (X.shape[0] * Y.shape[0])
        area = max(min(_TILE_AREA, int(_TERMS_PER_TILE / max(shared, 1))), 1)
        tile_width = min(_TILE_WIDTH, Y.shape[0], area)
        self.tile_shape = max(area // tile_width, 1), tile_width

    def _estimate(self, tile: Tile, window: Window) -> Pending | None:
        rows, columns = tile.rows, tile.columns
        totals = np.zeros(tile.shape)
        poles = self._left_poles[rows], self._right.poles[columns]
        # For each pair, how many infinite terms against zero the other row has not cancelled.
        unmatched = np.add.outer(*poles) if any(map(np.any, poles)) else np.empty((0, 0), np.int32)
        place = rows.start, columns.start, tile.skew
        _correct(self._sum.term.handle, self._x, self._right.arrays, *place, totals, unmatched)
        sides = self._left[:, rows].copy(), self._right.terms[:, columns].copy()
        unknown = _settle(totals, *sides, link_handle(self._sum.link), *window)
        if unmatched.size:
            infinite = np.triu(unmatched > 0, tile.skew) if tile.is_cut else unmatched > 0
            np.copyto(window.view, math.inf, where=infinite)
        return Pending(window) if unknown else None


def _alone(rows: Rows, total: TermSum, zero_is_pole: bool) -> tuple[np.ndarray, ...]:
    """Each entry's term against zero, the rows' terms for `_settle`, and their infinite counts."""
    weight, needed = total.link and total.link.weight, margin(rows.dtype, total.link)
    alone, terms, poles = (
        np.empty(rows.nnz),
        np.zeros((3, rows.shape[0])),
        np.empty(rows.shape[0], np.int32),
    )

    @np.errstate(over="ignore")
    def fill(span: slice) -> None:
        stored = slice(rows.indptr[span.start], rows.indptr[span.stop])
        bounds = rows.indptr[span.start : span.stop + 1] - stored.start
        own = alone[stored] = total.term(rows.data[stored])
        infinite = np.isinf(own) & zero_is_pole  # a mere overflow is left to repair
        poles[span] = row_sums(infinite, bounds, np.int32)
        terms[0, span] = row_sums(np.where(infinite, 0.0, own), bounds)
        # The same floats are added and taken away again, so only the sums' roundings are left.
        terms[1, span] = terms[0, span] * ((2 * np.diff(bounds) + 8) * 2.0**-53 * needed)
        if weight:
            terms[2, span] = weight * row_sums(rows.data[stored], bounds)

    run_tasks(fill, row_spans(rows.indptr, 1 << 15))
    if weight and abs(weight) > LARGEST_WEIGHT:
        terms[1] = math.inf
    return readonly(alone), terms, poles


def _settled(*arrays: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(readonly(np.ascontiguousarray(array)) for array in arrays)


@kernel
def _count_columns(
    bounds: np.ndarray, columns: np.ndarray, low: int, high: int, counts: np.ndarray
) -> None:
    """Count the entries in each column from `low` to below `high`."""
    for row in range(len(bounds) - 1):
        for at in range(*_within(columns, bounds[row], bounds[row + 1], low, high)):
            counts[np.uintp(columns[np.uintp(at)])] += 1


@kernel
def _invert(
    given: tuple[np.ndarray, ...], low: int, high: int, inverted: tuple[np.ndarray, ...]
) -> None:
    """List those columns' entries by column, and within one by row."""
    (bounds, columns, values, alone), (starts, rows, values_out, alone_out) = given, inverted
    filled = starts[low:high].copy()
    for row in range(len(bounds) - 1):
        for at in range(*_within(columns, bounds[row], bounds[row + 1], low, high)):
            column = np.uintp(columns[np.uintp(at)] - low)
            place, filled[column] = np.uintp(filled[column]), filled[column] + 1
            rows[place], values_out[place], alone_out[place] = row, values[at], alone[at]


@kernel
def _within(ordered: np.ndarray, start: int, stop: int, low: int, high: int) -> tuple[Any, Any]:
    """The part of ordered[start:stop] from `low` to below `high`. Counting beats branching."""
    first = last = np.intp(start)
    for at in range(np.uintp(start), np.uintp(stop)):
        first, last = first + (ordered[at] < low), last + (ordered[at] < high)
    return first, last


@kernel
def _settle(
    totals: np.ndarray, left: np.ndarray, right: np.ndarray, link: int, *window: Any
) -> bool:
    """Turn totals into values, or NaN below their thresholds; tell if there is a NaN.

    Each side has three rows: offsets, thresholds and masses.
    """
    height, width, skew = window[3:]
    lacks, spare, masses = 0, np.empty(width + PADDING), (left[2], right[2])
    for i in range(min(height, width - skew)):
        start, offset, threshold, sums = max(i + skew, 0), left[0, i], left[1, i], totals[i]
        for j in range(np.uintp(start), np.uintp(width)):
            value = offset + right[0, j] + sums[j]
            sums[j] = value if (value >= threshold + right[1, j]) & (value < math.inf) else math.nan
        lacks |= deliver(
            sums[start:], width - start, (i, i + 1, start, width), link, masses, spare, window
        )
    return lacks != 0


@kernel
def _first_at_least(ordered: np.ndarray, low: int, high: int, value: int) -> int:
    while low < high and ordered[low] < value:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return low


@kernel
def _correct(
    term: int,
    left: tuple[np.ndarray, ...],
    inverted: tuple[np.ndarray, ...],
    top: int,
    first: int,
    skew: int,
    totals: np.ndarray,
    unmatched: np.ndarray,
) -> None:
    """Add t(p, q) − t(p, 0) − t(0, q) for each coordinate that a pair shares."""
    (x_bounds, x_columns, x, x_alone), (y_bounds, y_rows, y, y_alone) = left, inverted
    height, width = totals.shape
    p, q, alone = np.empty(BATCH + PADDING), np.empty(BATCH), np.empty(BATCH)
    targets, has_poles = np.empty(BATCH, np.uintp), unmatched.size > 0
    flat, filled = totals.ravel(), 0
    for i in range(height):
        lowest = first + max(i + skew, 0)
        for entry in range(x_bounds[top + i], x_bounds[top + i + 1]):
            column = x_columns[entry]
            end = y_bounds[column + 1]
            own, own_pole = x_alone[entry], math.isinf(x_alone[entry])
            for at in range(_first_at_least(y_rows, y_bounds[column], end, lowest), end):
                j, other = y_rows[np.uintp(at)] - first, y_alone[np.uintp(at)]
                if j >= width:
                    break
                slot = np.uintp(filled)
                p[slot], q[slot], targets[slot] = x[entry], y[np.uintp(at)], i * width + j
                alone[slot] = own + other
                if has_poles:
                    other_pole = math.isinf(other)
                    unmatched[i, np.uintp(j)] -= np.int32(own_pole) + np.int32(other_pole)
                    alone[slot] = (0.0 if own_pole else own) + (0.0 if other_pole else other)
                filled += 1
                if filled == BATCH:
                    _scatter(term, p, q, alone, targets, filled, flat)
                    filled = 0
    _scatter(term, p, q, alone, targets, filled, flat)


@kernel
def _scatter(
    term: int,
    p: np.ndarray,
    q: np.ndarray,
    alone: np.ndarray,
    targets: np.ndarray,
    count: int,
    totals: np.ndarray,
) -> None:
    """Evaluate a batch of shared coordinates, and add each correction to its pair's total."""
    evaluate(term, p, q, p, count)
    for k in range(count):
        totals[targets[k]] += p[k] - alone[k]
