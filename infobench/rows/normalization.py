"""Counts into distributions, on request only."""

import math
from numbers import Real
from typing import Any

import numpy as np

from infobench.kernels.memory import allocate
from infobench.rows.containers import refuse_topic_pairs, unwrapped
from infobench.rows.counts import labelled_like
from infobench.rows.domain import NON_NEGATIVE
from infobench.rows.inputs import as_rows_or_vector, is_sparse, row_sums
from infobench.rows.smoothed import Smoothed


def normalize(X: Any, pseudocount: float = 0.0) -> Any:
    """Add `pseudocount` to every entry, then scale each row to sum to 1.

    Parameters
    ----------
    X : vector or matrix
        Non-negative counts or weights, one point a row.
    pseudocount : float
        It moves shallow samples further than deep ones. Prefer `smooth` against infinite values,
        and `rarefy` against unequal depths.

    Returns
    -------
    float64 rows of the same shape. Labelled input keeps its labels, as a pandas object.
    Sparse input stays sparse, unless a pseudocount fills it.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.normalize([2, 0], pseudocount=1)
    array([0.75, 0.25])
    """
    if not (isinstance(pseudocount, Real) and 0 <= pseudocount < math.inf):
        raise ValueError(f"pseudocount must be finite and at least 0; got {pseudocount!r}")
    X = unwrapped(X, "X")
    refuse_topic_pairs(X, "X")
    rows, was_vector = as_rows_or_vector(X, "X")
    NON_NEGATIVE.check(rows, "X")
    if is_sparse(rows) and pseudocount == 0:
        shares = rows.astype(np.float64)
        _rescale(shares.data, shares.indptr)
        return shares.reshape(-1) if was_vector else shares

    shares = allocate(rows.shape, np.float64, "a pseudocount makes every entry non-zero")
    if is_sparse(rows):
        rows.astype(np.float64).toarray(out=shares)
    else:
        shares[:] = rows
    if pseudocount:
        shrink = 0.5 if pseudocount > 1 else 1.0  # exact, and the sum cannot overflow
        shares *= shrink
        shares += shrink * pseudocount
    _rescale(shares.reshape(-1), np.arange(len(shares) + 1) * shares.shape[1])
    return labelled_like(X, shares[0] if was_vector else shares)


def raised(rows: Any, pseudocount: float) -> Smoothed:
    """Non-negative sparse rows with `pseudocount` added to every entry."""
    stored = rows.astype(np.float64, copy=True)
    stored.data += pseudocount
    return Smoothed.of(stored, np.array(pseudocount))


def scaled(rows: Smoothed, factors: np.ndarray) -> Smoothed:
    """Each row times its factor."""
    stored = rows.stored.copy()
    stored.data *= np.repeat(factors, np.diff(stored.indptr))
    return Smoothed.of(stored, rows.levels * factors, rows.background)


def _rescale(entries: np.ndarray, bounds: np.ndarray) -> None:
    """Divide each stretch entries[bounds[i]:bounds[i + 1]] by its sum, in place."""
    sums = row_sums(entries, bounds)
    for row in np.flatnonzero(sums == 0)[:1]:
        raise ValueError(f"row {row} of X is all zero: it is no distribution, so drop it")
    for row in np.flatnonzero(np.isinf(sums)):
        stretch = entries[bounds[row] : bounds[row + 1]]
        stretch /= stretch.max()
        sums[row] = stretch.sum()
    entries /= np.repeat(sums, np.diff(bounds))
