"""Which columns hold the labels, which hold the numbers, and which are left out."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import groupby

from infobench.tables import words
from infobench.tables.layout import Layout
from infobench.tables.numerals import is_number
from infobench.tables.records import count_filled, count_numbers, is_text
from infobench.tables.references import find_column, refer_to
from infobench.tables.table import Options, counted, listed, quoted

_MOST_NOTED = 4


def with_columns(
    layout: Layout, options: Options, labels: Sequence[int] = (), unwanted: Collection[int] = ()
) -> Layout:
    """A file may say which are its `labels`, and `unwanted` columns that need no note."""
    found = {r: find_column(r, layout.names, layout.width) for r in (*options.drop, *options.keep)}
    dropped = {j for r in options.drop if (j := found[r]) is not None}
    kept = {j for r in options.keep if (j := found[r]) is not None}
    unwanted = {*unwanted, *labels} - kept
    labels = [j for j in labels if j not in dropped | kept]
    if options.label_column is not None:
        labels = [_label_column(layout, options)]
    if both := dropped & {*kept, *labels}:
        use = "kept" if both & kept else "the labels"
        raise ValueError(f"the column {layout.title(min(both))} is both dropped and {use}")
    span = [j for j in range(layout.left, layout.width) if j not in dropped and j not in unwanted]
    span = [j for j in span if j not in labels]

    def is_annotation(j: int) -> bool:
        is_named = layout.names is not None and bool(words.names_annotation(layout.names[j]))
        return j not in kept and (is_named or _is_words(layout, j))

    if options.long:
        labels, numeric = _long_columns(layout, span, labels)
    elif labels:
        displaced = layout.left not in kept and _is_headed_as_labels(layout, layout.left)
        numeric = _inner([j for j in span if j != layout.left or not displaced], is_annotation)
    else:
        labels, numeric = _labels_and_numbers(layout, span, options, is_annotation, kept)
    if not numeric:
        raise ValueError("it has no column of numbers beside its labels")
    if labels or options.labels is not None or not _is_words(layout, numeric[0]):
        _refuse_text_within(layout, numeric, kept)

    used = {*labels, *numeric} | (unwanted - dropped)
    out = [j for j in range(layout.left, layout.width) if j not in used]
    settled = frozenset(reference for reference, j in found.items() if j is not None)
    layout = replace(layout, labels=labels, numeric=numeric, kept=frozenset(kept), settled=settled)
    return replace(layout, notes=layout.notes + _left_out(layout, out))


def with_known_columns(
    layout: Layout, options: Options, label: int, unwanted: Collection[int]
) -> Layout:
    """For a format, which cannot do without its labels."""
    layout = with_columns(layout, options, [label], unwanted)
    if options.label_column is None and layout.labels != [label]:
        raise ValueError(
            f"the column {layout.title(label)} holds the labels; name another with --label-column"
        )
    return layout


def _label_column(layout: Layout, options: Options) -> int:
    assert options.label_column is not None
    label = find_column(options.label_column, layout.names, layout.width)
    if label is None:
        has = listed(layout.names) if layout.names else f"{layout.width} without names"
        raise ValueError(f"it has no column {quoted(str(options.label_column))}, but {has}")
    return label


def _is_words(layout: Layout, j: int) -> bool:
    if is_number(first := layout.body[0][j]) and not words.has_leading_zero(first):
        return False
    cells = [cell for cell in layout.column(j) if not words.has_leading_zero(cell)]
    return len(layout.body) > 1 and not count_numbers(cells) and count_filled(cells) > 0


def _is_headed_as_labels(layout: Layout, j: int) -> bool:
    return layout.names is not None and bool(
        not layout.names[j] or words.names_labels(layout.names[j])
    )


def _inner(span: list[int], is_annotation: Callable[[int], bool]) -> list[int]:
    """The columns without the annotations at either side."""
    left, right = 0, len(span)
    while left < right and is_annotation(span[right - 1]):
        right -= 1
    while left < right and is_annotation(span[left]):
        left += 1
    return span[left:right]


def _labels_and_numbers(
    layout: Layout,
    span: list[int],
    options: Options,
    is_annotation: Callable[[int], bool],
    kept: set[int],
) -> tuple[list[int], list[int]]:
    if not span:
        return [], []
    first, rest = span[0], span[1:]
    numbers = _inner(rest, is_annotation)
    labelled = options.labels
    if labelled is None and first not in kept:
        before_text = layout.names is not None and len(numbers) > 0 and numbers[0] != rest[0]
        headed = _is_headed_as_labels(layout, first) and len(numbers) > 0
        labelled = before_text or headed or is_text(layout.column(first))
    if labelled:
        if (
            options.labels is None
            and rest[1:]
            and _gives_way(layout, first, rest[0], is_annotation, kept)
        ):
            return [rest[0]], _inner(rest[1:], is_annotation)
        return [first], numbers
    numbers = [j for j in span if j <= (numbers or [first])[-1]]
    unique = (j for j in span[len(numbers) :] if _is_unique(layout.column(j)))
    return ([*unique][:1] if options.labels is None else []), numbers


def _gives_way(
    layout: Layout, first: int, second: int, is_annotation: Callable[[int], bool], kept: set[int]
) -> bool:
    """Whether the first column is row numbers or a repeated code, before the real labels."""
    numbers, cells = layout.column(first), layout.column(second)
    if not layout.names or second in kept:
        return False
    counting = words.names_row_numbers(layout.names[first]) and all(map(str.isdecimal, numbers))
    constant = len(set(numbers)) == 1 < len(numbers)
    if (counting or constant) and any(map(words.has_leading_zero, cells)):
        return True
    named = (counting or constant) and words.names_labels(layout.names[second])
    coded = not is_text(numbers) and not _is_unique(numbers)
    return _is_unique(cells) and bool(
        named or ((counting or constant or coded) and is_annotation(second))
    )


def _is_unique(cells: list[str]) -> bool:
    return len(set(cells)) == len(cells)


def _long_columns(
    layout: Layout, span: list[int], labels: list[int]
) -> tuple[list[int], list[int]]:
    """The columns of samples and of features, and that of counts."""
    names, columns = layout.names, labels[:2] + span
    if len(columns) == 4 and names:
        columns = [j for j in columns if j != layout.left or not words.names_row_numbers(names[j])]
    if len(columns) != 3:
        titles = ", ".join(map(layout.title, sorted(columns)[:10]))
        advice = "; leave the others out with --drop" if len(columns) > 3 else ""
        raise ValueError(
            f"long form has three columns, for sample, feature and count, but it has "
            f"{len(columns):,}: {titles}{advice}"
        )
    first, second, count = columns
    if names and words.names_count(names[second]) and not words.names_count(names[count]):
        second, count = count, second
    head, after = (names[first], names[second]) if names and not labels else ("", "")
    if not words.names_samples(head) and (words.names_samples(after) or words.names_features(head)):
        raise ValueError(
            f"long form starts with the sample, but it starts with {layout.title(first)}; name "
            f"the samples' column, as with --label-column {refer_to(second, names)}"
        )
    return [first, second], [count]


def _refuse_text_within(layout: Layout, numeric: list[int], kept: set[int]) -> None:
    """Numbers that text cuts off from the rest are seldom features."""
    texts = {j for j in numeric if j not in kept and _is_words(layout, j)}
    if not texts:
        return
    runs = [list(run) for is_out, run in groupby(numeric, texts.__contains__) if not is_out]
    main = set(max(reversed(runs), key=len, default=()))
    outside = [j for j in numeric if j not in main]
    drops = " ".join(f"--drop {refer_to(j, layout.names)}" for j in outside)
    cut_off = ", ".join(layout.title(j) for j in outside if j not in texts)
    doubt = f", which cuts {cut_off} off from the other numbers" if cut_off else ""
    raise ValueError(
        f"the column {layout.title(min(texts))} holds text, such as "
        f"{quoted(layout.body[0][min(texts)])}{doubt}; leave out every column that is no "
        f"feature, as with {drops} (in Python, drop=)"
    )


def _left_out(layout: Layout, columns: list[int]) -> list[str]:
    notes = [
        f"left out the {'text ' * is_text(layout.column(j))}column {layout.title(j)}"
        for j in columns[:_MOST_NOTED]
    ]
    if more := ", ".join(map(layout.title, columns[_MOST_NOTED:])):
        notes.append(f"left out {counted(len(columns) - _MOST_NOTED, 'more column')}, {more}")
    return notes
