"""A sweep's results, as a figure, a table or a fit takes them: one quantity, in chosen cells."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from infobench.harness.errors import SweepError, unknown
from infobench.harness.judge.intervals import is_flag, means_with_limits
from infobench.harness.judge.rules import Rule
from infobench.harness.judge.thresholds import SOLVED, Search, Solve, searches
from infobench.harness.labels import check_parameters, matching
from infobench.harness.table import Table

warn = logging.getLogger("infobench").warning


@dataclass(frozen=True)
class Quantity:
    """A measure or a threshold. Its frames are indexed by cell."""

    name: str
    cells: pd.DataFrame  # the parameters
    estimates: pd.DataFrame  # mean, count, low and high; NaN where there is none
    samples: pd.Series  # the trials' values; for a threshold, each cell's `Search`
    is_threshold: bool = False


@dataclass(frozen=True)
class Study:
    table: Table
    rules: Sequence[Rule] = ()
    solve: Solve | None = None

    @cached_property
    def searches(self) -> list[Search]:
        return list(searches(self.table, self.solve)) if self.solve else []

    def is_threshold(self, name: str) -> bool:
        return self.solve is not None and name == self.solve.parameter

    def quantity(self, name: str, where: Mapping[str, Sequence[Any]]) -> Quantity:
        """In the cells that `where` keeps. The solved parameter stands for its thresholds."""
        table = self.table
        if self.is_threshold(name):
            samples = pd.Series({search.cells[0]: search for search in self.searches})
            cells = _kept(table.cells.loc[samples.index].drop(columns=name), where)
            samples = samples[cells.index]
            rows = [(s.estimate, s.trials.sum(), *s.limits()) for s in samples]
            found = pd.DataFrame(rows, samples.index, ["mean", "count", "low", "high"])
            return Quantity(name, cells, found, samples, is_threshold=True)
        if name not in table.measures:
            if table.measured.empty:
                raise SweepError("no trial of this sweep has run to its end")
            known = [*table.measures, *([self.solve.parameter] if self.solve else [])]
            raise SweepError(unknown("measure", name, known))
        cells = _kept(table.cells, where)
        samples = table.measured[name].astype(float).set_axis(table.cell[table.measured.index])
        found = means_with_limits(samples, samples.index, are_flags=is_flag(samples))
        found = found.reindex(cells.index)
        samples = samples[samples.index.isin(cells.index)].dropna()
        if samples.empty:
            raise SweepError(f"no trial in these cells has measured {name!r}")
        return Quantity(name, cells, found, samples)

    def bounds_on(self, name: str) -> dict[Any, str]:
        """The bounds to draw beside a measure, as columns or numbers, with their labels."""
        own = [rule.bound for rule in self.rules if rule.value == name]
        if not self.rules and "bound" in self.table.measures and name in self.table.measures:
            own = ["bound"] * (name != "bound")
        found = {bound: bound if isinstance(bound, str) else f"bound, {bound:g}" for bound in own}
        if self.solve and name == self.solve.measure:
            found[self.solve.target] = f"target, {self.solve.target:g}"
        return found


def _kept(cells: pd.DataFrame, where: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    check_parameters(where, cells)
    keep = np.ones(len(cells), dtype=bool)
    for name, wanted in where.items():
        known = cells[name].unique().tolist()
        keep &= cells[name].isin(matching(name, wanted, known)).to_numpy()
    if not keep.any():
        raise SweepError(f"no cell has these values of {' and '.join(where)} together")
    return cells[keep]


def unsolved(quantity: Quantity) -> str:
    """What to say of the cells that have no threshold, if there are any."""
    statuses = [search.status for search in quantity.samples] if quantity.is_threshold else []
    counts = {s: statuses.count(s) for s in dict.fromkeys(statuses) if s != SOLVED}
    return "; ".join(f"{n} of {len(statuses)} cells: {status}" for status, n in counts.items())


def separating(cells: pd.DataFrame, x: str, named: Sequence[str]) -> tuple[list[str], list[str]]:
    """What else must tell series along `x` apart, so that none joins or pools unlike cells.

    Returns those parameters, fewest values first, and the ones that move in step with `x`.
    """

    def distinct(*names: str) -> int:
        return len(cells.drop_duplicates(list(names))) if names else 1

    further: list[str] = []
    tied: list[str] = []
    for name in sorted((name for name in cells if name not in (x, *named)), key=distinct):
        keys = (*named, *further)
        if (count := distinct(*keys, name)) > distinct(*keys):
            is_tied = x in cells and count == distinct(*keys, x) == distinct(*keys, x, name)
            (tied if is_tied else further).append(name)
    return further, tied


def groups_of(cells: pd.DataFrame, names: Sequence[str]) -> list[tuple[tuple[Any, ...], Any]]:
    """Each combination of these parameters' values with its cells, in the grid's order."""
    return list(cells.groupby(list(names), sort=False, dropna=False)) if names else [((), cells)]
