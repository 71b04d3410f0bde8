"""Seeding in proportion to the divergence: its law, and its expected cost."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt
from scipy.stats import kstest
lazy import pandas as pd
lazy from matplotlib.axes import Axes

import infobench as ib
from infobench.claims import papers
from infobench.claims.clustering.checks import SLIDE, error, shares_of_bound
from infobench.claims.clustering.costs import divergences, optimal_cost
from infobench.claims.clustering.faults import replaced_start, with_options
from infobench.harness import AtMost, Claim, Control, Curve, Follows, Scatter, assume
from infobench.harness.judge.intervals import lower_limit_by_betting

Rows = Literal["uniform", "clumps", "lopsided", "repeated"]

_MOST_WORK = 1 << 24
_LEVEL = 1e-9  # of each limit on a mean cost, so that a whole sweep has next to no false alarm
_FEW_ROWS, _FEW_SEEDS = 30, 4
_RUNS, _ATTEMPTS = 4, 25


def expected_cost(values: np.ndarray, k: int, power: float = 1.0) -> float:
    """The exact mean cost of k seeds drawn in proportion to D**power, from the matrix of D."""
    n = len(values)
    seeds, chances = np.arange(n)[:, None], np.full(n, 1 / n)
    for _ in range(k - 1):
        nearest = values.T[seeds].min(axis=1)
        sets, rows = np.nonzero(nearest)
        odds = nearest[sets, rows] ** power
        chances = chances[sets] * odds / np.bincount(sets, odds)[sets]
        # What comes next depends on the set of seeds, and not on their order.
        grown = np.sort(np.column_stack([seeds[sets], rows]), axis=1)
        order = np.lexsort(grown.T)
        firsts = np.flatnonzero(np.diff(grown[order], axis=0, prepend=-1).any(axis=1))
        seeds, chances = grown[order[firsts]], np.add.reduceat(chances[order], firsts)
    return float(chances @ values.T[seeds].min(axis=1).sum(axis=1))


def _ranks(
    rng: np.random.Generator, keys: np.ndarray, odds: np.ndarray, chosen: np.ndarray, best_of: int
) -> np.ndarray:
    """Uniform numbers, if each chosen row has the least key of `best_of` draws by its odds."""
    keys = keys.astype(np.float32)  # so that rounding does not order what is tied
    own = np.take_along_axis(keys, chosen[:, None], axis=1)
    shares = odds / odds.sum(axis=1, keepdims=True)
    low, high = ((shares * above).sum(axis=1) ** best_of for above in (keys > own, keys >= own))
    return low + rng.random(len(chosen)) * (high - low)


def _law_p(
    rng: np.random.Generator, values: np.ndarray, seeds: np.ndarray, best_of: int = 1
) -> float:
    """The p-value that each line of `seeds` was drawn by the law, from the matrix of D.

    Given the seeds before it, each seed's rank is uniform, whatever the size of the instance.
    """
    nearest, later = values.T[seeds[:, 0]], []
    spread = np.broadcast_to(values.sum(axis=0), nearest.shape)
    first = _ranks(rng, spread, np.ones(nearest.shape), seeds[:, 0], 1)
    for chosen in seeds.T[1:]:
        if not nearest[np.arange(len(seeds)), chosen].all():  # a row was drawn twice
            return 0.0
        keys = nearest
        if best_of > 1:  # the cost that each row would leave
            keys = np.array([np.minimum(costs, values.T).sum(axis=1) for costs in nearest])
        later.append(_ranks(rng, keys, nearest, chosen, best_of))
        nearest = np.minimum(nearest, values.T[chosen])
    p_values = [kstest(np.ravel(ranks), "uniform").pvalue for ranks in (first, later) if len(ranks)]
    return min(1.0, len(p_values) * min(p_values))


def _instance(
    rng: np.random.Generator, D: ib.Divergence, n: int, d: int, mu: float, k: int, rows: Rows
) -> np.ndarray:
    X, each = ib.datasets.box(n, d, mu, D, random_state=rng), np.arange(n)
    if rows == "uniform":
        return X
    if rows == "repeated":
        return X[np.where(each < (n + k + 1) // 2, each, 0)]
    # Clumps of one size, or single rows beside one large clump; of any tightness.
    clumps = each % k if rows == "clumps" else np.where(each < k, each, 0)
    width = 10 ** rng.uniform(-3, -0.7)
    return (1 - width) * X[clumps] + width * X[rng.permutation(n)]


def _starts_as_stated(rng: np.random.Generator, D: ib.Divergence, d: int, mu: float) -> bool:
    """Whether `KMeans` starts from these seeds, and keeps the best of `n_init` runs."""

    def fit(**options: Any) -> ib.KMeans:
        return ib.KMeans(_FEW_SEEDS, divergence=D, max_iter=1, **options).fit(X)

    for seed in rng.integers(1 << 62, size=_ATTEMPTS):
        # New rows each time: on an easy instance every run is as good as the first.
        X = ib.datasets.box(_FEW_ROWS, d, mu, D, random_state=rng)
        centres, indices = ib.kmeans_plusplus(X, _FEW_SEEDS, divergence=D, random_state=seed)
        one, best = fit(random_state=seed, n_init=1), fit(random_state=seed, n_init=_RUNS)
        differs = error(one.cluster_centers_, fit(init=centres).cluster_centers_) > 1e-9
        if differs or not np.array_equal(centres, X[indices]) or best.inertia_ > one.inertia_:
            return False
        if best.inertia_ < one.inertia_:  # the first run is sometimes the best
            return True
    return False


def seeding_bound(
    *,
    rng: np.random.Generator,
    mu: float,
    k: int,
    divergence: str = "generalized_kl",
    n: int = 60,
    d: int = 1,
    rows: Rows = "clumps",
    draws: PositiveInt = 100,
    n_local_trials: PositiveInt | Literal["default"] = 1,
) -> dict[str, float]:
    D = ib.divergence(divergence)
    assume(mu > 1 and k < n and not D.swapped, "it needs a box with μ > 1, k < n, and means")
    X = _instance(rng, D, n, d, mu, k, rows)
    least, values = optimal_cost(D, X, k), divergences(D, X, X)
    given = None if n_local_trials == "default" else n_local_trials
    options: Any = {"divergence": D, "n_local_trials": given, "random_state": rng}
    seeds = np.array([ib.kmeans_plusplus(X, k, **options)[1] for _ in range(draws)])
    best_of = given or 2 + int(math.log(k))
    measures = {
        "law_p": _law_p(rng, values, seeds, best_of),
        "other_start": float(not _starts_as_stated(rng, D, d, mu)),
        "separability": least / optimal_cost(D, X, k - 1) if k > 1 else 1.0,
    }
    if best_of > 1:  # the bound is not stated for the best of several draws
        return measures

    bound, worst = 8 * mu**2 * (2 + math.log(k)), values.sum(axis=0).max() / least
    ratios = values.T[seeds].min(axis=1).sum(axis=1) / least
    shares = (ratios / worst).clip(max=1)  # no seeds cost more than the worst single one
    measures |= {
        "bound": bound,
        "mean_ratio": ratios.mean(),
        "lower_limit": worst * lower_limit_by_betting(shares, _LEVEL),
    }
    if math.comb(n, min(k, n // 2)) * n * k <= _MOST_WORK:
        exact = expected_cost(values, k) / least
        uniform = expected_cost(values, k, power=0) / least
        return measures | {"ratio": exact, "upper_limit": exact, "uniform_ratio": uniform}
    limit = worst * (1 - lower_limit_by_betting(1 - shares, _LEVEL))
    # A limit above the bound shows only that the draws were too few.
    return measures | ({"upper_limit": limit} if limit <= bound else {})


def _drawn_by(fault: str, odds: Callable[[np.ndarray], np.ndarray]) -> Control:
    """Single draws follow `odds` of each row's divergence from the earlier seeds."""

    def spoil(original: Any) -> Any:
        def faulty(X: np.ndarray, k: int, **options: Any) -> Any:
            if options.get("n_local_trials") != 1:
                return original(X, k, **options)
            values, rng = divergences(options["divergence"], X, X), options["random_state"]
            seeds = [rng.integers(len(X))]
            while len(seeds) < k:
                chances = odds(values[:, seeds].min(axis=1))
                seeds.append(rng.choice(len(X), p=chances / chances.sum()))
            return X[seeds], np.array(seeds)

        return faulty

    return Control(fault, {"infobench.kmeans_plusplus": spoil})


def _separability_panel(axes: Axes, trials: pd.DataFrame) -> None:
    """Both seedings' exact costs, as shares of the bound."""
    names = {"ratio": "seeds in proportion to D", "uniform_ratio": "uniform seeds"}
    Scatter(
        "separability",
        "share",
        by="series",
        bounds={1: "the bound"},
        xlabel="optimum for k/optimum for k − 1",
        ylabel="exact expected cost/bound",
        logx=True,
        logy=True,
    )(axes, shares_of_bound(trials, "separability", names))


CLAIMS = [
    Claim(
        id="seeding-bound",
        statement="Ackermann and Blömer: seeds drawn in proportion to D have an expected cost of "
        "at most 8μ²(2 + ln k) times the optimum. The optimum is exact. So is the expectation on "
        "few rows; on more, it has limits by betting, which are valid for any law.",
        measure=seeding_bound,
        rules=[
            AtMost("upper_limit", "bound", label="E[cost]/optimum ≤ 8μ²(2 + ln k)"),
            AtMost("lower_limit", "bound", label="the drawn seeds' mean cost is not above that"),
            Follows("law_p", label="kmeans_plusplus draws in proportion to D"),
            AtMost(
                "other_start", 0, label="KMeans starts from those seeds, and keeps its best run"
            ),
        ],
        plots=[
            Curve(
                "k",
                "ratio",
                by="rows",
                where={"mu": 1.1},
                bounds={"bound": "8μ²(2 + ln k)", 1: "optimum"},
                title="μ = 1.1",
                xlabel="clusters k",
                ylabel="exact expected cost/optimum",
                logy=True,
            ),
            _separability_panel,
            Scatter(
                "ratio",
                "mean_ratio",
                by="rows",
                diagonal="equality",
                xlabel="exact expected cost/optimum",
                ylabel="mean cost of the draws/optimum",
                logx=True,
                logy=True,
            ),
        ],
        controls=[
            _drawn_by("uniform seeding", np.sign),
            _drawn_by("seeding in proportion to √D", np.sqrt),
            _drawn_by("seeding in proportion to D²", np.square),
            _drawn_by("farthest-first seeding", lambda costs: 1.0 * (costs == costs.max())),
            replaced_start("k-means++", "sampling"),
            with_options("KMeans ignores n_init", n_init=lambda _: 1),
        ],
        caption="Seeds drawn in proportion to D cost a few times the optimum, far below the bound. "
        "Uniform seeds break it when the clusters are well separated (middle). Rare costly seeds "
        "carry much of the expectation, so a mean of draws usually falls short of it (right).",
        slide=SLIDE,
        papers=[papers.ACKERMANN_BLOMER],
    ),
]
