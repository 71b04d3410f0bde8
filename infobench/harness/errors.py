"""The errors that end a sweep, and the wording of a mistyped name."""

import traceback
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path


class SweepError(ValueError):
    """The sweep cannot start as it was asked for."""


class SweepStopped(RuntimeError):
    """The sweep ended early. What had finished is stored, and the same call carries on."""


def unknown(what: str, name: object, known: Iterable[object]) -> str:
    """A message that names a wrong choice and the nearest right one."""
    choices = [str(choice) for choice in known]
    message = f"unknown {what} {name!r}"
    if choices:
        message += f"; the nearest is {_nearest(str(name), choices)!r}"
    return message + (f" (of {', '.join(choices)})" if 1 < len(choices) <= 12 else "")


def _nearest(text: str, choices: list[str]) -> str:
    try:
        return min(choices, key=lambda choice: abs(float(choice) - float(text)))
    except ValueError:
        by_lowercase = {choice.lower(): choice for choice in choices}
        return by_lowercase[get_close_matches(text.lower(), by_lowercase, n=1, cutoff=0)[0]]


def check_keys(table: object, known: Iterable[str], what: str) -> None:
    if not isinstance(table, Mapping):
        raise SweepError(f"expected a table with a {what}; got {table!r}")
    for key in table:
        if key not in known:
            raise SweepError(unknown(what, key, known))


def explain(error: BaseException) -> str:
    """An error on one line, with the last few places that it passed through."""
    frames = [
        f"{Path(frame.filename).name}:{frame.lineno}"
        for frame in traceback.extract_tb(error.__traceback__)
        if not Path(frame.filename).is_relative_to(Path(__file__).parent)
        and "importlib" not in frame.filename
    ]
    places = f" (at {' > '.join(frames[-3:])})" if frames else ""
    return encodable(f"{type(error).__name__}: {' '.join(str(error).split())[:1000]}{places}")


def encodable(text: str) -> str:
    """Escape what no table can store, as in a file name that is not UTF-8."""
    return text.encode(errors="backslashreplace").decode()
