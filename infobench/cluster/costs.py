"""Exact divergences from chosen rows to chosen centres, and the nearest among those chosen."""

from functools import cached_property

import numpy as np

from infobench.cluster.entries import Entries
from infobench.divergences.inputs import Rows, as_sparse, is_sparse
from infobench.divergences.record import Divergence
from infobench.kernels.compile import readonly
from infobench.kernels.threads import run_tasks, spans

# The label of a row whose divergence from every centre is infinite.
NOWHERE = -1
# The label of a row for which a screen has left too many centres to list.
CROWDED = -2
# A difference this small beside its operands has lost the digits that matrices promise.
_CANCELLED = 1e-4


class Costs:
    """D(row‖centre) for checked rows and dense centres of their dtype."""

    def __init__(self, divergence: Divergence, rows: Rows, centres: np.ndarray) -> None:
        self.divergence, self.rows, self.centres = divergence, rows, readonly(centres)

    @cached_property
    def alike_centres(self) -> Rows:
        return as_sparse(self.centres) if is_sparse(self.rows) else self.centres

    @cached_property
    def from_zero(self) -> np.ndarray:
        """D(0‖centre)."""
        term, (count, width) = self.divergence.term, self.centres.shape
        assert term is not None

        @np.errstate(over="ignore", invalid="ignore")
        def of_centres(span: slice) -> np.ndarray:
            return term.reversed(self.centres[span]).sum(axis=1)

        return np.concatenate(run_tasks(of_centres, spans(count, (1 << 16) // width)))

    def __call__(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The values of the pairs (rows[i], centres[j])."""
        if not is_sparse(self.rows) or self.divergence.term is None:
            return self.divergence.of_pairs(self.rows, self.alike_centres, i, j)
        chosen, from_zero = Entries.of(self.rows[i]), self.from_zero[j]
        values = np.empty(len(i))

        def fill(span: slice) -> None:
            values[span] = self._over_support(chosen, span, j[span], from_zero[span])

        run_tasks(fill, chosen.tasks(1 << 15))
        lost = np.flatnonzero(np.isnan(values))
        if len(lost):
            values[lost] = self.divergence.of_pairs(self.rows, self.alike_centres, i[lost], j[lost])
        return values

    def nearest_among(self, i: np.ndarray, j: np.ndarray) -> tuple[np.ndarray, ...]:
        """For pairs sorted by i and then j: each i once, its best j, and that pair's value."""
        values = self(i, j)
        least = np.flatnonzero(values == least_of_each(i, values))
        best = least[np.diff(i[least], prepend=-1) > 0]
        return i[best], np.where(values[best] < np.inf, j[best], NOWHERE), values[best]

    @np.errstate(invalid="ignore", over="ignore")
    def _over_support(
        self, chosen: Entries, span: slice, j: np.ndarray, from_zero: np.ndarray
    ) -> np.ndarray:
        """D(0‖centre), corrected where the row is not zero; NaN if that cancels."""
        term = self.divergence.term
        assert term is not None
        stored = slice(chosen.bounds[span.start], chosen.bounds[span.stop])
        bounds = chosen.bounds[span.start : span.stop + 1] - stored.start
        facing = self.centres[np.repeat(j, np.diff(bounds)), chosen.columns[stored]]
        own = sums_by_row(term(chosen.values[stored], facing), bounds)
        values = own + (from_zero - sums_by_row(term.reversed(facing), bounds))
        return np.where((values >= _CANCELLED * from_zero) & (from_zero < np.inf), values, np.nan)


def least_of_each(i: np.ndarray, values: np.ndarray) -> np.ndarray:
    """In each place, the least of the values that have the same i, which is sorted."""
    starts = np.flatnonzero(np.diff(i, prepend=-1))
    return np.repeat(np.minimum.reduceat(values, starts), np.diff(starts, append=len(i)))


def is_only(i: np.ndarray) -> np.ndarray:
    """Which of these sorted numbers occur once."""
    changes = np.diff(i, prepend=-1, append=-1) != 0
    return changes[:-1] & changes[1:]


def sums_by_row(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The sums of values[bounds[i]:bounds[i + 1]], where the last bound is the end."""
    sums, filled = np.zeros(len(bounds) - 1), np.diff(bounds) > 0
    sums[filled] = np.add.reduceat(values, bounds[:-1][filled])
    return sums
