"""The kd-tree and the ball tree: one depth-first search, with two ways to bound a node."""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from infobench.divergences.record import Divergence
from infobench.kernels.compile import kernel
from infobench.kernels.pointwise import PADDING, evaluate
from infobench.kernels.threads import run_tasks, spans
from infobench.neighbors.balls import SCRATCH_ROWS, BallGeometry, Balls, ball_bound
from infobench.neighbors.boxes import FAN, STRIDE, Corners, quick_bounds, stable_bounds
from infobench.neighbors.found import Found
from infobench.neighbors.layout import Layout
from infobench.tiles.heaps import offer, sort_heaps
from infobench.tiles.scan import WIDTH, scan_one
from infobench.tiles.shortlist import Filter, scan_limit

_BISECTIONS = 6
# A task stops after about this many terms, so that Ctrl-C is prompt.
_TERMS_PER_TASK = 1 << 27


class Tree:
    """For a divergence that is a plain sum of terms; a Bregman one if `has_balls`."""

    def __init__(self, divergence: Divergence, rows: np.ndarray, has_balls: bool) -> None:
        assert divergence.term is not None
        self._term = divergence.term
        self._geometry = geometry = BallGeometry(divergence) if has_balls else None
        layout = Layout(rows, geometry.split if geometry else self._widest_axis)
        self._balls, low, high = None, layout.low, layout.high
        if geometry:
            centres, self._balls = geometry.around(layout, range(layout.depth, 0, -STRIDE))
            low = high = centres  # a centre is a box of no size
        sieve = Filter.of(divergence, rows)
        self._corners = Corners(sieve, low, high)
        first_step = (layout.depth - 1) % STRIDE + 1
        boxes = low, high, self._corners.table
        self._nodes = layout.rows, layout.order, layout.cuts(layout.depth), first_step, *boxes
        self._leaves = np.empty((0, 0, WIDTH), np.int32), 0, 1.0
        if sieve:
            self._leaves = sieve.code(layout.rows, 1).words, sieve.bias, sieve.lifting.bracket[1]
        # A task should take half a millisecond or more. This guesses a query's nanoseconds.
        examined = min(len(rows), 100 * 1.5 ** min(rows.shape[1], 64))
        self._least_task = int(5e5 / ((examined / 8 + 150) * (rows.shape[1] + 8)))

    def _widest_axis(self, sample: np.ndarray) -> np.ndarray:
        mean = np.broadcast_to(sample.mean(axis=1, keepdims=True), sample.shape).ravel()
        # The smaller direction stays finite at a pole.
        spread = np.fmin(self._term(sample, mean), self._term.reversed(sample, mean)).sum(axis=1)
        return (np.arange(sample.shape[2]) == spread.argmax(axis=1)[:, None]) * 1.0

    def search(self, queries: np.ndarray, k: int, limit: float, eps: float) -> Found:
        count = len(queries)
        found = Found.empty(count, k, limit)
        if count == 1:
            self._answer(queries, eps, found)
            return found

        def answer(span: slice) -> slice:
            return slice(span.start + self._answer(queries[span], eps, found.part(span)), span.stop)

        pending = spans(count, max(min(-(-count // 4), 1024), self._least_task))
        while pending:
            pending = [rest for rest in run_tasks(answer, pending) if rest.start < rest.stop]
        return found

    def _answer(self, queries: np.ndarray, eps: float, results: tuple[np.ndarray, ...]) -> int:
        duals = self._geometry.duals(queries) if self._geometry else None
        own = queries, duals, *self._corners.prepared(queries)
        tree = *self._nodes, self._balls, *self._leaves
        return _descend(self._term.handle, *own, *tree, eps, *results)


@kernel
def _descend(
    term: int,
    queries: np.ndarray,
    duals: np.ndarray | None,
    offsets: np.ndarray,
    features: np.ndarray,
    words: np.ndarray,
    terms: np.ndarray,
    rows: np.ndarray,
    order: np.ndarray,
    cuts: np.ndarray,
    first_step: int,
    low: np.ndarray,
    high: np.ndarray,
    corners: np.ndarray,
    balls: Balls | None,
    panels: np.ndarray,
    bias: int,
    stretch: float,
    eps: float,
    values: np.ndarray,
    ids: np.ndarray,
    work: np.ndarray,
    unsure: np.ndarray,
) -> int:
    """Answer queries for a fraction of a second; returns how many."""
    (count, width), k, leaves = queries.shape, values.shape[1], len(cuts) - 1
    repeated, out = np.empty(FAN * width), np.empty(FAN * width + PADDING)
    scratch = np.empty((SCRATCH_ROWS, width + PADDING))
    nodes, bounds = np.empty(64 * FAN, np.intp), np.empty(64 * FAN)
    limits, lowers = np.empty(count, np.float32), np.empty(WIDTH, np.float32)
    hits = np.empty(1, np.int32)
    # The excess keeps a tie in play, whatever the rounding.
    shrink, spent, i = (1 + 1e-11) / (1 + eps), 0, 0
    while i < count and spent < _TERMS_PER_TASK:
        for child in range(FAN):
            for column in range(width):
                repeated[child * width + column] = queries[i, column]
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
                if ball_bound(term, query, dual, low, balls, node, limit, _BISECTIONS, scratch):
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
                    stable_bounds(term, repeated, low, high, node * children, children, out)
                bottom, bounded = size, bounded + children
                for child in range(children):  # the nearest goes on top
                    if balls is None and out[child] > limit:
                        continue
                    place, size = size, size + 1
                    while place > bottom and bounds[place - 1] < out[child]:
                        nodes[place], bounds[place] = nodes[place - 1], bounds[place - 1]
                        place -= 1
                    nodes[place], bounds[place] = node * children + child, out[child]
                continue
            first, last = cuts[node - leaves], cuts[node - leaves + 1]
            panel, end, examined = first // WIDTH, -(-last // WIDTH), examined + last - first
            while panel < end:
                mask = np.intp((1 << WIDTH) - 1)
                if len(panels):
                    limits[i] = scan_limit(values[i, 0] * stretch, terms[i, 1])
                    panel = scan_one(words, i, limits, panels, panel, end, bias, lowers, hits)
                    mask = np.intp(hits[0]) if panel < end else np.intp(0)
                while mask:
                    lane, mask = trailing_zeros(mask), mask & (mask - 1)
                    j = panel * WIDTH + lane
                    if j < last and not (len(panels) and lowers[lane] > limits[i]):
                        value, exact = evaluate(term, queries[i], rows[j], out, width), exact + 1
                        unsure[i] |= math.isnan(value)
                        if value <= values[i, 0]:
                            offer(values, ids, i, k, value, order[j])
                            if len(panels):
                                limits[i] = scan_limit(values[i, 0] * stretch, terms[i, 1])
                panel += 1
        work[i, 0], work[i, 1], work[i, 2] = examined, exact, bounded
        spent, i = spent + (examined // 8 + 4 * exact + 16 * bounded) * (width + 8), i + 1
    sort_heaps(values[:i], ids[:i])
    return i
