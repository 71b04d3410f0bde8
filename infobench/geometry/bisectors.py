"""The points that are equally far from two given ones."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from infobench.divergences.record import Divergence
from infobench.geometry.arguments import (
    as_bregman,
    as_pair,
    as_points,
    labels_of,
    require_finite,
    same_width,
)
from infobench.geometry.charts import Chart, inner, values
from infobench.rows.containers import aligned


@dataclass(frozen=True, eq=False)
class Bisector:
    """The hyperplane ⟨u, normal⟩ = offset, where u is x, or x* = ∇φ(x) if `dual`.

    Call it on a point or on rows for ⟨u, normal⟩ − offset, which is D(x, p) − D(x, q).

    Attributes
    ----------
    normal : vector
        q* − p*, or q − p if `dual`.
    offset : float
        φ*(q*) − φ*(p*), or φ(q) − φ(p) if `dual`.
    divergence : Divergence

    Examples
    --------
    >>> import infobench as ib
    >>> ib.geometry.bisector([0], [2], "sqeuclidean")([[0], [1], [2]])
    array([-4.,  0.,  4.])
    """

    normal: np.ndarray
    offset: float
    divergence: Divergence
    _labels: Any = field(default=None, repr=False)

    @property
    def dual(self) -> bool:
        return self.divergence.swapped

    def __call__(self, X: Any) -> Any:
        X = aligned(self._labels, X, ("p", "X"), axes=(-1,))
        points = as_points(X, "X", self.divergence)
        same_width(points.rows, self.normal, ("X", "the bisector"))
        gaps = inner(Chart.of(self.divergence).ambient(points.rows), self.normal) - self.offset
        for row in np.flatnonzero(np.isnan(gaps))[:1]:
            raise ValueError(f"row {row} of X is infinitely far from both p and q")
        return points.result(gaps)


def bisector(p: Any, q: Any, divergence: str | Divergence) -> Bisector:
    """The set {x : D(x, p) = D(x, q)}.

    For a Bregman divergence it is a hyperplane. For its reverse it is curved, and flat in x*.

    Examples
    --------
    >>> import infobench as ib
    >>> plane = ib.geometry.bisector([0, 0], [2, 0], "sqeuclidean")
    >>> plane.normal, plane.offset
    (array([4., 0.]), 4.0)
    """
    divergence = as_bregman(divergence)
    chart, pair = Chart.of(divergence), as_pair(p, q, divergence)
    slopes = finite_slopes(chart.opposite, pair, "(p, q)")
    normal = slopes[1] - slopes[0]
    if not normal.any():
        raise ValueError("p and q coincide, so every point is equally far from both")
    # Anchored between the two, since φ*(q*) − φ*(p*) cancels when they are close.
    middle = pair[0] / 2 + pair[1] / 2
    to_p, to_q = values(divergence, middle, pair)
    offset = inner(chart.ambient(middle), normal) - (to_p - to_q)
    return Bisector(normal, float(offset), divergence, labels_of(p))


def finite_slopes(chart: Chart, rows: np.ndarray, name: str) -> np.ndarray:
    """The rows' ambient coordinates, which have to be finite for a hyperplane to hold them."""
    coordinates = chart.ambient(rows)
    why = (
        "use points inside the domain (infobench.smooth removes zeros), "
        "or the reverse divergence, which allows its edge here"
    )
    require_finite(coordinates, rows, name, "the gradient", why)
    return coordinates
