"""A value for each pair of rows in two files, and what those values come to."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from infobench.analyses import Progress
from infobench.analyses.operations import Result
from infobench.analyses.output import Sheet
from infobench.divergences.record import Divergence
from infobench.harness.judge.intervals import means_with_limits
from infobench.kernels.threads import spans
from infobench.rows.containers import in_order
from infobench.rows.inputs import is_sparse
from infobench.tables.table import Table, counted, is_numbered

_ENTRIES_PER_BLOCK = 1 << 23
_QUANTILES = 0, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 1

# Makes a block of a file's rows into what the divergence takes.
type Prepare = Callable[[Any], Any]


def mapped(path: Path) -> np.ndarray:
    """A .npy file's array, which stays on the disk."""
    try:
        array = np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise ValueError(f"{path} is no .npy file of numbers: {error}") from None
    if array.dtype.kind not in "biuf" or not array.ndim or not array.size:
        raise ValueError(
            f"{path} must hold rows of real numbers, but has the dtype {array.dtype} and the shape "
            f"{array.shape}; save bfloat16 as float32"
        )
    return np.atleast_2d(array)


def of_arrays(
    arrays: list[np.ndarray], divergence: Divergence, prepare: Prepare, progress: Progress
) -> Result:
    """The leading axes broadcast, and each has a column in the result."""
    try:
        shape = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
    except ValueError:
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise ValueError(
            f"the files have the shapes {shapes}, whose rows cannot be paired"
        ) from None
    arrays = [np.broadcast_to(array, (*shape, array.shape[-1])) for array in arrays]
    places = np.unravel_index(np.arange(math.prod(shape)), shape)

    def block(span: slice) -> list[np.ndarray]:
        own: list[Any] = [axis[span] for axis in places]
        if all(axis[0] == axis[-1] for axis in own[:-1]):  # then it needs no copy
            own = [*(axis[0] for axis in own[:-1]), slice(own[-1][0], own[-1][-1] + 1)]
        return [array[tuple(own)] for array in arrays]

    header = ["row"] if len(shape) == 1 else [f"axis_{axis}" for axis in range(len(shape))]
    labels = [pd.Index(axis, name=name) for axis, name in zip(places, header, strict=True)]
    return _compared(block, arrays[0].shape[-1], labels, divergence, prepare, progress)


def of_tables(
    tables: list[Table], divergence: Divergence, prepare: Prepare, progress: Progress
) -> Result:
    """Samples and features are matched by name, if both files have names."""
    first, second = tables
    values = second.values[_order(first.rows, second.rows, "sample")]
    sides = first.values, values[:, _order(first.columns, second.columns, "feature")]
    labels = [first.rows.rename(first.rows.name or "sample")]
    width = 1 if is_sparse(first.values) else len(first.columns)
    return _compared(lambda s: [x[s] for x in sides], width, labels, divergence, prepare, progress)


def _order(wanted: pd.Index, given: pd.Index, noun: str) -> np.ndarray:
    if len(wanted) != len(given):
        raise ValueError(f"the files have {len(wanted):,} and {counted(len(given), noun)}")
    places = pd.Series(np.arange(len(given)), given)
    if is_numbered(wanted) or is_numbered(given):
        return places.to_numpy()
    try:
        names = "the first file", "the second"
        return in_order(wanted, places, -1, f"the {noun}s' names", names).to_numpy()
    except ValueError as error:
        raise ValueError(str(error).rpartition("; ")[0]) from error  # its advice is for Python


def _compared(
    block: Callable[[slice], list[Any]],
    width: int,
    labels: list[pd.Index],
    divergence: Divergence,
    prepare: Prepare,
    progress: Progress,
) -> Result:
    def values_of(span: slice) -> np.ndarray:
        try:
            return divergence(*map(prepare, block(span)))
        except ValueError as error:
            if span.stop - span.start > 1:  # halve it, to name the place in the files
                halves = spans(span.stop, (span.stop - span.start + 1) // 2, span.start)
                return np.concatenate(list(map(values_of, halves)))
            place = ", ".join(f"{axis.name} {axis[span.start]}" for axis in labels)
            cause = str(error).replace("infobench.logits(...)", "--logits")
            raise ValueError(
                f"at {place} (p is its row in the first file, q in the second): {cause}"
            ) from error

    count, parts = len(labels[0]), []
    for span in spans(count, _ENTRIES_PER_BLOCK // width):
        progress(f"Comparing {counted(count, 'pair')}", span.start, count)
        parts.append(values_of(span))
    values = np.concatenate(parts)
    sheet = Sheet([*(axis.name for axis in labels), divergence.name], labels, values[:, None])
    return Result(sheet, _summary(values.astype(np.float64), divergence.name))


def _summary(values: np.ndarray, name: str) -> list[str]:
    finite, lines = pd.Series(values[values < math.inf]), []
    if len(finite) < len(values):
        share = f"{len(values) - len(finite):,} of {counted(len(values), 'value')}"
        lines.append(f"Mean {name}: inf, since {share} are.")
    if len(finite):
        mean, _, low, high = means_with_limits(finite, np.zeros(len(finite)), are_flags=False).iloc[
            0
        ]
        interval = f" (95% interval {max(low, 0):.4g} to {high:.4g})" if len(finite) > 1 else ""
        which = "of the others" if lines else f"{name} of {counted(len(values), 'pair')}"
        lines.append(f"Mean {which}: {mean:.6g}{interval}.")
    quantiles = np.quantile(values, _QUANTILES, method="inverted_cdf")
    shown = (f"{share:.0%} {value:.4g}" for share, value in zip(_QUANTILES, quantiles, strict=True))
    return [*lines, f"Quantiles: {', '.join(shown)}."]
