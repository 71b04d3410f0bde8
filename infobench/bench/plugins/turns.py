"""Times each benchmark in short bursts, when told to, so that two processes can take turns.

It speaks to `sides.py` in lines of JSON, on the standard streams.
"""

import gc
import json
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import Any

import pytest

BURST_SECONDS = 0.005
_LEAST_SECONDS = 2e-4  # shorter calls are timed in groups


def _burst(sample: Callable[[], float], burst_seconds: float) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + burst_seconds
    while not times or time.perf_counter() < end:
        times.append(max(sample(), 1e-9))  # a coarse clock can give 0
    return times


def _in_groups(function: Callable[[], Any]) -> Callable[[], float]:
    """A function that gives the seconds per call, over as many calls as the clock needs."""
    calls = 1

    def sample() -> float:
        nonlocal calls
        start = time.perf_counter()
        for _ in repeat(None, calls):
            function()
        seconds = (time.perf_counter() - start) / calls
        calls = max(int(_LEAST_SECONDS / max(seconds, 1e-8)), 1)
        return seconds

    return sample


def seconds_per_call(function: Callable[[], Any], burst_seconds: float) -> float:
    """The median over a burst of calls."""
    return statistics.median(_burst(_in_groups(function), burst_seconds))


def _move_to(cpu: int | None) -> None:
    """Move this thread there, and leave it free to use the other cores as before."""
    if cpu is not None and cpu in (allowed := os.sched_getaffinity(0)):
        os.sched_setaffinity(0, {cpu})
        os.sched_setaffinity(0, allowed)


class _Line:
    """The standard streams, taken over before pytest or a benchmark can use them."""

    def __init__(self) -> None:
        self._incoming, self._outgoing = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def say(self, **message: Any) -> None:
        print(json.dumps(message), file=self._outgoing, flush=True)

    def ask(self, **message: Any) -> Any:
        self.say(**message)
        answer = self._incoming.readline()
        if not answer:
            pytest.exit("the comparison has ended")
        return json.loads(answer)


class _Turns:
    def __init__(self) -> None:
        self._line = _Line()
        self._result: dict[str, Any] = {}

    def pytest_configure(self) -> None:
        """The fixture stays pytest-benchmark's own, with other ways to call it."""
        from pytest_benchmark.fixture import BenchmarkFixture

        for name, method in (("__call__", self._call), ("pedantic", self._pedantic)):
            setattr(BenchmarkFixture, name, _as_method(method))

    def _call(self, fixture: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)  # compiles, and fills caches
        self._serve(fixture, _in_groups(partial(function, *args, **kwargs)))
        return result

    def _pedantic(
        self,
        fixture: Any,
        target: Callable[..., Any],
        args: Any = (),
        kwargs: Any = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        result = None

        def sample() -> float:
            nonlocal result
            given, named = (setup and setup()) or (args, kwargs or {})
            start = time.perf_counter()
            for _ in repeat(None, iterations):
                result = target(*given, **named)
            seconds = (time.perf_counter() - start) / iterations
            if teardown:
                teardown(*given, **named)
            return seconds

        for _ in range(warmup_rounds):
            sample()
        # A call that the test makes just once may use up its input.
        self._serve(fixture, sample, once=not setup and rounds * iterations + warmup_rounds == 1)
        return result

    def _serve(self, fixture: Any, sample: Callable[[], float], once: bool = False) -> None:
        from pytest_benchmark.stats import Metadata

        fixture.stats = Metadata(fixture, 1, {})
        fixture._mode = "turns"  # or it warns that it was not used
        self._result["figures"] = fixture.extra_info
        seconds, more = list[float](), True
        while turn := self._line.ask(seconds=seconds, more=more):
            _move_to(turn["cpu"])
            seconds, more = _burst(sample, 0 if once else BURST_SECONDS), not once
            fixture.stats.update(statistics.median(seconds))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: Any) -> None:
        by_id = {item.nodeid: item for item in session.items}
        session.items[:] = [by_id[node_id] for node_id in self._line.ask(collected=list(by_id))]
        # Else a full collection would walk over every test, in the middle of some timing.
        gc.freeze()

    def pytest_runtest_logreport(self, report: Any) -> None:
        if not report.passed and "outcome" not in self._result:
            crash = getattr(report.longrepr, "reprcrash", None)
            reason = crash.message if crash else report.longreprtext
            if report.skipped and isinstance(report.longrepr, tuple):
                reason = report.longrepr[2].removeprefix("Skipped: ")
            self._result |= {"outcome": report.outcome, "reason": reason.partition("\n")[0][:200]}
        if report.when == "teardown":
            peak = self._result.pop("figures", {}).get("peak_bytes")
            ending = {"outcome": "passed", "reason": "", "peak_bytes": peak and float(peak)}
            self._line.say(**ending | self._result)
            self._result = {}


def _as_method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda fixture, /, *args, **kwargs: function(fixture, *args, **kwargs)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> Any:
    early_config.pluginmanager.register(_Turns())
    return (yield)
