"""How options refer to columns and rows."""

import shlex
from collections.abc import Iterable, Sequence
from unicodedata import normalize

from infobench.tables.table import Options, Reference, Table, bare, is_numbered, listed, quoted


def find_column(reference: Reference, names: Sequence[str] | None, width: int) -> int | None:
    """The position of the column that is meant, or None if there is none."""
    text = str(reference)
    number = text.removeprefix("position:")
    meant = {j for j, name in enumerate(names or ()) if normalize("NFC", name) == bare(text)}
    if number.isdecimal() and int(number) < width:
        meant.add(int(number))
    if len(meant) < 2:
        return min(meant, default=None)
    choices = " or ".join(f"position:{j}" for j in sorted(meant))
    cause = (
        "is both a column's name and another's position" if text.isdecimal() else "names several"
    )
    raise ValueError(f"the column {quoted(text)} {cause}; write {choices}, counting from 0")


def refer_to(position: int, names: Sequence[str] | None) -> str:
    """A column as it should be typed after an option."""
    names = list(names or ())
    name = names[position] if names else ""
    if name and name.isprintable() and not name.isdecimal() and names.count(name) == 1:
        return shlex.quote(name)
    return f"position:{position}" if str(position) in names else str(position)


def refer_to_row(label: str) -> str:
    return shlex.quote(f"name:{label}" if label.isdecimal() else label)


def without_named(table: Table, options: Options, settled: Iterable[Reference] = ()) -> Table:
    """Apply `drop` to the labels of either axis, but for references that are `settled` already."""
    done = set(settled)
    dropped, kept = (
        [bare(r) for r in given if r not in done] for given in (options.drop, options.keep)
    )
    missing = {*dropped, *kept}
    for axis in (0, 1):
        labels = table.labels(axis)
        if missing and not is_numbered(labels):
            missing -= set(labels[labels.isin(missing)])
    if missing and not options.lenient:
        raise ValueError(f"it has no column or row {listed(sorted(missing))}")
    for axis in (0, 1) if dropped else ():
        labels = table.labels(axis)
        if not is_numbered(labels) and (found := labels.isin(dropped)).any():
            table = table.only(~found, axis).noting(f"left out {listed(labels[found].unique())}")
    return table
