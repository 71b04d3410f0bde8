import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.spatial import KDTree

import infobench as ib
from infobench import geometry
from tests.geometry.cases import EVERY, case

CORNERS = geometry.simplex_to_plane(np.eye(3))
# Three coordinates are drawn on the simplex, whatever the divergence.
CASES = [(name, 2) for name in EVERY if name not in ("kl", "reverse:kl")] + [
    (name, 3)
    for name in (
        "kl",
        "reverse:kl",
        "reverse:beta:3",
        "reverse:own",
        "itakura_saito",
        "sqmahalanobis",
    )
]


@pytest.fixture
def ax():
    return Figure().subplots()


def points_for(name, n, d):
    D, X = case(name, n, d)
    return D, ib.normalize(X) if d == 3 else X


def drawn(lines, d):
    """Points along the lines, well inside the domain, in the divergence's own coordinates."""
    paths = [path.vertices for path in lines.get_paths()]
    X = np.vstack([np.linspace(*path, 300) if len(path) == 2 else path for path in paths])
    if d == 3:
        X = np.column_stack([X, np.ones(len(X))]) @ np.linalg.inv(
            np.column_stack([CORNERS, [1] * 3])
        )
    return X[((X > 1e-3) & (X < 1 - 1e-3)).all(axis=1)]


@pytest.mark.parametrize(("name", "d"), CASES)
def test_walls_are_where_the_nearest_site_changes_and_nowhere_else(name, d, ax):
    D, X = points_for(name, 2008, d)
    sites, X = X[:8], X[8:]
    walls = drawn(geometry.draw_voronoi(sites, D, ax=ax), d)
    reach = np.sort(ib.pairwise(walls, sites, D), axis=1)
    np.testing.assert_allclose(reach[:, 1], reach[:, 0], rtol=1e-7)
    others = X + 0.02 * (X[::-1] - X)
    cell, other = (ib.pairwise(rows, sites, D).argmin(axis=1) for rows in (X, others))
    assert (cell != other).sum() > 10
    assert KDTree(walls).query(X[cell != other])[0].max() < 0.03


@pytest.mark.parametrize(("name", "d"), CASES)
def test_a_ball_is_drawn_on_its_sphere_and_all_round(name, d, ax):
    D, centre = case(name, 1, d)[0], np.array([0.3, 0.45, 0.25])[:d]
    rim = drawn(geometry.draw_ball(centre, 0.002, D, ax=ax), d)
    np.testing.assert_allclose(D(rim, centre), 0.002, rtol=1e-8)
    assert np.abs(np.diff(rim, axis=0, append=rim[:1])).max() < 0.02


@pytest.mark.parametrize("name", ["kl", "reverse:kl"])
def test_geodesics_bisectors_and_triangulations(name, ax):
    D, X = case(name, 7)
    path = drawn(geometry.draw_geodesic(X[0], X[1], D, ax=ax), 3)
    exact = geometry.geodesic(X[0], X[1], np.linspace(0, 1, 2000), D)
    assert KDTree(exact).query(path)[0].max() < 1e-3
    wall = drawn(geometry.draw_bisector(X[0], X[1], D, ax=ax, color="red"), 3)
    np.testing.assert_allclose(D(wall, X[0]), D(wall, X[1]), rtol=1e-8)
    edges = geometry.draw_delaunay(X, D, balls=True, ax=ax).get_paths()
    assert len(edges) == len(X) + len(geometry.delaunay(X, D).simplices) - 1  # Euler
    assert len(ax.patches) == 1
    ax.figure.draw_without_rendering()


def test_the_view_grows_unless_it_was_set(ax):
    geometry.draw_ball([0, 0], 1e-12, "sqeuclidean", ax=ax)
    assert 1e-6 < ax.get_xlim()[1] < 2e-6
    geometry.draw_ball([5, 5], 1, "sqeuclidean", ax=ax)
    assert ax.get_xlim()[1] > 6
    ax.set(xlim=(-3, 3), ylim=(-3, 3))
    geometry.draw_ball([0, 0], 2, "reverse:exponential", ax=ax)
    assert ax.get_xlim() == (-3, 3)


def test_repeated_and_collinear_sites(ax):
    assert not geometry.draw_voronoi([[1, 1], [1, 1]], "reverse:exponential", ax=ax).get_paths()
    sites = [[1, 1], [2, 2], [2, 2], [4, 4]]
    assert len(geometry.draw_voronoi(sites, "reverse:exponential", ax=ax).get_paths()) == 2


@pytest.mark.parametrize(
    ("centre", "D", "message"),
    [
        ([0.5, 0.5], "kl", "3 coordinates that sum to 1, but centre has 2"),
        ([1, 2, 3], "exponential", "sums to 6"),
        ([0.5, 0.5, 0], "kl", "gradient is not finite"),
        ([0, 0], "reverse:exponential", "unbounded"),
    ],
)
def test_what_cannot_be_drawn_is_named(centre, D, message, ax):
    with pytest.raises(ValueError, match=message):
        geometry.draw_ball(centre, 2, D, ax=ax)
