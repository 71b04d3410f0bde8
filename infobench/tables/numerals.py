"""Numbers as people write them: either decimal mark, grouped thousands, per cent."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_SPACES = " \u00a0\u2009\u202f'’"  # and the Swiss apostrophe
_GROUPING = {".": f"[,{_SPACES}]", ",": f"[.{_SPACES}]"}


def _pattern(mark: str) -> str:
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{_GROUPING[mark]}[0-9]{{3}})+)"
    digits = f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    return f"^[-+−]?{digits}(?:[eE][-+]?[0-9]+)?(?:[ \u00a0\u202f]?%)?$"


# Valid both for `re` and for Arrow.
_PATTERNS = {mark: _pattern(mark) for mark in _GROUPING}
is_number = re.compile("|".join(_PATTERNS.values())).match


def as_cells(texts: Sequence[str]) -> pa.Array:
    return pa.array(texts, pa.large_string())


def decimal_mark(cells: pa.Array) -> str | None:
    """The mark that most of the telling cells use. "1,234" and "12" tell nothing."""
    point, comma = (pc.sum(_valid(cells, mark), min_count=0).as_py() for mark in ".,")
    if point == comma:
        return None if _valid(cells, ".").equals(_valid(cells, ",")) else "."
    return "." if point > comma else ","


def first_ambiguous(cells: pa.Array, marks: str) -> int | None:
    """The first number that has one of these marks, among cells that have no `decimal_mark`."""
    marked = pc.and_(_valid(cells, "."), pc.match_substring_regex(cells, f"[{marks}]"))
    place = pc.index(marked, True).as_py()
    return place if place >= 0 else None


def parse(cells: pa.Array, mark: str) -> np.ndarray:
    """The cells' values, with NaN for whatever is not a number under this decimal mark."""
    plain = pc.if_else(_valid(cells, mark), cells, "nan")
    plain = pc.replace_substring_regex(plain, f"{_GROUPING[mark]}|%", "")
    plain = pc.replace_substring(pc.replace_substring(plain, mark, "."), "−", "-")
    return np.asarray(pc.cast(plain, pa.float64())) / np.where(pc.ends_with(cells, "%"), 100, 1)


def _valid(cells: pa.Array, mark: str) -> pa.Array:
    return pc.match_substring_regex(cells, _PATTERNS[mark])
