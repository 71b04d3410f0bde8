"""Numbers kept as a float and the error of its rounding: about 32 digits.

The functions take `Lanes` or NumPy arrays, and rely on no fused multiply-add.
"""

import math
from fractions import Fraction
from typing import Any

from infobench.kernels.elementary import LN2, times_power_of_two
from infobench.kernels.lanes import Lanes, where
from infobench.kernels.pointwise import Pointwise

type Double = tuple[Any, Any]

# ln 2 = Σ 1/(k·2ᵏ), in parts whose products with a binary exponent are exact.
_LN2 = sum(Fraction(1, k << k) for k in range(1, 170))
_LN2_PARTS = [
    float(Fraction(math.floor(_LN2 * 2 ** (40 * k)) % 2**40, 2 ** (40 * k))) for k in (1, 2, 3)
]
_HALVINGS, _TERMS = 6, 11


def two_sum(a: Any, b: Any) -> Double:
    """a + b, exactly (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def two_product(a: Any, b: Any) -> Double:
    """a·b, exactly (Dekker), for factors below 10³⁰⁰."""
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def divided(x: Double, divisor: float) -> Double:
    quotient = x[0] / divisor
    product, error = two_product(quotient, divisor)
    return quotient, (((x[0] - product) - error) + x[1]) / divisor


def _halves(x: Any) -> Double:
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def _plus(x: Double, y: Double) -> Double:
    total, error = two_sum(x[0], y[0])
    return two_sum(total, error + (x[1] + y[1]))


def _times(x: Double, y: Double) -> Double:
    product, error = two_product(x[0], y[0])
    return two_sum(product, error + (x[0] * y[1] + x[1] * y[0]))


def _constant(value: Fraction) -> Double:
    return float(value), float(value - Fraction(float(value)))


def _log_error(p: Lanes, logarithm: Lanes) -> Lanes:
    """ln p less its rounded `logarithm`, from p·exp(−logarithm) − 1."""
    exponent = (logarithm * (1 / LN2) + 1.5 * 2.0**52) - 1.5 * 2.0**52
    rest = -logarithm, p.like(0.0)
    for part in _LN2_PARTS:
        rest = _plus(rest, (exponent * part, 0.0))
    # eˣ − 1 by its series for a small x, and then e²ˣ − 1 = (eˣ − 1)(eˣ + 1).
    x = rest[0] * 2.0**-_HALVINGS, rest[1] * 2.0**-_HALVINGS
    excess = p.like(0.0), p.like(0.0)
    for k in range(_TERMS, 0, -1):
        excess = _times(x, _plus(excess, _constant(Fraction(1, math.factorial(k)))))
    for _ in range(_HALVINGS):
        excess = _times(excess, _plus(excess, (2.0, 0.0)))
    mantissa = times_power_of_two(p, -exponent)
    error = _plus(_times(excess, (mantissa, 0.0)), (mantissa - 1.0, 0.0))[0]
    return where(p > 0.0, error - 0.5 * error * error, 0.0)


LOG_ERROR = Pointwise(_log_error)
