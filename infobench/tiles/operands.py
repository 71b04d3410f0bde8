"""A block of rows, made ready for a fast form: packed features, offsets and thresholds."""

import math
from typing import NamedTuple

import numpy as np

from infobench.divergences.forms import Form, feature_limit
from infobench.divergences.record import Divergence
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.pointwise import BATCH, PADDING, evaluate
from infobench.kernels.products import PackedMatrix


class Operand(NamedTuple):
    packed: np.ndarray
    # Offsets, thresholds and masses, as `settle` takes them.
    terms: np.ndarray
    has_pole: bool


class Plan:
    """A form, bound to a precision, to the rows' mean and to the margin that values need."""

    def __init__(self, form: Form, dtype: np.dtype, mean: np.ndarray, margin: float) -> None:
        self.form, self.dtype, self._mean = form, dtype, mean
        centre = mean if form.factor is None else np.zeros(form.factor.shape[1])
        reference, self.parameter = form.reference(centre)
        # Narrow rows are evaluated several at a time.
        self._reference = np.tile(reference, max(BATCH // len(reference), 1))
        self._depth = depth = len(reference) * len(form.sides[0].features)
        # Besides the sum's own roundings, each feature and each step has one.
        rounding = form.product.summation_error(depth, dtype) + 3 * float(np.finfo(dtype).epsneg)
        self._per_offset = (rounding + form.offset_error + depth / BATCH * 2.0**-53) * margin
        self._floor = form.absolute_error(dtype, depth, rounding) / 2 * margin
        self._limit = feature_limit(dtype)
        if form.factor is not None:
            self._factor = PackedMatrix(form.factor)
            # Coordinate k enters a row's image with the weight sₖ = ‖factor[k]‖. The image errs
            # by about d units in the last place of ‖row·s‖, and an error e in it changes a
            # value v by 2e√v.
            squared_weights = np.einsum("ij,ij->i", form.factor, form.factor)
            self._per_square = 8 * (margin * len(mean) * 2.0**-53) ** 2 * squared_weights

    def operand(
        self, rows: np.ndarray, position: int, argument: int, poles: tuple[float, ...]
    ) -> Operand:
        """`rows` as the product's left or right `position` and as the form's `argument`."""
        form, terms = self.form, np.zeros((3, len(rows)))
        terms[1] = self._floor
        if form.factor is not None:
            with np.errstate(all="ignore"):
                centred = rows - self._mean
                terms[1] += np.einsum("ij,ij,j->i", centred, centred, self._per_square)
            rows = self._factor.after(centred)
        side, other = form.sides[argument], form.sides[1 - argument]
        weight = form.link.weight if form.link and form.link.weight is not None else 0.0
        packed = form.product.empty(len(rows), self._depth, self.dtype, position)
        has_pole = _fill(
            readonly(rows),
            self._reference,
            np.array([feature.handle for feature in side.features]),
            side.offset.handle if side.offset and not form.is_square else 0,
            other.offset.handle if other.offset and form.is_centred else 0,
            form.is_square,
            (*poles, math.nan, math.nan)[:2],
            (self._limit, self._per_offset, 1 - weight if argument else weight),
            packed,
            terms,
        )
        return Operand(packed, terms, has_pole)


def pole_masks(divergence: Divergence, rows: np.ndarray, position: int) -> np.ndarray:
    """Bit sets of left (0) or right (1) rows, such that a pair is infinite if its sets meet."""
    parts = [
        np.packbits(rows == pole if side == position else rows != pole, axis=1)
        for side, poles in enumerate(divergence.poles)
        for pole in poles
    ]
    spare = np.zeros((len(rows), -sum(part.shape[1] for part in parts) % 8), np.uint8)
    return np.hstack([*parts, spare]).view(np.uint64)


@kernel(fastmath=("reassoc",))
def _fill(
    rows: np.ndarray,
    reference: np.ndarray,
    features: np.ndarray,
    offset: int,
    opposite: int,
    is_square: bool,
    poles: tuple[float, float],
    constants: tuple[float, float, float],
    packed: np.ndarray,
    terms: np.ndarray,
) -> bool:
    """Pack the features, and add up each row's offset, threshold and mass in `terms`.

    `opposite` is the other side's offset if the form is centred. A row with a feature past
    the limit gets a NaN offset. Returns whether any entry is at a pole.
    """
    limit, per_offset, weight = constants
    (count, width), (panels, depth, lanes) = rows.shape, packed.shape
    entries, slots = rows.ravel(), packed.ravel()
    x, spare = np.empty(BATCH), np.empty(BATCH + PADDING)
    out, offsets = np.empty(BATCH + PADDING), np.zeros(BATCH + PADDING)
    centred, any_pole, together = opposite != 0, False, len(reference) // width
    if panels * lanes > count or depth > width * len(features):
        # Spare coordinates are equal on both sides, so they add nothing.
        for panel in range(panels):
            first = 0 if panel == panels - 1 else width * len(features)
            for k in range((panel * depth + first) * lanes, (panel + 1) * depth * lanes):
                slots[k] = 1.0
    # The rows of a panel take turns on each stretch of it, while that stretch is in cache.
    group, stretches = lanes * together, -(-width // BATCH)
    for turn in range(-(-count // group) * stretches):
        first_row, start = turn // stretches * group, turn % stretches * BATCH
        for top in range(first_row, min(first_row + group, count), together):
            height = min(together, count - top)
            length, c = min(BATCH, width - start), reference[start:]
            size, at_pole = length * height, False
            for k in range(size):
                x[k] = entries[np.uintp(top * width + start + k)]
                at_pole |= (x[k] == poles[0]) | (x[k] == poles[1])
            for row in range(height if weight else 0):
                terms[2, top + row] += weight * _sums(x, row * length, length)[0]
            if offset:
                evaluate(offset, x, c, offsets, size)
            if at_pole:
                any_pole = True
                evaluate(opposite, x, c, spare, size)
                for k in range(size):
                    if (x[k] == poles[0]) | (x[k] == poles[1]):
                        offsets[k], x[k] = -spare[k] if spare[k] < math.inf else 0.0, c[k]
            for index in range(len(features)):
                evaluate(features[index], x, c, out, size)
                in_range = True
                for k in range(size):
                    out[k] = 0.0 if centred & (x[k] == c[k]) else out[k]
                    in_range &= abs(out[k]) <= limit
                for k in range(size if is_square else 0):
                    offsets[k] = out[k] * out[k]
                for k in range(0 if in_range else size):
                    offsets[k] = offsets[k] if abs(out[k]) <= limit else math.nan
                for row in range(height):
                    panel, lane = divmod(top + row, lanes)
                    slot = (panel * depth + index * width + start) * lanes + lane
                    for k in range(length):
                        slots[np.uintp(slot + k * lanes)] = out[np.uintp(row * length + k)]
            for row in range(height if offset or is_square else 0):
                total, magnitude = _sums(offsets, row * length, length)
                terms[0, top + row] += total
                terms[1, top + row] += per_offset * magnitude
    return any_pole


@kernel(fastmath=("reassoc",))
def _sums(values: np.ndarray, start: int, count: int) -> tuple[float, float]:
    total = magnitude = 0.0
    for k in range(count):
        total += values[np.uintp(start + k)]
        magnitude += abs(values[np.uintp(start + k)])
    return total, magnitude
