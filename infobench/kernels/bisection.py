"""Bisection over the floats' bit patterns, which ends in 64 steps at any scale."""

from collections.abc import Callable

import numpy as np


def bisect(
    holds: Callable[[np.ndarray], np.ndarray], start: np.ndarray, stop: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Entry by entry, the neighbouring floats between which `holds` turns from true to false.

    It is taken to be true at `start` and false at `stop`, which may lie on either side.
    """
    near, far = (_ordered(np.array(end, np.float64).view(np.int64)) for end in (start, stop))
    for _ in range(64):
        middle = (near >> 1) + (far >> 1) + (near & far & 1)
        true = holds(_floats(middle))
        near, far = np.where(true, middle, near), np.where(true, far, middle)
    return _floats(near), _floats(far)


def _floats(ranks: np.ndarray) -> np.ndarray:
    """Never −0, at which 1/x would jump to the other infinity."""
    return np.asarray(_ordered(ranks).view(np.float64) + 0.0)


def _ordered(bits: np.ndarray) -> np.ndarray:
    """Between a float's bits and an integer that sorts as the floats do; its own inverse."""
    return np.asarray(bits ^ ((bits >> 63) & np.iinfo(np.int64).max))
