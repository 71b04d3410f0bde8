"""The tables and plots of one sweep, made from the store with nothing recomputed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from infobench.harness.define.claim import Claim
from infobench.harness.errors import explain
from infobench.harness.judge.outcome import Finding, Outcome, judge
from infobench.harness.judge.rules import HOLDS, INCONCLUSIVE, InferredFailureRate, Rule
from infobench.harness.present.default_plots import default_plots
from infobench.harness.present.figures import save_figure
from infobench.harness.table import Table, write_csv
from infobench.harness.trial import describe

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
    first_cells: pd.DataFrame | None = None
    problems: list[str] = field(default_factory=list)
    controls: list[Planted] = field(default_factory=list)

    @property
    def expected(self) -> str:
        return self.claim.expected if self.claim else HOLDS

    @property
    def complete(self) -> bool:
        return not (self.failed or self.missing or self.problems)

    @property
    def is_as_expected(self) -> bool:
        return self.complete and self.verdict == self.expected

    @property
    def contradicted(self) -> bool:
        return self.verdict not in ("", INCONCLUSIVE, self.expected)


def rules_for(table: Table, claim: Claim | None) -> Sequence[Rule]:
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
    write_csv(cell_table(outcome), folder / f"{claim.id}.csv", DIGITS, exact=table.cells.columns)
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
    """Write `results.csv`, `cells.csv` and `plots/`."""
    write_csv(table.frame, folder / "results.csv")
    outcome = judge(table, rules_for(table, claim))
    cells = cell_table(outcome)
    write_csv(cells, folder / "cells.csv", DIGITS, exact=table.cells.columns)
    summary = _summarise(outcome, settings, seconds, claim)
    summary.first_cells = cells.head(MOST_CELLS_SHOWN)
    (folder / "plots").mkdir(exist_ok=True)
    if claim:
        _add_claim_figures(summary, table, claim, folder / "plots")
    with _noting_problems(summary):
        summary.plots |= draw_measures(table, claim, folder / "plots", "png")
    return summary


def draw_claim(table: Table, claim: Claim, folder: Path, kind: str) -> dict[str, Path]:
    if not claim.plots or table.measured.empty:
        return {}
    save_figure(claim.plots, table.measured, path := folder / f"{claim.id}.{kind}")
    return {claim.id: path}


def draw_measures(table: Table, claim: Claim | None, folder: Path, kind: str) -> dict[str, Path]:
    paths = {}
    taken = {claim.id} if claim else set()
    for measure, panels in default_plots(table, rules_for(table, claim)).items():
        stem = re.sub(r"[^\w-]+", "_", measure)[:60] or "_"
        while stem.lower() in taken:
            stem += "_"
        taken.add(stem.lower())
        paths[measure] = folder / f"{stem}.{kind}"
        save_figure(panels, table.measured, paths[measure])
    return paths


def cell_table(outcome: Outcome) -> pd.DataFrame:
    """A row for each cell and rule: the parameters, the verdict and each measure's mean."""
    table = outcome.table
    if outcome.verdict:
        judged = outcome.checks.dropna(axis=1, how="all")
    else:
        judged = table.frame.groupby(table.cell).size().to_frame("trials")
    means = table.means()
    clashes = {name: f"{name}_parameter" for name in (*judged, *means)}
    return table.cells.rename(columns=clashes).join(judged).join(means)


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
