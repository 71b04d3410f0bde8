"""A quantity against one parameter, as panels in which no series pools unlike cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from infobench.harness.judge.study import Quantity, Study, groups_of, unsolved
from infobench.harness.labels import captions
from infobench.harness.plots import Curve

_LIMITS = ("lower limit of the interval", "upper limit of the interval")


@dataclass(frozen=True)
class Drawing:
    """`points` has a row for each trial, or for each threshold."""

    study: Study
    quantity: Quantity
    points: pd.DataFrame

    @classmethod
    def of(cls, study: Study, quantity: Quantity) -> Drawing:
        if study.solve and quantity.is_threshold:
            found = quantity.estimates.dropna(subset="mean")
            limits = found[["low", "high"]].clip(*study.solve.range).set_axis(_LIMITS, axis=1)
            points = quantity.cells.loc[found.index].join(limits)
            return cls(study, quantity, points.assign(**{quantity.name: found["mean"]}))
        table = study.table
        cell = table.cell[table.measured.index]
        # A parameter that a grid leaves out may be returned, and so differ among a cell's trials.
        unset = {n: own.to_numpy()[cell] for n, own in table.cells.items() if own.hasnans}
        points = table.measured.assign(**unset)[np.isin(cell, quantity.cells.index)]
        return cls(study, quantity, points[points[quantity.name].notna()])

    def with_intervals(self) -> Drawing:
        """Each trial has its cell's interval, as in a table. Fewer cells may suggest another."""
        limits = self.quantity.estimates[["low", "high"]]
        if self.quantity.is_threshold or limits.isna().all(axis=None):
            return self
        own = limits.loc[self.study.table.cell[self.points.index]].set_axis(self.points.index)
        return replace(self, points=self.points.join(own.set_axis(_LIMITS, axis=1)))

    def cells_along(self, x: str) -> pd.DataFrame:
        """The parameters of the cells that have something to show."""
        points = self.points[self.points[x].notna()]
        return points[list(dict.fromkeys([*self.quantity.cells, x]))].drop_duplicates()

    def curve(self, x: str, tied: Sequence[str], **options: Any) -> Curve:
        label = f"{x} (and with it {', '.join(tied)})" if tied else ""
        options["xlabel"] = options.get("xlabel") or label
        if _LIMITS[0] in self.points:
            options["limits"] = _LIMITS
        if self.quantity.is_threshold:
            options["ylabel"] = options.get("ylabel") or f"smallest {self.quantity.name}"
        return Curve(
            x, self.quantity.name, bounds=self.study.bounds_on(self.quantity.name), **options
        )

    def unseen(self, x: str) -> str:
        """What to say of the values that no axis can show."""
        shown = self.points[[x, self.quantity.name]].select_dtypes("floating")
        count = np.isinf(shown).any(axis=1).sum()
        return (
            f"{count} of {len(shown)} trials lie at infinity" if count else unsolved(self.quantity)
        )


def facets(curve: Curve, cells: pd.DataFrame, names: Sequence[str]) -> list[Curve]:
    """A panel for each combination of these parameters' values."""
    combinations = [values for values, _ in groups_of(cells, names)]
    return [
        replace(curve, facet=dict(zip(names, values, strict=True)), title=title)
        for values, title in zip(combinations, captions(names, combinations), strict=True)
    ]
