"""Real distributions, from the digits and the two photographs that scikit-learn ships."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
lazy from sklearn.datasets import load_digits, load_sample_images

from infobench.kernels.arguments import whole_number
from infobench.kernels.random import Seed, generator

_COLOR_BITS = 24


def digits(*, return_labels: bool = False) -> Any:
    """The 1,797 handwritten digits of Alpaydin and Kaynak, as shares of ink in 8 × 8 cells.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.datasets.digits().shape
    (1797, 64)
    """
    ink, labels = _digits()
    rows = ink / ink.sum(axis=1, keepdims=True)
    return (rows, labels.copy()) if return_labels else rows


def color_histograms(
    n: int = 1000, d: int = 512, side: int = 48, random_state: Seed = None
) -> np.ndarray:
    """Colour histograms of `n` different square windows on two photographs.

    Parameters
    ----------
    d : int
        Bins, each an equal share of the RGB cube. 8, 64, 512 or 4096 gives the usual grid.
    side : int
        A window's side, in pixels.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.datasets.color_histograms(5, 64, random_state=0).shape
    (5, 64)
    """
    n, d, side = whole_number(n, "n"), whole_number(d, "d"), whole_number(side, "side")
    bins = _color_codes() * d >> _COLOR_BITS
    windows = _windows(bins, n, side, random_state)
    rows = np.empty((n, d))
    for row, window in zip(rows, windows, strict=True):
        row[:] = np.bincount(window.ravel(), minlength=d) / side**2
    return rows


def photo_patches(n: int = 1000, d: int = 3072, random_state: Seed = None) -> np.ndarray:
    """Shares of light among the pixels and channels of `n` different windows on two photographs.

    A window is the smallest square that holds `d` values. Levels count from 1 to 256, so rows
    are dense, and `d` can reach several hundred thousand.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.datasets.photo_patches(5, 1000, random_state=0).shape
    (5, 1000)
    """
    n, d = whole_number(n, "n"), whole_number(d, "d")
    windows = _windows(_photos(), n, math.ceil(math.sqrt(d / 3)), random_state)
    rows = np.empty((n, d))
    for row, window in zip(rows, windows, strict=True):
        row[:] = window.ravel()[:d]
    rows += 1
    rows /= rows.sum(axis=1, keepdims=True)
    return rows


def _windows(images: np.ndarray, n: int, side: int, random_state: Seed) -> Iterator[np.ndarray]:
    count, height, width = images.shape[:3]
    places = (count, max(height - side + 1, 0), max(width - side + 1, 0))
    if n > math.prod(places):
        raise ValueError(
            f"the photographs have {math.prod(places)} windows of {side} × {side} pixels, "
            f"fewer than n={n}"
        )
    chosen = generator(random_state, "windows").choice(math.prod(places), n, replace=False)
    corners = zip(*np.unravel_index(chosen, places), strict=True)
    return (images[image, top : top + side, left : left + side] for image, top, left in corners)


@cache
def _digits() -> tuple[np.ndarray, np.ndarray]:
    return load_digits(return_X_y=True)


@cache
def _photos() -> np.ndarray:
    return np.stack(load_sample_images().images)


@cache
def _color_codes() -> np.ndarray:
    """Each pixel's red, green and blue bits, interleaved, so that a run of codes is compact."""
    levels = np.arange(256)
    spread = np.sum([(levels >> bit & 1) << 3 * bit for bit in range(8)], axis=0)
    return spread[_photos()] @ np.array([4, 2, 1])
