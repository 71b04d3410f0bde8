"""A bounded divergence's largest value, which rounding must not carry a result past."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from infobench.kernels.compile import kernel

# The share by which rounding, in the rows' sums and in ours, can pass a maximum. Rows that pass
# it by more do not sum to 1, and keep their value. Each is well within its accuracy promise.
FOR_PAIRS, FOR_MATRICES, FOR_FLOAT32 = 4e-13, 5e-12, 1e-5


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
    if maximum < math.inf:
        cap_block(values[None], 0, 0, 1, len(values), 0, *limits(maximum, dtype, FOR_PAIRS))


@kernel
def cap_block(
    array: np.ndarray,
    top: int,
    first: int,
    height: int,
    width: int,
    skew: int,
    highest: float,
    reach: float,
) -> None:
    """Lower the values up to `reach` in array[top:, first:], from the column row + `skew` on."""
    low, high = array.dtype.type(highest), array.dtype.type(reach)
    for i in range(height):
        line, passes = array[top + i, first + max(i + skew, 0) : first + width], False
        for j in range(line.size):
            passes |= line[j] > low
        for j in range(line.size if passes else 0):
            line[j] = low if (line[j] > low) & (line[j] <= high) else line[j]
