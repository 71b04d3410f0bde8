"""`read_table`."""

import csv
import gzip
import os
import zlib
from pathlib import Path
from typing import Any

import pandas as pd

from infobench.rows.inputs import is_sparse
from infobench.tables import binary
from infobench.tables.grid import without_totals
from infobench.tables.table import Options, Table
from infobench.tables.text import read_text

_READERS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], binary.read_workbook),
    **dict.fromkeys([".parquet", ".pq"], binary.read_parquet),
    ".npy": binary.read_npy,
    ".npz": binary.read_npz,
    **dict.fromkeys([".mtx", ".mm"], binary.read_matrix_market),
}


def read_table(
    path: str | os.PathLike[str],
    *,
    transpose: bool | None = None,
    header: bool | None = None,
    labels: bool | None = None,
    decimal: str | None = None,
    skip: int = 0,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Any:
    """Read a table of numbers with its labels, one sample a row. Nothing is normalised.

    The layout is worked out from the file. Where the file leaves a doubt, the error names the
    keyword that settles it.

    Parameters
    ----------
    path : str or path
        `.xlsx`, `.parquet`, `.npy`, sparse `.npz`, `.mtx`, or else delimited text. A further
        `.gz` means gzipped.
    transpose : bool, optional
        Whether the file has its samples in columns. By default only BIOM-style tables do.
    header, labels : bool, optional
        Whether the first row names the columns, and the first column the rows.
    decimal : {".", ","}, optional
    skip : int
        Lines to pass over first. Ordinary titles need none.
    encoding : str, optional
    sheet : str, optional
        A workbook's sheet; by default the first that is not empty.

    Returns
    -------
    pandas.DataFrame, or scipy.sparse.csr_array for the sparse formats, which have no labels
        Labels are text, and an axis without any is numbered from 0. The frame's
        `attrs["notes"]` lists what was left out, such as titles, taxonomy or totals.

    Raises
    ------
    ValueError
        For a cell that is empty or not a finite number, named by its labels.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import infobench as ib
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "shares.csv")
    ...     _ = path.write_text("Shares\\n\\nsite;oak;ash\\n007;0,25;0,75\\nNA;0,5;0,5\\n")
    ...     table = ib.read_table(path)
    >>> table.index.tolist(), table.loc["007"].tolist()
    (['007', 'NA'], [0.25, 0.75])
    """
    table = load_table(
        Path(path), Options(transpose, header, labels, decimal, skip, encoding, sheet)
    )
    if is_sparse(table.values):
        return table.values
    frame = pd.DataFrame(table.values, table.rows, table.columns, copy=False)
    frame.attrs["notes"] = table.notes
    return frame


def load_table(path: Path, options: Options) -> Table:
    """The one place where users' files are read."""
    name = path.name.lower()
    reader = _READERS.get(Path(name.removesuffix(".gz")).suffix, read_text)
    opener: Any = gzip.open if name.endswith(".gz") else open
    try:
        with opener(path, "rb") as file:
            table = without_totals(reader(file, options))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path}: it is not a whole gzip file: {error}") from error
    except csv.Error as error:
        raise ValueError(f"{path}: it is not a table, or a quote is left open: {error}") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    transpose = table.is_biom if options.transpose is None else options.transpose
    return table.transposed() if transpose else table
