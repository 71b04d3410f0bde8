"""Divergences between distributions as textbooks write them, to anchor the library's values."""

from collections.abc import Callable
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.special import rel_entr

import infobench as ib
from infobench.claims.common.worst_case import Inputs, draw, mismatch
from infobench.harness import WithinRounding

_ROWS = 12
# The formulas cancel on close rows, so a value below this is held to an absolute error.
_SMALL = 1e-3


def _affinity(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    return np.sqrt(p * q).sum(axis=-1).clip(max=1)


DEFINITIONS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "kl": lambda p, q: rel_entr(p, q).sum(axis=-1),
    "js": lambda p, q: (rel_entr(p, (p + q) / 2) + rel_entr(q, (p + q) / 2)).sum(axis=-1) / 2,
    "sqhellinger": lambda p, q: 2 - 2 * _affinity(p, q),
    "triangular": lambda p, q: np.nansum((p - q) ** 2 / (p + q), axis=-1),
    "total_variation": lambda p, q: abs(p - q).sum(axis=-1) / 2,
    "sqeuclidean": lambda p, q: ((p - q) ** 2).sum(axis=-1),
    "bhattacharyya": lambda p, q: -np.log(_affinity(p, q)),
}
# A root would magnify the formula's rounding near 0, so these are compared as squares.
_SQUARES = {
    "hellinger": DEFINITIONS["sqhellinger"],
    "jensenshannon": DEFINITIONS["js"],
    "fisher_rao": lambda p, q: 4 * np.arccos(_affinity(p, q)) ** 2,
}


def definition_error(rng: np.random.Generator, d: int, inputs: Inputs, *names: str) -> float:
    """The worst error of these divergences, as pairs and matrices of dense and sparse rows."""
    X = draw(rng, ib.js.domain, (_ROWS, d), inputs, zeros=True)
    errors = []
    for name in names:
        D, power = getattr(ib, name), 2 if name in _SQUARES else 1
        with np.errstate(divide="ignore", invalid="ignore"):
            exact = (DEFINITIONS | _SQUARES)[name](X[:, None], X)
        found: list[tuple[Any, Any]] = [(D(X[0], X[1]), exact[0, 1])]
        for rows in (X, csr_array(X)):
            found += [
                (D(rows[:-1], rows[1:]), exact.diagonal(1)),
                (D(rows, X[0]), exact[:, 0]),
                (ib.pairwise(rows, divergence=name), exact),
                (ib.pairwise(rows[:3], rows, divergence=name), exact[:3]),
            ]
            if D.symmetric:
                found.append((ib.pdist(rows, name), exact[np.triu_indices(_ROWS, 1)]))
        errors += [mismatch(got**power, wanted, wanted + _SMALL).max() for got, wanted in found]
    return np.max(errors)


def as_defined(subject: str) -> WithinRounding:
    """The rule for a `definition_error`. Matrices promise 1e-10, and a square doubles that."""
    return WithinRounding("definition_error", 2e-10, label=f"{subject} as defined", example="")
