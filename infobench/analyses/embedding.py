"""A map of a table's samples, in which distances follow a divergence, and its picture."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

import infobench as ib
from infobench.analyses import Progress, showing
from infobench.analyses.operations import Result, infinities
from infobench.analyses.output import Sheet
from infobench.divergences.record import Divergence
from infobench.harness.plots import COLOURS, MARKERS, legend
from infobench.harness.present.figures import save_figure
from infobench.kernels.memory import require_room
from infobench.tables.table import Table, counted, quoted

_MOST_GROUPS, _MOST_NUMBERED_GROUPS, _LONGEST_LABEL, _MOST_NAMED = 21, 12, 40, 25
_POOR_FIT = 0.2  # Kruskal's stress


def embedded(table: Table, divergence: Divergence, k: int, seed: int, progress: Progress) -> Result:
    """MDS coordinates, centred, with the widest axis first."""
    n, name = len(table.rows), divergence.name
    if n <= k:
        raise ValueError(f"{counted(k, 'dimension')} take over {k} samples, and the file has {n}")
    require_room((4, n, n), np.float64, "embed fewer samples")
    with showing(progress, f"Computing {n * n:,} divergences"):
        distances = ib.pairwise(table.values, divergence=divergence)
    for remark in infinities(distances, n * (n - 1), "pairs", [table]):
        raise ValueError(f"no map can show {name}, since {remark.rstrip('.')}")
    if not divergence.symmetric:
        distances, name = (distances + distances.T) / 2, f"the mean of {name} in both directions"
    if _is_squared(divergence, len(table.columns)):
        distances, name = np.sqrt(distances, out=distances), f"the square root of {name}"
    with showing(progress, f"Placing {counted(n, 'sample')}"):
        model = ib.MDS(k, random_state=seed).fit(distances)
    points = model.embedding_ - model.embedding_.mean(axis=0)
    points = points @ np.linalg.svd(points, full_matrices=False)[2].T
    points *= np.where(points[0] < 0, -1, 1)
    stress = np.sqrt(2 * model.stress_ / (np.vdot(distances, distances) or 1))
    remark = f"Distances on the map stand for {name}, and are off by {stress:.0%} (the stress)."
    if stress > _POOR_FIT:
        remark += " That is a rough picture: trust its large groups, and not who is next to whom."
    columns = pd.Index([f"mds{j + 1}" for j in range(k)])
    return Result(Sheet.of_matrix(points, table.rows, columns), [remark])


def _is_squared(divergence: Divergence, d: int) -> bool:
    """Whether twice a small step costs four times as much, and not twice, as under a metric."""
    centre, step = np.full(d, 1 / max(d, 2)), np.zeros(d)
    step[:2] = np.array([1e-3, -1e-3])[:d] * centre[0]
    return bool(divergence(centre + 2 * step, centre) > 3 * divergence(centre + step, centre))


def describe_facts(facts: pd.Series) -> list[str]:
    missing = int((facts == "").sum())
    grey = f"{missing:,} of {len(facts):,} samples have no {quoted(str(facts.name))}, and are grey."
    return [grey] if missing else []


def draw_map(path: Path, sheet: Sheet, title: str, facts: pd.Series | None) -> None:
    save_figure([partial(_panel, sheet, title, facts)], pd.DataFrame(), path)


def _panel(sheet: Sheet, title: str, facts: pd.Series | None, axes: Axes, _: Any) -> None:
    x, y = sheet.numbers.T[:2]
    axes.set_position((0.14, 0.4, 0.7, 0.54))
    axes.set_aspect("equal", "datalim")
    axes.set(title=title, xlabel="MDS 1", ylabel="MDS 2")
    look: Any = {"s": np.clip(8000 / len(x), 4, 28), "alpha": 0.8, "linewidths": 0}
    if len(x) <= _MOST_NAMED:
        for label, *place in zip(sheet.leading[0], x, y, strict=True):
            axes.annotate(
                _short(str(label)), tuple(place), (3, 3), textcoords="offset points", size=7
            )
    if facts is None:
        axes.scatter(x, y, **look)
        return
    known = (facts != "").to_numpy()
    numbers = pd.to_numeric(facts, errors="coerce").to_numpy(np.float64)
    is_scale = np.isfinite(numbers).sum() > 0.8 * known.sum()
    if is_scale and facts[known].nunique() > _MOST_NUMBERED_GROUPS:
        rest = ~np.isfinite(numbers)
        dots = axes.scatter(x[~rest], y[~rest], c=numbers[~rest], zorder=2, **look)
        axes.figure.colorbar(
            dots, axes.inset_axes((1.02, 0, 0.03, 1)), label=_short(str(facts.name))
        )
    else:
        groups = list(facts[known].value_counts().index[:_MOST_GROUPS])
        groups.sort(key=lambda group: (len(group) * is_scale, group))
        for i, group in enumerate(groups):
            chosen, colours = (facts == group).to_numpy(), len(COLOURS) - 1
            style: Any = {
                "color": COLOURS[i % colours],
                "marker": MARKERS[(i + i // colours) % len(MARKERS)],
            }
            # A legend passes over labels that start with an underscore.
            axes.scatter(x[chosen], y[chosen], label=f" {_short(group)}", zorder=2, **style, **look)
        rest = ~facts.isin(groups).to_numpy()
    if rest.any():
        label = "other or none" if known[rest].any() else "none"
        axes.scatter(x[rest], y[rest], color="#bbbbbb", label=label, zorder=1, **look)
    legend(axes, _short(str(facts.name)))


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
