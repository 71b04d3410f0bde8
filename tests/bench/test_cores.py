"""The simulation of many cores, on known task times."""

import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import infobench as ib
from infobench.bench import cores, cores_table
from infobench.kernels import threads


@pytest.mark.parametrize(
    ("tasks", "count", "expected"),
    [
        ([], 4, 0),
        ([1] * 4, 16, 1),
        ([1] * 17, 16, 2),
        ([4, 1, 1, 1, 1], 2, 4),
        ([1, 1, 1, 1, 4], 2, 6),  # the pool does not reorder
        ([3, 1, 1, 2], 2, 4),
        ([3, 1, 1, 2], 1, 7),
    ],
)
def test_finish_time(tasks, count, expected):
    assert cores.finish_time(tasks, count) == expected


@given(st.lists(st.integers(1, 9), max_size=30), st.integers(1, 8))
def test_finish_time_agrees_with_a_pool_run_tick_by_tick(tasks, count):
    waiting, running, ticks = list(tasks), [], 0
    while waiting or running:
        while waiting and len(running) < count:
            running.append(waiting.pop(0))
        running, ticks = [left - 1 for left in running if left > 1], ticks + 1
    assert cores.finish_time(tasks, count) == ticks


@pytest.fixture
def spend(monkeypatch):
    now = [0]
    monkeypatch.setattr(time, "thread_time", lambda: now[0])

    def advance(seconds):
        now[0] += seconds
        return threads.thread_count()

    return advance


def test_a_recording_parts_tasks_from_the_serial_part(spend):
    def job():
        spend(1)
        nested = threads.run_tasks(lambda n: threads.run_tasks(spend, [n, n]), [1, 2, 3])
        spend(2)
        (lone,) = threads.run_tasks(lambda _: [spend(3), threads.run_tasks(spend, [5, 1])], [0])
        return nested, lone

    few, many = (cores.record(job, count) for count in (3, 16))
    assert few.result == ([[1, 1]] * 3, [3, [2, 1]])
    assert [call.tasks for call in few.calls] == [[2, 4, 6], [5, 1]]
    assert many.result == ([[3, 3], [3, 2], [3, 2]], [16, [8, 8]])
    assert [call.tasks for call in many.calls] == [[1, 2, 3], [5, 1]]
    assert [cores.record(job, n).seconds(n) for n in (1, 2, 16)] == [24, 6 + 8 + 5, 6 + 3 + 5]
    row = cores_table.figures(many, 16, 24)
    assert (row["ceiling"], row["serial_share"]) == (24 / 14, 0.25)


def test_the_table_says_simulated_and_marks_a_miss(tmp_path):
    def row(*tasks):
        return cores_table.figures(
            cores.Recording(None, {}, [cores.Call("", tasks)]), 16, sum(tasks)
        )

    rows = {"few": row(*[1] * 4), "many": row(*[1] * 32), "short": row(0.01, 0.01)}
    table = cores_table.write_cores(rows, 16, tmp_path).read_text("utf-8")
    assert "These figures are simulated" in table
    assert table.splitlines()[-3:] == [
        "| `few` | 4 s | 0.0% | 4 | 1 | 4.0× | 10× **missed** |",
        "| `many` | 32 s | 0.0% | 32 | 1 | 16.0× | 10× |",
        "| `short` | 20 ms | 0.0% | 2 | 1 | 2.0× | – |",
    ]


def test_a_speed_up_is_measured_only_on_cores_that_exist(monkeypatch):
    monkeypatch.setattr(cores.timeit, "repeat", lambda *_, **__: [12 / threads.thread_count(), 99])
    count = threads.thread_count()
    assert cores.measured_speed_up(None, count) == pytest.approx(count)
    assert cores.measured_speed_up(None, count + 1) is None


def test_the_library_s_own_tasks_are_seen_and_the_pool_is_put_back():
    X = ib.datasets.dirichlet(1500, 64, random_state=0)
    expected, pool = ib.pairwise(X, X[::-1], "js"), threads.run_tasks
    found = cores.record(lambda: ib.pairwise(X, X[::-1], "js"), 16, by_line=True)
    assert np.array_equal(found.result, expected)
    assert found.calls and threads.run_tasks is pool
    assert any(place.endswith(" pairwise") for place in found.serial)
    assert {line.split()[2] for line in cores.explain(found, 16)} == {"serial", "in"}
