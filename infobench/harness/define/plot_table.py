"""What one figure shows: a `[[plot]]` table of a sweep file, or the options of `plot`."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from infobench.harness.errors import SweepError, check_keys, unknown
from infobench.harness.labels import check_parameters, filters, matching

FORMATS = ("png", "svg", "pdf")
BANDS = ("ci", "deciles", "range")
COLUMN_INCHES = 3.3  # fits a column of the common two-column styles


@dataclass(frozen=True)
class Plot:
    x: str
    y: str
    by: list[str] = field(default_factory=list)
    facet: list[str] = field(default_factory=list)
    where: dict[str, list[Any]] = field(default_factory=dict)
    band: str = "ci"
    logx: bool = False
    logy: bool = False
    xlabel: str = ""
    ylabel: str = ""
    width: float = COLUMN_INCHES
    out: str = ""

    @property
    def file_name(self) -> str:
        return Path(self.out).name or f"{file_stem(f'{self.y}-{self.x}')}.pdf"

    def check(self, values: Mapping[str, Iterable[Any] | None]) -> None:
        """Against each parameter's values. They are None where they are not known yet."""
        check_parameters([self.x, *self.by, *self.facet], values)
        check_parameters(self.where, values)
        for name, wanted in self.where.items():
            if (known := values[name]) is not None:
                matching(name, wanted, known)


def read_plot(table: Mapping[str, Any]) -> Plot:
    check_keys(table, [field.name for field in fields(Plot)], "key in [[plot]]")
    given = {key: value for key, value in table.items() if value is not None}
    for key in ("x", "y"):
        if key not in given:
            raise SweepError(
                f"a plot needs 'x', a parameter, and 'y', a measure; {key!r} is missing"
            )
    given |= {key: names_in(given.get(key, ()), key) for key in ("by", "facet")}
    given["where"] = filters(given.get("where", ()))
    if isinstance(given.get("out"), os.PathLike):
        given["out"] = os.fspath(given["out"])
    plot = Plot(**given)
    for keys, kind, wanted in (
        (("x", "y", "xlabel", "ylabel", "out"), str, "text"),
        (("logx", "logy"), bool, "true or false"),
    ):
        for key in keys:
            if not isinstance(getattr(plot, key), kind):
                raise SweepError(f"{key!r} of a plot must be {wanted}; got {given[key]!r}")
    if plot.band not in BANDS:
        raise SweepError(unknown("band", plot.band, BANDS))
    if not (isinstance(plot.width, int | float) and 2 <= plot.width <= 30):
        raise SweepError(f"'width' of a plot is in inches, from 2 to 30; got {plot.width!r}")
    format_of(plot.file_name, FORMATS)
    return plot


def names_in(given: Any, key: str) -> list[str]:
    names = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(name, str) for name in names):
        raise SweepError(f"{key!r} must be a parameter's name, or a list of them; got {given!r}")
    return names


def format_of(path: str | os.PathLike[str], formats: Iterable[str]) -> str:
    kind = Path(path).suffix[1:].lower()
    if kind not in formats:
        raise SweepError(unknown(f"suffix of {os.fspath(path)}:", kind, formats))
    return kind


def file_stem(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text)[:60] or "_"
