"""Two remedies for counts: smoothing for their zeros, and rarefying for their unequal depths."""

from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from infobench.kernels.arguments import whole_number
from infobench.kernels.memory import allocate
from infobench.kernels.random import Seed, generator
from infobench.rows.containers import aligned, in_order, is_labelled, labels_along, unwrapped
from infobench.rows.domain import SIMPLEX, Domain
from infobench.rows.inputs import (
    as_array,
    as_rows_or_vector,
    is_smoothed,
    is_sparse,
    over_background,
    row_sums,
)
from infobench.rows.smoothed import Smoothed

COUNTS = Domain(
    "counts: whole numbers, at least 0", 0.0, 2.0**53, admits=lambda x: np.floor(x) == x
)
_MOST_FOR_NUMPY = 10**9  # the total from which its hypergeometric sampler refuses


def smooth(X: Any, weight: Any, background: Any = None) -> Any:
    """(1 − weight)·row + weight·background, which has no zeros, so that KL is finite.

    A pseudocount moves a shallow sample further than a deep one. This moves all alike.

    Parameters
    ----------
    X : vector or matrix
        Rows that sum to 1.
    weight : float in [0, 1], or one for each row
    background : vector, optional
        A distribution; by default the uniform one.

    Returns
    -------
    float64 rows of the same shape. Labelled input keeps its labels, as a pandas object. A sparse
    matrix gives rows that stay sparse in memory and go wherever rows do; `numpy.asarray` expands
    them.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.smooth([1, 0], 0.1)
    array([0.95, 0.05])
    """
    SIMPLEX.check_labels(X, "X")
    X = unwrapped(X, "X")
    stays = is_smoothed(X) and X.background is background is None
    rows, was_vector = (X, False) if stays else as_rows_or_vector(X, "X")
    SIMPLEX.check(rows, "X")
    weights, base = _weights(weight, X, rows.shape[0]), _background(background, X, rows.shape[1])
    if stays or is_sparse(rows):
        kept = _mixed(rows if stays else over_background(rows, None), weights[:, 0], base)
        return kept[0] if was_vector else kept
    mixed = allocate(rows.shape, np.float64, "pass sparse rows, which stay sparse")
    mixed[:] = rows
    mixed *= 1 - weights
    mixed += weights * base
    return labelled_like(X, mixed[0] if was_vector else mixed)


def rarefy(counts: Any, depth: int, random_state: Seed = None) -> Any:
    """Draw `depth` counts from each row without replacement, so that all are equally noisy.

    Parameters
    ----------
    counts : vector or matrix
        Whole numbers. A row that sums to less than `depth` is refused.
    depth : int
    random_state : int, Generator or None

    Returns
    -------
    int64 rows of the same shape, each summing to `depth`. Labelled input keeps its labels, as a
    pandas object, and sparse input stays sparse.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.rarefy([[700, 0, 300], [2, 5, 3]], 10, random_state=0).sum(axis=1)
    array([10, 10])
    """
    depth, counts = whole_number(depth, "depth"), unwrapped(counts, "counts")
    rows, was_vector = as_rows_or_vector(counts, "counts")
    COUNTS.check(rows, "counts")
    packed = csr_array(rows)
    depths = row_sums(packed.data, packed.indptr)
    if depths.max(initial=0) > COUNTS.high:
        raise ValueError(f"row {depths.argmax()} of counts sums to more than 2⁵³")
    if len(shallow := np.flatnonzero(depths < depth)):
        labels, row = labels_along(counts, -2), shallow[0]
        raise ValueError(
            f"row {row}{'' if labels is None else f' ({labels[row]!r})'} of counts sums to "
            f"{depths[row]:,.0f}, less than the depth {depth:,}; leave out the shallow rows "
            f"({len(shallow):,} of {len(depths):,}), or rarefy to {depths.min():,.0f}"
        )
    drawn = subsampled(packed, np.full(len(depths), depth), generator(random_state, "rarefy"))
    drawn = drawn if is_sparse(rows) else drawn.toarray()
    return labelled_like(counts, drawn.reshape(-1) if was_vector else drawn)


def subsampled(counts: Any, depths: np.ndarray, rng: np.random.Generator) -> Any:
    """A CSR array of so many of each row's counts, from one that is known to have them."""
    drawn = counts.astype(np.int64, copy=True)
    for start, stop, depth in zip(drawn.indptr, drawn.indptr[1:], depths.tolist(), strict=False):
        row = drawn.data[start:stop]
        if row.sum() < _MOST_FOR_NUMPY:
            row[:] = rng.multivariate_hypergeometric(row, depth)
        else:
            chosen = rng.choice(row.sum(), depth, replace=False, shuffle=False)
            row[:] = np.bincount(row.cumsum().searchsorted(chosen, "right"), minlength=len(row))
    drawn.eliminate_zeros()
    return drawn


def labelled_like(X: Any, values: Any) -> Any:
    """`values` under the labels of the unwrapped `X`, if it has any."""
    if not is_labelled(X):
        return values
    labels = {"name": X.name} if X.ndim == 1 else {"columns": X.columns}
    labelled = type(X)(values, X.index, **labels)
    labelled.attrs = X.attrs
    return labelled


def _mixed(rows: Smoothed, weights: np.ndarray, base: Any) -> Smoothed:
    """Entry for entry what dense rows give. An uneven `base` needs rows whose levels are 0."""
    stored, base = rows.stored.astype(np.float64, copy=True), np.array(base, np.float64).ravel()
    is_flat = bool((base == base[0]).all())
    each = weights if len(weights) == 1 else np.repeat(weights, np.diff(stored.indptr))
    stored.data *= 1 - each
    stored.data += each * (base[0] if is_flat else base[stored.indices])
    if is_flat:
        return Smoothed.of(stored, rows.levels * (1 - weights) + weights * base[0])
    return Smoothed.of(stored, weights, base)


def _weights(weight: Any, X: Any, count: int) -> np.ndarray:
    """A column of one weight, or of one for each row."""
    what, names = "the row labels of X and the labels of weight", ("X", "weight")
    weight = in_order(labels_along(X, -2), unwrapped(weight, "weight"), -1, what, names)
    weights = as_array(weight, "weight")
    if weights.dtype.kind not in "iuf" or weights.shape not in ((), (count,)):
        given = repr(weight) if weights.ndim == 0 else f"{weights.dtype} of shape {weights.shape}"
        raise ValueError(f"weight must be a number, or one for each of {count:,} rows; got {given}")
    column = weights.astype(np.float64).reshape(-1, 1)
    for outside in column[~((column >= 0) & (column <= 1))][:1]:
        raise ValueError(f"weight must be between 0 and 1; got {outside:g}")
    return column


def _background(background: Any, X: Any, width: int) -> Any:
    if background is None:
        return 1 / width
    base, _ = as_rows_or_vector(aligned(X, background, ("X", "background"), (-1,)), "background")
    if base.shape != (1, width):
        raise ValueError(
            f"background must be one distribution of {width:,} entries, as X's rows are; "
            f"its shape is {np.shape(background)}"
        )
    SIMPLEX.check(base, "background")
    return base.toarray() if is_sparse(base) else base
