"""A column of facts about samples, from a table of text or numbers."""

import csv
import gzip
import io
from pathlib import Path

import pandas as pd

from infobench.tables.binary import WORKBOOKS, opened
from infobench.tables.grid import as_labels
from infobench.tables.records import clean
from infobench.tables.references import find_column
from infobench.tables.table import listed, quoted
from infobench.tables.text import as_utf8

_MOST_TITLES = 20


def read_facts(path: Path, column: str, samples: pd.Index) -> pd.Series:
    """Each sample's text in that column, or "". Its row is found by label, never by position."""
    try:
        return _facts(text_rows(path), column, samples.astype(str))
    except (ValueError, csv.Error, gzip.BadGzipFile, EOFError) as error:
        raise ValueError(f"{path}: {error}") from error


def _facts(rows: list[list[str]], column: str, samples: pd.Index) -> pd.Series:
    rows = [row for row in rows if sum(map(bool, row)) > 1]
    if len(rows) < 2:
        raise ValueError("it needs a header, a column of the samples' labels, and one to colour by")
    header = next((i for i, row in enumerate(rows[:_MOST_TITLES]) if column in row), 0)
    names, *body = rows[0 if column.isdecimal() else header :]
    names = [""] * (len(body) > 0 and all(len(row) == len(names) + 1 for row in body)) + names
    wanted = find_column(column, names, len(names))
    if wanted is None:
        raise ValueError(f"it has no column {quoted(column)}, but {listed(names)}")
    cells = [as_labels([row[j] if j < len(row) else "" for row in body]) for j in range(len(names))]
    labels = max(cells, key=lambda texts: samples.isin(texts).sum())
    if not samples.isin(labels).any():
        raise ValueError(f"no column holds the samples' labels, such as {listed(samples[:3])}")
    pairs = pd.MultiIndex.from_arrays([labels, cells[wanted]])[labels.isin(samples)].unique()
    facts = pd.Series(pairs.get_level_values(1), pairs.get_level_values(0), name=names[wanted])
    for label in facts.index[facts.index.duplicated()][:1]:
        raise ValueError(
            f"it gives the sample {quoted(label)} several values: {listed(facts[label])}"
        )
    return facts.reindex(samples, fill_value="")


def text_rows(path: Path) -> list[list[str]]:
    content, suffix = path.read_bytes(), Path(path.name.lower().removesuffix(".gz")).suffix
    content = gzip.decompress(content) if path.suffix.lower() == ".gz" else content
    if suffix in WORKBOOKS:
        settings = {"engine": "calamine", "header": None, "dtype": str, "na_filter": False}
        rows = opened(
            "a workbook", lambda f: pd.read_excel(f, **settings), io.BytesIO(content)
        ).values
    elif suffix in (".parquet", ".pq"):
        frame = opened("Parquet", pd.read_parquet, io.BytesIO(content)).reset_index()
        rows = [frame.columns, *frame.astype(str).fillna("").values]
    else:
        text = as_utf8(content, None)[0].decode()
        lines = text.splitlines()[:_MOST_TITLES]
        separator = max("\t;, ", key=lambda mark: sum(mark in line for line in lines))
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return [[clean(str(cell)) for cell in row] for row in rows]
