"""`ball_bound`: the ball tree's own test, run on one ball."""

from typing import Any

import numpy as np

from infobench.divergences import catalogue
from infobench.divergences.generators import SeparableGenerator
from infobench.divergences.record import Divergence
from infobench.kernels.arguments import whole_number
from infobench.kernels.compile import readonly
from infobench.kernels.pointwise import PADDING
from infobench.neighbors import balls
from infobench.neighbors.estimator import at_least_0
from infobench.rows.containers import aligned
from infobench.rows.inputs import alike, as_dense, as_rows_or_vector


def ball_bound(
    query: Any,
    centre: Any,
    radius: float,
    divergence: str | Divergence,
    *,
    steps: int = balls.BISECTIONS,
) -> float:
    """Cayton's lower bound on D(query‖x) over the ball {x : D(centre‖x) ≤ radius}.

    The ball tree of `NearestNeighbors` skips a ball when this exceeds its k-th best value. For
    D(x‖query) and D(x‖centre), as in Cayton's paper, pass the divergence's `.reversed`.

    Parameters
    ----------
    query, centre : vector
    radius : float
    divergence : str or Divergence
        A Bregman divergence that sums over coordinates, or the reverse of one. Under `kl` the
        ball is that of `generalized_kl`, which also holds points off the simplex.
    steps : int
        Steps of bisection. The default is the tree's; more bring the bound up to the least value.

    Returns
    -------
    float
        0 if the query is in the ball, or if no step gives a positive, finite bound.

    Examples
    --------
    >>> import infobench as ib
    >>> round(ib.ball_bound([3, 4], [0, 0], 4, "sqeuclidean"), 6)  # (5 − 2)²
    9.0
    """
    D = catalogue.divergence(divergence)
    if not isinstance(D.generator, SeparableGenerator) or D.term is None:
        raise ValueError(
            f"ball_bound needs a Bregman divergence that sums over coordinates, and {D.name} is "
            "not one"
        )
    radius, steps = at_least_0(radius, "radius", finite=False), whole_number(steps, "steps")
    names = "query", "centre"
    centre = aligned(query, centre, names, axes=(-1,))
    queries, centres = _one_row(query, "query", D), _one_row(centre, "centre", D)
    alike(queries, centres, names)
    geometry = balls.BallGeometry(D)
    ball = centres, geometry.balls(centres, np.array([radius])), 0
    given = D.term.handle, readonly(queries[0]), geometry.duals(queries[0]), *ball
    scratch = np.empty((balls.SCRATCH_ROWS, queries.shape[1] + PADDING))
    # The test stops at the first bound above a limit, so the limit is raised until none is.
    best = 0.0
    while higher := balls.ball_bound(*given, best, steps, scratch):
        best = higher
    return best


def _one_row(point: Any, name: str, divergence: Divergence) -> np.ndarray:
    divergence.domain.check_labels(point, name)
    rows, _ = as_rows_or_vector(point, name)
    if rows.shape[0] != 1:
        raise ValueError(f"{name} must be one point, but it has {rows.shape[0]} rows")
    divergence.check(rows, name)
    return np.array(as_dense(rows), np.float64)
