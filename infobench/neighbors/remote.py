"""An index's searches, with blocks of queries spread over a Dask scheduler's workers."""

import math
from functools import partial
from typing import Any

import numpy as np

from infobench.kernels.memory import require_room
from infobench.kernels.scheduler import over_blocks
from infobench.kernels.threads import spans
from infobench.neighbors.index import Index
from infobench.rows.inputs import Rows

# So many blocks keep a cluster busy, if each has enough queries to repay its round trip.
_BLOCKS, _LEAST_QUERIES, _MOST_QUERIES = 256, 128, 4096


class RemoteIndex:
    """Each worker builds the index once for a call, from its rows."""

    def __init__(self, index: Index, scheduler: Any) -> None:
        self._index, self._scheduler = index, scheduler

    def nearest(self, queries: Rows, k: int, eps: float) -> tuple[np.ndarray, ...]:
        require_room((4, queries.shape[0], k), np.float64, "ask for fewer neighbours")
        return self._joined(partial(self._index.nearest, k=k, eps=eps), queries)

    def within(self, queries: Rows, radius: float) -> tuple[np.ndarray, ...]:
        return self._joined(partial(self._index.within, radius=radius), queries)

    def _joined(self, search: Any, queries: Rows) -> tuple[np.ndarray, ...]:
        count, found, held = queries.shape[0], dict[int, tuple[np.ndarray, ...]](), 0
        blocks = spans(count, min(max(math.ceil(count / _BLOCKS), _LEAST_QUERIES), _MOST_QUERIES))

        def keep(place: int, parts: tuple[np.ndarray, ...]) -> None:
            nonlocal held
            found[place], held = parts, held + sum(part.size for part in parts)
            require_room((held,), np.float64, "pass fewer queries at a time")  # to join them

        over_blocks(lambda block: search(queries[block]), blocks, keep, self._scheduler)
        return tuple(map(np.concatenate, zip(*map(found.get, sorted(found)), strict=True)))
