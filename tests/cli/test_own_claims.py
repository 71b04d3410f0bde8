"""A researcher's own claims, starting from the manual's first example."""

import re
from pathlib import Path

import pandas as pd
import pytest

import infobench as ib
from tests.studies import command

MANUAL = (Path(__file__).parents[2] / "docs/claims.md").read_text("utf-8")
PAPER, CONTROLS = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)


@pytest.fixture
def paper(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("paper.py").write_text(PAPER, "utf-8")
    return Path("paper.py")


def written(folder):
    return {p.name: p.read_bytes() for p in Path(folder).iterdir() if "sqlite" not in p.name}


def test_a_file_of_claims_gets_verdicts_plots_and_a_report(paper):
    assert command("reproduce", paper).exit_code == 0
    claims = pd.read_csv("results/paper/claims.csv", index_col="id")
    assert claims["verdict"].to_dict() == {"pinsker": "holds", "pinsker-too-strong": "refuted"}
    assert claims["counterexample"]["pinsker-too-strong"].startswith("p = (")
    first = written("results/paper")
    assert {"pinsker.png", "pinsker.csv"} < first.keys()
    page = first["report.html"].decode()
    assert "TV ≤ √(KL/3)." in page and "Venkatasubramanian" not in page

    assert command("reproduce", paper, "--out", "again", "--jobs", 1).exit_code == 0
    assert written("again") == first
    assert command("reproduce", paper, "--seed", 5, "--only", "pinsker").exit_code == 0
    assert written("results/paper/only/seed-5")["pinsker.csv"] != first["pinsker.csv"]

    paper.unlink()
    assert ib.load_sweep("again", "pinsker-too-strong").attrs["verdict"] == "refuted"
    assert [path.read_bytes() for path in ib.plot_sweep("again")] == [
        first["pinsker.png"],
        first["pinsker-too-strong.png"],
    ]


def test_controls_are_planted_in_the_workers_and_a_missed_one_fails_the_run(paper):
    extra = 'replace(PINSKER, id="blunt", controls=SHARP.controls[1:])'
    paper.write_text(f"{PAPER}{CONTROLS.partition('assert')[0]}CLAIMS = [SHARP, {extra}]", "utf-8")
    result = command("reproduce", paper, "--controls", "--jobs", 1, "--out", "out")
    assert (result.exit_code, "2 of 3 controls caught" in result.stdout) == (1, True)
    found = pd.read_csv("out/controls.csv")
    assert list(found["verdict"]) == ["refuted", "refuted", "holds"]
    assert list(pd.read_csv("out/claims.csv")["verdict"]) == ["holds", "holds"]
    assert "TV 5% too small." in Path("out/report.html").read_text("utf-8").partition("Missed")[2]


def test_a_claim_is_swept_over_other_grids(paper):
    Path("wide.toml").write_text('experiment = "paper:PINSKER"\n[grid]\nd = 2\nconstant = 0.4')
    result = command("sweep", "wide.toml")
    assert (result.exit_code, "100 trials\nVerdict: refuted" in result.stdout) == (1, True)
    notebook = {"__name__": "__main__"}
    exec(PAPER, notebook)
    trials = ib.sweep(notebook["PINSKER"], {"d": 3}, trials=4)
    assert (len(trials), trials.attrs["verdict"]) == (4, "holds")
    assert ib.load_sweep("sweeps/pinsker").attrs["verdict"] == "holds"


def test_a_sweep_file_beside_it_gives_the_grids(paper):
    paper.write_text(f"{PAPER}CLAIMS = [replace(PINSKER, grid=None, trials=None)]", "utf-8")
    Path("pinsker.toml").write_text("trials = 2\n[grid]\nd = 2\n[full]\ntrials = 7")
    assert command("reproduce", paper, "--profile", "full", "--out", "out").exit_code == 0
    assert list(pd.read_csv("out/claims.csv")["trials"]) == [7]


@pytest.mark.parametrize(
    ("ending", "status", "message"),
    [
        ("del CLAIMS", 2, "has no list CLAIMS"),
        ("CLAIMS = [pinsker]", 2, "must be a list of Claim"),
        ("CLAIMS = [PINSKER] * 2", 2, "two claims with the id"),
        ("replace(PINSKER, id='../x')", 2, "id names its files"),
        ("replace(PINSKER, rules=AtMost('share', 1))", 2, "rules must be a list"),
        ("CLAIMS = [replace(PINSKER, grid=None)]", 2, "no value for the parameter 'd'"),
        ("CLAIMS = [replace(PINSKER, rules=[AtMost('example', 1)])]", 2, "needs numbers"),
        ("CLAIMS = [replace(PINSKER, rules=[AtMost('shre', 1)])]", 1, "the nearest is 'share'"),
    ],
)
def test_mistakes_are_named(paper, ending, status, message):
    paper.write_text(PAPER + ending, "utf-8")
    result = command("reproduce", paper, "--jobs", 1)
    assert (result.exit_code, message in result.output) == (status, True)
