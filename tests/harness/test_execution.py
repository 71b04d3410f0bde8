import errno
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import psutil
import pytest

import infobench as ib
from infobench.harness.define.definition import define, read_settings
from infobench.harness.errors import SweepStopped
from infobench.harness.running import Execution, run_sweep
from infobench.harness.store.trials import open_store
from infobench.kernels.threads import thread_count
from infobench.studies.sweeps import plan_sweep
from tests.studies import Study, local_cluster, wait_for

TROUBLE = """
import numba
def run(*, rng, case):
    note(case)
    print("printing does no harm")
    if case == "compile":
        with numba.core.compiler_lock.global_compiler_lock:
            time.sleep(1.2)
        case = "fine"
    if (HERE / "mended").exists() or case == "fine":
        return {"x": 1}
    if case == "crash":
        os.kill(os.getpid(), signal.SIGTERM)
    if case == "hang":
        sum(range(10**13))  # holds the GIL
    if case == "exit":
        raise SystemExit(0)
    return {"x": [1, 2]} if case == "list" else {"x": 1 / 0}
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_failing_cell_costs_that_cell_only_and_is_tried_again(tmp_path):
    cases = '["raise", "crash", "hang", "exit", "list", "compile"]'
    study = Study(tmp_path, TROUBLE, f"time_limit = 1\n[grid]\ncase = {cases}")
    result = study.run()
    assert result.exit_code == 1
    assert "failed: case = raise, trial = 0: ZeroDivisionError" in result.stderr
    assert list(study.results["status"]) == ["failed"] * 5 + ["ok"]
    causes = ["study.py:", "signal 15", "time limit of 1 s", "SystemExit", "one number"]
    for cause, message in zip(causes, study.results["message"][:5], strict=True):
        assert cause in message

    (tmp_path / "mended").touch()
    assert study.run().exit_code == 0
    assert (len(study.calls), study.calls.count("compile")) == (11, 1)


def test_a_cell_that_keeps_crashing_is_given_up(tmp_path):
    study = Study(tmp_path, TROUBLE, 'trials = 50\n[grid]\ncase = ["crash", "fine"]')
    assert study.run().exit_code == 1
    assert study.calls.count("crash") == 3
    assert list(study.results["status"]) == ["failed"] * 50 + ["ok"] * 50
    with open_store(study.out, write=False) as store:  # the next run starts on the untried ones
        assert [task.trial for task in store.pending("")] == [*range(3, 50), 0, 1, 2]


def test_fail_fast_stops_and_exports_what_there_is(tmp_path):
    study = Study(tmp_path, TROUBLE, 'trials = 9\n[grid]\ncase = ["raise", "fine"]')
    result = study.run("--fail-fast")
    assert (result.exit_code, study.calls, len(study.results)) == (1, ["raise"], 1)
    assert "17 trials not run" in result.stdout


def test_jobs_share_the_cores(tmp_path):
    def threads(*, rng):
        import threadpoolctl

        blas = max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())
        return {"ours": thread_count(), "blas": blas, "process": os.getpid()}

    found = ib.sweep(threads, trials=2, jobs=2, out=tmp_path)
    assert found["process"].nunique() == 2
    assert (set(found["ours"]), set(found["blas"])) == ({max(thread_count() // 2, 1)}, {1})


def test_values_are_the_same_for_any_jobs_order_or_back_end(tmp_path):
    source = """
    from helper import draw
    def run(*, rng, n):
        note(n, os.getppid())
        while n == 7 and (HERE / "hold").exists():
            time.sleep(0.02)
        return {"x": draw(rng, n)}
    """
    study = Study(tmp_path, source, f"trials = 4\n[grid]\nn = {list(range(1, 13))}")
    (tmp_path / "helper.py").write_text("def draw(rng, n): return rng.random(n) @ rng.random(n)")
    one = ib.sweep(study.file, out=tmp_path / "one")
    two = ib.sweep(study.file, {"n": range(12, 0, -1)}, jobs=2, out=tmp_path / "two")
    pd.testing.assert_frame_equal(two.sort_values(["n", "trial"], ignore_index=True), one)

    plan = plan_sweep(define(read_settings(study.file), tmp_path))
    for name in ("study.py", "helper.py", "calls"):  # so the workers have only what is sent
        (tmp_path / name).unlink()
    (tmp_path / "hold").touch()
    with (
        local_cluster(n_workers=2, threads_per_worker=1) as cluster,
        ThreadPoolExecutor(1) as background,
    ):
        execution = Execution(scheduler=cluster.scheduler_address)
        running = background.submit(run_sweep, plan, study.out, execution)
        try:
            wait_for(lambda: running.done() or any(call.startswith("7 ") for call in study.calls))
            held = next(call for call in study.calls if call.startswith("7 "))
            dask_worker = psutil.Process(int(held.split()[1]))
            assert psutil.Process() in dask_worker.parents()
            dask_worker.kill()
        finally:
            (tmp_path / "hold").unlink()
        pd.testing.assert_frame_equal(running.result()[0].frame, one)
    assert len(study.calls) > len(one)
    assert (study.out / "results.csv").read_bytes() == (tmp_path / "one/results.csv").read_bytes()


def test_a_worker_with_another_infobench_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("infobench.studies.sweeps.package_digest", lambda: "another")
    with pytest.raises(SweepStopped, match="its copy of infobench"):
        ib.sweep(Study(tmp_path).file, out=tmp_path)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_trial_that_kills_its_dask_worker_fails_alone(tmp_path):
    source = """
    def run(*, rng, n):
        if n == 1:
            os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(0.3)
        return {"x": n}
    """
    study = Study(tmp_path, source, "[grid]\nn = [0, 1, 2, 3]")
    with (
        pytest.importorskip("dask").config.set({"distributed.scheduler.allowed-failures": 0}),
        local_cluster(n_workers=1, threads_per_worker=2) as cluster,
    ):
        trials = ib.sweep(study.file, scheduler=cluster, out=study.out)
    assert list(trials["status"]) == ["ok", "failed", "ok", "ok"]


def test_a_dask_worker_on_another_python_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("infobench.kernels.scheduler._PYTHON", "3.99")
    with (
        local_cluster(n_workers=1) as cluster,
        pytest.raises(SweepStopped, match=r"runs Python 3\.\d+, and this program 3\.99"),
    ):
        ib.sweep(Study(tmp_path).file, scheduler=cluster, out=tmp_path)


def test_a_dead_pipe_costs_one_trial_whatever_error_the_system_gives(tmp_path, monkeypatch):
    def as_on_windows(*_):
        monkeypatch.undo()
        for child in psutil.Process().children():
            if "infobench.harness.run.worker" in " ".join(child.cmdline()):
                child.kill()
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr("infobench.harness.run.processes.pickle.dump", as_on_windows)
    assert list(ib.sweep(Study(tmp_path).file, out=tmp_path)["status"]) == ["failed", "ok"]


@pytest.mark.skipif(sys.platform == "win32", reason="has no flock to lack")
def test_without_flock_the_lock_of_a_run_killed_on_another_host_lapses(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "no flock on this file system")

    monkeypatch.setattr("fcntl.flock", unsupported)
    monkeypatch.setattr("infobench.harness.store.file._LEASE_SECONDS", 1.0)
    marker = tmp_path / "store.sqlite.lock.lease"
    with open_store(tmp_path, write=True):
        left_behind = marker.read_text()
        with ThreadPoolExecutor(1) as other, pytest.raises(ValueError, match="another sweep"):
            other.submit(open_store(tmp_path, write=True).__enter__).result()
    assert socket.gethostname() in left_behind
    marker.write_text(left_behind.replace(socket.gethostname(), "another-node"))
    with open_store(tmp_path, write=True) as store:
        assert store.sweeps() == {}
