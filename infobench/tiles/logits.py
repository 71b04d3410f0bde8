"""Tiles of which one side or both are logits, from their rows' probabilities.

Rounding the probabilities matters only between close rows, and raising the least of them to a
floor only where the term goes on growing there. Those pairs are left to the form in logarithms.
"""

import math
from dataclasses import replace

import numpy as np

from infobench.divergences.record import Divergence
from infobench.kernels.products import PackedMatrix
from infobench.rows.inputs import Rows, as_dense, in_float64, is_logits
from infobench.rows.logits import EXP, FLOOR
from infobench.tiles.expanded import ExpandedTiles, Matrix

# Probabilities err by about 3e-15, which is within the promise for rows that differ by this share.
_LEAST_GAP = {np.dtype("f4"): 1e-9, np.dtype("f8"): 1e-3}


class LogitTiles(ExpandedTiles):
    def __init__(self, divergence: Divergence, X: Rows, Y: Rows, matrix: Matrix) -> None:
        super().__init__(divergence, X, Y, matrix)
        self._least = 0.0
        self._tails: tuple[float | None, ...] = 0.0, 0.0
        if divergence.in_logs:
            gap = _LEAST_GAP[X.dtype] / 2
            self._least = divergence(np.array([0.5 + gap, 0.5 - gap]), np.full(2, 0.5))
            self._tails = divergence.in_logs.tails[:: -1 if divergence.swapped else 1]

    def _values(self, sides: list[Rows]) -> np.ndarray:
        expanded = [_expanded(rows) for rows in sides]
        values = self._matrix(self._divergence, expanded[0][0], expanded[1][0])
        for place, (slope, (_, raised)) in enumerate(zip(self._tails, expanded, strict=True)):
            if raised and slope != 0:
                by_own_rows = values.T if place else values
                _correct(by_own_rows, sides[place], sides[1 - place], slope)
        values[~(values >= self._least)] = math.nan
        return values


def _expanded(rows: Rows) -> tuple[np.ndarray, bool]:
    probabilities, raised = rows.expanded() if is_logits(rows) else (as_dense(rows), False)
    return in_float64(as_dense(probabilities)), raised


def _correct(values: np.ndarray, rows: Rows, others: Rows, slope: float | None) -> None:
    """Add what the floor took from the logarithms of `rows`, if the term is linear in them."""
    logs = _logs(rows)
    deficits = np.where(logs > -math.inf, np.maximum(math.log(FLOOR) - logs, 0), 0)
    if slope is None:
        values[deficits.any(axis=1)] = math.nan
    else:
        weights = EXP(_logs(others)) if is_logits(others) else _expanded(others)[0]
        values += slope * PackedMatrix(weights.T).after(deficits)


def _logs(rows: Rows) -> np.ndarray:
    return replace(rows, in_logs=True).expanded()[0]
