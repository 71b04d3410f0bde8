from types import SimpleNamespace

import numba
import numpy as np
import pytest

import infobench as ib
from infobench.kernels import blas, cgroups
from infobench.kernels.threads import thread_count

MB = 10**6
# A job's limits, above the step that this process is in. 150 MB are used, 50 of them by the cache.
LAYOUTS = {
    "0::/job/step": {
        "job/step/memory.max": "max",
        "job/step/memory.current": MB,
        "job/step/cpu.max": "max 100000",
        "job/memory.max": 200 * MB,
        "job/memory.current": 150 * MB,
        "job/memory.stat": f"anon 5\ninactive_file {20 * MB}\nactive_file {30 * MB}",
        "job/cpu.max": "250000 100000",
    },
    "4:memory:/job/step\n2:cpu,cpuacct:/job/step": {
        "memory/memory.limit_in_bytes": 200 * MB,
        "memory/memory.usage_in_bytes": 150 * MB,
        "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {50 * MB}",
        "cpu/job/step/cpu.cfs_quota_us": -1,
        "cpu/job/step/cpu.cfs_period_us": 100000,
        "cpu/job/cpu.cfs_quota_us": 250000,
        "cpu/job/cpu.cfs_period_us": 100000,
    },
}


@pytest.fixture(params=LAYOUTS, ids=["version 2", "version 1"])
def container(request, tmp_path, monkeypatch):
    for name, content in {"own": request.param, **LAYOUTS[request.param]}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "own")
    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)
    cgroups.allowed_cores.cache_clear()
    yield
    cgroups.allowed_cores.cache_clear()


def test_a_containers_limits_hold(container, monkeypatch):
    assert ib.pairwise(np.zeros((3400, 1)), divergence="euclidean").nbytes > 90 * MB
    with pytest.raises(MemoryError, match=r"0\.1 GB of memory is available"):
        ib.pairwise(np.zeros((3700, 1)), divergence="euclidean")
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 64)
    assert thread_count() == 3


def test_a_radius_search_that_cannot_fit_is_refused_after_few_queries(container, monkeypatch):
    search = ib.NearestNeighbors(divergence="js").fit(
        ib.datasets.dirichlet(5000, 4, random_state=0)
    )
    answered, plain = set(), search._index.search

    def counting(queries, *rest):
        answered.update(map(bytes, queries))
        return plain(queries, *rest)

    monkeypatch.setattr(search._index, "search", counting)
    with pytest.raises(MemoryError, match="smaller radius"):
        search.radius_neighbors()
    assert len(answered) <= 64
    found = search.radius_neighbors_graph(radius=0.002)
    expected = ib.pairwise(search._queries(None)[::50], search._queries(None), "js") <= 0.002
    assert np.array_equal(found[::50].sum(axis=1).A1, expected.sum(axis=1) - 1)


def test_apples_blas_is_held_to_one_thread_and_restored(monkeypatch):
    modes = [0]
    library = SimpleNamespace(BLASGetThreading=lambda: modes[-1], BLASSetThreading=modes.append)
    monkeypatch.setattr(blas, "_accelerate", lambda: library)
    with blas.single_threaded_blas():
        assert modes == [0, 1]
    assert modes == [0, 1, 0]
