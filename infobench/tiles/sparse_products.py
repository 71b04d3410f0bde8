"""Tiles between sparse or smoothed rows, for a term that is a product of features."""

import math
import threading
from dataclasses import replace
from typing import Any

import numpy as np

from infobench.divergences.record import Divergence
from infobench.divergences.sums import LARGEST_WEIGHT
from infobench.kernels import costs
from infobench.kernels.compile import kernel
from infobench.kernels.pointwise import PADDING
from infobench.kernels.products import BLOCK, DOT, multiply
from infobench.kernels.threads import run_tasks, spans
from infobench.rows.entries import column_shares
from infobench.rows.inputs import Rows, as_sparse, is_smoothed, over_background
from infobench.rows.smoothed import Smoothed
from infobench.tiles import sparse_operands as at
from infobench.tiles.pending import Pending
from infobench.tiles.postings import VECTOR_BYTES, add_tails
from infobench.tiles.sparse_operands import Expansion, Operand, operand
from infobench.tiles.tile import Source, Tile, link_handle, margin
from infobench.tiles.window import Window, deliver

# A line of totals stays in the first-level cache, and the common columns' postings in the last.
_WIDTH, _HEIGHT = 10 * BLOCK, 2 * BLOCK
# Blocks of long rows are cut to about so many entries.
_ENTRIES_PER_BLOCK = 1 << 20


def expansion_of(divergence: Divergence) -> Expansion | None:
    """The divergence's `sparse_sum` as a product in float64, if it is one."""
    total, form = divergence.sparse_sum, divergence.centred
    if total is None or divergence.factor is not None:
        return None
    if total.link and abs(total.link.weight or 0) > LARGEST_WEIGHT:
        return None
    if divergence.overlap is not None:
        form = next((f for f in divergence.forms if f.link is divergence.overlap.link), None)
        form = replace(form, sides=form.sides[::-1]) if form and divergence.swapped else form
    if form is None or form.product is not DOT or 8 * len(form.sides[0].features) > VECTOR_BYTES:
        return None
    error = form.offset_error or 2e-15
    return Expansion(form.sides, form.scale, error, form.is_centred, np.dtype(np.float64))


class Operands:
    """One side of a product, prepared a block at a time. It can meet any number of others."""

    def __init__(self, rows: Smoothed, position: int, recipe: tuple[Any, ...]) -> None:
        self.rows, self.position, self.recipe = rows, position, recipe
        length = rows.stored.nnz // len(rows) + 1
        most = _ENTRIES_PER_BLOCK // length
        self.step = min(_WIDTH, max(most - most % BLOCK, BLOCK // 4))
        self._kept: dict[tuple[int, int], tuple[threading.Lock, list[Operand]]] = {}

    @classmethod
    def of(
        cls, divergence: Divergence, expansion: Expansion | None, rows: Rows, position: int
    ) -> Operands | None:
        """These rows decide the head and the reference. None if a product does not suit them."""
        given = rows if is_smoothed(rows) else over_background(as_sparse(rows), None)
        if expansion is None or not (given.background is None or divergence.is_homogeneous):
            return None
        if len(raised := given.levels[given.levels > 0]):
            reference = float(np.median(raised))
        elif divergence.centred and divergence.centred.is_centre_free:
            reference = 0.0
        else:
            with np.errstate(over="ignore"):
                reference = float(np.abs(given.buffer).sum(dtype=np.float64)) / given.size
        dense_cost = costs.vector(costs.MULTIPLY_ADD) * expansion.dtype.itemsize / 8
        sparse_cost = costs.SHARED_PRODUCT if expansion.count == 1 else costs.SHARED_VECTOR
        least_share = math.sqrt(dense_cost * expansion.count / sparse_cost)
        columns, shares = column_shares(given.stored)
        recipe = expansion, reference, columns[shares >= least_share]
        return _unless_at_poles(divergence, given, position, recipe)

    def opposite(self, divergence: Divergence, rows: Rows) -> Operands | None:
        """Other rows as the other side; None if they do not suit."""
        if not is_smoothed(rows):
            rows = over_background(as_sparse(rows), self.rows.background)
        if not rows.shares_background(self.rows):
            return None
        return _unless_at_poles(divergence, rows, 1 - self.position, self.recipe)

    def block(self, span: slice) -> Operand:
        lock, kept = self._kept.setdefault((span.start, span.stop), (threading.Lock(), []))
        with lock:
            if not kept:
                kept.append(operand(self.rows[span], self.position, *self.recipe))
        return kept[0]

    def prepared(self) -> Operands:
        """With every block made now, on all threads."""
        run_tasks(self.block, spans(len(self.rows), self.step))
        return self

    def forget(self) -> None:
        self._kept = {}


def _unless_at_poles(
    divergence: Divergence, rows: Smoothed, position: int, recipe: tuple[Any, ...]
) -> Operands | None:
    """A pole has no finite features, and nor has an entry where the background has none."""
    stored, background = rows.stored, rows.background
    width = rows.shape[1] if background is None else np.count_nonzero(background)
    if background is not None and (rows.underflows or not background[stored.indices].all()):
        return None
    # A row that stores every entry can have any level.
    levels = np.where(np.diff(stored.indptr) == width, recipe[1], rows.levels)
    if any(pole in levels or pole in stored.data for pole in divergence.poles[position]):
        return None
    return Operands(replace(rows, levels=levels), position, recipe)


class ProductTiles(Source):
    """One side is the `kept` one, whose blocks outlive the matrix.

    With `rough`, sums are taken as they come, whatever their error.
    """

    def __init__(
        self, divergence: Divergence, X: Rows, Y: Rows, kept: Operands, other: Operands, rough: bool
    ) -> None:
        assert divergence.sparse_sum is not None
        super().__init__(divergence, X, Y)
        self._other, self._link = other, divergence.sparse_sum.link
        self._left, self._right = (other, kept) if kept.position else (kept, other)
        self._margin = 0.0 if rough else margin(X.dtype, self._link)
        width = min(self._right.step, Y.shape[0])
        self.tile_shape = min(_HEIGHT * (_WIDTH // width), self._left.step), width
        self.bytes_per_row = 48 * (other.rows.stored.nnz // len(other.rows) + 1)

    @classmethod
    def of(
        cls, divergence: Divergence, X: Rows, Y: Rows, kept: Operands | None, rough: bool = False
    ) -> ProductTiles | None:
        other = kept and kept.opposite(divergence, X if kept.position else Y)
        return cls(divergence, X, Y, kept, other, rough) if kept and other else None

    @property
    def sides(self) -> tuple[Smoothed, Smoothed]:
        return self._left.rows, self._right.rows

    def forget(self, position: int) -> None:
        if position == self._other.position == 0:
            self._other.forget()

    def _estimate(self, tile: Tile, window: Window) -> Pending | None:
        left, step, columns = self._left.block(tile.rows), self._right.step, tile.columns
        weight = (self._link and self._link.weight) or 0.0
        lacks = False
        for span in spans(columns.stop, step, columns.start - columns.start % step):
            first = span.start
            right = self._right.block(slice(first, min(first + step, len(self._right.rows))))
            totals = multiply(DOT, left.head, right.head)
            add_tails(tuple(left.tail), tuple(right.tail), totals)
            skipped = max(columns.start - first, 0)
            own = slice(first + skipped - columns.start, span.stop - columns.start)
            settings = skipped, self._margin, weight, link_handle(self._link)
            part = window.part(slice(0, window.height), own)
            lacks |= _settle(totals, left.terms, right.terms, settings, *part)
        return Pending(window) if lacks else None


def product_tiles(divergence: Divergence, X: Rows, Y: Rows) -> ProductTiles | None:
    """For checked rows, of which one side at least is sparse or smoothed."""
    position = int(is_smoothed(Y) or not is_smoothed(X))
    kept = Operands.of(divergence, expansion_of(divergence), (X, Y)[position], position)
    return ProductTiles.of(divergence, X, Y, kept)


@kernel
def _settle(
    totals: np.ndarray, left: np.ndarray, right: np.ndarray, settings: tuple[Any, ...], *window: Any
) -> bool:
    """Turn products into values, or NaN where they may miss the promise; tell if there is a NaN.

    Hölder's inequality bounds the sizes of a pair's products by the norms of its rows.
    """
    (skipped, needed, weight, link), (height, width, skew) = settings, window[3:]
    lacks, spare, last = 0, np.empty(width + PADDING), skipped + width
    masses = weight * left[at.MASS], (1 - weight) * right[at.MASS, skipped:last]
    offsets, errors = right[at.OFFSET, skipped:last], right[at.ERROR, skipped:last]
    sizes, levels = right[at.OFFSET_SIZE, skipped:last], right[at.LEVEL_SIZE, skipped:last]
    wholes, largest = right[at.SUM_SIZE, skipped:last], right[at.LARGEST, skipped:last]
    norms_1, norms_2 = right[at.NORM_1, skipped:last], right[at.NORM_2, skipped:last]
    for i in range(min(height, width - skew)):
        start, sums = max(i + skew, 0), totals[i, skipped:last]
        offset, _, error, size, level, whole, norm_1, norm_2, top = left[:, i]
        for j in range(np.uintp(start), np.uintp(width)):
            shared = min(norm_1 * largest[j], norm_2 * norms_2[j], top * norms_1[j])
            bound = error * (size + whole * levels[j]) + errors[j] * (sizes[j] + level * wholes[j])
            bound += min(error, errors[j]) * shared
            value = offset + offsets[j] + sums[j]
            sums[j] = value if (value >= needed * bound) & (value < math.inf) else math.nan
        lacks |= deliver(
            sums[start:], width - start, (i, i + 1, start, width), link, masses, spare, window
        )
    return lacks != 0
