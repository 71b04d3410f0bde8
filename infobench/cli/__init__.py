"""The `infobench` command: arguments and terminal output, nothing else.

Commands import their work lazily, so that `--help` is prompt.
"""

import typer

from infobench.cli import bench, files, paired, studies, sweeps

app = typer.Typer(
    help="Information distances, and tests of their theory.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(sweeps.reproduce)
app.command()(sweeps.sweep)
app.command()(studies.plot)
app.command()(studies.table)
app.command()(studies.fit)
app.command()(studies.compare)
app.command()(bench.bench)
app.command()(files.pairwise)
app.command()(paired.paired)
app.command()(files.neighbors)
app.command()(files.cluster)
app.command()(files.project)
app.command()(files.embed)
app.command()(files.check)
