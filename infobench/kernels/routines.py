"""Machine code from traced formulas, which kernels call by its address."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from infobench.kernels.compile import callback


def routine(
    emit: Callable[..., ir.Value], signature: Any, formulas: Sequence[Any], variant: Any = ()
) -> Any:
    """The function whose body `emit(builder, *arguments)` writes, for `call_routine`.

    The disk cache knows it by the names of the `formulas` that it traces, and by `variant`.
    """
    together = types.Tuple(signature.args)

    @intrinsic
    def body(typing: Any, address: Any) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
            pointer = builder.inttoptr(values[0], context.get_value_type(together).as_pointer())
            return emit(builder, *cgutils.unpack_tuple(builder, builder.load(pointer)))

        return signature.return_type(types.intp), generate

    def function(arguments: int) -> Any:
        return body(arguments)

    names = [(formula.__module__, formula.__qualname__) for formula in (emit, *formulas)]
    digest = hashlib.sha256(repr((names, variant)).encode()).hexdigest()[:16]
    return callback(function, signature.return_type(types.intp), formulas, f".{digest}")


@intrinsic
def call_routine(typing: Any, address: Any, arguments: Any) -> Any:
    """In a kernel: call a routine that takes words and float64s, and returns a word."""
    together = types.Tuple([types.float64 if x == types.float64 else types.intp for x in arguments])

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        word = values[0].type
        slot = builder.ptrtoint(cgutils.alloca_once_value(builder, values[1]), word)
        return call_address(builder, values[0], word, [slot])

    return types.intp(types.intp, together), emit


def inlined(result: Any = types.void) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *arguments)` a function for kernels, which writes its code in place.

    It gets arrays as Numba's structures, with `.data` and `.shape`, and whole numbers as words.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
            given = (
                context.make_array(kind)(context, builder, x)
                if isinstance(kind, types.Array)
                else context.cast(builder, x, kind, types.intp)
                for kind, x in zip(
                    signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True
                )
            )
            return emit(builder, *given) or context.get_dummy_value()

        return intrinsic(lambda _, *kinds: (result(types.StarArgTuple(kinds)), generate))

    return decorate


@inlined(types.intp)
def address_of(builder: ir.IRBuilder, array: Any) -> ir.Value:
    """Where an array starts. It must stay alive by a later use of its name."""
    return builder.ptrtoint(array.data, cgutils.intp_t)


def call_address(builder: ir.IRBuilder, address: ir.Value, result: ir.Type, operands: Any) -> Any:
    function = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(builder.inttoptr(address, function.as_pointer()), operands)


def prefetch(builder: ir.IRBuilder, pointer: ir.Value) -> None:
    """Ask for a line, for reading, in every level of the cache. Any address is safe."""
    operands = [builder.bitcast(pointer, cgutils.voidptr_t), *map(ir.IntType(32), (0, 3, 1))]
    kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), operands)
