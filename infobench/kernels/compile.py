"""Numba compilation with the project's flags, cached on disk where that is possible."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numba
import numpy as np
lazy from numba.core.ccallback import CFunc

lazy from infobench.kernels.disk_cache import SourceCache


def kernel(function: Callable[..., Any] | None = None, *, fastmath: tuple[str, ...] = ()) -> Any:
    """Compile a serial kernel that releases the GIL, and cache it on disk.

    `fastmath` names single LLVM flags: the whole set would assume away infinity. A closure
    needs a `__qualname__` of its own, because the cache tells kernels apart by name.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        compiled = numba.njit(nogil=True, error_model="numpy", fastmath=set(fastmath))(function)
        _cache_on_disk(compiled, function, function.__module__)
        return compiled

    return decorate if function is None else decorate(function)


def callback(
    function: Callable[..., Any], signature: Any, origins: Sequence[Any], variant: str = ""
) -> Any:
    """Compile a C function, for kernels to call by its `.address`.

    `origins` are the functions whose code it carries. The first, with `variant`, names it in the
    disk cache. Closures, which have no name of their own, and users' functions are not cached.
    """
    module = str(origins[0].__module__)
    function.__qualname__ = f"{module}.{origins[0].__qualname__}{variant}"
    options = {"error_model": "numpy"}
    try:  # Numba's public way compiles at once, before a cache of ours can be given to it
        compiled: Any = CFunc(function, (signature.args, signature.return_type), {}, options)
    except ImportError, TypeError:
        return numba.cfunc(signature, **options)(function)
    if not any("<" in origin.__qualname__ for origin in origins):
        _cache_on_disk(compiled, function, module)
    compiled.compile()
    return compiled


def readonly(array: np.ndarray) -> np.ndarray:
    """A read-only view. Numba compiles once for each value of that flag, so inputs settle it."""
    view = array.view()
    view.setflags(write=False)
    return view


def _cache_on_disk(compiled: Any, function: Callable[..., Any], module: str) -> None:
    package, _, rest = module.partition(".")
    if package == "infobench":
        with suppress(Exception):  # no writable folder, or a Numba whose private parts have changed
            compiled._cache = SourceCache(function, rest.partition(".")[0])
