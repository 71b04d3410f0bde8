"""The convex functions behind Bregman divergences, on NumPy arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from infobench.kernels.blas import single_threaded_blas
from infobench.kernels.pointwise import Pointwise
from infobench.kernels.user_functions import traced

Elementwise = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class SeparableGenerator:
    """φ(x) = Σ phi(xₖ). Each function works entry by entry and takes its limit at an edge."""

    phi: Elementwise
    grad: Elementwise
    hess: Elementwise
    grad_inverse: Elementwise
    _bare_inverse: Elementwise | None = None

    @classmethod
    def quiet(cls, *functions: Elementwise) -> SeparableGenerator:
        """From NumPy expressions, for which an infinite result is no cause for a warning."""

        def quieted(function: Elementwise) -> Elementwise:
            @np.errstate(all="ignore")
            def on_floats(x: np.ndarray) -> np.ndarray:
                x = np.asarray(x)
                return function(x.astype(np.promote_types(x.dtype, np.float64), copy=False))

            return on_floats

        phi, grad, hess, grad_inverse = map(quieted, functions)
        return cls(phi, grad, hess, grad_inverse, _bare_inverse=functions[-1])

    @cached_property
    def vectorised_inverse(self) -> Pointwise | None:
        """`grad_inverse` for kernels to call, if it is a formula and not a search."""
        inverse = self._bare_inverse
        return inverse if inverse is None or isinstance(inverse, Pointwise) else traced(inverse)

    def curvature_range(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest second derivative on each interval [lowₖ, highₖ]."""
        ends = self.hess(low), self.hess(high)
        least, greatest = np.minimum(*ends), np.maximum(*ends)
        for turn in self._turning_points(low, high):
            value = self.hess(np.clip(turn, low, high))
            least, greatest = np.minimum(least, value), np.maximum(greatest, value)
        return least, greatest

    def _turning_points(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Where the second derivative turns, found on a grid that is finest where the ends are."""
        ends = np.unique(np.concatenate([low, high]))
        ends = np.append(ends[:: len(ends) // 64 + 1], ends[-1])
        grid = np.unique(_between(ends[:-1], ends[1:], 256))
        values = self.hess(grid)
        with np.errstate(invalid="ignore"):
            changes = np.diff(values)
            # Smaller changes are rounding, in a derivative that may be numerical.
            moves = np.flatnonzero(np.abs(changes) > 1e-7 * np.minimum(values[1:], values[:-1]))
        slopes = np.sign(changes[moves])
        turns = np.flatnonzero(slopes[:-1] != slopes[1:])
        left, right, rising = grid[moves[turns]], grid[moves[turns + 1] + 1], slopes[turns]
        # In a narrow box no change need be that large, so the grid's extremes are tried too.
        extremes = np.argsort(values)[[0, -1]] if len(grid) else turns
        left = np.append(left, grid.take(extremes - 1, mode="clip"))
        right = np.append(right, grid.take(extremes + 1, mode="clip"))
        rising, each = np.append(rising, [-1, 1][: len(extremes)]), np.arange(len(left))
        for _ in range(8):
            points = _between(left, right, 32)
            best = np.argmax(self.hess(points) * rising[:, None], axis=1).clip(1, 30)
            left, right = points[each, best - 1], points[each, best + 1]
        return left / 2 + right / 2


def _between(left: np.ndarray, right: np.ndarray, count: int) -> np.ndarray:
    share = np.linspace(0, 1, count)
    return left[:, None] * (1 - share) + right[:, None] * share


@dataclass(frozen=True, eq=False)
class QuadraticGenerator:
    """φ(x) = xᵀAx, whose Hessian is 2A everywhere. `phi` sums to φ along a row."""

    matrix: np.ndarray

    @cached_property
    def eigenvalues(self) -> np.ndarray:
        with single_threaded_blas():
            return np.linalg.eigvalsh(self.matrix).clip(min=0)

    def phi(self, x: np.ndarray) -> np.ndarray:
        return x * (x @ self.matrix)

    def grad(self, x: np.ndarray) -> np.ndarray:
        return 2 * (x @ self.matrix)

    def grad_inverse(self, y: np.ndarray) -> np.ndarray:
        """The shortest point with this gradient; it is the only one if A is definite."""
        return y @ self._inverse / 2

    @cached_property
    def _inverse(self) -> np.ndarray:
        return np.linalg.pinv(self.matrix, hermitian=True)

    def curvature_range(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As for a separable generator, but along the eigenvectors."""
        return 2 * self.eigenvalues, 2 * self.eigenvalues


Generator = SeparableGenerator | QuadraticGenerator
