"""How far a map stretches and shrinks the divergences between rows."""

import math
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from infobench.divergences import catalogue
from infobench.divergences.record import Divergence
from infobench.kernels.compile import kernel
from infobench.rows.containers import aligned
from infobench.rows.inputs import as_rows
from infobench.tiles.tile import Tile
from infobench.tiles.walk import tile_source, walk

_BINS = 128
# Positive floats are ordered as their bit patterns are, so ratios are handled as integers.
_INFINITY = 0x7FF << 52


@dataclass(frozen=True)
class Distortion:
    """The ratios D(zᵢ, zⱼ)/D(xᵢ, xⱼ).

    Attributes
    ----------
    min_ratio, max_ratio : float
    min_pair, max_pair : (int, int)
        The first rows (i, j) at which they are reached.
    n_pairs : int
        Pairs measured; both orders count if either divergence is asymmetric.
    n_skipped : int
        Pairs with no ratio: repeated rows of X, and pairs at infinity in both X and Z.
    histogram : (counts, edges)
        As from `numpy.histogram`, with bins of nearly equal width in the ratio's logarithm.
        Ratios of 0 and infinity get a bin each.
    """

    min_ratio: float
    max_ratio: float
    min_pair: tuple[int, int]
    max_pair: tuple[int, int]
    n_pairs: int
    n_skipped: int
    histogram: tuple[np.ndarray, np.ndarray] = field(repr=False, compare=False)


def distortion(
    X: Any, Z: Any, divergence: str | Divergence, target: str | Divergence | None = None
) -> Distortion:
    """Compare the divergences between the rows of Z with those between the rows of X.

    Every pair is measured, tile by tile, so memory does not grow with the number of pairs.

    Parameters
    ----------
    X, Z : matrices with the same number of rows, dense or scipy.sparse
        The points and their images.
    divergence : str or Divergence
    target : str or Divergence, optional
        Measures Z, if not `divergence`.

    Examples
    --------
    >>> import infobench as ib
    >>> result = ib.distortion([[0], [1], [3]], [[0], [2], [3]], "euclidean")
    >>> result.min_ratio, result.max_ratio, result.max_pair
    (0.5, 2.0, (0, 1))
    """
    before = catalogue.divergence(divergence)
    after = before if target is None else catalogue.divergence(target)
    points, images = (
        as_rows(X, "X", True),
        as_rows(aligned(X, Z, ("X", "Z"), axes=(-2,)), "Z", True),
    )
    n = points.shape[0]
    if images.shape[0] != n:
        raise ValueError(f"X has {n} rows but Z has {images.shape[0]}; each row needs its image")
    if n < 2:
        raise ValueError(f"distortion needs at least 2 rows; X has {n}")
    before.domain.check_labels(X, "X")
    after.domain.check_labels(Z, "Z")
    before.check(points, "X")
    after.check(images, "Z")

    symmetric = before.symmetric and after.symmetric
    sources = [tile_source(before, points, points), tile_source(after, images, images)]
    parts = walk(sources, (n, n), _summarise, lowest=1 if symmetric else None)
    summary = reduce(_merged, parts)
    counts, edges = _histogram(summary)
    measured = int(counts.sum())
    if measured == 0:
        raise ValueError(
            "no pair has a ratio: the rows of X are all equal, or infinitely far apart"
        )
    (least, *least_at), (negated, *greatest_at) = summary.least, summary.negated_greatest
    low, high = _floats([least, -negated]).tolist()
    skipped = n * (n - 1) // (1 + symmetric) - measured
    pairs: Any = tuple(least_at), tuple(greatest_at)
    return Distortion(low, high, pairs[0], pairs[1], measured, skipped, (counts, edges))


class _Summary(NamedTuple):
    """Ratios by their bits. counts[k] is for those with bits >> shift equal to first + k."""

    least: tuple[int, int, int]
    negated_greatest: tuple[int, int, int]
    zeros: int
    infinities: int
    shift: int
    first: int
    counts: np.ndarray


def _summarise(tile: Tile, before: np.ndarray, after: np.ndarray) -> _Summary:
    ratios, (height, width) = after.view(np.int64), tile.shape
    low, high, zeros, infinities = _divide(before, after, ratios, height, width)
    shift = _shift_to_fit(low, high)
    counts = np.zeros(max((high >> shift) - (low >> shift) + 1, 0), np.int64)
    least = 0 if zeros else min(low, _INFINITY)
    greatest = _INFINITY if infinities else max(high, 0)
    places = _count(ratios, height, width, shift, low >> shift, counts, least, greatest)
    extremes = [
        (bits, tile.rows.start + place // width, tile.columns.start + place % width)
        if place >= 0
        else (2 * _INFINITY, 0, 0)
        for bits, place in zip((least, -greatest), places, strict=True)
    ]
    return _Summary(extremes[0], extremes[1], zeros, infinities, shift, low >> shift, counts)


def _shift_to_fit(low: int, high: int) -> int:
    shift = max(max(high - low, 0).bit_length() - _BINS.bit_length(), 0)
    while (high >> shift) - (low >> shift) >= _BINS:
        shift += 1
    return shift


def _merged(a: _Summary, b: _Summary) -> _Summary:
    """Bins nest, so two histograms add exactly once both are as coarse as their joint range."""
    filled = [part for part in (a, b) if len(part.counts)]
    bins = filled[0][-3:] if filled else a[-3:]
    if len(filled) == 2:
        starts = [(part.first + np.arange(len(part.counts))) << part.shift for part in filled]
        low, high = int(min(s[0] for s in starts)), int(max(s[-1] for s in starts))
        shift = max(a.shift, b.shift, _shift_to_fit(low, high))
        counts = np.zeros((high >> shift) - (low >> shift) + 1, np.int64)
        for part, start in zip(filled, starts, strict=True):
            np.add.at(counts, (start >> shift) - (low >> shift), part.counts)
        bins = (shift, low >> shift, counts)
    least, negated = min(a.least, b.least), min(a.negated_greatest, b.negated_greatest)
    return _Summary(least, negated, a.zeros + b.zeros, a.infinities + b.infinities, *bins)


def _histogram(summary: _Summary) -> tuple[np.ndarray, np.ndarray]:
    counts, edges = summary.counts, np.ones(1)
    if len(counts):
        edges = _floats((summary.first + np.arange(len(counts) + 1)) << summary.shift)
    if summary.zeros:
        counts, edges = np.append(summary.zeros, counts), np.append(0.0, edges)
    if summary.infinities:
        counts, edges = np.append(counts, summary.infinities), np.append(edges, math.inf)
    return counts, edges


def _floats(bits: Any) -> np.ndarray:
    return np.minimum(bits, _INFINITY).view(np.float64)


@kernel
def _divide(
    before: np.ndarray, after: np.ndarray, bits: np.ndarray, height: int, width: int
) -> tuple[int, int, int, int]:
    """Overwrite `after`, which `bits` views, with the ratios, or −1 where there is none.

    Returns the range of the ratios strictly between 0 and infinity, and the counts at those two.
    """
    low, high, zeros, infinities = _INFINITY, -1, 0, 0
    for i in range(height):
        for j in range(width):
            ratio = after[i, j] / before[i, j]
            after[i, j] = abs(ratio) if (before[i, j] > 0) & (ratio >= 0) else -1.0
        for j in range(width):
            value = bits[i, j]
            low = min(low, value if value > 0 else _INFINITY)
            high = max(high, value if (value > 0) & (value < _INFINITY) else -1)
            zeros += value == 0
            infinities += value == _INFINITY
    return low, high, zeros, infinities


@kernel
def _count(
    bits: np.ndarray,
    height: int,
    width: int,
    shift: int,
    first: int,
    counts: np.ndarray,
    least: int,
    greatest: int,
) -> tuple[int, int]:
    """Fill the histogram; returns where `least` and `greatest` first occur, or −1."""
    least_at = greatest_at = -1
    for i in range(height):
        extremes = False
        for j in range(width):
            extremes |= (bits[i, j] == least) | (bits[i, j] == greatest)
        for j in range(width if extremes else 0):
            if least_at < 0 and bits[i, j] == least:
                least_at = i * width + j
            if greatest_at < 0 and bits[i, j] == greatest:
                greatest_at = i * width + j
        for j in range(width):
            if 0 < bits[i, j] < _INFINITY:
                counts[np.uintp((bits[i, j] >> shift) - first)] += 1
    return least_at, greatest_at
