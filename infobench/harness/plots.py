"""The panels that figures are made of: a measurement with its spread, against its bounds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import cycle
from typing import Any, Literal

import numpy as np
lazy import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from infobench.harness.judge.intervals import (
    clopper_pearson,
    is_flag,
    mean_margin,
    means_with_limits,
)
from infobench.harness.judge.rules import HOLD_LEVEL
from infobench.harness.labels import captions, texts_of

type Panel = Callable[[Axes, pd.DataFrame], None]


# Okabe and Ito's colours. Markers differ too, so that series stay apart in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
_DASHES = ("--", ":", "-.")
_MOST_MARKERS = 40
MOST_POSITIONS = 200
_ROUND_STEPS = (1, 2, 5, 10)  # between ticks

_SPREADS = {
    "range": "median and range",
    "deciles": "median and 10th to 90th percentile",
    "mean": "mean and 90% interval",
    "ci": "mean and 95% interval",
    "rate": "rate and 90% interval",
    "max": "largest, down to the median",
    "min": "smallest, up to the median",
}


@dataclass(frozen=True)
class _Panel:
    x: str
    y: str
    _: KW_ONLY
    by: str | Sequence[str] = ()
    where: Mapping[str, Any] = field(default_factory=dict)
    facet: Mapping[str, Any] = field(default_factory=dict)
    bounds: Mapping[Any, str] = field(default_factory=dict)
    xlabel: str = ""
    ylabel: str = ""
    title: str = ""
    logx: bool = False
    logy: bool = False

    def _select(self, trials: pd.DataFrame) -> pd.DataFrame:
        if self.x not in trials or self.y not in trials:
            return trials.iloc[:0].reindex(columns=[self.x, self.y])
        trials = _kept(trials, self.where)
        return trials[trials[self.x].notna() & trials[self.y].notna()]

    def _series(self, trials: pd.DataFrame) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
        """Each series' label, colour and marker, and its trials."""
        names = [self.by] if isinstance(self.by, str) else list(self.by)
        names = [name for name in names if name in trials]
        groups = [*trials.groupby(names, sort=False, dropna=False)] if names else [((), trials)]
        labels = captions(names, [values for values, _ in groups])
        for (_, rows), label, colour, marker in zip(groups, labels, cycle(COLOURS), cycle(MARKERS)):
            if len(rows := _kept(rows, self.facet)):
                yield {"label": label or "measured", "color": colour, "marker": marker}, rows

    def _draw_bounds(
        self,
        axes: Axes,
        series: list[tuple[dict[str, Any], pd.DataFrame]],
        place: Callable[[Any], Any],
        average: str = "median",
        offsets: Sequence[float] = (),
    ) -> None:
        for (bound, label), dashes in zip(self.bounds.items(), cycle(_DASHES)):
            style: dict[str, Any] = {"linestyle": dashes, "linewidth": 1.1, "zorder": 1.5}
            if not isinstance(bound, str):
                axes.axhline(bound, color="black", label=label, **style)
                continue
            lines = [
                (index, rows[bound].groupby(place(rows[self.x])).agg(average).dropna())
                for index, (_, rows) in enumerate(series)
                if bound in rows and rows[bound].notna().any()
            ]
            if not lines:
                continue
            shared = all(_same_line(line, lines[0][1]) for _, line in lines)
            for index, line in lines[:1] if shared else lines:
                look = {**style, "color": "black" if shared else series[index][0]["color"]}
                if offsets:  # positions that stand for texts are not joined up
                    x = line.index.to_numpy(dtype=float) + (0 if shared else offsets[index])
                    half = 0.4 if shared else 0.4 / len(series)
                    axes.hlines(line, x - half, x + half, **look)
                else:
                    axes.plot(line.index, line, marker="_" if len(line) == 1 else "", ms=16, **look)
            axes.plot([], [], color="black", label=label, **style)

    def _finish(self, axes: Axes, legend_title: str | None) -> None:
        axes.set(xlabel=self.xlabel or self.x, ylabel=self.ylabel or self.y, title=self.title)
        if not axes.has_data():
            axes.text(0.5, 0.5, "not measured in this sweep", ha="center", transform=axes.transAxes)
            return
        for wanted, axis in ((self.logx, "x"), (self.logy, "y")):
            if wanted:
                log_scale(axes, axis)
        legend(axes, legend_title)


@dataclass(frozen=True)
class Curve(_Panel):
    """A panel of the measure `y` against `x`, with its spread over the trials at each `x`.

    Parameters
    ----------
    x, y : str
        Columns of the table of trials. An `x` of text gives one position to each value.
    by : str or sequence of str
        The columns that tell the series apart.
    where : dict
        Keeps the trials whose column has this value, or one of this list.
    facet : dict
        Likewise, but series keep the colours that they have in the other facets.
    bounds : dict
        From a column or a number to its label. Each is drawn as a broken line.
    spread : {"range", "deciles", "mean", "rate", "ci", "max", "min"}
        The median within the range or the outer deciles; the mean or the rate of 1s within its
        90% interval; either within its 95% interval; or the extreme, with a band to the median.
    limits : (str, str), optional
        In place of a spread: the columns that hold the ends of each value's own interval.
    pool : bool
        Whether over 200 values of `x` are pooled with their neighbours; true by default.
    xlabel, ylabel, title : str
    logx, logy : bool

    Examples
    --------
    >>> from infobench.harness import Curve
    >>> panel = Curve("k", "failed", by="kind", spread="rate", bounds={"bound": "tail bound"})
    """

    _: KW_ONLY
    spread: Literal["range", "deciles", "mean", "rate", "ci", "max", "min"] = "range"
    limits: Sequence[str] = ()
    pool: bool = True

    def __call__(self, axes: Axes, trials: pd.DataFrame) -> None:
        trials = self._select(trials)
        named = trials[self.x].dtype.kind not in "iuf"
        if self.pools(trials):
            rank = trials[self.x].rank(method="dense", pct=True)
            pooled = trials[self.x].groupby(np.ceil(rank * MOST_POSITIONS)).transform("median")
            trials = trials.assign(**{self.x: pooled})
        is_rate = self.spread == "rate" or (self.spread == "ci" and is_flag(trials[self.y]))
        if is_rate:  # a probability's bound says nothing past 1
            capped = {b: trials[b].clip(upper=1) for b in self.bounds if b in trials}
            trials = trials.assign(**capped)
        positions = {name: i for i, name in enumerate(trials[self.x].unique())} if named else {}

        def place(x: pd.Series) -> pd.Series:
            return x.map(positions) if named else x

        series = list(self._series(trials)) if len(trials) else []
        offsets = [0.8 * ((i + 0.5) / len(series) - 0.5) for i in range(len(series))] * named
        for index, (look, rows) in enumerate(series):
            centre, low, high = self._summarise(rows, place(rows[self.x]), is_rate)
            x = centre.index.to_numpy(dtype=float)
            if named or len(x) == 1:
                x = x + (offsets[index] if named else 0)
                axes.vlines(x, low, high, color=look["color"], linewidth=1.2)
                axes.plot(x, centre, linestyle="none", **look)
            else:
                shade = min(0.18, 0.6 / len(series))
                axes.fill_between(x, low, high, color=look["color"], alpha=shade, linewidth=0)
                # A band needs two neighbours, so an interval between gaps gets a bar.
                has_band = np.pad(np.isfinite(np.asarray(high - low)), 1)
                if (alone := has_band[1:-1] & ~has_band[:-2] & ~has_band[2:]).any():
                    axes.vlines(x[alone], low[alone], high[alone], color=look["color"], lw=1.2)
                axes.plot(x, centre, markevery=max(len(x) // _MOST_MARKERS, 1), **look)
        # Where cells are pooled, a mean or a rate is bounded by the mean of their bounds.
        average = "mean" if self.spread in ("mean", "rate", "ci") else "median"
        self._draw_bounds(axes, series, place, average, offsets)
        if positions:
            labels = list(texts_of(positions).values())
            slanted = sum(map(len, labels)) > 40
            turn: dict[str, Any] = {"rotation": 30, "ha": "right"} if slanted else {}
            step = -(-len(labels) // 20)
            axes.set_xticks(range(0, len(labels), step), labels[::step], **turn)
            axes.set_xlim(-0.5, len(labels) - 0.5)
        elif trials[self.x].dtype.kind in "iu" and axes.get_xscale() == "linear":
            whole = MaxNLocator("auto", steps=_ROUND_STEPS, integer=True, min_n_ticks=1)
            axes.xaxis.set_major_locator(whole)
        repeated = any(rows[self.x].duplicated().any() for _, rows in series)
        band = _SPREADS[self.spread] * repeated
        if self.limits and band != _SPREADS["ci"]:
            band = "estimate and 95% interval"
        self._finish(axes, band or None)

    def pools(self, trials: pd.DataFrame) -> bool:
        x = self._select(trials)[self.x]
        return self.pool and x.dtype.kind in "iuf" and x.nunique() > MOST_POSITIONS

    def _summarise(
        self, rows: pd.DataFrame, x: pd.Series, is_rate: bool
    ) -> tuple[pd.Series, Any, Any]:
        groups = rows[self.y].astype(float).groupby(x)
        if self.limits:
            low, high = (rows[name].groupby(x) for name in self.limits)
            return groups.agg("mean" if self.spread == "ci" else "median"), low.min(), high.max()
        if self.spread == "ci":
            found = means_with_limits(rows[self.y], x, are_flags=is_rate)
            return found["mean"], found["low"], found["high"]
        if self.spread == "rate":
            return groups.mean(), *clopper_pearson(groups.sum(), groups.size(), HOLD_LEVEL)
        if self.spread == "mean":
            mean, margin = groups.mean(), mean_margin(groups.std(), groups.size(), HOLD_LEVEL)
            # The band stays among the values seen, and so off those that cannot occur.
            return (
                mean,
                (mean - margin).clip(groups.min()),
                (mean + margin).clip(upper=groups.max()),
            )
        if self.spread == "deciles":
            return groups.median(), groups.quantile(0.1), groups.quantile(0.9)
        low, median, high = groups.min(), groups.median(), groups.max()
        spreads = {"max": (high, median, high), "min": (low, low, median)}
        return spreads.get(self.spread, (median, low, high))


@dataclass(frozen=True)
class Scatter(_Panel):
    """A panel with a point for each trial. `diagonal` labels the line y = x, and draws it.

    The other parameters are those of `Curve`.

    Examples
    --------
    >>> from infobench.harness import Scatter
    >>> panel = Scatter("left", "right", by="divergence", diagonal="equality")
    """

    _: KW_ONLY
    diagonal: str = ""

    def __call__(self, axes: Axes, trials: pd.DataFrame) -> None:
        trials = self._select(trials)
        series = list(self._series(trials)) if len(trials) else []
        for look, rows in series:
            axes.plot(rows[self.x], rows[self.y], linestyle="none", alpha=0.7, ms=3, **look)
        self._draw_bounds(axes, series, lambda x: x)
        x = trials[self.x].to_numpy(dtype=float)
        x = x[np.isfinite(x) & ((x > 0) | (not self.logx))]
        if self.diagonal and len(x):
            line = (np.geomspace if self.logx else np.linspace)(x.min(), x.max(), 50)
            axes.plot(line, line, "k--", linewidth=1.1, label=self.diagonal, zorder=1.5)
        self._finish(axes, None)


def legend(axes: Axes, title: str | None = None) -> None:
    """A legend under the panel, where it covers no data."""
    handles, labels = axes.get_legend_handles_labels()
    if labels:
        columns = int(np.clip(58 // (max(map(len, labels)) + 6), 1, 4))
        slanted = any(label.get_rotation() for label in axes.get_xticklabels()[:1])
        below = (0.5, -0.4 if slanted else -0.2)
        axes.legend(
            handles, labels, title=title, loc="upper center", bbox_to_anchor=below, ncols=columns
        )


def log_scale(axes: Axes, name: str) -> None:
    """Make the axis "x" or "y" logarithmic, with plain labels: typesetting them is slow."""
    boxes = [own.dataLim for own in getattr(axes, f"get_shared_{name}_axes")().get_siblings(axes)]
    least = min(getattr(box, f"minpos{name}") for box in boxes)
    if not np.isfinite(least):  # nothing positive to show
        return
    axes.set(**{f"{name}scale": "log"})
    axis = getattr(axes, f"{name}axis")
    decades = np.log10(max(getattr(box, f"interval{name}")[1] for box in boxes)) - np.log10(least)
    steps = (1, 2, 5) if decades < 2.5 else (1,)
    even = MaxNLocator(5, steps=_ROUND_STEPS)
    axis.set_major_locator(even if decades < 0.7 else LogLocator(subs=steps, numticks=8))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: _power(value)))


def _power(value: float) -> str:
    if value <= 0 or 1e-3 <= value < 1e5:
        return f"{value:g}"
    mantissa, exponent = f"{value:e}".split("e")
    power = "10" + str(int(exponent)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return power if float(mantissa) == 1 else f"{float(mantissa):g}·{power}"


def _kept(trials: pd.DataFrame, where: Mapping[str, Any]) -> pd.DataFrame:
    for name, wanted in where.items():
        if name in trials:
            trials = trials[trials[name].isin(wanted if isinstance(wanted, list) else [wanted])]
    return trials


def _same_line(line: pd.Series, other: pd.Series) -> bool:
    return line.index.equals(other.index) and bool(np.allclose(line, other, rtol=1e-6, atol=0))
