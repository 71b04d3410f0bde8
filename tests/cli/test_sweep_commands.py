import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import infobench as ib
from infobench.claims import all_claims, check
from infobench.harness import AtMost
from tests.studies import Study, command

COIN = """
def run(*, rng, p, label="plain"):
    note(p)
    return {"failed": rng.random() < p, "bound": 0.2, "../size": rng.normal(), "=sum": "@text"}
"""
PRINTED = "mu-triangle-as-printed"


def test_a_users_bound_gets_a_verdict_plots_and_a_report(tmp_path):
    study = Study(tmp_path, COIN, "trials = 60\n[grid]\np = [0.0, 0.01]")
    result = study.run()
    assert (result.exit_code, "Verdict: holds" in result.stdout) == (0, True)
    assert {path.name for path in (study.out / "plots").iterdir()} == {"failed.png", "_size.png"}

    labels = '["=1+1", "<script>$x^$</script>"]'
    study.write(COIN.replace("../size", "size"), f"trials = 60\n[grid]\np = 0.9\nlabel = {labels}")
    result = study.run()
    assert (result.exit_code, "Verdict: refuted" in result.stdout) == (1, True)
    assert {path.name for path in (study.out / "plots").iterdir()} == {"failed.png", "size.png"}
    assert list(study.results.loc[0, ["label", "'=sum"]]) == ["'=1+1", "'@text"]
    page = (study.out / "report.html").read_text("utf-8")
    assert "&lt;script&gt;" in page and "<script" not in page

    ran, loaded = len(study.calls), ib.load_sweep(study.out)
    assert (loaded.attrs["verdict"], loaded["label"][0]) == ("refuted", "=1+1")
    np.testing.assert_allclose(loaded["size"], study.results["size"], rtol=1e-12)
    (tmp_path / "study.py").unlink()
    assert command("plot", study.out, "--format", "svg").exit_code == 0
    assert (study.out / "plots" / "size.svg").read_text("utf-8").startswith("<?xml")
    assert len(study.calls) == ran


def test_a_dry_run_estimates_and_stores_nothing(tmp_path):
    source = """
    def run(*, rng, n):
        held = b"x" * 200_000_000
        time.sleep(0.02)
        return {}
    """
    study = Study(tmp_path, source, "trials = 100_000\n[grid]\nn = [1, 2]")
    result = study.run("--dry-run")
    assert (result.exit_code, study.out.exists()) == (0, False)
    assert "2 cells, 200000 trials" in result.stdout
    amount, unit = re.search(r"time: about ([\d.]+) (\w+)", result.stdout).groups()
    assert float(amount) * {"minutes": 60, "hours": 3600, "days": 86400}[unit] >= 4000
    assert 200 < int(re.search(r"(\d+) MB", result.stdout)[1]) < 1000


def test_a_claim_is_swept_over_a_users_file(tmp_path):
    rows = np.random.default_rng(0).dirichlet(np.ones(4), 12)
    np.save(tmp_path / "rows.npy", rows)
    file = tmp_path / "mine.toml"
    file.write_text('experiment = "mu-triangle"\n[grid]\ndivergence="kl"\nn=12\ndata="rows.npy"')
    found = ib.sweep(file, out=tmp_path)
    assert found.attrs["verdict"] == "holds"
    assert found["ratio"][0] == ib.mu_similarity(rows, "kl").triangle_ratio
    assert (tmp_path / "plots" / "mu-triangle.png").exists()


def test_reproduce_writes_its_files_and_fails_on_an_unexpected_verdict(tmp_path, monkeypatch):
    options = ("reproduce", "--only", PRINTED, "--jobs", 1, "--out", tmp_path)
    assert command(*options).exit_code == 0
    claims = pd.read_csv(tmp_path / "claims.csv")
    assert (list(claims["id"]), list(claims["verdict"])) == ([PRINTED], ["refuted"])
    assert pd.read_csv(tmp_path / f"{PRINTED}.csv")["measured"][0] == 2
    page = (tmp_path / "report.html").read_text("utf-8")
    for part in ("wrong as printed", "a = 0, b = 1, c = 2", f"--only {PRINTED}", np.__version__):
        assert part in page
    assert set(re.findall(r'(?:src|href)="(#|data:|[^"]*)', page)) == {"#", "data:"}
    assert str(tmp_path) not in page
    pd.testing.assert_frame_equal(ib.load_sweep(tmp_path, PRINTED), check(PRINTED).trials)
    assert [path.name for path in ib.plot_sweep(tmp_path, "pdf")] == [f"{PRINTED}.pdf"]

    lenient = replace(all_claims()[PRINTED], rules=[AtMost("ratio", 100)])
    monkeypatch.setitem(all_claims(), PRINTED, lenient)
    result = command(*options)
    assert (result.exit_code, "UNEXPECTED" in result.stdout) == (1, True)
    assert "wrong as printed" not in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("options", [["--only", "mu-regoin"], ["--profile", "slow"]])
def test_reproduce_refuses_unknown_names(tmp_path, options):
    result = command("reproduce", "--out", tmp_path / "out", *options)
    assert (result.exit_code, "the nearest is" in result.stderr) == (2, True)


def test_a_bound_that_is_also_a_parameter_gets_a_verdict(tmp_path):
    source = 'def run(*, rng, bound): return {"failed": 1, "bound": bound}'
    result = Study(tmp_path, source, "trials = 9\n[grid]\nbound = [0.1, 2.0]").run()
    assert result.exit_code == 1
    assert "Verdict: refuted\nBy cell: 1 refuted, 1 no evidence" in result.stdout


def test_what_one_grid_sets_and_another_measures_is_exported(tmp_path):
    source = 'def run(*, rng, n, d=None): return {"d": d or 7}'
    study = Study(tmp_path, source, "[[grid]]\nn = 1\nd = 3\n[[grid]]\nn = 2")
    assert study.run().exit_code == 0
    assert list(study.results["d"]) == [3, 7]


@pytest.mark.filterwarnings("ignore:overflow:RuntimeWarning")
def test_awkward_values_cost_no_more_than_their_trial_or_plot(tmp_path):
    source = """
    import numpy as np
    def run(*, rng, i):
        x = [np.ma.masked, np.ma.array([2.0]).mean(), 10**5000][i]
        return {"x": x, "name": "a\\udc80", "wide": 1.7e308 * (-1) ** i}
    """
    study = Study(tmp_path, source, "[grid]\ni = [0, 1, 2]")
    result = study.run()
    assert (result.exit_code, "could not be made" in result.stdout) == (1, True)
    np.testing.assert_array_equal(study.results["x"], [np.nan, 2, np.nan])
    assert study.results["name"][0] == "a\\udc80"
    assert "past the range of a float" in study.results["message"][2]
    assert (study.out / "report.html").exists()
