"""Sparse rows over a background as a kind of row, in memory that follows their stored entries."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
lazy from scipy.sparse import csr_array, hstack

from infobench.kernels.compile import kernel, readonly
from infobench.kernels.memory import allocate
from infobench.kernels.threads import spans
from infobench.rows.implicit import ImplicitRows

_ENTRIES_PER_BLOCK = 1 << 20


@dataclass(frozen=True, eq=False, repr=False)
class Smoothed(ImplicitRows, NDArrayOperatorsMixin):
    """What `smooth` returns for sparse rows. Indexing selects rows; `numpy.asarray` expands them.

    Entry [i, k] is stored[i, k] where that is stored, and otherwise levels[i]·background[k].
    A background of None is 1 in every column.
    """

    # A CSR array with sorted, distinct columns.
    stored: Any
    levels: np.ndarray
    background: np.ndarray | None = None

    dtype, ndim = np.dtype(np.float64), 2

    @classmethod
    def of(cls, stored: Any, levels: np.ndarray, background: np.ndarray | None = None) -> Smoothed:
        """From float64 entries that are at least their background. It takes over their array."""
        rows = cls(stored, np.array(np.broadcast_to(levels, stored.shape[0]), float), background)
        # So that equal rows are written alike.
        stored.data[stored.data == rows.beneath()] = 0
        stored.eliminate_zeros()
        return rows

    @property
    def shape(self) -> tuple[int, int]:
        return self.stored.shape

    @property
    def buffer(self) -> np.ndarray:
        return self.stored.data

    @cached_property
    def background_sum(self) -> float:
        return float(self.shape[1] if self.background is None else self.background.sum())

    @cached_property
    def underflows(self) -> bool:
        """Whether a level times the background may lose digits, which only expanding shows."""
        if self.background is None:
            return False
        least = (x.min(initial=1.0, where=x > 0) for x in (self.levels, self.background))
        return math.prod(map(float, least)) < 1e-300

    def zeros_by_column(self) -> np.ndarray:
        """For rows that do not underflow."""
        bare = np.where(self._background() > 0, np.count_nonzero(self.levels == 0), len(self))
        return bare - np.bincount(self.stored.indices[self.beneath() == 0], minlength=self.shape[1])

    def beneath(self) -> np.ndarray:
        """What each stored entry stands in place of."""
        levels = np.repeat(self.levels, np.diff(self.stored.indptr))
        if self.background is not None:
            levels *= self.background[self.stored.indices]
        return levels

    def excess(self) -> Any:
        """The rows less their backgrounds, as a CSR array."""
        stored = self.stored
        return csr_array((stored.data - self.beneath(), stored.indices, stored.indptr), self.shape)

    def shares_background(self, other: Smoothed) -> bool:
        own, theirs = self.background, other.background
        if own is None or theirs is None:
            return own is theirs
        return own is theirs or np.array_equal(own, theirs)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        """Rows or columns stay smoothed. A single one, or scattered entries, are dense."""
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        if isinstance(rows, Integral):
            return self[[rows]].dense()[0, columns]
        levels = self.levels[rows]
        if not isinstance(key, tuple) and levels.ndim == 1:
            return replace(self, stored=self.stored[rows], levels=levels)
        if isinstance(columns, Integral):
            return self[rows, [columns]].dense()[:, 0] if isinstance(rows, slice) else self._at(key)
        if levels.ndim != 1 or not (isinstance(rows, slice) or isinstance(columns, slice)):
            return self._at(key)
        background = None if self.background is None else self.background[columns]
        stored = self.stored[rows][:, columns].sorted_indices()
        return replace(self, stored=stored, levels=levels, background=background)

    def _at(self, key: Any) -> np.ndarray:
        return self.dense()[key]

    def __repr__(self) -> str:
        return f"<smoothed rows of shape {self.shape} with {self.stored.nnz:,} stored entries>"

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if copy is False:
            raise ValueError("smoothed rows cannot be expanded without a copy")
        return self.dense().astype(dtype or np.float64, copy=False)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if any(out is self for out in options.get("out", ())):
            return NotImplemented
        return getattr(ufunc, method)(
            *(self.dense() if x is self else x for x in operands), **options
        )

    def astype(self, dtype: Any, copy: bool = False) -> Any:
        """They stay smoothed only in float64."""
        return self if np.dtype(dtype) == self.dtype else np.asarray(self, dtype)

    def copy(self) -> Smoothed:
        return replace(self, stored=self.stored.copy(), levels=self.levels.copy())

    def sum(self, axis: int | None = None) -> Any:
        """As for an array, without expanding the rows."""
        if axis in (0, -2):
            return self.excess().sum(axis=0) + self.levels.sum() * self._background()
        return self.excess().sum(axis=axis) + self.background_sum * (
            self.levels.sum() if axis is None else self.levels
        )

    def first_where(self, test: Callable[[np.ndarray], np.ndarray]) -> tuple[int, int] | None:
        """The first entry for which `test`, a function of an array, is true."""
        if self.background is None and not (test(self.levels).any() or test(self.buffer).any()):
            return None
        for span in spans(len(self), _ENTRIES_PER_BLOCK // self.shape[1]):
            for row, column in np.argwhere(test(self[span].dense()))[:1].tolist():
                return span.start + row, column
        return None

    def dense(self) -> np.ndarray:
        out = allocate(self.shape, np.float64, "smoothed rows have no zeros, so expand fewer")
        stored = self.stored
        parts = stored.data, stored.indices, stored.indptr, self.levels, self._background()
        _expand(*(readonly(np.ascontiguousarray(part)) for part in parts), out)
        return out

    toarray = dense

    def as_written(self) -> Any:
        return hstack([self.stored, csr_array(self.levels[:, None])], format="csr")

    def _background(self) -> np.ndarray:
        return np.ones(self.shape[1]) if self.background is None else self.background


@kernel
def _expand(
    values: np.ndarray,
    columns: np.ndarray,
    bounds: np.ndarray,
    levels: np.ndarray,
    background: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(levels)):
        level = levels[row]
        for k in range(len(background)):
            out[row, k] = level * background[k]
        for at in range(np.uintp(bounds[row]), np.uintp(bounds[row + 1])):
            out[row, np.uintp(columns[at])] = values[at]
