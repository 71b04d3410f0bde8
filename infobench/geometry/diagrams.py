"""Voronoi diagrams and Delaunay triangulations, after Boissonnat, Nielsen and Nock."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from infobench.divergences.generators import QuadraticGenerator
from infobench.divergences.record import Divergence
from infobench.geometry.arguments import as_bregman, as_sites, labels_of
from infobench.geometry.bisectors import finite_slopes
from infobench.geometry.charts import Chart, inner, values
from infobench.geometry.lifting import LowerHull, lower_hull
from infobench.kernels.arguments import whole_number
from infobench.rows.containers import aligned
from infobench.rows.distinct import distinct_rows
from infobench.rows.inputs import alike, as_rows, as_rows_or_vector
from infobench.search.centres import NearestCentre


class Voronoi:
    """The cells {x : D(x, site) is least}, as `voronoi` gives them.

    They are polytopes in u, which is x, or x* = ∇φ(x) if `dual`. `vertices` and `halfspaces`
    build a convex hull on first use; the rest works in any dimension.

    Attributes
    ----------
    sites : matrix
    divergence : Divergence
    dual : bool
    power_centres, power_weights : arrays
        The same diagram as a power diagram: cell i has the least ‖u − centreᵢ‖² − weightᵢ.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.geometry.voronoi([[0, 0], [2, 0], [0, 2]], "sqeuclidean").vertices.round(12)
    array([[1., 1.]])
    """

    def __init__(self, sites: Any, divergence: str | Divergence) -> None:
        self.divergence = as_bregman(divergence)
        self.sites, self.dual = as_sites(sites, self.divergence), self.divergence.swapped
        self._labels = labels_of(sites)
        self._chart = Chart.of(self.divergence)
        # D(x, siteᵢ) is levelᵢ − ⟨u, slopeᵢ⟩, plus a function of x alone.
        slopes = finite_slopes(self._chart.opposite, self.sites, "sites")
        phi = self._chart.generator.phi(self.sites).sum(axis=1)
        levels = phi if self.dual else inner(self.sites, slopes) - phi
        self.power_centres = slopes / 2
        self.power_weights = inner(self.power_centres, self.power_centres) - levels

    def locate(self, X: Any) -> Any:
        """The number of the cell that holds a point, or each row. Of equally near, the first."""
        names = ("sites", "X")
        X = aligned(self._labels, X, names, axes=(-1,))
        self.divergence.domain.check_labels(X, "X")
        rows, is_vector = as_rows_or_vector(X, "X")
        _, rows = alike(as_rows(self.sites[:1], "sites"), rows, names)
        self.divergence.check(rows, "X")
        cells = NearestCentre(self.divergence, rows).labels(self.sites).clip(min=0)
        return int(cells[0]) if is_vector else cells

    @cached_property
    def vertices(self) -> np.ndarray:
        """The points of the domain at which cells meet in a corner."""
        hull = self._hull
        if not (hull.is_full and hull.rank):
            return np.empty((0, self.sites.shape[1]))
        corners = hull.points(hull.slopes[distinct_rows(hull.slopes)])
        return corners[~np.isnan(corners[:, 0])]

    def halfspaces(self, cell: int) -> tuple[np.ndarray, np.ndarray]:
        """A and b such that the cell is the part of the domain with A·u ≤ b.

        A site that repeats an earlier one has an empty cell: 0·u ≤ −1.
        """
        if whole_number(cell, "cell", least=0) >= len(self.sites):
            raise ValueError(f"cell must be below the number of sites, {len(self.sites)}")
        hull, (rows, starts) = self._hull, self._simplices_by_site
        around = np.unique(hull.simplices[rows[starts[cell] : starts[cell + 1]]])
        if not len(around):
            return np.zeros((1, self.sites.shape[1])), np.array([-1.0])
        others = around[around != cell]
        normals = 2 * (self.power_centres[others] - self.power_centres[cell])
        reach = inner(self._chart.ambient(hull.origin), normals)
        return normals, reach + (hull.heights[others] - hull.heights[cell])

    @cached_property
    def _simplices_by_site(self) -> tuple[np.ndarray, np.ndarray]:
        corners = self._hull.simplices.ravel()
        order = np.argsort(corners)
        starts = np.searchsorted(corners[order], np.arange(len(self.sites) + 1))
        return order // (self._hull.rank + 1), starts

    @cached_property
    def _hull(self) -> LowerHull:
        return lower_hull(self._chart.opposite, self.sites)


def voronoi(sites: Any, divergence: str | Divergence) -> Voronoi:
    """The Voronoi diagram whose cell i holds the x with the least D(x, sites[i]).

    A Bregman divergence gives the first type, with flat walls. Its reverse gives the second
    type, whose walls are flat in x*. Sites may repeat or lie in a line.

    Examples
    --------
    >>> import infobench as ib
    >>> sites = [[0.9, 0.1], [0.5, 0.5]]
    >>> [ib.geometry.voronoi(sites, D).locate([0.72, 0.28]) for D in ("kl", "reverse:kl")]
    [1, 0]
    """
    return Voronoi(sites, divergence)


@dataclass(frozen=True, eq=False)
class Delaunay:
    """A triangulation with empty circumscribed balls, as `delaunay` gives it.

    Attributes
    ----------
    sites : matrix
    simplices : matrix of int
        A row of site numbers for each simplex, in order. Of equal sites the first is used.
    centres, radii : arrays
        Each simplex's sites lie on D(x, centre) = radius, and no site lies within. Both are NaN
        if that centre is outside the domain, or too near its edge for float64.
    divergence : Divergence

    Examples
    --------
    >>> import infobench as ib
    >>> ib.geometry.delaunay([[0, 0], [2, 0], [0, 2]], "sqeuclidean").radii.round(12)
    array([2.])
    """

    sites: np.ndarray
    simplices: np.ndarray
    centres: np.ndarray
    radii: np.ndarray
    divergence: Divergence


def delaunay(sites: Any, divergence: str | Divergence) -> Delaunay:
    """The triangulation in which no site is inside a simplex's ball {x : D(x, centre) ≤ radius}.

    For a Bregman divergence it is the lower hull of the points (p, φ(p)). For its reverse the
    simplices are flat in x*. Either is dual to `voronoi(sites, divergence.reversed)`.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.geometry.delaunay([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.5, 0.3, 0.2]], "kl").simplices
    array([[0, 1, 3],
           [0, 2, 3],
           [1, 2, 3]])
    """
    divergence = as_bregman(divergence)
    return triangulate(Chart.of(divergence), as_sites(sites, divergence))[0]


def triangulate(chart: Chart, sites: np.ndarray) -> tuple[Delaunay, LowerHull]:
    if isinstance(chart.generator, QuadraticGenerator):
        spectrum = chart.generator.eigenvalues
        if spectrum[0] <= 1e-14 * spectrum[-1]:
            raise ValueError("a triangulation needs a definite form, but this one is singular")
    finite_slopes(chart, sites, "sites")
    hull = lower_hull(chart, sites)
    if not (hull.is_full and hull.rank):
        raise ValueError(
            f"the sites span only {hull.rank} of {hull.offsets.shape[1]} dimensions"
            f"{' in the coordinates ∇φ(x)' if chart.dual else ''}, so they have no triangulation: "
            "they are too few, or repeated, or collinear or coplanar"
        )
    centres = hull.centres()
    has_ball, radii = ~np.isnan(centres[:, 0]), np.full(len(centres), np.nan)
    radii[has_ball] = values(
        chart.divergence, sites[hull.simplices[has_ball, 0]], centres[has_ball]
    )
    return Delaunay(sites, hull.simplices, centres, radii, chart.divergence), hull
