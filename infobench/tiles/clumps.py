"""Tight clumps of rows, found among the pairs that a fast form left without a value."""

from typing import NamedTuple

import numpy as np

from infobench.kernels import costs
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.threads import run_tasks, shares
from infobench.tiles.pending import Pending, bit_count, bit_places

# In place of `bounds`: all rows together.
WHOLE = np.empty((0, 2), np.intp)
# So many rows of each side give a rough mean.
_ROUGH = 16
_ENTRIES_PER_TASK = 1 << 19


class Clumps(NamedTuple):
    """Clump k has rows[bounds[k, 0]:bounds[k + 1, 0]], and likewise columns."""

    rows: np.ndarray
    columns: np.ndarray
    bounds: np.ndarray
    # How many of the pairs within them lack a value.
    lacking: int


def clumps_among(pending: Pending, per_lacking: float, per_pair: float, per_row: float) -> Clumps:
    """Those that cost less to compute whole than their lacking pairs do one by one.

    A clump is the row that lacks most, its columns, and the rows that lack mostly those.
    """
    return Clumps(*_clumps(pending.bits, pending.counts.copy(), per_lacking, per_pair, per_row))


def means_of(
    X: np.ndarray, Y: np.ndarray, bounds: np.ndarray = WHOLE, rough: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Each clump's mean over both sides, and whether its rows are all equal.

    A `rough` one looks at a few of the rows only. If a mean overflows, forms give NaN.
    """
    most, width = _ROUGH if rough else len(X) + len(Y) + 1, X.shape[1]
    means, sides = np.zeros((max(len(bounds) - 1, 1), width)), (readonly(X), readonly(Y), bounds)
    if most * width < 2 * _ENTRIES_PER_TASK:
        return means, _means(*sides, most, 0, width, means)
    tasks = shares(width, _ENTRIES_PER_TASK / most + 64, unit=8)
    return means, np.all(
        run_tasks(lambda s: _means(*sides, most, s.start, s.stop, means), tasks), 0
    )


@kernel
def _clumps(
    bits: np.ndarray, counts: np.ndarray, per_lacking: float, per_pair: float, per_row: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """The fields of `Clumps`. It gives up after a few that were not worth it."""
    height, words = bits.shape
    # Clumps may share columns. The limit keeps their memory in proportion to the tile's.
    rows, columns = np.empty(height, np.intp), np.empty(4 * 64 * words, np.intp)
    bounds = np.zeros((height + 1, 2), np.intp)
    found = lacking = refusals = 0
    while refusals < 8:
        leader, (first, start) = 0, bounds[found]
        for i in range(height):
            leader = i if counts[i] > counts[leader] else leader
        size, last, covered = counts[leader], first, 0
        if size * height * per_lacking <= costs.CLUMP_START or start + size > len(columns):
            break
        for i in range(height):
            shared = 0
            for word in range(words if counts[i] else 0):
                shared += bit_count(bits[i, word] & bits[leader, word])
            if 2 * shared > counts[i] and 32 * shared > size:
                rows[last], counts[i], last, covered = i, 0, last + 1, covered + shared
        cost = (
            costs.CLUMP_START + (last - first) * size * per_pair + (last - first + size) * per_row
        )
        if cost < covered * per_lacking:
            bit_places(bits[leader], columns, start)
            bounds[found + 1, 0], bounds[found + 1, 1] = last, start + size
            found, lacking = found + 1, lacking + covered
        else:
            refusals += 1
    return rows[: bounds[found, 0]], columns[: bounds[found, 1]], bounds[: found + 1], lacking


@kernel
def _means(
    X: np.ndarray,
    Y: np.ndarray,
    bounds: np.ndarray,
    most: int,
    low: int,
    high: int,
    means: np.ndarray,
) -> np.ndarray:
    """`means_of` in the columns from `low` to `high`, from about `most` rows of each side."""
    equal = np.empty(len(means), np.bool_)
    for clump in range(len(means)):
        left, right, mean, same = X, Y, means[clump], True
        if len(bounds):
            left = X[bounds[clump, 0] : bounds[clump + 1, 0]]
            right = Y[bounds[clump, 1] : bounds[clump + 1, 1]]
        # Gaps from one of the rows keep the mean within their range, whatever the rounding.
        for start in range(low, high, 1024):
            first, last, taken = np.uintp(start), np.uintp(min(start + 1024, high)), 0
            for rows in (left, right):
                for i in range(0, len(rows), len(rows) // most + 1):
                    taken += 1
                    for k in range(first, last):
                        gap = np.float64(rows[np.uintp(i), k]) - np.float64(left[0, k])
                        mean[k] += gap
                        same &= gap == 0
            for k in range(first, last):
                mean[k] = left[0, k] + mean[k] / taken
        equal[clump] = same
    return equal
