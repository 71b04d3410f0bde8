"""The cells of a sweep: its grids, checked against the experiment and multiplied out."""

import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice, product
from typing import Any, NamedTuple

from infobench.harness.define.definition import Axes, Definition, Grid
from infobench.harness.define.parameters import Checks, Parameters
from infobench.harness.errors import SweepError, unknown
from infobench.harness.judge.thresholds import Solve
from infobench.harness.trial import cell_entropy
from infobench.harness.watch.hooks import absolute
from infobench.harness.watch.records import MOST_FILES, files_under

DATA = "data"  # the parameter whose files are found beside the sweep file
_LOOKS_LIKE_A_PATH = re.compile(r"[^\0]*([/\\][^\0]*|\.[A-Za-z]\w*)")


class Cell(NamedTuple):
    parameters: dict[str, Any]
    trials: int
    entropy: bytes


class Paths(NamedTuple):
    """The files and folders that parameters name."""

    data: dict[str, str]  # the whole path of each value of `data` that is a file
    named: dict[tuple[str, str], tuple[str, ...]]  # by parameter and value
    defaults: dict[str, str]  # of the parameters whose default is among those

    def arguments(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """What the experiment is called with: a data file goes by its whole path."""
        path = self.data.get(parameters.get(DATA, ""))
        return parameters if path is None else {**parameters, DATA: path}

    def named_by(self, parameters: dict[str, Any]) -> tuple[str, ...]:
        if not self.named:
            return ()
        given = (self.defaults | parameters).items()
        return tuple(path for pair in given for path in self.named.get(pair, ()))


class Cells:
    """Iterates over a sweep's cells in the order of its grids. Making it checks every value.

    With a `[solve]`, they are the first probe of each search.
    """

    def __init__(self, definition: Definition, function: Callable[..., Any], checks: Checks):
        self.seed = definition.seed
        self.paths, self.folder = Paths({}, {}, {}), definition.folder
        self._declared = Parameters(function, checks)
        self.declared_defaults = self._declared.defaults
        self.solve = definition.solve and self._checked_solve(definition.solve, definition)
        first = {self.solve.parameter: [self.solve.first_probe]} if self.solve else {}
        self.grids = [self._checked(Grid(g.axes | first, g.trials)) for g in definition.grids]
        for name, default in self._declared.default_paths.items():
            if any(name not in grid.axes for grid in self.grids):
                self._locate(name, default)
                self.paths.defaults[name] = default
        self._names = list(dict.fromkeys(name for grid in self.grids for name in grid.axes))
        self.defaults = {k: v for k, v in self._declared.defaults.items() if k in self._names}
        self.exclude = [self._checked_exclusion(axes) for axes in definition.exclude]
        if next(iter(self), None) is None:
            raise SweepError("'exclude' leaves no cell of the grid")
        for plot in definition.plots:
            values = {n: None if n in first else self._values_of(n) for n in self._names}
            plot.check(values)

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

    def probe(self, cell: Cell, value: float) -> Cell:
        """That cell at another value of the solved parameter, just as a grid would have it."""
        assert self.solve
        parameters = cell.parameters | {self.solve.parameter: value}
        return Cell(parameters, cell.trials, cell_entropy(self.seed, self._identity(parameters)))

    def _values_of(self, name: str) -> dict[Any, None]:
        default = [self.defaults[name]] if name in self.defaults else []
        return dict.fromkeys(v for grid in self.grids for v in grid.axes.get(name, default))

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
                self._declared.check_meaning(name, self._locate(name, value))
        return Grid(axes, grid.trials)

    def _checked_solve(self, solve: Solve, definition: Definition) -> Solve:
        name = solve.parameter
        if any(name in axes for axes in (*(g.axes for g in definition.grids), *definition.exclude)):
            raise SweepError(f"[solve] chooses {name!r}, so 'grid' and 'exclude' must leave it out")
        ends = self._checked(Grid(definition.grids[0].axes | {name: list(solve.range)}, 1))
        start, end = ends.axes[name]
        both_whole = isinstance(start, int) and isinstance(end, int)
        return replace(solve, range=(start, end) if both_whole else (float(start), float(end)))

    def _locate(self, name: str, value: Any) -> Any:
        """Note where the function may find a value that is a path, and return what it is given."""
        # A lone "/" or "." is more likely a separator than a folder.
        if not isinstance(value, str) or not (name == DATA or any(map(str.isalnum, value))):
            return value
        written = os.path.expanduser(value)
        beside = os.path.join(self.folder, written)
        if name == DATA and os.path.isfile(beside):
            self.paths.data[value], places = beside, [beside]
        else:
            places = list(filter(os.path.exists, [beside, written] if value else []))
            if not places and _LOOKS_LIKE_A_PATH.fullmatch(value):  # it may appear, or be a pattern
                places = [beside, written]
        for place in filter(os.path.isdir, places):
            if next(islice(files_under(place), MOST_FILES, None), None):
                raise SweepError(
                    f"{name} = {value!r} names a folder of over {MOST_FILES:,} files, too many to "
                    "watch; name a part of it, or put its path together in the function"
                )
        if places:
            self.paths.named[name, value] = tuple(dict.fromkeys(map(absolute, places)))
        return self.paths.data.get(value, value) if name == DATA else value

    def _checked_exclusion(self, axes: Axes) -> Axes:
        checked = {}
        for name, written in axes.items():
            if name not in self._names:
                raise SweepError(unknown("parameter in 'exclude':", name, self._names))
            swept = self._values_of(name)
            checked[name] = self._declared.check_values(name, written)
            for value in checked[name]:
                if value not in swept and value != self.defaults.get(name):
                    raise SweepError(unknown(f"value of {name!r} in 'exclude':", value, swept))
        return checked
