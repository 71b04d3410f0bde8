"""Rows as CSV or TSV, with every digit of a number, and text that a spreadsheet leaves as text."""

from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from infobench.kernels.threads import run_tasks, spans
from infobench.tables.numerals import is_number

_CELLS_PER_TASK, _TASKS_PER_STEP = 1 << 16, 16


def write_rows(
    file: IO[bytes],
    header: Sequence[Any],
    parts: Sequence[Any],
    separator: str = ",",
    written: Callable[[int], None] = lambda _: None,
) -> None:
    """Write parts side by side: columns of any values, or matrices of floats.

    A value that a column lacks is left empty. `written` is told how many rows are out.
    """
    file.write(f"{separator.join(_field(str(name)) for name in header)}\n".encode())

    def lines(span: slice) -> bytes:
        texts = [
            _matrix(part[span], separator) if part.ndim == 2 else _column(part[span])
            for part in parts
        ]
        joined = pc.binary_join_element_wise(*texts, separator).cast(pa.binary())
        return b"\n".join([*joined.to_pylist(), b""])

    tasks = spans(len(parts[0]), _CELLS_PER_TASK // len(header) + 1)
    for step in spans(len(tasks), _TASKS_PER_STEP):
        written(tasks[step][0].start)
        file.writelines(run_tasks(lines, tasks[step]))


def _matrix(numbers: np.ndarray, separator: str) -> pa.Array:
    # Arrow prints the shortest digits that read back exactly, and frees the interpreter.
    cells = pc.cast(pa.array(numbers.ravel()), pa.string())
    starts = np.arange(0, len(cells) + 1, numbers.shape[1], dtype=np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(starts, cells), separator)


def _column(values: Any) -> pa.Array:
    if values.dtype.kind == "i":
        return pa.array(np.asarray(values)).cast(pa.string())
    codes, distinct = pd.factorize(values)
    fields = [_field(x) if isinstance(x, str) else str(x) for x in distinct.tolist()]
    return pa.array(["", *fields], pa.string()).take(codes + 1)


def _field(text: str) -> str:
    """Text that would start a formula gets an apostrophe. A signed number starts none."""
    if text.startswith(("=", "+", "-", "@", "\t", "\r")) and not is_number(text):
        text = f"'{text}"
    # Spreadsheets also split at semicolons and tabs, after which a formula could start.
    if any(special in text for special in '",;\t\n\r'):
        return '"' + text.replace('"', '""') + '"'
    return text
