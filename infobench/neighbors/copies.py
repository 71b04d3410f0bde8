"""Repeated rows. Each is searched once, and its copies then share one value and come by index."""

import math

import numpy as np

from infobench.kernels.compile import kernel
from infobench.rows.distinct import first_copies
from infobench.rows.entries import float64_copy, take
from infobench.rows.inputs import Rows
from infobench.search.heaps import NOBODY, offer, sort_heaps


class Distinct:
    """`rows` is a float64 copy of the distinct rows, in order."""

    def __init__(self, given: Rows) -> None:
        self.rows, (first, _, copies) = float64_copy(given), first_copies(given)
        self._group = None
        if copies:
            leads = first == np.arange(len(first))
            self._group, self.rows = (
                (np.cumsum(leads) - 1)[first],
                take(self.rows, leads.nonzero()[0]),
            )
            self._members = np.argsort(self._group, kind="stable")
            self._starts = np.concatenate([[0], np.cumsum(np.bincount(self._group))])

    def all_rows(self, dtype: np.dtype) -> Rows:
        rows = self.rows if self._group is None else take(self.rows, self._group)
        return rows.astype(dtype, copy=False)

    def with_copies(
        self, values: np.ndarray, groups: np.ndarray, k: int, limit: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The k nearest of all rows, from the k nearest of the distinct ones."""
        if self._group is not None:
            values, groups = _expand(values, groups, self._starts, self._members, k, limit)
        if limit == math.inf:
            _number_infinite(values, groups)
        return values, groups


@kernel
def _expand(
    found: np.ndarray,
    groups: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    k: int,
    limit: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Offer each group's members, at the group's value, to new heaps of k."""
    values, ids = np.empty((len(found), k)), np.empty((len(found), k), np.intp)
    for query in range(len(found)):
        for place in range(k):
            values[query, place], ids[query, place] = limit, NOBODY
        for place in range(found.shape[1]):
            value, group = found[query, place], groups[query, place]
            if group == NOBODY or value == math.inf or value > values[query, 0]:
                break
            for member in range(starts[group], min(starts[group + 1], starts[group] + k)):
                offer(values, ids, query, k, value, members[member])
    sort_heaps(values, ids)
    return values, ids


@kernel
def _number_infinite(values: np.ndarray, ids: np.ndarray) -> None:
    """Every finite row is listed, so the rows at infinity are the others; take the first."""
    k = values.shape[1]
    taken = np.empty(k, np.bool_)
    for query in range(len(values)):
        if values[query, k - 1] < math.inf:
            continue
        for row in range(k):
            taken[row] = False
        row = 0
        for place in range(k):
            if values[query, place] == math.inf:
                while taken[row]:
                    row += 1
                ids[query, place], row = row, row + 1
            elif ids[query, place] < k:
                taken[ids[query, place]] = True
