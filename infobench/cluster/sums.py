"""The sums of rows, or of a feature of their entries, by cluster."""

import operator
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from infobench.kernels.compile import kernel, readonly
from infobench.kernels.pointwise import BATCH, PADDING, Pointwise, evaluate
from infobench.kernels.routines import inlined
from infobench.kernels.threads import run_tasks, shares, spans
from infobench.rows.entries import Entries

_ENTRIES_PER_TASK, _ENTRIES_PER_ROUND = 1 << 17, 1 << 25
_MOST_BLOCKS = 32
# A running sum that has fallen this far below its peak has lost too many digits.
_CANCELLED = 2.0**-8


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

    `references` has one row, or one for each label. Many rows are summed in blocks, cut by
    their number alone. A block's sums run in the rows' order, so threads can share its labels.
    """
    chosen = np.arange(len(labels)) if chosen is None else chosen
    length = max(entries.values.size // len(labels), 1)
    references = np.zeros((1, shape[1])) if references is None else references
    given = (
        *entries,
        *map(readonly, (weights, labels, references)),
        feature.handle if feature else 0,
    )
    least = _ENTRIES_PER_TASK // (4 if feature else 1)

    def of_block(span: slice) -> np.ndarray:
        sums = np.zeros(shape)
        for own in (chosen[s] for s in spans(span.stop, _ENTRIES_PER_ROUND // length, span.start)):
            tasks = shares(shape[0], shape[0] * least / (len(own) * length))
            run_tasks(lambda s: _add(given, own, s.start, s.stop, sums), tasks)  # noqa: B023
        return sums

    blocks = min(len(chosen) * length // max(least, 32 * shape[0] * shape[1]), _MOST_BLOCKS)
    if blocks < 2:
        return of_block(slice(0, len(chosen)))
    step = -(-len(chosen) // (1 << blocks.bit_length() - 1))  # a power of two suits most machines
    with np.errstate(over="ignore", invalid="ignore"):
        return reduce(operator.iadd, run_tasks(of_block, spans(len(chosen), step)))


@inlined()
def _prefetch(builder: ir.IRBuilder, array: Any, index: Any) -> None:
    address = builder.bitcast(builder.gep(array.data, [index]), cgutils.voidptr_t)
    # For reading, into every level of the data cache.
    operands = [address, *map(ir.IntType(32), (0, 3, 1))]
    kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), operands)


@kernel
def _add(given: tuple[Any, ...], chosen: np.ndarray, low: int, high: int, sums: np.ndarray) -> None:
    """Add to `sums` those of the chosen rows whose labels are from `low` to below `high`."""
    values, bounds, columns, weights, labels, references, feature = given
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
