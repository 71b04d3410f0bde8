"""Tiles of a record that computes whole blocks of values by itself."""

import numpy as np

from infobench.divergences.record import Divergence
from infobench.rows.entries import take
from infobench.rows.inputs import Rows
from infobench.tiles.tile import Source, Tile
from infobench.tiles.window import Window

# The most stored entries on one side of a tile, and the most rows.
_ENTRIES, _LONGEST_SIDE = 1 << 21, 512


class DirectTiles(Source):
    def __init__(self, divergence: Divergence, X: Rows, Y: Rows) -> None:
        super().__init__(divergence, X, Y)
        entries = max(X.size // max(X.shape[0], 1), Y.size // max(Y.shape[0], 1), 1)
        # Sparse rows of any length may be spread out to a hundred times their entries.
        side = min(max(_ENTRIES // min(X.shape[1], 128 * entries), 1), _LONGEST_SIDE)
        self.tile_shape = side, side

    def _estimate(self, tile: Tile, window: Window) -> None:
        matrix = self._divergence.own_matrix
        assert matrix is not None
        left, right = take(self._rows[0], tile.rows), take(self._rows[1], tile.columns)
        values = matrix(right, left).T if self._divergence.swapped else matrix(left, right)
        kept = ~np.tri(*tile.shape, tile.skew - 1, dtype=bool) if tile.is_cut else True
        with np.errstate(over="ignore"):
            np.copyto(window.view, values, "same_kind", kept)
