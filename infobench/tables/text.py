"""Delimited text: its encoding, its separator, and its cells."""

import csv
import io
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice, tee

import charset_normalizer
import pandas as pd

from infobench.tables import grid, numerals
from infobench.tables.grid import Grid
from infobench.tables.layout import Layout
from infobench.tables.numerals import is_number
from infobench.tables.records import Record, clean, take_head
from infobench.tables.scanner import Irregular, scan
from infobench.tables.table import Options, Table, quoted

# A table has too few words to tell all code pages apart, so only the usual ones compete.
_NARROW, _WIDE = ["ascii", "utf_8"], ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
_UNICODE = _NARROW + _WIDE
_CODE_PAGES = ["cp1252", "cp1251", "cp932", "gb18030"]
_SPACES = " "
_SAMPLE_LINES, _SAMPLE_CHARACTERS, _MOST_LINES = 40, 1000, 10_000
_FEWEST_SCANNED = 1 << 17  # bytes; less is read before the kernel has loaded


def text_grid(content: bytes, options: Options) -> Grid:
    data, encoding = as_utf8(content, options.encoding)
    begin = sum(len(line.encode()) for line in islice(_lines(data, 0), options.skip))
    separator = _separator(_lines(data, begin))
    starts = [begin]
    head = take_head(_records(data, separator, starts))

    def records(first: int) -> Iterator[Record]:
        return _split(_lines(data, starts[first]), separator)

    def read(layout: Layout) -> Table:
        if encoding not in _UNICODE:
            layout = replace(layout, notes=[f"encoding {encoding}", *layout.notes])
        table = _read(data, starts[layout.start], separator, layout, options.decimal)
        if b'"' in data and layout.labels:
            _refuse_swallowed_rows(table.rows.get_level_values(0), separator)
        return table

    return Grid(head, records, read, separator == _SPACES, next(_lines(data, begin), ""))


def _read(data: bytes, start: int, separator: str, layout: Layout, mark: str | None) -> Table:
    cells = [row[j] for row in layout.body for j in layout.numeric]
    mark = mark or numerals.decimal_mark(numerals.as_cells(cells))
    # Beside semicolons, or among whole numbers between tabs, 1.234 is often a thousand and more.
    doubt = mark is None and (
        separator == ";" or (separator == "\t" and any(map(str.isdecimal, cells)))
    )
    if len(data) - start > _FEWEST_SCANNED and mark != separator:
        with suppress(Irregular):
            split = partial(_split_line, separator=separator)
            return scan(data, start, separator, layout, mark, doubt, split)
    records = _split(_lines(data, start), separator)
    return grid.from_records(records, layout, mark, ".," if doubt else ",")


def _refuse_swallowed_rows(labels: pd.Index, separator: str) -> None:
    """Two stray quotation marks make one label of all the lines between them."""
    for label in labels[labels.str.contains("[\r\n]")]:
        first, *more = label.splitlines() or [""]
        if more and separator != _SPACES and any(map(is_number, first.split(separator)[1:])):
            raise ValueError(
                f"the label {quoted(first)} runs on over other lines; a quotation mark before "
                "it is probably not closed"
            )


def as_utf8(data: bytes, encoding: str | None) -> tuple[bytes, str]:
    if encoding:
        return data.decode(encoding).removeprefix("\ufeff").encode(), encoding
    # In UTF-16 every digit has a NUL beside it, whether or not the file starts with a mark.
    wide = 8 * data.count(b"\0", 0, 1 << 16) > min(len(data), 1 << 16)
    if data.isascii() and not wide:
        return data, "ascii"
    candidates = _WIDE if wide else [*_NARROW, "utf_16", *_CODE_PAGES]
    matches = charset_normalizer.from_bytes(
        data, threshold=math.inf, cp_isolation=candidates, preemptive_behaviour=False
    )
    if not matches:
        raise ValueError("it is not text in a usual encoding; name one with --encoding")
    # Text that is valid Unicode is Unicode, however odd its symbols look to the ranking.
    match = min(matches, key=lambda match: match.encoding not in _UNICODE)
    plain = match.encoding in _NARROW and not match.bom
    return data if plain else str(match).encode(), match.encoding


def _lines(data: bytes, start: int) -> Iterator[str]:
    stream = io.BytesIO(data)
    stream.seek(start)
    return io.TextIOWrapper(stream, "utf-8", newline="")


def _split(lines: Iterator[str], separator: str) -> Iterator[Record]:
    if separator == _SPACES:
        lines = (line.replace("\t", " ").strip() for line in lines)
    for record in csv.reader(lines, delimiter=separator, skipinitialspace=True):
        yield list(map(clean, record))


def _split_line(line: str, separator: str) -> Record:
    return next(_split(iter([line]), separator), [])


def _records(data: bytes, separator: str, starts: list[int]) -> Iterator[Record]:
    """The records from byte `starts[0]` on. Where each next one starts is added to `starts`."""
    position = starts[0]

    def lines() -> Iterator[str]:
        nonlocal position
        for line in _lines(data, position):
            position += len(line.encode())
            yield line

    for record in _split(lines(), separator):
        starts.append(position)
        yield record


def _separator(lines: Iterator[str]) -> str:
    """The separator that leaves the most characters in numbers."""
    starts = (line[:_SAMPLE_CHARACTERS] for line in islice(lines, _MOST_LINES))
    numeric, again = tee(line for line in starts if any(map(str.isdigit, line)))
    uncommented = (line for line in numeric if not line.startswith("#"))
    sample = list(islice(uncommented, _SAMPLE_LINES)) or list(again)[-_SAMPLE_LINES:]

    def split(separator: str) -> list[Record]:
        """Each line's cells, if it has several."""
        records = (_split_line(line, separator) for line in sample)
        return [record for record in records if len(record) > 1]

    def score(records: list[Record]) -> int:
        return sum(len(cell) for record in records for cell in record if is_number(cell))

    scores = {separator: score(split(separator)) for separator in "\t;|,"}
    # Cells between tabs may be lists, as of a gene's exons or a clade's ancestors.
    is_tabbed = scores["\t"] > 0 and all("\t" in line.strip() for line in sample)
    best = "\t" if is_tabbed else max(scores, key=scores.__getitem__)
    # Labels hold spaces and digits, so spaces win only where the other is idle or a decimal comma.
    at_work = sum(
        best in line and (best != "," or any("," in w and not is_number(w) for w in line.split()))
        for line in sample
    )
    if scores[best] and 2 * at_work >= len(sample):
        return best
    spaced = [record for record in split(_SPACES) if sum(map(bool, map(is_number, record))) > 1]
    return _SPACES if not scores[best] or 2 * len(spaced) > len(sample) else best
