"""Matrix products with any step in place of multiply-and-add, blocked for registers and caches.

The Jensen–Shannon matrix, the ordinary product and the (min, +) product differ in the step alone.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from infobench.kernels.compile import callback, kernel, readonly
from infobench.kernels.lanes import FLOAT_TYPES, Lanes, Variable, fma, register_bytes
from infobench.kernels.pointwise import call_address

# Every register block divides this, so tiles of a multiple of it waste nothing.
BLOCK = 96
# Coordinates per pass: a panel of the right side then stays in the first-level cache.
_DEPTH = 256
# The skew at which no entry is skipped.
NO_SKEW = -(1 << 62)

_WORD = types.intp
# (left, right, totals, bytes between rows of totals, depth, whether to overwrite, parameter)
_MICROKERNEL = types.void(_WORD, _WORD, _WORD, _WORD, _WORD, _WORD, types.float64)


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
        run = self._run(dtype)
        return min(depth, run) * float(np.finfo(dtype).epsneg) + (depth / run + 1) * 2.0**-53

    def pack(self, features: np.ndarray, side: int, padding: float = 0.0) -> np.ndarray:
        """Rows, interleaved as the left (0) or right (1) operand is read."""
        packed = self.empty(len(features), features.shape[1], features.dtype, side)
        interleave(readonly(features), packed, padding)
        return packed

    def empty(self, count: int, depth: int, dtype: np.dtype, side: int) -> np.ndarray:
        """Room for an operand, for `interleave` to fill."""
        width = self.columns(dtype) if side else self.rows
        shape = (-(-count // width), -(-depth // self.group) * self.group, width)
        return aligned_empty(shape, dtype)

    def multiply(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The float64 totals of two packed operands, with spare rows and columns at the end."""
        shape = (len(left) * left.shape[2], len(right) * right.shape[2])
        totals = aligned_empty(shape, np.dtype(np.float64))
        multiply_into(self.address(left.dtype), left, right, totals, 0.0, NO_SKEW)
        return totals

    def address(self, dtype: np.dtype) -> int:
        """What kernels pass to `multiply_into`."""
        return _microkernel(self, dtype).address

    def _run(self, dtype: np.dtype) -> int:
        return self.run if dtype == np.float32 else _DEPTH


def _multiply_add(total: Lanes, x: Lanes, y: Lanes, _: Lanes) -> Lanes:
    return fma(x, y, total)


DOT = Product(_multiply_add)


class PackedMatrix:
    """A float64 matrix that rows are multiplied by many times, from any thread."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._width = matrix.shape[1]
        self._packed = DOT.pack(np.ascontiguousarray(matrix.T), 1)

    def after(self, rows: np.ndarray) -> np.ndarray:
        """rows @ matrix, for C-ordered float64 rows."""
        totals = DOT.multiply(DOT.pack(rows, 0), self._packed)
        return np.ascontiguousarray(totals[: len(rows), : self._width])


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    room = np.empty(size + 64 // dtype.itemsize, dtype)
    start = -room.__array_interface__["data"][0] % 64 // dtype.itemsize
    return room[start : start + size].reshape(shape)


@kernel
def interleave(features: np.ndarray, packed: np.ndarray, padding: float) -> None:
    """packed[panel, k, lane] = features[panel·width + lane, k], and `padding` past the ends."""
    panels, depth, width = packed.shape
    count, present = features.shape
    for panel in range(panels):
        for first in range(0, depth, _DEPTH):
            last = min(first + _DEPTH, depth)
            for lane in range(width):
                row = panel * width + lane
                filled = min(last, present) if row < count else first
                for k in range(np.uintp(first), np.uintp(filled)):
                    packed[panel, k, lane] = features[row, k]
                for k in range(np.uintp(filled), np.uintp(last)):
                    packed[panel, k, lane] = padding


@intrinsic
def _call(typing: Any, address: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        call_address(builder, values[0], ir.VoidType(), cgutils.unpack_tuple(builder, values[1]))
        return context.get_dummy_value()

    return types.void(address, types.Tuple(_MICROKERNEL.args)), emit


@kernel
def multiply_into(
    address: int,
    left: np.ndarray,
    right: np.ndarray,
    totals: np.ndarray,
    parameter: float,
    skew: int,
) -> None:
    """`Product.multiply`, in a kernel. Entries with column < row + skew may be left unset."""
    strips, depth, height = left.shape
    width, pitch = right.shape[2], totals.strides[0]
    for top in range(0, strips, BLOCK // height):
        for k in range(0, depth, _DEPTH):
            count, overwrite = min(_DEPTH, depth - k), np.intp(k == 0)
            for panel in range(len(right)):
                y = np.intp(right.ctypes.data) + panel * right.strides[0] + k * right.strides[1]
                for strip in range(top, min(top + BLOCK // height, strips)):
                    if strip * height + skew >= (panel + 1) * width:
                        break
                    x = np.intp(left.ctypes.data) + strip * left.strides[0] + k * left.strides[1]
                    corner = (
                        np.intp(totals.ctypes.data) + strip * height * pitch + panel * width * 8
                    )
                    _call(address, (x, y, corner, pitch, count, overwrite, parameter))


@cache
def _microkernel(product: Product, dtype: np.dtype) -> Any:
    @intrinsic
    def body(typing: Any, arguments: Any) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
            _emit(builder, product, dtype, *cgutils.unpack_tuple(builder, values[0]))
            return context.get_dummy_value()

        return types.void(arguments), emit

    def block(x: int, y: int, corner: int, pitch: int, depth: int, new: int, value: float) -> None:
        body((x, y, corner, pitch, depth, new, value))

    variant = f".{dtype}.{product.rows}x{product.vectors}x{product.run}"
    return callback(block, _MICROKERNEL, product.step, variant)


def _emit(builder: ir.IRBuilder, product: Product, dtype: np.dtype, *arguments: Any) -> None:
    left, right, corner, pitch, depth, overwrite, parameter = arguments
    element, index = FLOAT_TYPES[dtype], depth.type
    count = register_bytes() // dtype.itemsize
    left, right = (builder.inttoptr(x, element.as_pointer()) for x in (left, right))
    parameter = Lanes.splat(builder, builder.fptrunc(parameter, element), count)
    cells = [(row, vector) for row in range(product.rows) for vector in range(product.vectors)]

    def operand(pointer: ir.Value, k: ir.Value, width: int, read: Callable[..., Lanes]) -> Any:
        starts = (builder.add(k, index(g)) for g in range(product.group))
        group = [read(builder.gep(pointer, [builder.mul(s, index(width))])) for s in starts]
        return group if product.group > 1 else group[0]

    def broadcast(row: int) -> Callable[..., Lanes]:
        return lambda at: Lanes.splat(builder, builder.load(builder.gep(at, [index(row)])), count)

    def load(vector: int) -> Callable[..., Lanes]:
        return lambda at: Lanes.load(builder, at, vector * count, count)

    def row_start(row: int) -> ir.Value:
        address = builder.add(corner, builder.mul(pitch, index(row)))
        return builder.inttoptr(address, ir.DoubleType().as_pointer())

    run = index(product._run(dtype))
    with cgutils.for_range_slice(builder, index(0), depth, run) as (first, _):
        last = builder.add(first, run)
        last = builder.select(builder.icmp_signed("<", last, depth), last, depth)
        totals = {cell: Variable(parameter.like(product.identity)) for cell in cells}
        with cgutils.for_range_slice(builder, first, last, index(product.group)) as (k, _):
            for (row, vector), total in totals.items():
                x = operand(left, k, product.rows, broadcast(row))
                y = operand(right, k, product.columns(dtype), load(vector))
                total.set(product.step(total.get(), x, y, parameter))
        fresh = builder.icmp_signed("<", first, overwrite)
        with builder.if_else(fresh) as branches:
            for merging, branch in enumerate(branches):
                with branch:
                    for (row, vector), total in totals.items():
                        at, value = row_start(row), total.get().widened()
                        if merging:
                            value = product.merge(
                                Lanes.load(builder, at, vector * count, count), value
                            )
                        value.store(at, vector * count)
