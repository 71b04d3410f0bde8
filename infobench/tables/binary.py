"""Workbooks and Parquet, as grids of cells."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import islice
from typing import IO, Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
lazy from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from infobench.tables import grid
from infobench.tables.formats import read_grid
from infobench.tables.grid import Grid
from infobench.tables.layout import Layout
from infobench.tables.records import Record, clean, take_head
from infobench.tables.table import Options, Table, is_numbered, listed, quoted

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def read_workbook(file: IO[bytes], options: Options) -> Table:
    book = opened("a workbook", CalamineWorkbook.from_filelike, file)
    names = book.sheet_names
    if options.sheet is not None and options.sheet not in names:
        raise ValueError(f"it has no sheet {quoted(options.sheet)}, but {listed(names)}")
    shown = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    others = f"; --sheet chooses among {listed(names)}" if len(names) > 1 else ""
    for name in shown if options.sheet is None else [options.sheet]:
        sheet = opened("a workbook", partial(book.get_sheet_by_name, load_merged_cells=False), name)
        if sheet.height:
            break
    else:
        raise ValueError(f"it is empty{others}")

    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)[options.skip :]

    def records(first: int) -> Iterator[Record]:
        return ([_as_text(cell, options.decimal or ".") for cell in row] for row in rows[first:])

    def read(layout: Layout) -> Table:
        return grid.from_records(records(layout.start), layout, options.decimal)

    try:
        table = read_grid(Grid(take_head(records(0)), records, read), options)
    except ValueError as error:
        if not others:
            raise
        raise ValueError(f"in sheet {quoted(name)}, {error}{others}") from None
    which = [f"sheet {quoted(name)} of {len(names)}"] if others else []
    return replace(table, notes=which + table.notes)


def read_parquet(file: IO[bytes], options: Options) -> Table:
    frame = opened("Parquet", pd.read_parquet, file)
    if 0 in frame.shape:
        raise ValueError("it is empty")
    levels = 0 if is_numbered(frame.index) and frame.index.name is None else frame.index.nlevels
    # An unnamed index of numbers is left to the layout, which may find the real labels after it.
    counting = levels == 1 and frame.index.name is None and is_numeric_dtype(frame.index)
    frame = frame.reset_index(allow_duplicates=True) if levels else frame
    if options.labels is None and not levels and not _holds_numbers(frame.iloc[:, 0]):
        options = replace(options, labels=True)
    index = range(0 if counting or options.labels is False else levels)
    return read_grid(frame_grid(frame, index), options)


def frame_grid(frame: pd.DataFrame, index: Sequence[int]) -> Grid:
    """A frame's cells below its header. `index` are the columns that label it."""

    def records(first: int) -> Iterator[Record]:
        if first == 0:
            yield [clean(str(name)) for name in frame.columns]
        for row in islice(frame.itertuples(index=False, name=None), max(first - 1, 0), None):
            yield [_as_text(cell, ".") for cell in row]

    def read(layout: Layout) -> Table:
        rows = frame.iloc[layout.start - 1 :]
        numbers = rows.iloc[:, layout.numeric]
        if not all(map(is_numeric_dtype, numbers.dtypes)):
            return grid.from_records(records(layout.start), layout, ".")
        values = numbers.to_numpy(np.float64, na_value=np.nan, copy=True)
        labels = [[_as_text(label, ".") for label in rows.iloc[:, j]] for j in layout.labels]
        table = grid.labelled(values, labels, layout, ".")
        return grid.checked(table, lambda *place: _as_text(float(values[place]), "."))

    return Grid(take_head(records(0)), records, read, index=index)


def opened(kind: str, reader: Callable[[Any], Any], source: Any) -> Any:
    try:
        return reader(source)
    except Exception as error:  # each library has its own kinds for a damaged file
        raise ValueError(f"it cannot be read as {kind}: {error}") from error


def _holds_numbers(column: pd.Series) -> bool:
    """Decimals come as Python objects, and text has a dtype of its own."""
    return is_numeric_dtype(column) or pd.api.types.infer_dtype(column) == "decimal"


def _as_text(cell: Any, mark: str) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else repr(float(cell)).removesuffix(".0").replace(".", mark)
    if isinstance(cell, str):
        return clean(cell)
    if cell is None or cell is pd.NA:
        return ""
    if isinstance(cell, CellError):
        return cell.value
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, date) else clean(str(cell))
