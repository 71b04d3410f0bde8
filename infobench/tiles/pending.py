"""The entries of a tile that still lack a value."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros

from infobench.kernels.compile import kernel
from infobench.kernels.lanes import Lanes
from infobench.kernels.routines import inlined
from infobench.tiles.window import Window


class Pending:
    """A window's NaNs, or with `everything` all its entries, as a matrix of bits."""

    def __init__(self, window: Window, everything: bool = False) -> None:
        self._window = window
        self.bits = np.empty((window.height, -(-window.width // 64)), np.uint64)
        self.counts = np.empty(window.height, np.intp)
        self.count: int = _scan(self.bits, self.counts, everything, *window)

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        return set_bits(self.bits, self.count)

    def fill(
        self, found: np.ndarray, rows: np.ndarray, columns: np.ndarray, bounds: np.ndarray
    ) -> int:
        """Take the values that `CompiledForm` found for clumps, NaNs aside; returns how many."""
        taken = _fill(self.bits, self.counts, found, rows, columns, bounds, *self._window[:3])
        self.count -= taken
        return taken


@inlined(types.intp)
def bit_count(builder: ir.IRBuilder, word: ir.Value) -> ir.Value:
    return builder.ctpop(word)


@inlined(types.uint64)
def _nan_bits(builder: ir.IRBuilder, array: Any, start: ir.Value) -> ir.Value:
    """Which of the 64 entries from `start` on, counted through the whole array, are NaN."""
    entries = Lanes.load(builder, array.data, start, 64)
    return (~(entries == entries)).mask()


@kernel
def _scan(bits: np.ndarray, counts: np.ndarray, everything: bool, *window: Any) -> int:
    """Set a bit for each lacking entry, and count them by row and in all."""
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
                is_nan = math.isnan(array[top + i, first + 64 * word + j])
                found |= np.uint64(is_nan) << np.uint64(j)
            wanted = (full << np.uint64(low)) & (full >> np.uint64(64 - high))
            bits[i, word] = found & wanted if low < high else np.uint64(0)
            count += bit_count(bits[i, word])
        counts[i], total = count, total + count
    return total


@kernel
def bit_places(words: np.ndarray, places: np.ndarray, start: int) -> int:
    """List the set bits from places[start] on; returns where the list ends."""
    for word in range(len(words)):
        left = words[word]
        while left:
            places[start] = 64 * word + np.intp(trailing_zeros(left))
            start, left = start + 1, left & (left - np.uint64(1))
    return start


@kernel
def set_bits(bits: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of a matrix of bits, `count` of which are set."""
    rows, columns, start = np.empty(count, np.intp), np.empty(count, np.intp), 0
    for i in range(len(bits)):
        end = bit_places(bits[i], columns, start)
        for place in range(start, end):
            rows[place] = i
        start = end
    return rows, columns


@kernel
def _fill(
    bits: np.ndarray,
    counts: np.ndarray,
    found: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    bounds: np.ndarray,
    array: np.ndarray,
    top: int,
    first: int,
) -> int:
    """Write each found value whose bit is set, and clear that bit."""
    total, one = 0, np.uint64(1)
    for clump in range(len(bounds) - 1):
        own = columns[bounds[clump, 1] : bounds[clump + 1, 1]]
        for a in range(bounds[clump, 0], bounds[clump + 1, 0]):
            i, taken = np.uintp(rows[a]), 0
            for b in range(len(own) if counts[i] else 0):
                j = np.uint64(own[b])
                word, bit = j >> np.uint64(6), one << (j & np.uint64(63))
                if bits[i, word] & bit and not math.isnan(found[a, b]):
                    array[np.uintp(top) + i, np.uintp(first) + j] = found[a, b]
                    bits[i, word] ^= bit
                    taken += 1
            counts[i], total = counts[i] - taken, total + taken
    return total
