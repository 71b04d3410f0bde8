"""Workbooks, Parquet, NumPy's and SciPy's files, and Matrix Market."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
lazy from python_calamine import CalamineWorkbook
lazy from scipy.io import mmread
lazy from scipy.sparse import csr_array, load_npz

from infobench.tables import grid
from infobench.tables.layout import Record, clean, find_layout, take_head
from infobench.tables.table import Options, Table, is_numbered, quoted


def read_workbook(file: IO[bytes], options: Options) -> Table:
    book = _opened("a workbook", CalamineWorkbook.from_filelike, file)
    names = book.sheet_names
    if options.sheet is not None and options.sheet not in names:
        raise ValueError(f"it has no sheet {quoted(options.sheet)}, but {_listed(names)}")
    for name in names if options.sheet is None else [options.sheet]:
        load = partial(book.get_sheet_by_name, load_merged_cells=False)
        sheet = _opened("a workbook", load, name)
        if sheet.height:
            break
    else:
        raise ValueError("it is empty")

    mark = options.decimal or "."
    rows = islice(sheet.to_python(skip_empty_area=not options.skip), options.skip, None)
    records = ([_as_text(cell, mark) for cell in row] for row in rows)
    head = take_head(records)
    try:
        layout = find_layout(head, options)
    except ValueError as error:
        if len(names) == 1:
            raise
        others = f"--sheet chooses among {_listed(names)}"
        raise ValueError(f"in sheet {quoted(name)}, {error}; {others}") from None
    table = grid.from_records(chain(head[layout.start :], records), layout, options.decimal)
    which = [f"sheet {quoted(name)} of {len(names)}"] if len(names) > 1 else []
    return replace(table, notes=which + table.notes)


def read_parquet(file: IO[bytes], options: Options) -> Table:
    frame = _opened("Parquet", pd.read_parquet, file)
    if 0 in frame.shape:
        raise ValueError("it is empty")
    indexed = not is_numbered(frame.index) or frame.index.name is not None
    if indexed:
        frame = frame.reset_index(allow_duplicates=True)
    # An unnamed index of numbers is left to the layout, which may find the real labels after it.
    named = indexed and frame.columns[0] != "index"
    if options.labels is None and (named or not _holds_numbers(frame.iloc[:, 0])):
        options = replace(options, labels=True)

    def records() -> Any:
        rows = frame.itertuples(index=False, name=None)
        return ([_as_text(cell, ".") for cell in row] for row in rows)

    names: Record = [clean(str(name)) for name in frame.columns]
    layout = find_layout(take_head(records()), options, names=names)
    numbers = frame.iloc[:, layout.numeric.start : layout.numeric.stop]
    if not all(map(is_numeric_dtype, numbers.dtypes)):
        return grid.from_records(records(), layout, ".")
    values = numbers.to_numpy(np.float64, na_value=np.nan, copy=True)
    labels = [] if layout.label_column is None else frame.iloc[:, layout.label_column]
    table = grid.labelled(values, [_as_text(label, ".") for label in labels], layout, ".")
    return grid.checked(table, lambda *place: _as_text(float(values[place]), "."))


def read_npy(file: IO[bytes], options: Options) -> Table:
    return _of_matrix(_opened("a NumPy array of numbers", np.lib.format.read_array, file))


def read_npz(file: IO[bytes], options: Options) -> Table:
    return _of_matrix(_opened("a matrix from scipy.sparse.save_npz", load_npz, file))


def read_matrix_market(file: IO[bytes], options: Options) -> Table:
    return _of_matrix(_opened("Matrix Market", lambda file: mmread(file, spmatrix=False), file))


def _opened(kind: str, reader: Callable[[Any], Any], source: Any) -> Any:
    try:
        return reader(source)
    except Exception as error:  # each library has its own kinds for a damaged file
        raise ValueError(f"it cannot be read as {kind}: {error}") from error


def _of_matrix(matrix: Any) -> Table:
    if matrix.ndim != 2 or 0 in matrix.shape or matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"it must hold a matrix of real numbers, but has {matrix.dtype} of shape {matrix.shape}"
        )
    matrix = matrix.astype(np.float32 if matrix.dtype == np.float32 else np.float64, copy=False)
    if not isinstance(matrix, np.ndarray):
        if hasattr(matrix, "check_format"):  # indices out of range would crash the conversion
            matrix.check_format(full_check=True)
        matrix = csr_array(matrix)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return grid.checked(Table.unlabelled(matrix), lambda *place: str(matrix[place]))


def _holds_numbers(column: pd.Series) -> bool:
    """Decimals come as Python objects, and text has a dtype of its own."""
    return is_numeric_dtype(column) or pd.api.types.infer_dtype(column) == "decimal"


def _as_text(cell: Any, mark: str) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else repr(float(cell)).removesuffix(".0").replace(".", mark)
    if cell is None or cell is pd.NA:
        return ""
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, date) else clean(str(cell))


def _listed(names: list[str]) -> str:
    return ", ".join(map(quoted, names))
