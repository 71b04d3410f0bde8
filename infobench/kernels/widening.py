"""A row of floats of any width, read from an address into a vector loop's precision."""

import math
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from infobench.kernels.lanes import FLOAT_TYPES, Lanes, Variable, maximum, register_bytes, where
from infobench.kernels.routines import routine


def lanes_of(dtype: np.dtype) -> int:
    return register_bytes() // dtype.itemsize


@cache
def row_loader(stored: str, dtype: np.dtype) -> Any:
    """The routine (source, count, target, largest), for floats of the type named `stored`.

    It fills whole vectors of the target, with −∞ past the end, and stores the largest entry as
    a float64. It tells if any entry is NaN or +∞.
    """

    def emit(builder: ir.IRBuilder, *arguments: ir.Value) -> ir.Value:
        source, count, target, largest = arguments
        index, width = count.type, lanes_of(dtype)
        element = FLOAT_TYPES[np.dtype(stored)] if "16" not in stored else ir.IntType(16)
        source = builder.inttoptr(source, element.as_pointer())
        target = builder.inttoptr(target, FLOAT_TYPES[dtype].as_pointer())
        top = Variable(Lanes.splat(builder, FLOAT_TYPES[dtype](-math.inf), width))
        faults = Variable(top.get() > 0.0)

        def keep(x: Lanes, start: ir.Value) -> None:
            x.store(target, start)
            top.set(maximum(x, top.get()))
            faults.set(faults.get() | ~(x < math.inf))

        left = builder.urem(count, index(width))
        whole = builder.sub(count, left)
        with cgutils.for_range_slice(builder, index(0), whole, index(width)) as (start, _):
            keep(_converted(Lanes.load(builder, source, start, width), stored, dtype), start)
        with builder.if_then(builder.icmp_signed(">", left, index(0))):
            tail = cgutils.alloca_once(builder, element, width)
            Lanes.splat(builder, element(0), width).store(tail, 0)
            cgutils.memcpy(builder, tail, builder.gep(source, [whole]), left)
            places = Lanes(builder, ir.VectorType(index, width)(list(range(width))))
            x = _converted(Lanes.load(builder, tail, 0, width), stored, dtype)
            keep(where(places < Lanes.splat(builder, left, width), x, -math.inf), whole)
        best = top.get().widened()
        while best.count > 1:
            best = maximum(*(best.part(at, best.count // 2) for at in (0, best.count // 2)))
        builder.store(best.total(), builder.inttoptr(largest, ir.DoubleType().as_pointer()))
        return builder.zext(faults.get().any(), index)

    return routine(emit, types.intp(*[types.intp] * 4), [_converted], (stored, dtype.name))


def _converted(x: Lanes, stored: str, dtype: np.dtype) -> Lanes:
    """By integer arithmetic, since not every processor has instructions for 16-bit floats."""
    if stored == "bfloat16":
        x = (x.to_words() << 16).from_bits()
    elif stored == "float16":
        size, sign = (x.to_words() & 0x7FFF) << 13, (x.to_words() >> 15) << 31
        finite = (size.from_bits() * 2.0**112).bits()
        x = (where(size < 0x7C00 << 13, finite, size | 0x7F800000) | sign).from_bits()
    return x if x.dtype == dtype else x.widened()
