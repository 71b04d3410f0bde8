"""Tiles of a divergence matrix between dense rows: fast forms first, then repair."""

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from infobench.divergences.forms import Form
from infobench.divergences.inputs import Rows, as_dense
from infobench.divergences.record import Divergence
from infobench.kernels.compile import kernel
from infobench.kernels.products import BLOCK
from infobench.kernels.threads import run_tasks, spans
from infobench.tiles.operands import Operand, Plan
from infobench.tiles.tile import Tile, margin, repair, settle, unknown

# Rough costs in nanoseconds, for choosing between a form and the stable term.
_TERM_COST, _PAIR_COST = 3.0, 15.0
_OPERAND_COST, _ENTRY_COST, _TILE_COST = 6.0, 1.5, 60_000.0
# A tile stays in the second-level cache, and takes a fraction of a second.
_TILE_SIDE, _TILE_NANOSECONDS = 3 * BLOCK, 2e8


class DenseTiles:
    """Computes tiles, and keeps the operands that they share until `forget` is called."""

    def __init__(self, divergence: Divergence, X: Rows, Y: Rows) -> None:
        self._divergence, self._rows = divergence, (X, Y)
        self._made: dict[tuple[Any, ...], Any] = {}
        self._locks: dict[tuple[Any, ...], threading.Lock] = {}
        single = X.dtype == np.float32
        self._attempts = [
            (form, np.dtype(dtype))
            for form in divergence.forms
            for dtype in ([np.float32] if single and form.has_float32 else []) + [np.float64]
        ]

    @property
    def tile_shape(self) -> tuple[int, int]:
        (n, width), m = self._rows[0].shape, self._rows[1].shape[0]
        forms = self._divergence.forms
        cost = forms[0].cost if forms and min(n, m) > 2 else _TERM_COST
        area = min(_TILE_SIDE**2, _TILE_NANOSECONDS / (cost * width))
        side = math.isqrt(int(area))
        unit = BLOCK if side >= BLOCK else BLOCK // 4 if side >= BLOCK // 4 else 1
        side = max(side // unit * unit, 1)
        # A thin matrix takes long tiles, while their operands stay small.
        stretch = max(min(side // max(min(n, m), 1), (1 << 19) // (side * width)), 1)
        return (side, side * stretch) if n < m else (side * stretch, side)

    @property
    def bytes_per_row(self) -> int:
        """At most how much is kept for each row, on each side."""
        features = sum(len(f.sides[0].features) * t.itemsize for f, t in self._attempts)
        return features * self._rows[0].shape[1] + 24 * len(self._attempts)

    def forget(self, position: int) -> None:
        """Drop the operands of the left (0) or right (1) rows."""
        for key in [key for key in self._made if key[0] == position]:
            del self._made[key], self._locks[key]

    def values(self, tile: Tile) -> np.ndarray:
        """The tile's float64 values, in the top left corner of a C-ordered array."""
        area = math.prod(tile.shape)
        values, missing = None, area
        for attempt, (form, dtype) in enumerate(self._attempts):
            if not self._pays(form, dtype, area, missing):
                continue
            found, missing = self._by_form(attempt, tile)
            if values is not None:
                missing = _fill_in(found, values, *tile.shape)
            values = found
        if values is None:
            values = unknown(tile)
        if missing:
            repair(values, tile, self._divergence, *self._rows)
        return values

    def _pays(self, form: Form, dtype: np.dtype, area: int, missing: int) -> bool:
        (n, width), m = self._rows[0].shape, self._rows[1].shape[0]
        per_coordinate = form.cost * dtype.itemsize / 8 + _OPERAND_COST * (1 / n + 1 / m)
        term_cost = _TERM_COST + (0 if form.factor is None else 0.05 * form.factor.shape[1])
        by_form = area * (_ENTRY_COST + per_coordinate * width) + _TILE_COST
        return by_form < missing * (_PAIR_COST + term_cost * width)

    def _by_form(self, attempt: int, tile: Tile) -> tuple[np.ndarray, int]:
        plan = self._once(("plan", attempt), lambda: self._plan(*self._attempts[attempt]))
        right, left = self._operand(plan, 1, tile.columns), self._operand(plan, 0, tile.rows)
        form = plan.form
        totals = form.product.multiply(left.packed, right.packed, plan.parameter, tile.skew >= 0)
        missing = settle(totals, tile, form.scale, (left.terms, right.terms), form.link)
        if left.has_pole or right.has_pole:
            masks = self._pole_masks(0, tile.rows), self._pole_masks(1, tile.columns)
            missing -= _mark_infinite(totals, tile.skew, *masks)
        return totals, missing

    def _plan(self, form: Form, dtype: np.dtype) -> Plan:
        mean = self._once(("mean",), self._mean)
        return Plan.of(form, dtype, mean, margin(self._rows[0].dtype, form.link))

    def _mean(self) -> np.ndarray:
        X, Y = self._rows
        total = np.zeros(X.shape[1])
        with np.errstate(all="ignore"):  # a mean that overflows sends every pair to repair
            for rows in (X,) if X is Y else (X, Y):
                blocks = [(rows, span) for span in spans(rows.shape[0], (1 << 24) // X.shape[1])]
                for part in run_tasks(lambda b: b[0][b[1]].sum(axis=0, dtype=np.float64), blocks):
                    total += part / (rows.shape[0] * (1 if X is Y else 2))
        return total

    def _operand(self, plan: Plan, position: int, span: slice) -> Operand:
        def make() -> Operand:
            rows, argument = (
                as_dense(self._rows[position][span]),
                position ^ self._divergence.swapped,
            )
            return plan.operand(rows, position, argument, self._divergence.poles[position])

        return self._once((position, plan, span.start, span.stop), make)

    def _pole_masks(self, position: int, span: slice) -> np.ndarray:
        """Bit sets, such that a pair is infinite if its left and right sets meet."""

        def make() -> np.ndarray:
            rows = self._rows[position][span]
            parts = [
                np.packbits(rows == pole if side == position else rows != pole, axis=1)
                for side, poles in enumerate(self._divergence.poles)
                for pole in poles
            ]
            spare = np.zeros((len(rows), -sum(part.shape[1] for part in parts) % 8), np.uint8)
            return np.hstack([*parts, spare]).view(np.uint64)

        return self._once((position, "poles", span.start, span.stop), make)

    def _once(self, key: tuple[Any, ...], make: Callable[[], Any]) -> Any:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._made:
                self._made[key] = make()
            return self._made[key]


@kernel
def _fill_in(values: np.ndarray, earlier: np.ndarray, height: int, width: int) -> int:
    """Fill NaNs from an earlier attempt; returns how many remain."""
    missing = 0
    for i in range(height):
        for j in range(width):
            values[i, j] = earlier[i, j] if math.isnan(values[i, j]) else values[i, j]
            missing += math.isnan(values[i, j])
    return missing


@kernel
def _mark_infinite(values: np.ndarray, skew: int, left: np.ndarray, right: np.ndarray) -> int:
    """Set the pairs whose bit sets meet to infinity; returns how many of them were NaN."""
    resolved = 0
    for i in range(len(left)):
        for j in range(max(i + skew, 0), len(right)):
            for word in range(left.shape[1]):
                if left[i, word] & right[j, word]:
                    resolved += math.isnan(values[i, j])
                    values[i, j] = math.inf
                    break
    return resolved
