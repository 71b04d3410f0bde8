"""Rows of cells, from text or a workbook, turned into a table by their layout."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import batched, chain

import numpy as np
import pandas as pd
import pyarrow as pa

from infobench.tables import numerals
from infobench.tables.layout import Layout, Record, is_remark
from infobench.tables.table import Table, is_numbered, quoted

_CELLS_PER_BATCH = 1 << 18
_TOTALS = r"(?i)(?:grand |row |column )?(?:total|sum)s?:?"


def from_records(
    records: Iterable[Record], layout: Layout, mark: str | None, doubtful: str = ","
) -> Table:
    """Read the records of data cell by cell.

    With no decimal `mark` the cells decide; if they cannot, a `doubtful` mark in one is an error.
    """
    labels: list[str] = []
    rows = (_fitted(record, layout) for record in records if not is_remark(record))
    numeric, batches = slice(layout.numeric.start, layout.numeric.stop), []
    for batch in batched(rows, _CELLS_PER_BATCH // layout.width + 1, strict=False):
        labels += [row[layout.label_column or 0] for row in batch]
        batches.append(numerals.as_cells(list(chain.from_iterable(r[numeric] for r in batch))))
    cells, width = pa.chunked_array(batches), len(layout.numeric)
    mark = mark or numerals.decimal_mark(cells)
    table = labelled(numerals.parse(cells, mark or ".").reshape(-1, width), labels, layout, mark)
    if mark is None and (place := numerals.first_ambiguous(cells, doubtful)) is not None:
        raise ValueError(
            f"{table.cell(*divmod(place, width))} is {quoted(cells[place].as_py())}, whose mark "
            "may start the decimals or group the thousands; name the decimal mark with "
            "--decimal . or --decimal , (in Python, decimal=)"
        )
    return checked(table, lambda row, column: cells[row * width + column].as_py())


def labelled(values: np.ndarray, labels: Sequence[str], layout: Layout, mark: str | None) -> Table:
    rows, columns = map(pd.RangeIndex, values.shape)
    if layout.label_column is not None:
        rows = as_labels(labels, layout.names[layout.label_column] if layout.names else None)
    if layout.names:
        columns = as_labels(layout.names[layout.numeric.start : layout.numeric.stop])
    notes = layout.notes + ["decimal commas"] * (mark == ",")
    return Table(values, rows, columns, notes, layout.is_biom)


def as_labels(texts: Sequence[str], name: str | None = None) -> pd.Index:
    """Composed, so that labels which look the same in two files are the same."""
    composed = [unicodedata.normalize("NFC", text) for text in texts]
    return pd.Index(composed, dtype=str, name=name or None)


def checked(table: Table, text_of: Callable[[int, int], str]) -> Table:
    """The table, if every cell is a finite number. `text_of` gives a cell as it was written."""
    place = table.first_where(lambda values: ~np.isfinite(values))
    if place is None:
        return table
    text = text_of(*place)
    problem = f"is {quoted(text)}, not a finite number" if text else "is empty; write 0 for none"
    if numerals.is_number(text) and "e" not in text.lower():
        problem = f"is {quoted(text)}, which does not go with the file's decimal mark"
    elif text and place[1] == 0 and is_numbered(table.rows):
        problem += "; if this column holds labels, pass --labels (in Python, labels=True)"
    elif text and place[0] == 0 and is_numbered(table.columns):
        problem += "; if this row names the columns, pass --header (in Python, header=True)"
    raise ValueError(f"{table.cell(*place)} {problem}")


def without_totals(table: Table) -> Table:
    """Drop a first or last row or column that is called a total, and is the sum of the others."""
    for axis, noun in ((0, "row"), (1, "column")):
        labels = (table.rows, table.columns)[axis]
        if is_numbered(labels) or len(labels) < 3:
            continue
        ends = labels[[-1, 0]].str.fullmatch(_TOTALS)
        if not ends.any():
            continue
        end, kept = (-1, slice(-1)) if ends[0] else (0, slice(1, None))
        total, rest = table.values.take(end, axis), table.values[(slice(None),) * axis + (kept,)]
        if np.abs(rest.sum(axis) - total).sum() <= 0.02 * np.abs(total).sum():  # shares are rounded
            notes = [*table.notes, f"left out the {noun} of totals"]
            rows, columns = (table.rows, labels[kept]) if axis else (labels[kept], table.columns)
            table = replace(table, values=rest, rows=rows, columns=columns, notes=notes)
    return table


def _fitted(record: Record, layout: Layout) -> Record:
    """The record at the table's width. Missing cells are empty, and extra ones an error."""
    outside = record[layout.width :] + record[: layout.left]
    if any(outside):
        raise ValueError(
            f"the row that starts with {quoted(next(filter(None, record)))} is longer than the "
            f"others: {quoted(next(filter(None, outside)))} stands outside the table's "
            f"{layout.width - layout.left} columns"
        )
    return record + [""] * (layout.width - len(record))
