"""Fast forms: a matrix of divergences as a product of features, with a bound on its error."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from infobench.divergences.sums import Link
from infobench.kernels import costs
from infobench.kernels.lanes import Lanes, fma
from infobench.kernels.microkernel import Product
from infobench.kernels.pointwise import Pointwise
from infobench.kernels.products import DOT, PackedMatrix

# The relative error of a term or a feature in float64, and of one that goes through exp(r·ln x).
FORMULA_ERROR, POWER_ERROR = 1e-14, 2e-13


@dataclass(frozen=True)
class Side:
    """What one argument contributes. Each part is a function of an entry and its reference."""

    features: tuple[Pointwise, ...]
    offset: Pointwise | None = None


class Factor:
    """A matrix that rows are multiplied by before a form sees them."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix, self.packed = matrix, PackedMatrix(matrix)
        self._squared_weights = np.einsum("ij,ij->i", matrix, matrix)

    def images(
        self, rows: np.ndarray, origin: np.ndarray, margin: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """(rows − origin) @ matrix, and what rounding in that adds to each row's threshold.

        Coordinate k enters an image with the weight sₖ = ‖matrix[k]‖. The image errs by about d
        units in the last place of ‖row·s‖, and an error e in it changes a value v by 2e√v.
        """
        with np.errstate(all="ignore"):
            centred = rows - origin
            squares = np.einsum("ij,ij,j->i", centred, centred, self._squared_weights)
            return self.packed.after(centred), 8 * (
                margin * rows.shape[1] * 2.0**-53
            ) ** 2 * squares


def _no_level(width: int) -> tuple[float, float]:
    return 0.0, 0.0


def _exact(dtype: np.dtype, depth: int, rounding: float) -> float:
    return 0.0


@dataclass(frozen=True, eq=False)
class Form:
    """link(Σ offset(p) + Σ offset(q) + scale · product(features of p, features of q)).

    Up to a small relative error, the sum's error is at most

        (rounding + offset_error) · (Σ|offset(p)| + Σ|offset(q)|) + absolute_error(...),

    where `rounding` is the product's relative rounding error. Entries for which that is too
    much are left to another form, and last to the stable term.
    """

    product: Product
    sides: tuple[Side, Side]
    # Nanoseconds in float64, to choose among the forms and the term: for each pair and
    # coordinate, and for each entry of a row.
    cost: float
    entry_cost: float = 0.6
    scale: float = 1.0
    link: Link | None = None
    offset_error: float = 0.0
    absolute_error: Callable[[np.dtype, int, float], float] = _exact
    # The reference is the rows' mean. Features there are 0; see `centred`.
    is_centred: bool = False
    # Whether any point near the rows will do. Otherwise a zero in it may be a pole.
    is_centre_free: bool = False
    # Or else: from the rows' width, the reference of all entries and the product's parameter.
    level: Callable[[int], tuple[float, float]] = _no_level
    # Whether it is accurate within a tight clump of rows, if it is given that clump alone.
    suits_clumps: bool = False
    has_float32: bool = True
    # If the parts can be computed in float32 too, for a float32 product: the `offset_error` then.
    float32_error: float | None = None
    # Whether it is for float32 products alone, with a bound that covers rounding float64 rows.
    is_rough: bool = False


def _underflow_error(dtype: np.dtype, depth: int, rounding: float) -> float:
    """Of products and offsets. What a feature's underflow costs is counted row by row."""
    return depth * float(np.finfo(dtype).smallest_subnormal) * 2.0**40


def centred(
    term: Pointwise,
    left: tuple[Pointwise, ...],
    right: tuple[Pointwise, ...],
    entry_cost: float,
    scale: float = -1.0,
    error: float = FORMULA_ERROR,
) -> Form:
    """The form of a term with t(p, q) = t(p, c) + t(c, q) + scale · Σ left(p, c)·right(q, c).

    Bregman's three-point identity has this shape, and so has the α family's. With c the rows'
    mean, tight clumps cancel no more than wide ones. The identity also bounds each product
    by t(p, c) + t(c, q) + t(p, q), so the offsets alone bound the rounding error.

    At a pole v, where t(c, v) is infinite, a finite value needs the other entry to be v too.
    So there the features are 0 and the offset is minus the other side's.
    """
    return Form(
        DOT,
        (Side(left, term), Side(right, term.reversed)),
        costs.MULTIPLY_ADD * len(left),
        entry_cost,
        scale,
        offset_error=2 * error,
        absolute_error=_underflow_error,
        is_centred=True,
        suits_clumps=True,
    )


def expanded(
    left: Side, right: Side, entry_cost: float, scale: float = -1.0, error: float = 4e-15
) -> Form:
    """The form of a term as textbooks multiply it out: t(p, q) = a(p) + b(q) + scale·f(p)·g(q).

    Its parts are cheap, and where a heavy tail makes t(c, q) dwarf the divergence, they do not
    cancel as those of `centred` do. On close rows they cancel sooner. Products are bounded, and
    poles treated, in the same way; `error` is that of all parts together, against |a| + |b| + t.
    """
    return Form(
        DOT,
        (left, right),
        costs.MULTIPLY_ADD * len(left.features),
        entry_cost,
        scale,
        offset_error=error,
        absolute_error=_underflow_error,
        has_float32=False,
    )


def squared_gap(term: Pointwise, gap: Pointwise, entry_cost: float) -> Form:
    """The form of the term (g(p) − g(q))², given g(x) − g(c) to 4 roundings in either dtype."""
    form = centred(term, (gap,), (gap,), entry_cost, scale=-2.0)
    sides = form.sides[0], form.sides[0]
    return replace(form, sides=sides, is_centre_free=True, float32_error=18 * 2.0**-24)


def _difference(x: Lanes, reference: Lanes) -> Lanes:
    return x - reference


def _affine(x: Lanes, _: Lanes, slope: Lanes, intercept: Lanes) -> Lanes:
    return fma(x, slope, intercept)


def _entry(x: Lanes, _: Lanes) -> Lanes:
    return x


def affine(slope: float, intercept: float = 0.0) -> Pointwise:
    return Pointwise(_affine, (slope, intercept))


DIFFERENCE, ENTRY = Pointwise(_difference), Pointwise(_entry)


def plain_sides(*features: Pointwise) -> tuple[Side, Side]:
    """The same features on both sides, and no offsets."""
    return Side(features), Side(features)
