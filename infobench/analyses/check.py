"""The measurements behind the question whether the theory applies to a table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import infobench as ib
from infobench.analyses import Progress
from infobench.analyses.depth import Depths, measure_depths
from infobench.analyses.dimension import Dimension, measure_dimension
from infobench.analyses.reduction import Reduction
from infobench.analyses.samples import Samples, subset
from infobench.divergences.record import Divergence
from infobench.kernels.arguments import number_between
from infobench.measures.similarity import MuSimilarity
from infobench.projections.cap import inside_cap
from infobench.rows.inputs import is_sparse
from infobench.tables.table import Table

# The lecture's three, for a check that names none.
USUAL = ("kl", "js", "sqhellinger")
_VACUOUS = 10  # times the worst ratio


@dataclass(frozen=True)
class Triangles:
    """One divergence on the scanned samples. `triple` holds their labels."""

    divergence: Divergence
    infinite_pairs: int
    pairs: int
    similarity: MuSimilarity
    triple: tuple[Any, ...]

    @property
    def is_vacuous(self) -> bool:
        """Whether μ's bound on the triangle ratio is too far above the truth to be of use."""
        mu = self.similarity.coordinate_mu
        return mu is not None and (
            math.isinf(mu) or 2 * mu > _VACUOUS * max(self.similarity.triangle_ratio, 1)
        )


@dataclass(frozen=True)
class Cap:
    """Angles between √p and the centre, in radians."""

    inside: int
    angles: np.ndarray
    radius: float


@dataclass(frozen=True)
class Checked:
    table: Table
    zero_shares: np.ndarray
    scanned: int
    triangles: list[Triangles]
    depths: Depths | None
    cap: Cap | None
    eps: float
    dimensions: list[Dimension]


def check(
    samples: Samples, divergences: Sequence[Divergence], sample: int, eps: float, progress: Progress
) -> Checked:
    """Pairs and triples are those of at most `sample` rows. μ and the cap cover all."""
    table, seed = samples.table, samples.preparation.seed
    n, d = table.values.shape
    number_between(eps, "--eps", 0, 1)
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
    dimensions = [measure_dimension(table, r, eps, seed, progress) for r in reductions]
    # An infinite divergence has no floor to compare, so a finite one stands beside it.
    infinite = all(found.infinite_pairs for found in triangles)
    progress("Measuring the noise", 0, None)
    return Checked(
        table,
        zero_shares=1 - (table.values != 0).sum(axis=1) / d,
        scanned=scanned.shape[0],
        triangles=triangles,
        depths=measure_depths(samples, [*divergences, *[ib.js] * infinite], seed),
        cap=_cap(table.values) if on_simplex else None,
        eps=eps,
        dimensions=[found for found in dimensions if found],
    )


def _cap(rows: Any) -> Cap:
    d = rows.shape[1]
    cosines = (rows.sqrt() if is_sparse(rows) else np.sqrt(rows)).sum(axis=1) / math.sqrt(d)
    return Cap(int(inside_cap(rows).sum()), np.arccos(cosines.clip(max=1)), math.asin(d**-0.5))
