"""The self-contained HTML report, and the table of all claims."""

import shlex
from base64 import b64encode
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from infobench.harness.judge.rules import WithinRounding
from infobench.harness.present.exports import DIGITS, Summary
from infobench.harness.present.figures import DOTS_PER_INCH
from infobench.harness.table import write_csv
from infobench.tables.drafts import replacing


class Preface(NamedTuple):
    """What a report says before its claims."""

    introduction: str
    notation: Mapping[str, str]
    figure: Path | None
    caption: str
    papers: Sequence[str]


def write_claims_csv(summaries: Sequence[Summary], path: Path) -> None:
    rows = [
        {
            "id": summary.name,
            "verdict": summary.verdict,
            "expected": summary.expected,
            **{
                name: getattr(summary.headline, name)
                for name in ("check", "measured", "lower", "upper", "bound", "where")
            },
            "cells": summary.cells,
            **{f"cells_{k.replace(' ', '_')}": n for k, n in summary.cell_verdicts.items()},
            "trials": summary.trials,
            "failed_trials": summary.failed,
            "seed": summary.seed,
            "counterexample": summary.counterexample,
            "figures": "; ".join(f"{k} = {_number(v)}" for k, v in summary.figures.items()),
        }
        for summary in summaries
    ]
    write_csv(pd.DataFrame(rows), path, DIGITS)


def write_controls_csv(summaries: Sequence[Summary], path: Path) -> None:
    rows = [
        (summary.name, own.fault, own.verdict, own.caught, "; ".join(own.checks))
        for summary in summaries
        for own in summary.controls
    ]
    write_csv(pd.DataFrame(rows, columns=["id", "control", "verdict", "caught", "refuted"]), path)


def write_sweep_report(
    path: Path, summary: Summary, command: str, provenance: Mapping[str, str]
) -> None:
    content = {"s": summary, "command": command, "provenance": provenance}
    write_page(path, __package__, "sweep.html", title=f"Sweep of {summary.name}", **content)


def write_claims_report(
    path: Path,
    title: str,
    preface: Preface | None,
    topics: Mapping[str, Sequence[Summary]],
    commands: Mapping[str, Sequence[str]],
    provenance: Mapping[str, str],
) -> None:
    """`commands` holds, by a claim's id, the words of the command that reruns it."""
    summaries = [summary for group in topics.values() for summary in group]
    findings = [(summary, finding) for summary in summaries for finding in summary.findings]
    cited = {paper for s in summaries if s.claim for paper in s.claim.papers}
    write_page(
        path,
        __package__,
        "claims.html",
        title=title,
        preface=preface,
        topics=topics,
        summaries=summaries,
        cells=sum((Counter(summary.cell_verdicts) for summary in summaries), Counter()),
        controls=[(summary, own) for summary in summaries for own in summary.controls],
        identities=[pair for pair in findings if isinstance(pair[1].rule, WithinRounding)],
        false_alarms=sum(finding.rule.false_alarms for _, finding in findings),
        papers=sorted(cited | {*(preface.papers if preface else ())}),
        commands={id: shlex.join(words) for id, words in commands.items()},
        provenance=provenance,
    )


def write_page(path: Path, package: str, template: str, **content: Any) -> None:
    """Fill one of a package's templates, which may include the shared `head.html`."""
    pages = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"short": _short, "number": _number, "image": _image}
    page = pages.get_template(template).render(content)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")


def _number(value: Any) -> str:
    if isinstance(value, float):
        return "" if value != value else f"{value:.{DIGITS}g}"
    return str(value)


def _short(value: float) -> str:
    return "" if value != value else f"{value:.4g}"


def _image(path: Path) -> dict[str, Any]:
    content = path.read_bytes()
    pixels = int.from_bytes(content[16:20])  # the width, in a PNG's header
    return {"data": b64encode(content).decode(), "width": round(pixels * 110 / DOTS_PER_INCH)}
