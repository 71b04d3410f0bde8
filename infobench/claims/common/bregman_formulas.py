"""Bregman divergences beside their textbook formulas, to which the claims anchor the library."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
lazy from scipy.special import logsumexp

import infobench as ib
from infobench.claims.common.faults import off_by, scaled_values
from infobench.claims.common.worst_case import Inputs, Measures, bregman_named, mismatch, worst_case
from infobench.harness import Control, WithinRounding, assume, returning

# "from φ" goes through `bregman`. "from a matrix" turns sqeuclidean into a random `sqmahalanobis`.
Built = Literal["by name", "from φ", "from a matrix"]
type Entrywise = Callable[[Any], Any]

ROUNDING = 1e-12
DEFINITION = WithinRounding(
    "off_definition", ROUNDING, label="D(p,q) = φ(p) − φ(q) − ⟨q*, p − q⟩", example="off_pair"
)
WRONG_SCALES = [scaled_values(1.05), scaled_values(0.95)]
SWAPPED_ARGUMENTS = Control(
    "divergences take their arguments in the wrong order",
    {"infobench.Divergence.__call__": lambda call: lambda D, p, q: call(D, q, p)},
)


def _without_a_third(call: Any) -> Any:
    def faulty(D: ib.Divergence, p: Any, q: Any) -> Any:
        p, q = (np.array(x, np.float64) for x in np.broadcast_arrays(p, q))
        lost = max(p.shape[-1] // 3, 1)
        if not D.domain.is_simplex:
            p[..., -lost:] = q[..., -lost:]
        return call(D, p, q)

    return faulty


LOST_DIMENSIONS = Control(
    "divergences skip a third of the coordinates",
    {"infobench.Divergence.__call__": _without_a_third},
)


def scaled_geometry(name: str, factor: float) -> Control:
    """This function of `geometry` gives values that are too large or too small."""
    fault = off_by(factor, name)
    return Control(fault, {f"infobench.geometry.{name}": returning(lambda x: factor * x)})


class Formulas(NamedTuple):
    """φ, its first three derivatives and its conjugate. Sums along a row give φ and φ*."""

    phi: Entrywise
    first: Entrywise
    second: Entrywise
    third: Entrywise | None
    conjugate: Entrywise


_ENTROPY = Formulas(
    lambda x: x * np.log(x) - x,
    lambda x: np.log(x),
    lambda x: 1 / x,
    lambda x: -1 / x**2,
    np.exp,
)
_BURG = Formulas(
    lambda x: -np.log(x),
    lambda x: -1 / x,
    lambda x: 1 / x**2,
    lambda x: -2 / x**3,
    lambda y: -1 - np.log(-y),
)
_NAMED = {
    "sqeuclidean": Formulas(
        lambda x: x * x, lambda x: 2 * x, lambda x: 2 + 0 * x, np.zeros_like, lambda y: y * y / 4
    ),
    "kl": _ENTROPY,
    "generalized_kl": _ENTROPY,
    "beta:1.0": _ENTROPY,
    "itakura_saito": _BURG,
    "beta:0.0": _BURG,
    "logistic": Formulas(
        lambda x: x * np.log(x) + (1 - x) * np.log1p(-x),
        lambda x: np.log(x) - np.log1p(-x),
        lambda x: 1 / (x * (1 - x)),
        lambda x: (2 * x - 1) / (x * (1 - x)) ** 2,
        lambda y: np.logaddexp(0, y),
    ),
    "exponential": Formulas(
        lambda x: np.exp(x), lambda x: np.exp(x), np.exp, np.exp, lambda y: y * np.log(y) - y
    ),
}


@cache
def formulas_of(name: str) -> Formulas:
    if name in _NAMED:
        return _NAMED[name]
    family, _, order = name.partition(":")
    if family == "beta" and min(abs(b := float(order)), abs(b - 1)) >= 0.05:
        return Formulas(
            lambda x: x**b / (b * (b - 1)),
            lambda x: x ** (b - 1) / (b - 1),
            lambda x: x ** (b - 2),
            lambda x: (b - 2) * x ** (b - 3),
            lambda y: ((b - 1) * y) ** (b / (b - 1)) / b,
        )
    # Near β = 0 and 1 the textbook's form cancels, so the library is compared with its own φ.
    own: Any = ib.divergence(name).generator
    return Formulas(
        own.phi,
        own.grad,
        own.hess,
        None,
        lambda y: y * own.grad_inverse(y) - own.phi(own.grad_inverse(y)),
    )


def _of_matrix(A: np.ndarray) -> Formulas:
    return Formulas(
        lambda x: x * (x @ A),
        lambda x: 2 * x @ A,
        lambda x: 2 * np.diag(A) + 0 * x,
        np.zeros_like,
        lambda y: y * (y @ np.linalg.inv(A)) / 4,
    )


@cache
def _from_phi(name: str) -> ib.Divergence:
    formulas, domain = formulas_of(name), ib.divergence(name).domain
    assume(formulas.third is not None and not domain.is_simplex, "bregman cannot build this one")
    return ib.bregman(formulas.phi, formulas.first, domain=(domain.low, domain.high))


def dot(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.sum(x * y, axis=-1)


@dataclass(frozen=True)
class Textbook:
    """The library's divergence `D`, and what it should give. Points lie along the last axis."""

    D: ib.Divergence
    formulas: Formulas
    swapped: bool = False
    matrix: np.ndarray | None = None

    @classmethod
    def of(
        cls, name: str, built: Built, rng: np.random.Generator, d: int, *, reversible: bool = False
    ) -> Textbook:
        D = bregman_named(name, reversible=reversible)
        plain = D.name.removeprefix("reverse:")
        if built == "from a matrix":
            assume(plain == "sqeuclidean", "only sqeuclidean takes a matrix")
            factor = rng.normal(size=(d, d))
            A = np.eye(d) + factor @ factor.T / d
            return cls(ib.sqmahalanobis(A), _of_matrix(A), matrix=A)
        # From the name, so that a reversal that does nothing is noticed.
        swapped = name.count("reverse:") % 2 == 1 and plain != "sqeuclidean"
        if built == "from φ":
            D = _from_phi(plain).reversed if swapped else _from_phi(plain)
        return cls(D, formulas_of(plain), swapped)

    @property
    def is_quadratic(self) -> bool:
        return self.matrix is not None or np.ptp(self.formulas.second(np.array([0.1, 0.3]))) == 0

    def generator(self, X: np.ndarray) -> np.ndarray:
        return self.formulas.phi(X).sum(axis=-1)

    def gradient(self, X: np.ndarray) -> np.ndarray:
        return self.formulas.first(X)

    def hessian(self, x: np.ndarray) -> np.ndarray:
        return np.diag(self.formulas.second(x)) if self.matrix is None else 2 * self.matrix

    def conjugate(self, Y: np.ndarray) -> np.ndarray:
        if self.D.domain.is_simplex:
            return logsumexp(Y, axis=-1) + 1
        return self.formulas.conjugate(Y).sum(axis=-1)

    def value(self, P: np.ndarray, Q: np.ndarray) -> np.ndarray:
        P, Q = (Q, P) if self.swapped else (P, Q)
        return self.generator(P) - self.generator(Q) - dot(self.gradient(Q), P - Q)

    def flat(self, X: np.ndarray) -> np.ndarray:
        """The coordinates in which bisectors are flat: x, or x* if swapped."""
        return self.gradient(X) if self.swapped else X

    def lifted(self, X: np.ndarray) -> np.ndarray:
        """Rows (x, φ(x)), or (x*, φ*(x*)) if swapped. The simplex has one coordinate fewer."""
        U, on_simplex = self.flat(X), self.D.domain.is_simplex
        U = U - U[:, -1:] if on_simplex and self.swapped else U
        heights = self.conjugate(U) if self.swapped else self.generator(U)
        return np.column_stack([U[:, :-1] if on_simplex else U, heights])

    def size(self, *points: np.ndarray) -> np.ndarray:
        """How large φ and the products ⟨x, y*⟩ are among these points, which sets the rounding."""
        entries: Any = sum(abs(x) for x in points)
        slopes: Any = sum(abs(self.gradient(x)) for x in points)
        heights = sum(abs(self.formulas.phi(x)).sum(axis=-1) for x in points)
        return dot(entries + 1, slopes + 1) + heights

    def off_definition(self, P: np.ndarray, Q: np.ndarray) -> np.ndarray:
        return mismatch(self.D(P, Q), self.value(P, Q), self.size(P, Q))

    def anchor(self, rng: np.random.Generator, inputs: Inputs, n: int, d: int) -> Measures:
        """The measures of `DEFINITION`. An identity in D alone would survive a wrong scale."""
        worst = worst_case(self.off_definition, rng, self.D.domain, (2, n, d), inputs)
        return {"off_definition": worst.value, "off_pair": worst.example()}

    def off_matrix(self, matrix: np.ndarray, X: np.ndarray, Y: np.ndarray) -> float:
        """How far a matrix from `pairwise` is from the definition, in its first rows."""
        pair = X[:50, None], Y[None]
        return float(mismatch(matrix[:50], self.value(*pair), self.size(*pair)).max())
