"""A table with its labels, and the choices that a file may leave open."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from infobench.kernels.arguments import one_of, whole_number
from infobench.rows.inputs import is_smoothed, is_sparse

_LONGEST_QUOTE, _MOST_LISTED = 120, 10

# A column's name or its position from 0. "name:3" and "position:3" say which.
Reference = str | int


@dataclass(frozen=True)
class Options:
    """The keywords of `read_table`. None leaves the choice to the file.

    With `lenient`, a name in `drop` or `keep` may be absent, as when two files share the options.
    """

    transpose: bool | None = None
    header: bool | None = None
    labels: bool | None = None
    decimal: str | None = None
    skip: int = 0
    encoding: str | None = None
    sheet: str | None = None
    label_column: Reference | None = None
    drop: Sequence[Reference] = ()
    keep: Sequence[Reference] = ()
    long: bool | None = None
    level: str | None = None
    lenient: bool = False

    def __post_init__(self) -> None:
        whole_number(self.skip, "skip", least=0)
        for name in ("transpose", "header", "labels", "long"):
            if not isinstance(getattr(self, name), bool | np.bool_ | None):
                raise ValueError(f"{name} must be True, False or None; got {getattr(self, name)!r}")
        if self.decimal is not None:
            one_of(self.decimal, "decimal", (".", ","))
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"unknown encoding {self.encoding!r}") from None
        for name in ("drop", "keep"):
            given = getattr(self, name)
            several = isinstance(given, Iterable) and not isinstance(given, str)
            given = given if several else () if given is None else [given]
            object.__setattr__(self, name, tuple(_text(reference, name) for reference in given))
        if self.label_column is not None:
            object.__setattr__(self, "label_column", _text(self.label_column, "label_column"))
            if self.labels is False:
                raise ValueError("--label-column and --no-labels contradict each other")
        if self.level is not None:
            object.__setattr__(self, "level", str(self.level))

    def keeps(self, label: str) -> bool:
        return label in map(bare, self.keep)


@dataclass(frozen=True)
class Table:
    """An array or a CSR array. An axis without labels has a RangeIndex.

    `notes` say what was left out or worked out on the way. A `packed` table is sparse only to
    save memory, and users expect a frame of it. One that `omits_absent` features lists only
    those that were found, so any other is 0.
    """

    values: Any
    rows: pd.Index
    columns: pd.Index
    notes: list[str] = field(default_factory=list)
    was_transposed: bool = False
    packed: bool = False
    omits_absent: bool = False

    @classmethod
    def unlabelled(cls, values: Any) -> Table:
        return cls(values, *map(pd.RangeIndex, values.shape))

    def transposed(self) -> Table:
        values = self.values.T.tocsr() if is_sparse(self.values) else self.values.T
        turned = not self.was_transposed
        return replace(
            self, values=values, rows=self.columns, columns=self.rows, was_transposed=turned
        )

    def noting(self, *notes: str) -> Table:
        return replace(self, notes=[*self.notes, *notes])

    def labels(self, axis: int) -> pd.Index:
        return self.columns if axis else self.rows

    def only(self, kept: np.ndarray, axis: int) -> Table:
        """The rows or columns that a mask keeps. Unlabelled rows keep their numbers."""
        if kept.all():
            return self
        if not kept.any():
            raise ValueError("nothing is left of it")
        if axis == 0:
            return replace(self, values=self.values[kept], rows=self.rows.astype(str)[kept])
        numbered = is_numbered(self.columns)
        columns = pd.RangeIndex(kept.sum()) if numbered else self.columns[kept]
        return replace(self, values=self.values[:, kept], columns=columns)

    def first_where(self, test: Any) -> tuple[int, int] | None:
        """The first cell for which `test`, a function of an array, is true."""
        if is_smoothed(self.values):
            return self.values.first_where(test)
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


def bare(reference: Reference) -> str:
    """The name that a reference may stand for."""
    return str(reference).removeprefix("name:")


def quoted(text: str) -> str:
    """Users' text for a message: short, and with control characters spelled out."""
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…")


def listed(texts: Iterable[str]) -> str:
    """The first few, quoted."""
    texts = list(texts)
    more = f" and {len(texts) - _MOST_LISTED:,} more" if len(texts) > _MOST_LISTED else ""
    return ", ".join(map(quoted, texts[:_MOST_LISTED])) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def is_numbered(axis: pd.Index) -> bool:
    """Whether the file gave this axis no labels."""
    return isinstance(axis, pd.RangeIndex)


def _name(axis: pd.Index, place: int) -> str:
    if isinstance(axis, pd.MultiIndex):
        return quoted(" / ".join(axis[place]))
    return str(place) if is_numbered(axis) else quoted(axis[place])


def _counting(*axes: pd.Index) -> str:
    return " (counting from 0)" if any(map(is_numbered, axes)) else ""


def _text(reference: object, name: str) -> str:
    if isinstance(reference, str):
        return normalize("NFC", reference)
    if isinstance(reference, Integral) and not isinstance(reference, bool) and int(reference) >= 0:
        return str(reference)
    raise ValueError(f"{name} takes a column's name, or its position from 0; got {reference!r}")
