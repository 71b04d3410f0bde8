"""Rows in a box on which a Bregman divergence has a given μ."""

from functools import lru_cache
from typing import Any

import numpy as np

from infobench.divergences.catalogue import divergence as resolve
from infobench.divergences.generators import SeparableGenerator
from infobench.divergences.record import Divergence
from infobench.kernels.arguments import number_between, whole_number
from infobench.kernels.random import Seed, generator


def box(
    n: int,
    d: int,
    mu: float,
    divergence: Any,
    random_state: Seed = None,
    *,
    centre: float = 0.5,
) -> np.ndarray:
    """Uniform rows in a cube over which λmax/λmin of the divergence's Hessian is `mu`.

    The smallest and the largest entry lie on the cube's faces. For a divergence on the simplex
    the cube is centred on 1/d, and a row's offsets come in opposite pairs, so that it sums to 1.

    Parameters
    ----------
    mu : float above 1
    divergence : str or Divergence
        A Bregman divergence that sums over coordinates.
    centre : float
        Each coordinate of the cube's centre, off the simplex.

    Examples
    --------
    >>> import infobench as ib
    >>> X = ib.datasets.box(100, 4, mu=3, divergence="generalized_kl", random_state=0)
    >>> round(float(X.min()), 9), round(float(X.max()), 9)
    (0.25, 0.75)
    """
    D, rng = resolve(divergence), generator(random_state, "box")
    n, d = whole_number(n, "n", least=2), whole_number(d, "d", least=1 + D.domain.is_simplex)
    if D.domain.is_simplex:
        centre, half = 1 / d, rng.uniform(-1, 1, (n, d // 2))
        offsets = rng.permuted(np.hstack([half, -half, np.zeros((n, d % 2))]), axis=1)
    else:
        centre, offsets = number_between(centre, "centre", -np.inf), rng.random((n, d))
        D.check(np.full((1, d), centre), "the centre")
        offsets -= (offsets.min() + offsets.max()) / 2
    return centre + _radius(D, centre, number_between(mu, "mu", 1)) * (offsets / abs(offsets).max())


@lru_cache(maxsize=256)
def _radius(D: Divergence, centre: float, mu: float) -> float:
    phi = D.generator
    if not isinstance(phi, SeparableGenerator):
        raise ValueError(f"{D.name} is not a Bregman divergence that sums over coordinates")

    def mu_at(radius: float) -> float:
        least, greatest = phi.curvature_range(*np.array([[centre - radius], [centre + radius]]))
        with np.errstate(all="ignore"):
            return float(greatest[0] / least[0])

    low, high = 0.0, min(centre - D.domain.low, D.domain.high - centre, 1e6 * (1 + abs(centre)))
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if mu_at(middle) <= mu else (low, middle)
    if not abs(mu_at(low) / mu - 1) < 1e-4:
        raise ValueError(f"no cube centred on {centre:g} gives {D.name} a μ of {mu:g}")
    return low
