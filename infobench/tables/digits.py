"""Digits into the nearest float, inside a kernel. What it is not sure of, it leaves to others."""

from fractions import Fraction
from functools import cache
from typing import Any

import numba
import numpy as np

from infobench.kernels.compile import kernel

_PLUS, _MINUS, _E = b"+-e"
_MOST_POWER, _MOST_DIGITS = 250, 19  # so that no product underflows, and 64 bits hold the digits
_ONE, _EIGHT, _TEN, _ZERO_DIGIT = map(np.uint64, (1, 8, 10, ord("0")))


@cache
def powers_of_ten() -> np.ndarray:
    """Each as the nearest float, and the nearest float to what that misses."""
    powers = [Fraction(10) ** power for power in range(-_MOST_POWER, _MOST_POWER + 1)]
    return np.array([(float(exact), float(exact - Fraction(float(exact)))) for exact in powers])


@numba.njit(inline="always")  # a call would count references to the arrays
def number_at(text: np.ndarray, at: Any, mark: int, powers: np.ndarray) -> tuple[float, Any]:
    """The plain number at `at`, correctly rounded, and its end. NaN if there is any doubt."""
    negative = text[at] == _MINUS
    at += np.uint64(negative)
    begin, digits, power = at, np.uint64(0), np.int64(0)
    while text[at] - _ZERO_DIGIT < _TEN:
        digits, at = digits * _TEN + (text[at] - _ZERO_DIGIT), at + _ONE
    count = np.int64(at - begin)
    if text[at] == mark:
        at += _ONE
        point = at
        if count == 1 and digits == 0:
            while text[at] == _ZERO_DIGIT:
                at += _ONE
            count -= np.int64(at - point) + 1
        while at + _EIGHT <= np.uint64(len(text)):
            word = np.uint64(0)
            for byte in range(8):
                word |= np.uint64(text[at + np.uint64(byte)]) << np.uint64(8 * byte)
            eight = _eight_digits(word)
            if eight < 0:
                break
            digits, at = digits * np.uint64(10**8) + np.uint64(eight), at + _EIGHT
        while text[at] - _ZERO_DIGIT < _TEN:
            digits, at = digits * _TEN + (text[at] - _ZERO_DIGIT), at + _ONE
        power = -np.int64(at - point)
        count -= power
        if power == 0:
            return np.nan, at
    if at == begin or count > _MOST_DIGITS:
        return np.nan, at
    if text[at] | 32 == _E:
        at += _ONE
        sign, exponent = -1 if text[at] == _MINUS else 1, np.int64(0)
        at += np.uint64(text[at] == _MINUS or text[at] == _PLUS)
        begin = at
        while text[at] - _ZERO_DIGIT < _TEN:
            exponent, at = (
                min(10 * exponent + np.int64(text[at] - _ZERO_DIGIT), np.int64(1 << 40)),
                at + _ONE,
            )
        if at == begin:
            return np.nan, at
        power += sign * exponent
    if power == 0 or digits == 0:
        value = np.float64(digits)
    elif abs(power) <= _MOST_POWER:
        value = _scaled(digits, powers[power + _MOST_POWER, 0], powers[power + _MOST_POWER, 1])
    else:
        value = np.float64(np.nan)
    return -value if negative else value, at


@kernel
def _eight_digits(word: Any) -> Any:
    """The number that eight characters spell, the first in the lowest byte, or else -1."""
    digits = np.int64(word) ^ 0x3030303030303030
    if (digits | (digits + 0x0606060606060606)) & ~0x0F0F0F0F0F0F0F0F:
        return -1
    pairs = (10 * digits + (digits >> 8)) & 0x00FF00FF00FF00FF
    fours = (100 * pairs + (pairs >> 16)) & 0x0000FFFF0000FFFF
    return (10_000 * fours + (fours >> 32)) & 0xFFFFFFFF


@kernel
def _scaled(digits: Any, power: float, power_rest: float) -> float:
    """digits × (power + power_rest), or NaN if twice the precision leaves the rounding open."""
    high = np.float64(digits)
    rest = np.float64(np.int64(digits - np.uint64(high)))
    product = high * power
    (a, b), (c, d) = _halves(high), _halves(power)
    error = ((a * c - product) + a * d + b * c) + b * d  # exact, by Dekker's product
    error += high * power_rest + rest * power
    slack = product * 2.0**-98
    value = product + (error - slack)
    return value if value == product + (error + slack) else np.nan


@kernel
def _halves(value: float) -> tuple[float, float]:
    """Two floats of 26 bits, with `value` as their sum."""
    spread = value * (2.0**27 + 1)
    high = spread - (spread - value)
    return high, value - high
