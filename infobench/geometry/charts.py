"""The two systems of coordinates of a Bregman divergence: x itself, and x* = ∇φ(x)."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
lazy from scipy.optimize.elementwise import find_root

from infobench.divergences.generators import QuadraticGenerator
from infobench.divergences.record import Divergence
from infobench.kernels.bisection import bisect
from infobench.kernels.compile import readonly
from infobench.rows.domain import Domain

# A domain that reaches this far ends only because the floats do.
_UNBOUNDED = 1e30


def inner(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """⟨x, y⟩ along the last axis, with 0·∞ = 0."""
    with np.errstate(all="ignore"):
        return np.where((x == 0) | (y == 0), 0.0, x * y).sum(axis=-1)


def values(divergence: Divergence, P: np.ndarray, Q: np.ndarray) -> np.ndarray:
    """D(P‖Q) for float64 rows of the domain, paired or against one point. It checks nothing."""
    P, Q = (readonly(np.ascontiguousarray(np.atleast_2d(rows))) for rows in (P, Q))
    i, j = np.broadcast_arrays(np.arange(len(P)), np.arange(len(Q)))
    return divergence.of_pairs(P, Q, i.copy(), j.copy())


@lru_cache(maxsize=64)
def ends(domain: Domain) -> np.ndarray:
    """The least and the greatest entry of the domain."""
    limits = np.array([domain.low, domain.high])
    if domain.admits is None:
        return limits
    powers = 2.0 ** np.arange(-100, 100, 0.25)
    probes = np.concatenate([[domain.low / 2 + domain.high / 2], powers, -powers, [0.0]])
    anchor = probes[np.argmax(domain.contains(probes))]
    found = bisect(domain.contains, np.full(2, anchor), limits)[0]
    return np.where(domain.contains(limits), limits, found)


def maximiser(divergence: Divergence, Y: np.ndarray) -> np.ndarray:
    """For each row y, the x of the domain with the largest ⟨x, y⟩ − φ(x). It may be infinite."""
    generator: Any = divergence.generator
    if isinstance(generator, QuadraticGenerator):
        return generator.grad_inverse(Y)
    if divergence.domain.is_simplex:
        # The generator of a simplex divergence is the entropy's: shifting y only scales x.
        with np.errstate(invalid="ignore"):
            X = generator.grad_inverse(Y - Y.max(axis=1, keepdims=True))
        return X / X.sum(axis=1, keepdims=True)
    edges = ends(divergence.domain)
    least, greatest = generator.grad(edges)
    low, high = np.where(abs(edges) < _UNBOUNDED, edges, [-np.inf, np.inf])
    X = generator.grad_inverse(Y)
    X = np.where(least == Y, edges[0], np.where(greatest == Y, edges[1], X)).clip(*edges)
    return np.where(least > Y, low, np.where(greatest < Y, high, X))


@dataclass(frozen=True)
class Chart:
    """Coordinates u in which `divergence` is a Bregman divergence of u.

    They are x for D_φ and x* for its reverse. In them D(x, p) − D(x, q) is affine, and the chart
    of the reverse gives its slope. On the simplex there is one fewer: x loses its last entry,
    and x* is taken relative to its last.
    """

    divergence: Divergence
    on_simplex: bool
    dual: bool

    @classmethod
    def of(cls, divergence: Divergence, on_simplex: bool = False) -> Chart:
        return cls(divergence, on_simplex or divergence.domain.is_simplex, divergence.swapped)

    @property
    def opposite(self) -> Chart:
        return replace(self, divergence=self.divergence.reversed, dual=not self.dual)

    @property
    def generator(self) -> Any:
        return self.divergence.generator

    def ambient(self, X: np.ndarray) -> np.ndarray:
        """x or x*, with every coordinate kept."""
        return self.generator.grad(X) if self.dual else X

    def coordinates(self, X: np.ndarray) -> np.ndarray:
        U = self.ambient(X)
        if not self.on_simplex:
            return U
        with np.errstate(invalid="ignore"):
            return U[..., :-1] - U[..., -1:] if self.dual else U[..., :-1]

    def points(self, U: np.ndarray) -> np.ndarray:
        """The rows with these coordinates; NaN where the domain has none."""
        if self.on_simplex:
            last = np.zeros(len(U)) if self.dual else 1 - U.sum(axis=1)
            U = np.column_stack([U, last])
        X = self._from_gradients(U) if self.dual else U
        inside = self.divergence.domain.contains(X).all(axis=1, keepdims=True)
        return np.where(inside, X, np.nan)

    def _from_gradients(self, Y: np.ndarray) -> np.ndarray:
        if self.divergence.domain.is_simplex:
            return maximiser(self.divergence, Y)
        if isinstance(self.generator, QuadraticGenerator):
            X = self.generator.grad_inverse(Y)
            if not self.on_simplex:
                return X
            across = self.generator.grad_inverse(np.ones(Y.shape[1]))
            return X + (1 - X.sum(axis=1, keepdims=True)) * across / across.sum()
        if self.on_simplex:
            Y = Y + self._shifts(Y)[:, None]
        least, greatest = self.generator.grad(ends(self.divergence.domain))
        return np.where((least <= Y) & (greatest >= Y), maximiser(self.divergence, Y), np.nan)

    def _shifts(self, Y: np.ndarray) -> np.ndarray:
        """For each row, the number to add to it for its point to sum to 1."""

        def excess(shift: np.ndarray, *columns: np.ndarray) -> np.ndarray:
            X = maximiser(self.divergence, np.stack(columns, axis=-1) + shift[..., None])
            return X.clip(-1e6, 1e6).sum(axis=-1) - 1

        # The largest entry of such a point is at least 1/d; at 2, it is far off the simplex.
        entries = np.array([0.5 / Y.shape[1], 2.0]).clip(*ends(self.divergence.domain))
        entries[1] -= 1e-15
        bracket = self.generator.grad(entries)[:, None] - Y.max(axis=1)
        return find_root(excess, tuple(bracket), args=tuple(Y.T)).x
