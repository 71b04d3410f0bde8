"""Divergences that are square roots of a sum, which may leave the float range when they do not."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from infobench.divergences.record import Divergence
from infobench.divergences.sums import Link, TermSum
from infobench.kernels.lanes import Lanes, sqrt, where
from infobench.kernels.pointwise import Pointwise

_RESCALING = 2.0**600


def if_in_range(total: Lanes, value: Lanes) -> Lanes:
    """`value`, or NaN if the sum behind it has overflowed or lost digits to underflow."""
    return where((total > 1e-290) & (total < math.inf), value, math.nan)


def _square_root(total: Lanes, _: Lanes, factor: Lanes) -> Lanes:
    return if_in_range(total, sqrt(total) * factor)


def root_of(
    square: Divergence,
    name: str,
    degree: int,
    root: Callable[..., Lanes] = _square_root,
    weight: float | None = None,
) -> Divergence:
    """The root of a divergence whose term is homogeneous of this degree.

    `root(total, mass, factor)` is factor·√total, or tends to a multiple of that near 0.
    """
    term = square.term
    assert term is not None

    def link(scale: float) -> Link:
        return Link(Pointwise(root, (scale ** (-degree / 2),)), weight)

    rescued = (
        TermSum(Pointwise(_rescaled(term.formula), (scale,)), link(scale))
        for scale in (_RESCALING, 1 / _RESCALING)
    )
    plain = link(1.0)
    forms = tuple(replace(form, link=plain) for form in square.forms)
    stages = (TermSum(term, plain), *rescued)
    return Divergence(
        name,
        square.domain,
        stages,
        forms,
        square.term_cost,
        symmetric=square.symmetric,
        square=square if weight is None else None,
        maximum=math.sqrt(square.maximum),
        in_logs=square.in_logs,
    )


@cache
def _rescaled(formula: Callable[..., Lanes]) -> Callable[..., Lanes]:
    def term(p: Lanes, q: Lanes, scale: Lanes) -> Lanes:
        return where(p == q, 0.0, formula(p * scale, q * scale))

    term.__qualname__ = f"rescaled{formula.__qualname__}"
    return term
