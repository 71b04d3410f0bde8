"""Rows, made ready for a fast form in one pass: packed features, offsets and thresholds."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from infobench.divergences.forms import Form, Side
from infobench.kernels.lanes import (
    FLOAT_TYPES,
    Lanes,
    Variable,
    fma,
    register_bytes,
    row_pointer,
    where,
)
from infobench.kernels.microkernel import DEPTH
from infobench.kernels.pointwise import Pointwise
from infobench.kernels.routines import prefetch, routine

# Offsets are added in runs of this many, which bounds the rounding error of their sum.
_RUN = 16


class Arguments(NamedTuple):
    """Of a packing routine, in order. Arrays are addresses, and pitches are in bytes.

    It packs one stretch of coordinates, for whole groups of rows: the last row stands in for
    missing ones. It returns whether any entry is at a pole.
    """

    rows: Any
    row_pitch: Any
    count: Any
    reference: Any
    length: Any
    # packed[strip, k·features + feature, lane]
    packed: Any
    strip_pitch: Any
    # Offsets, thresholds and masses, which are added to.
    terms: Any
    terms_pitch: Any
    constants: Any


class _Shape(NamedTuple):
    """All that a routine's code depends on. Formulas come with their parameters zeroed."""

    features: tuple[Pointwise, ...]
    offset: Pointwise | None
    opposite: Pointwise | None
    poles: tuple[float, ...]
    is_centred: bool
    has_mass: bool
    lanes: int
    group: int
    pads: bool
    source: np.dtype
    dtype: np.dtype
    # That of the formulas' arithmetic.
    working: np.dtype


class Packer:
    """Packs rows of the `source` dtype as a form's `argument`, in strips of `lanes` rows."""

    def __init__(
        self,
        form: Form,
        argument: int,
        poles: tuple[float, ...],
        lanes: int,
        source: np.dtype,
        dtype: np.dtype,
        margin: float,
    ) -> None:
        self._form, self._dtype, self._margin = form, dtype, margin
        side: Side = form.sides[argument]
        # Without offsets, zero features at a pole need nothing to make up for them.
        opposite = form.sides[1 - argument].offset if poles else None
        poles = poles if opposite else ()
        weight = form.link.weight if form.link else None
        formulas = [*side.features, side.offset, opposite]
        self._parameters = [x for formula in formulas if formula for x in formula.parameters]
        self._weight = 0.0 if weight is None else 1 - weight if argument else weight
        # Whole registers, and two at least, which hide each other's latency.
        self._is_single = source == dtype == np.float32 and form.float32_error is not None
        working = dtype if self._is_single else np.dtype(np.float64)
        register = register_bytes() // working.itemsize
        self.group = max(math.lcm(lanes, register), 2 * register)
        self.features = len(side.features)
        shape = _Shape(
            tuple(map(_blank, side.features)),
            side.offset and _blank(side.offset),
            opposite and _blank(opposite),
            poles,
            form.is_centred,
            weight is not None,
            lanes,
            self.group,
            self.features % form.product.group > 0,
            source,
            dtype,
            working,
        )
        self._routine = _compiled(shape)
        self.address: int = self._routine.address

    def constants(self, width: int) -> np.ndarray:
        """For rows of this width. The first is the threshold that each row starts with."""
        form, dtype, depth = self._form, self._dtype, width * self.features
        # Besides the sum's own roundings, each feature and each step has one.
        rounding = form.product.summation_error(depth, dtype) + 3 * float(np.finfo(dtype).epsneg)
        adding = min(width, _RUN) + min(width, DEPTH) // _RUN + depth // DEPTH + 3
        per_offset = rounding + form.offset_error + adding * 2.0**-53
        if self._is_single:
            per_offset += (form.float32_error or 0.0) + _RUN * 2.0**-24
        # A feature that underflows errs by the least float, times the feature that it meets.
        per_feature = float(np.finfo(dtype).smallest_subnormal) / per_offset * 4 * abs(form.scale)
        floor = form.absolute_error(dtype, depth, rounding) / 2
        scaled = floor * self._margin, per_offset * self._margin
        return np.array(
            [
                *scaled,
                max(per_feature, 2.0 ** (-126 if self._is_single else -1022)),
                self._weight,
                *self._parameters,
            ]
        )


def _blank(formula: Pointwise) -> Pointwise:
    return Pointwise(formula.formula, (0.0,) * len(formula.parameters), formula.swapped)


@functools.cache
def _compiled(shape: _Shape) -> Any:
    def emit(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        return _emit(builder, shape, Arguments(*values))

    formulas = [x for x in (*shape.features, shape.offset, shape.opposite) if x]
    variant = [x.swapped for x in formulas], len(shape.features), shape[3:]
    signature = types.intp(*[types.intp] * len(Arguments._fields))
    return routine(emit, signature, [x.formula for x in formulas], variant)


def _emit(builder: ir.IRBuilder, shape: _Shape, given: Arguments) -> ir.Value:
    index, group, count = given.count.type, shape.group, len(shape.features)

    line = functools.partial(row_pointer, builder)

    def splat(start: ir.Value, place: ir.Value, dtype: np.dtype = shape.working) -> Lanes:
        scalar = builder.fptrunc(builder.load(line(start, index(8), place)), FLOAT_TYPES[dtype])
        return Lanes.splat(builder, scalar, group)

    def least(a: ir.Value, b: ir.Value) -> ir.Value:
        return builder.select(builder.icmp_signed("<", a, b), a, b)

    def store(values: Lanes, top: ir.Value, place: ir.Value) -> None:
        first = builder.udiv(top, index(shape.lanes))
        for strip in range(group // shape.lanes):
            at = line(
                given.packed, given.strip_pitch, builder.add(first, index(strip)), shape.dtype
            )
            part = values.to(shape.dtype).part(strip * shape.lanes, shape.lanes)
            part.store(at, builder.mul(place, index(shape.lanes)))

    constants = (splat(given.constants, index(place)) for place in itertools.count(4))
    per_offset, weight = (splat(given.constants, index(k), np.dtype(np.float64)) for k in (1, 3))
    per_feature = splat(given.constants, index(2))
    *features, offset, opposite = (
        _bound(formula, constants) for formula in (*shape.features, shape.offset, shape.opposite)
    )
    zero, last_row = per_feature.like(0.0), builder.sub(given.count, index(1))
    any_pole = cgutils.alloca_once_value(builder, index(0))

    staged = cgutils.alloca_once(builder, FLOAT_TYPES[shape.source], group * _RUN)

    def stage(top: ir.Value, first: ir.Value, length: ir.Value) -> None:
        """Copy a run of each row. Rows a power of 2 apart would evict each other from the cache."""
        positions = Lanes(builder, ir.VectorType(index, _RUN)(list(range(_RUN))))
        present = positions < Lanes.splat(builder, length, _RUN)
        filler = Lanes.splat(builder, FLOAT_TYPES[shape.source](0.0), _RUN)
        # What comes next is the following group of rows, or else these rows' next stretch.
        is_last = builder.icmp_signed(">", builder.add(top, index(group)), last_row)
        stretch = builder.mul(given.length, index(shape.source.itemsize))
        ahead = builder.select(is_last, stretch, builder.mul(given.row_pitch, index(group)))
        with cgutils.for_range(builder, index(group)) as loop:
            place = least(builder.add(top, loop.index), last_row)
            start = builder.gep(line(given.rows, given.row_pitch, place, shape.source), [first])
            for byte in range(0, _RUN * shape.source.itemsize, 64):
                prefetch(
                    builder,
                    line(builder.add(builder.ptrtoint(start, index), ahead), index(byte), index(1)),
                )
            Lanes.load_present(start, present, filler).store(
                staged, builder.mul(loop.index, index(_RUN))
            )

    def parts(x: Lanes, c: Lanes) -> tuple[list[Lanes], Lanes]:
        values = [feature(x, c) for feature in features]
        values = [where(x == c, 0.0, value) for value in values] if shape.is_centred else values
        held = [Variable(value) for value in (*values, offset(x, c) if offset else zero)]
        if shape.poles:
            at_pole = functools.reduce(operator.or_, (x == pole for pole in shape.poles))
            with builder.if_then(at_pole.any(), likely=False):
                builder.store(index(1), any_pole)
                other = opposite(x, c)
                instead = [zero] * count + [where(other < math.inf, -other, 0.0)]
                for variable, value in zip(held, instead, strict=True):
                    variable.set(where(at_pole, value, variable.get()))
        return [variable.get() for variable in held[:-1]], held[-1].get()

    with cgutils.for_range_slice(builder, index(0), given.count, index(group)) as (top, _):
        total, size, mass = (Variable(zero.widened()) for _ in range(3))
        with cgutils.for_range_slice(builder, index(0), given.length, index(_RUN)) as (first, _):
            run, sizes = Variable(zero), Variable(zero)
            length = least(index(_RUN), builder.sub(given.length, first))
            stage(top, first, length)
            with cgutils.for_range(builder, length) as loop:
                k, column = builder.add(first, loop.index), builder.gep(staged, [loop.index])
                places = (builder.gep(column, [index(lane * _RUN)]) for lane in range(group))
                x = Lanes.of(builder, list(map(builder.load, places)))
                x = x if x.dtype == shape.working else x.widened()
                values, own = parts(x, splat(given.reference, k))
                for place, value in enumerate(values):
                    store(value, top, builder.add(builder.mul(k, index(count)), index(place)))
                if offset:
                    run.set(run.get() + own)
                    largest = functools.reduce(operator.add, map(abs, values))
                    sizes.set(sizes.get() + fma(largest, per_feature, abs(own)))
                if shape.has_mass:
                    mass.set(mass.get() + x.widened())
            total.set(total.get() + run.get().widened())
            size.set(size.get() + sizes.get().widened())
        if shape.pads:  # a spare coordinate is equal on both sides, so it adds nothing
            with builder.if_then(builder.trunc(given.length, ir.IntType(1))):
                store(zero.like(1.0), top, given.length)
        for row, value in enumerate((total.get(), size.get() * per_offset, mass.get() * weight)):
            at = line(given.terms, given.terms_pitch, index(row))
            (Lanes.load(builder, at, top, group) + value).store(at, top)
    return builder.load(any_pole)


def _bound(formula: Pointwise | None, constants: Iterator[Lanes]) -> Any:
    """The formula on `Lanes`, with the next of the constants as its parameters."""
    if formula is None:
        return None
    parameters = list(itertools.islice(constants, len(formula.parameters)))
    return lambda x, c: formula.formula(*((c, x) if formula.swapped else (x, c)), *parameters)
