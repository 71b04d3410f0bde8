"""How a parameter's values are shown in figures and tables, and found again from their text."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from infobench.harness.errors import SweepError, unknown

# From a root, or with a folder and a suffix. So "1/2" and "km/h" are no paths.
_PATH = re.compile(r"(~|\.\.?|[A-Za-z]:)?[/\\].*\w.*|.*[/\\].*\.[A-Za-z]\w*")


def texts_of(values: Iterable[Any]) -> dict[Any, str]:
    """Files go by their names, with as many folders as it takes to tell them apart."""
    whole = {value: str(value) for value in values}
    shown = {value: _text(value, 1) for value in whole}
    for detail in range(2, 12):
        counts = Counter(shown.values())
        if len(counts) == len(shown):
            return shown
        shown = {v: _text(v, detail) if counts[text] > 1 else text for v, text in shown.items()}
    return whole


def _text(value: Any, detail: int) -> str:
    if isinstance(value, float):
        return f"{value:.{5 + detail}g}"
    if isinstance(value, str) and _PATH.fullmatch(value):
        return "/".join(re.split(r"[/\\]", value.rstrip("/\\"))[-detail:])
    return str(value)


def captions(names: Sequence[str], combinations: Sequence[Sequence[Any]]) -> list[str]:
    """A line for each combination of these parameters' values. A word speaks for itself."""
    texts = [texts_of(v for v in column if v == v) for column in zip(*combinations, strict=True)]
    return [
        ", ".join(
            _caption(name, value, own[value])
            for name, value, own in zip(names, values, texts, strict=True)
            if value == value
        )
        for values in combinations
    ]


def _caption(name: str, value: Any, text: str) -> str:
    # A legend would drop a text that is empty, or starts with an underscore.
    return text if isinstance(value, str) and text[:1] not in "_" else f"{name} = {text}"


def check_parameters(names: Iterable[str], parameters: Iterable[str]) -> None:
    """Each name is a parameter, and has one role only."""
    known, seen = list(parameters), set()
    for name in names:
        if name not in known:
            raise SweepError(unknown("parameter", name, known))
        if name in seen:
            raise SweepError(f"{name!r} is given twice; a parameter has one role")
        seen.add(name)


def filters(where: Any) -> dict[str, list[Any]]:
    """From a table of values or of lists, or from texts "P=V". A repeated P keeps each V."""
    if isinstance(where, Mapping):
        return {name: _plain(wanted) for name, wanted in where.items()}
    found: dict[str, list[Any]] = {}
    for text in where if isinstance(where, list | tuple) else [where]:
        if not isinstance(text, str) or "=" not in text:
            raise SweepError(f"write 'where' as PARAMETER=VALUE; got {text!r}")
        name, _, value = text.partition("=")
        found.setdefault(name.strip(), []).append(value.strip())
    return found


def _plain(wanted: Any) -> list[Any]:
    values = [wanted] if isinstance(wanted, str) or not isinstance(wanted, Iterable) else wanted
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    return [value if isinstance(value, int | float) else str(value) for value in values]


def matching(name: str, wanted: Iterable[Any], values: Iterable[Any]) -> list[Any]:
    """The values of a parameter that those `wanted` are, or spell."""
    texts = texts_of(value for value in values if value == value)
    spellings = {text: value for value, text in texts.items()} | {str(v): v for v in texts}
    spellings |= {value: value for value in texts}
    found = []
    for own in wanted:
        keys = [key for key in (own, str(own), _number(own)) if key in spellings]
        if not keys:
            raise SweepError(unknown(f"value of {name!r}:", own, texts.values()))
        found.append(spellings[keys[0]])
    return found


def _number(text: Any) -> float | None:
    try:
        return float({"true": 1, "false": 0}.get(str(text).lower(), text))
    except ValueError, TypeError:
        return None
