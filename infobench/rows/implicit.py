"""Rows that stand for dense ones, and are expanded only a block at a time."""

import math
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np


class ImplicitRows(ABC):
    """All that pairs, matrices, searches and k-means need of a kind of row.

    A kind may have quicker or more accurate ways besides. The `dtype` is that of results.
    """

    dtype: np.dtype

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    @abstractmethod
    def buffer(self) -> np.ndarray:
        """The array that holds their numbers."""

    @abstractmethod
    def __getitem__(self, chosen: Any) -> Self: ...

    @abstractmethod
    def astype(self, dtype: Any, copy: bool = False) -> Self: ...

    @abstractmethod
    def copy(self) -> Self:
        """The same rows in memory of their own."""

    @abstractmethod
    def dense(self) -> np.ndarray:
        """What they stand for, in float64."""

    @abstractmethod
    def as_written(self) -> Any:
        """A dense or sparse matrix, in which equal rows stand for equal rows."""
