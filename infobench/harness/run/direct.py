"""A claim run in this process, with no store: for tests and negative controls."""

from dataclasses import replace
from functools import partial
from typing import Any

from infobench.harness.define.cells import Cells
from infobench.harness.define.claim import Claim
from infobench.harness.define.controls import Control
from infobench.harness.define.definition import Definition, refuse_solve
from infobench.harness.define.parameters import Checks
from infobench.harness.judge.outcome import Outcome, judge
from infobench.harness.table import build_table
from infobench.harness.trial import run_trial


def run_directly(
    claim: Claim,
    definition: Definition,
    checks: Checks,
    control: Control | None,
    fixed: dict[str, Any],
) -> Outcome:
    """The values are those of a stored sweep. An error in a trial is raised, not recorded."""
    refuse_solve(claim, definition)
    measure: Any = partial(claim.measure, **fixed) if fixed else claim.measure
    grid = Cells(definition, measure, checks)
    measure = control.spoil(measure) if control else measure
    cells, rows = list(grid), []
    for position, cell in enumerate(cells):
        given = grid.paths.arguments(cell.parameters)
        for trial in range(cell.trials):
            result = run_trial(measure, given, cell.entropy, trial, allow_nan=False)
            rows.append((position, trial, result.status, result.message, result.values))
    table = build_table([cell.parameters for cell in cells], rows, [cell.trials for cell in cells])
    figures = claim.figures(table.measured) if claim.figures and len(table.measured) else {}
    return replace(judge(table, claim.rules), figures=figures)
