"""Text whose rows are all alike and whose numbers are plain: pandas' reader, on all threads."""

import io
from itertools import chain

import numpy as np
import pandas as pd

from infobench.kernels.threads import run_tasks
from infobench.tables import grid
from infobench.tables.layout import Layout, clean, is_remark
from infobench.tables.table import Table

_FEWEST_BYTES, _MOST_BYTES = 1 << 23, 1 << 25  # of a piece
_BYTES_PER_COLUMN = 1 << 14  # pandas has a fixed cost for each column of each piece


class Irregular(Exception):
    """The text must be read cell by cell, if only to name what is wrong with it."""


def read_regular(
    data: bytes, start: int, separator: str, layout: Layout, mark: str | None, whole: bool
) -> Table:
    """The rows from byte `start` on. A `separator` of one space stands for any run of them.

    With `whole`, a fraction is irregular too.
    """
    # A cut inside a quoted label leaves a quote open, which pandas refuses.
    size, cuts = min(max(_FEWEST_BYTES, _BYTES_PER_COLUMN * layout.width), _MOST_BYTES), [start]
    size = len(data) // (len(data) // size + 1)  # so that the last piece is no stub
    while cuts[-1] < len(data):
        cuts.append(data.find(b"\n", cuts[-1] + size) + 1 or len(data))

    def read(span: slice) -> tuple[np.ndarray, list[str]]:
        values, labels = _split(_parse(data[span], separator, layout, mark), layout)
        if whole and values.dtype.kind == "f" and (np.floor(values) < values).any():
            raise Irregular
        return values, labels

    blocks, labels = zip(
        *run_tasks(read, list(map(slice, cuts[:-1], cuts[1:], strict=True))), strict=True
    )
    ends = np.cumsum([len(block) for block in blocks])
    values = np.empty((ends[-1], len(layout.numeric)), order="F")  # as the blocks are
    places = list(zip(np.split(values, ends[:-1]), blocks, strict=True))
    run_tasks(lambda place: np.copyto(*place), places)
    table = grid.labelled(values, list(chain.from_iterable(labels)), layout, mark)
    return grid.checked(table, lambda *place: str(values[place]).replace("nan", ""))


def _parse(text: bytes, separator: str, layout: Layout, mark: str | None) -> pd.DataFrame:
    try:
        return pd.read_csv(
            io.BytesIO(text),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            converters=dict.fromkeys(_beside(layout), clean),  # far cheaper than dtype=
            decimal=mark or ".",
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.EmptyDataError:
        return pd.DataFrame(np.empty((0, layout.width)))
    except (ValueError, OverflowError) as error:
        raise Irregular from error


def _split(frame: pd.DataFrame, layout: Layout) -> tuple[np.ndarray, list[str]]:
    """The numbers and the labels, without the empty rows and the comments."""
    outside = [*range(layout.left), *range(layout.width, frame.shape[1])]
    if frame.shape[1] < layout.width or (outside and frame[outside].notna().any(axis=None)):
        raise Irregular
    values = frame.iloc[:, layout.numeric.start : layout.numeric.stop].to_numpy()
    if values.dtype.kind not in "iuf":
        raise Irregular
    beside = _beside(layout)
    texts = frame[beside].to_numpy(object, na_value="")
    gaps = np.flatnonzero(np.isnan(values[:, 0]))
    if empty := [i for i in gaps if np.isnan(values[i]).all() and is_remark(texts[i])]:
        values, texts = np.delete(values, empty, axis=0), np.delete(texts, empty, axis=0)
    label = layout.label_column
    return values, [] if label is None else texts[:, beside.index(label)].tolist()


def _beside(layout: Layout) -> list[int]:
    """The columns of text."""
    return [*range(layout.left, layout.numeric.start), *range(layout.numeric.stop, layout.width)]
