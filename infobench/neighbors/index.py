"""A searchable set of rows: any method, made complete with copies, ties and infinities."""

import math
from functools import partial
from typing import Any

import numpy as np

from infobench.divergences.maxima import FOR_MATRICES, limits
from infobench.divergences.record import Divergence
from infobench.kernels.compile import readonly
from infobench.kernels.memory import require_room
from infobench.kernels.progress import paced
from infobench.kernels.threads import spans
from infobench.neighbors.approximate import Approximate, Tuned
from infobench.neighbors.choice import Auto, build
from infobench.neighbors.copies import Distinct
from infobench.rows.entries import take
from infobench.rows.inputs import (
    Rows,
    as_dense,
    as_sparse,
    in_float64,
    is_logits,
    is_smoothed,
    is_sparse,
)
from infobench.search.brute import Brute
from infobench.search.found import Found
from infobench.search.heaps import NOBODY
from infobench.search.pairs import Pairs
from infobench.search.radius import within
from infobench.search.tiled import by_tiles

_FORMAT = 1
_ENTRIES_PER_BLOCK = 1 << 22
_ADVICE = "ask for fewer neighbours, or pass fewer queries at a time"


class Index:
    """Checked rows and queries go in; float64 values and row numbers come out."""

    def __init__(
        self,
        divergence: Divergence,
        rows: Rows,
        algorithm: str,
        k: int = 1,
        eps: float = 0.0,
        recall: float = 1.0,
        tuned: Tuned | None = None,
    ) -> None:
        if is_smoothed(rows) and algorithm not in ("auto", "brute"):
            rows = as_dense(rows)
        self.divergence, self.count, self.dtype = divergence, rows.shape[0], rows.dtype
        self.distinct = Distinct(rows)
        self._is_sparse = is_sparse(rows)
        self._dense_width = rows.shape[1] if type(rows) is np.ndarray else 0
        self._settings = algorithm, k, eps, recall
        self._method = build(algorithm, divergence, self.distinct.rows, k, eps)
        self.approximate = None
        if recall < 1 and isinstance(self._method, Auto | Brute):  # the others have no filter
            exact = self._method, divergence, self.distinct.rows
            self._method = self.approximate = Approximate(*exact, k, recall, tuned)

    def __reduce__(self) -> tuple[Any, ...]:
        # A method holds addresses of compiled code, so it is built again from the rows.
        rows = self.distinct.all_rows(self.dtype)
        tuned = self.approximate and self.approximate.tuned
        return _restored, (_FORMAT, self.divergence, rows, *self._settings, tuned)

    def search(self, queries: Rows, k: int, limit: float = math.inf, eps: float = 0.0) -> Found:
        """The k nearest rows within `limit`, for a block of queries. Nothing is left unsure."""
        rows, maximum = self.distinct.rows, self.divergence.maximum
        dtype = self.dtype if queries.dtype == self.dtype else np.float64
        highest, reach = limits(maximum, dtype, FOR_MATRICES)
        if highest <= limit < reach:  # the largest value is within it, however it is rounded
            limit = reach
        most = min(k, rows.shape[0])
        if is_logits(queries) or is_logits(rows):
            found = by_tiles(Pairs(self.divergence, in_float64(queries), rows), most, limit)
        elif is_smoothed(rows) or (is_smoothed(queries) and self._is_sparse):
            found = self._method.search(in_float64(queries), most, limit, eps)
        else:
            if not (type(queries) is type(rows) is np.ndarray and queries.dtype == np.float64):
                queries = (as_sparse if self._is_sparse else as_dense)(queries.astype(np.float64))
            if not self._is_sparse and queries.flags.writeable:
                queries = readonly(queries)
            found = self._method.search(queries, most, limit, eps)
        values, ids, work, unsure = found
        if np.count_nonzero(unsure):
            again = np.flatnonzero(unsure)
            redone = by_tiles(Pairs(self.divergence, take(queries, again), rows), most, limit)
            values[again], ids[again], work[again], unsure[again] = redone
        values, ids = self.distinct.with_copies(values, ids, k, limit)
        if maximum < math.inf and np.count_nonzero(values[:, -1] > highest):
            _cap(values, ids, highest, reach)
        return Found(values, ids, work, unsure)

    def nearest(self, queries: Rows, k: int, eps: float) -> tuple[np.ndarray, np.ndarray]:
        if queries.shape[0] <= self._block_size(k, queries):
            return self.search(queries, k, math.inf, eps)[:2]
        shape = queries.shape[0], k
        require_room((2, *shape), np.float64, _ADVICE)
        values, ids = np.empty(shape), np.empty(shape, np.intp)
        for block in paced(spans(shape[0], self._block_size(k, queries))):
            values[block], ids[block] = self.search(queries[block], k, math.inf, eps)[:2]
        return values, ids

    def work(self, queries: Rows, k: int, eps: float) -> np.ndarray:
        """The counts of `Found.work` for the searches that `nearest` makes."""
        blocks = spans(queries.shape[0], self._block_size(k, queries))
        return np.concatenate([self.search(queries[b], k, math.inf, eps).work for b in blocks])

    def within(self, queries: Rows, radius: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """How many rows each query has within the radius; all their values; all their numbers."""
        shape = queries.shape[0], self.count
        block_size = partial(self._block_size, queries=queries)
        return within(lambda i, k: self.search(take(queries, i), k, radius), shape, block_size)

    def _block_size(self, k: int, queries: Rows) -> int:
        return _ENTRIES_PER_BLOCK // (k + (0 if is_logits(queries) else self._dense_width))


def _cap(values: np.ndarray, ids: np.ndarray, highest: float, reach: float) -> None:
    """Lower what rounding has carried past the maximum. The ties that this makes go by index."""
    raised = (values > highest) & (values <= reach) & (ids != NOBODY)
    values[raised] = highest
    changed = np.flatnonzero(raised.any(axis=1))
    order = np.lexsort((ids[changed], values[changed]))
    ids[changed] = np.take_along_axis(ids[changed], order, axis=1)


def _restored(version: int, divergence: Divergence, rows: Rows, *settings: Any) -> Index:
    if version != _FORMAT:
        raise ValueError(f"this index was stored in format {version}, not {_FORMAT}; fit it again")
    return Index(divergence, rows, *settings)
