"""Matrix products with any step in place of multiply-and-add, blocked for registers and caches.

The Jensen–Shannon matrix, the ordinary product and the (min, +) product differ in the step alone.
"""

import math

import numpy as np

from infobench.kernels.compile import kernel, readonly
from infobench.kernels.lanes import Lanes, fma
from infobench.kernels.microkernel import DEPTH, Product, microkernel
from infobench.kernels.routines import address_of, call_routine

# Every register block divides this, so tiles of a multiple of it waste nothing.
BLOCK = 96


def pack(product: Product, features: np.ndarray, side: int) -> np.ndarray:
    """Rows, interleaved as the left (0) or right (1) operand is read."""
    (count, depth), dtype = features.shape, features.dtype
    width = product.columns(dtype) if side else product.rows
    shape = (-(-count // width), -(-depth // product.group) * product.group, width)
    packed = aligned_empty(shape, dtype)
    _interleave(readonly(features), packed)
    return packed


def multiply(product: Product, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The float64 totals of two packed operands, with spare rows and columns at the end."""
    shape = (len(left) * left.shape[2], len(right) * right.shape[2])
    totals = aligned_empty(shape, np.dtype(np.float64))
    _multiply(microkernel(product, left.dtype).address, left, right, totals)
    return totals


def _multiply_add(total: Lanes, x: Lanes, y: Lanes, _: Lanes) -> Lanes:
    return fma(x, y, total)


DOT = Product(_multiply_add)


class PackedMatrix:
    """A float64 matrix that rows are multiplied by many times, from any thread."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._width = matrix.shape[1]
        self._packed = pack(DOT, np.ascontiguousarray(matrix.T), 1)

    def after(self, rows: np.ndarray) -> np.ndarray:
        """rows @ matrix, for C-ordered float64 rows."""
        totals = multiply(DOT, pack(DOT, rows, 0), self._packed)
        return np.ascontiguousarray(totals[: len(rows), : self._width])


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    room = np.empty(size + 64 // dtype.itemsize, dtype)
    start = -room.__array_interface__["data"][0] % 64 // dtype.itemsize
    return room[start : start + size].reshape(shape)


@kernel
def _interleave(features: np.ndarray, packed: np.ndarray) -> None:
    """packed[panel, k, lane] = features[panel·width + lane, k], and 0 past the ends."""
    panels, depth, width = packed.shape
    count, present = features.shape
    for panel in range(panels):
        for first in range(0, depth, DEPTH):
            last = min(first + DEPTH, depth)
            for lane in range(width):
                row = panel * width + lane
                filled = min(last, present) if row < count else first
                for k in range(np.uintp(first), np.uintp(filled)):
                    packed[panel, k, lane] = features[row, k]
                for k in range(np.uintp(filled), np.uintp(last)):
                    packed[panel, k, lane] = 0.0


@kernel
def _multiply(address: int, left: np.ndarray, right: np.ndarray, totals: np.ndarray) -> None:
    """Run the microkernel at `address` over all strips, a block of the right side at a time."""
    (strips, depth, height), (panels, _, width) = left.shape, right.shape
    pitch, together = totals.strides[0], BLOCK // width
    for panel in range(0, panels, together):
        for k in range(0, depth, DEPTH):
            y = address_of(right) + panel * right.strides[0] + k * right.strides[1]
            sizes = (right.strides[0], min(together, panels - panel), min(DEPTH, depth - k), 0.0)
            for strip in range(strips):
                x = address_of(left) + strip * left.strides[0] + k * left.strides[1]
                corner = address_of(totals) + strip * height * pitch + panel * width * 8
                call_routine(address, (x, y, *sizes, corner, pitch, k, 0, 0, 0, 0, 0, 0, 0))
