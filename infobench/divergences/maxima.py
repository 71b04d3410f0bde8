"""A bounded divergence's largest value, which rounding must not carry a result past."""

from functools import lru_cache
from typing import Any

import numpy as np

from infobench.kernels.compile import kernel, readonly
from infobench.rows.inputs import Rows

# The share by which rounding, in the rows' sums and in ours, can pass a maximum. Rows that pass
# it by more do not sum to 1, and keep their value. Each is well within its accuracy promise.
FOR_PAIRS, FOR_MATRICES, FOR_FLOAT32 = 4e-13, 5e-12, 1e-5
SURELY_BELOW = 1 - 1e-6  # this share of a maximum is below it, even when rounded to float32
# A row with no entry below this overlaps any other by more than a matrix's error.
_SURE_OVERLAP = {4: 2e-4, 8: 1e-9}


@lru_cache(maxsize=256)
def limits(maximum: float, dtype: Any, share: float) -> tuple[float, float]:
    """The largest number of this dtype that is at most `maximum`, and the last one to lower."""
    if dtype == np.float64:
        return maximum, maximum * (1 + share)
    nearest = np.float32(maximum)
    below = nearest if float(nearest) <= maximum else np.nextafter(nearest, 0)
    return float(below), maximum * (1 + FOR_FLOAT32)


def cap(values: np.ndarray, maximum: float, dtype: Any) -> None:
    """Lower in place the values of pairs, from rows of this dtype, that rounding has raised."""
    if np.count_nonzero(values > maximum * SURELY_BELOW):
        window = values[None], 0, 0, 1, len(values), 0
        _cap_block(*window, _no_rows(dtype), 0.0, *limits(maximum, dtype, FOR_PAIRS))


def cap_tile(window: tuple[Any, ...], maximum: float, X: Rows, span: slice) -> None:
    """The same for the `Window` of a matrix that holds this span of the rows X."""
    is_short = type(X) is np.ndarray and X.shape[1] < window[4]
    rows, overlap = X[span] if is_short else _no_rows(X.dtype), _SURE_OVERLAP[X.dtype.itemsize]
    _cap_block(*window, rows, overlap, *limits(maximum, X.dtype, FOR_MATRICES))


@lru_cache(maxsize=2)
def _no_rows(dtype: Any) -> np.ndarray:
    return readonly(np.empty((0, 0), dtype))


@kernel
def _cap_block(
    array: np.ndarray,
    top: int,
    first: int,
    height: int,
    width: int,
    skew: int,
    rows: np.ndarray,
    overlap: float,
    highest: float,
    reach: float,
) -> None:
    """Lower the values up to `reach`. Short `rows`, if given, tell which lines can have any."""
    low, high = array.dtype.type(highest), array.dtype.type(reach)
    for i in range(height):
        may_be_apart = len(rows) == 0
        for k in range(rows.shape[1]):
            may_be_apart |= rows[i, k] < overlap
        if not may_be_apart:
            continue
        line, passes = array[top + i, first + max(i + skew, 0) : first + width], False
        for j in range(line.size):
            passes |= line[j] > low
        for j in range(line.size if passes else 0):
            line[j] = low if (line[j] > low) & (line[j] <= high) else line[j]
