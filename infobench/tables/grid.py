"""Rows of cells, from text, a workbook or Parquet, turned into a table by their layout."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from infobench.tables import numerals, words
from infobench.tables.layout import Layout
from infobench.tables.records import Record, is_remark
from infobench.tables.table import Table, is_numbered, quoted

_CELLS_PER_BATCH = 1 << 18


@dataclass(frozen=True)
class Grid:
    """A file's cells, whatever holds them."""

    head: list[Record]
    records: Callable[[int], Iterator[Record]]  # from the given one on
    read: Callable[[Layout], Table]
    spaced: bool = False  # runs of spaces split the cells
    first_line: str = ""  # as it was written, with any quotation marks
    index: Sequence[int] | None = None  # the columns of labels, where the header is certain too


def from_records(
    records: Iterable[Record], layout: Layout, mark: str | None, doubtful: str = ","
) -> Table:
    """Read the records of data cell by cell.

    With no decimal `mark` the cells decide; if they cannot, a `doubtful` mark in one is an error.
    """
    labels: list[list[str]] = [[] for _ in layout.labels]
    rows = (_fitted(record, layout) for record in records if not is_remark(record))
    batches = []
    for batch in batched(rows, _CELLS_PER_BATCH // layout.width + 1, strict=False):
        for texts, j in zip(labels, layout.labels, strict=True):
            texts += [row[j] for row in batch]
        batches.append(numerals.as_cells([row[j] for row in batch for j in layout.numeric]))
    cells, width = pa.chunked_array(batches, pa.large_string()), len(layout.numeric)
    mark = mark or numerals.decimal_mark(cells)
    table = labelled(numerals.parse(cells, mark or ".").reshape(-1, width), labels, layout, mark)
    if mark is None and (place := numerals.first_ambiguous(cells, doubtful)) is not None:
        raise ValueError(
            f"{table.cell(*divmod(place, width))} is {quoted(cells[place].as_py())}, whose mark "
            "may start the decimals or group the thousands; name the decimal mark with "
            "--decimal . or --decimal , (in Python, decimal=)"
        )
    return checked(table, lambda row, column: cells[row * width + column].as_py())


def labelled(
    values: np.ndarray, labels: Sequence[Sequence[str]], layout: Layout, mark: str | None
) -> Table:
    """Several columns of `labels` make a MultiIndex."""
    rows, columns = map(pd.RangeIndex, values.shape)
    levels = [
        as_labels(texts, layout.names[j] if layout.names else None)
        for texts, j in zip(labels, layout.labels, strict=True)
    ]
    if levels:
        rows = pd.MultiIndex.from_arrays(levels) if levels[1:] else levels[0]
    if layout.names:
        columns = as_labels([layout.names[j] for j in layout.numeric])
    return Table(values, rows, columns, layout.notes + ["decimal commas"] * (mark == ","))


def as_labels(texts: Sequence[str] | pa.Array, name: str | None = None) -> pd.Index:
    """Composed, so that labels which look the same in two files are the same."""
    cells = texts if isinstance(texts, pa.Array) else numerals.as_cells(texts)
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        cells = numerals.as_cells([normalize("NFC", text) for text in cells.to_pylist()])
    return pd.Index(pd.array(cells, dtype="str"), name=name or None)


def checked(table: Table, text_of: Callable[[int, int], str]) -> Table:
    """The table, if every cell is a finite number. `text_of` gives a cell as it was written."""
    place = table.first_where(lambda values: ~np.isfinite(values))
    if place is None:
        return table
    text = text_of(*place)
    problem = f"is {quoted(text)}, not a finite number"
    if not text:
        problem = "is empty; write 0 if it means none, and not that the value is unknown"
    elif words.is_sheet_error(text):
        problem = f"is {quoted(text)}, a spreadsheet's error; mend its formula"
    elif numerals.is_number(text) and "e" not in text.lower():
        problem = f"is {quoted(text)}, which does not go with the file's decimal mark"
    elif text.startswith("#") and place[1] == 0:
        problem += "; if the line is commented out, remove it"
    elif place[1] == 0 and is_numbered(table.rows):
        problem += "; if this column holds labels, pass --labels (in Python, labels=True)"
    elif place[0] == 0 and is_numbered(table.columns):
        problem += "; if this row names the columns, pass --header (in Python, header=True)"
    raise ValueError(f"{table.cell(*place)} {problem}")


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
