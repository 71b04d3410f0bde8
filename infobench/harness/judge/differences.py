"""How two sweeps differ in the cells that they share, with intervals that hold all at once."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from infobench.harness.errors import SweepError
from infobench.harness.judge.intervals import (
    CONFIDENCE,
    clopper_pearson,
    is_count,
    is_flag,
    skew_of_means,
    skewed_margins,
    unit_of,
)
from infobench.harness.judge.study import Study, unsolved, warn
from infobench.harness.judge.thresholds import Search
from infobench.harness.table import Table, beside

HIGHER, LOWER, NOT_SHOWN = "higher", "lower", "no difference shown"
_ROUNDING = 1e-12  # of a value, as when a sum is taken in another order

type Defaults = Sequence[Mapping[str, Any]]  # for each side: what a cell has, of what it leaves out


def difference_table(
    before: Study, after: Study, defaults: Defaults, same_seed: bool
) -> pd.DataFrame:
    """A row for each shared cell and measure, after those for any thresholds."""
    parts: list[_Measures | _Thresholds] = []
    if before.solve and after.solve and before.solve.parameter == after.solve.parameter:
        parts.append(_Thresholds(before, after, defaults))
    parts.append(_Measures(before.table, after.table, defaults, same_seed))
    if not (parts := [part for part in parts if part.count]):
        raise SweepError(_why_nothing(before.table, after.table))
    # Bonferroni's, for each end of each interval. The few thresholds do not pay for their probes.
    level = (1 - CONFIDENCE) / 2 / len(parts)
    rows = pd.concat([part.rows(level / part.count) for part in parts])
    figures = ["measure", "before", "after", "difference", "low", "high", "verdict", "pairs"]
    rows = rows[[*(name for name in rows if name not in figures), *figures]]
    _say_what_is_not_compared(before, after, parts[0].alone, rows)
    return rows.reset_index(drop=True)


def _say_what_is_not_compared(
    before: Study, after: Study, alone: list[int], rows: pd.DataFrame
) -> None:
    if before.solve and after.solve and before.solve.aim != after.solve.aim:
        warn("The searches differ: for %s, and then for %s.", before.solve.aim, after.solve.aim)
    if any(alone):
        warn("Left out, with no partner: %d cells of the first sweep, %d of the second.", *alone)
    if count := (rows["low"].isna() & rows["high"].isna()).sum():
        warn(
            "%d of %d rows have no interval, and so can show no difference. It takes two trials "
            "on each side, and finite values.",
            count,
            len(rows),
        )


class _Measures:
    def __init__(self, before: Table, after: Table, defaults: Defaults, same_seed: bool) -> None:
        self._cells, places, self.alone = _shared(before.cells, after.cells, defaults)
        self._same_seed, self._trials = same_seed, {}
        for name in before.measures:
            if name in after.measures:
                sides = [
                    _values(t, name, own) for t, own in zip((before, after), places, strict=True)
                ]
                both = pd.concat(sides, axis=1, keys=["before", "after"])
                self._trials[name] = both[both.notna().groupby("cell").transform("any").all(axis=1)]
        self.count = sum(own.index.unique("cell").size for own in self._trials.values())

    def rows(self, level: float) -> pd.DataFrame:
        found = pd.concat(
            self._compared(own, level).assign(measure=name)
            for name, own in self._trials.items()
            if len(own)
        ).sort_index(kind="stable")
        return _judged(self._cells.loc[found.index], found)

    def _compared(self, trials: pd.DataFrame, level: float) -> pd.DataFrame:
        """Cells with two pairs of trials or more go by those alone."""
        is_pair = trials.notna().all(axis=1) & self._same_seed
        in_paired_cell = is_pair.groupby("cell").transform("sum") > 1
        kept = trials[is_pair | ~in_paired_cell]
        cells = kept.groupby("cell")
        means, counts = cells.mean(), cells.count()
        paired = in_paired_cell.groupby("cell").first()
        steps = _change(kept)
        difference = steps.groupby("cell").mean().where(paired, _change(means))
        if is_flag(trials.stack()):
            # In pairs, the trials that rose are set against those that fell.
            moves = pd.DataFrame({"before": steps < 0, "after": steps > 0}).groupby("cell").mean()
            below, above = _rate_margins(moves.where(paired, means, axis=0), counts, paired, level)
        else:
            below, above = _mean_margins(kept, paired, level)
        return means.assign(
            difference=difference,
            low=difference - below,
            high=difference + above,
            pairs=counts["before"] * paired,
        )


def _change(sides: pd.DataFrame) -> pd.Series:
    is_same = np.isclose(sides["after"], sides["before"], rtol=_ROUNDING, atol=0)
    return (sides["after"] - sides["before"]).mask(is_same, 0.0)


def _mean_margins(
    trials: pd.DataFrame, paired: pd.Series, level: float
) -> tuple[pd.Series, pd.Series]:
    """Student's on pairs, or else Welch's; either is widened towards a skew."""
    unit = unit_of(trials.abs().max(axis=1).groupby("cell").max())
    columns = trials.assign(step=_change(trials))
    scaled = columns.div(unit, axis=0, level="cell").groupby("cell")
    errors, skews, counts = scaled.sem(), skew_of_means(scaled), scaled.count()
    if is_count(trials.stack(), errors):
        errors = np.maximum(errors, (1 / counts).div(unit, axis=0))
    sides = list(trials)
    apart = np.hypot(errors["before"], errors["after"])
    shares = (errors[sides].div(apart, axis=0) ** 2).fillna(0.5)
    freedom = 1 / (shares**2 / (counts[sides] - 1)).sum(axis=1)
    weighted = skews[sides] * shares**1.5
    return skewed_margins(
        unit * errors["step"].where(paired, apart),
        skews["step"].where(paired, weighted["after"] - weighted["before"]),
        (counts["step"] - 1).where(paired, freedom),
        level,
    )


def _rate_margins(
    rates: pd.DataFrame, counts: pd.DataFrame, exclusive: pd.Series, level: float
) -> tuple[pd.Series, pd.Series]:
    """From each rate's exact limits. Rates of events that exclude each other are correlated."""
    low, high = clopper_pearson((rates * counts).round(), counts, level)
    down, up = rates - low, high - rates
    correlation = np.sqrt((rates / (1 - rates)).prod(axis=1).fillna(0).clip(upper=1)) * exclusive
    below, above = (
        np.sqrt(a**2 + b**2 + 2 * correlation * a * b)
        for a, b in ((down["after"], up["before"]), (up["after"], down["before"]))
    )
    return below, above


class _Thresholds:
    def __init__(self, before: Study, after: Study, defaults: Defaults) -> None:
        assert before.solve
        self._name = before.solve.parameter
        first, second = (study.quantity(self._name, {}) for study in (before, after))
        for side, quantity in (("first", first), ("second", second)):
            if missing := unsolved(quantity):
                warn("The %s sweep has no threshold in %s.", side, missing)
        self._cells, places, self.alone = _shared(first.cells, second.cells, defaults)
        self._pairs = list(zip(first.samples[places[0]], second.samples[places[1]], strict=True))
        self.count = len(self._pairs)

    def rows(self, level: float) -> pd.DataFrame:
        rows = [threshold_difference(*pair, level) for pair in self._pairs]
        found = pd.DataFrame(rows, columns=["before", "after", "difference", "low", "high"])
        cells = self._cells.assign(**{self._name: None})
        return _judged(cells, found.assign(measure=self._name, pairs=0))


def threshold_difference(before: Search, after: Search, level: float) -> tuple[float, ...]:
    """Both estimates, their difference and its limits: each side's margins, added in squares."""
    a, b = before.estimate, after.estimate
    (a_low, a_high), (b_low, b_high) = (own.limits(1 - 2 * level) for own in (before, after))
    if np.isnan(step := b - a):  # one lies outside its range, say
        return a, b, step, b_low - a_high, b_high - a_low
    below, above = np.hypot(b - b_low, a_high - a), np.hypot(b_high - b, a - a_low)
    return a, b, step, step - below, step + above


def _judged(cells: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    verdict = np.select([found["low"] > 0, found["high"] < 0], [HIGHER, LOWER], NOT_SHOWN)
    return beside(
        cells.reset_index(drop=True), found.assign(verdict=verdict).reset_index(drop=True)
    )


def _shared(
    before: pd.DataFrame, after: pd.DataFrame, defaults: Defaults
) -> tuple[pd.DataFrame, list[np.ndarray], list[int]]:
    """The cells that agree in every parameter known for both.

    With them come, for each side, their places and the number of other cells.
    """
    sides, names = [], [*before, *after]
    for side, cells in enumerate((before, after)):
        known = {**defaults[1 - side], **defaults[side]}
        known = {name: known[name] for name in names if name in known}
        cells = cells.reindex(columns=list(dict.fromkeys([*cells, *known])))
        cells = cells.astype(object).fillna(known)
        sides.append(cells.reset_index(names=[(side,)]))  # a label that no parameter has
    common = [name for name in sides[0] if name in sides[1]]
    shared = sides[0].merge(sides[1], on=common) if common else sides[0].merge(sides[1], "cross")
    places = [shared.pop((side,)).to_numpy(dtype=int) for side in range(2)]
    alone = [len(cells) - len(set(own)) for cells, own in zip(sides, places, strict=True)]
    return shared.infer_objects(), places, alone


def _values(table: Table, name: str, places: np.ndarray) -> pd.Series:
    """By shared cell and trial."""
    trials = table.measured
    own = pd.DataFrame(
        {
            "place": table.cell[trials.index],
            "trial": trials["trial"],
            "value": trials[name].astype(float),
        }
    )
    shared = pd.DataFrame({"place": places, "cell": np.arange(len(places))})
    return shared.merge(own.dropna()).set_index(["cell", "trial"])["value"]


def _why_nothing(before: Table, after: Table) -> str:
    if not {*before.measures} & {*after.measures}:
        first, second = (", ".join(table.measures) or "none" for table in (before, after))
        return f"the sweeps share no measure: the first has {first}, and the second {second}"
    for name in before.cells.columns.intersection(after.cells.columns):
        if not before.cells[name].isin(after.cells[name]).any():
            return f"the sweeps share no cell: they have no value of {name!r} in common"
    return "the sweeps share no cell in which both have measured the same thing"
