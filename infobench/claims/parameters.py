"""What the parameters that claims share must be, checked before any trial runs."""

import logging
from pathlib import Path
from typing import Any

import infobench as ib
from infobench.divergences.domain import SIMPLEX, Domain
from infobench.divergences.inputs import as_rows
from infobench.harness.errors import unknown
from infobench.harness.parameters import Checks
lazy from infobench.projections.euclidean import KINDS

_log = logging.getLogger("infobench")


def rescaled_for(domain: Domain, rows: Any) -> Any:
    """A file's counts as distributions, if the domain needs those. The check on `data` says so."""
    if not domain.is_simplex:
        return rows
    rows = rows if _sum_to_one(rows) else ib.normalize(rows)
    domain.check(as_rows(rows, "data"), "data")
    return rows


def _sum_to_one(rows: Any) -> bool:
    return bool((abs(rows.sum(axis=1) - 1) <= SIMPLEX.slack).all())


def _at_least_one(value: Any) -> None:
    if isinstance(value, str) or value < 1:
        raise ValueError("it must be a number, at least 1")


def _kind(value: Any) -> None:
    if value not in KINDS:
        raise ValueError(unknown("kind", value, KINDS))


def _data(value: Any) -> None:
    if Path(value).is_absolute() and Path(value).is_file():
        if not _sum_to_one(ib.datasets.load(value)):
            _log.warning("%s: where distributions are needed, rows are scaled to sum to 1.", value)
    elif value not in ib.datasets.NAMES:
        raise ValueError(f"it is no file, and an {unknown('data set', value, ib.datasets.NAMES)}")


CHECKS: Checks = {
    "divergence": ib.divergence,
    "kind": _kind,
    "data": _data,
    "n": _at_least_one,
    "d": _at_least_one,
    "k": _at_least_one,
}
