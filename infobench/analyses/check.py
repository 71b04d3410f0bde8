"""The measurements behind the question whether the theory applies to a table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import infobench as ib
from infobench.analyses import Progress
from infobench.analyses.reduction import Reduction
from infobench.analyses.samples import distinct, subset
from infobench.divergences.record import Divergence
from infobench.kernels.random import generator
from infobench.measures.similarity import MuSimilarity
from infobench.projections.cap import inside_cap
from infobench.rows.inputs import is_sparse
from infobench.tables.table import Table, counted

# The lecture's three, for a check that names none.
USUAL = ("kl", "js", "sqhellinger")
EPS, TRIALS = 0.3, 3
_DIMENSIONS = (4, 8, 16, 32, 64, 128, 192, 256, 384, 512, 1024)
_MOST_PROJECTED = 400


@dataclass(frozen=True)
class Triangles:
    """One divergence on the scanned samples. `triple` holds their labels."""

    divergence: Divergence
    infinite_pairs: int
    pairs: int
    similarity: MuSimilarity
    triple: tuple[Any, ...]


@dataclass(frozen=True)
class Cap:
    """Angles between √p and the centre, in radians."""

    inside: int
    angles: np.ndarray
    radius: float


@dataclass(frozen=True)
class Checked:
    """`trials` has a row for each divergence, k and trial, with its `error` and its `bound`."""

    table: Table
    zero_shares: np.ndarray
    scanned: int
    triangles: list[Triangles]
    cap: Cap | None
    projected: int
    trials: pd.DataFrame
    proven_dimensions: dict[str, int]


def check(
    table: Table, divergences: Sequence[Divergence], sample: int, seed: int, progress: Progress
) -> Checked:
    """Pairs and triples are those of at most `sample` rows. μ and the cap cover all."""
    n, d = table.values.shape
    if n < 3:
        raise ValueError(f"a check needs at least 3 samples, and the file has {n}")
    scanned = table.values[subset(table, sample, seed)]
    triangles = []
    for done, divergence in enumerate(divergences):
        progress(f"Scanning triples under {divergence.name}", done, len(divergences))
        infinite = int(np.isinf(ib.pairwise(scanned, divergence=divergence)).sum())
        found = ib.mu_similarity(table.values, divergence, sample=sample, random_state=seed)
        triple = tuple(table.rows[list(found.triple or ())]) if found.triangle_ratio > 0 else ()
        pairs = found.n_scanned * (found.n_scanned - 1)
        triangles.append(Triangles(divergence, infinite, pairs, found, triple))

    on_simplex = divergences[0].domain.is_simplex
    reductions = [found for found in map(Reduction.keeping, divergences) if found]
    # Where none has a projection, the nearest relative that has one stands in.
    reductions = reductions or [
        Reduction(ib.divergence("sqhellinger" if on_simplex else "sqeuclidean"))
    ]
    rows = distinct(table.values[subset(table, _MOST_PROJECTED, seed)])
    return Checked(
        table,
        zero_shares=1 - (table.values != 0).sum(axis=1) / d,
        scanned=scanned.shape[0],
        triangles=triangles,
        cap=_cap(table.values) if on_simplex else None,
        projected=rows.shape[0],
        trials=_distortions(rows, reductions, seed, progress),
        proven_dimensions={r.divergence.name: r.proven_dimension(n, EPS) for r in reductions},
    )


def _cap(rows: Any) -> Cap:
    d = rows.shape[1]
    cosines = (rows.sqrt() if is_sparse(rows) else np.sqrt(rows)).sum(axis=1) / math.sqrt(d)
    return Cap(int(inside_cap(rows).sum()), np.arccos(cosines.clip(max=1)), math.asin(d**-0.5))


def _distortions(
    rows: Any, reductions: Sequence[Reduction], seed: int, progress: Progress
) -> pd.DataFrame:
    n, rng, trials = rows.shape[0], generator(seed, "check"), []
    cells = [(r, k) for r in reductions for k in _DIMENSIONS for _ in range(TRIALS) if n > 1]
    for done, (reduction, k) in enumerate(cells):
        progress(f"Projecting to {counted(k, 'dimension')}", done, len(cells))
        fitted = reduction.projection(k, rng, EPS).fit(rows)
        low, high = reduction.ratios(fitted, rows)
        error, bound = max(1 - low, high - 1), reduction.proven_error(fitted, n)
        trials.append((reduction.divergence.name, k, error, bound))
    return pd.DataFrame(trials, columns=["divergence", "k", "error", "bound"])
