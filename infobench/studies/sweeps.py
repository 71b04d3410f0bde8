"""Sweeps from Python: run one, and load one."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from infobench.claims import find_claim
from infobench.claims.parameters import CHECKS
from infobench.harness.define.claim import Claim
from infobench.harness.define.definition import Definition, define, read_settings
from infobench.harness.define.plan import Plan, make_plan
from infobench.harness.judge.outcome import judge
from infobench.harness.present.exports import what_was_judged
from infobench.harness.running import OWN_SWEEP, Execution, default_folder, run_sweep
from infobench.harness.table import Table
from infobench.harness.watch.libraries import package_digest
from infobench.studies.stored import read_stored

Tables = Mapping[str, Any] | Sequence[Mapping[str, Any]]


def sweep(
    experiment: str | os.PathLike[str] | Callable[..., Mapping[str, Any]] | Claim,
    grid: Tables | None = None,
    *,
    trials: int | None = None,
    seed: int | None = None,
    exclude: Tables | None = None,
    time_limit: float | None = None,
    solve: Mapping[str, Any] | None = None,
    plot: Tables | None = None,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    fail_fast: bool = False,
) -> pd.DataFrame:
    """Run the trials of a sweep that `out` does not hold yet, and return all of them.

    Parameters
    ----------
    experiment : path, str, callable or Claim
        A sweep file, a claim or its id, "module:name", or a function (a notebook's too) that takes
        `rng` and the grid's parameters by keyword and returns a dict of numbers.
    grid, trials, seed, exclude, time_limit, solve, plot : optional
        As in a sweep file, whose own they replace. There is 1 trial and the seed is 0 by default.
    out : path, optional
        The folder for the store, tables, plots and report; `sweeps/NAME` by default.
    jobs : int, optional
        The number of local processes; 1 by default.
    scheduler : str, or a Dask cluster or client, optional
        Run there instead.
    fail_fast : bool
        Stop at the first trial that fails.

    Returns
    -------
    DataFrame
        A row for each trial: the parameters, `trial`, `status`, the measures, and a `message` for
        trials that were skipped or failed. `attrs["verdict"]` is the verdict, or None, and
        `attrs["judged"]` the rule behind it, if that was inferred from `failed` and `bound`.

    Examples
    --------
    >>> import tempfile
    >>> import infobench as ib
    >>> def largest(*, rng, n):
    ...     return {"largest": rng.random(n).max()}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     list(ib.sweep(largest, {"n": [1, 10]}, trials=3, out=folder))
    ['n', 'trial', 'status', 'largest', 'message']
    """
    if isinstance(experiment, Claim):
        settings: dict[str, Any] = {"experiment": experiment}
        home, name = Path(), experiment.id
    elif isinstance(experiment, os.PathLike) or str(experiment).endswith(".toml"):
        path = Path(experiment)  # type: ignore[arg-type]
        settings, home, name = read_settings(path), path.parent, path.stem
    else:
        settings, home = {"experiment": experiment}, Path()
        name = experiment if isinstance(experiment, str) else getattr(experiment, "__name__", "")
        name = re.sub(r"[^\w-]+", "-", name).strip("-") or "sweep"
    overrides: dict[str, Any] = {"grid": grid, "trials": trials, "seed": seed, "exclude": exclude}
    overrides |= {"time_limit": time_limit, "solve": solve, "plot": plot}
    definition = define(settings, home, "quick", **overrides)
    execution = Execution(jobs, scheduler, fail_fast)
    folder = default_folder(name) if out is None else Path(out)
    table, summary = run_sweep(plan_sweep(definition), folder, execution)
    if summary.judged:
        print(summary.judged)
    if summary.solve:
        print(summary.thresholds)
    return _frame(table, summary.verdict, summary.judged)


def load_sweep(folder: str | os.PathLike[str], claim: str | None = None) -> pd.DataFrame:
    """The trials stored in a sweep's folder, as `sweep` returns them. Nothing is run.

    `attrs["missing"]` counts the trials that have yet to run. In a folder that `reproduce` wrote,
    `claim` says whose trials to load. "DIR@N" is a folder under its Nth version of the code.

    Examples
    --------
    >>> import infobench as ib
    >>> trials = ib.load_sweep("results", claim="mu-triangle")  # doctest: +SKIP
    """
    study, stated, _ = read_stored(folder, claim)
    outcome = judge(study.table, study.rules)
    return _frame(study.table, outcome.verdict, what_was_judged(outcome, stated))


def plan_sweep(definition: Definition) -> Plan:
    return make_plan(OWN_SWEEP, definition, package_digest(), find_claim, CHECKS)


def _frame(table: Table, verdict: str, judged: str) -> pd.DataFrame:
    table.frame.attrs = {"verdict": verdict or None, "judged": judged, "missing": table.missing}
    return table.frame
