"""Many sparse rows against one long row, in time that grows with their entries alone."""

import math

import numpy as np

from infobench.divergences.inputs import Rows, row_sums
from infobench.divergences.sums import TermSum

# A total this far below the long row's own sum may have lost too many digits.
_LEAST_SHARE = 0.05


def against_one_row(total: TermSum, rows: Rows, single: Rows) -> np.ndarray:
    """link(Σ term(row, single)) for each row, or NaN where only a full merge is accurate.

    The long row's terms against zero are summed once, and corrected where a row has entries.
    """
    places = np.searchsorted(single.indices, rows.indices).clip(max=single.nnz - 1)
    shared = single.indices[places] == rows.indices
    alone = total.term.reversed(single.data)
    with np.errstate(all="ignore"):
        terms = total.term(rows.data, np.where(shared, single.data[places], 0.0))
        whole = alone.sum()
        values = whole + row_sums(terms - np.where(shared, alone[places], 0.0), rows.indptr)
        values[~((values >= _LEAST_SHARE * whole) & (whole < math.inf))] = math.nan
    if total.link is not None:
        weight = total.link.weight or 0.0
        own, other = row_sums(rows.data, rows.indptr), single.data.sum(dtype=np.float64)
        linked = total.link.function(values, weight * own + (1 - weight) * other)
        # With a large weight, the mass from the rows' own sums is too coarse.
        values = np.where(np.isnan(values) | (abs(weight) > 100), math.nan, linked)
    return values
