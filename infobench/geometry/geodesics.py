"""Geodesics, and the projection onto a ball, which lies on one."""

from numbers import Real
from typing import Any

import numpy as np

from infobench.divergences.record import Divergence
from infobench.geometry.arguments import (
    Points,
    as_bregman,
    as_pair,
    as_point,
    as_points,
    same_width,
)
from infobench.geometry.charts import Chart, maximiser, values
from infobench.kernels.bisection import bisect
from infobench.kernels.threads import run_tasks, spans
from infobench.rows.containers import aligned, unwrapped
from infobench.rows.inputs import as_rows_or_vector

_ENTRIES_PER_TASK = 1 << 15


def geodesic(p: Any, q: Any, t: Any, divergence: str | Divergence) -> np.ndarray:
    """The point a share t of the way from p to q, for one t in [0, 1] or for each.

    It is the x with the least (1 − t)·D(p, x) + t·D(q, x).
    For a Bregman divergence this is the segment (1 − t)p + tq. For its reverse it is the dual
    geodesic ∇φ*((1 − t)p* + tq*): under `reverse:kl`, the normalised geometric mean.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.geometry.geodesic([1], [4], [0, 0.5, 1], "reverse:generalized_kl").ravel()
    array([1., 2., 4.])
    """
    divergence = as_bregman(divergence)
    ends, shares = as_pair(p, q, divergence), np.asarray(unwrapped(t, "t"))
    if shares.ndim > 1 or shares.dtype.kind not in "iuf" or (shares != shares.clip(0, 1)).any():
        raise ValueError(f"t must be a number from 0 to 1, or a vector of them; got {t!r}")
    X = _Geodesics(divergence, ends[:1], ends[1:]).at(shares.astype(np.float64).reshape(-1))
    if np.isnan(X).any():
        raise ValueError(
            f"no geodesic of {divergence.name} joins p and q: every point between them is "
            "infinitely far from one of the two"
        )
    return Points(X, shares.ndim == 0, _dtype(divergence, p, q)).result(X)


def project_onto_ball(X: Any, centre: Any, radius: float, divergence: str | Divergence) -> Any:
    """For a point q, or each row, the x with D(x, centre) ≤ radius and the least D(x, q).

    A point inside the ball comes back as it is. If the whole ball is infinitely far from q,
    the answer is the centre.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.geometry.project_onto_ball([6, 8], [0, 0], 25, "sqeuclidean").round(12)
    array([3., 4.])
    """
    divergence, radius = as_bregman(divergence), as_radius(radius)
    points = as_points(X, "X", divergence)
    middle = as_point(aligned(X, centre, ("X", "centre"), axes=(-1,)), "centre", divergence)[None]
    same_width(points.rows, middle, ("X", "centre"))
    outside = np.flatnonzero(values(divergence, points.rows, middle) > radius)

    def project(span: slice) -> None:
        # By Lagrange's condition, x has the least (1 − t)·D(x, centre) + t·D(x, q) for some t.
        paths = _Geodesics(divergence.reversed, middle, points.rows[outside[span]])

        def within(t: np.ndarray) -> np.ndarray:
            on_path = paths.at(t)
            exists = ~np.isnan(on_path).any(axis=1, keepdims=True)
            reach = values(divergence, np.where(exists, on_path, middle), middle)
            return exists[:, 0] & (reach <= radius)

        start = np.zeros(span.stop - span.start)
        points.rows[outside[span]] = paths.at(bisect(within, start, start + 1)[0])

    run_tasks(project, spans(len(outside), _ENTRIES_PER_TASK // middle.size))
    return points.result(points.rows, _dtype(divergence, X, centre))


def as_radius(radius: Any) -> float:
    if isinstance(radius, bool) or not (isinstance(radius, Real) and float(radius) >= 0):
        raise ValueError(f"radius must be a number, at least 0; got {radius!r}")
    return float(radius)


def _dtype(divergence: Divergence, *given: Any) -> np.dtype:
    if divergence.domain.is_simplex:
        return np.dtype(np.float64)
    return np.result_type(*(as_rows_or_vector(data, "X")[0].dtype for data in given))


def _require_recoverable(divergence: Divergence, X: np.ndarray, gradients: np.ndarray) -> None:
    lost = ~np.isclose(maximiser(divergence, gradients), X, rtol=1e-6, atol=1e-6)
    for entry in X[lost][:1]:
        raise ValueError(
            f"the gradient at the entry {entry:.6g} overflows or flattens out in float64, so no "
            "path through it can be found; rescale the points"
        )


class _Geodesics:
    """From each row of P to its row of Q; either may be a single row."""

    def __init__(self, divergence: Divergence, P: np.ndarray, Q: np.ndarray) -> None:
        self.chart, self.P, self.Q = Chart.of(divergence), P, Q
        self.start, self.stop = self.chart.ambient(P), self.chart.ambient(Q)
        self.box = np.minimum(P, Q), np.maximum(P, Q)
        if self.chart.dual and not self.chart.on_simplex:
            _require_recoverable(divergence, P, self.start)
            _require_recoverable(divergence, Q, self.stop)

    def at(self, shares: np.ndarray) -> np.ndarray:
        """NaN where the two ends pull an entry to opposite infinities."""
        t, chart = shares[:, None], self.chart
        with np.errstate(invalid="ignore"):
            X = (1 - t) * self.start + t * self.stop
        if chart.dual:
            X = np.where(np.isnan(X), np.nan, maximiser(chart.divergence, X))
        if not (chart.dual and chart.on_simplex):
            X = X.clip(*self.box)  # rounding must not leave the domain
        return np.where(t == 0, self.P, np.where(t == 1, self.Q, X))
