"""Long form, with a line for each sample and feature, as a table."""

from dataclasses import replace

import pandas as pd
lazy from scipy.sparse import csr_array

from infobench.tables.table import Table, counted


def widened(table: Table) -> Table:
    """From one column of counts under two levels of labels. Both keep the file's order."""
    levels = [table.rows.get_level_values(level) for level in (0, 1)]
    (rows, samples), (columns, features) = map(pd.factorize, levels)
    values = csr_array((table.values[:, 0], (rows, columns)), (len(samples), len(features)))
    repeats = len(rows) - values.nnz
    values.eliminate_zeros()
    notes = ["long form"] + [f"added up {counted(repeats, 'repeated line')}"] * (repeats > 0)
    wide = replace(table, values=values, rows=samples.rename(levels[0].name), columns=features)
    return replace(wide, packed=True, omits_absent=True).noting(*notes)
