"""The function that a sweep calls: how it is found, identified and sent to a worker."""

import hashlib
import importlib
import pickle
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from infobench.harness.define.claim import Claim
from infobench.harness.define.parameters import Parameters
from infobench.harness.errors import SweepError, unknown
from infobench.harness.watch import assignments
from infobench.harness.watch.fingerprint import fingerprint, pickled
from infobench.harness.watch.hooks import SnapshotFinder
from infobench.harness.watch.libraries import is_installed, version_of, versions
from infobench.harness.watch.records import source_digest
from infobench.harness.watch.sources import Source, collect, fresh_imports


@dataclass(frozen=True)
class Code:
    """All that a worker needs to call an experiment."""

    name: str
    package: str  # the digest of infobench's source
    function: str | bytes  # "module:function", or a pickle of it and of this process's settings
    libraries: Mapping[str, str]  # their versions
    identity: str = ""  # of a pickled function
    settings: Mapping[str, str] = field(default_factory=dict)  # their digests
    sources: Mapping[str, Source] = field(default_factory=dict)
    search_path: tuple[str, ...] = ()
    is_claim: bool = False
    control: int | None = None  # the claim's control that is planted

    @property
    def parts(self) -> dict[str, str]:
        """All the code that values depend on, by the names that a message gives it."""
        texts = {name: source.text or b"" for name, source in self.sources.items()}
        reads_docs = any(
            map(re.compile(rb"(?m)^[^#\n]*(\.__doc__|getdoc\()").search, texts.values())
        )
        return {
            "infobench": self.package,
            "the experiment": self.name + self.identity + f"/{self.control}" * self.is_claim,
            **{f"the version of {name}": version for name, version in self.libraries.items()},
            **{f"the module {n}": source_digest(text, reads_docs) for n, text in texts.items()},
            **self.settings,
        }

    @property
    def files(self) -> list[str]:
        return [source.path for source in self.sources.values() if source.text is not None]

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr(sorted(self.parts.items())).encode()).hexdigest()

    def check_installation(self, package: str) -> None:
        """In a worker, whose values must be those that the sweep's own machine would give."""
        if package != self.package:
            raise ImportError("its copy of infobench is not the one that began the sweep")
        for name, wanted in self.libraries.items():
            if (own := version_of(name)) not in (wanted, ""):
                raise ImportError(f"it has {name} {own}, and the sweep began with {wanted}")

    def load(self) -> Callable[..., Any]:
        """Make the function in a worker, whose imports then come from the snapshot for good."""
        sys.path += [entry for entry in self.search_path if entry not in sys.path]
        if self.sources:
            for name in self.sources:
                sys.modules.pop(name, None)
            sys.meta_path.insert(0, SnapshotFinder(self.sources))
        if isinstance(self.function, bytes):
            function, settings = pickle.loads(self.function)
            assignments.apply(settings)
            return function
        module, _, name = self.function.partition(":")
        found = getattr(importlib.import_module(module), name)
        if not self.is_claim:
            return found
        claims = [found] if isinstance(found, Claim) else found
        return next(claim for claim in claims if claim.id == self.name).measure_under(self.control)


def from_claim(claim: Claim, package: str, control: int | None = None) -> Code:
    """One of infobench's own."""
    sent = pickled((claim.measure_under(control), {}))
    return Code(claim.id, package, sent, versions({}), is_claim=True, control=control)


def from_function(function: Callable[..., Any], package: str) -> Code:
    name = what = getattr(function, "__name__", "experiment")
    home = (getattr(function, "__module__", None) or "").partition(".")[0]
    home = "" if home in sys.stdlib_module_names else home
    try:
        identity, modules = fingerprint(function)
        changed = assignments.changed_settings(function, collect(modules, home).sources)
        values = {place: setting.value for place, setting in changed.items()}
        if values:
            what += f", with this process's {', '.join(map(assignments.label, values))},"
            modules |= fingerprint(values)[1]
        sent = pickled((function, values))
    except (pickle.PicklingError, TypeError) as error:
        raise SweepError(f"{what} cannot be sent to a worker process: {error}") from None
    # Cells are known by how they differ from these, and the file may have changed since its import.
    identity += repr(Parameters(function, {}).defaults)
    settings = {assignments.label(place): setting.digest for place, setting in changed.items()}
    sources, installed = collect(modules, home)
    return Code(
        name, package, sent, versions(installed), identity, settings, sources, tuple(sys.path)
    )


def from_reference(reference: str, folder: Path, package: str) -> tuple[Code, Any]:
    """Import "module:name" afresh, and leave this process's own imports as they were."""
    module_name, _, name = reference.partition(":")
    module_name = module_name.removesuffix(".py")
    if not all(part.isidentifier() for part in (*module_name.replace("-", "_").split("."), name)):
        raise SweepError(f'write the experiment as "module:function", not as {reference!r}')
    home, path_before, loaded_before = module_name.partition(".")[0], sys.path[:], {*sys.modules}
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        sources = collect([module_name], home).sources
        with fresh_imports(sources, [module_name]):
            module = sys.modules[module_name]
            # Importing may have changed the search path, or loaded modules by a computed name.
            new = {
                n: getattr(sys.modules[n], "__dict__", {}) for n in {*sys.modules} - loaded_before
            }
            files = {name: members.get("__file__") for name, members in new.items()}
            loaded = [name for name, file in files.items() if file and not is_installed(file)]
            more, installed = collect([module_name, *loaded], home)
            libraries, search_path = versions(installed), tuple(sys.path)
    except SweepError as error:
        missing = error.__cause__
        if isinstance(missing, ModuleNotFoundError) and f"{module_name}.".startswith(
            f"{missing.name}."
        ):
            beside = [path.stem for path in sorted(folder.glob("*.py"))]
            raise SweepError(unknown(f"module in {folder}:", module_name, beside)) from None
        raise
    finally:
        sys.path[:] = path_before
    for own in more.keys() - loaded_before:
        sys.modules.pop(own, None)
    if not hasattr(module, name):
        known = [
            key for key, value in vars(module).items() if callable(value) or type(value) is Claim
        ]
        wanted = f"{module_name} has no list CLAIMS" if name == "CLAIMS" else ""
        raise SweepError(wanted or unknown(f"function in {module_name}:", name, known))
    reference = f"{module_name}:{name}"
    code = Code(reference, package, reference, libraries, "", {}, more | sources, search_path)
    return code, getattr(module, name)
