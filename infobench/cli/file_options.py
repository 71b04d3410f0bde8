"""The arguments that say how to read a file, declared once for all commands that do."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


@dataclass(frozen=True)
class Source:
    """The file, the pseudocount, and the keywords of `read_table`."""

    file: Annotated[Path, Argument(metavar="FILE", help="A table with one sample a row.")]
    pseudocount: Annotated[
        float, Option(metavar="A", help="Add this to every cell first, to smooth away zeros.")
    ] = 0.0
    transpose: Annotated[
        bool | None, Option(help="Samples are in columns. Default: in BIOM-style tables only.")
    ] = None
    header: Annotated[
        bool | None, Option(help="The first row names the columns. Default: worked out.")
    ] = None
    labels: Annotated[
        bool | None, Option(help="The first column names the rows. Default: worked out.")
    ] = None
    decimal: Annotated[str | None, Option(metavar=".|,", help="Default: worked out.")] = None
    skip: Annotated[int, Option(min=0, metavar="N", help="Pass over N lines first.")] = 0
    encoding: Annotated[str | None, Option(metavar="NAME", help="Default: worked out.")] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="Default: the first.")] = None


def reads_a_file(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `Source` in place of the command's first parameter."""
    shared = inspect.signature(Source).parameters
    file, *options = shared.values()
    _, *own = inspect.signature(command).parameters.values()

    @wraps(command)
    def run(**given: Any) -> None:
        command(Source(**{name: given.pop(name) for name in shared}), **given)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (file, *own, *options)]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
