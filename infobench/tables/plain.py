"""A table of no known format: read where one reading is plausible, and otherwise refused."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from infobench.tables import doubts, levels, words
from infobench.tables.columns import with_columns
from infobench.tables.grid import Grid, as_labels
from infobench.tables.layout import Layout
from infobench.tables.long import widened
from infobench.tables.records import is_text
from infobench.tables.references import refer_to_row, without_named
from infobench.tables.table import Options, Table, is_numbered, listed, quoted
from infobench.tables.totals import find_total


def read_plain(grid: Grid, layout: Layout, options: Options, labels: Sequence[int] = ()) -> Table:
    """`labels` are the columns that are known to hold them."""
    layout = with_columns(layout, options, labels)
    table = grid.read(layout)
    if options.long:
        table = without_named(widened(table), options, layout.settled)
        return at_one_level(table.transposed() if options.transpose else table, options)
    if isinstance(table.rows, pd.MultiIndex):
        name = " / ".join(filter(None, table.rows.names))
        table = replace(table, rows=as_labels(list(map(" / ".join, table.rows)), name))
    table = _without_comments(without_named(table, options, layout.settled), options)
    if options.long is None:
        doubts.doubt_long_form(table, layout)
    if layout.labels and not labels and options.labels is None and options.label_column is None:
        doubts.doubt_labels(table, layout)
    table, rest = without_totals(table, layout, options, unnamed=True)
    if options.transpose is None:
        used = {*layout.labels, *layout.numeric}
        doubts.doubt_orientation(
            table, [x for j, x in enumerate(layout.names or ()) if j not in used]
        )
    doubts.doubt_columns(table, rest, options)
    table = table.noting(*_assumptions(layout, options))
    if options.transpose:
        table = table.transposed()
        doubts.doubt_rows(table, options)
    return at_one_level(table, options)


def without_totals(
    table: Table, layout: Layout, options: Options, unnamed: bool
) -> tuple[Table, Layout]:
    """The table as the file has it, without a row and a column of totals that nobody keeps."""
    # Samples may add up by design, so a row must be called a total, unless rows are features.
    i = find_total(table.transposed(), unnamed and bool(options.transpose))
    if i is not None and not options.keeps(label := str(table.rows[i])):
        table = table.only(np.arange(len(table.rows)) != i, axis=0)
        table = table.noting(f"left out the row of totals {quoted(label)}")
    j = find_total(table, unnamed)
    if j is None or layout.numeric[j] in layout.kept:
        return table, layout
    table = table.only(np.arange(len(table.columns)) != j, axis=1)
    table = table.noting(f"left out the column of totals {layout.title(layout.numeric[j])}")
    return table, replace(layout, numeric=layout.numeric[:j] + layout.numeric[j + 1 :])


def at_one_level(table: Table, options: Options) -> Table:
    """Features that contain each other must not be pooled, whichever tool wrote them."""
    if levels.nest(table.columns):
        return levels.at_rank(table, options)
    if levels.nest(table.columns, ";") and levels.contain(table, ";"):
        if options.level is None:
            raise ValueError(
                "some of its lineages may be the sums of others that continue them; choose a rank "
                "with --level (genus, say, or a number if they name no ranks), or pass --level "
                "all if they are apart (in Python, level=)"
            )
        return levels.at_rank(table, options, ";")
    levels.refuse_level(options)
    return table


def _without_comments(table: Table, options: Options) -> Table:
    """A row that is commented out, among others that are not."""
    if is_numbered(table.rows):
        return table
    marked = np.asarray(table.rows.str.startswith("#"))
    if not marked.any() or 2 * marked.sum() > len(marked):
        return table
    labels = [x for x in table.rows[marked] if not (options.keeps(x) or words.is_sheet_error(x))]
    for label in labels:
        if not label.startswith("# "):
            row = refer_to_row(label)
            raise ValueError(
                f"the row {quoted(label)} may be commented out; pass --drop {row} if it is, and "
                f"--keep {row} if it is not (in Python, drop= or keep=)"
            )
    notes = [f"left out the comment {listed(labels)}"] if labels else []
    return table.only(~table.rows.isin(labels), axis=0).noting(*notes)


def _assumptions(layout: Layout, options: Options) -> list[str]:
    """Numbers can be names, so say where none were taken for such."""
    if not layout.names and layout.labels and options.header is None and not options.label_column:
        return [f"no header, so the row {quoted(layout.body[0][layout.labels[0]])} is data"]
    if layout.names and not layout.labels and options.labels is None:
        return [f"no labels, so the column {layout.title(layout.numeric[0])} is data"]
    if layout.labels and layout.names and options.label_column is None:
        j = layout.labels[0]
        if not (is_text(layout.column(j)) or words.names_row_numbers(layout.names[j])):
            return [f"the numbers in the column {layout.title(j)} are labels"]
    return []
