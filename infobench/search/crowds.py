"""Queries that the filter leaves many candidates, as it does inside a tight clump.

Those that share candidates are ranked together, by tiles or a filter centred on them alone.
"""

from collections.abc import Iterator

import numpy as np

from infobench.kernels import costs
from infobench.kernels.threads import spans
from infobench.tiles.pending import set_bits
from infobench.tiles.plans import Rates

# So many queries repay a filter of their own.
LARGE_GROUP = 64
_PAIRS_AT_ONCE = 1 << 18
# Looking for groups ends after so many in a row were not worth their tiles.
_PATIENCE = 4
# Queries are compared with a group's leader in about so many of its words.
_WORDS_COMPARED = 24


class Crowds:
    """Shares out candidates between tiles and single pairs.

    Each of the `queries` has a row of `marks`, with a bit for every row from the `first` on.
    """

    def __init__(self, queries: np.ndarray, marks: np.ndarray, first: int, rates: Rates) -> None:
        self._queries, self._marks, self._first, self._rates = queries, marks, first, rates
        self._sizes = _counts(marks)
        self._groups: list[tuple[np.ndarray, np.ndarray]] = []
        self._alone = np.ones(len(marks), np.bool_)
        unseen, failures = np.arange(len(marks)), 0
        while len(unseen) > 1 and failures < _PATIENCE:
            words = np.flatnonzero(marks[unseen[0]])
            words = words[:: len(words) // _WORDS_COMPARED + 1]
            leader = marks[unseen[:1, None], words]
            joins = 8 * _counts(marks[unseen[:, None], words] & leader) >= _counts(leader)
            failures = 0 if self._forms_group(unseen[joins]) else failures + 1
            unseen = unseen[~joins]
        if self._alone.any():
            self._forms_group(np.flatnonzero(self._alone))

    def groups(self, most: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Queries, and all the rows that any of them may need, in pieces of at `most` so many.

        Those of a `LARGE_GROUP` are eight times as long.
        """
        return [
            (self._queries[members], rows[span] + self._first)
            for members, rows in self._groups
            for span in spans(len(rows), most * (8 if len(members) >= LARGE_GROUP else 1))
        ]

    def pairs(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The queries that are in no group, each with its own candidates."""
        alone = np.flatnonzero(self._alone)
        for span in spans(len(alone), _PAIRS_AT_ONCE // self._sizes.max(initial=1)):
            i, j = set_bits(self._marks[alone[span]], self._sizes[alone[span]].sum())
            yield self._queries[alone[span]][i], j + self._first

    def _forms_group(self, members: np.ndarray) -> bool:
        union = np.bitwise_or.reduce(self._marks[members], keepdims=True)
        size, rates = _counts(union)[0], self._rates
        if group_cost(rates, len(members), size) >= self._sizes[members].sum() * rates.per_term:
            return False
        self._groups.append((members, set_bits(union, size)[1]))
        self._alone[members] = False
        return True


def group_cost(rates: Rates, queries: float, rows: float) -> float:
    """Nanoseconds to find a group, to gather its rows and to rank them."""
    return costs.GROUP_START + 1.3 * rates.of_tiles(queries, rows)


def _counts(marks: np.ndarray) -> np.ndarray:
    return np.bitwise_count(marks).sum(axis=1, dtype=np.intp)
