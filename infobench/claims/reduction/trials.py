"""What the trials of random projections share: their data, their k, their outcome and plot."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field
lazy import pandas as pd
lazy from scipy.optimize import brentq
lazy from scipy.sparse import issparse

import infobench as ib
from infobench.claims.parameters import Kind as Kind
from infobench.claims.parameters import rescaled_for
from infobench.harness import Curve, assume
lazy from infobench.harness.plots import Panel

TwoOrMore = Annotated[int, Field(ge=2)]
Fraction = Annotated[float, Field(gt=0, lt=1)]
BelowHalf = Annotated[float, Field(gt=0, lt=0.5)]

# A cell without a k takes the one that puts the bound on its failure rate here.
DELTA = 0.1
# How many vectors a trial draws for an exact law. With `draws = 0`, it tests the bound alone.
DRAWS = 1000


def points(data: str, n: int, d: int, rng: np.random.Generator, under: str = "sqeuclidean") -> Any:
    """Rows in float64 that suit the divergence, dense or sparse, not all equal."""
    rows = rescaled_for(
        ib.divergence(under), ib.datasets.load(data, n, d, rng).astype(np.float64, copy=False)
    )
    differs = rows[[0] * (n - 1)] != rows[1:] if issparse(rows) else rows[0] != rows[1:]
    assume(differs.sum(), "all rows are equal")
    return rows


def distributions(data: str, n: int, d: int, rng: np.random.Generator) -> np.ndarray:
    """Dense rows on the simplex. Repeats are dropped: their images may differ by rounding."""
    rows = points(data, n, d, rng, "js")
    rows = rows.toarray() if issparse(rows) else rows
    distinct = {row.tobytes(): place for place, row in enumerate(rows)}
    return rows[list(distinct.values())]


def dimension(k: int | None, rows: Any, vectors: int, eps: float) -> int:
    """The cell's k, which must reduce the rows' dimension for the trial to count."""
    k = ib.bounds.dimension_for(vectors, eps, DELTA) if k is None else k
    assume(k < rows.shape[1], "k ≥ d", dimension=k, columns=rows.shape[1])
    return k


def outcome(
    low: float, high: float, band: tuple[float, float], rows: Any, k: int
) -> dict[str, Any]:
    """The measures of a trial whose ratios ran from `low` to `high`, against a claimed band."""
    return {
        "failed": not band[0] <= low <= high <= band[1],
        "min_ratio": low,
        "max_ratio": high,
        "deviation": max(high - 1, 1 - low),
        "dimension": k,
        "columns": rows.shape[1],
    }


def proven_eps(vectors: int, k: int) -> float:
    """The ε at which the bound on the failure rate is `DELTA`; infinite if no ε < 1 has that."""

    def excess(eps: float) -> float:
        return ib.bounds.failure_bound(vectors, k, eps) - DELTA

    return brentq(excess, 1e-9, 1 - 1e-9) if excess(1 - 1e-9) < 0 else math.inf


def sphere_outcome(low: float, high: float, rows: Any, k: int, eps: float) -> dict[str, Any]:
    """As `outcome`, against the sphere's band, with its bound and the band proven at this k."""
    vectors = ib.bounds.sphere_vector_count(rows.shape[0])
    measures = outcome(low, high, ib.bounds.sphere_band(eps), rows, k)
    measures["bound"] = ib.bounds.failure_bound(vectors, k, eps)
    if (proven := proven_eps(vectors, k)) < 0.5:
        measures["proven_deviation"] = ib.bounds.sphere_band(proven)[1] - 1
    return measures


def without_law_cells(trials: pd.DataFrame) -> pd.DataFrame:
    """For a curve. The cells that test exact laws mix all kinds, so others are preferred."""
    others = trials[trials["law_p"].isna()] if "law_p" in trials else trials
    return others if len(others) else trials


def deviation_against_k(ratio: str, by: str = "n", **options: Any) -> Panel:
    """The panel that all bounds on distortion share."""
    curve = Curve(
        "dimension",
        "deviation",
        by=by,
        bounds={"proven_deviation": "proven for 90% of draws"},
        xlabel="k",
        ylabel=f"worst |{ratio} − 1|",
        logx=True,
        logy=True,
        **options,
    )

    def draw(axes: Any, trials: pd.DataFrame) -> None:
        # Cells that sweep k make the curve. Others differ in their data, and would only bend it.
        swept = without_law_cells(trials[trials["k"].notna()] if "k" in trials else trials)
        swept = swept[swept["n"] > 2] if "n" in swept else swept
        curve(axes, swept if len(swept) else trials)

    return draw
