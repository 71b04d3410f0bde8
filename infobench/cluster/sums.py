"""The sums of rows, or of a feature of their entries, by cluster."""

import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from infobench.kernels.compile import kernel, readonly
from infobench.kernels.pointwise import BATCH, PADDING, Pointwise, evaluate
from infobench.kernels.routines import inlined, prefetch
from infobench.kernels.threads import run_tasks, shares, spans
from infobench.rows.entries import Entries
from infobench.rows.implicit import ImplicitRows
from infobench.rows.inputs import as_dense
from infobench.rows.smoothed import Smoothed

_ENTRIES_PER_TASK, _ENTRIES_PER_ROUND = 1 << 15, 1 << 25
_MOST_BLOCKS = 32
# A running sum that has fallen this far below its peak has lost too many digits.
_CANCELLED = 2.0**-8


def group_sums(
    entries: Entries | ImplicitRows,
    weights: np.ndarray,
    labels: np.ndarray,
    shape: tuple[int, int],
    features: Sequence[Pointwise | None] = (None,),
    references: np.ndarray | None = None,
    chosen: np.ndarray | None = None,
) -> np.ndarray:
    """By feature and label, Σ weight·feature(entry, reference) over chosen rows' stored entries.

    `references` has one row, or one for each label. Many rows are summed in blocks, cut by
    their number alone. A block's sums run in the rows' order, so threads can share its labels.
    """
    chosen = np.arange(len(labels)) if chosen is None else chosen
    if isinstance(entries, Smoothed) and not any(features):
        return _smoothed_sums(entries[chosen], weights[chosen], labels[chosen], shape)
    length = max(entries.size // len(labels), 1)
    references = np.zeros((1, shape[1])) if references is None else references
    handles = np.array([feature.handle if feature else 0 for feature in features])
    least = _ENTRIES_PER_TASK // (1 + 2 * sum(map(bool, features)))

    per_round = _ENTRIES_PER_ROUND // (32 if isinstance(entries, ImplicitRows) else 1)

    def of_block(span: slice) -> np.ndarray:
        sums = np.zeros((len(features), *shape))
        for own in (chosen[s] for s in spans(span.stop, per_round // length, span.start)):
            if isinstance(entries, ImplicitRows):
                stored, part = Entries.of(as_dense(entries[own])), own
                own = np.arange(len(part))
            else:
                stored, part = entries, slice(None)  # type: ignore[assignment]
            given = *stored, *map(readonly, (weights[part], labels[part], references)), handles
            tasks = shares(shape[0], shape[0] * least / (len(own) * length))
            run_tasks(lambda s: _add(given, own, s.start, s.stop, sums), tasks)  # noqa: B023
        return sums

    blocks = min(len(chosen) * length // max(4 * least, 32 * shape[0] * shape[1]), _MOST_BLOCKS)
    if blocks < 2:
        return of_block(slice(0, len(chosen)))
    step = -(-len(chosen) // (1 << blocks.bit_length() - 1))  # a power of two suits most machines
    with np.errstate(over="ignore", invalid="ignore"):
        return reduce(operator.iadd, run_tasks(of_block, spans(len(chosen), step)))


def _smoothed_sums(
    rows: Smoothed, weights: np.ndarray, labels: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """The sums of the sparse parts, and of the backgrounds."""
    sums = np.zeros((1, *shape))
    if len(labels):
        sums += group_sums(Entries.of(rows.excess()), weights, labels, shape)
    levels = np.bincount(labels, weights * rows.levels, shape[0])
    return sums + levels[:, None] * (1 if rows.background is None else rows.background)


@inlined()
def _prefetch(builder: ir.IRBuilder, array: Any, index: Any) -> None:
    prefetch(builder, builder.gep(array.data, [index]))


@kernel
def _add(given: tuple[Any, ...], chosen: np.ndarray, low: int, high: int, sums: np.ndarray) -> None:
    """Add to `sums` those of the chosen rows whose labels are from `low` to below `high`."""
    values, bounds, columns, weights, labels, references, features = given
    x, c, mapped = np.empty(BATCH), np.empty(BATCH), np.empty(BATCH + PADDING)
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
            for k in range(size if features[0] else 0):
                column = columns[np.uintp(start + k)] if columns.size else np.uintp(first + k)
                c[k] = references[own, column]
            for f in range(len(features)):
                if features[f]:
                    evaluate(features[f], x, c, mapped, size)
                y = mapped if features[f] else x
                for k in range(size if columns.size else 0):
                    sums[f, label, columns[np.uintp(start + k)]] += weight * y[k]
                for k in range(0 if columns.size else size):
                    sums[f, label, np.uintp(first + k)] += weight * y[k]


class Change(NamedTuple):
    """New labels: which rows have moved, the labels that all had, and each cluster's weight."""

    labels: np.ndarray
    moved: np.ndarray
    before: np.ndarray
    totals: np.ndarray

    @classmethod
    def to(cls, labels: np.ndarray, before: np.ndarray, weights: np.ndarray, count: int) -> Change:
        def tally(span: slice) -> tuple[np.ndarray, np.ndarray]:
            return _tally(*map(readonly, (labels, before, weights)), count, span.start, span.stop)

        step = max(len(labels) // 8 + 1, 1 << 15, 32 * count)
        moved, totals = zip(*run_tasks(tally, spans(len(labels), step)), strict=True)
        return cls(labels, np.concatenate(moved), before, np.sum(totals, axis=0)[:, None])


@kernel
def _tally(
    labels: np.ndarray, before: np.ndarray, weights: np.ndarray, count: int, start: int, stop: int
) -> tuple[np.ndarray, np.ndarray]:
    """Which of these rows have moved, and their weight in each cluster."""
    moved, size, totals = np.empty(stop - start, np.intp), np.uintp(0), np.zeros(count)
    for row in range(np.uintp(start), np.uintp(stop)):
        moved[size] = row
        size += np.uintp(labels[row] != before[row])
        totals[np.uintp(labels[row])] += weights[row]
    return moved[:size], totals


class RunningSums:
    """`group_sums` for labels that change little between calls: only rows that moved are read."""

    def __init__(
        self,
        entries: Entries | ImplicitRows,
        weights: np.ndarray,
        shape: tuple[int, int],
        feature: Pointwise | None = None,
        references: np.ndarray | None = None,
    ) -> None:
        self._add = partial(
            group_sums, entries, weights, shape=shape, features=[feature], references=references
        )
        self._sums = self._peaks = np.empty(0)
        # Sparse sums return to zero all the time, which only a fresh sum gets exactly.
        is_dense = isinstance(entries, ImplicitRows) or not entries.columns.size
        self._pays = is_dense and len(weights) > 32 * shape[0]

    def __call__(self, change: Change) -> np.ndarray:
        labels, moved, before, _ = change
        if not self._pays or 3 * len(moved) > len(labels):
            (self._sums,) = self._add(labels)
            self._peaks = np.abs(self._sums) if self._pays else self._peaks
            return self._sums
        add, sides = partial(self._add, chosen=moved), (labels, before)
        is_large = len(moved) * self._sums[0].size > _ENTRIES_PER_TASK
        gained, lost = np.concatenate(run_tasks(add, sides) if is_large else list(map(add, sides)))
        with np.errstate(all="ignore"):
            joined = self._sums + gained
            self._sums = joined - lost
        self._peaks = np.maximum(self._peaks, np.abs(joined))
        stale = ~(np.abs(self._sums) >= _CANCELLED * self._peaks).all(axis=1)
        if stale.any():
            self._sums[stale] = self._add(labels, chosen=np.flatnonzero(stale[labels]))[0, stale]
            self._peaks[stale] = np.abs(self._sums[stale])
        return self._sums
