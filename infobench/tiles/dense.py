"""Tiles of a divergence matrix between dense rows: a fast form, then clusters, then the rest."""

import threading

import numpy as np

from infobench.divergences.inputs import Rows, as_dense
from infobench.divergences.record import Divergence
from infobench.kernels.compile import readonly
from infobench.tiles.pending import Pending, Window
from infobench.tiles.plans import TILE_COST, Attempt, plan_for
from infobench.tiles.poles import mark_infinite
from infobench.tiles.sweep import Block, mean_of
from infobench.tiles.tile import NO_SKEW, Source, Tile, margin

# The sides of the sample of pairs on which forms are tried, if that is little beside the job.
_SAMPLE, _WORTH_A_SAMPLE = (12, 16), 3e5


class DenseTiles(Source):
    def __init__(self, divergence: Divergence, X: Rows, Y: Rows) -> None:
        super().__init__(divergence, X, Y)
        (n, self._width), m = X.shape, Y.shape[0]
        self._plan = plan = plan_for(divergence, X.dtype, n, m, self._width, X is Y)
        self.tile_shape, self._attempts = plan.tile_shape, plan.attempts
        if len(plan.attempts) > 1:
            job, trial = (plan.attempts[0].cost(*sides, self._width) for sides in ((n, m), _SAMPLE))
            if job > max(_WORTH_A_SAMPLE, 10 * trial):
                self._attempts = self._best_first()

    def _best_first(self) -> list[Attempt]:
        """Start with the form that leaves least to do, to judge by a sample."""
        X, Y = (
            as_dense(rows[rows.shape[0] // (2 * side) :: -(-rows.shape[0] // side)].copy())
            for rows, side in zip(self._rows, _SAMPLE, strict=True)
        )
        costs: dict[Attempt, float] = {}
        for attempt in self._attempts:
            cost = attempt.cost(*self.tile_shape, self._width)
            if cost >= min(costs.values(), default=np.inf):
                break
            values = self._values(attempt, X, Y)
            failed = np.count_nonzero(values != values) / values.size
            costs[attempt] = cost * (1 + 4 * max(failed - 0.05, 0))
            if failed <= 0.05:
                break
        best = min(costs, key=costs.__getitem__)
        return [best, *(attempt for attempt in self._attempts if attempt is not best)]

    def _estimate(self, tile: Tile, window: Window) -> Pending | None:
        (height, length), attempts = tile.shape, self._attempts
        if not (attempts and self._pays(attempts[0], height, length, height * length, 0.0)):
            return Pending(window, everything=True)
        blocks = self._block(0, tile.rows), self._block(1, tile.columns)
        if not self._sweep(attempts[0], *blocks, window):
            return None
        pending = Pending(window)
        self._fill_clusters(tile, pending)
        for attempt in attempts[1:]:
            if self._pays(attempt, height, length, pending.count):
                found = np.empty(tile.shape)
                self._sweep(attempt, *blocks, Window(found, 0, 0, *tile.shape, tile.skew))
                pending.fill(found, np.arange(height), np.arange(length))
        return pending

    def _fill_clusters(self, tile: Tile, pending: Pending) -> None:
        """Take each tight cluster alone, so that a centred form expands around its own mean."""
        attempt = self._plan.for_clusters
        for i, j, lacking in pending.clusters(3 * TILE_COST / self._plan.pair_cost):
            X = as_dense(self._rows[0][tile.rows.start + i])
            Y = as_dense(self._rows[1][tile.columns.start + j])
            if mean_of(X, Y)[1]:
                pending.fill(np.zeros((len(i), len(j))), i, j)
            elif attempt is not None and self._pays(attempt, len(i), len(j), lacking):
                pending.fill(self._values(attempt, X, Y), i, j)

    def _pays(
        self, attempt: Attempt, n: int, m: int, lacking: int, start: float = TILE_COST
    ) -> bool:
        return start + attempt.cost(n, m, self._width) < lacking * self._plan.pair_cost + TILE_COST

    def _values(self, attempt: Attempt, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        found = np.empty((len(X), len(Y)))
        self._sweep(attempt, *self._blocks(X, Y), Window(found, 0, 0, *found.shape, NO_SKEW))
        return found

    def _sweep(self, attempt: Attempt, left: Block, right: Block, window: Window) -> bool:
        unknown, has_pole = attempt.sweep(left, right, window)
        if has_pole:
            mark_infinite(self._divergence, left.rows, right.rows, window)
        return unknown

    def _block(self, position: int, span: slice) -> Block:
        """One side of a tile, as the forms take it."""
        return Block(self._rows[position][span])

    def _blocks(self, X: np.ndarray, Y: np.ndarray) -> tuple[Block, Block]:
        """The same, for any rows."""
        return Block(X), Block(Y)


class FactoredTiles(DenseTiles):
    """For a quadratic form, on dense or sparse rows. Tiles share their rows' images."""

    def __init__(self, divergence: Divergence, X: Rows, Y: Rows) -> None:
        factor = divergence.forms[0].factor
        assert factor is not None
        self._factor, self._margin = factor, margin(X.dtype, None)
        samples = (as_dense(rows[:: rows.shape[0] // 16 + 1].copy()) for rows in (X, Y))
        self._origin = mean_of(*samples)[0]
        self._kept: dict[tuple[int, int, int], tuple[threading.Lock, list[Block]]] = {}
        self.bytes_per_row = 8 * factor.matrix.shape[1]
        super().__init__(divergence, X, Y)

    def forget(self, position: int) -> None:
        self._kept = {key: kept for key, kept in self._kept.items() if key[0] != position}

    def _block(self, position: int, span: slice) -> Block:
        lock, kept = self._kept.setdefault(
            (position, span.start, span.stop), (threading.Lock(), [])
        )
        with lock:
            if not kept:
                kept.append(self._images(as_dense(self._rows[position][span]), self._origin))
        return kept[0]

    def _blocks(self, X: np.ndarray, Y: np.ndarray) -> tuple[Block, Block]:
        origin = mean_of(X, Y)[0]
        return self._images(X, origin), self._images(Y, origin)

    def _images(self, rows: np.ndarray, origin: np.ndarray) -> Block:
        images, thresholds = self._factor.images(rows, origin, self._margin)
        return Block(readonly(images), thresholds)
