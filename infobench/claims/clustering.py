"""Several clusters: Lloyd's iteration, Euclidean partitions, and seeding."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeFloat

import infobench as ib
from infobench.claims.cluster_costs import climb, costs_at, optimal_cost, partition_costs
from infobench.cluster.assignment import Assigner
from infobench.cluster.centroids import centroids
from infobench.cluster.lloyd import partition
from infobench.cluster.problem import Problem
from infobench.cluster.starts import plus_plus
from infobench.divergences.inputs import as_rows
from infobench.harness import AtMost, Claim, Curve, MeanAtMost, assume, describe


def _assigner(divergence: str, X: np.ndarray) -> Assigner:
    return Assigner(Problem.unweighted(ib.divergence(divergence), as_rows(X, "X")))


def lloyd_descent(
    *,
    rng: np.random.Generator,
    n: int,
    sigma: NonNegativeFloat,
    divergence: str = "kl",
    d: int = 3,
    k: int = 4,
    patience: int = 5000,
    centre_rule: Callable[[Problem, int], Callable[[np.ndarray], np.ndarray]] = centroids,
) -> dict[str, float]:
    assume(1 < k < n and d > 1, "there is nothing to iterate on")
    # A slow input: evenly spaced on a segment, with all centres at one end. Then each entry is
    # multiplied by exp(σ·Gaussian), which keeps it inside the domain.
    ends, along = rng.dirichlet(np.full(d, 2.0), 2), np.linspace(0, 1, n)[:, None]
    X = ((1 - along) * ends[0] + along * ends[1]) * np.exp(sigma * rng.standard_normal((n, d)))
    assigner = _assigner(divergence, ib.normalize(X))
    centres_of, centres = centre_rule(assigner.problem, k), assigner.problem.rows[:k]
    costs, labels, iterations, settled = [], np.empty(0), 0, False
    while not settled and iterations < patience:
        previous, labels = labels, partition(assigner, centres)[0]
        costs.append(assigner.costs(centres, assigner.nearest(centres)).sum())
        centres = centres_of(labels)
        costs.append(assigner.costs(centres, labels).sum())
        iterations, settled = iterations + 1, np.array_equal(labels, previous)
    return {
        "largest_step": np.divide(costs[1:], costs[:-1]).max(),
        "unfinished": float(not settled),
        "iterations": iterations,
    }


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
        # Only one of two close pairs can be merged; they are equal to Euclid, but not to D.
        shares = np.concatenate([[0, 1e-3, 1 - 1e-3, 1], np.linspace(0, 1, k - 1)[1:-1]])
        assume(k > 2, "two pairs need three clusters")
        X = np.repeat(low + (high - low) * shares[:, None], d, axis=1)

    def loss(points: np.ndarray) -> float:
        """Over all partitions, the largest ratio of the Bregman factor to the Euclidean one."""
        bregman, euclid = (partition_costs(E, points, k) for E in (D, ib.sqeuclidean))
        if not euclid.min() > 1e-20:  # rows have merged on a face of the box
            return 0.0
        return float((bregman / bregman.min() / (euclid / euclid.min())).max())

    worst, ratio = climb(rng, loss, X, lambda points: points.clip(low, high), steps)
    example = describe(rows=worst) if worst.size <= 8 else ""
    return {"ratio": ratio, "bound": mu**power, "example": example}


def _in_proportion(assigner: Assigner, k: int, rng: np.random.Generator) -> np.ndarray:
    return plus_plus(assigner, k, rng, trials=1)


def seeding_bound(
    *,
    rng: np.random.Generator,
    mu: float,
    k: int,
    divergence: str = "generalized_kl",
    n: int = 60,
    d: int = 1,
    rows: Literal["uniform", "clumps"] = "clumps",
    seed_with: Callable[[Assigner, int, np.random.Generator], Any] = _in_proportion,
) -> dict[str, float]:
    D = ib.divergence(divergence)
    assume(mu > 1 and k < n and not D.swapped, "it needs a box with μ > 1, k < n, and means")
    X = ib.datasets.box(n, d, mu, D, random_state=rng)
    if rows == "clumps":  # one missed clump costs far more than the optimum
        X = 0.998 * X[np.arange(n) % k] + 0.002 * X[rng.permutation(n)]
    seeds = seed_with(_assigner(divergence, X), k, rng)
    cost = ib.pairwise(X, seeds, D).min(axis=1).sum()
    least = optimal_cost(D, X, k) if k > 1 else costs_at(D, X, X.mean(axis=0)[None])[0]
    return {"ratio": cost / least, "bound": 8 * mu**2 * (2 + math.log(k))}


CLAIMS = [
    Claim(
        id="lloyd-descent",
        statement="Under a Bregman divergence, neither half of Lloyd's step raises the cost, and "
        "the iteration ends. Its length is shown against n, and against the size σ of a random "
        "perturbation of a slow input (the setting of Manthey and Röglin).",
        measure=lloyd_descent,
        rules=[
            AtMost("largest_step", 1, rtol=1e-12, label="the cost never rises"),
            AtMost("unfinished", 0, label="the labels stop changing"),
        ],
        plots=[
            Curve(
                "n", "iterations", by="divergence", where={"sigma": 0.1}, title="σ = 0.1", logx=True
            ),
            Curve(
                "sigma",
                "iterations",
                by="divergence",
                where={"n": 200},
                title="n = 200",
                xlabel="σ",
                logx=True,
            ),
        ],
    ),
    Claim(
        id="euclidean-transfer",
        statement="In a region of μ-similarity, a partition within a factor a of the Euclidean "
        "k-means optimum is within a·μ of the Bregman optimum. All partitions are tried.",
        measure=euclidean_transfer,
        rules=[AtMost("ratio", "bound", label="Bregman factor/a ≤ μ")],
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
    ),
    Claim(
        id="seeding-bound",
        statement="Ackermann and Blömer: seeds drawn in proportion to D have an expected cost of "
        "at most 8μ²(2 + ln k) times the optimum, which is found exactly.",
        measure=seeding_bound,
        rules=[MeanAtMost("ratio", "bound", label="E[cost]/optimum ≤ 8μ²(2 + ln k)")],
        plots=[
            Curve(
                x,
                "ratio",
                by="rows",
                where={held: value},
                spread="mean",
                bounds={"bound": "8μ²(2 + ln k)"},
                title=title,
                xlabel=label,
                ylabel="seeds' cost/optimum",
                logx=True,
                logy=True,
            )
            for x, label, held, value, title in [
                ("k", "k", "mu", 1.1, "μ = 1.1"),
                ("mu", "μ", "k", 4, "k = 4"),
            ]
        ],
    ),
]
