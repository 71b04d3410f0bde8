"""What every search method returns."""

from typing import NamedTuple, Protocol

import numpy as np

from infobench.kernels.compile import readonly
from infobench.rows.inputs import Rows
from infobench.search.heaps import empty_heaps

# Labels of a row: infinitely far from every centre, and left too many centres by a filter.
NOWHERE, CROWDED = -1, -2
_PROBES = 24


class Found(NamedTuple):
    """Each query's nearest rows in ascending order, then `NOBODY` if there are too few.

    Rows at infinity may be left out.
    """

    values: np.ndarray
    ids: np.ndarray
    # For each query: the rows examined, the exact values computed, and the nodes bounded.
    work: np.ndarray
    # The queries that this method could not settle, and that tiles must.
    unsure: np.ndarray

    @classmethod
    def empty(cls, count: int, k: int, limit: float) -> Found:
        work, unsure = np.zeros((count, 3), np.intp), np.zeros(count, np.bool_)
        return cls(*empty_heaps(count, k, limit), work, unsure)

    def tally(self, queries: np.ndarray) -> None:
        """Note one more exact value for each of these."""
        self.work[:, 1] += np.bincount(queries, minlength=len(self.work))

    def part(self, span: slice) -> tuple[np.ndarray, ...]:
        return self.values[span], self.ids[span], self.work[span], self.unsure[span]


class Work(NamedTuple):
    """What `NearestNeighbors.search_work` counts: an integer for each query, in each field."""

    examined: np.ndarray
    evaluated: np.ndarray
    nodes: np.ndarray


class Method(Protocol):
    def search(self, queries: Rows, k: int, limit: float, eps: float) -> Found:
        """The k nearest rows within `limit`, up to 1 + eps, for read-only float64 queries."""


def probes_of(rows: np.ndarray) -> np.ndarray:
    """A few of the rows, as the queries of a trial search. Each will find itself too."""
    return readonly(rows[:: max(len(rows) // _PROBES + 1, 8)].copy())
