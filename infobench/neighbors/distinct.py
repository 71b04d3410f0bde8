"""Repeated rows. Each is searched once, and its copies then share one value and come by index."""

import math

import numpy as np

from infobench.divergences.inputs import Rows, is_sparse
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.threads import run_tasks, spans
from infobench.tiles.heaps import NOBODY, offer, sort_heaps

_ENTRIES_PER_TASK = 1 << 22


class Distinct:
    """`rows` is a float64 copy of the distinct rows, in order. Row i is `rows[group[i]]`."""

    def __init__(self, given: Rows) -> None:
        count = given.shape[0]
        rows = given.astype(np.float64)
        first = _first_copies(rows)
        leads = first == np.arange(count)
        self.group = (np.cumsum(leads) - 1)[first]
        self.has_copies = not leads.all()
        if self.has_copies:
            rows = rows[np.flatnonzero(leads)]
            self._members = np.argsort(self.group, kind="stable")
            self._starts = np.concatenate([[0], np.cumsum(np.bincount(self.group))])
        self.rows = rows if is_sparse(rows) else readonly(rows)

    def with_copies(
        self, values: np.ndarray, groups: np.ndarray, k: int, limit: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The k nearest of all rows, from the k nearest of the distinct ones."""
        if self.has_copies:
            values, groups = _expand(values, groups, self._starts, self._members, k, limit)
        if limit == math.inf:
            _number_infinite(values, groups)
        return values, groups


def _first_copies(rows: Rows) -> np.ndarray:
    """For each row, the first one that equals it."""
    count, width = rows.shape
    if is_sparse(rows):
        flat = rows.data, rows.indices.astype(np.intp), rows.indptr.astype(np.intp)
    else:
        flat = rows.ravel(), np.empty(0, np.intp), np.arange(count + 1) * width
    hashes, first = np.empty(count, np.uint64), np.arange(count)
    tasks = spans(count, _ENTRIES_PER_TASK * count // max(flat[0].size, 1))
    run_tasks(lambda span: _hash(*flat[:2], flat[2][span.start :], hashes[span]), tasks)
    ordered = np.sort(hashes)
    if (ordered[1:] == ordered[:-1]).any():
        _match(*flat, hashes, np.argsort(hashes, kind="stable"), first)
    return first


@kernel
def _hash(entries: np.ndarray, columns: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> None:
    odd, half = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
    for row in range(len(out)):
        total = np.uint64(0)
        for k in range(bounds[row], bounds[row + 1]):
            column = np.uint64(columns[k] if len(columns) else k - bounds[row])
            word = np.float64(entries[k] + 0.0).view(np.uint64) + column * odd  # −0 becomes 0
            word = (word ^ (word >> half)) * odd
            word = (word ^ (word >> half)) * odd
            total += word ^ (word >> half)
        out[row] = total


@kernel
def _match(
    entries: np.ndarray,
    columns: np.ndarray,
    bounds: np.ndarray,
    hashes: np.ndarray,
    order: np.ndarray,
    first: np.ndarray,
) -> None:
    run = 0
    for place in range(1, len(order)):
        row = order[place]
        if hashes[row] != hashes[order[run]]:
            run = place
        for earlier in range(run, place):
            a, b = bounds[row], bounds[order[earlier]]
            same = bounds[row + 1] - a == bounds[order[earlier] + 1] - b
            for k in range(bounds[row + 1] - a if same else 0):
                same &= entries[a + k] == entries[b + k]
                same &= len(columns) == 0 or columns[a + k] == columns[b + k]
            if same:
                first[row] = order[earlier]
                break


@kernel
def _expand(
    found: np.ndarray,
    groups: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    k: int,
    limit: float,
) -> tuple[np.ndarray, np.ndarray]:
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
