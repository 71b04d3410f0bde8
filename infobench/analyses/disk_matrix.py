"""A float64 matrix in a .npy file, written and read a piece at a time.

A memory map would count all that it has touched as memory, and crash on a full disk.
"""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO

import numpy as np

from infobench.tables.drafts import replacing


class DiskMatrix:
    """It starts as zeros. Reading takes a slice of rows, and writing one of columns too."""

    ndim = 2

    def __init__(self, file: IO[bytes], shape: tuple[int, int]) -> None:
        self._file, self.shape, self._lock = file, shape, threading.Lock()
        header = np.lib.format.header_data_from_array_1_0(np.empty(0)) | {"shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        self._start = file.tell()
        file.truncate(self._place(shape[0], 0))

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[row : row + 1][0] for row in range(len(self)))

    def __getitem__(self, rows: slice) -> np.ndarray:
        values = np.empty((rows.stop - rows.start, self.shape[1]))
        with self._lock:
            self._file.seek(self._place(rows.start, 0))
            self._file.readinto(values)  # type: ignore[attr-defined]
        return values

    def __setitem__(self, key: tuple[slice, slice], values: np.ndarray) -> None:
        for row, line in enumerate(np.ascontiguousarray(values, np.float64), key[0].start):
            self._file.seek(self._place(row, key[1].start))
            self._file.write(line)

    def _place(self, row: int, column: int) -> int:
        return self._start + 8 * (row * self.shape[1] + column)


@contextmanager
def disk_matrix(shape: tuple[int, int], target: Path | None) -> Iterator[DiskMatrix]:
    """It becomes the `target` if that is a .npy file. Otherwise it is scratch space beside it."""
    folder, size = target.parent if target else Path(gettempdir()), 8 * shape[0] * shape[1]
    if size > (free := shutil.disk_usage(folder).free):
        raise ValueError(
            f"{shape[0]:,} × {shape[1]:,} values need {size / 1e9:,.1f} GB, but {folder} has "
            f"{free / 1e9:,.1f} GB free; the neighbors command keeps only the nearest pairs"
        )
    if target and is_array_file(target):
        with replacing(target) as draft, draft.open("w+b") as file:
            yield DiskMatrix(file, shape)
    else:
        with TemporaryFile(dir=folder) as file:
            yield DiskMatrix(file, shape)


def is_array_file(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".npy"
