"""Runs from a start, the extra steps that rows with zeros need, and the best of several runs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from infobench.cluster.centroids import centroids
from infobench.cluster.lloyd import Clustering, TooFewRowsError, lloyd, partition
from infobench.cluster.moves import can_move_rows, move_rows
from infobench.cluster.problem import Problem
from infobench.cluster.starts import plus_plus, softened
from infobench.kernels.progress import open_ended, paced, portion
from infobench.kernels.threads import run_tasks, thread_count, threads
from infobench.rows.entries import take
from infobench.rows.inputs import is_implicit
from infobench.tiles.matrices import pairwise

Start = Callable[[Problem, int, np.random.Generator], np.ndarray]

_SOFT_PASSES = 10
# n_init="auto" makes as many runs as fit in this much work a pass, up to a limit.
_WORK_FOR_RUNS, _MOST_RUNS = 1 << 26, 8
# A swap fails if it gains less than this share of an average cluster's cost.
_SUCCESS, _FAILURES_PER_RUN = 0.02, 2
_MOST_SPLIT, _SPLIT_PASSES, _LEAST_SHARED = 32, 8, 1 << 14
# The centre to remove is chosen among this many, so that no k × k matrix is needed.
_MOST_JUDGED = 256


@dataclass(frozen=True, eq=False)
class Runs:
    """The search for `count` clusters. Except in `from_centres`, the rows must be distinct."""

    problem: Problem
    count: int
    max_iter: int
    tol: float

    def cost(self, clustering: Clustering) -> float:
        return float(self._row_costs(clustering).sum())

    def from_centres(self, centres: np.ndarray, passes: int = 0) -> Clustering:
        """Lloyd's iteration, after this many passes have been spent."""
        # Under sqeuclidean this is scikit-learn's rule: tol times the columns' mean variance.
        least_shift = self._negligible / self.problem.rows.shape[1]
        found = lloyd(self.problem, centres, self.max_iter - passes, least_shift)
        return found._replace(passes=found.passes + passes)

    def best_of(self, start: Start, runs: int | None, rng: np.random.Generator) -> Clustering:
        """The cheapest of several runs; None chooses how many."""
        problem = self.problem
        if runs is None:
            runs = max(self._affordable_runs, 1) if self.count > 1 else 1

        def run() -> Clustering:
            with portion(0.2):
                centres = start(problem, self.count, rng)
            with portion(0.8):
                return self._run(centres)

        # The swaps that rows with zeros may need take about twice as long as the runs.
        with portion(1 / 3 if problem.bars_rows else 1.0):
            turns = paced(range(runs))
            best = run() if runs == 1 else min((run() for _ in turns), key=self.cost)
        if 2 < self.count < len(problem.weights) and self._needs_more_than_lloyd(best.centres):
            with portion(2 / 3):
                return self._after_swaps(best, _FAILURES_PER_RUN * runs, rng)
        return best

    def _run(self, centres: np.ndarray) -> Clustering:
        problem = self.problem
        if not problem.bars_rows:
            return self.from_centres(centres)
        centres_of, labels, passes = centroids(problem, self.count), np.empty(0), 0
        while passes < min(_SOFT_PASSES, max(self.max_iter // 4, 1)):
            with portion(0.5 / _SOFT_PASSES):
                previous, labels = labels, partition(problem, softened(problem, centres))[0]
            centres, passes = centres_of(labels), passes + 1
            if np.array_equal(labels, previous):
                break
        if can_move_rows(problem) and self._needs_more_than_lloyd(centres):
            least_gain = self._negligible * problem.weights.sum() / 10
            spare = self.max_iter - passes - 1
            labels, more = move_rows(problem, labels, self.count, spare, least_gain)
            centres, passes = centres_of(labels), passes + more
        return self.from_centres(centres, min(passes, self.max_iter - 1))

    def _needs_more_than_lloyd(self, centres: np.ndarray) -> bool:
        """Where no centre bars a row, moves and swaps gain little, and are made only if cheap."""
        problem = self.problem
        return problem.bars_rows and (
            self._affordable_runs == _MOST_RUNS or problem.is_barred_by(centres)
        )

    def _after_swaps(self, best: Clustering, patience: int, rng: np.random.Generator) -> Clustering:
        """Split a cluster and remove a centre, until that has gained next to nothing so often."""
        costs, splits, failures = self._row_costs(best), None, 0
        for _ in open_ended(range(patience + self.count)):
            # The most promising swap comes first; after it, others that are nearly as good.
            ranks = (0, 0) if splits is None else rng.geometric(0.35, 2) - 1
            splits = splits or self._splits(best, costs, rng)
            if not splits:
                break
            split, halves = splits[ranks[0] % len(splits)]
            order, centres = self._by_usefulness(best), best.centres.copy()
            order = order[order != split]
            centres[[split, order[ranks[1] % len(order)]]] = halves
            found = self._run(centres)
            new_costs = self._row_costs(found)
            failures += not new_costs.sum() < (1 - _SUCCESS / self.count) * costs.sum()
            if new_costs.sum() < costs.sum():
                best, costs, splits = found, new_costs, None
            if failures == patience:
                break
        return best

    def _splits(
        self, clustering: Clustering, costs: np.ndarray, rng: np.random.Generator
    ) -> list[tuple[int, np.ndarray]]:
        """The costliest clusters, each with two centres for it, by how much those gain."""
        problem, labels = self.problem, clustering.labels
        shares, divisible = np.bincount(labels, costs), np.flatnonzero(np.bincount(labels) > 1)
        costliest = divisible[np.argsort(-shares[divisible], kind="stable")[:_MOST_SPLIT]]

        def split(task: tuple[int, int]) -> tuple[float, int, np.ndarray] | None:
            cluster, seed = task
            members = np.flatnonzero(labels == cluster)
            part = Problem(
                problem.divergence, take(problem.rows, members), problem.weights[members]
            )
            halving = Runs(part, 2, _SPLIT_PASSES, 0.0)
            try:
                halves = halving._run(plus_plus(part, 2, np.random.default_rng(seed)))
            except TooFewRowsError:  # they differ by rounding alone
                return None
            return halving.cost(halves) - float(shares[cluster]), cluster, halves.centres

        tasks = list(zip(costliest, rng.integers(2**63, size=len(costliest)), strict=True))
        # Small clusters are split by Python more than by kernels, and threads would only wait.
        with threads(thread_count() if problem.rows.size > _LEAST_SHARED * self.count else 1):
            found = filter(None, run_tasks(split, tasks))
        return [split[1:] for split in sorted(found, key=lambda split: split[0])]

    def _by_usefulness(self, clustering: Clustering) -> np.ndarray:
        """Clusters, by about what it would cost to give all their rows to another centre."""
        problem, centres = self.problem, clustering.centres
        totals = np.bincount(clustering.labels, problem.weights)
        judged = np.argsort(totals, kind="stable")[:_MOST_JUDGED]
        gaps = pairwise(centres[judged], softened(problem, centres), problem.divergence)
        gaps[np.arange(len(judged)), judged] = np.inf
        return judged[np.argsort(totals[judged] * gaps.min(axis=1), kind="stable")]

    @np.errstate(over="ignore")
    def _row_costs(self, clustering: Clustering) -> np.ndarray:
        costs = self.problem.nearest.costs(clustering.centres, clustering.labels)
        return costs * self.problem.weights

    @cached_property
    def _affordable_runs(self) -> int:
        problem, size = self.problem, self.problem.rows.size
        # Where zeros stall the iteration, runs differ most, and zeros are not charged for.
        if not is_implicit(problem.rows) and problem.has_poles:
            size = np.count_nonzero(problem.entries.values)
        work = (self.count + 32) * int(size) + 32 * self.count * problem.rows.shape[1]
        return min(_WORK_FOR_RUNS // work, _MOST_RUNS)

    @cached_property
    def _negligible(self) -> float:
        """`tol` times the rows' mean divergence from their one centroid."""
        problem = self.problem
        if not self.tol:
            return 0.0
        centre = centroids(problem, 1)(np.zeros(len(problem.weights), np.intp))
        with np.errstate(over="ignore"):
            spread = np.average(self.problem.nearest.estimates(centre)[0], weights=problem.weights)
        return self.tol * float(spread) if spread < np.inf else 0.0
