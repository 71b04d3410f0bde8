"""What the parameters that claims share must be, checked before any trial runs."""

from pathlib import Path
from typing import Any

import infobench as ib
from infobench.harness.errors import unknown
from infobench.harness.parameters import Checks


def _at_least_one(value: Any) -> None:
    if isinstance(value, str) or value < 1:
        raise ValueError("it must be a number, at least 1")


def _kind(value: Any) -> None:
    from infobench.projections.euclidean import KINDS

    if value not in KINDS:
        raise ValueError(unknown("kind", value, KINDS))


def _data(value: Any) -> None:
    if Path(value).is_absolute() and Path(value).is_file():
        ib.datasets.load(value)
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
