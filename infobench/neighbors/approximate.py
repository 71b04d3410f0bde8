"""Search at a chosen recall: through lists or sketches where they pay, and otherwise exactly."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from infobench.divergences.record import Divergence
from infobench.kernels import costs
from infobench.kernels.random import generator
from infobench.neighbors.cells import cells_of
from infobench.neighbors.choice import Auto
from infobench.neighbors.tuning import Setting, Trial, least_setting, others, recalls_of
from infobench.rows.entries import take
from infobench.rows.inputs import Rows
from infobench.search.brute import Brute
from infobench.search.filter import Filter
from infobench.search.found import Found
from infobench.search.lists import Cells, Lists
from infobench.search.sketches import Basis, Sketches, basis_of
from infobench.search.sparse_lifting import SparseLifting, as_smoothed

# Among fewer rows, the exact searches that tuning takes would be much of a whole graph.
FEWEST_ROWS = 4096
_HELD_OUT, _SKETCHED_SAMPLE = (400, 1000), 4096
# Times are compared for a batch of this size, and approximation must gain this factor.
_BATCH, _LEAST_GAIN = 1000, 1.3


class Approximation(Protocol):
    """A search whose recall and time both grow with one whole number, its effort."""

    @property
    def learnt(self) -> Cells | Basis: ...

    def takes(self, queries: Rows) -> bool: ...

    def efforts(self, k: int) -> range: ...

    def time(self, k: int, effort: int, examined: float, evaluated: float) -> float: ...

    def search(self, queries: Rows, k: int, effort: int) -> Found: ...


class Tuned(NamedTuple):
    """All that was learnt and measured. Settings go by the largest k that they serve."""

    learnt: Cells | Basis | None
    settings: dict[int, Setting]


class Approximate:
    """A `Method` that is exact within a limit. Otherwise how it searches depends on k alone.

    It is tuned at once for up to k + 1 neighbours, which includes the graph. A request for more
    tunes it for the next doubling of that.
    """

    def __init__(
        self,
        exact: Auto | Brute,
        divergence: Divergence,
        rows: Rows,
        k: int,
        recall: float,
        tuned: Tuned | None = None,
    ) -> None:
        self._exact, self._divergence, self._rows = exact, divergence, rows
        self._k, self._recall, self._settings = k, recall, dict(tuned.settings if tuned else {})
        n, rng = rows.shape[0], generator(0, "recall")
        self._held_out, shuffled = np.split(rng.permutation(n), [np.clip(n // 64, *_HELD_OUT)])
        self._approximation: Approximation | None = None
        if tuned.learnt if tuned else n >= FEWEST_ROWS:
            self._approximation = self._built(tuned and tuned.learnt, shuffled, rng)
        if not self._setting(k).effort:
            self._approximation = None

    @property
    def tuned(self) -> Tuned:
        learnt = self._approximation.learnt if self._approximation else None
        return Tuned(learnt, dict(self._settings))

    @property
    def recall(self) -> float:
        """As measured, for the k that it was built for."""
        effort, recalls = self._setting(self._k)
        return recalls[self._k - 1] if effort else 1.0

    def search(self, queries: Rows, k: int, limit: float, eps: float) -> Found:
        effort = self._setting(k).effort if limit == math.inf else 0
        if not (effort and self._approximation and self._approximation.takes(queries)):
            return self._exact.search(queries, k, limit, eps)
        found = self._approximation.search(queries, k, effort)
        if len(again := _unsettled(found)):
            redone = self._exact.search(take(queries, again), k, limit, eps)
            for whole, part in zip(found, redone, strict=True):
                whole[again] = part
        return found

    def _built(
        self, learnt: Any, shuffled: np.ndarray, rng: np.random.Generator
    ) -> Approximation | None:
        divergence, rows = self._divergence, self._rows
        if type(rows) is np.ndarray:
            filter = Filter.of(divergence, rows)
            cells = filter and (learnt or cells_of(divergence, rows, shuffled))
            return Lists(filter, rows, cells) if filter and cells else None
        if (lifting := SparseLifting.of(divergence, rows)) is None:
            return None
        basis = learnt or basis_of(lifting, take(rows, shuffled[:_SKETCHED_SAMPLE]), rng)
        return basis and Sketches(lifting, rows, basis)

    def _setting(self, k: int) -> Setting:
        most = self._k + 1
        while most < k:
            most *= 2
        if most not in self._settings:
            self._settings[most] = self._tune(most)
        return self._settings[most]

    def _tune(self, most: int) -> Setting:
        approximation, k = self._approximation, most + 1  # each held-out row finds itself too
        if approximation is None or 16 * k > self._rows.shape[0]:
            return Setting()
        exact_time, efforts = self._exact_time(k), approximation.efforts(k)
        if _LEAST_GAIN * approximation.time(k, efforts.start, k, k) > exact_time:
            return Setting()
        queries = take(self._rows, self._held_out)
        truth = others(self._exact.search(queries, k, math.inf, 0.0), self._held_out)

        def trial(effort: int) -> Trial:
            found = approximation.search(queries, k, effort)
            recalls, again = recalls_of(others(found, self._held_out), truth), _unsettled(found)
            recalls[again] = 1.0
            time = approximation.time(k, effort, *found.work[:, :2].mean(axis=0))
            time += exact_time * len(again) / len(truth)
            return Trial(recalls, _LEAST_GAIN * time < exact_time)

        return least_setting(trial, efforts, self._recall)

    def _exact_time(self, k: int) -> float:
        """In nanoseconds, for a query of a batch."""
        rows = self._rows
        if type(rows) is np.ndarray:
            return self._exact.time(_BATCH, k) / _BATCH
        # Each column is multiplied where both rows fill it, or for all pairs if that is cheaper.
        shared = np.square(np.bincount(as_smoothed(rows).stored.indices) / rows.shape[0])
        features = 1 if self._divergence.centred else 3.5  # seven in float32
        by_column = np.minimum(
            costs.SHARED_PRODUCT * shared, costs.vector(costs.MULTIPLY_ADD) * features
        )
        # A symmetric graph takes each pair once, and approximation must beat that too.
        pairs = rows.shape[0] / (2 if self._divergence.symmetric else 1)
        return pairs * (costs.SPARSE_ENTRY + float(by_column.sum()))


def _unsettled(found: Found) -> np.ndarray:
    """Only a search of all rows can tell that no more of them are finitely far."""
    return np.flatnonzero(found.unsure | (found.values[:, -1] == math.inf))
