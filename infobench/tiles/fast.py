"""One fast form over blocks of pairs, from the rows to checked values, in a single kernel.

Rows are packed a stretch of coordinates at a time, into room that stays in cache. So a block
shares nothing with others, and its memory does not grow with the rows' width.
"""

import itertools
import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from infobench.divergences.forms import Form
from infobench.kernels.compile import kernel
from infobench.kernels.microkernel import DEPTH, microkernel
from infobench.kernels.pointwise import PADDING
from infobench.kernels.products import BLOCK
from infobench.kernels.routines import address_of, call_routine
from infobench.kernels.threads import run_tasks, spans, thread_count
from infobench.tiles.clumps import WHOLE, means_of
from infobench.tiles.operands import Packer
from infobench.tiles.tile import link_handle, margin
from infobench.tiles.window import NO_SKEW, Window, deliver

# So many bytes of the right side stay in the second-level cache while all strips pass over them.
_RIGHT_BYTES, _MOST_COLUMNS = 3 << 16, 12 * BLOCK
# The rows and columns of a trial.
SAMPLE = 12, 16
# Pairs times coordinates in a window, below which spare threads are not worth waking.
_LEAST_TO_SHARE = 1 << 25


class Block(NamedTuple):
    """Read-only, C-ordered rows, and what each adds to its threshold, if anything."""

    rows: np.ndarray
    thresholds: np.ndarray = np.empty(0)


class Outcome(NamedTuple):
    # The share of NaNs in a trial that had too many, so that nothing was written; or else 0.
    refused: float
    may_lack: bool
    has_pole: bool


class _Recipe(NamedTuple):
    """What `_block` needs of a compiled form, for rows of one width. It travels as an array."""

    # Addresses of routines, and the link's handle or 0.
    pack_left: int
    pack_right: int
    product: int
    link: int
    coordinates: int
    # Features of an entry, features in a step of the product, and bytes in a feature.
    features: int
    step: int
    itemsize: int
    is_centred: int
    # Rows that each packer takes at once, and the sides of the block of totals in registers.
    left_group: int
    right_group: int
    rows: int
    columns: int
    # The constants are the scale, the left packer's, and from this place the right one's.
    right_constants: int


class CompiledForm:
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

    def __call__(
        self,
        left: Block,
        right: Block,
        window: Window,
        tolerated: float = 1.0,
        bounds: np.ndarray = WHOLE,
    ) -> Outcome:
        """Write the values, unless more than the `tolerated` share of a sample are NaN.

        With `bounds`, each of those clumps is taken alone, and its values start at the
        window's left edge.
        """
        form, X, Y = self._form, left.rows, right.rows
        references, *settings = self._settings(X.shape[1])
        if form.is_centred:
            references = means_of(X, Y, bounds, form.is_centre_free)[0]
        sides = X.view(np.uint8), Y.view(np.uint8), left.thresholds, right.thresholds
        given = references, *settings
        threads = thread_count() if bounds is WHOLE and X.size * len(Y) > _LEAST_TO_SHARE else 1
        outcome = Outcome(*_blocks(*sides, bounds, tolerated, threads > 1, *given, *window))
        if threads == 1 or outcome.refused:
            return outcome

        def fill(piece: tuple[slice, slice]) -> tuple[float, bool, bool]:
            own = (side[span] for side, span in zip(sides, piece * 2, strict=True))
            return _blocks(*own, bounds, 1.0, False, *given, *window.part(*piece))

        _, lacks, poles = zip(*run_tasks(fill, self._pieces(window, threads)), strict=True)
        return Outcome(0.0, any(lacks), any(poles))

    def _pieces(self, window: Window, threads: int) -> list[tuple[slice, slice]]:
        """The grid whose pieces end soonest, given that each packs its own rows.

        Its lines run between register blocks, so every value has the same bits as without them.
        """
        form, sides = self._form, (window.height, window.width)

        def shape(down: int) -> list[int]:
            cuts = zip(sides, (down, threads // down), self._lanes, strict=True)
            return [-(-side // (count * unit)) * unit for side, count, unit in cuts]

        height, width = min(
            map(shape, range(1, threads + 1)),
            key=lambda piece: math.prod(piece) * form.cost + sum(piece) * form.entry_cost,
        )
        grid = itertools.product(spans(sides[0], height), spans(sides[1], width))
        return [
            (rows, columns) for rows, columns in grid if columns.stop > rows.start + window.skew
        ]

    def _settings_for(self, width: int) -> tuple[Any, ...]:
        (left, right), form = self._packers, self._form
        addresses = left.address, right.address, self._product.address, link_handle(form.link)
        shape = width, left.features, form.product.group, self._itemsize, int(form.is_centred)
        constants = left.constants(width), right.constants(width)
        counts = *addresses, *shape, left.group, right.group, *self._lanes, 1 + len(constants[0])
        level, parameter = form.level(width)
        numbers = np.concatenate([[form.scale], *constants])
        return np.full((1, DEPTH), level), parameter, np.array(_Recipe._make(counts)), numbers


@kernel
def _blocks(
    X: np.ndarray,
    Y: np.ndarray,
    left_thresholds: np.ndarray,
    right_thresholds: np.ndarray,
    bounds: np.ndarray,
    tolerated: float,
    sample_only: bool,
    references: np.ndarray,
    parameter: float,
    recipe: np.ndarray,
    constants: np.ndarray,
    *window: Any,
) -> tuple[float, bool, bool]:
    """A sample first, if one may be refused; then the whole window, or each clump in it.

    X and Y come as bytes, so that one kernel serves both dtypes.
    """
    array, top, first, height, width, skew = window
    may_lack = has_pole = False
    for turn in range(-1 if tolerated < 1 else 0, 0 if sample_only else max(len(bounds) - 1, 1)):
        rows, columns, target = slice(0, height, 1), slice(0, width, 1), window
        if turn < 0:
            down, across = -(-height // SAMPLE[0]), -(-width // SAMPLE[1])
            rows, columns = slice(down // 2, height, down), slice(0, width, across)
            tall, wide = len(X[rows]), len(Y[columns])
            target = (np.empty((tall, wide), array.dtype), 0, 0, tall, wide, NO_SKEW)
        elif len(bounds):
            rows = slice(bounds[turn, 0], bounds[turn + 1, 0], 1)
            columns = slice(bounds[turn, 1], bounds[turn + 1, 1], 1)
            target = (array, top + rows.start, first, len(X[rows]), len(Y[columns]), skew)
        thresholds = left_thresholds[rows], right_thresholds[columns]
        reference = references[min(max(turn, 0), len(references) - 1)]
        lacks, poles = _block(
            X[rows], Y[columns], thresholds, reference, parameter, recipe, constants, target
        )
        if turn >= 0:
            may_lack, has_pole = may_lack | lacks, has_pole | poles
        elif lacks:
            failed = 0
            for value in target[0].flat:
                failed += math.isnan(value)
            if failed > tolerated * target[0].size:
                return failed / target[0].size, True, False
    return 0.0, may_lack, has_pole


@kernel
def _block(
    X: np.ndarray,
    Y: np.ndarray,
    thresholds: tuple[np.ndarray, np.ndarray],
    reference: np.ndarray,
    parameter: float,
    recipe: np.ndarray,
    constants: np.ndarray,
    window: tuple[Any, ...],
) -> tuple[bool, bool]:
    """Pack, multiply and deliver all pairs of X and Y; tell if a value is NaN, or at a pole."""
    array, top, first, height, width, skew = window
    pack_left, pack_right, product, link, coordinates, features, step, itemsize = recipe[:8]
    is_centred, left_group, right_group, rows, columns, right_constants = recipe[8:]
    stretch, entry = min(coordinates, DEPTH // features), X.shape[1] // coordinates
    is_deep, line = stretch < coordinates, _up_to(stretch * features, step) * itemsize
    tall, wide = _up_to(height, left_group), _up_to(width, right_group)
    span = min(_RIGHT_BYTES // line, _MOST_COLUMNS, wide) // right_group * right_group

    # Totals wait between stretches if there are several. Otherwise one strip's room serves all.
    pitch = 8 * (wide if is_deep else span)
    room = np.empty((span + tall) * line // 8 + (tall if is_deep else rows) * pitch // 8 + 8)
    right = _up_to(address_of(room), 64)
    left, totals = right + span * line, right + (span + tall) * line
    sums, spare = np.empty(rows * span), np.empty(rows * span + PADDING)
    terms = np.empty((3, tall + wide))
    for place in range(tall + wide):
        terms[0, place], terms[1, place], terms[2, place] = 0.0, constants[1], 0.0
    for side in range(2):
        for place in range(len(thresholds[side])):
            terms[1, side * tall + place] += thresholds[side][place]
    left_terms, right_terms = address_of(terms), address_of(terms) + 8 * tall
    masses, terms_pitch = (terms[2], terms[2, tall:]), terms.strides[0]
    scale, size = address_of(constants), array.itemsize

    lacks = poles = 0
    for start in range(0, coordinates, stretch):
        length = min(stretch, coordinates - start)
        depth, is_last = _up_to(length * features, step), start + length == coordinates
        line, part = depth * itemsize, (address_of(reference) + 8 * start * is_centred, length)
        source = (address_of(X) + start * entry, X.strides[0], height)
        target = (left, rows * line, left_terms, terms_pitch, scale + 8)
        poles |= call_routine(pack_left, source + part + target)
        for begin in range(0, width, span):
            end, own = min(begin + span, width), scale + 8 * right_constants
            source = (
                address_of(Y) + begin * Y.strides[0] + start * entry,
                Y.strides[0],
                end - begin,
            )
            target = (right, columns * line, right_terms + 8 * begin, terms_pitch, own)
            poles |= call_routine(pack_right, source + part + target)
            for i in range(0, min(height, end - skew), rows):
                j = begin + (max(i + skew - begin, 0) & -columns)
                while j < end:
                    # Whole register blocks go straight to their places; the rest, by `deliver`.
                    whole = j + ((end - j) & -columns)
                    clear = j - (j - (i + rows - 1 + skew) & -columns)
                    is_direct, stop = False, end
                    if is_last and not link and i + rows <= height and max(j, clear) < whole:
                        is_direct, stop = clear <= j, whole if clear <= j else clear
                    count = -(j - stop & -columns)
                    out = (address_of(sums) if is_last else 0, 8 * count, 8)
                    if is_direct:
                        corner = (top + i) * array.strides[0] + (first + j) * size
                        out = (address_of(array) + corner, array.strides[0], size)
                    packed = (left + i * line, right + (j - begin) * line, columns * line)
                    waiting = (totals + (i * pitch + 8 * j if is_deep else 0), pitch, start)
                    ending = (scale, left_terms + 8 * i, right_terms + 8 * j, terms_pitch)
                    sizes = (count // columns, depth, parameter)
                    failed = call_routine(product, packed + sizes + waiting + out + ending)
                    if is_last and not is_direct:
                        strip = (i, min(i + rows, height), j, stop)
                        failed = deliver(sums, count, strip, link, masses, spare, window)
                    lacks, j = lacks | failed, stop
    room[0] = terms[0, 0] = 0  # Numba frees an array after the last use of its name
    return lacks != 0, poles != 0


@kernel
def _up_to(count: int, unit: int) -> int:
    return -(-count // unit) * unit
