"""Products of dense or sparse rows with a matrix that is stored compactly."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from infobench.kernels.blas import single_threaded_blas
from infobench.kernels.memory import allocate
from infobench.kernels.progress import paced_tasks
from infobench.kernels.random import generator
from infobench.kernels.threads import run_tasks, spans, threads
from infobench.rows.inputs import Rows, is_sparse

_DRAWS_PER_TASK = 1 << 20
_DRAWS_PER_CALL = 1 << 16  # the temporaries then stay in cache
_TILE_ROWS, _TILE_COLUMNS, _TILE_DEPTH = 1024, 512, 1024
_TILE_ENTRIES = 1 << 17  # for short rows, of which a tile takes more
_WORK_PER_TASK = 1 << 23  # multiply-adds


@dataclass(frozen=True)
class StoredMatrix(ABC):
    """The d × k matrix `scale` × entries. BLAS gets the entries a panel at a time, as floats."""

    stored: np.ndarray
    k: int
    scale: float

    @abstractmethod
    def panel(self, rows: slice, columns: slice, room: np.ndarray) -> np.ndarray:
        """Some entries, written into the flat `room`. `columns` starts at a multiple of 4."""

    @abstractmethod
    def sparse_product(
        self, values: np.ndarray, columns: np.ndarray, bounds: np.ndarray
    ) -> np.ndarray:
        """CSR rows times the entries, in float64."""

    def toarray(self) -> np.ndarray:
        d = len(self.stored)
        return self.scale * self.panel(slice(0, d), slice(0, self.k), np.empty(d * (self.k + 3)))

    def project(self, rows: Rows) -> np.ndarray:
        """`rows @ matrix`, in the dtype of the rows."""
        out = allocate_images(rows.shape[0], self.k, rows.dtype)
        if not is_sparse(rows):
            self._project_dense(rows, out)
            return out

        def multiply(span: slice) -> None:
            np.multiply(self.sparse_product(*sparse_parts(rows, span)), self.scale, out=out[span])

        paced_tasks(multiply, sparse_spans(rows, _WORK_PER_TASK // self.k))
        return out

    def _project_dense(self, rows: np.ndarray, out: np.ndarray) -> None:
        (n, d), k = rows.shape, self.k
        # With few rows, making panels is the main cost, and a shallow one stays in cache.
        depth = min(_TILE_DEPTH, max(2 * n, 128), d)

        def multiply(tile: tuple[slice, slice]) -> None:
            total = np.zeros(out[tile].shape, rows.dtype)
            part, room = np.empty_like(total), np.empty(depth * (total.shape[1] + 3), rows.dtype)

            def add(span: slice) -> None:
                np.matmul(rows[tile[0], span], self.panel(span, tile[1], room), out=part)
                np.add(total, part, out=total)

            with threads(1):  # in order, and Ctrl-C is heard between panels
                run_tasks(add, spans(d, depth))
            np.multiply(total, self.scale, out=out[tile])

        large = n * d * k > _WORK_PER_TASK
        columns = _even_spans(k, _TILE_COLUMNS, paired=large and k >= 128)
        strips = _even_spans(n, max(_TILE_ROWS, _TILE_ENTRIES // (d + k)), paired=large and k < 128)
        with single_threaded_blas():
            paced_tasks(multiply, [(i, j) for i in strips for j in columns])


def draw_array(
    shape: tuple[int, int],
    dtype: type,
    draw: Callable[[np.random.Generator, np.ndarray], None],
    rng: np.random.Generator,
) -> np.ndarray:
    """An array that `draw(stream, flat_part)` fills in parallel, a stream to each task."""
    array = allocate(shape, dtype, "choose a smaller n_components")
    flat, seed = array.reshape(-1), int(rng.integers(2**63))

    def fill(span: slice) -> None:
        stream = generator(seed, f"entries from {span.start}")
        for part in spans(span.stop, _DRAWS_PER_CALL, span.start):
            draw(stream, flat[part])

    run_tasks(fill, spans(flat.size, _DRAWS_PER_TASK))
    return array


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
    """Slices of nearly equal length, a multiple of 4. An even number shares out better."""
    parts = 2 * -(-count // (2 * most)) if paired else -(-count // most)
    return spans(count, 4 * -(-count // (4 * parts)))
