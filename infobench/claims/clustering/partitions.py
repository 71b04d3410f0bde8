"""A Euclidean partition, judged by a Bregman divergence."""

from typing import Literal

import numpy as np

import infobench as ib
from infobench.claims import papers
from infobench.claims.clustering.checks import (
    FIXED_POINT,
    REPORTED_COST,
    SLIDE,
    cost_error,
    error,
    fixed_point_error,
    textbook,
)
from infobench.claims.clustering.costs import climb, divergences, partition_costs
from infobench.claims.clustering.faults import EUCLIDEAN, ONE_PASS, scaled_inertia
from infobench.claims.common.faults import scaled_values
from infobench.harness import AtMost, Claim, Control, Curve, Equal, WithinRounding, assume, describe

_FITTED_ROWS = 60


def _loss(D: ib.Divergence, X: np.ndarray, k: int) -> float:
    """Over all partitions, the largest ratio of the Bregman factor to the Euclidean one."""
    bregman, euclid = (partition_costs(E, X, k) for E in (D, ib.sqeuclidean))
    if not euclid.min() > 1e-24:  # rows have merged on a face of the box
        return 0.0
    return float((bregman / bregman.min() / (euclid / euclid.min())).max())


def _two_pairs(D: ib.Divergence, low: float, high: float, k: int) -> np.ndarray:
    """k + 1 numbers with two close pairs, where the curvature is least and where it is greatest.

    Only one pair can be merged. They are equal to Euclid, but a factor μ apart to D.
    """
    places = np.linspace(low, high, 3)
    curvature = ib.geometry.hessian(places[:, None], D, diagonal=True)[:, 0]
    first, last = np.sort(places[[curvature.argmin(), curvature.argmax()]])
    gap = 1e-8 * (high - low)
    return np.append(np.linspace(first, last, k - 1), [first + gap, last - gap])[:, None]


def euclidean_transfer(
    *,
    rng: np.random.Generator,
    mu: float,
    divergence: str = "generalized_kl",
    n: int = 7,
    d: int = 2,
    k: int = 3,
    rows: Literal["random", "two pairs"] = "random",
    steps: int = 25,
    power: float = 1.0,
) -> dict[str, float | str]:
    D = ib.divergence(divergence)
    assume(mu > 1 and 1 < k < n, "it needs a box with μ > 1, and a choice of partitions")
    assume(not D.domain.is_simplex and not D.swapped, "rows move freely in a box, around means")
    X = ib.datasets.box(n, d, mu, D, random_state=rng)
    low, high = X.min(), X.max()
    if rows == "two pairs":
        assume(k > 2, "two pairs need three clusters")
        X = np.repeat(_two_pairs(D, low, high, k), d, axis=1)
    worst, ratio = climb(rng, lambda Y: _loss(D, Y, k), X, lambda Y: Y.clip(low, high), steps)

    # The transfer as one would run it: Euclidean k-means, and Bregman k-means from its centres.
    Y = ib.datasets.box(_FITTED_ROWS, d, mu, D, random_state=rng)
    euclid = ib.KMeans(k, divergence="sqeuclidean", n_init=1, tol=0, random_state=rng).fit(Y)
    bregman = ib.KMeans(k, divergence=D, init=euclid.cluster_centers_, tol=0).fit(Y)
    fits = [(euclid, ib.sqeuclidean), (bregman, D)]
    return {
        "ratio": ratio,
        "bound": mu**power,
        "reached": _loss(D, _two_pairs(D, low, high, 3), 3),
        "value_error": max(error(divergences(E, X, Y), textbook(E, X, Y)) for _, E in fits),
        "fixed_point_error": max(fixed_point_error(model, E, Y) for model, E in fits),
        "cost_error": max(cost_error(model, E, Y) for model, E in fits),
        "worst_rows": describe(rows=worst) if worst.size <= 8 else "",
    }


CLAIMS = [
    Claim(
        id="euclidean-transfer",
        statement="In a region of μ-similarity, a partition within a factor a of the Euclidean "
        "k-means optimum is within a·μ of the Bregman optimum. All partitions are tried.",
        measure=euclidean_transfer,
        rules=[
            AtMost("ratio", "bound", label="Bregman factor/a ≤ μ", example="worst_rows"),
            Equal("reached", "bound", rtol=1e-3, label="two close pairs reach μ, to 0.1%"),
            WithinRounding("value_error", 1e-8, label="both divergences are the textbook's"),
            FIXED_POINT,
            REPORTED_COST,
        ],
        plots=[
            Curve(
                "mu",
                "ratio",
                by="rows",
                spread="max",
                bounds={"bound": "μ"},
                xlabel="μ",
                ylabel="largest Bregman factor/a",
                logx=True,
                logy=True,
            )
        ],
        controls=[
            Control("μ to the power 0.95", arguments={"power": 0.95}),
            Control("μ to the power 1.05", arguments={"power": 1.05}),
            scaled_values(0.95),
            scaled_inertia(1.05),
            ONE_PASS,
            EUCLIDEAN,
        ],
        caption="The most that any partition loses when it is judged by D instead of by Euclid. "
        "A search from random rows stays below μ. Two close pairs, at the least and the greatest "
        "curvature, reach it, and their line covers the bound's.",
        slide=SLIDE,
        papers=[papers.ACKERMANN_BLOMER_SOHLER],
    ),
]
