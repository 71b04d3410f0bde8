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

# With a large k the heaps are most of the work, so threads must be able to share them out.
_PLACES_PER_LOCK = 1 << 14
_NEAR, _LARGEST = 1 + NEAR_TIE[np.dtype(np.float64)], float(np.finfo(np.float64).max)


def by_tiles(
    divergence: Divergence,
    queries: Rows,
    rows: Rows,
    k: int,
    limit: float,
    inverted: InvertedRows | None = None,
) -> Found:
    count, n = queries.shape[0], rows.shape[0]
    if is_sparse(rows):
        pair = divergence, queries, rows
        source = SparseTiles(*pair, inverted) if inverted else tile_source(*pair)
        values, ids = _least(source, (count, n), k, limit)
    else:
        values, ids = _with_exact_ties(divergence, queries, rows, k, limit)
    work = np.zeros((count, 3), np.intp)
    work[:, :2] = n
    return Found(values, ids, work, np.zeros(count, np.bool_))


def _with_exact_ties(
    divergence: Divergence, queries: np.ndarray, rows: np.ndarray, k: int, limit: float
) -> tuple[np.ndarray, np.ndarray]:
    """A fast form's rounding would part the equal values that whole numbers often have."""
    source, shape = tile_source(divergence, queries, rows), (len(queries), len(rows))
    values, ids = _least(source, shape, k + 1, limit * _NEAR)
    tied = _near_ties(values, ids, limit)
    if not np.count_nonzero(tied):
        return np.minimum(values[:, :k], limit), ids[:, :k].copy()
    settled, sure = empty_heaps(len(queries), k, limit), (ids != NOBODY) & ~tied
    pairs = []
    if len(cut_short := np.flatnonzero(tied[:, -1])):
        # The tie goes on past the last place. Of very many rows in it, only the first can matter.
        source = tile_source(divergence, readonly(queries[cut_short]), rows)
        with np.errstate(over="ignore"):
            ceilings = np.minimum(values[cut_short, -1:] * _NEAR, _LARGEST)
        first = _least(source, (len(cut_short), len(rows)), 2 * k + 64, 0.0, ceilings)[1]
        i, places = np.nonzero(first != NOBODY)
        pairs.append((cut_short[i], first[i, places]))
        for kept in (sure, tied):
            kept[cut_short] &= ids[cut_short] > first[:, -1:]
    offer_all(*settled, np.nonzero(sure)[0].copy(), values[sure], ids[sure])
    for i, j in (*pairs, (np.nonzero(tied)[0].copy(), ids[tied])):
        offer_all(*settled, i, divergence.of_pairs(queries, rows, i, j), j)
    sort_heaps(*settled)
    return settled


def _least(
    source: Source, shape: tuple[int, int], k: int, limit: float, ceilings: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's k least values and their rows. Values up to its ceiling, if any, count as 0."""
    values, ids = empty_heaps(shape[0], k, limit)
    locks: dict[int, threading.Lock] = {}

    def visit(tile: Tile, offered: np.ndarray) -> None:
        if ceilings is not None:
            offered[offered <= ceilings[tile.rows]] = 0.0
        # The k smallest pairs are the same in whatever order the tiles come.
        top = tile.rows.start
        for span in spans(tile.rows.stop, _PLACES_PER_LOCK // k, top):
            with locks.setdefault(span.start, threading.Lock()):
                _offer_tile(
                    offered[span.start - top :], tile.columns.start, values[span], ids[span]
                )

    for _ in walk([source], shape, visit):
        pass
    run_tasks(lambda span: sort_heaps(values[span], ids[span]), spans(shape[0], (1 << 18) // k))
    return values, ids


@kernel
def _offer_tile(tile: np.ndarray, first: int, values: np.ndarray, ids: np.ndarray) -> None:
    for i in range(len(values)):
        for start in range(0, tile.shape[1], 64):
            limit, hits = min(values[i, 0], _LARGEST), np.uint64(0)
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
