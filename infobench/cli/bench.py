"""The command `bench`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option, echo
lazy from rich.console import Console

lazy from infobench.bench import history
lazy from infobench.bench.comparison import compare
lazy from infobench.bench.cores_table import write_cores
lazy from infobench.bench.peers import measure_peers, save_peers
lazy from infobench.bench.peers_table import write_peers
lazy from infobench.bench.suite import BenchError, Selection, find_checkout, run_suite

_USUAL_CORES = 16


def bench(
    keyword: Annotated[
        str | None, Option("-k", metavar="EXPR", help='Choose by name, as in "pairwise and js".')
    ] = None,
    everything: Annotated[bool, Option("--all", help="Run all, not just the core set.")] = False,
    against: Annotated[
        str | None, Option(metavar="GIT_REF", help="Compare the working tree with this commit.")
    ] = None,
    peers: Annotated[bool, Option("--peers", help="Measure beside other libraries.")] = False,
    redraw: Annotated[
        bool, Option("--redraw", help="Only rewrite the peers' table, from the saved runs.")
    ] = False,
    cores: Annotated[bool, Option("--cores", help="Simulate the speed-up on N cores.")] = False,
    count: Annotated[
        int | None,
        Argument(metavar="N", min=2, help=f"With --cores; {_USUAL_CORES} if left out."),
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="With --cores, show the serial lines and the longest tasks.")
    ] = False,
) -> None:
    """Run the benchmarks, save the run, and redraw the history page."""
    simulated = (count or _USUAL_CORES) if cores else None
    selection = Selection(keyword, everything, peers, simulated, explain)
    try:
        if peers + cores + (against is not None) > 1:
            raise BenchError("--peers, --cores and --against are separate measurements; choose one")
        if (count or explain) and not cores:
            raise BenchError("a number of cores and --explain need --cores")
        if redraw and (keyword or not peers):
            raise BenchError("--redraw needs --peers, and takes no -k")
        checkout = find_checkout()
        if redraw:
            echo(f"Table: {write_peers(checkout / 'docs')}")
            return
        if against is not None:
            good = _compare(checkout, against, selection)
        elif simulated:
            good = _on_many_cores(checkout, selection, simulated)
        else:
            good = (_beside_peers if peers else _record)(checkout, selection)
    except BenchError as error:
        echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
    raise typer.Exit(int(not good))


def _record(checkout: Path, selection: Selection) -> bool:
    commit, folder = history.describe_commit(checkout), checkout / ".benchmarks"
    results, passed = run_suite(checkout, selection)
    if results:
        echo(f"Saved: {history.save_run(folder, commit, results)}")
        echo(f"History: {history.write_page(folder)}")
    return passed


def _beside_peers(checkout: Path, selection: Selection) -> bool:
    commit = history.describe_commit(checkout)
    results, passed = measure_peers(checkout, selection)
    # Only a whole table replaces the manual's.
    folder = checkout / ("docs" if passed and selection.keyword is None else ".benchmarks")
    if results:
        echo(f"Saved: {save_peers(folder, commit, results)}")
        echo(f"Table: {write_peers(folder)}")
    return passed


def _on_many_cores(checkout: Path, selection: Selection, cores: int) -> bool:
    results, passed = run_suite(checkout, selection)
    whole = passed and selection.keyword is None and cores == _USUAL_CORES
    if results:
        folder = checkout / ("docs" if whole else ".benchmarks")
        echo(f"Table: {write_cores(results, cores, folder)}")
    return passed


def _compare(checkout: Path, reference: str, selection: Selection) -> bool:
    with Console(stderr=True).status("Copying both trees") as status:
        changes = compare(checkout, reference, selection, status.update)
    width = max(len(change.name) for change in changes)
    echo(f"Working tree / {reference}, with 95% intervals that hold together:")
    for name, verdict, found, remark in changes:
        figures = f"{found.ratio:.2f} ({found.low:.2f} to {found.high:.2f})" if found else remark
        echo(f"{name:{width}}  {verdict:12}  {figures}".rstrip())
    counts = Counter(change.verdict for change in changes)
    echo(", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items())))
    return not (counts["slower"] or counts["failed"])
