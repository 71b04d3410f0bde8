"""Search among sparse or smoothed rows, by the quickest tiles that the divergence allows.

Where its term is a product of features, tiles of that product give the values. Where it is nearly
one, as Jensen–Shannon is, they are a filter in float32, and exact values decide.
"""

import math
from functools import cached_property

import numpy as np

from infobench.divergences.forms import Side, affine
from infobench.divergences.record import Divergence
from infobench.kernels.products import DOT
from infobench.kernels.threads import spans
from infobench.rows.distinct import first_copies
from infobench.rows.entries import column_shares, take
from infobench.rows.inputs import Rows, is_smoothed, is_sparse
from infobench.search.found import Found
from infobench.search.heaps import NOBODY, sort_heaps
from infobench.search.pairs import Pairs
from infobench.search.tiled import by_tiles, least_of
from infobench.tiles.features import Features, best_features
from infobench.tiles.sparse_operands import Expansion
from infobench.tiles.sparse_products import Operands, ProductTiles, expansion_of
from infobench.tiles.split import SplitRows
from infobench.tiles.tile import NEAR_TIE, Source

# Values crowd together among long rows, so the bracket is sharp: 0.1%. They fit one vector.
_WAVES = 7
# A query keeps twice k rough values, and so many more.
_SPARE = 48
# Where pairs share fewer coordinates, exact tiles cost no more than the filter.
_LEAST_SHARED = 1.0
_PLACES_PER_BLOCK = 1 << 22
_FLOAT32 = np.dtype(np.float32)


class SparseSearch:
    """A `Method` for float64 rows. Queries are sparse too, unless one side is smoothed."""

    def __init__(self, divergence: Divergence, rows: Rows) -> None:
        self._divergence, self._rows, self._plain = (
            divergence,
            rows,
            divergence.square or divergence,
        )
        self._exact = Operands.of(divergence, expansion_of(divergence), rows, 1)
        self._rough = None
        if self._exact is None and self._plain.spectrum and _shares_enough(rows):
            self._waves = best_features(self._plain.spectrum, _WAVES)
            self._rough = Operands.of(self._plain, _as_product(self._waves), rows, 1)
        if kept := self._exact or self._rough:
            kept.prepared()

    def search(self, queries: Rows, k: int, limit: float, eps: float) -> Found:
        places = self._places_of(queries) if self._divergence.symmetric else None
        queries = queries if places is None else self._rows
        found = self._filtered(queries, k, limit) if self._rough else None
        if found is None:
            found = self._by_tiles(queries, k, limit)
        elif len(again := np.flatnonzero(found.unsure)):
            redone = self._by_tiles(
                queries if found.unsure.all() else take(queries, again), k, limit
            )
            for whole, part in zip(found, redone, strict=True):
                whole[again] = part
        return found if places is None else Found(*(whole[places] for whole in found))

    def _places_of(self, queries: Rows) -> np.ndarray | None:
        """If the queries are the rows in order, with any copies: which row each one is."""
        rows = self._rows
        if type(queries) is not type(rows) or queries.shape[0] < rows.shape[0]:
            return None
        first = first_copies(queries)[0]
        leads = first == np.arange(len(first))
        if np.count_nonzero(leads) != rows.shape[0]:
            return None
        distinct = queries if leads.all() else take(queries, np.flatnonzero(leads))
        return (np.cumsum(leads) - 1)[first] if _are_equal(distinct, rows) else None

    def _by_tiles(self, queries: Rows, k: int, limit: float) -> Found:
        pairs = Pairs(self._divergence, queries, self._rows)
        return by_tiles(pairs, k, limit, self._tiles, spare=k + 4)  # counts tie often

    def _tiles(self, queries: Rows) -> Source | None:
        if source := ProductTiles.of(self._divergence, queries, self._rows, self._exact):
            return source
        if is_sparse(queries) and is_sparse(self._rows) and self._divergence.sparse_sum:
            return self._split.tiles(queries)
        return None

    @cached_property
    def _split(self) -> SplitRows:
        return SplitRows(self._divergence, self._rows)

    def _filtered(self, queries: Rows, k: int, limit: float) -> Found | None:
        """A query is unsure if rows past those that it kept may be as near."""
        rows, (count, n) = self._rows, (queries.shape[0], self._rows.shape[0])
        found, kept = Found.empty(count, k, limit), min(2 * k + _SPARE, n)
        low, high = self._waves.bracket
        largest = limit if self._plain is self._divergence else limit * limit
        for span in spans(count, count if queries is rows else _PLACES_PER_BLOCK // kept):
            own = queries if span.stop - span.start == count else queries[span]
            source = ProductTiles.of(self._plain, own, rows, self._rough, rough=True)
            if source is None:
                return None
            error, stretch = self._rounding(source), high * (1 + NEAR_TIE)
            shape, part = (own.shape[0], n), Found(*found.part(span))
            rough, ids = least_of(source, shape, kept, largest * stretch + error, own is rows)
            reach = (rough[:, k - 1 : k] + error) * (stretch / low) + error
            listed = (ids != NOBODY) & (rough <= reach)
            part.unsure[:] = listed[:, -1] & (kept < n)
            i, places = np.nonzero(listed & ~part.unsure[:, None])
            pairs = Pairs(self._divergence, own, rows)
            part.tally(pairs.rank(i.copy(), ids[i, places], part.values, part.ids))
        sort_heaps(found.values, found.ids)
        found.work[:, 0] = n
        return found

    def _rounding(self, source: ProductTiles) -> float:
        """What float32 may add to a rough value.

        A distribution's features have the length √Σw, and those of a background of mass m have
        √(mΣw). So the sizes of a pair's products come to at most Σw·(1 + 2√m)², times the scale.
        """
        sides = source.sides
        longest = min(int(np.diff(rows.stored.indptr).max()) for rows in sides)
        mass = max(float(rows.levels.max()) * rows.background_sum for rows in sides)
        share = DOT.summation_error(1 << 30, _FLOAT32) + (longest + 4) * 2.0**-24
        return 2.02 * share * float(self._waves.weights.sum()) * (1 + 2 * math.sqrt(mass)) ** 2


def _as_product(features: Features) -> Expansion:
    side = Side(tuple(features.waves), affine(float(features.weights.sum())))
    return Expansion((side, side), -2.0, 0.0, False, _FLOAT32)


def _shares_enough(rows: Rows) -> bool:
    return is_smoothed(rows) or np.square(column_shares(rows)[1]).sum() >= _LEAST_SHARED


def _are_equal(left: Rows, right: Rows) -> bool:
    if is_smoothed(left):
        alike = left.shares_background(right) and np.array_equal(left.levels, right.levels)
        return alike and _are_equal(left.stored, right.stored)
    parts = "indptr", "indices", "data"
    return all(np.array_equal(getattr(left, part), getattr(right, part)) for part in parts)
