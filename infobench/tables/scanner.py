"""Long text, read in one pass on all threads, straight into the table's own array.

The kernel takes the lines that are plain: the right number of cells, and numbers without grouping.
It hands the others back, to be read cell by cell, so it never decides what a file means.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from infobench.kernels.compile import kernel
from infobench.kernels.memory import allocate
from infobench.kernels.threads import run_tasks
from infobench.tables import grid
from infobench.tables.digits import number_at, powers_of_ten
from infobench.tables.layout import Layout
from infobench.tables.records import Record, is_remark
from infobench.tables.table import Table

_PIECE_BYTES, _MOST_ODD_BYTES = 1 << 21, 1 << 24
_IGNORED, _EMPTY, _FIRST_LABEL = -1, -2, -3  # a column's role, if it is no place among the numbers
_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE, _HASH = b'\t\n\r "#'
_ONE = np.uint64(1)


class Irregular(Exception):
    """All of the text must be read cell by cell, if only to name what is wrong with it."""


def scan(
    data: bytes,
    start: int,
    separator: str,
    layout: Layout,
    mark: str | None,
    whole: bool,
    split: Callable[[str], Record],
) -> Table:
    """The rows from byte `start` on. A `separator` of one space stands for any run of them.

    With `whole`, a fraction is irregular. `split` gives the cells of a line that is not plain.
    """
    if len({*layout.labels, *layout.numeric}) < len(layout.labels) + len(layout.numeric):
        raise Irregular  # a column has two roles
    pieces, roles = _pieces(data, start), np.full(layout.width + 1, _IGNORED)
    roles[: layout.left] = roles[-1] = _EMPTY
    roles[layout.numeric] = range(len(layout.numeric))
    roles[layout.labels] = _FIRST_LABEL - np.arange(len(layout.labels))
    bounds = np.cumsum([0, *run_tasks(_count_lines, pieces)])
    if bounds[-1] * len(layout.numeric) > len(data):  # most lines are too short to be rows
        raise Irregular
    values = allocate((bounds[-1], len(layout.numeric)), np.float64, "read a part of the file")
    signs = ord(separator), 256 if whole else ord(mark or ".")

    def read(number: int) -> tuple[list[pa.Array], np.ndarray]:
        text, block = pieces[number], values[bounds[number] : bounds[number + 1]]
        spans = np.empty((len(layout.labels), 2 * len(block)), np.int64)
        odd = np.zeros((len(block), 2), np.int64)
        _scan(text, *signs, roles, powers_of_ten(), block, spans, odd)
        return [_cut(text, ends) for ends in spans], odd

    texts, odd = zip(*run_tasks(read, range(len(pieces))), strict=True)
    labels = [pa.concat_arrays(parts) for parts in zip(*texts, strict=True)]
    if sum(np.diff(ends).sum() for ends in odd) > _MOST_ODD_BYTES:
        raise Irregular
    lines = {
        first + row: text[slice(*ends[row])].tobytes().decode().removesuffix("\r")
        for text, ends, first in zip(pieces, odd, bounds, strict=False)
        for row in np.flatnonzero(ends[:, 1])
    }
    # A quoted label may run on over other lines, and a lone return ends a line too.
    if any(line.count('"') % 2 or "\r" in line.rstrip() for line in lines.values()):
        raise Irregular
    records = {row: split(line) for row, line in lines.items()}
    return _completed(values, labels, records, layout, mark)


def _completed(
    values: np.ndarray, labels: list[Any], odd: dict[int, Record], layout: Layout, mark: str | None
) -> Table:
    """The table with its `odd` lines put in, or taken out where they are remarks."""
    rows = [row for row, record in odd.items() if not is_remark(record)]
    if rows:
        if mark is None:  # which the whole file must settle
            raise Irregular
        try:
            part = grid.from_records(map(odd.__getitem__, rows), layout, mark)
        except ValueError as error:
            raise Irregular from error
        values[rows], mask = part.values, np.isin(np.arange(len(values)), rows)
        for level, texts in enumerate(labels):
            theirs = pa.array(part.rows.get_level_values(level).tolist(), texts.type)
            labels[level] = pc.replace_with_mask(texts, mask, theirs)
    if remarks := odd.keys() - set(rows):
        kept = ~np.isin(np.arange(len(values)), list(remarks))
        values = values[: kept.sum()] if min(remarks) == kept.sum() else values[kept]
        labels = [texts.filter(kept) for texts in labels]
    return grid.labelled(values, labels, layout, mark)


def _pieces(data: bytes, start: int) -> list[np.ndarray]:
    """Whole lines. Each piece ends in a newline, so that the kernel need not watch for its end."""
    cuts = [start]
    while cuts[-1] < len(data):
        cuts.append(data.find(b"\n", cuts[-1] + _PIECE_BYTES) + 1 or len(data))
    views: list[Any] = [memoryview(data)[first:last] for first, last in pairwise(cuts)]
    if not data.endswith(b"\n"):
        views[-1] = bytes(views[-1]) + b"\n"
    return [np.frombuffer(view, np.uint8) for view in views]


def _cut(text: np.ndarray, ends: np.ndarray) -> pa.Array:
    """The strings text[ends[0]:ends[1]], text[ends[2]:ends[3]], and so on."""
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(text)]
    every = pa.Array.from_buffers(pa.large_string(), max(len(ends) - 1, 0), buffers)
    return pc.utf8_trim_whitespace(every.take(np.arange(0, len(every), 2)))


@kernel
def _count_lines(text: np.ndarray) -> int:
    """Those that are not empty."""
    count = 0
    for at in range(len(text) - 1):
        count += (text[at] != _NEWLINE) & (text[at + 1] == _NEWLINE)
    return count


@kernel
def _scan(
    text: np.ndarray,
    separator: int,
    mark: int,
    roles: np.ndarray,
    powers: np.ndarray,
    values: np.ndarray,
    spans: np.ndarray,
    odd: np.ndarray,
) -> None:
    """Fill in each line's `values` and its labels' `spans`, or else its own span in `odd`."""
    at, last = np.uint64(0), len(roles) - 1
    blank = _TAB if separator == _SPACE else _SPACE
    for row in range(len(values)):
        while text[at] == _NEWLINE:
            at += _ONE
        first, column, plain, more = at, 0, text[at] != _HASH, True
        while plain and more:
            while text[at] == _SPACE or text[at] == blank:
                at += _ONE
            role, is_quoted = roles[min(column, last)], text[at] == _QUOTE
            at += np.uint64(is_quoted)
            begin = at
            if role >= 0:
                value, at = number_at(text, at, mark, powers)
                values[row, np.uint64(role)], plain = value, value == value
            else:
                stop = _QUOTE if is_quoted else separator
                while text[at] != stop and text[at] >= _SPACE:
                    at += _ONE
                plain = role != _EMPTY or at == begin
                if role <= _FIRST_LABEL:
                    spans[_FIRST_LABEL - role, 2 * row] = begin
                    spans[_FIRST_LABEL - role, 2 * row + 1] = at
            column += 1
            if is_quoted:
                plain &= text[at] == _QUOTE
                at += np.uint64(plain)
            if text[at] == separator != _SPACE:
                at += _ONE
                continue
            end = at
            while text[at] == _SPACE or text[at] == blank:
                at += _ONE
            more = text[at] != _NEWLINE and (text[at] != _RETURN or text[at + _ONE] != _NEWLINE)
            if more and separator == _SPACE:
                plain &= at > end
            elif more:
                plain &= text[at] == separator
                at += _ONE
        while text[at] != _NEWLINE:
            at += _ONE
        if not plain or column < last:
            odd[row, 0], odd[row, 1] = first, at
            spans[:, 2 * row : 2 * row + 2] = first
