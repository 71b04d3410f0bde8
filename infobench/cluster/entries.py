"""Dense and sparse rows in one layout, their distinct rows, and their sums by cluster."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from infobench.divergences.inputs import Rows, is_sparse
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.pointwise import BATCH, PADDING, Pointwise, evaluate
from infobench.kernels.threads import run_tasks, spans, thread_count

_ENTRIES_PER_TASK, _ENTRIES_PER_ROUND = 1 << 17, 1 << 25
# A running sum that has fallen this far below its peak has lost too many digits.
_CANCELLED = 2.0**-8


class Entries(NamedTuple):
    """Row i is values[bounds[i]:bounds[i + 1]], at these columns; dense rows list none."""

    values: np.ndarray
    bounds: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, rows: Rows) -> Entries:
        if is_sparse(rows):
            parts = rows.data, rows.indptr, rows.indices
        else:
            parts = rows.reshape(-1), np.arange(len(rows) + 1) * rows.shape[1], np.empty(0)
        types = rows.dtype, np.intp, np.uint32
        return cls(*map(readonly, map(np.ascontiguousarray, parts, types, strict=True)))

    def tasks(self, size: int = _ENTRIES_PER_TASK) -> list[slice]:
        """Spans of rows that hold about `size` entries each."""
        count = len(self.bounds) - 1
        marks = np.arange(0, self.values.size + count, max(size, 1))
        cuts = [*np.unique(np.searchsorted(self.bounds + np.arange(count + 1), marks)), count]
        return [slice(a, b) for a, b in pairwise(cuts) if a < b]


def take(rows: Rows, chosen: np.ndarray | slice) -> Rows:
    """Some of the rows, as `Rows`."""
    return rows[chosen] if is_sparse(rows) else readonly(rows[chosen])


def distinct_rows(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """One index for each distinct row, and each row's place among those.

    Their order is scrambled, and depends on the rows' values alone: not on where they stand, nor
    on whether they are sparse.
    """
    entries = Entries.of(rows)
    keys, salt = np.empty(rows.shape[0], np.uint64), 0
    while True:
        run_tasks(lambda s: _hash(*entries, s.start, salt, keys[s]), entries.tasks(1 << 20))  # noqa: B023
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        if len(firsts) == len(keys) or _all_equal(*entries, firsts[places]):
            return firsts, places
        salt += 1


def count_distinct(rows: Rows, enough: int) -> int:
    """How many distinct rows there are, or at least `enough`."""
    count = len(distinct_rows(take(rows, slice(4 * enough)))[0])
    return count if count >= enough else len(distinct_rows(rows)[0])


@kernel
def _hash(
    values: np.ndarray,
    bounds: np.ndarray,
    columns: np.ndarray,
    first: int,
    salt: int,
    keys: np.ndarray,
) -> None:
    for row in range(len(keys)):
        key, start = np.uint64(0), bounds[first + row]
        for at in range(start, bounds[first + row + 1]):
            value = np.float64(values[np.uintp(at)])
            column = np.intp(columns[np.uintp(at)]) if columns.size else at - start
            word = np.float64(value).view(np.uint64)
            for _ in range(2):
                word = (word ^ (word >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
                word += np.uint64(column + (salt << 32))
            word = (word ^ (word >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
            key += word ^ (word >> np.uint64(32)) if value != 0 else np.uint64(0)
        keys[row] = key


@kernel
def _all_equal(
    values: np.ndarray, bounds: np.ndarray, columns: np.ndarray, others: np.ndarray
) -> bool:
    for row in range(len(others)):
        a, b = bounds[row], bounds[others[row]]
        length = bounds[row + 1] - a
        if length != bounds[others[row] + 1] - b:
            return False
        for k in range(length if a != b else 0):
            if values[a + k] != values[b + k] or (
                columns.size and columns[a + k] != columns[b + k]
            ):
                return False
    return True


def group_sums(
    entries: Entries,
    weights: np.ndarray,
    labels: np.ndarray,
    shape: tuple[int, int],
    feature: Pointwise | None = None,
    references: np.ndarray | None = None,
    chosen: np.ndarray | None = None,
) -> np.ndarray:
    """For each label, Σ weight·feature(entry, reference) over the chosen rows' stored entries.

    `references` has one row, or one for each label. Each sum runs in the rows' order, so the way
    in which labels are shared among threads changes nothing.
    """
    sums = np.zeros(shape)
    chosen = np.arange(len(labels)) if chosen is None else chosen
    length = max(entries.values.size // len(labels), 1)
    references = np.zeros((1, shape[1])) if references is None else references
    settled = readonly(weights), readonly(labels), readonly(references)
    handle = feature.handle if feature else 0
    for part in (chosen[span] for span in spans(len(chosen), _ENTRIES_PER_ROUND // length)):
        shares = min(thread_count(), len(part) * length // _ENTRIES_PER_TASK + 1)
        run_tasks(
            lambda s: _add(*entries, *settled, handle, part, s.start, s.stop, sums),  # noqa: B023
            spans(shape[0], -(-shape[0] // shares)),
        )
    return sums


@intrinsic
def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        # For reading, into every level of the data cache.
        operands = [address, *map(ir.IntType(32), (0, 3, 1))]
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), operands
        )
        return context.get_dummy_value()

    return types.void(array, types.intp), emit


@kernel
def _add(
    values: np.ndarray,
    bounds: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    references: np.ndarray,
    feature: int,
    chosen: np.ndarray,
    low: int,
    high: int,
    sums: np.ndarray,
) -> None:
    x, c = np.empty(BATCH + PADDING), np.empty(BATCH)
    mine, count = np.empty(len(chosen), np.intp), 0
    for row in chosen:
        mine[count] = row
        count += (low <= labels[row]) & (labels[row] < high)
    for place in range(count):
        row, later = mine[place], mine[min(place + 3, count - 1)]
        # The rows are scattered, so the processor cannot foresee which comes next.
        for at in range(bounds[later], min(bounds[later + 1], bounds[later] + 128), 8):
            _prefetch(values, at)
        label, weight = labels[row], weights[row]
        own = min(label, len(references) - 1)
        for start in range(bounds[row], bounds[row + 1], BATCH):
            size, first = min(BATCH, bounds[row + 1] - start), start - bounds[row]
            for k in range(size):
                x[k] = values[np.uintp(start + k)]
            if feature:
                for k in range(size):
                    column = columns[np.uintp(start + k)] if columns.size else np.uintp(first + k)
                    c[k] = references[own, column]
                evaluate(feature, x, c, x, size)
            if columns.size:
                for k in range(size):
                    sums[label, columns[np.uintp(start + k)]] += weight * x[k]
            else:
                for k in range(size):
                    sums[label, np.uintp(first + k)] += weight * x[k]


class RunningSums:
    """`group_sums` for labels that change little between calls: only rows that moved are read."""

    def __init__(
        self,
        entries: Entries,
        weights: np.ndarray,
        shape: tuple[int, int],
        feature: Pointwise | None = None,
        references: np.ndarray | None = None,
    ) -> None:
        self._add = partial(
            group_sums, entries, weights, shape=shape, feature=feature, references=references
        )
        self._labels = np.full(len(weights), -1)
        self._sums = self._peaks = np.empty(0)
        # Sparse sums return to zero all the time, which only a fresh sum gets exactly.
        self._pays = entries.columns.size == 0 and len(weights) > 32 * shape[0]

    def __call__(self, labels: np.ndarray) -> np.ndarray:
        moved = np.flatnonzero(labels != self._labels)
        if not self._pays or 3 * len(moved) > len(labels):
            self._sums = self._add(labels)
            self._peaks = np.abs(self._sums) if self._pays else self._peaks
        else:
            with np.errstate(all="ignore"):
                joined = self._sums + self._add(labels, chosen=moved)
                self._sums = joined - self._add(self._labels, chosen=moved)
            self._peaks = np.maximum(self._peaks, np.abs(joined))
            stale = ~(np.abs(self._sums) >= _CANCELLED * self._peaks).all(axis=1)
            if stale.any():
                self._sums[stale] = self._add(labels, chosen=np.flatnonzero(stale[labels]))[stale]
                self._peaks[stale] = np.abs(self._sums[stale])
        self._labels[moved] = labels[moved]
        return self._sums
