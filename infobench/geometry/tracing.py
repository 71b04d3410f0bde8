"""Curves of the geometry as polylines, within a window on the plane or on the 2-simplex."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from infobench.geometry.charts import Chart, values
from infobench.geometry.lifting import LowerHull
from infobench.kernels.bisection import bisect

# Where the corners of the 2-simplex are drawn.
TRIANGLE = np.array([[0.0, 0.0], [1.0, 0.0], [0.5, np.sqrt(0.75)]])

FURTHEST = 1e30
# In the plane, a window reaches this many views past each side of the view.
SPARE_VIEWS = 2

_LONGEST_PIECE = 1 / 120  # of the view
_SPLIT = np.arange(1, 8) / 8
_MOST_ROUNDS = 60

# Takes curves' numbers and a parameter for each, and gives their points.
Curves = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Window:
    """The box from `low` to `high`, inside the domain; with three coordinates, the triangle."""

    low: np.ndarray
    high: np.ndarray

    @property
    def on_simplex(self) -> bool:
        return len(self.low) == 3

    def to_plane(self, X: np.ndarray) -> np.ndarray:
        return X @ TRIANGLE if self.on_simplex else X

    def _placed(self, X: np.ndarray) -> np.ndarray:
        """In the plane, and not so far out that a renderer's arithmetic would overflow."""
        if self.on_simplex:
            return self.to_plane(X)
        reach = 100 * (self.high - self.low)
        return X.clip(self.low - reach, self.high + reach)

    def corners(self) -> np.ndarray:
        """Points, just inside, whose coordinates in either chart span the window's."""
        if self.on_simplex:
            return np.eye(3) * (1 - 3e-5) + 1e-5
        margin = 1e-5 * (self.high - self.low)
        return np.array([self.low + margin, self.high - margin])

    def trace(self, curves: Curves, start: np.ndarray, stop: np.ndarray) -> list[np.ndarray]:
        """A polyline in the plane for each curve. Pieces are split until all look short."""
        if not len(start):
            return []
        low, high = (0.0, 1.0) if self.on_simplex else (self.low, self.high)
        number, t = np.repeat(np.arange(len(start)), 2), np.column_stack([start, stop]).ravel()
        points = self._placed(curves(number, t))
        longest = _LONGEST_PIECE / (1 if self.on_simplex else 1 + 2 * SPARE_VIEWS)
        for round_ in range(_MOST_ROUNDS):
            seen = ((points - low) / (high - low)).clip(-0.1, 1.1)
            missing = np.isnan(seen[:, 0])
            coarse = abs(np.diff(seen, axis=0)).max(axis=1) > longest
            coarse |= (round_ < 1) | ((missing[1:] != missing[:-1]) & (round_ < 6))
            coarse |= missing[1:] & missing[:-1] & (round_ < 3)
            coarse &= (number[1:] == number[:-1]) & (np.diff(t) > 1e-13 * abs(t[1:]))
            pieces = np.flatnonzero(coarse)
            if not len(pieces):
                break
            between = (t[pieces, None] + np.diff(t)[pieces, None] * _SPLIT).ravel()
            places = np.repeat(pieces + 1, len(_SPLIT))
            found = self._placed(curves(number[places], between))
            number, t = np.insert(number, places, number[places]), np.insert(t, places, between)
            points = np.insert(points, places, found, axis=0)
        return np.split(points, np.flatnonzero(np.diff(number)) + 1)


def segments(window: Window, chart: Chart, P: np.ndarray, Q: np.ndarray) -> list[np.ndarray]:
    """The geodesics from each row of P to its row of Q."""
    if not chart.dual:
        return list(window.to_plane(np.stack([P, Q], axis=1)))
    start, stop = chart.coordinates(P), chart.coordinates(Q)
    # Floats are dense near t = 0, so each starts from its smaller end.
    flip = (abs(start).max(axis=1) > abs(stop).max(axis=1))[:, None]
    start, step = np.where(flip, stop, start), np.where(flip, start - stop, stop - start)
    return window.trace(
        lambda k, t: chart.points(start[k] + t[:, None] * step[k]),
        np.zeros(len(P)),
        np.ones(len(P)),
    )


def walls(window: Window, hull: LowerHull) -> list[np.ndarray]:
    """The edges of the Voronoi diagram that is dual to a hull of sites in two dimensions."""
    chart, offsets, heights = hull.chart.opposite, hull.offsets, hull.heights
    pairs, numbers = hull.edges()
    first, second = pairs.T
    # With w the coordinates less the origin's, site i is nearest where heightᵢ − ⟨w, offsetᵢ⟩ is
    # least. Each wall is anchor + t·along, for the t that some constraints rate·t ≤ room allow.
    normal = offsets[second] - offsets[first]
    length = np.hypot(*normal.T)[:, None]
    anchor = normal / length * ((heights[second] - heights[first])[:, None] / length)
    along = normal[:, ::-1] * [-1, 1] / length
    start, stop = np.full(len(pairs), -np.inf), np.full(len(pairs), np.inf)

    def constrain(wall: np.ndarray, direction: np.ndarray, limit: np.ndarray) -> None:
        rate, room = (along[wall] * direction).sum(1), limit - (anchor[wall] * direction).sum(1)
        with np.errstate(all="ignore"):
            reach = np.where(rate == 0, np.where(room < 0, -np.inf, np.inf), room / rate)
        np.minimum.at(stop, wall[rate >= 0], reach[rate >= 0])
        np.maximum.at(start, wall[rate < 0], reach[rate < 0])

    if hull.rank == 2:
        wall, third = numbers.ravel(), hull.simplices[:, ::-1].ravel()
        constrain(
            wall, offsets[third] - offsets[first[wall]], heights[third] - heights[first[wall]]
        )
    origin, corners = chart.coordinates(hull.origin), window.corners()
    sides = np.eye(2)
    if window.on_simplex and not chart.dual:
        sides = np.vstack([sides, [1, 1]])
    for side in (*sides, *-sides):
        constrain(np.arange(len(pairs)), side, ((chart.coordinates(corners) - origin) @ side).max())

    shown = start < stop
    anchor, along, start, stop = origin + anchor[shown], along[shown], start[shown], stop[shown]

    def curves(k: np.ndarray, t: np.ndarray) -> np.ndarray:
        return chart.points(anchor[k] + t[:, None] * along[k])

    if chart.dual:
        return window.trace(curves, start, stop)
    every = np.arange(len(start))
    return list(window.to_plane(np.stack([curves(every, start), curves(every, stop)], axis=1)))


def rim(
    window: Window, chart: Chart, centres: np.ndarray, radii: np.ndarray, angles: np.ndarray
) -> np.ndarray:
    """Where rays from the centres leave their balls or the domain, or `FURTHEST` windows away.

    D grows along every ray, whichever way round it is.
    """
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    if window.on_simplex:
        directions = directions @ (TRIANGLE - TRIANGLE.mean(axis=0)).T
    else:
        directions = directions * (window.high - window.low)

    def within(reach: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            X = centres + reach[:, None] * directions
        allowed = chart.divergence.domain.contains(X) & ((X >= 0) | (not window.on_simplex))
        allowed = allowed.all(axis=1)
        X = np.where(allowed[:, None], X, centres)
        return allowed & (values(chart.divergence, X, centres) <= radii)

    reach = bisect(within, np.zeros(len(angles)), np.full(len(angles), FURTHEST))[0]
    return centres + reach[:, None] * directions


def spheres(
    window: Window, chart: Chart, centres: np.ndarray, radii: np.ndarray
) -> list[np.ndarray]:
    """The outlines of the balls {x : D(x, centre) ≤ radius}."""
    return window.trace(
        lambda k, angles: rim(window, chart, centres[k], radii[k], angles),
        np.ones(len(radii)),
        np.full(len(radii), 1 + 2 * np.pi),
    )
