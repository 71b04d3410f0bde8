"""A user's scalar Python function as a function of `Lanes`.

Numba compiles it, and it is called lane by lane. If it keeps to arithmetic, branches and the
functions in `_FUNCTIONS`, it is traced into vector instructions instead.
"""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CellType, CodeType, FunctionType, SimpleNamespace
from typing import Any

import numba
import numpy as np
from llvmlite import ir

from infobench.kernels import elementary, lanes
from infobench.kernels.compile import callback
from infobench.kernels.lanes import Lanes, where
from infobench.kernels.pointwise import Pointwise
from infobench.kernels.routines import call_address

_MOST_PATHS = 16


class UserFunction:
    """A function of one float. Globals that it reads are fixed when this is made."""

    def __init__(self, function: Any, role: str) -> None:
        if not callable(function):
            raise ValueError(f"{role} must be a function of one number; got {function!r}")
        plain = getattr(function, "py_func", function)
        if not isinstance(plain, FunctionType):  # a ufunc or a built-in

            def plain(x: float) -> float:
                return function(x)

        _load_lazy_imports(plain, set())
        # Numba's functions pickle by value, lambdas too.
        self.portable = portable = numba.njit(error_model="numpy")(_copied(plain, {}))

        def guarded(x: float) -> float:
            try:
                return portable(x)
            except Exception:  # as 0.0**-1 does; a C function would return 0 instead
                return math.nan

        try:
            self._compiled = callback(guarded, numba.float64(numba.float64), [guarded])
        except (numba.core.errors.NumbaError, TypeError) as error:
            raise ValueError(
                f"Numba cannot compile {role} as a function from one float to one float. Keep to "
                "arithmetic, `x if c else y`, one-argument functions of math and NumPy, and "
                "helpers under @numba.njit. Numba's own message is above."
            ) from error
        self._traceable = _copied(plain, _MATH_STAND_INS)
        self.is_vectorised = _can_trace(self._traceable)

    def at(self, x: float) -> float:
        return self._compiled.ctypes(x)

    def __call__(self, x: Lanes) -> Lanes:
        if self.is_vectorised:
            return _trace(self._traceable, x)
        builder, result = x.builder, x.value
        address = ir.IntType(64)(self._compiled.address)
        for lane in map(ir.IntType(32), range(x.count)):
            argument = builder.extract_element(x.value, lane)
            value = call_address(builder, address, argument.type, [argument])
            result = builder.insert_element(result, value, lane)
        return Lanes(builder, result)


def traced(function: Any) -> Pointwise | None:
    """A NumPy expression in one array as a vector loop; None if it cannot be traced."""

    def formula(x: Lanes, _: Lanes) -> Lanes:
        return _trace(function, x)

    return Pointwise(formula) if _can_trace(function) else None


def _load_lazy_imports(function: FunctionType, seen: set[FunctionType]) -> None:
    """Numba reads globals from their dict, where a lazy import is a stub until it is used."""
    seen.add(function)
    used = [cell.cell_contents for cell in function.__closure__ or ()]
    for name in names_in(function.__code__):
        if name in function.__globals__:
            with suppress(ImportError):  # it may be an attribute's name
                used.append(eval(name, function.__globals__))
    for inner in (getattr(helper, "py_func", None) for helper in used):
        if isinstance(inner, FunctionType) and inner not in seen:
            _load_lazy_imports(inner, seen)


def names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that code uses, its inner functions included."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


def _copied(function: FunctionType, stand_ins: dict[int, Any]) -> FunctionType:
    """The function with its own copy of its surroundings, some of them replaced."""

    def replaced(value: Any) -> Any:
        return value.copy() if isinstance(value, np.ndarray) else stand_ins.get(id(value), value)

    scope = dict(function.__globals__)
    scope |= {name: replaced(scope[name]) for name in function.__code__.co_names if name in scope}
    defaults = tuple(map(replaced, function.__defaults__ or ())) or None
    cells = tuple(CellType(replaced(cell.cell_contents)) for cell in function.__closure__ or ())
    return FunctionType(function.__code__, scope, None, defaults, cells)


def _can_trace(function: FunctionType) -> bool:
    vector = ir.VectorType(ir.DoubleType(), 2)
    scratch = ir.Function(ir.Module(), ir.FunctionType(vector, [vector]), "trial")
    try:
        _trace(function, Lanes(ir.IRBuilder(scratch.append_basic_block()), scratch.args[0]))
    except Exception:  # whatever it did with its argument, the tracer does not support
        return False
    return True


class _Undecided(Exception):
    """The function branched on the condition in `args[0]`, for which this path has no choice."""


def _trace(function: FunctionType, x: Lanes) -> Lanes:
    """Run every path through the function's branches, and blend the results."""
    paths = iter(range(2 * _MOST_PATHS))

    def follow(choices: list[bool]) -> Lanes:
        if next(paths, None) is None:
            raise TypeError("too many branches")
        try:
            result = function(_Traced(x, iter(choices)))
        except _Undecided as branch:
            return where(branch.args[0], follow([*choices, True]), follow([*choices, False]))
        return x.like(_unwrapped(result))

    return follow([])


def _log(x: Lanes) -> Lanes:
    regular = where(x > 0.0, elementary.log(x), where(x == 0.0, -math.inf, math.nan))
    return where(x == math.inf, x, regular)


def _log1p(x: Lanes) -> Lanes:
    return where(abs(x) < 0.5, elementary.log1p(x), _log(1.0 + x))


def _exp(x: Lanes) -> Lanes:
    return where(x == x, elementary.times_exp(x.like(1.0), x), x)


def _power(x: Lanes, exponent: Any) -> Lanes:
    if exponent == 0.5:
        return lanes.sqrt(x)
    if exponent != int(exponent):
        return _exp(_log(x) * exponent)
    if exponent < 0:
        return 1.0 / _power(x, -exponent)
    if exponent == 0:
        return x.like(1.0)
    root = _power(x, exponent // 2)
    return root * root * x if exponent % 2 else root * root


_FUNCTIONS: dict[str, Callable[..., Lanes]] = {
    "log": _log,
    "log2": lambda x: _log(x) / math.log(2),
    "log1p": _log1p,
    "exp": _exp,
    "sqrt": lanes.sqrt,
    "fabs": abs,
    "absolute": abs,
    "square": lambda x: x * x,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
}


def _unwrapped(value: Any) -> Any:
    if isinstance(value, _Traced) and not value.lanes.is_float:
        return 1.0 if value else 0.0
    return value.lanes if isinstance(value, _Traced) else float(value)


def _lifted(operation: Callable[..., Lanes]) -> Callable[..., Any]:
    def apply(*operands: Any) -> Any:
        choices = next(x for x in operands if isinstance(x, _Traced)).choices
        return _Traced(operation(*map(_unwrapped, operands)), choices)

    return apply


class _Traced:
    """What the user's function sees in place of a float."""

    def __init__(self, values: Lanes, choices: Any) -> None:
        self.lanes, self.choices = values, choices

    def __bool__(self) -> bool:
        if self.lanes.is_float:
            return self != 0.0
        choice = next(self.choices, None)
        if choice is None:
            raise _Undecided(self.lanes)
        return choice

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> Any:
        return _lifted(_FUNCTIONS[ufunc.__name__])(*operands)

    __add__ = __radd__ = _lifted(operator.add)
    __mul__ = __rmul__ = _lifted(operator.mul)
    __sub__, __rsub__ = _lifted(operator.sub), _lifted(lambda a, b: b - a)
    __truediv__, __rtruediv__ = _lifted(operator.truediv), _lifted(lambda a, b: b / a)
    __neg__, __abs__, __pow__ = _lifted(operator.neg), _lifted(abs), _lifted(_power)
    __lt__, __le__, __eq__ = _lifted(operator.lt), _lifted(operator.le), _lifted(operator.eq)
    __gt__, __ge__ = _lifted(operator.gt), _lifted(operator.ge)


def _stand_in(name: str) -> Callable[[Any], Any]:
    return lambda x: (_lifted(_FUNCTIONS[name]) if isinstance(x, _Traced) else vars(math)[name])(x)


# NumPy's functions defer to their argument; those of `math` have to be replaced.
_REPLACED = {name: _stand_in(name) for name in _FUNCTIONS if hasattr(math, name)}
_MATH_STAND_INS: dict[int, Any] = {
    id(math): SimpleNamespace(**(vars(math) | _REPLACED)),
    **{id(getattr(math, name)): stand_in for name, stand_in in _REPLACED.items()},
}
