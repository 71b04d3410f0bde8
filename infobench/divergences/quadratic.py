"""Quadratic forms (p − q)ᵀA(p − q), evaluated as ‖(p − q)L‖² with A = LLᵀ."""

import math
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
lazy from scipy.spatial.distance import cdist

from infobench.divergences.bregman import sqeuclidean
from infobench.divergences.forms import Factor
from infobench.divergences.generators import QuadraticGenerator
from infobench.divergences.positions import bin_positions
from infobench.divergences.record import Divergence
from infobench.divergences.sums import WholeRows
from infobench.kernels import costs
from infobench.kernels.blas import single_threaded_blas
from infobench.kernels.products import PackedMatrix
from infobench.rows.containers import (
    is_labelled,
    labels_along,
    square,
    unwrapped,
)
from infobench.rows.domain import REALS
from infobench.rows.inputs import as_dense, as_rows

# A is dense, and its eigendecomposition takes about two minutes at this size.
MOST_COORDINATES = 10_000


def _squared_norm(factor: PackedMatrix, p: np.ndarray, q: np.ndarray) -> np.ndarray:
    image = factor.after(0.5 * p - 0.5 * q)  # halved, so that the difference cannot overflow
    values = 4 * np.einsum("ij,ij->i", image, image)
    return np.where(np.isnan(values), np.inf, values)  # overflows of opposite signs


def sqmahalanobis(A: Any) -> Divergence:
    """The squared Mahalanobis distance (p − q)ᵀA(p − q), for a positive semidefinite A.

    A is the inverse of the covariance, as SciPy's `VI`. The error is relative to ‖A‖·‖p − q‖².

    Examples
    --------
    >>> import infobench as ib
    >>> ib.sqmahalanobis([[4, 0], [0, 1]])([1, 1], [0, 0])
    5.0
    """
    A = unwrapped(A, "A")
    if labels_along(A, -2) is not None:
        A = square(A.T, "A").T  # the columns' order is the coordinates'
    given = as_rows(A, "A")
    if given.shape[0] != given.shape[1]:
        raise ValueError(f"A must be square, but its shape is {given.shape}")
    _check_size(given.shape[0])
    REALS.check(given, "A")
    given = np.array(as_dense(given))
    half = given.astype(np.float64) / 2
    matrix = half + half.T  # the same form
    factor = Factor(_factor(matrix, float(np.finfo(given.dtype).eps)))
    return Divergence(
        "sqmahalanobis",
        replace(REALS, labels=tuple(A.columns)) if labels_along(A, -1) is not None else REALS,
        (WholeRows(partial(_squared_norm, factor.packed)),),
        sqeuclidean.forms,
        term_cost=3.0 + costs.MULTIPLY_ADD * factor.matrix.shape[1],
        symmetric=True,
        centroid="mean",
        factor=factor,
        generator=QuadraticGenerator(matrix),
        recipe=(sqmahalanobis, (A.copy() if is_labelled(A) else given,)),
        width=len(matrix),
    )


def _factor(matrix: np.ndarray, rounding: float) -> np.ndarray:
    """An L with LLᵀ = matrix.

    The diagonal is scaled to 1 first, or coordinates in small units would drown in the rounding
    of those in large ones. Only if that scales rounding noise up to a negative eigenvalue is the
    matrix taken as it is.
    """
    diagonal = np.diag(matrix)
    for scales in (
        np.sqrt(np.where(diagonal > 0, diagonal, abs(diagonal).max() or 1.0)),
        np.ones(len(matrix)),
    ):
        with single_threaded_blas():
            eigenvalues, vectors = np.linalg.eigh(matrix / scales / scales[:, None])
        kept = eigenvalues > 0
        kept[-1] = True
        factor = scales[:, None] * vectors[:, kept] * np.sqrt(eigenvalues[kept].clip(min=0))
        allowed = 8 * len(matrix) * rounding * np.abs(eigenvalues).max()
        if eigenvalues[0] >= -allowed:
            return factor
    raise ValueError(
        f"A must be positive semidefinite, but it has the eigenvalue {eigenvalues[0]:.6g}"
    )


def sqmmd(positions: Any, bandwidth: float) -> Divergence:
    """The squared maximum mean discrepancy between histograms whose bins have positions.

    It is `sqmahalanobis` with A[i, j] = exp(−‖xᵢ − xⱼ‖² / (2·bandwidth²)), so mass that moves to
    a nearby bin costs less than mass that moves far.

    Parameters
    ----------
    positions : array of shape (bins,) or (bins, dimensions)
    bandwidth : float
    """
    if not (isinstance(bandwidth, Real) and 0 < float(bandwidth) < math.inf):
        raise ValueError(f"bandwidth must be finite and above 0; got {bandwidth!r}")
    points, labels, kept = bin_positions(positions)
    _check_size(len(points))
    with np.errstate(over="ignore"):
        gram = np.exp(-0.5 * (cdist(points, points) / bandwidth) ** 2)
    domain, recipe = replace(REALS, labels=labels), (sqmmd, (kept, bandwidth))
    return replace(sqmahalanobis(gram), name="sqmmd", domain=domain, recipe=recipe)


def _check_size(count: int) -> None:
    if count > MOST_COORDINATES:
        raise ValueError(
            f"a quadratic form takes at most {MOST_COORDINATES:,} coordinates; got {count:,}"
        )
