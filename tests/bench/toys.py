"""A toy project in the current folder, whose calls move a clock of its own by set costs."""

import subprocess
from pathlib import Path

from typer.testing import CliRunner

from infobench.cli import app

PACKAGE = """
import time
now = [0.0]
def work(name):
    {first}
    time.perf_counter = lambda: now[0]
    now[0] += {costs}[name]
"""
SUITE = """
import pytest, toy
@pytest.mark.parametrize("name", {names})
def test_work(benchmark, name):
    benchmark.pedantic(toy.work, (name,), warmup_rounds=1)
"""


def git(*arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *identity, *arguments], text=True).strip()


def commit():
    git("add", ".")
    git("commit", "--allow-empty", "-qm", "Next")
    return git("rev-parse", "HEAD")


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def set_costs(first="", path="toy/__init__.py", **costs):
    write(path, PACKAGE.format(first=first, costs=costs))


def set_benchmarks(*names, preamble=""):
    write("tests/test_it.py", preamble + SUITE.format(names=names))


def files():
    """With those of git itself."""
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def bench(*arguments):
    return CliRunner().invoke(app, ["bench", *arguments], catch_exceptions=False)


def verdicts(result):
    rows = [line.split() for line in result.stdout.splitlines() if line.startswith("work[")]
    return {name[5:-1]: " ".join(rest) for name, *rest in rows}
