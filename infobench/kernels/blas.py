"""BLAS products that obey the thread limit and give the same bits for any thread count."""

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np
lazy from threadpoolctl import ThreadpoolController

from infobench.kernels.threads import run_tasks, spans, task_setting

_TILE_ROWS = 512
_TILE_COLUMNS = 512
_TILE_WORK = 1 << 32  # multiply-adds; a fraction of a second
_ACCELERATE_SINGLE_THREADED = 1

_lock = threading.Lock()


def _unlock_in_child() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_in_child)


@cache
def _controller() -> Any:
    return ThreadpoolController()


@cache
def _accelerate() -> Any:
    """Apple's BLAS, which threadpoolctl cannot limit. It has a switch since macOS 15."""
    with suppress(OSError):
        library = ctypes.CDLL("/System/Library/Frameworks/Accelerate.framework/Accelerate")
        if hasattr(library, "BLASSetThreading"):
            return library
    return None


@contextmanager
def _one_thread() -> Iterator[None]:
    with _controller().limit(limits=1, user_api="blas"), ExitStack() as restore:
        if library := _accelerate():
            restore.callback(library.BLASSetThreading, library.BLASGetThreading())
            library.BLASSetThreading(_ACCELERATE_SINGLE_THREADED)
        yield


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread, here and in the tasks started from here.

    Some BLAS libraries keep the limit per thread, so each task's thread sets it. Others keep
    one for the process, which only the thread that set it can restore, so callers take turns.
    """
    if task_setting.get() is _one_thread:
        yield
        return
    with _lock, _one_thread(), task_setting.set(_one_thread):
        yield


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
