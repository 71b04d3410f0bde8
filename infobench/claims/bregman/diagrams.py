"""Bisectors, Voronoi diagrams and Delaunay triangulations."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
lazy from scipy.optimize.elementwise import find_root
lazy from scipy.spatial import ConvexHull

import infobench as ib
from infobench.claims import papers
from infobench.claims.bregman import pictures
from infobench.claims.common.bregman_formulas import (
    DEFINITION,
    LOST_DIMENSIONS,
    Built,
    Textbook,
    dot,
    scaled_geometry,
)
from infobench.claims.common.faults import scaled_values
from infobench.claims.common.worst_case import Inputs, Measures, draw, mismatch, worst_case
from infobench.harness import (
    AtLeast,
    Claim,
    Control,
    Equal,
    Exceeds,
    WithinRounding,
    assume,
    returning,
)

SLIDE = "Bregman bisectors are halfplanes"
_ROUNDING = 1e-11
# A ball's centre solves a linear system, which a thin simplex makes ill-conditioned.
_BALL_ROUNDING = 1e-6
_TIE = 1e-9
MATRIX = WithinRounding("off_matrix", _ROUNDING, label="brute force follows the definition of D")


def bisector(
    *,
    rng: np.random.Generator,
    divergence: str,
    inputs: Inputs,
    d: int,
    n: int = 200,
    built: Built = "by name",
) -> Measures:
    book = Textbook.of(divergence, built, rng, d, reversible=True)
    D = book.D

    def error(x: np.ndarray, p: np.ndarray, q: np.ndarray) -> np.ndarray:
        """D(x,p) − D(x,q) against the equation of the hyperplane."""
        stars = [ib.geometry.gradient(point, D) for point in (x, p, q)]
        u, a, b = (stars[0], p, q) if book.swapped else (x, *stars[1:])
        level = ib.geometry.generator if book.swapped else ib.geometry.conjugate
        affine = dot(u, b - a) - (level(b, D) - level(a, D))
        return mismatch(D(x, p) - D(x, q), affine, book.size(x, p, q))

    worst = worst_case(error, rng, D.domain, (3, n, d), inputs)
    measures: Measures = {"error": worst.value, "example": worst.example("xpq")}

    (p, q), X = (draw(rng, D.domain, (count, d), "random") for count in (2, n))
    plane, found = ib.geometry.bisector(p, q, D), _equidistant(D, X, p, q)
    wanted = book.value(X, p) - book.value(X, q)
    given = np.array([plane(X), book.flat(X) @ plane.normal - plane.offset])
    measures["plane_error"] = mismatch(given, wanted, book.size(X, p, q)).max()
    measures["wrong_type"] = int(plane.dual != book.swapped)
    measures["off_plane"] = np.max(abs(plane(found)) / book.size(found, p, q))
    if book.swapped and d - D.domain.is_simplex > 1 and not book.is_quadratic:
        middles = (found + found[::-1]) / 2
        measures["bulge"] = np.max(abs(D(middles, p) / D(middles, q) - 1))
    return measures | book.anchor(rng, inputs, n, d)


def _equidistant(D: ib.Divergence, X: np.ndarray, p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Points of the bisector from D alone: each row moves towards the further of p and q."""
    targets = np.where((D(X, p) < D(X, q))[:, None], q, p)

    def moved(t: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return (1 - t[:, None]) * X[rows] + t[:, None] * targets[rows]

    def gap(t: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return D(points := moved(t, rows), p) - D(points, q)

    rows = np.arange(len(X))
    return moved(np.nan_to_num(find_root(gap, (0.0, 1.0), args=(rows,)).x), rows)


def diagrams(
    *,
    rng: np.random.Generator,
    divergence: str,
    inputs: Literal["random", "boundary", "lattice"],
    d: int,
    n: int,
    probes: int = 500,
    built: Built = "by name",
) -> Measures:
    book = Textbook.of(divergence, built, rng, d, reversible=True)
    D = book.D
    dimension = d - D.domain.is_simplex
    assume(1 < dimension < n, "the sites need two dimensions or more, and must span them")
    sites, X = _sites(rng, D, n, d, inputs), _sites(rng, D, probes, d, inputs)
    diagram, generic = ib.geometry.voronoi(sites, D), inputs == "random"
    measures = _cells(book, diagram, sites, X) | _triangulation(book, sites, generic)
    if len(vertices := _well_inside(book, diagram.vertices)):
        nearest = np.sort(ib.pairwise(vertices, sites, D), axis=1)
        measures["off_vertex"] = np.max(nearest[:, dimension] / nearest[:, 0] - 1)
    if generic:
        centres = _well_inside(book, ib.geometry.delaunay(sites, D.reversed).centres)
        measures["unmatched_vertices"] = abs(len(vertices) - len(centres))
    return measures


def _well_inside(book: Textbook, X: np.ndarray) -> np.ndarray:
    """The rows with moderate x and x*. Further out, a vertex may round onto the domain's edge."""
    with np.errstate(all="ignore"):
        return X[(np.maximum(abs(X), abs(book.gradient(X))) < 12).all(axis=1)]


def _sites(rng: np.random.Generator, D: ib.Divergence, n: int, d: int, inputs: str) -> np.ndarray:
    """A lattice repeats sites, and puts many on one line or one sphere."""
    if inputs == "random":
        return draw(rng, D.domain, (n, d), "random")
    X = rng.integers(1, 8, (n, d)) / 8 if inputs == "lattice" else rng.beta(0.5, 0.5, (n, d))
    X = X.clip(1e-4, 1 - 1e-4)
    return ib.normalize(X) if D.domain.is_simplex else X


def _cells(book: Textbook, diagram: Any, sites: np.ndarray, X: np.ndarray) -> Measures:
    """The probes X that each description of the diagram puts in a wrong cell."""
    U, matrix = book.flat(X), ib.pairwise(X, sites, book.D)
    wrong = matrix > matrix.min(axis=1, keepdims=True) * (1 + _TIE)  # ties may go either way
    # ‖u‖² is left out of the power, since every site shares it.
    centres = diagram.power_centres
    powers = dot(centres, centres) - diagram.power_weights - 2 * U @ centres.T
    walls = map(diagram.halfspaces, range(len(sites)))
    outside = np.column_stack([(U @ A.T - b).max(axis=1, initial=-np.inf) for A, b in walls])

    def misplaced(cells: np.ndarray) -> int:
        return int(wrong[range(len(X)), cells].sum())

    return {
        "power_misses": misplaced(powers.argmin(axis=1)),
        "wall_misses": misplaced(outside.argmin(axis=1)) + int(np.sum(wrong & (outside < -_TIE))),
        "locate_misses": misplaced(diagram.locate(X)),
        "off_matrix": book.off_matrix(matrix, X, sites),
    }


def _triangulation(book: Textbook, sites: np.ndarray, generic: bool) -> Measures:
    result, lifted = ib.geometry.delaunay(sites, book.D), book.lifted(sites)
    U = lifted[:, :-1]
    sides = U[result.simplices[:, 1:]] - U[result.simplices[:, :1]]
    volume = abs(np.linalg.det(sides)).sum() / math.factorial(U.shape[1])
    kept = ~np.isnan(result.radii)
    measures: Measures = {"covered": volume / ConvexHull(U).volume, "share_with_ball": kept.mean()}
    if kept.any():
        reach = ib.pairwise(sites, result.centres[kept], book.D).T / result.radii[kept, None]
        own = np.take_along_axis(reach, result.simplices[kept], axis=1)
        measures |= {"nearest_site": reach.min(), "off_sphere": abs(own - 1).max()}
    if generic and len(sites) > lifted.shape[1]:  # only then is the lower hull's answer unique
        hull = ConvexHull(lifted / np.ptp(lifted, axis=0))
        lower = hull.simplices[hull.equations[:, -2] < 0]
        differing = set(map(frozenset, lower)) ^ set(map(frozenset, result.simplices))
        measures["off_hull"] = len(differing)
    if generic and book.D.domain.low < 0 and book.is_quadratic:  # no centre can leave the domain
        measures["without_ball"] = int(np.sum(~kept))
    return measures


def ignoring_reversal(name: str) -> Control:
    def spoil(function: Any) -> Any:
        def faulty(*arguments: Any) -> Any:
            *points, D = arguments
            return function(*points, D.reversed if D.swapped else D)

        return faulty

    return Control(f"{name} ignores a reversal", {f"infobench.geometry.{name}": spoil})


def scaled_field(fault: str, name: str, field: str, factor: float) -> Control:
    def change(result: Any) -> Any:
        return replace(result, **{field: factor * getattr(result, field)})

    return Control(fault, {f"infobench.geometry.{name}": returning(change)})


def _lighter(diagram: Any) -> Any:
    diagram.power_weights = 0.95 * diagram.power_weights
    return diagram


MOVED_BISECTORS = scaled_field("bisectors' offsets 5% too large", "bisector", "offset", 1.05)

CLAIMS = [
    Claim(
        id="bregman-bisector",
        statement=(
            "{x : D(x,p) = D(x,q)} is the hyperplane ⟨x, q* − p*⟩ = φ*(q*) − φ*(p*). With the "
            "arguments swapped it is curved, and flat in x*."
        ),
        measure=bisector,
        rules=[
            WithinRounding("error", _ROUNDING, label="D(x,p) − D(x,q) is that affine function"),
            WithinRounding(
                "plane_error", _ROUNDING, label="the bisector has its closed form", example=""
            ),
            WithinRounding(
                "off_plane", _ROUNDING, label="equidistant points lie on the bisector", example=""
            ),
            Exceeds("bulge", 1e-6, label="swapped, it is curved in x", example=""),
            Equal("wrong_type", 0, label="it says where it is flat", example=""),
            DEFINITION,
        ],
        plots=[pictures.bisectors, pictures.dual_bisectors],
        controls=[
            MOVED_BISECTORS,
            scaled_field("bisectors' normals 5% too short", "bisector", "normal", 0.95),
            ignoring_reversal("bisector"),
            scaled_geometry("conjugate", 0.95),
            LOST_DIMENSIONS,
        ],
        caption=(
            "The points with KL(x‖p) = KL(x‖q) form a straight line on the simplex, and those with "
            "KL(p‖x) = KL(q‖x) a curve. In the dual coordinates, on the right, it is the other way "
            "round."
        ),
        slide=SLIDE,
        papers=[papers.BOISSONNAT],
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
            WithinRounding("off_sphere", _BALL_ROUNDING, label="the balls are circumscribed"),
            Equal("covered", 1, label="the simplices fill the convex hull"),
            Equal("off_hull", 0, label="they are the lower hull of the lifted sites"),
            Equal("without_ball", 0, label="under a quadratic form, each has a ball"),
            Equal("power_misses", 0, label="the power diagram agrees with brute force"),
            Equal("wall_misses", 0, label="the cells' walls agree with brute force"),
            Equal("locate_misses", 0, label="point location agrees with brute force"),
            WithinRounding(
                "off_vertex", _BALL_ROUNDING, label="a vertex is equally far from its sites"
            ),
            Equal("unmatched_vertices", 0, label="there is a vertex for each dual ball"),
            MATRIX,
        ],
        plots=[
            partial(pictures.diagram, what, name)
            for name in ("itakura_saito", "kl")
            for what in ("Voronoi diagrams", "Delaunay triangulations")
        ],
        controls=[
            Control("power weights 5% off", {"infobench.geometry.voronoi": returning(_lighter)}),
            Control(
                "each cell lacks a wall",
                {
                    "infobench.geometry.Voronoi.halfspaces": returning(
                        lambda walls: (walls[0][1:], walls[1][1:]) if len(walls[1]) > 1 else walls
                    )
                },
            ),
            ignoring_reversal("delaunay"),
            scaled_field("the balls' radii 5% too small", "delaunay", "radii", 0.95),
            scaled_values(1.05),
        ],
        caption=(
            "Eight sites in the plane and on the 2-simplex. Walls and edges are straight for a "
            "Bregman divergence, and curved for its reverse. Each faint outline is the ball "
            "through the corners of a straight triangle, and has no site inside."
        ),
        slide=f"{SLIDE} (which only cites this)",
        papers=[papers.BOISSONNAT],
    ),
]
