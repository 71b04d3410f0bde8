"""Divergences from users' own scalar functions."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
lazy from numpy.polynomial.legendre import leggauss

from infobench.divergences.bregman import separable_bregman
from infobench.divergences.forms import ENTRY, FORMULA_ERROR, Side, expanded
from infobench.divergences.generators import Elementwise, SeparableGenerator
from infobench.divergences.log_forms import LogForm
from infobench.divergences.probing import (
    EPSILON,
    HiddenSize,
    OnLanes,
    Scalar,
    derivative,
    expansion_at_one,
)
from infobench.divergences.ratios import ratio_forms
from infobench.divergences.record import Divergence
from infobench.divergences.sums import TermSum
from infobench.kernels.bisection import bisect
from infobench.kernels.elementary import log_ratio, mean_decay, times_exp
from infobench.kernels.lanes import Lanes, fma, maximum, minimum, rarely, where
from infobench.kernels.pointwise import Pointwise
from infobench.kernels.user_functions import UserFunction
from infobench.rows.domain import REALS, SIMPLEX, Domain

# Users' formulas are rougher than ours, so a form may cancel less of them.
_TERM_ERROR = 1e-12
_POSITIVE_PROBES = np.concatenate([np.geomspace(1e-6, 0.05, 15), np.linspace(0.07, 1.97, 39)])
_POSITIVE_PROBES = np.concatenate([_POSITIVE_PROBES, np.geomspace(2.1, 1e4, 20)])
_PROBES = np.concatenate([-_POSITIVE_PROBES[::-1], _POSITIVE_PROBES])


def bregman(
    phi: Scalar,
    grad: Scalar,
    hess: Scalar | None = None,
    grad_inverse: Scalar | None = None,
    *,
    domain: tuple[float, float] | None = None,
    name: str = "bregman",
) -> Divergence:
    """The Bregman divergence Σ phi(p) − phi(q) − grad(q)·(p − q).

    Parameters
    ----------
    phi, grad : functions of one float
        A convex function and its derivative, which Numba can compile.
    hess, grad_inverse : functions of one float, optional
        The second derivative and the inverse of `grad`; found numerically if not given. `hess`
        makes nearly equal rows faster, and keeps their digits where `grad` flattens out.
    domain : (low, high), optional
        The interval on which phi is convex. By default, wherever phi is finite. Where it gives
        NaN at 0 or 1, as x·ln x does, its limit is used.
    name : str

    Examples
    --------
    >>> import infobench as ib
    >>> quartic = ib.bregman(lambda x: x**4, lambda x: 4 * x**3)
    >>> quartic([2.0], [1.0])
    11.0
    """
    given = {"phi": phi, "grad": grad, "hess": hess, "grad_inverse": grad_inverse}
    compiled = {role: UserFunction(f, role) for role, f in given.items() if f is not None}
    if not {"phi", "grad"} <= compiled.keys():
        raise ValueError("bregman needs both phi and grad")
    value, slope = _with_limits(compiled["phi"]), _with_limits(compiled["grad"])
    on_arrays, grad_on_arrays = _on_arrays(value), _on_arrays(slope)
    interval = _interval(domain, on_arrays)
    hidden_in_phi, hidden_in_grad = HiddenSize(on_arrays), HiddenSize(grad_on_arrays)
    hidden = {"grad": hidden_in_phi, "hess": hidden_in_grad}
    _check_derivatives(compiled, hidden, _PROBES[interval.contains(_PROBES)])
    curvature = compiled.get("hess") or derivative(slope, interval, hidden_in_grad)

    nodes = 3 if hess is None else 7  # a derived curvature is costly, and serves tiny gaps only
    most_hidden = _hidden_from_the_offsets(on_arrays, grad_on_arrays, hidden_in_phi, interval)

    def term(p: Lanes, q: Lanes) -> Lanes:
        gap, at_p, at_q, tangent = p - q, value(p), value(q), slope(q)
        direct = at_p - at_q - tangent * gap

        def by_curvature() -> Lanes:
            return gap * (gap * _quadrature(curvature, q, gap, nodes, taper=1))

        def by_gradient() -> Lanes:
            """Cheaper than a derived curvature, until its own differences cancel too."""
            rise = _quadrature(lambda x: slope(x) - tangent, q, gap, 4)
            size = abs(gap) * (abs(tangent) + hidden_in_grad(q)) + abs(rise * q)
            return _refined(gap * rise, size, by_curvature, 2e-5)

        size = abs(at_p) + abs(at_q) + abs(tangent) * (abs(p) + abs(q)) + hidden_in_phi(q)
        result = _refined(direct, size, by_gradient if hess is None else by_curvature, 1e-3)
        result = where(result < 0.0, 0.0, result)
        result = rarely(abs(tangent) == math.inf, lambda: at_steep(q, direct), result)
        undefined = (at_p - at_p) + (at_q - at_q)  # NaN outside the domain, else 0
        return where(p == q, 0.0, result) + undefined

    def at_steep(q: Lanes, direct: Lanes) -> Lanes:
        """An infinite gradient is right at an edge of the domain, and an overflow inside it."""
        step = fma(abs(q), EPSILON, math.ulp(0.0))
        inside = (q > interval.low) & (q < interval.high)
        for neighbour in (q - step, q + step):
            inside = inside & (abs(value(neighbour)) < math.inf)
        return where(inside | (direct < 0.0), math.nan, direct)

    def gradient_gap(q: Lanes, c: Lanes) -> Lanes:
        at_q, at_c = slope(q), slope(c)
        return _refined(
            at_q - at_c,
            abs(at_q) + abs(at_c) + hidden_in_grad(c),
            lambda: (q - c) * _quadrature(curvature, c, q - c, nodes),
            1e-5 if hess is None else 0.01,
        )

    def conjugate(q: Lanes) -> Lanes:
        return q * slope(q) - value(q)

    def derived_hess(x: Lanes) -> Lanes:
        return where(abs(slope(x)) == math.inf, math.inf, curvature(x))

    def hidden_error(dtype: np.dtype, depth: int, rounding: float) -> float:
        return 8 * EPSILON * depth * most_hidden

    generator = SeparableGenerator.quiet(
        on_arrays,
        grad_on_arrays,
        _on_arrays(derived_hess if hess is None else curvature),
        _on_arrays(compiled["grad_inverse"])
        if grad_inverse is not None
        else partial(invert_increasing, grad_on_arrays, interval),
    )
    sides = Side((ENTRY,), on_arrays), Side((grad_on_arrays,), _on_arrays(conjugate))
    plain = replace(expanded(*sides, 3.0, error=FORMULA_ERROR), absolute_error=hidden_error)
    formulas = Pointwise(term), Pointwise(gradient_gap)
    record = separable_bregman(name, interval, *formulas, generator, 10.0, plain, _TERM_ERROR)
    portable = {role: function.portable for role, function in compiled.items()}
    return replace(record, recipe=(partial(bregman, **portable, domain=domain, name=name), ()))


def _quadrature(
    function: OnLanes, start: Lanes, length: Lanes, nodes: int, taper: int = 0
) -> Lanes:
    """Gauss's rule for the mean of (1 − s)^taper·function(start + s·length) over s in [0, 1]."""
    places, weights = leggauss(nodes)
    terms = (
        function(fma(length, s, start)) * (weight / 2 * (1 - s) ** taper)
        for s, weight in zip((places + 1) / 2, weights, strict=True)
    )
    return reduce(operator.add, terms)


def _if_agreed(smooth: Lanes, direct: Lanes, size: Lanes) -> Lanes:
    """A quadrature or a series does not cancel for close entries, but is blind to a kink.

    So it is used where it agrees with the definition, to the rounding of terms of this size.
    """
    return where((abs(smooth - direct) <= 8 * EPSILON * size) & (size < math.inf), smooth, direct)


def _refined(direct: Lanes, size: Lanes, smooth: Callable[[], Lanes], share: float) -> Lanes:
    """`_if_agreed`, only where `direct` has cancelled to less than this share of its terms."""
    return rarely(abs(direct) < share * size, lambda: _if_agreed(smooth(), direct, size), direct)


def _hidden_from_the_offsets(
    phi: Elementwise, grad: Elementwise, hidden: HiddenSize, domain: Domain
) -> float:
    """The largest hidden size that phi(x) and x·grad(x) do not show. Both vanish at a root."""
    x = np.sort(hidden.places[(abs(hidden.places) < 2.0**24) & domain.contains(hidden.places)])
    with np.errstate(all="ignore"):
        unseen = EPSILON * hidden.at(x) > FORMULA_ERROR * (abs(phi(x)) + abs(x * grad(x)))
        turns = x[1:][grad(x[:-1]) * grad(x[1:]) <= 0]
    return float(hidden.at(np.concatenate([x[unseen], turns])).max(initial=1.0))


def f_divergence(
    f: Scalar,
    *,
    at_zero: float | None = None,
    slope_at_infinity: float | None = None,
    name: str = "f_divergence",
) -> Divergence:
    """The f-divergence Σ q f(p/q), in the textbook order: t·ln t gives KL(p‖q).

    The tangent at 1, which sums to 0 over distributions, is taken off f, so that rounding in
    the rows' sums cannot make a value negative.

    Parameters
    ----------
    f : function of one float
        Convex for t > 0, with f(1) = 0, and such that Numba can compile it.
    at_zero, slope_at_infinity : float, optional
        The limits of f(t) at 0 and of f(t)/t at infinity, which price zeros. By default they
        are found numerically.
    name : str

    Examples
    --------
    >>> import infobench as ib
    >>> pearson = ib.f_divergence(lambda t: (t - 1) ** 2)
    >>> pearson([0.75, 0.25], [0.5, 0.5])
    0.25
    """
    function = UserFunction(f, "f")
    if not abs(function.at(1.0)) <= 1e-12:
        raise ValueError(f"f(1) must be 0, but it is {function.at(1.0):.6g}")
    at_one = function.at(1.0)
    _check_convex(function)
    near_one = expansion_at_one(function.at)
    tangent = near_one.tangent
    if at_zero is None:
        at_zero = _limit(function.at, -1, "f(t) at 0", "at_zero")
    if slope_at_infinity is None:
        slope_at_infinity = _limit(
            lambda t: function.at(t) / t, 1, "f(t)/t at infinity", "slope_at_infinity"
        )
    price_of_q, price_of_p = at_zero - at_one + tangent, slope_at_infinity - tangent

    above = _tail(lambda x: (function.at(math.exp(x)) - at_one) / math.exp(x) - tangent)
    below = _tail(lambda x: function.at(math.exp(-x)) - at_one + tangent)

    def tail(r: Lanes) -> tuple[Lanes, Lanes]:
        factor, growth = (where(r > 0.0, a, b) for a, b in zip(above(r), below(-r), strict=True))
        return factor, growth

    def beyond_range(p: Lanes, q: Lanes) -> Lanes:
        factor, growth = tail(log_ratio(p, q))
        return times_exp(maximum(p, q) * factor, growth)

    def term(p: Lanes, q: Lanes) -> Lanes:
        ratio = p / q
        excess = function(ratio) - at_one - tangent * (ratio - 1.0)

        def unrounded(u: Lanes) -> Lanes:
            """The excess at 1 + u, and not at the float nearest to that."""
            return times_exp(excess, near_one.power * log_ratio(abs(u), abs(ratio - 1.0)))

        def by_expansion() -> Lanes:
            u = (p - q) / q
            expanded = near_one.beyond_tangent(u)
            direct = rarely(abs(u) < 1e-4, lambda: unrounded(u), excess)
            size = 1e4 * abs(expanded) + abs(tangent * u) + near_one.noise / EPSILON
            return _if_agreed(expanded, direct, size)

        result = q * rarely(abs(ratio - 1.0) < near_one.reach, by_expansion, excess)
        overflowed = ~(abs(result) < math.inf) & (minimum(p, q) > 0.0)
        result = rarely(overflowed, lambda: beyond_range(p, q), result)
        result = where(p == 0.0, q * price_of_q, where(q == 0.0, p * price_of_p, result))
        return where((p == q) | (result < 0.0), 0.0, result)

    def in_logs(r: Lanes, _: Lanes, lost: Lanes) -> tuple[Lanes, Lanes]:
        """The term at the nearest ratio that floats have, moved to the true one by its power."""
        size = abs(r)
        smaller = minimum(times_exp(r.like(1.0), -size), 1 - EPSILON)
        value = term(where(r > 0.0, 1.0, smaller), where(r > 0.0, smaller, 1.0))
        moved = times_exp(value, near_one.power * log_ratio(lost, 1.0 - smaller))
        is_far = (size > 700.0) | ~(value < math.inf)
        factor, growth = tail(r)
        factor = where(is_far, factor, where(size < 1e-4, where(size > 0.0, moved, 0.0), value))
        factor = where(r == math.inf, price_of_p, where(r == -math.inf, price_of_q, factor))
        return factor, where(is_far & (size < math.inf), growth, 0.0)

    largest = float(at_zero - at_one + slope_at_infinity)
    build = partial(f_divergence, at_zero=at_zero, slope_at_infinity=slope_at_infinity, name=name)
    recipe = (build, (function.portable,))
    total = TermSum(Pointwise(term))
    forms = ratio_forms(function, total.term, (-tangent, tangent - at_one))
    cost = max([Divergence.term_cost, *(form.entry_cost + 3 * form.cost for form in forms)])
    return Divergence(
        name,
        SIMPLEX,
        (total,),
        forms,
        cost,
        monotone=True,
        maximum=largest,
        recipe=recipe,
        in_logs=LogForm(in_logs, has_float32=False),
    )


def _tail(function: Scalar) -> Callable[[Lanes], tuple[Lanes, Lanes]]:
    """function(x) as factor·exp(growth), for an x = |ln t| at which f or t overflows.

    The usual f are a + b·tᶜ or a + b·ln t by then. If this one is not, the result is NaN.
    """
    end = next((x for x in 700 * 0.9 ** np.arange(60) if math.isfinite(function(x))), math.nan)
    step = end / 16
    values = np.array([function(end - k * step) for k in (3, 2, 1, 0)])
    with np.errstate(all="ignore"):
        rises = np.diff(values)
        growths = np.log(rises[1:] / rises[:-1])
    last, rate, slope = values[-1], 0.0, math.nan
    if abs(rises[-1]) <= 1e-13 * abs(last):
        slope = 0.0
    elif abs(growths[1] - growths[0]) < 1e-9:
        rate = growths[1] / step if abs(growths[1]) > 1e-12 else 0.0
        slope = rises[-1] * (rate / -math.expm1(-rate * step) if rate else 1 / step)

    def extrapolated(x: Lanes) -> tuple[Lanes, Lanes]:
        beyond = where(x > end, x - end, math.nan)
        rise = beyond * mean_decay(abs(rate * beyond))
        growth = maximum(rate * beyond, 0.0)
        size = max(abs(last), 1.0)  # which may be at the very end of the range
        factor = fma(rise, slope / size, times_exp(x.like(last / size), -growth))
        return factor, growth + math.log(size)

    return extrapolated


def _on_arrays(function: OnLanes) -> Pointwise:
    def formula(x: Lanes, _: Lanes) -> Lanes:
        return function(x)

    return Pointwise(formula)


def _with_limits(function: UserFunction) -> OnLanes:
    """The function, with its limit in place of a NaN at 0 or 1."""
    limits = {}
    for edge in (0.0, 1.0):
        for side in (-1, 2) if math.isnan(function.at(edge)) else ():
            step = math.nextafter(edge, side) - edge
            closest, close = function.at(edge + step), function.at(edge + 1024 * step)
            if abs(closest - close) < 1e-9:
                limits[edge] = closest if abs(closest) > 1e-300 else 0.0

    def patched(x: Lanes) -> Lanes:
        result = function(x)
        for edge, limit in limits.items():
            result = where(x == edge, limit, result)
        return result

    return patched


def _interval(bounds: Any, phi: Elementwise) -> Domain:
    def admits(entries: np.ndarray) -> np.ndarray:
        return np.isfinite(phi(entries))

    requirement = "numbers at which phi is finite"
    if bounds is None:
        return Domain(requirement, admits=admits)
    if np.shape(bounds) != (2,) or not bounds[0] < bounds[1]:
        raise ValueError(f"domain must be (low, high), with low < high; got {bounds!r}")
    low, high = max(float(bounds[0]), REALS.low), min(float(bounds[1]), REALS.high)
    return Domain(f"{requirement}, from {bounds[0]:g} to {bounds[1]:g}", low, high, admits=admits)


def _check_derivatives(
    functions: dict[str, UserFunction], hidden: dict[str, HiddenSize], probes: np.ndarray
) -> None:
    """Catch a wrong derivative or a concave phi, whose values would be meaningless."""
    phi, grad = functions["phi"].at, functions["grad"].at
    for x in probes.tolist():
        left, right = x - 1e-4 * abs(x), x + 1e-4 * abs(x)
        if grad(right) < grad(left) - 1e-9 * (1 + abs(grad(left))):
            raise ValueError(
                f"phi must be convex, but grad falls at {x:.3g}; if that is outside the "
                "intended domain, give domain=(low, high)"
            )
        for role, function in (("grad", phi), ("hess", grad)):
            if role not in functions:
                continue
            chord = (function(right) - function(left)) / (right - left)
            slopes = [functions[role].at(point) for point in (left, x, right)]
            size = 1 + abs(function(x)) + hidden[role].at(x)
            noise = 1e-5 * abs(chord) + 1e-13 * size / (right - left)
            if chord < min(slopes) - noise or chord > max(slopes) + noise:
                raise ValueError(
                    f"{role}({x:.3g}) is {slopes[1]:.6g}, but the slope of "
                    f"{'phi' if role == 'grad' else 'grad'} there is {chord:.6g}"
                )


def _check_convex(function: UserFunction) -> None:
    values = np.array([function.at(t) for t in _POSITIVE_PROBES])
    for t in _POSITIVE_PROBES[np.isnan(values)][:1]:
        raise ValueError(f"f must be defined for every t > 0, but f({t:.3g}) is NaN")
    with np.errstate(all="ignore"):
        slopes = np.diff(values) / np.diff(_POSITIVE_PROBES)
        falls = np.diff(slopes) < -1e-7 * (1 + np.abs(slopes[1:]))
    for t in _POSITIVE_PROBES[1:-1][falls][:1]:
        raise ValueError(f"f must be convex, but its slope falls at t = {t:.3g}")


def _limit(function: Scalar, direction: int, what: str, option: str) -> float:
    """The limit along t = 10^(direction·k), from the furthest values that are finite."""
    if direction < 0 and not math.isnan(function(0.0)):
        return function(0.0)
    values = [function(10.0 ** (direction * k)) for k in (10, 20, 40, 60, 80, 100, 200, 300)]
    finite = [value for value in values if math.isfinite(value)]
    if len(finite) < 3:
        return math.inf
    earlier, last = finite[-2] - finite[-3], finite[-1] - finite[-2]
    if abs(last) <= 1e-13 * max(1.0, abs(finite[-1])):
        return finite[-1]
    if last >= 0.99 * earlier > 0:
        return math.inf
    raise ValueError(f"the limit of {what} cannot be found numerically; give {option}=")


def invert_increasing(grad: Elementwise, domain: Domain, y: np.ndarray) -> np.ndarray:
    inside = _PROBES[domain.contains(_PROBES)]
    anchor = inside[len(inside) // 2] if len(inside) else domain.low / 2 + domain.high / 2
    before, after = bisect(
        lambda x: np.where(domain.contains(x), grad(x) < y, x < anchor),
        np.full(y.shape, domain.low),
        np.full(y.shape, domain.high),
    )
    return np.where(domain.contains(after), after, before)
