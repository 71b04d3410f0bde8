"""`[solve]`, through the command."""

from io import StringIO
from pathlib import Path

import pandas as pd
import pytest

import infobench as ib
from infobench.harness.define.definition import define, read_settings
from infobench.harness.judge.differences import threshold_difference
from infobench.harness.running import estimate_sweep
from infobench.harness.trial import Result
from infobench.studies.stored import read_results
from infobench.studies.sweeps import plan_sweep
from tests.studies import Study, command, local_cluster, wait_for

FALLING = """
from infobench.harness import assume
def run(*, rng, n, k: int):
    note(n, k)
    assume(k < 2000, "k is too large")
    return {"error": (n / k) ** 0.5 * rng.lognormal(0, 0.05), "x": rng.random()}
"""
SOLVE = '[solve]\nparameter = "k"\nrange = [4, 1024]\nmeasure = "error"\nat_most = 0.1\n'


def settings(n="[1, 4]", trials=10, solve=SOLVE):
    return f"trials = {trials}\n[grid]\nn = {n}\n{solve}"


def solved(study):
    return pd.read_csv(study.out / "solved.csv", index_col="n")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("solve"), FALLING, settings("[0.01, 1, 4, 100]"))
    study.first = study.run()
    return study


def test_thresholds_are_found_and_those_outside_the_range_are_reported(finished):
    assert finished.first.exit_code == 0
    assert "2 solved, 1 below the range, 1 above the range" in finished.first.stdout
    assert "times as many" in finished.first.stdout
    found = solved(finished)
    assert list(found["status"]) == ["below the range", "solved", "solved", "above the range"]
    assert list(found["k"].isna()) == [True, False, False, True]
    assert (found.loc[0.01, "high"], found.loc[100, "low"]) == (4, 1025)
    for n in (1, 4):
        assert 85 * n < found.loc[n, "low"] <= 100 * n <= found.loc[n, "high"] < 115 * n
    assert found["trials"].sum() == len(finished.results) == len(finished.calls)
    assert {path.name for path in (finished.out / "plots").iterdir()} == {
        "k.png",
        "error.png",
        "x.png",
    }
    assert "above the range" in (finished.out / "report.html").read_text("utf-8")


def test_a_finished_search_runs_nothing_again(finished):
    before = solved(finished)
    assert "Nothing is left" in finished.run("--dry-run").stdout
    said, _, ran = finished.run_again()
    assert ran == 0 and "dropped" not in said and solved(finished).equals(before)


def test_thresholds_are_plotted_tabulated_fitted_and_compared(finished, caplog):
    fit = ib.fit_sweep(finished.out, x="n", y="k").iloc[0]
    assert fit["low"] < 1 < fit["high"] and "1 of 4 cells: above the range" in caplog.text
    line = ib.plot_sweep(finished.out, x="n", y="k").axes[0].lines[0]
    assert list(line.get_ydata()) == list(solved(finished)["k"].dropna())
    path = finished.folder / "k.md"
    ib.tabulate_sweep(finished.out, rows="n", value="k", out=path)
    assert "| 100 | [1025, ∞] |" in path.read_text("utf-8")
    assert set(ib.compare_sweeps(finished.out, f"{finished.out}@1")["verdict"]) == {
        "no difference shown"
    }


def test_thresholds_have_half_of_a_comparisons_risk_however_many_probes_there_are(finished):
    found = ib.compare_sweeps(finished.out, finished.out)
    searches = read_results(finished.out, None).study.searches
    expected = [threshold_difference(own, own, 0.05 / 2 / 2 / 4)[-1] for own in searches]
    assert list(found.query("measure == 'k'")["high"]) == expected


def test_infinite_limits_are_numbers_in_every_csv(finished):
    for words in (["table", "--rows", "n", "--value", "k"], ["compare", finished.out]):
        table = pd.read_csv(StringIO(command(words[0], finished.out, *words[1:]).stdout))
        assert table.filter(regex="low$").iloc[0, 0] == float("-inf")
        assert words[0] != "table" or table["k low"].iloc[-1] == 1025


@pytest.mark.parametrize("limit", [110, 150, 500])
def test_an_answer_just_short_of_skipped_values_is_found(tmp_path, limit):
    source = FALLING.replace("2000", str(limit)).replace("0.05", "0")
    study = Study(tmp_path, source, settings("1", 3, SOLVE.replace("1024", "100000000")))
    study.run_again()
    assert 100 <= solved(study).loc[1, "k"] <= 102


def test_a_measure_that_moves_away_from_its_target_is_not_said_to_need_more(tmp_path):
    study = Study(tmp_path, FALLING, settings("0.2", solve=SOLVE.replace("most", "least")))
    assert "1 wrong direction" in study.run().stdout
    assert solved(study)[["k", "low", "high"]].isna().all(axis=None)


@pytest.mark.parametrize("answer", [8, 900])
def test_a_dry_run_times_the_probes_near_the_answer(tmp_path, monkeypatch, answer):
    def timed(executor, worker, job, cell):  # a trial takes k microseconds
        k = cell.parameters["k"]
        return Result("ok", "", {"error": 0.1 * answer / k}, k / 1e6), 0

    monkeypatch.setattr("infobench.harness.run.estimate._time_once", timed)
    monkeypatch.setattr("infobench.harness.run.estimate._SECONDS_TO_STORE", 0)
    source = FALLING.replace("(n / k) ** 0.5", f"0.1 * {answer} / k")
    study = Study(tmp_path, source, settings("1", trials=20))
    plan = plan_sweep(define(read_settings(study.file), tmp_path, "quick"))
    estimated = estimate_sweep(plan, study.out, jobs=1).seconds
    study.run_again()
    assert 0.6 < estimated / (study.results["k"].sum() / 1e6) < 1.7


def test_probes_are_the_trials_of_a_grid_and_dask_finds_the_same(finished, tmp_path):
    probes = finished.results.query("n == 4")
    study = Study(tmp_path, FALLING, settings("4", solve=""))
    trials = ib.sweep(study.file, {"n": 4, "k": probes["k"].unique()}, out=tmp_path / "grid")
    assert list(trials["x"]) == pytest.approx(list(probes["x"]), rel=1e-12)
    study.write(settings=settings("4"))
    with local_cluster(n_workers=1, threads_per_worker=2) as dask:
        ib.sweep(study.file, out=study.out, scheduler=dask)
    assert list(solved(study).loc[4]) == list(solved(finished).loc[4])


def test_a_failed_probe_stops_its_search_only_and_the_next_run_carries_on(
    finished, tmp_path, caplog
):
    source = FALLING.replace(
        "    assume", "    assert (n, k) != (4, 256) or 'MENDED' in os.environ\n    assume"
    )
    study = Study(tmp_path, source, settings())
    result = study.run()
    assert result.exit_code == 1 and "times as many" not in result.stdout
    assert list(solved(study)["status"]) == ["solved", "unfinished"]
    ib.compare_sweeps(finished.out, study.out)
    assert "The second sweep has no threshold in 1 of 2 cells: unfinished" in caplog.text
    assert study.calls.count("4 256") == 10
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MENDED", "1")
        study.run_again()
    assert len(study.calls) == len(study.results) + 10
    assert solved(study).loc[4].equals(solved(finished).loc[4])


def test_a_killed_search_carries_on_to_the_same_answer(finished, tmp_path):
    pause = "    while k not in (64, 256) and 'PAUSE' in os.environ: time.sleep(0.05)\n    assume"
    study = Study(tmp_path, FALLING.replace("    assume", pause), settings("4"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PAUSE", "1")
        with study.start() as process:
            wait_for(lambda: len(study.calls) > 20)
            process.kill()
    assert ib.tabulate_sweep(study.out, rows="n", value="k")["k"].isna().all()
    assert study.run_again()[2] == len(study.results) - 20
    assert solved(study).loc[4].equals(solved(finished).loc[4])


def test_a_changed_file_starts_the_search_over(tmp_path):
    source = """
    def run(*, rng, n, k):
        return {"error": float((HERE / "scale").read_text()) / k, "x": 0}
    """
    study, found = Study(tmp_path, source, settings("1", trials=3)), []
    for scale in ("1", "50", "1"):
        (tmp_path / "scale").write_text(scale)
        study.run_again()
        found.append(solved(study).loc[1])
    assert found[0]["k"] == 10 and 500 <= found[1]["k"] <= 510 and found[2].equals(found[0])
    # Probes that are out of the plan while the file changes are checked when they come back.
    for scale, target in (("1", "0.002"), ("2", "0.1")):
        (tmp_path / "scale").write_text(scale)
        study.write(settings=settings("1", 3, SOLVE.replace("0.1", target)))
        study.run_again()
    assert solved(study).loc[1, "k"] == 20


def test_skipped_probes_a_rising_measure_and_a_target_that_changes(tmp_path):
    study = Study(
        tmp_path, FALLING, settings("[10, 30]", solve=SOLVE.replace("4, 1024", "900, 9000"))
    )
    study.run_again()
    assert list(solved(study)["status"]) == ["solved", "not measured"]
    assert solved(study).loc[10, "k"] == pytest.approx(1000, rel=0.1)

    rising = "def run(*, rng, n, k: float): return {'error': k**2, 'x': 0}"
    study.write(rising, settings("1", 3, SOLVE.replace("4, 1024", "0, 1").replace("most", "least")))
    study.run_again()
    assert 0.1**0.5 <= solved(study).loc[1, "k"] <= 1.02 * 0.1**0.5
    study.write(settings=settings("1\nk = 1", solve=""))
    study.run_again()
    assert not (study.out / "solved.csv").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"k"', '"kk"', "unknown parameter 'kk'; the nearest is 'k'"),
        ('"k"', '"n"', "must leave it out"),
        ('"error"', '"eror"', "the nearest is 'error'"),
        ("at_most", "atmost", "the nearest is 'at_most'"),
        ("at_most = 0.1", "", "one number as its target"),
        ("4, 1024", "9, 4", "lower end first"),
        ("4, 1024", "4.5, 9", "k = 4.5"),
        ("0.1", "0.1\nshare = 50", "at most 1"),
    ],
)
def test_a_wrong_table_is_refused(tmp_path, old, new, message):
    result = Study(tmp_path, FALLING, settings(solve=SOLVE.replace(old, new))).run()
    assert result.exit_code == 2 and message in result.stderr


def test_the_example_study_is_the_manuals_and_runs(tmp_path):
    root = Path(__file__).parents[2]
    manual = (root / "docs/sweeps.md").read_text("utf-8")
    for name in ("needed.toml", "projections.py"):
        assert (root / "experiments/example" / name).read_text("utf-8") in manual
    grid = {"n": [8, 32], "kind": ["sign", "hadamard"]}
    ib.sweep(root / "experiments/example/needed.toml", grid, trials=5, out=tmp_path)
    assert (tmp_path / "plots/needed.pdf").read_bytes().startswith(b"%PDF")
    result = command("fit", tmp_path, "--x", "n", "--y", "k", "--by", "kind")
    assert pd.read_csv(StringIO(result.stdout))["exponent"].between(0.1, 0.9).all()
