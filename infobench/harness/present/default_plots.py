"""The plots that any sweep gets: each measure against each swept parameter.

The other swept parameters become series and facets. Where there are too many, some are left out
and the title says so; they are never pooled.
"""

import textwrap
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from infobench.harness.judge.intervals import is_flag
from infobench.harness.judge.study import Study, separating
from infobench.harness.plots import MARKERS, MOST_POSITIONS, Curve
from infobench.harness.present.facets import Drawing, facets

MOST_MEASURES = 30
MOST_SERIES = len(MARKERS)
_MOST_FACETS, _MOST_PANELS = 6, 60  # for one parameter, and in all: a panel takes 0.1 s
_TITLE_WIDTH = 52


def default_plots(study: Study) -> Iterator[tuple[Drawing, list[list[Curve]]]]:
    """Each figure, with a row of facets for each parameter. Bounds go beside what they bound."""
    table, trials = study.table, study.table.measured
    counts = table.cells.nunique()
    swept = [str(name) for name in counts.index[counts > 1]]
    bounds = {rule.bound for rule in study.rules if rule.value in trials} or {"bound"}
    measures = [m for m in table.measures if m not in bounds and trials[m].notna().any()]
    figures = dict.fromkeys(measures[:MOST_MEASURES], swept)
    if study.solve:  # no two searches need share a probe, so measures go against it alone
        name = study.solve.parameter
        figures = {name: [x for x in swept if x != name]} | {m: [name] for m in figures}
    rows = max(sum(map(len, figures.values())), 1)
    most_facets = int(np.clip(_MOST_PANELS // rows, 1, _MOST_FACETS))
    for name, wanted in figures.items():
        drawing = Drawing.of(study, study.quantity(name, {}))
        along = [x for x in wanted if drawing.points[x].notna().any()]
        if along := along or ([] if drawing.quantity.is_threshold else ["trial"]):
            # With several grids, a parameter may never change while the others stay as they are.
            along = [x for x in along if _steps(drawing.cells_along(x), x)] or along[:1]
            yield drawing, [_row(drawing, x, most_facets) for x in along]


def _steps(cells: pd.DataFrame, x: str) -> int:
    """How many line segments the series along `x` have."""
    further = separating(cells, x, [])[0]
    return len(cells) - (len(cells.drop_duplicates(further)) if further else 1)


def _row(drawing: Drawing, x: str, most_facets: int) -> list[Curve]:
    cells, notes = drawing.cells_along(x), [drawing.unseen(x)]
    further, tied = separating(cells, x, [])
    # Series are easier to compare than facets, so they get as many values as they can show.
    fitting = [name for name in further if cells[name].nunique(dropna=False) <= MOST_SERIES]
    by, where = fitting[-1:] or further[:1], {}
    if by and not fitting:
        values = cells[by[0]].unique().tolist()
        where = {by[0]: _some(values, MOST_SERIES)}
        cells = cells[cells[by[0]].isin(where[by[0]])]
        notes.append(f"{MOST_SERIES} of {len(values)} values of {by[0]}")
    y, names = drawing.points[drawing.quantity.name], [name for name in further if name not in by]
    logx = _spans(cells[x], 8) and not _is_evenly_spaced(cells[x])
    spread = "ci" if is_flag(y) else "deciles"
    logy = spread != "ci" and _suits_a_log_scale(drawing, y, logx)
    curve = drawing.curve(x, tied, by=by, where=where, spread=spread, logx=logx, logy=logy)
    if curve.pools(drawing.points):
        notes.append(f"{x} is pooled into {MOST_POSITIONS} steps")
    panels = facets(curve, cells, names)
    if len(panels) > most_facets:
        notes.append(f"{most_facets} of {len(panels)} facets")
        facet = cells.groupby(names, sort=False, dropna=False).ngroup()
        lengths = cells.duplicated(further).groupby(facet).sum().to_numpy()
        least = np.sort(lengths)[-most_facets]
        longer, equal = np.flatnonzero(lengths > least), np.flatnonzero(lengths == least)
        chosen = [*longer, *_some(equal.tolist(), most_facets - len(longer))]
        panels = [panels[index] for index in sorted(chosen)]
    titles = [[panel.title] for panel in panels]
    titles[0].insert(0, "; ".join(filter(None, notes)))
    return [
        replace(
            panel,
            title="\n".join(part for line in own for part in textwrap.wrap(line, _TITLE_WIDTH)),
        )
        for panel, own in zip(panels, titles, strict=True)
    ]


def _some[Item](items: list[Item], count: int) -> list[Item]:
    """Evenly spread, with the first and the last."""
    return [items[round(place)] for place in np.linspace(0, len(items) - 1, count)]


def _suits_a_log_scale(drawing: Drawing, values: pd.Series, logx: bool) -> bool:
    """Cells decide, and not the odd trial near 0. Beside a logarithmic x, a power law is likely."""
    return values.min() > 0 and _spans(drawing.quantity.estimates["mean"], 4 if logx else 30)


def _spans(values: pd.Series, factor: float) -> bool:
    if values.dtype.kind not in "iuf":
        return False
    finite = values[np.isfinite(values)]
    return bool(0 < finite.min() <= finite.max() / factor)


def _is_evenly_spaced(values: pd.Series) -> bool:
    steps = np.diff(np.sort(values.dropna().unique()))
    return len(steps) > 1 and steps.max() < 2.01 * steps.min()
