"""Fills in the history for past commits."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from infobench.bench.history import history_folder, machine, save_run, saved_runs
from infobench.bench.repository import Commit, describe
from infobench.bench.sides import Timing, one_round
from infobench.bench.suite import Results, Suite, names_of
from infobench.bench.trees import CannotRun

ROUNDS = 3
_SHARE = 0.1  # each benchmark's seconds in a round


class Entry(NamedTuple):
    """How many benchmarks a commit has timings for, and why it has none for the others."""

    commit: Commit
    timed: int
    failures: dict[str, str]
    is_new: bool


def backfill(suite: Suite, commits: Sequence[Commit], retry: bool) -> Iterator[Entry]:
    """Save a run for each commit, of the benchmarks that it has none for on this machine."""
    folder = history_folder(suite.checkout)
    timed, failed = _saved(folder, names_of(suite.ids))
    missing = {}
    for commit in commits:
        tried = timed[commit.id] | (set() if retry else failed[commit.id].keys())
        if ids := [id for id in suite.ids if id not in tried]:
            missing[commit] = ids
    began, done = time.monotonic(), 0
    for commit in commits:
        if commit in missing:
            left = (time.monotonic() - began) / max(done, 1) * (len(missing) - done)
            place = f"Commit {done + 1} of {len(missing)}" + f", about {left:.0f} s left" * bool(
                done
            )
            results, failures = _measure(suite, commit, missing[commit], place)
            save_run(folder, describe(suite.checkout, commit), results, failures)
            timed[commit.id] |= results.keys()
            failed[commit.id] |= failures
            done += 1
        reasons = {id: why for id, why in failed[commit.id].items() if id not in timed[commit.id]}
        yield Entry(commit, len(timed[commit.id]), reasons, commit in missing)


def _saved(
    folder: Path, names: dict[str, str]
) -> tuple[dict[str, set[str]], dict[str, dict[str, str]]]:
    timed, failed, here = (
        defaultdict[str, set[str]](set),
        defaultdict[str, dict[str, str]](dict),
        machine(),
    )
    for run in saved_runs(folder):
        commit, results = run["commit"], run["results"]
        if run["machine"] == here and not commit["modified"]:
            timed[commit["id"]] |= {id for id in names if id in results or names[id] in results}
            failed[commit["id"]] |= {id: why for id, why in run["failures"].items() if id in names}
    return timed, failed


def _measure(
    suite: Suite, commit: Commit, ids: list[str], place: str
) -> tuple[Results, dict[str, str]]:
    timings: dict[str, list[Timing]] = defaultdict(list)
    failures: dict[str, str] = {}
    try:
        with suite.tree_of(commit) as tree:
            for number in range(ROUNDS):
                suite.progress(f"{place}: round {number + 1} of {ROUNDS}")
                left = [id for id in ids if id not in failures]
                for id, (timing,), _ in one_round(suite, [tree], left, _SHARE):
                    timings[id].append(timing)
                    if timing.outcome != "passed" or not timing.turns:
                        failures[id] = timing.reason or "it times nothing"
    except CannotRun as error:
        return {}, dict.fromkeys(ids, str(error))
    return {id: _figures(timings[id]) for id in ids if id not in failures}, failures


def _figures(timings: list[Timing]) -> dict[str, float]:
    figures = {"seconds": statistics.median(timing.seconds for timing in timings)}
    peaks = [timing.peak_bytes for timing in timings if timing.peak_bytes is not None]
    return figures | ({"peak_bytes": statistics.median(peaks)} if peaks else {})
