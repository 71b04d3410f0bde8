"""A sweep's trials as a table, and tables as CSV files."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

from infobench.harness.trial import FAILED, OK
from infobench.tables.drafts import replacing
from infobench.tables.writing import write_rows

# A cell's position, the trial's number, its status, its message and its values.
Row = tuple[int, int, str, str, dict[str, Any]]

_CHUNK_ROWS = 5000
_NUMBERS = ("integer", "integer-na", "mixed-integer-float")


@dataclass(frozen=True)
class Table:
    """`frame` has a row for each trial; `cell[i]` is the row of `cells` that trial i belongs to."""

    frame: pd.DataFrame
    cell: np.ndarray
    cells: pd.DataFrame
    measures: list[str]  # the numeric ones
    returned: list[str]  # those, and any parameters that the trials return too
    planned: np.ndarray  # each cell's number of trials

    @property
    def missing(self) -> int:
        """The trials that are planned and have not run."""
        return int(self.planned.sum()) - len(self.frame)

    @cached_property
    def measured(self) -> pd.DataFrame:
        """The trials that ran to their end, for arithmetic: huge integers are floats."""
        ok = self.frame["status"] == OK
        frame = self.frame if ok.all() else self.frame[ok]
        huge = [name for name in frame if frame[name].dtype == object and _is_numeric(frame[name])]
        return frame.astype(dict.fromkeys(huge, float))

    @cached_property
    def failures(self) -> int:
        return int((self.frame["status"] == FAILED).sum())

    def parameters_of(self, cell: int) -> dict[str, Any]:
        return {name: column[cell] for name, column in self.cells.items() if pd.notna(column[cell])}


def build_table(
    cells: Iterable[dict[str, Any]], rows: Iterable[Row], planned: Sequence[int]
) -> Table:
    """Collect rows in chunks, so that only a few are ever held as Python objects."""
    settings = _stack([_frame(chunk) for chunk in chunks(cells)])
    heads, values = [], []
    for chunk in chunks(rows):
        cell, trial, status, message, measured = zip(*chunk, strict=True)
        # One shared string for each status, not one for each row.
        names = {name: name for name in status}
        head = {"trial": trial, "status": [names[name] for name in status], "message": message}
        heads.append(pd.DataFrame({"cell": cell, **head}))
        values.append(_frame(measured))
    own = _stack(heads).reindex(columns=["cell", "trial", "status", "message"])
    found = _stack(values)
    returned = [name for name in found if _is_numeric(found[name])]
    position = own["cell"].to_numpy(dtype=np.intp)
    parameters = settings.take(position).reset_index(drop=True)
    for name in found.columns.intersection(settings.columns):
        # One grid may set what another leaves for its trials to measure.
        measured_here = found.pop(name)
        if parameters[name].hasnans:
            parameters[name] = parameters[name].combine_first(measured_here)
    frame = pd.concat([parameters, own[["trial", "status"]], found, own["message"]], axis=1)
    measures = [name for name in returned if name in found]
    return Table(frame, position, settings, measures, returned, np.array(planned, dtype=int))


def beside(parameters: pd.DataFrame, figures: pd.DataFrame) -> pd.DataFrame:
    """Joined by their index. A parameter that is named like a figure gives way."""
    return parameters.rename(columns={name: f"{name}_parameter" for name in figures}).join(figures)


def chunks[Item](items: Iterable[Item]) -> Iterator[tuple[Item, ...]]:
    return batched(items, _CHUNK_ROWS, strict=False)


def _frame(rows: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """Integers that a float would round stay Python's own, whatever else their column holds."""
    frame = pd.DataFrame(list(rows))
    for name, column in frame.select_dtypes("number").items():
        if (column.astype(float).abs() >= 2**53).any():
            values = [row.get(name, np.nan) for row in rows]
            if any(type(value) is int and abs(value) > 2**53 for value in values):
                frame[name] = pd.Series(values, dtype=object)
    return frame


def _stack(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    whole = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
    for name in whole:
        if whole[name].dtype == object and infer_dtype(whole[name], skipna=False) == "integer":
            whole[name] = whole[name].infer_objects()
    return whole


def _is_numeric(column: pd.Series) -> bool:
    return is_numeric_dtype(column) or infer_dtype(column) in _NUMBERS


def write_csv(
    frame: pd.DataFrame, path: Path, digits: int | None = None, exact: Collection[str] = ()
) -> None:
    """Write a table. Floats are cut to `digits`, except in the `exact` columns."""
    with replacing(path) as draft, draft.open("wb") as file:
        write_csv_to(file, frame, digits, exact)


def write_csv_to(
    file: IO[bytes], frame: pd.DataFrame, digits: int | None, exact: Collection[str]
) -> None:
    def cut(value: float) -> str | float:
        # The text "-inf" would be guarded like a formula, and be read back as no number.
        return f"{value:.{digits}g}" if math.isfinite(value) else value

    columns = [
        column.map(cut) if digits and column.dtype.kind == "f" and name not in exact else column
        for name, column in frame.items()
    ]
    write_rows(file, list(frame), [column.array for column in columns])
