"""Matrices of independent normal entries, stored in float32."""

import math

import numpy as np

from infobench.kernels.compile import kernel, readonly
from infobench.projections.matrices import StoredMatrix, draw_array


class GaussianMatrix(StoredMatrix):
    @classmethod
    def draw(cls, d: int, k: int, rng: np.random.Generator) -> GaussianMatrix:
        """A matrix that keeps squared norms on average."""
        return cls(draw_array((d, k), np.float32, _draw_normals, rng), k, 1 / math.sqrt(k))

    def panel(self, rows: slice, columns: slice, room: np.ndarray) -> np.ndarray:
        entries = self.stored[rows, columns]
        panel = room[: entries.size].reshape(entries.shape)
        panel[:] = entries
        return panel

    def sparse_product(
        self, values: np.ndarray, columns: np.ndarray, bounds: np.ndarray
    ) -> np.ndarray:
        totals = np.zeros((len(bounds) - 1, self.k))
        _add_rows(values, columns, bounds, readonly(self.stored), totals)
        return totals


def _draw_normals(rng: np.random.Generator, out: np.ndarray) -> None:
    """Box–Muller. NumPy vectorises these float32 functions, but not its own normal sampler."""
    half = (out.size + 1) // 2
    words = rng.bit_generator.random_raw(half).view(np.uint32).astype(np.float32)
    radius = np.sqrt(-2 * np.log((words[:half] + 0.5) * 2.0**-32))
    angle = words[half:] * (2 * math.pi * 2.0**-32)
    np.multiply(radius, np.cos(angle), out=out[:half])
    np.multiply(radius[: out.size - half], np.sin(angle[: out.size - half]), out=out[half:])


@kernel(fastmath=("contract",))
def _add_rows(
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
