"""Columns of numbers that may be no features, by their names and their values."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.special import chdtr

from infobench.tables import words
from infobench.tables.patterns import (
    are_distinct,
    are_shares,
    are_whole,
    are_years,
    count_up,
    have_one_sum,
    rise,
)
from infobench.tables.table import Table, is_numbered

EDGE, MOST_ROWS = 4, 2000  # columns at each side, and rows, that are examined
_CHANCE = 1e-4
_MOST_CELLS, _MOST_COMPARED, _FEWEST_WORDS = 1 << 18, 40, 6


def suspects(table: Table, unlabelled: bool) -> Iterator[tuple[int, str]]:
    """The columns near either edge that may be no features, each with the evidence."""
    values = top(table.values)
    d = values.shape[1]
    edges = [j for j in range(d) if min(j, d - 1 - j) < EDGE]
    # Rows with one sum are whole as they are, unless a column adds the same to each.
    if d < 2 or (have_one_sum(values.sum(axis=1)) and not _is_any_constant(values[:, edges])):
        return
    names = dict.fromkeys(edges, "") if is_numbered(table.columns) else table.columns
    derived = _derived(values, table.columns, edges)
    beside_shares = [] if derived else _beside_shares(values, edges)
    among_features = are_mostly(words.is_feature, table.columns)
    for j in sorted({*edges, *derived}):
        name, column, others = names[j], values[:, j], np.delete(values, j, axis=1)
        why, leading = derived.get(j, ""), unlabelled and j == 0
        if j in beside_shares:
            why = "stands beside shares that add up without it"
        elif not why and are_whole(column) and column.min() >= 0:
            is_word = is_counted_word(name, column, table)
            why = _by_name(name, column, others, leading, is_word)
            why = why or _by_values(column, others, leading)
        if not why and among_features and not (words.is_feature(name) or words.is_remainder(name)):
            why = "is not named as the features are"
        if why:
            yield j, f"({', '.join(f'{value:.12g}' for value in column[:3])}) {why}"


def top(values: np.ndarray) -> np.ndarray:
    return values[: min(MOST_ROWS, _MOST_CELLS // values.shape[1] + 10)]


def are_mostly(test: Callable[[str], Any], labels: pd.Index, share: float = 0.5) -> bool:
    some = [] if is_numbered(labels) else labels[:: len(labels) // _MOST_COMPARED + 1]
    return sum(bool(test(label)) for label in some) > share * len(some)


def is_counted_word(
    name: str, column: np.ndarray, table: Table, fewest: int = _FEWEST_WORDS
) -> bool:
    """Whether a column is named as the table's are, like words of a text, and is no larger."""
    names = table.columns
    if not (words.is_word(name) and are_mostly(words.is_word, names, 0.8)):
        return False
    is_text = len(names) >= fewest or any(map(words.is_function_word, names))
    rivals = top(table.values)[:, np.asarray(names != name)]
    return is_text and bool(np.median(column) <= rivals.max(initial=0)) and not rise(column, 4)


def _is_any_constant(values: np.ndarray) -> bool:
    return bool(((np.ptp(values, axis=0) == 0) & (values[0] > 1)).any())


def _derived(values: np.ndarray, names: pd.Index, edges: list[int]) -> dict[int, str]:
    """Totals, margins, shares and places that stand beside counts, as in an election's results."""
    tests = words.names_depth, words.names_margin, words.names_fraction

    def is_named(j: int) -> bool:
        return any(test(names[j]) for test in tests)

    if is_numbered(names) or not any(map(is_named, edges)):
        return {}
    named = list(filter(is_named, range(len(names))))
    counts = np.delete(values, named, axis=1)
    if counts.shape[1] < 2 or len(counts) < 2:
        return {}
    # Ids and years may stand among the counts, and be larger than their total.
    is_code = [words.names_code_plainly(x) or words.names_year(x) for x in names.delete(named)]
    sums = counts[:, ~np.array(is_code, bool)].sum(axis=1)
    gaps = np.abs(counts[:, :_MOST_COMPARED, None] - counts[:, None, :EDGE])
    is_counts, found = are_whole(counts) and counts.min() >= 0, {}
    for j in named:
        name, column = names[j], values[:, j]
        if is_counts and words.names_fraction(name) and not are_whole(column):
            found[j] = "is no count, as the others are"
        elif words.names_depth(name) and len(column) > 2 and counts.min() >= 0 and sums.any():
            found |= {j: "may be a total"} if (column >= sums).all() else {}
        elif words.names_margin(name) and column.any():
            is_gap = (gaps == np.abs(column)[:, None, None]).all(axis=0).any()
            found |= {j: "is the difference of two others"} if is_gap else {}
    return found


def _beside_shares(values: np.ndarray, edges: list[int]) -> list[int]:
    """The whole numbers at the edges, if all rows are shares without them."""
    whole = [j for j in edges if are_whole(values[:, j]) and values[:, j].any()]
    if len(values) < 2:
        return []
    for odd in (whole, [j for j in whole if j == 0] if len(values) > 2 else []):
        rest = np.delete(values, odd, axis=1)
        if odd and rest.shape[1] > 1 and are_shares(rest):
            return odd
    return []


def _is_rare(test: Callable[[np.ndarray], bool], column: np.ndarray, others: np.ndarray) -> bool:
    """Whether the column passes a test that most others fail."""
    compared = others.T[:: others.shape[1] // _MOST_COMPARED + 1]
    return bool(test(column)) and 2 * sum(bool(test(other)) for other in compared) < len(compared)


def _by_name(
    name: str, column: np.ndarray, others: np.ndarray, leading: bool, is_word: bool
) -> str:
    """A name may be a word that is counted, so the values must agree with it."""
    n, low = len(column), column.min()
    if words.names_year(name):
        is_year = are_years(column, 1000, 2200) or (n > 5 and _is_rare(_is_design, column, others))
        return "may hold years" if is_year else ""
    plainly, is_factor = words.names_code_plainly(name), words.names_factor(name)
    if not (plainly or is_factor or words.names_code_loosely(name)):
        return ""
    likely = _is_rare(_is_design, column, others)
    if not is_word:
        likely |= bool(plainly) and low > 0
        likely |= _is_rare(_are_levels, column, others)
    if not (is_word or is_factor):
        likely |= low > 0 and leading and are_distinct(column)
        likely |= low > max(2 * others.max(), 999 if n < 3 else 99)
        likely |= _is_rare(_are_ids, column, others) or (
            low > 99 and _is_rare(rise, column, others)
        )
    return "may hold ids or codes" if likely else ""


def _is_design(column: np.ndarray) -> bool:
    """Whether the values are sorted, or go round the same few, as counts seldom do."""
    n, (levels, counts) = len(column), np.unique(column, return_counts=True)
    if n < 3 or counts.max() > 0.7 * n:
        return False
    is_sorted = (np.diff(column) >= 0).all() and (n > 5 or (count_up(column) and levels[0] < 2))
    balanced = count_up(levels) and np.ptp(counts) <= (n > 7) and levels[0] == 1 and n > 3
    return bool(is_sorted or balanced)


def _are_levels(column: np.ndarray) -> bool:
    """Whether the values are 1, 2 and so on, with none missing."""
    return len(column) > 3 and column.min() == 1 and column.max() == len(np.unique(column))


def _are_ids(column: np.ndarray) -> bool:
    """Large counts are distinct too, but they lie further apart."""
    n, low, high = len(column), column.min(), column.max()
    return n > 7 and low > 0 and (low == high or (are_distinct(column) and high < 10 * max(low, n)))


def _by_values(column: np.ndarray, others: np.ndarray, leading: bool) -> str:
    n, low = len(column), column.min()
    if n < 2 or others.shape[1] < 2:
        return ""
    if n > 2 and are_years(column, 1900, 2040) and (abs(others.mean(axis=0) - 2000) > 600).all():
        return "may hold years"
    if _is_rare(partial(_numbers_rows, leading=leading), column, others):
        return "may number the rows"
    # Ids are about equally long. Less will do where a table with no labels would have them.
    least, factor = (100, 2) if leading and n > 2 and are_distinct(column) else (10_000, 100)
    towering = max(least - 1, column.max() / 10, factor * np.abs(others).max()) < low
    return "may hold ids or codes" if towering or _is_rare(_is_steady, column, others) else ""


def _numbers_rows(column: np.ndarray, leading: bool) -> bool:
    """Less will do in the `leading` column of a table with no labels."""
    n = len(column)
    fewest = 3 if column[0] >= 100 else 4 if column[0] <= 1 else 5
    if leading and (rise(column, least=10) or (n >= fewest and count_up(column))):
        return True
    return n > 4 and count_up(np.sort(column) if n > 7 else column)


def _is_steady(column: np.ndarray) -> bool:
    """Whether large values differ far less than counts do, which vary by their root at least."""
    if len(column) < 3 or column.min() < 100 or not 0 < column.var() < column.mean() / 4:
        return False
    return chdtr(len(column) - 1, len(column) * column.var() / column.mean()) < _CHANCE
