"""The cells of a sweep: its grids, checked against the experiment and multiplied out."""

import hashlib
import json
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from infobench.harness.definition import Axes, Definition, Grid
from infobench.harness.errors import SweepError, unknown
from infobench.harness.parameters import Checks, Parameters
from infobench.harness.trial import cell_entropy

DATA = "data"  # the parameter whose values may be files


class Cell(NamedTuple):
    parameters: dict[str, Any]
    trials: int
    entropy: bytes


class DataFile(NamedTuple):
    path: str
    digest: str


class Cells:
    """Iterates over a sweep's cells in the order of its grids. Making it checks every value."""

    def __init__(self, definition: Definition, function: Callable[..., Any], checks: Checks):
        self.seed = definition.seed
        self.files: dict[str, DataFile] = {}
        self._folder = definition.folder
        self._declared = Parameters(function, checks)
        self.grids = [self._checked(grid) for grid in definition.grids]
        self._names = list(dict.fromkeys(name for grid in self.grids for name in grid.axes))
        self.defaults = {k: v for k, v in self._declared.defaults.items() if k in self._names}
        self.exclude = [self._checked_exclusion(axes) for axes in definition.exclude]
        if next(iter(self), None) is None:
            raise SweepError("'exclude' leaves no cell of the grid")

    def __iter__(self) -> Iterator[Cell]:
        seen: set[bytes] = set()
        exclude = [[(name, set(values)) for name, values in e.items()] for e in self.exclude]
        for grid in self.grids:
            for combination in product(*grid.axes.values()):
                given = {**self.defaults, **dict(zip(grid.axes, combination, strict=True))}
                cell = {name: given[name] for name in self._names if name in given}
                if any(all(cell.get(name) in values for name, values in e) for e in exclude):
                    continue
                entropy = cell_entropy(self.seed, self._identity(cell))
                if len(self.grids) > 1:  # of two grids that share a cell, the first has it
                    if entropy in seen:
                        continue
                    seen.add(entropy)
                yield Cell(cell, grid.trials, entropy)

    def _identity(self, cell: dict[str, Any]) -> str:
        # Defaults are left out, so that a grid that gains a parameter keeps its old cells.
        set_here = [
            (name, value)
            for name, value in sorted(cell.items())
            if name not in self.defaults or self.defaults[name] != value
        ]
        return json.dumps(set_here)

    def _checked(self, grid: Grid) -> Grid:
        self._declared.check_names(grid.axes)
        axes = {}
        for name, written in grid.axes.items():
            axes[name] = values = self._declared.check_values(name, written)
            seen = set()
            for value in values:
                if value in seen:
                    raise SweepError(f"{name!r} lists {value!r} twice")
                seen.add(value)
                self._declared.check_meaning(name, self._locate(value) if name == DATA else value)
        return Grid(axes, grid.trials)

    def _locate(self, value: Any) -> Any:
        if isinstance(value, str) and (path := self._folder / Path(value).expanduser()).is_file():
            self.files[value] = DataFile(str(path), file_digest(path))
            return str(path)
        return value

    def _checked_exclusion(self, axes: Axes) -> Axes:
        checked = {}
        for name, written in axes.items():
            if name not in self._names:
                raise SweepError(unknown("parameter in 'exclude':", name, self._names))
            swept = dict.fromkeys(v for grid in self.grids for v in grid.axes.get(name, []))
            checked[name] = self._declared.check_values(name, written)
            for value in checked[name]:
                if value not in swept and value != self.defaults.get(name):
                    raise SweepError(unknown(f"value of {name!r} in 'exclude':", value, swept))
        return checked


def arguments(parameters: dict[str, Any], files: dict[str, DataFile]) -> dict[str, Any]:
    """What the experiment is called with: a data file goes by its whole path."""
    file = files.get(parameters.get(DATA, ""))
    if file is None:
        return parameters
    if file_digest(Path(file.path)) != file.digest:
        raise OSError(f"{file.path} has changed since the sweep began; run it again")
    return {**parameters, DATA: file.path}


def file_digest(path: Path) -> str:
    status = path.stat()
    return _file_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=256)
def _file_digest(path: Path, *_stamp: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
