"""The α and β families, which share one term."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from numbers import Real

import numpy as np

from infobench.divergences.bregman import generalized_kl, itakura_saito, separable_bregman
from infobench.divergences.forms import (
    ENTRY,
    POWER_ERROR,
    Form,
    Side,
    affine,
    centred,
    expanded,
)
from infobench.divergences.generators import SeparableGenerator
from infobench.divergences.log_forms import LogForm
from infobench.divergences.record import Divergence
from infobench.divergences.sums import TermSum
from infobench.kernels.elementary import (
    decay,
    log,
    log_ratio,
    mean_decay,
    power,
    power_parts,
    split_log_ratio,
    times_exp,
)
from infobench.kernels.lanes import Lanes, fma, maximum, minimum, where
from infobench.kernels.pointwise import Pointwise
from infobench.rows.domain import NON_NEGATIVE, POSITIVE, SIMPLEX

_LARGEST_ORDER = 1e100
# Nanoseconds for the term, and for one power.
_TERM_COST, POWER_COST = 15.0, 5.0


def _power_term(
    p: Lanes, q: Lanes, order: Lanes, degree: Lanes, at_zero_p: Lanes, at_zero_q: Lanes
) -> Lanes:
    """q^degree · ((p/q)ʳ − 1 − r(p/q − 1)) / (r(r − 1)), for r = order.

    With L = ln(p/q), the fraction is L² times the second divided difference of exp at 0, L and
    rL. That has no trouble at r = 0, r = 1 or p = q, and its size is set by its largest node.
    """
    first = split_log_ratio(p, q).value
    shape, top = _shape(first, order)
    has_zero = minimum(p, q) == 0.0
    base = where(has_zero, maximum(p, q), where(degree * first > 0.0, p, q))
    excess = where(has_zero, 0.0, top - maximum(degree * first, 0.0))
    factor = where(p == 0.0, at_zero_p, where(q == 0.0, at_zero_q, shape))
    return where(p == q, 0.0, times_exp(factor, fma(degree, log(base), excess)))


def _shape(first: Lanes, order: Lanes) -> tuple[Lanes, Lanes]:
    """That fraction for L = `first`, as a factor and the exponent of the other one."""
    second = order * first
    lower, upper = minimum(first, 0.0), maximum(first, 0.0)
    top, bottom = maximum(second, upper), minimum(second, lower)
    middle = minimum(maximum(second, lower), upper)
    return first * first * _divided_difference(top - middle, middle - bottom), top


def _power_in_logs(r: Lanes, kept: Lanes, lost: Lanes, *parameters: Lanes) -> tuple[Lanes, Lanes]:
    order, _, at_zero_p, at_zero_q = parameters
    first = minimum(maximum(r, -1e150), 1e150)  # whose square is in range
    shape, top = _shape(first, order)
    # Only at the orders 0 and 1 does the factor go on growing, in step with r.
    shape = where((first == r) | (shape < 1e149), shape, abs(r))
    factor = where(r == -math.inf, at_zero_p, where(r == math.inf, at_zero_q, shape))
    return factor, where(abs(r) < math.inf, top - maximum(first, 0.0), 0.0)


def power_in_logs(term: Pointwise) -> LogForm:
    """For the term of `alpha_parts`."""
    return LogForm(_power_in_logs, term.parameters, has_float32=False)


def _divided_difference(step: Lanes, next_step: Lanes) -> Lanes:
    """The second divided difference of exp at 0, −step and −step − next_step."""
    span = step + next_step
    monomial, symmetric, close = step.like(1.0), step.like(1.0), step.like(0.5)
    for k in range(1, 10):
        monomial = monomial * step
        symmetric = fma(symmetric, span, monomial)
        close = fma(symmetric, (-1) ** k / math.factorial(k + 2), close)
    far = (mean_decay(step) - decay(step)[0] * mean_decay(next_step)) / span
    return where(span < 0.1, close, far)


def _box_cox(x: Lanes, c: Lanes, order: Lanes, degree: Lanes) -> Lanes:
    """c^degree · ((x/c)^order − 1)/order."""
    ratio = log_ratio(x, c)
    factor = where(x > 0.0, ratio * mean_decay(abs(order * ratio)), -1.0 / order)
    return times_exp(factor, fma(degree, log(c), maximum(order * ratio, 0.0)))


def _scaled_power(x: Lanes, _: Lanes, factor: Lanes, high: Lanes, low: Lanes) -> Lanes:
    return factor * power(x, high, low)


def power_feature(order: Fraction, factor: float = 1.0) -> Pointwise:
    return Pointwise(_scaled_power, (factor, *power_parts(order)))


def _expands(order: Fraction) -> bool:
    """Near 0 and 1 the multiplied-out parts grow without bound, and large orders overflow."""
    return 1e-3 < min(abs(order), abs(1 - order)) < 1000


def _expansion_error(order: Fraction) -> float:
    return (16 + 8 * float(abs(order) + abs(1 - order))) * 2.0**-53


def _reciprocal(x: float) -> float:
    return 1 / x if x > 0 else math.inf


def checked_order(family: str, value: float) -> float:
    if not (isinstance(value, Real) and abs(float(value)) <= _LARGEST_ORDER):
        raise ValueError(f"{family} takes a real number within ±{_LARGEST_ORDER:g}; got {value!r}")
    return float(value) + 0.0


def beta(b: float) -> Divergence:
    """The β-divergence Σ (pᵇ + (b−1) qᵇ − b p qᵇ⁻¹) / (b(b−1)).

    It is Itakura–Saito at b = 0, generalised KL at 1, and half the squared distance at 2.
    Entries are at least 0, and above 0 if b ≤ 0.
    """
    return _beta(checked_order("beta", b))


@lru_cache(maxsize=256)
def _beta(b: float) -> Divergence:
    name = f"beta:{b!r}"
    if b in (0, 1):
        return replace(generalized_kl if b else itakura_saito, name=name)
    term = Pointwise(_power_term, (b, b, _reciprocal(b), _reciprocal(b - 1) / abs(b)))
    gradient_gap = Pointwise(_box_cox, (b - 1, b - 1))
    domain = NON_NEGATIVE if b > 0 else POSITIVE
    plain, order = None, Fraction(b)
    if _expands(order):
        left = Side((ENTRY,), power_feature(order, 1 / (b * (b - 1))))
        right = Side((power_feature(order - 1),), power_feature(order, 1 / b))
        plain = expanded(left, right, POWER_COST, 1 / (1 - b), _expansion_error(order))
    generator = _beta_generator(b, term)
    return separable_bregman(
        name, domain, term, gradient_gap, generator, _TERM_COST, plain, POWER_ERROR
    )


def _beta_generator(b: float, term: Pointwise) -> SeparableGenerator:
    """xᵇ/(b(b−1)). Near b = 0 and 1 an affine part is taken off, so that it stays finite.

    Elsewhere that part would swamp the powers of small entries.
    """

    def hess(x: np.ndarray) -> np.ndarray:
        return abs(x) ** (b - 2)

    if abs(b - 1) < 0.05:
        return SeparableGenerator.quiet(
            lambda x: term(x, 1.0),
            lambda x: np.expm1((b - 1) * np.log(x)) / (b - 1),
            hess,
            lambda y: np.exp(np.log1p((b - 1) * y) / (b - 1)),
        )
    return SeparableGenerator.quiet(
        lambda x: (np.expm1(b * np.log(x)) if abs(b) < 0.05 else x**b) / (b * (b - 1)),
        lambda x: abs(x) ** (b - 1) / (b - 1),
        hess,
        lambda y: ((b - 1) * y) ** (1 / (b - 1)),
    )


def alpha_parts(order: Fraction) -> tuple[Pointwise, tuple[Form, ...]]:
    """The term (r p + s q − pʳqˢ)/(r s), where s = 1 − r, and its forms."""
    r, s = float(order), float(1 - order)
    term = Pointwise(_power_term, (r, 1.0, _reciprocal(r), _reciprocal(s)))
    gaps = Pointwise(_box_cox, (r, 1.0)), Pointwise(_box_cox, (s, 0.0))
    form = centred(term, gaps[:1], gaps[1:], _TERM_COST + POWER_COST, error=POWER_ERROR)
    if not _expands(order):
        return term, (form,)
    left, right = (
        Side((power_feature(order),), affine(1 / s)),
        Side((power_feature(1 - order),), affine(1 / r)),
    )
    return term, (form, expanded(left, right, POWER_COST, -1 / (r * s), _expansion_error(order)))


def alpha(a: float) -> Divergence:
    """Amari's α-divergence, 4/(1−a²) · Σ ((1−a)/2 · p + (1+a)/2 · q − p^((1−a)/2) q^((1+a)/2)).

    It is KL(p‖q) at a = −1, twice the squared Hellinger distance at 0, and KL(q‖p) at 1.
    """
    return _alpha(checked_order("alpha", a))


@lru_cache(maxsize=256)
def _alpha(a: float) -> Divergence:
    term, forms = alpha_parts((1 - Fraction(a)) / 2)
    largest = float(4 / (1 - Fraction(a) ** 2)) if abs(a) < 1 else math.inf
    return Divergence(
        f"alpha:{a!r}",
        SIMPLEX,
        (TermSum(term),),
        forms,
        _TERM_COST,
        symmetric=a == 0,
        monotone=True,
        maximum=largest,
        in_logs=power_in_logs(term),
    )
