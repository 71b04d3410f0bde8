"""What a dense matrix will cost: which forms to try in which order, and how to cut it up.

Costs are rough nanoseconds on one thread. They depend on shapes alone, so results do not depend
on timings or on the thread count.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from infobench.divergences.forms import Form
from infobench.divergences.record import Divergence
from infobench.kernels.products import BLOCK
from infobench.tiles.sweep import Sweep

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
# Besides the work on coordinates: for a value by a form, a pair by the term, and a tile.
_VALUE_COST, _PAIR_COST, TILE_COST = 0.3, 20.0, 1.5e4
# A tile takes a fraction of a second, and its values and packed rows a few megabytes.
_LONGEST_TILE, _LARGEST_TILE, _TALLEST_TILE = 3e8, 1_400_000, 1 << 13
_WORTH_A_THREAD = 3e5


class Attempt:
    """A form and the precision of its product. It is compiled when it is first used."""

    def __init__(
        self, divergence: Divergence, form: Form, dtype: np.dtype, given: np.dtype
    ) -> None:
        self.form, self._dtype = form, dtype
        source = _FLOAT64 if form.factor else given
        self._recipe = form, divergence.swapped, divergence.poles, source, dtype, given

    @cached_property
    def sweep(self) -> Sweep:
        return Sweep(*self._recipe)

    def cost(self, n: int, m: int, width: int) -> float:
        form, product = self.form, self.form.product
        n, m = max(n, product.rows), max(m, product.columns(self._dtype))
        per_value = _VALUE_COST + width * form.cost * self._dtype.itemsize / 8
        return n * m * per_value + (n + m) * width * form.entry_cost


class Plan(NamedTuple):
    # The cheapest first.
    attempts: list[Attempt]
    # The cheapest of them that is accurate within a tight cluster, whatever the rows' dtype.
    for_clusters: Attempt | None
    tile_shape: tuple[int, int]
    pair_cost: float


_planners: WeakKeyDictionary[Divergence, dict[np.dtype, "_Planner"]] = WeakKeyDictionary()


def plan_for(
    divergence: Divergence, dtype: np.dtype, n: int, m: int, width: int, square: bool
) -> Plan:
    """For n × m pairs of rows. With `square`, tiles are, so that half of them can be skipped."""
    planners = _planners.setdefault(divergence, {})
    if dtype not in planners:
        planners[dtype] = _Planner(divergence, dtype)
    return planners[dtype].plan(n, m, width, square)


class _Planner:
    """It must not refer to the divergence, or that would never be freed."""

    def __init__(self, divergence: Divergence, given: np.dtype) -> None:
        self._term_cost = divergence.term_cost
        self._attempts = [
            Attempt(divergence, form, dtype, given)
            for form in divergence.forms
            for dtype in [_FLOAT32] * (given == _FLOAT32 and form.has_float32) + [_FLOAT64]
        ]
        suited = [attempt for attempt in self._attempts if attempt.form.suits_clusters]
        self._for_clusters = suited[-1] if suited else None
        self.plan = lru_cache(maxsize=64)(self._plan)

    def _plan(self, n: int, m: int, width: int, square: bool) -> Plan:
        pair_cost = _PAIR_COST + self._term_cost * width

        def cost(height: int, length: int) -> float:
            by_forms = (attempt.cost(height, length, width) for attempt in self._attempts)
            return TILE_COST + min([height * length * pair_cost, *by_forms])

        def with_repairs(attempt: Attempt) -> float:
            return attempt.cost(*shape, width) * (1 if attempt.form.is_centred else 1.08)

        shape, count = (max(n, 1), max(m, 1)), 1
        while shape != (1, 1):
            halves = _halved(*shape, square)
            parts = -(-shape[0] // halves[0]) * -(-shape[1] // halves[1])
            # Each tile packs its own rows, so smaller ones add work. More threads can repay it.
            allowed = 1.5 if count == 1 else 1.06 if count < 16 else 1.02
            whole = cost(*shape)
            pays = whole > _WORTH_A_THREAD and _total(cost, shape, halves) < allowed * whole
            fits = whole < _LONGEST_TILE and shape[0] * shape[1] <= _LARGEST_TILE
            if fits and shape[0] <= _TALLEST_TILE and not pays:
                break
            shape, count = halves, count * parts
        return Plan(sorted(self._attempts, key=with_repairs), self._for_clusters, shape, pair_cost)


def _total(
    cost: Callable[[int, int], float], shape: tuple[int, int], part: tuple[int, int]
) -> float:
    return cost(*part) * (shape[0] / part[0]) * (shape[1] / part[1])


def _halved(height: int, length: int, square: bool) -> tuple[int, int]:
    """The longer side, or both, cut in two along whole register blocks where it can be."""
    longer = max(height, length)
    unit = next((unit for unit in (BLOCK // 2, BLOCK // 4, 4) if longer >= 4 * unit), 1)
    half = -(-longer // (2 * unit)) * unit
    return (half, half) if square else (half, length) if height >= length else (height, half)
