"""Functions of two numbers, compiled to vector loops that kernels call by address.

Passing an address keeps the two sides apart: a formula compiles to one small loop, and each
algorithm compiles once for all formulas, users' own included.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from infobench.kernels.compile import callback, kernel, readonly
from infobench.kernels.lanes import Lanes, Variable, register_bytes
from infobench.kernels.routines import call_address

# A loop writes whole vectors, so its output needs this many spare places at the end.
PADDING = 32
# Calls are cut to this length, which stays in the first-level cache and bounds summation error.
BATCH = 512

_DOUBLES = types.CPointer(types.float64)
# (a, b, out, count, parameters): fills `out` and returns its sum.
_LOOP = types.float64(_DOUBLES, _DOUBLES, _DOUBLES, types.intp, _DOUBLES)


@dataclass(frozen=True)
class Pointwise:
    """`formula(a, b, *parameters)` on float64, with the parameters bound at run time.

    The formula is a function of `Lanes`. The package's module-level ones are cached on disk;
    closures, which may hold a user's code, are not. With `swapped`, a and b change places first.
    """

    formula: Callable[..., Lanes]
    parameters: tuple[float, ...] = ()
    swapped: bool = False

    @property
    def reversed(self) -> Pointwise:
        return Pointwise(self.formula, self.parameters, not self.swapped)

    @cached_property
    def handle(self) -> int:
        """What kernels pass to `evaluate`. It is valid while this object lives."""
        return self._closure.ctypes.data

    @cached_property
    def _closure(self) -> np.ndarray:
        closure = np.array([0.0, 0.0, *self.parameters])
        address = _compiled(self.formula, len(self.parameters)).address
        closure[:2].view(np.uint64)[:] = address, self.swapped
        # Two threads may get here together; both must use the copy that stays alive.
        return self.__dict__.setdefault("_kept", closure)

    def __reduce__(self) -> tuple[Any, ...]:
        return Pointwise, (self.formula, self.parameters, self.swapped)  # not the addresses

    def __call__(self, a: Any, b: Any = 0.0) -> np.ndarray:
        """Apply to arrays. `b` has the shape of `a`, or of its last axis, or is a number."""
        a = np.asarray(a, np.float64, order="C")
        b = np.asarray(b, np.float64).ravel()
        if b.size < min(BATCH, a.size):
            b = np.tile(b, BATCH // b.size)
        out = np.empty(a.size + PADDING)
        _apply(self.handle, readonly(a.ravel()), readonly(b), out)
        return out[: a.size].reshape(a.shape)


@intrinsic
def evaluate(typing: Any, handle: Any, a: Any, b: Any, out: Any, count: Any) -> Any:
    """In a kernel: out[:count] = f(a[:count], b[:count]); returns the sum of those values.

    The arrays are contiguous float64, and `out` has `PADDING` to spare. It may be `a` or `b`.
    """
    if not all(x.dtype == types.float64 and x.layout == "C" for x in (a, b, out)):
        return None

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        first, second, target = (
            context.make_array(signature.args[k])(context, builder, arguments[k]).data
            for k in (1, 2, 3)
        )
        word = ir.IntType(64)
        closure = builder.inttoptr(arguments[0], word.as_pointer())
        address, swapped, parameters = (builder.gep(closure, [word(k)]) for k in range(3))
        swap = builder.icmp_unsigned("!=", builder.load(swapped), word(0))
        operands = [
            builder.select(swap, second, first),
            builder.select(swap, first, second),
            target,
            arguments[4],
            builder.bitcast(parameters, first.type),
        ]
        return call_address(builder, builder.load(address), ir.DoubleType(), operands)

    return types.float64(types.intp, a, b, out, types.intp), emit


@kernel
def _apply(handle: int, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, a.size, max(b.size, 1)):
        evaluate(handle, a[start:], b, out[start:], min(b.size, a.size - start))


@cache
def _compiled(formula: Any, parameter_count: int) -> Any:
    @intrinsic
    def vector_loop(typing: Any, a: Any, b: Any, out: Any, count: Any, parameters: Any) -> Any:
        return _LOOP, lambda _, builder, __, args: _emit(builder, formula, parameter_count, *args)

    def loop(a: Any, b: Any, out: Any, count: int, parameters: Any) -> float:
        return vector_loop(a, b, out, count, parameters)

    return callback(loop, _LOOP, [formula])


def _emit(builder: ir.IRBuilder, formula: Any, parameter_count: int, *arguments: Any) -> ir.Value:
    a, b, out, count, parameters = arguments
    width = 2 * register_bytes() // 8  # two registers at a time hide each other's latency
    index = count.type
    bound = [
        Lanes.splat(builder, builder.load(builder.gep(parameters, [index(k)])), width)
        for k in range(parameter_count)
    ]
    positions = Lanes(builder, ir.VectorType(index, width)(list(range(width))))
    zero = Lanes.splat(builder, ir.DoubleType()(0.0), width)
    total, operands = Variable(zero), (Variable(zero), Variable(zero))
    keep = Variable(positions)
    with cgutils.for_range_slice(builder, index(0), count, index(width)) as (start, _):
        left = builder.sub(count, start)
        whole = builder.icmp_signed(">=", left, index(width))
        with builder.if_else(whole, likely=True) as (full, partial):
            with full:
                keep.set(positions.like(-1))
                for operand, source in zip(operands, (a, b), strict=True):
                    operand.set(Lanes.load(builder, source, start, width))
            with partial:
                present = positions < Lanes.splat(builder, left, width)
                keep.set(present.as_bits(64))
                for operand, source in zip(operands, (a, b), strict=True):
                    operand.set(
                        Lanes.load_present(builder.gep(source, [start]), present, zero.like(0.5))
                    )
        values = formula(operands[0].get(), operands[1].get(), *bound)
        values.store(out, start)
        total.set(total.get() + (values.bits() & keep.get()).from_bits())
    return total.get().total()
