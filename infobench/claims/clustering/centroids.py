"""One cluster: its best centre, and its cost beside Hellinger's."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

import infobench as ib
from infobench.claims import papers
from infobench.claims.clustering.checks import (
    REPORTED_COST,
    SLIDE,
    centroid,
    centroids,
    cost_error,
    error,
    textbook,
)
from infobench.claims.clustering.costs import climb, costs_at
from infobench.claims.clustering.faults import (
    UNREVERSED,
    UNWEIGHTED,
    replaced_start,
    scaled_inertia,
)
from infobench.claims.common.faults import scaled_values
from infobench.harness import (
    AtLeast,
    AtMost,
    Claim,
    Curve,
    Scatter,
    WithinRounding,
    assume,
    describe,
)

# So few that k-means on a line ends within the passes that the Hellinger start allows it.
_ROWS_ON_A_LINE = 40
_MOST_PAIRED = 256


def centroid_mean(
    *,
    rng: np.random.Generator,
    divergence: str = "kl",
    n: int = 20,
    d: int = 4,
    rows: Literal["random", "boundary"] = "random",
    steps: int = 40,
    centre_of: Callable[[ib.Divergence, np.ndarray], np.ndarray] = centroid,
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
    least = textbook(D, X, centre[None]).sum()

    def identity_error(c: np.ndarray) -> float:
        return abs((least + n * D(centre, c)) / costs_at(D, X, c[None])[0] - 1)

    start = settle(rng.uniform(0.02, 0.98, d))
    worst, largest_error = climb(rng, identity_error, start, settle, steps)
    # Rivals at every distance from the centre, which a wrong centre loses to in some direction.
    sizes = np.geomspace(1e-4, 1, 200)[:, None]
    rivals = settle(centre * np.exp(sizes * rng.standard_normal((len(sizes), d))))
    costs = costs_at(D, X, np.vstack([centre, rivals]))
    shown = rng.integers(len(rivals) // 2, len(rivals))

    centre_errors, cost_errors, weights = [], [], rng.uniform(0.1, 3, n)
    for stored in (X, csr_array(X)):
        for given, wanted in ((None, centre), (weights, centroid(D, X, weights))):
            model = ib.KMeans(1, divergence=D, random_state=rng).fit(stored, sample_weight=given)
            centre_errors.append(abs(model.cluster_centers_[0] / wanted - 1).max())
            cost_errors.append(cost_error(model, D, X, given))
    return {
        "identity_error": largest_error,
        "best_rival": costs[1:].min() / costs[0],
        "fit_error": max(centre_errors),
        "cost_error": max(cost_errors),
        "centre": "dual mean, for a reversed divergence" if D.swapped else "mean",
        "extra_cost": costs[1 + shown] - least,
        "predicted": n * D(centre, rivals[shown]),
        "example": describe(centre=centre, c=worst) if d <= 4 else "",
    }


def _kl_over_euclidean(P: np.ndarray) -> float:
    roots = np.sqrt(P)
    return float(ib.kl(P, P.mean(axis=0)).sum() / np.square(roots - roots.mean(axis=0)).sum())


def _one_cluster_error(P: np.ndarray) -> float:
    """Both costs for each row, in each way that the library gives them, against the textbook."""
    t, mean, roots = len(P), P.mean(axis=0), np.sqrt(P)
    kl, euclid = textbook(ib.kl, P, mean[None]).mean(), roots.var(axis=0).sum()
    return max(
        error(ib.kl(P, mean).mean(), kl),
        error(ib.KMeans(1, divergence="kl", init=mean[None]).fit(P).inertia_ / t, kl),
        error(ib.pdist(P, "sqhellinger").sum() / t**2, euclid),
    )


def _start_error(rng: np.random.Generator) -> float:
    """How far one pass from `init="hellinger"` is from one pass from a partition of the roots.

    On a line, the partitions at which Euclidean 2-means can end are few, and can be listed.
    """
    D, roots = ib.generalized_kl, np.sort(rng.uniform(0.05, 1, (_ROWS_ON_A_LINE, 1)), axis=0)
    X = roots**2
    model = ib.KMeans(
        2, divergence=D, init="hellinger", n_init=1, max_iter=1, random_state=rng
    ).fit(X)
    found, errors = np.sort(model.cluster_centers_, axis=0), []
    for split in range(1, len(X)):
        if (
            roots[split - 1, 0]
            < (roots[:split].mean() + roots[split:].mean()) / 2
            < roots[split, 0]
        ):
            start = centroids(D, X, np.arange(len(X)) >= split)
            errors.append(error(found, centroids(D, X, textbook(D, X, start).argmin(axis=1))))
    return min(errors)


def hellinger_clustering(
    *,
    rng: np.random.Generator,
    t: int,
    d: int = 8,
    rows: Literal["random", "zeros", "one apart", "one lacking", "close"] = "random",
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
    elif rows == "one lacking":  # only one row lacks the first bin: KL and E then nearly agree
        P[:] = np.append(0.01, 0.99 * P[0, 1:] / P[0, 1:].sum())
        P[0, 0] = 0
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
        "cost_error": _one_cluster_error(P[:_MOST_PAIRED]),
        "start_error": _start_error(rng),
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
            AtLeast("best_rival", 1, rtol=1e-12, label="no other centre is cheaper"),
            WithinRounding("identity_error", 1e-10, label="ΣD(xᵢ,c) = ΣD(xᵢ,x̄) + n·D(x̄,c)"),
            WithinRounding("fit_error", 1e-10, label="KMeans finds this centre"),
            REPORTED_COST,
        ],
        plots=[
            Scatter(
                "predicted",
                "extra_cost",
                by="centre",
                diagonal="equality",
                xlabel="n·D(best centre, c)",
                ylabel="cost at c − cost at the best centre",
                logx=True,
                logy=True,
            )
        ],
        controls=[
            scaled_values(1.05),
            scaled_values(0.95),
            scaled_inertia(1.05),
            UNREVERSED,
            UNWEIGHTED,
        ],
        caption="Each point is a cluster with a rival centre c. What c costs beyond the best "
        "centre is exactly n times its divergence from that centre, and so is never negative.",
        slide=SLIDE,
        papers=[papers.ACKERMANN_BLOMER_SOHLER],
    ),
    Claim(
        id="hellinger-clustering",
        statement="Chaudhuri and McGregor: for t distributions, zeros included, whose square roots "
        "have the Euclidean cost E as one cluster, E ≤ ΣKL(p‖mean) ≤ 2(2 + ln t)·E.",
        measure=hellinger_clustering,
        rules=[
            AtLeast("lowest", "least", label="ΣKL/E ≥ 1", example="none"),
            AtMost("highest", "upper", label="ΣKL/E ≤ 2(2 + ln t)"),
            WithinRounding(
                "cost_error", 1e-8, label="ΣKL and E are the textbook's", example="none"
            ),
            WithinRounding(
                "start_error",
                1e-8,
                label="init='hellinger' starts from a k-means partition of the roots",
                example="none",
            ),
        ],
        plots=[
            Curve(
                "t",
                "highest",
                by="rows",
                spread="max",
                bounds={"upper": "2(2 + ln t)"},
                ylabel="largest ΣKL/E found",
                xlabel="distributions t",
                logx=True,
            ),
            Curve(
                "t",
                "lowest",
                by="rows",
                spread="min",
                bounds={"least": "1"},
                ylabel="smallest ΣKL/E found",
                xlabel="distributions t",
                logx=True,
            ),
        ],
        controls=[
            scaled_values(1.05, "kl"),
            scaled_values(0.95, "sqhellinger"),
            scaled_inertia(0.95),
            replaced_start("hellinger", "k-means++"),
        ],
        caption="Left: the ratio grows like ln t when one row alone uses a bin, at about half the "
        "bound's slope. Right: it falls towards 1 when one row alone lacks a bin.",
        slide=SLIDE,
        papers=[papers.CHAUDHURI],
    ),
]
