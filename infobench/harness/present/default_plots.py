"""The plots that any sweep gets: each measure against each swept parameter."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from infobench.harness.judge.rules import FailureRate, Rule
from infobench.harness.plots import MARKERS, Curve
from infobench.harness.table import Table

MOST_MEASURES = 30


def default_plots(table: Table, rules: Sequence[Rule]) -> dict[str, list[Curve]]:
    """The panels of each measure's figure. Bounds are drawn beside what they bound."""
    trials = table.measured
    counts = table.cells.nunique()
    swept = [str(name) for name in counts.index[counts > 1]]
    bounds = {rule.bound for rule in rules if rule.value in trials} or {"bound"}
    measures = [m for m in table.measures if m not in bounds and trials[m].notna().any()]
    figures = {}
    for measure in measures[:MOST_MEASURES]:
        own = [rule for rule in rules if rule.value == measure]
        labels: dict[Any, str] = {rule.bound: _label(rule.bound) for rule in own}
        if not rules and "bound" in table.measures:
            labels = {"bound": "bound"}
        is_rate = any(isinstance(rule, FailureRate) for rule in own)
        figures[measure] = [
            Curve(
                x,
                measure,
                by=[name for name in swept if name != x and counts[name] <= len(MARKERS)][:1],
                bounds=labels,
                spread="rate" if is_rate else "mean" if _is_flag(trials[measure]) else "deciles",
                title=_off_the_axes(trials[[x, measure]]),
                logx=_spans(trials[x], 10) and not _is_evenly_spaced(trials[x]),
                logy=_spans(trials[measure], 100),
            )
            for x in swept or ["trial"]
        ]
    return figures


def _label(bound: str | float) -> str:
    return bound if isinstance(bound, str) else f"bound, {bound:g}"


def _is_flag(values: pd.Series) -> bool:
    return bool(values.dropna().isin([0, 1]).all())


def _spans(values: pd.Series, factor: float) -> bool:
    if values.dtype.kind not in "iuf":
        return False
    finite = values[np.isfinite(values)]
    return 0 < finite.min() <= finite.max() / factor


def _off_the_axes(points: pd.DataFrame) -> str:
    count = np.isinf(points.select_dtypes("floating")).any(axis=1).sum()
    return f"{count} of {len(points)} trials lie at infinity" if count else ""


def _is_evenly_spaced(values: pd.Series) -> bool:
    steps = np.diff(np.sort(values.dropna().unique()))
    return len(steps) > 1 and steps.max() < 2.01 * steps.min()
