"""Sparse rows as sparse vectors whose inner product, with an offset, orders pairs nearly as D does.

With a centred form, t(q, x) = t(q, 0) + t(0, x) + scale · (L(q) − L(0))·(R(x) − R(0)). With a
spectrum, the features of 0 are 0 already.
"""

from typing import NamedTuple

import numpy as np

from infobench.divergences.record import Divergence
from infobench.kernels.compile import readonly
from infobench.kernels.threads import run_tasks
from infobench.rows.entries import Entries, column_means
from infobench.rows.inputs import Rows, is_sparse, row_sums
from infobench.tiles.features import best_features

_WAVES, _ENTRIES_PER_TASK = 3, 1 << 15


class SparseLifted(NamedTuple):
    """As `Entries`, with a line of float32 features for each entry."""

    features: np.ndarray
    bounds: np.ndarray
    columns: np.ndarray
    # Of rows to search. A query's own offset changes no order.
    offsets: np.ndarray


class SparseLifting:
    """`depth` is the number of features for each entry."""

    def __init__(self, divergence: Divergence, rows: Rows) -> None:
        self.divergence, self.width, form = divergence, rows.shape[1], divergence.centred
        if form is None:
            self._waves = best_features((divergence.square or divergence).spectrum, _WAVES)
            self.depth = self._waves.count
        else:
            self._reference = divergence.domain.inner(column_means(rows))
            self.depth = len(form.sides[0].features)

    @classmethod
    def of(cls, divergence: Divergence, rows: Rows) -> SparseLifting | None:
        """None without a filter, with zeros that are poles, or with more columns than entries."""
        has_filter = divergence.centred or (divergence.square or divergence).spectrum
        if not (is_sparse(rows) and has_filter and divergence.term) or divergence.factor:
            return None
        has_poles = any(0 in poles for poles in divergence.poles)
        return None if has_poles or rows.shape[1] > rows.nnz else cls(divergence, rows)

    def lift(self, rows: Rows, position: int) -> SparseLifted:
        """Checked float64 rows as queries (0) or as rows to search (1). Overflows stay in."""
        entries = Entries.of(rows)
        features = np.empty((entries.size, self.depth), np.float32)
        offsets = np.zeros(rows.shape[0])

        @np.errstate(all="ignore")
        def fill(span: slice) -> None:
            bounds = entries.bounds[span.start : span.stop + 1]
            stored = slice(bounds[0], bounds[-1])
            features[stored], alone = self._parts(
                entries.values[stored], entries.columns[stored], position
            )
            if position:
                offsets[span] = row_sums(alone, bounds - bounds[0])

        run_tasks(fill, entries.tasks(_ENTRIES_PER_TASK))
        return SparseLifted(readonly(features), *entries[1:], readonly(offsets))

    def _parts(
        self, values: np.ndarray, columns: np.ndarray, position: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The entries' features, with the scale on the queries' side, and their offsets."""
        form, term = self.divergence.centred, self.divergence.term
        if form is None:
            features = self._waves.embed(values[:, None])
            return features * (1 if position else -2), np.einsum("ij,ij->i", features, features)
        assert term is not None
        reference, zeros = self._reference[columns], np.zeros_like(values)
        gaps = [f(values, reference) - f(zeros, reference) for f in form.sides[position].features]
        return np.column_stack(gaps) * (1 if position else form.scale), term(zeros, values)
