"""Lloyd's iteration: its descent, and its agreement with Euclid's near a point."""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt
from scipy.linalg import null_space
from scipy.sparse import csr_array
lazy import pandas as pd
lazy from matplotlib.axes import Axes

import infobench as ib
from infobench.claims import papers
from infobench.claims.clustering.checks import (
    FIXED_POINT,
    REPORTED_COST,
    SLIDE,
    centroid,
    centroids,
    cost_error,
    error,
    fixed_point_error,
    textbook,
)
from infobench.claims.clustering.faults import (
    EUCLIDEAN,
    ONE_PASS,
    UNREVERSED,
    UNWEIGHTED,
    scaled_inertia,
    with_options,
)
from infobench.harness import (
    AtMost,
    Claim,
    Control,
    Curve,
    Equal,
    Scatter,
    WithinRounding,
    assume,
    returning,
)
from infobench.harness.plots import log_scale

_STARTS = ("k-means++", "hellinger", "sampling")
_SHOWN_PASSES = (0, 1, 2, 4, 8, 16, 32, 64)
_TOL = 1e-3
# Radii of the neighbourhood, as shares of the way to 0 or 1, where domains end.
_SIZES = 0.9 * 0.5 ** np.arange(24)


def _single_passes(
    D: ib.Divergence, X: Any, centres: np.ndarray, weights: np.ndarray | None = None
) -> Iterator[ib.KMeans]:
    """Fits of one pass each, until the labels stop changing."""
    labels = np.empty(0, int)
    while True:
        model = ib.KMeans(len(centres), divergence=D, init=centres, max_iter=1, tol=0)
        yield model.fit(X, sample_weight=weights)
        if np.array_equal(labels, model.labels_):
            return
        centres, labels = model.cluster_centers_, model.labels_


def _stopping_error(
    D: ib.Divergence, X: np.ndarray, stored: Any, weights: np.ndarray, path: list[np.ndarray]
) -> float:
    """How far fits with a `max_iter` or a `tol` stop from the centres that they should."""

    def end(**options: Any) -> np.ndarray:
        model = ib.KMeans(len(path[0]), divergence=D, init=path[0], **options)
        return model.fit(stored, sample_weight=weights).cluster_centers_

    spread = np.average(textbook(D, X, centroid(D, X, weights)[None])[:, 0], weights=weights)
    shifts = np.array([*(np.trace(textbook(D, new, old)) for old, new in pairwise(path)), 0.0])
    # The library knows the spread to 1%.
    first, last = (
        np.argmax(shifts <= slack * _TOL * spread / X.shape[1]) for slack in (1.02, 0.98)
    )
    early, half = end(tol=_TOL, max_iter=len(path)), len(path) // 2
    return max(
        error(end(tol=0, max_iter=half), path[half]),
        min(error(early, centres) for centres in [*path, path[-1]][first + 1 : last + 2]),
    )


def lloyd_descent(
    *,
    rng: np.random.Generator,
    n: int,
    sigma: NonNegativeFloat,
    divergence: str = "kl",
    d: int = 3,
    k: int = 4,
    patience: PositiveInt = 5000,
    rows: Literal["dense", "weighted", "sparse"] = "dense",
) -> dict[str, float]:
    assume(1 < k < n and d > 1, "there is nothing to iterate on")
    D = ib.divergence(divergence)
    # A slow input: evenly spaced on a segment, with all centres at one end. Then each entry is
    # multiplied by exp(σ·Gaussian), which keeps it inside the domain.
    ends, along = rng.dirichlet(np.full(d, 2.0), 2), np.linspace(0, 1, n)[:, None]
    X = ((1 - along) * ends[0] + along * ends[1]) * np.exp(sigma * rng.standard_normal((n, d)))
    if rows == "sparse":
        assume(not D.swapped and np.isfinite(D(np.eye(d)[0], ends[0])), "zeros are not allowed")
        X[k:, 1:] *= rng.random((n - k, d - 1)) < 0.6
    X /= X.sum(axis=1, keepdims=True)
    stored = csr_array(X) if rows == "sparse" else X
    weights = rng.uniform(0.1, 3, n) if rows == "weighted" else np.ones(n)

    path, each = [X[:k]], np.arange(n)
    values = textbook(D, X, X[:k])
    labels = values.argmin(axis=1)
    costs, step_errors, cost_errors = [weights @ values[each, labels]], [0.0], []
    for model in islice(_single_passes(D, stored, X[:k], weights), patience):
        wanted = centroids(D, X, labels, weights)
        # Where a cluster would become empty the library refills it, and the pass is another one.
        if len(np.unique(textbook(D, X, wanted).argmin(axis=1))) == k:
            step_errors.append(error(model.cluster_centers_, wanted))
        path.append(model.cluster_centers_)
        values = textbook(D, X, path[-1])
        is_plain = len(step_errors) == len(path)
        halfway = weights @ values[each, labels] if is_plain else costs[-1]
        labels = model.labels_
        costs += [halfway, weights @ values[each, labels]]

    fits = []
    for init in (X[:k], *_STARTS):
        model = ib.KMeans(
            k, divergence=D, init=init, n_init=1, max_iter=patience, tol=0, random_state=rng
        )
        matrix = model.fit_transform(stored, sample_weight=weights)
        values = textbook(D, X, model.cluster_centers_)
        cost_errors += [
            cost_error(model, D, X, weights),
            error(matrix, values),
            error(values[each, model.predict(stored)], values.min(axis=1)),
            error(-model.score(stored, sample_weight=weights) / n, model.inertia_ / n),
        ]
        fits.append(model)
    if is_plain:
        # The first pass may leave the labels as they were, which single passes cannot see.
        passes = len(path) - np.array_equal(path[-1], path[-2])
        step_errors += [
            error(fits[0].cluster_centers_, path[-1]),
            error(fits[0].n_iter_, passes),
            _stopping_error(D, X, stored, weights, path),
        ]
    after = np.array(costs[::2]) / costs[-1]
    return {
        "largest_step": np.divide(costs[1:], costs[:-1]).max(),
        "unfinished": float(max(model.n_iter_ for model in fits) >= patience),
        "iterations": fits[0].n_iter_,
        "step_error": max(step_errors),
        "fixed_point_error": max(fixed_point_error(model, D, X, weights) for model in fits),
        "cost_error": max(cost_errors),
    } | {f"cost_after_{p}": after[min(p, len(after) - 1)] for p in _SHOWN_PASSES}


def _descent_panel(axes: Axes, trials: pd.DataFrame) -> None:
    passes = {f"cost_after_{p}": str(p) for p in _SHOWN_PASSES}
    costs = trials.reindex(columns=list(passes)).dropna().to_numpy(dtype=float)
    axes.plot(costs.T, color="#0072B2", alpha=min(1, 0.1 + 8 / (len(costs) + 1)), linewidth=0.8)
    axes.set_xticks(range(len(passes)), list(passes.values()))
    axes.set(xlabel="passes", ylabel="cost/final cost", title="one line for each trial")
    log_scale(axes, "y")


def _euclidean_path(Y: np.ndarray, k: int) -> tuple[list[np.ndarray], float, float]:
    """The partitions from the first k rows as centres, and the last one's cost.

    Last comes the margin: the least ratio of a row's second squared distance to its first.
    """
    centres, path, margin = Y[:k], list[np.ndarray](), np.inf
    while len(path) < 2 or not np.array_equal(path[-1], path[-2]):
        values = textbook(ib.sqeuclidean, Y, centres)
        path.append(values.argmin(axis=1))
        nearest, second = np.sort(values, axis=1).T[:2]
        margin = min(margin, 1 / (nearest / second).max())
        centres = centroids(ib.sqeuclidean, Y, path[-1])
        assume(len(centres) == k, "a cluster became empty")
    return path, nearest.sum(), margin


def lloyd_transfer(
    *, rng: np.random.Generator, n: int, divergence: str = "kl", d: int = 2, k: int = 3
) -> dict[str, float]:
    D = ib.divergence(divergence)
    assume(D.generator is not None and not D.swapped, "it needs a Bregman divergence, and means")
    assume(1 < k < n, "there is nothing to iterate on")
    Y = rng.random((n, d)) - 0.5
    Y = Y[np.argsort(Y[:, 0])]  # the first centres lie along one side, which takes many passes
    path, euclidean_cost, margin = _euclidean_path(Y, k)

    # On the simplex, d directions take d + 1 bins.
    basis = null_space(np.ones((1, d + 1))) if D.domain.is_simplex else np.eye(d)
    point = rng.permutation(np.geomspace(0.1, 0.8, len(basis)))
    point /= point.sum() if D.domain.is_simplex else 1
    spectrum, axes = np.linalg.eigh(basis.T @ ib.geometry.hessian(point, D) @ basis)
    offsets = Y @ (axes / np.sqrt(spectrum)) @ axes.T @ basis.T
    unit = 1 / abs(offsets / np.minimum(point, 1 - point)).max()

    def agrees(E: ib.Divergence, X: np.ndarray) -> bool:
        fits = _single_passes(E, X, X[:k])
        return all(np.array_equal(a, b.labels_) for a, b in zip(path[1:], fits, strict=False))

    def is_sure(size: float) -> bool:
        """Whether the curvature varies too little to overturn the closest decision."""
        rows = np.vstack([point, point + size * unit * offsets])
        curvature = ib.geometry.hessian(rows, D, diagonal=True)
        # Squared, to allow for extremes between the rows.
        return bool(np.ptp(np.log(curvature / curvature[0])) * 2 < np.log(margin))

    sure = next((index for index, size in enumerate(_SIZES) if is_sure(size)), len(_SIZES))
    assume(sure < len(_SIZES), "the instance has a tie")
    least = sure + 1
    while least and agrees(D, point + _SIZES[least - 1] * unit * offsets):
        least -= 1

    scale = min(_SIZES[sure], 1e-5) * unit
    X = point + scale * offsets
    model = ib.KMeans(k, divergence=D, init=X[:k], max_iter=len(path) + 9, tol=0).fit(X)
    same = least <= sure and np.array_equal(model.labels_, path[-1]) and agrees(ib.sqeuclidean, Y)
    return {
        "differs": float(not same),
        "agrees_from": _SIZES[min(least, sure)],
        "sure_from": _SIZES[sure],
        "euclidean_passes": len(path),
        "passes": model.n_iter_,
        "cost_ratio": model.inertia_ / (scale**2 / 2 * euclidean_cost),
    }


CLAIMS = [
    Claim(
        id="lloyd-descent",
        statement="Under a Bregman divergence, neither half of Lloyd's step raises the cost, and "
        "the iteration ends at a fixed point, from every start. Its length is shown against n, and "
        "against the size σ of a random perturbation of a slow input (the setting of Manthey and "
        "Röglin).",
        measure=lloyd_descent,
        rules=[
            AtMost("largest_step", 1, rtol=1e-12, label="the cost never rises"),
            AtMost("unfinished", 0, label="the labels stop changing"),
            FIXED_POINT,
            WithinRounding(
                "step_error", 1e-8, label="each pass is Lloyd's, up to where max_iter or tol stops"
            ),
            REPORTED_COST,
        ],
        plots=[
            _descent_panel,
            *(
                Curve(
                    x,
                    "iterations",
                    by="divergence",
                    where={held: value, "rows": "dense"},
                    title=title,
                    xlabel=label,
                    ylabel="passes",
                    logx=True,
                )
                for x, label, held, value, title in [
                    ("n", "rows n", "sigma", 0.1, "σ = 0.1"),
                    ("sigma", "perturbation σ", "n", 200, "n = 200"),
                ]
            ),
        ],
        controls=[
            ONE_PASS,
            with_options("KMeans ignores tol", tol=lambda _: 0),
            UNREVERSED,
            UNWEIGHTED,
            scaled_inertia(0.95),
        ],
        caption="Left: from centres at one end of a segment, the cost falls with every pass until "
        "it stays. The number of passes grows slowly with n, and falls as the input is perturbed.",
        slide=SLIDE,
        papers=[papers.MANTHEY],
    ),
    Claim(
        id="lloyd-transfer",
        statement="Manthey and Röglin: shrink a Euclidean instance without ties into a small "
        "neighbourhood of a point, through the inverse root of the Hessian there. Bregman k-means "
        "then passes through the same partitions, so Euclidean lower bounds on the number of "
        "iterations carry over.",
        measure=lloyd_transfer,
        rules=[
            Equal("passes", "euclidean_passes", label="as many passes as Euclid"),
            AtMost("differs", 0, label="the same partitions, once the curvature varies little"),
            Equal("cost_ratio", 1, rtol=1e-4, label="cost = ½·scale²·Euclidean cost, to 0.01%"),
        ],
        plots=[
            Curve(
                "n",
                "agrees_from",
                by="divergence",
                xlabel="rows n",
                ylabel="largest radius with Euclid's partitions",
                logx=True,
                logy=True,
            ),
            Scatter(
                "euclidean_passes",
                "passes",
                by="divergence",
                diagonal="equality",
                xlabel="passes of Euclidean k-means",
                ylabel="passes on the shrunken instance",
            ),
        ],
        controls=[
            ONE_PASS,
            EUCLIDEAN,
            scaled_inertia(1.05),
            Control(
                "the Hessian 5% too small",
                {"infobench.geometry.hessian": returning(lambda hessian: 0.95 * hessian)},
            ),
        ],
        caption="Left: the radius below which every partition is Euclid's, as a share of the "
        "point's distance from 0 or 1. It shrinks as n grows, because more rows bring closer "
        "decisions. Right: within it, both iterations take as many passes.",
        slide=SLIDE,
        papers=[papers.MANTHEY],
    ),
]
