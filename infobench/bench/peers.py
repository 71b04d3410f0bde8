"""The table and the chart of side-by-side results."""

from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

from infobench.bench.history import hardware, quantity, software, target
from infobench.harness.plots import COLOURS
from infobench.tables.drafts import replacing

Results = dict[str, dict[str, Any]]

_PEERS = ("scikit-learn", "jax", "fastjsd", "faiss-cpu")
_SMALLEST_ERROR, _LARGEST_ERROR = 1e-16, 1e3  # the chart's range

_METHOD = """\
Written by `infobench bench --peers`; [Benchmarks](benchmarks.md) gives the method. A ratio is
the peer's time over ours, as the median and the range over alternating rounds. An error is the
worst relative one against an oracle; a dash means that there is no exact answer to compare with.
"""


def write_peers(results: Results, folder: Path) -> Path:
    rows = [figures | {"name": name} for name, figures in results.items() if "ratio" in figures]
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / "peers.png") as draft:
        _chart(rows).savefig(draft, format="png", dpi=110, bbox_inches="tight")
    setting = ", ".join([software(), *filter(None, map(_installed, _PEERS))])
    lines = [
        "# Beside the peers\n",
        _METHOD,
        f"Machine: {hardware()}. {setting}.\n",
        "![Speed and error beside each peer](peers.png)\n",
        "| Benchmark | Peer | Ours | Theirs | Ratio | Target | Our error | Their error |",
        "|---|---|--:|--:|--:|--:|--:|--:|",
        *map(_line, rows),
    ]
    with replacing(folder / "peers.md") as draft:
        draft.write_text("\n".join(lines) + "\n", "utf-8")
    return folder / "peers.md"


def _installed(name: str) -> str:
    try:
        return f"{name} {version(name)}"
    except PackageNotFoundError:
        return ""


def _line(row: dict[str, Any]) -> str:
    floor, (low, high) = row["floor"], row["ratio_range"]
    errors = (
        [f"{error:.0e}" if error else "0" for error in row["errors"]] if row["errors"] else "––"
    )
    times = map(quantity, (row["own_seconds"], row["peer_seconds"]))
    ratio = f"{row['ratio']:.3g}× ({low:.3g}–{high:.3g})"
    cells = [f"`{row['name']}`", row["peer"], *times, ratio, target(row["ratio"], floor), *errors]
    return f"| {' | '.join(cells)} |"


def _chart(rows: list[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(9, 1 + 0.26 * len(rows)))
    speed, error = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    places, ratios = np.arange(len(rows)), np.array([row["ratio"] for row in rows])
    speed.barh(places, ratios - 1, 0.6, 1, color=np.where(ratios < 1, COLOURS[1], COLOURS[0]))
    floors = [row["floor"] or np.nan for row in rows]
    speed.plot(floors, places, "|", color="black", markersize=12, label="target")
    for place, ratio, floor in zip(places, ratios, floors, strict=True):
        speed.text(1.08 * np.nanmax([ratio, floor, 1]), place, f"{ratio:.3g}×", va="center", size=8)
    speed.axvline(1, color="black", linewidth=0.8)
    speed.set(xscale="log", xlabel="peer's time / our time", ylim=(len(rows) - 0.3, -0.7))
    speed.set_xlim(min(0.8 * ratios.min(), 0.8), 2 * max(ratios.max(), 5))
    speed.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    speed.set_yticks(places, [f"{row['name']} · {row['peer']}" for row in rows], size=8)
    errors = np.array([row["errors"] or (np.nan, np.nan) for row in rows], float)
    errors = errors.clip(_SMALLEST_ERROR, _LARGEST_ERROR)
    error.plot(errors[:, 1], places, "s", color=COLOURS[1], markerfacecolor="none", label="peer")
    error.plot(errors[:, 0], places, "o", color=COLOURS[0], markersize=4, label="infobench")
    error.set(xscale="log", xlim=(_SMALLEST_ERROR / 5, _LARGEST_ERROR * 5))
    error.set_xticks([1e-16, 1e-12, 1e-8, 1e-4, 1])
    error.set_xlabel("worst relative error (clipped to the axis)")
    for axes in (speed, error):
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e8e8e8")
        axes.set_axisbelow(True)
    return figure
