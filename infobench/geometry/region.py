"""A box around a point in which a Bregman divergence is nearly a squared distance."""

import math
from typing import Any, NamedTuple

import numpy as np

from infobench.divergences.catalogue import divergence as resolve
from infobench.divergences.inputs import as_rows_or_vector, is_sparse
from infobench.divergences.record import Divergence
from infobench.kernels.arguments import number_between

_REACH = 1e6
_HALVINGS = 60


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
    D, mu = resolve(divergence), number_between(mu, "mu", 1)
    if (generator := D.generator) is None:
        raise ValueError(f"{D.name} is not a Bregman divergence, so it has no curvature to bound")
    rows, is_vector = as_rows_or_vector(point, "point")
    if not is_vector:
        raise ValueError(f"point must be one vector; got a matrix of shape {rows.shape}")
    D.check(rows, "point")
    centre = (rows.toarray() if is_sparse(rows) else rows)[0].astype(np.float64)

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
        # Halving the logarithm finds tiny radii as precisely as large ones.
        good, bad = np.full_like(centre, math.ulp(0.0)), reach
        for _ in range(_HALVINGS):
            middle = np.sqrt(good) * np.sqrt(bad)
            passed = fits(middle)
            good, bad = np.where(passed, middle, good), np.where(passed, bad, middle)
        # Turning points are found on a grid that all sides share, so a side that just fitted may
        # just fail beside the final others. One that never fits ends with no width.
        for share in (1e-12, 1e-9, 1e-6, 1e-3, 0.5, 1.0):
            if (passed := fits(good)).all():
                break
            good = np.where(passed, good, good * (1 - share))
        return box(good)
