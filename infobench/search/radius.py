"""All rows within a radius, by searches for a growing number of neighbours."""

import math
from collections.abc import Callable

import numpy as np

from infobench.kernels.memory import fits, require_room
from infobench.kernels.threads import spans
from infobench.search.found import Found
from infobench.search.heaps import NOBODY

_TOO_WIDE = "use a smaller radius, or fewer queries"


def within(
    search: Callable[[np.ndarray, int], Found],
    shape: tuple[int, int],
    block_size: Callable[[int], int],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How many rows each query has; all their values; all their numbers.

    `search(which, k)` gives the k nearest within the radius for up to `block_size(k)` queries.
    """
    count, n = shape
    sizes, pieces = np.zeros(count, np.intp), []
    usual, total, seen = 64, 0, np.empty(0, np.intp)
    for pending in _stages(count, n):
        if len(seen):
            require_room((3, _surely_as_many(sizes[seen], count)), float, _TOO_WIDE)
            usual = int(1.5 * np.sort(sizes[seen])[-len(seen) // 8]) + 16
        k, seen = usual, np.concatenate([seen, pending])
        while len(pending):  # until each query has a place to spare
            k, full = min(k, n), []
            for which in (pending[block] for block in spans(len(pending), block_size(k))):
                values, ids, _, _ = search(which, k)
                done = (ids[:, -1] == NOBODY) | (k == n)
                present = (ids != NOBODY) & done[:, None]
                sizes[which] = present.sum(axis=1)
                pieces.append((which[done], values[present], ids[present]))
                full.append(which[~done])
                total += len(pieces[-1][1])
                require_room((3, total), float, _TOO_WIDE)
            pending, k = np.concatenate(full), 8 * k
    starts = np.cumsum(sizes) - sizes
    all_values, all_ids = np.empty(total), np.empty(total, np.intp)
    while pieces:
        which, values, ids = pieces.pop()
        shifts = starts[which] - (np.cumsum(sizes[which]) - sizes[which])
        places = np.repeat(shifts, sizes[which]) + np.arange(len(ids))
        all_values[places], all_ids[places] = values, ids
    return sizes, all_values, all_ids


def _stages(count: int, n: int) -> list[np.ndarray]:
    """The queries in groups. The first few show how large an answer to expect."""
    if fits(3 * 8 * count * n):  # whatever the radius
        order, cuts = np.arange(count), [16]
    else:
        order, cuts = np.random.default_rng(0).permutation(count), [16, 64, 512]
    return [np.sort(part) for part in np.split(order, cuts) if len(part)]


def _surely_as_many(sample: np.ndarray, count: int) -> int:
    """A total that `count` such sizes fall short of once in a million times (Chernoff)."""
    total = float(sample.sum())
    margin = math.sqrt(2 * math.log(1e6) * total * sample.max())
    return int(max(total - margin, 0) * count / len(sample))
