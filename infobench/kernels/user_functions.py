"""A user's scalar Python function as a function of `Lanes`.

It is traced into vector instructions where it can be. Otherwise Numba's compiled copy is called
lane by lane.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from types import CellType, CodeType, FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import overload
lazy from scipy import special

from infobench.kernels.compile import callback
from infobench.kernels.lanes import Lanes
from infobench.kernels.pointwise import Pointwise
from infobench.kernels.routines import call_address
from infobench.kernels.tracing import MATH_STAND_INS, SPECIAL, can_trace, quick, trace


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
        _teach_numba_scipy()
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
                "arithmetic, `x if c else y`, functions of math and NumPy, SciPy's xlogy, and "
                "helpers under @numba.njit. Numba's own message is above."
            ) from error
        self._traceable = _copied(plain, MATH_STAND_INS)
        self.is_vectorised = can_trace(self._traceable)

    def at(self, x: float) -> float:
        return self._compiled.ctypes(x)

    def quickly(self, x: Lanes, known: Callable[[float], Lanes]) -> Lanes:
        """In `quick` arithmetic, for a function that is vectorised."""
        return trace(self._traceable, x, arithmetic=quick(x, known))

    def __call__(self, x: Lanes) -> Lanes:
        if self.is_vectorised:
            return trace(self._traceable, x)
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
        return trace(function, x)

    return Pointwise(formula) if can_trace(function) else None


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


@cache
def _teach_numba_scipy() -> None:
    for name, function in SPECIAL.items():
        overload(getattr(special, name), strict=False)(lambda *_, function=function: function)
