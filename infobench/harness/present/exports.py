"""The tables and plots of one sweep, made from the store with nothing recomputed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from infobench.harness.define.claim import Claim
from infobench.harness.define.plot_table import file_stem, read_plot
from infobench.harness.define.solve_table import read_solve
from infobench.harness.errors import SweepError, explain
from infobench.harness.judge.intervals import is_flag, means_with_limits
from infobench.harness.judge.outcome import Finding, Outcome, judge
from infobench.harness.judge.rules import HOLDS, INCONCLUSIVE, InferredFailureRate, Rule
from infobench.harness.judge.study import Study
from infobench.harness.judge.thresholds import UNFINISHED, Solve, solved_table
from infobench.harness.present.default_plots import default_plots
from infobench.harness.present.figures import save_facets, save_figure, write_figure
from infobench.harness.present.paper_plots import paper_figure
from infobench.harness.table import Table, beside, write_csv
from infobench.harness.trial import OK, describe

DIGITS = 6  # of summaries; results.csv keeps every digit
MOST_CELLS_SHOWN = 100


class Planted(NamedTuple):
    """What became of a control. It is caught if the verdict turns into the opposite one."""

    fault: str
    verdict: str
    caught: bool
    checks: Sequence[str]  # the rules that were refuted


@dataclass
class Summary:
    """What a report and the terminal say of one sweep. It holds no trials."""

    name: str
    claim: Claim | None
    seed: int
    verdict: str
    findings: Sequence[Finding]
    headline: Finding | None
    counterexample: str
    judged: str
    cells: int
    cell_verdicts: Mapping[str, int]
    trials: int
    failed: int
    missing: int
    seconds: float
    figures: Mapping[str, Any] = field(default_factory=dict)
    plots: dict[str, Path] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)  # of the study's plots, in every format
    refusal: str = ""  # why a chosen plot could not be made
    solve: Solve | None = None
    solved: pd.DataFrame | None = None
    first_cells: pd.DataFrame | None = None
    problems: list[str] = field(default_factory=list)
    controls: list[Planted] = field(default_factory=list)

    @property
    def expected(self) -> str:
        return self.claim.expected if self.claim else HOLDS

    @property
    def thresholds(self) -> str:
        """What the searches found, and what a grid would have cost."""
        assert self.solve and self.solved is not None
        counts = self.solved["status"].value_counts()
        found = ", ".join(f"{count} {status}" for status, count in counts.items())
        found = f"The smallest {self.solve.parameter} with {self.solve.aim}: {found}"
        if UNFINISHED in counts:  # its few probes would pass for a saving
            return found
        probes, grid = self.solved["probes"].mean(), self.solve.grid_size
        return (
            f"{found}\nThat took {probes:.3g} probes a cell; a grid as fine has {grid} values, "
            f"{grid / probes:.3g} times as many"
        )

    @property
    def complete(self) -> bool:
        return not (self.failed or self.missing or self.problems)

    @property
    def is_as_expected(self) -> bool:
        return self.complete and self.verdict == self.expected

    @property
    def contradicted(self) -> bool:
        return self.verdict not in ("", INCONCLUSIVE, self.expected)


def study_of(table: Table, claim: Claim | None, settings: Mapping[str, Any]) -> Study:
    solve = settings.get("solve")
    return Study(table, _rules_for(table, claim), read_solve(solve) if solve else None)


def _rules_for(table: Table, claim: Claim | None) -> Sequence[Rule]:
    if claim:
        return claim.rules
    return [InferredFailureRate()] if _asks_for_a_verdict(table) and not _varying(table) else []


def what_was_judged(outcome: Outcome, claim: Claim | None) -> str:
    """An inferred rule in full, with the rate that was measured; or why there is no verdict."""
    table = outcome.table
    if claim or not _asks_for_a_verdict(table):
        return ""
    share = f"{100 * table.measured['failed'].astype(float).mean():.3g}% of trials failed"
    if not outcome.verdict:
        return (
            f"No verdict: 'bound' varies {_varying(table)}, so it is no claimed probability of "
            f"failure; {share}. If no trial may fail, return bound = 0."
        )
    found = outcome.headline
    if np.isnan(found.bound):
        return f"P(failed) ≤ bound is not judged, since no cell has a bound below 1; {share}"
    ending = "holds" if found.verdict == HOLDS else f"is {found.verdict}"
    where = f" (at {found.where})" if len(table.cells) > 1 else ""
    rate = f"{100 * found.measured:.3g}% of trials failed"
    return f"P(failed) ≤ {found.bound:.6g} {ending}; {rate}{where}"


def _asks_for_a_verdict(table: Table) -> bool:
    return {"failed", "bound"} <= set(table.returned)


def _varying(table: Table) -> str:
    """Where `bound` differs among a cell's trials by more than rounding; "" if it never does."""
    bounds = table.measured["bound"].astype(float)
    cells = bounds.groupby(table.cell[bounds.index]).agg(["min", "max"])
    for cell, low, high in cells[cells["min"] < cells["max"] * (1 - 1e-9)].head(1).itertuples():
        where = describe(table.parameters_of(cell))
        return f"from {low:.6g} to {high:.6g} within one cell{f' ({where})' if where else ''}"
    return ""


def export_claim(
    table: Table, settings: Mapping[str, Any], seconds: float, claim: Claim, folder: Path
) -> Summary:
    """Write `ID.csv` and `ID.png`."""
    outcome = judge(table, claim.rules)
    cells = cell_table(outcome, intervals=False)
    write_csv(cells, folder / f"{claim.id}.csv", DIGITS, exact=table.cells.columns)
    summary = _summarise(outcome, settings, seconds, claim)
    _add_claim_figures(summary, table, claim, folder)
    return summary


def judge_control(table: Table, claim: Claim, control: int) -> Planted:
    outcome = judge(table, claim.rules)
    caught = outcome.verdict not in (INCONCLUSIVE, claim.expected)
    return Planted(claim.controls[control].fault, outcome.verdict, caught, outcome.refuted)


def export_sweep(
    table: Table, settings: Mapping[str, Any], seconds: float, claim: Claim | None, folder: Path
) -> Summary:
    """Write `results.csv`, `cells.csv`, `plots/` and any `solved.csv`."""
    write_csv(table.frame, folder / "results.csv")
    study = study_of(table, claim, settings)
    outcome = judge(table, study.rules)
    cells = cell_table(outcome, intervals=True)
    write_csv(cells, folder / "cells.csv", DIGITS, exact=table.cells.columns)
    summary = _summarise(outcome, settings, seconds, claim)
    summary.first_cells = cells.head(MOST_CELLS_SHOWN)
    if study.solve:
        summary.solve, summary.solved = study.solve, solved_table(table, study.solve)
        write_csv(summary.solved, folder / "solved.csv")
    (folder / "plots").mkdir(exist_ok=True)
    if claim:
        _add_claim_figures(summary, table, claim, folder / "plots")
    with _noting_problems(summary):
        try:
            for name, path in draw_study(study, claim, settings, folder / "plots", "png"):
                summary.files.append(path)
                summary.plots |= {name: path} if path.suffix == ".png" else {}
        except SweepError as error:
            summary.refusal = str(error)
    return summary


def draw_claim(table: Table, claim: Claim, folder: Path, kind: str) -> dict[str, Path]:
    if not claim.plots or table.measured.empty:
        return {}
    save_figure(claim.plots, table.measured, path := folder / f"{claim.id}.{kind}")
    return {claim.id: path}


def draw_study(
    study: Study, claim: Claim | None, settings: Mapping[str, Any], folder: Path, kind: str
) -> Iterator[tuple[str, Path]]:
    """Write the default plots and those of `[[plot]]`, and yield each file with its name.

    A chosen plot is written in its own format too. One that is refused costs no other.
    """
    chosen = [read_plot(table) for table in settings.get("plots", [])]
    taken = {Path(plot.file_name).stem.lower() for plot in chosen}
    taken |= {claim.id.lower()} if claim else set()
    for drawing, groups in default_plots(study):
        stem = file_stem(drawing.quantity.name)
        while stem.lower() in taken:
            stem += "_"
        taken.add(stem.lower())
        save_facets(groups, drawing.points, path := folder / f"{stem}.{kind}")
        yield drawing.quantity.name, path
    refusals = []
    for plot in chosen:
        own = folder / plot.file_name
        try:
            figure = paper_figure(study, plot)
        except SweepError as error:
            refusals.append(f"the plot {own.name}: {error}")
            continue
        for path in dict.fromkeys([own, own.with_suffix(f".{kind}")]):
            write_figure(figure, path)
            yield f"{plot.y} against {plot.x} ({own.name})", path
    if refusals:
        raise SweepError("; ".join(refusals))


def cell_table(outcome: Outcome, *, intervals: bool) -> pd.DataFrame:
    """A row for each cell and rule: the parameters, the verdict and each measure's mean."""
    table = outcome.table
    if outcome.verdict:
        judged = outcome.checks.dropna(axis=1, how="all")
    else:
        judged = table.frame.groupby(table.cell).size().to_frame("trials")
    # What skipped trials had measured is shown only for a cell that has no others.
    ran = table.frame["status"] == OK
    counted = ran | ~ran.groupby(table.cell).transform("any")
    means = [pd.DataFrame()]
    for name in table.measures:
        values = table.frame[name].astype(float).where(counted)
        found = means_with_limits(values, table.cell, are_flags=is_flag(values))
        means.append((found if intervals else found[["mean"]]).add_suffix(f"_{name}"))
    return beside(table.cells, judged.join(pd.concat(means, axis=1)))


def _summarise(
    outcome: Outcome, settings: Mapping[str, Any], seconds: float, claim: Claim | None
) -> Summary:
    table = outcome.table
    return Summary(
        name=settings["experiment"],
        claim=claim,
        seed=settings["seed"],
        verdict=outcome.verdict,
        findings=outcome.findings,
        headline=outcome.headline if outcome.verdict else None,
        counterexample=outcome.counterexample,
        judged=what_was_judged(outcome, claim),
        cells=len(table.cells),
        cell_verdicts=outcome.count_cells() if outcome.verdict else {},
        trials=len(table.frame),
        failed=table.failures,
        missing=table.missing,
        seconds=seconds,
    )


def _add_claim_figures(summary: Summary, table: Table, claim: Claim, folder: Path) -> None:
    with _noting_problems(summary):
        summary.plots |= draw_claim(table, claim, folder, "png")
        if claim.figures and not table.measured.empty:
            summary.figures = claim.figures(table.measured)


@contextmanager
def _noting_problems(summary: Summary) -> Iterator[None]:
    # A drawing may not suit the values at hand. That is an error, but the rest is kept.
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        summary.problems.append(f"its plot or figures could not be made: {explain(error)}")
