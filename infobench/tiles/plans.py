"""What a dense matrix will cost: which forms to try in which order, and how to cut it up.

Costs depend on shapes and the kind of processor alone, so results do not depend on timings or on
the thread count.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from infobench.divergences.forms import Form
from infobench.divergences.record import Divergence
from infobench.kernels import costs
from infobench.kernels.products import BLOCK
from infobench.tiles.fast import SAMPLE, CompiledForm

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
# In shorter rows, parts in float32 would err far more than the product does, and save little.
_LEAST_FOR_SINGLE = 96
# A tile takes a fraction of a second, and its packed rows a few megabytes.
_LONGEST_TILE, _TALLEST_TILE = 3e8, 1 << 13
# The most values in a tile: one that is read again from the cache, and one written in place.
_LARGEST_TILE = {False: 300_000, True: 1_400_000}
# Below so many tiles: by what factor a split may add work, and the least tile to split.
_SPLITS = (2, 1.5, 2.5e5), (8, 1.015, 4e5), (32, 1.01, 2e6), (math.inf, 1.01, 8e6)


class Attempt:
    """A form and the precision of its product. It is compiled when it is first used."""

    def __init__(
        self, divergence: Divergence, form: Form, dtype: np.dtype, given: np.dtype, rough: bool
    ) -> None:
        self.form, self._dtype = form, dtype
        source = _FLOAT64 if divergence.factor or rough else given
        self._recipe = form, divergence.swapped, divergence.poles, source, dtype, given

    @cached_property
    def compiled(self) -> CompiledForm:
        return CompiledForm(*self._recipe)

    def rates(self, width: int) -> tuple[float, float]:
        """The cost for each pair, and for each row."""
        form, share = self.form, self._dtype.itemsize / 8
        per_pair = costs.VALUE + (form.link.cost if form.link else 0) + width * form.cost * share
        per_row = width * form.entry_cost * (0.5 if form.float32_error else 1)
        return costs.vector(per_pair), costs.vector(per_row)

    def cost(self, n: int, m: int, width: int) -> float:
        product, (per_pair, per_row) = self.form.product, self.rates(width)
        n, m = max(n, product.rows), max(m, product.columns(self._dtype))
        return n * m * per_pair + (n + m) * per_row


class Plan(NamedTuple):
    # With their costs for a tile, the cheapest first; only those that cost less than the term.
    attempts: dict[Attempt, float]
    # Whether it is worth trying each on a sample of a tile first.
    samples: bool
    # The cheapest of them that is accurate within a tight clump, whatever the rows' dtype.
    for_clumps: Attempt | None
    tile_shape: tuple[int, int]
    pair_cost: float


class Rates(NamedTuple):
    """For choosing between tiles and single pairs: a pair by the term, and by a form."""

    per_term: float
    per_pair: float
    per_row: float

    def of_tiles(self, n: float, m: float) -> float:
        by_form = max(n, 4) * m * self.per_pair + (n + m) * self.per_row
        return costs.TILE_START + min(n * m * self.per_term, by_form)


def rates_for(divergence: Divergence, width: int) -> Rates:
    """For dense float64 rows."""
    plan = plan_for(divergence, _FLOAT64, BLOCK, BLOCK, width)
    rates = [attempt.rates(width) for attempt in plan.attempts] or [(plan.pair_cost, 0.0)]
    per_pair, per_row = zip(*rates, strict=True)
    return Rates(plan.pair_cost, min(per_pair), max(per_row))


_planners: WeakKeyDictionary[Divergence, dict[tuple[np.dtype, bool], _Planner]] = (
    WeakKeyDictionary()
)


def plan_for(
    divergence: Divergence,
    dtype: np.dtype,
    n: int,
    m: int,
    width: int,
    square: bool = False,
    in_place: bool = False,
    rough: bool = False,
) -> Plan:
    """For n × m pairs of rows. With `square`, tiles are, so that half of them can be skipped.

    With `rough`, float64 rows get only the accuracy that is promised for float32.
    """
    planners = _planners.setdefault(divergence, {})
    if (dtype, rough) not in planners:
        planners[dtype, rough] = _Planner(divergence, _FLOAT32 if rough else dtype, rough)
    return planners[dtype, rough].plan(n, m, width, square, _LARGEST_TILE[in_place])


class _Planner:
    """It must not refer to the divergence, or that would never be freed."""

    def __init__(self, divergence: Divergence, given: np.dtype, rough: bool) -> None:
        self._term_cost = costs.vector(divergence.term_cost)
        self._attempts = [
            Attempt(divergence, variant, dtype, given, rough)
            for form in divergence.forms
            for dtype in [_FLOAT32] * (given == _FLOAT32 and form.has_float32) + [_FLOAT64]
            if (not form.is_rough if dtype == _FLOAT64 else form.is_rough or not rough)
            for variant in _variants(form, dtype)
        ]
        suited = [attempt for attempt in self._attempts if attempt.form.suits_clumps]
        self._for_clumps = suited[-1] if suited else None
        self.plan = lru_cache(maxsize=64)(self._plan)

    def _plan(self, n: int, m: int, width: int, square: bool, largest: int) -> Plan:
        pair_cost = costs.PAIR + self._term_cost * width
        usable = [
            a for a in self._attempts if width >= _LEAST_FOR_SINGLE or not a.form.float32_error
        ]

        def cost(height: int, length: int) -> float:
            by_forms = (attempt.cost(height, length, width) for attempt in usable)
            return costs.TILE_START + min([height * length * pair_cost, *by_forms])

        shape, count = (max(n, 1), max(m, 1)), 1
        while shape != (1, 1):
            halves = _halved(*shape, square)
            parts = -(-shape[0] // halves[0]) * -(-shape[1] // halves[1])
            # Each tile packs its own rows, so smaller ones add work. More threads can repay it.
            allowed, least = next(step for most, *step in _SPLITS if count < most)
            whole = cost(*shape)
            # A triangle of few tiles shares threads badly, since half of them are half empty.
            allowed = max(allowed, 1.05) if square and count < 8 else allowed
            pays = whole > least and _total(cost, shape, halves) < allowed * whole
            fits = whole < _LONGEST_TILE and shape[0] * shape[1] <= largest
            if fits and shape[0] <= _TALLEST_TILE and not pays:
                break
            shape, count = halves, count * parts
        # A centred form needs the mean first, but leaves fewer pairs to repair.
        area = shape[0] * shape[1]
        totals = {
            a: a.cost(*shape, width) + (costs.MEAN_START if a.form.is_centred else 0.03 * area)
            for a in usable
        }
        ranked = sorted(totals, key=totals.__getitem__)
        attempts = {
            a: totals[a] for a in ranked if totals[a] < area * pair_cost + 3 * costs.TILE_START
        }
        samples = len(attempts) > 1 and totals[ranked[0]] > 10 * ranked[0].cost(*SAMPLE, width)
        return Plan(attempts, samples, self._for_clumps, shape, pair_cost)


def _variants(form: Form, dtype: np.dtype) -> list[Form]:
    """The form with its parts in float64; before it, if it can, with them in float32 too."""
    if form.float32_error is None:
        return [form]
    return [form] * (dtype == _FLOAT32) + [replace(form, float32_error=None)]


def _total(
    cost: Callable[[int, int], float], shape: tuple[int, int], part: tuple[int, int]
) -> float:
    return cost(*part) * (shape[0] / part[0]) * (shape[1] / part[1])


def _halved(height: int, length: int, square: bool) -> tuple[int, int]:
    """The longer side, or both, cut in two along whole register blocks where it can be."""
    longer = max(height, length)
    widest = BLOCK // (2 if square else 4 if height >= length else 3)
    unit = next((unit for unit in (widest, BLOCK // 4, 4) if longer >= 4 * unit), 1)
    half = -(-longer // (2 * unit)) * unit
    return (half, half) if square else (half, length) if height >= length else (height, half)
