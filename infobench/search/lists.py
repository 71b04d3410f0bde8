"""Dense rows in lists around centres. A query is searched, exactly, in its nearest few lists.

A batch goes list by list, so that a list is read from memory once for all queries that want it.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from infobench.kernels import costs
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.threads import run_tasks, shares
from infobench.rows.entries import take
from infobench.rows.inputs import Rows
from infobench.search.filter import Coded, Filter, keep_below, scan_limit
from infobench.search.found import Found
from infobench.search.heaps import NOBODY, offer_bound, sort_heaps
from infobench.search.pairs import Pairs
from infobench.search.ranking import first_by_codes
from infobench.search.scan import HEIGHT, WIDTH, scan_one, scan_strip
from infobench.tiles.plans import rates_for

# Nanoseconds in a task: enough to be worth a thread, and few enough for a prompt Ctrl-C.
_LEAST_TASK, _LONGEST_TASK = 3e5, 2e8
# The places for candidates that a task may hold.
_MOST_LISTED = 1 << 19


class Cells(NamedTuple):
    """The centres, and the one that each row belongs to."""

    centres: np.ndarray
    labels: np.ndarray


class Lists:
    """Its effort is the number of lists that a query visits."""

    def __init__(self, filter: Filter, rows: np.ndarray, cells: Cells) -> None:
        self._filter, self._rows, self.learnt = filter, rows, cells
        self._rates = rates_for(filter.lifting.divergence, rows.shape[1])
        sizes = np.bincount(cells.labels, minlength=len(cells.centres))
        self._order = np.argsort(cells.labels, kind="stable")
        self._starts = np.append(0, np.cumsum(sizes[sizes > 0]))
        self._centres = filter.code(take(cells.centres, np.flatnonzero(sizes)), 1)
        self._coded = filter.code(take(rows, self._order), 1)

    def takes(self, queries: Rows) -> bool:
        return type(queries) is np.ndarray

    def efforts(self, k: int) -> range:
        return range(1, len(self._starts))

    def time(self, k: int, effort: int, examined: float, evaluated: float) -> float:
        """Nanoseconds for a query of a batch that does so much work."""
        depth, lists = self._filter.lifting.depth, len(self._starts) - 1
        routing = costs.scan(lists, depth) + costs.selection(lists, effort)
        scanning = 1.3 * costs.scan(examined + WIDTH * effort, depth) + costs.LIST_VISIT * effort
        ranking = costs.selection(examined, k) + evaluated * (
            self._rates.per_term + costs.CANDIDATE
        )
        return (
            self._rates.per_row + costs.vector(costs.CODING * depth) + routing + scanning + ranking
        )

    def search(self, queries: np.ndarray, k: int, effort: int) -> Found:
        """A query that its lists leave too many candidates is unsure."""
        count, filter, room = len(queries), self._filter, 4 * k + 256
        each = self.time(k, effort, effort * len(self._rows) / (len(self._starts) - 1), k)
        most = min(_LONGEST_TASK / each, _MOST_LISTED / (room + effort))
        blocks, found = shares(count, _LEAST_TASK / each, most), Found.empty(count, k, math.inf)
        bracket = *map(float, filter.lifting.bracket), *self._coded.least_and_most
        lists, settings = (*self._coded[:3], self._starts), (filter.bias, k, bracket, room)
        pairs = Pairs(filter.lifting.divergence, queries, self._rows)

        def route(block: slice) -> tuple[np.ndarray, ...]:
            coded: Coded = filter.code(queries[block], 0)
            return *coded[:4], first_by_codes(coded.words, self._centres, filter.bias, effort)[1]

        routed = [np.concatenate(parts) for parts in zip(*run_tasks(route, blocks), strict=True)]
        # Queries that start in one list share most of the others, so they go to one task.
        order = np.argsort(routed[-1][:, 0], kind="stable")

        def visit(block: slice) -> None:
            own = order[block]
            i, j = _shortlist(tuple(map(readonly, routed)), own, lists, settings, *found[2:])
            pairs.rank(i, self._order[j], found.values, found.ids)

        run_tasks(visit, blocks)
        sort_heaps(found.values, found.ids)
        return found


@kernel
def _by_list(wanted: np.ndarray, own: np.ndarray, lists: int) -> tuple[np.ndarray, np.ndarray]:
    """Places in `own` by the turn in which they are served, and where each turn starts.

    Every list has two turns. The first is for queries that it is nearest to, and lowers their
    limits early.
    """
    effort, starts = wanted.shape[1], np.zeros(2 * lists + 2, np.intp)
    for query in own:
        for rank in range(effort):
            if wanted[query, rank] != NOBODY:
                starts[wanted[query, rank] + lists * (rank > 0) + 2] += 1
    for turn in range(2 * lists):
        starts[turn + 2] += starts[turn + 1]
    visitors = np.empty(starts[-1], np.uintp)
    for place in range(len(own)):
        for rank in range(effort):
            if wanted[own[place], rank] != NOBODY:
                turn = wanted[own[place], rank] + lists * (rank > 0) + 1
                visitors[starts[turn]] = place
                starts[turn] += 1
    return visitors, starts


@kernel
def _shortlist(
    routed: tuple[Any, ...],
    own: np.ndarray,
    lists: tuple[Any, ...],
    settings: tuple[Any, ...],
    work: np.ndarray,
    unsure: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs that include the k nearest rows in the lists that each of its `own` queries wants."""
    (words, query_terms, query_poles, masses, wanted), (panels, terms, poles, cuts) = routed, lists
    bias, k, (low, high, least, most), room = settings
    count, list_count = len(own), len(cuts) - 1
    uppers, sizes = np.empty((count, k)), np.zeros(count, np.intp)
    lowers, listed = np.empty((count, room + WIDTH)), np.empty((count, room + WIDTH), np.intp)
    for i in range(count):
        for place in range(k):
            uppers[i, place] = math.inf
    strip, limits = np.zeros((HEIGHT, words.shape[1]), np.int32), np.empty(HEIGHT, np.float32)
    values, hits = np.empty((HEIGHT, WIDTH), np.float32), np.empty(HEIGHT, np.int32)
    visitors, turns = _by_list(wanted, own, list_count)
    for turn in range(2 * list_count):
        top, which = turns[turn], turn if turn < list_count else turn - list_count
        start, stop = cuts[which], cuts[which + 1]
        while top < turns[turn + 1]:
            # A strip with spare places costs as much as three queries do one by one.
            height = min(turns[turn + 1] - top, HEIGHT) if turns[turn + 1] - top > 2 else 1
            for place in range(HEIGHT):
                limits[place] = -math.inf
            for place in range(height):
                i = visitors[top + place]
                query = np.uintp(own[i])
                work[query, 0] += stop - start
                for word in range(words.shape[1]):
                    strip[place, word] = words[query, word]
                if not unsure[query]:
                    limits[place] = scan_limit(uppers[i, 0], query_terms[query, 1])
            panel, end = start // WIDTH, -(-stop // WIDTH)
            while True:
                if height == 1:
                    panel = scan_one(strip, 0, limits, panels, panel, end, bias, values, hits)
                else:
                    panel = scan_strip(strip, 0, limits, panels, panel, end, bias, values, hits)
                if panel == end:
                    break
                first = panel * WIDTH
                inside = (1 << min(stop - first, WIDTH)) - (1 << max(start - first, 0))
                for place in range(height):
                    mask = np.intp(hits[place]) & inside
                    if not mask:
                        continue
                    i = visitors[top + place]
                    query = np.uintp(own[i])
                    step, offset, slack = query_terms[query]
                    lightest = low * (masses[query] + least)
                    stretch = high * (masses[query] + most) / lightest if lightest > 0 else math.inf
                    while mask and not unsure[query]:
                        lane, mask = trailing_zeros(mask), mask & (mask - 1)
                        j, met = np.uintp(first + lane), np.uint64(0)
                        if values[place, lane] > limits[place]:
                            continue
                        for word in range(poles.shape[1]):
                            met |= query_poles[query, word] & poles[j, word]
                        if met:
                            continue
                        lower = values[place, lane] + offset
                        lowers[i, sizes[i]], listed[i, sizes[i]] = lower, j
                        sizes[i] += 1
                        spread = 2.001 * bias * step * terms[j, 0]
                        upper = (lower + spread + slack + terms[j, 2]) * stretch
                        if upper < uppers[i, 0]:
                            reach = offer_bound(uppers, np.intp(i), upper)
                            limits[place] = scan_limit(reach, offset)
                    if sizes[i] > room:
                        sizes[i] = keep_below(lowers, listed, i, sizes[i], uppers[i, 0])
                        if sizes[i] > room - room // 4:
                            sizes[i], unsure[query], limits[place] = 0, True, -math.inf
                panel += 1
            top += height
    total = 0
    for i in range(count):
        sizes[i] = keep_below(lowers, listed, np.uintp(i), sizes[i], uppers[i, 0])
        work[own[i], 1], work[own[i], 2] = sizes[i], wanted.shape[1]
        total += sizes[i]
    left, right, total = np.empty(total, np.intp), np.empty(total, np.intp), 0
    for i in range(count):
        for place in range(sizes[i]):
            left[total], right[total] = own[i], listed[i, place]
            total += 1
    return left, right
