"""Search that looks at every row: through the 16-bit filter, or through tiles of values."""

import math
import threading

import numpy as np

from infobench.divergences.inputs import Rows, is_sparse
from infobench.divergences.record import Divergence
from infobench.kernels.compile import readonly
from infobench.kernels.threads import run_tasks, spans
from infobench.neighbors.crowds import Crowds, group_cost
from infobench.neighbors.found import Found, probes_of
from infobench.neighbors.tiled import by_tiles
from infobench.tiles.heaps import NOBODY, offer_all, selection_cost, sort_heaps
from infobench.tiles.plans import rates_for
from infobench.tiles.scan import HEIGHT, WIDTH
from infobench.tiles.shortlist import FEW_ROWS, Filter
from infobench.tiles.sparse import InvertedRows

# Multiply-adds in a task: enough to be worth a thread, and few enough for a prompt Ctrl-C.
_LEAST_WORK, _MOST_WORK = 1 << 23, 1 << 33
# The most entries of rows that are copied at once.
_GATHERED = 1 << 18


class Brute:
    """Always exact, whatever `eps` allows. It expects searches for about k neighbours."""

    def __init__(self, divergence: Divergence, rows: Rows, k: int) -> None:
        self._divergence, self._rows, (n, width) = divergence, rows, rows.shape
        self._inverted = self.filter = None
        if is_sparse(rows):
            self._inverted = InvertedRows(divergence, rows) if divergence.sparse_sum else None
            return
        self.rates, self._spare = rates_for(divergence, width), 0.0
        # Values crowd together as rows get longer; among few rows a sharper bracket then pays.
        waves = 3 if n > 600 * width**0.5 else 5
        self.filter = Filter.of(divergence, rows, waves) if n >= FEW_ROWS else None
        if self.filter is not None:
            self._coded, probes = self.filter.code(rows, 1), probes_of(rows)
            found = self.filter.shortlist(self.filter.code(probes, 0), self._coded, min(k + 1, n))
            listed = len(found.rows) + int(np.bitwise_count(found.marks).sum())
            # How many candidates a query has besides its neighbours.
            self._spare = max(listed / len(probes) - k - 1, 0.0)

    def search(self, queries: Rows, k: int, limit: float, eps: float) -> Found:
        count, (n, width) = queries.shape[0], self._rows.shape
        if self.filter is None or self._time_by_tiles(count, k) < self._time_by_filter(count, k):
            return by_tiles(self._divergence, queries, self._rows, k, limit, self._inverted)
        found = Found.empty(count, k, limit)
        found.work[:, 0] = n
        # A round's marks take at most 32 MB, or as much as the rows do.
        for span in spans(count, max((1 << 28) // n, 64 * width)):
            self._filtered(self.filter, queries[span], limit, Found(*found.part(span)))
        sort_heaps(found.values, found.ids)
        return found

    def time(self, count: int, k: int) -> float:
        """The nanoseconds that a search of dense rows will take on one thread, roughly."""
        return min(self._time_by_tiles(count, k), self._time_by_filter(count, k))

    def _filtered(self, sieve: Filter, queries: np.ndarray, limit: float, found: Found) -> None:
        (count, k), (n, width), lock = found.values.shape, self._rows.shape, threading.Lock()
        blocks, parts = _tasks(count, n, sieve.lifting.depth + 8, k * (width + 120))
        shared = sieve.code(queries, 0) if len(blocks) == 1 else None
        # Shorter lists cost less than looking for groups among them does.
        longest = 2 * k + 32 + int((1e6 / count + n / 2) / self.rates.per_term)

        def keep(i: np.ndarray, j: np.ndarray, values: np.ndarray | None = None) -> None:
            if values is None:
                values = self._divergence.of_pairs(queries, self._rows, i, j)
            with lock:
                offer_all(found.values, found.ids, i, values, j)
                np.add.at(found.work[:, 1], i, 1)

        def sift(task: tuple[slice, slice]) -> tuple[np.ndarray, np.ndarray]:
            block, part = task
            coded = shared or sieve.code(queries[block], 0)
            listed = sieve.shortlist(coded, self._coded, k, limit, part, longest)
            keep(listed.queries + block.start, listed.rows)
            return listed.crowded + block.start, listed.marks

        def rank_group(group: tuple[np.ndarray, np.ndarray]) -> None:
            members, chosen = group
            own, rows = readonly(queries[members]), readonly(self._rows.take(chosen, axis=0))
            values, ids, *_ = by_tiles(self._divergence, own, rows, k, limit)
            i, place = np.nonzero(ids != NOBODY)
            keep(members[i], chosen[ids[i, place]], values[i, place])

        sifted = run_tasks(sift, [(block, part) for part in parts for block in blocks])
        for part, span in zip(parts, spans(len(sifted), len(blocks)), strict=True):
            if any(len(crowded) for crowded, _ in sifted[span]):
                crowded, marks = map(np.concatenate, zip(*sifted[span], strict=True))
                crowds = Crowds(crowded, marks, part.start, self.rates)
                run_tasks(rank_group, crowds.groups(_GATHERED // width))
                for pairs in crowds.pairs():
                    keep(*pairs)

    def _time_by_tiles(self, count: int, k: int) -> float:
        n = self._rows.shape[0]
        # Clusters that crowd the filter need a second pass in tiles too, unless one is all rows.
        repair = self._ranking_spare(count) * (1 - self._spare / n)
        return self.rates.of_tiles(count, n) + count * (0.3 * n + selection_cost(n, k) + repair)

    def _time_by_filter(self, count: int, k: int) -> float:
        if self.filter is None:
            return math.inf
        n, depth, rates = self._rows.shape[0], self.filter.lifting.depth, self.rates
        ranking = (
            1.3 * selection_cost(n, k) + k * (rates.per_term + 150) + self._ranking_spare(count)
        )
        each = rates.per_row + 2 * depth + n * (0.03 + 0.012 * depth) + ranking
        return 8e4 + 0.03 * n * depth + count * each

    def _ranking_spare(self, count: int) -> float:
        """For each query, if those in a cluster of candidates are its share of them all."""
        group = max(count * self._spare / self._rows.shape[0], 1)
        together = group_cost(self.rates, group, self._spare) / group
        return min(self._spare * self.rates.per_term, together)


def _tasks(count: int, n: int, depth: int, ranking: int) -> tuple[list[slice], list[slice]]:
    """Blocks of queries and parts of the rows. A few queries share out the rows instead."""
    each = n * depth + 200 * ranking
    size = max(min(-(-count // 4), 384), 4 * HEIGHT, 8 * _LEAST_WORK // each)
    blocks = -(-count // min(size, _MOST_WORK // each + HEIGHT))
    blocks += blocks % 2 if blocks > 1 else 0  # of one size, so that no thread finishes alone
    size = -(-count // (blocks * HEIGHT)) * HEIGHT
    # One query alone takes about four times its share of a strip.
    shares = n * depth * (count + 3) / _LEAST_WORK if blocks == 1 else 0
    parts = min(2 ** int(math.log2(1 + shares) / 2), 16)
    return spans(count, size), spans(n, -(-n // (parts * WIDTH)) * WIDTH)
