"""Sparse rows against long ones, in time that grows with the sparse rows' entries alone.

A long row's terms against zero are summed once, and corrected where a sparse row has entries.
"""

import math

import numpy as np

from infobench.divergences.sums import TermSum
from infobench.kernels.pointwise import Pointwise
from infobench.rows.inputs import Rows, row_sums

# A sum this far below the long row's own may have lost too many digits: for a pair, and a matrix.
LEAST_FOR_PAIRS, LEAST_FOR_MATRICES = 0.05, 1e-4


@np.errstate(all="ignore")
def corrected_sums(
    term: Pointwise, rows: Rows, facing: np.ndarray, from_zero: np.ndarray, least_share: float
) -> np.ndarray:
    """Σ term(row, long row) for each row, or NaN where only a full merge is accurate.

    `facing` has the long rows' entries in the places of `rows.data`; `from_zero` is Σ term(0, ·).
    """
    sums = from_zero + row_sums(term(rows.data, facing) - term.reversed(facing), rows.indptr)
    return np.where((sums >= least_share * from_zero) & (from_zero < math.inf), sums, math.nan)


def against_one_row(total: TermSum, rows: Rows, single: Rows) -> np.ndarray:
    """The same for one long row that is sparse too, through the link if there is one."""
    places = np.searchsorted(single.indices, rows.indices).clip(max=single.nnz - 1)
    facing = np.where(single.indices[places] == rows.indices, single.data[places], 0.0)
    with np.errstate(all="ignore"):
        from_zero = total.term.reversed(single.data).sum()
    values = corrected_sums(total.term, rows, facing, from_zero, LEAST_FOR_PAIRS)
    if total.link is not None:
        weight = total.link.weight or 0.0
        own, other = row_sums(rows.data, rows.indptr), single.data.sum(dtype=np.float64)
        linked = total.link.function(values, weight * own + (1 - weight) * other)
        # With a large weight, the mass from the rows' own sums is too coarse.
        values = np.where(np.isnan(values) | (abs(weight) > 100), math.nan, linked)
    return values
