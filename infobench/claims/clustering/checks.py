"""What a fitted `KMeans` should report, from textbook formulas."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, kl_div, logit
lazy import pandas as pd

import infobench as ib
from infobench.claims.clustering.costs import divergences
from infobench.harness import WithinRounding

SLIDE = "Euclidean Approximations (which only cites the clustering papers)"

_TERMS: dict[str, Callable[[Any, Any], Any]] = {
    "sqeuclidean": lambda p, q: (p - q) ** 2,
    "kl": kl_div,
    "generalized_kl": kl_div,
    "itakura_saito": lambda p, q: p / q - np.log(p / q) - 1,
    "logistic": lambda p, q: kl_div(p, q) + kl_div(1 - p, 1 - q),
    "exponential": lambda p, q: np.exp(p) - (1 + p - q) * np.exp(q),
    "sqhellinger": lambda p, q: (np.sqrt(p) - np.sqrt(q)) ** 2,
    "js": lambda p, q: (kl_div(p, (p + q) / 2) + kl_div(q, (p + q) / 2)) / 2,
}
# ∇φ and its inverse, up to an affine map, which no mean notices.
_GRADIENTS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "reverse:kl": (np.log, np.exp),
    "reverse:generalized_kl": (np.log, np.exp),
    "reverse:itakura_saito": (np.reciprocal, np.reciprocal),
    "reverse:logistic": (logit, expit),
    "reverse:exponential": (np.exp, np.log),
}
# Textbook formulas cancel on close points, so smaller values are compared absolutely.
_SMALL = 1e-4
_JS_ROUNDS = 20_000

REPORTED_COST = WithinRounding("cost_error", 1e-8, label="KMeans reports the textbook's costs")
FIXED_POINT = WithinRounding(
    "fixed_point_error", 1e-8, label="KMeans ends with nearest centres that are centroids"
)


def textbook(D: ib.Divergence, X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """D(X[i]‖centres[j]) at [i, j]. A divergence with no formula here speaks for itself."""
    term = _TERMS.get(D.name.removeprefix("reverse:"))
    if term is None:
        return divergences(D, X, centres)
    return (term(centres, X[:, None]) if D.swapped else term(X[:, None], centres)).sum(axis=2)


def centroid(D: ib.Divergence, X: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The c with the least Σ weight·D(row‖c)."""

    def mean(rows: np.ndarray) -> np.ndarray:
        return np.average(rows, axis=0, weights=weights)

    centre = mean(X)
    if D.name == "sqhellinger":
        centre = mean(np.sqrt(X)) ** 2
    elif D.name == "js":  # at the minimum, c is the geometric mean of the midpoints, normalised
        for _ in range(_JS_ROUNDS):
            with np.errstate(divide="ignore"):
                previous, centre = centre, np.exp(mean(np.log(X + centre)))
            centre /= centre.sum()
            if error(previous, centre) < 1e-12:
                break
    elif D.swapped:
        assert D.generator is not None
        there, back = _GRADIENTS.get(D.name, (D.generator.grad, D.generator.grad_inverse))
        centre = back(mean(there(X)))
    return centre / centre.sum() if D.domain.is_simplex else centre


def centroids(
    D: ib.Divergence, X: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """The centroid of each cluster that has a row."""
    parts = [labels == label for label in np.unique(labels)]
    return np.array(
        [centroid(D, X[own], None if weights is None else weights[own]) for own in parts]
    )


def error(found: Any, wanted: Any) -> float:
    """The largest relative error; infinite if the shapes differ."""
    found, wanted = np.asarray(found), np.asarray(wanted)
    if found.shape != wanted.shape:
        return np.inf
    with np.errstate(invalid="ignore"):
        errors = np.where(found == wanted, 0, abs(found - wanted) / (abs(wanted) + _SMALL))
    return float(np.where(np.isnan(errors), np.inf, errors).max())


def fixed_point_error(
    model: ib.KMeans, D: ib.Divergence, X: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """How far the labels are from the nearest centres, or the centres from the centroids."""
    values = textbook(D, X, model.cluster_centers_)
    return max(
        error(values[np.arange(len(X)), model.labels_], values.min(axis=1)),
        error(model.cluster_centers_, centroids(D, X, model.labels_, weights)),
        0.0 if len(model.cluster_centers_) == model.n_clusters else np.inf,
    )


def cost_error(
    model: ib.KMeans, D: ib.Divergence, X: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """The error of `inertia_`, for each row."""
    costs = textbook(D, X, model.cluster_centers_).min(axis=1)
    return error(model.inertia_ / len(X), np.mean(costs if weights is None else weights * costs))


def shares_of_bound(trials: pd.DataFrame, x: str, names: dict[str, str]) -> pd.DataFrame:
    """For a panel: each named measure becomes a `series`, with its `share` of the bound."""
    table = trials.reindex(columns=[x, "bound", *names]).rename(columns=names)
    table = table.melt([x, "bound"], var_name="series")
    return table.assign(share=table["value"] / table["bound"])
