"""mothur's tables, which may hold the same samples at several cut-offs or levels."""

import re
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from infobench.tables import levels
from infobench.tables.columns import with_known_columns
from infobench.tables.grid import Grid, from_records
from infobench.tables.layout import Layout, layout_from
from infobench.tables.records import Record, is_remark, take_head, trimmed
from infobench.tables.references import without_named
from infobench.tables.table import Options, Table, quoted

_CUT_OFF = re.compile(r"unique|0\.[0-9]+").fullmatch


def read_shared(grid: Grid, at: int, options: Options) -> Table:
    """A shared or relabund file: the cut-off, the sample, the number of OTUs, and their counts."""
    return _shared(grid, at + 1, grid.head[at], options)


def bare_signature(grid: Grid) -> int | None:
    """Early shared files have no header, but each row has a cut-off and says how long it is."""
    rows = [record for record in grid.head if record]
    fit = (_CUT_OFF(row[0]) and row[2:3] == [str(len(row) - 3)] and row[4:] for row in rows)
    return 0 if len(rows) > 1 and all(fit) and rows[0][0] == rows[1][0] else None


def read_bare(grid: Grid, at: int, options: Options) -> Table:
    width = len(next(filter(None, grid.head)))
    return _shared(grid, at, _numbered(["label", "Group", "numOtus"], width), options)


def _shared(grid: Grid, start: int, names: Record, options: Options) -> Table:
    with suppress(ValueError):  # other cut-offs have other widths, and a real fault comes up again
        layout = _layout(grid.head[start:], names, options)
        table = grid.read(replace(layout, start=start, labels=[*layout.labels, 0]))
        cut_offs = table.rows.get_level_values(1).unique().tolist()
        if len(cut_offs) == 1 and options.level in (None, cut_offs[0]):
            table = replace(table, rows=table.rows.get_level_values(0))
            return _finished(table, layout, cut_offs[0], options)

    rows: dict[str, list[Record]] = {}
    headers: dict[str, Record] = {}
    for record in map(trimmed, grid.records(start)):
        if record[:2] == names[:2]:
            names = record
        elif not is_remark(record):
            rows.setdefault(record[0], []).append(record)
            headers.setdefault(record[0], names)
    only = next(iter(rows)) if len(rows) == 1 else None
    cut_off = levels.chosen_level(list(rows), only, options, "cut-off")
    chosen, names = rows[cut_off], headers[cut_off]
    if len(rows) > 1:  # one header may serve them all, and its names are only numbers
        names = _numbered(names, len(chosen[0]))
    layout = _layout(take_head(chosen), names, options)
    return _finished(from_records(chosen, layout, options.decimal), layout, cut_off, options)


def _numbered(names: Record, width: int) -> Record:
    return names[:width] + [f"Otu{j - 2}" for j in range(len(names), width)]


def _layout(rows: list[Record], names: Record, options: Options) -> Layout:
    return with_known_columns(layout_from(rows, 0, names, len(names), []), options, 1, [0, 2])


def _finished(table: Table, layout: Layout, cut_off: str, options: Options) -> Table:
    return without_named(table, options, layout.settled).noting(f"cut-off {quoted(cut_off)}")


def read_summary(grid: Grid, at: int, options: Options) -> Table:
    """A tax.summary: each taxon's level, its place in the tree, its name, two sums, and counts."""
    names = grid.head[at]
    layout = layout_from(grid.head, at + 1, names, len(names), [])
    layout = with_known_columns(layout, options, 2, [0, 1, 3, 4])
    table = grid.read(replace(layout, labels=[*layout.labels, 0])).transposed()
    taxa, depths = (table.columns.get_level_values(level) for level in (0, 1))
    deepest = max(depths, key=lambda depth: (len(depth), depth))
    table = replace(table, columns=pd.Index(taxa))
    table = levels.at_level(table, depths.tolist(), deepest, options, "taxlevel")
    return without_named(table, options, layout.settled)


def refuse_compressed(grid: Grid, at: int, options: Options) -> Table:
    raise ValueError(
        "it is a compressed count table; write it in full with count.seqs(count=FILE, compress=f)"
    )
