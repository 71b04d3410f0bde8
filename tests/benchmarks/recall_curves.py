"""Draws docs/recall.png: recall against queries a second, with build times, beside the peers.

    python -m tests.benchmarks.recall_curves POINTS.json [CURVE ...]

The named curves, or else all, are measured into POINTS.json. Then all that it holds are drawn.
"""

import json
import sys
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

import infobench as ib
from tests.benchmarks import approximate_peers as peers
from tests.topics import topic_shares, word_shares

ROWS, QUERIES, GRAPH_K, GRAPH_CHECKED = 100_000, 2000, 15, 500
RECALLS = (0.8, 0.9, 0.95, 0.99)
PANELS = {
    "kl": "kl, 10-NN among 100,000 × 128",
    "js": "js, 10-NN among 100,000 × 128",
    "graph": "js, 15-NN graph, sparse 20,000 × 5,000",
}
COLOURS = {"infobench": "C0", "infobench, exact": "k", "faiss IVF": "C1", "faiss HNSW": "C2"}


def timed(function, *arguments, repeats=1):
    """The result, and the least time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - start)
    return result, min(times)


@cache
def dense():
    rows, queries = np.split(topic_shares(ROWS + QUERIES), [ROWS])
    exact = {name: ib.NearestNeighbors(peers.K, name).fit(rows) for name in ("kl", "js")}
    return rows, queries, {name: search.kneighbors(queries)[0] for name, search in exact.items()}


def point(name, search, build):
    rows, queries, truths = dense()
    indices, seconds = timed(search, queries, repeats=2)
    recall = peers.recall_of(ib.divergence(name), rows, queries, indices, truths[name])
    return {"panel": name, "recall": recall, "rate": QUERIES / seconds, "build": build}


def ours(recalls):
    rows = dense()[0]
    for name in ("kl", "js"):
        ib.NearestNeighbors(peers.K, name, recall=0.5).fit(rows[:10_000])  # compiles
        for recall in recalls:
            search, build = timed(ib.NearestNeighbors(peers.K, name, recall=recall).fit, rows)
            yield point(name, partial(search.kneighbors, return_distance=False), build)


def theirs(builder):
    rows = dense()[0]
    builder(rows[:5000])  # compiles
    searches, build = timed(builder, rows)
    for name in ("kl", "js"):
        for search in searches(ib.divergence(name)):
            yield point(name, search, build)


def graphs(makers):
    """Each makes the whole graph from the rows, so the rate includes the build."""
    rows = word_shares(20_000, 5000, 150)
    some = rows[:GRAPH_CHECKED]
    truth = ib.NearestNeighbors(GRAPH_K + 1, "js").fit(rows).kneighbors(some)[0]
    makers[0](rows[:4200])  # compiles
    for make in makers:
        indices, seconds = timed(make, rows)
        recall = peers.recall_of(ib.js, rows, some, indices[:GRAPH_CHECKED], truth)
        yield {"panel": "graph", "recall": recall, "rate": rows.shape[0] / seconds}


def our_graph(recall):
    return lambda rows: ib.NearestNeighbors(GRAPH_K, "js", recall=recall).fit(rows).kneighbors()[1]


def their_graph(listed):
    return partial(peers.descent_graph, k=GRAPH_K, listed=listed)


CURVES = {
    "ours": ("infobench", partial(ours, RECALLS)),
    "exact": ("infobench, exact", partial(ours, [None])),
    "ivf": ("faiss IVF", partial(theirs, peers.faiss_lists)),
    "hnsw": ("faiss HNSW", partial(theirs, peers.faiss_graph)),
    "descent": ("PyNNDescent", partial(theirs, peers.descent_index)),
    "our-graph": ("infobench", partial(graphs, [our_graph(recall) for recall in RECALLS])),
    "exact-graph": ("infobench, exact", partial(graphs, [our_graph(None)])),
    "descent-graph": ("PyNNDescent", partial(graphs, [their_graph(30)])),
}


def frontier(points):
    """The points that no other beats in both recall and rate, by recall."""
    kept = []
    for candidate in sorted(points, key=lambda p: (-p["recall"], -p["rate"])):
        if not kept or candidate["rate"] > kept[-1]["rate"]:
            kept.append(candidate)
    return kept[::-1]


def draw(measured):
    figure = Figure(figsize=(13, 4.6), layout="constrained")
    for axes, (panel, title) in zip(figure.subplots(1, 3), PANELS.items(), strict=True):
        for curve, (method, _) in CURVES.items():
            points = frontier([p for p in measured.get(curve, []) if p["panel"] == panel])
            if not points:
                continue
            builds = [p["build"] for p in points if "build" in p]
            label = f"{method}: built in {np.median(builds):.1f} s" if builds else method
            recalls, rates = ([p[key] for p in points] for key in ("recall", "rate"))
            axes.plot(recalls, rates, "o-", color=COLOURS.get(method, "C3"), label=label)
        unit = "rows a second, with the build" if panel == "graph" else "queries a second"
        axes.set(title=title, xlabel="measured recall", ylabel=unit, yscale="log", xlim=(0.7, 1.01))
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.3, which="both")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), frameon=False)
    figure.savefig(Path(__file__).parents[2] / "docs" / "recall.png", dpi=100)


if __name__ == "__main__":
    store = Path(sys.argv[1])
    measured = json.loads(store.read_text()) if store.exists() else {}
    for curve in sys.argv[2:] or CURVES:
        measured[curve] = list(CURVES[curve][1]())
        store.write_text(json.dumps(measured, indent=1))
    draw(measured)
