"""The mean of a small sample as a cluster's centre."""

import math
from typing import Any, Literal

import numpy as np
from pydantic import PositiveFloat
from scipy.stats import binom
lazy import pandas as pd
lazy from matplotlib.axes import Axes

import infobench as ib
from infobench.claims import papers
from infobench.claims.clustering.checks import SLIDE, error, shares_of_bound, textbook
from infobench.claims.clustering.costs import costs_at
from infobench.claims.clustering.faults import UNWEIGHTED
from infobench.claims.common.faults import scaled_values
from infobench.harness import AtMost, Claim, Control, Curve, Exceeds, WithinRounding, assume
from infobench.harness.judge.intervals import clopper_pearson
from infobench.harness.judge.rules import HOLD_LEVEL

_SHARES = 1000
# Samples are drawn in batches, until a failure rate of δ would have given so many failures.
_BATCH, _FAILURES = 100, 100


def worst_failure_rate(D: ib.Divergence, ends: np.ndarray, m: int, gamma: float) -> float:
    """The exact chance that the mean of m samples fails, for the worst mixture of two rows."""
    rare = np.geomspace(min(0.01 / (gamma * m**2), 0.01), 0.5, _SHARES)

    def rates(common: np.ndarray, outlier: np.ndarray) -> np.ndarray:
        def cost(share: np.ndarray) -> np.ndarray:
            centres = common + share[:, None] * (outlier - common)
            return (1 - rare) * D(common, centres) + rare * D(outlier, centres)

        allowed = (1 + gamma) * cost(rare)

        def nearest_failure(good: np.ndarray, bad: np.ndarray) -> np.ndarray:
            """By bisection on the outliers drawn: the cost rises on each side of the mean."""
            while (is_open := abs(bad - good) > 1).any():
                middle = (good + bad) // 2
                fails = cost(middle.clip(0, m) / m) > allowed
                good = np.where(is_open & ~fails, middle, good)
                bad = np.where(is_open & fails, middle, bad)
            return bad

        below = np.floor(rare * m)
        too_few = nearest_failure(below + 1, np.full(_SHARES, -1))
        too_many = nearest_failure(below, np.full(_SHARES, m + 1))
        return binom.cdf(too_few, m, rare) + binom.sf(too_many - 1, m, rare)

    return float(max(rates(*ends).max(), rates(*ends[::-1]).max()))


def _failure_limit(
    rng: np.random.Generator, D: ib.Divergence, X: np.ndarray, m: int, gamma: float, delta: float
) -> float:
    """The upper Clopper–Pearson limit of the failure rate, from independent samples."""
    allowed = (1 + gamma) * D(X, X.mean(axis=0)).sum()
    batches, failures = math.ceil(_FAILURES / delta / _BATCH), 0
    for _ in range(batches):
        counts = rng.multinomial(m, np.full(len(X), 1 / len(X)), _BATCH)
        failures += (costs_at(D, X, np.einsum("si,ij->sj", counts, X) / m) > allowed).sum()
    return float(clopper_pearson(failures, batches * _BATCH, HOLD_LEVEL)[1])


def _sample_error(rng: np.random.Generator, D: ib.Divergence, X: np.ndarray, m: int) -> float:
    """The error of the centre that `KMeans` finds for a sample, and of its cost on all rows."""
    counts = rng.multinomial(m, np.full(len(X), 1 / len(X)))
    mean = np.average(X, axis=0, weights=counts)[None]
    model = ib.KMeans(1, divergence=D, init="sampling", random_state=rng)
    model.fit(X, sample_weight=counts)
    cost = textbook(D, X, mean).mean()
    return max(
        error(model.cluster_centers_, mean),
        error(-model.score(X) / len(X), cost),
        error(D(X, mean[0]).mean(), cost),
    )


def _finds_a_small_cluster(rng: np.random.Generator, D: ib.Divergence, ends: np.ndarray) -> bool:
    """Whether `init="sampling"` starts at two far rows among 500, which few samples would hold."""
    is_far = np.arange(500) < 2
    along = (0.99 * is_far + 1e-6 * rng.random(500))[:, None]
    X = ends[0] + along * (ends[1] - ends[0])
    model = ib.KMeans(2, divergence=D, init="sampling", n_init=1, max_iter=1, random_state=rng).fit(
        X
    )
    return error(model.cluster_centers_[model.labels_[0]], X[is_far].mean(axis=0)) < 1e-9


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
    power: float = 1.0,
) -> dict[str, float]:
    D = ib.divergence(divergence)
    assume(mu > 1 and not D.swapped, "the lemma needs a box with μ > 1, and the mean as centre")
    assume(delta < 1, "the bound is not below 1")
    X = ib.datasets.box(n, d, mu, D, random_state=rng)
    m, without_mu = (
        math.ceil(constant * mu**power / (gamma * delta)),
        math.ceil(1 / (gamma * delta)),
    )
    corners = np.repeat([[X.min()], [X.max()]], d, axis=1)
    ends = X[np.argsort(X[:, 0])[[0, -1]]] if D.domain.is_simplex else corners
    if rows == "outliers":
        rate = worst_failure_rate(D, ends, m, gamma)
    else:
        rate = _failure_limit(rng, D, X, m, gamma, delta)
    far_apart = np.array([[1.0], [1e9]])
    return {
        "rate": rate,
        "bound": delta,
        "m": m,
        "rate_without_mu": worst_failure_rate(D, ends, without_mu, gamma),
        "rate_far_apart": worst_failure_rate(ib.itakura_saito, far_apart, without_mu, gamma),
        "sample_error": _sample_error(rng, D, X, m),
        "missed": float(not _finds_a_small_cluster(rng, D, ends)),
    }


def _from_last_rows(fit: Any) -> Any:
    def faulty(model: Any, X: np.ndarray, **keywords: Any) -> Any:
        return fit(model.set_params(init=X[-model.n_clusters :]), X, **keywords)

    return faulty


def _two_rows_panel(axes: Axes, trials: pd.DataFrame) -> None:
    names = {"rate": "μ/(γδ) samples", "rate_without_mu": "1/(γδ) samples"}
    table = trials[trials["rows"] == "outliers"] if "rows" in trials else trials.iloc[:0]
    Curve(
        "mu",
        "share",
        by="series",
        bounds={1: "the bound"},
        xlabel="μ",
        ylabel="exact chance of failure/δ",
        title="the worst mixture of two rows",
        logx=True,
        logy=True,
    )(axes, shares_of_bound(table, "mu", names))


CLAIMS = [
    Claim(
        id="sampling-lemma",
        statement="Ackermann, Blömer and Sohler: the mean of m ≥ μ/(γδ) uniform samples costs at "
        "most 1 + γ times the best single centre, with probability at least 1 − δ. For outliers "
        "the chance of failure is exact; for uniform rows it is an upper Clopper–Pearson limit.",
        measure=sampling_lemma,
        rules=[
            AtMost("rate", "bound", label="P(cost > (1+γ)·optimum) ≤ δ"),
            Exceeds("rate_far_apart", "bound", label="on some rows, 1/(γδ) samples are too few"),
            WithinRounding(
                "sample_error", 1e-8, label="KMeans finds a sample's mean, and its cost"
            ),
            AtMost("missed", 0, label="init='sampling' finds a small far cluster"),
        ],
        plots=[
            _two_rows_panel,
            Curve(
                "delta",
                "rate",
                by="rows",
                spread="max",
                bounds={"bound": "δ"},
                xlabel="δ",
                ylabel="chance that μ/(γδ) samples fail",
            ),
        ],
        controls=[
            Control("μ dropped from the sample size", arguments={"power": 0.0}),
            Control("a third fewer samples", arguments={"constant": 2 / 3}),
            scaled_values(1.05),
            UNWEIGHTED,
            Control(
                "init='sampling' takes the last rows", {"infobench.KMeans.fit": _from_last_rows}
            ),
        ],
        caption="Rare outliers nearly reach δ when μ is near 1. As μ grows, 1/(γδ) samples fail "
        "more often than δ, so the sample has to grow with μ, though μ/(γδ) is then more than "
        "enough.",
        slide=SLIDE,
        papers=[papers.ACKERMANN_BLOMER_SOHLER],
    ),
]
