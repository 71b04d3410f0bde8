"""Fast forms for a user's f-divergence: a blocked product whose step is q·f(p/q).

The step runs f in quick arithmetic, with no care for zeros or for cancellation. Where f takes the
logarithm or a root of t = p/q itself, those of p and q are features, and so leave the pair loop.
The step's error follows the ratio, so it is measured against the stable term over all ratios.
That gives the form's error bound, and the least entry that it can take.
"""

import math
from fractions import Fraction
from itertools import compress
from typing import NamedTuple

import numpy as np

from infobench.divergences.forms import Form, Side
from infobench.kernels.elementary import log, power, power_parts
from infobench.kernels.lanes import Lanes, fma, maximum, where
from infobench.kernels.microkernel import Product
from infobench.kernels.pointwise import Pointwise
from infobench.kernels.tracing import instruction_count
from infobench.kernels.user_functions import UserFunction


class _Precision(NamedTuple):
    # The most powers of 2 that a ratio may be from 1.
    binades: int
    # The error that a term may have as a share of itself; tiles keep twice as much in reserve.
    share: float


_FLOAT32 = np.dtype(np.float32)
_PRECISIONS: dict[np.dtype, _Precision] = {
    np.dtype(np.float64): _Precision(300, 4e-12),
    _FLOAT32: _Precision(100, 1.2e-5),
}
# Ratios within so many powers of 2 set the error bound. A form must hold to the second number.
_USUAL_BINADES, _FEWEST_BINADES = 8, 24
# The larger entry of a probe is below e to minus this, as a logarithm's rounding grows with it.
_PROBED_LOG = 8
# Nanoseconds for an instruction of the step, and for an entry's logarithm or power.
_INSTRUCTION_COST, _HOISTED_COST = 0.035, 3.0


def ratio_forms(f: UserFunction, term: Pointwise, slopes: tuple[float, float]) -> tuple[Form, ...]:
    """For the `term` q·f(p/q) + slopes·(p, q): a form for each precision that serves this f."""
    if not f.is_vectorised:
        return ()
    step = _Step(f, term, slopes)
    return tuple(filter(None, map(step.form, _PRECISIONS)))


class _Step:
    def __init__(self, f: UserFunction, term: Pointwise, slopes: tuple[float, float]) -> None:
        self._term, self._slopes = term, slopes
        asked: dict[float, Lanes] = {}
        length = instruction_count(lambda t: f.quickly(t, lambda a: asked.setdefault(a, t)))
        # The powers of t that f takes, with 0 for the logarithm.
        self._orders = orders = list(asked)
        self._cost = _INSTRUCTION_COST * (length + len(orders) + 3)

        def step(total: Lanes, x: list[Lanes], y: list[Lanes], _: Lanes) -> Lanes:
            """The two sides' features may come in either order. At a pole they are all 0."""
            known = {a: u * v if a else u + v for a, u, v in zip(orders, x[2:], y[2:], strict=True)}
            unseen = _PRECISIONS[total.dtype].binades + np.finfo(total.dtype).nmant + 1
            ratio = fma(x[0], y[0], 2.0**-unseen)  # so that f is finite at a pole, if it can be
            return fma(x[1] * y[1], f.quickly(ratio, known.__getitem__), total)

        def one_step(p: Lanes, q: Lanes, is_single: Lanes) -> Lanes:
            sides = [
                [feature.formula(x, x, *map(x.like, feature.parameters)) for feature in features]
                for x, features in zip((p, q), self._features(0.0), strict=True)
            ]

            def in_precision(dtype: np.dtype) -> Lanes:
                zero = p.like(0.0).to(dtype)
                left, right = ([x.to(dtype) for x in side] for side in sides)
                return step(zero, left, right, zero).widened()

            double, single = map(in_precision, _PRECISIONS)
            return where(is_single > 0.0, single, double) + fma(p, slopes[0], q * slopes[1])

        group = 2 + len(orders)
        self._product, self._one_step = Product(step, 4, group=group, run=12 * group), one_step

    def form(self, dtype: np.dtype) -> Form | None:
        """None if the step is too rough in this precision, or holds for too few ratios.

        Entries below the least are raised to it if the term has all but reached its limit by
        then. Otherwise their row's offset is NaN, which leaves that row to the term.
        """
        reach, error = self._measured(dtype)
        if reach < _FEWEST_BINADES:
            return None
        least, terms = 2.0**-reach, (self._term, self._term.reversed)

        def by_raising(term: Pointwise, count: int) -> float:
            """By convexity, it is worst if the raised entries face the other row's whole mass."""
            at_zero, raised = term([0.0, min(count * least, 1.0)], 1.0).tolist()
            return abs(at_zero - raised)

        def is_harmless(term: Pointwise) -> bool:
            noise = 100 * float(np.finfo(dtype).eps) * term([least], 1.0).item()
            return by_raising(term, 256) <= 10 * error + noise

        def bound(_: np.dtype, depth: int, rounding: float) -> float:
            # Weighted by the entries, the sizes of their logarithms average at most ln d.
            growth = 1 + math.log(depth) / _PROBED_LOG if 0 in self._orders else 1
            moved = sum(by_raising(term, depth) for term in compress(terms, raises))
            return 2.001 * error * growth + moved

        raises = list(map(is_harmless, terms))
        left, right = (
            Side(features, Pointwise(_offset, (slope, 0.0 if is_raised else least)))
            for features, slope, is_raised in zip(
                self._features(least), self._slopes, raises, strict=True
            )
        )
        return Form(
            self._product,
            (left, right),
            self._cost,
            entry_cost=1.2 + _HOISTED_COST * len(self._orders),
            absolute_error=bound,
            has_float32=dtype == _FLOAT32,
            is_rough=dtype == _FLOAT32,
        )

    def _features(self, least: float) -> tuple[tuple[Pointwise, ...], ...]:
        """(p, 1, …) and (1/q, q, …): their products are t and q, and then come the orders."""

        def hoisted(order: float, sign: int) -> Pointwise:
            if order:
                return Pointwise(_power, (least, *power_parts(Fraction(sign * order))))
            return Pointwise(_log, (least, sign))

        entry = Pointwise(_entry, (least,))
        return (
            (entry, Pointwise(_one), *(hoisted(order, 1) for order in self._orders)),
            (Pointwise(_inverse, (least,)), entry, *(hoisted(order, -1) for order in self._orders)),
        )

    def _measured(self, dtype: np.dtype) -> tuple[int, float]:
        """For how many binades the step errs by at most error·(p + q) + share·term; that error."""
        (binades, share), floats = _PRECISIONS[dtype], np.finfo(dtype)
        # Each entry's powers must be normal numbers too.
        binades = min(binades, int((floats.maxexp - 4) / max([1, *map(abs, self._orders)])))
        close, usual = np.geomspace(1e-17, 1, 2000), np.linspace(0, _USUAL_BINADES, 6000)
        distances = np.unique(np.concatenate([close, usual, np.linspace(0, binades + 1, 6000)]))
        scattered = np.arange(len(distances)) * (math.sqrt(5) - 1) / 2 % 1
        larger = np.exp(-_PROBED_LOG - scattered)
        p = np.stack([larger, larger * 2.0**-distances])
        q, unit, is_usual = p[::-1], float(floats.epsneg), distances <= _USUAL_BINADES
        with np.errstate(all="ignore"):
            exact, quick = self._term(p, q), Pointwise(self._one_step, (float(dtype == _FLOAT32),))
            # What rounding the ratio does. It need not show in a sample, right beside a kink.
            shifted = abs(self._term(p * (1 + 2.0**-20), q) - exact) * (2.0**20 * 4 * unit)
            # A term grows away from p = q, so the sample before bounds those up to this one.
            before = np.pad(exact[:, :-1], ((0, 0), (1, 0)))
            errors = (np.maximum(abs(quick(p, q) - exact), shifted) - share * before) / (p + q)
            error, size = 2 * errors[:, is_usual].max(), (exact / (p + q))[:, is_usual].max()
        if not error <= 1e4 * unit * size < math.inf:
            return 0, math.inf
        first_failure = distances[~(errors <= error).all(axis=0)].min(initial=binades + 1)
        return int(first_failure) - 1, 1.5 * error  # with room for what samples miss


def _entry(x: Lanes, _: Lanes, least: Lanes) -> Lanes:
    return maximum(x, least)


def _inverse(x: Lanes, _: Lanes, least: Lanes) -> Lanes:
    return 1.0 / maximum(x, least)


def _log(x: Lanes, _: Lanes, least: Lanes, sign: Lanes) -> Lanes:
    return sign * log(maximum(x, least))


def _power(x: Lanes, _: Lanes, least: Lanes, high: Lanes, low: Lanes) -> Lanes:
    return power(maximum(x, least), high, low)


def _one(x: Lanes, _: Lanes) -> Lanes:
    return x.like(1.0)


def _offset(x: Lanes, _: Lanes, slope: Lanes, least: Lanes) -> Lanes:
    return where(x < least, math.nan, slope * x)
