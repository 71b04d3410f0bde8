"""Data by name or from a file: what the `data` parameter of a sweep means."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from infobench.datasets import real, synthetic
from infobench.kernels.arguments import whole_number
from infobench.kernels.random import Seed, generator
lazy from infobench.tables.reading import load_table
lazy from infobench.tables.table import Options

_ANY_SHAPE: dict[str, Callable[..., Any]] = {
    "dirichlet": synthetic.dirichlet,
    "spiky": partial(synthetic.dirichlet, concentration=0.1),
    "mixture": synthetic.mixture,
    "sparse": synthetic.sparse,
    "cap": synthetic.cap,
    "close-pairs": synthetic.close_pairs,
    "colors": real.color_histograms,
    "patches": real.photo_patches,
}
NAMES = (*_ANY_SHAPE, "digits")


def load(
    data: str | os.PathLike[str],
    n: int | None = None,
    d: int | None = None,
    random_state: Seed = None,
) -> Any:
    """Rows of a named data set, or of a file of numbers.

    Parameters
    ----------
    data : str or path
        One of `NAMES`, or a file that `read_table` reads. A file's rows are not normalised.
    n : int, optional
        How many rows. The digits and files give a random subset, or all of them by default.
        The others default to 1000.
    d : int, optional
        The length of a row, 512 by default. The digits and files keep their own, whatever
        this says, so that one grid can list them beside generated sets: read the result's shape.

    Returns
    -------
    ndarray, or a CSR array for "sparse" and the sparse formats

    Examples
    --------
    >>> import infobench as ib
    >>> ib.datasets.load("colors", n=10, d=64, random_state=0).shape
    (10, 64)
    """
    if isinstance(data, str) and data in _ANY_SHAPE:
        shape = (1000 if n is None else n, 512 if d is None else d)
        return _ANY_SHAPE[data](*shape, random_state=random_state)
    rows = real.digits() if data == "digits" else _read(data)
    if n is None:
        return rows
    if whole_number(n, "n") > rows.shape[0]:
        raise ValueError(f"{data} has {rows.shape[0]} rows, fewer than n={n}")
    chosen = generator(random_state, "subset").choice(rows.shape[0], n, replace=False)
    return rows[np.sort(chosen)]


def _read(data: Any) -> Any:
    if not isinstance(data, str | os.PathLike) or not Path(data).is_file():
        raise ValueError(f"data={str(data)!r} is neither a file nor one of {', '.join(NAMES)}")
    return load_table(Path(data), Options()).values
