"""Other libraries' containers as arrays or, if they carry labels, as pandas objects."""

import sys
from collections.abc import Sequence, ValuesView
from numbers import Integral, Real
from typing import Any

import numpy as np
lazy import narwhals
lazy import pandas as pd

# In the `attrs` of a frame whose source has no labels along an axis, which then goes by position.
_NUMBERED_ROWS, _NUMBERED_COLUMNS = "infobench_numbered_rows", "infobench_numbered_columns"
_DIMENSIONS, _LISTED_ROWS = "infobench_dimensions", "infobench_listed_rows"
_PLAIN = {list, float, int, bool, np.ndarray, np.float64, np.float32, np.int64}
_BY_POSITION = "give both the same labels, or pass .to_numpy() to pair them by position"


def is_labelled(data: Any) -> bool:
    """Whether this is a pandas Series or DataFrame."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.Series | pandas.DataFrame)


def unwrapped(data: Any, name: str) -> Any:
    """`data` in a form that `np.asarray` reads rightly, with any labels as pandas holds them."""
    if type(data) is np.ndarray:
        # ml_dtypes' bfloat16 and float8 are no kind of number to NumPy.
        is_foreign = data.dtype.kind == "V" and np.can_cast(data.dtype, np.float64)
        return data.astype(np.float64) if is_foreign else data
    if data is None or (type(data) is list and _are_numbers(data)) or is_labelled(data):
        return data
    if isinstance(data, np.ma.MaskedArray):
        for place in np.argwhere(np.ma.getmaskarray(data))[:1]:
            raise ValueError(f"{name}{place.tolist()} is masked; fill or drop the masked entries")
        return unwrapped(np.asarray(data), name)
    if isinstance(data, Sequence | ValuesView) and not isinstance(data, str | bytes | memoryview):
        return _from_sequence(data, name)
    if hasattr(data, "requires_grad"):
        return _from_tensor(data, name)
    if hasattr(data, "dims") and hasattr(data, "to_pandas") and hasattr(data, "ndim"):
        return _from_xarray(data) if data.ndim in (1, 2) else data
    if hasattr(data, "struct") and str(data.dtype).startswith("Struct"):  # a Polars Series
        data = data.struct.unnest()
    if hasattr(data, "column_names") and hasattr(data, "to_pandas"):  # Arrow's tables and batches
        return _with_numbered_rows(data.to_pandas())
    if hasattr(data, "columns") and narwhals.dependencies.is_into_dataframe(data):
        frame = narwhals.from_native(data, eager_only=True)
        return _with_numbered_rows(pd.DataFrame(frame.to_numpy(), columns=frame.columns))
    if getattr(getattr(data, "dtype", None), "kind", "") == "V":
        return unwrapped(np.asarray(data), name)
    return data


def aligned(first: Any, second: Any, names: tuple[str, str], axes: tuple[int, ...]) -> Any:
    """`second`, with its labels in the order of `first`'s along the given axes.

    Axis -1 holds the coordinates and axis -2 the rows. Labels that cannot be matched one to
    one are an error.
    """
    if type(second) is np.ndarray:
        return second
    first, second = unwrapped(first, names[0]), unwrapped(second, names[1])
    if not (is_labelled(first) and is_labelled(second)):
        return second
    dimensions = first.attrs.get(_DIMENSIONS, ()), second.attrs.get(_DIMENSIONS, ())
    if len(dimensions[0]) == 2 and dimensions[0] == dimensions[1][::-1]:
        raise ValueError(f"{' and '.join(names)} have the dimensions {dimensions}; transpose one")
    if all(side.attrs.get(_LISTED_ROWS) == _brief(side.index) for side in (first, second)):
        axes = tuple(axis for axis in axes if axis != -2)  # two lists say what goes with what
    for axis in axes:
        what = f"the {'coordinate' if axis == -1 else 'row'} labels of {' and '.join(names)}"
        second = in_order(labels_along(first, axis), second, axis, what, names)
    return second


def in_order(wanted: Any, data: Any, axis: int, what: str, names: tuple[str, str]) -> Any:
    """Unwrapped `data`, with the `wanted` labels along an axis. Either side may have none."""
    given = labels_along(data, axis)
    if wanted is None or given is None or wanted.equals(given):
        return data
    for name, own, other in ((names[0], wanted, given), (names[1], given, wanted)):
        if unmatched := own[~own.isin(other)].tolist():
            raise ValueError(f"{what} differ: only {name} has {unmatched[:3]}; {_BY_POSITION}")
    if not (wanted.is_unique and given.is_unique):
        raise ValueError(f"{what} repeat, in different orders; {_BY_POSITION}")
    return data.take(given.get_indexer(wanted), axis=data.ndim + axis)


def labels_along(data: Any, axis: int) -> Any:
    """The labels of unwrapped data along axis -1 or -2, or None if it has none there."""
    if not is_labelled(data) or data.ndim < -axis:
        return None
    is_made_up = data.attrs.get(_NUMBERED_ROWS if axis == -2 else _NUMBERED_COLUMNS)
    return None if is_made_up and isinstance(data.axes[axis], pd.RangeIndex) else data.axes[axis]


def square(matrix: Any, name: str) -> Any:
    """An unwrapped matrix whose rows and columns have the same labels, with both in one order."""
    rows, columns = labels_along(matrix, -2), labels_along(matrix, -1)
    if rows is None or set(rows) != set(columns):
        return matrix
    return in_order(rows, matrix, -1, f"the labels of {name}", ("its rows", "its columns"))


def _brief(index: Any) -> tuple[Any, ...]:
    """Enough to tell that an index is no longer the one that a list's rows gave it."""
    return len(index), *index[:8]


def _with_numbered_rows(frame: Any) -> Any:
    frame.attrs[_NUMBERED_ROWS] = True
    return frame


def _are_numbers(entries: list[Any]) -> bool:
    """By the first, since NumPy refuses a row that follows a number."""
    return not entries or type(entries[0]) in (float, int)


def _from_sequence(data: Any, name: str) -> Any:
    kinds = set(map(type, data))
    if kinds == {list} and data and type(next(iter(next(iter(data))), None)) is tuple:
        refuse_topic_pairs(next(iter(data)), f"{name}[0]", surely=True)
    if hasattr(data, "_fields") and all(isinstance(entry, Real) for entry in data):
        return pd.Series(data, data._fields)
    if kinds <= _PLAIN or all(issubclass(kind, Real | str) for kind in kinds) or kinds == {tuple}:
        return data
    rows = [unwrapped(row, f"{name}[{place}]") for place, row in enumerate(data)]
    series = [place for place, row in enumerate(rows) if labels_along(row, -1) is not None]
    if not series or any(np.ndim(row) != 1 for row in rows):
        return rows
    labels, first = labels_along(rows[series[0]], -1), f"{name}[{series[0]}]"
    for place in series:
        names = first, f"{name}[{place}]"
        rows[place] = in_order(labels, rows[place], -1, f"the labels of {name}'s rows", names)
    if any(len(row) != len(labels) for row in rows):
        return rows
    own = [getattr(row, "name", None) for row in rows]
    index = own if None not in own and len(set(own)) == len(own) else None
    frame = pd.DataFrame(np.stack(rows), index and pd.Index(index, object), labels)
    frame.attrs[_LISTED_ROWS] = _brief(frame.index)
    return _with_numbered_rows(frame)


def refuse_topic_pairs(pairs: Any, name: str, surely: bool = False) -> None:
    """Unless it is `surely` no matrix, it must have rising ids and shares of at most 1 in all."""
    if not (type(pairs) is list and pairs and all(type(pair) is tuple for pair in pairs)):
        return
    if not all(len(pair) == 2 and isinstance(pair[0], Integral) for pair in pairs):
        return
    ids, shares = zip(*pairs, strict=True)
    if surely or (
        all(isinstance(share, float | np.floating) and share > 0 for share in shares)
        and sum(shares) <= 1.001
        and ids == tuple(sorted(set(ids)))
        and list(pairs) != [(0, 1)]
    ):
        raise ValueError(
            f"{name} is a list of (topic, share) pairs, as gensim gives, and not a row of shares; "
            "gensim.matutils.sparse2full or corpus2csc(corpus).T makes rows of them. If each "
            "pair is a point, pass a NumPy array"
        )


def _from_xarray(array: Any) -> Any:
    """A dimension's labels are its index, or else the one coordinate that lies along it."""
    for dimension in array.dims:
        along = [name for name, values in array.coords.items() if values.dims == (dimension,)]
        if dimension not in array.indexes and len(along) == 1:
            array = array.set_index({dimension: along[0]})
    frame, (rows, columns) = array.to_pandas(), (array.dims[k] in array.indexes for k in (0, -1))
    frame.attrs = {
        _NUMBERED_ROWS: not rows,
        _NUMBERED_COLUMNS: not columns,
        _DIMENSIONS: array.dims,
    }
    return frame


def refuse_other_devices(data: Any, name: str) -> None:
    """NumPy would fail on such an array, or copy it without a word."""
    place = getattr(data, "device", "cpu")
    kind = str(getattr(place, "type", None) or getattr(place, "platform", place))
    if kind in ("cuda", "gpu", "mps", "tpu", "xpu", "meta") or "CUDA" in kind:
        raise ValueError(
            f"{name} is on the device {place}, and must be in the host's memory; "
            "move it with .cpu(), jax.device_get or .get()"
        )


def _from_tensor(tensor: Any, name: str) -> np.ndarray:
    refuse_other_devices(tensor, name)
    tensor = tensor.detach()
    if tensor.is_floating_point() and tensor.element_size() < 4:  # NumPy has no bfloat16
        tensor = tensor.double()
    try:
        return np.asarray(tensor)
    except (TypeError, RuntimeError) as error:  # a sparse one
        raise ValueError(f"{name} is a tensor that NumPy cannot read: {error}") from None
