"""Sites lifted onto the graph of the generator, and the lower hull of the lifted points."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.spatial import ConvexHull, QhullError

from infobench.divergences.generators import QuadraticGenerator
from infobench.geometry.charts import Chart, values
from infobench.kernels.blas import single_threaded_blas
from infobench.rows.distinct import distinct_rows

# By the dimension that the sites span. Random sites give a few million simplices at each limit.
MOST_SITES = {1: 2_000_000, 2: 2_000_000, 3: 500_000, 4: 50_000, 5: 5_000, 6: 1_000, 7: 200, 8: 80}
_EPSILON = 2.0**-52


@dataclass(frozen=True, eq=False)
class LowerHull:
    """Site i is lifted to (offsets[i], heights[i]): its coordinates and its divergence, both
    taken from `origin`. That differs from (u, φ(u)) by an affine map, and does not cancel.

    Each of `simplices` has rank + 1 sites, and lies in a plane with the gradient in `slopes`.
    Of equal sites only the first takes part.
    """

    chart: Chart
    origin: np.ndarray
    offsets: np.ndarray
    heights: np.ndarray
    simplices: np.ndarray
    slopes: np.ndarray

    @property
    def rank(self) -> int:
        return self.simplices.shape[1] - 1

    @property
    def is_full(self) -> bool:
        """Whether the sites span the space."""
        return self.rank == self.offsets.shape[1]

    def points(self, slopes: np.ndarray) -> np.ndarray:
        """Where the generator has these gradients; NaN if nowhere in the domain."""
        opposite = self.chart.opposite
        return opposite.points(opposite.coordinates(self.origin) + slopes)

    def centres(self) -> np.ndarray:
        """Each simplex's centre; NaN also if it is too near the domain's edge for float64."""
        opposite, centres = self.chart.opposite, self.points(self.slopes)
        base = opposite.coordinates(self.origin)
        drift = abs(opposite.coordinates(centres) - base - self.slopes)
        size = (abs(base) + abs(self.slopes)).max(axis=1, keepdims=True)
        allowed = 1e-9 * size + 1e3 * _rounding(opposite, self.origin[None])
        return np.where((drift <= allowed).all(axis=1, keepdims=True), centres, np.nan)

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """The pairs of sites that share a simplex, and for each simplex the numbers of its own."""
        first, second = np.triu_indices(self.rank + 1, 1)
        count = len(self.heights)
        keys = self.simplices[:, first] * count + self.simplices[:, second]
        keys, numbers = np.unique(keys, return_inverse=True)
        return np.column_stack(np.divmod(keys, count)), numbers


def lower_hull(chart: Chart, sites: np.ndarray) -> LowerHull:
    """For sites whose coordinates in the chart are finite."""
    if chart.on_simplex:
        sites = sites / sites.sum(axis=1, keepdims=True)  # the domain allows sums near 1
    origin = (sites / len(sites)).sum(axis=0).clip(sites.min(axis=0), sites.max(axis=0))
    coordinates = chart.coordinates(sites)
    offsets, heights = (
        coordinates - chart.coordinates(origin),
        values(chart.divergence, sites, origin),
    )
    if not np.isfinite(heights).all():
        raise ValueError(f"{chart.divergence.name} overflows between these sites; rescale them")
    # Only a singular form may give different sites the same gradient; otherwise it is rounding.
    distinct = distinct_rows(
        coordinates if isinstance(chart.generator, QuadraticGenerator) else sites
    )
    with single_threaded_blas():
        basis = _whitening(offsets[distinct], _rounding(chart, sites))
        facets, slopes, lower, neighbours = _facets(offsets[distinct] @ basis, heights[distinct])
        facets = distinct[facets]
        # Sites in a line on the rim give upright facets, which cover nothing.
        lower = lower[_is_solid(_sides(coordinates, facets[lower], basis))]
        simplices, slopes = facets[lower], slopes[lower] @ basis.T
        # Qhull's precision is relative to the whole set, so the smallest simplices are rechecked.
        sizes = values(chart.divergence, sites[simplices[:, 0]], sites[simplices[:, -1]])
        small = lower[sizes < 1e-8 * heights.max()]
        patches = np.hstack([facets[small], *facets[neighbours[small].T]])
        intruders = _intruders(chart, sites, patches, _sides(coordinates, patches, basis))
    # A strictly convex generator puts every site on the hull.
    covered = np.bincount(simplices.ravel(), minlength=len(sites)) > 0
    for site in np.append(distinct[~covered[distinct]], intruders)[:1]:
        raise ValueError(
            f"row {site} of sites cannot be told from its neighbours in float64, at the scale of "
            "the whole set; merge sites that nearly coincide, or leave out the most extreme"
        )
    simplices.sort(axis=1)
    order = np.lexsort(simplices.T[::-1])
    return LowerHull(chart, origin, offsets, heights, simplices[order], slopes[order])


def _rounding(chart: Chart, sites: np.ndarray) -> np.ndarray:
    """How far rounding may have moved each of the chart's coordinates."""
    ambient = chart.ambient(sites)
    moved = abs(chart.ambient(sites * (1 - 2 * _EPSILON)) - ambient)
    size = (_EPSILON * abs(ambient) + np.nan_to_num(moved)).max(axis=0)
    return (size[:-1] + size[-1] if chart.on_simplex else size) + np.finfo(float).tiny


def _whitening(offsets: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    """A map onto the span of the offsets, in which they spread alike in every direction."""
    centred = (offsets - offsets[0]) / rounding
    _, spreads, axes = np.linalg.svd(centred / np.sqrt(len(offsets)), full_matrices=False)
    kept = spreads > 8 * np.sqrt(offsets.shape[1])
    return axes[kept].T / spreads[kept] / rounding[:, None]


def _sides(coordinates: np.ndarray, groups: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The steps from each group's first site to its others. Subtracting first keeps short ones."""
    return (coordinates[groups[:, 1:]] - coordinates[groups[:, :1]]) @ basis


def _is_solid(sides: np.ndarray) -> np.ndarray:
    return abs(np.linalg.det(sides / np.linalg.norm(sides, axis=2, keepdims=True))) > 1e-12


def _intruders(
    chart: Chart, sites: np.ndarray, patches: np.ndarray, sides: np.ndarray
) -> np.ndarray:
    """The sites inside the ball of a patch, which is a simplex followed by sites around it."""
    if not sides.size:
        return np.empty(0, np.intp)
    rank, others = sides.shape[2], patches[:, 1:]
    P, Q = sites[others.ravel()], sites[np.repeat(patches[:, 0], others.shape[1])]
    heights = values(chart.divergence, P, Q).reshape(*others.shape, 1)
    slopes = np.linalg.solve(sides[:, :rank], heights[:, :rank])
    depth = sides @ slopes - heights
    return others[(depth > 1e-6 * (abs(sides) @ abs(slopes))).squeeze(2)]


def _facets(points: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, ...]:
    """All facets, their slopes, the numbers of the lower ones, and each one's neighbours."""
    count, rank = points.shape
    if rank == 0:
        only = np.zeros((1, 1), np.intp)
        return only, np.zeros((1, 0)), only[0], only
    if count > MOST_SITES.get(rank, rank + 2):
        raise ValueError(
            f"a hull in {rank} dimensions takes at most {MOST_SITES.get(rank, rank + 2):,} sites, "
            f"because its size grows steeply; got {count:,}"
        )
    scale = max(heights.max(), np.finfo(float).tiny)
    # The apex keeps the hull solid when all sites lie on one sphere.
    apex = np.append(points.mean(axis=0), 2.0)
    lifted = np.vstack([np.column_stack([points, heights / scale]), apex])
    try:
        hull = ConvexHull(lifted, qhull_options="Q12")
    except QhullError as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"the sites are too nearly degenerate for float64: {reason}") from None
    normals = hull.equations[:, : rank + 1]
    lower = np.flatnonzero((normals[:, rank] < 0) & (hull.simplices < count).all(axis=1))
    with np.errstate(all="ignore"):
        slopes = -scale * normals[:, :rank] / normals[:, rank:]
    # In the upper facets, the first site stands in for the apex.
    return hull.simplices % count, slopes, lower, hull.neighbors
