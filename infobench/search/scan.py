"""The inner loop of the filter: 16-bit inner products, compared with a limit in registers.

Rows are stored in panels of `WIDTH`, as 32-bit words of shape (pairs + 2, WIDTH): two 16-bit
codes a word, then each row's step and its offset as float32. Queries are stored likewise, one
after another. Two codes a lane make this twice as fast as a float32 product.
"""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from infobench.kernels.lanes import Lanes, Variable, fma, register_bytes
from infobench.kernels.routines import inlined

WIDTH = 16
HEIGHT = 6

_WORD = ir.IntType(32)


def _scan(height: int, builder: ir.IRBuilder, *arguments: Any) -> ir.Value:
    """The first panel from `start` with a hit for one of `height` queries from the `first` on.

    A pair's value is step·step·(codes·codes − bias) + the row's offset, and a hit is a value that
    is not above the query's limit. That panel's `values` are stored, and each query's `hits` as
    bits. Returns `stop` if there is none.
    """
    queries, first, limits, panels, start, stop, bias, values, hits = arguments
    index, count = start.type, register_bytes() // 4
    words = builder.extract_value(queries.shape, 1)
    pairs, parts = builder.sub(words, index(2)), range(0, WIDTH, count)
    rows = [builder.add(first, index(row)) for row in range(height)]
    codes = [builder.gep(queries.data, [builder.mul(row, words)]) for row in rows]
    found = cgutils.alloca_once_value(builder, stop)
    done = builder.append_basic_block("scanned")

    def broadcast(pointer: ir.Value, offset: ir.Value) -> Lanes:
        return Lanes.splat(builder, builder.load(builder.gep(pointer, [offset])), count)

    with cgutils.for_range_slice(builder, start, stop, index(1)) as (panel, _):

        def load(word: ir.Value, part: int) -> Lanes:
            line = builder.mul(builder.add(builder.mul(panel, words), word), index(WIDTH))
            return Lanes.load(builder, builder.gep(panels.data, [line]), part, count)

        initial = Lanes.splat(builder, builder.trunc(builder.neg(bias), _WORD), count)
        totals = {(row, part): Variable(initial) for row in range(height) for part in parts}
        with cgutils.for_range_slice(builder, index(0), pairs, index(1)) as (k, _):
            for (row, part), total in totals.items():
                total.set(total.get() + _paired_products(broadcast(codes[row], k), load(k, part)))
        results, tests = {}, {}
        for (row, part), total in totals.items():
            step, offset = (load(builder.add(pairs, index(g)), part).from_bits() for g in (0, 1))
            own = broadcast(codes[row], pairs).from_bits()
            results[row, part] = fma(total.get().to_float32() * step, own, offset)
            tests[row, part] = ~(results[row, part] > broadcast(limits.data, rows[row]))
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
