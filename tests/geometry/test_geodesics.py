import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import infobench as ib
from infobench import geometry
from tests.geometry.cases import EVERY, case


@pytest.mark.parametrize("name", EVERY)
def test_a_geodesic_has_the_least_weighted_divergence(name):
    D, X = case(name, 50)
    p, q = X[:2]
    start, x, stop = geometry.geodesic(p, q, [0, 0.3, 1], D)
    np.testing.assert_array_equal([start, stop], [p, q])
    rivals = x + 1e-3 * (X - x)
    assert (0.7 * D(p, rivals) + 0.3 * D(q, rivals) > 0.7 * D(p, x) + 0.3 * D(q, x)).all()


def test_the_dual_geodesic_of_kl_with_zeros():
    middle = geometry.geodesic([0.5, 0.5, 0], [0.1, 0.4, 0.5], 0.5, "reverse:kl")
    np.testing.assert_allclose(middle, [1 / 3, 2 / 3, 0])
    with pytest.raises(ValueError, match="no geodesic"):
        geometry.geodesic([1, 0], [0, 1], 0.5, "reverse:kl")


@pytest.mark.parametrize("name", EVERY)
@pytest.mark.filterwarnings("ignore:Values in x were outside bounds")  # the oracle, in SciPy 1.15
def test_projection_agrees_with_a_general_optimiser(name):
    D, (centre, q) = case(name, 2)
    radius = 0.2 * D(q, centre)
    inside = centre + 0.01 * (q - centre)
    x, kept = geometry.project_onto_ball([q, inside], centre, radius, D)
    np.testing.assert_array_equal(kept, inside)
    assert D(x, centre) == pytest.approx(radius, rel=1e-12, abs=0)

    def point(z):
        return z / z.sum() if D.domain.is_simplex else z

    found = minimize(
        lambda z: D(point(z), q),
        centre,
        bounds=[(0.01, 0.99)] * 3,
        constraints={"type": "ineq", "fun": lambda z: radius - D(point(z), centre)},
        tol=1e-12,
    )
    np.testing.assert_allclose(x, point(found.x), atol=1e-4)


def test_projection_with_zeros_and_extreme_radii():
    centre, q = [0.4, 0.4, 0.2], [0.9, 0.1, 0.0]
    reached = geometry.project_onto_ball(q, centre, 0.3, "kl")
    assert reached[2] == 0
    assert ib.kl(reached, centre) == pytest.approx(0.3)
    # No point of this ball has the zero, so all are infinitely far.
    np.testing.assert_array_equal(geometry.project_onto_ball(q, centre, 0.1, "kl"), centre)
    np.testing.assert_allclose(geometry.project_onto_ball(q, centre, 0, "reverse:kl"), centre)
    close = geometry.project_onto_ball(q, centre, 1e-18, "reverse:kl")
    assert ib.kl(centre, close) == pytest.approx(1e-18, rel=1e-5, abs=0)


def test_projection_is_the_same_on_any_number_of_threads_and_keeps_its_input():
    D, X = case("generalized_kl", 70, d=1000)
    before = X.copy()
    with ib.threads(1):
        serial = geometry.project_onto_ball(X, X[0], 1.0, D)
    np.testing.assert_array_equal(geometry.project_onto_ball(X, X[0], 1.0, D), serial)
    np.testing.assert_array_equal(X, before)


@pytest.mark.parametrize("name", EVERY)
def test_a_bisector_gives_the_difference_of_divergences(name):
    D, X = case(name, 30)
    plane = geometry.bisector(X[0], X[1], D)
    flat = geometry.gradient(X, D) if name.startswith("reverse") else X
    expected = D(X, X[0]) - D(X, X[1])
    np.testing.assert_allclose(flat @ plane.normal - plane.offset, expected, atol=1e-13)
    np.testing.assert_allclose(plane(X), expected, atol=1e-13)


def test_a_bisector_far_from_the_origin_and_at_the_edge():
    plane = geometry.bisector([1e9], [1e9 + 1], "sqeuclidean")
    assert plane([1e9 + 0.5]) == 0
    plane = geometry.bisector([1, 0, 0], [0, 1, 0], "reverse:kl")
    np.testing.assert_allclose(plane([[0.5, 0.5, 0], [1, 0, 0]]), [0, -np.inf], atol=1e-15)


def test_labels_are_matched():
    p, q = pd.Series({"a": 1.0, "b": 2.0}), pd.Series({"b": 4.0, "a": 1.0})
    np.testing.assert_array_equal(geometry.geodesic(p, q, 0.5, "sqeuclidean"), [1, 3])
    np.testing.assert_array_equal(geometry.project_onto_ball(p, q, 0, "sqeuclidean"), [1, 4])
    assert geometry.bisector(p, q, "sqeuclidean")(q) == 4
    assert geometry.voronoi(pd.DataFrame([p, q]), "exponential").locate(q) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: geometry.geodesic([1], [2], 1.5, "exponential"), "t must be"),
        (lambda: geometry.geodesic([1], [2], -1e-20, "exponential"), "t must be"),
        (lambda: geometry.geodesic([-800], [-900], 0.5, "reverse:exponential"), "flattens out"),
        (lambda: geometry.project_onto_ball([800], [1], 1, "exponential"), "overflows"),
        (lambda: geometry.geodesic([1], [2, 3], 0.5, "exponential"), "lengths differ"),
        (lambda: geometry.project_onto_ball([1], [2], -1, "exponential"), "radius must be"),
        (lambda: geometry.project_onto_ball([1], [[2], [3]], 1, "exponential"), "one point"),
        (lambda: geometry.bisector([1, 2], [1, 2], "exponential"), "coincide"),
        (lambda: geometry.bisector([1, 0], [0.5, 0.5], "kl"), "gradient is not finite"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
