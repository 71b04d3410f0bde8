"""The entries of a tile that still lack a value, and the clusters of rows among them."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from infobench.kernels.compile import kernel
from infobench.kernels.lanes import Lanes


class Window(NamedTuple):
    """Where a tile's values go: array[top:, first:], in a C-ordered float array.

    Kernels take it spread out, as `*window`. They leave alone the skipped entries, whose column
    in the window is below their row plus `skew`.
    """

    array: np.ndarray
    top: int
    first: int
    height: int
    width: int
    skew: int

    @property
    def view(self) -> np.ndarray:
        return self.array[self.top : self.top + self.height, self.first : self.first + self.width]


class Pending:
    """A window's NaNs, or with `everything` all its entries, as a matrix of bits."""

    def __init__(self, window: Window, everything: bool = False) -> None:
        self._window = window
        self._bits = np.empty((window.height, -(-window.width // 64)), np.uint64)
        # For each row, its bits; 0 once no cluster is sought around it.
        self._counts = np.empty(window.height, np.intp)
        self.count: int = _scan(self._bits, self._counts, everything, *window)

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        return _places(self._bits, self.count)

    def fill(self, found: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> int:
        """Take what `found` has for these rows and columns, NaNs aside; returns how many."""
        taken = _fill(self._bits, self._counts, found, rows, columns, *self._window[:3])
        self.count -= taken
        return taken

    def clusters(self, least: float) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
        """Rows and columns that lack values together, and how many, while `least` are left.

        A cluster is the row that lacks most, its columns, and the rows that lack mostly those.
        If filling in does little for it, its rows are passed over; after a few such, all are.
        """
        failures = 0
        while failures < 3 and self.count >= least:
            rows, columns, covered = _cluster(self._bits, self._counts)
            before = self.count
            if covered >= least:
                yield rows, columns, covered
            if 4 * (before - self.count) <= covered:
                self._counts[rows], failures = 0, failures + 1


@intrinsic
def _bit_count(typing: Any, word: Any) -> Any:
    return types.intp(types.uint64), lambda _, builder, __, values: builder.ctpop(values[0])


@intrinsic
def _nan_bits(typing: Any, array: Any, start: Any) -> Any:
    """Which of the 64 entries from `start` on, counted through the whole array, are NaN."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        data = context.make_array(array)(context, builder, values[0]).data
        entries = Lanes.load(builder, data, values[1], 64)
        return (~(entries == entries)).mask()

    return types.uint64(array, types.intp), emit


@kernel
def _scan(bits: np.ndarray, counts: np.ndarray, everything: bool, *window: Any) -> int:
    array, top, first, height, width, skew = window
    total, full = 0, ~np.uint64(0)
    for i in range(height):
        count = 0
        for word in range(bits.shape[1]):
            low, high = max(i + skew - 64 * word, 0), min(width - 64 * word, 64)
            found = full if everything else np.uint64(0)
            if not everything and high == 64:
                found = _nan_bits(array, (top + i) * array.shape[1] + first + 64 * word)
            for j in range(0 if everything or high == 64 else high):
                found |= np.uint64(math.isnan(array[top + i, first + 64 * word + j])) << np.uint64(
                    j
                )
            wanted = (full << np.uint64(low)) & (full >> np.uint64(64 - high))
            bits[i, word] = found & wanted if low < high else np.uint64(0)
            count += _bit_count(bits[i, word])
        counts[i], total = count, total + count
    return total


@kernel
def _places(bits: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    rows, columns, found = np.empty(count, np.intp), np.empty(count, np.intp), 0
    for i in range(len(bits)):
        for word in range(bits.shape[1]):
            left = bits[i, word]
            while left:
                rows[found], columns[found] = i, 64 * word + np.intp(trailing_zeros(left))
                found, left = found + 1, left & (left - np.uint64(1))
    return rows, columns


@kernel
def _cluster(bits: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    leader = 0
    for i in range(len(counts)):
        leader = i if counts[i] > counts[leader] else leader
    rows, found, covered = np.empty(len(bits), np.intp), 0, 0
    for i in range(len(bits)):
        shared = 0
        for word in range(bits.shape[1] if counts[i] else 0):
            shared += _bit_count(bits[i, word] & bits[leader, word])
        if 2 * shared > counts[i] and 16 * shared > counts[leader]:
            rows[found], found, covered = i, found + 1, covered + shared
    columns = _places(bits[leader : leader + 1 if found else leader], counts[leader])[1]
    return rows[:found], columns, covered


@kernel
def _fill(
    bits: np.ndarray,
    counts: np.ndarray,
    found: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    array: np.ndarray,
    top: int,
    first: int,
) -> int:
    total, one = 0, np.uint64(1)
    for a in range(len(rows)):
        i, taken = np.uintp(rows[a]), 0
        for b in range(len(columns)):
            j = np.uint64(columns[b])
            word, bit = j >> np.uint64(6), one << (j & np.uint64(63))
            if bits[i, word] & bit and not math.isnan(found[a, b]):
                array[np.uintp(top) + i, np.uintp(first) + j] = found[a, b]
                bits[i, word] ^= bit
                taken += 1
        counts[i], total = max(counts[i] - taken, 0), total + taken
    return total
