"""Side-by-side timing. Benchmarks check answers and report ratios; speed never fails them."""

import statistics
import time
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info

# The marks that each kind of run of `infobench bench` selects.
BENCH_SETS = {
    "default": "core",
    "all": "not (peers or simulated)",
    "peers": "peers",
    "blas": "peers and blas",
    "cores": "simulated",
}

ROUNDS = 5
BURST_SECONDS = 0.08
# A peer's idle BLAS and OpenMP threads spin for a while, and would slow whoever runs next.
PAUSE_SECONDS = 0.15

_lines = []


def timed_once(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def alternate(ours, peer, check, rounds):
    """Both sides' seconds in each round."""
    # Imported here, since comparisons load this file with packages that lack the module.
    from infobench.bench.plugins.turns import seconds_per_call

    if rounds == 1:
        ours()  # compiles
    (own_result, own), (their_result, theirs) = timed_once(ours), timed_once(peer)
    check(own_result, their_result)
    if rounds == 1:
        return [(own, theirs)]
    times = []
    for _ in range(rounds):
        time.sleep(PAUSE_SECONDS)
        times.append([seconds_per_call(side, BURST_SECONDS) for side in (ours, peer)])
    return times


def blas_kernel(package):
    """Of the BLAS in this package's wheel; if it brings none, of all that are loaded."""
    loaded = [library for library in threadpool_info() if library["user_api"] == "blas"]
    own = [
        library for library in loaded if package in "/".join(Path(library["filepath"]).parts[-3:-1])
    ]
    return ", ".join(
        sorted(
            {library.get("architecture") or library["internal_api"] for library in own or loaded}
        )
    )


@pytest.fixture
def report(request, benchmark):
    """`report(text, **figures)` adds a line to the summary and figures to the saved run."""

    def add(text, **figures):
        benchmark.extra_info.update(figures)
        _lines.append(f"{request.node.name.removeprefix('test_'):48} {text}")

    return add


@pytest.fixture
def side_by_side(request, benchmark, report):
    """`side_by_side(ours, peer, peer_name, floor, check)` times two calls in alternation.

    `check(our_result, peer_result)` runs first, which also warms both up. The ratio is the
    median over rounds of the peer's time to ours. `errors` are both sides' worst relative ones.
    With one round the checked calls are the timed ones, which suits a slow peer that compiles
    nothing. Mark a peer that calls BLAS with `blas(package)`.
    """

    def compare(ours, peer, peer_name, floor, check, rounds=ROUNDS, errors=None):
        times = benchmark.pedantic(alternate, (ours, peer, check, rounds), rounds=1)
        ratios = sorted(theirs / own for own, theirs in times)
        ratio, (own, theirs) = (
            statistics.median(ratios),
            map(statistics.median, zip(*times, strict=True)),
        )
        blas = request.node.get_closest_marker("blas")
        goal = "" if floor is None else f"; floor {floor}×{'' if ratio >= floor else ' MISSED'}"
        report(
            f"{ratio:6.2f}× ({ratios[0]:.2f}–{ratios[-1]:.2f}) {peer_name}: "
            f"{own * 1e3:.4g} ms against {theirs * 1e3:.4g} ms{goal}",
            peer=peer_name,
            blas=blas and blas_kernel(*blas.args),
            ratio=ratio,
            ratio_range=(ratios[0], ratios[-1]),
            own_seconds=own,
            peer_seconds=theirs,
            floor=floor,
            errors=errors and [float(error) for error in errors],
        )
        return ratio

    return compare


@pytest.fixture
def on_many_cores(request, benchmark, report):
    """`on_many_cores(job, answer)` reports the ceiling of the median of three recordings.

    `answer(result)` must be the same as on the real pool, whose run also compiles.
    """
    from infobench.bench import cores, cores_table

    count = request.config.getoption("cores")

    def simulate(job, answer=lambda result: result):
        expected, rounds = answer(job()), []

        def once():
            recording = cores.record(job, count)
            np.testing.assert_equal(answer(recording.result), expected)
            alone = cores.record(job, 1).seconds(1)
            rounds.append(cores_table.figures(recording, count, alone))

        benchmark.pedantic(once, rounds=3)
        figures = sorted(rounds, key=lambda row: row["ceiling"])[1]
        figures["measured"] = cores.measured_speed_up(job, count)
        report(cores_table.summary(figures), **figures)
        if request.config.getoption("explain"):
            _lines.extend(cores.explain(cores.record(job, count, by_line=True), count))

    return simulate


def pytest_addoption(parser):
    parser.addoption("--cores", type=int, default=16, help="how many cores to simulate")
    parser.addoption("--explain", action="store_true", help="say where their time would go")


def pytest_configure(config):
    config.addinivalue_line("markers", "simulated: scheduled on cores that the machine may lack")
    config.addinivalue_line("markers", "blas(package): the peer calls this package's BLAS")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "side_by_side" in item.fixturenames:
            item.add_marker("peers")
        if "on_many_cores" in item.fixturenames:
            item.add_marker("simulated")


def pytest_terminal_summary(terminalreporter):
    if _lines:
        terminalreporter.section("figures")
        for line in _lines:
            terminalreporter.write_line(line)
