"""A snapshot of the user's own modules: what is hashed is what runs, here and on any worker."""

import ast
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name, spec_from_file_location
from pathlib import Path
from typing import Any, NamedTuple

_PACKAGE = Path(__file__).parents[1]


class Source(NamedTuple):
    path: str
    text: bytes | None  # None for a folder with no __init__.py


def package_digest() -> str:
    """A hash of infobench's Python source, as it stands on disk."""
    files = {p.relative_to(_PACKAGE).as_posix(): p.read_bytes() for p in _PACKAGE.rglob("*.py")}
    return hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()


def collect(names: Iterable[str], home: str) -> dict[str, Source]:
    """These modules and all that they import, less installed libraries other than `home`."""
    sources: dict[str, Source] = {}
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
        if not within or top in (_PACKAGE.name, "__main__", *sys.builtin_module_names):
            return
        spec = PathFinder.find_spec(name.rpartition(".")[2], within)
        if spec is None:
            return
        locations = _locations(spec, within)
        path = spec.origin or locations[0]
        if (top != home and is_installed(path)) or (spec.origin and not path.endswith(".py")):
            return
        folders[name] = locations
        sources[name] = source = Source(path, Path(path).read_bytes() if spec.origin else None)
        for imported in _imports(source, name if locations else parent):
            visit(imported)

    for name in sorted(names):
        visit(name)
    # A bare folder counts only for the modules in it: it may just share a library's name.
    holding = [name for name, source in sources.items() if source.text is not None]
    return {n: s for n, s in sources.items() if any(f"{m}.".startswith(f"{n}.") for m in holding)}


def is_installed(path: str) -> bool:
    return Path(path).resolve().as_posix().startswith(_library_folders(*map(str, sys.path)))


@cache
def _library_folders(*search_path: str) -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    # Clusters put their libraries on PYTHONPATH.
    folders += [folder for folder in search_path if any(Path(folder).glob("*.dist-info"))]
    return tuple(f"{Path(folder).resolve().as_posix()}/" for folder in folders)


def _locations(spec: ModuleSpec, within: list[str]) -> list[str]:
    if spec.origin:
        return list(spec.submodule_search_locations or [])
    return [str(path) for folder in within if (path := Path(folder, spec.name)).is_dir()]


def _imports(source: Source, package: str) -> Iterator[str]:
    try:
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
    return getattr(node, "attr", getattr(node, "id", "")) in ("import_module", "__import__")


class SnapshotFinder(MetaPathFinder):
    """Serves imports from a snapshot. Modules keep their own `__file__`."""

    def __init__(self, sources: Mapping[str, Source]) -> None:
        self._sources = sources

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        source = self._sources.get(name)
        if source is None:
            return None
        folders = {"submodule_search_locations": [source.path]} if source.text is None else {}
        loader: Any = _Loader(source)
        return spec_from_file_location(name, source.path, loader=loader, **folders)


class _Loader(SourceLoader):
    def __init__(self, source: Source) -> None:
        self._source = source

    def get_filename(self, fullname: str) -> str:
        return self._source.path

    def get_data(self, path: str) -> bytes:
        return (self._source.text or b"") if path == self._source.path else Path(path).read_bytes()
