"""One cluster: its best centre, a centre from a sample, and its cost beside Hellinger's."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
from pydantic import PositiveFloat

import infobench as ib
from infobench.claims.cluster_costs import climb, costs_at
from infobench.divergences.record import Divergence
from infobench.harness import AtLeast, AtMost, Claim, Curve, FailureRate, assume, describe


def _stated_centre(D: Divergence, X: np.ndarray) -> np.ndarray:
    assert D.generator is not None
    if not D.swapped:
        return X.mean(axis=0)
    centre = D.generator.grad_inverse(D.generator.grad(X).mean(axis=0))
    return centre / centre.sum() if D.domain.is_simplex else centre


def centroid_mean(
    *,
    rng: np.random.Generator,
    divergence: str = "kl",
    n: int = 20,
    d: int = 4,
    rows: Literal["random", "boundary"] = "random",
    steps: int = 40,
    centre_of: Callable[[Divergence, np.ndarray], np.ndarray] = _stated_centre,
) -> dict[str, float | str]:
    D = ib.divergence(divergence)
    assume(D.generator is not None, f"{D.name} is not a Bregman divergence")
    assume(n > 1 and d > D.domain.is_simplex, "one point is its own centre")

    def settle(points: np.ndarray) -> np.ndarray:
        if D.domain.is_simplex:
            return points / points.sum(axis=-1, keepdims=True)
        return points.clip(max=min(D.domain.high - 1e-6, 50))

    X = rng.uniform(0.02, 0.98, (n, d))
    if rows == "boundary":
        # Reversed, a zero would make the gradient infinite.
        edge = 0.0 if D.domain.low <= 0 and not D.swapped else 1e-12
        X[1:, 1:][rng.random((n - 1, d - 1)) < 0.5] = edge
    X = settle(X)
    centre = centre_of(D, X)
    least = costs_at(D, X, centre[None])[0]

    def error(c: np.ndarray) -> float:
        return abs((least + n * D(centre, c)) / costs_at(D, X, c[None])[0] - 1)

    start = settle(rng.uniform(0.02, 0.98, d))
    worst, largest_error = climb(rng, error, start, settle, steps)
    # Rivals at every distance from the centre, which a wrong centre loses to in some direction.
    sizes = np.geomspace(1e-4, 1, 200)[:, None]
    rivals = settle(centre * np.exp(sizes * rng.standard_normal((len(sizes), d))))
    fitted = ib.KMeans(1, divergence=D, init=X[:1]).fit(X).cluster_centers_[0]
    return {
        "identity_error": largest_error,
        "best_rival": costs_at(D, X, rivals).min() / least,
        "fit_error": abs(fitted / centre - 1).max(),
        "example": describe(centre=centre, c=worst) if d <= 4 else "",
    }


def sampling_lemma(
    *,
    rng: np.random.Generator,
    mu: float,
    gamma: PositiveFloat,
    delta: PositiveFloat,
    divergence: str = "generalized_kl",
    n: int = 400,
    d: int = 2,
    rows: Literal["uniform", "outliers"] = "uniform",
    constant: float = 1.0,
) -> dict[str, float]:
    D = ib.divergence(divergence)
    assume(mu > 1 and not D.swapped, "the lemma needs a box with μ > 1, and the mean as centre")
    X = ib.datasets.box(n, d, mu, D, random_state=rng)
    m = math.ceil(constant * mu / (gamma * delta))
    if rows == "outliers":
        # Markov's inequality is tightest when a rare draw alone spoils the mean. The bulk lies
        # where the curvature is greatest for the built-in divergences, which magnifies the shift.
        ends = X[np.argsort(X[:, 0])[[0, -1]]]
        X = ends[(np.arange(n) < max(n / (2 * gamma * m**2), 1)).astype(int)]
    sample_mean = np.average(X, axis=0, weights=rng.multinomial(m, np.full(n, 1 / n)))
    cost, least = costs_at(D, X, np.stack([sample_mean, X.mean(axis=0)]))
    excess = cost / least - 1
    return {"failed": float(excess > gamma), "bound": delta, "m": m, "excess": excess / gamma}


def _kl_over_euclidean(P: np.ndarray) -> float:
    roots = np.sqrt(P)
    return float(ib.kl(P, P.mean(axis=0)).sum() / np.square(roots - roots.mean(axis=0)).sum())


def hellinger_clustering(
    *,
    rng: np.random.Generator,
    t: int,
    d: int = 8,
    rows: Literal["random", "zeros", "one apart", "close"] = "random",
    steps: int = 30,
    lower: float = 1.0,
    log_weight: float = 1.0,
) -> dict[str, float | str]:
    assume(t > 1 and d > 1, "one distribution has no cost")
    P = rng.dirichlet(np.ones(d), t)
    if rows == "zeros":
        P *= (rng.random((t, d)) < 0.2) | (np.arange(d) == np.arange(t)[:, None] % d)
    elif rows == "one apart":  # only one row uses the first bin, which costs ln t
        P[1:] = P[0] * (np.arange(d) > 0)
    elif rows == "close":
        P = P[0] + 1e-4 * P
    P = ib.normalize(P)
    most, highest = climb(rng, _kl_over_euclidean, P, ib.normalize, steps)
    _, lowest = climb(rng, lambda Q: -_kl_over_euclidean(Q), P, ib.normalize, steps)
    return {
        "highest": highest,
        "upper": 2 * (2 + log_weight * math.log(t)),
        "lowest": -lowest,
        "least": lower,
        "example": describe(rows=most) if most.size <= 8 else "",
    }


CLAIMS = [
    Claim(
        id="centroid-mean",
        statement="For a Bregman divergence, ΣD(xᵢ,c) = ΣD(xᵢ,x̄) + n·D(x̄,c), so the mean is the "
        "best centre. With the arguments swapped it is ∇φ*(mean of ∇φ(xᵢ)); for KL on the simplex, "
        "that geometric mean, normalised.",
        measure=centroid_mean,
        rules=[
            AtMost("identity_error", 1e-10, label="the identity's relative error ≤ 1e-10"),
            AtLeast("best_rival", 1, rtol=1e-12, label="no other centre is cheaper"),
            AtMost("fit_error", 1e-10, label="KMeans finds this centre, to 1e-10"),
        ],
        plots=[
            Curve(
                "divergence",
                "identity_error",
                by="rows",
                spread="max",
                bounds={1e-10: "allowed for rounding"},
                ylabel="relative error of the identity",
                logy=True,
            )
        ],
    ),
    Claim(
        id="sampling-lemma",
        statement="Ackermann, Blömer and Sohler: the mean of m ≥ μ/(γδ) uniform samples costs at "
        "most 1 + γ times the best single centre, with probability at least 1 − δ.",
        measure=sampling_lemma,
        rules=[FailureRate(label="P(cost > (1+γ)·optimum) ≤ δ")],
        plots=[
            Curve(
                "delta",
                "failed",
                by="rows",
                spread="rate",
                bounds={"bound": "δ"},
                xlabel="δ",
                ylabel="share of samples that fail",
            ),
            Curve(
                "mu",
                "excess",
                by="rows",
                bounds={1: "failure"},
                xlabel="μ",
                ylabel="(cost/optimum − 1)/γ",
                logx=True,
                logy=True,
            ),
        ],
    ),
    Claim(
        id="hellinger-clustering",
        statement="Chaudhuri and McGregor: for t distributions, zeros included, whose square roots "
        "have the Euclidean cost E as one cluster, E ≤ ΣKL(p‖mean) ≤ 2(2 + ln t)·E.",
        measure=hellinger_clustering,
        rules=[
            AtMost("highest", "upper", label="ΣKL/E ≤ 2(2 + ln t)"),
            AtLeast("lowest", "least", label="ΣKL/E ≥ 1", example="none"),
        ],
        plots=[
            Curve(
                "t",
                "highest",
                by="rows",
                spread="max",
                bounds={"upper": "2(2 + ln t)"},
                ylabel="largest ΣKL/E found",
                logx=True,
            ),
            Curve(
                "t",
                "lowest",
                by="rows",
                spread="min",
                bounds={"least": "1"},
                ylabel="smallest ΣKL/E found",
                logx=True,
            ),
        ],
    ),
]
