"""Building the method that is asked for, or the one that a trial search predicts is fastest."""

import math
from functools import cached_property, partial

import numpy as np

from infobench.divergences.inputs import Rows, is_sparse
from infobench.divergences.record import Divergence
from infobench.kernels.compile import readonly
from infobench.neighbors.brute import Brute
from infobench.neighbors.found import Found, Method
from infobench.neighbors.surrogates import Builder, plain_sum, through_plain_sum
from infobench.neighbors.trees import Tree
from infobench.neighbors.vafile import VAFile

_BUILDERS: dict[str, Builder] = {
    "balltree": partial(Tree, has_balls=True),
    "kdtree": partial(Tree, has_balls=False),
    "vafile": VAFile,
}
ALGORITHMS = ("auto", "brute", *_BUILDERS)

_PROBES = 24


def build(algorithm: str, divergence: Divergence, rows: Rows, k: int, eps: float) -> Method:
    """The method over distinct float64 rows. "auto" expects searches with this k and eps."""
    reason = obstacle(algorithm, divergence, rows)
    if algorithm == "brute" or (algorithm == "auto" and reason):
        return Brute(divergence, rows)
    if algorithm == "auto":
        return Auto(divergence, rows, k, eps)
    if reason:
        raise ValueError(f"algorithm={algorithm!r} {reason}; 'auto' and 'brute' take anything")
    return through_plain_sum(_BUILDERS[algorithm], divergence, rows)


def obstacle(algorithm: str, divergence: Divergence, rows: Rows) -> str:
    """Why an index cannot be built, or "" if it can."""
    plain = plain_sum(divergence)
    if is_sparse(rows):
        return "needs dense rows, and X is sparse"
    if algorithm in ("balltree", "vafile") and (plain is None or plain.generator is None):
        return f"needs a Bregman divergence, and {divergence.name} is not one"
    if plain is None:
        return f"needs a sum over the coordinates, and {divergence.name} is not one"
    return ""


class Auto:
    """The kd-tree or brute force, whichever suits a batch.

    The choice rests on the work that each does for some of the rows themselves. That is counted,
    not timed, so the same input always gets the same method.
    """

    def __init__(self, divergence: Divergence, rows: np.ndarray, k: int, eps: float) -> None:
        self._brute, self._shape, self._k = Brute(divergence, rows), rows.shape, k
        self._depth = self._brute.filter.lifting.depth if self._brute.filter else 0
        self._form_cost = divergence.forms[0].cost if divergence.forms else 2.0
        self._tree: Method | None = None
        if rows.shape[1] > 16 and len(rows) > 1 << 14:
            # A tree that prunes nothing of a sixteenth of the rows is not worth building whole.
            sample = readonly(rows[::16].copy())
            trial = through_plain_sum(_BUILDERS["kdtree"], divergence, sample)
            if _probe(trial, sample, k // 16, eps).work[:, 0].mean() > 0.8 * len(sample):
                return
        self._tree = through_plain_sum(_BUILDERS["kdtree"], divergence, rows)
        self._tree_work = _probe(self._tree, rows, k, eps).work.mean(axis=0).tolist()
        self._listed, self._crowded = 0.0, 1.0
        if self._depth:
            found = _probe(self._brute, rows, k, eps)
            self._listed, self._crowded = found.work[:, 1].mean(), found.unsure.mean()

    def search(self, queries: np.ndarray, k: int, limit: float, eps: float) -> Found:
        is_usual = len(queries) == 1 and k == self._k  # where the choice's own time would show
        method = self._for_one_query if is_usual else self._choose(len(queries), k)
        return method.search(queries, k, limit, eps)

    @cached_property
    def _for_one_query(self) -> Method:
        return self._choose(1, self._k)

    def _choose(self, count: int, k: int) -> Method:
        if self._tree is not None and self._tree_time(count, k) < self._brute_time(count, k):
            return self._tree
        return self._brute

    # In nanoseconds. The constants are fitted to timings over n, d and the batch's size.

    def _tree_time(self, count: int, k: int) -> float:
        (n, width), growth = self._shape, (k + 1) / (self._k + 1)
        examined, exact, bounded = self._tree_work
        examined, bounded = min(examined * growth**0.4, n), min(bounded * growth**0.3, n / 32)
        if self._depth:
            each = 0.1 * examined * self._depth + 50 * bounded
            each *= 2 if n * self._depth > 1 << 23 else 1  # past the cache
            each += min(exact * growth**0.8, n) * (70 + 2.5 * width)
        else:
            each = (examined + 16 * bounded) * (6 + 2 * self._form_cost * width)
        fixed = 1.5e4 if self._depth <= width else 5e4
        return fixed + (each if count == 1 else _on_two_threads(count * each))

    def _brute_time(self, count: int, k: int) -> float:
        (n, width), depth = self._shape, self._depth
        work = self._crowded * n * (count * (1.5 + 1.3 * self._form_cost * width) + 30 + width)
        if depth:
            # Near ties crowd a query out of the filter, and tiles then need to repair them.
            listed = self._listed * (k + 1) / (self._k + 1) + self._crowded * n / 16
            each = n * (0.45 + 0.017 * depth) + 600 * k + listed * (50 + 4 * width)
            work += count * each + 0.05 * n * depth
        return 1.45e5 + _on_two_threads(work)


def _on_two_threads(work: float) -> float:
    return min(work, work / 2 + 4e5)


def _probe(method: Method, rows: np.ndarray, k: int, eps: float) -> Found:
    probes = readonly(rows[:: len(rows) // _PROBES + 1].copy())
    return method.search(probes, min(k + 1, len(rows)), math.inf, eps)  # each finds itself too
