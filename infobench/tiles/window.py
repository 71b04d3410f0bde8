"""Where a tile's values go, and their last step on the way there."""

import math
from typing import Any, NamedTuple

import numpy as np

from infobench.kernels.compile import kernel
from infobench.kernels.pointwise import evaluate

# The skew at which no entry is skipped.
NO_SKEW = -(1 << 62)


class Window(NamedTuple):
    """array[top:, first:], in a C-ordered float array.

    Kernels take it spread out, as `*window`. They leave alone the skipped entries, whose column
    in the window is below their row plus `skew`.
    """

    array: np.ndarray
    top: int
    first: int
    height: int
    width: int
    skew: int

    def part(self, rows: slice, columns: slice) -> Window:
        (i, bottom), (j, last) = (rows.start, rows.stop), (columns.start, columns.stop)
        return Window(
            self.array, self.top + i, self.first + j, bottom - i, last - j, self.skew + i - j
        )

    @property
    def view(self) -> np.ndarray:
        return self.array[self.top : self.top + self.height, self.first : self.first + self.width]


@kernel
def deliver(
    sums: np.ndarray,
    pitch: int,
    part: tuple[int, int, int, int],
    link: int,
    masses: tuple[np.ndarray, np.ndarray],
    spare: np.ndarray,
    window: tuple[Any, ...],
) -> int:
    """Write checked sums into the window, through the link if any; returns 1 if a value is NaN.

    They are for the `part` (top, bottom, left, right) of it, and their rows are `pitch` apart.
    `spare` is as long as they are, and `PADDING` more.
    """
    (array, top, first, _, _, skew), (low, high, left, right) = window, part
    count, lacks = right - left, False
    if link:
        for i in range(low, high):
            own, line = masses[0][i], (i - low) * pitch
            for j in range(count):
                spare[np.uintp(line + j)] = own + masses[1][np.uintp(left + j)]
            for j in range(count, pitch):
                spare[np.uintp(line + j)] = 1.0
        evaluate(link, sums, spare, spare, (high - low - 1) * pitch + count)
    values = spare if link else sums
    for i in range(low, high):
        start, row, corner = np.uintp((i - low) * pitch), np.uintp(top + i), np.uintp(first + left)
        for j in range(np.uintp(max(i + skew - left, 0)), np.uintp(count)):
            value = math.nan if math.isnan(sums[start + j]) else values[start + j]
            array[row, corner + j] = value
            lacks |= math.isnan(value)
    return int(lacks)
