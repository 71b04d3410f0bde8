"""What can be learnt about a user's function from its values: its rounding and its shape."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils
lazy from numpy.polynomial import Chebyshev, Polynomial
lazy from numpy.polynomial.chebyshev import chebvander

from infobench.divergences.generators import Elementwise
from infobench.kernels.lanes import Lanes, Variable, fma, maximum, minimum, rarely, where
from infobench.rows.domain import Domain

type Scalar = Callable[[float], float]
type OnLanes = Callable[[Lanes], Lanes]

EPSILON = 2.0**-52
# Uneven, so that no pattern of roundings repeats along them.
_SPOTS = np.cos(np.pi * (np.arange(400) + 0.5) / 400)
_BINADES = 64  # on each side of 1
_DEGREE, _KEPT_TERMS, _WIDEST_REACH = 20, 8, 1 / 64


def scatter_near(function: Elementwise, places: np.ndarray, reach: Any) -> np.ndarray:
    """How far the function's values stray from a smooth curve, within `reach` of each place.

    That is its rounding, and far more than its values' own if terms cancel inside it, as in
    x − ln x − 1 near 1. It is NaN where the values are all the same, or not finite.
    """
    spots = _SPOTS[5::10]
    basis = np.linalg.qr(chebvander(spots, 12))[0]
    with np.errstate(all="ignore"):
        wanted = np.multiply.outer(reach, spots)
        points = places[..., None] + wanted
        values = function(points)
        # The points' own rounding is not the function's, so it is taken back.
        slopes = np.gradient(values, spots, axis=-1, edge_order=2) / np.asarray(reach)[..., None]
        moves = values - values[..., :1]
        rises = moves - slopes * (points - places[..., None] - wanted)
        smooth = np.einsum("...k,jk->...j", np.einsum("...j,jk->...k", rises, basis), basis)
        return np.where(moves.any(axis=-1), abs(rises - smooth).max(axis=-1), np.nan)


class HiddenSize:
    """The size of the terms behind a function's rounding, for each sign and exponent of x."""

    def __init__(self, function: Elementwise) -> None:
        exponents = np.arange(-_BINADES, _BINADES)
        self.places = np.multiply.outer([1, -1], np.outer(2.0**exponents, [1.07, 1.41, 1.87]))
        # The least, since the visible terms tell what a binade's larger values add.
        found = np.fmin.reduce(scatter_near(function, self.places, self.places / 1024), axis=-1)
        table = np.zeros((2, 2048))
        for side, sizes in enumerate(2 * found / EPSILON):
            if len(known := np.flatnonzero(np.isfinite(sizes))):
                # Where rounding has frozen the function, it is as coarse as where that began.
                sizes = sizes[known[abs(known - np.arange(len(sizes))[:, None]).argmin(axis=1)]]
                if sizes[_BINADES - 35] > sizes[_BINADES - 20] / 16:  # and so a part of it near 0
                    sizes[: _BINADES - 35] = sizes[_BINADES - 35]
                else:
                    sizes[0] = 0.0
                table[side] = sizes[np.clip(np.arange(2048) - 1023 + _BINADES, 0, len(sizes) - 1)]
        self._table = table.ravel()

    def at(self, x: Any) -> Any:
        return self._table[np.asarray(x, np.float64).view(np.uint64) >> 52]

    def __call__(self, x: Lanes) -> Lanes:
        builder, places = x.builder, (x.bits() >> 52).value
        start = builder.inttoptr(
            cgutils.intp_t(self._table.ctypes.data), x.value.type.element.as_pointer()
        )
        entries = (builder.extract_element(places, ir.IntType(32)(lane)) for lane in range(x.count))
        return Lanes.of(builder, [builder.load(builder.gep(start, [entry])) for entry in entries])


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
    places = 1 + np.array([-1e-4, 1e-4])
    scatter = scatter_near(np.vectorize(f), places, 1e-7)
    noise = 8 * float(scatter[scatter > 16 * EPSILON * abs(np.vectorize(f)(places))].max(initial=0))
    with np.errstate(all="ignore"):
        far, near = (np.float64(f(1 + u) + f(1 - u) - 2 * f(1.0)) for u in (2.0**-15, 2.0**-16))
        power = float(np.nan_to_num(np.log2(far / near), nan=2.0, posinf=2.0, neginf=2.0))
    for width in 0.25 ** np.arange(1, 8):
        allowed = noise + 32 * EPSILON * max(abs(f(1 - width)), abs(f(1 + width)))
        whole, halves = [_SPOTS], [(_SPOTS - 1) / 2, (_SPOTS + 1) / 2]
        for stretches, degree in ((whole, _DEGREE), (halves, _DEGREE - 6)):
            fits = [_fitted(f, 1 + width * spots, degree) for spots in stretches]
            if all(furthest <= allowed for _, furthest in fits):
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


def derivative(function: OnLanes, domain: Domain, hidden: OnLanes) -> OnLanes:
    """The slope of an increasing function, by extrapolated differences at ever smaller steps.

    Where no estimate settles it is 0, as at the flat point of x³, or infinite if there is none.
    """

    def by_steps_from(x: Lanes, widest: Lanes) -> tuple[Lanes, Lanes]:
        step, best, least = Variable(widest), Variable(x.like(math.inf)), Variable(x.like(math.inf))
        chord, estimate = Variable(x.like(math.nan)), Variable(x.like(math.nan))
        rounding, coarseness = Variable(x.like(0.0)), hidden(x)
        with cgutils.for_range(x.builder, cgutils.intp_t(20)):
            hopeful = ~(rounding.get() > least.get())  # smaller steps only add to the rounding
            with x.builder.if_then(hopeful.any()):
                left = maximum(x - step.get(), domain.low)
                right = minimum(x + step.get(), domain.high)
                ends = function(left), function(right)
                new_chord = (ends[1] - ends[0]) / (right - left)
                new = new_chord + (new_chord - chord.get()) / 15.0
                lost = EPSILON * (abs(ends[0]) + abs(ends[1]) + coarseness) / abs(ends[1] - ends[0])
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
