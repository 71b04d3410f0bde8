"""What the parameters that claims share must be, checked before any trial runs."""

import logging
from pathlib import Path
from typing import Any, Literal, get_args

import infobench as ib
from infobench.harness.define.parameters import Checks
from infobench.harness.errors import unknown

Kind = Literal["gaussian", "sign", "achlioptas", "hadamard"]

_log = logging.getLogger("infobench")


def rescaled_for(divergence: ib.Divergence, rows: Any) -> Any:
    """A file's counts as distributions, if it needs those. The check on `data` says so."""
    if not divergence.domain.is_simplex or _sum_to_one(rows):
        return rows
    return ib.normalize(rows)


def _sum_to_one(rows: Any) -> bool:
    return bool((abs(rows.sum(axis=1) - 1) <= ib.js.domain.slack).all() and rows.min() >= 0)


def _at_least_one(value: Any) -> None:
    if isinstance(value, str) or value < 1:
        raise ValueError("it must be a number, at least 1")


def _kind(value: Any) -> None:
    if value not in (kinds := get_args(Kind)):
        raise ValueError(unknown("kind", value, kinds))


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
