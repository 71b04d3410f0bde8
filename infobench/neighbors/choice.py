"""Building the method that is asked for, or the one that a trial search predicts is fastest."""

import math
from functools import partial

import numpy as np

from infobench.divergences.record import Divergence
from infobench.kernels import costs
from infobench.neighbors.surrogates import Builder, plain_sum, through_plain_sum
from infobench.neighbors.trees import Tree
from infobench.neighbors.vafile import VAFile
from infobench.rows.inputs import Rows, is_implicit, is_sparse
from infobench.search.brute import Brute
from infobench.search.found import Found, Method, probes_of
from infobench.search.tangents import Tangents

_BUILDERS: dict[str, Builder] = {
    "balltree": partial(Tree, has_balls=True),
    "kdtree": partial(Tree, has_balls=False),
    "vafile": VAFile,
}
ALGORITHMS = ("auto", "brute", *_BUILDERS)

_SMALL = 1 << 18  # entries
# No tree prunes enough if a row's k-th nearest is past this share of a typical row's value.
_CONTRAST = 0.3


def build(algorithm: str, divergence: Divergence, rows: Rows, k: int, eps: float) -> Method:
    """The method over distinct float64 rows. "auto" expects searches with this k and eps."""
    reason = obstacle(algorithm, divergence, rows)
    if algorithm == "brute" or (algorithm == "auto" and reason):
        if divergence.tangents and not is_implicit(rows):
            return Tangents(divergence, rows)
        return Brute(divergence, rows, k)
    if algorithm == "auto":
        return Auto(divergence, rows, k, eps)
    if reason:
        raise ValueError(f"algorithm={algorithm!r} {reason}; 'auto' and 'brute' take anything")
    return through_plain_sum(_BUILDERS[algorithm], divergence, rows)


def obstacle(algorithm: str, divergence: Divergence, rows: Rows) -> str:
    """Why an index cannot be built, or "" if it can."""
    plain = plain_sum(divergence)
    if is_sparse(rows) or is_implicit(rows):
        return f"needs dense rows, and X is {'sparse' if is_sparse(rows) else 'logits'}"
    if algorithm in ("balltree", "vafile") and (plain is None or plain.generator is None):
        return f"needs a Bregman divergence, and {divergence.name} is not one"
    if plain is None:
        return f"needs a sum over the coordinates, and {divergence.name} is not one"
    if not plain.monotone:
        return f"needs terms that grow with the gap, and {divergence.name} declares no such ones"
    return ""


class Auto:
    """The kd-tree or brute force, whichever suits a batch.

    The choice rests on the work that each does for some of the rows themselves. That is counted,
    not timed, so the same input always gets the same method.
    """

    def __init__(self, divergence: Divergence, rows: np.ndarray, k: int, eps: float) -> None:
        self._brute, self._shape, self._k = Brute(divergence, rows, k), rows.shape, k
        self._depth = self._brute.filter.lifting.depth if self._brute.filter else 0
        self._has_surrogate = plain_sum(divergence) is not divergence
        self._tree: Method | None = None
        self._last_choice: tuple[tuple[int, int], Method] = (0, 0), self._brute
        # A small tree costs little, and answers single queries sooner whatever it prunes.
        is_small = rows.size <= _SMALL and rows.shape[1] <= len(rows)
        if not (is_small or _has_near_neighbours(self._brute, divergence, rows, k)):
            return
        self._tree = through_plain_sum(_BUILDERS["kdtree"], divergence, rows)
        self._tree_work = _probe(self._tree, rows, k, eps).work.mean(axis=0).tolist()

    def search(self, queries: np.ndarray, k: int, limit: float, eps: float) -> Found:
        # Choosing takes as long as a small search, and batches mostly come in one size.
        request, method = self._last_choice
        if request != (len(queries), k):
            _, method = self._last_choice = (len(queries), k), self._choose(len(queries), k)
        return method.search(queries, k, limit, eps)

    def time(self, count: int, k: int) -> float:
        """The nanoseconds that a large batch will take on one thread, roughly."""
        by_tree = math.inf if self._tree is None else 2 * self._tree_time(count, k)
        return min(by_tree, self._brute.time(count, k))

    def _choose(self, count: int, k: int) -> Method:
        if self._tree is None:
            return self._brute
        is_faster = self._tree_time(count, k) < _on_two_threads(self._brute.time(count, k))
        return self._tree if is_faster else self._brute

    def _tree_time(self, count: int, k: int) -> float:
        """In nanoseconds. The exponents, which say how the work grows with k, are fitted."""
        (n, width), growth = self._shape, (k + 1) / (self._k + 1)
        examined, exact, bounded = self._tree_work
        examined, bounded = min(examined * growth**0.4, n), min(bounded * growth**0.3, n / 32)
        exact, term = min(exact * growth**0.8, examined), self._brute.rates.per_term
        each = 0.7 * costs.selection(4 * k, k) + exact * (costs.LEAF_VALUE + 0.4 * term)
        each += bounded * costs.BOX_COORDINATE * (width if self._depth == width else term)
        each += examined * (costs.LEAF_ROW + costs.LEAF_CODE * self._depth) if self._depth else 0
        steps = 0.5 * (count > 1) + (self._depth > width) + self._has_surrogate
        fixed = costs.TREE_START + costs.TREE_PREPARATION * steps
        return fixed + (each if count == 1 else _on_two_threads(count * each))


def _on_two_threads(work: float) -> float:
    return min(work, work / 2 + costs.THREAD_START)


def _has_near_neighbours(brute: Brute, divergence: Divergence, rows: np.ndarray, k: int) -> bool:
    probes, found = probes_of(rows), _probe(brute, rows, k, 0.0)
    each = np.arange(len(probes))
    typical = divergence.of_pairs(probes, rows, each, (each * 7919 + 1) % len(rows))
    contrast = _CONTRAST if divergence.link is None else math.sqrt(_CONTRAST)  # a link is a root
    return bool(np.mean(found.values[:, -1] < contrast * typical) > 0.25)


def _probe(method: Method, rows: np.ndarray, k: int, eps: float) -> Found:
    return method.search(probes_of(rows), min(k + 1, len(rows)), math.inf, eps)
