"""`read_table`."""

import csv
import gzip
import os
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from infobench.kernels.memory import allocate
from infobench.rows.inputs import is_sparse
from infobench.tables import binary, matrices
from infobench.tables.foreign import refuse_foreign
from infobench.tables.formats import read_grid
from infobench.tables.table import Options, Table
from infobench.tables.text import text_grid

_READERS = {
    **dict.fromkeys(binary.WORKBOOKS, binary.read_workbook),
    **dict.fromkeys([".parquet", ".pq"], binary.read_parquet),
    ".npy": matrices.read_npy,
    ".npz": matrices.read_npz,
    **dict.fromkeys([".mtx", ".mm"], matrices.read_matrix_market),
}
_IS_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"').match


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
    label_column: str | int | None = None,
    drop: str | int | Sequence[str | int] = (),
    keep: str | int | Sequence[str | int] = (),
    long: bool | None = None,
    level: str | None = None,
) -> Any:
    """Read a table of numbers with its labels, one sample a row. Nothing is normalised.

    The tables of mothur, MetaPhlAn, Kraken, Bracken, HUMAnN, featureCounts, MALLET, Cell Ranger,
    BIOM and R are known by their signatures. Any other is read if one reading is plausible, and
    otherwise the error names the keyword that settles it.

    Parameters
    ----------
    path : str or path
        `.xlsx`, `.parquet`, `.npy`, sparse `.npz`, `.mtx`, Cell Ranger's folder, or else
        text. A further `.gz` means gzipped.
    transpose : bool, optional
        Whether the file has its samples in columns. A known format says so itself.
    header, labels : bool, optional
        Whether the first row names the columns, and the first column the rows.
    decimal : {".", ","}, optional
    skip : int
        Lines to pass over first. Ordinary titles need none.
    encoding : str, optional
    sheet : str, optional
        A workbook's sheet; by default the first that is shown and not empty.
    label_column : str or int, optional
        The column of labels: a name, or a position from 0 among the file's own columns.
    drop, keep : str or int, or a list of them
        Columns to leave out, or to take as numbers although they would be left out or doubted.
        A name may also be a row's label.
    long : bool, optional
        Whether each line is a sample, a feature and a count.
    level : str, optional
        The rank, cut-off or feature type to take, where a file has several.

    Returns
    -------
    pandas.DataFrame, or scipy.sparse.csr_array for `.npz`, sparse `.mtx` and Cell Ranger
        Either has an `index` and `columns`, whose labels are text or else numbers from 0, and
        `attrs["notes"]`, which lists what was chosen or left out.

    Raises
    ------
    ValueError
        For a cell that is empty or not a finite number, named by its labels, and for a file
        with two readings.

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
    choices: Any = label_column, drop, keep, long, level
    table = load_table(
        Path(path), Options(transpose, header, labels, decimal, skip, encoding, sheet, *choices)
    )
    values = table.values
    if is_sparse(values) and not table.packed:
        values.index, values.columns, values.attrs = table.rows, table.columns, {}
        found = values
    else:
        if is_sparse(values):
            advice = "the commands read this file without filling in its zeros"
            values = values.toarray(out=allocate(values.shape, np.float64, advice))
        found = pd.DataFrame(values, table.rows, table.columns, copy=False)
    found.attrs["notes"] = table.notes
    return found


def load_table(path: Path, options: Options) -> Table:
    """The one place where users' files are read."""
    try:
        source = matrices.matrix_in(path) if path.is_dir() else path
        name = source.name.lower()
        reader = _READERS.get(Path(name.removesuffix(".gz")).suffix)
        opener: Any = gzip.open if name.endswith(".gz") else open
        with opener(source, "rb") as file:
            table = reader(file, options) if reader else _read_by_content(file, path, options)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path}: it is not a whole gzip file: {error}") from error
    except csv.Error as error:
        raise ValueError(f"{path}: it is not a table, or a quote is left open: {error}") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    return table.noting("samples in columns") if table.was_transposed else table


def files_behind(path: Path) -> list[Path | None]:
    """All that reading `path` may open."""
    matrix = path
    if path.is_dir():
        matrix = next(path.glob("*matrix.mtx*"), path)
    return [path, matrix, *(matrices.label_files(matrix) if ".mtx" in matrix.name else [])]


def _read_by_content(file: IO[bytes], path: Path, options: Options) -> Table:
    content = file.read()
    refuse_foreign(path, content)
    if _IS_JSON(content):
        return matrices.read_biom_json(content, options)
    return read_grid(text_grid(content, options), options)
