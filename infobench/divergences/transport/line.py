"""Transport on a line. Under a convex cost mass keeps its order, so quantile meets quantile."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from infobench.kernels.compile import kernel, readonly
from infobench.kernels.lanes import Lanes, Variable, fma
from infobench.kernels.routines import inlined
from infobench.kernels.threads import run_tasks, spans
from infobench.rows.entries import Entries, take
from infobench.rows.inputs import Rows, as_dense, is_sparse

# A step of the matching takes about as long as this many coordinates of `_areas`.
_STEP = 64
_WORK_PER_TASK = 1 << 29
# The rows on each side whose areas are summed in registers together.
_STRIP, _PANEL = 4, 8
_NO_POSITIONS = readonly(np.empty(0))


@dataclass(frozen=True, eq=False)
class Line:
    """A `Stage` for the cost |x − y|^power, with power ≥ 1. Bins are at 0, 1, 2, … by default."""

    positions: np.ndarray | None = None
    power: float = 1.0

    def values(self, X: Rows, Y: Rows, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        each = np.arange(len(i))
        left, right = self._cumulative(take(X, i)), self._cumulative(take(Y, j))
        return _costs(left, right, each, each, self._ascending, self.power)

    def matrix(self, X: Rows, Y: Rows) -> np.ndarray:
        """All values between two blocks of rows."""
        (n, width), m = X.shape, Y.shape[0]
        steps = _STEP * (X.size // n + Y.size // m)
        by_areas, out = self.power == 1 and width <= steps, np.empty((n, m))
        left, right = (self._cumulative(as_dense(rows) if by_areas else rows) for rows in (X, Y))

        if by_areas:
            gaps = np.ones(width - 1) if self.positions is None else np.diff(self._ascending)
            G = right.values.reshape(m, width)[np.arange(m + -m % _PANEL) % m]
            panels = np.ascontiguousarray(G.reshape(-1, _PANEL, width).transpose(0, 2, 1))

        def fill(span: slice) -> None:
            if by_areas:
                _areas(left.values.reshape(n, width)[span], panels, gaps, out[span])
            else:
                i, j = np.divmod(np.arange(span.start * m, span.stop * m), m)
                out[span].flat = _costs(left, right, i, j, self._ascending, self.power)

        run_tasks(fill, spans(n, _WORK_PER_TASK // (m * (width if by_areas else steps))))
        return out

    def moves(self, p: Rows, q: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An optimal plan between two single rows: from which bins, to which, and how much."""
        left, right = self._cumulative(p), self._cumulative(q)
        ends, amounts = np.empty((2, p.size + q.size), np.intp), np.empty(p.size + q.size)
        count = _match(left, right, 0, 0, ends, amounts)
        sources, sinks = ends[:, :count] if self._order is None else self._order[ends[:, :count]]
        return sources, sinks, amounts[:count]

    @cached_property
    def _order(self) -> np.ndarray | None:
        """The bins from left to right, unless that is how they come."""
        if self.positions is None or (np.diff(self.positions) >= 0).all():
            return None
        return np.argsort(self.positions, kind="stable")

    @cached_property
    def _ranks(self) -> np.ndarray:
        assert self._order is not None
        return np.argsort(self._order)

    @cached_property
    def _ascending(self) -> np.ndarray:
        return _NO_POSITIONS if self.positions is None else readonly(np.sort(self.positions))

    def _cumulative(self, rows: Rows) -> Entries:
        """Each row's distribution function, at its entries from left to right."""
        if self._order is not None and is_sparse(rows):
            parts = rows.data, self._ranks[rows.indices], rows.indptr
            rows = type(rows)(parts, rows.shape).sorted_indices()
        elif self._order is not None:
            rows = rows.take(self._order, axis=1)
        values, bounds, columns = Entries.of(rows)
        shares = values.astype(np.float64)
        _accumulate(shares, bounds)
        return Entries(shares, bounds, columns.astype(np.intp))


@kernel
def _add(total: float, lost: float, term: float) -> tuple[float, float]:
    """A sum of terms that are at least 0, and all that its roundings have lost."""
    rounded = total + term
    return rounded, lost + ((max(total, term) - rounded) + min(total, term))


@kernel
def _accumulate(shares: np.ndarray, bounds: np.ndarray) -> None:
    """Replace each row by its running sums, which rise to exactly 1."""
    for row in range(len(bounds) - 1):
        own, total, lost, highest = shares[bounds[row] : bounds[row + 1]], 0.0, 0.0, 0.0
        for k in range(len(own)):
            total, lost = _add(total, lost, own[k])
            own[k] = highest = max(total + lost, highest)
        for k in range(len(own)):
            own[k] /= highest


@kernel
def _match(
    left: Entries, right: Entries, i: int, j: int, ends: np.ndarray, amounts: np.ndarray
) -> np.intp:
    """List the moves from row i to row j; returns how many there are."""
    a, b, is_dense = np.uintp(left.bounds[i]), np.uintp(right.bounds[j]), not len(left.columns)
    first_a, first_b, count, level = a, b, np.uintp(0), 0.0
    while level < 1:
        F, G = left.values[a], right.values[b]
        ends[0, count] = np.intp(a - first_a) if is_dense else left.columns[a]
        ends[1, count] = np.intp(b - first_b) if is_dense else right.columns[b]
        amounts[count], level = min(F, G) - level, min(F, G)
        a, b, count = a + np.uintp(F <= G), b + np.uintp(G <= F), count + np.uintp(1)
    return np.intp(count)


@kernel
def _costs(
    left: Entries, right: Entries, i: np.ndarray, j: np.ndarray, positions: np.ndarray, power: float
) -> np.ndarray:
    room = 0
    for pair in range(len(i)):
        length = left.bounds[i[pair] + 1] - left.bounds[i[pair]]
        room = max(room, length + right.bounds[j[pair] + 1] - right.bounds[j[pair]])
    values, ends, amounts = np.empty(len(i)), np.empty((2, room), np.intp), np.empty(room)
    for pair in range(len(i)):
        total = lost = 0.0
        for move in range(_match(left, right, i[pair], j[pair], ends, amounts)):
            a, b = np.uintp(ends[0, move]), np.uintp(ends[1, move])
            way = abs(positions[a] - positions[b] if len(positions) else float(a) - float(b))
            cost = way if power == 1 else way * way if power == 2 else way**power
            total, lost = _add(total, lost, amounts[move] * cost)
        values[pair] = total + lost
    return values


@kernel
def _areas(F: np.ndarray, G: np.ndarray, gaps: np.ndarray, out: np.ndarray) -> None:
    """The areas between distribution functions: the rows of F, and the columns of G's panels."""
    last, corner = len(F) - 1, np.empty((_STRIP, _PANEL))
    for panel in range(len(G)):
        first = panel * _PANEL
        for top in range(0, len(F), _STRIP):
            _strip_areas(F, top, last, G[panel], gaps, corner)
            for i in range(min(_STRIP, len(F) - top)):
                for j in range(min(_PANEL, out.shape[1] - first)):
                    out[np.uintp(top + i), np.uintp(first + j)] = corner[i, j]


@inlined()
def _strip_areas(
    builder: ir.IRBuilder, F: Any, top: Any, last: Any, panel: Any, gaps: Any, out: Any
) -> None:
    """For a strip of rows from `top` on, in registers. Past the end, the `last` row stands in."""
    word, width = cgutils.intp_t, builder.extract_value(F.shape, 1)
    rows = [builder.add(top, word(i)) for i in range(_STRIP)]
    rows = [builder.select(builder.icmp_signed("<", i, last), i, last) for i in rows]
    totals = [Variable(Lanes.splat(builder, ir.DoubleType()(0), _PANEL)) for _ in rows]

    def entry(array: Any, place: ir.Value) -> Lanes:
        return Lanes.splat(builder, builder.load(builder.gep(array.data, [place])), _PANEL)

    with cgutils.for_range(builder, gaps.nitems) as loop:
        levels = Lanes.load(builder, panel.data, builder.mul(loop.index, word(_PANEL)), _PANEL)
        for row, total in zip(rows, totals, strict=True):
            own = entry(F, builder.add(builder.mul(row, width), loop.index))
            total.set(fma(abs(own - levels), entry(gaps, loop.index), total.get()))
    for i, total in enumerate(totals):
        total.get().store(out.data, i * _PANEL)
