"""A file's rows made fit for a divergence, with errors that give the file's own labels."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from infobench.divergences.record import Divergence
from infobench.kernels.memory import allocate
from infobench.kernels.random import generator
from infobench.rows.containers import aligned
from infobench.rows.distinct import distinct_rows
from infobench.rows.domain import NON_NEGATIVE, Domain
from infobench.rows.inputs import as_rows, is_sparse
from infobench.rows.normalization import normalize
from infobench.tables.reading import load_table
from infobench.tables.table import Options, Table, counted, is_numbered

_ROUNDING = 0.05  # how far rounded shares may sum from the whole


def read_samples(path: Path, options: Options, divergence: Divergence, pseudocount: float) -> Table:
    """The file's rows in float64 and in the divergence's domain. The notes say what was done."""
    if not 0 <= pseudocount < math.inf:
        raise ValueError(f"--pseudocount must be finite and at least 0; got {pseudocount}")
    table = load_table(path, options)
    table = replace(table, values=as_rows(table.values.astype(np.float64, copy=False), "rows"))
    try:
        return _prepared(table, divergence, pseudocount)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def describe(path: Path, table: Table) -> str:
    """One line on what was read and done."""
    n, d = table.values.shape
    shape = f"{counted(n, 'sample')} × {counted(d, 'feature')}"
    return "; ".join([f"Read {shape} from {path.name}", *table.notes]) + "."


def matched(queries: Table, table: Table) -> Table:
    """The queries with their features in the table's order. Names are never paired by position."""
    if not (is_numbered(queries.columns) or is_numbered(table.columns)):
        places = pd.Series(range(len(queries.columns)), queries.columns)
        try:
            places = aligned(pd.Series(0, table.columns), places, ("FILE", "--queries"), axes=(-1,))
        except ValueError as error:
            raise ValueError(str(error).rpartition("; ")[0]) from error  # its advice is for Python
        return replace(queries, values=queries.values[:, places], columns=table.columns)
    if len(queries.columns) != len(table.columns):
        raise ValueError(
            f"FILE has {counted(len(table.columns), 'feature')}, but --queries has "
            f"{len(queries.columns):,}"
        )
    return queries


def subset(table: Table, most: int, seed: int) -> np.ndarray:
    """The numbers of all rows, or of `most` random ones."""
    n = len(table.rows)
    return np.sort(generator(seed, "subset").choice(n, min(n, most), replace=False))


def distinct(values: Any) -> Any:
    """The rows without their repeats, whose images may differ by rounding."""
    return values[distinct_rows(as_rows(values, "the table"))]


def _prepared(table: Table, divergence: Divergence, pseudocount: float) -> Table:
    domain, notes = divergence.domain, list(table.notes)
    if repeats := int(table.rows.duplicated().sum()):
        notes.append(f"{counted(repeats, 'label')} repeated")
    if pseudocount:
        notes.append(f"added {pseudocount:g} to every cell")
    if domain.is_simplex or (pseudocount and domain.low >= 0):
        _check_cells(table, NON_NEGATIVE, divergence.name)
    if not domain.is_simplex:
        table = replace(table, values=_raised(table.values, pseudocount), notes=notes)
        _check_cells(table, domain, divergence.name)
        return table if pseudocount else replace(table, notes=[*notes, "values as they are"])

    if len(table.columns) < 2:
        raise ValueError(
            "each sample has one number, and a distribution needs two or more; "
            "if the samples are in columns, pass --transpose"
        )
    with np.errstate(over="ignore"):
        sums = table.values.sum(axis=1)
    empty = np.flatnonzero(sums == 0)
    if len(empty):
        others = f" (as are {len(empty) - 1:,} more)" if len(empty) > 1 else ""
        problem = f"{table.sample(empty[0])} is all zero{others}"
        if not pseudocount:
            raise ValueError(f"{problem}; remove it, or smooth with --pseudocount")
        notes.append(f"{problem}, so now uniform")
    notes.append(f"scaled each sample's {_kind(table.values, sums)} to sum to 1")
    return replace(table, values=normalize(table.values, pseudocount), notes=notes)


def _kind(values: Any, sums: np.ndarray) -> str:
    for whole, name in ((1, "shares"), (100, "percentages")):
        if np.abs(sums / whole - 1).max() <= _ROUNDING:
            return name
    entries = values.data if is_sparse(values) else values
    return "counts" if (np.floor(entries) == entries).all() else "values"


def _raised(values: Any, pseudocount: float) -> Any:
    if not pseudocount:
        return values
    if not is_sparse(values):
        return values + pseudocount
    dense = allocate(values.shape, np.float64, "a pseudocount makes every entry non-zero")
    return np.add(values.toarray(out=dense), pseudocount, out=dense)


def _check_cells(table: Table, domain: Domain, name: str) -> None:
    place = table.first_where(lambda entries: ~domain.contains(entries))
    if place is not None:
        value = table.values[place]
        shown = f"negative ({value:g})" if value < 0 else f"{value:g}"
        advice = "; smooth with --pseudocount" if value == 0 else ""
        raise ValueError(
            f"{table.cell(*place)} is {shown}, but for {name} entries must be "
            f"{domain.requirement}{advice}"
        )
