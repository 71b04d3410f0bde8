"""A table with its labels, and the choices that a file may leave open."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from infobench.kernels.arguments import one_of, whole_number
from infobench.rows.inputs import is_sparse

_LONGEST_QUOTE = 120


@dataclass(frozen=True)
class Options:
    """The keywords of `read_table`. None leaves the choice to the file."""

    transpose: bool | None = None
    header: bool | None = None
    labels: bool | None = None
    decimal: str | None = None
    skip: int = 0
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        whole_number(self.skip, "skip", least=0)
        for name in ("transpose", "header", "labels"):
            if not isinstance(getattr(self, name), bool | np.bool_ | None):
                raise ValueError(f"{name} must be True, False or None; got {getattr(self, name)!r}")
        if self.decimal is not None:
            one_of(self.decimal, "decimal", (".", ","))
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"unknown encoding {self.encoding!r}") from None


@dataclass(frozen=True)
class Table:
    """An array or a CSR array. An axis without labels has a RangeIndex.

    `notes` say what was left out or worked out on the way.
    """

    values: Any
    rows: pd.Index
    columns: pd.Index
    notes: list[str] = field(default_factory=list)
    is_biom: bool = False
    was_transposed: bool = False

    @classmethod
    def unlabelled(cls, values: Any) -> Table:
        return cls(values, *map(pd.RangeIndex, values.shape))

    def transposed(self) -> Table:
        values = self.values.T.tocsr() if is_sparse(self.values) else self.values.T
        notes = [*self.notes, "samples in columns"]
        return Table(values, self.columns, self.rows, notes, self.is_biom, was_transposed=True)

    def first_where(self, test: Any) -> tuple[int, int] | None:
        """The first cell for which `test`, a function of an array, is true."""
        if not is_sparse(self.values):
            found = test(self.values)
            return divmod(int(found.argmax()), found.shape[1]) if found.any() else None
        values = self.values
        for entry in np.flatnonzero(test(values.data))[:1]:
            row = np.searchsorted(values.indptr, entry, side="right") - 1
            return int(row), int(values.indices[entry])
        if test(np.zeros(1))[0]:
            for row in np.flatnonzero(np.diff(values.indptr) < values.shape[1])[:1]:
                return int(row), int(np.argmin(values[[row]].toarray() != 0))
        return None

    def sample(self, row: int) -> str:
        """A row's name, for a message."""
        return f"sample {_name(self.rows, row)}{_counting(self.rows)}"

    def cell(self, row: int, column: int) -> str:
        """A cell's place as the file has it, for a message."""
        places = [_name(self.rows, row), _name(self.columns, column)]
        down, across = places[::-1] if self.was_transposed else places
        return f"row {down}, column {across}{_counting(self.rows, self.columns)}"


def quoted(text: str) -> str:
    """Users' text for a message: short, and with control characters spelled out."""
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def is_numbered(axis: pd.Index) -> bool:
    """Whether the file gave this axis no labels."""
    return isinstance(axis, pd.RangeIndex)


def _name(axis: pd.Index, place: int) -> str:
    return str(place) if is_numbered(axis) else quoted(axis[place])


def _counting(*axes: pd.Index) -> str:
    return " (counting from 0)" if any(map(is_numbered, axes)) else ""
