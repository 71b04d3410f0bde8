"""A `Product` and its inner loop: one strip of rows against a run of panels, in registers."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from infobench.kernels.lanes import (
    FLOAT_TYPES,
    Lanes,
    Variable,
    fma,
    minimum,
    register_bytes,
    row_pointer,
    where,
)
from infobench.kernels.routines import routine

# Coordinates per pass: a strip of the left side then stays in the first-level cache, and a block
# of the right side in the second.
DEPTH = 256


def _add(a: Lanes, b: Lanes) -> Lanes:
    return a + b


@dataclass(frozen=True)
class Product:
    """totals[i, j] = the fold of `step(total, left[i, k], right[j, k], parameter)` over k.

    `rows` × `vectors` totals are held in registers. A step takes `group` coordinates at once,
    as lists, if that is above 1. float32 totals are moved into float64 ones by `merge` every
    `run` coordinates, which bounds their rounding error.
    """

    step: Callable[..., Lanes]
    rows: int = 6
    vectors: int = 2
    group: int = 1
    run: int = 128
    merge: Callable[[Lanes, Lanes], Lanes] = _add
    identity: float = 0.0

    def columns(self, dtype: np.dtype) -> int:
        return self.vectors * register_bytes() // dtype.itemsize

    def summation_error(self, depth: int, dtype: np.dtype) -> float:
        """A bound on the rounding error of a sum, relative to the sum of its terms' sizes."""
        run = self.run_length(dtype)
        return min(depth, run) * float(np.finfo(dtype).epsneg) + (depth / run + 1) * 2.0**-53

    def run_length(self, dtype: np.dtype) -> int:
        return self.run if dtype == np.float32 else DEPTH


class Arguments(NamedTuple):
    """In the order of a call. Arrays are addresses, and pitches are in bytes."""

    left: Any
    right: Any
    panel_pitch: Any
    panels: Any
    depth: Any
    parameter: Any
    # float64. They are merged with what is there if `resumes`.
    totals: Any
    totals_pitch: Any
    resumes: Any
    # With an `out`, the totals are final. It gets the offsets plus scale·total, or NaN unless
    # that is finite and reaches the sum of the thresholds. The call tells if any may be NaN.
    out: Any
    out_pitch: Any
    out_itemsize: Any
    scale_at: Any
    # Each side's offsets, with its thresholds one pitch further.
    left_terms: Any
    right_terms: Any
    terms_pitch: Any


_TYPES = [types.float64 if name == "parameter" else types.intp for name in Arguments._fields]


@cache
def microkernel(product: Product, dtype: np.dtype) -> Any:
    def emit(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        return _Emitter(builder, product, dtype, Arguments(*values)).strip()

    shape = (dtype.name, product.rows, product.vectors, product.run)
    return routine(emit, types.intp(*_TYPES), [product.step], shape)


def _fails(value: Lanes, finite: Lanes, threshold: Lanes) -> Lanes:
    return ~(value >= fma(finite, 0.0, threshold))


class _Emitter:
    """Each row's totals are one wide vector, whose registers then hide each other's latency."""

    def __init__(
        self, builder: ir.IRBuilder, product: Product, dtype: np.dtype, given: Arguments
    ) -> None:
        self.builder, self.product, self.dtype, self.given = builder, product, dtype, given
        self.width, self.index = product.columns(dtype), given.depth.type
        narrowed = builder.fptrunc(given.parameter, FLOAT_TYPES[dtype])
        self.parameter = Lanes.splat(builder, narrowed, self.width)
        self.failed = cgutils.alloca_once_value(builder, self.index(0))

    def strip(self) -> ir.Value:
        builder, given, index = self.builder, self.given, self.index
        run = index(self.product.run_length(self.dtype))
        is_single = builder.icmp_signed("==", given.out_itemsize, index(4))
        self.highest = cgutils.alloca_once(builder, given.parameter.type)
        with builder.if_then(self._is_set(given.out)):
            line = self._line(given.left_terms, given.terms_pitch, 1)
            own = (Lanes.load(builder, line, row, 1) for row in range(self.product.rows))
            highest = reduce(lambda a, b: where((a > b) | ~(a == a), a, b), own)
            builder.store(highest.total(), self.highest)
        with cgutils.for_range(builder, given.panels) as loop:
            right = builder.add(given.right, builder.mul(loop.index, given.panel_pitch))
            column = builder.mul(loop.index, index(self.width))
            with cgutils.for_range_slice(builder, index(0), given.depth, run) as (first, _):
                is_last = builder.icmp_signed(">=", builder.add(first, run), given.depth)
                last = builder.select(is_last, given.depth, builder.add(first, run))
                totals = self._folded(right, first, last)
                places = [self._line(given.totals, given.totals_pitch, row) for row in totals]
                with builder.if_then(self._is_set(builder.or_(first, given.resumes))):
                    for place, total in zip(places, totals.values(), strict=True):
                        before = Lanes.load(builder, place, column, self.width)
                        total.set(self.product.merge(before, total.get()))
                with builder.if_else(builder.and_(is_last, self._is_set(given.out))) as branches:
                    with branches[0], builder.if_else(is_single) as kinds:
                        for dtype, kind in zip(FLOAT_TYPES, kinds, strict=True):
                            with kind:
                                self._finish(totals, column, dtype)
                    with branches[1]:
                        for place, total in zip(places, totals.values(), strict=True):
                            total.get().store(place, column)
        return builder.load(self.failed)

    def _folded(self, right: ir.Value, first: ir.Value, last: ir.Value) -> dict[int, Variable]:
        builder, product, index = self.builder, self.product, self.index
        left, right = (self._line(x, index(0), 0, self.dtype) for x in (self.given.left, right))
        start = self.parameter.like(product.identity)
        totals = {row: Variable(start) for row in range(product.rows)}
        with cgutils.for_range_slice(builder, first, last, index(product.group)) as (k, _):
            steps = [builder.add(k, index(g)) for g in range(product.group)]
            lines = [builder.gep(left, [builder.mul(s, index(product.rows))]) for s in steps]
            y = [
                Lanes.load(builder, right, builder.mul(s, index(self.width)), self.width)
                for s in steps
            ]
            for row, total in totals.items():
                x = [self._splat(line, index(row)) for line in lines]
                operands = (x, y) if product.group > 1 else (x[0], y[0])
                total.set(product.step(total.get(), *operands, self.parameter))
        return {row: Variable(total.get().widened()) for row, total in totals.items()}

    def _finish(self, totals: dict[int, Variable], column: ir.Value, dtype: np.dtype) -> None:
        """One test clears most blocks whole: the least value against the highest threshold."""
        builder, given, index = self.builder, self.given, self.index

        left, right = (
            [self._line(terms, given.terms_pitch, part) for part in (0, 1)]
            for terms in (given.left_terms, given.right_terms)
        )
        # Loaded here, so that it holds no register during the fold.
        scale = self._splat(self._line(given.scale_at, index(0), 0), index(0))
        values = []
        for row, total in totals.items():
            offsets = Lanes.load(builder, right[0], column, self.width)
            value = fma(total.get(), scale, offsets) + self._splat(left[0], index(row))
            value.to(dtype).store(self._line(given.out, given.out_pitch, row, dtype), column)
            values.append(value)
        least, together = reduce(minimum, values), reduce(operator.add, values)
        thresholds = Lanes.load(builder, right[1], column, self.width)
        doubtful = _fails(least, together, self._splat(self.highest, index(0)) + thresholds)
        with (
            builder.if_then(doubtful.any(), likely=False),
            cgutils.for_range(builder, index(len(totals))) as loop,
        ):
            line = row_pointer(builder, given.out, given.out_pitch, loop.index, dtype)
            value = Lanes.load(builder, line, column, self.width).widened()
            fails = _fails(value, value, self._splat(left[1], loop.index) + thresholds)
            where(fails, math.nan, value).to(dtype).store(line, column)
            lacks = builder.zext(fails.any(), index)
            builder.store(builder.or_(builder.load(self.failed), lacks), self.failed)

    def _line(
        self, start: ir.Value, pitch: ir.Value, row: int, dtype: Any = np.float64
    ) -> ir.Value:
        return row_pointer(self.builder, start, pitch, self.index(row), dtype)

    def _splat(self, pointer: ir.Value, place: ir.Value) -> Lanes:
        scalar = self.builder.load(self.builder.gep(pointer, [place]))
        return Lanes.splat(self.builder, scalar, self.width)

    def _is_set(self, word: ir.Value) -> ir.Value:
        return self.builder.icmp_signed("!=", word, self.index(0))
