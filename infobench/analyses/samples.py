"""A file's rows made fit for a divergence, with errors that give the file's own labels."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from infobench.divergences.record import Divergence
from infobench.kernels.memory import allocate
from infobench.kernels.random import generator
from infobench.rows.counts import COUNTS, rarefy, smooth
from infobench.rows.distinct import distinct_rows
from infobench.rows.domain import NON_NEGATIVE, Domain
from infobench.rows.inputs import as_rows, is_smoothed, is_sparse
from infobench.rows.normalization import normalize, raised, scaled
from infobench.tables.references import refer_to_row
from infobench.tables.table import Table, counted, is_numbered, listed

_ROUNDING = 0.05  # how far rounded shares may sum from the whole
_WIDE_DEPTHS = 10  # the ratio of the deepest sample to the shallowest


@dataclass(frozen=True)
class Preparation:
    """What the user asks to have done to the samples, in this order."""

    rarefy: int | None = None
    pseudocount: float = 0.0
    smooth: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.pseudocount < math.inf:
            raise ValueError(f"--pseudocount must be finite and at least 0; got {self.pseudocount}")
        if not 0 <= self.smooth <= 1:
            raise ValueError(f"--smooth must be between 0 and 1, such as 0.01; got {self.smooth}")

    def as_distributions(self, values: Any) -> Any:
        if self.pseudocount and is_sparse(values):
            shares = _as_shares(raised(values, self.pseudocount))
        else:
            shares = normalize(values, self.pseudocount)
        return smooth(shares, self.smooth) if self.smooth else shares


@dataclass(frozen=True)
class Samples:
    """The `table` is in a divergence's domain. It was made from `counts`, if from any."""

    table: Table
    counts: Any
    preparation: Preparation


def prepared(path: Path, table: Table, divergence: Divergence, preparation: Preparation) -> Samples:
    """The file's rows in float64 and in the divergence's domain. The notes say what was done."""
    table = replace(table, values=as_rows(table.values.astype(np.float64, copy=False), "rows"))
    if repeats := int(table.rows.duplicated().sum()):
        table = table.noting(f"{counted(repeats, 'label')} repeated")
    try:
        table = _rarefied(table, preparation) if preparation.rarefy else table
        prepare = _as_distributions if divergence.domain.is_simplex else _as_they_are
        return prepare(table, divergence, preparation)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def describe(path: Path, table: Table) -> str:
    """One line on what was read and done."""
    n, d = table.values.shape
    shape = f"{counted(n, 'sample')} × {counted(d, 'feature')}"
    return "; ".join([f"Read {shape} from {path.name}", *table.notes]) + "."


def subset(table: Table, most: int, seed: int) -> np.ndarray:
    """The numbers of all rows, or of `most` random ones."""
    n = len(table.rows)
    return np.sort(generator(seed, "subset").choice(n, min(n, most), replace=False))


def distinct(values: Any) -> Any:
    """The rows without their repeats, whose images may differ by rounding."""
    return values[distinct_rows(as_rows(values, "the table", True))]


def _rarefied(table: Table, preparation: Preparation) -> Table:
    _check_cells(table, COUNTS, "--rarefy")
    depths, depth = table.values.sum(axis=1), preparation.rarefy or 0
    deep, note = depths >= depth, f"rarefied to {depth:,}"
    if not deep.any():
        raise ValueError(f"--rarefy is {depth:,}, but the deepest sample has {depths.max():,.0f}")
    if not deep.all():
        shallow = table.rows[~deep].astype(str)
        note += f", and left out {counted(len(shallow), 'shallower sample')}: {listed(shallow)}"
    table = table.only(deep, axis=0).noting(note)
    return replace(table, values=as_rows(rarefy(table.values, depth, preparation.seed), "rows"))


def _as_they_are(table: Table, divergence: Divergence, preparation: Preparation) -> Samples:
    domain, pseudocount, weight = divergence.domain, preparation.pseudocount, preparation.smooth
    if weight or (pseudocount and domain.low >= 0):
        _check_cells(table, NON_NEGATIVE, "--smooth" if weight else divergence.name)
    values = _raised(table.values, pseudocount)
    if weight:
        _refuse_empty(table, sums := values.sum(axis=1))
        shares = smooth(_as_shares(values) if is_smoothed(values) else normalize(values), weight)
        values = scaled(shares, sums) if is_smoothed(shares) else shares * sums[:, None]
    notes = _additions(preparation) or ["values as they are"] * (not preparation.rarefy)
    table = replace(table, values=values).noting(*notes)
    _check_cells(table, domain, divergence.name)
    return Samples(table, None, preparation)


def _as_distributions(table: Table, divergence: Divergence, preparation: Preparation) -> Samples:
    _check_cells(table, NON_NEGATIVE, divergence.name)
    if len(table.columns) < 2:
        advice = "" if table.was_transposed else "; if its column is one sample, pass --transpose"
        raise ValueError(f"each sample has one number, and a distribution needs more{advice}")
    with np.errstate(over="ignore"):
        sums = table.values.sum(axis=1)
    if not preparation.pseudocount:
        _refuse_empty(table, sums)
    elif not sums.all():
        table = table.noting(f"{_empty(table, sums)}, so now uniform")
    kind = "counts" if preparation.rarefy else _kind(table.values, sums)
    if kind == "counts" and sums.max() >= _WIDE_DEPTHS * sums.min():
        depths = f"from {sums.min():,.0f} to {sums.max():,.0f}"
        table = table.noting(f"depths differ widely, {depths} (--rarefy N evens them)")
    table = table.noting(f"scaled each sample's {kind} to sum to 1", *_additions(preparation))
    shares = replace(table, values=preparation.as_distributions(table.values))
    is_counts = kind == "counts" and sums.max() < COUNTS.high / 2
    return Samples(shares, table.values if is_counts else None, preparation)


def _additions(preparation: Preparation) -> list[str]:
    added = [f"added {preparation.pseudocount:g} to every cell first"] * (
        preparation.pseudocount > 0
    )
    return added + [f"mixed in {100 * preparation.smooth:g}% of the uniform distribution"] * (
        preparation.smooth > 0
    )


def _empty(table: Table, sums: np.ndarray) -> str:
    first, *others = np.flatnonzero(sums == 0).tolist()
    return f"{table.sample(first)} is all zero" + f" (as are {len(others):,} more)" * bool(others)


def _refuse_empty(table: Table, sums: np.ndarray) -> None:
    if not sums.all():
        label = table.rows[np.flatnonzero(sums == 0)[0]]
        how = "remove it" if is_numbered(table.rows) else f"pass --drop {refer_to_row(label)}"
        turn = (
            "" if table.was_transposed else "if the samples are in columns, pass --transpose; else "
        )
        raise ValueError(
            f"{_empty(table, sums)}; {turn}{how}, or leave out all shallow samples with --rarefy N"
        )


def _kind(values: Any, sums: np.ndarray) -> str:
    for whole, name in ((1, "shares"), (100, "percentages")):
        if np.abs(sums / whole - 1).max() <= _ROUNDING:
            return name
    entries = values.data if is_sparse(values) else values
    return "counts" if (np.floor(entries) == entries).all() else "values"


def _as_shares(rows: Any) -> Any:
    """Smoothed rows, scaled to sum to 1. Those at the ends of float64's range are expanded."""
    with np.errstate(over="ignore"):
        sums = rows.sum(axis=1)
    return scaled(rows, 1 / sums) if ((sums > 1e-300) & (sums < 1e300)).all() else normalize(rows)


def _raised(values: Any, pseudocount: float) -> Any:
    if not pseudocount:
        return values
    if not is_sparse(values):
        return values + pseudocount
    if values.data.min(initial=0) >= 0:
        return raised(values, pseudocount)
    dense = allocate(values.shape, np.float64, "a pseudocount makes every entry non-zero")
    return np.add(values.toarray(out=dense), pseudocount, out=dense)


def _check_cells(table: Table, domain: Domain, name: str) -> None:
    place = table.first_where(lambda entries: ~domain.contains(entries))
    if place is not None:
        value = table.values[place]
        shown = f"negative ({value:g})" if value < 0 else f"{value:g}"
        advice = "; --smooth 0.01 removes zeros" if value == 0 else ""
        raise ValueError(
            f"{table.cell(*place)} is {shown}, but for {name} entries must be "
            f"{domain.requirement}{advice}"
        )
