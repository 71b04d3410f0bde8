import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image

from infobench.harness import Curve, Scatter
from infobench.harness.present.default_plots import default_plots
from infobench.harness.present.figures import save_figure
from infobench.harness.table import build_table

TRIALS = pd.DataFrame(
    [
        {"k": k, "kind": kind, "y": (t + 1) * scale / k, "bound": 10 / k, "failed": int(t == 0)}
        for k in (10, 100, 1000)
        for kind, scale in (("sign", 1), ("$\\bad{$", 2))
        for t in range(3)
    ]
)


def test_curve_draws_medians_and_a_shared_bound_once():
    axes = Figure().add_subplot()
    Curve("k", "y", by="kind", bounds={"bound": "claimed"})(axes, TRIALS)
    drawn = [line.get_ydata() for line in axes.lines if len(line.get_ydata())]
    np.testing.assert_allclose(drawn, np.outer([2, 4, 10], [0.1, 0.01, 0.001]))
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
    plots = default_plots(build_table([{"k": k} for k in "abc"], rows, 3), [])
    assert (plots["y"][0].title, plots["y"][0].logy) == ("1 of 3 trials lie at infinity", False)
    assert plots["z"][0].title == ""
