"""Exact values of chosen pairs, and the ranking of the candidates that a filter leaves."""

import math
from functools import cached_property

import numpy as np

from infobench.divergences.long_rows import LEAST_FOR_MATRICES, corrected_sums
from infobench.divergences.record import Divergence
from infobench.kernels.compile import kernel
from infobench.kernels.threads import run_tasks, spans
from infobench.rows.inputs import Rows, as_sparse, is_sparse
from infobench.search.heaps import offer_all, offer_bound
from infobench.search.lifting import Products
from infobench.tiles.tile import NEAR_TIE

_ENTRIES_PER_TASK = 1 << 16
# Ties are looked for among all pairs of a query's candidates, which more than these do not repay.
_MOST_COMPARED = 1024


class Pairs:
    """D(query‖row) for checked rows of one dtype. Sparse queries may meet dense rows."""

    def __init__(self, divergence: Divergence, queries: Rows, rows: Rows) -> None:
        self.divergence, self.queries, self.rows = divergence, queries, rows

    @property
    def _are_mixed(self) -> bool:
        return type(self.rows) is np.ndarray and is_sparse(self.queries)

    @cached_property
    def alike_rows(self) -> Rows:
        return as_sparse(self.rows) if self._are_mixed else self.rows

    @cached_property
    def from_zero(self) -> np.ndarray:
        """D(0‖row), for dense rows."""
        term, (count, width) = self.divergence.term, self.rows.shape
        assert term is not None

        @np.errstate(over="ignore", invalid="ignore")
        def of_rows(span: slice) -> np.ndarray:
            return term.reversed(self.rows[span]).sum(axis=1)

        return np.concatenate(run_tasks(of_rows, spans(count, _ENTRIES_PER_TASK // width)))

    def merged(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The values of the pairs (queries[i], rows[j]), rounded as D(p, q) rounds them."""
        return self.divergence.of_pairs(self.queries, self.alike_rows, i, j)

    @property
    def _skips_zeros(self) -> bool:
        return self._are_mixed and self.divergence.term is not None

    def __call__(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Those values by the quickest way, whose rounding may part equal ones."""
        if not self._skips_zeros or not len(i):
            return self.merged(i, j)
        term = self.divergence.term
        assert term is not None
        values, from_zero = np.empty(len(i)), self.from_zero

        def fill(span: slice) -> None:
            own, others = self.queries[i[span]], j[span]
            facing = self.rows[np.repeat(others, np.diff(own.indptr)), own.indices]
            values[span] = corrected_sums(term, own, facing, from_zero[others], LEAST_FOR_MATRICES)

        length = self.queries.nnz // self.queries.shape[0] + 1
        run_tasks(fill, spans(len(i), _ENTRIES_PER_TASK // length))
        if len(lost := np.flatnonzero(np.isnan(values))):
            values[lost] = self.merged(i[lost], j[lost])
        return values

    def rank(
        self,
        i: np.ndarray,
        j: np.ndarray,
        values: np.ndarray,
        ids: np.ndarray,
        products: Products | None = None,
        tolerance: float = 0.0,
    ) -> np.ndarray:
        """Offer pairs to their queries' heaps; returns the `i` of those that got a value.

        With `products`, most are ruled out in float64. One that is left keeps that value if it is
        within `tolerance` and ties with no other. Those, and sparse queries, need `i` sorted.
        """
        if products is None and not self._skips_zeros:
            found = self.merged(i, j)
        else:
            estimates = products(i, j) if products else (self(i, j), np.zeros(len(i)))
            i, j, found = _narrowed(i, j, *estimates, values, tolerance)
            if len(unsure := np.flatnonzero(np.isnan(found))):
                found[unsure] = self.merged(i[unsure], j[unsure])
        offer_all(values, ids, i, found, j)
        return i


@kernel
def _narrowed(
    i: np.ndarray,
    j: np.ndarray,
    values: np.ndarray,
    errors: np.ndarray,
    heaps: np.ndarray,
    tolerance: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs that k others do not surely beat, with NaN for each value that will not do."""
    k, kept, start = heaps.shape[1], 0, 0
    queries, rows, found = np.empty_like(i), np.empty_like(j), np.empty_like(values)
    uppers = np.empty((1, k))
    while start < len(i):
        stop, first = start, kept
        for place in range(k):
            uppers[0, place] = math.inf
        while stop < len(i) and i[stop] == i[start]:
            if values[stop] + errors[stop] < uppers[0, 0]:
                offer_bound(uppers, 0, values[stop] + errors[stop])
            stop += 1
        for pair in range(start, stop):
            if not values[pair] - errors[pair] > uppers[0, 0] * (1 + NEAR_TIE):
                queries[kept], rows[kept] = i[pair], j[pair]
                values[kept], errors[kept], kept = values[pair], errors[pair], kept + 1
        limit = heaps[i[start], 0]
        for pair in range(first, kept):
            value, reach = values[pair], errors[pair] + NEAR_TIE * values[pair]
            near = int(not abs(value - limit) > reach)  # it will count itself too
            will_do = errors[pair] < tolerance * value and kept - first <= _MOST_COMPARED
            for other in range(np.uintp(first), np.uintp(kept if will_do else first)):
                near += not abs(value - values[other]) > reach + errors[other]
            found[pair] = value if near == 1 and will_do else math.nan
        start = stop
    return queries[:kept], rows[:kept], found[:kept]
