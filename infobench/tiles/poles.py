"""Which pairs of dense rows are infinitely far apart, from bit sets of their entries."""

import math
from typing import Any

import numpy as np

from infobench.divergences.record import Divergence
from infobench.kernels.compile import kernel
from infobench.tiles.window import Window


def pole_masks(divergence: Divergence, rows: np.ndarray, position: int) -> np.ndarray:
    """Bit sets of left (0) or right (1) rows, such that a pair is infinite if its sets meet."""
    parts = [
        np.packbits(rows == pole if side == position else rows != pole, axis=1)
        for side, poles in enumerate(divergence.poles)
        for pole in poles
    ]
    spare = np.zeros((len(rows), -sum(part.shape[1] for part in parts) % 8), np.uint8)
    return np.hstack([*parts, spare]).view(np.uint64)


def mark_infinite(divergence: Divergence, X: np.ndarray, Y: np.ndarray, window: Window) -> None:
    _mark(pole_masks(divergence, X, 0), pole_masks(divergence, Y, 1).T.copy(), *window)


@kernel
def _mark(left: np.ndarray, right: np.ndarray, *window: Any) -> None:
    """`right` has a row for each word, so that a vector holds one word of many rows."""
    array, top, first, height, width, skew = window
    for i in range(height):
        out = array[top + i, first:]
        for word in range(left.shape[1]):
            own, finite = left[i, word], not left[i, word]
            for j in range(np.uintp(max(i + skew, 0)), np.uintp(width if own else 0)):
                out[j] = math.inf if own & right[word, j] else out[j]
                finite |= out[j] != math.inf
            if not finite:
                break
