"""One trial: its random stream, its call, and the row that it leaves."""

import hashlib
import math
import sys
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from infobench.harness.errors import encodable
lazy from infobench.harness.watch.records import News

OK, SKIPPED, FAILED = "ok", "skipped", "failed"
OWN_COLUMNS = ("trial", "status", "message")


class Task(NamedTuple):
    cell: int
    trial: int
    parameters: dict[str, Any]
    entropy: bytes


class Result(NamedTuple):
    status: str
    message: str
    values: dict[str, Any]
    seconds: float = 0.0
    lost_process: bool = False
    inputs: bytes = b""  # the id of its record of files
    news: News | None = None


class AssumptionFails(Exception):
    def __init__(self, reason: str, values: dict[str, Any]) -> None:
        super().__init__(reason)
        self.values = values


def assume(condition: Any, reason: str, **measured: Any) -> None:
    """End this trial as `skipped`, and so no evidence, unless `condition` is true.

    `reason` says what is wrong with the cell. What was `measured` so far is kept.

    Examples
    --------
    >>> from infobench.harness import assume
    >>> k, d = 100, 2000
    >>> assume(k < d, "k ≥ d")
    """
    if not condition:
        raise AssumptionFails(reason, measured)


def describe(values: Mapping[str, Any] | None = None, /, **named: Any) -> str:
    """Numbers and short vectors as a line of text, for a counterexample.

    Examples
    --------
    >>> from infobench.harness import describe
    >>> describe({"a": [1.0, 1.1], "D(a,c)": 1 / 3})
    'a = (1, 1.1), D(a,c) = 0.3333333333'
    """
    return ", ".join(
        f"{name} = {_text(value)}" for name, value in {**(values or {}), **named}.items()
    )


def _text(value: Any) -> str:
    if isinstance(value, str | Integral | np.bool_):
        return str(value)
    if np.ndim(value) == 0:
        return f"{value:.10g}"
    return _text(value[0]) if len(value) == 1 else f"({', '.join(map(_text, value))})"


def cell_entropy(seed: int, identity: str) -> bytes:
    """The root of a cell's random streams: the same wherever the cell stands in any grid."""
    return hashlib.blake2b(f"{seed}:{identity}".encode(), digest_size=16).digest()


def run_trial(
    function: Callable[..., Any],
    parameters: Mapping[str, Any],
    entropy: bytes,
    trial: int,
    *,
    allow_nan: bool,
) -> Result:
    """Call the experiment once. Its exceptions pass through."""
    seeds = np.random.SeedSequence(int.from_bytes(entropy), spawn_key=(trial,))
    try:
        status, message = OK, ""
        returned = function(rng=np.random.default_rng(seeds), **parameters)
    except AssumptionFails as skip:
        status, message, returned = SKIPPED, encodable(str(skip)), skip.values
    return Result(status, message, _plain_values(returned, parameters, allow_nan))


def _plain_values(returned: Any, parameters: Mapping[str, Any], allow_nan: bool) -> dict[str, Any]:
    if not isinstance(returned, Mapping):
        raise TypeError(f"an experiment returns a dict of numbers, not {type(returned).__name__}")
    values = {}
    for name, value in returned.items():
        if type(value) is not float:
            value = _plain(name, value)
        if not isinstance(name, str) or name in OWN_COLUMNS or _clashes(name, value, parameters):
            raise ValueError(f"{name!r} cannot name a measure: it is taken, or is not text")
        if value != value and not allow_nan:
            raise ValueError(f"{name!r} is NaN; leave out what was not measured")
        values[name] = value
    if "failed" in values and "bound" in values:
        failed, bound = values["failed"], values["bound"]
        if failed not in (0, 1) or isinstance(bound, str) or math.isnan(bound) or bound < 0:
            raise ValueError(
                f"'failed' must be 0 or 1 and 'bound' a probability; got {failed!r} and {bound!r}"
            )
    return values


def _clashes(name: str, value: Any, parameters: Mapping[str, Any]) -> bool:
    return name in parameters and value != parameters[name]


def _plain(name: str, value: Any) -> float | int | str:
    if isinstance(value, np.ma.MaskedArray):  # whose `item` is 0 where it is masked
        value = np.ma.filled(value.astype(float), np.nan)
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if isinstance(value, str):
        return encodable(value)
    if isinstance(value, Integral):
        if int(value).bit_length() > sys.float_info.max_exp:
            raise OverflowError(f"{name!r} is past the range of a float; return its logarithm")
        return int(value)
    if isinstance(value, Real):
        return float(value)
    raise TypeError(f"{name!r} must be one number or text, not {type(value).__name__}")
