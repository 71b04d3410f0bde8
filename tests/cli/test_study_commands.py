"""`plot`, `table`, `fit` and `compare`, and their twins in Python."""

import re
from io import StringIO
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import infobench as ib
from tests.studies import Study, command, halls_interval

ODD = "[a_b] & 5% $\\x{ε}|"
SOURCE = """
def run(*, rng, n, kind, eps=0.1, shift=0.0):
    error = (1 if kind == "sign" else 2) * n**-0.5 * rng.lognormal(0, 0.1) + shift
    return {"error": error, "failed": error > eps, "bound": 2 * n**-0.25, "tiny": 1e-9 * error,
            "fixed": n / 8, "x": rng.normal()}
"""
GRID = f"""trials = 12
[grid]
n = [10, 100, 1000]
kind = ["sign", '{ODD}']
eps = [0.1, 0.2]
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    plots = """
[[plot]]
x = "n"
y = "error"
where = { eps = 0.2 }
logy = true
[[plot]]
x = "kind"
y = "failed"
where = "n=100"
out = "paper/kinds.svg"
"""
    study = Study(tmp_path_factory.mktemp("study"), SOURCE, GRID + plots)
    study.run_again()
    return study


def printed(*arguments):
    result = command(*arguments)
    assert result.exit_code == 0, result.output
    return pd.read_csv(StringIO(result.stdout))


def texts_in(svg):
    return {text.text for text in ElementTree.parse(svg).iterfind(".//{*}text")}


def errors(study, **cell):
    trials = study.results
    return trials["error"][(trials[list(cell)] == pd.Series(cell)).all(axis=1)]


def interval(values):
    skew = stats.skew(values, bias=False) / len(values) ** 0.5
    return halls_interval(values.mean(), stats.sem(values), skew, len(values) - 1, 0.95)


def test_cells_have_counts_and_intervals(study):
    first = pd.read_csv(study.out / "cells.csv").iloc[0]
    values = errors(study, n=10, kind="sign", eps=0.1)
    found = first[["count_error", "mean_error", "low_error", "high_error"]]
    assert list(found) == pytest.approx([12, values.mean(), *interval(values)], rel=1e-5)
    exact = stats.binomtest(12, 12).proportion_ci()
    assert list(first[["low_failed", "high_failed"]]) == pytest.approx(exact, rel=1e-5)


def test_a_figure_is_a_column_wide_and_its_text_is_text(study, tmp_path):
    options = ["plot", study.out, "--x", "n", "--y", "failed", "--by", "kind", "--logx", "--out"]
    for name in ("new/a.svg", "a.pdf"):
        assert command(*options, tmp_path / name).exit_code == 0
    assert {ODD, "sign", "bound", "eps = 0.1", "eps = 0.2"} <= texts_in(tmp_path / "new/a.svg")
    pdf = (tmp_path / "a.pdf").read_bytes()
    assert b"/MediaBox [ 0 0 237.6 " in pdf and b"/FontFile2" in pdf and b"/Type3" not in pdf


@pytest.mark.parametrize("band", ["ci", "deciles", "range"])
def test_the_band_is_the_chosen_one(study, band):
    where = {"kind": "sign", "eps": 0.2}
    (axes,) = ib.plot_sweep(study.out, x="n", y="error", where=where, band=band, logy=True).axes
    values = errors(study, n=100, **where)
    centre, ends = {
        "ci": (values.mean(), interval(values)),
        "deciles": (values.median(), values.quantile([0.1, 0.9])),
        "range": (values.median(), (values.min(), values.max())),
    }[band]
    corners = axes.collections[0].get_paths()[0].vertices
    assert sorted(corners[corners[:, 0] == 100, 1]) == pytest.approx(list(ends))
    assert axes.lines[0].get_ydata()[1] == pytest.approx(centre)
    assert (axes.get_xscale(), axes.get_yscale()) == ("linear", "log")


def test_python_draws_on_given_axes_or_returns_a_figure_that_saves_well(study, tmp_path):
    figure = Figure()
    axes = figure.subplots(1, 2)
    assert ib.plot_sweep(study.out, x="n", y="error", facet="eps", axes=axes) is figure
    assert [(own.get_title(), len(own.lines)) for own in axes] == [
        ("eps = 0.1", 2),
        ("eps = 0.2", 2),
    ]
    with pytest.raises(ValueError, match="2 facets, and got 1 axes"):
        ib.plot_sweep(study.out, x="n", y="error", axes=axes[0])
    ib.plot_sweep(study.out, x="kind", y="error").savefig(tmp_path / "own.svg")
    assert ODD in texts_in(tmp_path / "own.svg")


def test_the_sweep_files_plots_are_written_and_redrawn(study):
    assert (study.out / "plots/error-n.pdf").is_file()
    assert (study.folder / "paper/kinds.svg").read_bytes() == (
        study.out / "plots/kinds.svg"
    ).read_bytes()
    names = {
        Path(line).name for line in command("plot", study.out, "--format", "svg").stdout.split()
    }
    assert {"error.svg", "error-n.svg", "error-n.pdf", "kinds.svg"} <= names
    assert {"sign", ODD} <= texts_in(study.out / "plots/error.svg")


@pytest.mark.parametrize(
    ("table", "message", "runs"),
    [
        ('x = "m"\ny = "x"', "the nearest is 'n'", False),
        ('x = "n"\ny = "x"\nwhere = { n = 3 }', "the nearest is '2'", False),
        ('x = "n"\ny = "x"\nlog_x = true', "the nearest is 'logx'", False),
        ('x = "n"\ny = "x"\nout = "a.jpg"', "the nearest is 'png'", False),
        ('x = "n"\ny = "xx"', "the nearest is 'x'", True),
    ],
)
def test_a_wrong_plot_table_is_refused_as_early_as_it_can_be(tmp_path, table, message, runs):
    study = Study(tmp_path, settings=f"[grid]\nn = [1, 2]\n[[plot]]\n{table}")
    result = study.run()
    assert result.exit_code == 2 and message in result.stderr
    assert bool(study.calls) == runs


@pytest.mark.parametrize("name", ["xx", "word"])
@pytest.mark.parametrize(
    "table",
    [
        '[[plot]]\nx = "n"\ny = "{}"',
        '[solve]\nparameter = "k"\nrange = [1, 2]\nat_most = 2\nmeasure = "{}"',
    ],
)
def test_a_wrong_measure_is_refused_after_the_first_trial_which_is_kept(tmp_path, table, name):
    source = """
    def run(*, rng, n, k=1):
        time.sleep(0.2 * (0 < len(SEEN) < 3))
        SEEN.append(note(n, k))
        return {"x": rng.random(), "word": "text"}
    SEEN = []
    """
    settings = f"trials = 20\n[grid]\nn = [1, 2]\n{table}"
    study = Study(tmp_path, source, settings.format(name))
    for _ in range(2):
        result = study.run()
        assert result.exit_code == 2 and f"{name!r}; the nearest is 'x'" in result.stderr
        assert 1 <= len(study.calls) <= 2
    stored = len(ib.load_sweep(study.out))
    assert stored and study.run("--dry-run").exit_code == 2
    study.write(settings=settings.format("x"))
    assert study.run_again()[2] == len(study.results) - stored


def test_a_plot_may_name_a_measure_that_only_later_trials_return(tmp_path):
    source = "def run(*, rng, n): return {'x': 0} | ({'late': n} if n > 1 else {})"
    study = Study(tmp_path, source, 'trials = 9\n[grid]\nn = [1, 2]\n[[plot]]\nx = "n"\ny = "late"')
    study.run_again()
    assert (study.out / "plots/late-n.pdf").is_file()


def test_tables_escape_text_and_match_their_digits_to_the_intervals(study, tmp_path):
    def written(value, suffix):
        options = ["--rows", "kind", "--columns", "n", "--value", value, "--where", "eps=.1"]
        assert (
            command("table", study.out, *options, "--out", tmp_path / f"t.{suffix}").exit_code == 0
        )
        return (tmp_path / f"t.{suffix}").read_text("utf-8")

    values = errors(study, n=100, kind="sign", eps=0.1)
    mean, (low, high) = values.mean(), interval(values)
    assert 0.001 < (high - low) / 2 < 0.01
    latex = written("error", "tex")
    assert rf"& ${mean:.4f}\;[{low:.4f}, {high:.4f}]$ &" in latex
    assert "\n{[}a\\_b{]} \\& 5\\% \\$\\textbackslash{}x\\{$\\varepsilon$\\}\\textbar{} & " in latex
    assert re.findall(r"\\(\w+)rule", latex) == ["top", "mid", "bottom"]
    assert r"| \[a\_b\] \& 5% \$\\x{ε}\| | 1.250 | 12.50 | 125 |" in written("fixed", "md")
    assert re.search(r"\| \(3\.\d\d \[\d\.\d\d, 3\.\d\d\]\) × 10⁻¹⁰ \|", written("tiny", "md"))
    assert "| sign | 1.00 [0.74, 1.00] |" in written("failed", "md")
    row = pd.read_csv(StringIO(written("error", "csv"))).iloc[0]
    assert list(row[["n = 100", "n = 100 low", "n = 100 high"]]) == [
        round(v, 4) for v in (mean, *interval(values))
    ]


def test_tables_and_fits_pool_no_parameter(study):
    table = printed("table", study.out, "--rows", "n", "--columns", "kind", "--value", "error")
    assert list(table)[:3] == ["n", "eps", "sign"] and len(table) == 6
    fits = printed("fit", study.out, "--x", "n", "--y", "error", "--by", "kind")
    assert (
        list(fits)[:5] == ["kind", "eps", "exponent", "low", "high"] and fits["note"].isna().all()
    )
    means = [errors(study, n=n, kind="sign", eps=0.1).mean() for n in (10, 100, 1000)]
    slope, level = np.polyfit(np.log([10, 100, 1000]), np.log(means), 1)
    assert list(fits.loc[0, ["exponent", "factor"]]) == pytest.approx(
        [slope, np.exp(level)], rel=1e-5
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("plot --x m --y error --out a.pdf", "unknown parameter 'm'; the nearest is 'n'"),
        ("plot --x n --y eror --out a.pdf", "the nearest is 'error'"),
        ("plot --x n --y error --by n --out a.pdf", "'n' is given twice"),
        ("plot --x n --y error --band decile --out a.pdf", "the nearest is 'deciles'"),
        ("plot --x kind --y error --logx --out a.pdf", "no logarithmic scale"),
        ("plot --by kind", "needs --x, --y and --out"),
        ("table --rows n --value error --where kind=sing", "the nearest is 'sign'"),
        ("table --rows n --value error --where n=900", "the nearest is '1000'"),
        ("table --rows n --value error --where n", "PARAMETER=VALUE"),
        ("table --rows n --value error --out a.txt", "the nearest is 'tex'"),
        ("fit --x n --y x", "needs positive numbers"),
        ("fit --x n --y error --where n=10", "two values of 'n'"),
    ],
)
def test_wrong_names_are_refused(study, words, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, *options = words.split()
    result = command(name, study.out, *options)
    assert result.exit_code == 2 and message in result.stderr and not list(tmp_path.iterdir())


def test_two_versions_of_the_code_are_compared_in_pairs(tmp_path):
    source = "def run(*, rng, n): return {'x': rng.normal() + 0 * (n - 2), 'same': rng.random()}"
    study = Study(tmp_path, source, "trials = 5\n[grid]\nn = [1, 2, 3]")
    study.run_again()
    study.write(source.replace("0 *", "0.01 *"), "trials = 8\n[grid]\nn = [3, 2, 1, 4]")
    study.run_again()
    study.write(source)  # and back, which keeps the numbers
    study.run_again()
    found = printed("compare", f"{study.out}@1", f"{study.out}@2").set_index(["measure", "n"])
    assert list(found.loc["x", "difference"]) == pytest.approx([-0.01, 0, 0.01, 0.02])
    assert list(found.loc["x", "verdict"]) == ["lower", "no difference shown", "higher", "higher"]
    assert set(found.loc["same", "verdict"]) == {"no difference shown"} and set(found["pairs"]) == {
        8
    }
    result = command("compare", study.out, f"{study.out}@3")
    assert result.exit_code == 2 and f"{study.out}@2: 32 trials" in result.stderr


def test_a_version_knows_the_cells_that_ran_before_its_grid_gained_a_parameter(tmp_path):
    study = Study(tmp_path)
    study.run_again()
    study.write(settings="[grid]\nn = [1, 2]\nscale = [1.0, 2.0]")
    study.run_again()
    now, first = (
        ib.tabulate_sweep(folder, rows="n", columns="scale", value="x")
        for folder in (study.out, f"{study.out}@1")
    )
    pd.testing.assert_frame_equal(first, now)


def test_folders_share_the_cells_at_a_parameters_default(study, tmp_path, caplog):
    other = Study(
        tmp_path,
        SOURCE,
        "seed = 1\ntrials = 5\n[grid]\nn = [10, 7]\nkind = 'sign'\nshift = [0.0, 1.0]",
    )
    other.run_again()
    found = ib.compare_sweeps(study.out, other.out).set_index("measure").loc["error"]
    assert found[["n", "kind", "eps", "shift", "pairs"]].tolist() == [10, "sign", 0.1, 0, 0]
    assert "11 cells of the first sweep, 3 of the second" in caplog.text
    expected = (
        errors(other, n=10, shift=0).mean() - errors(study, n=10, kind="sign", eps=0.1).mean()
    )
    assert found["difference"] == pytest.approx(expected)
    other.write(settings="[grid]\nn = 7\nkind = 'sign'")
    other.run_again()
    result = command("compare", study.out, other.out)
    assert result.exit_code == 2 and "no value of 'n' in common" in result.stderr


def test_a_store_of_the_first_format_is_a_study_too(tmp_path):
    released = Path(__file__).parents[1] / "released"
    (tmp_path / "store.sqlite").write_bytes((released / "sweep-1.sqlite").read_bytes())
    trials = pd.read_csv(released / "sweep-1.csv").query("status == 'ok'")
    table = ib.tabulate_sweep(f"{tmp_path}@1", rows="n", value="x").dropna(subset="x")
    expected = trials.groupby(list(table)[:-3], sort=False)["x"].mean()
    assert sorted(table["x"]) == pytest.approx(sorted(expected))
    assert set(ib.compare_sweeps(tmp_path, f"{tmp_path}@1")["difference"]) == {0}
