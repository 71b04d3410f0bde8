"""How two sweeps differ in the cells that they share, with intervals that hold all at once."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from infobench.harness.errors import SweepError
from infobench.harness.judge.intervals import CONFIDENCE, clopper_pearson, is_flag, mean_margin
from infobench.harness.judge.study import Study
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
    if not (count := sum(part.count for part in parts)):
        raise SweepError(_why_nothing(before.table, after.table))
    level = (1 - CONFIDENCE) / 2 / count  # Bonferroni's, for each end of each interval
    rows = pd.concat([part.rows(level) for part in parts if part.count])
    figures = ["measure", "before", "after", "difference", "low", "high", "verdict", "pairs"]
    rows = rows[[*(name for name in rows if name not in figures), *figures]]
    return rows.reset_index(drop=True)


class _Measures:
    def __init__(self, before: Table, after: Table, defaults: Defaults, same_seed: bool) -> None:
        self._cells, places = _shared(before.cells, after.cells, defaults)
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
        means, counts, variances = cells.mean(), cells.count(), cells.var()
        paired = in_paired_cell.groupby("cell").first()
        steps = _change(kept)
        difference = steps.groupby("cell").mean().where(paired, _change(means))
        values = trials.stack().dropna()
        if is_flag(values):
            # In pairs, the trials that rose are set against those that fell.
            moves = pd.DataFrame({"before": steps < 0, "after": steps > 0}).groupby("cell").mean()
            below, above = _rate_margins(moves.where(paired, means, axis=0), counts, paired, level)
        else:
            # Random whole numbers often tie by chance, which must not pass for certainty.
            is_count = (values == values.round()).all() and (variances > 0).any(axis=None)
            least = is_count / counts
            spread = np.maximum(steps.groupby("cell").var(), least["before"])
            errors = np.maximum(variances, least) / counts
            shares = errors.div(errors.sum(axis=1), axis=0).fillna(0.5)
            freedom = 1 / (shares**2 / (counts - 1)).sum(axis=1)  # Welch's
            apart = np.sqrt(errors.sum(axis=1, skipna=False) * (freedom + 1))
            size = counts["before"].where(paired, freedom + 1)
            below = above = mean_margin(np.sqrt(spread).where(paired, apart), size, level)
        return means.assign(
            difference=difference,
            low=difference - below,
            high=difference + above,
            pairs=counts["before"] * paired,
        )


def _change(sides: pd.DataFrame) -> pd.Series:
    is_same = np.isclose(sides["after"], sides["before"], rtol=_ROUNDING, atol=0)
    return (sides["after"] - sides["before"]).mask(is_same, 0.0)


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
        self._cells, places = _shared(first.cells, second.cells, defaults)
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
) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """The cells that agree in every parameter known for both, and their places on each side."""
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
    return shared.infer_objects(), places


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
