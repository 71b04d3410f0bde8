"""One chosen figure, at the size at which a paper prints it."""

import io
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from infobench.harness.define.plot_table import Plot
from infobench.harness.errors import SweepError
from infobench.harness.judge.study import Study, groups_of, separating, warn
from infobench.harness.labels import check_parameters
from infobench.harness.plots import Curve
from infobench.harness.present.default_plots import MOST_SERIES
from infobench.harness.present.facets import Drawing, facets
from infobench.harness.present.figures import STYLE

_MOST = {"series": 24, "facets": 36}
_NARROWEST_FACET, _CHARACTER = 1.5, 0.062  # inches
_PAPER: Any = STYLE | {
    **dict.fromkeys(("font.size", "axes.titlesize", "figure.labelsize"), 8),
    **dict.fromkeys(("legend.fontsize", "legend.title_fontsize"), 7),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize"), 7),
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    "axes.linewidth": 0.6,
    "grid.linewidth": 0.5,
    "savefig.dpi": 300,
    "savefig.bbox": "standard",
}


class PaperFigure(Figure):
    """Matplotlib reads some of a style only when it saves, such as whether text stays text."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with matplotlib.rc_context(_PAPER), np.errstate(invalid="ignore"):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=150)
        return buffer.getvalue()


def paper_figure(study: Study, plot: Plot, axes: Axes | Sequence[Axes] | None = None) -> Figure:
    """A new figure; or that of the given axes, one for each facet, whose style is left alone."""
    panels, points = _panels(study, plot)
    if axes is None:
        with matplotlib.rc_context(_PAPER), np.errstate(invalid="ignore"):
            return _laid_out(panels, points, plot.width)
    places = np.ravel(np.array(axes, dtype=object))
    if len(places) != len(panels):
        raise SweepError(
            f"the plot has {len(panels)} facets, and got {len(places)} axes; "
            "give one for each, or keep fewer cells with 'where'"
        )
    with matplotlib.rc_context({"text.parse_math": False}), np.errstate(invalid="ignore"):
        for panel, own in zip(panels, places, strict=True):
            panel(own, points)
            if below := own.get_legend():
                own.legend(title=below.get_title().get_text() or None)
    return places[0].get_figure(root=True)


def _panels(study: Study, plot: Plot) -> tuple[list[Curve], pd.DataFrame]:
    drawing = Drawing.of(study, study.quantity(plot.y, plot.where))
    check_parameters([plot.x, *plot.by, *plot.facet], drawing.quantity.cells)
    if drawing.quantity.is_threshold and plot.band != "ci":
        raise SweepError(f"a threshold has an interval, and no {plot.band}; use the band 'ci'")
    cells = drawing.cells_along(plot.x)
    if cells.empty:
        cause = drawing.unseen(plot.x) or f"no cell has both {plot.x} and {plot.y}"
        raise SweepError(f"there is nothing to draw; {cause}")
    by, facet = list(plot.by), list(plot.facet)
    further, tied = separating(cells, plot.x, [*by, *facet])
    for name in reversed(further):
        is_series = not by or (plot.facet and len(groups_of(cells, [*by, name])) <= MOST_SERIES)
        (by if is_series else facet).append(name)
    for what, names in (("series", by), ("facets", facet)):
        if (count := len(groups_of(cells, names))) > _MOST[what]:
            raise SweepError(
                f"{' and '.join(names)} would make {count} {what}, and a figure shows "
                f"{_MOST[what]} at most; keep fewer cells with 'where'"
            )
    _say_what_is_unseen(drawing, plot)
    if plot.band == "ci":
        drawing = drawing.with_intervals()
    options = {key: getattr(plot, key) for key in ("logx", "logy", "xlabel", "ylabel")}
    curve = drawing.curve(plot.x, tied, by=by, spread=plot.band, pool=False, **options)
    return facets(curve, cells, facet), drawing.points


def _say_what_is_unseen(drawing: Drawing, plot: Plot) -> None:
    if unseen := drawing.unseen(plot.x):
        warn("Not drawn: %s.", unseen)
    if plot.band == "ci" and (count := _infinite_means(drawing)):
        warn("That leaves %d cells without a finite mean; the band 'deciles' has medians.", count)
    x = drawing.quantity.cells[plot.x].dropna()
    if plot.logx and drawing.points[plot.x].dtype.kind not in "iuf":
        raise SweepError(f"{plot.x!r} is no number, so it has no logarithmic scale")
    for is_log, name, values in (
        (plot.logx, plot.x, x),
        (plot.logy, plot.y, drawing.quantity.estimates["mean"]),
    ):
        if is_log and (count := (values <= 0).sum()):
            warn(
                "%s is not positive in %d cells, which a logarithmic axis cannot show.", name, count
            )


def _infinite_means(drawing: Drawing) -> int:
    found = drawing.quantity.estimates
    is_infinite = (found["count"] > 0) & ~np.isfinite(found["mean"])
    return 0 if drawing.quantity.is_threshold else int(is_infinite.sum())


def _laid_out(panels: list[Curve], points: pd.DataFrame, width: float) -> Figure:
    rows = -(-len(panels) // max(int(width / _NARROWEST_FACET), 1))
    columns = -(-len(panels) // rows)
    figure = PaperFigure(figsize=(width, width), layout="constrained")
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    entries: dict[str, Any] = {}
    band = None
    for panel, axes in zip(panels, grid, strict=False):
        panel(axes, points)
        axes.set_title(textwrap.fill(panel.title, int((width - 0.5) / columns / _CHARACTER)))
        if own := axes.get_legend():
            band = band or own.get_title().get_text()
            own.remove()
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    for index in range(len(panels), len(grid)):
        grid[index].remove()
        grid[index - columns].tick_params(labelbottom=True)
    for index, axes in enumerate(grid[: len(panels)]):
        axes.xaxis.label.set_visible(index + columns >= len(panels))
        axes.yaxis.label.set_visible(index % columns == 0)
    # Bounds come last, whichever facet first has a series.
    labels = sorted(entries, key=lambda label: label in panels[0].bounds.values())
    across = int(np.clip(width // (0.4 + _CHARACTER * max(map(len, labels))), 1, len(labels)))
    lines = -(-len(labels) // across)
    figure.legend(
        [entries[label] for label in labels],
        [textwrap.fill(label, int((width - 0.5) / _CHARACTER)) for label in labels],
        title=band or None,
        loc="outside lower center",
        ncols=-(-len(labels) // lines),
    )
    panel_height = min(0.62 * width / columns, 2.6) + 0.3 * (len(panels) > 1)
    figure.set_figheight(rows * panel_height + 0.45 + 0.15 * (lines + bool(band)))
    return figure
