"""The sweeps of PlaceCenter (Agarwal, Phillips and Venkatasubramanian).

For point i, each other point j proposes zⱼ: the place at the wanted distance from xⱼ, in the
direction of xᵢ. Seen from xᵢ, zⱼ lies one residual away along the geodesic from xⱼ, and from
anywhere else it is at least that place's residual away. So a move that brings xᵢ nearer to the zⱼ
cannot raise the cost. One step towards their centre is their mean in a flat space, a Karcher
step on the sphere, and a Weiszfeld step for the median.

Points are stored as columns, so that loops over j vectorise.
"""

import math

import numpy as np

from infobench.kernels.compile import kernel, readonly
from infobench.kernels.threads import run_tasks, spans

_WORK_PER_TASK = 1 << 20
_SUMS = ("reassoc", "contract")
_TAN_EIGHTH = math.tan(math.pi / 8)
_ATAN_SERIES = np.array([(-1) ** power / (2 * power + 1) for power in range(19, -1, -1)])
# Any multiple of the step below 2 lowers the same quadratic bound. That bound is loose, so
# overshooting the centre halves the number of sweeps.
_REACH = 1.9
# A median's step is retried this often, each time with less smoothing, if it raises the cost.
_ATTEMPTS = 3
_LEAST_SMOOTHING = 1e-14


class Layout:
    """Points that move towards the `wanted` distances, which are symmetric and at most π."""

    def __init__(self, wanted: np.ndarray, start: np.ndarray, sphere: bool, absolute: bool) -> None:
        self._points = np.array(start.T, np.float64, order="C")
        self._problem = (readonly(wanted), self._points, sphere, absolute)
        self._smoothing = np.full(len(wanted), wanted.max() + _LEAST_SMOOTHING)
        self._spans = spans(len(wanted), _WORK_PER_TASK // start.size)

    @property
    def points(self) -> np.ndarray:
        return self._points.T.copy()

    def sweep(self) -> None:
        """Move each point once, in order."""
        for span in self._spans:
            _sweep(*self._problem, self._smoothing, span.start, span.stop)

    def cost(self) -> float:
        """The sum over pairs i < j of the squared or absolute residual."""
        return sum(
            run_tasks(lambda span: _cost(*self._problem, span.start, span.stop), self._spans)
        )


@kernel(fastmath=("contract",))
def _measure(
    points: np.ndarray, x: np.ndarray, sphere: bool, distances: np.ndarray, radii: np.ndarray
) -> None:
    """Distances from x to the first points, and the radii: the lengths of x − xⱼ along the space.

    Off the sphere the two agree, and `radii` is not written.
    """
    count = len(distances)
    for j in range(count):
        distances[j] = (points[0, j] - x[0]) ** 2
    for axis in range(1, len(x)):
        for j in range(count):
            distances[j] += (points[axis, j] - x[axis]) ** 2
    if not sphere:
        for j in range(count):
            distances[j] = math.sqrt(distances[j])
        return
    for j in range(count):
        radii[j] = 0.0
    for axis in range(len(x)):
        for j in range(count):
            radii[j] += (points[axis, j] + x[axis]) ** 2
    for j in range(count):
        # The chords to xⱼ and −xⱼ give tan(θ/4) = near/(2 + far), accurately at every angle.
        near, far = math.sqrt(distances[j]), math.sqrt(radii[j])
        turned = near > _TAN_EIGHTH * (2 + far)
        tangent = (near - (2 + far) * turned) / (2 + far + near * turned)
        series = 0.0
        for term in range(20):
            series = series * (tangent * tangent) + _ATAN_SERIES[term]
        distances[j] = 4 * tangent * series + math.pi * turned
        radii[j] = near * far / 2 if far > 1e-7 else 0.0  # an antipode gives no direction


@kernel(fastmath=_SUMS)
def _loss(wanted: np.ndarray, distances: np.ndarray, absolute: bool) -> float:
    total = 0.0
    for j in range(len(distances)):
        residual = abs(wanted[j] - distances[j])
        total += residual if absolute else residual * residual
    return total


@kernel
def _cost(
    wanted: np.ndarray, points: np.ndarray, sphere: bool, absolute: bool, first: int, last: int
) -> float:
    distances, radii, x = np.empty(last), np.empty(last), np.empty(len(points))
    total = 0.0
    for i in range(first, last):
        for axis in range(len(x)):
            x[axis] = points[axis, i]
        _measure(points, x, sphere, distances[:i], radii)
        total += _loss(wanted[i], distances[:i], absolute)
    return total


@kernel(fastmath=_SUMS)
def _pulls(
    wanted: np.ndarray, distances: np.ndarray, radii: np.ndarray, smoothing: float, out: np.ndarray
) -> float:
    """The multiple of x − xⱼ that leads to zⱼ, times its weight; returns the sum of the weights.

    Without smoothing the weights are 1. With it they are Weiszfeld's, capped so that a point does
    not stick to the first zⱼ that it meets. The point's own term is among them.
    """
    total = 0.0
    if smoothing == 0:
        for j in range(len(out)):
            out[j] = (wanted[j] - distances[j]) / radii[j] if radii[j] > 0 else 0.0
        return float(len(out))
    for j in range(len(out)):
        residual = wanted[j] - distances[j]
        weight = smoothing / max(abs(residual), smoothing)
        out[j] = weight * residual / radii[j] if radii[j] > 0 else 0.0
        total += weight
    return total


@kernel(fastmath=_SUMS)
def _step(
    points: np.ndarray,
    x: np.ndarray,
    pulls: np.ndarray,
    weight: float,
    sphere: bool,
    to: np.ndarray,
) -> None:
    """Write to `to` the end of the geodesic from x along the weighted mean of the pulls."""
    outward = length = 0.0
    for axis in range(len(x)):
        total = 0.0
        for j in range(len(pulls)):
            total += pulls[j] * (x[axis] - points[axis, j])
        to[axis] = total / weight
        outward += to[axis] * x[axis] * sphere
    for axis in range(len(x)):
        to[axis] -= outward * x[axis]
        length += to[axis] ** 2
    length = math.sqrt(length)
    stretch = math.tan(length) / length if sphere and length > 0 else 1.0
    norm = 0.0
    for axis in range(len(x)):
        to[axis] = x[axis] + stretch * to[axis]
        norm += to[axis] ** 2
    if sphere:
        for axis in range(len(x)):
            to[axis] /= math.copysign(math.sqrt(norm), math.cos(length))


@kernel
def _sweep(
    wanted: np.ndarray,
    points: np.ndarray,
    sphere: bool,
    absolute: bool,
    smoothing: np.ndarray,
    first: int,
    last: int,
) -> None:
    k, n = points.shape
    distances, tried, pulls, spare = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    radii = spare if sphere else distances
    x, moved = np.empty(k), np.empty(k)
    for i in range(first, last):
        for axis in range(k):
            x[axis] = points[axis, i]
        _measure(points, x, sphere, distances, radii)
        for _ in range(_ATTEMPTS):
            weight = _pulls(wanted[i], distances, radii, smoothing[i] * absolute, pulls) - 1
            _step(points, x, pulls, weight / _REACH, sphere, moved)
            if absolute:
                _measure(points, moved, sphere, tried, pulls)
                tried[i] = 0.0
                better = _loss(wanted[i], tried, absolute) < _loss(wanted[i], distances, absolute)
                # As with a trust region: more smoothing gives longer steps, while they succeed.
                scale = smoothing[i] * (1.1 if better else 0.25)
                smoothing[i] = min(max(scale, _LEAST_SMOOTHING), math.pi)
                if not better:
                    continue
            for axis in range(k):
                points[axis, i] = moved[axis]
            break
