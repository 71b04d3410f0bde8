"""Rows of cells as text, and what kind of cells they hold."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from infobench.tables import words
from infobench.tables.numerals import is_number

Record = list[str]

_HEAD_ROWS, _HEAD_CELLS, _FEWEST_ROWS = 60, 10_000, 4
_MOST_TITLES = 10_000
_PLAIN_NUMBER = re.compile(r"-?[0-9]{0,20}[.,]?[0-9]{1,30}(e[-+]?[0-9]{1,2})?", re.I).fullmatch


def clean(cell: str) -> str:
    return cell.strip().strip("\0")


def is_remark(record: Sequence[str]) -> bool:
    """Whether this is an empty line, a comment or a code fence."""
    first = next(filter(None, record), None)
    if first is None:
        return True
    commented = record[0].startswith(("#", "```")) and not words.is_sheet_error(first)
    return commented and (first == "#" or not any(map(is_number, record)))


def take_head(records: Iterable[Record]) -> list[Record]:
    """Enough records to tell the layout: the titles, and some rows of numbers."""
    head, rows, cells = [], 0, 0
    for record in islice(records, _MOST_TITLES):
        head.append(trimmed(record))
        if any(map(is_number, record)) and not record[0].startswith("#"):
            rows, cells = rows + 1, cells + len(record)
        if rows >= _HEAD_ROWS or (rows >= _FEWEST_ROWS and cells >= _HEAD_CELLS):
            break
    return head


def trimmed(record: Record) -> Record:
    end = len(record)
    while end and not record[end - 1]:
        end -= 1
    return record[:end]


def count_numbers(cells: Sequence[str]) -> int:
    return sum(1 for _ in filter(is_number, cells))


def count_filled(cells: Sequence[str]) -> int:
    return sum(not words.is_missing(cell) for cell in cells)


def is_text(cells: Sequence[str]) -> bool:
    """Most cells must be words: one word among numbers is a bad cell, and so is NA with no word."""
    filled, numbers = [cell for cell in cells if cell], count_numbers(cells)
    mostly = 2 * numbers < len(filled) and count_filled(cells) > numbers
    return mostly or any(map(words.has_leading_zero, cells))


def plain_values(cells: Sequence[str]) -> np.ndarray:
    """The plainly written numbers among the cells."""
    return np.array([float(cell.replace(",", ".")) for cell in filter(_PLAIN_NUMBER, cells)])
