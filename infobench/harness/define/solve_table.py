"""The `[solve]` table of a sweep file."""

import math
from collections.abc import Mapping
from dataclasses import fields
from numbers import Integral, Real
from typing import Any

from infobench.harness.errors import SweepError, check_keys
from infobench.harness.judge.thresholds import COLUMNS, Solve


def read_solve(table: Mapping[str, Any]) -> Solve:
    check_keys(table, [field.name for field in fields(Solve)], "key in [solve]")
    given: dict[str, Any] = {"at_most": None, "at_least": None, "share": 0.5, **table}
    for key in ("parameter", "measure"):
        if not isinstance(given.get(key), str):
            raise SweepError(f"[solve] needs the name of its {key!r}")
    if given["parameter"] in COLUMNS:
        raise SweepError(f"solved.csv has a column {given['parameter']!r}; rename the parameter")
    ends: Any = given.get("range")
    is_a_pair = isinstance(ends, list | tuple) and len(ends) == 2 and all(map(_is_finite, ends))
    if not (is_a_pair and ends[0] < ends[1]):
        raise SweepError(f"write the range in [solve] as [4, 4096], lower end first; got {ends!r}")
    targets = [given[key] for key in ("at_most", "at_least") if given[key] is not None]
    if len(targets) != 1 or not _is_finite(targets[0]):
        raise SweepError("[solve] needs one number as its target: 'at_most' or 'at_least'")
    if not (_is_finite(given["share"]) and 0 < given["share"] <= 1):
        raise SweepError(f"'share' in [solve] is above 0 and at most 1; got {given['share']!r}")
    given["range"] = tuple(int(end) if isinstance(end, Integral) else float(end) for end in ends)
    given |= {key: float(value) for key, value in given.items() if isinstance(value, Real)}
    return Solve(**given)


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
