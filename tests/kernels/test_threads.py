import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from scipy.sparse import csr_array
from threadpoolctl import threadpool_info

import infobench as ib
from infobench.bench import cores
from infobench.kernels.blas import single_threaded_blas
from infobench.kernels.threads import run_tasks, thread_count
from tests.samples import rows_in

X = rows_in(ib.js.domain, np.random.default_rng(0), 700, 12, "clusters")


def everything():
    quadratic = ib.sqmmd(np.arange(12), 2)
    matrices = [ib.pairwise(X, X[::-1], D) for D in ("js", "kl", quadratic)]
    return [
        *matrices,
        ib.pdist(csr_array(X), "js"),
        ib.distortion(X, X**2, "euclidean").histogram[0],
    ]


def assert_same(results, expected):
    for result, other in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, other)


@pytest.fixture(autouse=True)
def four_threads(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 4)
    monkeypatch.setattr(numba.config, "reload_config", lambda: None)


def test_results_are_the_same_for_any_thread_count():
    expected = everything()
    for count in (1, 3):
        with ib.threads(count):
            assert_same(everything(), expected)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_results_are_the_same_as_cut_for_many_cores(dtype):
    rng = np.random.default_rng(1)
    wide = rows_in(ib.js.domain, rng, 430, 1100, "clusters", dtype)
    tall = rows_in(ib.js.domain, rng, 70_000, 5, "plain", dtype)
    sparse = ib.datasets.sparse(3000, 500, nonzeros=50, random_state=0).astype(dtype)

    def jobs():
        found = [ib.pairwise(wide, wide[::-1], "kl"), ib.pairwise(wide, divergence="hellinger")]
        found += [ib.pairwise(sparse[:50], sparse, "js")]
        for rows, algorithm in ((wide, "brute"), (tall, "brute"), (tall, "kdtree")):
            search = ib.NearestNeighbors(3, "kl", algorithm=algorithm).fit(rows)
            found += [search.kneighbors(rows[:400]), search.search_work(rows[:400])]
        for rows, name in ((tall, "js"), (tall, "kl"), (sparse, "kl")):
            model = ib.KMeans(4, divergence=name, n_init=1, max_iter=8, random_state=0).fit(rows)
            found += [model.labels_, model.cluster_centers_]
        return found

    expected = jobs()
    for count in (1, 23):
        assert_same(cores.record(jobs, count).result, expected)


def test_few_tasks_share_the_threads_and_never_exceed_them():
    assert run_tasks(lambda _: thread_count(), range(3)) == [2, 1, 1]
    meeting = threading.Barrier(4, timeout=60)  # it needs all four at once
    run_tasks(lambda _: run_tasks(lambda _: meeting.wait(), range(2)), range(2))


def test_calls_from_several_threads_agree():
    expected = everything()
    with ThreadPoolExecutor(4) as pool:
        for results in pool.map(lambda _: everything(), range(4)):
            assert_same(results, expected)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_worker_processes_agree(method):
    expected = ib.pairwise(X, X[::-1], ib.kl.reversed)
    with multiprocessing.get_context(method).Pool(1) as pool:
        result = pool.apply_async(ib.pairwise, (X, X[::-1], ib.kl.reversed)).get(120)
    assert np.array_equal(result, expected)


def test_the_limit_holds_and_is_restored():
    with ib.threads(1):
        assert set(run_tasks(lambda _: threading.get_ident(), range(50))) == {threading.get_ident()}
    with ib.threads(99):
        assert thread_count() == 4
    assert set(run_tasks(lambda _: thread_count(), range(8))) == {1}
    with pytest.raises(ValueError, match="at least 1"), ib.threads(0):
        pass


def test_an_interrupt_leaves_no_task_running_or_waiting():
    main, interrupted, started, finished = threading.get_ident(), threading.Event(), [], []

    def work(task):
        if threading.get_ident() == main:
            interrupted.set()
            raise KeyboardInterrupt
        started.append(task)
        interrupted.wait()
        threading.Event().wait(0.01)
        finished.append(task)

    with pytest.raises(KeyboardInterrupt):
        run_tasks(work, range(10_000))
    assert sorted(started) == sorted(finished)
    assert len(started) < 1000


def test_blas_is_held_to_one_thread_and_restored_under_concurrent_calls():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def inside(_):
        with single_threaded_blas():
            return min(counts())

    def call(_):
        with single_threaded_blas():
            return run_tasks(inside, range(3))

    before = counts()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(call, range(9))) == [[1, 1, 1]] * 9
    assert counts() == before


def test_an_interrupt_that_numba_wraps_is_still_an_interrupt():
    def work(_):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    with pytest.raises(KeyboardInterrupt):
        run_tasks(work, [0])
