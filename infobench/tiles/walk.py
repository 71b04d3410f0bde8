"""Visit a divergence matrix tile by tile, on all threads, in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np

from infobench.divergences.record import Divergence
from infobench.kernels import costs
from infobench.kernels.progress import paced_tasks
from infobench.kernels.threads import spans
from infobench.rows.inputs import Rows, as_sparse, is_implicit, is_logits, is_sparse
from infobench.tiles.dense import DenseTiles, FactoredTiles
from infobench.tiles.direct import DirectTiles
from infobench.tiles.expanded import ExpandedTiles
from infobench.tiles.logits import LogitTiles
from infobench.tiles.sparse_products import product_tiles
from infobench.tiles.split import SplitRows
from infobench.tiles.tile import Source, Tile

# What tiles share is kept for one band of rows on each side: at most this size, and so many tiles.
_BAND_BYTES, _BAND_TILES = 1 << 28, 32


def tile_source(divergence: Divergence, X: Rows, Y: Rows, in_place: bool = False) -> Source:
    """What computes the tiles of D(X[i]‖Y[j]), for rows that are checked and `alike`.

    Tiles that are written `in_place`, into a whole matrix, can be larger.
    """
    if is_logits(X) or is_logits(Y):
        return LogitTiles(divergence, X, Y, _whole_matrix)
    if is_implicit(X) or is_implicit(Y):
        return product_tiles(divergence, X, Y) or ExpandedTiles(divergence, X, Y, _whole_matrix)
    if divergence.own_matrix is not None:
        return DirectTiles(divergence, X, Y)
    if divergence.factor is not None:
        return FactoredTiles(divergence, X, Y, in_place)
    if divergence.sparse_sum is None or not (is_sparse(X) or _mostly_zero(divergence, X, Y)):
        return DenseTiles(divergence, X, Y, in_place)
    left = as_sparse(X)
    right = left if X is Y else as_sparse(Y)
    products = product_tiles(divergence, left, right)
    return products or SplitRows(divergence, right, left.shape[0]).tiles(left)


def _whole_matrix(divergence: Divergence, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    source, out = tile_source(divergence, X, Y, in_place=True), np.empty((len(X), len(Y)))

    def fill(tile: Tile) -> None:
        source.fill(tile, out, tile.rows.start, tile.columns.start)

    for _ in over_tiles([source], out.shape, fill):
        pass
    return out


def _mostly_zero(divergence: Divergence, X: np.ndarray, Y: np.ndarray) -> bool:
    """Whether dense rows share so few coordinates that the inverted index is faster."""
    n, m = len(X), len(Y)
    if n * m * X.shape[1] < 1 << 24:
        return False
    dense_cost = min((form.cost for form in divergence.forms), default=divergence.term_cost)
    spare = costs.vector(dense_cost) - costs.SPARSE_ENTRY * (1 / n + 1 / m + 1 / X.shape[1])
    if spare <= 0:
        return False
    left, right = (np.mean(rows[:: len(rows) // 16 + 1] != 0, axis=0) for rows in (X, Y))
    return (costs.SHARED_COORDINATE + costs.vector(divergence.term_cost)) * np.mean(
        left * right
    ) < spare


def walk[Result](
    sources: Sequence[Source],
    shape: tuple[int, int],
    visit: Callable[..., Result],
    lowest: int | None = None,
) -> Iterator[Result]:
    """Yield `visit(tile, *values)` for each tile, in an order that is fixed by the inputs.

    `values` has one C-ordered float64 array from each source. With `lowest`, entries whose
    column is below row + lowest are skipped, and are 0.
    """

    def work(tile: Tile) -> Result:
        return visit(tile, *(source.values(tile) for source in sources))

    return over_tiles(sources, shape, work, lowest)


def over_tiles[Result](
    sources: Sequence[Source],
    shape: tuple[int, int],
    work: Callable[[Tile], Result],
    lowest: int | None = None,
) -> Iterator[Result]:
    """As `walk`, for `work(tile)` that asks the sources itself."""
    # The most nearly square shape suits every source; a dense one packs fewest rows then.
    sides = min([source.tile_shape for source in sources], key=max)
    if 0 < shape[0] <= sides[0] and 0 < shape[1] <= sides[1]:
        yield from map(work, band_tiles((0, shape[0]), (0, shape[1]), sides, lowest))
        return
    band_rows = _BAND_BYTES // max(sum([source.bytes_per_row for source in sources]), 1)
    tall, wide = [side * min(max(band_rows // side, 2), _BAND_TILES) for side in sides]
    area = shape[0] * shape[1] / (1 if lowest is None else 2)
    for top in range(0, shape[0], tall):
        for first in range(0, shape[1], wide):
            band = (top, min(top + tall, shape[0])), (first, min(first + wide, shape[1]))
            tiles = band_tiles(*band, sides, lowest)
            yield from paced_tasks(work, tiles, _area(*band, lowest) / area)
            for source in sources if wide < shape[1] else ():
                source.forget(1)
        for source in sources:
            source.forget(0)


def _area(left: tuple[int, int], right: tuple[int, int], lowest: int | None) -> float:
    """About how many of a band's entries are not skipped."""
    height, width = left[1] - left[0], right[1] - right[0]
    if lowest is None:
        return height * width
    top, bottom = (max(right[1] - row, 0) ** 2 - max(right[0] - row, 0) ** 2 for row in left)
    return (top - bottom) / 2


@lru_cache(maxsize=4)
def band_tiles(
    left: tuple[int, int], right: tuple[int, int], sides: tuple[int, int], lowest: int | None
) -> list[Tile]:
    """A band's tiles, by diagonals: threads prepare different rows, and cut tiles come last."""
    rows, columns = spans(left[1], sides[0], left[0]), spans(right[1], sides[1], right[0])
    pairs = [
        (span, columns[(shift + place) % len(columns)])
        for shift in reversed(range(len(columns)))
        for place, span in enumerate(rows)
    ]
    if lowest is None:
        return [Tile(*pair) for pair in pairs]
    return [
        Tile(span, slice(max(others.start, span.start), others.stop), lowest)
        for span, others in pairs
        if others.stop > span.start + lowest
    ]
