"""What one clustering is asked of: weighted rows and a divergence."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from infobench.cluster.sums import group_sums
from infobench.divergences.record import Divergence
from infobench.kernels.lanes import Lanes, where
from infobench.kernels.pointwise import Pointwise
from infobench.rows.entries import Entries, column_means
from infobench.rows.inputs import Rows, is_implicit, is_smoothed, is_sparse
from infobench.search.centres import NearestCentre


def _differs(x: Lanes, _: Lanes, value: Lanes) -> Lanes:
    return where(x == value, 0.0, 1.0)


def differs_from(value: float) -> Pointwise:
    """The feature that is 0 at `value`, and 1 elsewhere."""
    return Pointwise(_differs, (value,))


@dataclass(frozen=True, eq=False)
class Problem:
    """Checked rows, and positive weights of at most 1."""

    divergence: Divergence
    rows: Rows
    weights: np.ndarray

    @classmethod
    def unweighted(cls, divergence: Divergence, rows: Rows) -> Problem:
        return cls(divergence, rows, np.ones(rows.shape[0]))

    @cached_property
    def entries(self) -> Any:
        """`Entries`, or implicit rows as they are."""
        return self.rows if is_implicit(self.rows) else Entries.of(self.rows)

    @cached_property
    def mean(self) -> np.ndarray:
        """The rows' mean, without their weights, so that light rows leave a mark on it."""
        return column_means(self.rows)

    @cached_property
    def nearest(self) -> NearestCentre:
        return NearestCentre(self.divergence, self.rows)

    @cached_property
    def pole_columns(self) -> dict[float, np.ndarray]:
        """For each pole of the divergence, the columns where some rows are at it, but not all."""
        count, columns = len(self.weights), {}
        for pole in {*self.divergence.poles[0], *self.divergence.poles[1]}:
            at_pole = self.count_at(pole)
            columns[pole] = (at_pole > 0) & (at_pole < count)
        return columns

    @property
    def has_poles(self) -> bool:
        """Whether one row is infinitely far from another."""
        return any(columns.any() for columns in self.pole_columns.values())

    @property
    def bars_rows(self) -> bool:
        """Whether a row can be infinitely far from a centre because the centre is at a pole."""
        return bool(self.divergence.poles[1]) and self.has_poles

    def is_barred_by(self, centres: np.ndarray) -> bool:
        """Whether some row is infinitely far from one of these centres, for that reason."""
        poles = self.divergence.poles[1]
        return any(((centres == pole) & self.pole_columns[pole]).any() for pole in poles)

    def count_at(self, value: float) -> np.ndarray:
        """How many entries of each column equal `value`."""
        if is_smoothed(self.rows) and value == 0 and not self.rows.underflows:
            return self.rows.zeros_by_column()
        every = not is_sparse(self.rows) or value == 0
        stored = len(self.weights) if every else self._column_sums(differs_from(0.0))
        return stored - self._column_sums(differs_from(value))

    def _column_sums(self, feature: Pointwise) -> np.ndarray:
        count, width = self.rows.shape
        labels = np.zeros(count, np.intp)
        return group_sums(self.entries, np.ones(count), labels, (1, width), [feature])[0, 0]
