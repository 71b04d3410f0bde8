"""A divergence's form in logarithms, which every operation on logits shares.

A term on the simplex is homogeneous: t(p, q) = max(p, q)·g(r), with r = ln(p/q). Logits give r to
full precision for close rows, and ln max(p, q) where the probability itself would underflow.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from infobench.kernels.elementary import decay, times_exp
from infobench.kernels.lanes import Lanes
from infobench.kernels.pointwise import Pointwise

# g(r) as a factor and, if that could overflow, the growth ≥ 0 in g = factor·exp(growth).
type UnitTerm = Callable[..., tuple[Lanes, Lanes | None]]

_FAR = np.array([200.0, 400.0, 800.0])


@dataclass(frozen=True)
class LogForm:
    """`formula(r, kept, lost, *parameters)` is g, accurate for every r, infinite ones too.

    `kept` is min(p, q)/max(p, q), though never quite 0, and `lost` is 1 − kept.
    The record's link turns Σ max(p, q)·g(r) into the divergence.
    """

    formula: UnitTerm
    parameters: tuple[float, ...] = ()
    has_float32: bool = True
    # If the divergence is factor·ln(Σ pʳq¹⁻ʳ / mass): that order r, and the factor.
    renyi: tuple[float, float] | None = None

    @cached_property
    def term(self) -> Pointwise:
        """The term, from ln max(p, q) and r."""
        return Pointwise(_weighted(self.formula), self.parameters)

    @cached_property
    def tails(self) -> tuple[float | None, float | None]:
        """As p, and as q, goes to 0: by how much g ends up growing with |r|. None if by more."""
        left, right = (_slope(*self.term(np.zeros(3), sign * _FAR).tolist()) for sign in (-1, 1))
        return (None, None) if self.renyi else (left, right)


def _slope(near: float, middle: float, far: float) -> float | None:
    if math.isclose(near, far, rel_tol=1e-14):
        return 0.0 if far < math.inf else None
    is_linear = math.isclose(far - middle, 2 * (middle - near), rel_tol=1e-12) and far < math.inf
    return (far - near) / float(_FAR[2] - _FAR[0]) if is_linear else None


@cache
def _weighted(formula: UnitTerm) -> Callable[..., Lanes]:
    def term(level: Lanes, r: Lanes, *parameters: Lanes) -> Lanes:
        factor, growth = formula(r, *decay(abs(r)), *parameters)
        return times_exp(factor, level if growth is None else level + growth)

    term.__qualname__, term.__module__ = f"weighted{formula.__qualname__}", formula.__module__
    return term
