"""Python functions of a float, traced into vector instructions.

A function runs on a stand-in for its argument, once for each path through its branches. That
works if it keeps to arithmetic, comparisons and the functions in `_functions`.
"""

import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from infobench.kernels import elementary, lanes
from infobench.kernels.elementary import LN2, quick_log2, series
from infobench.kernels.lanes import Lanes, fma, maximum, minimum, where

_MOST_PATHS = 16


class Arithmetic(NamedTuple):
    """The operations in which speed can be bought with accuracy."""

    log: Callable[[Lanes], Lanes]
    log1p: Callable[[Lanes], Lanes]
    exp: Callable[[Lanes], Lanes]
    # For a constant exponent that is not whole.
    power: Callable[[Lanes, float], Lanes]
    divide: Callable[[Any, Any], Lanes]


def _whole_power(x: Lanes, exponent: float) -> Lanes:
    if exponent < 0:
        return 1.0 / _whole_power(x, -exponent)
    if exponent == 0:
        return x.like(1.0)
    root = _whole_power(x, exponent // 2)
    return root * root * x if exponent % 2 else root * root


def _by_roots_or(general: Callable[[Lanes, float], Lanes], x: Lanes, exponent: float) -> Lanes:
    if exponent % 1 != 0.5:
        return general(x, exponent)
    positive = lanes.sqrt(x) * _whole_power(x, abs(exponent) - 0.5)
    return positive if exponent > 0 else 1.0 / positive


def _log(x: Lanes) -> Lanes:
    regular = where(x > 0.0, elementary.log(x), where(x == 0.0, -math.inf, math.nan))
    return where(x == math.inf, x, regular)


def _exp(x: Lanes) -> Lanes:
    return where(x == x, elementary.times_exp(x.like(1.0), x), x)


# In float64, and right for any argument.
EXACT = Arithmetic(
    _log,
    lambda x: where(abs(x) < 0.5, elementary.log1p(x), _log(1.0 + x)),
    _exp,
    partial(_by_roots_or, lambda x, exponent: _exp(_log(x) * exponent)),
    operator.truediv,
)


def _quick_log(x: Lanes) -> Lanes:
    return fma(quick_log2(x, x.like(0.0)), LN2, LN2 / 2)


def _quick_exp2(x: Lanes) -> Lanes:
    floats = np.finfo(x.dtype)
    x = minimum(maximum(x, floats.minexp + 2), floats.maxexp - 2)
    rounder = 1.5 * 2.0**floats.nmant
    whole = x + rounder  # its last bits are those of the nearest integer
    terms = 7 if x.dtype == np.float32 else 11
    rest = series(x - (whole - rounder), lambda k: LN2**k / math.factorial(k), (-0.5, 0.5), terms)
    return (rest.bits() + (whole.bits() << floats.nmant)).from_bits()


def _quick_power(x: Lanes, exponent: float) -> Lanes:
    above_zero = x + np.finfo(x.dtype).smallest_normal
    return _quick_exp2(fma(quick_log2(above_zero, x.like(0.0)), exponent, exponent / 2))


def quick(argument: Lanes, known: Callable[[float], Lanes]) -> Arithmetic:
    """In float32 too. `known(a)` gives the argument to the power a, or its logarithm for a = 0.

    Other logarithms have an absolute error, and results outside the normal range may be any
    number, so a caller must find out where a function can be trusted.
    """
    return Arithmetic(
        lambda x: known(0.0) if x is argument else _quick_log(x),
        lambda x: _quick_log(1.0 + x),
        lambda x: _quick_exp2(x * (1 / LN2)),
        lambda x, a: known(a) if x is argument else _by_roots_or(_quick_power, x, a),
        lambda x, y: x / y if isinstance(y, Lanes) or not y else x * (1 / y),
    )


def trace(function: Callable[..., Any], *operands: Any, arithmetic: Arithmetic = EXACT) -> Lanes:
    """Run every path through the function's branches, and blend the results."""
    paths, model = iter(range(2 * _MOST_PATHS)), next(x for x in operands if isinstance(x, Lanes))
    functions = _functions(arithmetic)

    def follow(choices: list[bool]) -> Lanes:
        if next(paths, None) is None:
            raise TypeError("too many branches")
        path = _Path(functions, iter(choices))
        try:
            result = function(*(_Traced(x, path) if isinstance(x, Lanes) else x for x in operands))
        except _Undecided as branch:
            return where(branch.args[0], follow([*choices, True]), follow([*choices, False]))
        return model.like(_unwrapped(result))

    return follow([])


def instruction_count(formula: Callable[[Lanes], Lanes]) -> int:
    """From a trial, whose code is thrown away."""
    vector = ir.VectorType(ir.DoubleType(), 2)
    scratch = ir.Function(ir.Module(), ir.FunctionType(vector, [vector]), "trial")
    builder = ir.IRBuilder(scratch.append_basic_block())
    formula(Lanes(builder, scratch.args[0]))
    return len(builder.block.instructions)


def can_trace(function: Callable[[Any], Any]) -> bool:
    try:
        instruction_count(partial(trace, function))
    except Exception:  # whatever it did with its argument, the tracer does not support
        return False
    return True


def _xlogy(x: float, y: float) -> float:
    return 0.0 if x == 0 and y == y else x * np.log(y)


def _xlog1py(x: float, y: float) -> float:
    return 0.0 if x == 0 and y == y else x * np.log1p(y)


def _entr(x: float) -> float:
    return -np.inf if x < 0 else 0.0 if x == 0 else -x * np.log(x)


# Those of `scipy.special`, in terms that both Numba and the tracer take.
SPECIAL: dict[str, Callable[..., float]] = {"xlogy": _xlogy, "xlog1py": _xlog1py, "entr": _entr}


def _functions(arithmetic: Arithmetic) -> dict[str, Any]:
    """By their names in NumPy, `math` and `scipy.special`."""

    def power(x: Any, exponent: Any) -> Lanes:
        if not isinstance(x, Lanes):
            return arithmetic.exp(exponent * math.log(x))
        return (_whole_power if exponent == int(exponent) else arithmetic.power)(x, exponent)

    return {
        "log": arithmetic.log,
        "log2": lambda x: arithmetic.divide(arithmetic.log(x), LN2),
        "log10": lambda x: arithmetic.divide(arithmetic.log(x), math.log(10)),
        "log1p": arithmetic.log1p,
        "exp": arithmetic.exp,
        "sqrt": lambda x: arithmetic.power(x, 0.5),
        "square": lambda x: x * x,
        "divide": arithmetic.divide,
        "pow": power,
        "power": power,
        "fabs": abs,
        "absolute": abs,
        "negative": operator.neg,
        "add": operator.add,
        "subtract": operator.sub,
        "multiply": operator.mul,
        "less": operator.lt,
        "less_equal": operator.le,
        "equal": operator.eq,
        "greater": operator.gt,
        "greater_equal": operator.ge,
        # As in NumPy, a NaN on either side wins.
        "maximum": partial(trace, lambda x, y: x if x >= y or x != x else y),
        "minimum": partial(trace, lambda x, y: x if x <= y or x != x else y),
    } | {name: partial(trace, f, arithmetic=arithmetic) for name, f in SPECIAL.items()}


class _Path(NamedTuple):
    functions: dict[str, Any]
    # The outcomes of the branches that are still to come.
    choices: Iterator[bool]


class _Undecided(Exception):
    """The function branched on the condition in `args[0]`, for which this path has no choice."""


def _unwrapped(value: Any) -> Any:
    if isinstance(value, _Traced) and not value.lanes.is_float:
        return 1.0 if value else 0.0
    return value.lanes if isinstance(value, _Traced) else float(value)


def _apply(name: str, *operands: Any) -> Any:
    path = next(x for x in operands if isinstance(x, _Traced)).path
    return _Traced(path.functions[name](*map(_unwrapped, operands)), path)


def _operator(name: str) -> Any:
    return lambda *operands: _apply(name, *operands)


def _both_ways(name: str) -> tuple[Any, Any]:
    return _operator(name), lambda self, other: _apply(name, other, self)


class _Traced:
    """What the function sees in place of a float."""

    def __init__(self, values: Lanes, path: _Path) -> None:
        self.lanes, self.path = values, path

    def __bool__(self) -> bool:
        if self.lanes.is_float:
            return self != 0.0
        choice = next(self.path.choices, None)
        if choice is None:
            raise _Undecided(self.lanes)
        return choice

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> Any:
        return _apply(ufunc.__name__, *operands)

    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("subtract")
    __mul__, __rmul__ = _both_ways("multiply")
    __truediv__, __rtruediv__ = _both_ways("divide")
    __pow__, __rpow__ = _both_ways("power")
    __neg__, __abs__, __eq__ = map(_operator, ("negative", "absolute", "equal"))
    __lt__, __le__ = map(_operator, ("less", "less_equal"))
    __gt__, __ge__ = map(_operator, ("greater", "greater_equal"))


def _stand_in(name: str) -> Callable[..., Any]:
    def function(*operands: Any) -> Any:
        is_traced = any(isinstance(x, _Traced) for x in operands)
        return _apply(name, *operands) if is_traced else vars(math)[name](*operands)

    return function


# Ufuncs defer to their argument; the functions of `math` have to be replaced, by their `id`.
_REPLACED = {name: _stand_in(name) for name in _functions(EXACT) if hasattr(math, name)}
MATH_STAND_INS: dict[int, Any] = {
    id(math): SimpleNamespace(**(vars(math) | _REPLACED)),
    **{id(getattr(math, name)): stand_in for name, stand_in in _REPLACED.items()},
}
