"""The geometry of Bregman divergences and their reverses."""

from infobench.geometry.bisectors import Bisector, bisector
from infobench.geometry.diagrams import Delaunay, Voronoi, delaunay, voronoi
from infobench.geometry.drawing import (
    draw_ball,
    draw_bisector,
    draw_delaunay,
    draw_geodesic,
    draw_simplex,
    draw_voronoi,
    simplex_to_plane,
)
from infobench.geometry.geodesics import geodesic, project_onto_ball
from infobench.geometry.legendre import (
    conjugate,
    generator,
    gradient,
    gradient_inverse,
    hessian,
    local_mahalanobis,
)
from infobench.geometry.region import Region, region

__all__ = [
    "Bisector",
    "Delaunay",
    "Region",
    "Voronoi",
    "bisector",
    "conjugate",
    "delaunay",
    "draw_ball",
    "draw_bisector",
    "draw_delaunay",
    "draw_geodesic",
    "draw_simplex",
    "draw_voronoi",
    "generator",
    "geodesic",
    "gradient",
    "gradient_inverse",
    "hessian",
    "local_mahalanobis",
    "project_onto_ball",
    "region",
    "simplex_to_plane",
    "voronoi",
]
