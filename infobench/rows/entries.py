"""Dense and sparse rows in one layout, so that one kernel serves both."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from infobench.kernels.compile import readonly
from infobench.kernels.threads import run_tasks, spans
from infobench.rows.inputs import Rows, is_sparse

_ENTRIES_PER_TASK = 1 << 18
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
            parts = rows.reshape(-1), np.arange(len(rows) + 1) * rows.shape[1], _NO_COLUMNS
        return cls(*map(readonly, parts))

    def tasks(self, size: int) -> list[slice]:
        """Spans of rows that hold about `size` entries each."""
        count = len(self.bounds) - 1
        marks = np.arange(0, self.values.size + count, max(size, 1))
        cuts = [*np.unique(np.searchsorted(self.bounds + np.arange(count + 1), marks)), count]
        return [slice(a, b) for a, b in pairwise(cuts) if a < b]


def take(rows: Rows, chosen: np.ndarray | slice) -> Rows:
    """Some of the rows, as `Rows`."""
    return rows[chosen] if is_sparse(rows) else readonly(rows[chosen])


@np.errstate(over="ignore", invalid="ignore")
def column_means(rows: Rows) -> np.ndarray:
    """In float64."""
    (count, width), size = rows.shape, max(rows.size, 1)

    def sums(span: slice) -> np.ndarray:
        if not is_sparse(rows):
            return np.einsum("ij->j", rows[span], dtype=np.float64)
        stored = slice(rows.indptr[span.start], rows.indptr[span.stop])
        return np.bincount(rows.indices[stored], rows.data[stored], width)

    # Each task's sums are a row, so it takes the entries of many.
    step = max(_ENTRIES_PER_TASK, 32 * width) * count // size
    return sum(run_tasks(sums, spans(count, step))) / count
