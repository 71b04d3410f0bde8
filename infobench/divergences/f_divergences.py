"""f-divergences between distributions: D(p, q) = Σ q f(p/q)."""

import math
from dataclasses import replace

import numpy as np

from infobench.divergences.bregman import LOG, LOG_RATIO, RECIPROCAL
from infobench.divergences.forms import (
    DIFFERENCE,
    ENTRY,
    Form,
    Side,
    affine,
    centred,
    expanded,
    plain_sides,
    squared_gap,
)
from infobench.divergences.log_forms import LogForm
from infobench.divergences.record import Divergence
from infobench.divergences.roots import if_in_range, root_of
from infobench.divergences.sums import TermSum
from infobench.kernels.elementary import (
    LN2,
    QUICK_LOG2_ERROR,
    log,
    log_ratio,
    quick_log2,
    series,
    split_log_ratio,
    terms_for,
)
from infobench.kernels.lanes import Lanes, fma, maximum, minimum, rarely, sqrt, where
from infobench.kernels.microkernel import Product
from infobench.kernels.pointwise import Pointwise
from infobench.rows.domain import SIMPLEX


def _sech(x: np.ndarray) -> np.ndarray:
    decayed = np.exp(-np.abs(x))
    return 2 * decayed / (1 + decayed**2)


def _js_series(gap: Lanes, skew: Lanes, reach: float, terms: int) -> Lanes:
    """Four times the JS term, from p − q and (p − q)/(p + q), for |skew| ≤ reach."""
    factor = series(skew * skew, lambda k: 1 / ((k + 1) * (2 * k + 1)), (0, reach**2), terms)
    return gap * skew * factor


def _js_term(p: Lanes, q: Lanes) -> Lanes:
    """½ p ln(2p/(p+q)) + ½ q ln(2q/(p+q))."""
    high, low = maximum(p, q), minimum(p, q)
    ratio, both = split_log_ratio(high, low), p + q
    far = fma(both, split_log_ratio(2.0 * high, both).value, -low * ratio.value)
    value = where(ratio.near, 0.25 * _js_series(high - low, ratio.skew, 0.2, 8), 0.5 * far)
    return where(low > 0.0, value, abs(high) * (LN2 / 2))


def _js_in_logs(r: Lanes, kept: Lanes, lost: Lanes) -> tuple[Lanes, None]:
    size = minimum(abs(r), 300.0)
    close = 0.25 * _js_series(lost, lost / (1.0 + kept), 0.2, terms_for(r, 4, 8))
    # ln(2/(1 + kept)) is twice the inverse tanh of this.
    x = lost / (3.0 + kept)
    inverse_tanh = x * series(x * x, lambda k: 1 / (2 * k + 1), (0, 1 / 9), terms_for(r, 5, 11))
    return where(size < 0.4, close, fma(1.0 + kept, inverse_tanh, -0.5 * kept * size)), None


# Added to entries, so that no sum of two is zero or subnormal: in float32, and in float64.
_TINY, _TINIEST = 2.0**-120, 2.0**-1000


def _entropy_step(total: Lanes, p: Lanes, q: Lanes, shift: Lanes) -> Lanes:
    return fma(p + q, quick_log2(p + q, shift), total)


def _entropy_offset(p: Lanes, level: Lanes) -> Lanes:
    return where(p > 0.0, 0.5 * p * log_ratio(p, level), 0.0)


def _typical_level(width: int) -> tuple[float, float]:
    """Logarithms are taken against the average entry, so that the entropies stay small."""
    shift = -round(math.log2(width))
    return 2.0**shift * math.sqrt(0.5), float(shift)


def _entropy_error(dtype: np.dtype, depth: int, rounding: float) -> float:
    # With m = (p+q)/2, Σ m|ln(m/level)| exceeds the offsets' sizes by at most ln 2.
    return 1.001 * LN2 * (rounding + QUICK_LOG2_ERROR[dtype])


def _tiniest_log(x: Lanes, _: Lanes) -> Lanes:
    return quick_log2(x + _TINIEST, x.like(0.0))


def _stable_js_step(total: Lanes, p: list[Lanes], q: list[Lanes], _: Lanes) -> Lanes:
    """Four times the term, from entries and their logarithms: a series, unless they differ much.

    Then the logarithms cancel at most 45-fold, which leaves a relative error below 4e-12.
    """
    both, gap = p[0] + q[0], p[0] - q[0]
    skew = gap / both

    def by_logarithms() -> Lanes:
        middle = quick_log2(both, both.like(1.0))
        return fma(p[0], p[1] - middle, q[0] * (q[1] - middle)) * (2 * LN2)

    return total + rarely(skew * skew > 0.0625, by_logarithms, _js_series(gap, skew, 0.25, 6))


_ENTROPY_SIDE = Side((affine(1.0, _TINY),), Pointwise(_entropy_offset))
js = Divergence(
    "js",
    SIMPLEX,
    (TermSum(Pointwise(_js_term)),),
    (
        Form(
            Product(_entropy_step, rows=1, vectors=2, run=16),
            (_ENTROPY_SIDE, _ENTROPY_SIDE),
            cost=0.65,
            entry_cost=4.0,
            scale=-LN2 / 2,
            offset_error=2e-14,
            absolute_error=_entropy_error,
            level=_typical_level,
        ),
        Form(
            Product(_stable_js_step, rows=1, vectors=2, group=2),
            plain_sides(affine(1.0, _TINIEST), Pointwise(_tiniest_log)),
            cost=1.6,
            entry_cost=2.0,
            scale=0.25,
            absolute_error=lambda dtype, depth, rounding: 8 * depth * _TINIEST,
            suits_clumps=True,
            has_float32=False,
        ),
    ),
    term_cost=5.0,
    symmetric=True,
    monotone=True,
    maximum=LN2,
    in_logs=LogForm(_js_in_logs),
    spectrum=lambda omega: _sech(np.pi * omega) / (2 * (1 + 4 * omega**2)),
    centroid="least entropy gap",
)
jensenshannon = root_of(js, "jensenshannon", degree=1)


def _triangular_term(p: Lanes, q: Lanes) -> Lanes:
    return where(p == q, 0.0, (p - q) * ((p - q) / (p + q)))


def _triangular_in_logs(r: Lanes, kept: Lanes, lost: Lanes) -> tuple[Lanes, None]:
    return lost * lost / (1.0 + kept), None


def _triangular_step(total: Lanes, p: list[Lanes], q: list[Lanes], _: Lanes) -> Lanes:
    """Two coordinates over a common denominator, since division is the bottleneck."""
    gaps = [(a - b) * (a - b) for a, b in zip(p, q, strict=True)]
    sums = [a + b for a, b in zip(p, q, strict=True)]
    return total + fma(gaps[0], sums[1], gaps[1] * sums[0]) / (sums[0] * sums[1])


# Entries are moved into [2⁻⁵⁰, 2⁴⁰], where products of three neither overflow float32 nor,
# for want of digits, err by more than the move does.
triangular = Divergence(
    "triangular",
    SIMPLEX,
    (TermSum(Pointwise(_triangular_term)),),
    (
        Form(
            Product(_triangular_step, rows=3, vectors=2, group=2),
            plain_sides(affine(2.0**40, 2.0**-50)),
            cost=0.18,
            scale=2.0**-40,
            absolute_error=lambda dtype, depth, rounding: depth * 2.0**-86,
        ),
    ),
    term_cost=1.0,
    symmetric=True,
    monotone=True,
    maximum=2.0,
    spectrum=lambda omega: _sech(np.pi * omega),
    in_logs=LogForm(_triangular_in_logs),
)


def _total_variation_term(p: Lanes, q: Lanes) -> Lanes:
    return 0.5 * abs(p - q)


def _total_variation_in_logs(r: Lanes, kept: Lanes, lost: Lanes) -> tuple[Lanes, None]:
    return 0.5 * lost, None


def _absolute_step(total: Lanes, p: Lanes, q: Lanes, _: Lanes) -> Lanes:
    return total + abs(p - q)


total_variation = Divergence(
    "total_variation",
    SIMPLEX,
    (TermSum(Pointwise(_total_variation_term)),),
    (Form(Product(_absolute_step, rows=4), plain_sides(ENTRY), cost=0.09, scale=0.5),),
    term_cost=0.7,
    symmetric=True,
    monotone=True,
    maximum=1.0,
    in_logs=LogForm(_total_variation_in_logs),
)


def all_at_zero(omega: np.ndarray) -> np.ndarray:
    """The spectrum whose whole weight, 1, is at ω = 0."""
    return np.where(omega == 0, math.inf, 0.0)


def _root_gap(p: Lanes, q: Lanes) -> Lanes:
    """√p − √q."""
    return where(p == q, 0.0, (p - q) / (sqrt(p) + sqrt(q)))


def _hellinger_term(p: Lanes, q: Lanes) -> Lanes:
    return _root_gap(p, q) * _root_gap(p, q)


def _hellinger_in_logs(r: Lanes, kept: Lanes, lost: Lanes) -> tuple[Lanes, None]:
    gap = lost / (1.0 + sqrt(kept))
    return gap * gap, None


def _root(x: Lanes, _: Lanes) -> Lanes:
    return sqrt(x)


ROOT = Pointwise(_root)
_HELLINGER_TERM, _ROOT_SIDE = Pointwise(_hellinger_term), Side((ROOT,), ENTRY)
sqhellinger = Divergence(
    "sqhellinger",
    SIMPLEX,
    (TermSum(_HELLINGER_TERM),),
    (
        squared_gap(_HELLINGER_TERM, Pointwise(_root_gap), 1.6),
        expanded(_ROOT_SIDE, _ROOT_SIDE, 0.9, scale=-2.0, error=5e-16),
    ),
    term_cost=2.0,
    symmetric=True,
    monotone=True,
    maximum=2.0,
    spectrum=all_at_zero,
    in_logs=LogForm(_hellinger_in_logs),
    centroid="mean of roots",
)
hellinger = root_of(sqhellinger, "hellinger", degree=1)


def _arc(total: Lanes, mass: Lanes, factor: Lanes) -> Lanes:
    """2 arccos BC = 4 arcsin √(H²/(4·mass)), by way of half that angle."""
    sine_squared = total / (4.0 * mass)
    half = sine_squared / (2.0 + 2.0 * sqrt(1.0 - sine_squared))
    ratio = series(half, lambda k: math.comb(2 * k, k) / (4**k * (2 * k + 1)), (0, 0.147), 11)
    return if_in_range(total, 8.0 * sqrt(half) * ratio * factor)


fisher_rao = replace(
    root_of(sqhellinger, "fisher_rao", degree=1, root=_arc, weight=0.5), maximum=math.pi
)


def _jeffreys_term(p: Lanes, q: Lanes) -> Lanes:
    return abs((p - q) * log_ratio(p, q))


def _jeffreys_in_logs(r: Lanes, kept: Lanes, lost: Lanes) -> tuple[Lanes, None]:
    return abs(r) * lost, None


def _x_log_x(x: Lanes, _: Lanes) -> Lanes:
    return x * log(x)


_JEFFREYS_TERM, _X_LOG_X = Pointwise(_jeffreys_term), Pointwise(_x_log_x)
jeffreys = Divergence(
    "jeffreys",
    SIMPLEX,
    (TermSum(_JEFFREYS_TERM),),
    (
        centred(_JEFFREYS_TERM, (DIFFERENCE, Pointwise(log_ratio)), (LOG_RATIO, DIFFERENCE), 4.0),
        expanded(Side((ENTRY, LOG), _X_LOG_X), Side((LOG, ENTRY), _X_LOG_X), 2.5),
    ),
    term_cost=3.0,
    in_logs=LogForm(_jeffreys_in_logs),
    symmetric=True,
    monotone=True,
)


def _chi_square_term(p: Lanes, q: Lanes) -> Lanes:
    lift = where(q < 1e-300, 2.0**100, 1.0)  # or (p − q)/q may overflow when the term does not
    return where(p == q, 0.0, (p - q) * lift * ((p - q) / (abs(q) * lift)))


def _chi_square_in_logs(r: Lanes, kept: Lanes, lost: Lanes) -> tuple[Lanes, Lanes]:
    return where(r == math.inf, r, lost * lost), where(r < math.inf, maximum(r, 0.0), 0.0)


def _chi_square_left(p: Lanes, c: Lanes) -> Lanes:
    return (p - c) * ((p + c) / c)


def _chi_square_right(q: Lanes, c: Lanes) -> Lanes:
    return (q - c) / q


def _square(p: Lanes, _: Lanes) -> Lanes:
    return p * p


_CHI_SQUARE_TERM = Pointwise(_chi_square_term)
chi_square = Divergence(
    "chi_square",
    SIMPLEX,
    (TermSum(_CHI_SQUARE_TERM),),
    (
        centred(
            _CHI_SQUARE_TERM, (Pointwise(_chi_square_left),), (Pointwise(_chi_square_right),), 1.5
        ),
        expanded(
            Side((Pointwise(_square),), affine(-2.0)), Side((RECIPROCAL,), ENTRY), 0.7, 1.0, 5e-16
        ),
    ),
    term_cost=1.2,
    in_logs=LogForm(_chi_square_in_logs),
    monotone=True,
)
