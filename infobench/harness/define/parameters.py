"""The parameters that an experiment takes, and the check of a grid's values against them."""

import inspect
import os
import typing
from annotationlib import Format
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, Literal

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from infobench.harness.errors import SweepError, unknown
from infobench.harness.trial import OWN_COLUMNS

# Raises a ValueError for a value that the parameter of its name cannot take.
Checks = Mapping[str, Callable[[Any], object]]


class Parameters:
    """Read from a function's signature: names, defaults, and annotations where it has them."""

    def __init__(self, function: Callable[..., Any], checks: Checks) -> None:
        declared = inspect.signature(
            function, annotation_format=Format.FORWARDREF
        ).parameters.values()
        by_name = [p for p in declared if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        self._takes_any = any(p.kind is p.VAR_KEYWORD for p in declared)
        if not self._takes_any and "rng" not in (p.name for p in by_name):
            raise SweepError("the experiment must take its random generator as the keyword 'rng'")
        self._declared = {p.name: p for p in by_name if p.name != "rng"}
        self._checks = checks
        self._globals = getattr(inspect.unwrap(function), "__globals__", {})
        self.default_paths = {
            p.name: os.fspath(p.default)
            for p in by_name
            if isinstance(p.default, str | os.PathLike)
        }
        self.defaults = {
            p.name: p.default for p in by_name if isinstance(p.default, int | float | str)
        }

    def check_names(self, names: Collection[str]) -> None:
        for name in names:
            if name in ("rng", *OWN_COLUMNS):
                raise SweepError(f"{name!r} cannot be a parameter: the sweep sets it itself")
            if name not in self._declared and name in ("seed", "time_limit"):
                raise SweepError(f"{name!r} is no parameter here; write it above the first table")
            if name not in self._declared and not self._takes_any:
                raise SweepError(unknown("parameter", name, [*self._declared, "trials"]))
        for name, parameter in self._declared.items():
            if name not in names and parameter.default is parameter.empty:
                raise SweepError(f"the grid gives no value for the parameter {name!r}")

    def check_values(self, name: str, values: list[Any]) -> list[Any]:
        """The values as the function's annotation wants them: 1e3 is 1000 for an `int`."""
        annotation = self._annotation(name)
        if typing.get_origin(annotation) is Literal:
            for value in values:
                if value not in (choices := typing.get_args(annotation)):
                    raise SweepError(unknown(f"value of {name!r}:", value, choices))
        with suppress(PydanticUserError):  # a type that pydantic does not know is not checked
            adapter = TypeAdapter(annotation)
            values = [_convert(adapter, name, value) for value in values]
        return values

    def check_meaning(self, name: str, value: Any) -> None:
        try:
            if name in self._checks and value != self.defaults.get(name):
                self._checks[name](value)
        except (ValueError, TypeError, OSError) as error:
            raise SweepError(f"{name} = {value!r}: {error}") from None

    def _annotation(self, name: str) -> Any:
        parameter = self._declared.get(name)
        if parameter is None or parameter.annotation is parameter.empty:
            return Any
        holder = type("Holder", (), {"__annotations__": {name: parameter.annotation}})
        try:
            return typing.get_type_hints(holder, self._globals, {}, include_extras=True)[name]
        except Exception:  # meant for a type checker or a reader only
            return Any


def _convert(adapter: TypeAdapter[Any], name: str, value: Any) -> Any:
    try:
        converted = adapter.validate_python(value)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise SweepError(f"{name} = {value!r}: {reason}") from None
    if isinstance(value, bool) and type(converted) in (int, float):
        raise SweepError(f"{name} = {value!r}: Input should be a number")
    return converted if type(converted) in (int, float, str, bool) else value
