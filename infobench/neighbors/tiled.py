"""Search through tiles of values, which takes any divergence and any rows."""

import threading

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from infobench.divergences.inputs import Rows, is_sparse
from infobench.divergences.record import Divergence
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.threads import run_tasks, spans
from infobench.neighbors.found import Found
from infobench.tiles.heaps import NOBODY, empty_heaps, offer, offer_all, sort_heaps
from infobench.tiles.sparse import InvertedRows, SparseTiles
from infobench.tiles.tile import NEAR_TIE, Source, Tile
from infobench.tiles.walk import tile_source, walk

_NEAR = 1 + NEAR_TIE[np.dtype(np.float64)]


def by_tiles(
    divergence: Divergence,
    queries: Rows,
    rows: Rows,
    k: int,
    limit: float,
    inverted: InvertedRows | None = None,
) -> Found:
    found, n = Found.empty(queries.shape[0], 0, limit), rows.shape[0]
    found.work[:, :2] = n
    if is_sparse(rows):
        pair = divergence, queries, rows
        source = SparseTiles(*pair, inverted) if inverted else tile_source(*pair)
        return Found(*_least(source, (queries.shape[0], n), k, limit), *found[2:])
    return Found(*_with_exact_ties(divergence, queries, rows, k, limit), *found[2:])


def _with_exact_ties(
    divergence: Divergence,
    queries: np.ndarray,
    rows: np.ndarray,
    k: int,
    limit: float,
    spare: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """A fast form's rounding would part the equal values that whole numbers often have."""
    source, shape = tile_source(divergence, queries, rows), (len(queries), len(rows))
    values, ids = _least(source, shape, k + spare, limit * _NEAR)
    tied = _near_ties(values, ids, limit)
    if not np.count_nonzero(tied):
        return np.minimum(values[:, :k], limit), ids[:, :k].copy()
    values[tied] = divergence.of_pairs(queries, rows, np.nonzero(tied)[0], ids[tied])
    settled, present = empty_heaps(len(queries), k, limit), ids != NOBODY
    offer_all(*settled, np.nonzero(present)[0].copy(), values[present], ids[present])
    sort_heaps(*settled)
    cut_short = np.flatnonzero(tied[:, -1])
    if len(cut_short) and spare == 1:
        again = readonly(queries[cut_short])
        wider = _with_exact_ties(divergence, again, rows, k, limit, k + 64)
        settled[0][cut_short], settled[1][cut_short] = wider
    return settled


def _least(
    source: Source, shape: tuple[int, int], k: int, limit: float
) -> tuple[np.ndarray, np.ndarray]:
    values, ids = empty_heaps(shape[0], k, limit)
    locks: dict[int, threading.Lock] = {}

    def visit(tile: Tile, offered: np.ndarray) -> None:
        # The k smallest pairs are the same in whatever order the tiles come.
        with locks.setdefault(tile.rows.start, threading.Lock()):
            _offer_tile(offered, tile.columns.start, values[tile.rows], ids[tile.rows])

    for _ in walk([source], shape, visit):
        pass
    run_tasks(lambda span: sort_heaps(values[span], ids[span]), spans(shape[0], (1 << 18) // k))
    return values, ids


@kernel
def _offer_tile(tile: np.ndarray, first: int, values: np.ndarray, ids: np.ndarray) -> None:
    for i in range(len(values)):
        for start in range(0, tile.shape[1], 64):
            limit, hits = min(values[i, 0], np.finfo(np.float64).max), np.uint64(0)
            for j in range(np.uintp(min(64, tile.shape[1] - start))):
                hits |= np.uint64(tile[i, np.uintp(start) + j] <= limit) << j
            while hits:
                column, hits = start + np.intp(trailing_zeros(hits)), hits & (hits - np.uint64(1))
                offer(values, ids, i, values.shape[1], tile[i, column], first + column)


@kernel
def _near_ties(values: np.ndarray, ids: np.ndarray, limit: float) -> np.ndarray:
    """Which of the sorted values are too near the next, the one before or the limit to tell."""
    tied = np.zeros(values.shape, np.bool_)
    for i in range(len(values)):
        for place in range(values.shape[1]):
            if ids[i, place] != NOBODY:
                tied[i, place] = values[i, place] * _NEAR > limit
                if place and values[i, place - 1] * _NEAR > values[i, place]:
                    tied[i, place - 1] = tied[i, place] = True
    return tied
