"""Balls, bisectors, geodesics and diagrams on matplotlib axes.

Points with two coordinates are drawn in the plane, and points with three on the 2-simplex.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from matplotlib import pyplot
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import LineCollection
lazy from matplotlib.patches import Polygon

from infobench.divergences.record import Divergence
from infobench.geometry import tracing
from infobench.geometry.arguments import as_bregman, as_pair, as_point, as_sites, dense_copy
from infobench.geometry.bisectors import bisector, finite_slopes
from infobench.geometry.charts import Chart, ends
from infobench.geometry.diagrams import triangulate
from infobench.geometry.geodesics import as_radius
from infobench.geometry.lifting import lower_hull
from infobench.geometry.tracing import TRIANGLE, Window
from infobench.rows.domain import SIMPLEX
from infobench.rows.inputs import as_rows_or_vector

_OUTLINE = "infobench-simplex"


def simplex_to_plane(X: Any) -> np.ndarray:
    """Where a distribution over three bins, or each row, is drawn.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.geometry.simplex_to_plane([0.5, 0.5, 0])
    array([0.5, 0. ])
    """
    rows, is_vector = as_rows_or_vector(X, "X")
    if rows.shape[1] != 3:
        raise ValueError(f"a point of the 2-simplex has 3 coordinates, but X has {rows.shape[1]}")
    SIMPLEX.check(rows, "X")
    points = dense_copy(rows) @ TRIANGLE
    return points[0] if is_vector else points


def draw_simplex(
    labels: Sequence[str] = ("(1, 0, 0)", "(0, 1, 0)", "(0, 0, 1)"), *, ax: Axes | None = None
) -> Any:
    """Draw the 2-simplex as a triangle with labelled corners, unless the axes have one.

    The other functions do so themselves. Call this first to name the corners.

    Returns
    -------
    matplotlib.patches.Polygon

    Examples
    --------
    >>> import infobench as ib
    >>> from matplotlib.figure import Figure
    >>> triangle = ib.geometry.draw_simplex(["red", "green", "blue"], ax=Figure().subplots())
    """
    if len(labels) != 3:
        raise ValueError(f"labels must name 3 corners; got {labels!r}")
    ax = _axes(ax)
    for patch in ax.patches:
        if patch.get_gid() == _OUTLINE:
            return patch
    outline = ax.add_patch(Polygon(TRIANGLE, fill=False, color="0.4", lw=0.8, gid=_OUTLINE))
    for (x, y), label, side in zip(TRIANGLE, labels, ("left", "right", "center"), strict=True):
        lift, anchor = (0.02, "bottom") if y else (-0.02, "top")
        ax.text(x, y + lift, label, ha=side, va=anchor, fontsize="small", parse_math=False)
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.08, 0.95), aspect="equal")
    ax.set_axis_off()
    return outline


def draw_ball(
    centre: Any,
    radius: float,
    divergence: str | Divergence,
    *,
    ax: Axes | None = None,
    **style: Any,
) -> LineCollection:
    """Draw the outline of {x : D(x, centre) ≤ radius}, and its centre.

    Parameters
    ----------
    centre : vector of 2 coordinates, or of 3 that sum to 1
    radius : float
    divergence : str or Divergence
    ax : matplotlib axes, optional
        By default the current ones. Their view grows to hold the drawing, unless its limits
        were set.
    **style
        For the `LineCollection` that is returned: `color`, `linestyle`, `label` and so on.

    Examples
    --------
    >>> import infobench as ib
    >>> from matplotlib.figure import Figure
    >>> lines = ib.geometry.draw_ball([0.6, 0.3, 0.1], 0.1, "kl", ax=Figure().subplots())
    """
    divergence, radii = as_bregman(divergence), np.array([as_radius(radius)])
    centres = as_point(centre, "centre", divergence)[None]
    chart, ax = _chart(divergence, centres, "centre"), _axes(ax)
    finite_slopes(chart.opposite, centres, "centre")  # or the ball would lie within an edge
    extent = centres
    if not chart.on_simplex and ax.get_autoscalex_on() | ax.get_autoscaley_on():
        extent = _extent_of_ball(chart, centres, radii)
    window = _window(ax, divergence, extent)
    return _draw(ax, window, tracing.spheres(window, chart, centres, radii), centres, style)


def draw_bisector(
    p: Any, q: Any, divergence: str | Divergence, *, ax: Axes | None = None, **style: Any
) -> LineCollection:
    """Draw {x : D(x, p) = D(x, q)}, and the two points. The options are those of `draw_ball`.

    Examples
    --------
    >>> import infobench as ib
    >>> from matplotlib.figure import Figure
    >>> lines = ib.geometry.draw_bisector([1, 2], [3, 1], "itakura_saito", ax=Figure().subplots())
    """
    bisector(p, q, divergence)  # for its checks
    return draw_voronoi(as_pair(p, q, as_bregman(divergence)), divergence, ax=ax, **style)


def draw_geodesic(
    p: Any, q: Any, divergence: str | Divergence, *, ax: Axes | None = None, **style: Any
) -> LineCollection:
    """Draw the `geodesic` from p to q, and its ends. The options are those of `draw_ball`.

    Examples
    --------
    >>> import infobench as ib
    >>> from matplotlib.figure import Figure
    >>> axes = Figure().subplots()
    >>> lines = ib.geometry.draw_geodesic([0, 1], [3, 0], "reverse:exponential", ax=axes)
    """
    divergence = as_bregman(divergence)
    pair = as_pair(p, q, divergence)
    chart, ax = _chart(divergence, pair, "(p, q)"), _axes(ax)
    finite_slopes(chart, pair, "(p, q)")
    window = _window(ax, divergence, pair)
    return _draw(ax, window, tracing.segments(window, chart, pair[:1], pair[1:]), pair, style)


def draw_voronoi(
    sites: Any, divergence: str | Divergence, *, ax: Axes | None = None, **style: Any
) -> LineCollection:
    """Draw the walls of the `voronoi` diagram, and the sites. The options are as in `draw_ball`.

    Examples
    --------
    >>> import infobench as ib
    >>> from matplotlib.figure import Figure
    >>> sites = [[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0.3, 0.3, 0.4]]
    >>> len(ib.geometry.draw_voronoi(sites, "reverse:kl", ax=Figure().subplots()).get_paths())
    3
    """
    divergence = as_bregman(divergence)
    sites = as_sites(sites, divergence)
    chart, ax = _chart(divergence, sites, "sites"), _axes(ax)
    finite_slopes(chart.opposite, sites, "sites")
    hull = lower_hull(chart.opposite, sites)
    if not np.isfinite(chart.coordinates(hull.origin)).all():
        raise ValueError("the sites all lie on one edge of the domain; draw them off it")
    window = _window(ax, divergence, sites)
    return _draw(ax, window, tracing.walls(window, hull), sites, style)


def draw_delaunay(
    sites: Any,
    divergence: str | Divergence,
    *,
    balls: bool = False,
    ax: Axes | None = None,
    **style: Any,
) -> LineCollection:
    """Draw the edges of the `delaunay` triangulation, and the sites.

    With `balls`, its circumscribed balls are drawn faintly too. The other options are those of
    `draw_ball`.

    Examples
    --------
    >>> import infobench as ib
    >>> from matplotlib.figure import Figure
    >>> sites = [[1, 1], [4, 1], [1, 4], [2, 2]]
    >>> len(ib.geometry.draw_delaunay(sites, "itakura_saito", ax=Figure().subplots()).get_paths())
    6
    """
    divergence = as_bregman(divergence)
    sites = as_sites(sites, divergence)
    chart, ax = _chart(divergence, sites, "sites"), _axes(ax)
    triangulation, hull = triangulate(chart, sites)
    window, (first, second) = _window(ax, divergence, sites), hull.edges()[0].T
    lines = _draw(
        ax, window, tracing.segments(window, chart, sites[first], sites[second]), sites, style
    )
    if balls:
        centres, radii = triangulation.centres, triangulation.radii
        kept = ~np.isnan(radii)
        outlines = tracing.spheres(window, chart, centres[kept], radii[kept])
        faint = {"color": lines.get_edgecolor()[:1], "linewidth": 0.6, "alpha": 0.35}
        _draw(ax, window, outlines, sites[:0], faint)
    return lines


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    return pyplot.gca()


def _chart(divergence: Divergence, rows: np.ndarray, name: str) -> Chart:
    width = rows.shape[1]
    if width == 3:
        SIMPLEX.check(rows, name)
    elif width != 2 or divergence.domain.is_simplex:
        plane = "" if divergence.domain.is_simplex else "2 coordinates, or "
        raise ValueError(
            f"{divergence.name} is drawn for points with {plane}3 coordinates that sum to 1, "
            f"but {name} has {width}"
        )
    return Chart.of(divergence, on_simplex=width == 3)


def _extent_of_ball(chart: Chart, centres: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Points of the rim, found in ever better fitting windows."""
    angles, size = np.linspace(0, 2 * np.pi, 64, endpoint=False), 1 + abs(centres[0])
    for _ in range(3):
        window = Window(centres[0], centres[0] + size)
        extent = tracing.rim(window, chart, centres, radii, angles)
        if (abs(extent - centres) > 0.5 * tracing.FURTHEST * size).any():
            raise ValueError("this ball is unbounded; set the axes' limits before drawing it")
        size = np.where(np.ptp(extent, axis=0) > 0, np.ptp(extent, axis=0), size)
    return extent


def _window(ax: Axes, divergence: Divergence, rows: np.ndarray) -> Window:
    """The domain in and around the axes' view, once that has made room for the rows."""
    if rows.shape[1] == 3:
        return Window(np.zeros(3), np.ones(3))
    edges, spread = ends(divergence.domain), np.ptp(rows, axis=0)
    margin = 0.2 * np.where(spread > 0, spread, spread.max())
    ax.update_datalim(np.clip([rows.min(axis=0) - margin, rows.max(axis=0) + margin], *edges))
    ax.autoscale_view()
    low, high = np.sort([ax.get_xlim(), ax.get_ylim()]).clip(*edges).T
    if not (low < high).all():
        raise ValueError(f"the axes' limits show no part of the domain of {divergence.name}")
    # Later drawings may widen the view.
    spare = tracing.SPARE_VIEWS * (high - low)
    return Window((low - spare).clip(*edges), (high + spare).clip(*edges))


def _draw(
    ax: Axes, window: Window, curves: list[np.ndarray], marked: np.ndarray, style: dict[str, Any]
) -> LineCollection:
    lines = LineCollection(curves, **style)
    ax.add_collection(lines, autolim=False)
    if window.on_simplex:
        lines.set_clip_path(draw_simplex(ax=ax))
    ax.plot(*window.to_plane(marked).T, "o", color="black", markersize=3, zorder=3)
    return lines
