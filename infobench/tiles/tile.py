"""What dense and sparse tiles share: the acceptance test, and the repair of what fails it."""

import math
from typing import NamedTuple

import numpy as np

from infobench.divergences.maxima import cap_tile
from infobench.divergences.record import Divergence
from infobench.divergences.sums import Link
from infobench.kernels.compile import kernel
from infobench.rows.inputs import Rows
from infobench.tiles.pending import Pending
from infobench.tiles.window import NO_SKEW, Window

# The accuracy promise for matrices, less the share kept for errors relative to the value.
TOLERANCE = {np.dtype("f4"): 0.65e-4, np.dtype("f8"): 0.9e-10}
# float64 values that differ by less may be in the wrong order: a little over twice the promise.
NEAR_TIE = 3e-10


class Tile(NamedTuple):
    """The entries [rows, columns] of a matrix. Those with column < row + `lowest` are skipped."""

    rows: slice
    columns: slice
    lowest: int = NO_SKEW

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start

    @property
    def skew(self) -> int:
        """`lowest`, in the tile's own coordinates."""
        return self.lowest + self.rows.start - self.columns.start

    @property
    def is_cut(self) -> bool:
        return self.skew + self.shape[0] > 1

    @property
    def kept(self) -> np.ndarray | bool:
        """A mask of the entries that are not skipped."""
        return ~np.tri(*self.shape, self.skew - 1, dtype=bool) if self.is_cut else True


def margin(dtype: np.dtype, link: Link | None) -> float:
    """How many times its error bound a sum must be, to keep the promise for rows of this dtype."""
    return (link.amplification if link else 1.0) / TOLERANCE[dtype]


class Source:
    """Computes the tiles of D(X[i]‖Y[j]), for rows that are checked and `alike`."""

    tile_shape: tuple[int, int]
    # At most how much is kept between tiles for each row, on each side.
    bytes_per_row = 0

    def __init__(self, divergence: Divergence, X: Rows, Y: Rows) -> None:
        assert X.dtype == Y.dtype and X.shape[1] == Y.shape[1]  # kernels take both as raw bytes
        self._divergence, self._rows = divergence, (X, Y)

    def values(self, tile: Tile) -> np.ndarray:
        """The tile's values as a new float64 array, with 0 for skipped entries."""
        values = np.zeros(tile.shape) if tile.is_cut else np.empty(tile.shape)
        self.fill(tile, values, 0, 0)
        return values

    def fill(self, tile: Tile, array: np.ndarray, top: int, first: int) -> None:
        """Write the tile's values into a C-ordered array, from array[top, first] on."""
        window = Window(array, top, first, *tile.shape, tile.skew)
        pending = self._estimate(tile, window)
        if pending is not None and pending.count:
            i, j = pending.places()
            rows, columns = i + tile.rows.start, j + tile.columns.start
            exact = self._divergence.of_pairs(*self._rows, rows, columns)
            _put(array, top, first, i, j, exact)
        if self._divergence.maximum < math.inf:
            cap_tile(window, self._divergence.maximum, self._rows[0], tile.rows)

    def forget(self, position: int) -> None:
        """Drop what is kept for the left (0) or right (1) rows."""

    def _estimate(self, tile: Tile, window: Window) -> Pending | None:
        """Write fast values, and NaN where they may miss the promise. None if there is no NaN."""
        raise NotImplementedError


def link_handle(link: Link | None) -> int:
    return link.function.handle if link else 0


@kernel
def _put(
    array: np.ndarray, top: int, first: int, i: np.ndarray, j: np.ndarray, values: np.ndarray
) -> None:
    for k in range(len(values)):
        array[top + i[k], first + j[k]] = values[k]
