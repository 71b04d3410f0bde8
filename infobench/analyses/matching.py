"""Two files' features, brought into one order."""

from dataclasses import replace

import numpy as np
import pandas as pd
lazy from scipy.sparse import csr_array, hstack

from infobench.rows.containers import aligned
from infobench.rows.inputs import is_sparse
from infobench.tables.table import Table, counted, is_numbered


def completed(table: Table, other: Table) -> Table:
    """With zeros for the other's features, if the table lists only those that it has.

    Files with no feature in common are left to be refused.
    """
    absent = other.columns.difference(table.columns, sort=False)
    if not table.omits_absent or len(absent) in (0, other.columns.nunique()):
        return table
    shape = len(table.rows), len(absent)
    if is_sparse(table.values):
        values = hstack([table.values, csr_array(shape)], format="csr")
    else:
        values = np.hstack([table.values, np.zeros(shape)])
    table = replace(table, values=values, columns=table.columns.append(absent))
    return table.noting(f"0 for {counted(len(absent), 'feature')} that only the other file has")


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
