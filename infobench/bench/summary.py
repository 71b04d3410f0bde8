"""A comparison as Markdown, for a pull request."""

import math
import re
from collections.abc import Sequence

from infobench.bench.comparison import Change, tally
from infobench.bench.history import quantity
from infobench.bench.repository import Commit

_ORDER = ("failed", "slower", "faster", "vanished", "added", "inconclusive", "skipped", "unchanged")
_HEAD = [
    "| Benchmark | Verdict | Ratio (95% interval) | Before | After | Remark |",
    "|---|---|--:|--:|--:|---|",
]


def summary(changes: Sequence[Change], commit: Commit, threshold: float) -> str:
    """The worst come first. Where the rows are many, the unchanged are folded away."""
    rows = [_row(change) for change in sorted(changes, key=_rank)]
    unchanged = sum(change.verdict == "unchanged" for change in changes)
    folded = unchanged if unchanged > 10 else 0
    lines = [
        f"### Benchmarks against {_code(str(commit))}\n",
        f"{tally(changes)}. A ratio is new over old, and the threshold is {threshold:g}.\n",
    ]
    if shown := rows[: len(rows) - folded]:
        lines += [*_HEAD, *shown, ""]
    if folded:
        lines += [f"<details><summary>{folded} unchanged</summary>\n", *_HEAD, *rows[-folded:]]
        lines.append("\n</details>\n")
    return "\n".join(lines)


def _rank(change: Change) -> tuple[int, float]:
    size = abs(math.log(change.judgement.ratio)) if change.judgement else 0
    return _ORDER.index(change.verdict), -size


def _row(change: Change) -> str:
    verdict = f"**{change.verdict}**" if change.verdict in ("failed", "slower") else change.verdict
    times = map(quantity, change.seconds) if change.seconds else ("", "")
    cells = [_code(change.name), verdict, str(change.judgement or ""), *times, _code(change.remark)]
    return f"| {' | '.join(cell.replace('|', r'\|') for cell in cells)} |"


def _code(text: str) -> str:
    """A code span, inside which nothing is a link, a mention or HTML."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    gap = " " * ("`" in text)
    return text and f"{fence}{gap}{' '.join(text.splitlines())}{gap}{fence}"
