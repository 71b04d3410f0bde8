"""The divergences by their textbook formulas, in arithmetic wide enough to be exact."""

import math
from functools import cache
from itertools import accumulate

import mpmath
import numpy as np

mp = mpmath.mp.clone()
# Entries one unit in the last place apart cancel 106 bits, and orders near a limit 50 more.
mp.prec = 400
INF = mp.inf


def _x_log(x, y):
    return 0 if x == 0 else INF if y == 0 else x * mp.log(x / y)


def _power_product(p, q, r):
    if (p == 0 and r < 0) or (q == 0 and r > 1):
        return INF
    return 0 if p == 0 or q == 0 else p**r * q ** (1 - r)


def _kl(p, q):
    return _x_log(p, q) - p + q


def _itakura_saito(p, q):
    return p / q - mp.log(p / q) - 1


def _alpha(a):
    r = (1 - a) / 2
    if abs(a) == 1:
        return _kl if a == -1 else lambda p, q: _kl(q, p)

    def term(p, q):
        return (r * p + (1 - r) * q - _power_product(p, q, r)) / (r * (1 - r))

    return term


def _beta(b):
    if b in (0, 1):
        return _kl if b else _itakura_saito

    def term(p, q):
        if q == 0:
            return p**b / (b * (b - 1)) if b > 1 else INF
        return (p**b + (b - 1) * q**b - b * p * q ** (b - 1)) / (b * (b - 1))

    return term


def _wide(function):
    """For formulas that add numbers of any two sizes."""

    def widened(*arguments):
        with mp.workprec(2600):
            return function(*arguments)

    return widened


TERMS = {
    "sqeuclidean": lambda p, q: (p - q) ** 2,
    "generalized_kl": _kl,
    "kl": _kl,
    "itakura_saito": _itakura_saito,
    "logistic": _wide(lambda p, q: _x_log(p, q) + _x_log(1 - p, 1 - q)),
    "exponential": _wide(lambda p, q: mp.exp(p) - mp.exp(q) - mp.exp(q) * (p - q)),
    "jeffreys": lambda p, q: _x_log(p, q) + _x_log(q, p),
    "js": lambda p, q: (_x_log(p, (p + q) / 2) + _x_log(q, (p + q) / 2)) / 2,
    "sqhellinger": lambda p, q: (mp.sqrt(p) - mp.sqrt(q)) ** 2,
    "triangular": lambda p, q: (p - q) ** 2 / (p + q),
    "chi_square": lambda p, q: (p - q) ** 2 / q if q else INF,
    "total_variation": lambda p, q: abs(p - q) / 2,
    "skewed_js": lambda p, q: (3 * _x_log(p, (3 * p + q) / 4) + _x_log(q, (3 * p + q) / 4)) / 4,
    "bump": lambda p, q: ((p - q) / (1 + 100 * (p - q) ** 2)) ** 2,
}


def _area_between(P, Q):
    F, G = (list(accumulate(row)) for row in (P, Q))
    return mp.fsum(abs(f / F[-1] - g / G[-1]) for f, g in zip(F, G, strict=True))


OF_ROWS = {
    "largest_gap": lambda P, Q: max(abs(p - q) for p, q in zip(P, Q, strict=True)),
    "emd": _area_between,
}
ROOTS = {"euclidean": "sqeuclidean", "jensenshannon": "js", "hellinger": "sqhellinger"}


@_wide
def _affinity(P, Q, r):
    pairs = list(zip(P, Q, strict=True))
    products = (p if p == q else _power_product(p, q, r) for p, q in pairs)
    return mp.fsum(products) / mp.fsum(r * p + (1 - r) * q for p, q in pairs)


@cache
def _exact(name, P, Q):
    family, _, rest = name.partition(":")
    if family == "reverse":
        return _exact(rest, Q, P)
    if name in OF_ROWS:
        return OF_ROWS[name](P, Q)
    if name in ROOTS:
        return mp.sqrt(_exact(ROOTS[name], P, Q))
    parameter = mp.mpf(float(rest)) if rest else None
    if family == "renyi" and parameter == 1:
        return _exact("kl", P, Q)
    if family == "renyi":
        return _wide(mp.log)(_affinity(P, Q, parameter)) / (parameter - 1)
    if name == "bhattacharyya":
        return _exact("renyi:0.5", P, Q) / 2
    if name == "fisher_rao":
        return 2 * _wide(mp.acos)(_affinity(P, Q, mp.mpf(0.5)))
    term = {"alpha": _alpha, "beta": _beta}[family](parameter) if rest else TERMS[name]
    return mp.fsum(term(p, q) for p, q in zip(P, Q, strict=True) if p != q)


def exact(name, p, q):
    """The divergence of two float vectors, rounded once."""
    P, Q = (tuple(mp.mpf(float(x)) for x in row) for row in (p, q))
    value = _exact(name, P, Q)
    return float(value) if value < 2**1024 - 2**970 else math.inf


def floor_of(name, width):
    """The absolute error that is allowed besides: for `emd` alone, 1e-14 of the largest cost."""
    return 1e-14 * (width - 1) if name == "emd" else 0.0


def assert_accurate(actual, expected, tolerance, floor=0.0):
    """The accuracy promise, on every entry."""
    actual, expected = np.asarray(actual), np.asarray(expected, np.float64)
    limits = np.finfo(actual.dtype)
    actual = actual.astype(np.float64)
    assert actual.shape == expected.shape
    assert not np.isnan(actual).any()
    assert not np.signbit(actual).any()
    assert (actual[expected == 0] <= floor).all()
    overflows, underflows = expected > float(limits.max), expected < float(limits.tiny)
    assert np.isinf(actual[overflows]).all()
    assert (actual[underflows] <= 2 * float(limits.tiny) + floor).all()
    normal = ~overflows & ~underflows
    np.testing.assert_allclose(actual[normal], expected[normal], rtol=tolerance, atol=floor)
