"""The identity of a function that has no file of its own, as in a notebook."""

import dis
import hashlib
import io
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
from numba.core.dispatcher import Dispatcher


def fingerprint(function: Callable[..., Any]) -> tuple[str, set[str]]:
    """A hash of its code and of all that it refers to, and the modules that it may need.

    A plain pickle will not do: it holds line numbers, file names and ids that differ each time.
    """
    buffer = io.BytesIO()
    pickler = _Pickler(buffer)
    pickler.dump(function)
    return hashlib.sha256(buffer.getbuffer()).hexdigest(), pickler.modules | pickler.submodules()


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()
        self._names: set[str] = set()
        self._seen: dict[Any, int] = {}

    def submodules(self) -> set[str]:
        """Those that the code reaches as attributes, as in `lab.models.fit()`."""
        found: set[str] = set()
        parents = self.modules
        while parents := {f"{p}.{n}" for p in parents for n in self._names} & {*sys.modules}:
            found |= parents
        return found

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, Dispatcher):
            return [value.py_func, sorted(value.targetoptions.items())]
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return value.__name__
        if isinstance(value, CodeType):
            self._names.update(value.co_names)
            self.modules.update(_imports(value))
            return [value.co_code, value.co_consts, value.co_names, value.co_exceptiontable]
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)
        if not isinstance(value, FunctionType | type):
            # Wrappers such as `functools.cache` are pickled as a bare name.
            if callable(value) and isinstance(home := getattr(value, "__module__", None), str):
                self.modules.add(home)
            return None
        module = value.__module__
        if module != "__main__" and module in sys.modules and "<" not in value.__qualname__:
            self.modules.add(module)
            return None
        if value in self._seen:
            return self._seen[value]
        self._seen[value] = len(self._seen)
        if isinstance(value, type):
            members = {k: v for k, v in vars(value).items() if k not in _CLASS_BOOKKEEPING}
            return [value.__qualname__, value.__bases__, members]
        code = value.__code__
        used = [(n, value.__globals__[n]) for n in sorted({*_names(code)} & {*value.__globals__})]
        defaults = (value.__defaults__, value.__kwdefaults__)
        return [code, code.co_varnames, defaults, value.__closure__, used, vars(value)]


_CLASS_BOOKKEEPING = ("__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl")


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _imports(code: CodeType) -> Iterator[str]:
    module = ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield (module := instruction.argval)
        elif instruction.opname == "IMPORT_FROM":
            yield f"{module}.{instruction.argval}"
