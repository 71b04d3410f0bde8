"""From a stored sweep to a paper's figure, table and exponent. No trial is run."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, overload

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from infobench.harness.define.plot_table import FORMATS, format_of, names_in, read_plot
from infobench.harness.errors import SweepError, unknown
from infobench.harness.judge.differences import difference_table
from infobench.harness.judge.fits import fit_table
from infobench.harness.labels import filters
from infobench.harness.present.exports import draw_claim, draw_study, study_of
from infobench.harness.present.figures import write_figure
from infobench.harness.present.paper_plots import paper_figure
from infobench.harness.present.paper_tables import PaperTable
from infobench.harness.running import OWN_SWEEP
from infobench.harness.store.trials import open_store
from infobench.harness.table import write_csv
from infobench.studies.stored import Folder, claim_of, read_results
from infobench.tables.drafts import replacing

type Names = str | Sequence[str]
type Where = Mapping[str, Any] | str | Sequence[str]


@overload
def plot_sweep(folder: Folder, format: str = "png") -> list[Path]: ...
@overload
def plot_sweep(folder: Folder, *, x: str, y: str, **options: Any) -> Figure: ...
def plot_sweep(
    folder: Folder,
    format: str | None = None,
    *,
    axes: Axes | Sequence[Axes] | None = None,
    claim: str | None = None,
    **options: Any,
) -> Figure | list[Path]:
    """Make one figure of a stored sweep; or, without `x`, redraw its plots and return their paths.

    Parameters
    ----------
    folder : path
    format : {"png", "svg", "pdf"}
        Of the plots that are redrawn; "png" by default.
    x, y : str
        A parameter, and a measure or the parameter of `[solve]`.
    by, facet : str or list of str, optional
        The parameters that make series and panels. Other swept ones are added to them.
    where : dict, optional
        Keeps the cells whose parameter has this value, or one of this list.
    band : {"ci", "deciles", "range"}
        The mean in its 95% interval, by default; or the median in the trials' spread.
    logx, logy : bool
    xlabel, ylabel : str, optional
    width : float
        In inches; 3.3 by default, for a column.
    out : path, optional
        A PDF, SVG or PNG file to write.
    axes : Axes or sequence of Axes, optional
        Draw on these, one for each facet, and not on a new figure.
    claim : str, optional
        Whose trials, in a folder that `reproduce` wrote.

    Examples
    --------
    >>> import infobench as ib
    >>> figure = ib.plot_sweep("sweeps/needed", x="n", y="k", logx=True)  # doctest: +SKIP
    >>> paths = ib.plot_sweep("results", format="pdf")  # doctest: +SKIP
    """
    if not options and axes is None:
        return _redraw(Path(folder), format or "png", claim)
    plot = read_plot(options)
    if format:
        raise SweepError("'format' is for redrawing; one figure takes its own from 'out'")
    figure = paper_figure(read_results(folder, claim).study, plot, axes)
    if plot.out:
        write_figure(figure, with_folder(plot.out))
    return figure


def _redraw(folder: Path, kind: str, only: str | None) -> list[Path]:
    if kind not in FORMATS:
        raise SweepError(unknown("format", kind, FORMATS))
    paths: list[Path] = []
    with open_store(folder, write=False) as store:
        sweeps = store.sweeps()
        if only not in (None, *(ids := [settings["experiment"] for settings in sweeps.values()])):
            raise SweepError(unknown(f"claim in {folder}:", only, ids))
        for name, settings in sweeps.items():
            if only not in (None, settings["experiment"]):
                continue
            table, claim = store.table(name), claim_of(settings)
            home = folder / "plots" if name == OWN_SWEEP else folder
            home.mkdir(exist_ok=True)
            paths += draw_claim(table, claim, home, kind).values() if claim else ()
            if name == OWN_SWEEP:
                study = study_of(table, claim, settings)
                paths += (path for _, path in draw_study(study, claim, settings, home, kind))
    return paths


def tabulate_sweep(
    folder: Folder,
    *,
    rows: Names,
    value: str,
    columns: str | None = None,
    where: Where = (),
    out: str | os.PathLike[str] | None = None,
    claim: str | None = None,
) -> pd.DataFrame:
    """The means of a measure, or the thresholds of `[solve]`, with their 95% intervals.

    Parameters
    ----------
    folder : path
    rows : str or list of str
        The parameters down the side. Other swept ones are added to them.
    value : str
        A measure, or the parameter of `[solve]`.
    columns : str, optional
        The parameter along the top.
    where, claim : optional
        As for `plot_sweep`.
    out : path, optional
        A `.tex`, `.md` or `.csv` file to write, with digits to match the intervals.

    Returns
    -------
    DataFrame
        Each column of means is followed by its `low` and `high`. Nothing is rounded.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.tabulate_sweep("sweeps/needed", rows="n", value="k", out="k.tex")  # doctest: +SKIP
    """
    return paper_table(folder, rows, value, columns, where, out, claim).frame()


def paper_table(
    folder: Folder,
    rows: Names,
    value: str,
    columns: str | None,
    where: Where,
    out: str | os.PathLike[str] | None,
    claim: str | None,
) -> PaperTable:
    kind = out and format_of(out, ("tex", "md", "csv"))
    quantity = read_results(folder, claim).study.quantity(value, filters(where))
    table = PaperTable.of(quantity, names_in(rows, "rows"), columns)
    if out and kind == "csv":
        write_csv(table.frame(rounded=True), with_folder(out))
    elif out:
        with replacing(with_folder(out)) as draft:
            draft.write_text(table.latex() if kind == "tex" else table.markdown(), "utf-8")
    return table


def fit_sweep(
    folder: Folder, *, x: str, y: str, by: Names = (), where: Where = (), claim: str | None = None
) -> pd.DataFrame:
    """Fit y = factor·x^exponent to each series, with a 95% interval that resamples the trials.

    Parameters
    ----------
    folder : path
    x, y, by, where, claim
        As for `plot_sweep`.

    Returns
    -------
    DataFrame
        A row for each series: its parameters, `exponent`, `low`, `high`, `factor`, `points`,
        `misfit` (the largest relative distance of a mean from the law), and a `note` that says
        if the law fits badly.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.fit_sweep("sweeps/needed", x="n", y="k", by="kind")  # doctest: +SKIP
    """
    quantity = read_results(folder, claim).study.quantity(y, filters(where))
    return fit_table(quantity, x, names_in(by, "by"))


def compare_sweeps(before: Folder, after: Folder, *, claim: str | None = None) -> pd.DataFrame:
    """How each measure differs between two sweeps, in each cell that they share.

    Trials that share a seed are paired. With probability 95%, all the intervals hold at once.

    Parameters
    ----------
    before, after : path
        Folders. "DIR@N" is that folder under the Nth version of its code, from 1.
    claim : str, optional
        Whose trials, in folders that `reproduce` wrote.

    Returns
    -------
    DataFrame
        The parameters, `measure`, the means `before` and `after`, their `difference` with `low`
        and `high`, a `verdict` ("higher", "lower" or "no difference shown"), and `pairs`.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.compare_sweeps("sweeps/needed@1", "sweeps/needed@2")  # doctest: +SKIP
    """
    first, second = (read_results(folder, claim) for folder in (before, after))
    defaults = [own.settings.get("defaults", {}) for own in (first, second)]
    same_seed = first.settings["seed"] == second.settings["seed"]
    return difference_table(first.study, second.study, defaults, same_seed)


def with_folder(path: str | os.PathLike[str]) -> Path:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path)
