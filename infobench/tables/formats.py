"""The formats that tools write as rows of cells, each known by its own signature."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

from infobench.tables import doubts, levels, mallet, mothur
from infobench.tables.columns import with_known_columns
from infobench.tables.grid import Grid, as_labels
from infobench.tables.layout import Layout, find_layout, layout_from, uncommented
from infobench.tables.numerals import is_number
from infobench.tables.plain import at_one_level, read_plain, without_totals
from infobench.tables.records import count_numbers, is_remark
from infobench.tables.references import without_named
from infobench.tables.table import Options, Table, listed

_LINEAGE = re.compile(
    r"([a-z]__|[dk]_)[^|;]*(\|[a-z]__?[^|]*)*|(?i:unclassified|unknown)"
).fullmatch
_REPORT_LINE = re.compile(r"[0-9.]+(\t[0-9]+){2,4}\t[URDKPCOFGS-][0-9]*\t[0-9]+\t[^\t]*").fullmatch
_QUOTED_NAMES = re.compile(r'("([^"\\]|\\.)*"[ \t,;]?)+\s*').fullmatch
# These name their features alike in every run, and list only those that they found.
_OMIT_ABSENT = {"MetaPhlAn", "Kraken's mpa", "Bracken", "HUMAnN"}


@dataclass(frozen=True)
class Format:
    """`signature` gives the record at which the table begins, if the file is of this format."""

    name: str
    signature: Callable[[Grid], int | None]
    read: Callable[[Grid, int, Options], Table]


def header(pattern: str, offset: int = 0) -> Callable[[Grid], int | None]:
    """A record that starts with these cells, joined by spaces. The table is `offset` after it."""
    matches = re.compile(rf"(?:{pattern})( |$)", re.I).match

    def find(grid: Grid) -> int | None:
        if _names_above_row_names(grid) is not None:
            return None  # its names are not above their columns
        places = (i for i, record in enumerate(grid.head) if matches(" ".join(record[:8])))
        return next((i + offset for i in places if i + offset < len(grid.head)), None)

    return find


def samples_in_columns(
    grid: Grid,
    at: int,
    options: Options,
    *,
    annotation: str = "",
    samples: str = "(.*)",
    level: Callable[[Table, Options], Table] = at_one_level,
) -> Table:
    """A header, and a row for each feature, with its label first.

    `annotation` matches the names of the columns to leave out. `samples` matches those to
    take, and its group is the sample's name.
    """
    layout = _headed(grid, at)
    names, is_sample = layout.names or [], re.compile(samples, re.S | re.I).fullmatch
    is_annotation = re.compile(annotation or "(?!)", re.I).fullmatch
    unwanted = [j for j, name in enumerate(names) if is_annotation(name) or not is_sample(name)]
    table = _features_in_rows(grid, layout, options, unwanted, level)
    labels = [found[1] if (found := is_sample(name)) else name for name in table.rows]
    return replace(table, rows=as_labels(labels))


def _headed(grid: Grid, at: int) -> Layout:
    names = uncommented(grid.head[at], grid.spaced)
    if not names:
        raise ValueError("its header is missing")
    return layout_from(grid.head, at + 1, names, len(names), [])


def _features_in_rows(
    grid: Grid,
    layout: Layout,
    options: Options,
    unwanted: Collection[int],
    level: Callable[[Table, Options], Table],
) -> Table:
    layout = with_known_columns(layout, options, layout.left, unwanted)
    doubts.doubt_samples(layout)
    table, _ = without_totals(grid.read(layout), layout, options, unnamed=False)
    return without_named(level(table.transposed(), options), options, layout.settled)


def _first_lineage(grid: Grid, counts: bool) -> int | None:
    """The first row of a table of lineages with bars, which holds `counts` or else shares."""
    rows = [i for i, r in enumerate(grid.head) if r and _LINEAGE(r[0]) and count_numbers(r[1:3])]
    if not any("|" in grid.head[i][0] for i in rows):
        return None
    is_count = (cell.isdecimal() for i in rows for cell in filter(is_number, grid.head[i][1:9]))
    return rows[0] if all(is_count) == counts else None


def _lineages(grid: Grid, at: int, options: Options) -> Table:
    """Any header is the first line of the rows' width. MetaPhlAn 2 puts "#SampleID" below it."""
    width = len(grid.head[at])
    above = [record for record in grid.head[:at] if len(record) == width]
    above.sort(key=lambda record: record[0].startswith("#"))
    short = [["", *record] for record in grid.head[:at] if len(record) == width - 1 > 1]
    layout = layout_from(grid.head, at, next(iter(above + short[-1:]), None), width, [])
    taxids = [1] if any("|" in cell for cell in layout.column(1)) else []
    return _features_in_rows(grid, layout, options, taxids, levels.at_rank)


def _humann_level(table: Table, options: Options) -> Table:
    table = levels.unstratified(table, options)
    unknown = [
        x for x in ("UNMAPPED", "READS_UNMAPPED", "UNINTEGRATED", "UNGROUPED") if x in table.columns
    ]
    unknown = [label for label in unknown if label not in options.drop]
    return table.noting(f"with {listed(unknown)}, which --drop leaves out") if unknown else table


def _without_root(table: Table, options: Options) -> Table:
    """mothur's simple summary has the sum of all lineages as "Root"."""
    if options.keeps("Root") or "Root" not in table.columns:
        return at_one_level(table, options)
    table = table.only(table.columns != "Root", axis=1)
    return at_one_level(table.noting("left out the row of totals 'Root'"), options)


def _names_above_row_names(grid: Grid) -> int | None:
    """Quoted names, one fewer than each row has cells."""
    rows = [record for record in grid.head[1:] if not is_remark(record)]
    if not (rows and _QUOTED_NAMES(grid.first_line)):
        return None
    is_short = all(len(record) == len(grid.head[0]) + 1 for record in rows)
    return 0 if is_short and (len(grid.head[0]) > 1 or count_numbers(rows[0]) == 1) else None


def _write_table(grid: Grid, at: int, options: Options) -> Table:
    names = ["", *grid.head[at]]
    layout = layout_from(grid.head, at + 1, names, len(names), [])
    return read_plain(grid, layout, options)


def _kraken_report(grid: Grid) -> int | None:
    rows = [record for record in grid.head if not is_remark(record)]
    return 0 if rows and all(_REPORT_LINE("\t".join(record)) for record in rows) else None


def _refuse_report(grid: Grid, at: int, options: Options) -> Table:
    raise ValueError(
        "it is the report on one sample; make a table of such reports with kreport2mpa.py and "
        "combine_mpa.py, from KrakenTools"
    )


_ranked = partial(samples_in_columns, level=levels.at_rank)
_METAPHLAN_NOTES = (
    r"ncbi_tax_id|clade_taxid|additional_species|coverage|estimated_number_of_reads.*"
    r"|average_genome_length.*"
)

FORMATS = [
    Format("mothur", header(r"label Group num\w+"), mothur.read_shared),
    Format("mothur", header("taxlevel rankID taxon daughterlevels total"), mothur.read_summary),
    Format("mothur", mothur.bare_signature, mothur.read_bare),
    Format(
        "mothur",
        header("taxonomy total"),
        partial(samples_in_columns, annotation="total", level=_without_root),
    ),
    Format("mothur", header("#Compressed Format:"), mothur.refuse_compressed),
    Format(
        "mothur",
        header("Representative_Sequence total"),
        partial(samples_in_columns, annotation="total"),
    ),
    Format("MetaPhlAn", header("(# ?)?clade_name"), partial(_ranked, annotation=_METAPHLAN_NOTES)),
    Format("Kraken's mpa", header("#Classification"), _ranked),
    Format(
        "Bracken",
        header("name taxonomy_id taxonomy_lvl kraken_assigned_reads"),
        partial(samples_in_columns, samples="(new_est_reads)"),
    ),
    Format(
        "Bracken",
        header(r"name taxonomy_id taxonomy_lvl .*_num"),
        partial(samples_in_columns, samples="(.*)_num"),
    ),
    Format(
        "Bracken",
        header("name taxonomy_id taxonomy_lvl(?! kraken_)"),
        partial(samples_in_columns, annotation="taxonomy_(id|lvl)"),
    ),
    Format(
        "HUMAnN",
        header("# ?(Gene Family|Pathway|Reaction)"),
        partial(samples_in_columns, level=_humann_level),
    ),
    Format(
        "featureCounts",
        header("Geneid Chr Start End Strand Length"),
        partial(samples_in_columns, annotation="Chr|Start|End|Strand|Length"),
    ),
    Format("MALLET", header("#doc (name|source) topic proportions?", offset=1), mallet.read),
    Format("BIOM", header("# ?(OTU[ _]?ID|Feature[ _]?ID)"), samples_in_columns),
    Format("BIOM", header("# Constructed from biom file", offset=1), samples_in_columns),
    Format("Kraken's mpa", partial(_first_lineage, counts=True), _lineages),
    Format("MetaPhlAn", partial(_first_lineage, counts=False), _lineages),
    Format("MALLET", mallet.bare_signature, mallet.read),
    Format("Kraken", _kraken_report, _refuse_report),
    Format("R's write.table", _names_above_row_names, _write_table),
]


def read_grid(grid: Grid, options: Options) -> Table:
    """The samples in rows, by the first format that fits, or else as a plain table."""
    for known in FORMATS:
        at = known.signature(grid)
        # Long form and a file without labels are the user's word against any format of samples.
        overruled = options.long or options.labels is False
        if at is not None and (known.read is _write_table or not overruled):
            try:
                return named(known.read(grid, at, options), known.name, options)
            except ValueError as error:
                raise ValueError(f"format {known.name}: {error}") from error
    if grid.index is None:
        return read_plain(grid, find_layout(grid.head, options, grid.spaced), options)
    layout = layout_from(grid.head, 1, grid.head[0], max(map(len, grid.head)), [])
    return read_plain(grid, layout, options, grid.index)


def named(table: Table, name: str, options: Options) -> Table:
    """A known format's table, turned the other way if the user says so."""
    turn = options.transpose is not None and options.transpose != table.was_transposed
    table = table.transposed() if turn else table
    omits = table.omits_absent or (name in _OMIT_ABSENT and not turn)
    return replace(table, notes=[f"format {name}", *table.notes], omits_absent=omits)
