"""Where the titles, the header and the rows of data are, judged from a file's first records."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from infobench.tables import words
from infobench.tables.numerals import is_number
from infobench.tables.patterns import (
    are_distinct,
    are_shares,
    are_whole,
    are_years,
    count_up,
    rise,
    step_evenly,
)
from infobench.tables.records import (
    Record,
    count_filled,
    count_numbers,
    is_remark,
    is_text,
    plain_values,
)
from infobench.tables.table import Options, bare, counted, quoted


@dataclass(frozen=True)
class Layout:
    """The rows' part is found here, and the columns' in `columns.py`."""

    start: int  # the first record of data
    names: Record | None  # of all columns
    body: list[Record]  # the first rows of data, at full width
    left: int  # the columns before this are empty, and so are those from `width` on
    width: int
    notes: list[str]
    labels: list[int] = field(default_factory=list)
    numeric: list[int] = field(default_factory=list)
    kept: frozenset[int] = frozenset()  # numeric by the user's word
    settled: frozenset[str | int] = frozenset()  # the references that named columns

    def column(self, j: int) -> list[str]:
        return [record[j] for record in self.body]

    def title(self, j: int) -> str:
        """A column's name or else its position, for a message."""
        return quoted(self.names[j]) if self.names and self.names[j] else str(j)


def find_layout(head: list[Record], options: Options, spaced: bool) -> Layout:
    """`spaced` says that runs of spaces split the cells, and so the words of titles too."""
    first, width = _first_full_row(head, spaced)
    header, start = _find_header(head, first, width, options, spaced)
    names = None if header is None else uncommented(head[header], spaced)
    if names and len(names) == width - 1 and _may_have_row_names(_rows(head[start:])):
        names = ["", *names]
    titles = sum(map(bool, head[: start if header is None else header]))
    notes = [f"skipped {counted(titles, 'title line')}"] if titles else []
    return layout_from(head, start, names, max(width, len(names or ())), notes)


def layout_from(
    head: list[Record], start: int, names: Record | None, width: int, notes: list[str]
) -> Layout:
    body = [record + [""] * (width - len(record)) for record in _rows(head[start:])]
    if not body:
        raise ValueError("it has a header but no rows of numbers")
    names = names and names + [""] * (width - len(names))
    left = next(j for j in range(width) if any(row[j] for row in [*body, names or body[0]]))
    return Layout(start, names, body, left, width, notes)


def uncommented(record: Record, spaced: bool) -> Record:
    """A header without the "# " that NumPy puts before it."""
    if spaced and record[0] == "#":
        record = record[1:]
    if spaced and " ".join(record[:2]).lower().lstrip("#") == "otu id":
        return [" ".join(record[:2]), *record[2:]]
    return [cell.removeprefix("# ") for cell in record[:1]] + record[1:]


def _rows(records: list[Record]) -> list[Record]:
    return [record for record in records if not is_remark(record)]


def _first_full_row(head: list[Record], spaced: bool) -> tuple[int, int]:
    """The first record shaped like those that hold most of the numbers, and its length."""
    counts = [0 if is_remark(record) else count_numbers(record) for record in head]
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
    top, *rest = body = _rows(head[first:])
    if options.header is not False:
        if rest and _has_a_corner(top, rest, options):
            return first, first + 1
        found = _worded_header(head[:first], body, width, options, spaced)
        if found is not None:
            return found, found + 1
    # A first row with gaps is a row, to be refused later, and not a title to pass over.
    start = first
    while start and _may_be_data(head[start - 1], width):
        start -= 1
    if options.header is False:
        return None, start
    one_short = start == first - 1 and count_numbers(head[start]) == len(head[start]) == width - 1
    if one_short and (options.header or is_text([record[0] for record in body])):
        return start, first  # R's way, with numbers for names
    if options.header and start < first and len(head[first - 1]) == width:
        return first - 1, first
    if options.header or (rest and _is_numbered_header(top, rest)):
        return first, first + 1
    return None, start


def _may_be_data(record: Record, width: int) -> bool:
    return not is_remark(record) and (len(record) == width or count_numbers(record) > 0)


def _worded_header(
    above: list[Record], body: list[Record], width: int, options: Options, spaced: bool
) -> int | None:
    """The line most like a header in the last paragraph that has one."""
    best, best_fit = None, (False, 0)
    needed = max(count_numbers(body[0]) // 2, 1)
    for place in reversed(range(len(above))):
        if not above[place]:
            if best is not None:
                break
            continue
        names = uncommented(above[place], spaced)
        commented = above[place][0].startswith("#")
        if len(names) > width:
            fits = not spaced and not commented
        elif len(names) == width - 1:
            fits = not commented and options.labels is not False and _may_have_row_names(body)
        else:
            fits = len(names) == width
        filled = count_filled(names[1:] if len(names) >= width > 1 else names)
        named = bool(names) and words.names_labels(names[0])
        fit = (len(names) == width, min(filled, width - 1))
        worded = filled >= needed and (named or 2 * count_numbers(names) < filled)
        if fits and worded and fit >= best_fit:
            best, best_fit = place, fit
    if best is not None and len(above[best]) == width - 1 and not options.header:
        _doubt_short_header(above[best], [record[0] for record in body], spaced)
    return best


def _doubt_short_header(names: Record, below: list[str], spaced: bool) -> None:
    """One name short, over numbers in no order: between spaces or alone, it may be a title."""
    if (spaced or len(names) == 1) and not (is_text(below) or rise(plain_values(below), least=2)):
        raise ValueError(
            f"its line {quoted(' '.join(names[:5]))} may be a title, or the names of all columns "
            "but a first one of labels; say which with --no-header or --header (in Python, header=)"
        )


def _may_have_row_names(body: list[Record]) -> bool:
    """Whether the first column is what R writes under a header that is one name short."""
    cells = [record[0] for record in body]
    return is_text(cells) or (all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells) > 1)


def _corner(top: Record, rest: list[Record]) -> tuple[int, list[str]]:
    """The first column that is not empty, and its cells below the top."""
    left = next(j for j in range(len(top)) if top[j] or any(any(r[j : j + 1]) for r in rest))
    return left, [record[left] for record in rest if len(record) > left]


def _has_a_corner(top: Record, rest: list[Record], options: Options) -> bool:
    """Whether a row with numbers starts with a name such as "id", or with that of the labels."""
    left, below = _corner(top, rest)
    name = bare(options.label_column or "")
    if name and not is_number(name) and name in top:
        return True
    return bool(words.names_labels(top[left])) and not any(map(words.names_labels, below))


def _is_numbered_header(top: Record, rest: list[Record]) -> bool:
    """Whether a row of numbers names the columns, as years, wavelengths or sample ids do."""
    left, below = _corner(top, rest)
    corner = top[left]
    names, others = plain_values(top[left:]), [plain_values(record[left:]) for record in rest]
    if not corner and (is_text(below) or rise(plain_values(top[left + 1 :]), least=2)):
        return True
    padded = all(map(words.has_leading_zero, filter(is_number, top)))
    if padded and not any(map(words.has_leading_zero, rest[0][1:])):
        return True
    whole = rise(names) and are_whole(names) and len(rest) > 1 and not any(map(are_whole, others))
    if whole and np.array_equal(names, np.arange(len(names))):  # as pandas numbers its columns
        return True
    labelled = is_text([corner, *below])
    odd_corner = not corner or (labelled and _is_unlike(corner, below))
    distinct = len(names) > 1 and are_distinct(names)
    if whole or (
        distinct and (_form_a_scale(names, others, labelled) or _are_ids(names, others, odd_corner))
    ):
        raise ValueError(
            f"its first row, {quoted(' '.join(top[:5]))}, may be data or the columns' names; "
            "say which with --header or --no-header (in Python, header=)"
        )
    return False


def _is_unlike(corner: str, below: list[str]) -> bool:
    """Whether the first label is a heading, by its word or beside labels that are all alike."""
    if words.names_features(corner) or all(map(words.is_feature, below)):
        return not (words.is_feature(corner) or any(map(words.names_features, below)))
    stems = {label[:2] for label in below}
    alike = len(stems) == 1 and below[0][:2].isalpha() and corner[:2] not in stems
    numbered = all(label[-1:].isdecimal() for label in below) and not corner[-1:].isdecimal()
    return len(below) > 1 and (numbered or alike)


def _form_a_scale(top: np.ndarray, rest: list[np.ndarray], labelled: bool) -> bool:
    """Whether the first row has an order that the others lack."""
    if are_years(top) and not any(map(are_years, rest)):
        return True
    numbering = count_up(top) and (top[0] == 0 or len(top) > 3)
    if (labelled or numbering) and step_evenly(top) and not any(map(step_evenly, rest)):
        return True
    if list(top) == [0, 1] and not any(map(are_shares, rest)) and all(map(are_whole, rest)):
        return all(row.max(initial=0) > 3 for row in rest)
    return (
        rise(top)
        and not any(map(rise, rest))
        and (len(top) >= 6 or top[0] >= 1000)
        and (len(rest) > 4 or step_evenly(top))
    )


def _are_ids(top: np.ndarray, rest: list[np.ndarray], odd_corner: bool) -> bool:
    """Whether the first row's distinct numbers are of another kind than those below."""
    if not are_whole(top) or top.min() < 0 or not all(map(len, rest)):
        return False
    if odd_corner:
        return True
    if len(rest) < 2 or top.min() == 0:
        return False
    if all(map(are_shares, rest)):
        return not are_shares(top)
    if len(top) > 2 and _towers(top, rest):
        return True
    if len(top) > 2 and _are_close(top) and not any(map(_are_close, rest)):
        return True
    return len(top) > 7 and len(rest) > 3 and all((row == 0).mean() > 0.25 for row in rest)


def _towers(top: np.ndarray, rest: list[np.ndarray]) -> bool:
    """Whether the row is far above the others, and no deeper sample of what they are samples of."""
    below = np.array([row for row in rest if len(row) == len(top)])
    if not len(below) or top.min() <= max(np.quantile(below, 0.9), 99):
        return False
    found, expected = below.sum(axis=0), top * (below.sum() / top.sum())
    return bool(np.ptp(top) < 10 * top.min() and ((found - expected) ** 2 > 16 * expected).any())


def _are_close(values: np.ndarray) -> bool:
    return bool(values.min() >= 100 and np.ptp(values) < 0.1 * values.min())
