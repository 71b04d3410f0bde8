"""Random matrices with independent entries, and their products with dense or sparse rows.

Entries are stored in the narrowest type that holds them, and are widened a panel at a time.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from infobench.divergences.inputs import Rows, is_sparse
from infobench.kernels.blas import single_threaded_blas
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.memory import allocate
from infobench.kernels.random import generator
from infobench.kernels.threads import run_tasks, spans, threads

_DRAWS_PER_TASK = 1 << 20
_DRAWS_PER_CALL = 1 << 16  # the temporaries then stay in cache
_TILE_ROWS, _TILE_COLUMNS, _TILE_DEPTH = 1024, 512, 1024
_WORK_PER_TASK = 1 << 23  # multiply-adds


def _draw_gaussian(rng: np.random.Generator, out: np.ndarray) -> None:
    """Box–Muller. NumPy vectorises these float32 functions, but not its own normal sampler."""
    half = (out.size + 1) // 2
    words = rng.bit_generator.random_raw(half).view(np.uint32).astype(np.float32)
    radius = np.sqrt(-2 * np.log((words[:half] + 0.5) * 2.0**-32))
    angle = words[half:] * (2 * math.pi * 2.0**-32)
    np.multiply(radius, np.cos(angle), out=out[:half])
    np.multiply(radius[: out.size - half], np.sin(angle[: out.size - half]), out=out[half:])


def _draw_sign(rng: np.random.Generator, out: np.ndarray) -> None:
    words = rng.bit_generator.random_raw(-(-out.size // 64))
    bits = np.unpackbits(words.view(np.uint8), count=out.size).view(np.int8)
    np.subtract(bits + bits, 1, out=out)


def _draw_achlioptas(rng: np.random.Generator, out: np.ndarray) -> None:
    die = rng.integers(0, 6, out.size, np.uint16)
    np.subtract(die == 0, die == 1, out=out, dtype=np.int8)


# How each kind is drawn and stored, and the variance of a stored entry.
ENTRY_KINDS: dict[str, tuple[Callable[..., None], type, float]] = {
    "gaussian": (_draw_gaussian, np.float32, 1.0),
    "sign": (_draw_sign, np.int8, 1.0),
    "achlioptas": (_draw_achlioptas, np.int8, 1 / 3),
}


@dataclass(frozen=True)
class EntryMatrix:
    """The d × k matrix `scale * entries`."""

    entries: np.ndarray
    scale: float

    @classmethod
    def draw(cls, kind: str, d: int, k: int, rng: np.random.Generator) -> "EntryMatrix":
        """A matrix that keeps squared norms on average."""
        draw, dtype, variance = ENTRY_KINDS[kind]
        entries = allocate((d, k), dtype, "choose a smaller n_components")
        flat, seed = entries.reshape(-1), int(rng.integers(2**63))

        def fill(span: slice) -> None:
            stream = generator(seed, f"entries from {span.start}")
            for part in spans(span.stop, _DRAWS_PER_CALL, span.start):
                draw(stream, flat[part])

        run_tasks(fill, spans(flat.size, _DRAWS_PER_TASK))
        return cls(entries, 1 / math.sqrt(k * variance))

    def toarray(self) -> np.ndarray:
        return np.multiply(self.entries, self.scale, dtype=np.float64)

    def project(self, rows: Rows) -> np.ndarray:
        """`rows @ matrix`, in the dtype of the rows."""
        out = allocate_images(rows.shape[0], self.entries.shape[1], rows.dtype)
        if is_sparse(rows):
            self._project_sparse(rows, out)
        else:
            self._project_dense(rows, out)
        return out

    def _project_dense(self, rows: np.ndarray, out: np.ndarray) -> None:
        (n, d), k = rows.shape, out.shape[1]

        def multiply(tile: tuple[slice, slice]) -> None:
            left, right = rows[tile[0]], self.entries[:, tile[1]]
            total = np.zeros(out[tile].shape, rows.dtype)
            part = np.empty_like(total)
            panel = np.empty((min(d, depth), right.shape[1]), rows.dtype)

            def add(span: slice) -> None:
                widened = panel[: span.stop - span.start]
                widened[:] = right[span]
                np.add(total, np.matmul(left[:, span], widened, out=part), out=total)

            with threads(1):  # in order, and Ctrl-C is heard between panels
                run_tasks(add, spans(d, depth))
            np.multiply(total, self.scale, out=out[tile])

        # With few rows, widening is the main cost, and a shallow panel stays in cache.
        depth = min(_TILE_DEPTH, max(2 * n, 128))
        columns = _even_spans(k, _TILE_COLUMNS, paired=n * d * k > _WORK_PER_TASK and k >= 128)
        strips = _even_spans(n, _TILE_ROWS, paired=n * d * k > _WORK_PER_TASK and k < 128)
        with single_threaded_blas():
            run_tasks(multiply, [(i, j) for i in strips for j in columns])

    def _project_sparse(self, rows: Rows, out: np.ndarray) -> None:
        def multiply(span: slice) -> None:
            totals = np.zeros(out[span].shape)
            _add_sparse_product(*sparse_parts(rows, span), readonly(self.entries), totals)
            np.multiply(totals, self.scale, out=out[span])

        run_tasks(multiply, sparse_spans(rows, _WORK_PER_TASK // out.shape[1]))


def allocate_images(n: int, k: int, dtype: np.dtype | type) -> np.ndarray:
    return allocate((n, k), dtype, "transform fewer rows at a time")


def sparse_spans(rows: Rows, budget: int) -> list[slice]:
    """Runs of CSR rows with about `budget` entries each. An empty row counts as one entry."""
    work = rows.indptr + np.arange(len(rows.indptr))
    cuts = np.searchsorted(work, np.arange(0, work[-1], max(budget, 1)))
    return [slice(*ends) for ends in pairwise(np.union1d(cuts, rows.shape[0]).tolist())]


def sparse_parts(rows: Rows, span: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Values, columns and row bounds of some CSR rows, in one set of types for the kernels."""
    bounds = rows.indptr[span.start : span.stop + 1].astype(np.intp)
    stored = slice(bounds[0], bounds[-1])
    values, columns = rows.data[stored].astype(np.float64), rows.indices[stored].astype(np.intp)
    return values, columns, bounds - bounds[0]


def _even_spans(count: int, most: int, paired: bool) -> list[slice]:
    """Slices of nearly equal length. An even number of them shares out better among threads."""
    parts = 2 * -(-count // (2 * most)) if paired else -(-count // most)
    return spans(count, -(-count // parts))


@kernel(fastmath=("contract",))
def _add_sparse_product(
    values: np.ndarray,
    columns: np.ndarray,
    bounds: np.ndarray,
    entries: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(out)):
        total, at, end = out[row], bounds[row], bounds[row + 1]
        while at + 4 <= end:  # four at a time, to load and store the totals less often
            a, b = entries[columns[at]], entries[columns[at + 1]]
            c, e = entries[columns[at + 2]], entries[columns[at + 3]]
            va, vb, vc, ve = values[at], values[at + 1], values[at + 2], values[at + 3]
            for j in range(total.size):
                total[j] = total[j] + va * a[j] + vb * b[j] + vc * c[j] + ve * e[j]
            at += 4
        for rest in range(at, end):
            a, va = entries[columns[rest]], values[rest]
            for j in range(total.size):
                total[j] += va * a[j]
