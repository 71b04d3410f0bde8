"""The input on which a statement about a few points does worst: drawn, or searched for."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

import infobench as ib
from infobench.harness import assume, describe

Measures = dict[str, float | str]
type Domain = Any  # a divergence's `domain`
Inputs = Literal["random", "boundary", "search"]

# Points come from latent numbers within ± this, so entries come within 6·10⁻⁶ of an edge.
_REACH = 12.0
_ROUNDS = 25


class Worst(NamedTuple):
    value: float
    points: np.ndarray

    def example(self, names: str = "pqr") -> str:
        """The points as text, if they are short enough to check by hand."""
        named = dict(zip(names, self.points, strict=False))
        return describe(named) if self.points.shape[1] <= 4 else ""


def draw(
    rng: np.random.Generator,
    domain: Domain,
    shape: tuple[int, ...],
    inputs: Inputs,
    zeros: bool = False,
) -> np.ndarray:
    """Points along the last axis. On the boundary, entries are extreme, or 0 if `zeros`."""
    return _placed(_latent(rng, shape, inputs != "random", zeros), domain)


def worst_case(
    score: Callable[..., np.ndarray],
    rng: np.random.Generator,
    domain: Domain,
    shape: tuple[int, int, int],
    inputs: Inputs,
    zeros: bool = False,
) -> Worst:
    """The highest score among tuples of points; `shape` is (points in a tuple, tuples, d).

    Boundary tuples have extreme entries, and half of them nearly coincide. The search starts
    from both kinds and keeps mutating the best. A score of −∞ says that a tuple is no evidence.
    """
    count, n, d = shape
    latent = _latent(rng, shape, inputs != "random", zeros)
    if inputs != "random":
        gaps = 10 ** rng.uniform(-7, -1, (n // 2, 1))
        latent[:, : n // 2] = latent[0, : n // 2] + gaps * rng.normal(size=(count, n // 2, d))
    if inputs == "search":
        latent[:, ::2] = _latent(rng, shape, False, False)[:, ::2]
    scores = score(*_placed(latent, domain))
    for _ in range(_ROUNDS if inputs == "search" else 0):
        if np.isnan(scores).any():
            break
        best = np.argsort(-scores)[: n // 8 + 1]
        steps = 10 ** rng.uniform(-3, 0.7, (n, 1)) * rng.normal(size=shape)
        parents = latent[:, rng.choice(best, n)]
        children = np.where(np.isinf(parents), parents, (parents + steps).clip(-_REACH, _REACH))
        latent = np.concatenate([latent[:, best], children], axis=1)
        scores = np.append(scores[best], score(*_placed(children, domain)))
    worst = scores.argmax()  # a NaN wins, and fails the trial
    assume(scores[worst] != -np.inf, "no input gave a value")
    return Worst(scores[worst], _placed(latent[:, worst], domain))


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """A score for which 0/0 and ∞/∞ are no evidence."""
    with np.errstate(all="ignore"):
        return np.where((top == bottom) & ((top == 0) | np.isinf(top)), -np.inf, top / bottom)


def mismatch(left: np.ndarray, right: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    """|left − right|/scale, where equal infinities match and unequal ones do not."""
    with np.errstate(all="ignore"):
        gap = abs(left - right)
        return np.where(left == right, 0.0, np.where(np.isinf(gap), np.inf, gap / scale))


def bregman_named(name: str, *, reversible: bool = False) -> ib.Divergence:
    D = ib.divergence(name)
    assume(D.generator is not None and (reversible or not D.swapped), "not a Bregman divergence")
    return D


def is_quadratic(D: ib.Divergence) -> bool:
    """Whether the curvature of a separable generator is constant."""
    return np.ptp(ib.geometry.hessian([0.1, 0.3, 0.6], D, diagonal=True)) == 0


def _latent(
    rng: np.random.Generator, shape: tuple[int, ...], extreme: bool, zeros: bool
) -> np.ndarray:
    latent = rng.normal(0, 1.2, shape)
    if extreme:
        latent = np.where(rng.random(shape) < 0.5, latent, rng.uniform(-_REACH, _REACH, shape))
    if extreme and zeros:
        dropped = rng.random(shape) < rng.random((*shape[:-1], 1))
        latent[dropped & (latent < latent.max(axis=-1, keepdims=True))] = -np.inf
    return latent


def _placed(latent: np.ndarray, domain: Domain) -> np.ndarray:
    if domain.low < 0:
        return latent
    X = np.exp(latent)
    if domain.is_simplex:
        assume(X.shape[-1] > 1, "one bin has one distribution")
        return X / X.sum(axis=-1, keepdims=True)
    return X / (1 + X) if domain.high == 1 else X
