"""The sweep file: its keys, and the values that its grids stand for."""

import math
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from infobench.harness.define.claim import Claim
from infobench.harness.define.plot_table import Plot, read_plot
from infobench.harness.define.solve_table import read_solve
from infobench.harness.errors import SweepError, check_keys, unknown
from infobench.harness.judge.thresholds import Solve

MAX_CELLS = 10**6
MAX_TRIALS = 10**7
PROFILES = ("quick", "full")

_PROFILE_KEYS = ("seed", "trials", "time_limit", "grid", "exclude", "solve", "plot")
_RANGES = ("log", "linear")

Axes = dict[str, list[Any]]


@dataclass(frozen=True)
class Grid:
    axes: Axes
    trials: int

    @property
    def size(self) -> int:
        return math.prod(len(values) for values in self.axes.values())


@dataclass(frozen=True)
class Definition:
    """A sweep as it was written. Its module and data files are looked for in `folder`."""

    experiment: Any
    seed: int
    time_limit: float | None
    grids: list[Grid]
    exclude: list[Axes]
    solve: Solve | None
    plots: list[Plot]
    folder: Path
    written: Mapping[str, Any]

    def completed_by(self, claim: Claim) -> Definition:
        """With the claim's own grid and trials, where these settings give none."""
        return define({**settings_of(claim), **self.written}, self.folder)


def read_settings(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SweepError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SweepError(f"{path} is not UTF-8 text, which TOML requires; save it so") from None
    except tomllib.TOMLDecodeError as error:
        raise SweepError(f"{path} is not valid TOML: {error}") from None


def settings_of(claim: Claim, sweep_file: Path | None = None) -> dict[str, Any]:
    """The contents of a claim's sweep file, if there is one, with its own grid and trials."""
    written = read_settings(sweep_file) if sweep_file and sweep_file.is_file() else {}
    own = {"experiment": claim, "grid": claim.grid, "trials": claim.trials}
    return written | {key: value for key, value in own.items() if value is not None}


def define(
    settings: Mapping[str, Any], folder: Path, profile: str = "quick", **overrides: Any
) -> Definition:
    """Check a sweep file's contents. `[full]`, then `overrides`, replace whole keys."""
    if profile not in PROFILES:
        raise SweepError(unknown("profile", profile, PROFILES))
    check_keys(settings, ("experiment", *_PROFILE_KEYS, "full"), "key")
    full = settings.get("full", {})
    check_keys(full, _PROFILE_KEYS, "key in [full]")
    if profile == "full" and not full:
        raise SweepError("the sweep has no [full] table, so it has no full profile")
    chosen = {**settings, **(full if profile == "full" else {})}
    chosen |= {key: value for key, value in overrides.items() if value is not None}

    experiment = chosen.get("experiment")
    if not isinstance(experiment, str | Claim) and not callable(experiment):
        raise SweepError("'experiment' must be given, as a claim's id or \"module:function\"")
    limit = chosen.get("time_limit")
    if limit is not None and not (_is_number(limit) and 0 < limit <= 1e8):
        raise SweepError(f"'time_limit' must be a positive number of seconds; got {limit!r}")
    trials = _whole("trials", chosen.get("trials", 1), least=1)
    grids = [_grid(table, trials) for table in _tables("grid", chosen.get("grid", {}))]
    if not grids:
        raise SweepError("'grid' is an empty list")
    solve = read_solve(chosen["solve"]) if "solve" in chosen else None
    _check_size(grids, solve.usual_probes if solve else 1)
    plots = [read_plot(table) for table in _tables("plot", chosen.get("plot", []))]
    stems = [Path(plot.file_name).stem.lower() for plot in plots]
    for stem in stems:
        if stems.count(stem) > 1:
            raise SweepError(f"two plots are named {stem!r}; give each its own 'out'")
    exclude = [_axes(table) for table in _tables("exclude", chosen.get("exclude", []))]
    seed = _whole("seed", chosen.get("seed", 0), least=0)
    return Definition(
        experiment, seed, limit, grids, exclude, solve, plots, folder.resolve(), chosen
    )


def refuse_solve(claim: Claim, definition: Definition) -> None:
    if definition.solve:
        raise SweepError(f"{claim.id}.toml has a [solve], which only `infobench sweep` runs")


def _check_size(grids: list[Grid], probes: int) -> None:
    cells, trials = sum(g.size for g in grids), sum(g.size * g.trials for g in grids)
    for count, limit, what in ((cells, MAX_CELLS, "cells"), (trials, MAX_TRIALS, "trials")):
        if (count := count * probes) > limit:
            raise SweepError(f"the grid has {count:,} {what}; the limit is {limit:,}. Split it")


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _whole(key: str, value: Any, least: int) -> int:
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < least:
        raise SweepError(f"{key!r} must be a whole number, at least {least}; got {value!r}")
    return int(value)


def _tables(key: str, value: Any) -> list[Mapping[str, Any]]:
    tables = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(table, Mapping) for table in tables):
        raise SweepError(f"{key!r} must be a table, or a list of tables")
    return list(tables)


def _grid(table: Mapping[str, Any], trials: int) -> Grid:
    axes = _axes({name: values for name, values in table.items() if name != "trials"})
    return Grid(axes, _whole("trials", table.get("trials", trials), least=1))


def _axes(table: Mapping[str, Any]) -> Axes:
    if "exclude" in table:
        raise SweepError("'exclude' is no parameter; write it as a table of its own, [[exclude]]")
    return {name: _values(name, written) for name, written in table.items()}


def _values(name: str, written: Any) -> list[Any]:
    if isinstance(written, Mapping):
        return _range(name, written)
    if isinstance(written, str) or not isinstance(written, Iterable):
        written = [written]
    values: list[Any] = []
    for value in written:
        if len(values) == MAX_CELLS:
            raise SweepError(f"{name!r} has more values than the limit of {MAX_CELLS:,} cells")
        if isinstance(value, np.generic):
            value = value.item()
        elif isinstance(value, Path):
            value = str(value)
        if not isinstance(value, int | float | str) or value != value:
            raise SweepError(f"{name!r} takes numbers, text, true or false; got {value!r}")
        values.append(value)
    if not values:
        raise SweepError(f"{name!r} has no values")
    return values


def _range(name: str, table: Mapping[str, Any]) -> list[Any]:
    check_keys(table, (*_RANGES, "count"), f"key in the range of {name!r}:")
    kinds = [kind for kind in _RANGES if kind in table]
    ends = table[kinds[0]] if len(kinds) == 1 else None
    two = isinstance(ends, list | tuple) and len(ends) == 2
    if ends is None or not two or not all(_is_number(end) and math.isfinite(end) for end in ends):
        raise SweepError(f"write the range of {name!r} as {{log = [10, 1000], count = 5}}")
    count = _whole(f"{name}.count", table.get("count"), least=2)
    if count > MAX_CELLS:
        raise SweepError(f"{name!r} has {count:,} values; the limit is {MAX_CELLS:,} cells")
    if kinds == ["log"] and min(ends) <= 0:
        raise SweepError(f"the log range of {name!r} needs positive ends; got {ends}")
    space = np.geomspace if kinds == ["log"] else np.linspace
    points = space(float(ends[0]), float(ends[1]), count).tolist()
    if all(isinstance(end, int) for end in ends):
        return list(dict.fromkeys(round(point) for point in points))
    # Rounded, so that a finer range meets the same values again, and their stored rows.
    noise = 0 if kinds == ["log"] else 1e-14 * max(map(abs, ends))
    return list(dict.fromkeys(float(f"{p:.12g}") if abs(p) > noise else 0.0 for p in points))
