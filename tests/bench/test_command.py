"""`infobench bench` on a small repository whose clock is simulated, so no test is timed."""

import json
import os
import subprocess

import pytest
from typer.testing import CliRunner

from infobench.bench import comparison, history, peers
from infobench.cli import app

PACKAGE = """
import time
now = [0.0]
COSTS = {costs}
def work(name):
    time.perf_counter = lambda: now[0]
    now[0] += COSTS[name]
"""
SUITE = """
import pytest, infobench
@pytest.mark.core
@pytest.mark.parametrize("name", {names})
def test_work(benchmark, name):
    benchmark.pedantic(infobench.work, (name,))
"""


def git(*arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *identity, *arguments], text=True)


def write(folder, **costs):
    (folder / "infobench" / "__init__.py").write_text(PACKAGE.format(costs=costs))
    (folder / "tests" / "benchmarks" / "test_it.py").write_text(SUITE.format(names=list(costs)))


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr(comparison, "LOOKS", (2,))
    monkeypatch.setattr(comparison, "_SECONDS_PER_ROUND", 0)
    for folder in ("infobench", "tests/benchmarks"):
        os.makedirs(folder)
    (tmp_path / "pyproject.toml").write_text("[tool.pytest.ini_options]\nmarkers = ['core']\n")
    write(tmp_path, same=1.0, worse=1.0, better=1.0, gone=1.0, broken=1.0)
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "<script>first</script>")
    return tmp_path


def bench(*arguments):
    return CliRunner().invoke(app, ["bench", *arguments], catch_exceptions=False)


def test_every_benchmark_gets_a_verdict_and_the_tree_is_untouched(repository):
    write(repository, same=1.0, worse=1.2, better=0.5, new=1.0, broken=None)
    before = {path: path.read_bytes() for path in repository.rglob("*") if path.is_file()}
    result = bench("--against", "HEAD")
    lines = [line.split()[:3] for line in result.stdout.splitlines() if line.startswith("work")]
    assert [line[:2] for line in lines] == [
        ["work[better]", "faster"],
        ["work[broken]", "failed"],
        ["work[gone]", "vanished"],
        ["work[new]", "added"],
        ["work[same]", "unchanged"],
        ["work[worse]", "slower"],
    ]
    assert lines[-1][2] == "1.20"
    assert result.exit_code == 1
    assert before == {path: path.read_bytes() for path in repository.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("keyword", "status"), [("same", 0), ("worse", 1), ("nothing", 2)])
def test_exit_status(repository, keyword, status):
    write(repository, same=1.0, worse=1.2, better=1.0, gone=1.0, broken=1.0)
    assert bench("--against", "HEAD", "-k", keyword).exit_code == status


def test_an_unknown_commit_is_named(repository):
    result = bench("--against", "--output=x")
    assert result.exit_code == 2
    assert "names no commit" in result.stderr


def test_a_run_is_saved_with_its_commit_and_drawn(repository, monkeypatch):
    monkeypatch.setenv("PYTEST_PLUGINS", "pytest_benchmark.plugin")
    assert bench("-k", "same").exit_code == 0
    (saved,) = (repository / ".benchmarks" / "runs").iterdir()
    run = json.loads(saved.read_text())
    assert (run["format"], run["commit"]["id"]) == (1, git("rev-parse", "HEAD").strip())
    assert list(run["results"]) == ["work[same]"]
    page = (repository / ".benchmarks" / "history.html").read_text("utf-8")
    assert "&lt;script&gt;first" in page
    assert "<script>" not in page


def test_steps_are_marked_within_a_machine_only(tmp_path, monkeypatch):
    for k, (machine, seconds) in enumerate([("a", 1), ("b", 9), ("a", 1), ("b", 9), ("a", 2)]):
        monkeypatch.setattr(history, "machine", lambda machine=machine: machine)
        commit = {"id": str(k) * 40, "order": [k, 0], "subject": "", "modified": False}
        history.save_run(tmp_path, commit, {"job": {"seconds": seconds}})
    page = history.write_page(tmp_path).read_text("utf-8")
    assert page.count("<li>") == 1
    assert "×2.00</b> at 4444444" in page


PEER_SUITE = """
import os, pytest
@pytest.mark.peers
@pytest.mark.parametrize("name", [pytest.param(n, marks=pytest.mark.blas) for n in "ab"] + ["c"])
def test_job(benchmark, name):
    kernel = os.environ.get("TOY_KERNEL", "") + os.environ.get("TOY_CACHE", "") or "own"
    ratio = {"a": (3, 2), "b": (4, 5), "c": (7, 6)}[name][kernel == "own"]
    benchmark.pedantic(int)
    benchmark.extra_info.update(
        peer="Other", blas=kernel, ratio=ratio, ratio_range=(ratio, ratio), floor=None,
        own_seconds=1, peer_seconds=ratio, errors=None,
    )
"""


def test_a_peer_keeps_the_better_of_its_blas_settings(repository, monkeypatch):
    monkeypatch.setenv("PYTEST_PLUGINS", "pytest_benchmark.plugin")
    monkeypatch.setattr(peers, "_BLAS_SETTINGS", ("TOY_KERNEL", "TOY_CACHE"))
    monkeypatch.setenv("TOY_KERNEL", "Old")
    monkeypatch.setenv("TOY_CACHE", "1")
    (repository / "tests" / "benchmarks" / "test_it.py").write_text(PEER_SUITE)
    assert bench("--peers").exit_code == 0
    (saved,) = (repository / "docs" / "peers").iterdir()
    rows = json.loads(saved.read_text())["results"].values()
    assert [(row["ratio"], row["blas"]) for row in rows] == [(2, "own"), (4, "Old1"), (7, "Old1")]
    page = (repository / "docs" / "peers.md").read_bytes()
    assert bench("--peers", "-k", "job[c]").exit_code == 0
    (repository / "docs" / "peers.md").unlink()
    assert bench("--peers", "--redraw").exit_code == 0
    assert (repository / "docs" / "peers.md").read_bytes() == page


@pytest.mark.parametrize("place", ["elsewhere", "inside"])
def test_another_repository_is_never_given_our_suite(repository, tmp_path_factory, place):
    other = tmp_path_factory.mktemp("other") if place == "elsewhere" else repository / "other"
    other.mkdir(exist_ok=True)
    os.chdir(other)
    git("init", "-q")
    result = CliRunner().invoke(app, ["bench", "--against", "HEAD"])
    assert (result.exit_code, "not in a clone of infobench" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--cores --peers", "choose one"),
        ("32", "need --cores"),
        ("--redraw", "needs --peers"),
        ("--peers --redraw", "no saved run"),
        ("--cores 1", "equal to 2"),
    ],
)
def test_options_that_do_not_fit_are_refused(repository, arguments, words):
    result = bench(*arguments.split())
    assert (result.exit_code, words in result.stderr) == (2, True)
