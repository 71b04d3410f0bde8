"""Products of sparse features: the common columns as a dense matrix, the others by column.

A column that a share f of the rows fill is met by f² of the pairs. Past some f, a blocked product
over all pairs costs less than visiting those one by one. Such columns are the **head**.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from infobench.kernels.compile import kernel
from infobench.kernels.lanes import Lanes, fma
from infobench.kernels.routines import inlined

# Several features of an entry lie side by side in so many bytes, and are multiplied at once.
VECTOR_BYTES = 32


class Tail(NamedTuple):
    """Row i has the features[bounds[i]:bounds[i + 1]], at these columns."""

    bounds: np.ndarray
    columns: np.ndarray
    features: np.ndarray


class Postings(NamedTuple):
    """A `Tail` by column. The column in slot s of the hash table has starts[s]:starts[s + 1]."""

    table: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    features: np.ndarray


@kernel
def _slot(table: np.ndarray, column: int) -> Any:
    """Where the column is, or would go. A table as large as the rows' width has no collisions."""
    mask, key = np.uint64(len(table) - 1), np.uint64(column)
    slot = (key ^ ((key & ~mask) * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(32))) & mask
    slot = slot * np.uint64(0x9E3779B1) & mask
    while table[slot] != column and table[slot] >= 0:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def invert(
    bounds: np.ndarray, columns: np.ndarray, features: np.ndarray, width: int
) -> tuple[np.ndarray, ...]:
    """The `Postings` of a `Tail` of fewer than 2¹⁶ rows."""
    size = 2
    while size < min(width, 2 * len(columns)):
        size *= 2
    table, starts = np.full(size, -1, np.intp), np.zeros(size + 2, np.intp)
    for column in columns:
        slot = np.intp(_slot(table, column))
        table[slot] = column
        starts[slot + 2] += 1
    for later in range(2, size + 2):
        starts[later] += starts[later - 1]
    rows, listed = np.empty(len(columns), np.uint16), np.empty_like(features)
    for row in range(len(bounds) - 1):
        for at in range(np.uintp(bounds[row]), np.uintp(bounds[row + 1])):
            slot = np.intp(_slot(table, columns[at])) + 1
            place, starts[slot] = np.uintp(starts[slot]), starts[slot] + 1
            rows[place] = row
            for feature in range(features.shape[1]):
                listed[place, feature] = features[at, feature]
    return table, starts, rows, listed


@inlined()
def _multiply_add(builder: ir.IRBuilder, *arguments: Any) -> None:
    """sums[j] += x[a]·y[b], for matrices whose rows are vectors."""
    arrays, places = arguments[::2], arguments[1::2]
    count = VECTOR_BYTES // (4 if arrays[0].data.type.pointee == ir.FloatType() else 8)
    starts = [builder.mul(place, place.type(count)) for place in places]
    total, x, y = (
        Lanes.load(builder, array.data, start, count)
        for array, start in zip(arrays, starts, strict=True)
    )
    fma(x, y, total).store(arrays[0].data, starts[0])


@kernel
def add_tails(tail: tuple[np.ndarray, ...], postings: tuple[np.ndarray, ...], totals: Any) -> None:
    """Add to each pair's total the products in the columns that both its tails have."""
    (bounds, columns, x), (table, starts, rows, y) = tail, postings
    lanes = x.shape[1]
    sums, singles = np.zeros((totals.shape[1], lanes), x.dtype), y.reshape(-1)
    longest = 0
    for i in range(len(bounds) - 1):
        longest = max(longest, bounds[i + 1] - bounds[i])
    stretches = np.empty((longest, 2), np.uintp)
    for i in range(len(bounds) - 1):
        first, count, line = bounds[i], bounds[i + 1] - bounds[i], totals[i]
        # All look-ups come first, so that their misses in the cache overlap.
        for k in range(count):
            slot = _slot(table, columns[np.uintp(first + k)])
            stretches[k, 0], stretches[k, 1] = starts[slot], starts[slot + np.uint64(1)]
        for k in range(count):
            if lanes == 1:
                own = x[np.uintp(first + k), 0]
                for at in range(stretches[k, 0], stretches[k, 1]):
                    line[rows[at]] += own * singles[at]
            else:
                for at in range(stretches[k, 0], stretches[k, 1]):
                    _multiply_add(sums, rows[at], x, first + k, y, at)
        for j in range(len(sums) if lanes > 1 else 0):
            total = 0.0
            for lane in range(lanes):
                total, sums[j, lane] = total + sums[j, lane], 0
            line[j] += total
