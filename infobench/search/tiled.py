"""Search through tiles of values, which takes any divergence and any rows."""

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from infobench.kernels.compile import kernel
from infobench.kernels.threads import run_tasks, shares, spans
from infobench.rows.entries import take
from infobench.rows.inputs import Rows
from infobench.search.found import Found
from infobench.search.heaps import NOBODY, empty_heaps, offer, offer_all, sort_heaps
from infobench.search.pairs import Pairs
from infobench.tiles.tile import NEAR_TIE, Source, Tile
from infobench.tiles.walk import tile_source, walk

# With a large k the heaps are most of the work, so threads must be able to share them out.
_PLACES_PER_LOCK = 1 << 14
_NEAR, _LARGEST = 1 + NEAR_TIE, float(np.finfo(np.float64).max)


def by_tiles(
    pairs: Pairs,
    k: int,
    limit: float = math.inf,
    prepared: Callable[[Rows], Source | None] = lambda _: None,
    spare: int = 1,
) -> Found:
    """For float64 rows. Near ties get exact values: a form's rounding would part equal ones.

    `prepared(queries)` may give their tiles from what it has kept. A tie at the k-th place that
    outlasts the `spare` ones takes a second pass.
    """
    divergence, rows = pairs.divergence, pairs.alike_rows

    def least(queries: Rows, *settings: Any) -> tuple[np.ndarray, np.ndarray]:
        source = prepared(queries) or tile_source(divergence, queries, rows)
        return least_of(source, (queries.shape[0], rows.shape[0]), *settings)

    mirrored = divergence.symmetric and pairs.queries is rows
    values, ids = least(pairs.queries, k + spare, limit * _NEAR, mirrored)
    ids[:, k:][values[:, k:] / _NEAR > values[:, k - 1 : k]] = NOBODY
    tied, work = _near_ties(values, ids, limit), np.zeros((len(ids), 3), np.intp)
    work[:, :2] = rows.shape[0]
    unsure = np.zeros(len(ids), np.bool_)
    found = Found(np.minimum(values[:, :k], limit), ids[:, :k].copy(), work, unsure)
    if not np.count_nonzero(tied):
        return found
    again = np.unique(np.flatnonzero(tied) // (k + spare))
    values, ids, tied = values[again], ids[again], tied[again]
    settled, sure, doubts = empty_heaps(len(again), k, limit), (ids != NOBODY) & ~tied, []
    if len(cut_short := np.flatnonzero(tied[:, -1])):
        # The tie goes on past the last place. Of very many rows in it, only the first can matter.
        with np.errstate(over="ignore"):
            ceilings = np.minimum(values[cut_short, -1:] * _NEAR, _LARGEST)
        first = least(take(pairs.queries, again[cut_short]), 2 * k + 64, 0.0, False, ceilings)[1]
        i, places = np.nonzero(first != NOBODY)
        doubts.append((cut_short[i], first[i, places]))
        for kept in (sure, tied):
            kept[cut_short] &= ids[cut_short] > first[:, -1:]
    offer_all(*settled, np.nonzero(sure)[0].copy(), values[sure], ids[sure])
    for i, j in (*doubts, (np.nonzero(tied)[0].copy(), ids[tied])):
        offer_all(*settled, i, pairs.merged(again[i], j), j)
    sort_heaps(*settled)
    found.values[again], found.ids[again] = settled
    return found


def least_of(
    source: Source,
    shape: tuple[int, int],
    k: int,
    limit: float,
    mirrored: bool = False,
    ceilings: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's k least values and their rows. Values up to its ceiling, if any, count as 0.

    If the matrix is `mirrored`, each pair is computed once and offered to both its rows.
    """
    values, ids = empty_heaps(shape[0], k, limit)
    locks: dict[int, threading.Lock] = {}

    def offer_to(queries: slice, first: int, offered: np.ndarray) -> None:
        # The k smallest pairs are the same in whatever order the tiles come.
        top, step = queries.start, max(_PLACES_PER_LOCK // k, 1)
        for locked in spans(queries.stop, step, top - top % step):
            span = slice(max(locked.start, top), locked.stop)
            with locks.setdefault(locked.start, threading.Lock()):
                _offer_tile(offered[span.start - top :], first, values[span], ids[span])

    def visit(tile: Tile, offered: np.ndarray) -> None:
        if ceilings is not None:
            offered[offered <= ceilings[tile.rows]] = 0.0
        if tile.is_cut:
            offered[np.logical_not(tile.kept)] = math.inf
        offer_to(tile.rows, tile.columns.start, offered)
        if mirrored:
            offer_to(tile.columns, tile.rows.start, np.ascontiguousarray(offered.T))

    if mirrored:
        values[:, -1], ids[:, -1] = 0.0, np.arange(shape[0])  # a leaf of the heap
    for _ in walk([source], shape, visit, 1 if mirrored else None):
        pass
    run_tasks(
        lambda span: sort_heaps(values[span], ids[span]), shares(shape[0], 4096 / k, 2**18 / k)
    )
    return values, ids


@kernel
def _offer_tile(tile: np.ndarray, first: int, values: np.ndarray, ids: np.ndarray) -> None:
    """Offer each query its finite values, for the rows from the `first` on."""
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
