"""What the sweep machinery costs, through the command, start-up and exports included."""

import os
import shutil
import subprocess
import sys
import time

import pytest

from tests.studies import Study

TRIVIAL = """
def run(*, rng, n):
    return {"x": rng.random()}
"""
BUSY = """
def run(*, rng, n):
    return {"x": sum(range(20_000_000)) * rng.random()}
"""


def timed(study, *options):
    """Seconds, and the peak bytes of the larger of the sweep and its workers."""
    start = time.perf_counter()
    process = study.start(*options, stdout=subprocess.DEVNULL, stderr=None)
    _, status, usage = os.wait4(process.pid, 0)
    process.wait()
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def grid(cells, trials):
    return f"trials = {trials}\n[grid]\nn = {{ linear = [1, {cells}], count = {cells} }}"


@pytest.mark.parametrize("cells", [100, 100_000])
def test_trivial_trials(benchmark, report, tmp_path, cells):
    study = Study(tmp_path, TRIVIAL, "seed = 1\n" + grid(10, 10))
    _, small = timed(study)
    study.write(settings=grid(cells, 100_000 // cells))
    seconds, large = timed(study)
    resumed, _ = benchmark.pedantic(timed, (study,), rounds=1)
    assert study.results["x"].nunique() == 100_000
    report(
        f"{100_000 / seconds:,.0f} trials a second (floor 2,000); resumed in {resumed:.1f} s (at "
        f"most 5); peak {large / 1e6:.0f} MB, against {small / 1e6:.0f} MB for 100 trials",
        trials_a_second=100_000 / seconds,
    )


def test_two_jobs(benchmark, report, tmp_path):
    study = Study(tmp_path, BUSY, grid(10, 10))
    one, _ = timed(study, "--jobs", "1")
    expected = study.results
    shutil.rmtree(study.out)
    two, _ = benchmark.pedantic(timed, (study, "--jobs", "2"), rounds=1)
    assert study.results.equals(expected)
    report(f"{one / two:.2f}× one job: {two:.1f} s against {one:.1f} s (floor 1.8×)")
