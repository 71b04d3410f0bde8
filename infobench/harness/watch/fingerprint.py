"""Functions that have no file of their own, as in a notebook: how they are sent, and identified."""

import dis
import hashlib
import io
import sys
from annotationlib import ForwardRef
from collections.abc import Iterator
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any, ParamSpec, TypeAliasType, TypeVar, TypeVarTuple

import cloudpickle
from numba.core.dispatcher import Dispatcher

from infobench.kernels.user_functions import names_in

_CLASS_BOOKKEEPING = {
    *("__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl", "__doc__"),
    *("__annotate_func__", "__annotations_cache__"),
}
_FOR_TYPE_CHECKERS = (TypeVar, ParamSpec, TypeVarTuple, TypeAliasType, ForwardRef)


def pickled(value: Any) -> bytes:
    buffer = io.BytesIO()
    _Sender(buffer).dump(value)
    return buffer.getvalue()


def fingerprint(function: Any) -> tuple[str, set[str]]:
    """A hash of its code and of all that it refers to, and the modules that it may need."""
    pickler = Fingerprinter()
    return pickler.digest(function), pickler.modules | pickler.submodules()


class _Sender(cloudpickle.Pickler):
    """cloudpickle, which knows neither lazy imports nor annotations that cannot be evaluated."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is LazyImportType:
            try:
                return next, (iter([value.resolve()]),)
            except ImportError:  # which is for the trial to meet, if it ever uses the name
                return _lazily, (_lazy_name(value),)
        if type(value) is not FunctionType or (annotate := value.__annotate__) is None:
            return super().reducer_override(value)
        try:
            return super().reducer_override(value)
        except NameError, ImportError, AttributeError:
            value.__annotations__ = {}
            try:
                return super().reducer_override(value)
            finally:
                value.__annotate__ = annotate


def _lazy_name(stub: Any) -> str:
    return repr(stub).split("'")[1]


def _lazily(name: str) -> Any:
    scope: dict[str, Any] = {"__name__": __name__}
    exec(f"lazy import {name} as stub", scope)
    return scope["stub"]


class Fingerprinter(cloudpickle.Pickler):
    """A plain pickle will not do: it holds line numbers, file names and ids that differ each time.

    It adds to `names` those of the globals and attributes that it meets.
    """

    def __init__(self, names: set[str] | None = None) -> None:
        self._hash = hashlib.sha256()
        super().__init__(self)
        self.modules: set[str] = set()
        self._names = set() if names is None else names
        self._seen: dict[Any, int] = {}

    def write(self, data: Any) -> None:
        self._hash.update(data.raw() if hasattr(data, "raw") else data)

    def digest(self, value: Any) -> str:
        self.dump(value)
        return self._hash.hexdigest()

    def submodules(self) -> set[str]:
        """Those that the code reaches as attributes, as in `lab.models.fit()`."""
        found: set[str] = set()
        parents = self.modules
        while parents := {f"{p}.{n}" for p in parents for n in self._names} & {*sys.modules}:
            found |= parents
        return found

    def persistent_id(self, value: Any) -> Any:
        if type(value) is str:  # or it would matter which equal strings are one object
            return value.encode(errors="surrogatepass")
        if type(value) is LazyImportType:  # the same, whether or not it has been used yet
            try:
                value = value.resolve()
            except ImportError:
                return _lazy_name(value)
            return self.persistent_id(value) or [value]
        if isinstance(value, _FOR_TYPE_CHECKERS):
            return type(value).__name__
        if isinstance(value, Dispatcher):
            return [value.py_func, sorted(value.targetoptions.items())]
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return value.__name__
        if isinstance(value, CodeType):
            self._names.update(value.co_names)
            self.modules.update(_imports(value))
            return [_instructions(value), value.co_exceptiontable]
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)
        if not isinstance(value, FunctionType | type):
            # Wrappers such as `functools.cache` are pickled as a bare name.
            if callable(value) and isinstance(home := getattr(value, "__module__", None), str):
                self._note(home, getattr(value, "__qualname__", ""))
            return None
        module = value.__module__
        if module != "__main__" and module in sys.modules and "<" not in value.__qualname__:
            self._note(module, value.__qualname__)
            return f"{module}:{value.__qualname__}"
        if value in self._seen:
            return self._seen[value]
        self._seen[value] = len(self._seen)
        return self._contents(value)

    def _note(self, module: str, name: str) -> None:
        self.modules.add(module)
        self._names.update(name.split("."))

    def _contents(self, value: FunctionType | type) -> list[Any]:
        docstring = value.__doc__ if {"__doc__", "getdoc"} & self._names else None
        if isinstance(value, type):
            members = {k: v for k, v in vars(value).items() if k not in _CLASS_BOOKKEEPING}
            return [value.__qualname__, value.__bases__, members, docstring]
        code, scope = value.__code__, value.__globals__
        if {"__doc__", "getdoc"} & {*names_in(code)}:
            docstring = value.__doc__
        used = [(name, scope[name]) for name in sorted({*names_in(code)} & {*scope})]
        defaults = (value.__defaults__, value.__kwdefaults__)
        return [code, code.co_varnames, defaults, value.__closure__, used, vars(value), docstring]


def _instructions(code: CodeType) -> list[Any]:
    """By their arguments' values, since a docstring shifts the constants' places."""
    steps: list[Any] = []
    for step in dis.get_instructions(code):
        if step.opname == "STORE_NAME" and step.argval in ("__doc__", "__firstlineno__"):
            steps.pop()  # in the body of a class
        elif step.opname != "EXTENDED_ARG":
            steps.append((step.opname, step.argval))
    return steps


def _imports(code: CodeType) -> Iterator[str]:
    module = ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield (module := instruction.argval)
        elif instruction.opname == "IMPORT_FROM":
            yield f"{module}.{instruction.argval}"
