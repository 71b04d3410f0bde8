"""A sweep's time and memory, estimated from a few timed trials."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import psutil

from infobench.harness.define.cells import Cell
from infobench.harness.define.plan import Job, Plan
from infobench.harness.run.processes import Worker
from infobench.harness.run.solving import next_round, usual_trials
from infobench.harness.store.trials import Store
from infobench.harness.table import chunks
from infobench.harness.trial import FAILED, Result, Task, describe
from infobench.kernels.threads import thread_count

PROBE_SECONDS = 6.0  # the longest that one timed trial may take; none starts after as long in all
_MOST_PROBES = 24
_SECONDS_TO_STORE = 1e-4  # a trial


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
    results, memory = _probe(plan.job, [cells[i] for i in chosen], jobs)
    probed = list(chosen)[: len(results)]
    timed = np.maximum([result.seconds for result in results], 1e-6)
    each = _fit(features, probed, timed)
    parallel = min(jobs, thread_count(), pending.sum())
    later = max(usual_trials(plan) - planned, 0)
    seconds = float(pending @ each / parallel + pending.sum() * _SECONDS_TO_STORE)
    return replace(
        counted,
        later=later,
        seconds=seconds * (1 + later / pending.sum()),
        bytes_a_job=memory,
        probed=len(probed),
        cut_short=any(result.lost_process for result in results),
        errors=[
            f"{describe(cells[i].parameters)}: {result.message}"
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


def _probe(job: Job, cells: list[Cell], jobs: int) -> tuple[list[Result], int]:
    job = replace(job, time_limit=min(job.time_limit or PROBE_SECONDS, PROBE_SECONDS))
    results: list[Result] = []
    threads, memory, spent = max(thread_count() // jobs, 1), 0, 0.0
    worker = Worker(threads)
    with ThreadPoolExecutor(1) as executor:
        try:
            for cell in cells:
                if worker.process.poll() is not None:
                    worker.close()
                    worker = Worker(threads)
                attempts: list[Result] = []
                # A cell's first call may import or load, so it is timed again.
                while len(attempts) < 2 and all(r.status != FAILED for r in attempts):
                    result, peak = _time_once(executor, worker, job, cell)
                    if result.lost_process:  # then its time includes any compilation
                        result = result._replace(seconds=min(result.seconds, PROBE_SECONDS))
                    attempts.append(result)
                    memory = max(memory, peak)
                results.append(min(attempts, key=lambda result: result.seconds))
                spent += sum(result.seconds for result in attempts)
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
