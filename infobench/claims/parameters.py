"""What the parameters that claims share must be, checked before any trial runs."""

from typing import Any

from infobench.datasets import NAMES, load
from infobench.harness.parameters import Checks


def _at_least_one(value: Any) -> None:
    if isinstance(value, str) or value < 1:
        raise ValueError("it must be a number, at least 1")


def _data(value: Any) -> None:
    if value not in NAMES:
        load(value)  # a file that can be read, or else an error that lists the names


CHECKS: Checks = {
    "data": _data,
    "n": _at_least_one,
    "d": _at_least_one,
    "k": _at_least_one,
}
