"""Checks of scalar arguments, with errors that name the argument."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def whole_number(value: Any, name: str, least: int = 1) -> int:
    """`value` as an int, if it is one of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}")
    return int(value)


def number_between(value: Any, name: str, low: float, high: float = math.inf) -> float:
    """`value` as a float, if it lies strictly between `low` and `high`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        wanted = f"above {low:g}" if high == math.inf else f"strictly between {low:g} and {high:g}"
        raise ValueError(f"{name} must be a number {wanted}; got {value!r}")
    return float(value)


def one_of(value: Any, name: str, choices: Collection[str]) -> str:
    """`value`, if it is among `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value
