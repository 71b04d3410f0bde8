"""Where a table's features lie: a row of coordinates for each, perhaps after its label."""

import csv
import gzip
from pathlib import Path

import numpy as np
import pandas as pd

from infobench.rows.inputs import as_rows_or_vector
from infobench.tables import numerals
from infobench.tables.grid import as_labels
from infobench.tables.metadata import text_rows
from infobench.tables.table import Table, counted, is_numbered, listed, quoted


def read_positions(path: Path, table: Table) -> np.ndarray:
    """A row for each of the table's features, found by label if both have labels.

    Every number counts. What `read_table` leaves out of samples, such as totals, is a coordinate.
    """
    features = pd.Index(map(str, table.columns))
    try:
        if path.suffix.lower() == ".npy":
            labels, points = None, as_rows_or_vector(np.load(path), "its array")[0]
        else:
            labels, points = _parsed(text_rows(path), features)
        if labels is not None and (features.isin(labels).all() or not is_numbered(table.columns)):
            return points[_places(labels, features)]
        if table.omits_absent:
            raise ValueError("it needs labels, since the samples' file omits absent features")
        points = points.T if len(points) == 1 and labels is None else points
        if len(points) != len(features):
            raise ValueError(
                f"it has {counted(len(points), 'position')}, but the samples have "
                f"{counted(len(features), 'feature')}"
            )
    except (ValueError, csv.Error, gzip.BadGzipFile, EOFError) as error:
        raise ValueError(f"{path}: {error}") from error
    return points


def _parsed(rows: list[list[str]], features: pd.Index) -> tuple[pd.Index | None, np.ndarray]:
    rows = [row for row in rows if any(row)]
    first = rows[0] if rows else [""]
    is_short = len(rows) > 1 and len(first) == len(rows[1]) - 1  # as R writes a header
    has_header = not first[0] or not any(map(numerals.is_number, first[1:] or first))
    body = rows[has_header:]
    if not body:
        raise ValueError("it has no row of numbers")
    for row in body:
        if len(row) != len(body[0]):
            raise ValueError(f"its rows differ in length: {listed(body[0])}, and {listed(row)}")
    names = as_labels([row[0] for row in body])
    has_labels = len(body[0]) > 1 and (
        not first[0] or (has_header and is_short) or not all(map(numerals.is_number, names))
    )
    if len(body[0]) > 1 and len(body) > 1 and not has_labels:
        _refuse_numbering(names, features)
    texts = [cell for row in body for cell in row[has_labels:]]
    cells = numerals.as_cells(texts)
    numbers = numerals.parse(cells, numerals.decimal_mark(cells) or ".")
    for place in np.flatnonzero(~np.isfinite(numbers))[:1]:
        raise ValueError(f"{quoted(texts[place])} is not a finite number")
    return names if has_labels else None, numbers.reshape(len(body), -1)


def _refuse_numbering(names: pd.Index, features: pd.Index) -> None:
    counts = [str(k) for k in range(len(names) + 1)]
    if names.is_unique and (features.isin(names).all() or list(names) in (counts[:-1], counts[1:])):
        raise ValueError(
            f"its first column ({listed(names[:3])}) may name the features or be a coordinate; "
            "give it an empty cell in a header if it names them, and else put another first"
        )


def _places(labels: pd.Index, features: pd.Index) -> np.ndarray:
    if not labels.is_unique:
        raise ValueError(f"it repeats {listed(labels[labels.duplicated()].unique())}")
    if not features.isin(labels).all():
        raise ValueError(f"it has no position for {listed(features[~features.isin(labels)])}")
    return labels.get_indexer(features)
