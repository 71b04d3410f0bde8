"""Allocation that refuses at once what the machine cannot hold."""

import math
from typing import Any

import numpy as np
lazy import psutil

from infobench.kernels.cgroups import spare_bytes

_ALWAYS_FITS = 1 << 26  # bytes; asking the system takes longer than small jobs do


class TooLargeError(MemoryError, ValueError):
    """A result would not fit in memory. It is a fault of the input, so also a ValueError."""


def allocate(shape: tuple[int, ...], dtype: Any, advice: str) -> np.ndarray:
    """`np.empty`, checked first: systems promise more than they have, and kill on first use."""
    require_room(shape, dtype, advice)
    return np.empty(shape, dtype)


def fits(size: int) -> bool:
    """Whether so many bytes are free."""
    return size <= _ALWAYS_FITS or size <= _available_bytes()


def require_room(shape: tuple[int, ...], dtype: Any, advice: str) -> None:
    """Raise a `TooLargeError` unless such an array would fit in the memory that is free."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not fits(size):
        raise TooLargeError(
            f"the result, {' × '.join(f'{side:,}' for side in shape)} {np.dtype(dtype)} "
            f"values, needs {size / 1e9:,.1f} GB, but {_available_bytes() / 1e9:,.1f} GB of "
            f"memory is available; {advice}"
        )


def _available_bytes() -> float:
    return min(psutil.virtual_memory().available, spare_bytes())
