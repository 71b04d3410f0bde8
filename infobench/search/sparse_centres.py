"""A float32 filter of centres for sparse rows, which reads a line of a table for each entry.

With a centred form t(x, c) = t(x, r) + t(r, c) + scale·L(x)·R(c), a row's divergence is

    D(0‖c) + Σ (t(x, r) − t(0, r)) + Σ (L(x) − L(0))·scale·R(c),

summed where the row is not zero. R is infinite where a centre lacks the row's support.
"""

import math
from functools import cached_property
from itertools import compress

import numpy as np

from infobench.divergences.record import Divergence
from infobench.kernels.compile import kernel
from infobench.kernels.pointwise import Pointwise
from infobench.kernels.threads import run_tasks, shares, spans
from infobench.rows.entries import Entries, column_means
from infobench.rows.inputs import Rows, row_sums
from infobench.search.found import CROWDED, NOWHERE
from infobench.search.pairs import Pairs

# Products are summed in float32 for this many entries, and those sums in float64.
_RUN = 32
_ROUNDING = (_RUN + 4) * 2.0**-24
# Below this no product overflows, and an underflow costs less than `_UNDERFLOW`.
_LARGEST, _UNDERFLOW = 2.0**50, 2.0**-98
_FORMULA_ERROR = 1e-12
_MOST_LISTED = 16

# scale·R(c) by column, its largest finite size, D(0‖c), and an entry's least error.
_Table = tuple[np.ndarray, np.ndarray, np.ndarray, float]


class SparseCentreFilter:
    """A `CentreFilter`."""

    def __init__(self, divergence: Divergence, rows: Rows) -> None:
        form, self._term = divergence.centred, divergence.term
        assert form is not None
        (left,), (self._right,) = (side.features for side in form.sides)
        self._entries, self._scale = Entries.of(rows), form.scale
        self._reference = divergence.domain.inner(column_means(rows))
        self._at_zero = left(np.zeros_like(self._reference), self._reference)
        self._features, self._largest = self._gaps_from_zero(left, np.float32)

    @classmethod
    def of(cls, divergence: Divergence, rows: Rows) -> SparseCentreFilter | None:
        if divergence.centred is None or divergence.term is None or 0 in divergence.poles[0]:
            return None
        filter = cls(divergence, rows)
        return filter if filter._largest <= _LARGEST else None

    def candidates(self, pairs: Pairs, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
        count, table = len(pairs.rows), self._table(pairs)
        if table is None:
            labels[:] = CROWDED
            return np.empty(0, np.intp), np.empty(0, np.intp), True
        # Tasks are cut by rows too, since each holds a score for every pair.
        each = (self._entries.values.size / len(labels) + 8) * (count + 16)
        tasks = shares(len(labels), 2**20 / each, min(2**24 / each, 2**16 / count))
        found = run_tasks(lambda s: _sift(*self._scores(table, s), s.start, labels[s]), tasks)
        i, j = map(np.concatenate, zip(*found, strict=True))
        return i, j, CROWDED in labels

    def estimate(self, pairs: Pairs, values: np.ndarray) -> list[slice]:
        table, offsets, tasks = self._table(pairs), self._offsets, self._entries.tasks(1 << 15)
        if table is None:
            values.fill(math.nan)
            return tasks

        @np.errstate(invalid="ignore")
        def fill(span: slice) -> bool:
            scores, errors = self._scores(table, span)
            found = scores.T + offsets[span]
            is_sure = found >= 100 * (errors + _FORMULA_ERROR * np.abs(offsets[span]))
            values[:, span] = np.where(is_sure, found, np.nan)
            return not is_sure.all()

        return list(compress(tasks, run_tasks(fill, tasks)))

    def products(self, pairs: Pairs, doubts: int) -> None:
        return None

    @cached_property
    def _offsets(self) -> np.ndarray:
        assert self._term is not None
        return row_sums(self._gaps_from_zero(self._term, np.float64)[0], self._entries.bounds)

    def _gaps_from_zero(self, function: Pointwise, dtype: type) -> tuple[np.ndarray, float]:
        """function(x, r) − function(0, r) for each stored entry, and the largest in size."""
        (values, _, columns), reference = self._entries, self._reference
        at_zero = function(np.zeros_like(reference), reference)
        gaps: np.ndarray = np.empty(len(values), dtype)

        @np.errstate(all="ignore")
        def fill(span: slice) -> float:
            gaps[span] = function(values[span], reference[columns[span]]) - at_zero[columns[span]]
            return np.abs(gaps[span]).max()

        return gaps, np.max(run_tasks(fill, spans(len(values), 1 << 16)), initial=0)

    def _table(self, pairs: Pairs) -> _Table | None:
        (count, width), reference = pairs.rows.shape, self._reference
        table, sizes = np.zeros((width, -(-count // 8) * 8), np.float32), np.empty(width)

        def fill(span: slice) -> None:
            features = self._right(pairs.rows[:, span], reference[span])
            _transpose(features, self._scale, table[span], sizes[span])

        run_tasks(fill, spans(width, (1 << 16) // count))
        if not (sizes.max() <= _LARGEST and pairs.from_zero.max() < math.inf):
            return None
        least_error = _FORMULA_ERROR * float(np.abs(self._at_zero * sizes).max()) + _UNDERFLOW
        return table, sizes, pairs.from_zero, least_error

    def _scores(self, table: _Table, span: slice) -> tuple[np.ndarray, np.ndarray]:
        _, bounds, columns = self._entries
        return _scores(self._features, bounds[span.start : span.stop + 1], columns, table)


@kernel
def _transpose(features: np.ndarray, scale: float, table: np.ndarray, sizes: np.ndarray) -> None:
    """Fill the table by column, with the largest finite size in each."""
    for column in range(len(sizes)):
        size = 0.0
        for centre in range(len(features)):
            value = scale * features[centre, column]
            table[column, centre] = value
            size = max(size, 0.0 if value == math.inf else abs(value))
        sizes[column] = size


@kernel
def _scores(
    features: np.ndarray, bounds: np.ndarray, columns: np.ndarray, by_column: _Table
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's divergence less the row's offset, and for each row a bound on their errors."""
    table, sizes, from_zero, least_error = by_column
    count, centres, padded = len(bounds) - 1, len(from_zero), table.shape[1]
    scores, errors = np.empty((count, centres)), np.empty(count)
    run, largest = np.empty(padded, np.float32), 0.0
    for value in from_zero:
        largest = max(largest, value)
    for row in range(count):
        size, stop = 0.0, bounds[row + 1]
        for centre in range(centres):
            scores[row, centre] = from_zero[centre]
        for first in range(bounds[row], stop, _RUN):
            for centre in range(padded):
                run[centre] = 0
            for entry in range(np.uintp(first), np.uintp(min(first + _RUN, stop))):
                x, column = features[entry], columns[entry]
                size += abs(x) * sizes[column]
                for centre in range(padded):
                    run[centre] += x * table[column, centre]
            for centre in range(centres):
                scores[row, centre] += run[centre]
        errors[row] = (
            _ROUNDING * size + least_error * (stop - bounds[row]) + _FORMULA_ERROR * largest
        )
    return scores, errors


@kernel
def _sift(
    scores: np.ndarray, errors: np.ndarray, first: int, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Label the rows that have one candidate, and list the candidates of the others."""
    count, centres = scores.shape
    i, j = np.empty(count * centres, np.intp), np.empty(count * centres, np.intp)
    listed = 0
    for row in range(count):
        # A feature that is rounded to zero or below, times infinity, tells nothing.
        least, start = math.inf, listed
        for centre in range(centres):
            least = min(least, scores[row, centre] if scores[row, centre] > -math.inf else least)
        for centre in range(centres):
            score = scores[row, centre]
            if not (score > least + 2 * errors[row] or score == math.inf):
                i[listed], j[listed] = first + row, centre
                listed += 1
        if listed - start > _MOST_LISTED:
            labels[row], listed = CROWDED, start
        elif listed == start + 1 and least < math.inf:
            labels[row], listed = j[start], start
        else:
            labels[row] = NOWHERE
    return i[:listed].copy(), j[:listed].copy()
