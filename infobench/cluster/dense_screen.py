"""A screen for dense rows: the 16-bit filter, with the rows coded once and the centres each time.

The centres are the filter's queries, so that a vector holds one centre's values for many rows.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from infobench.cluster.costs import CROWDED, NOWHERE, Costs, is_only, least_of_each
from infobench.cluster.problem import Problem
from infobench.cluster.sharp_screen import SharpScreen
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.lanes import Lanes, Variable, maximum, minimum, where
from infobench.kernels.threads import run_tasks, spans
from infobench.tiles.scan import HEIGHT, WIDTH, scan_strip
from infobench.tiles.shortlist import FEW_ROWS, Filter

# Five features a coordinate bracket JS within 0.4%, which separates most rows' two best centres.
_WAVES = 5
# Multiply-adds in a task, and its rows if that is within those bounds.
_LEAST_WORK, _MOST_WORK, _ROWS_PER_TASK = 1 << 23, 1 << 26, 1 << 13
# Labels are counted in float32 lanes.
_MOST_CENTRES = 1 << 24


class DenseScreen:
    """A `Screen`."""

    def __init__(self, sieve: Filter, rows: np.ndarray) -> None:
        self._sieve, self._rows = sieve, sieve.code(rows, 1)
        self._sharp: SharpScreen | None = None
        self._doubts = 0

    @classmethod
    def of(cls, problem: Problem) -> DenseScreen | None:
        if len(problem.weights) < FEW_ROWS:
            return None
        sieve = Filter.of(problem.divergence.reversed, problem.rows, _WAVES)
        return None if sieve is None else cls(sieve, problem.rows)

    def nearest(self, costs: Costs) -> np.ndarray:
        count, (low, high) = len(costs.centres), self._sieve.lifting.bracket
        labels, operands = np.full(len(costs.rows), CROWDED), self._operands(costs)
        # With more candidates than this, a row is cheaper by tiles.
        most = min(8 + count // 32 + min(costs.rows.shape[1] // 8, 24), 256)

        def settle(span: slice) -> tuple[np.ndarray, np.ndarray]:
            return _nearest(*operands, count, high / low, most, span.start, labels[span])

        if count <= _MOST_CENTRES:
            i, j = map(np.concatenate, zip(*run_tasks(settle, self._tasks(count)), strict=True))
            if sharp := self._sharp_for(costs, len(i)):
                lower, upper = sharp.bounds(costs.centres, i, j)
                kept = lower <= least_of_each(i, upper)
                i, j, upper = i[kept], j[kept], upper[kept]
                labels[i], unsure = j, ~(is_only(i) & (upper < math.inf))
                i, j = i[unsure], j[unsure]
            i, j, _ = costs.nearest_among(i, j)
            labels[i] = j
        return labels

    def estimates(self, costs: Costs) -> np.ndarray:
        values, operands = np.empty((len(costs.centres), len(costs.rows))), self._operands(costs)
        run_tasks(lambda s: _estimate(*operands, s.start, s.stop, values), self._tasks(len(values)))
        lacking = np.isnan(values)
        if sharp := self._sharp_for(costs, int(np.count_nonzero(lacking))):
            i, j = np.divmod(np.flatnonzero(lacking.T), len(values))
            lower, upper = sharp.bounds(costs.centres, i, j)
            values[j, i] = np.where(upper <= 1.01 * lower, upper, math.nan)
        return values

    def _sharp_for(self, costs: Costs, pairs: int) -> SharpScreen | None:
        """It is made once the stable term has cost as much, unless it would dwarf the rows."""
        (count, width), lifting = costs.rows.shape, self._sieve.lifting
        if pairs < 256 + 4 * len(costs.centres) or lifting.depth > 2 * width:
            return None
        self._doubts += pairs
        if self._sharp is None and self._doubts > count:
            self._sharp = SharpScreen(lifting, costs.rows)
        return self._sharp

    def _operands(self, costs: Costs) -> tuple[Any, ...]:
        count = len(costs.centres)
        padded = costs.centres[np.arange(-(-count // HEIGHT) * HEIGHT).clip(max=count - 1)]
        return *self._sieve.code(readonly(padded), 0)[:3], *self._rows[:3], self._sieve.bias

    def _tasks(self, centres: int) -> list[slice]:
        each = centres * (self._sieve.lifting.depth + 16)
        rows = min(_MOST_WORK // each, max(_ROWS_PER_TASK, _LEAST_WORK // each))
        return spans(len(self._rows.terms), (rows // WIDTH + 1) * WIDTH)


@intrinsic
def _two_least(typing: Any, values: Any, offsets: Any, count: Any, out: Any) -> Any:
    """For each lane of values[:count] + offsets: the second least, and the index of the least."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        values, offsets, out = (
            context.make_array(signature.args[k])(context, builder, arguments[k]).data
            for k in (0, 1, 3)
        )
        zero = Lanes.splat(builder, ir.FloatType()(0.0), WIDTH)
        least, second = Variable(zero + math.inf), Variable(zero + math.inf)
        place, best = Variable(zero), Variable(zero)
        with cgutils.for_range(builder, arguments[2]) as loop:
            offset = Lanes.splat(builder, builder.load(builder.gep(offsets, [loop.index])), WIDTH)
            line = builder.mul(loop.index, loop.index.type(WIDTH))
            value = Lanes.load(builder, values, line, WIDTH) + offset
            best.set(where(value < least.get(), place.get(), best.get()))
            second.set(minimum(second.get(), maximum(least.get(), value)))
            least.set(minimum(least.get(), value))
            place.set(place.get() + 1.0)
        second.get().store(out, 0)
        best.get().store(out, WIDTH)
        return context.get_dummy_value()

    return types.void(values, offsets, types.intp, out), emit


@kernel
def _nearest(
    centres: np.ndarray,
    centre_terms: np.ndarray,
    centre_poles: np.ndarray,
    panels: np.ndarray,
    terms: np.ndarray,
    poles: np.ndarray,
    bias: int,
    count: int,
    stretch: float,
    most: int,
    first: int,
    labels: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Label the rows that have one candidate, and list the candidates of the others."""
    values, limits, hits = _scan_buffers(len(centres))
    offsets, found = np.empty(count, np.float32), np.empty((2, WIDTH), np.float32)
    for centre in range(count):
        offsets[centre] = centre_terms[centre, 1]
    i, j = np.empty(len(labels) * most + 1, np.intp), np.empty(len(labels) * most + 1, np.intp)
    listed = 0

    def lower(lane: int, centre: int) -> float:
        return values[centre, lane] + centre_terms[centre, 1]

    def upper(lane: int, row: int, centre: int) -> float:
        spread = 2.001 * bias * centre_terms[centre, 0] * terms[row, 0]
        return (lower(lane, centre) + spread + centre_terms[centre, 2] + terms[row, 2]) * stretch

    def is_finite(row: int, centre: int) -> bool:
        met = np.uint64(0)
        for word in range(poles.shape[1]):
            met |= poles[row, word] & centre_poles[centre, word]
        return met == 0

    for top in range(0, len(labels), WIDTH):
        panel = (first + top) // WIDTH
        for strip in range(0, len(centres), HEIGHT):
            scan_strip(centres, strip, limits, panels, panel, panel + 1, bias, values[strip:], hits)
        _two_least(values, offsets, count, found)
        for lane in range(min(WIDTH, len(labels) - top)):
            row, best, start = first + top + lane, int(found[1, lane]), listed
            reach = upper(lane, row, best)
            if not (is_finite(row, best) and reach < math.inf):
                reach = math.inf
                for centre in range(count):
                    if upper(lane, row, centre) < reach and is_finite(row, centre):
                        reach = upper(lane, row, centre)
            elif found[0, lane] > reach + abs(reach) * 2.0**-22:  # the sum was in float32
                labels[top + lane] = best
                continue
            for centre in range(count):
                if not lower(lane, centre) > reach and is_finite(row, centre):
                    i[listed], j[listed] = row, centre
                    listed += 1
                    if listed - start > most:
                        listed = start
                        break
            else:
                labels[top + lane] = NOWHERE
    return i[:listed].copy(), j[:listed].copy()


@kernel
def _estimate(
    centres: np.ndarray,
    centre_terms: np.ndarray,
    centre_poles: np.ndarray,
    panels: np.ndarray,
    terms: np.ndarray,
    poles: np.ndarray,
    bias: int,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    values, limits, hits = _scan_buffers(len(centres))
    for top in range(start, stop, WIDTH):
        panel = top // WIDTH
        for strip in range(0, len(centres), HEIGHT):
            scan_strip(centres, strip, limits, panels, panel, panel + 1, bias, values[strip:], hits)
        for centre in range(len(out)):
            step, lowest, spread = (
                centre_terms[centre, 0],
                centre_terms[centre, 1],
                centre_terms[centre, 2],
            )
            for row in range(np.uintp(top), np.uintp(min(top + WIDTH, stop))):
                error = bias * step * terms[row, 0] + 0.5 * (spread + terms[row, 2])
                value = values[centre, row - np.uintp(top)] + lowest + error
                out[centre, row] = value if 200 * error <= value < math.inf else math.nan
            for word in range(poles.shape[1]):
                for row in range(top, min(top + WIDTH, stop) if centre_poles[centre, word] else 0):
                    if poles[row, word] & centre_poles[centre, word]:
                        out[centre, row] = math.inf


@kernel
def _scan_buffers(centres: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With infinite limits every pair is a hit, so the scan stores all its values."""
    limits = np.empty(centres, np.float32)
    for centre in range(centres):
        limits[centre] = math.inf
    return np.empty((centres, WIDTH), np.float32), limits, np.empty(HEIGHT, np.int32)
