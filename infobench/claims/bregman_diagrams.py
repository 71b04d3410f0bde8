"""Bisectors, Voronoi diagrams and Delaunay triangulations."""

import math
from functools import partial
from typing import Any, Literal

import numpy as np
lazy from scipy.spatial import ConvexHull

import infobench as ib
from infobench import geometry
from infobench.claims.worst_case import (
    Inputs,
    Measures,
    bregman_named,
    draw,
    error_panel,
    is_quadratic,
    mismatch,
    worst_case,
)
from infobench.geometry.charts import Chart
from infobench.harness import AtLeast, AtMost, Claim, Equal, Exceeds, assume
from infobench.harness.plots import COLOURS, legend
from infobench.kernels.bisection import bisect

_ROUNDING = 1e-11
# A ball's centre solves a linear system, which a thin simplex makes ill-conditioned.
_BALL_ROUNDING = 1e-6
# The sites of the pictures.
_COUNTS = np.array(
    [[16, 2, 2], [3, 15, 1], [2, 3, 15], [9, 10, 2], [10, 2, 8], [2, 9, 8], [7, 6, 6], [14, 13, 8]]
)


def bisector(
    *, rng: np.random.Generator, divergence: str, inputs: Inputs, d: int, n: int = 200
) -> Measures:
    D = bregman_named(divergence, reversible=True)

    def error(x: np.ndarray, p: np.ndarray, q: np.ndarray) -> np.ndarray:
        """D(x,p) − D(x,q) against the equation of the hyperplane."""
        stars = [geometry.gradient(point, D) for point in (x, p, q)]
        u, a, b = (stars[0], p, q) if D.swapped else (x, *stars[1:])
        at_a, at_b = (
            (geometry.generator if D.swapped else geometry.conjugate)(y, D) for y in (a, b)
        )
        size = np.sum(abs(np.array([x, p, q])).sum(0) * (np.abs(stars).sum(0) + 1), axis=1)
        affine = np.sum(u * (b - a), axis=1) - (at_b - at_a)
        return mismatch(D(x, p) - D(x, q), affine, size + abs(at_a) + abs(at_b))

    worst = worst_case(error, rng, D.domain, (3, n, d), inputs)
    measures: Measures = {"error": worst.value, "example": worst.example("xpq")}

    # Points of one bisector, found from the divergence alone.
    (p, q), X = (draw(rng, D.domain, (count, d), "random") for count in (2, n))
    near_p = D(X, p) < D(X, q)
    step = np.where(near_p[:, None], q, p) - X

    def on_first_side(t: np.ndarray) -> np.ndarray:
        moved = X + t[:, None] * step
        return (D(moved, p) < D(moved, q)) == near_p

    found = X + bisect(on_first_side, np.zeros(n), np.ones(n))[0][:, None] * step
    plane = geometry.bisector(p, q, D)
    size = abs(Chart.of(D).ambient(found)) @ abs(plane.normal) + abs(plane.offset) + D(found, p)
    measures["off_plane"] = np.max(abs(plane(found)) / size)
    if D.swapped and d - D.domain.is_simplex > 1 and not is_quadratic(D):
        middles = (found + found[::-1]) / 2
        measures["bulge"] = np.max(abs(D(middles, p) / D(middles, q) - 1))
    return measures


def diagrams(
    *,
    rng: np.random.Generator,
    divergence: str,
    inputs: Literal["random", "boundary", "lattice"],
    d: int,
    n: int,
    probes: int = 500,
) -> Measures:
    D = bregman_named(divergence, reversible=True)
    dimension = d - D.domain.is_simplex
    assume(1 < dimension < n, "the sites need two dimensions or more, and must span them")
    sites, X = _sites(rng, D, n, d, inputs), _sites(rng, D, probes, d, inputs)
    diagram, U = geometry.voronoi(sites, D), Chart.of(D).ambient(X)
    matrix = ib.pairwise(X, sites, D)
    # ‖u‖² is left out of the power, since every site shares it.
    levels = np.sum(diagram.power_centres**2, axis=1) - diagram.power_weights
    by_power = (levels - 2 * U @ diagram.power_centres.T).argmin(axis=1)
    outside = [(U @ A.T - b).max(axis=1) for A, b in map(diagram.halfspaces, range(n))]
    by_walls = np.argmin(outside, axis=0)

    def misplaced(cells: np.ndarray) -> int:
        """Ties may go either way."""
        return int(np.sum(matrix[range(probes), cells] > matrix.min(axis=1) * (1 + 1e-9)))

    measures: Measures = {"power_misses": misplaced(by_power), "wall_misses": misplaced(by_walls)}
    return measures | _triangulation(sites, D)


def _sites(rng: np.random.Generator, D: ib.Divergence, n: int, d: int, inputs: str) -> np.ndarray:
    """A lattice repeats sites, and puts many on one line or one sphere."""
    if inputs == "random":
        return draw(rng, D.domain, (n, d), "random")
    X = rng.integers(1, 8, (n, d)) / 8 if inputs == "lattice" else rng.beta(0.5, 0.5, (n, d))
    X = X.clip(1e-4, 1 - 1e-4)
    return ib.normalize(X) if D.domain.is_simplex else X


def _triangulation(sites: np.ndarray, D: ib.Divergence) -> Measures:
    result, U = geometry.delaunay(sites, D), Chart.of(D).coordinates(sites)
    sides = U[result.simplices[:, 1:]] - U[result.simplices[:, :1]]
    volume = abs(np.linalg.det(sides)).sum() / math.factorial(U.shape[1])
    kept = ~np.isnan(result.radii)
    measures: Measures = {"covered": volume / ConvexHull(U).volume, "share_with_ball": kept.mean()}
    if kept.any():
        reach = ib.pairwise(sites, result.centres[kept], D).T / result.radii[kept, None]
        own = np.take_along_axis(reach, result.simplices[kept], axis=1)
        measures |= {"nearest_site": reach.min(), "off_sphere": abs(own - 1).max()}
    return measures


def _picture(what: str, name: str, axes: Any, _: Any) -> None:
    """Both ways round, for a few fixed sites."""
    D = ib.divergence(name)
    sites = ib.normalize(_COUNTS) if D.domain.is_simplex else _COUNTS[:, :2]
    for oriented, colour in zip((D, D.reversed), COLOURS, strict=False):
        style = {"ax": axes, "color": colour, "linewidth": 1.1, "label": oriented.name}
        style["linestyle"] = "--" if oriented.swapped else "-"
        if what == "Bisectors":
            geometry.draw_bisector([0.8, 0.1, 0.1], [0.2, 0.5, 0.3], oriented, **style)
        elif what == "Voronoi diagrams":
            geometry.draw_voronoi(sites, oriented, **style)
        else:
            geometry.draw_delaunay(sites, oriented, balls=not oriented.swapped, **style)
    axes.set_title(what)
    axes.grid(False)
    legend(axes)


CLAIMS = [
    Claim(
        id="bregman-bisector",
        statement=(
            "{x : D(x,p) = D(x,q)} is the hyperplane ⟨x, q* − p*⟩ = φ*(q*) − φ*(p*). With the "
            "arguments swapped it is curved, and flat in x*."
        ),
        measure=bisector,
        rules=[
            AtMost("error", _ROUNDING, label="D(x,p) − D(x,q) is that affine function"),
            AtMost("off_plane", _ROUNDING, label="equidistant points lie on it", example=""),
            Exceeds("bulge", 1e-6, label="swapped, it is curved in x", example=""),
        ],
        plots=[
            error_panel("divergence", "error", _ROUNDING, "error / size of the terms"),
            partial(_picture, "Bisectors", "kl"),
        ],
    ),
    Claim(
        id="bregman-voronoi",
        statement=(
            "Boissonnat, Nielsen and Nock: cells of the first type are a power diagram, and those "
            "of the second type are one in x*. The lower hull of the points (p, φ(p)) is a "
            "triangulation whose circumscribed balls are empty."
        ),
        measure=diagrams,
        rules=[
            AtLeast("nearest_site", 1, rtol=_BALL_ROUNDING, label="the balls are empty"),
            AtMost("off_sphere", _BALL_ROUNDING, label="the balls are circumscribed"),
            Equal("covered", 1, label="the simplices fill the convex hull"),
            Equal("power_misses", 0, label="the power diagram agrees with brute force"),
            Equal("wall_misses", 0, label="the cells' walls agree with brute force"),
        ],
        plots=[
            partial(_picture, "Voronoi diagrams", "itakura_saito"),
            partial(_picture, "Delaunay triangulations", "itakura_saito"),
            error_panel("divergence", "off_sphere", _BALL_ROUNDING, "|D(corner, centre)/R − 1|"),
            partial(_picture, "Voronoi diagrams", "kl"),
            partial(_picture, "Delaunay triangulations", "kl"),
        ],
    ),
]
