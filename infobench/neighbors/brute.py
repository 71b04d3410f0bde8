"""Search that looks at every row: through the 16-bit filter, or through tiles of values."""

import math
import threading

import numpy as np

from infobench.divergences.inputs import Rows, is_sparse
from infobench.divergences.record import Divergence
from infobench.kernels.compile import kernel
from infobench.kernels.threads import run_tasks, spans
from infobench.neighbors.found import Found
from infobench.tiles.heaps import offer, offer_all, sort_heaps
from infobench.tiles.scan import HEIGHT, WIDTH
from infobench.tiles.shortlist import Coded, Filter
from infobench.tiles.sparse import InvertedRows, SparseTiles
from infobench.tiles.tile import Tile
from infobench.tiles.walk import tile_source, walk

# Multiply-adds in a task: enough to be worth a thread, and few enough for a prompt Ctrl-C.
_LEAST_WORK, _MOST_WORK = 1 << 23, 1 << 33


class Brute:
    """Always exact, whatever `eps` allows."""

    def __init__(self, divergence: Divergence, rows: Rows) -> None:
        self._divergence, self._rows = divergence, rows
        # Values crowd together as rows get longer; among few rows a sharper bracket then pays.
        waves = 3 if rows.shape[0] > 600 * rows.shape[1] ** 0.5 else 5
        self.filter = None if is_sparse(rows) else Filter.of(divergence, rows, waves)
        if self.filter is not None:
            self._coded = self.filter.code(rows, 1)
        has_columns = is_sparse(rows) and divergence.sparse_sum is not None
        self._inverted = InvertedRows(divergence, rows) if has_columns else None

    def search(self, queries: Rows, k: int, limit: float, eps: float) -> Found:
        sieve, count, (n, width) = self.filter, queries.shape[0], self._rows.shape
        if sieve is None or self._tiles_are_faster(count, k):
            return by_tiles(self._divergence, queries, self._rows, k, limit, self._inverted)
        found = Found.empty(count, k, limit)
        found.work[:, 0] = n
        blocks, parts = _tasks(count, n, sieve.lifting.depth + 8, k * (width + 120))
        shared = sieve.code(queries, 0) if len(blocks) == 1 else None
        lock = threading.Lock()

        def rank(task: tuple[slice, slice]) -> None:
            block, part = task
            coded: Coded = shared or sieve.code(queries[block], 0)
            i, j, crowded = sieve.shortlist(coded, self._coded, k, limit, (slice(None), part))
            exact = self._divergence.of_pairs(queries, self._rows, i + block.start, j)
            values, ids, work, unsure = found.part(block)
            with lock:
                offer_all(values, ids, i, exact, j)
                work[:, 1] += np.bincount(i, minlength=len(work))
                unsure |= crowded

        run_tasks(rank, [(block, part) for block in blocks for part in parts])
        sort_heaps(found.values, found.ids)
        return found

    def _tiles_are_faster(self, count: int, k: int) -> bool:
        """In nanoseconds for each query and coordinate; a listed row takes the stable term."""
        n, width = self._rows.shape
        return 2.5 * k > n * (self._divergence.forms[0].cost + 4 / count) + 2e5 / (count * width)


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


def by_tiles(
    divergence: Divergence,
    queries: Rows,
    rows: Rows,
    k: int,
    limit: float,
    inverted: InvertedRows | None = None,
) -> Found:
    """For any divergence and any rows, dense or sparse."""
    found = Found.empty(queries.shape[0], k, limit)
    found.work[:, :2] = rows.shape[0]
    locks: dict[int, threading.Lock] = {}

    def visit(tile: Tile, values: np.ndarray) -> None:
        # The k smallest pairs are the same in whatever order the tiles come.
        with locks.setdefault(tile.rows.start, threading.Lock()):
            _offer_tile(values, tile.columns.start, tile.shape[1], *found.part(tile.rows)[:2])

    shape = queries.shape[0], rows.shape[0]
    pair = divergence, queries, rows
    for _ in walk([SparseTiles(*pair, inverted) if inverted else tile_source(*pair)], shape, visit):
        pass
    run_tasks(lambda span: sort_heaps(*found.part(span)[:2]), spans(shape[0], (1 << 18) // k))
    return found


@kernel
def _offer_tile(
    tile: np.ndarray, first: int, width: int, values: np.ndarray, ids: np.ndarray
) -> None:
    for i in range(len(values)):
        limit = min(values[i, 0], np.finfo(np.float64).max)
        for j in range(width):
            if tile[i, j] <= limit:
                offer(values, ids, i, values.shape[1], tile[i, j], first + j)
                limit = min(values[i, 0], limit)
