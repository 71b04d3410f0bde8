"""The centres of a table's lists, by k-means on a sample."""

import math

import numpy as np

from infobench.cluster.lloyd import lloyd
from infobench.cluster.problem import Problem
from infobench.divergences.bregman import generalized_kl, sqeuclidean
from infobench.divergences.record import Divergence
from infobench.kernels.compile import readonly
from infobench.rows.entries import column_means, take
from infobench.search.centres import NearestCentre
from infobench.search.lists import Cells

_ROWS_PER_CENTRE, _PASSES = 48, 8
# This share of the mean keeps every centre off the poles.
_SMOOTHING = 2.0**-10


def cells_of(divergence: Divergence, rows: np.ndarray, shuffled: np.ndarray) -> Cells | None:
    """Learnt from the first of the `shuffled` rows. None if k-means cannot tell them apart."""
    count, bregman = min(int(2 * math.sqrt(len(rows))), len(rows) // 64), _with_means(divergence)
    sample = take(rows, shuffled[: _ROWS_PER_CENTRE * count])
    with np.errstate(all="ignore"):
        sample = readonly(sample + _SMOOTHING * (column_means(rows) - sample))
    try:
        centres = lloyd(Problem.unweighted(bregman, sample), sample[:count], _PASSES, 0.0).centres
        labels = NearestCentre(bregman, rows).labels(centres)
    except ValueError:  # values overflow or underflow
        return None
    return Cells(centres, labels.clip(min=0).astype(np.int32))


def _with_means(divergence: Divergence) -> Divergence:
    """A related divergence whose centroid is the mean.

    Its cells hold more of a query's neighbours than those of `js` or `reverse:kl` themselves.
    """
    plain = divergence.square or divergence
    if plain.centroid == "mean":
        return plain.reversed if plain.swapped else plain
    return generalized_kl if divergence.domain.low >= 0 else sqeuclidean
