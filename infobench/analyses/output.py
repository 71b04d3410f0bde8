"""Results as CSV, TSV or a workbook: written whole, never over an input, with labels as text."""

import io
import math
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pandas as pd
lazy from xlsxwriter import Workbook

from infobench.analyses import Progress
from infobench.tables.drafts import replacing
from infobench.tables.reading import files_behind
from infobench.tables.table import is_numbered, quoted
from infobench.tables.writing import write_rows

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
TABLE_SUFFIXES = (*_SEPARATORS, ".xlsx")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767


@dataclass(frozen=True)
class Sheet:
    """A header, then columns of labels or whole numbers, then a block of floats beside them."""

    header: Sequence[Any]
    leading: Sequence[pd.Index]
    numbers: Any  # an array, or a `DiskMatrix`
    is_square: bool = False  # the same samples label the rows and the columns

    @classmethod
    def of_matrix(cls, numbers: Any, rows: pd.Index, columns: pd.Index) -> Sheet:
        return cls([rows.name or "sample", *columns], [rows], numbers)


def destination(path: Path, inputs: Sequence[Path | None], suffixes: Collection[str]) -> Path:
    """Where to write for `path`, checked before any work starts."""
    target = path.resolve()  # through a link, which replacing would cut
    if target.exists():
        read = (file for given in inputs if given for file in files_behind(given))
        if any(file and file.exists() and target.samefile(file) for file in read):
            raise ValueError(f"{path} is an input, and will not be written over")
        if not target.is_file():
            raise ValueError(f"{path} is not an ordinary file; name a file to write")
    if target.suffix.lower() not in suffixes:
        raise ValueError(f"{path} must end in {' or '.join(suffixes)}")
    if not target.parent.is_dir():
        raise ValueError(f"there is no folder {path.parent} to write {path.name} in")
    return target


def check_fit(path: Path | None, rows: int, columns: int) -> None:
    """Refuse a result of this size, with its header and labels, if its format cannot hold it."""
    if path and path.suffix.lower() == ".xlsx" and (rows > _SHEET_ROWS or columns > _SHEET_COLUMNS):
        raise ValueError(
            f"the result is {rows:,} × {columns:,}, and a worksheet holds {_SHEET_ROWS:,} × "
            f"{_SHEET_COLUMNS:,}; write a .csv file"
        )


def write_sheet(sheet: Sheet, path: Path | None, progress: Progress) -> None:
    """Write to `path`, or as CSV to the standard output."""
    if path is None:
        _write_text(sheet, sys.stdout.buffer, ",", progress)
        sys.stdout.buffer.flush()
        return
    check_fit(path, len(sheet.numbers) + 1, len(sheet.header))
    with replacing(path) as draft, draft.open("wb") as file:
        if separator := _SEPARATORS.get(path.suffix.lower()):
            _write_text(sheet, file, separator, progress)
        else:
            file.write(_workbook(sheet, progress))


def _write_text(sheet: Sheet, file: IO[bytes], separator: str, progress: Progress) -> None:
    parts, total = [*sheet.leading, sheet.numbers], len(sheet.numbers)
    # scikit-bio and QIIME 2 take a matrix between tabs only with an empty corner.
    header = ["", *sheet.header[1:]] if sheet.is_square and separator == "\t" else sheet.header
    write_rows(file, header, parts, separator, lambda done: progress("Writing", done, total))


def _workbook(sheet: Sheet, progress: Progress) -> memoryview:
    content = io.BytesIO()
    with Workbook(content, {"constant_memory": True, "use_zip64": True}) as book:
        page = book.add_worksheet()
        page.freeze_panes(1, 1)
        for row, cells in enumerate(_rows(sheet)):
            progress("Writing", row, len(sheet.numbers) + 1)
            for column, cell in enumerate(cells):
                if isinstance(cell, str) or not math.isfinite(cell):
                    _write_label(page, row, column, str(cell))
                else:
                    page.write_number(row, column, cell)
    return content.getbuffer()


def _rows(sheet: Sheet) -> Iterator[list[Any]]:
    yield [str(name) for name in sheet.header]
    leading = [column.astype(str) if is_numbered(column) else column for column in sheet.leading]
    for *labels, numbers in zip(*leading, sheet.numbers, strict=True):
        yield [*labels, *numbers.tolist()]


def _write_label(page: Any, row: int, column: int, text: str) -> None:
    if len(text) > _CELL_CHARACTERS:
        raise ValueError(f"the label {quoted(text)} is too long for a worksheet; write a .csv file")
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter takes such a string for markup of its own, and would not escape it.
        page.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        page.write_string(row, column, text)
