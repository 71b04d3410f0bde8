"""Rows and columns that only add up the others."""

import numpy as np

from infobench.rows.inputs import is_sparse
from infobench.tables import words
from infobench.tables.table import Table, is_numbered

_ROUNDING, _EXACT, _FIRST_ROWS = 0.02, 1e-9, 20


def find_total(table: Table, unnamed: bool) -> int | None:
    """A column that is the sum of the others: nearly, if it is called so and stands at an edge.

    With `unnamed`, any column counts that is the sum exactly.
    """
    values, d = table.values, len(table.columns)
    if d < 3 or is_sparse(values):
        return None
    named = [] if is_numbered(table.columns) else [d - 1, 0]
    for j in named:
        if words.names_total(table.columns[j]) and values[:, j].any():
            excess = np.abs(values.sum(axis=1) - 2 * values[:, j]).sum()
            if excess <= _ROUNDING * np.abs(values[:, j]).sum():  # shares are rounded
                return j
    if not unnamed or len(values) < 2:
        return None
    first = values[:_FIRST_ROWS]
    halves = _are_half(first, first.sum(axis=1)).all(axis=0) & first.any(axis=0)
    for j in np.flatnonzero(halves).tolist():
        sums = values.sum(axis=1)
        # A share may be a half, and one column may repeat the only other that is in use.
        if _are_half(values[:, [j]], sums).all() and not np.allclose(sums, 1):
            return j if np.count_nonzero(values.any(axis=0)) > 2 else None
    return None


def _are_half(values: np.ndarray, sums: np.ndarray) -> np.ndarray:
    return np.abs(2 * values - sums[:, None]) <= _EXACT * np.abs(sums[:, None]).clip(max=1e8)
