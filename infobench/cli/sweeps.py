"""The commands `reproduce` and `sweep`."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from typer import Argument, Option, echo

from infobench.harness.errors import SweepError, SweepStopped
from infobench.kernels.threads import thread_count
lazy from infobench.harness import running
lazy from infobench.harness.define.definition import define, read_settings
lazy from infobench.harness.present.exports import Summary
lazy from infobench.harness.run.estimate import Estimate
lazy from infobench.studies import reproducing
lazy from infobench.studies.sweeps import plan_sweep

Profile = Annotated[str, Option(metavar="quick|full", help="Which of the grids to run.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]

_CARRY_ON = "Finished trials are stored, and the same command carries on."
_MOST_DEFAULT_JOBS = 4  # each holds its own data, and compiles its own kernels the first time


def reproduce(
    file: Annotated[
        Path | None, Argument(metavar="[FILE.py]", help="Your claims. Default: the lecture's.")
    ] = None,
    profile: Profile = "quick",
    only: Annotated[
        list[str] | None, Option(metavar="ID", help="Run this claim only; may be repeated.")
    ] = None,
    seed: Annotated[int | None, Option(min=0, metavar="N", help="Other random draws.")] = None,
    controls: Annotated[
        bool, Option("--controls", help="Also plant each claim's faults, which it must refute.")
    ] = False,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Default: results, or a folder in it named after the options."),
    ] = None,
    jobs: Annotated[
        int | None, Option(metavar="N", help="Local processes. Default: one a core, up to 4.")
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Test claims, and write their verdicts, tables, plots and report."""
    with _exit_statuses():
        request = reproducing.Request(file, profile, only or [], seed, controls)
        folder = out or request.folder
        if jobs is None and scheduler is None:
            jobs = min(thread_count(), _MOST_DEFAULT_JOBS)
        summaries = reproducing.reproduce(request, folder, running.Execution(jobs, scheduler))
    width = max(len(summary.name) for summary in summaries)
    for summary in summaries:
        remarks = _troubles(summary)
        if summary.verdict != summary.expected:
            remarks.insert(0, f"UNEXPECTED: it should be '{summary.expected}'")
        line = f"{summary.name:{width}}  {summary.verdict:12} {summary.seconds:6.1f} s"
        echo(f"{line}  {'; '.join(remarks)}".rstrip())
        if summary.verdict != summary.expected and (found := summary.headline):
            echo(f"    {found.check}: {summary.counterexample or found.where}")
        for own in summary.controls:
            fate = own.verdict if own.caught else f"MISSED, {own.verdict}"
            echo(f"    control {fate}: {own.fault}")
    planted = [own.caught for summary in summaries for own in summary.controls]
    if controls:
        echo(f"{sum(planted)} of {len(planted)} controls caught.")
    good = sum(summary.is_as_expected for summary in summaries)
    echo(f"{good} of {len(summaries)} as expected. Report: {folder / 'report.html'}")
    raise typer.Exit(int(good < len(summaries) or not all(planted)))


def sweep(
    file: Annotated[Path, Argument(metavar="FILE.toml", help="The sweep file.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: sweeps/FILE.")] = None,
    jobs: Annotated[int | None, Option(metavar="N", help="Local processes. Default: 1.")] = None,
    scheduler: Scheduler = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Count the cells, time a few trials, and store nothing.")
    ] = False,
    fail_fast: Annotated[bool, Option("--fail-fast", help="Stop at the first failure.")] = False,
    profile: Profile = "quick",
) -> None:
    """Run a parameter sweep, or carry on with one. Only the trials that are not stored run."""
    with _exit_statuses():
        folder = out or running.default_folder(file.stem)
        execution = running.Execution(jobs, scheduler, fail_fast)
        plan = plan_sweep(define(read_settings(file), file.parent, profile))
        if dry_run:
            _show_estimate(running.estimate_sweep(plan, folder, jobs or 1), jobs or 1)
            return
        command = ["infobench", "sweep", str(file), "--out", str(folder)]
        command += ["--profile", profile] if profile != "quick" else []
        _, summary = running.run_sweep(plan, folder, execution, shlex.join(command))
    counts = f"{_count(summary.cells, 'cell')}, {_count(summary.trials, 'trial')}"
    echo("; ".join([counts, *_troubles(summary)]))
    if summary.verdict:
        cells = ", ".join(f"{n} {verdict}" for verdict, n in summary.cell_verdicts.items() if n)
        echo(f"Verdict: {summary.verdict}\nBy cell: {cells}")
    if summary.judged:
        echo(summary.judged)
    if summary.counterexample:
        echo(f"Counterexample: {summary.counterexample}")
    if summary.solve:
        echo(f"{summary.thresholds}\nThresholds: {folder / 'solved.csv'}")
    echo(f"Results: {folder / 'results.csv'}\nReport: {folder / 'report.html'}")
    raise typer.Exit(int(summary.contradicted or not summary.complete))


@contextmanager
def _exit_statuses() -> Iterator[None]:
    try:
        yield
    except SweepError as error:
        _leave(f"error: {error}", 2)
    except (SweepStopped, OSError) as error:
        _leave(f"stopped: {error}\n{_CARRY_ON}", 1)
    except KeyboardInterrupt:
        _leave(f"Interrupted. {_CARRY_ON}", 130)


def _leave(message: str, status: int) -> NoReturn:
    echo(message, err=True)
    raise typer.Exit(status)


def _troubles(summary: Summary) -> list[str]:
    counts = {"failed": summary.failed, "not run": summary.missing}
    return [f"{_count(n, 'trial')} {what}" for what, n in counts.items() if n] + summary.problems


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _show_estimate(found: Estimate, jobs: int) -> None:
    echo(f"{_count(found.cells, 'cell')}, {_count(found.trials, 'trial')}, {found.stored} stored")
    if not found.probed:
        echo("Nothing is left to run.")
        return
    if found.later:
        echo(f"[solve] is likely to add {found.later} trials. The time includes them.")
    units = ((86400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds"))
    size, unit = next((u for u in units if found.seconds >= 2 * u[0]), units[-1])
    basis = f"on {_count(jobs, 'job')}, from timing {_count(found.probed, 'cell')}"
    echo(f"Estimated time: about {found.seconds / size:.1f} {unit} {basis}")
    echo(f"Estimated memory: about {found.bytes_a_job / 1e6:.0f} MB a job")
    if found.cut_short:
        echo("A timed trial or search was cut off before its end, so both may be far higher.")
    for error in found.errors:
        echo(f"failed: {error}", err=True)
    if found.errors:
        raise typer.Exit(1)
