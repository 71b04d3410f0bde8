"""The quick way through a pair of logit rows at one temperature: two vector passes.

With δ the difference of the two rows, each less its largest entry, ln(p/q) = δ − ln(Zp/Zq). The
first pass finds δ without rounding it away, and Zp − Zq as a sum of small parts. The second sums
the terms. A pair for which cancellation or underflow could matter gets NaN.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from infobench.divergences.log_forms import LogForm, UnitTerm
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.double_double import two_sum
from infobench.kernels.elementary import LONGEST_DECAY, decay, log_ratio
from infobench.kernels.lanes import FLOAT_TYPES, Lanes, Variable, maximum, row_pointer, where
from infobench.kernels.routines import address_of, call_routine, prefetch, routine
from infobench.kernels.widening import lanes_of, row_loader
from infobench.rows.logits import LogitRows, load_row

# Vectors are summed in runs of so many, and the runs in float64.
_RUN = 32
# δ may be so many times as large as ln(p/q) is, on average.
_MOST_CANCELLED = 16.0
# The least sum that underflow in its terms leaves accurate.
_LEAST_SUM = {np.dtype("f4"): 1e-26, np.dtype("f8"): 1e-280}


def quick_sums(form: LogForm, X: LogitRows, Y: LogitRows) -> np.ndarray:
    """Σ term for each pair of rows in the same place, or NaN."""
    dtype = X.dtype if form.has_float32 else np.dtype(np.float64)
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

    def totals(parts: int, step: Callable[[ir.Value], list[Lanes]]) -> list[Lanes]:
        """The sums over all coordinates of what `step` gives, each in a lane of its own."""
        zero = Lanes.splat(builder, FLOAT_TYPES[dtype](0.0), width)
        sums = [Variable(zero.widened()) for _ in range(parts)]
        with cgutils.for_range_slice(builder, index(0), count, index(_RUN * width)) as (first, _):
            end = builder.add(first, index(_RUN * width))
            end = builder.select(builder.icmp_signed("<", end, count), end, count)
            runs = [Variable(zero) for _ in range(parts)]
            with cgutils.for_range_slice(builder, first, end, index(width)) as (k, _):
                for run, part in zip(runs, step(k), strict=True):
                    run.set(run.get() + part)
            for total, run in zip(sums, runs, strict=True):
                total.set(total.get() + run.get().widened())
        return [Lanes.splat(builder, total.get().total(), 1) for total in sums]

    top_a, top_b, _, coldness, *parameters = (
        spread(Lanes.load(builder, numbers, place, 1)) for place in range(4 + parameter_count)
    )
    reference = two_sum(top_a, -top_b)

    def normalise(k: ir.Value) -> list[Lanes]:
        a, b = (Lanes.load(builder, line, k, width) for line in lines[:2])
        gap, error = two_sum(a, -b)
        delta = ((gap - reference[0]) + (error - reference[1])) * coldness
        delta = where(abs(gap) < math.inf, delta, where(gap == gap, gap, 0.0))
        depth = -maximum(a - top_a, b - top_b) * coldness
        larger, (kept, lost) = where(depth < longest, decay(depth)[0], 0.0), decay(abs(delta))
        is_left, smaller, apart = delta > 0.0, larger * kept, larger * lost
        powers = [where(is_left, larger, smaller), where(is_left, smaller, larger)]
        for line, value in zip(lines, [*powers, delta], strict=True):
            value.store(line, k)
        return [*powers, where(is_left, apart, -apart), apart]

    z_a, z_b, excess, before = totals(4, normalise)
    shift, scales = spread(log_ratio(z_a, z_b, excess)), [spread(1.0 / z) for z in (z_a, z_b)]

    def add_terms(k: ir.Value) -> list[Lanes]:
        for row in following:  # the next pair comes from memory meanwhile
            for byte in range(0, width * dtype.itemsize, 64):
                start = builder.add(row, index(byte))
                prefetch(builder, row_pointer(builder, start, itemsize, k))
        a, b, delta = (Lanes.load(builder, line, k, width) for line in lines)
        r = delta - shift
        larger, (unit, growth) = (
            where(r > 0.0, a * scales[0], b * scales[1]),
            formula(r, *parameters),
        )
        if growth is not None:
            unit = where(growth < longest, unit / decay(growth)[0], math.inf)
        return [larger * unit, unit, larger * decay(abs(r))[1]]

    total, unweighted, after = totals(3, add_terms)
    builder.store(total.total(), builder.gep(numbers, [index(2)]))
    # Each entry that was flushed to 0 took at most exp(−longest) times its unit term with it.
    lost = unweighted * (math.exp(-longest) / float(np.finfo(dtype).eps))
    is_sure = (total > lost + _LEAST_SUM[dtype]) & (total < math.inf)
    is_sure = is_sure & (before <= _MOST_CANCELLED * after * maximum(z_a, z_b))
    return builder.zext((is_sure | ((before == 0.0) & (unweighted == 0.0))).any(), index)
