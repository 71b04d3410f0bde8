"""Start-up time and peak memory, each in a fresh process."""

import os
import subprocess
import sys
import tempfile

import pytest

ONE_MATRIX = """
import numpy as np, infobench as ib
ib.pairwise(np.random.default_rng(0).dirichlet(np.ones(256), 1000), divergence="js")
"""
# Allocations are traced, since a child process inherits its parent's peak resident size.
PEAK = """
import tracemalloc, numpy as np, infobench as ib
X = np.random.default_rng(0).random({shape})
X /= X.sum(axis=1, keepdims=True)
Z = X[:, :32].copy()
call = lambda X, Z: {call}
call(X[:300], Z[:300])
tracemalloc.start()
call(X, Z)
print(tracemalloc.get_traced_memory()[1])
"""
CALLS = {
    "distortion": ((50_000, 128), "ib.distortion(X, Z, 'sqeuclidean')", "at most 1,000 MB"),
    "distortion-wide": ((4000, 20_000), "ib.distortion(X, Z, 'sqeuclidean')", "input: 640 MB"),
    "pairwise-js": ((5000, 256), "ib.pairwise(X, divergence='js')", "output: 200 MB"),
}


def python(code, **variables):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | variables, text=True)


@pytest.mark.core
def test_import(benchmark):
    assert benchmark.pedantic(python, ("import infobench; print(1)",), rounds=3) == "1\n"


@pytest.mark.core
@pytest.mark.parametrize(("cache", "most"), [("warm", 1.5), ("cold", 8)])
def test_start_up(benchmark, report, tmp_path, cache, most):
    def run():
        folder = str(tmp_path) if cache == "warm" else tempfile.mkdtemp(dir=tmp_path)
        python(ONE_MATRIX, NUMBA_CACHE_DIR=folder)

    benchmark.pedantic(run, rounds=3, warmup_rounds=int(cache == "warm"))
    assert any(tmp_path.rglob("*.nbc"))
    report(f"{benchmark.stats['median']:.2f} s (at most {most} s)")


@pytest.mark.parametrize("case", CALLS)
def test_peak_memory(benchmark, report, case):
    shape, call, scale = CALLS[case]
    extra = int(benchmark.pedantic(python, (PEAK.format(shape=shape, call=call),), rounds=1))
    report(f"{extra / 1e6:.0f} MB beyond the inputs ({scale})", peak_bytes=extra)
