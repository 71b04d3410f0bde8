"""The divergence from a query to a box: to its nearest point, which is the query clamped to it.

The stable term always gives it. Where t(q, x) = t(q, c) + t(c, x) + f(q)·g(x) as well, the corners'
parts are stored, and a query computes no logarithm.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from infobench.divergences.record import Divergence
from infobench.kernels.compile import kernel
from infobench.kernels.lanes import Lanes, Variable, fma, where
from infobench.kernels.pointwise import evaluate
from infobench.kernels.products import aligned_empty

# The search takes this many levels at a step, so that a node's children fill a vector.
STRIDE = 2
FAN = 1 << STRIDE
# Taken off both offsets. They bound the product too, so this covers all the formulas' errors.
_ROUNDING = 2.0**-38
NO_PARTS = np.empty((0, 0)), np.empty((0, 0))


class Corners:
    """`table[i, k]` has the low corner, its t(c, x) and its g(x), then the high corner's three.

    Each is a vector over the nodes from FAN·i on. The table is empty if there is no such form.
    """

    def __init__(self, divergence: Divergence, low: np.ndarray, high: np.ndarray) -> None:
        self._divergence, width = divergence, low.shape[1]
        form = divergence.forms[0] if divergence.forms else None
        self._form = form if form and form.is_centred and len(form.sides[0].features) == 1 else None
        self.table = aligned_empty((len(low) // FAN if self._form else 0, width, 6, FAN), low.dtype)
        if len(self.table):
            middle = low[len(low) // 2 :] / 2 + high[len(low) // 2 :] / 2
            self._centre = (middle / len(middle)).sum(axis=0).clip(low[1], high[1])
            for side, corners in enumerate((low, high)):
                for place, part in enumerate((corners, *self.parts(corners, 1))):
                    self.table[:, :, 3 * side + place] = part.reshape(-1, FAN, width).swapaxes(1, 2)

    def parts(self, points: np.ndarray, position: int) -> tuple[np.ndarray, np.ndarray]:
        """The offset and the feature of each entry of queries (0) or corners (1)."""
        if self._form is None or not len(self.table):
            return NO_PARTS
        side = self._form.sides[position ^ self._divergence.swapped]
        assert side.offset is not None
        offsets, features = (
            side.offset(points, self._centre),
            side.features[0](points, self._centre),
        )
        offsets *= 1 - _ROUNDING
        # Against a larger feature, the other side's underflow would matter.
        features[abs(features) > 1e100] = np.nan
        return offsets, features * self._form.scale if position else features


@intrinsic
def quick_bounds(typing: Any, table: Any, query: Any, offsets: Any, features: Any, out: Any) -> Any:
    """In a kernel: lower bounds for one entry of a table. They hold if their sum is finite."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        table, *own, out = (
            context.make_array(kind)(context, builder, x)
            for kind, x in zip(signature.args, arguments, strict=True)
        )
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

    return types.float64(table, query, offsets, features, out), emit


@kernel(fastmath=("reassoc",))
def stable_bounds(
    term: int,
    repeated: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    first: int,
    count: int,
    out: np.ndarray,
) -> None:
    """Put in out[:count] the values for the nodes from `first` on. The query is `repeated`."""
    width = low.shape[1]
    for child in range(count):
        node = np.uintp(first + child)
        for k in range(width):
            out[np.uintp(child * width + k)] = min(max(repeated[k], low[node, k]), high[node, k])
    evaluate(term, repeated, out, out, count * width)
    for child in range(count):
        total = 0.0
        for k in range(width):
            total += out[np.uintp(child * width + k)]
        out[child] = total
