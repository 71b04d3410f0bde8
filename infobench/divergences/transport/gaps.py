"""The least of a[start + k] − b[k] over 64-bit integers, and its place, on vector instructions."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from infobench.kernels.lanes import Lanes, Variable, minimum, where
from infobench.kernels.routines import inlined

# Counts are multiples of this.
LANES = 8
# Gaps lie from −2⁶¹ − 2⁵² to 2⁶² + 2⁵². With this added their bits are those of positive, normal
# floats in the same order, and only the widest registers have a minimum of integers.
_BIAS = 2**61 + 2**53
_LARGEST = 2**62 + 2**53


def _least_of(builder: ir.IRBuilder, count: ir.Value, lanes_at: Callable[..., Lanes]) -> ir.Value:
    word = cgutils.intp_t
    least = Variable(Lanes.splat(builder, word(_LARGEST + _BIAS), LANES).from_bits())
    with cgutils.for_range_slice(builder, word(0), count, word(LANES)) as (k, _):
        least.set(minimum(least.get(), (lanes_at(k) + _BIAS).from_bits()))
    lanes = least.get()
    while half := lanes.count // 2:
        lanes = minimum(lanes.part(0, half), lanes.part(half, half))
    return (lanes.bits() - _BIAS).total()


def _gaps(builder: ir.IRBuilder, a: Any, start: ir.Value, b: Any, k: ir.Value) -> Lanes:
    left = Lanes.load(builder, a.data, builder.add(start, k), LANES)
    return left - Lanes.load(builder, b.data, k, LANES)


@inlined(types.intp)
def least_gap(builder: ir.IRBuilder, a: Any, start: ir.Value, b: Any, count: ir.Value) -> ir.Value:
    return _least_of(builder, count, lambda k: _gaps(builder, a, start, b, k))


@inlined(types.uintp)
def place_of_gap(
    builder: ir.IRBuilder, a: Any, start: ir.Value, b: Any, count: ir.Value, gap: ir.Value
) -> ir.Value:
    """The first k at which there is this gap."""
    steps = Lanes.of(builder, [cgutils.intp_t(lane) for lane in range(LANES)])

    def places(k: ir.Value) -> Lanes:
        is_it = _gaps(builder, a, start, b, k) == Lanes.splat(builder, gap, LANES)
        return where(is_it, Lanes.splat(builder, k, LANES) + steps, _LARGEST)

    return _least_of(builder, count, places)
