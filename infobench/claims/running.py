"""Whole runs, from settings to report: a user's sweep, or the claims."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import infobench
from infobench.claims import TOPICS, all_claims, claims_under, find_claim, sweep_file
from infobench.claims.parameters import CHECKS
from infobench.harness.claim import Claim
from infobench.harness.cluster import DaskBackend
from infobench.harness.definition import Definition, define, read_settings
from infobench.harness.errors import SweepError
from infobench.harness.estimate import Estimate, estimate
from infobench.harness.exports import Summary, export_claim, export_sweep
from infobench.harness.libraries import package_digest
from infobench.harness.plan import Plan, make_plan
from infobench.harness.processes import Backend, LocalBackend
from infobench.harness.progress import Progress
from infobench.harness.provenance import provenance
from infobench.harness.report import write_claims_csv, write_report
from infobench.harness.runner import Runner
from infobench.harness.store import Store, open_store, scratch_store
from infobench.harness.table import Table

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
            raise SweepError("give jobs or a scheduler, not both: a cluster has its own workers")

    def connect(self, progress: Progress) -> Backend:
        if self.scheduler is None:
            return LocalBackend(self.jobs or 1)
        return DaskBackend(self.scheduler, progress.say)


def default_folder(name: str) -> Path:
    return Path("sweeps", name)


def plan_sweep(definition: Definition) -> Plan:
    return make_plan(OWN_SWEEP, definition, package_digest(), find_claim, CHECKS)


def estimate_sweep(plan: Plan, folder: Path, jobs: int) -> Estimate:
    plan = plan.writing(folder)
    with scratch_store(folder) as store:
        Progress().dropped(store.begin([plan], {}))
        return estimate(plan, store, jobs)


def claim_of(settings: Mapping[str, Any]) -> Claim | None:
    return find_claim(settings["experiment"]) if settings["is_claim"] else None


def run_sweep(
    plan: Plan, folder: Path, execution: Execution, command: str = ""
) -> tuple[Table, Summary]:
    """Run what the folder's store lacks, and export everything."""
    plan = plan.writing(folder)
    with open_store(folder, write=True) as store:
        with Progress() as progress:
            _run(store, [plan], execution, progress, lambda _: None)
        table, claim = store.table(plan.name), claim_of(plan.settings)
        summary = export_sweep(table, plan.settings, store.seconds(plan.name), claim, folder)
        for stale in store.replace_plots(path.name for path in summary.plots.values()):
            (folder / "plots" / Path(stale).name).unlink(missing_ok=True)
        commands, title = {summary.name: command}, f"Sweep of {summary.name}"
        write_report(folder / "report.html", title, {"": [summary]}, commands, store.provenance())
    return table, summary


def reproduce(
    profile: str, only: Sequence[str], folder: Path, execution: Execution
) -> list[Summary]:
    """Run the claims, all of them if `only` is empty, and write their tables, plots and report."""
    wanted, package = {find_claim(id).id for id in only}, package_digest()
    plans = []
    for id in all_claims():
        if id in wanted or not wanted:
            definition = define(read_settings(sweep_file(id)), sweep_file(id).parent, profile)
            plans.append(make_plan(id, definition, package, find_claim, CHECKS))
    done: dict[str, Summary] = {}
    with open_store(folder, write=True) as store:

        def export(plan: Plan) -> None:
            table, seconds = store.table(plan.name), store.seconds(plan.name)
            claim = find_claim(plan.name)
            done[plan.name] = export_claim(table, plan.settings, seconds, claim, folder)

        with Progress() as progress:
            _run(store, plans, execution, progress, export)
        summaries = [done[plan.name] for plan in plans]
        write_claims_csv(summaries, folder / "claims.csv")
        topics = {t: [done[c.id] for c in claims_under(t) if c.id in done] for t in TOPICS}
        write_report(
            folder / "report.html",
            "The geometry of distributions, tested",
            {topic: group for topic, group in topics.items() if group},
            {id: f"infobench reproduce --profile {profile} --only {id}" for id in done},
            {"Profile": profile, **store.provenance()},
        )
    return summaries


def _run(
    store: Store,
    plans: Sequence[Plan],
    execution: Execution,
    progress: Progress,
    finished: Callable[[Plan], None],
) -> None:
    code = plans[0].job.code
    if code.settings:
        progress.say(f"Trials get this session's {', '.join(code.settings)}, not a fresh import's.")
    progress.dropped(store.begin(plans, provenance(infobench.__version__, code.package)))
    runner = Runner(store, progress, fail_fast=execution.fail_fast)
    runner.run(plans, lambda: execution.connect(progress), finished)
