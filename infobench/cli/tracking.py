"""What `bench` prints as it tracks regressions. Each function tells whether all is well."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.text import Text
from typer import echo

from infobench.bench.backfill import backfill
from infobench.bench.bisection import bisect
from infobench.bench.comparison import Change, Rule, against, tally
from infobench.bench.history import history_folder, save_run
from infobench.bench.page import write_page
from infobench.bench.repository import describe, parents, resolve, span
from infobench.bench.suite import Progress, Suite
from infobench.bench.summary import summary


@contextmanager
def status_line() -> Iterator[Progress]:
    """On a terminal only. An empty text clears the line, for other output."""
    status = Console(stderr=True).status("", refresh_per_second=2)

    def show(text: str) -> None:
        status.update(Text(text))
        status.start() if text else status.stop()

    try:
        yield show
    finally:
        status.stop()


def _say(suite: Suite, line: str) -> None:
    suite.progress("")
    echo(line)


def record(suite: Suite, threshold: float) -> bool:
    commit = describe(suite.checkout)
    results, passed = suite.run()
    if results:
        folder = history_folder(suite.checkout)
        _say(suite, f"Saved: {save_run(folder, commit, results)}")
        _say(suite, f"History: {write_page(folder, threshold)}")
    return passed


def compare(suite: Suite, reference: str, rule: Rule, table: Path | None) -> bool:
    commit = resolve(suite.checkout, reference)
    changes = against(suite, commit, rule)
    _say(
        suite,
        f"Working tree / {reference}, with 95% intervals; the threshold is {rule.threshold:g}:",
    )
    _show(suite, changes)
    _say(suite, tally(changes))
    if table:
        table.write_text(summary(changes, commit, rule.threshold), "utf-8", "replace")
    return not any(change.verdict in ("slower", "failed") for change in changes)


def _show(suite: Suite, changes: Sequence[Change]) -> None:
    width = max(len(change.name) for change in changes)
    for change in changes:
        figures = "  ".join(map(str, filter(None, (change.judgement, change.remark))))
        _say(suite, f"{change.name:{width}}  {change.verdict:12}  {figures}".rstrip())


def fill(suite: Suite, text: str, retry: bool, threshold: float) -> bool:
    """A commit that cannot run is part of the history, so all is well if any could."""
    _, commits = span(suite.checkout, text)
    folder, entries = history_folder(suite.checkout), []
    try:
        for entry in backfill(suite, commits, folder, retry):
            entries.append(entry)
            parts = [f"{entry.timed} timed"] if entry.timed else []
            if reasons := entry.failures.values():
                count = f"{len(reasons)} " * bool(entry.timed)
                parts.append(f"{count}cannot run ({statistics.mode(reasons)})")
            _say(
                suite,
                f"{entry.commit}: {', '.join(parts)}{'' if entry.is_new else ', saved already'}",
            )
    finally:
        if entries:
            if any(entry.failures and not entry.is_new for entry in entries):
                _say(suite, "Add --retry to try again what could not run.")
            _say(suite, f"History: {write_page(folder, threshold)}")
    return any(entry.timed for entry in entries)


def find(suite: Suite, text: str, rule: Rule) -> bool:
    finding = bisect(suite, *span(suite.checkout, text), rule, partial(_say, suite))
    if not finding.suspects:
        _show(suite, finding.changes)
        is_unsure = any(change.verdict == "inconclusive" for change in finding.changes)
        verdict = "Unsure: no slowdown is shown" if is_unsure else "No slow commit: nothing slowed"
        _say(suite, f"{verdict} between the ends of the range ({tally(finding.changes)}).")
        return True
    *broken, commit = finding.suspects
    _say(suite, f"{commit.id[:12]} / the last commit before it that runs:")
    _show(suite, finding.changes)
    if not finding.slower:
        _say(
            suite,
            "Unsure: that step is not confirmed. The slowdown may be gradual, or hidden by noise.",
        )
    elif broken:
        for suspect in finding.suspects:
            _say(suite, f"  {suspect}")
        _say(
            suite,
            f"Unsure: it is one of these {len(broken) + 1}, and only the last of them can run.",
        )
    else:
        if len(merged := parents(suite.checkout, commit)) > 1:
            _say(
                suite,
                f"It is a merge; look inside with --bisect {merged[0][:12]}..{merged[1][:12]}",
            )
        worst = finding.slower[0]
        _say(
            suite,
            f"First slow commit: {commit.id} {commit.subject}: {worst.name} at {worst.judgement}",
        )
    return False
