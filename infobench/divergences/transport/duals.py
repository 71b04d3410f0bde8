"""Feasible duals, fᵢ + gⱼ ≤ cost[i, j], each of which bounds the value from below.

Any guess at g can be made feasible. So a few of Sinkhorn's steps, which are cheap and need not
converge, can prove that a pair is far apart. They never give a value.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from infobench.divergences.transport.gaps import least_gap
from infobench.divergences.transport.simplex import ABSENT, DEAREST
from infobench.kernels.compile import kernel
from infobench.kernels.lanes import Lanes, Variable, fma
from infobench.kernels.routines import inlined

# Bounds are lowered by this share of the largest cost, for the rounding of their sums.
SLACK = 1e-11
# The bound is tried after each of these counts of steps.
_STEPS = (2, 6, 16)
# The steps blur costs by this share of the limit. Less would be sharper, but converge later.
_BLUR = 0.8
# Keeps the steps from dividing by 0, and from slow, subnormal products.
_TINY = 1e-18
# The columns that are summed in registers together.
_WIDTH = 64


@kernel
def make_feasible(whole: np.ndarray, sources: np.ndarray, f: np.ndarray, g: np.ndarray) -> None:
    """The largest f on these bins that g allows, and then the largest g that this f does.

    On entry g is `ABSENT` where it does not count, and elsewhere at most 0.
    """
    pitch = whole.shape[1]
    for i in sources:
        f[i] = least_gap(whole, np.intp(i) * pitch, g, pitch)
    g[:] = -ABSENT
    for i in sources:
        own = f[i]
        for j in range(np.uintp(pitch)):
            g[j] = min(g[j], whole[i, j] - own)


def blurred(whole: np.ndarray, limit: float) -> np.ndarray:
    """Sinkhorn's kernel and its transpose, with rows padded for `_combine`."""
    bins = len(whole)
    both = np.ones((2, bins, -(-bins // _WIDTH) * _WIDTH), np.float32)
    logs = np.maximum(whole[:, :bins] / (-_BLUR * limit * DEAREST), math.log(_TINY))
    both[1, :, :bins] = np.exp(logs, out=both[0, :, :bins]).T
    return both


@kernel(fastmath=("reassoc",))
def exceed(
    P: np.ndarray, Q: np.ndarray, whole: np.ndarray, K: np.ndarray, keeps_shared: bool, limit: float
) -> np.ndarray:
    """Which pairs are shown to cost more than the limit, a share of the largest cost."""
    (bins, pitch), shown = whole.shape, np.zeros(len(P), np.bool_)
    masses, listed = np.empty((2, bins)), np.empty((2, bins), np.uintp)
    scalings, sums = np.empty((2, bins), np.float32), np.empty(K.shape[2], np.float32)
    f, g = np.zeros(pitch, np.int64), np.empty(pitch, np.int64)
    for pair in range(len(P)):
        p_scale, q_scale, n, m = 1 / P[pair].sum(), 1 / Q[pair].sum(), 0, 0
        for k in range(bins):
            p, q = P[pair, k] * p_scale, Q[pair, k] * q_scale
            shared = min(p, q) if keeps_shared else 0.0
            masses[0, k], masses[1, k], scalings[1, k] = p - shared, q - shared, q - shared
            listed[0, n], listed[1, m] = k, k
            n, m = n + (p > shared), m + (q > shared)
        sources, sinks, done = listed[0, :n], listed[1, :m], 0
        for steps in _STEPS:
            if shown[pair] or not (n and m):
                break
            for turn in range(2 * done, 2 * steps):  # rows to their sums, then columns to theirs
                side = turn & 1
                _combine(K[1 - side], sources if side else sinks, scalings[1 - side], sums)
                for k in range(np.uintp(bins)):
                    scalings[side, k] = np.float32(masses[side, k]) / sums[k]
            done, highest, g[:] = steps, scalings[1].max(), ABSENT
            for j in sinks:  # a scaling that has left float32's range is only a poor guess
                guess = _BLUR * limit * math.log(scalings[1, j] / highest)
                g[j] = np.int64(DEAREST * (guess if -1 < guess <= 0 else -1.0))
            make_feasible(whole, sources, f, g)
            bound = 0.0
            for k in range(bins):
                bound += masses[0, k] * f[k] + masses[1, k] * g[k]
            shown[pair] = bound / DEAREST - SLACK > limit
    return shown


@inlined()
def _combine(builder: ir.IRBuilder, K: Any, rows: Any, weights: Any, out: Any) -> None:
    """out = Σ weights[i]·K[i] over these rows, in float32."""
    word = cgutils.intp_t
    with cgutils.for_range_slice(builder, word(0), out.nitems, word(_WIDTH)) as (first, _):
        total = Variable(Lanes.splat(builder, ir.FloatType()(0), _WIDTH))
        with cgutils.for_range(builder, rows.nitems) as loop:
            i = builder.load(builder.gep(rows.data, [loop.index]))
            weight = Lanes.splat(builder, builder.load(builder.gep(weights.data, [i])), _WIDTH)
            row = Lanes.load(
                builder, K.data, builder.add(builder.mul(i, out.nitems), first), _WIDTH
            )
            total.set(fma(weight, row, total.get()))
        total.get().store(out.data, first)
