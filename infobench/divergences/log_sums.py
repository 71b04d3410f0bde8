"""Rényi orders above 1 in logarithms, since Σ pʳq¹⁻ʳ is soon beyond the float range."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from infobench.divergences.forms import Form, Side
from infobench.divergences.sums import Link, mixture, segments
from infobench.kernels.compile import kernel
from infobench.kernels.elementary import decay, log, log1p, log_ratio
from infobench.kernels.lanes import Lanes, fma, maximum, rarely, where
from infobench.kernels.microkernel import Product
from infobench.kernels.pointwise import BATCH, PADDING, Pointwise, evaluate
from infobench.rows.inputs import Rows

# These stand for ln 0 and for ln ∞. They stay finite, and their sum is still as good as ln 0.
_NOTHING, _POLE = -1e300, 1e290
# A term whose logarithm is this far below the total's cannot change it.
_NEGLIGIBLE = 50.0


@dataclass(frozen=True)
class LogSumExp:
    """The `Stage` for pairs."""

    order: float

    def values(self, X: Rows, Y: Rows, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        handles = (formula.handle for formula in self._formulas)
        return _log_sums(*handles, *segments(X, Y, i, j)) / (self.order - 1)

    @cached_property
    def _formulas(self) -> tuple[Pointwise, ...]:
        return Pointwise(_log_term, (self.order,)), Pointwise(_share_of), mixture(self.order)


def _log_term(p: Lanes, q: Lanes, order: Lanes) -> Lanes:
    return where(p > 0.0, fma(order - 1.0, log_ratio(p, q), log(p)), _NOTHING)


def _share_of(x: Lanes, top: Lanes) -> Lanes:
    return decay(top - x)[0]


@kernel
def _log_sums(
    log_term: int,
    share_of: int,
    mass_term: int,
    p: np.ndarray,
    q: np.ndarray,
    p_starts: np.ndarray,
    q_starts: np.ndarray,
    lengths: np.ndarray,
) -> np.ndarray:
    values, logs = np.empty(len(lengths)), np.empty(BATCH + PADDING)
    a, b = np.empty(BATCH), np.empty(BATCH)
    for pair in range(len(lengths)):
        top, total, mass = _NOTHING, 0.0, 0.0
        for start in range(0, lengths[pair], BATCH):
            size, before = min(BATCH, lengths[pair] - start), top
            for k in range(size):
                a[k] = p[np.uintp(p_starts[pair] + start + k)]
                b[k] = q[np.uintp(q_starts[pair] + start + k)]
            mass += evaluate(mass_term, a, b, logs, size)
            evaluate(log_term, a, b, logs, size)
            for k in range(size):
                top = max(top, logs[k])
            for k in range(size):
                b[k] = top
            total = total * math.exp(before - top) + evaluate(share_of, logs, b, logs, size)
        # At huge orders rounding alone can take the mass, which is 1 on the simplex, to 0 or below.
        logarithm = top if top == math.inf else top + math.log(total / (mass if mass > 0 else 1.0))
        values[pair] = max(logarithm, 0.0)
    return values


def log_sum_form(order: float) -> Form:
    """For matrices: a product in which terms add, and totals are combined by ln(eᵃ + eᵇ)."""

    def error(dtype: np.dtype, depth: int, rounding: float) -> float:
        # Each of the two features is good to 8 units, and no logarithm of a float is past 745.
        return 16 * 2.0**-53 * 745 * order + 4 * rounding

    features = (order, _NOTHING), (1 - order, _POLE)
    left, right = (Side((Pointwise(_scaled_log, parameters),)) for parameters in features)
    link = Link(Pointwise(_finish, (order,)), order, amplification=1.3, cost=3.0)
    return Form(
        _LOG_SUM, (left, right), 1.5, 2.0, link=link, absolute_error=error, has_float32=False
    )


def _scaled_log(x: Lanes, _: Lanes, factor: Lanes, at_zero: Lanes) -> Lanes:
    return where(x > 0.0, factor * log(x), at_zero)


def _log_add(a: Lanes, b: Lanes) -> Lanes:
    gap, larger = abs(a - b), maximum(a, b)
    return rarely(gap < _NEGLIGIBLE, lambda: larger + log1p(decay(gap)[0]), larger)


def _log_sum_step(total: Lanes, x: Lanes, y: Lanes, _: Lanes) -> Lanes:
    return _log_add(total, x + y)


_LOG_SUM = Product(_log_sum_step, rows=2, merge=_log_add, identity=_NOTHING)


def _finish(total: Lanes, mass: Lanes, order: Lanes) -> Lanes:
    """The mass is within ½ of 1, so its logarithm cancels little of a total above 3."""
    value = where(total < 0.5 * _POLE, (total - log(mass)) / (order - 1.0), math.inf)
    return where(total > 3.0, value, math.nan)
