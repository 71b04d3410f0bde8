"""A user's study in a folder: a sweep file, its module, and the commands run on them."""

import os
import subprocess
import sys
import textwrap
import time
from itertools import product
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import brentq
from typer.testing import CliRunner

import infobench
from infobench.cli import app
from infobench.harness.table import build_table

# Each call leaves a line in `calls`, so that tests can see what ran.
PRELUDE = """
import os, signal, time
from pathlib import Path
HERE = Path(__file__).parent
def note(*words):
    with open(HERE / "calls", "a") as calls:
        print(*words, file=calls)
"""
DRAW = """
def run(*, rng, n, scale=1.0):
    note(n, scale)
    return {"x": scale * rng.random()}
"""


class Study:
    def __init__(self, folder, source=DRAW, settings="[grid]\nn = [1, 2]"):
        self.folder, self.file, self.out = folder, folder / "study.toml", folder / "out"
        self.write(source, settings)

    def write(self, source=None, settings=None):
        if source is not None:
            (self.folder / "study.py").write_text(PRELUDE + textwrap.dedent(source), "utf-8")
        if settings is not None:
            self.file.write_text(f'experiment = "study:run"\n{textwrap.dedent(settings)}', "utf-8")

    def run(self, *options):
        return command("sweep", self.file, "--out", self.out, *options)

    def start(self, *options, **popen):
        """The same command in a process of its own."""
        arguments = ["-m", "infobench", "sweep", self.file, "--out", self.out, *options]
        environment = os.environ | {"PYTHONPATH": str(Path(infobench.__file__).parents[1])}
        popen = {"env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | popen
        return subprocess.Popen([sys.executable, *arguments], text=True, **popen)

    def run_again(self, *options):
        """What it says, the values of `x`, and how many trials ran."""
        before, result = len(self.calls), self.run(*options)
        assert result.exit_code == 0, result.output
        return result.stderr, list(self.results["x"]), len(self.calls) - before

    @property
    def calls(self):
        path = self.folder / "calls"
        return path.read_text().splitlines() if path.exists() else []

    @property
    def results(self):
        return pd.read_csv(self.out / "results.csv")


def command(*arguments):
    return CliRunner().invoke(app, [str(a) for a in arguments], catch_exceptions=False)


def table_of(measure, grid, trials=1, rng=None):
    """The table of a sweep that is run here. `grid` is a dict of lists, or a list of cells."""
    cells = grid
    if isinstance(grid, dict):
        cells = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    rows = [
        (place, trial, "ok", "", measure(rng, **cell))
        for place, cell in enumerate(cells)
        for trial in range(trials)
    ]
    return build_table(cells, rows, [trials] * len(cells))


def halls_interval(estimate, error, skew, freedom, confidence):
    """Student's interval joined with Hall's, whose cubic is solved numerically here."""

    def excess(t, quantile):
        return t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6 - quantile

    quantiles = stats.t.interval(confidence, freedom)
    ends = [*quantiles, *(brentq(excess, -99, 99, (quantile,)) for quantile in quantiles)]
    return estimate - error * max(ends), estimate - error * min(ends)


def local_cluster(**options):
    distributed = pytest.importorskip("distributed")
    loopback = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    return distributed.LocalCluster(host="127.0.0.1", silence_logs=50, **loopback, **options)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
