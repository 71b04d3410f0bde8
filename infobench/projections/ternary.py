"""Matrices of independent entries in {0, +1, −1}, stored four to a byte.

A byte is a number in base 3, and picks a vector from a small table. Sparse rows read the matrix
at random, so they gain most from its being a 32nd of the size that float64 would take.
"""

import math
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from infobench.kernels.compile import kernel, readonly
from infobench.kernels.lanes import Lanes, Variable, fma
from infobench.kernels.products import aligned_empty
from infobench.kernels.threads import run_tasks, spans
from infobench.projections.matrices import StoredMatrix, draw_array

# Each kind's equally likely entries.
SIGN = (1, -1)
ACHLIOPTAS = (1, -1, 0, 0, 0, 0)

_PLACES = 3 ** np.arange(4)
_TABLE = aligned_empty((81, 4), np.dtype(np.float64))
_TABLE[:] = (np.arange(81)[:, None] // _PLACES + 1) % 3 - 1
_BYTES_PER_PASS = 8  # their totals stay in registers
_ENTRIES_PER_PASS = 256  # their lines of the matrix stay in the first-level cache


class TernaryMatrix(StoredMatrix):
    @classmethod
    def draw(
        cls, faces: tuple[int, ...], d: int, k: int, rng: np.random.Generator
    ) -> TernaryMatrix:
        """A matrix that keeps squared norms on average, with entries chosen among `faces`."""
        outcomes = (np.array(list(product(faces, repeat=4))) % 3 @ _PLACES).astype(np.uint8)

        def draw_codes(stream: np.random.Generator, out: np.ndarray) -> None:
            outcomes.take(
                stream.integers(0, len(outcomes), out.size, np.uint16), out=out, mode="clip"
            )

        width = _BYTES_PER_PASS * -(-k // (4 * _BYTES_PER_PASS))
        codes = draw_array((d, width), np.uint8, draw_codes, rng)
        codes[:, k // 4 : k // 4 + 1] %= 3 ** (k % 4)  # zeros past the last column
        codes[:, k // 4 + 1 :] = 0
        return cls(codes, k, 1 / math.sqrt(k * np.square(faces).mean()))

    def panel(self, rows: slice, columns: slice, room: np.ndarray) -> np.ndarray:
        codes = self.stored[rows, columns.start // 4 : -(-columns.stop // 4)]
        panel = room[: 4 * codes.size].reshape(*codes.shape, 4)
        _TABLE.astype(room.dtype).take(codes, axis=0, out=panel, mode="clip")
        return panel.reshape(len(codes), -1)[:, : columns.stop - columns.start]

    def sparse_product(
        self, values: np.ndarray, columns: np.ndarray, bounds: np.ndarray
    ) -> np.ndarray:
        width = self.stored.shape[1]
        totals = np.zeros((len(bounds) - 1, 4 * width))
        _add_rows(values, columns * width, bounds, readonly(self.stored), _TABLE, totals)
        return totals[:, : self.k]

    def row_sums(self) -> np.ndarray:
        """The sum of the entries in each of the d rows."""
        d, width = self.stored.shape
        sums = _TABLE.sum(axis=1).astype(np.int8)
        parts = spans(d, (1 << 17) // width)
        return np.concatenate(
            run_tasks(lambda rows: sums.take(self.stored[rows]).sum(axis=1), parts)
        )


@kernel
def _add_rows(
    values: np.ndarray,
    starts: np.ndarray,
    bounds: np.ndarray,
    codes: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> int:
    """Returns a checksum of no use, so that the loop which warms the cache is not compiled away."""
    flat, width, touched = codes.reshape(-1), codes.shape[1], 0
    for row in range(len(out)):
        for first in range(bounds[row], bounds[row + 1], _ENTRIES_PER_PASS):
            last = min(first + _ENTRIES_PER_PASS, bounds[row + 1])
            for byte in range(0, width, _BYTES_PER_PASS):
                if byte % 64 == 0:  # a tight loop overlaps its cache misses
                    ahead = min(byte + 63, width - 1)
                    for entry in range(np.uintp(first), np.uintp(last)):
                        touched += flat[np.uintp(starts[entry] + ahead)]
                _add_pass(values, starts, codes, table, out, first, last, byte, row * out.shape[1])
    return touched


@intrinsic
def _add_pass(
    typing: Any,
    values: Any,
    starts: Any,
    codes: Any,
    table: Any,
    out: Any,
    first: Any,
    last: Any,
    byte: Any,
    row_start: Any,
) -> Any:
    """Add values[e]·table[codes.flat[starts[e] + b]] to out.flat[row_start + 4b :][:4], for each
    e from `first` to `last`, and each b of the pass that begins at `byte`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        values, starts, codes, table, out = (
            context.make_array(signature.args[i])(context, builder, arguments[i]).data
            for i in range(5)
        )
        first, last, byte, row_start = arguments[5:]
        index = first.type

        def read(pointer: ir.Value, offset: ir.Value) -> ir.Value:
            return builder.load(builder.gep(pointer, [offset]))

        out = builder.gep(out, [builder.add(row_start, builder.mul(byte, index(4)))])
        codes = builder.gep(codes, [byte])
        totals = [Variable(Lanes.load(builder, out, 4 * b, 4)) for b in range(_BYTES_PER_PASS)]
        with cgutils.for_range_slice(builder, first, last, index(1)) as (entry, _):
            value = Lanes.splat(builder, read(values, entry), 4)
            line = builder.gep(codes, [read(starts, entry)])
            for b, total in enumerate(totals):
                place = builder.mul(builder.zext(read(line, index(b)), index), index(4))
                total.set(fma(value, Lanes.load(builder, table, place, 4), total.get()))
        for b, total in enumerate(totals):
            total.get().store(out, 4 * b)
        return context.get_dummy_value()

    return types.void(values, starts, codes, table, out, *[types.intp] * 4), emit
