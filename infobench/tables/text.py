"""Delimited text: its encoding, its separator, and its cells."""

import csv
import io
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, tee
from typing import IO

import charset_normalizer

from infobench.tables import grid, numerals
from infobench.tables.layout import Record, clean, find_layout, is_remark, take_head
from infobench.tables.numerals import is_number
from infobench.tables.regular import Irregular, read_regular
from infobench.tables.table import Options, Table, quoted

# A table has too few words to tell all code pages apart, so only the usual ones compete.
_NARROW, _WIDE = ["ascii", "utf_8"], ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
_UNICODE = _NARROW + _WIDE
_CODE_PAGES = ["cp1252", "cp1251", "cp932", "gb18030"]
_SPACES = " "
_SAMPLE_LINES, _SAMPLE_CHARACTERS, _MOST_LINES = 40, 1000, 10_000


def read_text(file: IO[bytes], options: Options) -> Table:
    data, encoding = _as_utf8(file.read(), options.encoding)
    begin = sum(len(line.encode()) for line in islice(_lines(data, 0), options.skip))
    separator = _separator(_lines(data, begin))
    starts = [begin]
    head = take_head(_records(data, separator, starts))
    layout = find_layout(head, options, spaced=separator == _SPACES)
    if encoding not in _UNICODE:
        layout = replace(layout, notes=[f"encoding {encoding}", *layout.notes])

    rows = [record for record in head[layout.start :] if not is_remark(record)]
    numeric = slice(layout.numeric.start, layout.numeric.stop)
    cells = [cell for row in rows for cell in row[numeric]]
    mark = options.decimal or numerals.decimal_mark(numerals.as_cells(cells))
    start = starts[layout.start]
    # Beside semicolons, or among whole numbers between tabs, 1.234 is often a thousand and more.
    doubt = mark is None and (
        separator == ";" or (separator == "\t" and any(map(str.isdecimal, cells)))
    )
    table = None
    # pandas would cut a cell at a NUL.
    if b"\0" not in data and not (doubt and any("." in cell for cell in cells)):
        with suppress(Irregular):
            table = read_regular(data, start, separator, layout, mark, whole=doubt)
    if table is None:
        records = _records(data, separator, [start])
        table = grid.from_records(records, layout, mark, ".," if doubt else ",")
    if b'"' in data:
        _refuse_swallowed_rows(table, separator)
    return table


def _refuse_swallowed_rows(table: Table, separator: str) -> None:
    """Two stray quotation marks make one label of all the lines between them."""
    for label in table.rows:
        first, *more = str(label).splitlines() or [""]
        if more and separator != _SPACES and any(map(is_number, first.split(separator)[1:])):
            raise ValueError(
                f"the label {quoted(first)} runs on over other lines; a quotation mark before "
                "it is probably not closed"
            )


def _as_utf8(data: bytes, encoding: str | None) -> tuple[bytes, str]:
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
        records = (next(_split(iter([line]), separator), []) for line in sample)
        return [record for record in records if len(record) > 1]

    def score(records: list[Record]) -> int:
        return sum(len(cell) for record in records for cell in record if is_number(cell))

    scores = {separator: score(split(separator)) for separator in "\t;|,"}
    best = max(scores, key=scores.__getitem__)
    # Labels hold spaces and digits, so spaces win only where the other is idle or a decimal comma.
    at_work = sum(
        best in line and (best != "," or any("," in w and not is_number(w) for w in line.split()))
        for line in sample
    )
    if scores[best] and 2 * at_work >= len(sample):
        return best
    spaced = [record for record in split(_SPACES) if sum(map(bool, map(is_number, record))) > 1]
    return _SPACES if not scores[best] or 2 * len(spaced) > len(sample) else best
