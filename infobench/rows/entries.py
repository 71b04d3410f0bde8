"""Dense and sparse rows in one layout, so that one kernel serves both."""

from typing import Any, NamedTuple

import numpy as np

from infobench.kernels.compile import kernel, readonly
from infobench.kernels.threads import run_tasks, shares, spans
from infobench.rows.inputs import Rows, as_dense, is_implicit, is_smoothed, is_sparse, row_spans

_ENTRIES_PER_TASK = 1 << 18
_SAMPLED_ROWS = 256
_NO_COLUMNS = np.empty(0, np.uint32)


class Entries(NamedTuple):
    """Row i is values[bounds[i]:bounds[i + 1]], at these columns; dense rows list none."""

    values: np.ndarray
    bounds: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, rows: Rows) -> Entries:
        if is_sparse(rows):
            columns = np.ascontiguousarray(rows.indices).view(f"u{rows.indices.itemsize}")
            parts = np.ascontiguousarray(rows.data), rows.indptr.astype(np.intp), columns
        else:
            parts = (
                rows.reshape(-1),
                np.arange(0, rows.size + 1, max(rows.shape[1], 1)),
                _NO_COLUMNS,
            )
        return cls(*map(readonly, parts))

    @property
    def size(self) -> int:
        return self.values.size

    def tasks(self, size: int) -> list[slice]:
        """Spans of rows that hold about `size` entries each."""
        return row_spans(self.bounds, size)


def take(rows: Rows, chosen: np.ndarray | slice) -> Rows:
    """Some of the rows, as `Rows`."""
    if is_implicit(rows):
        return rows[chosen]
    if isinstance(chosen, slice) or len(chosen) * rows.size <= _ENTRIES_PER_TASK * rows.shape[0]:
        return rows[chosen] if is_sparse(rows) else readonly(rows[chosen])
    if not is_sparse(rows):
        taken = np.empty((len(chosen), rows.shape[1]), rows.dtype)
        tasks = spans(len(chosen), _ENTRIES_PER_TASK // rows.shape[1])
        run_tasks(lambda s: rows.take(chosen[s], 0, taken[s], "clip"), tasks)
        return readonly(taken)
    starts = rows.indptr[chosen]
    bounds = np.append(0, np.cumsum(rows.indptr[chosen + 1] - starts))
    bounds = bounds.astype(rows.indptr.dtype if bounds[-1] < 2**31 else np.int64)
    parts = [np.empty(bounds[-1], x.dtype) for x in (rows.data, rows.indices)]

    def gather(span: slice) -> None:
        for source, target in zip((rows.data, rows.indices), parts, strict=True):
            _gather(readonly(source), starts[span], bounds[span.start :], target)

    run_tasks(gather, row_spans(bounds, _ENTRIES_PER_TASK))
    return type(rows)((*parts, bounds), (len(chosen), rows.shape[1]))


@kernel
def _gather(source: np.ndarray, starts: np.ndarray, bounds: np.ndarray, target: np.ndarray) -> None:
    """Copy the stretch from each of the `starts` to between two of the `bounds`."""
    for row in range(len(starts)):
        for k in range(bounds[row + 1] - bounds[row]):
            target[np.uintp(bounds[row] + k)] = source[np.uintp(starts[row] + k)]


def float64_copy(rows: Rows) -> Rows:
    """The rows, in memory of their own."""
    if is_implicit(rows):
        return rows.copy().astype(np.float64)
    if is_sparse(rows):
        parts = _copy(rows.data, np.float64), _copy(rows.indices, rows.indices.dtype)
        return type(rows)((*parts, rows.indptr.copy()), rows.shape)
    return readonly(_copy(rows.reshape(-1), np.float64).reshape(rows.shape))


def _copy(entries: np.ndarray, dtype: Any) -> np.ndarray:
    copy = np.empty(len(entries), dtype)
    run_tasks(lambda s: np.copyto(copy[s], entries[s]), shares(len(copy), _ENTRIES_PER_TASK))
    return copy


def column_shares(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The columns that a sample of sparse rows fills, and the share of the rows that fill each.

    A share's square is an unbiased estimate for pairs of different rows.
    """
    sample = rows[:: rows.shape[0] // _SAMPLED_ROWS + 1]
    (columns, filled), count = np.unique(sample.indices, return_counts=True), sample.shape[0]
    return columns.astype(np.intp), np.sqrt(filled * (filled - 1) / max(count * (count - 1), 1))


@np.errstate(over="ignore", invalid="ignore")
def column_means(rows: Rows) -> np.ndarray:
    """In float64."""
    (count, width), size = rows.shape, max(rows.size, 1)
    if is_smoothed(rows):
        return rows.sum(axis=0) / count

    def sums(span: slice) -> np.ndarray:
        if not is_sparse(rows):
            return np.einsum("ij->j", as_dense(rows[span]), dtype=np.float64)
        stored = slice(rows.indptr[span.start], rows.indptr[span.stop])
        return np.bincount(rows.indices[stored], rows.data[stored], width)

    # Each task's sums are a row, so it takes the entries of many.
    step = max(_ENTRIES_PER_TASK, 32 * width) * count // size
    return sum(run_tasks(sums, spans(count, step))) / count
