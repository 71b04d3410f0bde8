from itertools import combinations, product

import numpy as np
import pytest
from scipy import spatial

import infobench as ib
from infobench import geometry
from tests.geometry.cases import EVERY, case


def flat(X, D):
    return geometry.gradient(X, D) if D.swapped else X


def assert_cells_are_right(diagram, X):
    D = diagram.divergence
    nearest = np.array([D(X, site) for site in diagram.sites]).argmin(axis=0)
    np.testing.assert_array_equal(diagram.locate(X), nearest)
    U = flat(X, D)
    for cell in range(len(diagram.sites)):
        A, b = diagram.halfspaces(cell)
        np.testing.assert_array_equal((b >= U @ A.T).all(axis=1), nearest == cell)
    return nearest


@pytest.mark.parametrize("d", [2, 3])
@pytest.mark.parametrize("name", EVERY)
def test_voronoi_cells_and_vertices(name, d):
    D, X = case(name, 320, d)
    diagram, X = geometry.voronoi(X[:20], D), X[20:]
    nearest = assert_cells_are_right(diagram, X)
    power = spatial.distance.cdist(flat(X, D), diagram.power_centres, "sqeuclidean")
    np.testing.assert_array_equal((power - diagram.power_weights).argmin(axis=1), nearest)
    reach = np.sort(ib.pairwise(diagram.vertices, diagram.sites, D), axis=1)
    assert len(reach) > 10
    np.testing.assert_allclose(reach[:, d - D.domain.is_simplex], reach[:, 0], rtol=1e-7)


@pytest.mark.parametrize("name", EVERY)
def test_delaunay_is_every_triple_with_nothing_lifted_below_it(name):
    D, sites = case(name, 11, 3 if name.endswith(":kl") or name == "kl" else 2)
    U, heights = flat(sites, D), geometry.generator(sites, D)
    if D.swapped:
        heights = geometry.conjugate(U, D)
    if D.swapped and D.domain.is_simplex:
        U, heights = U - U[:, 2:], heights - U[:, 2]
    rows = np.column_stack([U[:, :2], np.ones(len(U))])
    expected = [
        triple
        for triple in map(list, combinations(range(len(sites)), 3))
        if (heights - rows @ np.linalg.solve(rows[triple], heights[triple])).min() > -1e-10
    ]
    result = geometry.delaunay(sites, D)
    assert result.simplices.tolist() == expected
    kept = ~np.isnan(result.radii)
    assert kept.sum() > 5
    reach = ib.pairwise(sites, result.centres[kept], D).T / result.radii[kept, None]
    np.testing.assert_allclose(np.take_along_axis(reach, result.simplices[kept], 1), 1, rtol=1e-7)
    assert reach.min() > 1 - 1e-7


@pytest.mark.parametrize("d", [2, 4])
def test_the_euclidean_case_is_scipys_even_far_from_the_origin(d):
    sites = np.random.default_rng(1).integers(2**20, size=(200, d)) / 2**20
    expected = sorted(np.sort(spatial.Delaunay(sites).simplices).tolist())
    for moved in (sites, sites + 2**24, sites * 1e-100):
        assert geometry.delaunay(moved, "sqeuclidean").simplices.tolist() == expected


@pytest.mark.parametrize("name", ["sqeuclidean", "itakura_saito", "reverse:generalized_kl"])
def test_a_grid_is_tiled_once_although_its_squares_are_cocircular(name):
    sites = np.array(list(product([0.1, 0.2, 0.3, 0.4, 0.5], repeat=2)))
    assert len(geometry.delaunay(sites, name).simplices) == 32
    assert len(geometry.voronoi(sites, name).vertices) == 16
    assert len(geometry.delaunay(sites[[0, 1, 5, 6]], name).simplices) == 2


def test_a_lattice_on_the_simplex_with_its_edges():
    sites = np.array([(i, j, 7 - i - j) for i in range(8) for j in range(8 - i)]) / 7
    assert len(geometry.delaunay(sites, "kl").simplices) == 49
    assert_cells_are_right(geometry.voronoi(sites, "reverse:kl"), case("kl", 200)[1])


@pytest.mark.parametrize("name", ["kl", "reverse:kl", "sqmahalanobis"])
def test_repeated_sites_yield_to_their_first_copy(name):
    D, X = case(name, 208)
    sites = X[[0, 1, 0, 2, 3, 4, 4, 5, 6, 7]]
    assert_cells_are_right(geometry.voronoi(sites, D), X[8:])
    assert set(geometry.delaunay(sites, D).simplices.ravel()) == {0, 1, 3, 4, 5, 7, 8, 9}
    assert_cells_are_right(geometry.voronoi(X[[0, 0]], D), X)


@pytest.mark.parametrize("name", ["kl", "reverse:kl", "exponential", "reverse:itakura_saito"])
def test_collinear_sites_have_slabs_for_cells_and_no_triangulation(name):
    D, X = case(name, 200)
    sites = geometry.geodesic(X[0], X[1], [0.1, 0.9, 0.3, 0.4, 0.7], D.reversed)
    diagram = geometry.voronoi(sites, D)
    assert_cells_are_right(diagram, X)
    assert diagram.vertices.shape == (0, 3)
    with pytest.raises(ValueError, match=r"span only 1 of .* collinear"):
        geometry.delaunay(sites, D.reversed)


def test_a_singular_form_has_cells_but_no_triangulation():
    D, X = ib.sqmahalanobis([[1, 1], [1, 1]]), case("sqeuclidean", 99, 2)[1]
    assert_cells_are_right(geometry.voronoi(X[:6], D), X)
    with pytest.raises(ValueError, match="singular"):
        geometry.delaunay(X, D)


def test_many_dimensions_need_no_hull_until_it_is_asked_for():
    D, X = case("kl", 700, d=40)
    diagram = geometry.voronoi(X[:600], D)
    np.testing.assert_array_equal(diagram.locate(X), ib.pairwise(X, X[:600], D).argmin(axis=1))
    with pytest.raises(ValueError, match="39 dimensions takes at most"):
        diagram.halfspaces(0)


def test_sites_that_cannot_be_resolved_or_held_are_named():
    sites = [[0, 0], [1, 0], [0, 1], [0.3, 0.3], [0.3, 0.3 + 1e-16], [0.3 + 1e-16, 0.3]]
    with pytest.raises(ValueError, match="cannot be told from its neighbours"):
        geometry.delaunay(sites, "sqeuclidean")
    with pytest.raises(ValueError, match="row 0, column 0 of sites is 0, where the gradient"):
        geometry.voronoi(sites, "generalized_kl")
    with pytest.raises(ValueError, match="cannot be told"):  # both gradients underflow to 0
        geometry.delaunay([[-800, 1], [-900, 1], [1, 2], [0, 0]], "reverse:exponential")
    with pytest.raises(ValueError, match="no rows"):
        geometry.voronoi(np.empty((0, 2)), "sqeuclidean")


def test_a_cluster_below_qhulls_precision_is_refused_or_right():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        sites = np.vstack([0.5 + 1.5e-6 * rng.random((30, 2)), rng.random((30, 2))])
        try:
            simplices = geometry.delaunay(sites, "sqeuclidean").simplices
        except ValueError as error:
            assert "cannot be told" in str(error)
            continue
        alone = geometry.delaunay(sites[:30], "sqeuclidean").simplices.tolist()
        assert all(simplex in alone for simplex in simplices[simplices[:, 2] < 30].tolist())


@pytest.mark.parametrize("name", ["kl", "reverse:kl"])
def test_cells_of_sites_that_crowd_the_edges(name):
    X = np.random.default_rng(0).dirichlet([0.15] * 3, 2040)
    assert_cells_are_right(geometry.voronoi(X[:40], name), X[40:])


def test_close_sites_in_a_line_on_the_rim_give_no_flat_simplex():
    rng = np.random.default_rng(0)
    rim = np.column_stack([np.full(30, 0.05), 0.5 + 3e-4 * rng.random(30)])
    sites = np.vstack([rim, rng.uniform(0.1, 1, (30, 2))])
    assert (geometry.delaunay(sites, "itakura_saito").simplices[:, 2] >= 30).all()


@pytest.mark.parametrize("count", [20, 3000])
def test_of_equally_near_sites_the_first_holds_a_point(count):
    rng = np.random.default_rng(0)
    sites, X = rng.integers(40, size=(700, 3)), rng.integers(40, size=(count, 3))
    table = ((X[:, None] - sites) ** 2).sum(axis=2)
    assert np.array_equal(ib.geometry.voronoi(sites, "sqeuclidean").locate(X), table.argmin(axis=1))
