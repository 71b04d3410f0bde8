import importlib
import shutil
import signal
import sqlite3
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import psutil
import pytest

import infobench as ib
from tests.studies import DRAW, Study, wait_for

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

# The trial n = 30 hangs for as long as the file `hold` is there.
HELD = """
def run(*, rng, n):
    note(n)
    while n == 30 and (HERE / "hold").exists():
        time.sleep(0.02)
    return {"x": rng.random()}
"""


def query(study, sql):
    with closing(sqlite3.connect(study.out / "store.sqlite")) as store, store:
        return store.execute(sql).fetchall()


def test_only_what_is_new_runs(tmp_path):
    study = Study(tmp_path, settings="trials = 2\n[grid]\nn = [1, 2]")
    assert study.run().exit_code == study.run().exit_code == 0
    first = study.results
    assert list(first) == ["n", "trial", "status", "x", "message"]
    assert len(study.calls) == first["x"].nunique() == 4

    study.write(settings="trials = 3\n[grid]\nscale = [1.0, 2.0]\nn = [2, 1]")
    assert "4 cells, 12 trials, 4 stored" in study.run("--dry-run").stdout
    (tmp_path / "calls").unlink()
    study.run()
    assert Counter(study.calls) == {"1 1.0": 1, "2 1.0": 1, "1 2.0": 3, "2 2.0": 3}
    assert set(first["x"]) < set(study.results["x"])

    study.write(settings="[grid]\nn = 2")
    study.run()
    assert len(study.calls) == 8
    assert list(study.results["x"]) == [first["x"][2]]


def test_changed_code_or_data_runs_again_and_old_rows_leave_the_exports(tmp_path):
    source = """
    def run(*, rng, data):
        from tools.scale import FACTOR
        note(Path(data).name)
        return {"x": FACTOR * int(Path(data).read_text())}
    """
    study = Study(tmp_path, source, '[grid]\ndata = ["a.txt", "b.txt"]')
    (tmp_path / "tools").mkdir()
    for name, text in {"a.txt": "1", "b.txt": "2", "tools/scale.py": "FACTOR = 1"}.items():
        (tmp_path / name).write_text(text)
    study.run()
    for name, text, expected, calls in [
        ("tools/scale.py", "FACTOR = 3", [3, 6], 4),
        ("b.txt", "5", [3, 15], 5),
        ("analysis.py", "print('not imported by the experiment')", [3, 15], 5),
    ]:
        (tmp_path / name).write_text(text)
        study.run()
        assert (list(study.results["x"]), len(study.calls)) == (expected, calls)
    assert query(
        study, "SELECT count(*) FROM (SELECT * FROM trials UNION SELECT * FROM set_aside)"
    ) == [(5,)]


def test_a_change_to_infobench_runs_the_cells_again(tmp_path):
    study = Study(tmp_path)
    study.run()
    copy = tmp_path / "elsewhere" / "infobench"
    shutil.copytree(Path(ib.__file__).parent, copy, ignore=shutil.ignore_patterns("*.nbc"))
    with (copy / "kernels" / "threads.py").open("a") as source:
        source.write("# changed\n")
    process = study.start(cwd=copy.parent)
    process.communicate()
    assert (process.returncode, len(study.calls), len(study.results)) == (0, 4, 2)


@posix
@pytest.mark.parametrize("ending", ["SIGKILL", "SIGINT"])
def test_an_interrupted_sweep_loses_nothing_and_leaves_no_process(tmp_path, ending):
    study = Study(tmp_path, HELD, f"[grid]\nn = {list(range(40))}")
    (tmp_path / "hold").touch()
    process = study.start(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    try:
        wait_for(lambda: "30" in study.calls and len(ib.load_sweep(study.out)) == 30)
        second = study.run()
        assert (second.exit_code, "another sweep is running" in second.stderr) == (2, True)
        (worker,) = psutil.Process(process.pid).children()
        process.send_signal(getattr(signal, ending))
        errors = process.communicate(timeout=120)[1]  # the worker holds this pipe until it ends
    finally:
        process.kill()
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    if ending == "SIGINT":
        assert (process.returncode, errors.startswith("Interrupted")) == (130, True)
    (tmp_path / "hold").unlink()
    assert study.run().exit_code == 0
    assert sorted(map(int, study.calls)) == sorted([*range(40), 30])
    assert list(study.results["n"]) == list(range(40))


def test_a_full_disk_stops_the_sweep_and_the_same_command_carries_on(tmp_path, monkeypatch):
    study = Study(tmp_path, DRAW, "trials = 3000\n[grid]\nn = 1")
    connect = sqlite3.connect

    def cramped(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA max_page_count = 30")
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", cramped)
        stopped = study.run()
    assert (stopped.exit_code, "disk is full" in stopped.stderr) == (1, True)
    kept, ran = len(ib.load_sweep(study.out)), len(study.calls)
    assert 0 < kept < 3000
    assert study.run().exit_code == 0
    assert (len(study.calls) - ran, len(study.results)) == (3000 - kept, 3000)


def test_a_foreign_or_newer_store_is_left_alone(tmp_path):
    study = Study(tmp_path)
    study.run()
    query(study, "PRAGMA user_version = 99")
    assert "has format 99" in study.run().stderr
    (study.out / "store.sqlite").write_text("my notes " * 100)
    assert "is damaged" in study.run().stderr
    assert (study.out / "store.sqlite").read_text() == "my notes " * 100


def test_a_module_that_a_trial_imports_by_a_computed_name_is_watched(tmp_path):
    source = """
    import importlib
    def run(*, rng, method):
        return {"x": importlib.import_module(method).X}
    """
    study = Study(tmp_path, source, '[grid]\nmethod = ["near", "methods.far"]')
    (tmp_path / "methods").mkdir()
    (tmp_path / "near.py").write_text("X = 1")
    for value in (2, 30):
        (tmp_path / "methods/far.py").write_text(f"X = {value}")
        study.run()
        assert list(study.results["x"]) == [1, value]


def test_a_default_that_changed_since_the_import_does_not_swap_cells(tmp_path, monkeypatch):
    file, source = tmp_path / "edited.py", "def run(*, rng, n={}): return dict(x=n)"
    file.write_text(source.format(1))
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("edited")
    try:
        file.write_text(source.format(20))
        for _ in range(2):
            assert list(ib.sweep(module.run, {"n": [1, 20]}, out=tmp_path)["x"]) == [1, 20]
            importlib.reload(module)
    finally:
        del sys.modules["edited"]
