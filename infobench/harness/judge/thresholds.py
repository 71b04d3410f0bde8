"""The search of `[solve]`: where a measure starts to meet its target, from noisy probes.

All that is assumed is that the chance of meeting the target rises with the parameter. The probes
cut the range into gaps. Each gap has a likelihood: that of the best rising chances which pass the
wanted share there. The gaps that a likelihood ratio test keeps make the interval (Banerjee and
Wellner), and a round halves the likeliest gap and the two at the interval's ends.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy.special import ndtri

from infobench.harness.errors import SweepError, unknown
from infobench.harness.judge.intervals import CONFIDENCE
from infobench.harness.trial import FAILED, OK
lazy from infobench.harness.table import Table, beside

PRECISION = 0.02
SOLVED, BELOW, ABOVE = "solved", "below the range", "above the range"
UNFINISHED, UNMEASURED, REVERSED = "unfinished", "not measured", "wrong direction"
COLUMNS = ("low", "high", "status", "probes", "trials")

_NEAR_ZERO = 1e-4  # of a range that holds 0, where 2% is no precision
_END_GAP = 0.25  # of the interval. Halving its ends further costs probes, and gains little.
_RESAMPLES = 400
_PROBES_FOR_THE_INTERVAL = 5  # typically


@dataclass(frozen=True)
class Solve:
    """A sweep file's `[solve]` table. One of `at_most` and `at_least` is None."""

    parameter: str
    range: tuple[float, float]
    measure: str
    at_most: float | None
    at_least: float | None
    share: float

    @property
    def target(self) -> float:
        return self.at_most if self.at_least is None else self.at_least  # type: ignore[return-value]

    @property
    def aim(self) -> str:
        sign = "≤" if self.at_least is None else "≥"
        return f"{self.measure} {sign} {self.target:g} in {100 * self.share:g}% of trials"

    @property
    def is_whole(self) -> bool:
        return all(isinstance(end, int) for end in self.range)

    def is_met(self, measured: Any) -> Any:
        return measured <= self.target if self.at_least is None else measured >= self.target

    def middle(self, low: float, high: float) -> float | None:
        """The probe between two values, or None if they are close enough.

        Probes are nodes of one fixed tree, so a changed search meets its stored ones again.
        """
        if high - low <= self._step(min(abs(low), abs(high))):
            return None
        middle = math.sqrt(low) * math.sqrt(high) if low > 0 else (low + high) / 2
        if self.is_whole:
            return min(max(round(middle), low + 1), high - 1)
        return float(f"{middle:.4g}")

    @property
    def first_probe(self) -> float:
        middle = self.middle(*self.range)
        return self.range[1] if middle is None else middle

    @property
    def grid_size(self) -> int:
        """The fewest values that a grid needs, to be as fine over the whole range."""
        (value, end), count = self.range, 1
        while value < end:
            value, count = value + self._step(abs(value)), count + 1
        return count

    @property
    def usual_probes(self) -> int:
        return min(self.grid_size.bit_length() + _PROBES_FOR_THE_INTERVAL, self.grid_size)

    def _step(self, size: float) -> float:
        if self.is_whole:
            return max(int(PRECISION * size), 1)
        start, end = self.range
        return max(PRECISION * size, 0 if start > 0 else _NEAR_ZERO * (end - start))


@dataclass(frozen=True)
class Search:
    """The probes of one cell of the grid, in rising order. Gap i lies just below probe i."""

    solve: Solve
    cells: list[int]  # their places among the table's cells
    values: list[float]
    hits: np.ndarray
    trials: np.ndarray  # that measured something
    is_complete: bool = True  # no trial has failed, or is yet to run

    @cached_property
    def status(self) -> str:
        if not self.is_complete or self.next_probes():
            return UNFINISHED
        if self._likeliest == len(self.values):
            if self.hits[0] and self.hits[0] / self.trials[0] >= self.solve.share:
                return REVERSED
            return ABOVE if self.trials[-1] else UNMEASURED
        return SOLVED if self._likeliest else BELOW

    @cached_property
    def estimate(self) -> float:
        """The average over resampled trials, which one unlucky probe moves less than a crossing."""
        if self.status != SOLVED:
            return math.nan
        draws = self.resampled(np.random.default_rng(0), _RESAMPLES)
        mean = np.exp(np.log(draws).mean()) if self.solve.range[0] > 0 else draws.mean()
        mean = float(np.clip(mean, *self.limits()))
        return round(mean) if self.solve.is_whole else float(f"{mean:.4g}")

    def limits(self, confidence: float = CONFIDENCE) -> tuple[float, float]:
        """A limit that lies outside the range is infinite."""
        if self.status == REVERSED:
            return math.nan, math.nan
        first, last = self._plausible(confidence)
        edges = [-math.inf, *self.values, math.inf]
        return edges[first] + self.solve.is_whole, edges[last + 1]

    def resampled(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Where the share is passed, when each probe's trials are drawn again with replacement."""
        rates = self.hits / np.maximum(self.trials, 1)
        hits = rng.binomial(self.trials, rates, (count, len(rates)))
        # A probe that has just the wanted share falls on either side.
        share = np.minimum(self.solve.share + rng.choice([-1e-6, 1e-6], (count, 1)), 1)
        middles = ((self.solve.middle(*gap), gap[1]) for gap in pairwise(self.values))
        inner = [high if middle is None else middle for middle, high in middles]
        places = np.array([self.values[0], *inner, self.values[-1]], dtype=float)
        return places[self._crossing(hits, share)]

    def next_probes(self) -> list[float]:
        """No more once the search has ended. The range's ends, often dear, are tried last."""
        if not self.is_complete:
            return []
        start, end = self.solve.range
        edges = [start, *self.values, end]
        first, last = self._plausible(CONFIDENCE)
        scaled = np.log(np.array(edges, dtype=float)) if start > 0 else np.array(edges)
        coarse = np.diff(scaled) > _END_GAP * (scaled[last + 1] - scaled[first])
        gaps = {gap for gap in (first, last) if coarse[gap] or gap in (0, len(self.values))}
        # The answer may lie just short of the values whose trials are skipped.
        borders = 1 + np.flatnonzero((self.trials[:-1] > 0) & (self.trials[1:] == 0))
        gaps |= {self._likeliest, *(gap for gap in borders.tolist() if first <= gap <= last)}
        wanted = set()
        for gap in gaps:
            low, high = edges[gap : gap + 2]
            middle = self.solve.middle(low, high)
            wanted |= {low, high} if middle is None else {middle}
        if self._likeliest == len(self.values) and self.values[-1] == end:
            wanted.add(start)  # which shows a measure that moves away from its target
        return sorted(wanted - set(self.values))

    @cached_property
    def _likeliest(self) -> int:
        return int(self._crossing(self.hits, self.solve.share))

    def _crossing(self, hits: np.ndarray, share: float | np.ndarray) -> np.ndarray:
        """The best rising chances pass the share where the running surplus of hits is least."""
        surplus = np.cumulative_sum(hits - share * self.trials, axis=-1, include_initial=True)
        surplus[..., np.flatnonzero(self.trials == 0)] = np.inf  # such a probe is no answer
        return surplus.round(8).argmin(axis=-1)

    def _plausible(self, confidence: float) -> tuple[int, int]:
        """The first and the last gap that the test keeps."""
        share, misses = self.solve.share, self.trials - self.hits
        below = _capped_likelihoods(self.hits, misses, share)
        above = _capped_likelihoods(misses[::-1], self.hits[::-1], 1 - share)[::-1]
        likelihoods = np.add(below, above)
        kept = np.flatnonzero(
            2 * (likelihoods.max() - likelihoods) <= ndtri((1 - confidence) / 2) ** 2
        )
        return int(kept[0]), int(kept[-1])


def _capped_likelihoods(hits: np.ndarray, misses: np.ndarray, cap: float) -> list[float]:
    """For the first 0, 1, 2… probes, the log-likelihood of the best rising chances up to `cap`."""
    found = [0.0]
    pools: list[tuple[int, int, float]] = []  # hits, misses, and the likelihood up to there
    for hit, miss in zip(hits.tolist(), misses.tolist(), strict=True):
        while pools and pools[-1][0] * miss >= hit * pools[-1][1]:  # adjacent violators
            earlier = pools.pop()
            hit, miss = hit + earlier[0], miss + earlier[1]
        chance = min(hit / max(hit + miss, 1), cap)
        own = (hit * math.log(chance) if chance else -math.inf) if hit else 0.0
        own += miss * math.log1p(-chance) if miss else 0.0
        pools.append((hit, miss, own + (pools[-1][2] if pools else 0.0)))
        found.append(pools[-1][2])
    return found


def searches(table: Table, solve: Solve) -> Iterator[Search]:
    """One for each cell of the grid, in its order."""
    frame, cells = table.frame, table.cells
    if solve.measure not in table.measures and (frame["status"] == OK).any():
        raise SweepError(unknown("measure in [solve]:", solve.measure, table.measures))
    values = frame.reindex(columns=[solve.measure])[solve.measure].astype(float)
    values = values.where(frame["status"] == OK)
    hits, trials, ended = (
        np.bincount(table.cell[np.asarray(which)], minlength=len(cells))
        for which in (solve.is_met(values), values.notna(), frame["status"] != FAILED)
    )
    others = [cells[name] for name in cells if name != solve.parameter]
    probes = cells[solve.parameter].groupby(
        others or np.zeros(len(cells)), sort=False, dropna=False
    )
    for _, own in probes:
        own = own.sort_values()
        at = own.index.to_numpy()
        is_complete = bool((ended[at] >= table.planned[at]).all())
        yield Search(solve, at.tolist(), own.tolist(), hits[at], trials[at], is_complete)


def solved_table(table: Table, solve: Solve) -> pd.DataFrame:
    """A row for each cell of the grid: its parameters, the threshold and its interval."""
    found = list(searches(table, solve))
    own = pd.DataFrame(
        [(s.estimate, *s.limits(), s.status, len(s.values), s.trials.sum()) for s in found],
        columns=[solve.parameter, *COLUMNS],
    )
    grid = table.cells.drop(columns=solve.parameter).take([search.cells[0] for search in found])
    if solve.is_whole:  # as they are written, with no ".0"
        for name in (solve.parameter, "low", "high"):
            own[name] = pd.Series(
                [int(v) if math.isfinite(v) else v for v in own[name]], dtype=object
            )
    return beside(grid.reset_index(drop=True), own)
