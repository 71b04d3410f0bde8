"""The nearest of some centres, for many rows that stay while the centres change.

Here the rows are the queries, and it is they that are coded once. A filter settles most of them,
and leaves the others a few centres to rank. Tiles take crowded rows, and those with no filter.
"""

import math
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from infobench.divergences.record import Divergence
from infobench.kernels.compile import readonly
from infobench.kernels.threads import run_tasks
from infobench.rows.entries import take
from infobench.rows.inputs import Rows, in_float64, is_implicit, is_smoothed, is_sparse
from infobench.search.dense_centres import DenseCentreFilter
from infobench.search.found import CROWDED, NOWHERE
from infobench.search.heaps import NOBODY
from infobench.search.lifting import Products
from infobench.search.pairs import Pairs
from infobench.search.sparse_centres import SparseCentreFilter
from infobench.search.tiled import by_tiles
from infobench.tiles.matrices import fill_matrix
from infobench.tiles.sparse_products import Operands, ProductTiles, expansion_of
from infobench.tiles.tile import Source, Tile
from infobench.tiles.walk import walk

# Up to this many terms, a filter's set-up would cost more than evaluating them all.
_FEW_TERMS = 1 << 16


class CentreFilter(Protocol):
    def candidates(self, pairs: Pairs, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
        """Label rows with their only candidate, or as `CROWDED`, and tell if any is that.

        The others become `NOWHERE`, and their candidates are listed, by row.
        """

    def estimate(self, pairs: Pairs, values: np.ndarray) -> list[slice]:
        """Put D(rows[i]‖centres[j]) at [j, i], within 1%, or else NaN; tell in which rows."""

    def products(self, pairs: Pairs, doubts: int) -> Products | None:
        """The float64 filter, if it pays for so many pairs."""


class NearestCentre:
    """Compares checked rows with dense centres, by D(row‖centre). Ties go to the first."""

    def __init__(self, divergence: Divergence, rows: Rows) -> None:
        self._divergence, self._rows = divergence, rows
        # With the labels, a heap of one for each row. Only rows in doubt touch theirs.
        self._least = np.empty((rows.shape[0], 1))

    def costs(self, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each row's exact divergence from its own centre."""
        pairs, costs = self._pairs(centres), np.empty(len(labels))
        if (source := self._products(pairs.rows, self._rows)) is None:
            return pairs(np.arange(len(labels)), labels)

        def pick(tile: Tile, values: np.ndarray) -> None:
            own = labels[tile.rows] - tile.columns.start
            inside = np.flatnonzero((own >= 0) & (own < tile.shape[1]))
            costs[tile.rows.start + inside] = values[inside, own[inside]]

        list(walk([source], (len(labels), len(centres)), pick))
        return costs

    def labels(self, centres: np.ndarray) -> np.ndarray:
        """Each row's nearest centre; `NOWHERE` if it is infinitely far from all."""
        pairs, count = self._pairs(centres), self._rows.shape[0]
        labels, products = np.empty(count, np.intp), None
        if self._is_small(centres):
            i, j = np.divmod(np.arange(count * len(centres)), len(centres))
            labels[:], has_crowded = NOWHERE, False
        elif self._filter is None:
            return self._by_tiles(self._rows, pairs.rows)
        else:
            i, j, has_crowded = self._filter.candidates(pairs, labels)
            products = self._filter.products(pairs, len(i))
        if len(i):
            self._least[i] = math.inf
            pairs.rank(i, j, self._least, labels[:, None], products, tolerance=math.inf)
        if has_crowded:
            crowded = np.flatnonzero(labels == CROWDED)
            labels[crowded] = self._by_tiles(take(self._rows, crowded), pairs.rows)
        return labels

    def estimates(self, centres: np.ndarray) -> np.ndarray:
        """D(rows[i]‖centres[j]) at [j, i], within 1%. For a few centres only."""
        pairs, values = self._pairs(centres), np.empty((len(centres), self._rows.shape[0]))
        if self._is_small(centres):
            j, i = np.divmod(np.arange(values.size), values.shape[1])
            return pairs(i, j).reshape(values.shape)
        if source := self._products(pairs.rows, self._rows):
            list(walk([source], values.T.shape, lambda t, found: np.copyto(values.T[t[:2]], found)))
        elif self._filter is None:
            fill_matrix(values.T, self._divergence, self._rows, pairs.alike_rows)
        elif lacking := self._filter.estimate(pairs, values):

            def places(span: slice) -> np.ndarray:
                j, i = np.divmod(np.flatnonzero(np.isnan(values[:, span])), span.stop - span.start)
                return np.stack([i + span.start, j])

            i, j = np.hstack(run_tasks(places, lacking))
            if products := self._filter.products(pairs, len(i)):
                values[j, i], errors = products(i, j)
                unsure = ~(errors <= 0.01 * values[j, i])
                i, j = i[unsure], j[unsure]
            values[j, i] = pairs(i, j)
        return values

    @cached_property
    def _filter(self) -> CentreFilter | None:
        if is_implicit(self._rows):
            return None
        kind = SparseCentreFilter if is_sparse(self._rows) else DenseCentreFilter
        return kind.of(self._divergence, self._rows)

    @cached_property
    def _operands(self) -> Operands | None:
        """Smoothed rows need no filter: a sparse product gives their values."""
        divergence, rows = self._divergence, self._rows
        return Operands.of(divergence, expansion_of(divergence), rows, 0)

    def _products(self, centres: np.ndarray, rows: Rows) -> Source | None:
        if not (rows is self._rows and is_smoothed(rows)):
            return None
        return ProductTiles.of(self._divergence, rows, centres, self._operands)

    def _pairs(self, centres: np.ndarray) -> Pairs:
        centres = readonly(np.asarray(centres, self._rows.dtype, "C"))
        return Pairs(self._divergence, self._rows, centres)

    def _is_small(self, centres: np.ndarray) -> bool:
        return len(centres) * (self._rows.size + 8 * self._rows.shape[0]) <= _FEW_TERMS

    def _by_tiles(self, *sides: Rows) -> np.ndarray:
        pairs = Pairs(self._divergence, *map(in_float64, sides))
        ids = by_tiles(pairs, 1, prepared=partial(self._products, pairs.rows)).ids[:, 0]
        return np.where(ids == NOBODY, NOWHERE, ids)
