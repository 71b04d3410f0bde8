"""Pairs of rows of which one side or both are logits."""

import math
from typing import NamedTuple

import numpy as np

from infobench.divergences.log_forms import LogForm
from infobench.divergences.logit_sums import quick_sums
from infobench.divergences.sums import Link
from infobench.kernels.double_double import LOG_ERROR, divided, two_sum
from infobench.kernels.elementary import decay, times_exp
from infobench.kernels.lanes import Lanes, where
from infobench.kernels.pointwise import Pointwise
from infobench.kernels.threads import run_tasks, spans
from infobench.rows.inputs import Rows, as_dense, is_logits
from infobench.rows.logits import EXP

# The careful way holds a dozen arrays of this size.
_ENTRIES_AT_ONCE = 1 << 15
# Rows nearer than this, in Σ|p − q|, need more digits of a probability's logarithm than one float.
_NEAR = {np.dtype("f4"): 1e-9, np.dtype("f8"): 0.03}
# A root's link is taken at this sum, and scaled from there.
_TINY_SUM = 1e-200
_FLOAT64, _LOWEST = np.dtype(np.float64), float(np.finfo(np.float64).min)


def of_logit_pairs(form: LogForm, link: Link | None, X: Rows, Y: Rows) -> np.ndarray:
    """The values of the pairs of rows in the same place."""
    values, pending = np.empty(X.shape[0]), np.arange(X.shape[0])
    if is_logits(X) and is_logits(Y) and X.source.temperature == Y.source.temperature:
        for dtype in sorted({X.dtype if form.has_float32 else _FLOAT64, _FLOAT64}):
            sums = quick_sums(form, X[pending], Y[pending], dtype)
            values[pending] = np.where(sums > 0, link.function(sums, 1.0), sums) if link else sums
            if not len(pending := np.flatnonzero(np.isnan(values))):
                return values

    def fill(span: slice) -> None:
        values[pending[span]] = _carefully(form, link, X[pending[span]], Y[pending[span]])

    run_tasks(fill, spans(len(pending), _ENTRIES_AT_ONCE // X.shape[1]))
    return values


class _Logs(NamedTuple):
    """Rows whose logarithms are (high + low)/temperature plus a constant, with a largest of 0."""

    high: np.ndarray
    low: np.ndarray
    temperature: float
    # The logarithm of each row's sum, as a column.
    log_mass: np.ndarray

    @classmethod
    def of(cls, rows: Rows, precise: bool) -> _Logs:
        low, excess = 0.0, np.zeros((rows.shape[0], 1))
        if is_logits(rows):
            logs, temperature = rows.raw(), rows.source.temperature
        else:
            shares, temperature = as_dense(rows).astype(np.float64), 1.0
            logs, excess[:, 0] = np.log(shares), shares.sum(axis=1) - 1
            if precise:
                low = LOG_ERROR(shares, logs)  # type: ignore[assignment]
                excess[:, 0] = [math.fsum([-1, *row]) for row in shares.tolist()]
        high, error = two_sum(logs, -logs.max(axis=1, keepdims=True))
        return cls(_finite_like(logs, high), _or_zero(error + low), temperature, np.log1p(excess))

    def at_unit_temperature(self) -> _Logs:
        high, low = divided((self.high, self.low), self.temperature)
        return _Logs(_finite_like(self.high, high), _or_zero(low), 1.0, self.log_mass)


@np.errstate(all="ignore")
def _carefully(form: LogForm, link: Link | None, X: Rows, Y: Rows) -> np.ndarray:
    for precise in (False, True):
        sides = [_Logs.of(rows, precise) for rows in (X, Y)]
        levels, r, apart = _log_ratios(*sides)
        if apart.min() > _NEAR[X.dtype] or (is_logits(X) and is_logits(Y)):
            break
    sums = form.term(levels, r).sum(axis=1)
    if link is None:
        return sums
    left, right = (np.expm1(side.log_mass[:, 0]) for side in sides)
    masses = 1 + right + (link.weight or 0.0) * (left - right)
    values = link.function(sums, masses)
    lost = np.isnan(values)
    levels, r, masses = levels[lost], r[lost], masses[lost]
    if form.renyi:
        order, factor = form.renyi
        log_p = levels + np.minimum(r, 0)
        logs = np.where(log_p > -math.inf, log_p + (order - 1) * r, -math.inf)
        values[lost] = factor * (_log_sum(logs) - np.log(np.where(masses > 0, masses, 1)))
    else:
        logs = levels + np.log(form.term(np.zeros_like(r), r))
        scales = np.exp((_log_sum(logs) - math.log(_TINY_SUM)) / 2)
        values[lost] = link.function(np.full(len(masses), _TINY_SUM), masses) * scales
    return values


def _log_ratios(a: _Logs, b: _Logs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """ln max(p, q) and ln(p/q) for each coordinate, and about Σ|p − q| for each pair."""
    if a.temperature != b.temperature:
        a, b = a.at_unit_temperature(), b.at_unit_temperature()
    gap, error = two_sum(a.high, -b.high)
    gap[a.high == b.high], rest = 0.0, _or_zero(error) + (a.low - b.low)
    right, shift = _finite_like(b.high, b.high / b.temperature), np.zeros_like(a.log_mass)
    z_right, moved = EXP(right).sum(axis=1, keepdims=True), shift
    # The first round finds the shift between the normalisers, and the second what it missed.
    for _ in range(2):
        moved = moved + shift * a.temperature
        delta = _finite_like(gap, ((gap - moved) + rest) / a.temperature)
        left = _finite_like(a.high, (a.high - moved) / a.temperature)
        parts = _DIFFERENCE(np.maximum(left, right), delta)
        shift = np.log1p(parts.sum(axis=1, keepdims=True) / z_right)
    levels = np.maximum(left + (a.log_mass - shift), right + b.log_mass) - np.log(z_right)
    r = np.where(levels > -math.inf, delta - (shift + (b.log_mass - a.log_mass)), 0.0)
    return levels, r, np.abs(parts).sum(axis=1) / z_right[:, 0]


def _difference(level: Lanes, delta: Lanes) -> Lanes:
    """eᵃ − eᵇ, from max(a, b) and a − b."""
    lost = decay(abs(delta))[1]
    return times_exp(where(delta > 0.0, lost, -lost), level)


_DIFFERENCE = Pointwise(_difference)


def _log_sum(logs: np.ndarray) -> np.ndarray:
    top = logs.max(axis=1)
    return np.where(np.isinf(top), top, top + np.log(EXP(logs - top[:, None]).sum(axis=1)))


def _finite_like(given: np.ndarray, derived: np.ndarray) -> np.ndarray:
    """What has overflowed stays finite, since it stands for no zero."""
    return np.where(np.isinf(given), given, derived.clip(_LOWEST, -_LOWEST))


def _or_zero(errors: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(errors), errors, 0.0)
