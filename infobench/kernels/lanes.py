"""Vector registers as Python values, so that a formula is written once and always vectorises.

A formula is an ordinary function of `Lanes`. It runs once, at compile time, inside a Numba
intrinsic, and each operation emits one LLVM vector instruction. So Python loops and `if`s on
constants unroll, and choices that depend on the data use `where`. Nothing is reordered or fused
unless the formula says so. `fma` rounds twice on a processor without that instruction, so last
bits may differ there, and no formula relies on either rounding.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

FLOAT_TYPES: dict[np.dtype, ir.Type] = {
    np.dtype("f4"): ir.FloatType(),
    np.dtype("f8"): ir.DoubleType(),
}
_INDEX = ir.IntType(32)


@cache
def register_bytes() -> int:
    """The width of the target's vector registers."""
    features = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


def _arithmetic(on_floats: str, on_integers: str, reflected: bool = False) -> Callable[..., Any]:
    def operator(self: Lanes, other: Any) -> Lanes:
        operands = (self.value, self.like(other).value)
        emit = getattr(self.builder, on_floats if self.is_float else on_integers)
        return Lanes(self.builder, emit(*(operands[::-1] if reflected else operands)))

    return operator


def _comparison(symbol: str) -> Callable[..., Any]:
    def operator(self: Lanes, other: Any) -> Lanes:
        emit = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed
        return Lanes(self.builder, emit(symbol, self.value, self.like(other).value))

    return operator


class Lanes:
    """A vector of floats, integers or truth values. Comparisons with NaN are false."""

    __array_ufunc__ = None  # NumPy scalars defer to the reflected operators

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    @classmethod
    def splat(cls, builder: ir.IRBuilder, scalar: ir.Value, count: int) -> Lanes:
        """One run-time scalar in every lane."""
        empty = ir.VectorType(scalar.type, count)(ir.Undefined)
        first = builder.insert_element(empty, scalar, _INDEX(0))
        return cls(builder, builder.shuffle_vector(first, empty, _indices([0] * count)))

    @classmethod
    def load(cls, builder: ir.IRBuilder, pointer: ir.Value, offset: Any, count: int) -> Lanes:
        """`count` consecutive values, from `pointer[offset]` on."""
        address = vector_address(builder, pointer, offset, count)
        return cls(builder, builder.load(address, align=1))

    @classmethod
    def load_present(cls, pointer: ir.Value, present: Lanes, filler: Lanes) -> Lanes:
        """A load that touches no memory past the end of the array."""
        builder, alignment = present.builder, ir.IntType(32)(1)
        operands = [pointer, alignment, present.value, filler.value]
        function = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(filler.value.type, [operand.type for operand in operands]),
            f"llvm.masked.load.v{filler.count}f{8 * filler.dtype.itemsize}.p0",
        )
        return cls(builder, builder.call(function, operands))

    @classmethod
    def of(cls, builder: ir.IRBuilder, scalars: list[ir.Value]) -> Lanes:
        vector = ir.VectorType(scalars[0].type, len(scalars))(ir.Undefined)
        for place, scalar in enumerate(scalars):
            vector = builder.insert_element(vector, scalar, _INDEX(place))
        return cls(builder, vector)

    def store(self, pointer: ir.Value, offset: Any) -> None:
        address = vector_address(self.builder, pointer, offset, self.count)
        self.builder.store(self.value, address, align=1)

    @property
    def count(self) -> int:
        return self.value.type.count

    @property
    def is_float(self) -> bool:
        return not isinstance(self.value.type.element, ir.IntType)

    @property
    def dtype(self) -> np.dtype:
        element = self.value.type.element
        if self.is_float:
            return next(dtype for dtype, known in FLOAT_TYPES.items() if known == element)
        return np.dtype(f"i{element.width // 8}")

    def like(self, other: Any) -> Lanes:
        """`other` itself if it is `Lanes`, or else that constant in this vector's type."""
        if isinstance(other, Lanes):
            return other
        constant = float(other) if self.is_float else int(other)
        return Lanes(self.builder, self.value.type([constant] * self.count))

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", reflected=True)
    __and__, __or__ = _arithmetic("", "and_"), _arithmetic("", "or_")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "lshr")  # unsigned
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__ = _comparison("==")

    def __neg__(self) -> Lanes:
        return Lanes(self.builder, self.builder.fneg(self.value))

    def __invert__(self) -> Lanes:
        return Lanes(self.builder, self.builder.xor(self.value, self.like(-1).value))

    def __abs__(self) -> Lanes:
        return _call("fabs", self)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on its data; use where()")

    def bits(self) -> Lanes:
        """The same bits, read as integers."""
        return self._cast("bitcast", ir.IntType(8 * self.dtype.itemsize))

    def from_bits(self) -> Lanes:
        """The same bits, read as floats."""
        return self._cast("bitcast", FLOAT_TYPES[np.dtype(f"f{self.dtype.itemsize}")])

    def to_float32(self) -> Lanes:
        """The values of 32-bit integers."""
        return self._cast("sitofp", ir.FloatType())

    def to_words(self) -> Lanes:
        """Unsigned 16-bit integers as 32-bit ones."""
        return self._cast("zext", ir.IntType(32))

    def widened(self) -> Lanes:
        return self._cast("fpext", ir.DoubleType())

    def to(self, dtype: np.dtype) -> Lanes:
        """float64 values, rounded to this dtype."""
        return self._cast("fptrunc", FLOAT_TYPES[dtype])

    def as_bits(self, width: int) -> Lanes:
        """Truth values as integers with all bits set, or none."""
        return self._cast("sext", ir.IntType(width))

    def mask(self) -> ir.Value:
        """Truth values as the bits of one integer."""
        return self.builder.bitcast(self.value, ir.IntType(self.count))

    def any(self) -> ir.Value:
        mask = self.mask()
        return self.builder.icmp_unsigned("!=", mask, mask.type(0))

    def total(self) -> ir.Value:
        """The sum of the lanes, by halves."""
        if self.count == 1:
            return self.builder.extract_element(self.value, _INDEX(0))
        half = self.count // 2
        return (self.part(0, half) + self.part(half, half)).total()

    def part(self, start: int, count: int) -> Lanes:
        chosen = _indices(list(range(start, start + count)))
        return Lanes(self.builder, self.builder.shuffle_vector(self.value, self.value, chosen))

    def _cast(self, instruction: str, element: ir.Type) -> Lanes:
        emit = getattr(self.builder, instruction)
        return Lanes(self.builder, emit(self.value, ir.VectorType(element, self.count)))


class Variable:
    """`Lanes` that change in a run-time loop. LLVM keeps them in registers."""

    def __init__(self, initial: Lanes) -> None:
        self._builder = initial.builder
        self._slot = cgutils.alloca_once(self._builder, initial.value.type)
        self.set(initial)

    def get(self) -> Lanes:
        return Lanes(self._builder, self._builder.load(self._slot))

    def set(self, lanes: Lanes) -> None:
        self._builder.store(lanes.value, self._slot)


def vector_address(builder: ir.IRBuilder, pointer: ir.Value, offset: Any, count: int) -> ir.Value:
    offset = cgutils.intp_t(offset) if isinstance(offset, int) else offset
    vector = ir.VectorType(pointer.type.pointee, count)
    return builder.bitcast(builder.gep(pointer, [offset]), vector.as_pointer())


def row_pointer(
    builder: ir.IRBuilder, start: ir.Value, pitch: ir.Value, row: ir.Value, dtype: Any = np.float64
) -> ir.Value:
    """To a row of floats, in a matrix at the address `start` whose rows are `pitch` bytes apart."""
    address = builder.add(start, builder.mul(pitch, row))
    return builder.inttoptr(address, FLOAT_TYPES[np.dtype(dtype)].as_pointer())


def where(condition: Lanes, if_true: Any, if_false: Any) -> Lanes:
    """Choose lane by lane. Between two constants, the result is float64."""
    builder = condition.builder
    doubles = Lanes(builder, ir.VectorType(ir.DoubleType(), condition.count)(None))
    model = next((x for x in (if_true, if_false) if isinstance(x, Lanes)), doubles)
    chosen = builder.select(condition.value, model.like(if_true).value, model.like(if_false).value)
    return Lanes(builder, chosen)


def rarely(condition: Lanes, if_true: Callable[[], Lanes], if_false: Lanes) -> Lanes:
    """As `where`, but `if_true()` is computed only when some lane needs it."""
    builder, result = condition.builder, Variable(if_false)
    with builder.if_then(condition.any(), likely=False):
        result.set(where(condition, if_true(), if_false))
    return result.get()


def maximum(a: Lanes, b: Any) -> Lanes:
    return where(a > b, a, b)


def minimum(a: Lanes, b: Any) -> Lanes:
    return where(a < b, a, b)


def fma(a: Lanes, b: Any, c: Any) -> Lanes:
    """a·b + c, in one instruction where the processor has it. Nothing relies on one rounding."""
    return _call("fmuladd", a, b, c)


def sqrt(x: Lanes) -> Lanes:
    return _call("sqrt", x)


def _call(name: str, first: Lanes, *rest: Any) -> Lanes:
    vector = first.value.type
    operands = [first.value, *(first.like(x).value for x in rest)]
    function = cgutils.get_or_insert_function(
        first.builder.module,
        ir.FunctionType(vector, [vector] * len(operands)),
        f"llvm.{name}.v{first.count}f{8 * first.dtype.itemsize}",
    )
    return Lanes(first.builder, first.builder.call(function, operands))


def _indices(values: list[int]) -> ir.Constant:
    return ir.VectorType(_INDEX, len(values))(values)
