"""Whole runs, from settings to report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import infobench
from infobench.harness.define.plan import Plan
from infobench.harness.errors import SweepError
from infobench.harness.present.exports import Summary, export_sweep
from infobench.harness.present.report import write_sweep_report
from infobench.harness.run.estimate import Estimate, estimate
from infobench.harness.run.processes import Backend, LocalBackend
from infobench.harness.run.progress import Progress
from infobench.harness.run.provenance import provenance
from infobench.harness.run.runner import Runner
from infobench.harness.run.scheduler import DaskBackend
from infobench.harness.store.trials import Store, open_store, scratch_store
from infobench.harness.table import Table
from infobench.tables.drafts import replacing

MOST_JOBS = 1024
OWN_SWEEP = ""  # the name in the store of a user's sweep; claims go by their ids


@dataclass(frozen=True)
class Execution:
    """Where trials run, and whether a failure ends the run. Neither changes any value."""

    jobs: int | None = None
    scheduler: Any = None
    fail_fast: bool = False

    def __post_init__(self) -> None:
        if self.jobs is None:
            return
        if not isinstance(self.jobs, int) or not 1 <= self.jobs <= MOST_JOBS:
            raise SweepError(f"jobs must be a whole number, 1 to {MOST_JOBS}; got {self.jobs!r}")
        if self.scheduler is not None:
            raise SweepError("give jobs or a scheduler, not both: a scheduler has its own workers")

    def connect(self, progress: Progress) -> Backend:
        if self.scheduler is None:
            return LocalBackend(self.jobs or 1)
        return DaskBackend(self.scheduler, progress.say)


def default_folder(name: str) -> Path:
    return Path("sweeps", name)


def estimate_sweep(plan: Plan, folder: Path, jobs: int) -> Estimate:
    plan = plan.writing(folder)
    with scratch_store(folder) as store:
        Progress().dropped(store.begin([plan], {}))
        return estimate(plan, store, jobs)


def run_sweep(
    plan: Plan, folder: Path, execution: Execution, command: str = ""
) -> tuple[Table, Summary]:
    """Run what the folder's store lacks, and export everything."""
    plan = plan.writing(folder)
    with open_store(folder, write=True) as store:
        if store.sweeps().get(plan.name, {}).get("solve") and not plan.cells.solve:
            (folder / "solved.csv").unlink(missing_ok=True)
        with Progress() as progress:
            run_plans(store, [plan], execution, progress, lambda _: None)
        table, claim = store.table(plan.name), plan.claim
        summary = export_sweep(table, plan.settings, store.seconds(plan.name), claim, folder)
        for stale in store.replace_plots(p.name for p in (*summary.plots.values(), *summary.files)):
            (folder / "plots" / Path(stale).name).unlink(missing_ok=True)
        write_sweep_report(folder / "report.html", summary, command, store.provenance())
    _deliver_plots(plan, folder / "plots", summary.files)
    if summary.refusal and summary.complete:  # or the failed trials are the likelier cause
        raise SweepError(f"{summary.refusal}. The trials are stored, and all else is written")
    summary.problems += filter(None, [summary.refusal])
    return table, summary


def _deliver_plots(plan: Plan, folder: Path, made: Sequence[Path]) -> None:
    """A plot whose `out` names a folder too is copied there, from the sweep file's."""
    for plot in plan.plots:
        if plot.out not in ("", plot.file_name) and folder / plot.file_name in made:
            copy = plan.cells.folder / plot.out
            copy.parent.mkdir(parents=True, exist_ok=True)
            with replacing(copy) as draft:
                draft.write_bytes((folder / plot.file_name).read_bytes())


def run_plans(
    store: Store,
    plans: Sequence[Plan],
    execution: Execution,
    progress: Progress,
    finished: Callable[[Plan], None],
) -> None:
    code = plans[0].job.code
    if code.settings:
        progress.say(f"Trials get {', '.join(code.settings)} as set here, not as on import.")
    progress.dropped(store.begin(plans, provenance(infobench.__version__, code.package)))
    runner = Runner(store, progress, fail_fast=execution.fail_fast)
    runner.run(plans, lambda: execution.connect(progress), finished)
