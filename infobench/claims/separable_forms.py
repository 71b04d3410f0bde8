"""Separable Bregman divergences as a textbook gives them, to hold the library's values against."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import kl_div

import infobench as ib
from infobench.claims.worst_case import bregman_named, mismatch
from infobench.harness import WithinRounding, assume


class _Formulas(NamedTuple):
    term: Callable[[Any, Any], Any]
    curvature: Callable[[Any], Any]


_KL = _Formulas(lambda p, q: kl_div(p, q), lambda x: 1 / x)
_FORMULAS = {
    "sqeuclidean": _Formulas(lambda p, q: (p - q) ** 2, lambda x: 2 + 0 * x),
    "kl": _KL,
    "generalized_kl": _KL,
    "itakura_saito": _Formulas(lambda p, q: p / q - np.log(p / q) - 1, lambda x: 1 / x**2),
    "exponential": _Formulas(lambda p, q: np.exp(q) * (np.expm1(p - q) - (p - q)), np.exp),
    "logistic": _Formulas(
        lambda p, q: kl_div(p, q) + kl_div(1 - p, 1 - q), lambda x: 1 / (x * (1 - x))
    ),
}

ROUNDING = 1e-9
HAS_TEXTBOOK_VALUES = WithinRounding("formula_error", ROUNDING, label="D has its textbook value")


def off_the_simplex(name: str) -> ib.Divergence:
    """The separable Bregman divergence of this name, with `kl` extended to all positive points."""
    D = bregman_named(name, reversible=True)
    assume(D.term is not None, "not a sum over coordinates")
    if not D.domain.is_simplex:
        return D
    return ib.generalized_kl.reversed if D.swapped else ib.generalized_kl


@np.errstate(all="ignore")
def formula_error(D: ib.Divergence, P: Any, Q: Any, values: Any) -> dict[str, float]:
    """The measure for `HAS_TEXTBOOK_VALUES`, if there is a formula. `values` are D(P, Q)."""
    if not (formulas := _formulas(D)):
        return {}
    expected = (formulas.term(Q, P) if D.swapped else formulas.term(P, Q)).sum(axis=-1)
    # The formulas cancel for close points, so they are no judge of a tiny value.
    scale = expected + 1e-3 * (1 + abs(P).sum(axis=-1))
    return {"formula_error": mismatch(values, expected, scale).max()}


@np.errstate(all="ignore")
def curvature_range(D: ib.Divergence, low: Any, high: Any) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest φ″ on each side of a box."""
    if not (formulas := _formulas(D)):
        generator: Any = D.generator
        return generator.curvature_range(low, high)
    # Each is monotone, but for the logistic one's turn at ½.
    values = formulas.curvature(np.array([low, high, np.clip(0.5, low, high)]))
    return values.min(axis=0), values.max(axis=0)


def _formulas(D: ib.Divergence) -> _Formulas | None:
    name, _, order = D.name.removeprefix("reverse:").partition(":")
    if name != "beta":
        return _FORMULAS.get(name)
    if (b := float(order)) in (0, 1):
        return _KL if b else _FORMULAS["itakura_saito"]

    def term(p: Any, q: Any) -> Any:
        slope = np.where(p == 0, 0, b * p * q ** (b - 1))
        return (p**b + (b - 1) * q**b - slope) / (b * (b - 1))

    return _Formulas(term, lambda x: x ** (b - 2))
