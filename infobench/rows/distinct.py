"""Repeated rows, found by their hashes and confirmed entry by entry."""

import numpy as np

from infobench.kernels.compile import kernel
from infobench.kernels.threads import run_tasks, thread_count
from infobench.rows.entries import Entries, take
from infobench.rows.inputs import Rows, is_implicit

_ENTRIES_PER_TASK, _ROWS_PER_TASK = 1 << 18, 1 << 14


def first_copies(rows: Rows) -> tuple[np.ndarray, np.ndarray, int]:
    """For each row the first that equals it, and its hash however stored; how many are copies."""
    rows = rows.as_written() if is_implicit(rows) else rows
    entries, count = Entries.of(rows), rows.shape[0]
    hashes, first = np.empty(count, np.uint64), np.empty(count, np.intp)
    run_tasks(lambda s: _hash(*entries, s.start, hashes[s]), entries.tasks(_ENTRIES_PER_TASK))
    parts = min(thread_count(), count // _ROWS_PER_TASK + 1)
    copies = run_tasks(lambda part: _match(*entries, hashes, part, parts, first), range(parts))
    return first, hashes, sum(copies)


def distinct_rows(rows: Rows) -> np.ndarray:
    """The numbers of the rows that equal no earlier one, in order."""
    return np.flatnonzero(first_copies(rows)[0] == np.arange(rows.shape[0]))


def count_distinct(rows: Rows, enough: int) -> int:
    """How many distinct rows there are, or at least `enough`."""
    count = len(distinct_rows(take(rows, slice(4 * enough))))
    return count if count >= enough else len(distinct_rows(rows))


@kernel
def _hash(
    values: np.ndarray, bounds: np.ndarray, columns: np.ndarray, first: int, hashes: np.ndarray
) -> None:
    """For the rows from the `first` on. A zero of either sign adds nothing, stored or not."""
    for row in range(len(hashes)):
        total, start = np.uint64(0), bounds[first + row]
        for at in range(start, bounds[first + row + 1]):
            value = np.float64(values[np.uintp(at)])
            column = np.intp(columns[np.uintp(at)]) if columns.size else at - start
            word = np.float64(value).view(np.uint64)
            for _ in range(2):
                word = (word ^ (word >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
                word += np.uint64(column)
            word = (word ^ (word >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
            total += word ^ (word >> np.uint64(32)) if value != 0 else np.uint64(0)
        hashes[row] = total


@kernel
def _match(
    values: np.ndarray,
    bounds: np.ndarray,
    columns: np.ndarray,
    hashes: np.ndarray,
    share: int,
    shares: int,
    first: np.ndarray,
) -> int:
    """Fill in `first` for one share of the hashes, by open addressing; count the copies."""
    mine, count, size = np.empty(len(hashes), np.intp), 0, 1
    for row in range(len(hashes)):
        mine[count] = row
        count += np.intp(hashes[row] >> np.uint64(32)) * shares >> 32 == share
    while size <= 2 * count:
        size *= 2
    table, copies = np.zeros(size, np.intp), count  # it holds a row's number plus 1
    for row in mine[:count]:
        slot = np.intp(hashes[row]) & (size - 1)
        while table[slot]:
            other = table[slot] - 1
            if hashes[other] == hashes[row]:
                a, b, length = bounds[row], bounds[other], bounds[row + 1] - bounds[row]
                same = bounds[other + 1] - b == length
                for k in range(length if same else 0):
                    same &= values[a + k] == values[b + k]
                    same &= columns.size == 0 or columns[a + k] == columns[b + k]
                if same:
                    break
            slot = (slot + 1) & (size - 1)
        else:
            table[slot], copies = row + 1, copies - 1
        first[row] = table[slot] - 1
    return copies
