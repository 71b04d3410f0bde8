"""Each row's nearest centre, exactly and with ties to the lowest index, in bounded memory.

A screen bounds every value in low precision. That settles most rows, and leaves the others a few
centres to compare exactly. Tiles do the rest: crowded rows, and divergences with no screen.
"""

from functools import cached_property
from typing import Protocol

import numpy as np

from infobench.cluster.costs import CROWDED, NOWHERE, Costs, is_only
from infobench.cluster.dense_screen import DenseScreen
from infobench.cluster.entries import take
from infobench.cluster.problem import Problem
from infobench.cluster.sparse_screen import SparseScreen
from infobench.divergences.inputs import is_sparse
from infobench.tiles.matrices import fill_matrix
from infobench.tiles.tile import NEAR_TIE, Tile
from infobench.tiles.walk import tile_source, walk

# Up to this many terms, a screen's set-up would cost more than evaluating them all.
_FEW_TERMS = 1 << 16


class Screen(Protocol):
    def nearest(self, costs: Costs) -> np.ndarray:
        """Labels, among which are `NOWHERE` and `CROWDED`."""

    def estimates(self, costs: Costs) -> np.ndarray:
        """D(rows[i]‖centres[j]) at [j, i], within 1%, or else NaN."""


class Assigner:
    """Compares one problem's rows with centres that change."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def costs(self, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each row's exact divergence from its own centre."""
        return self._bound(centres)(np.arange(len(labels)), labels)

    def nearest(self, centres: np.ndarray) -> np.ndarray:
        """The labels; `NOWHERE` for a row that is infinitely far from every centre."""
        costs = self._bound(centres)
        if self._is_small(centres):
            values = self._all_pairs(costs)
            return np.where(values.min(axis=0) < np.inf, values.argmin(axis=0), NOWHERE)
        if self._screen is None:
            return _by_tiles(costs)
        labels = self._screen.nearest(costs)
        crowded = np.flatnonzero(labels == CROWDED)
        if len(crowded):
            rows = take(costs.rows, crowded)
            labels[crowded] = _by_tiles(Costs(costs.divergence, rows, costs.centres))
        return labels

    def estimates(self, centres: np.ndarray) -> np.ndarray:
        """D(rows[i]‖centres[j]) at [j, i], within 1%. For a few centres only."""
        costs = self._bound(centres)
        if self._is_small(centres):
            return self._all_pairs(costs)
        if self._screen is None:
            matrix = np.empty((costs.rows.shape[0], len(centres)))
            fill_matrix(matrix, costs.divergence, costs.rows, costs.alike_centres)
            return np.ascontiguousarray(matrix.T)
        values = self._screen.estimates(costs)
        j, i = np.divmod(np.flatnonzero(np.isnan(values)), values.shape[1])
        if len(i):
            values[j, i] = costs(i, j)
        return values

    @cached_property
    def _screen(self) -> Screen | None:
        return (SparseScreen if is_sparse(self.problem.rows) else DenseScreen).of(self.problem)

    def _bound(self, centres: np.ndarray) -> Costs:
        problem = self.problem
        return Costs(problem.divergence, problem.rows, np.asarray(centres, problem.rows.dtype, "C"))

    def _is_small(self, centres: np.ndarray) -> bool:
        count = len(self.problem.weights)
        return len(centres) * (self.problem.entries.values.size + 8 * count) <= _FEW_TERMS

    def _all_pairs(self, costs: Costs) -> np.ndarray:
        shape = len(costs.centres), costs.rows.shape[0]
        j, i = np.divmod(np.arange(shape[0] * shape[1]), shape[1])
        return costs(i, j).reshape(shape)


def _by_tiles(costs: Costs) -> np.ndarray:
    """Tiles decide, except between near ties."""
    rows, shape = costs.rows, (costs.rows.shape[0], len(costs.centres))
    shrink = 1 - NEAR_TIE[rows.dtype]

    def nearest_in(tile: Tile, values: np.ndarray) -> tuple[np.ndarray, ...]:
        least = values.min(axis=1)
        near = np.flatnonzero((shrink * values <= least[:, None]) & (values < np.inf))
        i, j = np.divmod(near, tile.shape[1])
        sure, least = is_only(i), least[i]
        i, j = i + tile.rows.start, j + tile.columns.start
        settled = costs.nearest_among(i[~sure], j[~sure])
        return tuple(
            map(np.concatenate, zip((i[sure], j[sure], least[sure]), settled, strict=True))
        )

    labels, least = np.full(shape[0], NOWHERE), np.full(shape[0], np.inf)
    source = tile_source(costs.divergence, rows, costs.alike_centres)
    for i, j, values in walk([source], shape, nearest_in):
        higher = np.maximum(values, least[i])
        tied = np.flatnonzero((shrink * higher <= np.minimum(values, least[i])) & (higher < np.inf))
        if len(tied):
            values[tied], least[i[tied]] = costs(i[tied], j[tied]), costs(i[tied], labels[i[tied]])
        better = (values < least[i]) | ((values == least[i]) & (j < labels[i]))
        labels[i[better]], least[i[better]] = j[better], values[better]
    return labels
