"""Whether the experiment has kept anything from one trial to the next, as a cache does."""

import gc
import logging
import operator
import sys
from collections.abc import Callable, Collection
from itertools import islice
from pathlib import PurePath
from types import FunctionType, LazyImportType, ModuleType
from typing import Any

import numpy as np
from numba.core.dispatcher import Dispatcher

from infobench.divergences.record import Divergence

_MOST_OBJECTS, _LARGE, _SAMPLE = 10_000, 1000, 32
# They change as they are used, and never by what a file holds.
_INERT = (ModuleType, LazyImportType, PurePath, logging.Logger, Dispatcher, Divergence)


class Memory:
    """Every object that the experiment's function and modules hold at this moment."""

    def __init__(self, function: Callable[..., Any], modules: Collection[str]) -> None:
        self._modules = modules
        self._objects: list[Any] = []
        self._traits: list[Any] = []
        waiting = [function, *(vars(sys.modules[name]) for name in modules if name in sys.modules)]
        seen = {id(vars(sys.modules["builtins"]))}
        while waiting and len(self._objects) < _MOST_OBJECTS:
            item = waiting.pop()
            if issubclass(type(item), _INERT) or self._is_a_librarys(item):
                continue
            self._objects.append(item)
            if id(item) not in seen:
                seen.add(id(item))
                waiting += self._parts(item)
        self._is_whole = not waiting

    def is_as(self, earlier: Memory) -> bool:
        """False, too, if there is too much to tell."""
        if not self._is_whole or len(self._objects) != len(earlier._objects):
            return False
        same = map(operator.is_, self._objects, earlier._objects, strict=True)
        return self._traits == earlier._traits and all(same)

    def _parts(self, item: Any) -> list[Any]:
        """A large collection, or an array, goes by its size and a sample."""
        if type(item) is np.ndarray:
            self._traits.append(item.flat[:: item.size // _LARGE + 1].tobytes())
        if type(item) is dict and "__warningregistry__" in item:
            return [value for name, value in item.items() if name != "__warningregistry__"]
        if type(item) in (dict, list, set, tuple) and len(item) > _LARGE:
            self._traits.append(len(item))
            return list(islice(item.values() if type(item) is dict else item, _SAMPLE))
        return gc.get_referents(item)

    def _is_a_librarys(self, item: Any) -> bool:
        """Its classes and globals. A function of its own may be a wrapper that holds a cache."""
        if issubclass(type(item), type):
            return item.__module__ not in (*self._modules, "__main__")
        if type(item) is FunctionType:
            return not item.__closure__ and self._is_a_librarys(item.__globals__)
        home = item.get("__name__") if type(item) is dict else None
        if not isinstance(home, str) or home in self._modules:
            return False
        return getattr(sys.modules.get(home), "__dict__", None) is item
