"""What dense and sparse tiles share: the acceptance test, and the repair of what fails it."""

import math
from typing import NamedTuple

import numpy as np

from infobench.divergences.inputs import Rows
from infobench.divergences.record import Divergence
from infobench.divergences.sums import Link
from infobench.kernels.compile import kernel
from infobench.kernels.pointwise import PADDING, evaluate

# The accuracy promise for matrices, less the share kept for errors relative to the value.
_TOLERANCE = {np.dtype("f4"): 0.65e-4, np.dtype("f8"): 0.9e-10}


class Tile(NamedTuple):
    """The entries [rows, columns] of a matrix. Those with column < row + `lowest` are skipped."""

    rows: slice
    columns: slice
    lowest: int = -(1 << 62)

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


def settle(
    totals: np.ndarray,
    tile: Tile,
    scale: float,
    sides: tuple[np.ndarray, np.ndarray],
    link: Link | None,
) -> int:
    """Turn totals into values in place, with NaN for those that may miss the promise.

    Each side has three rows: offsets, thresholds and masses. Skipped entries become 0. Returns
    the number of NaNs.
    """
    handle = link.function.handle if link else 0
    return _settle(totals, *tile.shape, tile.skew, scale, *sides, handle)


@kernel
def _settle(
    totals: np.ndarray,
    height: int,
    width: int,
    skew: int,
    scale: float,
    left: np.ndarray,
    right: np.ndarray,
    link: int,
) -> int:
    masses = np.empty(width + PADDING)
    missing = 0
    for i in range(height):
        offset, threshold, mass = left[0, i], left[1, i], left[2, i]
        first, last = np.uintp(min(max(i + skew, 0), width)), np.uintp(width)
        for j in range(first):
            totals[i, j] = 0.0
        failed = 0
        for j in range(first, last):
            value = (offset + right[0, j]) + scale * totals[i, j]
            good = (value >= threshold + right[1, j]) & (value < math.inf)
            totals[i, j] = value if good else math.nan
            failed += not good
        if link:
            for j in range(first, last):
                masses[j] = mass + right[2, j]
            evaluate(link, totals[i, first:], masses[first:], masses[first:], np.intp(last - first))
            failed = 0
            for j in range(first, last):
                totals[i, j] = math.nan if math.isnan(totals[i, j]) else masses[j]
                failed += math.isnan(totals[i, j])
        missing += failed
    return missing


def unknown(tile: Tile) -> np.ndarray:
    """A tile with every entry still to be found."""
    values = np.full(tile.shape, math.nan)
    return np.triu(values, tile.skew) if tile.is_cut else values


def repair(values: np.ndarray, tile: Tile, divergence: Divergence, X: Rows, Y: Rows) -> None:
    """Replace each NaN by the stable evaluation."""
    i, j = _missing(values, *tile.shape)
    if len(i):
        exact = divergence.of_pairs(X, Y, i + tile.rows.start, j + tile.columns.start)
        values.reshape(-1)[i * values.shape[1] + j] = exact


@kernel
def _missing(values: np.ndarray, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    counts, total = np.empty(height, np.intp), 0
    for i in range(height):
        count = 0
        for j in range(width):
            count += math.isnan(values[i, j])
        counts[i], total = count, total + count
    rows, columns = np.empty(total + 1, np.intp), np.empty(total + 1, np.intp)
    found = np.uintp(0)
    for i in range(height):
        for j in range(width if counts[i] else 0):
            rows[found], columns[found] = i, j
            found += np.uintp(math.isnan(values[i, j]))
    return rows[:total], columns[:total]
