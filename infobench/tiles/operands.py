"""A block of rows, made ready for a fast form: packed features, offsets and thresholds."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from infobench.divergences.forms import Form, feature_limit
from infobench.kernels.blas import matmul
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.pointwise import BATCH, PADDING, evaluate


class Operand(NamedTuple):
    packed: np.ndarray
    # Offsets, thresholds and masses, as `settle` takes them.
    terms: np.ndarray
    has_pole: bool


@dataclass(frozen=True, eq=False)
class Plan:
    """A form, bound to a precision, to the rows' mean and to the margin that values need."""

    form: Form
    dtype: np.dtype
    mean: np.ndarray
    margin: float
    reference: np.ndarray
    parameter: float

    @classmethod
    def of(cls, form: Form, dtype: np.dtype, mean: np.ndarray, margin: float) -> "Plan":
        centre = mean if form.factor is None else np.zeros(form.factor.shape[1])
        return cls(form, dtype, mean, margin, *form.reference(centre))

    def operand(
        self, rows: np.ndarray, position: int, argument: int, poles: tuple[float, ...]
    ) -> Operand:
        """`rows` as the product's left or right `position` and as the form's `argument`."""
        form, least = self.form, np.zeros(1)
        if form.factor is not None:
            rows, least = _transformed(rows, self.mean, form.factor, self.margin)
        side, other = form.sides[argument], form.sides[1 - argument]
        depth = rows.shape[1] * len(side.features)
        packed = form.product.empty(len(rows), depth, self.dtype, position)
        terms = np.empty((3, len(rows)))
        has_pole = _fill(
            readonly(rows),
            self.reference,
            np.array([feature.handle for feature in side.features]),
            side.offset.handle if side.offset else 0,
            other.offset.handle if other.offset and form.is_centred else 0,
            (*poles, math.nan, math.nan)[:2],
            feature_limit(self.dtype),
            packed,
            terms,
        )
        # Besides the sum's own roundings, each feature and each step has one.
        rounding = form.product.summation_error(depth, self.dtype) + 3 * _unit(self.dtype)
        absolute = form.absolute_error(self.dtype, depth, rounding)
        with np.errstate(over="ignore"):
            terms[1] *= (rounding + form.offset_error + depth / BATCH * 2.0**-53) * self.margin
            terms[1] += absolute / 2 * self.margin + least
        if form.link is not None and form.link.weight is not None:
            terms[2] *= 1 - form.link.weight if argument else form.link.weight
        return Operand(packed, terms, has_pole)


def _unit(dtype: np.dtype) -> float:
    return float(np.finfo(dtype).epsneg)


def _transformed(
    rows: np.ndarray, mean: np.ndarray, factor: np.ndarray, margin: float
) -> tuple[np.ndarray, np.ndarray]:
    """(rows − mean)·factor, and the value below which its rounding would matter."""
    with np.errstate(all="ignore"):
        centred = rows - mean
        # A coordinate errs by about √d units in the last place of ‖row‖·‖column‖, and an error
        # e in the image changes a value v by 2e√v.
        error_squared = len(factor) * 2.0**-106 * np.einsum("ij,ij->", factor, factor)
        least = 8 * margin**2 * error_squared * np.einsum("ij,ij->i", centred, centred)
        return matmul(centred, factor), least


@kernel(fastmath=("reassoc",))
def _fill(
    rows: np.ndarray,
    reference: np.ndarray,
    features: np.ndarray,
    offset: int,
    opposite: int,
    poles: tuple[float, float],
    limit: float,
    packed: np.ndarray,
    terms: np.ndarray,
) -> bool:
    """Pack the features, and sum each row's offsets, their sizes and its entries into `terms`.

    `opposite` is the other side's offset if the form is centred. A row with a feature past
    `limit` gets a NaN offset. Returns whether any entry is at a pole.
    """
    count, width = rows.shape
    panels, depth, lanes = packed.shape
    x, out, spare = np.empty(BATCH), np.empty(BATCH + PADDING), np.empty(BATCH + PADDING)
    centred, any_pole = opposite != 0, False
    for row in range(count):
        terms[0, row] = terms[1, row] = terms[2, row] = 0.0
    for panel in range(panels):
        for start in range(0, width, BATCH):
            size, c = min(BATCH, width - start), reference[start:]
            for lane in range(lanes):
                row = min(panel * lanes + lane, count - 1)  # spare lanes repeat the last row
                mass = total = magnitude = 0.0
                at_pole, in_range = False, True
                for k in range(size):
                    x[k] = rows[row, np.uintp(start + k)]
                    mass += x[k]
                    at_pole |= (x[k] == poles[0]) | (x[k] == poles[1])
                if offset:
                    evaluate(offset, x, c, out, size)
                    if at_pole:
                        evaluate(opposite, x, c, spare, size)
                        for k in range(size):
                            if (x[k] == poles[0]) | (x[k] == poles[1]):
                                out[k], x[k] = -spare[k] if spare[k] < math.inf else 0.0, c[k]
                    for k in range(size):
                        total += out[k]
                        magnitude += abs(out[k])
                for index in range(len(features)):
                    evaluate(features[index], x, c, out, size)
                    for k in range(size):
                        out[k] = 0.0 if centred & (x[k] == c[k]) else out[k]
                        in_range &= abs(out[k]) <= limit
                    for k in range(size):
                        packed[panel, np.uintp(index * width + start + k), lane] = out[k]
                if row == panel * lanes + lane:
                    terms[0, row] += total if in_range else math.nan
                    terms[1, row] += magnitude
                    terms[2, row] += mass
                any_pole |= at_pole
        for k in range(width * len(features), depth):
            for lane in range(lanes):
                packed[panel, k, lane] = 1.0  # equal on both sides, so it adds nothing
    return any_pole
