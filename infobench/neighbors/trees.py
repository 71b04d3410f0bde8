"""The kd-tree and the ball tree: one depth-first search, with two ways to bound a node."""

import math
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from infobench.divergences.record import Divergence
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.pointwise import PADDING
from infobench.kernels.threads import run_tasks, shares
from infobench.neighbors.balls import BISECTIONS, SCRATCH_ROWS, BallGeometry, Balls, ball_bound
from infobench.neighbors.boxes import FAN, STRIDE, Corners, quick_bounds, stable_bounds
from infobench.neighbors.nodes import Nodes, nearby_leaves
from infobench.search.filter import Filter, scan_limit
from infobench.search.found import Found
from infobench.search.heaps import offer, sort_heaps
from infobench.search.scan import WIDTH, scan_one

_LEAST_TO_SORT = 256
# A task stops after about this many terms, so that Ctrl-C is prompt.
_TERMS_PER_TASK = 1 << 27


class Tree:
    """For a divergence that is a plain sum of terms; a Bregman one if `has_balls`."""

    def __init__(self, divergence: Divergence, rows: np.ndarray, has_balls: bool) -> None:
        assert divergence.term is not None
        self._term = divergence.term
        self._geometry = geometry = BallGeometry(divergence) if has_balls else None
        filter = Filter.of(divergence, rows)
        # Leaves are larger where a row in one costs little beside a node.
        leaf_panels = 12 if filter and rows.shape[1] > 4 else 6
        nodes = Nodes(rows, geometry.split if geometry else self._widest_axis, leaf_panels)
        self._balls, low, high = None, nodes.low, nodes.high
        if geometry:
            centres, self._balls = geometry.around(nodes, range(nodes.depth, 0, -STRIDE))
            low = high = centres  # a centre is a box of no size
        self._corners = Corners(filter, low, high)
        first_step = (nodes.depth - 1) % STRIDE + 1
        self._boxes, boxes = (nodes.low, nodes.high), (low, high, self._corners.table)
        self._nodes = nodes.rows, nodes.order, nodes.cuts(nodes.depth), first_step, *boxes
        self._leaves = np.empty((0, 0, WIDTH), np.int32), 0, 1.0
        if filter:
            self._leaves = filter.code(nodes.rows, 1).words, filter.bias, filter.lifting.bracket[1]
        # A task should take half a millisecond or more. This guesses a query's nanoseconds.
        examined = min(len(rows), 100 * 1.5 ** min(rows.shape[1], 64))
        self._least_task = int(5e5 / ((examined / 8 + 150) * (rows.shape[1] + 8)))

    def _widest_axis(self, sample: np.ndarray) -> np.ndarray:
        mean = np.broadcast_to(sample.mean(axis=1, keepdims=True), sample.shape).ravel()
        # The smaller direction stays finite at a pole.
        spread = np.fmin(self._term(sample, mean), self._term.reversed(sample, mean)).sum(axis=1)
        return (np.arange(sample.shape[2]) == spread.argmax(axis=1)[:, None]) * 1.0

    def search(self, queries: np.ndarray, k: int, limit: float, eps: float) -> Found:
        if len(queries) < _LEAST_TO_SORT:
            return self._in_order(queries, k, limit, eps)
        # Queries that follow one another then visit the same nodes, which stay in cache.
        order = np.argsort(nearby_leaves(queries, *self._boxes))
        found = self._in_order(readonly(queries.take(order, axis=0)), k, limit, eps)
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return Found(*(part.take(places, axis=0) for part in found))

    def _in_order(self, queries: np.ndarray, k: int, limit: float, eps: float) -> Found:
        count = len(queries)
        found = Found.empty(count, k, limit)
        if count == 1:
            self._answer(queries, eps, tuple(found))
            return found

        def answer(span: slice) -> slice:
            return slice(span.start + self._answer(queries[span], eps, found.part(span)), span.stop)

        # Queries differ in cost, so each thread gets several tasks.
        pending = shares(count, self._least_task, max(min(count / 8, 1024), self._least_task))
        while pending:
            pending = [rest for rest in run_tasks(answer, pending) if rest.start < rest.stop]
        return found

    def _answer(self, queries: np.ndarray, eps: float, results: tuple[np.ndarray, ...]) -> int:
        duals = self._geometry.duals(queries) if self._geometry else None
        own, tree = (queries, *self._corners.prepared(queries)), (self._nodes, self._leaves)
        return _descend(self._term.handle, own, *tree, self._balls, duals, eps, results)


@kernel
def _descend(
    term: int,
    prepared: tuple[Any, ...],
    tree: tuple[Any, ...],
    coded_rows: tuple[Any, ...],
    balls: Balls | None,
    duals: np.ndarray | None,
    eps: float,
    results: tuple[Any, ...],
) -> int:
    """Answer queries for a fraction of a second; returns how many.

    Each goes depth first, nearest child first, and skips the nodes whose bound is beyond its
    k-th best value. In a leaf the filter proposes rows, and the stable term ranks them.
    """
    queries, offsets, features, words, terms = prepared
    rows, order, cuts, first_step, low, high, corners = tree
    (panels, bias, stretch), (values, ids, work, unsure) = coded_rows, results
    (count, width), k, leaves = queries.shape, values.shape[1], len(cuts) - 1
    repeated, out = np.empty(WIDTH * width), np.empty(WIDTH * width + PADDING)
    scratch = np.empty((SCRATCH_ROWS, width + PADDING))
    nodes, bounds = np.empty(64 * FAN, np.intp), np.empty(64 * FAN)
    limits, lowers = np.empty(count, np.float32), np.empty(WIDTH, np.float32)
    hits, chosen = np.empty(1, np.int32), np.empty(WIDTH, np.intp)
    # The excess keeps a tie in play, whatever the rounding.
    shrink, spent, i = (1 + 1e-11) / (1 + eps), 0, 0
    while i < count and spent < _TERMS_PER_TASK:
        for copy in range(WIDTH):
            for column in range(width):
                repeated[np.uintp(copy * width + column)] = queries[i, column]
        nodes[0], bounds[0], size, examined, exact, bounded = 1, 0.0, 1, 0, 0, 0
        # Below this, the quick bounds' rounding would cost too much pruning.
        floor = 1e-9 * abs(terms[i, 1]) + 1e-200 if len(offsets) and len(panels) else math.inf
        while size:
            size -= 1
            node, limit = nodes[size], values[i, 0] * shrink
            if balls is None or duals is None:
                if bounds[size] > limit or bounds[size] == math.inf:
                    continue
            elif node > 1 and bounds[size] > limit:
                query, dual = queries[i], duals[i]
                if ball_bound(term, query, dual, low, balls, node, limit, BISECTIONS, scratch):
                    continue
            if node < leaves:
                children = 1 << (first_step if node == 1 else STRIDE)
                if not (
                    limit > floor
                    and children == FAN
                    and math.isfinite(
                        quick_bounds(corners[node], queries[i], offsets[i], features[i], out)
                    )
                ):
                    for child in range(children):
                        chosen[child] = node * children + child
                    stable_bounds(term, repeated, low, high, chosen, children, out)
                bounded += children
                size = _push(nodes, bounds, size, node, children, out, limit, balls is not None)
                continue
            first, last = cuts[node - leaves], cuts[node - leaves + 1]
            panel, end, examined = first // WIDTH, -(-last // WIDTH), examined + last - first
            while panel < end:
                mask = np.intp((1 << WIDTH) - 1)
                if len(panels):
                    limits[i] = scan_limit(values[i, 0] * stretch, terms[i, 1])
                    panel = scan_one(words, i, limits, panels, panel, end, bias, lowers, hits)
                    mask = np.intp(hits[0]) if panel < end else np.intp(0)
                listed = 0
                while mask:
                    chosen[listed], mask = panel * WIDTH + trailing_zeros(mask), mask & (mask - 1)
                    listed += chosen[listed] < last
                if listed:  # a row is a box of no size
                    stable_bounds(term, repeated, rows, rows, chosen, listed, out)
                for place in range(listed):
                    unsure[i] |= math.isnan(out[place])
                    if out[place] <= values[i, 0]:
                        offer(values, ids, i, k, out[place], order[np.uintp(chosen[place])])
                exact += listed
                panel += 1
        work[i, 0], work[i, 1], work[i, 2] = examined, exact, bounded
        spent, i = spent + (examined // 8 + 4 * exact + 16 * bounded) * (width + 8), i + 1
    sort_heaps(values[:i], ids[:i])
    return i


@kernel
def _push(
    nodes: np.ndarray,
    bounds: np.ndarray,
    size: int,
    node: int,
    children: int,
    values: np.ndarray,
    limit: float,
    keeps_all: bool,
) -> int:
    """Stack the children within the limit, the nearest on top; returns the stack's new size.

    Ranks are counted, because a sort's branches would be mispredicted.
    """
    kept = 0
    for child in range(FAN):
        value = values[child] if values[child] > 0 else 0.0  # NaN prunes nothing
        values[child] = value if child < children else math.inf
        kept += (child < children) & (keeps_all | (value <= limit))
    for child in range(FAN):
        rank = 0
        for other in range(FAN):
            a, b = values[other], values[child]
            rank += a <= b if other < child else a < b
        place = np.uintp(size + (kept - 1 - rank if rank < kept else rank))
        nodes[place], bounds[place] = node * children + child, values[child]
    return size + kept
