"""A sweep that has passed every check and is ready to run."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from infobench.harness.cells import DATA, Cell, Cells
from infobench.harness.claim import Claim
from infobench.harness.definition import Definition
from infobench.harness.experiment import from_claim, from_function, from_reference
from infobench.harness.parameters import Checks
from infobench.harness.worker import Job


@dataclass(frozen=True)
class Plan:
    """`name` tells apart the sweeps of one store."""

    name: str
    job: Job
    cells: Cells

    @cached_property
    def code_digest(self) -> str:
        return self.job.code.digest

    def key(self, cell: Cell) -> bytes:
        """All that a cell's values depend on: its seed and parameters, the code and the data."""
        file = self.job.files.get(cell.parameters.get(DATA, ""))
        inputs = self.code_digest + (file.digest if file else "")
        return hashlib.blake2b(cell.entropy + inputs.encode(), digest_size=16).digest()

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The record of this sweep in the store. Equal settings give equal cells."""
        return {
            "experiment": self.job.code.name,
            "is_claim": self.job.code.is_claim,
            "code": self.code_digest,
            "seed": self.cells.seed,
            "grids": [{"trials": grid.trials, **grid.axes} for grid in self.cells.grids],
            "exclude": self.cells.exclude,
            "data": {name: file.digest for name, file in self.job.files.items()},
        }


def make_plan(
    name: str,
    definition: Definition,
    package: str,
    find_claim: Callable[[str], Claim],
    claim_checks: Checks,
) -> Plan:
    """Find the experiment, and check the grid against it."""
    experiment = definition.experiment
    if callable(experiment):
        code, function = from_function(experiment, package), experiment
    elif ":" in experiment:
        code, function = from_reference(experiment, definition.folder, package)
    else:
        claim = find_claim(experiment)
        code, function = from_claim(claim, package), claim.measure
    cells = Cells(definition, function, claim_checks if code.is_claim else {})
    return Plan(name, Job(code, cells.files, definition.time_limit), cells)
