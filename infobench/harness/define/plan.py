"""A sweep that has passed every check and is ready to run."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from infobench.harness.define.cells import Cell, Cells, Paths
from infobench.harness.define.claim import Claim
from infobench.harness.define.definition import Definition
from infobench.harness.define.experiment import Code, from_claim, from_function, from_reference
from infobench.harness.define.parameters import Checks
from infobench.harness.define.plot_table import Plot
from infobench.harness.define.stored_claims import as_data
from infobench.harness.errors import SweepError
from infobench.harness.watch.hooks import absolute

_TABLES = ("results.csv", "cells.csv")


@dataclass(frozen=True)
class Job:
    """What all the trials of a sweep have in common."""

    code: Code
    paths: Paths
    anchors: tuple[str, ...]  # the folders from which the study may find its files
    time_limit: float | None
    outputs: tuple[str, ...] = ()  # what the paths of the sweep's own files start with


@dataclass(frozen=True)
class Plan:
    """`name` tells apart the sweeps of one store."""

    name: str
    job: Job
    cells: Cells
    claim: Claim | None = None
    plots: Sequence[Plot] = ()

    @cached_property
    def code_digest(self) -> str:
        return self.job.code.digest

    def key(self, cell: Cell) -> bytes:
        """A cell's seed and parameters, and the code. Each trial has its own record of files."""
        return hashlib.blake2b(cell.entropy + self.code_digest.encode(), digest_size=16).digest()

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The record of this sweep in the store. Equal settings give equal cells."""
        return {
            "experiment": self.job.code.name,
            "is_claim": self.job.code.is_claim,
            "is_users": bool(self.job.code.search_path),
            "control": self.job.code.control,
            "claim": self.claim and as_data(self.claim),
            "code": self.code_digest,
            "seed": self.cells.seed,
            "grids": [{"trials": grid.trials, **grid.axes} for grid in self.cells.grids],
            "exclude": self.cells.exclude,
            "defaults": self.cells.declared_defaults,
            "solve": self.cells.solve and asdict(self.cells.solve),
            "plots": list(map(asdict, self.plots)),
            "parts": self.job.code.parts,
        }

    def change_from(self, earlier: Mapping[str, Any]) -> str:
        """Why trials of a sweep with the `earlier` settings are not trials of this one."""
        before, now = earlier.get("parts", {}), self.settings["parts"]
        changed = [name for name in now | before if before.get(name) != now.get(name)]
        if "infobench" in changed:  # and with it, perhaps, how the other parts are known
            changed = ["infobench"]
        changed += ["the seed"] * (earlier["seed"] != self.cells.seed)
        if not changed:
            return "the grid no longer has them"
        more = f" and {len(changed) - 3} more" * (len(changed) > 3)
        return f"{', '.join(changed[:3])}{more} {'has' if len(changed) == 1 else 'have'} changed"

    def writing(self, folder: Path, tables: Sequence[str] = _TABLES) -> Plan:
        """With the sweep's own files in this folder, which no trial depends on."""
        names = ("store.sqlite", "report.html", *tables, *["solved.csv"] * bool(self.cells.solve))
        outputs = tuple(os.path.join(absolute(folder), name) for name in names)
        for (name, value), paths in self.job.paths.named.items():
            if {*map(os.path.realpath, paths)} & {*map(os.path.realpath, outputs)}:
                raise SweepError(
                    f"the results would overwrite the {name} file {value}; use another folder"
                )
        plots = os.path.join(absolute(folder), "plots", "")
        return replace(self, job=replace(self.job, outputs=(*outputs, plots)))


def make_plan(
    name: str,
    definition: Definition,
    package: str,
    find_claim: Callable[[str], Claim],
    claim_checks: Checks,
) -> Plan:
    """Find the experiment, and check the grid against it."""
    experiment, code = definition.experiment, None
    if isinstance(experiment, str) and ":" not in experiment:
        claim = find_claim(experiment)
        code = from_claim(claim, package)
        return plan_of(name, definition, code, claim.measure, claim_checks, claim)
    if isinstance(experiment, str):
        code, experiment = from_reference(experiment, definition.folder, package)
    if not isinstance(experiment, Claim):
        if not callable(experiment):
            raise SweepError(f"{definition.experiment} is neither a function nor a Claim")
        return plan_of(name, definition, code or from_function(experiment, package), experiment, {})
    code = code or from_function(experiment.measure, package)
    code = replace(code, name=experiment.id, is_claim=True)
    return plan_of(
        name, definition.completed_by(experiment), code, experiment.measure, {}, experiment
    )


def plan_of(
    name: str,
    definition: Definition,
    code: Code,
    function: Callable[..., Any],
    checks: Checks,
    claim: Claim | None = None,
) -> Plan:
    cells = Cells(definition, function, checks)
    homes = [code.sources[name].path for name in sorted(code.sources) if "." not in name]
    anchors = (os.getcwd(), str(definition.folder), *map(os.path.dirname, homes))
    job = Job(code, cells.paths, anchors, definition.time_limit)
    return Plan(name, job, cells, claim, definition.plots)
