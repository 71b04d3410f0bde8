"""Whether the experiment has kept anything from one trial to the next, as a cache does."""

import gc
import logging
import operator
import sys
from collections.abc import Callable, Collection
from pathlib import PurePath
from types import FunctionType, LazyImportType, ModuleType
from typing import Any

import numpy as np
from numba.core.dispatcher import Dispatcher

from infobench.divergences.record import Divergence

_MOST_OBJECTS = 50_000
# They change as they are used, and never by what a file holds.
_INERT = (ModuleType, LazyImportType, PurePath, logging.Logger, Dispatcher, Divergence)


class Memory:
    """Every object that the experiment's function and modules hold at this moment."""

    def __init__(self, function: Callable[..., Any], modules: Collection[str]) -> None:
        self._function, self._modules = function, modules
        self._objects: list[Any] = []
        self._samples: list[bytes] = []
        waiting = [function, *(vars(sys.modules[name]) for name in modules if name in sys.modules)]
        seen = {id(vars(sys.modules["builtins"]))}
        while waiting and len(self._objects) + len(waiting) < _MOST_OBJECTS:
            item = waiting.pop()
            if issubclass(type(item), _INERT) or self._is_a_librarys(item):
                continue
            self._objects.append(item)
            if id(item) not in seen:
                seen.add(id(item))
                waiting += gc.get_referents(item)
                if type(item) is np.ndarray:  # which can be filled in place
                    self._samples.append(item.flat[:: item.size // 1024 + 1].tobytes())
        self._is_whole = not waiting

    def has_changed(self) -> bool:
        """Also true if there is too much to tell."""
        if not self._is_whole:
            return True
        now = Memory(self._function, self._modules)
        if len(now._objects) != len(self._objects) or now._samples != self._samples:
            return True
        return not all(map(operator.is_, now._objects, self._objects, strict=True))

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
