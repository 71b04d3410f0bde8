"""The inner loop of a `Product`: one strip of rows against a run of panels, in registers."""

from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from infobench.kernels.lanes import FLOAT_TYPES, Lanes, Variable, fma, register_bytes
from infobench.kernels.routines import routine

if TYPE_CHECKING:
    from infobench.kernels.products import Product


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
    scale: Any
    # Each side's offsets, with its thresholds one pitch further.
    left_terms: Any
    right_terms: Any
    terms_pitch: Any


_TYPES = [
    types.float64 if name in ("parameter", "scale") else types.intp for name in Arguments._fields
]


@cache
def microkernel(product: "Product", dtype: np.dtype) -> Any:
    def emit(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        return _Emitter(builder, product, dtype, Arguments(*values)).strip()

    shape = (dtype.name, product.rows, product.vectors, product.run)
    return routine(emit, types.intp(*_TYPES), [product.step], shape)


class _Emitter:
    def __init__(
        self, builder: ir.IRBuilder, product: "Product", dtype: np.dtype, given: Arguments
    ) -> None:
        self.builder, self.product, self.dtype, self.given = builder, product, dtype, given
        self.count = register_bytes() // dtype.itemsize
        self.index = given.depth.type
        narrowed = builder.fptrunc(given.parameter, FLOAT_TYPES[dtype])
        self.parameter = Lanes.splat(builder, narrowed, self.count)
        self.failed = Variable(self.parameter.widened().bits().like(0))

    def strip(self) -> ir.Value:
        builder, given, index = self.builder, self.given, self.index
        run = index(self.product.run_length(self.dtype))
        with cgutils.for_range(builder, given.panels) as loop:
            right = builder.add(given.right, builder.mul(loop.index, given.panel_pitch))
            self.column = builder.mul(loop.index, index(self.product.columns(self.dtype)))
            with cgutils.for_range_slice(builder, index(0), given.depth, run) as (first, _):
                is_last = builder.icmp_signed(">=", builder.add(first, run), given.depth)
                last = builder.select(is_last, given.depth, builder.add(first, run))
                totals = self._folded(right, first, last)
                with builder.if_then(self._is_set(builder.or_(first, given.resumes))):
                    for cell, total in totals.items():
                        before = Lanes.load(builder, self._in_totals(cell), 0, self.count)
                        total.set(self.product.merge(before, total.get()))
                with builder.if_else(builder.and_(is_last, self._is_set(given.out))) as branches:
                    with branches[0]:
                        self._finish(totals)
                    with branches[1]:
                        for cell, total in totals.items():
                            total.get().store(self._in_totals(cell), 0)
        return builder.zext((self.failed.get() < 0).any(), index)

    def _folded(self, right: ir.Value, first: ir.Value, last: ir.Value) -> dict[Any, Variable]:
        builder, product, index = self.builder, self.product, self.index
        pointer = FLOAT_TYPES[self.dtype].as_pointer()
        left, right = (builder.inttoptr(x, pointer) for x in (self.given.left, right))
        totals = {
            (row, vector): Variable(self.parameter.like(product.identity))
            for row in range(product.rows)
            for vector in range(product.vectors)
        }
        with cgutils.for_range_slice(builder, first, last, index(product.group)) as (k, _):

            def lines(start: ir.Value, width: int) -> list[ir.Value]:
                steps = (builder.add(k, index(g)) for g in range(product.group))
                return [builder.gep(start, [builder.mul(step, index(width))]) for step in steps]

            for (row, vector), total in totals.items():
                x = [self._splat(at, row) for at in lines(left, product.rows)]
                y = [
                    Lanes.load(builder, at, vector * self.count, self.count)
                    for at in lines(right, product.columns(self.dtype))
                ]
                operands = (x, y) if product.group > 1 else (x[0], y[0])
                total.set(product.step(total.get(), *operands, self.parameter))
        return {cell: Variable(total.get().widened()) for cell, total in totals.items()}

    def _finish(self, totals: dict[Any, Variable]) -> None:
        builder, given = self.builder, self.given
        is_single = builder.icmp_signed("==", given.out_itemsize, self.index(4))
        with builder.if_else(is_single) as branches:
            for dtype, branch in zip(FLOAT_TYPES, branches, strict=True):
                with branch:
                    for cell, total in totals.items():
                        at = self._place(given.out, given.out_pitch, cell, dtype)
                        self._checked(cell, total.get()).to(dtype).store(at, 0)

    def _checked(self, cell: tuple[int, int], total: Lanes) -> Lanes:
        builder, given, (row, vector) = self.builder, self.given, cell
        double = np.dtype(np.float64)
        offset, threshold = (
            self._splat(self._line(given.left_terms, given.terms_pitch, part, double), row)
            + Lanes.load(
                builder,
                self._place(given.right_terms, given.terms_pitch, (part, vector), double),
                0,
                self.count,
            )
            for part in (0, 1)
        )
        value = fma(total, Lanes.splat(builder, given.scale, self.count), offset)
        # An infinite value makes the threshold NaN, and all bits set are a NaN too.
        fails = (~(value >= fma(value, 0.0, threshold))).as_bits(64)
        self.failed.set(self.failed.get() | fails)
        return (value.bits() | fails).from_bits()

    def _in_totals(self, cell: tuple[int, int]) -> ir.Value:
        return self._place(self.given.totals, self.given.totals_pitch, cell, np.dtype(np.float64))

    def _place(self, start: Any, pitch: Any, cell: tuple[int, int], dtype: np.dtype) -> ir.Value:
        column = self.builder.add(self.column, self.index(cell[1] * self.count))
        return self.builder.gep(self._line(start, pitch, cell[0], dtype), [column])

    def _line(self, start: ir.Value, pitch: ir.Value, row: int, dtype: np.dtype) -> ir.Value:
        address = self.builder.add(start, self.builder.mul(pitch, self.index(row)))
        return self.builder.inttoptr(address, FLOAT_TYPES[dtype].as_pointer())

    def _splat(self, pointer: ir.Value, place: int) -> Lanes:
        scalar = self.builder.load(self.builder.gep(pointer, [self.index(place)]))
        return Lanes.splat(self.builder, scalar, self.count)

    def _is_set(self, word: ir.Value) -> ir.Value:
        return self.builder.icmp_signed("!=", word, self.index(0))
