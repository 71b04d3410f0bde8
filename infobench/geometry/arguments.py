"""The divergences and points that the geometry takes, checked."""

from typing import Any, NamedTuple

import numpy as np

from infobench.divergences import catalogue
from infobench.divergences.record import Divergence
from infobench.kernels.memory import allocate
from infobench.rows.containers import (
    aligned,
    is_labelled,
    unwrapped,
)
from infobench.rows.inputs import alike, as_rows, as_rows_or_vector, is_sparse


def as_bregman(divergence: str | Divergence) -> Divergence:
    """The divergence, if it or its reverse has a generator."""
    divergence = catalogue.divergence(divergence)
    if divergence.generator is None:
        known = sorted(name for name, record in catalogue.NAMED.items() if record.generator)
        raise ValueError(
            f"{divergence.name} has no Bregman generator. These do: {', '.join(known)}, beta, "
            "sqmahalanobis, sqmmd, those of infobench.bregman, and their reverses"
        )
    return divergence


class Points(NamedTuple):
    """Dense float64 rows, and the form in which they were given."""

    rows: np.ndarray
    is_vector: bool
    dtype: np.dtype

    def result(self, values: np.ndarray, dtype: Any = None) -> Any:
        """`values`, with an entry for each row, in the form of the input."""
        with np.errstate(over="ignore"):
            values = values.astype(dtype or self.dtype, copy=False)
        return values[0] if self.is_vector else values


def as_points(data: Any, name: str, divergence: Divergence) -> Points:
    """A vector or rows of the domain, for a result that is dense and as large as they are."""
    divergence.domain.check_labels(data, name)
    rows, is_vector = as_rows_or_vector(data, name)
    divergence.check(rows, name)
    return Points(dense_copy(rows), is_vector, rows.dtype)


def dense_copy(rows: Any) -> np.ndarray:
    if not is_sparse(rows):
        return rows.astype(np.float64)
    out = allocate(rows.shape, np.float64, "pass fewer rows at a time")
    return rows.astype(np.float64).toarray(out=out)


def as_point(data: Any, name: str, divergence: Divergence) -> np.ndarray:
    rows = as_points(data, name, divergence).rows
    if len(rows) != 1:
        raise ValueError(f"{name} must be one point, but it has {len(rows)} rows")
    return rows[0]


def as_pair(p: Any, q: Any, divergence: Divergence) -> np.ndarray:
    """The two points as rows."""
    first = as_point(p, "p", divergence)
    second = as_point(aligned(p, q, ("p", "q"), axes=(-1,)), "q", divergence)
    same_width(first, second, ("p", "q"))
    return np.stack([first, second])


def as_sites(data: Any, divergence: Divergence) -> np.ndarray:
    divergence.domain.check_labels(data, "sites")
    rows = as_points(as_rows(data, "sites"), "sites", divergence).rows
    if not len(rows):
        raise ValueError("sites has no rows")
    return rows


def labels_of(data: Any) -> Any:
    """What `aligned` needs to put later arguments in the order of this one's coordinates."""
    if not is_labelled(data := unwrapped(data, "the points")):
        return None
    return (data.head(0) if data.ndim == 2 else data).copy()


def same_width(first: Any, second: Any, names: tuple[str, str]) -> None:
    alike(np.empty((0, first.shape[-1])), np.empty((0, second.shape[-1])), names)


def require_finite(values: np.ndarray, rows: np.ndarray, name: str, what: str, why: str) -> None:
    """Name the first entry of `rows` at which `values`, which are `what`, are not finite."""
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        raise ValueError(
            f"row {row}, column {column} of {name} is {rows[row, column]:.6g}, "
            f"where {what} is not finite; {why}"
        )
