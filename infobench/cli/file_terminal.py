"""What the commands on a file show: progress, remarks and errors, all on the standard error."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import typer
lazy from rich import progress as bars
lazy from rich.console import Console

from infobench.cli.file_options import Source
from infobench.divergences.record import Divergence
lazy from infobench.analyses.matching import completed, matched
lazy from infobench.analyses.operations import Result
lazy from infobench.analyses.output import Sheet, write_sheet
lazy from infobench.analyses.samples import Preparation, Samples, describe, prepared
lazy from infobench.tables.reading import load_table
lazy from infobench.tables.table import Options, Table


class Terminal:
    """The bar shows on a terminal only, and leaves nothing behind."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        self._bar = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            bars.TimeRemainingColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._shown: tuple[str, int | None] = "", None
        self._shows = console.file.isatty()

    def progress(self, work: str, done: int, total: int | None) -> None:
        if not self._shows:
            return
        if not self._bar.tasks or (work, total) != self._shown:
            self._shown = work, total
            self.clear()
            self._bar.add_task(work, total=total)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done)

    def clear(self) -> None:
        for task in self._bar.task_ids:
            self._bar.stop()
            self._bar.remove_task(task)

    def say(self, line: str, err: bool = True) -> None:
        self.clear()
        stream = sys.stderr if err else sys.stdout  # whose encoding may lack μ
        print(line.encode(stream.encoding, "replace").decode(stream.encoding), file=stream)

    def read(self, source: Source, divergence: Divergence) -> Samples:
        return self._prepare(source, self.load(source), divergence)

    def read_with_queries(
        self, source: Source, path: Path | None, divergence: Divergence
    ) -> tuple[Table, Table | None]:
        if path is None:
            return self.read(source, divergence).table, None
        asking = replace(source, file=path)
        table, queries = self.load(source), self.load(asking, lenient=True)
        # Smoothing depends on the number of features, so that is settled first.
        table, queries = completed(table, queries), completed(queries, table)
        table = self._prepare(source, table, divergence).table
        return table, matched(self._prepare(asking, queries, divergence).table, table)

    def load(self, source: Source, lenient: bool = False) -> Table:
        self.progress("Reading", 0, None)
        given: dict[str, Any] = asdict(source) | {"lenient": lenient}
        options = Options(**{field.name: given[field.name] for field in fields(Options)})
        return load_table(source.file, options)

    def _prepare(self, source: Source, table: Table, divergence: Divergence) -> Samples:
        preparation = Preparation(source.rarefy, source.pseudocount, source.smooth, source.seed)
        samples = prepared(source.file, table, divergence, preparation)
        self.say(describe(source.file, samples.table))
        return samples

    def write(self, sheet: Sheet, path: Path | None) -> None:
        # A bar would be drawn into rows that go to the same screen.
        self.clear()
        printed = path is None and sys.stdout.isatty()
        write_sheet(sheet, path, (lambda *_: None) if printed else self.progress)

    def deliver(self, result: Result, path: Path | None) -> None:
        self.write(result.sheet, path)
        for remark in result.remarks:
            self.say(remark)


@contextmanager
def terminal() -> Iterator[Terminal]:
    """Bad input ends with its message and status 2, and a warning is a plain line."""
    screen = Terminal()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: screen.say(f"warning: {message}")
            yield screen
    except BrokenPipeError:
        raise  # the reader has had enough, and Typer leaves quietly
    except (ValueError, OSError, MemoryError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        screen.say(f"error: {message}")
        raise typer.Exit(2) from None
    finally:
        screen.clear()
