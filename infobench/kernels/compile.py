"""Numba compilation with the project's flags, and a disk cache that is never stale."""

import hashlib
import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import numba
import numpy as np
from numba.core.caching import FunctionCache, NullCache
from numba.core.ccallback import CFunc

_PACKAGE = Path(__file__).parents[1]
_BASE_LAYERS = ("kernels", "divergences", "tiles")
_TOP_LAYERS = ("harness", "claims", "bench", "analyses", "cli")


def kernel(function: Callable[..., Any] | None = None, *, fastmath: tuple[str, ...] = ()) -> Any:
    """Compile a serial kernel that releases the GIL, and cache it on disk.

    `fastmath` names single LLVM flags: the whole set would assume away infinity. A closure
    needs a `__qualname__` of its own, because the cache tells kernels apart by name.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        compiled = numba.njit(nogil=True, error_model="numpy", fastmath=set(fastmath))(function)
        compiled._cache = _disk_cache(function, function.__module__)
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
    compiled: Any = CFunc(
        function, (signature.args, signature.return_type), {}, {"error_model": "numpy"}
    )
    if not any("<" in origin.__qualname__ for origin in origins):
        compiled._cache = _disk_cache(function, module)
    compiled.compile()
    return compiled


def readonly(array: np.ndarray) -> np.ndarray:
    """A read-only view. Numba compiles once for each value of that flag, so inputs settle it."""
    view = array.view()
    view.setflags(write=False)
    return view


def _disk_cache(function: Callable[..., Any], module: str) -> Any:
    package, _, rest = module.partition(".")
    if package != _PACKAGE.name:
        return NullCache()
    try:
        return _SourceCache(function, _sources_digest(rest.partition(".")[0]))
    except RuntimeError:  # no writable folder anywhere
        return NullCache()


@cache
def _sources_digest(layer: str) -> str:
    """A hash of every source file that the import rules let this layer reach."""
    everything = {path.parent.name for path in _PACKAGE.glob("*/__init__.py")}
    folders = everything if layer in _TOP_LAYERS else {*_BASE_LAYERS, layer}
    return hashlib.sha256(b"".join(map(_folder_digest, sorted(folders)))).hexdigest()[:16]


@cache
def _folder_digest(folder: str) -> bytes:
    """Read once, so that it describes the code that this process loaded, not a later edit."""
    sources = (path.read_bytes() for path in sorted((_PACKAGE / folder).rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).digest()


class _SourceCache(FunctionCache):
    """Numba's cache, keyed on all sources involved: its own watches the defining file only."""

    def __init__(self, function: Callable[..., Any], digest: str) -> None:
        super().__init__(function)
        name = f"{function.__module__}.{function.__qualname__}".replace("<locals>", "")
        self._cache_file = _EntryFiles(Path(self.cache_path), name, digest)

    def _index_key(self, signature: Any, codegen: Any) -> str:
        machine = (codegen.magic_tuple(), numba.__version__, self._impl.filename_base)
        return hashlib.sha256(repr((signature, machine)).encode()).hexdigest()[:16]


class _EntryFiles:
    """One file an entry. Numba's shared index can mismatch entries that two processes save."""

    def __init__(self, folder: Path, name: str, digest: str) -> None:
        self._folder, self._name, self._digest = folder, name, digest

    def _path(self, key: str) -> Path:
        return self._folder / f"{self._name}-{self._digest}-{key}.nbc"

    def load(self, key: str) -> Any:
        try:
            return pickle.loads(self._path(key).read_bytes())
        except OSError, EOFError, pickle.UnpicklingError:
            return None

    def save(self, key: str, entry: Any) -> None:
        draft = self._folder / f"{uuid4().hex}.tmp"
        with suppress(OSError):  # a full disk costs a compilation next time, not this result
            try:
                draft.write_bytes(numba.core.serialize.dumps(entry))
                draft.replace(self._path(key))
            finally:
                draft.unlink(missing_ok=True)
            for path in self._folder.glob(f"{self._name}-*.nbc"):
                if self._digest not in path.name:
                    path.unlink()

    def flush(self) -> None:
        for path in self._folder.glob(f"{self._name}-*.nbc"):
            path.unlink(missing_ok=True)
