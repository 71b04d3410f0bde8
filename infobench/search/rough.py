"""Search through tiles in float32, for divergences that have no filter: exact values decide."""

import numpy as np

from infobench.divergences.record import Divergence
from infobench.kernels import costs
from infobench.search.found import Found
from infobench.search.heaps import NOBODY, sort_heaps
from infobench.search.pairs import Pairs
from infobench.search.tiled import by_tiles, least_of
from infobench.tiles.dense import DenseTiles
from infobench.tiles.plans import Rates
from infobench.tiles.walk import tile_source

# Rough values keep the promise for float32 matrices, 10⁻⁴.
_WIDER = 1 + 2e-4
# Candidates besides the k, so that a few near ties at the k-th place do no harm.
_SPARE = 6


def rough_tiles_pay(divergence: Divergence, rates: Rates, count: int, n: int, k: int) -> bool:
    """Whether half the cost of the products is more than that of the candidates' exact values."""
    ranking = costs.FILTER_START + count * (k + _SPARE) * rates.per_term
    has_form = any(form.is_rough for form in divergence.forms)
    return has_form and count * n * rates.per_pair / 2 > ranking


def by_rough_tiles(pairs: Pairs, k: int, limit: float) -> Found:
    """For dense float64 rows. A query is unsure if rows past its candidates may be as near."""
    sides = pairs.divergence, pairs.queries, pairs.rows
    if not isinstance(tile_source(*sides), DenseTiles):  # the rows are mostly zero
        return by_tiles(pairs, k, limit)
    count, n = len(pairs.queries), len(pairs.rows)
    source = DenseTiles(*sides, in_place=False, rough=True)
    rough, ids = least_of(source, (count, n), k + _SPARE, limit * _WIDER)
    found, (i, places) = Found.empty(count, k, limit), np.nonzero(ids != NOBODY)
    found.tally(pairs.rank(i.copy(), ids[i, places], found.values, found.ids))
    sort_heaps(found.values, found.ids)
    found.work[:, 0] = n
    found.unsure[:] = (ids[:, -1] != NOBODY) & (rough[:, -1] / _WIDER <= found.values[:, -1])
    return found
