import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from infobench.cli import app

# All of a sample's mass is in one bin, so its distances are those of the bins: 5, 10 and 5.
NAMED = ",a,b,c\nu,7,0,0\nv,0,2,0\nw,0,0,4\n"
NUMBERED = "7,0,0\n0,2,0\n0,0,4\n"
LONG = "sample,feature,count\nu,a,7\nv,b,2\nw,c,4\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(command, samples, positions, *options):
        Path("x.csv").write_text(samples)
        Path("at.csv").write_text(positions)
        given = ["--long"] * (samples == LONG) + ["-d", "emd", "--positions", "at.csv", *options]
        return CliRunner().invoke(app, [command, "x.csv", *given])

    return invoke


def table(result):
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout), index_col=0)


@pytest.mark.parametrize(
    ("samples", "positions"),
    [
        (NAMED, "0\n5\n10\n"),
        (NAMED, "x\n0\n-5\n-10\n"),
        (NAMED, "0,5,10\n"),
        (NAMED, "0 0\n3 4\n6 8\n"),
        (NAMED, "x;y\n0,5;0\n3,5;4\n6,5;8\n"),
        (NAMED, "bin,x,y\nc,6,8\nunused,1,1\na,0,0\nb,3,4\n"),
        (NAMED, "x y\nc 6 8\na 0 0\nb 3 4\n"),
        (NAMED, "c,10\na,0\nb,5\n"),
        (LONG, "c,10\nunused,3\na,0\nb,5\n"),
        (NUMBERED, ",x\n2,10\n0,0\n1,5\n"),
        (NUMBERED, "x,y,total\n0,0,0\n3,0,4\n6,0,8\n"),
    ],
)
def test_positions_in_any_plain_layout(run, samples, positions):
    assert table(run("pairwise", samples, positions)).iloc[0].tolist() == [0, 5, 10]


@pytest.mark.parametrize(
    ("samples", "positions", "message"),
    [
        (NAMED, "0\n5\n", "2 positions, but the samples have 3 features"),
        (NAMED, "a,0\nb,5\nd,1\n", "no position for 'c'"),
        (NAMED, "a,0\nb,5\nc,1\nb,2\n", "repeats 'b'"),
        (NAMED, "a,0\nb,\nc,1\n", "'' is not a finite number"),
        (NAMED, "0,0\n5,1\n7\n", "rows differ in length"),
        (NAMED, "", "no row of numbers"),
        (NUMBERED, "bin,x\n1,0\n2,5\n3,10\n", "may name the features or be a coordinate"),
        (LONG, "0\n5\n10\n", "needs labels"),
    ],
)
def test_doubtful_positions_are_refused(run, samples, positions, message):
    result = run("pairwise", samples, positions)
    assert result.exit_code == 2 and "at.csv: " in result.stderr and message in result.stderr


def test_the_other_commands_take_them(run):
    given = NAMED, "0,0\n3,4\n6,8\n"
    assert table(run("neighbors", *given, "-k", "1")).emd.tolist() == [5, 5, 5]
    points = table(run("embed", *given)).to_numpy()
    assert np.linalg.norm(points[0] - points[2]) == pytest.approx(10, rel=1e-3)
    Path("y.csv").write_text(",c,b,a\nu,1,0,0\nv,1,0,0\nw,1,0,0\n")
    assert table(run("paired", *given, "y.csv")).emd.tolist() == [10, 5, 0]
    assert "emd" in run("check", *given).stdout
    assert "no centroid rule" in run("cluster", *given, "-k", "2").stderr
    assert "js does not use them" in run("pairwise", *given, "-d", "js").stderr
    assert run("pairwise", *given, "--out", "at.csv").exit_code == 2


def test_arrays_keep_their_axes(run):
    np.save("a", np.eye(3)[None])
    np.save("b", np.eye(3)[None, ::-1])
    np.save("at", [0, 5, 10])
    command = ["paired", "a.npy", "b.npy", "-d", "emd"]
    for options, far in (([], 2), (["--positions", "at.npy"], 10)):
        found = table(CliRunner().invoke(app, command + options))
        assert list(found) == ["axis_1", "emd"] and found.emd.tolist() == [far, 0, far]
