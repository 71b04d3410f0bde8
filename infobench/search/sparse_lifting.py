"""Sparse and smoothed rows as sparse vectors whose product, with an offset, orders pairs as D does.

A spectrum gives that order nearly. The identity is that of `tiles/sparse_operands.py`: an entry's
features are taken less those of its row's level, and two more columns make up for that.
"""

from typing import NamedTuple

import numpy as np

from infobench.divergences.forms import Side, affine
from infobench.divergences.record import Divergence
from infobench.kernels.compile import readonly
from infobench.kernels.threads import run_tasks
from infobench.rows.inputs import Rows, is_smoothed, is_sparse, over_background, row_spans, row_sums
from infobench.rows.smoothed import Smoothed
from infobench.tiles.features import best_features

_WAVES, _ENTRIES_PER_TASK = 3, 1 << 15


class SparseLifted(NamedTuple):
    """As `Entries`, with a line of float32 features for each entry."""

    features: np.ndarray
    bounds: np.ndarray
    columns: np.ndarray
    # Of rows to search. A query's own offset changes no order.
    offsets: np.ndarray


def as_smoothed(rows: Rows, background: np.ndarray | None = None) -> Smoothed:
    return rows if is_smoothed(rows) else over_background(rows, background)


class SparseLifting:
    """`depth` is the number of features for each entry, and `width` that of the columns."""

    def __init__(self, divergence: Divergence, rows: Smoothed) -> None:
        self.divergence, self.width, self._background = (
            divergence,
            rows.shape[1] + 2,
            rows.background,
        )
        if form := divergence.centred:
            self._sides, self._scale = form.sides, form.scale
        else:
            waves = best_features((divergence.square or divergence).spectrum, _WAVES)
            side = Side(tuple(waves.waves), affine(float(waves.weights.sum())))
            self._sides, self._scale = (side, side), -2.0
        self.depth = len(self._sides[0].features)
        with np.errstate(over="ignore", invalid="ignore"):
            self._reference = float(rows.sum()) / len(rows) / rows.background_sum

    @classmethod
    def of(cls, divergence: Divergence, rows: Rows) -> SparseLifting | None:
        """None without a filter, with zeros that are poles, or with more columns than entries."""
        has_filter = divergence.centred or (divergence.square or divergence).spectrum
        if not ((is_sparse(rows) or is_smoothed(rows)) and has_filter and divergence.term):
            return None
        rows = as_smoothed(rows)
        has_poles = any(0 in poles for poles in divergence.poles) and not rows.levels.all()
        is_scalable = rows.background is None or (
            divergence.is_homogeneous and rows.background.all()
        )
        if divergence.factor or has_poles or not is_scalable or rows.shape[1] > rows.stored.nnz:
            return None
        return cls(divergence, rows)

    def lift(self, given: Rows, position: int) -> SparseLifted:
        """Checked float64 rows as queries (0) or as rows to search (1). Overflows stay in."""
        rows = as_smoothed(given, self._background)
        stored, whole = rows.stored, rows.background_sum
        bounds, offsets = stored.indptr + 2 * np.arange(len(rows) + 1), np.zeros(len(rows))
        features = np.empty((bounds[-1], self.depth), np.float32)
        columns = np.empty(bounds[-1], np.uint32 if self.width < 2**32 else np.uint64)

        @np.errstate(all="ignore")
        def fill(span: slice) -> None:
            starts = stored.indptr[span.start : span.stop + 1]
            own, starts = slice(starts[0], starts[-1]), starts - starts[0]
            owners = np.arange(len(starts) - 1).repeat(np.diff(starts))
            weights = 1.0 if self._background is None else self._background[stored.indices[own]]
            bases = self._parts(rows.levels[span], position)
            gaps = self._parts(stored.data[own] / weights, position) - bases[:, owners]
            sums = np.array([row_sums(gap * weights, starts) for gap in gaps])
            if position:
                scale, extras = 1.0, (whole * bases + sums, bases)
                offsets[span] = extras[0][-1]
            else:
                scale, extras = self._scale, (bases, sums)
            places = bounds[span.start] + np.arange(len(owners)) + 2 * owners + 2
            columns[places] = stored.indices[own] + 2
            for feature, gap in enumerate(gaps[: self.depth]):
                features[places, feature] = gap * (scale * np.sqrt(weights))
            for column, extra in enumerate(extras):
                columns[bounds[span] + column] = column
                features[bounds[span] + column] = scale * extra[: self.depth].T

        run_tasks(fill, row_spans(stored.indptr, _ENTRIES_PER_TASK))
        return SparseLifted(*map(readonly, (features, bounds, columns, offsets)))

    def _parts(self, entries: np.ndarray, position: int) -> np.ndarray:
        """A line for each feature, and for rows to search one more for the offset."""
        side = self._sides[position]
        assert side.offset is not None
        parts = (*side.features, side.offset) if position else side.features
        return np.array([part(entries, self._reference) for part in parts])
