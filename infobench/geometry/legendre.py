"""The generator φ, its derivatives and its conjugate. A divergence and its reverse share them."""

from typing import Any

import numpy as np
lazy import pandas as pd

from infobench.divergences.generators import QuadraticGenerator
from infobench.divergences.quadratic import MOST_COORDINATES, sqmahalanobis
from infobench.divergences.record import Divergence
from infobench.geometry.arguments import (
    Points,
    as_bregman,
    as_point,
    as_points,
    dense_copy,
    require_finite,
)
from infobench.geometry.charts import inner, maximiser
from infobench.kernels.memory import allocate
from infobench.kernels.threads import spans
from infobench.rows.containers import labels_along, unwrapped
from infobench.rows.domain import Domain
from infobench.rows.inputs import as_rows_or_vector

_ENTRIES_PER_BLOCK = 1 << 20
# The gradient is infinite at the edge of some domains.
_EXTENDED_REALS = Domain("numbers", -np.inf, np.inf)


def generator(X: Any, divergence: str | Divergence) -> Any:
    """φ(x), for one point or for each row.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.geometry.generator([[3, 4], [1, 0]], "sqeuclidean")
    array([25.,  1.])
    """
    divergence = as_bregman(divergence)
    divergence.domain.check_labels(X, "X")
    rows, is_vector = as_rows_or_vector(X, "X")
    divergence.check(rows, "X")
    totals = np.empty(rows.shape[0])
    for span in spans(len(totals), _ENTRIES_PER_BLOCK // rows.shape[1]):
        totals[span] = _functions(divergence).phi(dense_copy(rows[span])).sum(axis=1)
    return Points(rows, is_vector, rows.dtype).result(totals)


def gradient(X: Any, divergence: str | Divergence) -> np.ndarray:
    """The dual point x* = ∇φ(x), for one point or for each row.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.geometry.gradient([2, 4], "itakura_saito")
    array([-0.5 , -0.25])
    """
    divergence = as_bregman(divergence)
    points = as_points(X, "X", divergence)
    return points.result(_functions(divergence).grad(points.rows))


def conjugate(Y: Any, divergence: str | Divergence) -> Any:
    """φ*(y), the supremum of ⟨x, y⟩ − φ(x) over the domain, for one y or for each row.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.geometry.conjugate([[-1.0], [1.0]], "itakura_saito")
    array([-1., inf])
    """
    divergence = as_bregman(divergence)
    slopes, X = _maximisers(Y, divergence)
    attained = np.isfinite(X).all(axis=1)
    X, Y = X[attained], slopes.rows[attained]
    supremum = np.full(len(attained), np.inf)
    with np.errstate(all="ignore"):
        found = inner(X, Y) - _functions(divergence).phi(X).sum(axis=1)
    supremum[attained] = np.where(np.isnan(found), np.inf, found)  # both parts overflowed
    return slopes.result(supremum)


def gradient_inverse(Y: Any, divergence: str | Divergence) -> np.ndarray:
    """∇φ*(y): the point of the domain that attains `conjugate`. It undoes `gradient`.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.geometry.gradient_inverse([3.0, 3.0], "kl")
    array([0.5, 0.5])
    """
    divergence = as_bregman(divergence)
    slopes, X = _maximisers(Y, divergence)
    why = f"no point in the domain of {divergence.name} has that gradient"
    require_finite(X, slopes.rows, "Y", "the inverse of the gradient", why)
    return slopes.result(X, np.float64 if divergence.domain.is_simplex else None)


def hessian(X: Any, divergence: str | Divergence, *, diagonal: bool = False) -> np.ndarray:
    """The matrix ∇²φ(x), for one point or for each row; or only its `diagonal`.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.geometry.hessian([0.5, 0.25], "generalized_kl")
    array([[2., 0.],
           [0., 4.]])
    """
    divergence = as_bregman(divergence)
    points, functions = as_points(X, "X", divergence), _functions(divergence)
    (n, d), quadratic = points.rows.shape, isinstance(functions, QuadraticGenerator)
    if quadratic:
        entries = np.tile(2 * np.diag(functions.matrix), (n, 1))
    else:
        entries = functions.hess(points.rows)
    if diagonal:
        return points.result(entries)
    matrices = allocate((n, d, d), np.float64, "pass diagonal=True, or fewer rows")
    matrices[:] = 2 * functions.matrix if quadratic else 0.0
    matrices[:, range(d), range(d)] = entries
    return points.result(matrices)


def local_mahalanobis(point: Any, divergence: str | Divergence) -> Divergence:
    """The divergence ½(p − q)ᵀ∇²φ(point)(p − q), which D approaches near the point.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.geometry.local_mahalanobis([0.5, 0.5], "kl")([0.75, 0.25], [0.5, 0.5])
    0.125
    """
    divergence = as_bregman(divergence)
    rows = as_point(point, "point", divergence)[None]
    if rows.size > MOST_COORDINATES:
        raise ValueError(
            f"a quadratic form takes at most {MOST_COORDINATES:,} coordinates, and the point has "
            f"{rows.size:,}; hessian(point, divergence, diagonal=True) gives the weights"
        )
    why = "no quadratic form approximates the divergence there"
    require_finite(hessian(rows, divergence, diagonal=True), rows, "point", "the Hessian", why)
    form = hessian(rows[0], divergence) / 2
    labels = labels_along(unwrapped(point, "point"), -1)
    return sqmahalanobis(form if labels is None else pd.DataFrame(form, labels, labels))


def _functions(divergence: Divergence) -> Any:
    return divergence.generator


def _maximisers(data: Any, divergence: Divergence) -> tuple[Points, np.ndarray]:
    divergence.domain.check_labels(data, "Y")
    rows, is_vector = as_rows_or_vector(data, "Y")
    functions = _functions(divergence)
    quadratic = isinstance(functions, QuadraticGenerator)
    if quadratic:
        divergence.check(rows, "Y")
    _EXTENDED_REALS.check(rows, "Y")
    Y = dense_copy(rows)
    if divergence.domain.is_simplex and not np.isfinite(Y.max(axis=1)).all():
        row = np.argmin(np.isfinite(Y.max(axis=1)))
        raise ValueError(f"row {row} of Y is no gradient on the simplex: its maximum is infinite")
    X = maximiser(divergence, Y)
    if quadratic:  # a singular form has gradients in its range only
        missed = abs(functions.grad(X) - Y).max(axis=1)
        size = abs(Y).max(axis=1) + functions.eigenvalues[-1] * abs(X).max(axis=1)
        X[missed > 64 * Y.shape[1] * np.finfo(rows.dtype).eps * size] = np.inf
    return Points(Y, is_vector, rows.dtype), X
