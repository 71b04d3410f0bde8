"""The 16-bit filter for centres, with the rows coded once and the centres each time.

The centres are the filter's queries, so that a vector holds one centre's values for many rows.
"""

import math
from itertools import compress
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from infobench.divergences.record import Divergence
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.lanes import Lanes, Variable, maximum, minimum, where
from infobench.kernels.routines import inlined
from infobench.kernels.threads import run_tasks, shares
from infobench.search.filter import FEW_ROWS, Filter
from infobench.search.found import CROWDED, NOWHERE
from infobench.search.lifting import Lifted, Products
from infobench.search.pairs import Pairs
from infobench.search.scan import HEIGHT, WIDTH, scan_strip

# Five features a coordinate bracket JS within 0.4%, which separates most rows' two best centres.
_WAVES = 5
# Multiply-adds in a task.
_LEAST_WORK, _MOST_WORK = 1 << 23, 1 << 28
# Labels are counted in float32 lanes.
_MOST_CENTRES = 1 << 24


class DenseCentreFilter:
    """A `CentreFilter`."""

    def __init__(self, filter: Filter, rows: np.ndarray) -> None:
        self._filter, self._rows, self._doubts = filter, filter.code(rows, 1), 0
        self._lifted: Lifted | None = None

    @classmethod
    def of(cls, divergence: Divergence, rows: np.ndarray) -> DenseCentreFilter | None:
        filter = Filter.of(divergence.reversed, rows, _WAVES) if len(rows) >= FEW_ROWS else None
        return None if filter is None else cls(filter, rows)

    def candidates(self, pairs: Pairs, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
        (count, width), (low, high) = pairs.rows.shape, self._filter.lifting.bracket
        # With more candidates than this, a row is cheaper by tiles.
        most = min(8 + count // 32 + min(width // 8, 24), 256) if count <= _MOST_CENTRES else 0
        operands = self._operands(pairs.rows), count, high / low, most
        found = run_tasks(lambda s: _sift(*operands, s.start, labels[s]), self._tasks(count))
        i, j, crowded = zip(*found, strict=True)
        return np.concatenate(i), np.concatenate(j), any(crowded)

    def estimate(self, pairs: Pairs, values: np.ndarray) -> list[slice]:
        operands, tasks = self._operands(pairs.rows), self._tasks(len(values))
        lacks = run_tasks(lambda s: _estimate(operands, s.start, s.stop, values), tasks)
        return list(compress(tasks, lacks))

    def products(self, pairs: Pairs, doubts: int) -> Products | None:
        """Rows are lifted once the stable term has cost as much, unless that would dwarf them."""
        (count, width), lifting = pairs.queries.shape, self._filter.lifting
        if doubts < 256 + 4 * len(pairs.rows) or lifting.depth > 2 * width:
            return None
        self._doubts += doubts
        if self._lifted is None and self._doubts > count:
            self._lifted = lifting.lift_all(pairs.queries, 1)
        return self._lifted and Products(lifting, self._lifted, lifting.lift(pairs.rows, 0))

    def _operands(self, centres: np.ndarray) -> tuple[Any, ...]:
        count = len(centres)
        padded = centres[np.arange(-(-count // HEIGHT) * HEIGHT).clip(max=count - 1)]
        return *self._filter.code(readonly(padded), 0)[:3], *self._rows[:3], self._filter.bias

    def _tasks(self, centres: int) -> list[slice]:
        each = max(centres, 2 * HEIGHT) * (self._filter.lifting.depth + 16)
        return shares(
            len(self._rows.terms), _LEAST_WORK / each, min(_MOST_WORK / each, 2**15), WIDTH
        )


@inlined()
def _two_least(builder: ir.IRBuilder, values: Any, offsets: Any, count: Any, out: Any) -> None:
    """For each lane of values[:count] + offsets: the second least, and the index of the least."""
    zero = Lanes.splat(builder, ir.FloatType()(0.0), WIDTH)
    least, second = Variable(zero + math.inf), Variable(zero + math.inf)
    place, best = Variable(zero), Variable(zero)
    with cgutils.for_range(builder, count) as loop:
        offset = Lanes.splat(builder, builder.load(builder.gep(offsets.data, [loop.index])), WIDTH)
        line = builder.mul(loop.index, loop.index.type(WIDTH))
        value = Lanes.load(builder, values.data, line, WIDTH) + offset
        best.set(where(value < least.get(), place.get(), best.get()))
        second.set(minimum(second.get(), maximum(least.get(), value)))
        least.set(minimum(least.get(), value))
        place.set(place.get() + 1.0)
    second.get().store(out.data, 0)
    best.get().store(out.data, WIDTH)


@kernel
def _sift(
    coded: tuple[Any, ...], count: int, stretch: float, most: int, first: int, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """`CentreFilter.candidates` for the rows from the `first` on, a panel at a time."""
    centres, centre_terms, centre_poles, panels, terms, poles, bias = coded
    values, limits, hits = _scan_buffers(len(centres))
    offsets, found = np.empty(count, np.float32), np.empty((2, WIDTH), np.float32)
    for centre in range(count):
        offsets[centre] = centre_terms[centre, 1]
    i, j = np.empty(len(labels) * most + 1, np.intp), np.empty(len(labels) * most + 1, np.intp)
    listed, has_crowded = 0, False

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
            elif most and found[0, lane] > reach + abs(reach) * 2.0**-22:  # summed in float32
                labels[top + lane] = best
                continue
            for centre in range(count):
                if not lower(lane, centre) > reach and is_finite(row, centre):
                    i[listed], j[listed] = row, centre
                    listed += 1
                    if listed - start > most:
                        labels[top + lane], listed, has_crowded = CROWDED, start, True
                        break
            else:
                labels[top + lane] = NOWHERE
    return i[:listed].copy(), j[:listed].copy(), has_crowded


@kernel
def _estimate(coded: tuple[Any, ...], start: int, stop: int, out: np.ndarray) -> bool:
    """`CentreFilter.estimate` for the rows from `start` to `stop`."""
    centres, centre_terms, centre_poles, panels, terms, poles, bias = coded
    (values, limits, hits), lacks = _scan_buffers(len(centres)), False
    for top in range(start, stop, WIDTH):
        panel = top // WIDTH
        for strip in range(0, len(centres), HEIGHT):
            scan_strip(centres, strip, limits, panels, panel, panel + 1, bias, values[strip:], hits)
        for centre in range(len(out)):
            step, lowest, spread = centre_terms[centre]
            for row in range(np.uintp(top), np.uintp(min(top + WIDTH, stop))):
                error = bias * step * terms[row, 0] + 0.5 * (spread + terms[row, 2])
                value = values[centre, row - np.uintp(top)] + lowest + error
                out[centre, row] = value if 200 * error <= value < math.inf else math.nan
                lacks |= math.isnan(out[centre, row])
            for word in range(poles.shape[1]):
                for row in range(top, min(top + WIDTH, stop) if centre_poles[centre, word] else 0):
                    if poles[row, word] & centre_poles[centre, word]:
                        out[centre, row] = math.inf
    return lacks


@kernel
def _scan_buffers(centres: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With infinite limits every pair is a hit, so the scan stores all its values."""
    limits = np.empty(centres, np.float32)
    for centre in range(centres):
        limits[centre] = math.inf
    return np.empty((centres, WIDTH), np.float32), limits, np.empty(HEIGHT, np.int32)
