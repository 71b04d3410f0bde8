import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image

from infobench.harness import Curve, Scatter
from infobench.harness.define.plot_table import Plot
from infobench.harness.judge.study import Study
from infobench.harness.present.default_plots import default_plots
from infobench.harness.present.figures import save_figure
from infobench.harness.present.paper_plots import paper_figure
from infobench.harness.table import build_table
from tests.studies import table_of

TRIALS = pd.DataFrame(
    [
        {"k": k, "kind": kind, "y": (t + 1) * scale / k, "bound": 10 / k, "failed": int(t == 0)}
        for k in (10, 100, 1000)
        for kind, scale in (("sign", 1), ("$\\bad{$", 2))
        for t in range(3)
    ]
)


def default_panels(table):
    figures = default_plots(Study(table))
    return {own.quantity.name: [panel for row in rows for panel in row] for own, rows in figures}


def drawn(panel, table):
    axes = Figure().add_subplot()
    panel(axes, table.measured)
    return axes


def test_curve_draws_medians_and_a_shared_bound_once():
    axes = Figure().add_subplot()
    Curve("k", "y", by="kind", bounds={"bound": "claimed"})(axes, TRIALS)
    lines = [line.get_ydata() for line in axes.lines if len(line.get_ydata())]
    np.testing.assert_allclose(lines, np.outer([2, 4, 10], [0.1, 0.01, 0.001]))
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("k", "y")


@pytest.mark.parametrize(
    ("kind", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_every_panel_is_saved_in_every_format(tmp_path, kind, start):
    panels = [
        Curve("k", "y", by="kind", bounds={"bound": "10/k", 1: "one"}, logx=True, logy=True),
        Curve("kind", "failed", by="k", spread="rate"),
        Scatter("bound", "y", by="kind", diagonal="y = x", logx=True, logy=True),
        Curve("absent", "y", spread="mean"),
    ]
    path = tmp_path / f"figure.{kind}"
    save_figure(panels, TRIALS, path)
    assert path.read_bytes().startswith(start)
    if kind == "png":
        assert Image.open(path).convert("RGB").getpixel((0, 0)) == (255, 255, 255)


def test_the_bound_on_a_rate_is_capped_at_one_before_cells_are_pooled():
    axes = Figure().add_subplot()
    trials = pd.DataFrame({"k": [1, 1, 2, 2], "failed": 0, "bound": [30, 0.2, 0.1, 0.3]})
    Curve("k", "failed", spread="rate", bounds={"bound": "claimed"})(axes, trials)
    np.testing.assert_allclose(axes.lines[1].get_ydata(), [0.6, 0.2])


def test_default_plots_tell_of_infinite_values_and_scale_to_the_others():
    rows = [(i, 0, "ok", "", {"y": y, "z": 2.0}) for i, y in enumerate([1.0, 2.0, np.inf])]
    plots = default_panels(build_table([{"k": k} for k in "abc"], rows, [1] * 3))
    assert (plots["y"][0].title, plots["y"][0].logy) == ("1 of 3 trials lie at infinity", False)
    assert plots["z"][0].title == ""


def test_default_plots_give_each_cell_its_own_point():
    grid = {"n": [10, 100, 1000], "kind": ["a", "b", "_c", "d"], "eps": [0.1, 0.2], "on": [True]}
    table = table_of(lambda _, n, kind, eps, on: {"y": n * ord(kind[-1]) * eps}, grid, 3)
    panels = default_panels(table)["y"]
    for x in ("n", "kind", "eps"):
        lines = [line for p in panels if p.x == x for line in drawn(p, table).lines]
        shown = np.concatenate([line.get_ydata() for line in lines])
        np.testing.assert_allclose(np.sort(shown), np.sort(table.frame["y"][::3]))
    axes = drawn(panels[0], table)
    assert (axes.get_xscale(), axes.get_yscale(), axes.get_title()) == ("log", "log", "eps = 0.1")
    assert axes.get_legend_handles_labels()[1] == ["a", "b", "kind = _c", "d"]


def test_default_plots_say_what_they_leave_out_and_what_moves_with_x():
    table = table_of(
        lambda _, a, b, c: {"y": a + 100.0 * b + 1e4 * c}, dict.fromkeys("abc", range(9))
    )
    panels = [panel for panel in default_panels(table)["y"] if panel.x == "a"]
    assert panels[0].title == "7 of 9 values of b; 6 of 9 facets\nc = 0"
    assert all(np.ptp(line.get_ydata()) == 8 for p in panels for line in drawn(p, table).lines)

    table = table_of(lambda _, n, d: {"y": 2.5}, [{"n": n, "d": 10 * n} for n in (1, 2, 3)])
    panel = default_panels(table)["y"][0]
    assert (panel.xlabel, panel.by) == ("n (and with it d)", [])


def test_grids_that_do_not_overlap_are_not_joined_into_one_line():
    cells = [{"n": n, "kind": "ab"[n > 2]} for n in (1, 2, 3, 4)]
    assert default_panels(table_of(lambda _, **cell: {"y": 2.5}, cells))["y"][0].by == ["kind"]


def test_files_go_by_their_names_as_far_as_those_differ():
    values = ["/home/me/a/x.csv", "b/x.csv", "C:\\data\\y.tsv", "/data/runs/", "1/2", "km/h"]
    table = table_of(lambda _, data: {"y": 2.5}, {"data": values})
    ticks = drawn(default_panels(table)["y"][0], table).get_xticklabels()
    assert [tick.get_text() for tick in ticks] == [
        "a/x.csv",
        "b/x.csv",
        "y.tsv",
        "runs",
        "1/2",
        "km/h",
    ]


def test_a_parameter_that_never_changes_alone_gets_no_panel():
    cells = [{"n": n, "kind": "a", "d": 1} for n in (1, 2)] + [{"n": 1, "kind": "b", "d": 2}]
    cells += [{"n": 1, "kind": "c", "d": 2}]
    panels = default_panels(table_of(lambda _, **cell: {"y": 2.5}, cells))["y"]
    assert {panel.x for panel in panels} == {"n", "kind"}


def test_a_papers_figure_pools_no_values_of_x_and_a_default_plot_says_that_it_does():
    table = table_of(lambda rng, x: {"y": 2.0 + x % 2}, {"x": range(600)}, 2)
    line = paper_figure(Study(table), Plot("x", "y")).axes[0].lines[0]
    assert list(line.get_ydata()) == [2, 3] * 300
    assert "x is pooled into 200 steps" in default_panels(table)["y"][0].title


def test_a_mean_between_infinite_ones_keeps_its_interval(caplog):
    def measure(rng, x):
        return {"y": rng.normal() if x == 2 else np.inf}

    study = Study(table_of(measure, {"x": [1, 2, 3]}, 5, np.random.default_rng(0)))
    bars = paper_figure(study, Plot("x", "y")).axes[0].collections[-1]
    low, high = study.quantity("y", {}).estimates.loc[1, ["low", "high"]]
    np.testing.assert_allclose(bars.get_segments(), [[[2, low], [2, high]]])
    assert "2 cells without a finite mean" in caplog.text


@pytest.mark.parametrize(
    ("x", "logx", "ticks"), [([1, 2], False, [1, 2]), ([0.1, 0.4], True, [0.1, 0.2, 0.3, 0.4])]
)
def test_ticks_are_round_and_whole_numbers_get_whole_ones(x, logx, ticks):
    study = Study(table_of(lambda rng, x: {"y": 2.5}, {"x": x}))
    axes = paper_figure(study, Plot("x", "y", logx=logx)).axes[0]
    low, high = axes.get_xlim()
    assert [tick for tick in axes.get_xticks() if low <= tick <= high] == pytest.approx(ticks)


@pytest.mark.parametrize("where", [{}, {"kind": ["rare"]}])
def test_a_figure_has_the_intervals_of_the_table_whichever_cells_it_shows(where):
    def measure(rng, kind, x):
        return {"y": int(rng.poisson(5)) if kind == "common" else 0}

    grid = {"kind": ["rare", "common"], "x": ["a", "b"]}
    study = Study(table_of(measure, grid, 6, np.random.default_rng(0)))
    axes = paper_figure(study, Plot("x", "y", where=where)).axes[0]
    found = study.quantity("y", where).estimates
    bars = np.concatenate([own.get_segments() for own in axes.collections])
    np.testing.assert_allclose(bars[..., 1], found[["low", "high"]])
    np.testing.assert_allclose(np.ravel([line.get_ydata() for line in axes.lines]), found["mean"])
    assert axes.figure.legends[0].get_title().get_text() == "mean and 95% interval"
