"""The page and the chart of side-by-side results, over all kinds of processor measured."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from infobench.bench.history import quantity, target
from infobench.bench.peers import saved_peers
from infobench.harness.plots import COLOURS
from infobench.tables.drafts import replacing

# A benchmark's row on each kind of processor that has one.
type Measured = dict[str, dict[str, Any]]

HEADLINES = {
    "pairwise_js[256-float64]": "Jensen–Shannon matrix",
    "pairwise_product[kl-256-float64]": "KL matrix",
    "pairwise_product[kl-256-float32]": "KL matrix, float32",
    "pairwise_users_f[log-of-sum]": "Matrix of your own f-divergence",
    "neighbors[kl-128]": "Exact KL neighbours, 128 bins",
    "neighbors_among_few_long_rows[512x50257]": "Exact KL neighbours, few long rows",
    "neighbors_js": "Exact Jensen–Shannon neighbours",
    "recall_beside_faiss[kl]": "KL neighbours at recall 0.95",
    "pairwise_emd[8x8-blobs-1]": "Earth mover's matrix, 8 × 8 bins",
    "paired_logits[kl]": "KL from float32 logits, row by row",
    "kl_kmeans[d128-k64]": "KL k-means (theirs is Euclidean)",
    "read_100_mb[shares]": "Reading a 100 MB table",
}
_SMALLEST_ERROR, _LARGEST_ERROR = 1e-16, 1e3  # the chart's range

_METHOD = """\
Written by `infobench bench --peers`; [Benchmarks](benchmarks.md#beside-the-peers) gives the method.
A ratio is the peer's time over ours, so below 1 the peer is faster.
"""
_DETAILS = """\
A ratio here is the median and the range over alternating rounds. An error is the worst relative
one against an oracle; a dash means that there is no exact answer to compare with.
"""


def write_peers(folder: Path) -> Path:
    runs = saved_peers(folder)
    benchmarks: dict[str, Measured] = defaultdict(dict)
    for kind, run in runs.items():
        for name, row in run["results"].items():
            benchmarks[name][kind] = row
    shown = {title: benchmarks[name] for name, title in HEADLINES.items() if name in benchmarks}
    shown = shown or benchmarks
    with replacing(folder / "peers.png") as draft:
        _chart(shown, list(runs)).savefig(draft, format="png", dpi=110, bbox_inches="tight")
    lines = [
        "# Beside the peers\n",
        _METHOD,
        "![Speed and error beside each peer](peers.png)\n",
        _line("Work", "Peer", *runs, "Range"),
        "|---|---|" + "--:|" * (len(runs) + 1),
        *(_across(title, measured, list(runs)) for title, measured in shown.items()),
        "\n## Every benchmark\n",
        _DETAILS,
    ]
    for kind, run in runs.items():
        commit = run["commit"]["id"][:7] + " with changes" * run["commit"]["modified"]
        lines += [
            f"### {kind}\n",
            f"{run['machine']}. {run['software']}. Commit {commit}.\n",
            "| Benchmark | Peer | Its BLAS kernel | Ours | Theirs | Ratio | Target | Our error "
            "| Their error |",
            "|---|---|---|--:|--:|--:|--:|--:|--:|",
            *(_in_detail(name, row) for name, row in run["results"].items()),
            "",
        ]
    with replacing(folder / "peers.md") as draft:
        draft.write_text("\n".join(lines), "utf-8")
    return folder / "peers.md"


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _peer(measured: Measured) -> str:
    return next(iter(measured.values()))["peer"]


def _across(title: str, measured: Measured, kinds: list[str]) -> str:
    ratios = {kind: row["ratio"] for kind, row in measured.items()}
    ends = dict.fromkeys(f"{end(ratios.values()):.3g}" for end in (min, max))
    each = (f"{ratios[kind]:.3g}×" if kind in ratios else "not run" for kind in kinds)
    return _line(title, _peer(measured), *each, f"{'–'.join(ends)}×")


def _in_detail(name: str, row: dict[str, Any]) -> str:
    low, high = row["ratio_range"]
    ratio = f"{row['ratio']:.3g}×" + f" ({low:.3g}–{high:.3g})" * (low < high)
    errors = (
        [f"{error:.0e}" if error else "0" for error in row["errors"]] if row["errors"] else "––"
    )
    times = map(quantity, (row["own_seconds"], row["peer_seconds"]))
    floor = target(row["ratio"], row["floor"])
    return _line(f"`{name}`", row["peer"], row["blas"] or "–", *times, ratio, floor, *errors)


def _chart(shown: dict[str, Measured], kinds: list[str]) -> Figure:
    figure = Figure(figsize=(8, 1 + (0.25 + 0.1 * len(kinds)) * len(shown)))
    speed, error = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    _draw_ratios(speed, list(shown.values()), kinds)
    _draw_errors(error, list(shown.values()))
    names = [f"{title}\nagainst {_peer(measured)}" for title, measured in shown.items()]
    speed.set_yticks(range(len(shown)), names, size=8.5)
    speed.set_ylim(len(shown) - 0.4, -0.6)
    for axes, columns in ((speed, 1), (error, 2)):
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=columns, frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e8e8e8")
        axes.set_axisbelow(True)
    return figure


def _draw_ratios(axes: Any, rows: list[Measured], kinds: list[str]) -> None:
    table = np.array([[row[k]["ratio"] if k in row else np.nan for row in rows] for k in kinds])
    height = 0.7 / len(kinds)
    colours = [colour for colour in COLOURS if colour != COLOURS[1]]  # that one is the peers'
    axes.set_prop_cycle(color=colours)
    for number, (kind, ratios) in enumerate(zip(kinds, table, strict=True)):
        places = np.arange(len(rows)) + (number + 0.5) * height - 0.35
        axes.barh(places, ratios - 1, 0.9 * height, 1, label=kind)
        for place, ratio in zip(places, ratios, strict=True):
            label = "not run" if np.isnan(ratio) else f"{float(f'{ratio:.2g}'):g}×"
            axes.text(1.06 * np.fmax(ratio, 1), place, label, va="center", size=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="times as fast as the peer")
    axes.set_xlim(0.8 * min(np.nanmin(table), 1), 2 * max(np.nanmax(table), 5))
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
    axes.xaxis.set_major_formatter("{x:g}")


def _draw_errors(axes: Any, rows: list[Measured]) -> None:
    worst = [
        np.max([row["errors"] or (np.nan, np.nan) for row in measured.values()], axis=0)
        for measured in rows
    ]
    ours, theirs = np.clip(worst, _SMALLEST_ERROR, _LARGEST_ERROR).T
    places = range(len(rows))
    axes.plot(theirs, places, "s", color=COLOURS[1], markerfacecolor="none", label="peer")
    axes.plot(ours, places, "o", color=COLOURS[0], markersize=4, label="infobench")
    axes.set(xscale="log", xlim=(_SMALLEST_ERROR / 5, _LARGEST_ERROR * 5))
    axes.set_xticks([1e-16, 1e-12, 1e-8, 1e-4, 1])
    axes.set_xlabel("worst relative error (clipped to the axis)")
