"""Tiles of which one side or both are implicit rows, which are expanded a tile at a time."""

from collections.abc import Callable

import numpy as np

from infobench.divergences.record import Divergence
from infobench.rows.inputs import Rows, as_dense, in_float64
from infobench.tiles.pending import Pending
from infobench.tiles.plans import rates_for
from infobench.tiles.tile import Source, Tile
from infobench.tiles.window import Window

# The most entries of a side that are expanded at once, and the most rows.
_ENTRIES, _LONGEST_SIDE = 1 << 23, 480

type Matrix = Callable[[Divergence, np.ndarray, np.ndarray], np.ndarray]


class ExpandedTiles(Source):
    """`matrix` gives all the values between two dense blocks."""

    def __init__(self, divergence: Divergence, X: Rows, Y: Rows, matrix: Matrix) -> None:
        super().__init__(divergence, X, Y)
        side = min(max(_ENTRIES // X.shape[1], 1), _LONGEST_SIDE)
        self.tile_shape, self._matrix = (side, side), matrix
        self._pair_cost = divergence.cost_unexpanded(X, Y)

    def _estimate(self, tile: Tile, window: Window) -> Pending | None:
        (n, m), width = tile.shape, self._rows[0].shape[1]
        if self._pair_cost and (
            n * m * self._pair_cost < rates_for(self._divergence, width).of_tiles(n, m)
        ):
            return Pending(window, everything=True)
        sides = [rows[span] for rows, span in zip(self._rows, tile[:2], strict=True)]
        with np.errstate(all="ignore"):
            np.copyto(window.view, self._values(sides), "same_kind", tile.kept)
        return Pending(window)

    def _values(self, sides: list[Rows]) -> np.ndarray:
        """Between a tile's rows, with NaN for those that single pairs must give."""
        return self._matrix(self._divergence, *(in_float64(as_dense(rows)) for rows in sides))
