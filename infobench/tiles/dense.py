"""Tiles of a divergence matrix between dense rows: a fast form, then clumps, then the rest."""

import threading

import numpy as np

from infobench.divergences.record import Divergence
from infobench.kernels import costs
from infobench.kernels.compile import readonly
from infobench.rows.inputs import Rows, as_dense
from infobench.tiles.clumps import clumps_among, means_of
from infobench.tiles.fast import Block, Outcome
from infobench.tiles.pending import Pending
from infobench.tiles.plans import Attempt, plan_for
from infobench.tiles.poles import mark_infinite
from infobench.tiles.tile import Source, Tile, margin
from infobench.tiles.window import NO_SKEW, Window

# Other forms are tried if this share of a sample fails. A failure costs about so many values.
_TOLERATED, _PENALTY = 0.08, 2.5


class DenseTiles(Source):
    def __init__(
        self, divergence: Divergence, X: Rows, Y: Rows, in_place: bool, rough: bool = False
    ) -> None:
        super().__init__(divergence, X, Y)
        (n, self._width), m = X.shape, Y.shape[0]
        self._plan = plan_for(divergence, X.dtype, n, m, self._width, X is Y, in_place, rough)
        self.tile_shape = self._plan.tile_shape

    def _estimate(self, tile: Tile, window: Window) -> Pending | None:
        if not self._plan.attempts:
            return Pending(window, everything=True)
        left, right = self._block(0, tile.rows), self._block(1, tile.columns)
        used, outcome = self._by_best_form(left, right, window)
        if outcome.has_pole:
            mark_infinite(self._divergence, left.rows, right.rows, window)
        if not outcome.may_lack:
            return None
        pending = Pending(window)
        while self._fills_clumps(tile, pending):
            pass
        for attempt, cost in self._plan.attempts.items():
            if (
                attempt is not used
                and 2 * cost + costs.TILE_START < pending.count * self._plan.pair_cost
            ):
                found = np.empty(tile.shape)
                attempt.compiled(left, right, Window(found, 0, 0, *tile.shape, tile.skew))
                rows, columns = map(np.arange, tile.shape)
                pending.fill(found, rows, columns, np.array([(0, 0), tile.shape]))
        return pending

    def _by_best_form(self, left: Block, right: Block, window: Window) -> tuple[Attempt, Outcome]:
        """Write the values by the form that leaves least to do, to judge by samples."""
        expected: dict[Attempt, float] = {}
        for attempt, cost in self._plan.attempts.items():
            if expected and cost >= min(expected.values()):
                break
            outcome = attempt.compiled(
                left, right, window, _TOLERATED if self._plan.samples else 1.0
            )
            if not outcome.refused:
                return attempt, outcome
            expected[attempt] = cost * (1 + _PENALTY * outcome.refused)
        best = min(expected, key=expected.__getitem__)
        return best, best.compiled(left, right, window)

    def _fills_clumps(self, tile: Tile, pending: Pending) -> bool:
        """Take each tight clump alone, around its own mean; tell if that did much."""
        attempt, pair_cost = self._plan.for_clumps, self._plan.pair_cost
        if pending.count * pair_cost < 4 * costs.TILE_START + costs.CLUMP_START:
            return False
        rates = attempt.rates(self._width) if attempt else (1.0, float(self._width))
        rows, columns, bounds, lacking = clumps_among(pending, pair_cost, *rates)
        if lacking * pair_cost < 4 * costs.TILE_START:
            return False
        X = as_dense(self._rows[0][tile.rows.start + rows])
        Y = as_dense(self._rows[1][tile.columns.start + columns])
        (means, equal), sizes = means_of(X, Y, bounds), np.diff(bounds, axis=0)
        found = np.empty((len(rows), sizes[:, 1].max()))
        if attempt is not None and not equal.all():
            window = Window(found, 0, 0, len(found), found.shape[1], NO_SKEW)
            left, right = self._blocks(X, Y, means, sizes)
            attempt.compiled(left, right, window, bounds=bounds)
        else:
            found.fill(np.nan)
        found[np.repeat(equal, sizes[:, 0])] = 0.0
        return 4 * pending.fill(found, rows, columns, bounds) > lacking

    def _block(self, position: int, span: slice) -> Block:
        """One side of a tile, as the forms take it."""
        return Block(self._rows[position][span])

    def _blocks(
        self, X: np.ndarray, Y: np.ndarray, means: np.ndarray, sizes: np.ndarray
    ) -> list[Block]:
        """The same for clumps, which have these means, and so many rows on each side."""
        return [Block(X), Block(Y)]


class FactoredTiles(DenseTiles):
    """For a quadratic form, on dense or sparse rows. Tiles share their rows' images."""

    def __init__(self, divergence: Divergence, X: Rows, Y: Rows, in_place: bool) -> None:
        factor = divergence.factor
        assert factor is not None
        self._factor, self._margin = factor, margin(X.dtype, None)
        left, right = (as_dense(rows[:: rows.shape[0] // 16 + 1].copy()) for rows in (X, Y))
        self._origin = means_of(left, right)[0]
        self._kept: dict[tuple[int, int, int], tuple[threading.Lock, list[Block]]] = {}
        self.bytes_per_row = 8 * factor.matrix.shape[1]
        super().__init__(divergence, X, Y, in_place)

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

    def _blocks(
        self, X: np.ndarray, Y: np.ndarray, means: np.ndarray, sizes: np.ndarray
    ) -> list[Block]:
        origins = (np.repeat(means, counts, axis=0) for counts in sizes.T)
        return list(map(self._images, (X, Y), origins, strict=True))

    def _images(self, rows: np.ndarray, origin: np.ndarray) -> Block:
        images, thresholds = self._factor.images(rows, origin, self._margin)
        return Block(readonly(images), thresholds)
