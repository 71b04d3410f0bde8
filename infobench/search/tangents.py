"""Search where values are dear, and each comes with a tangent: a lower bound on all others.

A tangent is two vectors with D(p‖q) ≥ f·p + g·q for all distributions. A query takes the rows
with the least bounds, a few at a time, and their tangents raise the bounds of the rest. It is done
when every bound is above its k-th value. Tangents between some of the rows give the first bounds.
A row that is taken is still not solved if the record's `exceeds` shows it to be too far.
"""

import numpy as np

from infobench.divergences.record import Divergence
from infobench.kernels.compile import kernel
from infobench.kernels.products import PackedMatrix
from infobench.kernels.threads import run_tasks, spans
from infobench.rows.entries import take
from infobench.rows.inputs import Rows, as_dense, is_sparse
from infobench.search.found import Found
from infobench.search.heaps import offer_all, sort_heaps

# Tangents that are kept for all queries, at most; and those that a query adds in a round.
_KEPT, _ADDED = 64, 16
# Entries of rows that are gathered at once: to be solved, and for a product within the cache.
_GATHERED, _CACHED = 1 << 18, 1 << 15


class Tangents:
    """Over float64 rows on the simplex, dense or sparse. Always exact, whatever `eps` allows."""

    def __init__(self, divergence: Divergence, rows: Rows) -> None:
        self._divergence, self._rows, n = divergence, rows, rows.shape[0]
        self._sums = rows.sum(axis=1)
        pairs = np.random.default_rng(0).integers(n, size=(2, min(n // 32, _KEPT)))
        _, self._f, g = self._solved(*(as_dense(take(rows, side)) for side in pairs))
        self._products = self._times(np.arange(n), g)

    def search(self, queries: Rows, k: int, limit: float, eps: float) -> Found:
        found = Found.empty(queries.shape[0], k, limit)
        found.work[:, 0] = self._rows.shape[0]

        def answer(span: slice) -> None:
            self._answer(take(queries, span), Found(*found.part(span)))

        run_tasks(answer, spans(queries.shape[0], 1))
        sort_heaps(found.values, found.ids)
        return found

    def _answer(self, query: Rows, found: Found) -> None:
        p, n, k = as_dense(query), self._rows.shape[0], found.values.shape[1]
        shares, left, bounds, taken = p[0] / p.sum(), np.arange(n), np.zeros(n), 0
        products, offsets = self._products, self._f @ shares
        while count := _raise(bounds, left, products, offsets, found.values[0, 0]):
            # Rounds grow, so that they stay few where the bounds rule out little.
            size = min(max(_ADDED, k - taken, taken), count)
            places = np.argpartition(bounds[:count], size - 1)[:size]
            chosen, bounds[places] = left[places[np.argsort(bounds[places])]], np.nan
            first, *others = spans(size, _GATHERED // p.size)
            f, g = self._offer(p, chosen[first], found)
            for block in others:
                self._offer(p, chosen[block], found)
            taken, still = taken + size, bounds[:count] <= found.values[0, 0]
            left, bounds = left[:count][still], bounds[:count][still]
            used = len(g) if 2 * len(g) >= _ADDED else 0  # fewer do not repay reading the rows
            products, offsets = self._times(left, g[:used]), f[:used] @ shares

    def _offer(self, p: np.ndarray, rows: np.ndarray, found: Found) -> tuple[np.ndarray, ...]:
        """Solve for those of the rows that may be near enough; returns the first few tangents."""
        Q, exceeds = as_dense(take(self._rows, rows)), self._divergence.exceeds
        if exceeds is not None:
            sides = np.broadcast_to(p, Q.shape), Q
            left, right = sides[::-1] if self._divergence.swapped else sides
            near = ~exceeds(left, right, found.values[0, 0])
            rows, Q = rows[near], Q[near]
        values, f, g = self._solved(np.broadcast_to(p, Q.shape), Q)
        offer_all(found.values, found.ids, np.zeros_like(rows), values, rows)
        found.work[0, 1] += len(rows)
        return f[:_ADDED].copy(), g[:_ADDED].copy()

    def _solved(self, P: np.ndarray, Q: np.ndarray) -> tuple[np.ndarray, ...]:
        tangents = self._divergence.tangents
        assert tangents is not None
        if not self._divergence.swapped:
            return tangents(P, Q)
        values, g, f = tangents(Q, P)
        return values, f, g

    def _times(self, which: np.ndarray, g: np.ndarray) -> np.ndarray:
        """g·q for these rows, each scaled to sum to 1."""
        products = np.empty((len(which), len(g)))
        if not products.size:
            return products
        times_g = (lambda rows: rows @ g.T) if is_sparse(self._rows) else PackedMatrix(g.T).after

        def fill(span: slice) -> None:
            rows = which[span]
            np.divide(times_g(take(self._rows, rows)), self._sums[rows, None], out=products[span])

        run_tasks(fill, spans(len(which), max(_CACHED // self._rows.shape[1], 96)))
        return products


@kernel(fastmath=("nnan", "nsz"))
def _raise(
    bounds: np.ndarray, rows: np.ndarray, products: np.ndarray, offsets: np.ndarray, limit: float
) -> np.intp:
    """Raise the bounds by tangents, and move those within the limit to the front; how many."""
    kept = np.uintp(0)
    for row in range(len(rows)):
        bound = bounds[row]
        for tangent in range(len(offsets)):
            bound = max(bound, products[row, tangent] + offsets[tangent])
        bounds[kept], rows[kept] = bound, rows[row]
        kept += np.uintp(bound <= limit)
    return np.intp(kept)
