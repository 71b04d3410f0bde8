"""MALLET's topics of documents: a number, a name, and all shares or pairs of topic and share."""

from array import array
from dataclasses import replace

import numpy as np
import pandas as pd
lazy from scipy.sparse import csr_array

from infobench.tables import levels, numerals
from infobench.tables.columns import with_known_columns
from infobench.tables.grid import Grid, as_labels, checked
from infobench.tables.layout import layout_from
from infobench.tables.patterns import count_up
from infobench.tables.records import Record, is_remark, plain_values, trimmed
from infobench.tables.references import find_column, without_named
from infobench.tables.table import Options, Table, quoted

_MOST_TOPICS = 1 << 20


def bare_signature(grid: Grid) -> int | None:
    """With no header: pairs in MALLET's order, or else shares after a count from 0 and a name."""
    rows = [record for record in grid.head if record]
    if len(rows) < 2 or not all(len(row) > 3 and row[0].isdecimal() for row in rows):
        return None
    if _are_ordered_pairs(rows):
        return 0
    if rows[0][0] != "0" or not count_up(plain_values([row[0] for row in rows])):
        return None
    if all(numerals.is_number(row[1]) for row in rows):
        return None
    sums = [plain_values(row[3::2] if _are_pairs(rows) else row[2:]).sum() for row in rows]
    return 0 if np.allclose(sums, 1, atol=0.02) else None


def read(grid: Grid, at: int, options: Options) -> Table:
    levels.refuse_level(options)
    rows = [record for record in grid.head[at:] if not is_remark(record)]
    if not rows:
        raise ValueError("it has a header but no rows of numbers")
    # Documents that were given no names all have the same one.
    label = int(len({tuple(row[1:2]) for row in rows}) > 1 or len(rows) == 1)
    if _are_pairs(rows):
        return without_named(_of_pairs(grid, at, label, options), options, ["0", "1"])
    layout = layout_from(grid.head, at, None, len(rows[0]), [])
    layout = with_known_columns(layout, options, label, [0, 1])
    table = grid.read(layout)
    if table.values.max() > 1:
        raise ValueError("its rows hold neither shares nor pairs of topic and share")
    return without_named(table, options, layout.settled)


def _are_pairs(rows: list[Record]) -> bool:
    """A share is always written with a point, and a topic never."""
    topics = [cell for row in rows for cell in row[2::2]]
    return (
        all(len(row) % 2 == 0 for row in rows)
        and all(map(str.isdecimal, topics))
        and all(len(set(row[2::2])) == len(row[2::2]) for row in rows)
    )


def _are_ordered_pairs(rows: list[Record]) -> bool:
    """MALLET lists a document's largest share first, and may omit the smallest."""
    shares = [plain_values(row[3::2]) for row in rows]
    in_order = (0 < x.sum() < 1.02 and x[-1] >= 0 and (np.diff(x) <= 0).all() for x in shares)
    is_mixed = any(np.count_nonzero(x) > 1 for x in shares)
    return is_mixed and _are_pairs(rows) and all(in_order)


def _of_pairs(grid: Grid, at: int, label: int, options: Options) -> Table:
    if options.label_column is not None:
        found = find_column(options.label_column, ["doc", "name"], 2)
        if found is None:
            raise ValueError("its labels are in column 0 or 1")
        label = found
    names, topics, shares, ends = [], array("q"), [], [0]
    for row in map(trimmed, grid.records(at)):
        if is_remark(row):
            continue
        if not _are_pairs([row]) or max(map(int, row[2::2]), default=0) > _MOST_TOPICS:
            raise ValueError(f"the row {quoted(' '.join(row[:2]))} is not pairs of topic and share")
        names.append(row[label])
        topics.extend(map(int, row[2::2]))
        shares += row[3::2]
        ends.append(len(topics))
    values = numerals.parse(numerals.as_cells(shares), ".")
    matrix = csr_array((values, topics, ends), (len(names), max(topics, default=0) + 1))
    table = Table(matrix, as_labels(names), pd.RangeIndex(matrix.shape[1]), packed=True)
    checked(table, lambda *_: shares[np.argmin(np.isfinite(values))])
    matrix.sort_indices()
    is_cut = (matrix.sum(axis=1) < 0.98).any()
    return replace(table, notes=["topics that it omits are 0"] if is_cut else [])
