"""The command `paired`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

import infobench as ib
from infobench.cli.file_options import Source, reads_a_file
from infobench.cli.file_terminal import Terminal, terminal
from infobench.cli.files import DivergenceName, Out
from infobench.cli.positions import placed
lazy from infobench.analyses import paired as pairing
lazy from infobench.analyses.output import TABLE_SUFFIXES, destination
lazy from infobench.analyses.samples import describe
lazy from infobench.tables.table import Table


@reads_a_file
def paired(
    source: Source,
    other: Annotated[Path, Argument(metavar="FILE2", help="The rows to compare those with.")],
    divergence: DivergenceName,
    logits: Annotated[
        bool, Option("--logits", help="Rows are logits or log-probabilities.")
    ] = False,
    temperature: Annotated[float | None, Option(metavar="T", help="Divides the logits.")] = None,
    out: Out = None,
) -> None:
    """Write the divergence from each row of FILE to its partner in FILE2, and sum them up.

    Two .npy files may have any leading axes, and may be larger than memory.
    """
    with terminal() as screen:
        measure, sources = ib.divergence(divergence), [source, replace(source, file=other)]
        target = out and destination(out, [source.file, other, source.positions], TABLE_SUFFIXES)
        if temperature is not None and not logits:
            raise ValueError("--temperature needs --logits")
        if logits and (source.rarefy or source.smooth or source.pseudocount):
            raise ValueError("--rarefy, --smooth and --pseudocount are for counts, not --logits")
        prepare: Any = lambda rows: rows  # noqa: E731
        if logits:
            prepare = partial(ib.logits, temperature=1.0 if temperature is None else temperature)
            prepare([0.0])  # which checks the temperature
        # An option on how to read a table, or how to change it, makes a table of any file.
        is_plain = source == Source(source.file, positions=source.positions)
        if is_plain and all(s.file.suffix.lower() == ".npy" for s in sources):
            arrays = [pairing.mapped(s.file) for s in sources]
            for own, array in zip(sources, arrays, strict=True):
                shape = " × ".join(f"{side:,}" for side in array.shape)
                screen.say(f"Read {shape} {array.dtype} values from {own.file.name}.")
            if (
                not logits
                and measure.domain.is_simplex
                and any(a.dtype.kind != "f" for a in arrays)
            ):
                screen.say("Scaled each row's counts to sum to 1.")
                prepare = ib.normalize
            features = Table.unlabelled(np.empty((0, arrays[0].shape[-1])))
            measure = placed(screen, source, measure, features)
            result = pairing.of_arrays(arrays, measure, prepare, screen.progress)
        else:
            read = (
                partial(_as_written, screen) if logits else lambda s: screen.read(s, measure).table
            )
            tables = list(map(read, sources))
            measure = placed(screen, source, measure, tables[0])
            result = pairing.of_tables(tables, measure, prepare, screen.progress)
        screen.write(result.sheet, target)
        for line in result.remarks:
            screen.say(line, err=target is None)


def _as_written(screen: Terminal, source: Source) -> Table:
    table = screen.load(source)
    screen.say(describe(source.file, table))
    return table
