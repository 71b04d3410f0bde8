"""The function that a sweep calls: how it is found, identified and sent to a worker."""

import hashlib
import importlib
import pickle
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle

from infobench.harness.claim import Claim
from infobench.harness.errors import SweepError, explain, unknown
from infobench.harness.fingerprint import fingerprint
from infobench.harness.parameters import Parameters
from infobench.harness.sources import SnapshotFinder, Source, collect, is_installed


@dataclass(frozen=True)
class Code:
    """All that a worker needs to call an experiment."""

    name: str
    package: str  # the digest of infobench's source
    function: str | bytes  # "module:function", or a pickle
    identity: str = ""  # of a pickled function
    sources: Mapping[str, Source] = field(default_factory=dict)
    search_path: tuple[str, ...] = ()
    is_claim: bool = False

    @property
    def digest(self) -> str:
        texts = sorted((name, source.text) for name, source in self.sources.items())
        parts = (self.name, self.package, self.identity, texts)
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def load(self) -> Callable[..., Any]:
        """Make the function in a worker, whose imports then come from the snapshot for good."""
        sys.path += [entry for entry in self.search_path if entry not in sys.path]
        if self.sources:
            for name in self.sources:
                sys.modules.pop(name, None)
            sys.meta_path.insert(0, SnapshotFinder(self.sources))
        if isinstance(self.function, bytes):
            return pickle.loads(self.function)
        module, _, name = self.function.partition(":")
        return getattr(importlib.import_module(module), name)


def from_claim(claim: Claim, package: str) -> Code:
    return Code(claim.id, package, cloudpickle.dumps(claim.measure), is_claim=True)


def from_function(function: Callable[..., Any], package: str) -> Code:
    name = getattr(function, "__name__", "experiment")
    try:
        pickled, (identity, modules) = cloudpickle.dumps(function), fingerprint(function)
    except (pickle.PicklingError, TypeError) as error:
        raise SweepError(f"{name} cannot be sent to a worker process: {error}") from None
    # Cells are known by how they differ from these, and the file may have changed since its import.
    identity += repr(Parameters(function, {}).defaults)
    home = (getattr(function, "__module__", None) or "").partition(".")[0]
    sources = collect(modules, home="" if home in sys.stdlib_module_names else home)
    return Code(name, package, pickled, identity, sources, tuple(sys.path))


def from_reference(reference: str, folder: Path, package: str) -> tuple[Code, Callable[..., Any]]:
    """Import "module:function" afresh, and leave this process's own imports as they were."""
    module_name, _, name = reference.partition(":")
    module_name = module_name.removesuffix(".py")
    if not all(part.isidentifier() for part in (*module_name.replace("-", "_").split("."), name)):
        raise SweepError(f'write the experiment as "module:function", not as {reference!r}')
    home, path_before, loaded_before = module_name.partition(".")[0], sys.path[:], {*sys.modules}
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    sources = collect([module_name], home)
    finder = SnapshotFinder(sources)
    hidden = {name: sys.modules.pop(name) for name in sources if name in sys.modules}
    sys.meta_path.insert(0, finder)
    try:
        module = _import(module_name, folder)
        # Importing may have changed the search path, or loaded modules by a computed name.
        new = {n: getattr(sys.modules[n], "__dict__", {}) for n in {*sys.modules} - loaded_before}
        files = {name: members.get("__file__") for name, members in new.items()}
        loaded = [name for name, file in files.items() if file and not is_installed(file)]
        sources = collect([module_name, *loaded], home) | sources
        search_path = tuple(sys.path)
    finally:
        sys.meta_path.remove(finder)
        sys.path[:] = path_before
        for own in sources:
            if own not in loaded_before or own in hidden:
                sys.modules.pop(own, None)
        sys.modules.update(hidden)
    function = getattr(module, name, None)
    if not callable(function):
        functions = [key for key, value in vars(module).items() if callable(value)]
        raise SweepError(unknown(f"function in {module_name}:", name, functions))
    reference = f"{module_name}:{name}"
    return Code(reference, package, reference, "", sources, search_path), function


def _import(name: str, folder: Path) -> Any:
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            beside = [path.stem for path in sorted(folder.glob("*.py"))]
            raise SweepError(unknown(f"module in {folder}:", name, beside)) from None
        raise SweepError(f"importing {name} failed: {explain(error)}") from error
