"""The command `bench`."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option, echo

lazy from infobench.bench import history
lazy from infobench.bench.comparison import Rule
lazy from infobench.bench.cores_table import write_cores
lazy from infobench.bench.peers import measure_peers, save_peers
lazy from infobench.bench.peers_table import write_peers
lazy from infobench.bench.repository import BenchError, describe, find_checkout
lazy from infobench.bench.suite import Selection, open_suite, run_for_table
lazy from infobench.cli import tracking

_USUAL_CORES = 16


def _text(flag: str, metavar: str, help: str) -> Any:
    return Option(flag, metavar=metavar, help=help)


def bench(
    paths: Annotated[
        list[str] | None, Argument(metavar="[PATH]...", help="Files or folders, as for pytest.")
    ] = None,
    keyword: Annotated[
        str | None, _text("-k", "EXPR", 'Choose by name, as in "pairwise and js".')
    ] = None,
    everything: Annotated[
        bool, Option("--all", help="Run all, where the project declares a smaller default set.")
    ] = False,
    against: Annotated[
        str | None, _text("--against", "REF", "Compare the working tree with this commit.")
    ] = None,
    summary: Annotated[
        Path | None, _text("--summary", "FILE.md", "With --against, also write a Markdown table.")
    ] = None,
    commits: Annotated[
        str | None, _text("--range", "OLD..NEW", "Fill in the history for these commits.")
    ] = None,
    retry: Annotated[
        bool, Option("--retry", help="With --range, try again what could not run.")
    ] = False,
    bisect: Annotated[
        str | None, _text("--bisect", "GOOD..BAD", "Name the first slow commit.")
    ] = None,
    threshold: Annotated[
        float, _text("--threshold", "RATIO", "A ratio within this factor is no change.")
    ] = 1.1,
    budget: Annotated[
        float, _text("--budget", "SECONDS", "After this, compare only what looks slower.")
    ] = 270,
    install: Annotated[
        str | None, _text("--install", "COMMAND", 'Builds each commit, as in "pip install -e .".')
    ] = None,
    timeout: Annotated[
        float, _text("--timeout", "SECONDS", "A benchmark that is silent for so long has failed.")
    ] = 600,
    peers: Annotated[
        bool, Option("--peers", help="Measure infobench beside other libraries.")
    ] = False,
    redraw: Annotated[
        bool, Option("--redraw", help="Only rewrite the peers' table, from the saved runs.")
    ] = False,
    cores: Annotated[
        bool,
        Option("--cores", help=f"Simulate infobench on {_USUAL_CORES} cores, or as in --cores 64."),
    ] = False,
    explain: Annotated[
        bool, Option("--explain", help="With --cores, show the serial lines and the longest tasks.")
    ] = False,
) -> None:
    """Track the pytest-benchmark tests of this git repository.

    Without options it runs them, saves the run, and redraws the history page.
    """
    counts = [word for word in paths or () if word.isdecimal() and not os.path.exists(word)]
    paths = [word for word in paths or () if word not in counts]
    count = int(counts[-1]) if counts else _USUAL_CORES
    modes = [peers, cores, *(given is not None for given in (against, commits, bisect))]
    faults = {
        "--against, --range, --bisect, --peers and --cores are separate; choose one": sum(modes)
        > 1,
        "a number of cores and --explain need --cores": (counts or explain) and not cores,
        "the number of cores must be at least 2": count < 2,
        "--redraw needs --peers, and takes no -k or path": redraw
        and (keyword or paths or not peers),
        "--install does not go with --peers or --cores": install and (peers or cores),
        "--retry needs --range": retry and commits is None,
        "--summary needs --against": summary and against is None,
        f"--summary cannot be written to {summary}": summary
        and (summary.is_dir() or not summary.parent.is_dir()),
        "--threshold is a ratio above 1, such as 1.05 for 5%": not 1 < threshold < math.inf,
        "--budget and --timeout must be positive": not (budget > 0 and 0 < timeout < math.inf),
    }
    try:
        for message, is_fault in faults.items():
            if is_fault:
                raise BenchError(message)
        checkout = find_checkout()
        wider = "all" if keyword or everything else "default"
        selection = Selection(
            _from_the_root(checkout, paths),
            keyword,
            "peers" if peers else "cores" if cores else wider,
            (f"--cores={count}", *["--explain"] * explain) if cores else (),
        )
        if redraw:
            echo(f"Table: {write_peers(checkout / 'docs')}")
            good = True
        elif peers:
            good = _beside_peers(checkout, selection)
        elif cores:
            good = _on_many_cores(checkout, selection, count)
        else:
            with (
                tracking.status_line() as progress,
                open_suite(checkout, selection, install, timeout, progress) as suite,
            ):
                tracker = tracking.Tracker(suite, Rule(threshold, budget))
                if against is not None:
                    good = tracker.compare(against, summary)
                elif bisect is not None:
                    good = tracker.find(bisect)
                elif commits is not None:
                    good = tracker.fill(commits, retry)
                else:
                    good = tracker.record()
    except (BenchError, OSError) as error:
        echo("\n".join([f"error: {error}", *getattr(error, "__notes__", ())]), err=True)
        raise typer.Exit(2) from None
    except KeyboardInterrupt:
        echo("Interrupted." + " The same command carries on." * bool(commits), err=True)
        raise typer.Exit(130) from None
    raise typer.Exit(int(not good))


def _from_the_root(checkout: Path, paths: Sequence[str]) -> tuple[str, ...]:
    found = []
    for given in paths:
        file, colons, test = given.partition("::")
        path = Path(file).resolve()
        if not (path.exists() and path.is_relative_to(checkout)):
            raise BenchError(f"{file} is not a file or folder in {checkout}")
        found.append(path.relative_to(checkout).as_posix() + colons + test)
    return tuple(found)


def _table_folder(checkout: Path, selection: Selection, is_usual: bool) -> Path:
    """Only a whole table replaces the manual's."""
    is_whole = is_usual and not (selection.keyword or selection.paths)
    return checkout / "docs" if is_whole else history.history_folder(checkout)


def _beside_peers(checkout: Path, selection: Selection) -> bool:
    commit = describe(checkout)
    results, passed = measure_peers(checkout, selection)
    if results:
        folder = _table_folder(checkout, selection, passed)
        echo(f"Saved: {save_peers(folder, commit, results)}")
        echo(f"Table: {write_peers(folder)}")
    return passed


def _on_many_cores(checkout: Path, selection: Selection, cores: int) -> bool:
    results, passed = run_for_table(checkout, selection)
    if results:
        folder = _table_folder(checkout, selection, passed and cores == _USUAL_CORES)
        echo(f"Table: {write_cores(results, cores, folder)}")
    return passed
