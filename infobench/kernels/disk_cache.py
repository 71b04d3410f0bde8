"""A disk cache for kernels that is never stale. It builds on private parts of Numba."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import numba
from numba.core.caching import FunctionCache

_PACKAGE = Path(__file__).parents[1]
# These go together, since a formula from one is traced into a routine of another.
_BASE_LAYERS = ("kernels", "rows", "divergences", "tiles")
_TOP_LAYERS = ("harness", "claims", "bench", "analyses", "cli")


@cache
def _sources_digest(layer: str) -> str:
    """A hash of every source file that the import rules let this layer reach."""
    everything = {path.parent.name for path in _PACKAGE.glob("*/__init__.py")}
    folders = {*_BASE_LAYERS} if layer in _BASE_LAYERS else {*_BASE_LAYERS, "search", layer}
    folders = everything if layer in _TOP_LAYERS else folders
    return hashlib.sha256(b"".join(map(_folder_digest, sorted(folders)))).hexdigest()[:16]


@cache
def _folder_digest(folder: str) -> bytes:
    """Read once, so that it describes the code that this process loaded, not a later edit."""
    sources = (path.read_bytes() for path in sorted((_PACKAGE / folder).rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).digest()


class SourceCache(FunctionCache):
    """Numba's cache, keyed on all sources involved: its own watches the defining file only."""

    def __init__(self, function: Callable[..., Any], layer: str) -> None:
        super().__init__(function)
        # If Numba no longer called the two that we replace, its own cache would serve stale code.
        if not (hasattr(self, "_cache_file") and hasattr(FunctionCache, "_index_key")):
            raise NotImplementedError("this Numba keeps its cache in another way")
        name = f"{function.__module__}.{function.__qualname__}".replace("<locals>", "")
        self._cache_file = _EntryFiles(Path(self.cache_path), name, _sources_digest(layer))

    def load_overload(self, *arguments: Any) -> Any:
        with suppress(Exception):  # a damaged entry, or a changed Numba, costs a compilation
            return super().load_overload(*arguments)
        return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):  # as does a full disk
            super().save_overload(*arguments)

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
        return pickle.loads(self._path(key).read_bytes())

    def save(self, key: str, entry: Any) -> None:
        draft = self._folder / f"{uuid4().hex}.tmp"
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
