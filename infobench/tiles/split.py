"""Tiles between sparse rows whose common columns are taken as dense, for a term that is no product.

The sums over those columns and over the others are both at least 0, and each keeps the promise. So
their total does.
"""

import math

import numpy as np
lazy from scipy.sparse import csr_array

from infobench.divergences.record import Divergence
from infobench.kernels import costs
from infobench.kernels.compile import readonly
from infobench.rows.entries import column_shares
from infobench.rows.inputs import Rows, row_sums
from infobench.tiles.dense import DenseTiles
from infobench.tiles.pending import Pending
from infobench.tiles.sparse import InvertedRows, SparseTiles
from infobench.tiles.tile import Source, Tile
from infobench.tiles.window import Window

# Among fewer rows, splitting them costs more than it saves.
_FEW_ROWS = 32


class SplitRows:
    """Sparse right rows, for a divergence that has a term. They can serve any number of left ones.

    `count` is how many of those are expected.
    """

    def __init__(self, divergence: Divergence, Y: Rows, count: float = math.inf) -> None:
        self._divergence, self._rows, self._plain = divergence, Y, divergence.square or divergence
        self._columns = np.empty(0, np.intp)
        if self._plain.link is None and self._plain.forms and min(count, Y.shape[0]) >= _FEW_ROWS:
            self._columns = _dense_columns(self._plain, Y)
        if len(self._columns):
            self._head, self._tail = _split(Y, self._columns)
            self._inverted = InvertedRows(self._plain, self._tail)
        else:
            self._inverted = InvertedRows(divergence, Y)

    def tiles(self, X: Rows) -> Source:
        if not len(self._columns):
            return SparseTiles(self._divergence, X, self._rows, self._inverted)
        head, tail = (self._head, self._tail) if X is self._rows else _split(X, self._columns)
        parts = (
            DenseTiles(self._plain, head, self._head, in_place=False),
            SparseTiles(self._plain, tail, self._tail, self._inverted),
        )
        return SplitTiles(self._divergence, X, self._rows, *parts)


class SplitTiles(Source):
    def __init__(self, divergence: Divergence, X: Rows, Y: Rows, *parts: Source) -> None:
        super().__init__(divergence, X, Y)
        self._head, self._tail = parts
        self.tile_shape = self._tail.tile_shape

    @np.errstate(over="ignore")
    def _estimate(self, tile: Tile, window: Window) -> Pending | None:
        values, link = self._head.values(tile), self._divergence.link
        values += self._tail.values(tile)
        np.copyto(window.view, link.function(values) if link else values, "same_kind", tile.kept)
        return Pending(window) if link else None


def _dense_columns(divergence: Divergence, rows: Rows) -> np.ndarray:
    """Those that cost less as dense ones; none, unless that repays a second pass over the pairs."""
    dense = costs.vector(min(form.cost for form in divergence.forms))
    sparse = costs.SHARED_COORDINATE + costs.vector(divergence.term_cost)
    columns, shares = column_shares(rows)
    savings = shares**2 * sparse - dense
    return columns[(savings > 0) & (savings[savings > 0].sum() > 2 * costs.SPARSE_ENTRY)]


def _split(rows: Rows, columns: np.ndarray) -> tuple[np.ndarray, Rows]:
    """These columns as a dense matrix, and the rows without them."""
    places = np.searchsorted(columns, rows.indices).clip(max=len(columns) - 1)
    inside = columns[places] == rows.indices
    bounds = np.append(0, np.cumsum(row_sums(inside, rows.indptr, np.intp)))
    head = csr_array((rows.data[inside], places[inside], bounds), (rows.shape[0], len(columns)))
    rest = (
        rows.data[~inside],
        rows.indices[~inside],
        (rows.indptr - bounds).astype(rows.indptr.dtype),
    )
    return readonly(head.toarray()), csr_array(rest, rows.shape)
