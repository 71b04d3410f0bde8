"""The subsampled randomised Hadamard transform (Ailon and Chazelle): O(d log d) a row."""

import math
from dataclasses import dataclass

import numpy as np

from infobench.kernels.compile import kernel, readonly
from infobench.kernels.progress import paced_tasks
from infobench.kernels.threads import spans
from infobench.projections.matrices import allocate_images, sparse_parts, sparse_spans
from infobench.rows.inputs import Rows, is_sparse

_ENTRIES_PER_TASK = 1 << 19
# Butterflies with a stride below this vectorise badly. Only k outputs are wanted, so those
# last stages become one short dot product for each.
_LONGEST_DOT = 64


@dataclass(frozen=True)
class HadamardMatrix:
    """The d × k matrix with entries signs[i]·H[i, picks[j]]/√k, H being Sylvester's of `size`."""

    signs: np.ndarray
    picks: np.ndarray
    size: int

    @classmethod
    def draw(cls, d: int, k: int, rng: np.random.Generator) -> HadamardMatrix:
        size = 1 << (max(d, k) - 1).bit_length()
        signs = rng.integers(0, 2, d, np.int8) * 2 - 1
        return cls(signs, np.sort(rng.choice(size, k, replace=False)), size)

    def toarray(self) -> np.ndarray:
        entries = _sylvester(np.arange(len(self.signs)), self.picks)
        return entries * (self.signs / math.sqrt(len(self.picks)))[:, None]

    def project(self, rows: Rows) -> np.ndarray:
        """`rows @ matrix`, in the dtype of the rows."""
        out = allocate_images(rows.shape[0], len(self.picks), rows.dtype)
        signs, picks = readonly(self.signs), readonly(self.picks)
        width = self.size
        while width > _LONGEST_DOT:
            width //= 4
        scale = 1 / math.sqrt(len(picks))
        last_stages = (_sylvester(np.arange(width), np.arange(width)) * scale).astype(rows.dtype)

        def transform(block: np.ndarray, images: np.ndarray) -> None:
            _transform(readonly(block), signs, picks, last_stages, self.size, images)

        def transform_sparse(span: slice) -> None:
            values, columns, bounds = sparse_parts(rows, span)
            n = len(bounds) - 1
            if len(values) * len(picks) < 4 * n * self.size:  # fewer steps than the butterflies
                totals = np.zeros((n, len(picks)))
                _add_columns(values * signs[columns], columns, bounds, picks, totals)
                np.multiply(totals, scale, out=out[span])
            else:
                for part in spans(span.stop, height, span.start):
                    transform(rows[part].toarray(), out[part])

        height = _ENTRIES_PER_TASK // self.size
        if is_sparse(rows):
            paced_tasks(transform_sparse, sparse_spans(rows, 16 * _ENTRIES_PER_TASK // len(picks)))
        else:
            paced_tasks(lambda span: transform(rows[span], out[span]), spans(len(rows), height))
        return out


def _sylvester(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return 1.0 - 2.0 * (np.bitwise_count(rows[:, None] & columns) & 1)


@kernel(fastmath=("reassoc", "contract"))
def _transform(
    rows: np.ndarray,
    signs: np.ndarray,
    picks: np.ndarray,
    last_stages: np.ndarray,
    size: int,
    out: np.ndarray,
) -> None:
    d, width = len(signs), len(last_stages)
    work = np.empty(size, rows.dtype)
    for row in range(len(rows)):
        for i in range(d):
            work[i] = rows[row, i] * signs[i]
        work[d:] = 0
        stride = width
        while stride < size:
            step = np.uintp(stride)
            for start in range(0, d, 4 * stride):  # blocks past d are still all zero
                for i in range(np.uintp(start), np.uintp(start + stride)):
                    second = i + step
                    third = second + step
                    fourth = third + step
                    a, b = work[i] + work[second], work[i] - work[second]
                    c, e = work[third] + work[fourth], work[third] - work[fourth]
                    work[i], work[second], work[third], work[fourth] = a + c, b + e, a - c, b - e
            stride *= 4
        for j in range(len(picks)):
            low = np.uintp(picks[j] & (width - 1))
            first, total = np.uintp(picks[j]) - low, rows.dtype.type(0)
            for lane in range(np.uintp(width)):
                total += work[first + lane] * last_stages[low, lane]
            out[row, j] = total


@kernel
def _add_columns(
    values: np.ndarray, columns: np.ndarray, bounds: np.ndarray, picks: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        for at in range(bounds[row], bounds[row + 1]):
            value, column = values[at], columns[at]
            for j in range(len(picks)):
                shared = column & picks[j]
                for shift in (32, 16, 8, 4, 2, 1):
                    shared ^= shared >> shift
                out[row, j] += -value if shared & 1 else value
