"""Sparse rows, searched through short dense sketches.

Over a sample of the rows, the lifted products make a matrix M = F·Gᵀ ≈ U·S·Vᵀ. Then
f·GᵀV/√S and g·FᵀU/√S are sketches of any query and row, whose product is near f·g (Nyström).
The sketches propose candidates, their sparse products narrow them down, and exact values decide.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from infobench.divergences.bregman import sqeuclidean
from infobench.kernels import costs
from infobench.kernels.blas import single_threaded_blas
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.threads import run_tasks, shares, spans
from infobench.rows.inputs import Rows, on_one_background, row_spans
from infobench.search.filter import Filter
from infobench.search.found import Found
from infobench.search.heaps import NOBODY, empty_heaps, offer, sort_heaps
from infobench.search.lifting import Lifted, Lifting
from infobench.search.pairs import Pairs
from infobench.search.ranking import first_by_codes
from infobench.search.scan import HEIGHT
from infobench.search.sparse_lifting import SparseLifted, SparseLifting, as_smoothed

RANK = 128
# Sketches see the most frequent columns, with at most so many features in all.
_MOST_FEATURES = 1 << 16
_ENTRIES_PER_TASK, _RANK_PER_TASK = 1 << 16, 64
# Nanoseconds in a task.
_LEAST_TASK, _LONGEST_TASK = 3e5, 1e8


class Basis(NamedTuple):
    """A sketch is the sum of tables[side][places[column]] times the features, less means[side]."""

    places: np.ndarray
    tables: tuple[np.ndarray, np.ndarray]
    means: tuple[np.ndarray, np.ndarray]
    # The sample's mean query, by column. Its product with each row is kept whole.
    typical: np.ndarray


@np.errstate(all="ignore")
def basis_of(lifting: SparseLifting, sample: Rows, rng: np.random.Generator) -> Basis | None:
    """By randomised subspace iteration on the centred M. None if the features overflow."""
    count, sides = sample.shape[0], [lifting.lift(sample, side) for side in (0, 1)]
    filled = np.bincount(sides[0].columns.astype(np.intp), minlength=lifting.width)
    kept = np.argsort(-filled, kind="stable")[: _MOST_FEATURES // lifting.depth]
    kept, places = kept[filled[kept] > 1], np.full(lifting.width, -1, np.int32)
    places[kept] = np.arange(len(kept))

    def table(side: int, weights: np.ndarray) -> np.ndarray:
        centred = (weights - weights.mean(axis=0)).astype(np.float32)

        def part(span: slice) -> np.ndarray:
            return _sums_by_column(sides[side][:3], places, len(kept), centred[:, span].copy())

        return np.concatenate(run_tasks(part, spans(RANK, _RANK_PER_TASK)), axis=2)

    def across(side: int, weights: np.ndarray) -> np.ndarray:
        """M·weights for side 0, and Mᵀ·weights for side 1."""
        product = _projected(sides[side], places, table(1 - side, weights))
        return product - product.mean(axis=0)

    left = rng.standard_normal((count, RANK))
    with single_threaded_blas():
        for side in (1, 0):
            left = np.linalg.qr(across(side, left)).Q
        if not np.isfinite(product := across(1, left)).all():
            return None
        right, values, turn = np.linalg.svd(product, full_matrices=False)
        # Smaller values are float32's rounding.
        scales = np.where(values > 1e-5 * values[0], values**-0.5, 0.0)
        tables = table(1, right * scales), table(0, left @ turn.T * scales)
    first, second = (_projected(sides[s], places, tables[s]).mean(axis=0) for s in (0, 1))
    typical = np.zeros((lifting.width, lifting.depth), np.float32)
    np.add.at(typical, sides[0].columns, sides[0].features / count)
    return Basis(places, tables, (first, second), typical)


class Sketches:
    """Its effort is the number of candidates that the sketches propose."""

    def __init__(self, lifting: SparseLifting, rows: Rows, basis: Basis) -> None:
        self._lifting, self._rows, self.learnt = lifting, rows, basis
        self._lifted = lifted = lifting.lift(rows, 1)
        self._length = len(lifted.features) / rows.shape[0]
        self._depth = (0,) * lifting.depth  # as a type, so that kernels unroll their loops over it
        typical, tasks = np.array(basis.typical), row_spans(lifted.bounds, _ENTRIES_PER_TASK)
        offsets = run_tasks(
            lambda s: _against(typical, lifted, s.start, s.stop, self._depth), tasks
        )
        sketches = self._sketches(lifted, 1, np.concatenate(offsets))
        self._filter = Filter(_AsGiven(), sketches[:: len(sketches) // 64 + 1])
        self._coded = self._filter.code(sketches, 1)

    def takes(self, queries: Rows) -> bool:
        return on_one_background(queries, as_smoothed(self._rows)) is not None

    def efforts(self, k: int) -> range:
        return range(k, self._rows.shape[0])

    def time(self, k: int, effort: int, examined: float, evaluated: float) -> float:
        """Nanoseconds for a query of a batch that does so much work."""
        n, features = self._rows.shape[0], self._length * self._lifting.depth
        sketching = features * (costs.SPARSE_ENTRY + costs.vector(costs.SKETCHED_FEATURE * RANK))
        proposing = costs.scan(n, RANK) + costs.selection(n, effort)
        narrowing = examined * (costs.CANDIDATE + costs.GATHERED_FEATURE * features)
        per_entry = costs.MERGED_ENTRY + costs.vector(self._lifting.divergence.term_cost)
        return sketching + proposing + narrowing + evaluated * 2 * self._length * per_entry

    def search(self, queries: Rows, k: int, effort: int) -> Found:
        """A query whose features overflow is unsure."""
        count, ranked = queries.shape[0], min(k + 4 + effort // 32, effort)
        found, each = Found.empty(count, k, math.inf), self.time(k, effort, effort, ranked)
        found.work[:, :2] = effort, ranked

        def answer(block: slice) -> None:
            own, (values, ids, _, unsure) = queries[block], found.part(block)
            lifted = self._lifting.lift(own, 0)
            words, terms = self._filter.code_queries(self._sketches(lifted, 0, lifted.offsets))
            unsure[:] = ~np.isfinite(terms[:, 1])
            proposed = first_by_codes(words, self._coded, self._filter.bias, effort)[1]
            heaps = empty_heaps(len(proposed), ranked, math.inf)
            _narrow(lifted[:3], self._lifted, proposed, self._lifting.width, self._depth, *heaps)
            i, places = np.nonzero(heaps[1] != NOBODY)
            pairs = Pairs(self._lifting.divergence, own, self._rows)
            pairs.rank(i.copy(), heaps[1][i, places], values, ids)
            sort_heaps(values, ids)

        run_tasks(answer, shares(count, _LEAST_TASK / each, _LONGEST_TASK / each, HEIGHT))
        return found

    @np.errstate(all="ignore")
    def _sketches(self, lifted: SparseLifted, side: int, offsets: np.ndarray) -> np.ndarray:
        places, tables, means, _ = self.learnt
        return np.column_stack([_projected(lifted, places, tables[side]) - means[side], offsets])


class _AsGiven(Lifting):
    """For rows that hold their features, and then their offset."""

    divergence, scale, depth = sqeuclidean, 1.0, RANK  # any record without poles will do

    def lift(self, rows: np.ndarray, position: int) -> Lifted:
        features, offsets, count = rows[:, :-1].copy(), rows[:, -1].copy(), len(rows)
        return Lifted(features, offsets, np.zeros(count), np.full(count, 0.5))


def _projected(lifted: SparseLifted, places: np.ndarray, table: np.ndarray) -> np.ndarray:
    out, basis = np.empty((len(lifted.offsets), RANK)), (readonly(places), readonly(table))
    tasks = row_spans(lifted.bounds, _ENTRIES_PER_TASK)
    run_tasks(lambda span: _project(lifted[:3], *basis, span.start, out[span]), tasks)
    return out


@kernel(fastmath=("contract",))
def _project(
    rows: tuple[Any, ...], places: np.ndarray, table: np.ndarray, first: int, out: np.ndarray
) -> None:
    """The rows from the `first` on, times the table."""
    (features, bounds, columns), total = rows, np.empty(RANK, np.float32)
    for row in range(len(out)):
        for r in range(RANK):
            total[r] = 0
        for entry in range(np.uintp(bounds[first + row]), np.uintp(bounds[first + row + 1])):
            place = places[columns[entry]]
            for feature in range(features.shape[1] if place >= 0 else 0):
                x = features[entry, feature]
                for r in range(table.shape[2]):
                    total[r] += x * table[np.uintp(place), feature, r]
        for r in range(RANK):
            out[row, r] = total[r]


@kernel(fastmath=("contract",))
def _sums_by_column(
    rows: tuple[Any, ...], places: np.ndarray, kept: int, weights: np.ndarray
) -> np.ndarray:
    """The rows' transpose, times a line of weights for each row."""
    features, bounds, columns = rows
    table = np.zeros((kept, features.shape[1], weights.shape[1]), np.float32)
    for row in range(len(weights)):
        for entry in range(np.uintp(bounds[row]), np.uintp(bounds[row + 1])):
            place = places[columns[entry]]
            for feature in range(features.shape[1] if place >= 0 else 0):
                x = features[entry, feature]
                for r in range(weights.shape[1]):
                    table[np.uintp(place), feature, r] += x * weights[row, r]
    return table


@kernel(fastmath=("reassoc", "contract"))
def _value(query: np.ndarray, rows: SparseLifted, row: int, depth: tuple[int, ...]) -> float:
    """A row's offset, and its product with a query that has a line for every column."""
    features, flat, total = rows.features.reshape(-1), query.reshape(-1), 0.0
    each = np.uintp(len(depth))
    for entry in range(np.uintp(rows.bounds[row]), np.uintp(rows.bounds[row + 1])):
        column, part = np.uintp(rows.columns[entry]), np.float32(0)
        for feature in range(each):
            part += features[entry * each + feature] * flat[column * each + feature]
        total += float(part)
    return rows.offsets[row] + total


@kernel
def _against(
    query: np.ndarray, rows: SparseLifted, start: int, stop: int, depth: tuple[int, ...]
) -> np.ndarray:
    values = np.empty(stop - start)
    for row in range(start, stop):
        values[row - start] = _value(query, rows, row, depth)
    return values


@kernel
def _narrow(
    queries: tuple[Any, ...],
    rows: SparseLifted,
    proposed: np.ndarray,
    width: int,
    depth: tuple[int, ...],
    values: np.ndarray,
    ids: np.ndarray,
) -> None:
    """Offer each query's proposed rows to its heap, at their lifted values."""
    (features, bounds, columns), spread = queries, np.zeros((width, len(depth)), np.float32)
    for i in range(len(proposed)):
        for entry in range(bounds[i], bounds[i + 1]):
            for feature in range(len(depth)):
                spread[columns[entry], feature] = features[entry, feature]
        for row in proposed[i]:
            if row != NOBODY:
                offer(values, ids, i, values.shape[1], _value(spread, rows, row, depth), row)
        for entry in range(bounds[i], bounds[i + 1]):
            for feature in range(len(depth)):
                spread[columns[entry], feature] = 0
