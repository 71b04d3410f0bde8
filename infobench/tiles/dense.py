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
from infobench.kernels.products import BLOCK, multiply_into
from infobench.kernels.threads import run_tasks, spans
from infobench.tiles.operands import Operand, Plan, pole_masks
from infobench.tiles.tile import Source, Tile, Window, link_handle, margin, mark_unknown, settle

# Rough costs in nanoseconds, for choosing between a form and the stable term.
_TERM_COST, _PAIR_COST = 3.0, 15.0
_OPERAND_COST, _ENTRY_COST, _TILE_COST, _RECENTRING_COST = 6.0, 1.5, 6e4, 4e5
# A tile stays in the second-level cache, and takes a fraction of a second.
_TILE_SIDE, _TILE_NANOSECONDS = 3 * BLOCK, 2e8
_ENTRIES_WORTH_A_THREAD = 1 << 17


class DenseTiles(Source):
    """Keeps the operands that tiles share until `forget` is called."""

    def __init__(self, divergence: Divergence, X: Rows, Y: Rows) -> None:
        super().__init__(divergence, X, Y)
        self._made: dict[tuple[Any, ...], Any] = {}
        self._locks: dict[tuple[Any, ...], threading.Lock] = {}
        single = X.dtype == np.float32
        self._attempts = [
            (form, np.dtype(dtype))
            for form in divergence.forms
            for dtype in ([np.float32] if single and form.has_float32 else []) + [np.float64]
        ]
        self.bytes_per_row = sum(
            len(form.sides[0].features) * X.shape[1] * dtype.itemsize + 24
            for form, dtype in self._attempts
        )
        width = X.shape[1]
        term_cost = _TERM_COST + (0.05 * width if divergence.term is None else 0)
        self._pair_cost = _PAIR_COST + term_cost * width
        self.tile_shape = _tile_shape(divergence, X.shape[0], *Y.shape)

    def forget(self, position: int) -> None:
        for key in [key for key in self._made if key[0] == position]:
            del self._made[key], self._locks[key]

    def _estimate(self, tile: Tile, window: Window) -> bool:
        missing, tried = self._by_forms(tile, window)
        if tried and self._is_worth_recentring(missing):
            self._recentre(tile, window)
        return missing > 0

    def _by_forms(self, tile: Tile, window: Window) -> tuple[int, bool]:
        """How many entries the forms leave as NaN, and whether any form was worth trying."""
        area = missing = window.height * window.width
        tried = False
        for attempt, (form, dtype) in enumerate(self._attempts):
            if missing and self._pays(form, dtype, area, missing):
                missing, tried = self._by_form(attempt, tile, window, keep_known=tried), True
        if not tried:
            mark_unknown(*window)
        return missing, tried

    def _is_worth_recentring(self, missing: int) -> bool:
        return missing * self._pair_cost > _RECENTRING_COST

    def _recentre(self, tile: Tile, window: Window) -> None:
        """Try each tight cluster among the NaNs again, expanded around its own mean."""
        values = window.view
        pending = np.triu(np.isnan(values), tile.skew) if tile.is_cut else np.isnan(values)
        counts = pending.sum(axis=1, dtype=np.int32)
        while True:
            j = np.flatnonzero(pending[counts.argmax()])
            i = np.flatnonzero(pending[:, j[-1:]].any(axis=1))
            if not self._is_worth_recentring(min(len(i) * len(j), int(counts[i].sum()))):
                return
            counts[i] = 0
            X, Y = self._rows[0][tile.rows.start + i], self._rows[1][tile.columns.start + j]
            part = Tile(slice(0, len(i)), slice(0, len(j)))
            found = np.empty(part.shape, values.dtype)
            source = DenseTiles(self._divergence, as_dense(X), as_dense(Y))
            left, _ = source._by_forms(part, Window(found, 0, 0, *part.shape, part.skew))
            _fill_in(found, i, j, *window)
            pending[i] = False
            if 2 * left > found.size:  # closeness was not the trouble
                return

    def _pays(self, form: Form, dtype: np.dtype, area: int, missing: int) -> bool:
        (n, width), m = self._rows[0].shape, self._rows[1].shape[0]
        per_coordinate = form.cost * dtype.itemsize / 8 + _OPERAND_COST * (1 / n + 1 / m)
        by_form = area * (_ENTRY_COST + per_coordinate * width) + _TILE_COST
        return by_form < missing * self._pair_cost

    def _by_form(self, attempt: int, tile: Tile, window: Window, keep_known: bool) -> int:
        plan = self._once(("plan", attempt), lambda: self._plan(*self._attempts[attempt]))
        sides = [(1, tile.columns), (0, tile.rows)]
        if sum(tile.shape) * self._rows[0].shape[1] > _ENTRIES_WORTH_A_THREAD:
            # With a single tile, the other threads have nothing else to do.
            right, left = run_tasks(lambda side: self._operand(plan, *side), sides)
        else:
            right, left = (self._operand(plan, *side) for side in sides)
        form = plan.form
        product = (form.product.address(plan.dtype), left.packed, right.packed, plan.parameter)
        ending = (form.scale, left.terms, right.terms, link_handle(form.link), keep_known)
        missing = _sweep(*product, *ending, *window)
        if left.has_pole or right.has_pole:
            masks = self._pole_masks(0, tile.rows), self._pole_masks(1, tile.columns)
            missing -= _mark_infinite(*masks, *window)
        return missing

    def _plan(self, form: Form, dtype: np.dtype) -> Plan:
        mean = self._once(("mean",), self._mean)
        return Plan(form, dtype, mean, margin(self._rows[0].dtype, form.link))

    def _mean(self) -> np.ndarray:
        """Halfway between the two sets' means. If it overflows, every pair goes to repair."""
        X, Y = self._rows
        total = np.zeros(X.shape[1])
        for rows in (X,) if X is Y else (X, Y):
            share = (1 if X is Y else 0.5) / rows.shape[0]
            for span in spans(rows.shape[0], (1 << 22) // X.shape[1]):
                _add_rows(as_dense(rows[span]), share, total)
        return total

    def _operand(self, plan: Plan, position: int, span: slice) -> Operand:
        def make() -> Operand:
            rows = as_dense(self._rows[position][span])
            argument = position ^ self._divergence.swapped
            return plan.operand(rows, position, argument, self._divergence.poles[position])

        return self._once((position, plan, span.start, span.stop), make)

    def _pole_masks(self, position: int, span: slice) -> np.ndarray:
        def make() -> np.ndarray:
            return pole_masks(self._divergence, self._rows[position][span], position)

        return self._once((position, "poles", span.start, span.stop), make)

    def _once(self, key: tuple[Any, ...], make: Callable[[], Any]) -> Any:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._made:
                self._made[key] = make()
            return self._made[key]


def _tile_shape(divergence: Divergence, n: int, m: int, width: int) -> tuple[int, int]:
    cost = width * (divergence.forms[0].cost if divergence.forms and min(n, m) > 2 else _TERM_COST)
    # Cheap entries need larger tiles, to outweigh Python's work on each.
    side = _TILE_SIDE * (2 if cost < 3 else 1)
    side = max(min(side, math.isqrt(int(_TILE_NANOSECONDS / cost))), 1)
    unit = BLOCK // 2 if side >= BLOCK else BLOCK // 4 if side >= BLOCK // 4 else 1
    # Equal parts, so that no thread is left with the only large tile.
    longer = max(n, m, 1)
    parts = -(-longer // (side // unit * unit))
    side = -(-longer // (parts * unit)) * unit
    # A thin matrix takes long tiles, while their operands stay small.
    stretch = max(min(side // max(min(n, m), 1), (1 << 19) // (side * width)), 1)
    return (side, side * stretch) if n < m else (side * stretch, side)


@kernel
def _add_rows(rows: np.ndarray, share: float, total: np.ndarray) -> None:
    for i in range(len(rows)):
        for k in range(len(total)):
            total[k] += share * rows[i, k]


@kernel
def _sweep(
    address: int,
    left: np.ndarray,
    right: np.ndarray,
    parameter: float,
    scale: float,
    left_terms: np.ndarray,
    right_terms: np.ndarray,
    link: int,
    keep_known: bool,
    array: np.ndarray,
    top: int,
    first: int,
    height: int,
    width: int,
    skew: int,
) -> int:
    """Multiply and settle a few rows at a time, while their totals are still in cache."""
    rows, columns = left.shape[2], len(right) * right.shape[2]
    # A right operand that fits the second-level cache is cheap to read again for each strip.
    strips = 1 if right.nbytes <= 1 << 17 else BLOCK // rows
    totals = np.empty((strips * rows, columns))
    missing = 0
    for strip in range(0, len(left), strips):
        row = strip * rows
        multiply_into(address, left[strip : strip + strips], right, totals, parameter, skew + row)
        sides = (scale, left_terms, right_terms, link, keep_known)
        missing += settle(totals, row, *sides, array, top, first, height, width, skew)
    return missing


@kernel
def _fill_in(found: np.ndarray, rows: np.ndarray, columns: np.ndarray, *window: Any) -> None:
    """Replace the window's NaNs in the given rows and columns."""
    array, top, first, _, _, skew = window
    for a, i in enumerate(rows):
        for b, j in enumerate(columns):
            if j >= i + skew and math.isnan(array[top + i, first + j]):
                array[top + i, first + j] = found[a, b]


@kernel
def _mark_infinite(left: np.ndarray, right: np.ndarray, *window: Any) -> int:
    """Set the pairs whose bit sets meet to infinity; returns how many of them were NaN."""
    array, top, first, height, width, skew = window
    resolved = 0
    for i in range(height):
        out = array[top + i, first:]
        for j in range(np.uintp(max(i + skew, 0)), np.uintp(width)):
            for word in range(left.shape[1]):
                if left[i, word] & right[j, word]:
                    resolved += math.isnan(out[j])
                    out[j] = math.inf
                    break
    return resolved
