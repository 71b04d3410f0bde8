"""A sweep's time and memory, estimated from a few timed trials."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
import psutil

from infobench.harness.define.cells import Cell
from infobench.harness.define.measures import confirm_measures
from infobench.harness.define.plan import Job, Plan
from infobench.harness.run.processes import Worker
from infobench.harness.run.solving import next_round, usual_trials
from infobench.harness.store.trials import Store
from infobench.harness.table import chunks
from infobench.harness.trial import FAILED, OK, Result, Task, describe
from infobench.kernels.threads import thread_count

PROBE_SECONDS = 6.0  # the longest that one timed trial may take; none starts after as long in all
_MOST_PROBES = 24
_SECONDS_TO_STORE = 1e-4  # a trial

type _Timer = Callable[[Cell], Result]


@dataclass(frozen=True)
class Estimate:
    cells: int
    trials: int
    stored: int
    later: int = 0  # the trials that a search is likely to add
    seconds: float = 0.0
    bytes_a_job: int = 0
    probed: int = 0
    cut_short: bool = False  # a timed trial did not end, so both figures may be far too low
    errors: Sequence[str] = ()


def estimate(plan: Plan, store: Store, jobs: int) -> Estimate:
    """Time the smallest cell, the largest and a few others, and fit a power law for the rest."""
    while not any(store.unfinished(plan.name)) and next_round(store, plan) is not None:
        pass  # a search goes as far as its stored trials take it
    frames, planned = [], 0
    for chunk in chunks(store.cells(plan.name)):
        frames.append(pd.DataFrame([cell.parameters for cell in chunk]))
        planned += sum(cell.trials for cell in chunk)
    pending = np.array(store.unfinished(plan.name))
    counted = Estimate(len(pending), planned, planned - int(pending.sum()))
    if not pending.any():
        return counted

    features = _features(pd.concat(frames, ignore_index=True))
    chosen = _choose(features, np.flatnonzero(pending))
    cells = {i: cell for i, cell in enumerate(store.cells(plan.name)) if i in chosen}
    later = max(usual_trials(plan) - planned, 0)
    done = counted.stored / (planned + later)
    measure = partial(_search, plan, done) if plan.cells.solve else _twice
    results, memory = _probe(plan.job, [cells[i] for i in chosen], jobs, measure)
    fresh = (result.values for result in results if result.status == OK)
    confirm_measures(plan, chain(fresh, store.returned(plan.name)))
    probed = list(chosen)[: len(results)]
    searched = plan.cells.solve and plan.cells.solve.parameter
    timed = np.maximum([result.seconds for result in results], 1e-6)
    each = _fit(features, probed, timed)
    parallel = min(jobs, thread_count(), pending.sum())
    seconds = float(pending @ each / parallel + pending.sum() * _SECONDS_TO_STORE)
    return replace(
        counted,
        later=later,
        seconds=seconds * (1 + later / pending.sum()),
        bytes_a_job=memory,
        probed=len(probed),
        cut_short=any(result.lost_process for result in results),
        errors=[
            f"{describe({k: v for k, v in cells[i].parameters.items() if k != searched})}: "
            f"{result.message}"
            for i, result in zip(probed, results, strict=True)
            if result.status == FAILED and result.seconds < 0.9 * PROBE_SECONDS
        ],
    )


def _features(cells: pd.DataFrame) -> np.ndarray:
    """Logarithms of positive parameters, ranks of other numbers, and flags for common texts."""
    columns = [np.zeros(len(cells))]
    for _, values in cells.items():
        if values.dtype.kind not in "iuf":
            columns += [(values == text).to_numpy(float) for text in values.unique()[:8]]
        else:
            positive = values.min() > 0 and values.max() < math.inf
            scaled = np.log(values) if positive else values.rank(pct=True)
            columns.append(scaled.fillna(scaled.median()).to_numpy())
    return np.column_stack(columns)


def _choose(features: np.ndarray, candidates: np.ndarray) -> dict[int, None]:
    size = features[candidates].sum(axis=1)
    others = np.random.default_rng(0).permutation(candidates)[: _MOST_PROBES - 2]
    ends = candidates[[size.argmin(), size.argmax()]]
    return dict.fromkeys([*ends.tolist(), *others.tolist()])


def _fit(features: np.ndarray, probed: list[int], seconds: np.ndarray) -> np.ndarray:
    centred, logs = features - features[probed].mean(axis=0), np.log(seconds)
    slopes = np.linalg.lstsq(centred[probed], logs - logs.mean(), rcond=1e-6)[0]
    each = np.exp(np.minimum(centred @ slopes + logs.mean(), logs.max() + math.log(10)))
    each *= seconds.sum() / each[probed].sum()  # the slow cells matter most
    each[probed] = seconds
    return each


def _twice(time: _Timer, cell: Cell) -> Result:
    """A cell's first call may import or load, so it is timed again."""
    first = time(cell)
    if first.status == FAILED:
        return first
    return min(first, time(cell), key=lambda result: result.seconds)


def _search(plan: Plan, done: float, time: _Timer, cell: Cell) -> Result:
    """A trial of the probes to come, once a share is `done`, from a bisection by single trials.

    Most probes lie near the answer, where a trial may cost far more than at the first.
    """
    solve = plan.cells.solve
    assert solve
    (low, high), value = solve.range, solve.first_probe
    path = [_twice(time, plan.cells.probe(cell, value))]
    while path[-1].status != FAILED:
        found = path[-1].values.get(solve.measure, math.nan)
        is_met = not isinstance(found, str) and solve.is_met(found)
        low, high = (low, value) if is_met else (value, high)
        if (middle := solve.middle(low, high)) is None:
            break
        if sum(result.seconds for result in path) > PROBE_SECONDS:
            # Far from the answer, that counts as a trial that was cut off.
            path[-1] = path[-1]._replace(lost_process=high > 2 * low)
            break
        path.append(time(plan.cells.probe(cell, value := middle)))
    if path[-1].status == FAILED:
        return path[-1]._replace(message=f"at {solve.parameter} = {value}: {path[-1].message}")
    seconds = [result.seconds for result in path]
    seconds += [float(np.median(seconds[-3:]))] * (solve.usual_probes - len(path))
    return path[-1]._replace(seconds=float(np.mean(seconds[int(done * len(seconds)) :])))


def _probe(
    job: Job, cells: list[Cell], jobs: int, measure: Callable[[_Timer, Cell], Result]
) -> tuple[list[Result], int]:
    job = replace(job, time_limit=min(job.time_limit or PROBE_SECONDS, PROBE_SECONDS))
    results: list[Result] = []
    threads, memory, spent = max(thread_count() // jobs, 1), 0, 0.0
    worker = Worker(threads)

    def time(cell: Cell) -> Result:
        nonlocal worker, memory, spent
        if worker.process.poll() is not None:
            worker.close()
            worker = Worker(threads)
        result, peak = _time_once(executor, worker, job, cell)
        if result.lost_process:  # then its time includes any compilation
            result = result._replace(seconds=min(result.seconds, PROBE_SECONDS))
        memory, spent = max(memory, peak), spent + result.seconds
        return result

    with ThreadPoolExecutor(1) as executor:
        try:
            for cell in cells:
                results.append(measure(time, cell))
                if spent > PROBE_SECONDS and len(results) > 1:
                    break
        finally:
            worker.kill()
    worker.close()
    return results, memory


def _time_once(
    executor: ThreadPoolExecutor, worker: Worker, job: Job, cell: Cell
) -> tuple[Result, int]:
    results: list[Result] = []
    task, peak = Task(0, 0, cell.parameters, cell.entropy), 0
    future = executor.submit(worker.run, job, [task], lambda _, result: results.append(result))
    with suppress(psutil.Error):
        process = psutil.Process(worker.process.pid)
        while True:
            peak = max(peak, process.memory_info().rss)
            if wait([future], 0.002).done:
                break
    future.result()
    return results[0], peak
