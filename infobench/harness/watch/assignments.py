"""What this process has changed in the user's modules since their import, as `study.SCALE = 10`.

Workers import those modules afresh. They are given the differences, so that a sweep of a function
returns what a direct call does.
"""

import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from infobench.harness.errors import SweepError
from infobench.harness.watch.fingerprint import Fingerprinter
from infobench.harness.watch.sources import Source, fresh_imports

# A module's name, and then attributes or the positions of a closure's cells.
type Place = tuple[Any, ...]

_READS_ANY_NAME = {"globals", "vars", "getattr", "eval", "__dict__"}
_UNSENDABLE = "unsendable"
_WRAPPED = ("__wrapped__", "py_func", "fget", "func")


class Setting(NamedTuple):
    value: Any
    digest: str


def changed_settings(
    function: Callable[..., Any], sources: Mapping[str, Source]
) -> dict[Place, Setting]:
    """The values that the function can reach, where they are not those of a fresh import."""
    modules = [name for name in sources if name in sys.modules]
    live = _reachable(function, modules)
    if not live:
        return {}
    states = {name: _is_edited(sys.modules[name]) for name in modules}
    edited = [sources[name].path for name in modules if states[name]]
    fresh = _imported_afresh(sources, modules, live)
    changed = {place: own for place, own in live.items() if fresh.get(place) != own.digest}
    if unsendable := {
        place for place, own in changed.items() if own.digest.startswith(_UNSENDABLE)
    }:
        # What no two imports agree on, such as an unseeded model with a lock, was not assigned.
        again = _imported_afresh(sources, modules, unsendable)
        changed = {p: own for p, own in changed.items() if again.get(p, "") in ("", fresh.get(p))}
    recompiled = (place[0] for place in changed if place[-1] == "__code__")
    edited += [sources[name].path for name in recompiled if states[name] is None]
    if not edited:
        return changed
    # Edited code runs as it now stands. Whether a value was edited or assigned, nothing tells.
    for place in changed:
        if not any(str(step).startswith("__") for step in place):
            raise SweepError(
                f"{Path(edited[0]).name} has been edited since it was imported, and {label(place)} "
                "differs from what a fresh import gives; reload the module, then sweep"
            )
    return {}


def _imported_afresh(
    sources: Mapping[str, Source], modules: list[str], places: Collection[Place]
) -> dict[Place, str]:
    homes = list(dict.fromkeys(place[0] for place in places))
    with fresh_imports(sources, homes):
        found = (pair for name in homes for pair in _settings(sys.modules[name]))
        return {p: _digest(value, Fingerprinter, modules) for p, value in found if p in places}


def apply(settings: Mapping[Place, Any]) -> None:
    """In a worker."""
    for (module, *steps, name), value in settings.items():
        __import__(module)
        setattr(reduce(_step, steps, sys.modules[module]), name, value)


def label(place: Place) -> str:
    return ".".join(map(str, place))


def _step(owner: Any, step: Any) -> Any:
    if isinstance(step, int):
        return owner[step]
    return vars(owner)[step] if isinstance(owner, type) else getattr(owner, step)


def _reachable(function: Callable[..., Any], modules: list[str]) -> dict[Place, Setting]:
    """By name, which finds some that it cannot reach, and misses none."""
    names: set[str] = set()

    def fingerprinter() -> Fingerprinter:
        return Fingerprinter(names)

    fingerprinter().digest(function)
    waiting = {place: value for name in modules for place, value in _settings(sys.modules[name])}
    found = {}
    while due := [p for p in waiting if p[1] in names or (len(p) == 2 and names & _READS_ANY_NAME)]:
        for place in due:
            value = waiting.pop(place)
            found[place] = Setting(value, _digest(value, fingerprinter, modules))
    return found


def _settings(module: ModuleType) -> Iterator[tuple[Place, Any]]:
    """Its variables, and the parts of the functions and classes that it defines."""

    def members(owner: Any, place: Place) -> Iterator[tuple[Place, Any]]:
        for name, value in list(vars(owner).items()):
            if is_defined_as(value, name):
                yield from parts(value, (*place, name))
            elif not (name.startswith("_") and name.endswith("_")):
                yield (*place, name), value

    def is_defined_as(value: Any, name: str) -> bool:
        if isinstance(value, property):
            value = value.fget
        if not (callable(value) or isinstance(value, classmethod)):
            return False
        own_name = getattr(value, "__name__", None)
        return (getattr(value, "__module__", None), own_name) == (module.__name__, name)

    def parts(value: Any, place: Place) -> Iterator[tuple[Place, Any]]:
        if isinstance(value, type | FunctionType):
            yield from members(value, place)
        if isinstance(value, FunctionType):
            for name in ("__code__", "__defaults__", "__kwdefaults__"):
                yield (*place, name), getattr(value, name)
            for position, cell in enumerate(value.__closure__ or ()):
                with suppress(ValueError):  # an empty cell
                    yield (*place, "__closure__", position, "cell_contents"), cell.cell_contents
        for name in () if isinstance(value, type) else _WRAPPED:
            if isinstance(inner := getattr(value, name, None), FunctionType):
                yield from parts(inner, (*place, name))
                break

    return members(module, (module.__name__,))


def _digest(value: Any, fingerprinter: Callable[[], Fingerprinter], modules: list[str]) -> str:
    """What cannot be pickled, such as a lock, goes by its type and by the parts that can."""
    with suppress(Exception):
        return fingerprinter().digest(value)
    parts: Any = ()
    if isinstance(value, dict):
        parts = value.values()
    elif isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, SimpleNamespace) or type(value).__module__ in modules:
        parts = getattr(value, "__dict__", {}).values()
    digests = []
    for part in parts:
        with suppress(Exception):
            digests.append(fingerprinter().digest(part))
    return f"{_UNSENDABLE} {type(value).__qualname__} {digests}"


def _is_edited(module: ModuleType) -> bool | None:
    """By the date and size that the import left in the header of its bytecode, if it left any."""
    with suppress(OSError, TypeError, AttributeError):
        spec: Any = module.__spec__
        status, header = Path(spec.origin).stat(), Path(spec.cached).read_bytes()[:16]
        flags, date, size = (int.from_bytes(header[k : k + 4], "little") for k in (4, 8, 12))
        return None if flags else (date, size) != (int(status.st_mtime) % 2**32, status.st_size)
    return None
