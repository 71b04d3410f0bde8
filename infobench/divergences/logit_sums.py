"""The quick way through a pair of logit rows at one temperature: two vector passes.

With δ the difference of the two rows, each less its largest entry, ln(p/q) = δ − ln(Zp/Zq). The
first pass finds δ without rounding it away, and Zp − Zq as a sum of small parts. The second sums
the terms. A pair for which cancellation or underflow could matter gets NaN.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from infobench.divergences.log_forms import LogForm, UnitTerm
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.double_double import two_sum
from infobench.kernels.elementary import LN2, LONGEST_DECAY, decay, exp_remainder, log_ratio, raised
from infobench.kernels.lanes import (
    FLOAT_TYPES,
    Lanes,
    Variable,
    fma,
    maximum,
    minimum,
    row_pointer,
    where,
)
from infobench.kernels.routines import address_of, call_routine, prefetch, routine
from infobench.kernels.widening import lanes_of, row_loader
from infobench.rows.logits import LogitRows, load_row

# Vectors are summed in runs of so many, and the runs in float64.
_RUN = 64
# ln(Zp/Zq) may be so many times as large as ln(p/q) is on average.
_MOST_CANCELLED = 16.0
# The least sum that is trusted. Smaller ones come from entries so deep that their depth's rounding
# matters, or that were raised to exp(−LONGEST_DECAY).
_LEAST_SUM = {np.dtype("f4"): 1e-14, np.dtype("f8"): 1e-100}
# Weights are so many bits larger, since subnormal products are slow on some processors.
_HEADROOM = 50
# Weights whose logarithms are nearer than this are subtracted by a series.
_CLOSE = 0.35


def quick_sums(form: LogForm, X: LogitRows, Y: LogitRows, dtype: np.dtype) -> np.ndarray:
    """Σ term for each pair of rows in the same place, or NaN."""
    width, lanes = X.shape[1], lanes_of(dtype)
    loaders = (row_loader(rows.source.stored, dtype).address for rows in (X, Y))
    passes = _passes(form.formula, len(form.parameters), dtype).address
    # The two largest entries and the sum go before these.
    numbers = np.array([0, 0, 0, 1 / X.source.temperature, *form.parameters])
    scratch = np.empty((3, -(-width // lanes) * lanes), dtype)
    sides = readonly(X.addresses()), readonly(Y.addresses())
    return _sums(*sides, (*loaders, passes, width, X.source.values.itemsize), numbers, scratch)


@kernel
def _sums(
    left: np.ndarray,
    right: np.ndarray,
    recipe: tuple[int, ...],
    numbers: np.ndarray,
    scratch: np.ndarray,
) -> np.ndarray:
    """Load each pair of rows into `scratch`, and run the passes over it."""
    load_left, load_right, passes, width, itemsize = recipe
    sums, a, b, second_top = np.empty(len(left)), scratch[0], scratch[1], numbers[1:]
    for pair in range(len(left)):
        sums[pair], following = math.nan, min(pair + 1, len(left) - 1)
        if load_row(load_left, left[pair], width, a, numbers) and load_row(
            load_right, right[pair], width, b, second_top
        ):
            rows = address_of(scratch), scratch.strides[0], len(a), address_of(numbers)
            if call_routine(passes, (*rows, left[following], right[following], itemsize)):
                sums[pair] = numbers[2]
    return sums


@cache
def _passes(formula: UnitTerm, parameter_count: int, dtype: np.dtype) -> Any:
    def emit(builder: ir.IRBuilder, *arguments: ir.Value) -> ir.Value:
        return _emit(builder, formula, parameter_count, dtype, *arguments)

    return routine(emit, types.intp(*[types.intp] * 7), [formula], dtype.name)


def _emit(
    builder: ir.IRBuilder, formula: UnitTerm, parameter_count: int, dtype: np.dtype, *arguments: Any
) -> ir.Value:
    scratch, pitch, count, numbers, *following, itemsize = arguments
    index, width, longest = count.type, lanes_of(dtype), LONGEST_DECAY[dtype]
    lines = [row_pointer(builder, scratch, pitch, index(row), dtype) for row in range(3)]
    numbers = row_pointer(builder, numbers, index(0), index(0))

    def spread(scalar: Lanes) -> Lanes:
        return Lanes.splat(builder, builder.fptrunc(scalar.total(), FLOAT_TYPES[dtype]), width)

    def totals(*steps: tuple[int, Callable[[ir.Value], list[Lanes]]]) -> list[Lanes]:
        """The sums over all coordinates of the so many parts that each step gives.

        Each step has its own loop over a run, so that its constants fit in the registers.
        """
        zero = Lanes.splat(builder, FLOAT_TYPES[dtype](0.0), width)
        sums = [[Variable(zero.widened()) for _ in range(parts)] for parts, _ in steps]
        with cgutils.for_range_slice(builder, index(0), count, index(_RUN * width)) as (first, _):
            end = builder.add(first, index(_RUN * width))
            end = builder.select(builder.icmp_signed("<", end, count), end, count)
            for own, (_, step) in zip(sums, steps, strict=True):
                runs = [Variable(zero) for _ in own]
                with cgutils.for_range_slice(builder, first, end, index(width)) as (k, _):
                    for run, part in zip(runs, step(k), strict=True):
                        run.set(run.get() + part)
                for total, run in zip(own, runs, strict=True):
                    total.set(total.get() + run.get().widened())
        return [Lanes.splat(builder, total.get().total(), 1) for own in sums for total in own]

    top_a, top_b, _, coldness, *parameters = (
        spread(Lanes.load(builder, numbers, place, 1)) for place in range(4 + parameter_count)
    )
    offset, lowest = two_sum(top_a, -top_b), float(np.finfo(dtype).min)
    deepest, rate = -longest / coldness, coldness * (1 / LN2)

    def subtract(k: ir.Value) -> list[Lanes]:
        a, b = (Lanes.load(builder, line, k, width) for line in lines[:2])
        gap, error = two_sum(a, -b)
        # Where an entry is masked the error is NaN, and where both are the gap is.
        delta = ((gap - offset[0]) + (maximum(error, lowest) - offset[1])) * coldness
        where(gap == gap, delta, 0.0).store(lines[2], k)
        return []

    def weigh(line: ir.Value, top: Lanes, k: ir.Value) -> list[Lanes]:
        depth = maximum(Lanes.load(builder, line, k, width) - top, deepest)
        weight = raised(depth, rate, _HEADROOM)
        weight.store(line, k)
        return [weight]

    def compare(k: ir.Value) -> list[Lanes]:
        p, q, delta = (Lanes.load(builder, line, k, width) for line in lines)
        return [where(abs(delta) < _CLOSE, q * _rise(delta), p - q)]

    weights = [(1, partial(weigh, *side)) for side in zip(lines, (top_a, top_b), strict=False)]
    z_a, z_b, excess = totals((0, subtract), *weights, (1, compare))
    log_excess = log_ratio(z_a, z_b, excess)
    shift, scale = spread(log_excess), spread(z_b / z_a)

    def add_terms(k: ir.Value) -> list[Lanes]:
        for row in following:  # the next pair comes from memory meanwhile
            for byte in range(0, width * dtype.itemsize, 64):
                start = builder.add(row, index(byte))
                prefetch(builder, row_pointer(builder, start, itemsize, k))
        a, q, delta = (Lanes.load(builder, line, k, width) for line in lines)
        p, r = a * scale, delta - shift
        larger = maximum(p, q)
        kept = minimum(p, q) / larger
        # The minimum matters only for entries that were raised, whose terms must not vanish.
        lost = where(abs(r) < _CLOSE, -_rise(-abs(r)), 1.0 - minimum(kept, 0.75))
        unit, growth = formula(r, kept, lost, *parameters)
        if growth is not None:
            unit = where(growth < longest, unit / decay(growth)[0], math.inf)
        return [larger * unit, unit, larger * minimum(abs(r), 1.0)]

    total, unweighted, after = totals((3, add_terms))
    total = total / z_b
    builder.store(total.total(), builder.gep(numbers, [index(2)]))
    # Each entry that was raised added at most exp(−longest) times its unit term.
    added = unweighted * (math.exp(-longest) / float(np.finfo(dtype).eps))
    is_sure = (total > added + _LEAST_SUM[dtype]) & (total < math.inf)
    is_sure = is_sure & (abs(log_excess) * z_b <= _MOST_CANCELLED * after)
    return builder.zext((is_sure | ((after == 0.0) & (log_excess == 0.0))).any(), index)


def _rise(x: Lanes) -> Lanes:
    """eˣ − 1, for |x| < `_CLOSE`."""
    return fma(x * x, exp_remainder(x), x)
