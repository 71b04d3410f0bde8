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
    """The file, how to prepare its samples, and the keywords of `read_table`."""

    file: Annotated[
        Path, Argument(metavar="FILE", help="A table of samples, or Cell Ranger's folder.")
    ]
    rarefy: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Draw N counts from each sample, and omit shallower ones."),
    ] = None
    smooth: Annotated[
        float, Option(metavar="W", help="Mix in this share of uniform, such as 0.01, to end zeros.")
    ] = 0.0
    pseudocount: Annotated[
        float, Option(metavar="A", help="Add this to every cell. Prefer --smooth and --rarefy.")
    ] = 0.0
    seed: Annotated[int, Option(min=0, metavar="N", help="Seeds the random choices.")] = 0
    positions: Annotated[
        Path | None, Option(metavar="FILE", help="For emd: a row of coordinates for each feature.")
    ] = None
    transpose: Annotated[
        bool | None, Option(help="Samples are in columns. Default: as the file's format has it.")
    ] = None
    label_column: Annotated[
        str | None, Option(metavar="C", help="The column of labels: a name, or a position from 0.")
    ] = None
    drop: Annotated[
        list[str] | None, Option(metavar="C", help="Leave out this column or row. May be repeated.")
    ] = None
    keep: Annotated[
        list[str] | None, Option(metavar="C", help="Keep one that is left out or doubted.")
    ] = None
    long: Annotated[bool | None, Option(help="Each line is a sample, a feature and a count.")] = (
        None
    )
    level: Annotated[
        str | None, Option(metavar="NAME", help="The rank, cut-off or feature type to take.")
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
    sheet: Annotated[str | None, Option(metavar="NAME", help="Default: the first shown.")] = None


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
