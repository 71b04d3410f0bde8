"""`infobench bench` on small repositories whose clock is simulated, so no test is timed."""

import json
import os
from pathlib import Path

import pytest

from infobench.bench import peers
from tests.bench.toys import bench, commit, files, git, set_benchmarks, set_costs, verdicts, write


def test_every_benchmark_gets_a_verdict_and_the_repository_is_untouched(repository):
    set_costs(same=1, worse=1, better=1, gone=1, broken=1, later=1)
    set_benchmarks("same", "worse", "better", "gone", "broken")
    commit()
    set_costs(same=1, worse=1.2, better=0.5, new=1, broken=None, later=1)
    set_benchmarks("same", "worse", "better", "new", "broken", "later")
    write("pytest.ini", "[pytest]\nfilterwarnings = error")
    git("add", "toy")
    before, table = files(), repository.parent / "summary.md"
    result = bench("--against", "HEAD", "--summary", str(table))
    assert verdicts(result) == {
        "better": "faster 0.50 (0.50 to 0.50)",
        "broken": "failed TypeError: unsupported operand type(s) for +=: 'float' and 'NoneType'",
        "gone": "vanished",
        "later": "unchanged 1.00 (1.00 to 1.00) added",
        "new": "added it could not run before: KeyError: 'new'",
        "same": "unchanged 1.00 (1.00 to 1.00)",
        "worse": "slower 1.20 (1.20 to 1.20)",
    }
    assert result.exit_code == 1
    assert files() == before
    assert "| `work[worse]` | **slower** | 1.20 (1.20 to 1.20) | 1 s | 1.2 s |" in table.read_text()


@pytest.mark.parametrize(
    ("arguments", "status"), [("-k same", 0), ("--threshold 1.25", 0), ("-k nothing", 2)]
)
def test_exit_status(repository, arguments, status):
    set_costs(same=1, worse=1.2)
    assert bench("--against", "HEAD", *arguments.split()).exit_code == status


def test_a_crash_or_a_hang_fails_only_its_own_benchmark(repository):
    set_costs(crash=1, hang=1, same=1)
    set_benchmarks("crash", "hang", "same")
    commit()
    faults = "{'crash': lambda: os._exit(9), 'hang': lambda: time.sleep(600)}.get(name, int)()"
    set_costs(f"import os; {faults}", crash=1, hang=1, same=1)
    found = verdicts(bench("--against", "HEAD", "--timeout", "6"))
    assert found["crash"].startswith("failed pytest ended with status 9")
    assert found["hang"] == "failed it gave no answer in 6 s"
    assert found["same"].startswith("unchanged")


def test_a_commit_that_can_run_nothing_does_not_pass_the_gate(repository):
    write("toy/__init__.py", "import absent")
    commit()
    set_costs(same=1, worse=1)
    result = bench("--against", "HEAD")
    assert (result.exit_code, "No module named 'absent'" in result.stderr) == (2, True)


def test_a_run_is_saved_with_its_commit_whatever_the_everyday_settings(repository):
    write("pytest.ini", "[pytest]\naddopts = --benchmark-skip -m 'not benchmark'")
    write("tests/test_other.py", "import absent  # no benchmark here")
    head = commit()
    os.chdir("tests")
    assert bench("test_it.py::test_work[same]").exit_code == 0
    (saved,) = (repository / ".benchmarks" / "runs").iterdir()
    run = json.loads(saved.read_text())
    assert (run["format"], run["commit"]["id"], run["commit"]["modified"]) == (2, head, False)
    assert list(run["results"]) == ["tests/test_it.py::test_work[same]"]
    assert bench().exit_code == 0
    assert git("status", "--porcelain") == ""


def test_a_range_shows_what_cannot_run_and_resumes(repository):
    start = git("rev-parse", "HEAD")
    set_costs(same=1, worse=2)
    first = commit()
    write("toy/__init__.py", "import absent")
    second = commit()
    set_costs(same=1)
    third = commit()

    def saved():
        paths = sorted(Path(".benchmarks/runs").iterdir())
        runs = [json.loads(path.read_text()) for path in paths]
        return [(r["commit"]["id"], [*r["results"].values()], len(r["failures"])) for r in runs]

    assert bench("--range", f"{start}..{first}", "-k", "same").exit_code == 0
    result = bench("--range", f"{start}..")
    assert "cannot run (ModuleNotFoundError: No module named 'absent')" in result.stdout
    one, two = [{"seconds": 1}], [{"seconds": 2}]
    expected = [(first, one, 0), (first, two, 0), (second, [], 2), (third, one, 1)]
    assert (result.exit_code, saved()) == (0, expected)
    assert bench("--range", f"{start}..").stdout.count("saved already") == 3
    assert bench("--range", f"{start}..", "--retry").exit_code == 0
    assert saved() == [*expected, (second, [], 2), (third, [], 1)]
    assert "Commits that cannot run: 1" in Path(".benchmarks/history.html").read_text("utf-8")


def test_bisect_steps_over_a_commit_that_cannot_run_and_names_the_slow_one(repository):
    start, ids = git("rev-parse", "HEAD"), []
    for cost in (None, 1, 1.2):
        set_costs(same=1, worse=cost)
        ids.append(commit())
    result = bench("--bisect", f"{start}..HEAD")
    assert f"{ids[0][:12]} Next: cannot run" in result.stdout
    last = f"First slow commit: {ids[2]} Next: work[worse] at 1.20 (1.20 to 1.20)"
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (1, last)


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
    monkeypatch.setattr(peers, "_BLAS_SETTINGS", ("TOY_KERNEL", "TOY_CACHE"))
    monkeypatch.setenv("TOY_KERNEL", "Old")
    monkeypatch.setenv("TOY_CACHE", "1")
    write("tests/test_it.py", PEER_SUITE)
    write("tests/conftest.py", "BENCH_SETS = {'peers': 'peers', 'blas': 'peers and blas'}")
    assert bench("--peers").exit_code == 0
    (saved,) = (repository / "docs" / "peers").iterdir()
    rows = json.loads(saved.read_text())["results"].values()
    assert [(row["ratio"], row["blas"]) for row in rows] == [(2, "own"), (4, "Old1"), (7, "Old1")]
    page = (repository / "docs" / "peers.md").read_bytes()
    assert bench("--peers", "-k", "job[c]").exit_code == 0
    (repository / "docs" / "peers.md").unlink()
    assert bench("--peers", "--redraw").exit_code == 0
    assert (repository / "docs" / "peers.md").read_bytes() == page


def test_a_folder_outside_any_repository_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    result = bench()
    assert (result.exit_code, "inside a git repository" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--cores --peers", "choose one"),
        ("32", "need --cores"),
        ("--redraw", "needs --peers"),
        ("--peers --redraw", "no saved run"),
        ("--cores 1", "at least 2"),
        ("--against --output=x", "names no commit"),
        ("--range HEAD", "not a range"),
        ("--bisect HEAD..HEAD", "holds no commits"),
        ("--summary a.md", "needs --against"),
        ("--against HEAD --summary absent/a.md", "cannot be written"),
        ("--threshold 0.1", "ratio above 1"),
        ("absent.py", "not a file or folder"),
    ],
)
def test_options_that_do_not_fit_are_refused(repository, arguments, words):
    result = bench(*arguments.split())
    assert (result.exit_code, words in result.stderr) == (2, True)
