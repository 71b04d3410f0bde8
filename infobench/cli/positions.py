"""The option `--positions`."""

from infobench.cli.file_options import Source
from infobench.cli.file_terminal import Terminal
from infobench.divergences.record import Divergence
from infobench.divergences.transport.distance import EarthMovers, emd
lazy from infobench.tables.positions import read_positions
lazy from infobench.tables.table import Table, counted


def placed(screen: Terminal, source: Source, divergence: Divergence, table: Table) -> Divergence:
    """The divergence, with the table's features where the option puts them."""
    if not isinstance(divergence, EarthMovers):
        if source.positions:
            raise ValueError(f"--positions is for emd; {divergence.name} does not use them")
        return divergence
    if source.positions is None:
        screen.say("The features lie at 0, 1, 2, …, in the file's order; --positions moves them.")
        return divergence
    points = read_positions(source.positions, table)
    dimensions = counted(points.shape[1], "dimension")
    screen.say(f"Placed the features in {dimensions}, by {source.positions.name}.")
    return emd(points)
