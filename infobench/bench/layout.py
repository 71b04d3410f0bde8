"""Tells a project's own code from its benchmarks, without any configuration."""

import ast
import os
import sys
import sysconfig
import tomllib
from collections.abc import Collection, Iterable
from contextlib import suppress
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

from infobench.bench.repository import working_files

_TEST_FOLDERS = {"test", "tests"}
_BENCHMARK_FOLDERS = {"bench", "benches", "benchmark", "benchmarks", "perf"}
_PROJECT_FILES = ("pyproject.toml", "setup.py")
_FIXTURES = ("benchmark", "benchmark_weave")


def library_folders() -> list[Path]:
    """Where the environment's own modules are. That may be inside the checkout."""
    packages = [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    return [Path(entry).resolve() for entry in (sysconfig.get_path("stdlib"), *packages)]


class Layout:
    """`roots` are the folders that imports start from, and `names` the project's modules there.

    `candidates` are the files that may hold benchmarks.
    """

    def __init__(self, checkout: Path) -> None:
        self.checkout, self.files = checkout, working_files(checkout)
        self._sources = {file for file in self.files if file.suffix == ".py"}
        code = [file for file in self._sources if self.folder_of_tests(file) is None]
        packages = {file.parent for file in code if file.name == "__init__.py"}
        outermost = [p for p in packages if p.parent not in packages and p.name.isidentifier()]
        # PYTHONPATH and most editable installs show in sys.path; the others in a module's origin.
        places = [*sys.path, *(_import_root(package.name) for package in outermost)]
        self.candidates = with_fixture(checkout, self._sources)
        around = {folder for file in self.candidates for folder in file.parents}
        projects = [f.parent for f in self.files if f.name in _PROJECT_FILES and f.parent in around]
        usual = [folder / below for folder in (*projects, Path()) for below in ("src", "")]
        usual = [root for root in usual if root not in packages or root == Path()]
        inside = [root for place in filter(None, places) if (root := self.relative(place))]
        self.roots = list(dict.fromkeys([*inside, *usual]))
        modules = [*outermost, *(file.with_suffix("") for file in code)]
        names = {module.name for module in modules if module.parent in self.roots}
        names |= installed_names(checkout, sys.path)
        tests = {"conftest", "__init__", "__main__", *_TEST_FOLDERS, *_BENCHMARK_FOLDERS}
        self.names = {n for n in names - tests - sys.stdlib_module_names if not _is_test(n)}

    def relative(self, place: str) -> Path | None:
        """A folder's place in the checkout, unless it is outside or is the environment's."""
        path = Path(place).resolve()
        if not path.is_relative_to(self.checkout):
            return None
        if any(map(path.is_relative_to, library_folders())) or path == Path(sys.executable).parent:
            return None
        return path.relative_to(self.checkout)

    def folder_of_tests(self, file: Path) -> Path | None:
        """The outermost folder around a file that holds only tests or benchmarks, by its name."""
        folders = file.parents[::-1]
        tests = [folder for folder in folders if folder.name in _TEST_FOLDERS]
        benchmarks = [
            folder
            for folder in folders
            if folder.name in _BENCHMARK_FOLDERS
            and folder.parent / "__init__.py" not in self._sources
        ]
        return next(iter(tests + benchmarks), None)

    def shared(self, benchmarks: Iterable[Path]) -> list[Path]:
        """The files and folders that define these benchmarks, which every commit is given."""
        places = {self.folder_of_tests(file) or file for file in benchmarks}
        above = {folder / "conftest.py" for place in places for folder in place.parents}
        return sorted(places | (above & self._sources))


def with_fixture(root: Path, sources: Collection[Path]) -> list[Path]:
    """The files that take the `benchmark` fixture, or lie under a conftest.py that does."""
    using = {file for file in sources if _takes_fixture(root / file)}
    return sorted(
        file
        for file in sources
        if file in using or any(folder / "conftest.py" in using for folder in file.parents)
    )


def installed_names(source: Path, path: list[str]) -> set[str]:
    """The modules that installs of the project at `source` have put on `path`."""
    project = None
    with suppress(OSError, KeyError, tomllib.TOMLDecodeError):
        settings = tomllib.loads((source / "pyproject.toml").read_text("utf-8"))
        project = settings["project"]["name"]
    own = [d for d in distributions(path=path) if getattr(d.origin, "url", "") == source.as_uri()]
    own += distributions(path=path, name=project) if project else []
    files = [file for distribution in own for file in distribution.files or ()]
    modules = [file.parts for file in files if file.suffix in (".py", ".so", ".pyd")]
    # A folder without __init__.py is a namespace, which other projects may share.
    return {
        parts[0].partition(".")[0]
        for parts in modules
        if parts[1:] in ((), ("__init__.py",)) and "editable" not in parts[0]
    }


def _import_root(package: str) -> str | None:
    with suppress(ImportError, ValueError):
        if (spec := find_spec(package)) and spec.origin and os.path.isabs(spec.origin):
            return str(Path(spec.origin).parents[1])
    return None


def _is_test(name: str) -> bool:
    return name.startswith("test_") or name.endswith("_test")


def _takes_fixture(file: Path) -> bool:
    source = file.read_bytes() if file.is_file() else b""
    if b"benchmark" not in source:
        return False
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:  # pytest will say so
        return True
    return any(isinstance(node, ast.arg) and node.arg in _FIXTURES for node in nodes)
