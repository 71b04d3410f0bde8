"""A snapshot of the user's own modules: what is hashed is what runs, here and on any worker."""

import ast
import importlib
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

from infobench.harness.errors import SweepError, explain
from infobench.harness.watch.hooks import SnapshotFinder
from infobench.harness.watch.libraries import PACKAGE, is_installed
from infobench.harness.watch.records import name_of


class Source(NamedTuple):
    path: str
    text: bytes | None  # None for a folder with no __init__.py


class Imports(NamedTuple):
    sources: dict[str, Source]
    installed: dict[str, str]  # the paths of the libraries that they import, by name


def collect(names: Iterable[str], home: str) -> Imports:
    """These modules and all that they import, less installed libraries other than `home`."""
    sources: dict[str, Source] = {}
    installed: dict[str, str] = {}
    folders: dict[str, list[str] | None] = {"": sys.path}

    def visit(name: str) -> None:
        if name in folders:
            return
        parent, top = name.rpartition(".")[0], name.partition(".")[0]
        visit(parent)
        if name in folders:  # the parent imports it
            return
        folders[name] = None
        within = folders[parent]
        if not within or top in (PACKAGE.name, "__main__", *sys.builtin_module_names):
            return
        spec = PathFinder.find_spec(name.rpartition(".")[2], within)
        if spec is None:
            return
        locations = _locations(spec, within)
        path = spec.origin or locations[0]
        if top != home and is_installed(path):
            installed[top] = path
            return
        if spec.origin and not path.endswith(".py"):
            return
        folders[name] = locations
        sources[name] = source = Source(path, Path(path).read_bytes() if spec.origin else None)
        for imported in _imports(source, name if locations else parent):
            visit(imported)

    for name in sorted(names):
        visit(name)
    # A bare folder counts only for the modules in it: it may just share a library's name.
    holding = [name for name, source in sources.items() if source.text is not None]
    kept = {n: s for n, s in sources.items() if any(f"{m}.".startswith(f"{n}.") for m in holding)}
    return Imports(kept, installed)


@contextmanager
def fresh_imports(sources: Mapping[str, Source], names: Iterable[str]) -> Iterator[None]:
    """Import these modules from the snapshot, and afterwards put this process's own ones back."""
    path_before, finder = sys.path[:], SnapshotFinder(sources)
    hidden = {name: sys.modules.pop(name) for name in sources if name in sys.modules}
    sys.meta_path.insert(0, finder)
    try:
        for name in names:
            try:
                importlib.import_module(name)
            except (Exception, SystemExit) as error:
                raise SweepError(f"importing {name} failed: {explain(error)}") from error
        yield
    finally:
        sys.meta_path.remove(finder)
        sys.path[:] = path_before
        for name in sources:
            sys.modules.pop(name, None)
        sys.modules.update(hidden)


def _locations(spec: ModuleSpec, within: list[str]) -> list[str]:
    if spec.origin:
        return list(spec.submodule_search_locations or [])
    return [str(path) for folder in within if (path := Path(folder, spec.name)).is_dir()]


def _imports(source: Source, package: str) -> Iterator[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source.text or b"")))
    except SyntaxError, ValueError:  # reported if the module is ever imported
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= package.count(".") + bool(package):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)
    # A name that is computed during a trial could be that of any module nearby.
    functions = (node for node in nodes if isinstance(node, ast.FunctionDef | ast.Lambda))
    if any(_imports_by_name(node) for function in functions for node in ast.walk(function)):
        folder = Path(source.path).parent
        for path in (*folder.glob("*.py"), *folder.glob("*/*.py")):
            parts = path.relative_to(folder).with_suffix("").parts
            if all(part.isidentifier() for part in parts):
                yield ".".join(filter(None, [package, *parts])).removesuffix(".__init__")


def _imports_by_name(node: ast.AST) -> bool:
    return name_of(node) in ("import_module", "__import__")
