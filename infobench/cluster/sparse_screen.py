"""A float32 screen for sparse rows, which reads one line of a table for each stored entry.

With a centred form t(x, c) = t(x, r) + t(r, c) + scale·L(x)·R(c), a row's divergence is

    D(0‖c) + Σ (t(x, r) − t(0, r)) + Σ (L(x) − L(0))·scale·R(c),

summed where the row is not zero. R is infinite where a centre lacks the row's support.
"""

import math
from functools import cached_property

import numpy as np

from infobench.cluster.costs import CROWDED, NOWHERE, Costs, sums_by_row
from infobench.cluster.problem import Problem
from infobench.kernels.compile import kernel
from infobench.kernels.pointwise import Pointwise
from infobench.kernels.threads import run_tasks, spans

# Products are summed in float32 for this many entries, and those sums in float64.
_RUN = 32
_ROUNDING = (_RUN + 4) * 2.0**-24
# Below this no product overflows, and an underflow costs less than `_UNDERFLOW`.
_LARGEST, _UNDERFLOW = 2.0**50, 2.0**-98
_FORMULA_ERROR = 1e-12
_MOST_LISTED = 16


class SparseScreen:
    """A `Screen`."""

    def __init__(self, problem: Problem, left: Pointwise, right: Pointwise, scale: float) -> None:
        self._problem, self._right, self._scale = problem, right, scale
        self._at_zero = left(np.zeros_like(problem.reference), problem.reference)
        self._features = self._gaps_from_zero(left, np.float32)

    @classmethod
    def of(cls, problem: Problem) -> SparseScreen | None:
        divergence = problem.divergence
        form = divergence.forms[0]
        if not form.is_centred or form.factor is not None or 0 in divergence.poles[0]:
            return None
        (left,), (right,) = (form.sides[p ^ divergence.swapped].features for p in (0, 1))
        screen = cls(problem, left, right, form.scale)
        return screen if np.abs(screen._features).max(initial=0) <= _LARGEST else None

    def nearest(self, costs: Costs) -> np.ndarray:
        entries, count = self._problem.entries, len(costs.centres)
        labels, table = np.full(costs.rows.shape[0], CROWDED), self._table(costs)
        if table is None:
            return labels

        def settle(span: slice) -> tuple[np.ndarray, np.ndarray]:
            return _least(*self._scores(table, span), span.start, labels[span])

        # Tasks are cut by rows too, since each holds a score for every pair.
        tasks = [
            part
            for span in entries.tasks((1 << 23) // (count + 16))
            for part in spans(span.stop, (1 << 16) // count, span.start)
        ]
        i, j = map(np.concatenate, zip(*run_tasks(settle, tasks), strict=True))
        if len(i):
            i, j, _ = costs.nearest_among(i, j)
            labels[i] = j
        return labels

    def estimates(self, costs: Costs) -> np.ndarray:
        values = np.full((len(costs.centres), costs.rows.shape[0]), np.nan)
        table, offsets = self._table(costs), self._offsets

        @np.errstate(invalid="ignore")
        def fill(span: slice) -> None:
            scores, errors = self._scores(table, span)  # type: ignore[arg-type]
            found = scores.T + offsets[span]
            errors += _FORMULA_ERROR * np.abs(offsets[span])
            values[:, span] = np.where(found >= 100 * errors, found, np.nan)

        run_tasks(fill, self._problem.entries.tasks() if table else [])
        return values

    @cached_property
    def _offsets(self) -> np.ndarray:
        term = self._problem.divergence.term
        assert term is not None
        return sums_by_row(self._gaps_from_zero(term, np.float64), self._problem.entries.bounds)

    def _gaps_from_zero(self, function: Pointwise, dtype: type) -> np.ndarray:
        """function(x, r) − function(0, r) for each stored entry."""
        (values, _, columns), reference = self._problem.entries, self._problem.reference
        at_zero = function(np.zeros_like(reference), reference)
        gaps: np.ndarray = np.empty(len(values), dtype)

        @np.errstate(all="ignore")
        def fill(span: slice) -> None:
            gaps[span] = function(values[span], reference[columns[span]]) - at_zero[columns[span]]

        run_tasks(fill, spans(len(values), 1 << 16))
        return gaps

    def _table(self, costs: Costs) -> tuple[np.ndarray, np.ndarray, np.ndarray, float] | None:
        """scale·R(c) by column, its largest finite size, D(0‖c), and an entry's least error."""
        (count, width), reference = costs.centres.shape, self._problem.reference
        table, sizes = np.zeros((width, -(-count // 8) * 8), np.float32), np.empty(width)

        def fill(span: slice) -> None:
            features = self._right(costs.centres[:, span], reference[span])
            _transpose(features, self._scale, table[span], sizes[span])

        run_tasks(fill, spans(width, (1 << 16) // count))
        if not (sizes.max() <= _LARGEST and costs.from_zero.max() < math.inf):
            return None
        least_error = _FORMULA_ERROR * float(np.abs(self._at_zero * sizes).max()) + _UNDERFLOW
        return table, sizes, costs.from_zero, least_error

    def _scores(
        self, table: tuple[np.ndarray, np.ndarray, np.ndarray, float], span: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        _, bounds, columns = self._problem.entries
        return _scores(self._features, bounds[span.start : span.stop + 1], columns, *table)


@kernel
def _transpose(features: np.ndarray, scale: float, table: np.ndarray, sizes: np.ndarray) -> None:
    for column in range(len(sizes)):
        size = 0.0
        for centre in range(len(features)):
            value = scale * features[centre, column]
            table[column, centre] = value
            size = max(size, 0.0 if value == math.inf else abs(value))
        sizes[column] = size


@kernel
def _scores(
    features: np.ndarray,
    bounds: np.ndarray,
    columns: np.ndarray,
    table: np.ndarray,
    sizes: np.ndarray,
    from_zero: np.ndarray,
    least_error: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's divergence less the row's offset, and for each row a bound on their errors."""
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
def _least(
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
        elif listed == start:
            labels[row] = NOWHERE
        elif listed == start + 1 and least < math.inf:
            labels[row], listed = j[start], start
    return i[:listed].copy(), j[:listed].copy()
