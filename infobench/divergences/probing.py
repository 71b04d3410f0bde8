"""What can be learnt about a user's function from its values: its rounding and its shape."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.core import cgutils
lazy from numpy.polynomial import Chebyshev, Polynomial

from infobench.divergences.domain import Domain
from infobench.kernels.lanes import Lanes, Variable, fma, maximum, minimum, rarely, where

type Scalar = Callable[[float], float]
type OnLanes = Callable[[Lanes], Lanes]

EPSILON = 2.0**-52
# Uneven, so that no pattern of roundings repeats along them.
_SPOTS = np.cos(np.pi * (np.arange(400) + 0.5) / 400)
_DEGREE, _KEPT_TERMS, _WIDEST_REACH = 20, 8, 1 / 64


def hidden_size(function: Scalar, x: float, slope: Scalar = lambda _: 0.0) -> float:
    """The size of the terms that cancel inside the function near x, as in x − ln x − 1 near 1.

    It shows as scatter about a smooth curve. It is 0 if the values' own rounding explains that.
    """
    sizes = [0.0]
    for step in 1e-4 * max(abs(x), 1.0) * np.array([-1, 1]):
        points = x + step * (1 + 1e-3 * _SPOTS[::10])
        _, scatter = _fitted(function, points, 5)
        visible = abs(function(x + step)) + abs((x + step) * slope(x + step))
        if scatter > 16 * EPSILON * visible:
            sizes.append(2 * scatter / EPSILON)
    return max(sizes)


class Expansion(NamedTuple):
    """f(1 + u) − f(1) = tangent·u + kink·|u| + u²·Σ cₖuᵏ for |u| < reach.

    The cₖ are `below` for u < 0, and `above` for u > 0. f's own values are off by up to `noise`.
    Less the tangent, they grow as |u| to this `power`.
    """

    tangent: float
    kink: float
    below: np.ndarray
    above: np.ndarray
    power: float
    reach: float
    noise: float

    def beyond_tangent(self, u: Lanes) -> Lanes:
        total = u.like(0.0)
        for below, above in zip(self.below[::-1], self.above[::-1], strict=True):
            total = fma(total, u, above if above == below else where(u < 0.0, below, above))
        return fma(total, u * u, self.kink * abs(u))


def expansion_at_one(f: Scalar) -> Expansion:
    """From the widest stretch on which polynomials fit f to its rounding, so that noise averages.

    If none does, as for |t − 1|^1.5, there are no cₖ, and the tangent is a slope that fits under f.
    """
    noise = 4 * EPSILON * hidden_size(f, 1.0)
    with np.errstate(all="ignore"):
        far, near = (np.float64(f(1 + u) + f(1 - u) - 2 * f(1.0)) for u in (2.0**-15, 2.0**-16))
        power = float(np.nan_to_num(np.log2(far / near), nan=2.0, posinf=2.0, neginf=2.0))
    for width in 0.25 ** np.arange(1, 8):
        allowed = noise + 32 * EPSILON * max(abs(f(1 - width)), abs(f(1 + width)))
        whole, halves = [_SPOTS], [(_SPOTS - 1) / 2, (_SPOTS + 1) / 2]
        for stretches, degree in ((whole, _DEGREE), (halves, _DEGREE - 6)):
            fits = [_fitted(f, 1 + width * spots, degree) for spots in stretches]
            if all(scatter <= allowed for _, scatter in fits):
                below, above = (_taylor(fits[side][0], allowed) for side in (0, -1))
                slopes = np.array([above[1] + below[1], above[1] - below[1]]) / 2
                tangent, kink = np.where(abs(slopes) * width > 1e3 * allowed, slopes, 0.0)
                reach = min(width / 8, _WIDEST_REACH)
                return Expansion(tangent, kink, below[2:], above[2:], power, reach, noise)
    wide, narrow = ((f(1 + h) - f(1 - h)) / (2 * h) for h in (2**-11, 2**-12))
    nothing = np.full(1, math.nan)
    return Expansion((4 * narrow - wide) / 3, 0.0, nothing, nothing, power, _WIDEST_REACH, noise)


def _fitted(function: Scalar, points: np.ndarray, degree: int) -> tuple[Chebyshev, float]:
    """A polynomial through the function's values, and their furthest distance from it."""
    values = np.array([function(x) for x in points.tolist()])
    if not np.isfinite(values).all():
        return Chebyshev([0.0]), math.nan
    curve = Chebyshev.fit(points - points[0], values, degree)
    # Once more on what is left, or the fit's own rounding would pass for the function's.
    curve += Chebyshev.fit(points - points[0], values - curve(points - points[0]), degree)
    scatter = float(abs(curve(points - points[0]) - values).max())
    return Chebyshev(curve.coef, curve.domain + (points[0] - 1)), scatter


def _taylor(curve: Chebyshev, noise: float) -> np.ndarray:
    """The first coefficients in powers of u = t − 1. Terms that are all noise would only add it."""
    powers = curve.trim(noise / 100).convert(kind=Polynomial).coef
    return np.pad(powers, (0, _KEPT_TERMS + 2))[: _KEPT_TERMS + 2]


def derivative(function: OnLanes, domain: Domain, hidden: float) -> OnLanes:
    """The slope of an increasing function, by extrapolated differences at ever smaller steps.

    Where no estimate settles it is 0, as at the flat point of x³, or infinite if there is none.
    """

    def by_steps_from(x: Lanes, widest: Lanes) -> tuple[Lanes, Lanes]:
        step, best, least = Variable(widest), Variable(x.like(math.inf)), Variable(x.like(math.inf))
        chord, estimate = Variable(x.like(math.nan)), Variable(x.like(math.nan))
        rounding = Variable(x.like(0.0))
        with cgutils.for_range(x.builder, cgutils.intp_t(20)):
            hopeful = ~(rounding.get() > least.get())  # smaller steps only add to the rounding
            with x.builder.if_then(hopeful.any()):
                left = maximum(x - step.get(), domain.low)
                right = minimum(x + step.get(), domain.high)
                ends = function(left), function(right)
                new_chord = (ends[1] - ends[0]) / (right - left)
                new = new_chord + (new_chord - chord.get()) / 15.0
                lost = EPSILON * (abs(ends[0]) + abs(ends[1]) + hidden) / abs(ends[1] - ends[0])
                error = abs(estimate.get() / new - 1.0) / 64.0 + lost
                better = hopeful & (error < least.get())
                best.set(where(better, new, best.get()))
                least.set(where(better, error, least.get()))
                rounding.set(where(hopeful, lost, rounding.get()))
                chord.set(new_chord)
                estimate.set(new)
                step.set(0.25 * step.get())
        return best.get(), least.get()

    def slope(x: Lanes) -> Lanes:
        near, near_error = by_steps_from(x, 0.125 * abs(x))

        def with_wider_steps() -> Lanes:
            wide, wide_error = by_steps_from(x, 512.0 * maximum(abs(x), 1.0))
            found = where(wide_error < near_error, wide, near)
            unsettled = where(found < math.inf, 0.0, math.inf)
            return where(minimum(wide_error, near_error) < 1e-3, found, unsettled)

        return rarely(near_error > 1e-11, with_wider_steps, near)

    return slope
