"""Keeps other copies of the project out of a process, and reports where its code came from.

The report has a line of JSON for each finding: `own` code was used, an import was `blocked`
because only another copy has the module, or a `foreign` one got in all the same.
"""

import json
import os
import sys
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from typing import Any

ORDERS: dict[str, Any] = {}
_NAMES = set[str]()
_seen: set[str] = set()
_children: set[str] = set()


def _report(kind: str, module: str, file: str) -> None:
    with open(ORDERS["origins"], "a", encoding="utf-8") as report:
        print(json.dumps([kind, module, file]), file=report)


@cache
def _real(path: str) -> str:
    return os.path.normcase(os.path.realpath(path)) + os.sep


def _within(file: str, *folders: str) -> bool:
    return _real(file).startswith(tuple(map(_real, folders)))


def _kind(module: str, file: str) -> str | None:
    is_named = module.partition(".")[0] in _NAMES
    if _within(file, *ORDERS["libraries"]):
        return "foreign" if is_named else None
    if _within(file, ORDERS["tree"]):
        return "own"
    if is_named:
        return "own" if _within(file, *ORDERS["installed"]) else "foreign"
    return "foreign" if _within(file, ORDERS["checkout"]) else None


class _Guard:
    """Asks the other finders, and passes over what an install of the project offers."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in _NAMES:
            return None
        elsewhere = None
        for finder in sys.meta_path:
            if finder is not self and (spec := finder.find_spec(name, path, target)):
                if not (spec.has_location and _kind(name, spec.origin or "") == "foreign"):
                    return spec
                elsewhere = spec.origin
        if elsewhere:
            _report("blocked", name, elsewhere)
            raise ModuleNotFoundError(f"this commit has no module {name!r}", name=name)
        return None


def _note(module: str, file: str) -> None:
    if kind := _kind(module, file):
        _report(kind, module, file)


def _inspect_modules() -> None:
    for name in sys.modules.keys() - _seen:
        _seen.add(name)
        try:  # not `getattr`, which would load a lazy module
            file = object.__getattribute__(sys.modules[name], "__file__")
        except AttributeError, KeyError:
            continue
        if isinstance(file, str) and os.path.isabs(file):
            _note(name, file)


def _note_what_a_child_would_import() -> None:
    """A benchmark that starts a program may import nothing itself. Its child has our paths."""
    for name in _NAMES if _children else ():
        with suppress(ImportError):
            if (spec := find_spec(name)) and spec.origin:
                _note(name, spec.origin)


def _count_children(event: str, _: Any) -> None:
    if event in ("subprocess.Popen", "os.system"):
        _children.add(event)


def pytest_collection_finish() -> None:
    _inspect_modules()
    if _NAMES.isdisjoint(sys.modules):  # the hook slows a few built-ins, so only where needed
        sys.addaudithook(_count_children)


def pytest_runtest_teardown() -> None:
    _inspect_modules()
    if _NAMES.isdisjoint(sys.modules):
        _note_what_a_child_would_import()


def pytest_addoption() -> None:
    """The first hook, called before any other plugin can import the project."""
    ORDERS.update(json.loads(Path(os.environ["INFOBENCH_ORDERS"]).read_bytes()))
    _NAMES.update(ORDERS["names"])
    sys.meta_path.insert(0, _Guard())
