"""Evidence that a table has a second reading. Each is a refusal that names the options for both."""

import numpy as np
import pandas as pd

from infobench.rows.inputs import is_sparse
from infobench.tables import words
from infobench.tables.layout import Layout
from infobench.tables.levels import nest
from infobench.tables.numerals import is_number
from infobench.tables.patterns import are_shares, are_whole, have_one_sum
from infobench.tables.records import plain_values
from infobench.tables.references import refer_to, refer_to_row
from infobench.tables.suspects import EDGE, MOST_ROWS, are_mostly, is_counted_word, suspects, top
from infobench.tables.table import Options, Table, is_numbered, quoted


def doubt_long_form(table: Table, layout: Layout) -> None:
    if _looks_long(table, layout.width - layout.left - len(layout.numeric)):
        raise ValueError(
            "it may be in long form, with a line for each sample, feature and count; say which "
            "with --long or --no-long (in Python, long=)"
        )


def _looks_long(table: Table, beside: int) -> bool:
    """So many columns stand `beside` the numbers."""
    values, d = top(table.values), len(table.columns)
    if d > 3 or d + beside < 3:
        return False
    counts = [bool(words.names_count(str(name))) for name in table.columns]
    if beside > 2 and d == 1 and words.names_row_numbers(table.rows.name or ""):
        return True
    if beside > 1:  # text names the features
        return all(counts) or ((d == 1 or any(counts)) and table.rows.has_duplicates)
    keys = [table.rows[: len(values)]] * beside + [
        pd.Index(c) for c in values.T[:-1] if are_whole(c)
    ]
    if d + beside > 3 or len(keys) < 2 or not all(key.has_duplicates for key in keys):
        return False
    in_runs = any((key[1:] != key[:-1]).sum() < key.nunique() > 1 for key in keys)
    likely = counts[-1] or (in_runs and len(values) >= (4 if beside else 8))
    return likely and pd.MultiIndex.from_arrays(keys).is_unique


def doubt_labels(table: Table, layout: Layout) -> None:
    """Numbers label nothing if they repeat, or count a word such as "name" among other words."""
    labels, j = table.rows, layout.labels[0]
    if not all(is_number(x) and not words.has_leading_zero(x) for x in labels[:MOST_ROWS]):
        return
    name, numbers = labels.name or "", plain_values(labels[:MOST_ROWS])
    if labels.has_duplicates:
        why = f"they are numbers that repeat, such as {labels[labels.duplicated()][0]}"
    elif _may_count(name, numbers, table):
        why = "it may count that word, as the others seem to count theirs"
    elif _complete_shares(numbers, table):
        why = "each row's shares add up only with it"
    else:
        return
    column = refer_to(j, layout.names)
    raise ValueError(
        f"the column {layout.title(j)} seems to hold the labels, but {why}; pass --label-column "
        f"{column} if they are labels, --keep {column} if they are data, or else --drop {column} "
        "(in Python, label_column=, keep= or drop=)"
    )


def _may_count(name: str, numbers: np.ndarray, table: Table) -> bool:
    """A heading such as "sample" is taken at its word, unless "the" or "of" stands beside it."""
    if len(numbers) < 2 or np.ptp(numbers) < len(numbers) or is_numbered(table.columns):
        return False
    is_prose = any(map(words.is_function_word, table.columns))
    return (is_prose or not words.names_plainly(name)) and is_counted_word(name, numbers, table, 2)


def _complete_shares(numbers: np.ndarray, table: Table) -> bool:
    values = table.values[:MOST_ROWS]
    if len(numbers) != len(values) or len(values) < 2 or are_shares(values):
        return False
    return are_shares(np.column_stack([numbers, values]))


def doubt_columns(table: Table, layout: Layout, options: Options) -> None:
    """The table's columns are the layout's numeric ones."""
    unlabelled = not layout.labels and options.labels is None
    vouched = layout.kept | ({layout.numeric[0]} if options.labels is False else set())
    found = {
        layout.numeric[j]: why
        for j, why in suspects(table, unlabelled)
        if layout.numeric[j] not in vouched
    }
    edges = dict.fromkeys(layout.numeric[:EDGE] + layout.numeric[-EDGE:])
    padded = [j for j in edges if any(map(words.has_leading_zero, layout.column(j)))]
    if 2 * len(padded) < len(edges):
        found |= {j: "has leading zeros, as codes do" for j in padded if j not in vouched}
    if options.transpose:
        found |= {j: why for j, why in _measures(layout).items() if j not in vouched}
    _refuse_columns(found, layout, unlabelled)


def doubt_samples(layout: Layout) -> None:
    """Users add columns about the features to a format that has a sample in each column."""
    found = {j: why for j, why in _measures(layout).items() if j not in layout.kept}
    _refuse_columns(found, layout, unlabelled=False)


def _measures(layout: Layout) -> dict[int, str]:
    names = layout.names
    about = [j for j in layout.numeric if names and words.names_measure(names[j])]
    return dict.fromkeys(about, "may describe the features")


def _refuse_columns(found: dict[int, str], layout: Layout, unlabelled: bool) -> None:
    if not found:
        return
    causes = "; ".join(f"the column {layout.title(j)} {why}" for j, why in found.items())
    advice = _drop_or_keep([refer_to(j, layout.names) for j in found])
    if unlabelled:
        first = min(found)
        option = (
            "--labels"
            if first == layout.left
            else f"--label-column {refer_to(first, layout.names)}"
        )
        advice += f". If {layout.title(first)} names the rows, pass {option}"
    raise ValueError(f"{causes}; {advice}")


def doubt_rows(table: Table, options: Options) -> None:
    """The same for a file whose features are its rows, which are `table`'s columns."""
    if is_numbered(table.columns):
        return
    rows = ((table.columns[j], why) for j, why in suspects(table, False))
    if found := {label: why for label, why in rows if not options.keeps(label)}:
        causes = "; ".join(f"the row {quoted(label)} {why}" for label, why in found.items())
        raise ValueError(f"{causes}; {_drop_or_keep(list(map(refer_to_row, found)))}")


def doubt_orientation(table: Table, left_out: list[str]) -> None:
    """`left_out` names the columns of text beside the table."""
    if why := _why_in_columns(table, left_out):
        raise ValueError(
            f"{why}, so its samples seem to be the columns; pass --transpose if they are, and "
            "--no-transpose if they are the rows (in Python, transpose=)"
        )


def _drop_or_keep(references: list[str]) -> str:
    drops, keeps = (" ".join(f"{flag} {r}" for r in references) for flag in ("--drop", "--keep"))
    mixed = ", or some of each" if references[1:] else ""
    return (
        f"pass {drops} if that is no data, and {keeps} if it is{mixed} (in Python, drop= or keep=)"
    )


def _why_in_columns(table: Table, left_out: list[str]) -> str | None:
    values = table.values
    if min(values.shape) < 2 or have_one_sum(
        (values if is_sparse(values) else top(values)).sum(axis=1)
    ):
        return None
    if have_one_sum(values[:, :3].sum(axis=0)) and have_one_sum(sums := values.sum(axis=0)):
        return f"each column sums to {np.median(sums):.6g}, and the rows do not"
    if is_numbered(table.rows) or _are_features(table.columns):
        return None
    if _are_features(table.rows):
        return f"its rows have labels such as {quoted(table.rows[-1][:40])}"
    if are_mostly(words.is_sample, table.columns) and not are_mostly(words.is_sample, table.rows):
        return f"its columns have names such as {quoted(table.columns[-1][:40])}"
    if nest(table.rows[:MOST_ROWS]):
        return "some of its rows are parts of others, by their labels"
    if words.names_features(table.rows.name or "") and not _are_specimens(table):
        return f"its rows are headed {quoted(table.rows.name)}"
    taxonomy = [name for name in left_out if words.names_taxonomy(name)]
    return f"its rows have a {quoted(taxonomy[0])}" if taxonomy else None


def _are_specimens(table: Table) -> bool:
    """Whether the rows are measurements of many animals or plants, labelled by a few species."""
    return 10 * table.rows.nunique() <= len(table.rows) and not are_whole(top(table.values))


def _are_features(labels: pd.Index) -> bool:
    return are_mostly(lambda label: words.is_feature(label) or words.is_accession(label), labels)
