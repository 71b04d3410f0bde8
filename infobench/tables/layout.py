"""Where the titles, the names, the labels and the numbers are, judged from a file's first rows."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from infobench.tables.numerals import is_number
from infobench.tables.table import Options, counted, quoted

Record = list[str]

_HEAD_ROWS, _HEAD_CELLS, _FEWEST_ROWS = 60, 10_000, 4
_MOST_TITLES = 10_000
_BIOM_TITLE, _BIOM_CORNER = "# constructed from biom file", "#otu id"
_NAMES_ANNOTATION = re.compile(
    r"taxonomy|consensus ?lineage|numotus|(.*[ _.-]|#?sample)?id", re.I
).fullmatch
_NAMES_LABELS = re.compile(
    r"#? ?((sample|subject|patient|site|row|doc|document|item|feature|otu|taxon|gene)s?"
    r"[ _.-]?(id|name|no|number)?|(.*[ _.-])?(id|name|label)s?|index|unnamed: 0)",
    re.I,
).fullmatch
_MAY_NAME_LABELS = re.compile(
    r"year|month|week|day|date|time|plot|station|replicate|zip|code|number|nr\.?|no\.|#", re.I
).fullmatch
_NAMES_ROW_NUMBERS = re.compile(r"|index|unnamed: 0", re.I).fullmatch
_IS_MISSING = re.compile(
    r"|#?n/?a|nan|null|none|n\.?d\.?|[-+]?inf(inity)?|[-–.?#]+|#.*[!?]", re.I
).fullmatch
_PLAIN_NUMBER = re.compile(r"-?[0-9]{0,20}[.,]?[0-9]{1,30}(e[-+]?[0-9]{1,2})?", re.I).fullmatch
_LEADING_ZERO = re.compile(r"0[0-9]+").fullmatch


@dataclass(frozen=True)
class Layout:
    start: int  # the first record of data
    names: Record | None  # of all columns
    label_column: int | None
    numeric: range
    left: int  # the columns before this are empty, and so are those from `width` on
    width: int
    is_biom: bool
    notes: list[str]


def clean(cell: str) -> str:
    return cell.strip().strip("\0")


def is_remark(record: Sequence[str]) -> bool:
    """Whether this is an empty line, a comment or a code fence."""
    filled = [cell for cell in record if cell]
    if not filled:
        return True
    commented = filled[0].startswith(("#", "```")) and bool(record[0])
    return commented and (filled[0] == "#" or not any(map(is_number, filled)))


def take_head(records: Iterable[Record]) -> list[Record]:
    """Enough records to tell the layout: the titles, and some rows of numbers."""
    head, rows, cells = [], 0, 0
    for record in islice(records, _MOST_TITLES):
        head.append(record)
        if any(map(is_number, record)) and not record[0].startswith("#"):
            rows, cells = rows + 1, cells + len(record)
        if rows >= _HEAD_ROWS or (rows >= _FEWEST_ROWS and cells >= _HEAD_CELLS):
            break
    return head


def find_layout(
    head: list[Record], options: Options, spaced: bool = False, names: Record | None = None
) -> Layout:
    """`spaced` says that runs of spaces split the cells, and so the words of titles too.

    `names` are the columns', where the format keeps them apart from the rows.
    """
    head = [_trimmed(record) for record in head]
    first, width = _first_full_row(head, spaced)
    header, start = (None, 0) if names else _find_header(head, first, width, options, spaced)
    body = [record for record in head[start:] if not is_remark(record)]
    if not body:
        raise ValueError("it has a header but no rows of numbers")
    if header is not None:
        names = _uncommented(head[header], spaced)
        if len(names) == width - 1 and _has_row_names(body):
            names = ["", *names]
    width = max(width, len(names or ()))
    body = [record + [""] * (width - len(record)) for record in body]
    names = names and names + [""] * (width - len(names))
    left = next(j for j in range(width) if any(row[j] for row in [*body, names or body[0]]))

    above = [" ".join(record) for record in head[: start if header is None else header] if record]
    is_biom = any(title.lower().startswith(_BIOM_TITLE) for title in above) or (
        _BIOM_CORNER in map(str.lower, names or ())
    )
    label, numeric = _find_columns(body, names, range(left, width), is_biom, options)
    notes = [f"skipped {counted(len(above), 'title line')}"] if above else []
    # Numbers can be names, so say where none were taken for such.
    if not names and label is not None and options.header is None:
        notes.append(f"no header, so the row {quoted(body[0][label])} is data")
    if names and label is None and options.labels is None:
        notes.append(f"no labels, so the column {quoted(names[numeric.start])} is data")
    for j in range(left, width):
        if j != label and j not in numeric:
            kind = "text column" if _is_text([record[j] for record in body]) else "column"
            notes.append(f"left out the {kind} {quoted(names[j]) if names else j}")
    return Layout(start, names, label, numeric, left, width, is_biom, notes)


def _trimmed(record: Record) -> Record:
    end = len(record)
    while end and not record[end - 1]:
        end -= 1
    return record[:end]


def _numbers(record: Sequence[str]) -> int:
    return sum(1 for _ in filter(is_number, record))


def _words(record: Sequence[str]) -> int:
    return sum(not _IS_MISSING(cell) for cell in record)


def _first_full_row(head: list[Record], spaced: bool) -> tuple[int, int]:
    """The first record shaped like those that hold most of the numbers, and its length."""
    counts = [0 if is_remark(record) else _numbers(record) for record in head]
    by_length: Counter[int] = Counter()
    for record, count in zip(head, counts, strict=True):
        by_length[len(record)] += count
    if not by_length.total():
        raise ValueError("it holds no rows of numbers" if any(head) else "it is empty")
    width = max(by_length, key=lambda length: (by_length[length], length))
    shaped = [i for i, record in enumerate(head) if len(record) == width]
    most = max(counts[i] for i in shaped)
    if spaced and counts[shaped[0]] < most and not head[shaped[0] + 1]:
        del shaped[0]  # a title, such as "Table 1 of 2", above an empty line
    return next(i for i in shaped if 2 * counts[i] >= most), width


def _find_header(
    head: list[Record], first: int, width: int, options: Options, spaced: bool
) -> tuple[int | None, int]:
    """The header's record, if there is one, and the first record of data."""
    body = [record for record in head[first:] if not is_remark(record)]
    if options.header is not False:
        numbered = bool(body[1:]) and _is_numbered_header(body[0], body[1:], None)
        if numbered:
            return first, first + 1
        found = _worded_header(head[:first], body, width, options, spaced)
        if found is not None:
            return found, found + 1
    # A first row with gaps is a row, to be refused later, and not a title to pass over.
    start = first
    while start and _may_be_data(head[start - 1], width):
        start -= 1
    one_short = start == first - 1 and _numbers(head[start]) == len(head[start]) == width - 1
    if options.header is not False and one_short and _is_text([record[0] for record in body]):
        return start, first  # R's way, with numbers for names
    if options.header is False:
        return None, start
    if options.header and start < first and len(head[first - 1]) == width:
        return first - 1, first
    if options.header or (body[1:] and _is_numbered_header(body[0], body[1:], options)):
        return first, first + 1
    return None, start


def _may_be_data(record: Record, width: int) -> bool:
    return not is_remark(record) and (len(record) == width or _numbers(record) > 0)


def _worded_header(
    above: list[Record], body: list[Record], width: int, options: Options, spaced: bool
) -> int | None:
    """The line most like a header in the last paragraph that has one."""
    best, best_fit = None, (False, 0)
    needed = max(_numbers(body[0]) // 2, 1)
    for place in reversed(range(len(above))):
        if not above[place]:
            if best is not None:
                break
            continue
        names = _uncommented(above[place], spaced)
        commented = above[place][0].startswith("#")
        if len(names) > width:
            fits = not spaced and (not commented or names[0].lower() == _BIOM_CORNER)
        elif len(names) == width - 1:
            fits = not commented and options.labels is not False and _has_row_names(body)
        else:
            fits = len(names) == width
        words = _words(names[1:] if len(names) >= width > 1 else names)
        named = bool(names) and _NAMES_LABELS(names[0])
        fit = (len(names) == width, min(words, width - 1))
        if fits and words >= needed and (named or 2 * _numbers(names) < words) and fit >= best_fit:
            best, best_fit = place, fit
    return best


def _uncommented(record: Record, spaced: bool) -> Record:
    """A header without the "# " that NumPy puts before it."""
    if spaced and " ".join(record[:2]).lower() == _BIOM_CORNER:
        return [" ".join(record[:2]), *record[2:]]
    if spaced and record[0] == "#":
        return record[1:]
    return [record[0].removeprefix("# "), *record[1:]]


def _has_row_names(body: list[Record]) -> bool:
    """Whether the first column is what R writes under a header that is one name short."""
    cells = [record[0] for record in body]
    return _is_text(cells) or (all(map(str.isdecimal, cells)) and _rises(_values(cells), least=2))


def _is_numbered_header(top: Record, rest: list[Record], options: Options | None) -> bool:
    """Whether a row of numbers names the columns, as years, wavelengths or sample ids do.

    Without `options`, only the plainest sign counts: a corner such as "id".
    """
    left = next(j for j in range(len(top)) if top[j] or any(any(r[j : j + 1]) for r in rest))
    corner, below = top[left], [record[left] for record in rest if len(record) > left]
    if _NAMES_LABELS(corner) and not any(map(_NAMES_LABELS, below)):
        return True
    if options is None:
        return False
    names, others = _values(top[left:]), [_values(record[left:]) for record in rest]
    if not corner and (_is_text(below) or _rises(_values(top[left + 1 :]), least=2)):
        return True
    if all(map(_LEADING_ZERO, filter(is_number, top))) and not any(map(_LEADING_ZERO, rest[0][1:])):
        return True
    whole = _rises(names) and _whole(names) and len(rest) > 1 and not any(map(_whole, others))
    if whole and np.array_equal(names, np.arange(len(names))):  # as pandas numbers its columns
        return True
    if whole or _stands_out(names, others, _is_text([corner, *below])):
        raise ValueError(
            f"its first row, {quoted(' '.join(top[:5]))}, may be data or the columns' names; "
            "say which with --header or --no-header (in Python, header=)"
        )
    return False


def _stands_out(top: np.ndarray, rest: list[np.ndarray], labelled: bool) -> bool:
    """Whether the first row of numbers has a pattern that the others lack, as names would."""
    if len(set(top)) < max(len(top), 2):
        return False
    if _are_years(top) and not any(map(_are_years, rest)):
        return True
    if len(rest) > 1 and _whole(top) and all(map(_are_shares, rest)) and not _are_shares(top):
        return True
    if labelled and _steps_evenly(top) and not any(map(_steps_evenly, rest)):
        return True
    return (
        _rises(top)
        and not any(map(_rises, rest))
        and (len(top) >= 6 or top[0] >= 1000)
        and (len(rest) > 4 or _steps_evenly(top))
    )


def _find_columns(
    body: list[Record], names: Record | None, span: range, is_biom: bool, options: Options
) -> tuple[int | None, range]:
    """The column of labels, and those of numbers. Columns of text may stand at either side."""

    def is_annotation(j: int) -> bool:
        cells = [record[j] for record in body if not _LEADING_ZERO(record[j])]
        if names and _NAMES_ANNOTATION(names[j]):
            return True
        return (len(body) > 1 or is_biom) and not _numbers(cells) and _words(cells) > 0

    left, right = span.start, span.stop
    while right > left + 1 and is_annotation(right - 1):
        right -= 1
    labelled = options.labels
    if labelled is None:
        before_text = names is not None and left + 2 < right and is_annotation(left + 1)
        rows = [record[left:right] for record in body]
        name = names[left] if names else None
        labelled = is_biom or before_text or _starts_with_labels(rows, name)
    label = left if labelled else None
    left += bool(labelled)
    if labelled and options.labels is None and names and left + 1 < right:
        numbers, cells = ([record[j] for record in body] for j in (left - 1, left))
        # Before the real labels, pandas and R write the rows' numbers, and mothur a constant.
        counting = _NAMES_ROW_NUMBERS(names[left - 1]) and all(map(str.isdecimal, numbers))
        if counting or len(set(numbers)) == 1 < len(numbers):
            distinct = len(set(cells)) == len(cells)
            if any(map(_LEADING_ZERO, cells)) or (
                distinct and (_NAMES_LABELS(names[left]) or is_annotation(left))
            ):
                label, left = left, left + 1
    while labelled and left < right and is_annotation(left):
        left += 1
    if left == right:
        raise ValueError("it has no column of numbers beside its labels")
    if options.labels is None and not labelled:
        unique = (j for j in range(right, span.stop) if len({r[j] for r in body}) == len(body))
        label = next(unique, None)
    return label, range(left, right)


def _starts_with_labels(rows: list[Record], name: str | None) -> bool:
    cells = [row[0] for row in rows]
    if name is not None and (not name or _NAMES_LABELS(name)) and len(rows[0]) > 1:
        return True
    if _is_text(cells):
        return True
    ids, others = _values(cells), [_values(row[1:]) for row in rows]
    if len(rows[0]) < 3:
        return False
    distinct = len(rows) > 2 and _whole(ids) and len(set(ids)) == len(rows)
    counting = (len(ids) > 4 and (np.diff(ids) == 1).all()) or _rises(ids, least=10)
    like_ids = distinct and (all(map(_are_shares, others)) or (counting and not _ramps(others)))
    if like_ids or _MAY_NAME_LABELS(name or ""):
        raise ValueError(
            f"its first column, {quoted(' '.join(cells[:5]))}, may be data or the rows' labels; "
            "say which with --labels or --no-labels (in Python, labels=)"
        )
    return False


def _ramps(rows: list[np.ndarray]) -> bool:
    """Whether these rows count upwards too, which makes a first column that does so ordinary."""
    return all(map(len, rows)) and _rises(np.array([row[0] for row in rows]))


def _is_text(cells: Sequence[str]) -> bool:
    """Most cells must be words: one word among numbers is a bad cell, and so is NA with no word."""
    filled, numbers = [cell for cell in cells if cell], _numbers(cells)
    return any(map(_LEADING_ZERO, cells)) or (2 * numbers < len(filled) and _words(cells) > numbers)


def _values(cells: Sequence[str]) -> np.ndarray:
    """The plainly written numbers among the cells."""
    return np.array([float(cell.replace(",", ".")) for cell in filter(_PLAIN_NUMBER, cells)])


def _rises(values: np.ndarray, least: int = 3) -> bool:
    return len(values) >= least and bool((values[1:] > values[:-1]).all())


def _steps_evenly(values: np.ndarray) -> bool:
    return len(values) > 2 and values[0] != values[1] and bool(np.ptp(np.diff(values)) == 0)


def _are_years(values: np.ndarray) -> bool:
    return len(values) > 0 and _whole(values) and 1900 <= values.min() <= values.max() <= 2100


def _are_shares(values: np.ndarray) -> bool:
    return bool(abs(values.sum() - 1) < 0.02 or abs(values.sum() - 100) < 0.5)


def _whole(values: np.ndarray) -> bool:
    return bool((values == np.floor(values)).all())
