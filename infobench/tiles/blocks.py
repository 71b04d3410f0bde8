"""A matrix in blocks of whole tiles, for a file or for other machines. Its bits stay the same."""

from collections.abc import Callable
from functools import partial
from itertools import product, starmap
from typing import Any

import numpy as np

from infobench.divergences.record import Divergence
from infobench.kernels.progress import paced_tasks
from infobench.kernels.scheduler import over_blocks
from infobench.kernels.threads import spans
from infobench.rows.inputs import Rows
from infobench.tiles.tile import Tile
from infobench.tiles.walk import band_tiles, tile_source
from infobench.tiles.window import NO_SKEW

# A block's side is at most so many rows, unless one tile has more, and so many tiles.
_MOST_ROWS, _MOST_TILES = 2048, 8


def visit_blocks(
    divergence: Divergence,
    X: Rows,
    Y: Rows,
    visit: Callable[[Tile, np.ndarray], None],
    scheduler: Any,
    in_place: bool,
) -> None:
    """Call `visit(block, values)` on this thread. A symmetric matrix has its upper part alone."""
    if not X.shape[0] or not Y.shape[0]:
        return
    sides = tile_source(divergence, X, Y, in_place).tile_shape
    tall, wide = (side * min(max(_MOST_ROWS // side, 1), _MOST_TILES) for side in sides)
    lowest = 0 if _is_mirrored(divergence, X, Y) else NO_SKEW
    grid = product(spans(X.shape[0], tall), spans(Y.shape[0], wide), [lowest])
    blocks = [block for block in starmap(Tile, grid) if block.skew < block.shape[1]]
    work = partial(_values, divergence, X, Y, in_place)
    over_blocks(work, blocks, lambda place, values: visit(blocks[place], values), scheduler)


def fill_by_blocks(out: Any, divergence: Divergence, X: Rows, Y: Rows, scheduler: Any) -> None:
    """As `fill_matrix`, for any `out` that takes an array at a pair of slices."""

    def store(block: Tile, values: np.ndarray) -> None:
        rows, columns, _ = block
        if not block.is_cut:
            out[rows, columns] = values
            if _is_mirrored(divergence, X, Y):
                out[columns, rows] = values.T
            return
        # Line by line, since the places of skipped entries may be another block's to write.
        for i, line in enumerate(values, rows.start):
            if (start := max(i, columns.start)) < columns.stop:
                out[i : i + 1, start : columns.stop] = line[None, start - columns.start :]
        for j, line in enumerate(values.T, columns.start):
            if (stop := min(j, rows.stop)) > rows.start:
                out[j : j + 1, rows.start : stop] = line[None, : stop - rows.start]

    visit_blocks(divergence, X, Y, store, scheduler, in_place=True)


def _is_mirrored(divergence: Divergence, X: Rows, Y: Rows) -> bool:
    return divergence.symmetric and X is Y


def _values(divergence: Divergence, X: Rows, Y: Rows, in_place: bool, block: Tile) -> np.ndarray:
    source, (rows, columns, _) = tile_source(divergence, X, Y, in_place), block
    values = np.zeros(block.shape, X.dtype if in_place else np.float64)
    extents = (rows.start, rows.stop), (columns.start, columns.stop)

    def fill(tile: Tile) -> None:
        source.fill(tile, values, tile.rows.start - rows.start, tile.columns.start - columns.start)

    lowest = 1 if _is_mirrored(divergence, X, Y) else None
    paced_tasks(fill, band_tiles(*extents, source.tile_shape, lowest))
    return values
