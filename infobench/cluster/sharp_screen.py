"""A second screen, in float64, for the pairs that 16 bits cannot tell apart.

Those are many within tight clusters and under heavy tails. With the rows lifted once, a pair
costs an inner product instead of the stable term.
"""

import math

import numpy as np

from infobench.kernels.compile import kernel, readonly
from infobench.kernels.threads import run_tasks, spans
from infobench.tiles.lifting import Lifting

_ENTRIES_PER_TASK = 1 << 17


class SharpScreen:
    """For pairs (rows[i], centres[j]) that are at no pole."""

    def __init__(self, lifting: Lifting, rows: np.ndarray) -> None:
        self._lifting, count = lifting, len(rows)
        self._rows = np.empty((count, lifting.depth)), np.empty(count), np.empty(count)

        def fill(span: slice) -> None:
            for kept, part in zip(self._rows, lifting.lift(rows[span], 1), strict=False):
                kept[span] = part

        run_tasks(fill, spans(count, _ENTRIES_PER_TASK // lifting.depth))

    def bounds(
        self, centres: np.ndarray, i: np.ndarray, j: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's value lies between these two. Pairs come fastest in the order of i."""
        lifting, lower, upper = self._lifting, np.empty(len(i)), np.empty(len(i))
        operands = *self._rows, *map(readonly, lifting.lift(centres, 0)[:3])

        def fill(s: slice) -> None:
            _bounds(*operands, lifting.scale, *lifting.bracket, i[s], j[s], lower[s], upper[s])

        run_tasks(fill, spans(len(i), 16 * _ENTRIES_PER_TASK // (lifting.depth + 16)))
        return lower, upper


@kernel(fastmath=("reassoc", "contract"))
def _bounds(
    rows: np.ndarray,
    row_offsets: np.ndarray,
    row_errors: np.ndarray,
    centres: np.ndarray,
    centre_offsets: np.ndarray,
    centre_errors: np.ndarray,
    scale: float,
    low: float,
    high: float,
    i: np.ndarray,
    j: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
) -> None:
    depth = rows.shape[1]
    for pair in range(len(i)):
        a, b, total, size = np.uintp(i[pair]), np.uintp(j[pair]), 0.0, 0.0
        for k in range(depth):
            product = rows[a, k] * centres[b, k]
            total, size = total + product, size + abs(product)
        value = row_offsets[a] + centre_offsets[b] + scale * total
        # The sum is in any order, so its own rounding is counted here.
        error = row_errors[a] + centre_errors[b] + abs(scale) * size * (depth + 4) * 2.0**-52
        is_known = abs(value) + error < math.inf
        lower[pair] = (value - error) / high if is_known else -math.inf
        upper[pair] = (value + error) / low if is_known else math.inf
