import numpy as np
import pytest

import infobench as ib

POINT = np.array([1e-200, 0.001, 0.3, 40.0])


@pytest.mark.parametrize("mu", [1.001, 2, 500])
@pytest.mark.parametrize(
    ("divergence", "point", "radius"),
    [
        ("generalized_kl", POINT, lambda x, mu: x * (mu - 1) / (mu + 1)),
        ("reverse:itakura_saito", POINT[1:], lambda x, mu: x * (mu**0.5 - 1) / (mu**0.5 + 1)),
        ("exponential", -POINT, lambda x, mu: np.log(mu) / 2),
        # The curvature 1/(x(1 − x)) is least at the centre, not at an end.
        ("logistic", np.array([0.5]), lambda x, mu: np.sqrt(1 - 1 / mu) / 2),
    ],
)
def test_the_box_is_the_widest_with_this_mu(divergence, point, radius, mu):
    low, high = ib.geometry.region(point, mu, divergence)
    np.testing.assert_allclose(high - point, radius(point, mu), rtol=1e-8)
    np.testing.assert_allclose(point - low, radius(point, mu), rtol=1e-8)


def test_sides_that_hold_a_turning_point_keep_their_width():
    point = np.geomspace(1, 1 / 9, 256) / 2
    low, high = ib.geometry.region(point, 1.25, "logistic")
    nearest, furthest = np.clip(0.5, low, high), np.where(low < 1 - high, low, high)
    np.testing.assert_allclose(nearest * (1 - nearest) / (furthest * (1 - furthest)), 1.25)


def test_a_zero_gets_no_width_and_a_flat_divergence_the_whole_reach():
    box = ib.geometry.region([0, 1], 2, "kl")
    assert box.low[0] == box.high[0] == 0
    for flat in ("sqeuclidean", ib.sqmahalanobis(np.diag([1.0, 50.0]))):
        np.testing.assert_allclose(ib.geometry.region([0, 1], 2, flat).high, [1e6, 2e6 + 1])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([0.5, 0.5], 1, "kl"), "mu"),
        (([0.5, 0.5], 2, "js"), "no Bregman generator"),
        (([0.5, 0.7], 2, "kl"), "sums to 1.2"),
        (([[0.5, 0.5]], 2, "kl"), "one vector"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        ib.geometry.region(*arguments)
