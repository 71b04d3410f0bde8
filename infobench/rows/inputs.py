"""Whatever users pass, turned into rows that the kernels can read."""

import sys
from itertools import pairwise
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from infobench.kernels.compile import kernel, readonly
from infobench.kernels.threads import run_tasks, spans
from infobench.rows.containers import is_labelled, unwrapped
from infobench.rows.implicit import ImplicitRows
from infobench.rows.logits import LogitRows, Logits
from infobench.rows.smoothed import Smoothed

# A read-only, C-ordered float matrix; a CSR array with sorted, distinct, non-zero entries; or,
# where a function asks for them, `ImplicitRows`.
Rows = Any
_ENTRIES_PER_TASK = 1 << 19
_FLOATS = np.dtype(np.float64), np.dtype(np.float32)


def is_sparse(data: Any) -> bool:
    """As `scipy.sparse.issparse`, without the cost of importing SciPy."""
    if type(data) is np.ndarray:
        return False
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(data)


def is_logits(rows: Rows) -> bool:
    return type(rows) is LogitRows


def is_smoothed(rows: Rows) -> bool:
    return type(rows) is Smoothed


def is_implicit(rows: Rows) -> bool:
    return type(rows) is not np.ndarray and isinstance(rows, ImplicitRows)


def as_rows(data: Any, name: str, implicit: bool = False) -> Rows:
    """A matrix as `Rows`. `name` is the argument's, for messages.

    Logits and smoothed rows are expanded, unless the caller takes `implicit` ones.
    """
    if implicit and is_smoothed(data):
        return data
    if implicit and type(data) is Logits:
        if len(data.shape) != 2:
            raise ValueError(
                f"{name} must be a matrix with one point a row, but these logits have the shape "
                f"{data.shape}; reshape their array to (-1, {data.shape[-1]})"
            )
        return data.rows(name)
    rows, was_vector = as_rows_or_vector(data, name)
    if was_vector:
        raise ValueError(
            f"{name} must be a matrix with one point a row, but it is a vector of length "
            f"{rows.shape[1]}; for a single point pass [{name}]"
        )
    return rows


def as_rows_or_vector(data: Any, name: str) -> tuple[Rows, bool]:
    """A matrix or a vector as `Rows`, and whether it was a vector."""
    is_matrix = type(data) is np.ndarray and data.ndim == 2 and data.shape[1] > 0
    if is_matrix and data.dtype in _FLOATS and (flags := data.flags).c_contiguous and flags.aligned:
        return readonly(data), False
    array = data if is_sparse(data) else as_array(data, name)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, but its dtype is {array.dtype}")
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must be a vector or a matrix, but its shape is {array.shape}")
    if array.shape[-1] == 0:
        raise ValueError(f"{name} has no coordinates: its shape is {array.shape}")
    was_vector = array.ndim == 1
    if was_vector:
        array = array.reshape(1, -1)
    dtype = np.float32 if array.dtype.type is np.float32 else np.float64
    return _settled(array, dtype), was_vector


def as_stacked_rows(data: Any, name: str) -> tuple[Rows, tuple[int, ...]]:
    """Unwrapped data with any leading axes as `Rows` in C order, and the shape of those axes."""
    if type(data) is Logits:
        return data.rows(name), data.shape[:-1]
    if type(data) is np.ndarray and data.ndim == 2:  # as is usual
        return as_rows_or_vector(data, name)[0], data.shape[:1]
    if is_smoothed(data):
        return data, data.shape[:1]
    has_labels = hasattr(data, "dims") or (type(data) is list and any(map(is_labelled, data)))
    if not (has_labels or is_sparse(data) or is_labelled(data)):
        data = as_array(data, name)
        if data.ndim > 2 and data.shape[-1]:
            return as_rows(data.reshape(-1, data.shape[-1]), name), data.shape[:-1]
    rows, was_vector = as_rows_or_vector(data, name)
    return rows, () if was_vector else rows.shape[:1]


def alike(left: Rows, right: Rows, names: tuple[str, str]) -> tuple[Rows, Rows]:
    """Two sets of rows of one width, in one dtype, and unless one is implicit of one kind."""
    if left.shape[1] != right.shape[1]:
        raise ValueError(
            f"the lengths differ: {names[0]} has {left.shape[1]} coordinates "
            f"and {names[1]} has {right.shape[1]}"
        )
    if left.dtype != right.dtype:
        left, right = in_float64(left), in_float64(right)
    if type(left) is not type(right) and not (is_implicit(left) or is_implicit(right)):
        left, right = as_sparse(left), as_sparse(right)
    return left, right


def in_float64(rows: Rows) -> Rows:
    if rows.dtype == np.float64:
        return rows
    return rows.astype(np.float64) if is_implicit(rows) else _settled(rows, np.float64)


def as_sparse(rows: Rows) -> Rows:
    """The same rows in CSR form."""
    return rows if is_sparse(rows) else csr_array(rows)


def over_background(rows: Rows, background: np.ndarray | None) -> Smoothed:
    """Sparse rows as smoothed ones that have none of the background."""
    return Smoothed(rows, np.broadcast_to(0.0, rows.shape[:1]), background)


def on_one_background(left: Rows, right: Rows) -> tuple[Smoothed, Smoothed] | None:
    """Smoothed rows, and others that are sparse or share their background, as a smoothed pair."""
    if any(is_smoothed(rows) and rows.underflows for rows in (left, right)):
        return None
    if is_smoothed(left) and is_smoothed(right):
        return (left, right) if left.shares_background(right) else None
    if is_smoothed(left) and is_sparse(right):
        return left, over_background(right, left.background)
    if is_sparse(left) and is_smoothed(right):
        return over_background(left, right.background), right
    return None


def as_dense(rows: Rows) -> np.ndarray:
    """The same rows as an array. For blocks of bounded size only."""
    if is_implicit(rows):
        return readonly(rows.dense())
    return readonly(rows.toarray() if is_sparse(rows) else rows)


def row_sums(entries: np.ndarray, bounds: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """The sum of each stretch entries[bounds[i]:bounds[i + 1]], empty ones included."""
    filled = np.diff(bounds) > 0
    sums: np.ndarray = np.zeros(len(filled), dtype)
    with np.errstate(over="ignore"):
        sums[filled] = np.add.reduceat(entries, bounds[:-1][filled], dtype=dtype)
    return sums


def row_spans(bounds: np.ndarray, size: int) -> list[slice]:
    """Spans of those stretches, each with about `size` entries in all."""
    count = len(bounds) - 1
    if bounds[-1] <= size:
        return spans(count, count)
    marks = np.arange(0, bounds[-1], max(size, 1), dtype=bounds.dtype)
    cuts = [*np.unique(np.searchsorted(bounds, marks)).tolist(), count]
    return [slice(a, b) for a, b in pairwise(cuts) if a < b]


def as_array(data: Any, name: str) -> np.ndarray:
    """Dense data of any shape, with its labels dropped."""
    data = unwrapped(data, name)
    if type(data) is np.ndarray and data.dtype != object:
        return data
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"the rows of {name} differ in length: {error}") from None
    except (TypeError, RuntimeError) as error:
        raise ValueError(f"NumPy cannot read {name}: {error}") from None
    array = unwrapped(array, name)
    return _parsed(array, name) if array.dtype == object and array.ndim else array


def _parsed(objects: np.ndarray, name: str) -> np.ndarray:
    """Numbers from an array of Python objects, as mixed and nullable pandas columns give."""
    try:
        return objects.astype(np.float64)
    except TypeError, ValueError, OverflowError:
        for place, value in np.ndenumerate(objects):
            try:
                float(value)
            except TypeError, ValueError, OverflowError:
                raise ValueError(f"{name}{list(place)} is {value!r}, not a real number") from None
        raise


def _settled(matrix: Any, dtype: type) -> Rows:
    if not is_sparse(matrix):
        array: np.ndarray = np.ascontiguousarray(matrix, dtype)
        return readonly(array if array.flags.aligned else array.copy())
    rows = csr_array(matrix.astype(dtype, copy=False))
    arrays = tuple(
        readonly(np.ascontiguousarray(x)) for x in (rows.data, rows.indices, rows.indptr)
    )
    tasks = row_spans(rows.indptr, _ENTRIES_PER_TASK)
    if not all(run_tasks(lambda span: _is_canonical(*arrays, span.start, span.stop), tasks)):
        rows = rows.copy()
        rows.sum_duplicates()
        rows.eliminate_zeros()
    return rows


@kernel
def _is_canonical(
    values: np.ndarray, columns: np.ndarray, bounds: np.ndarray, first: int, last: int
) -> bool:
    """Whether these CSR rows have rising columns, and store no zero."""
    faults = 0
    for at in range(np.uintp(bounds[first]), np.uintp(bounds[last])):
        faults += values[at] == 0
    for row in range(first, last):
        for at in range(np.uintp(bounds[row] + 1), np.uintp(bounds[row + 1])):
            faults += columns[at] <= columns[at - np.uintp(1)]
    return faults == 0
