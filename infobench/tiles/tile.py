"""What dense and sparse tiles share: the acceptance test, and the repair of what fails it."""

import math
from typing import NamedTuple

import numpy as np

from infobench.divergences.inputs import Rows
from infobench.divergences.record import Divergence
from infobench.divergences.sums import Link
from infobench.kernels.compile import kernel
from infobench.kernels.pointwise import evaluate
from infobench.tiles.pending import Pending, Window

# The accuracy promise for matrices, less the share kept for errors relative to the value.
_TOLERANCE = {np.dtype("f4"): 0.65e-4, np.dtype("f8"): 0.9e-10}

# The skew at which no entry is skipped.
NO_SKEW = -(1 << 62)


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


def margin(dtype: np.dtype, link: Link | None) -> float:
    """How many times its error bound a sum must be, to keep the promise for rows of this dtype."""
    return (link.amplification if link else 1.0) / _TOLERANCE[dtype]


class Source:
    """Computes the tiles of D(X[i]‖Y[j]), for rows that are checked and `alike`."""

    tile_shape: tuple[int, int]
    # At most how much is kept between tiles for each row, on each side.
    bytes_per_row = 0

    def __init__(self, divergence: Divergence, X: Rows, Y: Rows) -> None:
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

    def forget(self, position: int) -> None:
        """Drop what is kept for the left (0) or right (1) rows."""

    def _estimate(self, tile: Tile, window: Window) -> Pending | None:
        """Write fast values, and NaN where they may miss the promise. None if there is no NaN."""
        raise NotImplementedError


def link_handle(link: Link | None) -> int:
    return link.function.handle if link else 0


@kernel
def deliver(
    sums: np.ndarray,
    link: int,
    own_mass: float,
    masses: np.ndarray,
    spare: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Write one row's checked sums to `out`, through the link if any; tell if a value is NaN.

    `spare` is room for the row, and `PADDING` more.
    """
    count, unknown = len(sums), False
    for j in range(count if link else 0):
        spare[j] = own_mass + masses[j]
    if link:
        evaluate(link, sums, spare, spare, count)
    values = spare if link else sums
    for j in range(count):
        value = math.nan if math.isnan(sums[j]) else values[j]
        out[j] = value
        unknown |= math.isnan(value)
    return unknown


@kernel
def _put(
    array: np.ndarray, top: int, first: int, i: np.ndarray, j: np.ndarray, values: np.ndarray
) -> None:
    for k in range(len(values)):
        array[top + i[k], first + j[k]] = values[k]
