"""What `bench` prints as it tracks regressions."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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


class Tracker:
    """Each public method does one kind of run, and tells whether all is well."""

    def __init__(self, suite: Suite, rule: Rule) -> None:
        self._suite, self._checkout, self._rule = suite, suite.checkout, rule

    def _say(self, line: str) -> None:
        self._suite.progress("")
        echo(line)

    def _show(self, title: str, changes: Sequence[Change]) -> None:
        self._say(f"{title}, with 95% intervals:")
        width = max(len(change.name) for change in changes)
        for change in changes:
            figures = "  ".join(map(str, filter(None, (change.judgement, change.remark))))
            self._say(f"{change.name:{width}}  {change.verdict:12}  {figures}".rstrip())

    def _redraw(self) -> None:
        self._say(f"History: {write_page(history_folder(self._checkout), self._rule.threshold)}")

    def record(self) -> bool:
        commit = describe(self._checkout)
        results, passed = self._suite.run()
        if results:
            self._say(f"Saved: {save_run(history_folder(self._checkout), commit, results)}")
            self._redraw()
        return passed

    def compare(self, reference: str, table: Path | None) -> bool:
        commit, threshold = resolve(self._checkout, reference), self._rule.threshold
        changes = against(self._suite, commit, self._rule)
        self._show(f"Working tree / {reference}, at a threshold of ×{threshold:g}", changes)
        self._say(tally(changes))
        if table:
            table.write_text(summary(changes, commit, threshold), "utf-8", "replace")
        return not any(change.verdict in ("slower", "failed") for change in changes)

    def fill(self, text: str, retry: bool) -> bool:
        """A commit that cannot run is part of the history, so all is well if any could."""
        (_, commits), entries = span(self._checkout, text), []
        try:
            for entry in backfill(self._suite, commits, retry):
                entries.append(entry)
                parts = [f"{entry.timed} timed"] if entry.timed else []
                if reasons := entry.failures.values():
                    count = f"{len(reasons)} " * bool(entry.timed)
                    parts.append(f"{count}cannot run ({statistics.mode(reasons)})")
                parts += ["saved already"] * (not entry.is_new)
                self._say(f"{entry.commit}: {', '.join(parts)}")
        finally:
            if any(entry.failures and not entry.is_new for entry in entries):
                self._say("Add --retry to try again what could not run.")
            if entries:
                self._redraw()
        return any(entry.timed for entry in entries)

    def find(self, text: str) -> bool:
        finding = bisect(self._suite, *span(self._checkout, text), self._rule, self._say)
        if not finding.suspects:
            self._show("The last commit / the first", finding.changes)
            is_sure = all(change.verdict != "inconclusive" for change in finding.changes)
            verdict = "No slow commit" if is_sure else "Unsure"
            self._say(f"{verdict}: the ends of the range show no slowdown.")
            return True
        *broken, commit = finding.suspects
        self._show(f"{commit.id[:12]} / the last commit before it that runs", finding.changes)
        if not finding.slower:
            self._say("Unsure: that step is not confirmed. It may be gradual, or lost in noise.")
        elif broken:
            self._say("\n".join(f"  {suspect}" for suspect in finding.suspects))
            self._say(f"Unsure: it is one of these {len(broken) + 1}, and only the last can run.")
        else:
            if len(ends := parents(self._checkout, commit)) > 1:
                self._say(f"It is a merge; look inside with --bisect {ends[0]:.12}..{ends[1]:.12}")
            step = f"{finding.slower[0].name} at {finding.slower[0].judgement}"
            self._say(f"First slow commit: {commit.id} {commit.subject}: {step}")
        return False
