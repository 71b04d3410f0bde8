"""Fast forms: a matrix of divergences as a product of features, with a bound on its error."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from infobench.divergences.sums import Link
from infobench.kernels.lanes import Lanes
from infobench.kernels.pointwise import Pointwise
from infobench.kernels.products import DOT, Product

# The relative error of a term or a feature in float64, and of one that goes through exp(r·ln x).
FORMULA_ERROR, POWER_ERROR = 1e-14, 2e-13


@dataclass(frozen=True)
class Side:
    """What one argument contributes. Each part is a function of an entry and its reference."""

    features: tuple[Pointwise, ...]
    offset: Pointwise | None = None


def _at_the_mean(mean: np.ndarray) -> tuple[np.ndarray, float]:
    return mean, 0.0


def _exact(dtype: np.dtype, depth: int, rounding: float) -> float:
    return 0.0


@dataclass(frozen=True)
class Form:
    """link(Σ offset(p) + Σ offset(q) + scale · product(features of p, features of q)).

    Up to a small relative error, the sum's error is at most

        (rounding + offset_error) · (Σ|offset(p)| + Σ|offset(q)|) + absolute_error(...),

    where `rounding` is the product's relative rounding error. Entries for which that is too
    much are left to the next form, and last to the stable term.
    """

    product: Product
    sides: tuple[Side, Side]
    # Nanoseconds per pair and coordinate in float64, to choose between a form and the term.
    cost: float
    scale: float = 1.0
    link: Link | None = None
    offset_error: float = 0.0
    absolute_error: Callable[[np.dtype, int, float], float] = _exact
    # From the rows' mean: the entries' references, and the product's parameter.
    reference: Callable[[np.ndarray], tuple[np.ndarray, float]] = _at_the_mean
    # Features at the reference are 0, and so are those at a pole; see `centred`.
    is_centred: bool = False
    # The offset is the square of the one feature, so it need not be evaluated.
    is_square: bool = False
    # If given, rows are centred and multiplied by this matrix first.
    factor: np.ndarray | None = None
    has_float32: bool = True


def feature_limit(dtype: np.dtype) -> float:
    """Rows with a larger feature are left out, so that an underflow costs a bounded error."""
    return 2.0 ** (np.finfo(dtype).maxexp // 2 - 4)


def _underflow_error(dtype: np.dtype, depth: int, rounding: float) -> float:
    return 4 * depth * float(np.finfo(dtype).smallest_subnormal) * feature_limit(dtype)


def centred(
    term: Pointwise,
    left: tuple[Pointwise, ...],
    right: tuple[Pointwise, ...],
    scale: float = -1.0,
    error: float = FORMULA_ERROR,
) -> Form:
    """The form of a term with t(p, q) = t(p, c) + t(c, q) + scale · Σ left(p, c)·right(q, c).

    Bregman's three-point identity has this shape, and so has the α family's. With c the rows'
    mean, tight clusters cancel no more than wide ones. The identity also bounds each product
    by t(p, c) + t(c, q) + t(p, q), so the offsets alone bound the rounding error.

    At a pole v, where t(c, v) is infinite, a finite value needs the other entry to be v too.
    So there the features are 0 and the offset is minus the other side's.
    """
    return Form(
        DOT,
        (Side(left, term), Side(right, term.reversed)),
        cost=0.045 * len(left),
        scale=scale,
        offset_error=2 * error,
        absolute_error=_underflow_error,
        is_centred=True,
    )


def squared_gap(term: Pointwise, gap: Pointwise) -> Form:
    """The form of the term (g(p) − g(q))², given the function g(x) − g(c)."""
    return replace(centred(term, (gap,), (gap,), scale=-2.0), is_square=True)


def _difference(x: Lanes, reference: Lanes) -> Lanes:
    return x - reference


def _affine(x: Lanes, _: Lanes, slope: Lanes, intercept: Lanes) -> Lanes:
    return x * slope + intercept


DIFFERENCE = Pointwise(_difference)


def plain_sides(slope: float = 1.0, intercept: float = 0.0) -> tuple[Side, Side]:
    """Sides whose one feature is slope·entry + intercept."""
    side = Side((Pointwise(_affine, (slope, intercept)),))
    return side, side
