"""Evidence that a table has a second reading. Each is a refusal that names the options for both."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
lazy from scipy.special import chdtr

from infobench.rows.inputs import is_sparse
from infobench.tables import words
from infobench.tables.layout import Layout
from infobench.tables.levels import nest
from infobench.tables.numerals import is_number
from infobench.tables.patterns import (
    are_distinct,
    are_shares,
    are_whole,
    are_years,
    count_up,
    rise,
)
from infobench.tables.references import refer_to, refer_to_row
from infobench.tables.table import Options, Table, is_numbered, quoted

_EDGE = 4  # columns at each side
_CHANCE = 1e-4
_MOST_ROWS, _MOST_CELLS, _MOST_COMPARED = 2000, 1 << 18, 40


def doubt_long_form(table: Table, layout: Layout) -> None:
    if _looks_long(table, layout.width - layout.left - len(layout.numeric)):
        raise ValueError(
            "it may be in long form, with a line for each sample, feature and count; say which "
            "with --long or --no-long (in Python, long=)"
        )


def _looks_long(table: Table, beside: int) -> bool:
    """So many columns stand `beside` the numbers."""
    values, d = _top(table.values), len(table.columns)
    if d > 3 or d + beside < 3:
        return False
    counts = [bool(words.names_count(str(name))) for name in table.columns]
    if beside > 2 and d == 1 and words.names_row_numbers(table.rows.name or ""):
        return True
    if beside > 1:  # text names the features
        return all(counts) or ((d == 1 or any(counts)) and table.rows.has_duplicates)
    keys = [table.rows[: len(values)]] * beside + [
        pd.Index(c) for c in values.T[:-1] if are_whole(c)
    ]
    if d + beside > 3 or len(keys) < 2 or not all(key.has_duplicates for key in keys):
        return False
    in_runs = any((key[1:] != key[:-1]).sum() < key.nunique() > 1 for key in keys)
    likely = counts[-1] or (in_runs and len(values) >= (4 if beside else 8))
    return likely and pd.MultiIndex.from_arrays(keys).is_unique


def doubt_labels(table: Table, layout: Layout) -> None:
    """Numbers that repeat label nothing."""
    labels = table.rows
    if not all(is_number(x) and not words.has_leading_zero(x) for x in labels[:_MOST_ROWS]):
        return
    if labels.has_duplicates:
        column = refer_to(layout.labels[0], layout.names)
        raise ValueError(
            f"the column {layout.title(layout.labels[0])} seems to hold the labels, but they are "
            f"numbers that repeat, such as {labels[labels.duplicated()][0]}; pass --label-column "
            f"{column} if they are labels, or --keep {column} if they are data (in Python, "
            "label_column= or keep=)"
        )


def doubt_columns(table: Table, layout: Layout, options: Options) -> None:
    """The table's columns are the layout's numeric ones."""
    unlabelled = not layout.labels and options.labels is None
    vouched = layout.kept | ({layout.numeric[0]} if options.labels is False else set())
    found = {
        layout.numeric[j]: why
        for j, why in _suspects(table, unlabelled)
        if layout.numeric[j] not in vouched
    }
    edges = dict.fromkeys(layout.numeric[:_EDGE] + layout.numeric[-_EDGE:])
    padded = [j for j in edges if any(map(words.has_leading_zero, layout.column(j)))]
    if 2 * len(padded) < len(edges):
        found |= {j: "has leading zeros, as codes do" for j in padded if j not in vouched}
    if options.transpose and layout.names:
        about = (j for j in layout.numeric if words.names_measure(layout.names[j]))
        found |= {j: "may describe the features" for j in about if j not in vouched}
    if not found:
        return
    causes = "; ".join(f"the column {layout.title(j)} {why}" for j, why in found.items())
    advice = _drop_or_keep([refer_to(j, layout.names) for j in found])
    if unlabelled:
        first = min(found)
        option = (
            "--labels"
            if first == layout.left
            else f"--label-column {refer_to(first, layout.names)}"
        )
        advice += f". If {layout.title(first)} names the rows, pass {option}"
    raise ValueError(f"{causes}; {advice}")


def doubt_rows(table: Table, options: Options) -> None:
    """The same for a file whose features are its rows, which are `table`'s columns."""
    if is_numbered(table.columns):
        return
    suspects = ((table.columns[j], why) for j, why in _suspects(table, False))
    if found := {label: why for label, why in suspects if not options.keeps(label)}:
        causes = "; ".join(f"the row {quoted(label)} {why}" for label, why in found.items())
        raise ValueError(f"{causes}; {_drop_or_keep(list(map(refer_to_row, found)))}")


def doubt_orientation(table: Table, left_out: list[str]) -> None:
    """`left_out` names the columns of text beside the table."""
    if why := _why_in_columns(table, left_out):
        raise ValueError(
            f"{why}, so its samples seem to be the columns; pass --transpose if they are, and "
            "--no-transpose if they are the rows (in Python, transpose=)"
        )


def _drop_or_keep(references: list[str]) -> str:
    drops, keeps = (" ".join(f"{flag} {r}" for r in references) for flag in ("--drop", "--keep"))
    return f"pass {drops} if that is no data, and {keeps} if it is (in Python, drop= or keep=)"


def _top(values: np.ndarray) -> np.ndarray:
    return values[: min(_MOST_ROWS, _MOST_CELLS // values.shape[1] + 10)]


def _have_one_sum(sums: np.ndarray) -> bool:
    """Whether these are the sums of shares, of parts per million, or of counts at one depth."""
    is_depth = len(sums) > 2 and sums[0] >= 100 and np.ptp(sums) <= 1e-9 * sums[0]
    return len(sums) > 1 and (is_depth or are_shares(sums[:, None]) or np.allclose(sums, 1e6, 1e-3))


def _why_in_columns(table: Table, left_out: list[str]) -> str | None:
    values = table.values
    if min(values.shape) < 2 or _have_one_sum(
        (values if is_sparse(values) else _top(values)).sum(axis=1)
    ):
        return None
    if _have_one_sum(values[:, :3].sum(axis=0)) and _have_one_sum(sums := values.sum(axis=0)):
        return f"each column sums to {np.median(sums):.6g}, and the rows do not"
    if is_numbered(table.rows) or _are_features(table.columns):
        return None
    if _are_features(table.rows):
        return f"its rows have labels such as {quoted(table.rows[-1][:40])}"
    if nest(table.rows[:_MOST_ROWS]):
        return "some of its rows are parts of others, by their labels"
    if words.names_features(table.rows.name or ""):
        return f"its rows are headed {quoted(table.rows.name)}"
    taxonomy = [name for name in left_out if words.names_taxonomy(name)]
    return f"its rows have a {quoted(taxonomy[0])}" if taxonomy else None


def _are_features(labels: pd.Index) -> bool:
    some = [] if is_numbered(labels) else labels[:: len(labels) // _MOST_COMPARED + 1]
    return 2 * sum(bool(words.is_feature(label)) for label in some) > len(some)


def _suspects(table: Table, unlabelled: bool) -> Iterator[tuple[int, str]]:
    """The columns near either edge that may be no features, each with the evidence."""
    values = _top(table.values)
    n, d = values.shape
    if d < 2 or _have_one_sum(values.sum(axis=1)):
        return
    edges = [j for j in range(d) if min(j, d - 1 - j) < _EDGE]
    names = dict.fromkeys(edges, "") if is_numbered(table.columns) else table.columns
    beside_shares, among_features = _beside_shares(values, edges), _are_features(table.columns)
    for j in edges:
        name, column, others = names[j], values[:, j], np.delete(values, j, axis=1)
        why, leading = "", unlabelled and j == 0
        if j in beside_shares:
            why = "stands beside shares that add up without it"
        elif words.names_depth(name) and min(n, d) > 2 and _may_be_total(column, others):
            why = "may be a total"
        elif are_whole(column) and column.min() >= 0:
            why = _by_name(name, column, others, leading) or _by_values(column, others, leading)
        if not why and among_features and not (words.is_feature(name) or words.is_remainder(name)):
            why = "is not named as the features are"
        if why:
            yield j, f"({', '.join(f'{value:.12g}' for value in column[:3])}) {why}"


def _may_be_total(column: np.ndarray, others: np.ndarray) -> bool:
    return bool(others.min() >= 0 and column.any() and (column >= others.sum(axis=1)).all())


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


def _by_name(name: str, column: np.ndarray, others: np.ndarray, leading: bool) -> str:
    """A name may be a word that is counted, so the values must agree with it."""
    n, low = len(column), column.min()
    if words.names_year(name):
        is_year = are_years(column, 1000, 2200) or (n > 5 and _is_rare(_is_design, column, others))
        return "may hold years" if is_year else ""
    plainly = words.names_code_plainly(name)
    if not (plainly or words.names_code_loosely(name)):
        return ""
    no_counts = low > 0 and (plainly or (leading and are_distinct(column)))
    apart = low > max(2 * others.max(), 999 if n < 3 else 99)
    planned = _is_rare(_is_design, column, others) or _is_rare(_are_ids, column, others)
    return "may hold ids or codes" if no_counts or apart or planned else ""


def _is_design(column: np.ndarray) -> bool:
    """Whether the values are sorted, or go round the same few, as counts seldom do."""
    n, (levels, counts) = len(column), np.unique(column, return_counts=True)
    if n < 3 or counts.max() > 0.7 * n:
        return False
    is_sorted = (np.diff(column) >= 0).all() and (n > 5 or (count_up(column) and levels[0] < 2))
    balanced = count_up(levels) and np.ptp(counts) <= (n > 7) and levels[0] == 1 and n > 3
    return bool(is_sorted or balanced)


def _are_ids(column: np.ndarray) -> bool:
    return len(column) > 7 and column.min() > 0 and (are_distinct(column) or np.ptp(column) == 0)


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
