"""The divergence from a query to a box: to its nearest point, which is the query clamped to it.

The stable term always gives it. Where t(q, x) = t(q, c) + t(c, x) + f(q)·g(x) as well, the corners'
parts are stored, and a query computes no logarithm.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from infobench.kernels.compile import kernel
from infobench.kernels.lanes import Lanes, Variable, fma, where
from infobench.kernels.pointwise import PADDING, evaluate
from infobench.kernels.products import aligned_empty
from infobench.kernels.routines import inlined
from infobench.kernels.threads import run_tasks, spans
from infobench.search.filter import Filter, quantise
from infobench.search.scan import words_for

# The search takes this many levels at a step, so that a node's children fill a vector.
STRIDE = 3
FAN = 1 << STRIDE
# Taken off both offsets. They bound the product too, so this covers all the formulas' errors.
_ROUNDING = 2.0**-38
# Against a larger feature, the other side's underflow would matter.
_LARGEST_FEATURE = 1e100


class Corners:
    """`table[i, k]` has the low corner, its t(c, x) and its g(x), then the high corner's three.

    Each is a vector over the nodes from FAN·i on. The table is empty if there is no such form.
    """

    def __init__(self, filter: Filter | None, low: np.ndarray, high: np.ndarray) -> None:
        self._filter, self._recipe, (count, width) = filter, None, low.shape
        self.table = np.empty((0, width, 6, FAN))
        if filter is None or filter.lifting.depth != width:
            return
        divergence, centre = filter.lifting.divergence, filter.lifting.mean
        form = divergence.centred
        assert form is not None
        own, other = form.sides
        other_offset = other.offset
        assert own.offset is not None and other_offset is not None
        self._recipe = own.offset.handle, own.features[0].handle, centre, filter.weights[0]
        self.table = aligned_empty((count // FAN, width, 6, FAN), low.dtype)

        def fill(span: slice) -> None:
            for side, whole in enumerate((low, high)):
                corners = whole[FAN * span.start : FAN * span.stop]
                offsets = other_offset(corners, centre) * (1 - _ROUNDING)
                features = other.features[0](corners, centre)
                features[abs(features) > _LARGEST_FEATURE] = np.nan
                for place, part in enumerate((corners, offsets, features * form.scale)):
                    self.table[span, :, 3 * side + place] = part.reshape(-1, FAN, width).mT

        run_tasks(fill, spans(count // FAN, 2048 // width))

    def prepared(self, queries: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each entry's t(q, c) and f(q), then the filter's words and terms; or empty arrays."""
        if self._filter is None:
            return _NONE, _NONE, np.empty((0, 0), np.int32), _NONE
        parts: Any = _NONE, _NONE
        if self._recipe is not None:
            *parts, words, terms, in_range = _prepare(queries, *self._recipe)
            if in_range:
                return *parts, words, terms
        return *parts, *self._filter.code_queries(queries)  # which knows about poles


_NONE = np.empty((0, 0))


@kernel
def _prepare(
    queries: np.ndarray, offset: int, feature: int, centre: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, bool]:
    """`Corners.prepared` in one pass, and whether every query was in range for it."""
    count, width = queries.shape
    offsets, features = np.empty((count, width)), np.empty((count, width))
    totals, errors, out = np.empty(count), np.empty(count), np.empty(width + PADDING)
    in_range = True
    for i in range(count):
        totals[i] = evaluate(offset, queries[i], centre, out, width)
        errors[i] = abs(totals[i]) * (_ROUNDING + width * 2.0**-52)
        in_range &= math.isfinite(totals[i])
        for k in range(width):
            offsets[i, k] = out[k] * (1 - _ROUNDING)
        evaluate(feature, queries[i], centre, out, width)
        for k in range(width):
            features[i, k] = out[k] if abs(out[k]) <= _LARGEST_FEATURE else math.nan
            in_range &= not math.isnan(features[i, k])
    words, terms = np.empty((count, words_for(width), 1), np.int32), np.empty((count, 3))
    quantise(features, totals, errors, weights, words, terms)
    return offsets, features, words.reshape(count, words.shape[1]), terms, in_range


@inlined(types.float64)
def quick_bounds(builder: ir.IRBuilder, table: Any, *arrays: Any) -> ir.Value:
    """From a query, its offsets and its features, write lower bounds for one entry of a table.

    They hold if their sum, which is returned, is finite.
    """
    *own, out = arrays
    total = Variable(Lanes.splat(builder, ir.DoubleType()(0.0), FAN))
    with cgutils.for_range(builder, own[0].nitems) as loop:
        k = loop.index
        q, offset, feature = (
            Lanes.splat(builder, builder.load(builder.gep(x.data, [k])), FAN) for x in own
        )
        line = builder.gep(table.data, [builder.mul(k, k.type(6 * FAN))])
        parts = [Lanes.load(builder, line, place * FAN, FAN) for place in range(6)]
        below, above = (fma(feature, parts[at + 2], offset + parts[at + 1]) for at in (0, 3))
        total.set(total.get() + where(q < parts[0], below, where(q > parts[3], above, 0.0)))
    total.get().store(out.data, 0)
    return total.get().total()


@kernel(fastmath=("reassoc",))
def stable_bounds(
    term: int,
    repeated: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    nodes: np.ndarray,
    count: int,
    out: np.ndarray,
) -> None:
    """Put in out[:count] the values for nodes[:count]. The query is `repeated`."""
    width = low.shape[1]
    for child in range(count):
        node = np.uintp(nodes[child])
        for k in range(width):
            out[np.uintp(child * width + k)] = min(max(repeated[k], low[node, k]), high[node, k])
    evaluate(term, repeated, out, out, count * width)
    for child in range(count):
        total = 0.0
        for k in range(width):
            total += out[np.uintp(child * width + k)]
        out[child] = total
