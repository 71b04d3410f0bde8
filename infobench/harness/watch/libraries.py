"""Installed libraries, known by their versions, where a user's modules go by their text."""

import hashlib
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

PACKAGE = Path(__file__).parents[2]
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_BEHIND_OUR_VALUES = ("numba", "numpy", "scikit-learn", "scipy")
_SYSTEM = ("/proc/", "/sys/", "/etc/", "/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")


def package_digest() -> str:
    """A hash of infobench's Python source, as it stands on disk."""
    files = {p.relative_to(PACKAGE).as_posix(): p.read_bytes() for p in PACKAGE.rglob("*.py")}
    # A wheel holds the example study too, and a checkout has it outside.
    files = {name: text for name, text in files.items() if not name.startswith("experiments/")}
    return hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()


def unwatched_folders() -> tuple[str, ...]:
    """Those of Python, the installed libraries and the system, each with a final separator."""
    return (*_library_folders(), os.path.join(PACKAGE, ""), *_SYSTEM)


def is_installed(path: str) -> bool:
    """Shared machines put libraries on PYTHONPATH, so a folder's own list of files counts too."""
    if os.path.realpath(path).startswith(_library_folders()):
        return True
    return bool(_owners(path))


def versions(modules: Mapping[str, str]) -> dict[str, str]:
    """Of what computes our own values, of these modules' libraries, and of all that they require.

    `modules` holds the paths of installed modules, by their top-level names.
    """
    found = {"Python": PYTHON, **{name: version_of(name) for name in _BEHIND_OUR_VALUES}}
    waiting = []
    for name, path in modules.items():
        if owners := _owners(path) or ([name] if version_of(name) else []):
            waiting += owners
        elif name not in sys.stdlib_module_names and os.path.isfile(path):  # put there by hand
            found[Path(path).name] = hashlib.sha256(Path(path).read_bytes()).hexdigest()
    visited = set()
    while waiting:
        name = re.sub(r"[-_.]+", "-", waiting.pop()).lower()
        if name not in visited and name != PACKAGE.name and version_of(name):
            visited.add(name)
            found[name] = version_of(name)
            waiting += _required_by(name)
    return found


def version_of(name: str) -> str:
    """It is "" for a library that is not installed."""
    return PYTHON if name == "Python" else _version(name, _installation())


@lru_cache(maxsize=1024)
def _version(name: str, _installation: object) -> str:
    with suppress(PackageNotFoundError, OSError):
        return distribution(name).version or ""
    return ""


def _installation() -> tuple[tuple[str, int], ...]:
    """Changes whenever a library is installed or removed."""
    return tuple(
        (folder, os.stat(folder).st_mtime_ns) for folder in sys.path if os.path.isdir(folder)
    )


def _required_by(name: str) -> Iterable[str]:
    needs = [
        need for need in distribution(name).requires or () if "extra" not in need.partition(";")[2]
    ]
    return [re.split(r"[^\w.-]", need, maxsplit=1)[0] for need in needs]


@lru_cache(maxsize=1)
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    folders = [folder for folder in folders if folder != sys.prefix]  # as Windows lists it
    spellings = {
        spell(folder) for folder in folders for spell in (os.path.abspath, os.path.realpath)
    }
    return tuple(os.path.join(folder, "") for folder in sorted(spellings))


def _owners(path: str) -> list[str]:
    """The libraries that list the top-level module or folder in which this path lies."""
    found = []
    for folder in map(os.path.abspath, sys.path):
        if path.startswith(os.path.join(folder, "")) and os.path.isdir(folder):
            top = Path(path).relative_to(folder).parts[0]
            found += _listed_in(folder, os.stat(folder).st_mtime_ns).get(top, [])
    return found


@lru_cache(maxsize=64)
def _listed_in(folder: str, _changed: int) -> dict[str, list[str]]:
    """`importlib.metadata.packages_distributions` takes ten times as long."""
    owners: dict[str, list[str]] = {}
    for record in Path(folder).glob("*.dist-info/RECORD"):
        for top in set(re.findall(r"^[^/,\n]+", record.read_text("utf-8"), re.MULTILINE)):
            owners.setdefault(top, []).append(record.parent.name.partition("-")[0])
    return owners
