"""Rows as vectors whose inner product, with an offset for each, orders pairs as D does."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from infobench.divergences.forms import Form
from infobench.divergences.record import Divergence
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.microkernel import DEPTH
from infobench.kernels.routines import address_of, call_routine
from infobench.kernels.threads import run_tasks, shares, spans, thread_count
from infobench.rows.entries import column_means
from infobench.tiles.features import Spectrum, best_features
from infobench.tiles.operands import Packer

# Errors that grow like √value are split into this share of the value, and a constant.
_SHARE = 2.0**-20
_ENTRIES_PER_TASK, _STRETCH = 1 << 17, 8 * DEPTH
_FLOAT64 = np.dtype(np.float64)


class Lifted(NamedTuple):
    """Rows in float64. One whose offset is not finite is out of range, and tells nothing."""

    features: np.ndarray
    offsets: np.ndarray
    errors: np.ndarray
    # Their sum for a pair is what the link divides by; ½ if it divides by nothing.
    masses: np.ndarray


class Lifting(ABC):
    """For a left row a and a right row b, let

        v = a.offset + b.offset + scale · ⟨a.features, b.features⟩.

    Unless D(a‖b) is infinite, v lies within a.error + b.error of the sum behind D (before any
    link) times a number in `bracket`. Features have a relative error far below float32's.
    """

    divergence: Divergence
    mean: np.ndarray
    scale: float
    depth: int
    bracket: tuple[float, float]
    # What v may be off by besides, as a share of itself: the bracket's half width, or less.
    precision: float

    @property
    def is_exact(self) -> bool:
        """Whether v is D itself, to the promise, where the rows' errors are small enough."""
        return self.precision < 2e-11 and self.divergence.link is None

    @abstractmethod
    def lift(self, rows: np.ndarray, position: int) -> Lifted:
        """Dense, checked rows as the left (0) or right (1) argument."""

    def lift_all(self, rows: np.ndarray, position: int) -> Lifted:
        """The same for many rows, on all threads."""
        if len(rows) * self.depth <= _ENTRIES_PER_TASK * (1 if thread_count() > 1 else 32):
            return self.lift(rows, position)
        lifted = Lifted(np.empty((len(rows), self.depth)), *np.empty((3, len(rows))))

        def fill(span: slice) -> None:
            for whole, part in zip(lifted, self.lift(rows[span], position), strict=True):
                whole[span] = part

        run_tasks(fill, spans(len(rows), (_ENTRIES_PER_TASK // self.depth // 16 + 1) * 16))
        return lifted


class Products(NamedTuple):
    """The float64 filter: it tells apart what 16 bits cannot, for an inner product a pair."""

    lifting: Lifting
    queries: Lifted
    rows: Lifted

    def __call__(self, i: np.ndarray, j: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sums behind D(queries[i]‖rows[j]), if at no pole, and bounds on their errors."""
        (values, errors), lifting = np.empty((2, len(i))), self.lifting
        operands = *self.queries[:3], *self.rows[:3], lifting.scale, lifting.precision
        tasks = shares(len(i), least=(1 << 20) // lifting.depth, most=(1 << 28) // lifting.depth)
        run_tasks(lambda s: _products(operands, i[s], j[s], values[s], errors[s]), tasks)
        return values, errors


@kernel
def _products(
    operands: tuple[Any, ...], i: np.ndarray, j: np.ndarray, values: np.ndarray, errors: np.ndarray
) -> None:
    """Sum in runs of `DEPTH`, as a tile does: the rows' errors allow for that rounding."""
    left, left_offsets, left_errors, right, right_offsets, right_errors, scale, precision = operands
    depth = left.shape[1]
    # Long rows are read a stretch at a time, which stays in cache for all the pairs that share it.
    for first in range(0, depth, _STRETCH):
        for pair in range(len(i)):
            a, b, total = np.uintp(i[pair]), np.uintp(j[pair]), values[pair] if first else 0.0
            for start in range(first, min(first + _STRETCH, depth), DEPTH):
                total += _dot(left, right, a, b, start, min(start + DEPTH, depth))
            values[pair] = total
    for pair in range(len(i)):
        a, b = np.uintp(i[pair]), np.uintp(j[pair])
        value = left_offsets[a] + right_offsets[b] + scale * values[pair]
        values[pair] = value if abs(value) < math.inf else math.nan
        errors[pair] = left_errors[a] + right_errors[b] + precision * abs(value)


@kernel(fastmath=("reassoc", "contract"))
def _dot(left: np.ndarray, right: np.ndarray, a: int, b: int, start: int, stop: int) -> float:
    total = 0.0
    for k in range(np.uintp(start), np.uintp(stop)):
        total += left[a, k] * right[b, k]
    return total


def lifting_for(divergence: Divergence, rows: np.ndarray, waves: int = 3) -> Lifting | None:
    """The lifting around the mean of these dense rows; None if the divergence has none.

    A divergence that is only nearly a product takes `waves` features for each coordinate.
    """
    if divergence.centred is not None:  # a mean that overflows puts every row out of range
        return _ByForm(divergence, divergence.centred, column_means(rows))
    spectrum = (divergence.square or divergence).spectrum
    return None if spectrum is None else _ByWaves(divergence, spectrum, column_means(rows), waves)


def largest_sum(divergence: Divergence, value: float) -> float:
    """A bound on sum/mass for the pairs whose divergence is at most `value`."""
    if divergence.link is None or value == math.inf:
        return value
    low, high = 2.0**-1000, 2.0**1000
    for _ in range(3):
        totals = np.geomspace(low, high, 1024)
        beyond = divergence.link.function(totals, 1.0) > value * (1 + _SHARE)
        if not beyond.any():
            return math.inf
        first = int(beyond.argmax())
        low, high = totals[max(first - 1, 0)], totals[first]
    return float(high)


class _ByForm(Lifting):
    def __init__(self, divergence: Divergence, form: Form, mean: np.ndarray) -> None:
        self.divergence, self.mean, self.scale = divergence, mean, form.scale
        self.bracket = (1 - 2 * _SHARE, 1 + 2 * _SHARE)
        self.precision = 1e-11 if divergence.factor is None else 3 * _SHARE
        self._factor, self._reference = divergence.factor, mean
        if divergence.factor is not None:
            self._reference = np.zeros(divergence.factor.matrix.shape[1])
        width = len(self._reference)
        self.depth = width * len(form.sides[0].features)
        packers = (
            Packer(form, side, poles, 1, _FLOAT64, _FLOAT64, 1 / _SHARE)
            for side, poles in enumerate(divergence.poles)
        )
        self._packings = [(p.address, p.group, p.features, p.constants(width)) for p in packers]

    def lift(self, rows: np.ndarray, position: int) -> Lifted:
        link, more = self.divergence.link, None
        if self._factor is not None:
            rows, more = self._factor.images(rows, self.mean, 1 / _SHARE)
        rows = readonly(np.ascontiguousarray(rows, _FLOAT64))
        features, (offsets, thresholds, masses) = _lift(
            rows, self._reference, *self._packings[position]
        )
        if link is None or link.weight is None:
            masses = np.full(len(rows), 0.5)
        return Lifted(
            features, offsets, (thresholds if more is None else thresholds + more) * _SHARE, masses
        )


@kernel
def _lift(
    rows: np.ndarray, reference: np.ndarray, pack: int, group: int, each: int, constants: np.ndarray
) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """Run a packer with strips of one row: features, then offsets, thresholds and masses."""
    count, width = rows.shape
    tall = -(-count // group) * group
    features, terms = np.empty((tall, width * each)), np.zeros((3, tall))
    for start in range(0, width, DEPTH):
        source = (address_of(rows) + 8 * start, 8 * width, count)
        stretch = (address_of(reference) + 8 * start, min(DEPTH, width - start))
        packed = (address_of(features) + 8 * start * each, 8 * width * each)
        rest = (address_of(terms), 8 * tall, address_of(constants))
        call_routine(pack, (*source, *stretch, *packed, *rest))
    for row in range(count):
        terms[1, row] += constants[0]
        if not terms[1, row] < math.inf:
            terms[0, row] = math.nan
    return features[:count], (terms[0, :count], terms[1, :count], terms[2, :count])


class _ByWaves(Lifting):
    def __init__(
        self, divergence: Divergence, spectrum: Spectrum, mean: np.ndarray, count: int
    ) -> None:
        self.divergence, self.mean, self.scale = divergence, mean, -2.0
        self._features = best_features(spectrum, count)
        low, high = self._features.bracket
        self.bracket = (low - 2 * _SHARE, high + 2 * _SHARE)
        self.precision = 1 / self.bracket[0] - 1
        self._centre = self._features.embed(mean[None], np.float64)
        self.depth = self._centre.size

    def lift(self, rows: np.ndarray, position: int) -> Lifted:
        features = self._features.embed(rows, np.float64)
        features -= self._centre
        offsets = np.einsum("ij,ij->i", features, features)
        # A distribution's features are within 1e-13 of the true ones, and an error e in a
        # distance changes its square v by 2e√v.
        errors = offsets * ((self.depth + 4) * 2.0**-51) + 4e-26 / _SHARE
        return Lifted(features, offsets, errors, np.full(len(rows), 0.5))
