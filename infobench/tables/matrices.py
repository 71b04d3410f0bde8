"""Matrices as such: NumPy's and SciPy's files, Matrix Market, Cell Ranger's and BIOM's JSON."""

import gzip
import json
import re
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
lazy from scipy.io import mmread
lazy from scipy.sparse import csr_array, load_npz

from infobench.tables import doubts, grid, levels
from infobench.tables.binary import frame_grid, opened
from infobench.tables.formats import named, read_grid
from infobench.tables.plain import at_one_level
from infobench.tables.references import find_column, without_named
from infobench.tables.table import Options, Table, is_numbered, listed

_MATRIX = re.compile(r"(.*)matrix\.mtx(\.gz)?", re.I).fullmatch
_CELL_RANGER_MARK = b"\n%metadata_json"


def read_npy(file: IO[bytes], options: Options) -> Table:
    return _plain(opened("a NumPy array of numbers", np.lib.format.read_array, file), options)


def read_npz(file: IO[bytes], options: Options) -> Table:
    return _plain(opened("a matrix from scipy.sparse.save_npz", load_npz, file), options)


def read_matrix_market(file: IO[bytes], options: Options) -> Table:
    is_marked = _CELL_RANGER_MARK in file.read(1 << 12)
    file.seek(0)
    matrix = opened("Matrix Market", lambda file: mmread(file, spmatrix=False), file)
    path = Path(file.name)
    features, barcodes = (_lines(label_file) for label_file in label_files(path))
    counts = [len(lines) for lines in (features, barcodes)]
    fits = [count in (0, side) for count, side in zip(counts, matrix.shape, strict=True)]
    if any(counts) and not all(fits):
        if _MATRIX(path.name):
            raise ValueError(
                f"it has {matrix.shape[0]:,} rows and {matrix.shape[1]:,} columns, but the files "
                f"beside it list {counts[0]:,} features and {counts[1]:,} barcodes"
            )
        features = barcodes = []
    if not (is_marked or (features and barcodes)):
        return _plain(matrix, options)
    table = _of_matrix(matrix)
    if features:
        table = replace(table, rows=grid.as_labels([line[0] for line in features]))
    if barcodes:
        table = replace(table, columns=grid.as_labels([line[0] for line in barcodes]))
    kinds = [line[2] for line in features if len(line) > 2]
    table = (
        table
        if features and barcodes
        else table.noting("features.tsv or barcodes.tsv is not beside it")
    )
    table, settled = _without_columns(table, options)
    table = table.transposed()
    if kinds and len(kinds) == len(features):
        usual = "Gene Expression" if "Gene Expression" in kinds else kinds[0]
        table = levels.at_level(table, kinds, usual, options, "feature type")
    else:
        levels.refuse_level(options)
    return named(without_named(table, options, settled), "Cell Ranger", options)


def matrix_in(folder: Path) -> Path:
    """The matrix of Cell Ranger's folder."""
    found = sorted(path for path in folder.iterdir() if _MATRIX(path.name))
    if len(found) == 1:
        return found[0]
    deeper = [*folder.glob("*/*matrix.mtx*"), *folder.glob("*/*/*matrix.mtx*")]
    choices = sorted(map(str, found or deeper))
    advice = f"; name one of {listed(choices)}" if choices else ""
    raise ValueError(f"it is a folder, and not Cell Ranger's, which holds one matrix.mtx{advice}")


def label_files(matrix: Path) -> list[Path | None]:
    """The files of features and of barcodes, which may share a prefix with the matrix."""
    prefix = found[1] if (found := _MATRIX(matrix.name)) else ""

    def find(*stems: str) -> Path | None:
        names = (f"{prefix}{stem}.tsv{end}" for stem in stems for end in (".gz", ""))
        return next(filter(Path.is_file, map(matrix.with_name, names)), None)

    return [find("features", "genes"), find("barcodes")]


def read_biom_json(text: bytes, options: Options) -> Table:
    document = opened("JSON", json.loads, text)
    if not (isinstance(document, dict) and {"rows", "columns", "data"} <= document.keys()):
        raise ValueError("it is JSON, but not BIOM, which has 'rows', 'columns' and 'data'")
    table, settled = _without_columns(opened("BIOM", _of_biom, document), options)
    table = at_one_level(table.transposed(), options)
    return named(without_named(table, options, settled), "BIOM", options)


def _of_biom(document: dict[str, Any]) -> Table:
    rows, columns = (
        grid.as_labels([str(entry["id"]) for entry in document[axis]])
        for axis in ("rows", "columns")
    )
    shape, data = (len(rows), len(columns)), np.array(document["data"], np.float64)
    if document.get("matrix_type", "sparse") == "sparse":
        *places, entries = data.reshape(len(data), 3).T
        data = csr_array((entries, np.array(places, np.intp)), shape)
    if data.shape != shape:
        raise ValueError(f"its data have the shape {data.shape}, and its labels {shape}")
    return replace(_of_matrix(data), rows=rows, columns=columns, packed=True)


def _lines(path: Path | None) -> list[list[str]]:
    if path is None:
        return []
    opener: Any = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as file:
        return [line.rstrip().split("\t") for line in file if line.strip()]


def _plain(matrix: Any, options: Options) -> Table:
    table = _of_matrix(matrix)
    if isinstance(matrix, np.ndarray) and (options.long or options.label_column is not None):
        return read_grid(frame_grid(pd.DataFrame(matrix), ()), options)
    table, settled = _without_columns(table, options)
    table = without_named(table, options, settled)
    levels.refuse_level(options)
    if options.transpose is None:
        doubts.doubt_orientation(table, [])
    return table.transposed() if options.transpose else table


def _without_columns(table: Table, options: Options) -> tuple[Table, list[Any]]:
    """The table without the columns that are dropped, and the references that named columns."""
    if options.long or options.label_column is not None:
        raise ValueError(
            "it is a matrix of numbers alone, with no column for --long or --label-column"
        )
    names = None if is_numbered(table.columns) else table.columns.tolist()
    width = len(table.columns)
    found = {
        r: j
        for r in (*options.drop, *options.keep)
        if (j := find_column(r, names, width)) is not None
    }
    if dropped := sorted({found[r] for r in options.drop if r in found}):
        titles = listed(names[j] for j in dropped) if names else ", ".join(map(str, dropped))
        table = table.only(~np.isin(np.arange(width), dropped), axis=1)
        table = table.noting(f"left out the column {titles}")
    return table, list(found)


def _of_matrix(matrix: Any) -> Table:
    if matrix.ndim != 2 or 0 in matrix.shape or matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"it must hold a matrix of real numbers, but has {matrix.dtype} of shape {matrix.shape}"
        )
    matrix = matrix.astype(np.float32 if matrix.dtype == np.float32 else np.float64, copy=False)
    if not isinstance(matrix, np.ndarray):
        if hasattr(matrix, "check_format"):  # indices out of range would crash the conversion
            matrix.check_format(full_check=True)
        matrix = csr_array(matrix)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return grid.checked(Table.unlabelled(matrix), lambda *place: str(matrix[place]))
