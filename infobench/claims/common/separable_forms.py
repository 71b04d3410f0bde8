"""Separable Bregman divergences as a textbook gives them, to hold the library's values against."""

from collections.abc import Callable
from typing import Any

import numpy as np
lazy from scipy.special import kl_div

import infobench as ib
from infobench.claims.common.bregman_formulas import formulas_of
from infobench.claims.common.worst_case import bregman_named, mismatch
from infobench.harness import WithinRounding, assume

type _Term = Callable[[Any, Any], Any]

_TERMS: dict[str, _Term] = {
    "sqeuclidean": lambda p, q: (p - q) ** 2,
    "kl": lambda p, q: kl_div(p, q),
    "generalized_kl": lambda p, q: kl_div(p, q),
    "itakura_saito": lambda p, q: p / q - np.log(p / q) - 1,
    "exponential": lambda p, q: np.exp(q) * (np.expm1(p - q) - (p - q)),
    "logistic": lambda p, q: kl_div(p, q) + kl_div(1 - p, 1 - q),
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
    if not (term := _term(D)):
        return {}
    expected = (term(Q, P) if D.swapped else term(P, Q)).sum(axis=-1)
    # The formulas cancel for close points, so they are no judge of a tiny value.
    scale = expected + 1e-3 * (1 + abs(P).sum(axis=-1))
    return {"formula_error": mismatch(values, expected, scale).max()}


@np.errstate(all="ignore")
def curvature_range(D: ib.Divergence, low: Any, high: Any) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest φ″ on each side of a box."""
    # Each is monotone, but for the logistic one's turn at ½.
    second = formulas_of(D.name.removeprefix("reverse:")).second
    values = second(np.array([low, high, np.clip(0.5, low, high)]))
    return values.min(axis=0), values.max(axis=0)


def _term(D: ib.Divergence) -> _Term | None:
    name, _, order = D.name.removeprefix("reverse:").partition(":")
    if name != "beta":
        return _TERMS.get(name)
    if (b := float(order)) in (0, 1):
        return _TERMS["kl" if b else "itakura_saito"]

    def term(p: Any, q: Any) -> Any:
        slope = np.where(p == 0, 0, b * p * q ** (b - 1))
        return (p**b + (b - 1) * q**b - slope) / (b * (b - 1))

    return term
