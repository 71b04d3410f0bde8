"""`reproduce`: a set of claims, the lecture's or a user's, from their grids to one report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from infobench.claims import TOPICS, claims_under, find_claim, sweep_file
from infobench.claims.parameters import CHECKS
from infobench.claims.preface import write_preface
from infobench.harness.define.claim import Claim
from infobench.harness.define.definition import define, refuse_solve, settings_of
from infobench.harness.define.experiment import Code, from_claim, from_reference
from infobench.harness.define.plan import Plan, plan_of
from infobench.harness.errors import SweepError, unknown
from infobench.harness.present.exports import Summary, export_claim, judge_control
from infobench.harness.present.report import (
    write_claims_csv,
    write_claims_report,
    write_controls_csv,
)
from infobench.harness.run.progress import Progress
from infobench.harness.running import Execution, run_plans
from infobench.harness.store.trials import open_store
from infobench.harness.watch.libraries import package_digest

# They change from run to run, and the same run should write the same files.
_FLEETING = ("Date", "Source")


@dataclass(frozen=True)
class Request:
    """`file` holds a user's claims. Without `only`, all of them run."""

    file: Path | None = None
    profile: str = "quick"
    only: Sequence[str] = ()
    seed: int | None = None
    controls: bool = False

    @property
    def folder(self) -> Path:
        """Only the plain run of the lecture's claims writes to `results` itself."""
        parts = [
            self.file.stem if self.file else "",
            "only" if self.only else "" if self.profile == "quick" else self.profile,
            "" if self.seed is None else f"seed-{self.seed}",
            "controls" if self.controls and not self.file else "",
        ]
        return Path("results", *parts)

    def command(self, id: str) -> list[str]:
        words = ["infobench", "reproduce", *([str(self.file)] if self.file else []), "--only", id]
        words += [] if self.profile == "quick" else ["--profile", self.profile]
        words += [] if self.seed is None else ["--seed", str(self.seed)]
        return words + ["--controls"] * self.controls


@dataclass(frozen=True)
class _Collection:
    title: str
    topics: Mapping[str, Sequence[Claim]]
    sweep_file: Callable[[str], Path]
    code: Callable[[Claim, int | None], Code]  # of a claim, or of one of its controls


def reproduce(request: Request, folder: Path, execution: Execution) -> list[Summary]:
    """Run the claims, and write their tables, plots and report."""
    collection = _users(request.file) if request.file else _lectures()
    claims = {claim.id: claim for group in collection.topics.values() for claim in group}
    for id in request.only:
        if id not in claims:
            raise SweepError(unknown("claim", id, claims))
    chosen = [claim for id, claim in claims.items() if id in request.only or not request.only]
    plans = [plan for claim in chosen for plan in _plans(claim, collection, request)]
    stems = [*(f"{id}.{kind}" for id in claims for kind in ("csv", "png")), "claims.csv"]
    plans = [plan.writing(folder, [*stems, "controls.csv"]) for plan in plans]
    done: dict[str, Summary] = {}
    with open_store(folder, write=True) as store:

        def export(plan: Plan) -> None:
            if plan.claim and plan.job.code.control is None:
                table, seconds = store.table(plan.name), store.seconds(plan.name)
                done[plan.name] = export_claim(table, plan.settings, seconds, plan.claim, folder)

        with Progress() as progress:
            run_plans(store, plans, execution, progress, export)
        for plan in plans:
            if plan.claim and (control := plan.job.code.control) is not None:
                found = judge_control(store.table(plan.name), plan.claim, control)
                done[plan.claim.id].controls.append(found)
        summaries = [done[claim.id] for claim in chosen]
        write_claims_csv(summaries, folder / "claims.csv")
        if request.controls:
            write_controls_csv(summaries, folder / "controls.csv")
        groups = {t: [done[c.id] for c in g if c.id in done] for t, g in collection.topics.items()}
        lasting = {name: text for name, text in store.provenance().items() if name not in _FLEETING}
        write_claims_report(
            folder / "report.html",
            collection.title,
            None if request.file else write_preface(folder, draws=not request.only),
            {topic: group for topic, group in groups.items() if group},
            {id: request.command(id) for id in done},
            {"Profile": request.profile, **lasting},
        )
    return summaries


def _plans(claim: Claim, collection: _Collection, request: Request) -> list[Plan]:
    path = collection.sweep_file(claim.id)
    definition = define(settings_of(claim, path), path.parent, request.profile, seed=request.seed)
    refuse_solve(claim, definition)
    checks = {} if request.file else CHECKS
    own = plan_of(claim.id, definition, collection.code(claim, None), claim.measure, checks, claim)
    controls = range(len(claim.controls) if request.controls else 0)
    return [own] + [
        replace(own, name=f"{claim.id}/{k}", job=replace(own.job, code=collection.code(claim, k)))
        for k in controls
    ]


def _lectures() -> _Collection:
    topics = {topic: [find_claim(claim.id) for claim in claims_under(topic)] for topic in TOPICS}
    package = package_digest()
    title = "The geometry of distributions, tested"
    return _Collection(title, topics, sweep_file, lambda c, k: from_claim(c, package, k))


def _users(file: Path) -> _Collection:
    if file.suffix != ".py" or not file.is_file():
        raise SweepError(f"{file} is no Python file; name one that lists its claims in CLAIMS")
    folder = file.parent.resolve()
    code, claims = from_reference(f"{file.stem}:CLAIMS", folder, package_digest())
    if not (isinstance(claims, list | tuple) and claims and {*map(type, claims)} == {Claim}):
        raise SweepError(f"CLAIMS in {file} must be a list of Claim objects, with at least one")
    ids = [claim.id.lower() for claim in claims]
    for id in ids:
        if ids.count(id) > 1:
            raise SweepError(f"{file} has two claims with the id {id!r}")

    def code_of(claim: Claim, control: int | None) -> Code:
        return replace(code, name=claim.id, is_claim=True, control=control)

    title = f"The claims of {file.name}, tested"
    return _Collection(title, {"Claims": claims}, lambda id: folder / f"{id}.toml", code_of)
