"""The verdict on a whole sweep, and the figures behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from infobench.harness.errors import SweepError, unknown
from infobench.harness.judge.rules import HOLDS, INCONCLUSIVE, NO_EVIDENCE, REFUTED, Exceeds, Rule
from infobench.harness.table import Table
from infobench.harness.trial import FAILED, OK, describe

CHECK_COLUMNS = ["check", "verdict", "trials", "measured", "lower", "upper", "bound", "note"]


@dataclass(frozen=True)
class Finding:
    """What one rule found, with the figures of the cell that tells most."""

    rule: Rule
    verdict: str
    measured: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    bound: float = np.nan
    where: str = ""
    example: str = ""

    @property
    def check(self) -> str:
        return self.rule.name


@dataclass(frozen=True)
class Outcome:
    """A judged sweep. `checks` has a row for each cell and rule; `verdict` is "" with no rule."""

    verdict: str
    findings: Sequence[Finding]
    table: Table = field(repr=False)
    checks: pd.DataFrame = field(repr=False)
    figures: Mapping[str, Any] = field(default_factory=dict)  # a claim's further figures

    @property
    def trials(self) -> pd.DataFrame:
        return self.table.frame

    @property
    def refuted(self) -> list[str]:
        """The names of the rules that were refuted."""
        return [finding.check for finding in self.findings if finding.verdict == REFUTED]

    @property
    def headline(self) -> Finding:
        """The first finding that decided the verdict."""
        deciding = (finding for finding in self.findings if finding.verdict == self.verdict)
        return next(deciding, self.findings[0])

    @property
    def counterexample(self) -> str:
        if self.verdict != REFUTED:
            return ""
        found = self.headline
        figures = f"measured {found.measured:.6g} against {found.bound:.6g}"
        return "; ".join(filter(None, [found.example, figures, found.where]))

    def count_cells(self) -> dict[str, int]:
        """How many cells came to each verdict. A cell takes the gravest of its checks."""
        order = [NO_EVIDENCE, HOLDS, INCONCLUSIVE, REFUTED]
        ranks = self.checks["verdict"].map({name: rank for rank, name in enumerate(order)})
        counts = ranks.groupby(level=0).max().value_counts()
        return {
            name: int(counts.get(order.index(name), 0))
            for name in (HOLDS, REFUTED, INCONCLUSIVE, NO_EVIDENCE)
        }


def judge(table: Table, rules: Sequence[Rule]) -> Outcome:
    """Refuted if any cell is; holds if each rule holds in some cell and every trial ran."""
    if not rules:
        return Outcome("", [], table, pd.DataFrame(columns=CHECK_COLUMNS))
    judged = [_judge_cells(table, rule) for rule in rules]
    findings = [_finding(table, rule, cells) for rule, cells in zip(rules, judged, strict=True)]
    verdicts = {finding.verdict for finding in findings}
    whole = not table.missing and not table.failures
    verdict = (
        REFUTED if REFUTED in verdicts else HOLDS if whole and verdicts == {HOLDS} else INCONCLUSIVE
    )
    checks = pd.concat([cells[CHECK_COLUMNS] for cells in judged]).sort_index(kind="stable")
    return Outcome(verdict, findings, table, checks)


def _judge_cells(table: Table, rule: Rule) -> pd.DataFrame:
    frame = table.frame
    pairs = pd.DataFrame(
        {
            "cell": table.cell,
            "value": frame.get(rule.value, np.nan),
            "bound": frame.get(rule.bound, np.nan) if isinstance(rule.bound, str) else rule.bound,
        },
        index=frame.index,
    )
    try:
        pairs = pairs.astype({"value": float, "bound": float})
    except ValueError:
        raise SweepError(
            f"the rule {rule.name!r} needs numbers, and a trial returned text"
        ) from None
    pairs = pairs[frame["status"] == OK].dropna()
    cells = rule.judge(pairs) if len(pairs) else pd.DataFrame()
    cells = cells.reindex(index=table.cells.index, columns=[*CHECK_COLUMNS, "closeness", "row"])
    cells = cells.astype({"verdict": object, "note": object})

    unjudged = cells["verdict"].isna()
    reasons = frame["message"][frame["status"] != OK]
    reasons = reasons.groupby(table.cell[reasons.index]).first().astype(object)
    reasons = reasons.reindex(cells.index)
    cells.loc[unjudged, "verdict"] = NO_EVIDENCE
    cells.loc[unjudged, "note"] = reasons[unjudged].fillna("no bound claimed")
    # The trials that failed may be the very ones that would have broken the bound.
    broken = cells.index.isin(table.cell[frame["status"] == FAILED])
    if not isinstance(rule, Exceeds):
        broken &= cells["verdict"] != REFUTED
    elif table.missing:  # only a whole search refutes "there is an input"
        unfinished = cells["verdict"] == REFUTED
        cells.loc[unfinished, ["verdict", "note"]] = INCONCLUSIVE, "some trials have not run"
    cells.loc[broken, "verdict"] = INCONCLUSIVE
    cells.loc[broken, "note"] = "some trials failed"
    return cells.assign(
        check=rule.name, trials=cells["trials"].fillna(0).astype(int), note=cells["note"].fillna("")
    )


def _finding(table: Table, rule: Rule, cells: pd.DataFrame) -> Finding:
    # A cell that holds does not outvote one whose estimate is beyond the bound.
    is_beyond = (cells["measured"] > cells["bound"]) & rule.estimates
    ranks = (REFUTED, True), (INCONCLUSIVE, is_beyond), (HOLDS, True), (INCONCLUSIVE, True)
    for verdict, wanted in ranks:
        among = cells[(cells["verdict"] == verdict) & (cells["trials"] > 0) & wanted]
        if len(among):
            break
    else:
        absent = [
            n for n in (rule.value, rule.bound) if isinstance(n, str) and n not in table.frame
        ]
        why = unknown("measure", absent[0], table.returned) if absent else "no cell is evidence"
        return Finding(rule, INCONCLUSIVE, where=why)
    # Grids put their simplest cells first, and a counterexample is to be checked by hand.
    cell = among.index[0] if verdict == REFUTED else among["closeness"].fillna(-np.inf).idxmax()
    worst = among.loc[cell]
    where, example = table.parameters_of(cell), None
    if not np.isnan(worst["row"]):
        row = table.frame.loc[int(worst["row"])]
        where["trial"], example = row["trial"], row.get(getattr(rule, "example", None))
    return Finding(
        rule=rule,
        verdict=verdict,
        measured=float(worst["measured"]),
        lower=float(worst["lower"]),
        upper=float(worst["upper"]),
        bound=float(worst["bound"]),
        where=describe(where),
        example=example if isinstance(example, str) else "",
    )
