"""The self-contained HTML report, and the table of all claims."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from infobench.harness.exports import DIGITS, Summary
from infobench.harness.figures import DOTS_PER_INCH
from infobench.harness.table import write_csv
from infobench.tables.drafts import replacing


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


def write_report(
    path: Path,
    title: str,
    topics: Mapping[str, Sequence[Summary]],
    commands: Mapping[str, str],
    provenance: Mapping[str, str],
) -> None:
    """`commands` holds, by a sweep's name, the command that reruns it."""
    summaries = [summary for group in topics.values() for summary in group]
    content = {"topics": topics, "commands": commands, "provenance": provenance}
    write_page(path, __package__, "report.html", title=title, summaries=summaries, **content)


def write_page(path: Path, package: str, template: str, **content: Any) -> None:
    """Fill one of a package's templates, which may include the shared `head.html`."""
    pages = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"number": _number, "image": _image}
    page = pages.get_template(template).render(content)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")


def _number(value: Any) -> str:
    if isinstance(value, float):
        return "" if value != value else f"{value:.{DIGITS}g}"
    return str(value)


def _image(path: Path) -> dict[str, Any]:
    content = path.read_bytes()
    pixels = int.from_bytes(content[16:20])  # the width, in a PNG's header
    return {"data": b64encode(content).decode(), "width": round(pixels * 110 / DOTS_PER_INCH)}
