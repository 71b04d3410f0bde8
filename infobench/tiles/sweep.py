"""One fast form over one block of pairs, from the rows to checked values, in a single kernel.

Rows are packed a stretch of coordinates at a time, into room that stays in cache. So a block
shares nothing with others, and its memory does not grow with the rows' width.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from infobench.divergences.forms import Form
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.microkernel import microkernel
from infobench.kernels.pointwise import PADDING
from infobench.kernels.products import BLOCK, DEPTH
from infobench.kernels.routines import call_routine
from infobench.tiles.operands import Packer
from infobench.tiles.pending import Window
from infobench.tiles.tile import deliver, link_handle, margin

# So many bytes of the right side stay in the second-level cache while all strips pass over them.
_RIGHT_BYTES = 3 << 16
_MOST_COLUMNS = 12 * BLOCK
_NOTHING = np.zeros(DEPTH)


class Block(NamedTuple):
    """Read-only, C-ordered rows, and what each adds to its threshold, if anything."""

    rows: np.ndarray
    thresholds: np.ndarray = np.empty(0)


class Sweep:
    """A form, compiled for rows of the `source` dtype, products in `dtype`, results in `result`."""

    def __init__(
        self,
        form: Form,
        swapped: bool,
        poles: tuple[tuple[float, ...], ...],
        source: np.dtype,
        dtype: np.dtype,
        result: np.dtype,
    ) -> None:
        self._form, self._itemsize, needed = form, dtype.itemsize, margin(result, form.link)
        self._lanes = form.product.rows, form.product.columns(dtype)
        self._packers = [
            Packer(form, side ^ swapped, poles[side], self._lanes[side], source, dtype, needed)
            for side in (0, 1)
        ]
        self._product = microkernel(form.product, dtype)
        self._settings = lru_cache(maxsize=16)(self._settings_for)

    def __call__(self, left: Block, right: Block, window: Window) -> tuple[bool, bool]:
        """Write the values; tell if any may be NaN, and if any row has an entry at a pole."""
        form, X, Y = self._form, left.rows, right.rows
        reference, parameter = _NOTHING, 0.0
        if form.is_centred:
            reference = mean_of(X, Y)[0]
        elif form.level is not None:
            level, parameter = form.level(mean_of(X[:: len(X) // 8 + 1].copy(), Y[:1])[0])
            reference = np.full(DEPTH, level)
        blocks = X.view(np.uint8), Y.view(np.uint8), left.thresholds, right.thresholds
        return _sweep(*blocks, reference, parameter, *self._settings(X.shape[1]), *window)

    def _settings_for(self, width: int) -> tuple[Any, ...]:
        (left, right), form = self._packers, self._form
        addresses = left.address, right.address, self._product.address, link_handle(form.link)
        sizes = width, left.features, form.product.group, self._itemsize, left.group, *self._lanes
        return left.constants(width), right.constants(width), form.scale, addresses, sizes


def mean_of(X: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, bool]:
    """The mean of all these rows, and whether they are equal. If it overflows, forms give NaN."""
    return _mean(readonly(X), readonly(Y))


@kernel
def _mean(X: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, bool]:
    width, equal = X.shape[1], True
    mean = np.zeros(width)
    # Gaps from one of the rows keep the mean within their range, whatever the rounding.
    for start in range(0, width, 1024):
        first, last = np.uintp(start), np.uintp(min(start + 1024, width))
        for rows in (X, Y):
            for i in range(len(rows)):
                for k in range(first, last):
                    gap = np.float64(rows[i, k]) - np.float64(X[0, k])
                    mean[k] += gap
                    equal &= gap == 0
        for k in range(first, last):
            mean[k] = X[0, k] + mean[k] / (len(X) + len(Y))
    return mean, equal


@kernel
def _sweep(
    X: np.ndarray,
    Y: np.ndarray,
    left_thresholds: np.ndarray,
    right_thresholds: np.ndarray,
    reference: np.ndarray,
    parameter: float,
    left_constants: np.ndarray,
    right_constants: np.ndarray,
    scale: float,
    addresses: tuple[int, ...],
    sizes: tuple[int, ...],
    array: np.ndarray,
    top: int,
    first: int,
    height: int,
    width: int,
    skew: int,
) -> tuple[bool, bool]:
    """X and Y come as bytes, so that one kernel serves both dtypes."""
    pack_left, pack_right, product, link = addresses
    coordinates, features, step, itemsize, group, rows, columns = sizes
    stretch = min(coordinates, DEPTH // features)
    is_deep, most_depth = stretch < coordinates, -(-stretch * features // step) * step
    tall, wide = -(-height // group) * group, -(-width // columns) * columns
    span = max(_RIGHT_BYTES // (most_depth * itemsize * BLOCK), 1) * BLOCK
    span = min(span, _MOST_COLUMNS, wide)

    # Totals wait between stretches if there are several. Otherwise one strip's room serves all.
    totals = np.empty((tall, wide) if is_deep else (rows, span))
    terms, spare = np.empty((3, tall + wide)), np.empty(span + PADDING)
    for place in range(tall + wide):
        terms[0, place], terms[1, place], terms[2, place] = 0.0, left_constants[0], 0.0
    for place in range(len(left_thresholds)):
        terms[1, place] += left_thresholds[place]
    for place in range(len(right_thresholds)):
        terms[1, tall + place] += right_thresholds[place]
    right_bytes = span * most_depth * itemsize
    room = np.empty(right_bytes + tall * most_depth * itemsize + 64, np.uint8)
    right = (np.intp(room.ctypes.data) + 63) & -64
    left, sums, terms_at = (
        right + right_bytes,
        np.intp(totals.ctypes.data),
        np.intp(terms.ctypes.data),
    )
    terms_pitch, pitch, entry = terms.strides[0], totals.strides[0], X.shape[1] // coordinates

    unknown = poles = 0
    for start in range(0, coordinates, stretch):
        length = min(stretch, coordinates - start)
        depth, is_last = -(-length * features // step) * step, start + length == coordinates
        strip_pitch, panel_pitch = rows * depth * itemsize, columns * depth * itemsize
        # A reference that is one number throughout covers one stretch only.
        at = np.intp(reference.ctypes.data) + (8 * start if len(reference) == coordinates else 0)
        source = (np.intp(X.ctypes.data) + start * entry, X.shape[1], height, at, length)
        target = (left, strip_pitch, terms_at, terms_pitch, np.intp(left_constants.ctypes.data))
        poles |= call_routine(pack_left, (*source, *target))
        for begin in range(0, width, span):
            end, right_terms = min(begin + span, width), terms_at + 8 * (tall + begin)
            corner = np.intp(Y.ctypes.data) + begin * Y.shape[1] + start * entry
            source = (corner, Y.shape[1], end - begin, at, length)
            target = (
                right,
                panel_pitch,
                right_terms,
                terms_pitch,
                np.intp(right_constants.ctypes.data),
            )
            poles |= call_routine(pack_right, (*source, *target))
            for i in range(0, min(height, end - skew), rows):
                j = begin + max(i + skew - begin, 0) // columns * columns
                while j < end:
                    # Whole blocks go straight to their places; the rest, by way of the totals.
                    whole = j + (end - j) // columns * columns
                    clear = j + -(-(i + rows - 1 + skew - j) // columns) * columns
                    may_skip = is_last and not link and i + rows <= height
                    is_direct = may_skip and clear <= j < whole
                    stop = whole if is_direct else clear if may_skip and j < clear < whole else end
                    row, column = (i, j) if is_deep else (0, j - begin)
                    corner = sums + row * pitch + 8 * column
                    out = (corner if is_last else 0, pitch, 8)
                    if is_direct:
                        place = (top + i) * array.strides[0] + (first + j) * array.itemsize
                        out = (
                            np.intp(array.ctypes.data) + place,
                            array.strides[0],
                            np.intp(array.itemsize),
                        )
                    operands = (
                        left + i // rows * strip_pitch,
                        right + (j - begin) // columns * panel_pitch,
                        panel_pitch,
                        -(-(stop - j) // columns),
                        depth,
                        parameter,
                    )
                    ending = (scale, terms_at + 8 * i, terms_at + 8 * (tall + j), terms_pitch)
                    failed = call_routine(product, (*operands, corner, pitch, start, *out, *ending))
                    unknown |= failed if is_direct else 0
                    for r in range(min(rows, height - i) if is_last and not is_direct else 0):
                        low = min(max(i + r + skew, j), stop)
                        unknown |= deliver(
                            totals[row + r, column + low - j : column + stop - j],
                            link,
                            terms[2, i + r],
                            terms[2, tall + low :],
                            spare,
                            array[top + i + r, first + low :],
                        )
                    j = stop
    room[0] = terms[0, 0] = totals[0, 0] = 0  # Numba frees an array after its last use by name
    return unknown != 0, poles != 0
