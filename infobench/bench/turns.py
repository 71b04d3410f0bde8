"""A pytest plugin with which two processes take turns to time each benchmark.

It is copied next to both trees and imports nothing from infobench, since one of them is old.
It speaks to `comparison.py` in lines of JSON, on the standard streams.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pytest

BURST_SECONDS = 0.015


def seconds_per_call(function: Callable[[], Any], burst_seconds: float) -> float:
    """The median over a burst of calls. Very short ones are timed in groups."""
    times: list[float] = []
    repeats, end = 1, time.perf_counter() + burst_seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        for _ in range(repeats):
            function()
        times.append((time.perf_counter() - start) / repeats)
        repeats = max(int(2e-4 / times[-1]), 1)
    return statistics.median(times)


class _Line:
    """The standard streams, taken over before pytest or a benchmark can use them."""

    def __init__(self) -> None:
        self._incoming, self._outgoing = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)

    def say(self, **message: Any) -> None:
        print(json.dumps(message), file=self._outgoing, flush=True)

    def ask(self, **message: Any) -> Any:
        self.say(**message)
        answer = self._incoming.readline()
        if not answer:
            pytest.exit("the comparison has ended")
        return json.loads(answer)


class _Benchmark:
    """Stands in for pytest-benchmark's fixture."""

    def __init__(self, line: _Line) -> None:
        self._line = line
        self.extra_info: dict[str, Any] = {}
        self.stats: dict[str, float] = {}

    def __call__(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)  # compiles, and fills caches
        self.stats["median"] = seconds = 0.0
        while self._line.ask(seconds=seconds):
            seconds = seconds_per_call(partial(function, *args, **kwargs), BURST_SECONDS)
            self.stats["median"] = seconds
        return result

    def pedantic(
        self, target: Callable[..., Any], args: Any = (), kwargs: Any = None, **_: Any
    ) -> Any:
        return self(target, *args, **(kwargs or {}))


class _Turns:
    def __init__(self) -> None:
        self._line = _Line()
        self._result: dict[str, Any] = {}

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> None:
        package = getattr(sys.modules.get("infobench"), "__file__", None)
        if package and not Path(package).resolve().is_relative_to(config.rootpath.resolve()):
            pytest.exit(f"infobench was imported from {package}, not from the tree under test")
        by_id = {item.nodeid: item for item in items}
        items[:] = [by_id[node_id] for node_id in self._line.ask(collected=list(by_id))]

    @pytest.fixture
    def benchmark(self) -> Iterator[_Benchmark]:
        fixture = _Benchmark(self._line)
        yield fixture
        self._result["peak_bytes"] = fixture.extra_info.get("peak_bytes")

    def pytest_runtest_logreport(self, report: Any) -> None:
        if not report.passed:
            reason = report.longreprtext.strip().splitlines()[-1][:200] if report.failed else ""
            self._result |= {"outcome": report.outcome, "reason": reason}
        if report.when == "teardown":
            self._line.say(**{"outcome": "passed"} | self._result)
            self._result = {}


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> Any:
    early_config.pluginmanager.register(_Turns())
    return (yield)
