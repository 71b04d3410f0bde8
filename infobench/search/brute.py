"""Search that looks at every row: through the 16-bit filter, or through tiles of values."""

import math
import threading
from functools import cached_property

import numpy as np

from infobench.divergences.record import Divergence
from infobench.kernels import costs
from infobench.kernels.progress import paced, paced_tasks
from infobench.kernels.threads import run_tasks, shares, spans, thread_count
from infobench.rows.entries import take
from infobench.rows.inputs import Rows, is_smoothed, is_sparse
from infobench.search.crowds import LARGE_GROUP, Crowds, group_cost
from infobench.search.filter import FEW_ROWS, Filter
from infobench.search.found import Found, probes_of
from infobench.search.heaps import NOBODY, offer_all, sort_heaps
from infobench.search.lifting import Lifted, Lifting, Products
from infobench.search.pairs import Pairs
from infobench.search.rough import by_rough_tiles, rough_tiles_pay
from infobench.search.scan import HEIGHT, WIDTH
from infobench.search.sparse import SparseSearch
from infobench.search.tiled import by_tiles
from infobench.tiles.plans import rates_for
from infobench.tiles.tile import NEAR_TIE, TOLERANCE

# Multiply-adds in a task: enough to be worth a thread, and few enough for a prompt Ctrl-C.
_LEAST_WORK, _MOST_WORK = 1 << 23, 1 << 33
# The most entries of rows that are copied at once.
_GATHERED = 1 << 18
_NEAR = 1 + NEAR_TIE


class Brute:
    """Always exact, whatever `eps` allows. It expects searches for about k neighbours."""

    def __init__(self, divergence: Divergence, rows: Rows, k: int, is_group: bool = False) -> None:
        self._is_group = is_group
        self._divergence, self._rows, (n, width) = divergence, rows, rows.shape
        self._sparse = self.filter = None
        if type(rows) is not np.ndarray:
            if is_sparse(rows) or is_smoothed(rows):
                self._sparse = SparseSearch(divergence, rows)
            return
        self.rates, self._spare = rates_for(divergence, width), 0.0
        # Values crowd together as rows get longer; among few rows a sharper bracket then pays.
        waves = 3 if n > 600 * width**0.5 else 5
        self.filter = Filter.of(divergence, rows, waves) if n >= FEW_ROWS else None
        if self.filter is not None:
            self._coded = self.filter.code(rows, 1)
            self._spare = 0.0 if is_group else self._spare_candidates(self.filter, min(k + 1, n))

    @cached_property
    def _lifted(self) -> Lifted:
        assert self.filter is not None
        return self.filter.lifting.lift_all(self._rows, 1)

    def _ranks_by_products(self, lifting: Lifting, count: int, k: int) -> bool:
        """Among few rows ranking costs as much as the scan. A batch repays a float64 copy then."""
        n, by_term = len(self._rows), k * self.rates.per_term
        return (
            lifting.is_exact
            and not self._is_group
            and 4 * count * k > n
            and 4 * by_term > costs.scan(n, lifting.depth)
        )

    def _spare_candidates(self, filter: Filter, k: int) -> float:
        """How many candidates some of the rows, as queries, have besides their k nearest."""
        probes = probes_of(self._rows)

        def count(block: slice) -> int:
            found = filter.shortlist(filter.code(probes[block], 0), self._coded, k)
            return len(found.rows) + int(np.bitwise_count(found.marks).sum())

        least = max(_LEAST_WORK / (len(self._rows) * filter.lifting.depth), HEIGHT / 2)
        listed = sum(run_tasks(count, shares(len(probes), least, unit=HEIGHT)))
        return max(listed / len(probes) - k, 0.0)

    def search(self, queries: Rows, k: int, limit: float, eps: float) -> Found:
        if self._sparse is not None:
            return self._sparse.search(queries, k, limit, eps)
        count, (n, width) = queries.shape[0], self._rows.shape
        if self.filter is None or self._time_by_tiles(count, k) < self._time_by_filter(count, k):
            pairs, is_dense = Pairs(self._divergence, queries, self._rows), not is_sparse(queries)
            if is_dense and rough_tiles_pay(self._divergence, self.rates, count, n, k):
                return by_rough_tiles(pairs, k, limit)
            return by_tiles(pairs, k, limit)
        found = Found.empty(count, k, limit)
        found.work[:, 0] = n
        # A round's marks take at most 32 MB, or as much as the rows do.
        for span in paced(spans(count, max((1 << 28) // n, 64 * width))):
            self._filtered(self.filter, queries[span], limit, Found(*found.part(span)))
        sort_heaps(found.values, found.ids)
        return found

    def time(self, count: int, k: int) -> float:
        """The nanoseconds that a search of dense rows will take on one thread, roughly."""
        return min(self._time_by_tiles(count, k), self._time_by_filter(count, k))

    def _filtered(self, filter: Filter, queries: np.ndarray, limit: float, found: Found) -> None:
        (count, k), (n, width), lock = found.values.shape, self._rows.shape, threading.Lock()
        blocks, parts = _tasks(count, n, filter.lifting.depth + 8, k * (width + 120))
        # Shorter lists cost less than looking for groups among them does.
        longest = 2 * k + 32 + int((costs.GROUPS_START / count + n / 2) / self.rates.per_term)

        rows = self._lifted if self._ranks_by_products(filter.lifting, count, k) else None

        def rank_lists(block: slice) -> list[tuple[np.ndarray, np.ndarray]]:
            lifted = rows and filter.lifting.lift_all(queries[block], 0)
            coded, own = filter.code(queries[block], 0, lifted), Found(*found.part(block))
            lists = run_tasks(
                lambda part: filter.shortlist(coded, self._coded, k, limit, part, longest), parts
            )
            i, j = lists[0][:2]
            if len(lists) > 1:
                i, j = (np.concatenate([listed[side] for listed in lists]) for side in (0, 1))
                order = np.argsort(i, kind="stable")
                i, j = i[order], j[order]
            products = rows and lifted and Products(filter.lifting, lifted, rows)
            pairs = Pairs(self._divergence, queries[block], self._rows)
            if products and len(lists) > 1:
                # Products settle ties only among the candidates that they see together.
                split = np.isin(i, np.concatenate([listed.crowded for listed in lists]))
                own.tally(pairs.rank(i[split], j[split], own.values, own.ids))
                i, j = i[~split], j[~split]
            own.tally(pairs.rank(i, j, own.values, own.ids, products, TOLERANCE[queries.dtype]))
            return [(listed.crowded + block.start, listed.marks) for listed in lists]

        def rank_group(group: tuple[np.ndarray, np.ndarray]) -> None:
            members, chosen = group
            own, rows = take(queries, members), take(self._rows, chosen)
            if len(members) >= LARGE_GROUP and 2 * len(chosen) < n and not self._is_group:
                values, ids, *_ = Brute(self._divergence, rows, k, True).search(own, k, limit, 0.0)
            else:
                values, ids, *_ = by_tiles(Pairs(self._divergence, own, rows), k, limit)
            # Exact values, since they may tie with another group's.
            i, place = np.nonzero((ids != NOBODY) & (values <= found.values[members, :1] * _NEAR))
            exact = Pairs(self._divergence, own, rows)(i.copy(), j := ids[i, place])
            with lock:
                offer_all(*found[:2], members[i], exact, chosen[j])
                found.tally(members[np.nonzero(ids != NOBODY)[0]])

        for part, *left in zip(parts, *paced_tasks(rank_lists, blocks), strict=True):
            if any(len(crowded) for crowded, _ in left):
                crowded, marks = map(np.concatenate, zip(*left, strict=True))
                crowds = Crowds(crowded, marks, part.start, self.rates)
                run_tasks(rank_group, crowds.groups(_GATHERED // width))
                for i, j in crowds.pairs():
                    found.tally(Pairs(self._divergence, queries, self._rows).rank(i, j, *found[:2]))

    def _time_by_tiles(self, count: int, k: int) -> float:
        n = self._rows.shape[0]
        # Clumps that crowd the filter need a second pass in tiles too, unless one is all rows.
        repair = self._ranking_spare(count) * (1 - self._spare / n)
        return self.rates.of_tiles(count, n) + count * (
            costs.OFFERED_VALUE * n + costs.selection(n, k) + repair
        )

    def _time_by_filter(self, count: int, k: int) -> float:
        if self.filter is None:
            return math.inf
        n, depth, rates = self._rows.shape[0], self.filter.lifting.depth, self.rates
        per_value = (
            costs.vector(costs.PRODUCT_OF_ROWS * depth)
            if self._ranks_by_products(self.filter.lifting, count, k)
            else rates.per_term
        )
        ranking = 1.3 * costs.selection(n, k) + k * (per_value + costs.CANDIDATE)
        ranking += min(self._spare * per_value, self._ranking_spare(count))
        each = rates.per_row + costs.vector(costs.CODING * depth) + costs.scan(n, depth) + ranking
        return costs.FILTER_START + costs.FETCHED_CODE * n * depth + count * each

    def _ranking_spare(self, count: int) -> float:
        """For each query, if those in a clump of candidates are its share of them all."""
        group = max(count * self._spare / self._rows.shape[0], 1)
        together = group_cost(self.rates, group, self._spare) / group
        return min(self._spare * self.rates.per_term, together)


def _tasks(count: int, n: int, depth: int, ranking: int) -> tuple[list[slice], list[slice]]:
    """Blocks of queries and parts of the rows. A few queries share out the rows too.

    The parts decide which queries are crowded, so they must not depend on the thread count.
    """
    each = n * depth + 200 * ranking
    # Each block reads all rows. Where those are long, that costs more than an uneven finish.
    least = max(2 * _LEAST_WORK / each, 2.1 * HEIGHT, count / thread_count() if depth > 4096 else 0)
    blocks = shares(count, least, min(_MOST_WORK / each, 384, 2**22 / depth), HEIGHT)
    # One query alone takes about four times its share of a strip.
    worth = 2 ** int(math.log2(1 + n * depth * (count + 3) / _LEAST_WORK) / 2)
    parts = min(worth, 16 if count <= 4 * HEIGHT else 32 * HEIGHT // count or 1)
    return blocks, spans(n, -(-n // (parts * WIDTH)) * WIDTH)
