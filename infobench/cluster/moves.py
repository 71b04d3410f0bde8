"""Hartigan's method for KL: move one row at a time, by the exact change in cost.

Lloyd's iteration cannot move a row to a centre that lacks its support. Here the centre moves with
the row. A cluster of weight W whose rows sum to S, of mass M = ΣS, costs M·ln W − Σ ∫₀^S ln s ds
up to a constant, so a row x changes it only in the columns where x is not zero.

All threads propose moves. One then makes those that still gain, in order.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from infobench.cluster.problem import Problem
from infobench.cluster.sums import group_sums
from infobench.divergences.bregman import LOG_RATIO, generalized_kl
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.elementary import LN2, log, quick_log2, split_log_ratio
from infobench.kernels.lanes import Lanes, Variable, fma, where
from infobench.kernels.pointwise import PADDING, Pointwise, evaluate
from infobench.kernels.routines import inlined
from infobench.kernels.threads import run_tasks, shares
from infobench.rows.inputs import is_implicit

_LANES = 8
# A row's gain has to exceed this share of its mass, which rounding cannot reach.
_LEAST_GAIN = 1e-9


def can_move_rows(problem: Problem) -> bool:
    is_kl = problem.divergence.generator is generalized_kl.generator
    return is_kl and not problem.divergence.swapped and not is_implicit(problem.rows)


def _log_integral(total: Lanes, x: Lanes) -> Lanes:
    """∫ ln s ds from `total` to `total` + x, for x > 0."""
    growth = where(total > 0.0, total * split_log_ratio(total + x, total, gap=x).value, 0.0)
    return fma(x, log(total + x) - 1.0, growth)


_LOG_INTEGRAL = Pointwise(_log_integral)


def move_rows(
    problem: Problem, labels: np.ndarray, count: int, most_passes: int, least_gain: float
) -> tuple[np.ndarray, int]:
    """Better labels, and the passes it took until one gained no more than `least_gain`."""
    entries, (_, width), labels = problem.entries, problem.rows.shape, labels.copy()
    (sums,) = group_sums(entries, problem.weights, labels, (count, width))
    # KL is homogeneous, so rows can be brought into float32's range.
    with np.errstate(over="ignore"):
        scale = len(labels) / sums.sum()
    if not 0 < scale < math.inf:
        return labels, 0
    sums *= scale
    table = np.zeros((width, -(-count // _LANES) * _LANES), np.float32)
    table[:, :count] = sums.T
    sizes, weights = np.bincount(labels), readonly(problem.weights)
    state = labels, sums, table, sums.sum(axis=1), np.bincount(labels, weights), sizes
    given = *entries, weights, scale, _LOG_INTEGRAL.handle, LOG_RATIO.handle
    # Proposals go stale as other rows move, so a pass is made in rounds.
    rounds, passes = entries.tasks(min(max(entries.values.size // 8, 1 << 13), 1 << 24)), 0
    targets, each = np.empty_like(labels), entries.values.size / len(labels) * (count + 32)

    def propose(first: int, span: slice) -> None:
        _pass(given, first + span.start, first + span.stop, state, targets, False)

    while passes < most_passes:
        passes, gain = passes + 1, 0.0
        for span in rounds:
            tasks = shares(span.stop - span.start, 2**18 / each, 2**28 / each)
            run_tasks(partial(propose, span.start), tasks)
            gain += _pass(given, span.start, span.stop, state, targets, True) / scale
        if gain <= least_gain:
            break
    return labels, passes


@inlined()
def _bound_integrals(
    builder: ir.IRBuilder, x: Any, columns: Any, size: Any, table: Any, out: Any
) -> None:
    """For every cluster, an upper bound on Σ `_log_integral`: the logarithm is concave."""
    padded = builder.extract_value(table.shape, 1)
    index, zero = padded.type, Lanes.splat(builder, ir.FloatType()(0.0), _LANES)
    with cgutils.for_range_slice(builder, index(0), padded, index(_LANES)) as (first, _):
        total = Variable(zero.widened())
        with cgutils.for_range(builder, size) as loop:
            entry, column = (builder.load(builder.gep(a.data, [loop.index])) for a in (x, columns))
            value = Lanes.splat(builder, builder.fptrunc(entry, ir.FloatType()), _LANES)
            place = builder.add(builder.mul(column, padded), first)
            sums = Lanes.load(builder, table.data, place, _LANES)
            middle = fma(value, where(sums > 0.0, zero + 0.5, 1 / math.e), sums)
            # The shift cancels quick_log2's own.
            logs = quick_log2(middle + 2.0**-120, zero - 0.5)
            total.set(total.get() + (value * logs).widened())
        (total.get() * LN2).store(out.data, first)


@kernel
def _pass(
    given: tuple[Any, ...],
    start: int,
    stop: int,
    state: tuple[np.ndarray, ...],
    targets: np.ndarray,
    moves: bool,
) -> float:
    """Note as each row's target the cluster that it is cheapest to join; this changes no state.

    Or make the `moves` to those targets that still gain, one after another; returns the gain.
    """
    values, bounds, columns, weights, scale, log_integral, log_ratio = given
    labels, sums, table, masses, totals, sizes = state
    count, width = sums.shape
    x, facing, used = np.empty(width), np.empty(width + PADDING), np.empty(width, np.intp)
    logs, growths = np.empty(count), np.empty(count + PADDING)
    prices, bounded, gain = np.empty(count), np.empty(table.shape[1]), 0.0
    for cluster in range(count):
        logs[cluster] = math.log(totals[cluster])
    for row in range(start, stop):
        own, weight, size, mass = labels[row], weights[row], 0, 0.0
        rest = totals[own] - weight
        targets[row] = targets[row] if moves else own
        if sizes[own] == 1 or rest <= 1e-9 * weight or (moves and targets[row] == own):
            continue
        for at in range(bounds[row], bounds[row + 1]):
            x[size] = values[np.uintp(at)] * weight * scale
            used[size] = np.intp(columns[np.uintp(at)]) if columns.size else at - bounds[row]
            mass, size = mass + x[size], size + (x[size] > 0)
            if size == width:
                break
        for k in range(size):
            facing[k] = max(sums[own, np.uintp(used[k])] - x[k], 0.0)
        staying = mass * math.log(rest) + masses[own] * math.log1p(weight / rest)
        staying -= evaluate(log_integral, facing, x, facing, size)
        best, least = own, staying - _LEAST_GAIN * mass - 1e-15 * masses[own]

        for cluster in range(count):
            growths[cluster] = totals[cluster] + weight
        evaluate(log_ratio, growths, totals, growths, count)
        if not moves:
            _bound_integrals(x, used, size, table, bounded)
        for cluster in range(count):
            prices[cluster] = mass * logs[cluster] + (masses[cluster] + mass) * growths[cluster]
            bounded[cluster] = prices[cluster] - bounded[cluster] - 1e-5 * mass
        for cluster in range(count if moves else 0):
            bounded[cluster] = -math.inf if cluster == targets[row] else math.inf
        bounded[own] = math.inf
        while True:
            other = 0
            for cluster in range(count):
                other = cluster if bounded[cluster] < bounded[other] else other
            if not bounded[other] < least:
                break
            for k in range(size):
                facing[k] = sums[other, np.uintp(used[k])]
            price = prices[other] - evaluate(log_integral, facing, x, facing, size)
            bounded[other] = math.inf
            if price < least:
                best, least = other, price
        targets[row] = best
        if best == own or not moves:
            continue

        labels[row], gain = best, gain + staying - least
        for cluster, sign in ((own, -1), (best, 1)):
            for k in range(size):
                total = sums[cluster, used[k]] + sign * x[k]
                total = total if total > 1e-12 * x[k] else 0.0
                sums[cluster, used[k]] = table[used[k], cluster] = total
            masses[cluster] += sign * mass
            totals[cluster] += sign * weight
            sizes[cluster] += sign
            logs[cluster] = math.log(totals[cluster])
    return gain
