"""Pairs of smoothed rows, in time that grows with their stored entries.

Where neither row stores an entry, the pair is (u·b, v·b) for their levels u and v. A homogeneous
term sees all those coordinates as one, (u·Σb, v·Σb). Any term is 0 there if u = v.
"""

import math
from typing import Any

import numpy as np

from infobench.divergences.sums import Segments
from infobench.kernels.compile import kernel, readonly
from infobench.rows.smoothed import Smoothed

# An uneven background's Σb is rounded. That is harmless if the levels differ by this share, and
# if Σb is this share of the whole.
_LEAST_SHARE = 4e-3
_FLAT = readonly(np.empty(0))


def shortened(
    X: Smoothed, Y: Smoothed, i: np.ndarray, j: np.ndarray, is_homogeneous: bool
) -> tuple[Segments, np.ndarray]:
    """Short pairs with the values of (X[i], Y[j]), over one background; and which have them."""
    background = _FLAT if X.background is None else readonly(X.background)
    sides = [
        (
            readonly(rows.stored.data),
            readonly(rows.stored.indices),
            *(rows.stored.indptr[k + end].astype(np.intp) for end in (0, 1)),
            rows.levels[k],
        )
        for rows, k in ((X, i), (Y, j))
    ]
    p, q, starts, lengths = _merge(*sides, background, X.background_sum, is_homogeneous)
    return Segments(readonly(p), readonly(q), starts, starts, lengths), lengths >= 0


@kernel
def _either(first: int, a: float, b: float) -> float:
    """`a if first else b` for 1 or 0, without a branch."""
    bits = (np.float64(a).view(np.int64) & -first) | (np.float64(b).view(np.int64) & (first - 1))
    return np.int64(bits).view(np.float64)


@kernel
def _merge(
    left: tuple[Any, ...],
    right: tuple[Any, ...],
    background: np.ndarray,
    whole: float,
    is_homogeneous: bool,
) -> tuple[np.ndarray, ...]:
    """Lay the pairs side by side. A length of −1 marks one that has to be expanded."""
    (x, x_columns, x_starts, x_ends, us), (y, y_columns, y_starts, y_ends, vs) = left, right
    count, room, past, is_flat = len(us), 0, np.iinfo(np.int64).max, not background.size
    for pair in range(count):
        room += x_ends[pair] - x_starts[pair] + y_ends[pair] - y_starts[pair] + 64
    p, q = np.empty(room), np.empty(room)
    starts, lengths = np.empty(count, np.intp), np.empty(count, np.intp)
    filled = 0
    for pair in range(count):
        u, v, a, b = us[pair], vs[pair], x_starts[pair], y_starts[pair]
        starts[pair], lengths[pair] = filled, -1
        if u != v and not (is_homogeneous and (is_flat or abs(u - v) > _LEAST_SHARE * u)):
            continue
        rest, lost = whole, 0.0
        x_end, y_end = x_ends[pair], y_ends[pair]
        while a < x_end or b < y_end:
            x_column, own = (x_columns[np.uintp(a)], x[np.uintp(a)]) if a < x_end else (past, 0.0)
            y_column, other = (y_columns[np.uintp(b)], y[np.uintp(b)]) if b < y_end else (past, 0.0)
            share = 1.0 if is_flat else background[np.uintp(min(x_column, y_column))]
            in_x, in_y = np.int64(x_column <= y_column), np.int64(y_column <= x_column)
            p[np.uintp(filled)] = _either(in_x, own, u * share)
            q[np.uintp(filled)] = _either(in_y, other, v * share)
            a, b, filled = a + in_x, b + in_y, filled + 1
            before, rest = rest, rest - share
            lost += (before - rest) - share
        rest = max(rest + lost, 0.0)
        if not is_flat and u != v and rest < _LEAST_SHARE * whole:
            continue
        while is_homogeneous and rest > 0:
            # A count goes in powers of two, whose products with the levels are exact.
            part = math.ldexp(0.5, math.frexp(rest)[1]) if is_flat else rest
            p[filled], q[filled], filled, rest = u * part, v * part, filled + 1, rest - part
        lengths[pair] = filled - starts[pair]
    return p, q, starts, lengths
