"""Exact transport between paired rows, under any matrix of costs.

Masses become multiples of 2⁻⁶² and costs of 2⁻⁴⁹ of the largest, which is the only approximation.
The optimal flow is then priced at the costs as they were given.
"""

from functools import cached_property
from typing import Any

import numpy as np

from infobench.divergences.transport.duals import SLACK, blurred, exceed, make_feasible
from infobench.divergences.transport.simplex import ABSENT, DEAREST, NODE, improve, padded, plant
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.threads import run_tasks, shares, spans
from infobench.rows.inputs import Rows, as_dense

MOST_BINS = 4096
_MASS = 1 << 62
# A kernel returns after pricing so many arcs, so that Ctrl-C is heard even within one pair.
_BUDGET = 1 << 26
# Checking the triangles of more bins takes longer than solving many pairs does.
_MOST_CHECKED = 1024
# A path of 2ᵏ arcs may then be cheaper than its chord by k times this share.
_ROUNDED_TRIANGLE = 1e-13
_STATE = np.dtype([(name, np.intp) for name in ("pair", "n", "m", "row", "root", "turned")])


class Solver:
    """For float64 costs that are finite, at least 0, and 0 on the diagonal."""

    def __init__(self, cost: np.ndarray, is_metric: bool = False) -> None:
        self._cost, self._largest = readonly(cost), float(cost.max()) or 1.0
        self.bins = bins = len(cost)
        self.symmetric = bool(np.array_equal(cost, cost.T))
        # The triangle inequality is all that it takes for shared mass to stay where it is.
        self.keeps_shared_mass = is_metric or (bins <= _MOST_CHECKED and _obeys_triangles(cost))
        # Nanoseconds for a pair of full rows.
        self.pair_cost = 500 + (3.0 if self.keeps_shared_mass else 12.0) * bins**2

    @cached_property
    def _ground(self) -> tuple[Any, ...]:
        bins = self.bins
        whole = np.zeros((bins, padded(bins)), np.int64)
        whole[:, :bins] = np.rint(self._cost / self._largest * DEAREST)
        return self._cost, whole, self.keeps_shared_mass, self.symmetric

    def values(self, P: np.ndarray, Q: np.ndarray) -> np.ndarray:
        """For paired, dense float64 rows."""
        return self._solved(P, Q, np.empty((len(P), 2, 0), np.int64))

    def tangents(self, P: np.ndarray, Q: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values, and each pair's optimal dual: f and g with fᵢ + gⱼ ≤ cost[i, j]."""
        duals = np.empty((len(P), 2, padded(P.shape[1])), np.int64)
        values = self._solved(P, Q, duals)
        f, g = duals[:, :, : P.shape[1]].transpose(1, 0, 2) / DEAREST
        return values, (f - SLACK) * self._largest, g * self._largest

    def exceeds(self, P: np.ndarray, Q: np.ndarray, limit: float) -> np.ndarray:
        """Which pairs a quick bound shows to be above the limit."""
        share, whole = limit / self._largest, self._ground[1]
        # The bound works on all bins, so for mostly empty rows it is no quicker than solving.
        if not SLACK < share < 1 or 8 * min(map(np.count_nonzero, (P, Q))) < P.size:
            return np.zeros(len(P), np.bool_)
        rest = whole, blurred(whole, share), self.keeps_shared_mass, share
        P, Q = (readonly(np.ascontiguousarray(rows)) for rows in (P, Q))
        tasks = spans(len(P), (1 << 24) // whole.size)
        return np.concatenate(run_tasks(lambda span: exceed(P[span], Q[span], *rest), tasks))

    def moves(self, p: Rows, q: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An optimal plan between two single rows: from which bins, to which, and how much."""
        P, Q = (as_dense(row).astype(np.float64) for row in (p, q))
        work = self._run(P, Q, np.empty(1), np.empty((1, 2, 0), np.int64))
        (state,), masses, bins, nodes = work[:4]
        pitch, count = padded(state["m"]), state["n"]
        children = np.r_[: state["m"], pitch : pitch + count]
        children = children[children != state["root"]]
        ends = np.sort([children, nodes["parent"][children]], axis=0)
        sinks, sources = bins[ends[::-1] if state["turned"] else ends]
        still, kept = np.arange(P.shape[1]), masses.min(axis=0) * self.keeps_shared_mass
        amounts = np.append(nodes["flow"][children], kept) / _MASS
        return np.append(sources, still), np.append(sinks, still), amounts

    def _solved(self, P: np.ndarray, Q: np.ndarray, duals: np.ndarray) -> np.ndarray:
        values = np.empty(len(P))

        def solve(span: slice) -> None:
            self._run(P[span], Q[span], values[span], duals[span])

        run_tasks(solve, shares(len(P), 2e5 / self.pair_cost, 1e8 / self.pair_cost))
        return values

    def _run(
        self, P: np.ndarray, Q: np.ndarray, values: np.ndarray, duals: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Fill `values` and `duals`; returns the work space, which holds the last pair's tree."""
        bins, state = P.shape[1], np.zeros(1, _STATE)
        room = 2 * padded(bins)
        work = (
            state,
            np.empty((2, bins), np.int64),
            np.empty(room, np.uintp),
            np.empty(room, NODE),
            np.empty(room, np.int64),
            np.empty(bins * padded(bins), np.int64),
        )
        rows = tuple(readonly(np.ascontiguousarray(x)) for x in (P, Q))
        while state["pair"][0] < len(P):  # as a task, which stops if another thread is interrupted
            run_tasks(
                lambda most: _advance(*rows, self._ground, work, values, duals, most), [_BUDGET]
            )
        return work


def _obeys_triangles(cost: np.ndarray) -> bool:
    tasks = spans(len(cost), (1 << 26) // cost.size)
    return all(_has_no_shortcut(readonly(cost), span.start, span.stop) for span in tasks)


@kernel
def _has_no_shortcut(cost: np.ndarray, first: int, last: int) -> bool:
    for i in range(first, last):
        shortcuts = 0
        for k in range(len(cost)):
            for j in range(np.uintp(len(cost))):
                shortcuts += cost[i, k] + cost[k, j] < cost[i, j] * (1 - _ROUNDED_TRIANGLE)
        if shortcuts:
            return False
    return True


@kernel
def _advance(
    P: np.ndarray,
    Q: np.ndarray,
    ground: tuple[Any, ...],
    work: tuple[np.ndarray, ...],
    values: np.ndarray,
    duals: np.ndarray,
    budget: int,
) -> None:
    """Go on with the pairs from where the state says. Its n is 0 between two of them."""
    (cost, whole, keeps_shared, symmetric), state = ground, work[0][0]
    masses, bins, nodes, potentials, costs = work[1:]
    while state.pair < len(P) and budget >= 0:
        if state.n == 0:
            _in_whole_numbers(P[state.pair], masses[0])
            _in_whole_numbers(Q[state.pair], masses[1])
            # Either order of the rows poses the same problem, and so gives the same bits.
            state.turned = symmetric and _comes_first(masses[1], masses[0])
            supply, demand = masses[state.turned], masses[1 - state.turned]
            state.m = _list_nodes(demand, supply, keeps_shared, bins, nodes, 0)
            state.n = _list_nodes(supply, demand, keeps_shared, bins, nodes, padded(state.m))
            state.row, budget = 0, budget - 8 * (state.n * state.m + len(cost))
            if state.n:
                _gather(whole, bins, state.n, state.m, costs)
                state.root = plant(costs, nodes, potentials, state.n, state.m)
        shape = state.n, state.m
        state.row, budget = improve(costs, nodes, potentials, shape, state.row, budget)
        if state.row >= 0:
            return
        values[state.pair] = _price(cost, bins, nodes, state.n, state.m, state.root)
        if duals.size:
            own = duals[state.pair]
            _extend(whole, bins[: state.m], potentials, own[state.turned], own[1 - state.turned])
        state.pair += 1
        if state.pair < len(P):
            state.n = 0


@kernel
def _in_whole_numbers(row: np.ndarray, masses: np.ndarray) -> None:
    """The row, scaled to the sum `_MASS`. Its largest entry takes what rounding leaves."""
    total = np.int64(0)
    for k in range(len(row)):
        total += np.int64(row[k] * _MASS + 0.5)
    scale, left = _MASS * (_MASS / total), _MASS
    for k in range(len(row)):
        masses[k] = np.int64(row[k] * scale + 0.5)
        left -= masses[k]
    masses[masses.argmax()] += left


@kernel
def _comes_first(a: np.ndarray, b: np.ndarray) -> bool:
    for k in range(len(a)):
        if a[k] != b[k]:
            return a[k] < b[k]
    return False


@kernel
def _list_nodes(
    own: np.ndarray,
    other: np.ndarray,
    keeps_shared: bool,
    bins: np.ndarray,
    nodes: np.ndarray,
    first: int,
) -> np.intp:
    """From `first` on, make a node of each bin with mass to move; returns how many there are."""
    node = np.uintp(first)
    for k in range(len(own)):
        mass = own[k] - (other[k] if keeps_shared else 0)
        bins[node], nodes[node].flow = k, mass
        node += np.uintp(mass > 0)
    return np.intp(node) - first


@kernel
def _gather(whole: np.ndarray, bins: np.ndarray, n: int, m: int, costs: np.ndarray) -> None:
    pitch = padded(m)
    bins[m:pitch] = 0
    for i in range(n):
        source, start = bins[pitch + i], np.uintp(i * pitch)
        for j in range(np.uintp(pitch)):
            costs[start + j] = whole[source, bins[j]]


@kernel
def _price(
    cost: np.ndarray, bins: np.ndarray, nodes: np.ndarray, n: int, m: int, root: int
) -> float:
    total, node = 0.0, np.uintp(root)
    for _ in range(n + m - 1):
        node = np.uintp(nodes[node].next)
        parent = np.uintp(nodes[node].parent)
        total += nodes[node].flow / _MASS * cost[bins[max(node, parent)], bins[min(node, parent)]]
    return total


@kernel
def _extend(
    whole: np.ndarray, sinks: np.ndarray, potentials: np.ndarray, f: np.ndarray, g: np.ndarray
) -> None:
    """From the sinks' potentials, the largest f and then g that are feasible on all bins."""
    f[:], g[:] = 0, ABSENT if len(sinks) else 0
    if len(sinks):
        highest = potentials[: len(sinks)].max()
        for j in range(len(sinks)):
            g[sinks[j]] = potentials[j] - highest
        make_feasible(whole, np.arange(len(whole)).astype(np.uintp), f, g)
