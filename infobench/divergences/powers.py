"""The α, β and Rényi families, which share one term."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from numbers import Real

import numpy as np

from infobench.divergences.bregman import generalized_kl, itakura_saito, kl, separable_bregman
from infobench.divergences.domain import NON_NEGATIVE, POSITIVE, SIMPLEX
from infobench.divergences.f_divergences import sqhellinger
from infobench.divergences.forms import (
    DOT_COST,
    ENTRY,
    POWER_ERROR,
    Form,
    Side,
    affine,
    centred,
    expanded,
)
from infobench.divergences.generators import SeparableGenerator
from infobench.divergences.inputs import Rows
from infobench.divergences.record import Divergence
from infobench.divergences.sums import Link, Stage, TermSum, segments
from infobench.kernels.compile import kernel
from infobench.kernels.elementary import (
    decay,
    log,
    log1p,
    log_ratio,
    mean_decay,
    power,
    power_parts,
    split_log_ratio,
    times_exp,
)
from infobench.kernels.lanes import Lanes, fma, maximum, minimum, where
from infobench.kernels.pointwise import Pointwise
from infobench.kernels.products import DOT

_LARGEST_ORDER = 1e100
# Each side's powers are lifted by this, so that their products cannot underflow.
_LIFT = 2.0**50
# Nanoseconds for the term, and for one power.
_TERM_COST, _POWER_COST = 15.0, 5.0


def _power_term(
    p: Lanes, q: Lanes, order: Lanes, degree: Lanes, at_zero_p: Lanes, at_zero_q: Lanes
) -> Lanes:
    """q^degree · ((p/q)ʳ − 1 − r(p/q − 1)) / (r(r − 1)), for r = order.

    With L = ln(p/q), the fraction is L² times the second divided difference of exp at 0, L and
    rL. That has no trouble at r = 0, r = 1 or p = q, and its size is set by its largest node.
    """
    first = split_log_ratio(p, q).value
    second = order * first
    lower, upper = minimum(first, 0.0), maximum(first, 0.0)
    top, bottom = maximum(second, upper), minimum(second, lower)
    middle = minimum(maximum(second, lower), upper)
    shape = first * first * _divided_difference(top - middle, middle - bottom)

    has_zero = minimum(p, q) == 0.0
    base = where(has_zero, maximum(p, q), where(degree * first > 0.0, p, q))
    excess = where(has_zero, 0.0, top - maximum(degree * first, 0.0))
    factor = where(p == 0.0, at_zero_p, where(q == 0.0, at_zero_q, shape))
    return where(p == q, 0.0, times_exp(factor, fma(degree, log(base), excess)))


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


def _power(order: Fraction, factor: float = 1.0) -> Pointwise:
    return Pointwise(_scaled_power, (factor, *power_parts(order)))


def _expands(order: Fraction) -> bool:
    """Near 0 and 1 the multiplied-out parts grow without bound, and large orders overflow."""
    return 1e-3 < min(abs(order), abs(1 - order)) < 1000


def _expansion_error(order: Fraction) -> float:
    return (16 + 8 * float(abs(order) + abs(1 - order))) * 2.0**-53


def _reciprocal(x: float) -> float:
    return 1 / x if x > 0 else math.inf


def _parameter(family: str, value: float) -> float:
    if not (isinstance(value, Real) and abs(float(value)) <= _LARGEST_ORDER):
        raise ValueError(f"{family} takes a real number within ±{_LARGEST_ORDER:g}; got {value!r}")
    return float(value) + 0.0


def beta(b: float) -> Divergence:
    """The β-divergence Σ (pᵇ + (b−1) qᵇ − b p qᵇ⁻¹) / (b(b−1)).

    It is Itakura–Saito at b = 0, generalised KL at 1, and half the squared distance at 2.
    Entries are at least 0, and above 0 if b ≤ 0.
    """
    return _beta(_parameter("beta", b))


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
        left = Side((ENTRY,), _power(order, 1 / (b * (b - 1))))
        right = Side((_power(order - 1),), _power(order, 1 / b))
        plain = expanded(left, right, _POWER_COST, 1 / (1 - b), _expansion_error(order))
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


def _alpha_parts(order: Fraction) -> tuple[Pointwise, tuple[Form, ...]]:
    """The term (r p + s q − pʳqˢ)/(r s), where s = 1 − r, and its forms."""
    r, s = float(order), float(1 - order)
    term = Pointwise(_power_term, (r, 1.0, _reciprocal(r), _reciprocal(s)))
    gaps = Pointwise(_box_cox, (r, 1.0)), Pointwise(_box_cox, (s, 0.0))
    form = centred(term, gaps[:1], gaps[1:], _TERM_COST + _POWER_COST, error=POWER_ERROR)
    if not _expands(order):
        return term, (form,)
    left, right = Side((_power(order),), affine(1 / s)), Side((_power(1 - order),), affine(1 / r))
    return term, (form, expanded(left, right, _POWER_COST, -1 / (r * s), _expansion_error(order)))


def alpha(a: float) -> Divergence:
    """Amari's α-divergence, 4/(1−a²) · Σ ((1−a)/2 · p + (1+a)/2 · q − p^((1−a)/2) q^((1+a)/2)).

    It is KL(p‖q) at a = −1, twice the squared Hellinger distance at 0, and KL(q‖p) at 1.
    """
    return _alpha(_parameter("alpha", a))


@lru_cache(maxsize=256)
def _alpha(a: float) -> Divergence:
    term, forms = _alpha_parts((1 - Fraction(a)) / 2)
    return Divergence(
        f"alpha:{a!r}", SIMPLEX, (TermSum(term),), forms, _TERM_COST, symmetric=a == 0
    )


def _log_of_excess(total: Lanes, mass: Lanes, slope: Lanes, factor: Lanes) -> Lanes:
    """factor · ln(1 + x)/slope, where x = slope·total/mass; for rows that overlap well."""
    share = total / mass
    x = slope * share
    value = factor * share * where(abs(x) > 1e-100, log1p(x) / x, 1.0)
    return where((x > -0.75) & (x < 1e300), value, math.nan)


def _log_of_affinity(total: Lanes, mass: Lanes, factor: Lanes) -> Lanes:
    """For rows that overlap little."""
    value = log_ratio(total, mass * _LIFT**2)
    return where(value < math.log(0.75), factor * value, math.nan)


def _affinity_term(p: Lanes, q: Lanes, *orders: Lanes) -> Lanes:
    return (_LIFT * power(p, *orders[:2])) * (_LIFT * power(q, *orders[2:]))


@dataclass(frozen=True)
class _LogSumExp:
    """The `Stage` for a Rényi order above 1, when Σ pʳq¹⁻ʳ is beyond the float range."""

    order: float

    def values(self, X: Rows, Y: Rows, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return _log_sum_exp(self.order, *segments(X, Y, i, j))


@kernel
def _log_sum_exp(
    order: float,
    p: np.ndarray,
    q: np.ndarray,
    p_starts: np.ndarray,
    q_starts: np.ndarray,
    lengths: np.ndarray,
) -> np.ndarray:
    values = np.empty(len(lengths))
    for pair in range(len(lengths)):
        top, total, mass = -math.inf, 0.0, 0.0
        for k in range(lengths[pair]):
            a, b = np.float64(p[p_starts[pair] + k]), np.float64(q[q_starts[pair] + k])
            mass += b + order * (a - b)
            if a > 0 and b == 0:
                top = math.inf
                break
            if a > 0:
                ratio = (
                    math.log1p((a - b) / b) if b / 2 < a < b * 1e9 else math.log(a) - math.log(b)
                )
                exponent = math.log(a) + (order - 1) * ratio
                if exponent > top:
                    top, total = exponent, total * math.exp(top - exponent)
                total += math.exp(exponent - top)
        values[pair] = top if top == math.inf else (top + math.log(total / mass)) / (order - 1)
    return values


def _renyi_record(
    name: str, r: float, term: Pointwise, sums: tuple[Form, ...], slope: float, factor: float
) -> Divergence:
    """factor · ln(Σ pʳq¹⁻ʳ / mass), given a term whose sum is (Σ pʳq¹⁻ʳ − mass)/slope."""
    close = Link(Pointwise(_log_of_excess, (slope, factor * slope)), r, amplification=2.2, cost=4.0)
    # The mass is 1 + r·(Σp − Σq) or so, and has to stay positive.
    domain = replace(SIMPLEX, slack=min(SIMPLEX.slack, 0.25 / r))
    # Past this order the mass, from the rows' own sums, would be too coarse.
    forms = tuple(replace(form, link=close) for form in sums if r <= 1000)
    rescue: Stage = _LogSumExp(r)
    overlap = None
    if r < 1:
        apart = Link(Pointwise(_log_of_affinity, (factor,)), r, amplification=3.5, cost=4.0)
        orders = Fraction(r), 1 - Fraction(r)
        affinity = Pointwise(_affinity_term, (*power_parts(orders[0]), *power_parts(orders[1])))
        rescue = overlap = TermSum(affinity, apart)
        left, right = (Side((_power(order, _LIFT),)) for order in orders)
        forms += (Form(DOT, (left, right), DOT_COST, _POWER_COST, link=apart),)
    stages = (TermSum(term, close), rescue)
    return Divergence(name, domain, stages, forms, sums[0].entry_cost, overlap, symmetric=r == 0.5)


def renyi(r: float) -> Divergence:
    """The Rényi divergence of order r > 0: ln(Σ pʳq¹⁻ʳ / Σ(r p + (1−r) q)) / (r − 1).

    It is KL at r = 1. The denominator is 1 on the simplex; it absorbs rounding in the sums.
    """
    if _parameter("renyi", r) <= 0:
        raise ValueError(f"renyi takes an order above 0; got {r!r}")
    return _renyi(float(r))


@lru_cache(maxsize=256)
def _renyi(r: float) -> Divergence:
    name = f"renyi:{r!r}"
    if r == 1:
        return replace(kl, name=name)
    parts = _alpha_parts(Fraction(r))
    return _renyi_record(name, r, *parts, slope=r * (r - 1), factor=1 / (r - 1))


assert sqhellinger.term is not None
bhattacharyya = _renyi_record(
    "bhattacharyya", 0.5, sqhellinger.term, sqhellinger.forms, slope=-0.5, factor=-1.0
)
