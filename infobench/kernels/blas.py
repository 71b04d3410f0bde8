"""BLAS products that obey the thread limit and give the same bits for any thread count."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from infobench.kernels.threads import run_tasks, spans

_TILE_ROWS = 512
_TILE_COLUMNS = 512
_TILE_WORK = 1 << 32  # multiply-adds; a fraction of a second

_lock = threading.Lock()
_users = 0
_limiter: Any = None


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The setting is global, so the last caller to leave restores it."""
    global _users, _limiter
    with _lock:
        if _users == 0:
            _limiter = _controller().limit(limits=1, user_api="blas")
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limiter.restore_original_limits()


def matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right` for two matrices, in fixed tiles on our own threads."""
    (rows, depth), columns = left.shape, right.shape[1]
    product = np.empty((rows, columns), np.result_type(left, right))
    row_work = max(depth * min(columns, _TILE_COLUMNS), 1)
    # Thin products take taller tiles, so that each is worth a task; deep ones take shorter.
    height = min(max(_TILE_ROWS, (1 << 22) // row_work), _TILE_WORK // row_work)
    tiles = [(i, j) for i in spans(rows, height) for j in spans(columns, _TILE_COLUMNS)]
    with single_threaded_blas():
        run_tasks(lambda t: np.matmul(left[t[0]], right[:, t[1]], out=product[t]), tiles)
    return product
