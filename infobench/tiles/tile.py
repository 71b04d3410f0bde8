"""What dense and sparse tiles share: the acceptance test, and the repair of what fails it."""

import math
from typing import NamedTuple

import numpy as np

from infobench.divergences.inputs import Rows
from infobench.divergences.record import Divergence
from infobench.divergences.sums import Link
from infobench.kernels.compile import kernel
from infobench.kernels.pointwise import PADDING, evaluate
from infobench.kernels.products import NO_SKEW

# The accuracy promise for matrices, less the share kept for errors relative to the value.
_TOLERANCE = {np.dtype("f4"): 0.65e-4, np.dtype("f8"): 0.9e-10}


class Tile(NamedTuple):
    """The entries [rows, columns] of a matrix. Those with column < row + `lowest` are skipped."""

    rows: slice
    columns: slice
    lowest: int = NO_SKEW

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start

    @property
    def skew(self) -> int:
        """`lowest`, in the tile's own coordinates."""
        return self.lowest + self.rows.start - self.columns.start

    @property
    def is_cut(self) -> bool:
        return self.skew + self.shape[0] > 1


def margin(dtype: np.dtype, link: Link | None) -> float:
    """How many times its error bound a sum must be, to keep the promise for rows of this dtype."""
    return (link.amplification if link else 1.0) / _TOLERANCE[dtype]


class Window(NamedTuple):
    """Where a tile's values go: array[top:, first:], in a C-ordered float array.

    Kernels take it spread out, as `*window`. They leave skipped entries alone.
    """

    array: np.ndarray
    top: int
    first: int
    height: int
    width: int
    skew: int

    @property
    def view(self) -> np.ndarray:
        return self.array[self.top : self.top + self.height, self.first : self.first + self.width]


class Source:
    """Computes the tiles of D(X[i]‖Y[j]), for rows that are checked and `alike`."""

    tile_shape: tuple[int, int]
    # At most how much is kept between tiles for each row, on each side.
    bytes_per_row = 0

    def __init__(self, divergence: Divergence, X: Rows, Y: Rows) -> None:
        self._divergence, self._rows = divergence, (X, Y)

    def values(self, tile: Tile) -> np.ndarray:
        """The tile's values as a new float64 array, with 0 for skipped entries."""
        values = np.zeros(tile.shape) if tile.is_cut else np.empty(tile.shape)
        self.fill(tile, values, 0, 0)
        return values

    def fill(self, tile: Tile, array: np.ndarray, top: int, first: int) -> None:
        """Write the tile's values into a C-ordered array, from array[top, first] on."""
        window = Window(array, top, first, *tile.shape, tile.skew)
        if self._estimate(tile, window):
            i, j = _missing(*window)
            rows, columns = i + tile.rows.start, j + tile.columns.start
            exact = self._divergence.of_pairs(*self._rows, rows, columns)
            _put(array, top, first, i, j, exact)

    def forget(self, position: int) -> None:
        """Drop what is kept for the left (0) or right (1) rows."""

    def _estimate(self, tile: Tile, window: Window) -> bool:
        """Write fast values, and NaN where they may miss the promise; tell if there may be any."""
        raise NotImplementedError


def link_handle(link: Link | None) -> int:
    return link.function.handle if link else 0


@kernel
def settle(
    totals: np.ndarray,
    first_row: int,
    scale: float,
    left: np.ndarray,
    right: np.ndarray,
    link: int,
    keep_known: bool,
    array: np.ndarray,
    top: int,
    first: int,
    height: int,
    width: int,
    skew: int,
) -> int:
    """Turn the totals of the rows from `first_row` on into values; returns how many are NaN.

    Each side has three rows: offsets, thresholds and masses. A sum below its thresholds gives
    NaN. With `keep_known`, only the window's NaNs are replaced.
    """
    missing, end, linked = 0, np.uintp(width), np.empty(width + PADDING if link else 0)
    for i in range(first_row, min(first_row + len(totals), height)):
        offset, threshold, start = left[0, i], left[1, i], np.uintp(max(i + skew, 0))
        sums, out = totals[i - first_row], array[top + i, first:]
        if not (link or keep_known):  # the usual case, in one pass
            for j in range(start, end):
                value = _checked(offset + right[0, j] + scale * sums[j], threshold + right[1, j])
                out[j] = value
                missing += math.isnan(value)
            continue
        for j in range(start, end):
            sums[j] = _checked(offset + right[0, j] + scale * sums[j], threshold + right[1, j])
        if link and start < end:
            for j in range(start, end):
                linked[j] = left[2, i] + right[2, j]
            evaluate(link, sums[start:], linked[start:], linked[start:], np.intp(end - start))
            for j in range(start, end):
                sums[j] = math.nan if math.isnan(sums[j]) else linked[j]
        for j in range(start, end):
            known = out[j] if keep_known else math.nan
            out[j] = sums[j] if math.isnan(known) else known
            missing += math.isnan(out[j])
    return missing


@kernel
def _checked(value: float, threshold: float) -> float:
    return value if (value >= threshold) & (value < math.inf) else math.nan


@kernel
def mark_unknown(
    array: np.ndarray, top: int, first: int, height: int, width: int, skew: int
) -> None:
    for i in range(height):
        for j in range(max(i + skew, 0), width):
            array[top + i, np.uintp(first + j)] = math.nan


@kernel
def _missing(
    array: np.ndarray, top: int, first: int, height: int, width: int, skew: int
) -> tuple[np.ndarray, np.ndarray]:
    counts, total = np.empty(height, np.intp), 0
    for i in range(height):
        count = 0
        for j in range(max(i + skew, 0), width):
            count += math.isnan(array[top + i, np.uintp(first + j)])
        counts[i], total = count, total + count
    rows, columns = np.empty(total + 1, np.intp), np.empty(total + 1, np.intp)
    found = np.uintp(0)
    for i in range(height):
        for j in range(max(i + skew, 0), width if counts[i] else 0):
            rows[found], columns[found] = i, j
            found += np.uintp(math.isnan(array[top + i, np.uintp(first + j)]))
    return rows[:total], columns[:total]


@kernel
def _put(
    array: np.ndarray, top: int, first: int, i: np.ndarray, j: np.ndarray, values: np.ndarray
) -> None:
    for k in range(len(values)):
        array[top + i[k], first + j[k]] = values[k]
