"""Random projection of a table's samples, and its measured distortion beside the proven one."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq

import infobench as ib
from infobench.analyses import Progress, showing
from infobench.analyses.operations import Result
from infobench.analyses.output import Sheet
from infobench.analyses.samples import distinct, subset
from infobench.divergences.catalogue import NAMED
from infobench.divergences.record import Divergence
from infobench.kernels.arguments import number_between
from infobench.projections.bounds import failure_bound, pair_count, rate
from infobench.tables.table import Table, counted

DELTA = 0.1
_MOST_MEASURED, _MOST_PICTURED = 2000, 3
MOST_ADDED = 20_000  # the largest k that may exceed d


@dataclass(frozen=True)
class Reduction:
    """The random maps that keep a divergence, which is of the squared kind."""

    divergence: Divergence

    @classmethod
    def keeping(cls, divergence: Divergence) -> Reduction | None:
        square = divergence.square or divergence  # a root is kept by the map that keeps its square
        return cls(square) if square.spectrum or square is NAMED["sqeuclidean"] else None

    def projection(self, k: int | str, seed: Any, eps: float) -> Any:
        settings = {"eps": eps, "delta": DELTA, "random_state": seed}
        if self.divergence.domain.is_simplex:
            return ib.SimplexProjection(k, divergence=self.divergence, **settings)
        return ib.RandomProjection(k, **settings)

    def proven_dimension(self, n: int, eps: float) -> int:
        return self.projection("auto", None, eps)._proven_dimension(max(n, 2))

    def ratios(self, fitted: Any, rows: Any) -> tuple[float, float]:
        """The least and the greatest factor by which a pair changes, the map's scale aside."""
        found = ib.distortion(rows, fitted.transform(rows), self.divergence)
        scale = getattr(fitted, "scale_", 1.0)
        return found.min_ratio / scale, found.max_ratio / scale

    def proven_error(self, fitted: Any, n: int) -> float:
        """The ε such that all of n rows' ratios are in 1 ± ε but for a chance DELTA, or NaN."""
        k = fitted.n_components_ - self.divergence.domain.is_simplex
        if failure_bound(pair_count(n), k, 1.0) >= DELTA:
            return math.nan
        needed = 2 * math.log(2 * pair_count(n) / DELTA) / k
        eps = brentq(lambda eps: rate(eps) - needed, 0, 1)
        low, high = getattr(fitted, "bracket_", (1.0, 1.0))
        return max(high * (1 + eps) - 1, 1 - low * (1 - eps))


def reduction_for(divergence: Divergence) -> Reduction:
    reduction = Reduction.keeping(divergence)
    if reduction is None:
        kept = ", ".join(name for name, other in sorted(NAMED.items()) if Reduction.keeping(other))
        raise ValueError(
            f"no projection is known to keep {divergence.name}; these have one: {kept}. "
            "For a picture under any divergence, use infobench embed"
        )
    return reduction


def projected(
    table: Table, reduction: Reduction, k: int | None, eps: float, seed: int, progress: Progress
) -> Result:
    """The samples in k dimensions, or in as many as prove `eps`."""
    (n, d), name = table.values.shape, reduction.divergence.name
    number_between(eps, "--eps", 0, 1)
    proving, k = k is None, k or reduction.proven_dimension(n, eps)
    if proving and k > d:
        raise ValueError(
            f"proving --eps {eps:g} for {counted(n, 'sample')} takes k = {k:,}, more than their "
            f"{d:,} features. The proof is cautious: choose -k, and the distortion is "
            "measured; infobench check finds a k that is enough"
        )
    if k > max(d, MOST_ADDED):
        raise ValueError(f"-k is {k:,}, far more than the {d:,} features that it should reduce")
    fitted = reduction.projection(k, seed, eps)
    with showing(progress, f"Projecting to {counted(k, 'dimension')}"):
        images = fitted.fit_transform(table.values)
    remarks = [f"Projected {d:,} features to {k:,}{', which is no reduction' if k >= d else ''}."]
    if hasattr(fitted, "scale_"):
        remarks.append(f"Divide {name} between the new rows by {fitted.scale_:.10g}.")
    rows = distinct(table.values[subset(table, _MOST_MEASURED, seed)])
    if rows.shape[0] > 1:
        with showing(progress, "Measuring the distortion"):
            low, high = reduction.ratios(fitted, rows)
        scope = "all pairs" if n <= _MOST_MEASURED else f"{_MOST_MEASURED:,} random samples"
        verdict = "within" if max(1 - low, high - 1) <= eps else "beyond"
        remarks.append(
            f"Over {scope}, {name} is {low:.3g} to {high:.3g} times what it was, which is "
            f"{verdict} ±{100 * eps:g}% (--eps)."
        )
    if k <= _MOST_PICTURED:
        remarks.append("A random projection makes a poor picture: for one, use infobench embed.")
    columns = pd.Index([f"z{j}" for j in range(k)])
    return Result(Sheet.of_matrix(np.asarray(images), table.rows, columns), [" ".join(remarks)])
