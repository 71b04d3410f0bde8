"""A box around a point in which a Bregman divergence is nearly a squared distance."""

from typing import Any, NamedTuple

import numpy as np

from infobench.divergences.record import Divergence
from infobench.geometry.arguments import as_bregman, as_points
from infobench.kernels.arguments import number_between
from infobench.kernels.bisection import bisect

_REACH = 1e6


class Region(NamedTuple):
    """The box of all x with `low` ≤ x ≤ `high`, coordinate by coordinate.

    Examples
    --------
    >>> import infobench as ib
    >>> low, high = ib.geometry.region([1.0], mu=3, divergence="generalized_kl")
    """

    low: np.ndarray
    high: np.ndarray


def region(point: Any, mu: float, divergence: str | Divergence) -> Region:
    """The widest box centred on `point` in which no coordinate's curvature varies by over `mu`.

    That is, μ₁ ≤ `mu` in it. So D(a,c) ≤ 2·mu·(D(a,b) + D(b,c)) and D(a,b) ≤ mu·D(b,a) for all of
    its points that lie in the divergence's domain.

    The box is cut off at the domain's edge, and at 10⁶·(1 + |x|) from a coordinate x. It has no
    width where the curvature is 0 or infinite, as at a zero under KL.

    Parameters
    ----------
    point : vector
    mu : float above 1
    divergence : str or Divergence
        A Bregman divergence, or the reverse of one.

    Examples
    --------
    >>> import infobench as ib
    >>> box = ib.geometry.region([0.9, 0.1], mu=1.5, divergence="kl")
    >>> box.low.round(6), box.high.round(6)
    (array([0.72, 0.08]), array([1.08, 0.12]))
    """
    D, mu = as_bregman(divergence), number_between(mu, "mu", 1)
    generator: Any = D.generator
    points = as_points(point, "point", D)
    if not points.is_vector:
        raise ValueError(f"point must be one vector; got a matrix of shape {points.rows.shape}")
    centre = points.rows[0]

    def box(radius: np.ndarray) -> Region:
        ends = centre - radius, centre + radius
        return Region(*(np.clip(end, D.domain.low, D.domain.high) for end in ends))

    def fits(radius: np.ndarray) -> np.ndarray:
        ends = box(radius)
        inside = D.domain.contains(ends.low) & D.domain.contains(ends.high)
        least, greatest = generator.curvature_range(*box(np.where(inside, radius, 0)))
        return inside & (greatest / least <= mu)

    with np.errstate(all="ignore"):
        reach = np.minimum(_REACH * (1 + np.abs(centre)), D.domain.high + abs(D.domain.low))
        if D.term is None:  # a quadratic form is its own model everywhere
            return box(reach)
        good, _ = bisect(fits, np.zeros_like(centre), reach)
        # Turning points are found on a grid that all sides share, so a side that just fitted may
        # just fail beside the final others. One that never fits ends with no width.
        for share in (1e-12, 1e-9, 1e-6, 1e-3, 0.5, 1.0):
            if (passed := fits(good)).all():
                break
            good = np.where(passed, good, good * (1 - share))
        return box(good)
