import math

import numpy as np
import pytest
from scipy.optimize import minimize

import infobench as ib
from infobench.kernels.compile import readonly
from infobench.kernels.pointwise import PADDING
from infobench.neighbors.balls import SCRATCH_ROWS, BallGeometry, ball_bound


def bound(divergence, query, centre, radius, limit, inverse=None):
    geometry, centres = BallGeometry(divergence), centre[None].copy()
    balls = geometry.balls(centres, np.array([radius]))
    if inverse is not None:
        balls = balls._replace(inverse=inverse)
    scratch = np.empty((SCRATCH_ROWS, len(query) + PADDING))
    given = readonly(query), geometry.duals(query), centres, balls, 0, limit, 30, scratch
    return ball_bound(divergence.term.handle, *given)


@pytest.mark.parametrize("name", ["generalized_kl", "itakura_saito", "logistic", "beta:3"])
def test_a_ball_is_pruned_just_below_its_nearest_point_and_never_above(name):
    divergence, rng = ib.divergence(name), np.random.default_rng(0)
    for query, centre in rng.uniform(0.05, 0.95, (10, 2, 4)):
        radius = divergence(query, centre) * rng.uniform(0.05, 0.8)
        least = divergence(ib.geometry.project_onto_ball(query, centre, radius, divergence), query)
        ball = divergence.reversed, query, centre, radius
        for inverse in (None, 0):  # traced, and by bisection
            assert 0.99 * least < bound(*ball, 0.99 * least, inverse) <= least
            assert bound(*ball, least, inverse) == 0


def test_a_wrong_inverse_costs_pruning_but_no_answer():
    query, centre = np.array([0.9, 0.1]), np.array([0.2, 0.7])
    nearest = ib.geometry.project_onto_ball(query, centre, 0.1, ib.generalized_kl)
    least, wrong = ib.generalized_kl(nearest, query), ib.logistic.generator.vectorised_inverse
    assert bound(ib.generalized_kl.reversed, query, centre, 0.1, least, wrong.handle) == 0


def test_an_inverse_that_is_a_search_has_no_vector_loop():
    assert ib.bregman(math.exp, math.exp).generator.vectorised_inverse is None


@pytest.mark.parametrize("name", ["generalized_kl", "reverse:generalized_kl", "reverse:logistic"])
def test_the_public_bound_rises_to_what_a_general_solver_finds(name):
    D, query, centre = ib.divergence(name), np.array([0.8, 0.1, 0.4]), np.array([0.2, 0.5, 0.3])
    inside = {"type": "ineq", "fun": lambda x: 0.05 - D(centre, x)}
    least = minimize(
        lambda x: D(query, x), centre, bounds=[(0.01, 0.99)] * 3, constraints=inside, tol=1e-12
    ).fun
    bounds = [ib.ball_bound(query, centre, 0.05, D, steps=steps) for steps in (1, 6, 40)]
    assert 0 < bounds[0] <= bounds[1] < bounds[2] == pytest.approx(least, rel=1e-6)
    assert ib.ball_bound(query, centre, 0.05, name) == bounds[1]
    assert ib.ball_bound(query, centre, 9, D) == ib.ball_bound(query, centre, math.inf, D) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"divergence": "js"}, "needs a Bregman divergence"),
        ({"divergence": "euclidean"}, "needs a Bregman divergence"),
        ({"radius": math.nan}, "radius must be"),
        ({"steps": 0}, "steps must be"),
        ({"query": [[0.5, 0.5]] * 2}, "query must be one point"),
        ({"centre": [0.2, 0.3, 0.5]}, "query.*centre"),
        ({"centre": [-1, 2]}, "centre"),
    ],
)
def test_the_public_bound_names_a_bad_argument(change, message):
    good = {"query": [0.9, 0.1], "centre": [0.5, 0.5], "radius": 0.1, "divergence": "kl"}
    with pytest.raises(ValueError, match=message):
        ib.ball_bound(**good | change)
