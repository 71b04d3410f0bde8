"""The errors that end a sweep, and the wording of a mistyped name."""

import traceback
from collections.abc import Iterable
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
    by_lowercase = {choice.lower(): choice for choice in choices}
    for nearest in get_close_matches(str(name).lower(), by_lowercase, n=1, cutoff=0):
        message += f"; the nearest is {by_lowercase[nearest]!r}"
    return message + (f" (of {', '.join(choices)})" if 1 < len(choices) <= 12 else "")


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
