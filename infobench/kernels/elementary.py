"""Branch-free logarithms and exponentials on `Lanes`; Numba's own are scalar calls.

All but `quick_log2` are good to a few units in the last place. Logarithms, `decay` and
`exp_remainder` take float32 too.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np
lazy from numpy.polynomial import Chebyshev, Polynomial

from infobench.kernels.lanes import Lanes, fma, maximum, minimum, where

LN2 = math.log(2)
# ln 2 in two parts; the first has 32 bits, so its products with exponents are exact.
_LN2_HIGH = math.floor(LN2 * 2**32) / 2**32
_LN2_LOW = (LN2 - _LN2_HIGH) + 2.3190468138462996e-17


def series(
    x: Lanes, coefficient: Callable[[int], float], interval: tuple[float, float], terms: int
) -> Lanes:
    """Σ coefficient(k)·xᵏ, as the nearly best polynomial of `terms` terms on `interval`."""
    taylor = [coefficient(k) for k in range(terms + 30)]
    # Economise the tail alone, so that the leading coefficients lose no digits.
    tail = Polynomial([0.0] * terms + taylor[terms:]).convert(interval, Chebyshev)
    coefficients = (Polynomial(taylor[:terms]) + tail.truncate(terms).convert(kind=Polynomial)).coef
    result = x.like(coefficients[-1])
    for value in coefficients[-2::-1]:
        result = fma(result, x, value)
    return result


def terms_for(x: Lanes, single: int, double: int) -> int:
    """The length of a series in the precision of x."""
    return single if x.dtype == np.float32 else double


class LogRatio(NamedTuple):
    """ln(p/q) = exponent·ln 2 + 2·(skew + tail).

    Where `near`, the exponent is 0 and skew = (p−q)/(p+q), so a formula can cancel the leading
    terms on paper. Elsewhere p/q lies outside (3/4, 4/3).
    """

    near: Lanes
    exponent: Lanes
    skew: Lanes
    tail: Lanes
    value: Lanes


def split_log_ratio(p: Lanes, q: Lanes, gap: Lanes | None = None) -> LogRatio:
    """The parts of ln(p/q) for positive p and q, without forming p/q, which may overflow.

    `gap` is p − q, for callers who know it better than the rounded p and q do.
    """
    (p_bits, p_shift), (q_bits, q_shift) = _normal_bits(p), _normal_bits(q)
    kind = np.finfo(p.dtype)
    half, mantissa = 1 << kind.nmant - 1, (1 << kind.nmant) - 1
    # Bit patterns are nearly logarithms, so their difference rounds to the exponent of p/q.
    difference = p_bits - q_bits + half
    raised = _small_integer((difference + (-1 << kind.bits - 1)) >> kind.nmant)
    exponent = raised - 2.0**kind.nexp + (q_shift - p_shift)
    q_scaled = (q_bits & mantissa) | q.like(1.0).bits()
    p_scaled = q_scaled + (difference & mantissa) - half
    a, b = p_scaled.from_bits(), q_scaled.from_bits()
    near = exponent == 0.0
    above, below = a - b, a + b
    if gap is not None:
        above, below = where(near, gap, above), where(near, p + q, below)
    skew = above / below
    square = skew * skew
    tail = skew * square * series(square, lambda k: 1 / (2 * k + 3), (0, 0.04), kind.bits // 8)
    return LogRatio(near, exponent, skew, tail, fma(exponent, LN2, 2.0 * (skew + tail)))


def log_ratio(p: Lanes, q: Lanes, gap: Lanes | None = None) -> Lanes:
    """ln(p/q) for p, q ≥ 0: infinite if one is zero, and 0 if both are."""
    at_zero = where(p == q, 0.0, where(p > q, p.like(math.inf), -math.inf))
    return where(minimum(p, q) > 0.0, split_log_ratio(p, q, gap).value, at_zero)


def log(x: Lanes) -> Lanes:
    """ln x for finite x > 0. At 0 it gives some finite number."""
    return split_log_ratio(x, x.like(1.0)).value


def log1p(x: Lanes) -> Lanes:
    """ln(1 + x) for finite x > −1."""
    return split_log_ratio(1.0 + x, x.like(1.0), gap=x).value


def quick_log2(x: Lanes, shift: Lanes) -> Lanes:
    """log₂ x − shift − ½ for normal x > 0, with the absolute error `QUICK_LOG2_ERROR`.

    `shift` is a whole number, and costs nothing.
    """
    single = x.dtype == np.float32
    mantissa_bits, bias = (23, 127) if single else (52, 1023)
    power_bits = x.bits() & (-1 << mantissa_bits)
    biased = x.bits() >> mantissa_bits
    if single:
        exponent = biased.to_float32() - (shift + bias)
    else:
        exponent = (biased | x.like(2.0**52).bits()).from_bits() - (shift + (2.0**52 + bias))
    power = power_bits.from_bits()
    skew = fma(power, -math.sqrt(2), x) / fma(power, math.sqrt(2), x)
    slope = series(skew * skew, lambda k: 2 / LN2 / (2 * k + 1), (0, 0.02944), 3 if single else 6)
    return fma(skew, slope, exponent)


QUICK_LOG2_ERROR = {np.dtype("f4"): 2.5e-7, np.dtype("f8"): 1.5e-14}


def exp_remainder(x: Lanes) -> Lanes:
    """(eˣ − 1 − x)/x² for |x| ≤ 0.35."""
    return series(x, lambda k: 1 / math.factorial(k + 2), (-0.35, 0.35), terms_for(x, 5, 11))


def times_exp(factor: Lanes, x: Lanes) -> Lanes:
    """factor·eˣ, which overflows or underflows only if the product does."""
    return _scaled(factor, *_reduced(minimum(maximum(x, -1500.0), 1500.0)))


def power_parts(order: Fraction) -> tuple[float, float]:
    """An order as `power` takes it: 24 leading bits, and the rest."""
    high = float(np.float32(order))
    return high, float(order - Fraction(high))


def power(x: Lanes, high: Lanes, low: Lanes) -> Lanes:
    """xʳ for r = high + low, to 4·(1 + |r|) units in the last place. At x = 0 it gives 0.

    exp(r·ln x) would lose as many units as its argument is large. Here r times the binary
    exponent of x is split exactly into a whole number and a fraction.
    """
    parts = split_log_ratio(x, x.like(1.0))
    whole = _rounded(high * parts.exponent)
    fraction = fma(low, parts.exponent, high * parts.exponent - whole)
    more, excess = _reduced(fma(fraction, LN2, 2.0 * (high + low) * (parts.skew + parts.tail)))
    exponent = minimum(maximum(whole + more, -2200.0), 2200.0)
    return where(x > 0.0, _scaled(x.like(1.0), exponent, excess), 0.0)


def times_power_of_two(x: Lanes, exponent: Lanes) -> Lanes:
    """Exact, if the result is a normal number."""
    return _scaled(x, exponent, x.like(0.0))


def _scaled(factor: Lanes, exponent: Lanes, excess: Lanes) -> Lanes:
    """factor·(1 + excess)·2^exponent, in steps that stay in range."""
    third = _rounded(exponent * (1 / 3))
    step = _power_of_two(third)
    return factor * ((1.0 + excess) * _power_of_two(exponent - 2.0 * third)) * step * step


def decay(x: Lanes) -> tuple[Lanes, Lanes]:
    """e⁻ˣ and 1 − e⁻ˣ for x ≥ 0. The first stops falling at `LONGEST_DECAY`."""
    exponent, excess = _reduced(-minimum(x, LONGEST_DECAY[x.dtype]))
    scale = _power_of_two(exponent)
    return fma(excess, scale, scale), fma(-excess, scale, 1.0 - scale)


LONGEST_DECAY = {np.dtype("f4"): 80.0, np.dtype("f8"): 300.0}


def raised(x: Lanes, rate: Lanes, bits: int) -> Lanes:
    """2^(x·rate + bits), which must be a normal float. It inherits the rounding of `rate`."""
    kind = np.finfo(x.dtype)
    shift = 1.5 * 2.0**kind.nmant + bits
    shifted = fma(x, rate, shift)
    rest = fma(x, rate, shift - shifted)
    power = series(rest, lambda k: LN2**k / math.factorial(k), (-0.5, 0.5), terms_for(x, 6, 12))
    return (power.bits() + (shifted.bits() << kind.nmant)).from_bits()


def mean_decay(x: Lanes) -> Lanes:
    """(1 − e⁻ˣ)/x for x ≥ 0."""
    return where(x > 1e-100, decay(x)[1] / x, 1.0)


def _reduced(x: Lanes) -> tuple[Lanes, Lanes]:
    """A whole number k and e^(x − k ln 2) − 1."""
    exponent = _rounded(x * (1 / LN2))
    high = _LN2_HIGH if x.dtype == np.float64 else math.floor(LN2 * 2**16) / 2**16
    rest = fma(exponent, (high - _LN2_HIGH) - _LN2_LOW, fma(exponent, -high, x))
    return exponent, fma(rest * rest, exp_remainder(rest), rest)


def _normal_bits(x: Lanes) -> tuple[Lanes, Lanes]:
    """The bits of x·2ˢ, and s, which is 0 unless x is subnormal."""
    subnormal = x < np.finfo(x.dtype).smallest_normal
    return where(subnormal, x * 2.0**64, x).bits(), where(subnormal, x.like(64.0), 0.0)


# Before AVX-512 no instruction converts between 64-bit integers and floats. These three use
# the fact that the floats from 2⁵² to 2⁵³ are the whole numbers.


def _small_integer(integer: Lanes) -> Lanes:
    if integer.dtype == np.int32:
        return integer.to_float32()
    return (integer | ((1023 + 52) << 52)).from_bits() - 2.0**52


def _rounded(x: Lanes) -> Lanes:
    shift = 1.5 * 2.0 ** np.finfo(x.dtype).nmant
    return (x + shift) - shift


def _power_of_two(exponent: Lanes) -> Lanes:
    kind = np.finfo(exponent.dtype)
    return ((exponent + (2.0**kind.nmant + kind.maxexp - 1)).bits() << kind.nmant).from_bits()
