"""How many dimensions a random projection of a table needs, and what it keeps there."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import infobench as ib
from infobench.analyses import Progress
from infobench.analyses.reduction import MOST_ADDED, Reduction
from infobench.analyses.samples import distinct, subset
from infobench.kernels.random import generator
from infobench.projections.bounds import pair_count
from infobench.tables.table import Table, counted

# Draws at each k. Those from `_LEAST_TELLING` on say how large a k is enough.
_CURVE = {4: 3, 8: 3, 16: 3, 32: 3, 64: 3, 128: 3, 256: 15, 512: 9, 1024: 3}
_LEAST_TELLING = 256
DRAWS = sum(draws for k, draws in _CURVE.items() if k >= _LEAST_TELLING)
# Of the k that a draw needs, whose tail is about Gumbel's: 1 draw in 150 needs more.
_DEVIATIONS = 3.5
_MOST_MEASURED, _MOST_SEARCHED, _MOST_QUERIES, _SEARCH_WORK = 400, 2000, 400, 2e9


@dataclass(frozen=True)
class Dimension:
    """`trials` has a row for each draw on the `measured` rows, with its `k`, `error` and `bound`.

    At the k that is `enough`, a share of the nearest neighbours among `searched` rows is `kept`.
    """

    name: str
    measured: int
    trials: pd.DataFrame
    proven: int
    enough: int
    searched: int
    kept: float | None


def measure_dimension(
    table: Table, reduction: Reduction, eps: float, seed: int, progress: Progress
) -> Dimension | None:
    """None if the rows are all equal."""
    (n, d), name = table.values.shape, reduction.divergence.name
    rows, rng = (
        distinct(table.values[subset(table, _MOST_MEASURED, seed)]),
        generator(seed, "check"),
    )
    if rows.shape[0] < 2:
        return None
    draws, trials, needed = [k for k, count in _CURVE.items() for _ in range(count)], [], []
    for done, k in enumerate(draws):
        progress(f"Projecting to {counted(k, 'dimension')}", done, len(draws))
        fitted = reduction.projection(k, rng, eps).fit(rows)
        low, high = reduction.ratios(fitted, rows)
        bound = reduction.proven_error(fitted, rows.shape[0])
        trials.append((name, k, max(1 - low, high - 1), bound))
        # The feature map's own error does not shrink with k.
        least, most = np.array([1 - eps, 1 + eps]) / getattr(fitted, "bracket_", 1.0)
        if k >= _LEAST_TELLING:
            needed.append(k * max(_rarity(low) / _rarity(least), _rarity(high) / _rarity(most)))
    unseen = math.log(pair_count(n) / pair_count(rows.shape[0])) if n > _MOST_MEASURED else 0
    enough = np.mean(needed) + _DEVIATIONS * np.std(needed, ddof=1) + unseen / _rarity(most)
    proven = reduction.proven_dimension(n, eps)
    k = min(proven, max(10 * math.ceil(enough / 10), 10))

    # A row costs its entries to project, and the queries to search.
    entries = max((rows != 0).sum() / rows.shape[0], _MOST_QUERIES)
    count = int(np.clip(_SEARCH_WORK / (entries * k), _MOST_MEASURED, _MOST_SEARCHED))
    searched, kept = distinct(table.values[subset(table, count, seed)]), None
    if k <= max(d, MOST_ADDED):
        progress("Finding nearest neighbours", 0, None)
        kept = _share_kept(searched, reduction, k, eps, rng)
    frame = pd.DataFrame(trials, columns=["divergence", "k", "error", "bound"])
    return Dimension(name, rows.shape[0], frame, proven, k, searched.shape[0], kept)


def _rarity(ratio: float) -> float:
    """In k dimensions a pair changes by this ratio with a chance of about exp(−k·rarity).

    So a draw's extreme ratio at one k tells the k at which as rare a ratio would be within bounds.
    """
    return (ratio - 1 - math.log(max(ratio, 1e-9))) / 2


def _share_kept(rows: Any, reduction: Reduction, k: int, eps: float, rng: Any) -> float:
    """How often a row's nearest neighbour among the images is a nearest one among the rows."""
    n, divergence = rows.shape[0], reduction.divergence
    queries = rng.permutation(n)[:_MOST_QUERIES]

    def to_others(points: Any) -> np.ndarray:
        values = ib.pairwise(points[queries], points, divergence)
        values[range(len(queries)), queries] = np.inf
        return values

    true, shares = to_others(rows), []
    for _ in range(min(round(_MOST_QUERIES / len(queries)), 10)):
        found = to_others(reduction.projection(k, rng, eps).fit_transform(rows)).argmin(axis=1)
        shares.append(true[range(len(queries)), found] <= true.min(axis=1) * (1 + 1e-9))
    return float(np.mean(shares))
