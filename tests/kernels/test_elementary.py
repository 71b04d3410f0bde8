"""The error constants that the fast forms' bounds rest on."""

from fractions import Fraction

import numpy as np
import pytest

from infobench.kernels.elementary import (
    QUICK_LOG2_ERROR,
    log_ratio,
    power,
    power_parts,
    quick_log2,
    times_exp,
)
from infobench.kernels.microkernel import Product
from infobench.kernels.pointwise import Pointwise
from infobench.kernels.products import DOT, multiply, pack
from tests.oracle import mp

EPSILON = 2.0**-53


def test_log_ratio_is_good_to_a_few_units():
    rng = np.random.default_rng(0)
    p = 2 ** rng.uniform(-1074, 1023, 3000)
    q = np.concatenate([p[:2000] * 2 ** rng.uniform(-1, 1, 2000), p[:1000]]).clip(5e-324)
    expected = [float(mp.log(mp.mpf(a) / mp.mpf(b))) for a, b in zip(p, q, strict=True)]
    np.testing.assert_allclose(Pointwise(log_ratio)(p, q), expected, rtol=6 * EPSILON)


def test_times_exp_is_good_to_a_few_units_beyond_the_range_of_exp():
    rng = np.random.default_rng(1)
    powers = rng.uniform(-700, 700, (2, 2000))
    factor, x = np.exp(powers[0]), powers[1] - powers[0]
    expected = [float(mp.mpf(a) * mp.exp(b)) for a, b in zip(factor, x, strict=True)]
    np.testing.assert_allclose(Pointwise(times_exp)(factor, x), expected, rtol=6 * EPSILON)


def _power(x, _, high, low):
    return power(x, high, low)


@pytest.mark.parametrize("order", [Fraction(1, 3), Fraction(-7, 10), Fraction(2), Fraction(-59.3)])
def test_power_is_as_good_for_large_exponents_as_for_small(order):
    x = 2 ** (np.random.default_rng(3).uniform(-1000, 1000, 1000) / max(abs(float(order)), 1))
    expected = [float(mp.mpf(a) ** (mp.mpf(order.numerator) / order.denominator)) for a in x]
    actual = Pointwise(_power, power_parts(order))(x)
    np.testing.assert_allclose(actual, expected, rtol=4 * (1 + abs(float(order))) * EPSILON)


def _log_step(total, x, y, shift):
    return total + quick_log2(x * y, shift)


@pytest.mark.parametrize("dtype", QUICK_LOG2_ERROR)
def test_quick_log2_is_within_its_stated_error(dtype):
    product, x = Product(_log_step), np.linspace(1, 2, 96_000, endpoint=False, dtype=dtype)
    one = pack(product, np.ones((1, 1), dtype), 0)
    actual = multiply(product, one, pack(product, x[:, None], 1))[0]
    assert np.abs(actual - (np.log2(x.astype(np.float64)) - 0.5)).max() <= QUICK_LOG2_ERROR[dtype]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 17, 257), (200, 33, 600)])
def test_the_product_is_exact_on_integers(shape, dtype):
    (n, m, d), rng = shape, np.random.default_rng(2)
    A, B = rng.integers(-9, 9, (n, d)), rng.integers(-9, 9, (m, d))
    totals = multiply(DOT, pack(DOT, A.astype(dtype), 0), pack(DOT, B.astype(dtype), 1))
    assert np.array_equal(totals[:n, :m], A @ B.T)
