"""The commands on a file: `pairwise`, `neighbors`, `cluster`, `project`, `embed`, `check`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from infobench.cli.file_options import Source, reads_a_file
from infobench.cli.file_terminal import terminal
from infobench.cli.positions import placed
from infobench.cli.sweeps import Scheduler
from infobench.divergences.catalogue import divergence as resolve
from infobench.measures.similarity import MOST_ROWS
lazy from infobench.analyses import check as checking
lazy from infobench.analyses import (
    decisions,
    embedding,
    findings,
    operations,
    output,
    report,
    samples,
)
lazy from infobench.analyses.disk_matrix import disk_matrix, is_array_file
lazy from infobench.analyses.output import TABLE_SUFFIXES, destination
lazy from infobench.analyses.reduction import projected, reduction_for
lazy from infobench.harness.define.plot_table import FORMATS
lazy from infobench.tables.metadata import read_facts

_NAMES = "For example js, kl, hellinger, alpha:0.5 or reverse:kl."
DivergenceName = Annotated[str, Option("--divergence", "-d", metavar="NAME", help=_NAMES)]
Out = Annotated[
    Path | None,
    Option("--out", "-o", metavar="FILE", help="A .csv, .tsv or .xlsx file. Default: print CSV."),
]
Queries = Annotated[
    Path | None, Option(metavar="FILE", help="Compare this file's samples with those of FILE.")
]
Eps = Annotated[float, Option(metavar="E", help="The relative error to allow in any pair.")]
_EPS = 0.1


@reads_a_file
def pairwise(
    source: Source,
    divergence: DivergenceName,
    out: Annotated[
        Path | None,
        Option(
            "--out",
            "-o",
            metavar="FILE",
            help="A .csv, .tsv, .xlsx or .npy file. Default: print CSV.",
        ),
    ] = None,
    queries: Queries = None,
    scheduler: Scheduler = None,
) -> None:
    """Write the matrix of divergences between a file's samples, from row to column."""
    with terminal() as screen:
        measure = resolve(divergence)
        target = out and destination(
            out, [source.file, source.positions, queries], [*TABLE_SUFFIXES, ".npy"]
        )
        table, asking = screen.read_with_queries(source, queries, measure)
        measure = placed(screen, source, measure, table)
        shape = len((asking or table).rows), len(table.rows)
        output.check_fit(target, shape[0] + 1, shape[1] + 1)
        with disk_matrix(shape, target) as values:
            result = operations.fill_matrix(
                values, table, asking, measure, scheduler, screen.progress
            )
            if not is_array_file(target):
                screen.write(result.sheet, target)
        for remark in result.remarks:
            screen.say(remark)


@reads_a_file
def neighbors(
    source: Source,
    divergence: DivergenceName,
    k: Annotated[
        int | None,
        Option("-k", "--k", "--neighbors", min=1, metavar="K", help="Default: 5, or all if fewer."),
    ] = None,
    out: Out = None,
    queries: Queries = None,
    scheduler: Scheduler = None,
    recall: Annotated[
        float | None,
        Option(metavar="R", help="Find this share of the true neighbours, if that is faster."),
    ] = None,
) -> None:
    """List each sample's nearest others, by the divergence from it to them."""
    with terminal() as screen:
        measure, target = resolve(divergence), _table_destination(out, source, queries)
        table, asking = screen.read_with_queries(source, queries, measure)
        measure = placed(screen, source, measure, table)
        result = operations.nearest(
            table, asking, measure, k, screen.progress, scheduler=scheduler, recall=recall
        )
        screen.deliver(result, target)


@reads_a_file
def cluster(
    source: Source,
    divergence: DivergenceName,
    k: Annotated[int, Option("-k", "--k", "--clusters", min=1, metavar="K", help="How many.")],
    out: Out = None,
    centers: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the clusters' centres here.")
    ] = None,
    n_init: Annotated[
        int | None,
        Option(
            min=1, metavar="N", help="Keep the best of N starts. Default: more if they are cheap."
        ),
    ] = None,
) -> None:
    """Group a file's samples by k-means, with the divergence's own centroids."""
    with terminal() as screen:
        measure = resolve(divergence)
        target, second = (_table_destination(path, source) for path in (out, centers))
        if target and target == second:
            raise ValueError("--out and --centers name the same file")
        table = screen.read(source, measure).table
        measure = placed(screen, source, measure, table)
        result = operations.clusters(table, measure, k, n_init, source.seed, screen.progress)
        if second and result.centres:
            screen.write(result.centres, second)
        screen.deliver(result, target)


@reads_a_file
def project(
    source: Source,
    divergence: DivergenceName,
    k: Annotated[
        int | None,
        Option(
            "-k", "--k", "--components", min=2, metavar="K", help="Default: as many as prove --eps."
        ),
    ] = None,
    eps: Eps = _EPS,
    out: Out = None,
) -> None:
    """Map a file's samples at random to fewer dimensions, and measure the distortion."""
    with terminal() as screen:
        measure, target = resolve(divergence), _table_destination(out, source)
        reduction = reduction_for(measure)
        table = screen.read(source, measure).table
        measure = placed(screen, source, measure, table)
        screen.deliver(projected(table, reduction, k, eps, source.seed, screen.progress), target)


@reads_a_file
def embed(
    source: Source,
    divergence: DivergenceName,
    out: Out = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the map here: .png, .svg or .pdf.")
    ] = None,
    metadata: Annotated[
        Path | None, Option(metavar="FILE", help="A table with a row for each sample's label.")
    ] = None,
    color: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Colour the samples by this column of that table."),
    ] = None,
    k: Annotated[int, Option("-k", "--k", min=2, metavar="K", help="Dimensions.")] = 2,
) -> None:
    """Place a file's samples on a map by MDS, so that distances follow the divergence."""
    with terminal() as screen:
        measure, target = resolve(divergence), _table_destination(out, source, metadata)
        picture = plot and destination(plot, [source.file, metadata], [f".{x}" for x in FORMATS])
        if bool(metadata) != bool(color) or (color and not plot):
            raise ValueError("--metadata and --color go together, and need a --plot to colour")
        table = screen.read(source, measure).table
        measure = placed(screen, source, measure, table)
        facts = read_facts(metadata, color, table.rows) if metadata and color else None
        result = embedding.embedded(table, measure, k, source.seed, screen.progress)
        if picture:
            embedding.draw_map(picture, result.sheet, f"{source.file.name}: {measure.name}", facts)
        screen.deliver(result, target)
        for remark in [] if facts is None else embedding.describe_facts(facts):
            screen.say(remark)


@reads_a_file
def check(
    source: Source,
    divergence: Annotated[
        str | None,
        Option("--divergence", "-d", metavar="NAME", help="Default: kl, js and sqhellinger."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            "--out", "-o", metavar="FILE.html", help="Default: FILE's name + -check.html, here."
        ),
    ] = None,
    sample: Annotated[
        int, Option(min=3, max=MOST_ROWS, metavar="N", help="Scan at most this many samples.")
    ] = 2000,
    eps: Eps = _EPS,
) -> None:
    """Say what to do with a file, from its zeros, depths, noise, μ, the cap P and distortion."""
    with terminal() as screen:
        measures = [resolve(name) for name in ([divergence] if divergence else checking.USUAL)]
        page = out or Path(f"{Path(source.file.name.removesuffix('.gz')).stem}-check.html")
        target = output.destination(page, [source.file], [".html", ".htm"])
        read = screen.read(source, measures[0])
        measures = [placed(screen, source, measure, read.table) for measure in measures]
        checked = checking.check(read, measures, sample, eps, screen.progress)
        screen.progress("Drawing", 0, None)
        line = samples.describe(source.file, read.table)
        report.write_check(target, checked, source.file.name, line, source.seed)
        screen.say("\n  ".join(["What to do", *decisions.decisions(checked)]), err=False)
        for finding in findings.findings(checked):
            screen.say("\n  ".join([finding.question, *finding.answer]), err=False)
        screen.say(f"Report: {page}", err=False)


def _table_destination(path: Path | None, source: Source, *others: Path | None) -> Path | None:
    return path and destination(path, [source.file, source.positions, *others], TABLE_SUFFIXES)
