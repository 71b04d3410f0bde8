"""Where the bins of a histogram lie."""

from typing import Any

import numpy as np

from infobench.rows.containers import labels_along, unwrapped
from infobench.rows.domain import REALS
from infobench.rows.inputs import as_dense, as_rows_or_vector


def bin_positions(positions: Any) -> tuple[np.ndarray, tuple[Any, ...] | None, Any]:
    """One float64 row for each bin; the bins' labels, if any; and a copy that gives both again."""
    positions = unwrapped(positions, "positions")
    rows, was_vector = as_rows_or_vector(positions, "positions")
    if not rows.shape[0]:
        raise ValueError(f"positions has no bins: its shape is {rows.shape}")
    REALS.check(rows, "positions")
    points = np.array(as_dense(rows).T if was_vector else as_dense(rows), np.float64)
    labels = labels_along(positions, -1 if was_vector else -2)
    return (points, None, points) if labels is None else (points, tuple(labels), positions.copy())
