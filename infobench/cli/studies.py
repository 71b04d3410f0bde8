"""The commands on a stored sweep: `plot`, `table`, `fit` and `compare`."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option, echo
lazy import pandas as pd

from infobench.harness.errors import SweepError, SweepStopped
lazy from infobench.harness.define.plot_table import format_of
lazy from infobench.harness.present.exports import DIGITS
lazy from infobench.harness.table import write_csv, write_csv_to
lazy from infobench.studies import results

_PARAMETERS = "Other swept parameters are added."
Folder = Annotated[Path, Argument(metavar="DIR", help="Where sweep or reproduce wrote.")]
Where = Annotated[
    list[str] | None, Option(metavar="P=V", help="Keep these cells only; may be repeated.")
]
By = Annotated[
    list[str] | None, Option(metavar="P", help=f"A series for each value. {_PARAMETERS}")
]
ClaimId = Annotated[
    str | None, Option(metavar="ID", help="Whose trials, in a folder that reproduce wrote.")
]
Csv = Annotated[Path | None, Option(metavar="FILE.csv", help="Default: the standard output.")]
_X = Option("--x", metavar="P", help="A parameter.")
_MEASURE = "A measure, or the parameter of [solve]."
_Y = Option("--y", metavar="M", help=_MEASURE)


def plot(
    folder: Folder,
    x: Annotated[str | None, _X] = None,
    y: Annotated[str | None, _Y] = None,
    by: By = None,
    facet: Annotated[list[str] | None, Option(metavar="P", help="A panel for each value.")] = None,
    where: Where = None,
    band: Annotated[
        str | None, Option(metavar="ci|deciles|range", help="Default: the mean's 95% interval.")
    ] = None,
    logx: Annotated[bool, Option("--logx", help="A logarithmic x axis.")] = False,
    logy: Annotated[bool, Option("--logy", help="A logarithmic y axis.")] = False,
    xlabel: Annotated[str | None, Option(metavar="TEXT", help="Default: its name.")] = None,
    ylabel: Annotated[str | None, Option(metavar="TEXT", help="Default: its name.")] = None,
    width: Annotated[float | None, Option(metavar="INCHES", help="Default: 3.3, a column.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="A .pdf, .svg or .png file.")] = None,
    claim: ClaimId = None,
    format: Annotated[
        str | None, Option(metavar="png|svg|pdf", help="Of redrawn plots. Default: png.")
    ] = None,
) -> None:
    """Make one figure for a paper. Without --x, redraw the folder's plots."""
    options: dict[str, Any] = {"x": x, "y": y, "by": by, "facet": facet, "where": where}
    options |= {"band": band, "out": out}
    options |= {"logx": logx, "logy": logy, "xlabel": xlabel, "ylabel": ylabel, "width": width}
    given = {
        key: value for key, value in options.items() if value is not None and value is not False
    }
    with _refusing():
        if given and not (x and y and out):
            raise SweepError("one figure needs --x, --y and --out")
        found = results.plot_sweep(folder, format, claim=claim, **given)  # type: ignore[call-overload]
    for path in [out] if given else found:
        echo(path)


def table(
    folder: Folder,
    rows: Annotated[list[str], Option(metavar="P", help=f"Down the side. {_PARAMETERS}")],
    value: Annotated[str, Option(metavar="M", help=_MEASURE)],
    columns: Annotated[str | None, Option(metavar="P", help="Along the top.")] = None,
    where: Where = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .tex, .md or .csv file. Default: print CSV.")
    ] = None,
    claim: ClaimId = None,
) -> None:
    """Write a table of means with their 95% intervals, in LaTeX, Markdown or CSV."""
    with _refusing():
        found = results.paper_table(folder, rows, value, columns, where or (), out, claim)
        if out:
            echo(out)
        else:
            _write(found.frame(rounded=True), None)


def fit(
    folder: Folder,
    x: Annotated[str, _X],
    y: Annotated[str, _Y],
    by: By = None,
    where: Where = None,
    out: Csv = None,
    claim: ClaimId = None,
) -> None:
    """Fit a power law to each series, and give its exponent with a 95% interval."""
    with _refusing():
        found = results.fit_sweep(folder, x=x, y=y, by=by or (), where=where or (), claim=claim)
        _write(found, out, first_figure="exponent")


def compare(
    before: Annotated[Path, Argument(metavar="DIR", help="DIR@N is its Nth version of the code.")],
    after: Annotated[Path, Argument(metavar="DIR2", help="Differences are DIR2 − DIR.")],
    out: Csv = None,
    claim: ClaimId = None,
) -> None:
    """Show how two sweeps, or two versions of the code, differ in the cells that they share."""
    with _refusing():
        _write(results.compare_sweeps(before, after, claim=claim), out, first_figure="measure")


def _write(frame: pd.DataFrame, out: Path | None, first_figure: str | None = None) -> None:
    """The parameters, which come before the figures, keep every digit."""
    exact = frame.columns[: frame.columns.get_loc(first_figure)] if first_figure else frame.columns
    if out:
        format_of(out, ["csv"])
        write_csv(frame, results.with_folder(out), DIGITS, exact)
        echo(out)
    else:
        write_csv_to(buffer := io.BytesIO(), frame, DIGITS, exact)
        echo(buffer.getvalue(), nl=False)


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except (SweepError, SweepStopped, OSError) as error:
        echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
