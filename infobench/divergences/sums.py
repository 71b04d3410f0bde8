"""Stable evaluation: a non-negative term, summed over the coordinates of chosen pairs of rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numba import types

from infobench.kernels.compile import kernel, readonly
from infobench.kernels.lanes import Lanes, fma
from infobench.kernels.pointwise import BATCH, PADDING, Pointwise, evaluate
from infobench.rows.domain import Domain, all_valid
from infobench.rows.inputs import Rows, as_dense, is_sparse

# Past this weight, a mass that comes from the rows' own sums is too coarse for a matrix.
LARGEST_WEIGHT = 1000


class Stage(Protocol):
    """One way to evaluate pairs. It gives NaN where it would miss the accuracy promise."""

    def values(self, X: Rows, Y: Rows, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The divergences of X[i] from Y[j], in float64."""


@dataclass(frozen=True)
class WholeRows:
    """The `Stage` of a divergence that is no sum: a function of paired, dense float64 rows."""

    function: Callable[[np.ndarray, np.ndarray], np.ndarray]

    @np.errstate(all="ignore")
    def values(self, X: Rows, Y: Rows, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return self.function(*(as_dense(rows).astype(np.float64) for rows in (X[i], Y[j])))


@dataclass(frozen=True)
class Link:
    """Turns a sum into the divergence: `function(total, mass)`, or NaN if ill-conditioned.

    The mass is Σ(weight·p + (1 − weight)·q). Where the result is not NaN, its relative error is
    at most `amplification` times the total's.
    """

    function: Pointwise
    weight: float | None = None
    amplification: float = 1.0
    # Nanoseconds for a value.
    cost: float = 1.5

    @cached_property
    def mass_term(self) -> Pointwise | None:
        return None if self.weight is None else mixture(self.weight)


def mixture(weight: float) -> Pointwise:
    """weight·p + (1 − weight)·q."""
    return Pointwise(_mixture, (weight,))


def _mixture(p: Lanes, q: Lanes, weight: Lanes) -> Lanes:
    return fma(weight - 0.5, p - q, 0.5 * (p + q))


class Segments(NamedTuple):
    """Pair k is p[p_starts[k]:][:lengths[k]] against q[q_starts[k]:][:lengths[k]]."""

    p: np.ndarray
    q: np.ndarray
    p_starts: np.ndarray
    q_starts: np.ndarray
    lengths: np.ndarray


def segments(X: Rows, Y: Rows, i: np.ndarray, j: np.ndarray) -> Segments:
    """The pairs (X[i], Y[j]), with sparse ones cut down to where either row is non-zero.

    Pairs that are laid out already stand for both sides.
    """
    if isinstance(X, Segments):
        return Segments(X.p, X.q, X.p_starts[i], X.q_starts[i], X.lengths[i])
    if not is_sparse(X):
        width = X.shape[1]
        p, q = readonly(X.ravel()), readonly(Y.ravel())
        return Segments(p, q, i * width, j * width, np.full(len(i), width))
    bounds = [M.indptr[k + end].astype(np.intp) for M, k in ((X, i), (Y, j)) for end in (0, 1)]
    arrays = map(readonly, (X.data, X.indices, Y.data, Y.indices))
    p, q, starts, lengths = _merge(tuple(arrays), tuple(bounds))
    return Segments(readonly(p), readonly(q), starts, starts, lengths)


@dataclass(frozen=True)
class TermSum:
    """The `Stage` link(Σ term(pₖ, qₖ))."""

    term: Pointwise
    link: Link | None = None

    @property
    def reversed(self) -> TermSum:
        link = self.link
        if link is not None and link.weight is not None:
            link = replace(link, weight=1 - link.weight)
        return TermSum(self.term.reversed, link)

    def values(self, X: Rows, Y: Rows, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        pairs = tuple(segments(X, Y, i, j))
        totals, equal = _sums(self.term.handle, pairs)
        if self.link is not None:
            mass_term = self.link.mass_term
            masses = 0.0 if mass_term is None else _sums(mass_term.handle, pairs)[0]
            totals = self.link.function(totals, masses)
            totals[equal] = 0.0
        return totals

    def for_one_pair(self, domain: Domain) -> tuple[Any, tuple[Any, ...]]:
        """A function and its last arguments, for two contiguous float64 vectors.

        It checks them too, and gives NaN for anything that needs a closer look.
        """
        link = self.link
        parts = (self.term, link.function, link.mass_term) if link else (self.term, None, None)
        handles = (0 if part is None else part.handle for part in parts)
        return _one_pair_entry(), (*handles, domain.low, domain.high, domain.slack)


@kernel(fastmath=("reassoc",))
def _sums(term: int, pairs: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's sum, and whether its rows are equal. Short pairs share vectors."""
    p, q, p_starts, q_starts, lengths = pairs
    count = len(lengths)
    totals, equal = np.empty(count), np.empty(count, np.bool_)
    a, b = np.empty(BATCH + PADDING), np.empty(BATCH + PADDING)
    owners, ends = np.empty(BATCH, np.intp), np.empty(BATCH, np.uintp)
    filled = pieces = 0
    for pair in range(count):
        p_start, q_start, length = p_starts[pair], q_starts[pair], lengths[pair]
        same = length == 0 or p[np.uintp(p_start)] == q[np.uintp(q_start)]
        for k in range(length if same else 0):
            same &= p[np.uintp(p_start + k)] == q[np.uintp(q_start + k)]
        totals[pair], equal[pair] = 0.0, same
        done = length if same else 0
        while True:
            # A pair is cut at the same places wherever it stands, so equal pairs get equal sums.
            size = min(length - done, BATCH)
            fits = filled + size <= BATCH
            if fits and size:
                for k in range(size):
                    a[np.uintp(filled + k)] = p[np.uintp(p_start + done + k)]
                    b[np.uintp(filled + k)] = q[np.uintp(q_start + done + k)]
                done, filled = done + size, filled + size
                owners[pieces], ends[pieces], pieces = pair, filled, pieces + 1
            if not fits or (pair == count - 1 and done == length):
                evaluate(term, a, b, a, filled)
                start = np.uintp(0)
                for piece in range(pieces):
                    total = 0.0
                    for k in range(start, ends[piece]):
                        total += a[k]
                    totals[np.uintp(owners[piece])] += total
                    start = ends[piece]
                filled = pieces = 0
            if done == length:
                break
    return totals, equal


@kernel
def _merge(
    arrays: tuple[np.ndarray, ...], bounds: tuple[np.ndarray, ...]
) -> tuple[np.ndarray, ...]:
    """Lay pairs of sparse rows side by side, over the columns where either has an entry."""
    (x, x_columns, y, y_columns), (x_starts, x_ends, y_starts, y_ends) = arrays, bounds
    count, room, past = len(x_starts), 0, np.iinfo(np.int64).max
    for pair in range(count):
        room += x_ends[pair] - x_starts[pair] + y_ends[pair] - y_starts[pair]
    p, q = np.empty(room), np.empty(room)
    starts, lengths = np.empty(count, np.intp), np.empty(count, np.intp)
    p_bits, q_bits, filled = p.view(np.int64), q.view(np.int64), 0
    for pair in range(count):
        starts[pair], a, b = filled, x_starts[pair], y_starts[pair]
        x_end, y_end = x_ends[pair], y_ends[pair]
        while a < x_end or b < y_end:
            x_column, own = (x_columns[np.uintp(a)], x[np.uintp(a)]) if a < x_end else (past, 0.0)
            y_column, other = (y_columns[np.uintp(b)], y[np.uintp(b)]) if b < y_end else (past, 0.0)
            # No processor foresees which row comes next, so masks stand in for branches.
            in_x, in_y = np.int64(x_column <= y_column), np.int64(y_column <= x_column)
            p_bits[np.uintp(filled)] = np.float64(own).view(np.int64) & -in_x
            q_bits[np.uintp(filled)] = np.float64(other).view(np.int64) & -in_y
            a, b, filled = a + in_x, b + in_y, filled + 1
        lengths[pair] = filled - starts[pair]
    return p, q, starts, lengths


@kernel
def _one_pair(p: np.ndarray, q: np.ndarray, settings: tuple[Any, ...]) -> float:
    """The value for two vectors, or NaN if they are not plainly in the domain."""
    term, link, mass_term, low, high, slack = settings
    size = p.size
    if size != q.size or size == 0:
        return math.nan
    if not (all_valid(p, size, low, high, slack) and all_valid(q, size, low, high, slack)):
        return math.nan
    out = np.empty(min(size, BATCH) + PADDING)
    total = mass = 0.0
    for start in range(0, size, BATCH):
        count = min(BATCH, size - start)
        total += evaluate(term, p[start:], q[start:], out, count)
        if mass_term:
            mass += evaluate(mass_term, p[start:], q[start:], out, count)
    if not link:
        return total
    out[0], out[1] = total, mass
    return evaluate(link, out, out[1:], out, 1)


@cache
def _one_pair_entry() -> Any:
    """The compiled entry point itself: Numba's dispatch would cost as much as the work."""
    vector = types.Array(types.float64, 1, "C", readonly=True)
    settings = types.Tuple([types.intp] * 3 + [types.float64] * 3)
    return _one_pair.compile((vector, vector, settings))
