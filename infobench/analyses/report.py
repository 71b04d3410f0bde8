"""A check as one self-contained page."""

import math
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from infobench import __version__
from infobench.analyses.check import Checked
from infobench.analyses.decisions import decisions
from infobench.analyses.findings import findings
from infobench.harness.plots import COLOURS, Curve, legend, log_scale
from infobench.harness.present.figures import save_figure
from infobench.harness.present.report import write_page


def write_check(path: Path, checked: Checked, name: str, read: str, seed: int) -> None:
    """`name` is the file's, and `read` says what was read from it."""
    panels: dict[str, Any] = {"zeros": _zeros, "triangles": _triangles}
    panels |= {"depths": _depths} if checked.depths else {}
    panels |= {"cap": _cap} if checked.cap else {}
    panels |= {"distortion": _distortion} if checked.dimensions else {}
    with TemporaryDirectory() as folder:
        plots = {topic: Path(folder, f"{topic}.png") for topic in panels}
        for topic, panel in panels.items():
            save_figure([partial(panel, checked)], pd.DataFrame(), plots[topic])
        title = f"Does the theory apply to {name}?"
        content = {"decisions": decisions(checked), "findings": findings(checked), "plots": plots}
        settings = {"read": read, "seed": seed, "version": __version__}
        write_page(path, __package__, "check.html", title=title, **content, **settings)


def _depths(checked: Checked, axes: Axes, _: Any) -> None:
    assert checked.depths
    noise, depths = checked.depths.finite_noise, checked.depths.of_pairs
    for values, label, marker in (
        (noise.measured, "measured", "o"),
        (noise.floor, "one community", "s"),
    ):
        axes.plot(
            depths, np.where(values > 0, values, np.nan), marker, ms=2, alpha=0.5, label=label
        )
    axes.set(xlabel="depth of a pair (harmonic mean)", ylabel=noise.divergence.name)
    log_scale(axes, "x")
    log_scale(axes, "y")
    legend(axes)


def _zeros(checked: Checked, axes: Axes, _: Any) -> None:
    axes.hist(100 * checked.zero_shares, 40, range=(0, 100))
    axes.set(xlabel="cells that are zero (%)", ylabel="samples")


def _triangles(checked: Checked, axes: Axes, _: Any) -> None:
    similarities = [found.similarity for found in checked.triangles]
    series = {
        "worst triple": [s.triangle_ratio or math.nan for s in similarities],
        "bound 2μ₁": [2 * (s.coordinate_mu or math.nan) for s in similarities],
        "bound 2μ": [2 * (s.mu or math.nan) for s in similarities],
    }
    for offset, (label, values), colour, marker in zip((-1, 0, 1), series.items(), COLOURS, "os^"):  # noqa: B905
        x, y = np.arange(len(values)) + 0.18 * offset, np.array(values)
        if not np.isnan(y).all():
            shown = np.where(np.isinf(y), np.nan, y)
            axes.plot(x, shown, marker, color=colour, markersize=6, label=label)
        for place in x[np.isinf(y)]:
            top = axes.get_xaxis_transform()
            axes.text(place, 1, "∞", color=colour, size=13, ha="center", transform=top)
    axes.axhline(1, color="black", linestyle="--", linewidth=1.1, label="a metric's limit")
    axes.set_xticks(range(len(similarities)), [f.divergence.name for f in checked.triangles])
    axes.set(xlim=(-0.5, len(similarities) - 0.5), ylabel="D(a,c) / (D(a,b) + D(b,c))")
    log_scale(axes, "y")
    legend(axes)


def _cap(checked: Checked, axes: Axes, _: Any) -> None:
    assert checked.cap
    axes.axvspan(
        0, math.degrees(checked.cap.radius), color=COLOURS[2], alpha=0.3, label="the cap P"
    )
    angles = np.degrees(checked.cap.angles)
    axes.hist(
        angles, 45, range=(0, min(90, 1.5 * max(angles.max(), math.degrees(checked.cap.radius))))
    )
    axes.set(xlabel="angle from the uniform distribution (°)", ylabel="samples")
    legend(axes)


def _distortion(checked: Checked, axes: Axes, _: Any) -> None:
    d, trials = len(checked.table.columns), pd.concat([x.trials for x in checked.dimensions])
    if trials["k"].min() <= d <= 2 * trials["k"].max():
        axes.axvline(d, color=COLOURS[-1], linewidth=1.1, label=f"k = {d:,}: no reduction")
    bounds = {"bound": "proven bound", checked.eps: f"±{100 * checked.eps:g}%"}
    labels: Any = {"xlabel": "dimensions k", "ylabel": "largest relative error of a pair"}
    curve = Curve("k", "error", by="divergence", bounds=bounds, logx=True, logy=True, **labels)
    curve(axes, trials)
