"""The inner loop of the filter: 16-bit inner products, compared with a limit in registers.

Rows are stored in panels of `WIDTH`, as 32-bit words of shape (`words_for(depth)`, WIDTH): two
16-bit codes a word, then as float32 a step for each `SEGMENT` of codes, and the offset. Queries are
stored likewise, one after another. Two codes a lane make this twice as fast as a float32 product.
"""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import register_jitable

from infobench.kernels.lanes import Lanes, Variable, fma, register_bytes
from infobench.kernels.routines import inlined

WIDTH = 16
HEIGHT = 6

SEGMENT = 512

_WORD = ir.IntType(32)


@register_jitable
def words_for(depth: int) -> int:
    return (depth + 1) // 2 + -(-depth // SEGMENT) + 1


def _scan(height: int, builder: ir.IRBuilder, *arguments: Any) -> ir.Value:
    """The first panel from `start` with a hit for one of `height` queries from the `first` on.

    A pair's value is the row's offset + Σ step·step·(codes·codes − bias), and a hit is a value
    that is not above the query's limit. That panel's `values` are stored, and each query's `hits`
    as bits. Returns `stop` if there is none.
    """
    queries, first, limits, panels, start, stop, bias, values, hits = arguments
    index, count = start.type, register_bytes() // 4
    words = builder.extract_value(queries.shape, 1)
    last, span, parts = builder.sub(words, index(1)), index(SEGMENT // 2), range(0, WIDTH, count)
    more = builder.udiv(builder.sub(last, index(1)), index(SEGMENT // 2 + 1))  # segments, less 1
    pairs = builder.sub(builder.sub(last, more), index(1))
    rows = [builder.add(first, index(row)) for row in range(height)]
    codes = [builder.gep(queries.data, [builder.mul(row, words)]) for row in rows]
    found = cgutils.alloca_once_value(builder, stop)
    done = builder.append_basic_block("scanned")

    def broadcast(pointer: ir.Value, offset: ir.Value) -> Lanes:
        return Lanes.splat(builder, builder.load(builder.gep(pointer, [offset])), count)

    with cgutils.for_range_slice(builder, start, stop, index(1)) as (panel, _):

        def line(word: ir.Value) -> ir.Value:
            at = builder.mul(builder.add(builder.mul(panel, words), word), index(WIDTH))
            return builder.gep(panels.data, [at])

        def load(word: ir.Value, part: int) -> Lanes:
            return Lanes.load(builder, line(word), part, count)

        def add_segment(segment: ir.Value, end: ir.Value) -> dict[tuple[int, int], Lanes]:
            """The values so far. Those of earlier segments wait in memory."""
            initial = Lanes.splat(builder, builder.trunc(builder.neg(bias), _WORD), count)
            totals = {(row, part): Variable(initial) for row in range(height) for part in parts}
            with cgutils.for_range_slice(builder, builder.mul(segment, span), end, index(1)) as (
                k,
                _,
            ):
                for (row, part), total in totals.items():
                    total.set(
                        total.get() + _paired_products(broadcast(codes[row], k), load(k, part))
                    )
            place, is_first = (
                builder.add(pairs, segment),
                builder.icmp_signed("==", segment, index(0)),
            )
            offsets = builder.bitcast(line(last), values.data.type)
            before = builder.select(is_first, offsets, values.data)
            pitch, results = builder.select(is_first, index(0), index(WIDTH)), {}
            for (row, part), total in totals.items():
                steps = load(place, part).from_bits(), broadcast(codes[row], place).from_bits()
                earlier = Lanes.load(
                    builder, builder.gep(before, [builder.mul(pitch, index(row))]), part, count
                )
                results[row, part] = fma(total.get().to_float32() * steps[0], steps[1], earlier)
            return results

        with cgutils.for_range(builder, more) as loop:
            end = builder.add(builder.mul(loop.index, span), span)
            for (row, part), value in add_segment(loop.index, end).items():
                value.store(values.data, row * WIDTH + part)
        results = add_segment(more, pairs)
        tests = {at: ~(results[at] > broadcast(limits.data, rows[at[0]])) for at in results}
        anywhere, *others = tests.values()
        for test in others:
            anywhere = anywhere | test
        with builder.if_then(anywhere.any(), likely=False):
            for row in range(height):
                mask = _WORD(0)
                for part in parts:
                    results[row, part].store(values.data, row * WIDTH + part)
                    bits = builder.zext(tests[row, part].mask(), _WORD)
                    mask = builder.or_(mask, builder.shl(bits, _WORD(part)))
                builder.store(mask, builder.gep(hits.data, [index(row)]))
            builder.store(panel, found)
            builder.branch(done)
    builder.branch(done)
    builder.position_at_end(done)
    return builder.load(found)


def _paired_products(a: Lanes, b: Lanes) -> Lanes:
    """In each word, the sum of the products of its halves: one instruction on x86."""
    builder, count = a.builder, a.count
    halves, wide = ir.VectorType(ir.IntType(16), 2 * count), ir.VectorType(_WORD, 2 * count)
    products = builder.mul(*(builder.sext(builder.bitcast(x.value, halves), wide) for x in (a, b)))
    even, odd = (
        builder.shuffle_vector(products, products, a.value.type(list(range(half, 2 * count, 2))))
        for half in (0, 1)
    )
    return Lanes(builder, builder.add(even, odd))


scan_one, scan_strip = (inlined(types.intp)(partial(_scan, height)) for height in (1, HEIGHT))
