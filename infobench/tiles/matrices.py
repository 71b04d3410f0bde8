"""`pairwise` and `pdist`."""

from typing import Any

import numpy as np

from infobench.divergences import catalogue
from infobench.divergences.record import Divergence
from infobench.kernels.compile import kernel
from infobench.kernels.memory import allocate
from infobench.rows.containers import (
    aligned,
    unwrapped,
)
from infobench.rows.inputs import Rows, alike, as_rows, is_implicit, is_sparse
from infobench.tiles.blocks import fill_by_blocks, visit_blocks
from infobench.tiles.tile import Tile
from infobench.tiles.walk import over_tiles, tile_source, walk

_ADVICE = "pass out=, for example a numpy.memmap, to write it to disk"


def pairwise(
    X: Any,
    Y: Any = None,
    divergence: str | Divergence | None = None,
    *,
    out: Any = None,
    scheduler: Any = None,
) -> np.ndarray:
    """The matrix of D(X[i]‖Y[j]).

    Parameters
    ----------
    X, Y : matrices, dense or scipy.sparse, logits or smoothed rows
        One point a row. Y defaults to X.
    divergence : str or Divergence
        Required.
    out : array of shape (len(X), len(Y)), optional
        Where to write the result; a `numpy.memmap` works.
    scheduler : str, or Dask's Cluster or Client, optional
        Computes the blocks there.

    Returns
    -------
    float32 if both inputs are, and float64 otherwise. Every entry has a relative error of at
    most 1e-10, or 1e-4 in float32.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.pairwise([[1, 0], [0.5, 0.5]], divergence="kl").round(3)
    array([[0.   , 0.693],
           [  inf, 0.   ]])
    """
    if divergence is None:
        raise TypeError(
            "pairwise needs a divergence, and its second argument is Y: "
            "write pairwise(X, divergence='js') or pairwise(X, Y, 'js')"
        )
    divergence = catalogue.divergence(divergence)
    left, right = checked_sides(divergence, X, Y)
    result = _destination(out, (left.shape[0], right.shape[0]), left, right)
    if scheduler is None:
        fill_matrix(result, divergence, left, right)
    else:
        fill_by_blocks(result, divergence, left, right, scheduler)
    return result


def checked_sides(divergence: Divergence, X: Any, Y: Any) -> tuple[Rows, Rows]:
    """The arguments of `pairwise` as rows that are checked and `alike`."""
    X, Y = unwrapped(X, "X"), None if Y is X else Y
    divergence.domain.check_labels(X, "X")
    left = right = as_rows(X, "X", implicit=True)
    if Y is not None:
        Y = aligned(X, Y, ("X", "Y"), axes=(-1,))
        divergence.domain.check_labels(Y, "Y")
        left, right = alike(left, as_rows(Y, "Y", implicit=True), ("X", "Y"))
    divergence.check(left, "X")
    if right is not left:
        divergence.check(right, "Y")
    return left, right


def fill_matrix(out: np.ndarray, divergence: Divergence, X: Rows, Y: Rows) -> None:
    """Write D(X[i]‖Y[j]) into `out`, for rows that are checked and `alike`."""
    if not out.size:
        return
    out, source = np.asarray(out), tile_source(divergence, X, Y, in_place=True)
    mirrored = divergence.symmetric and X is Y

    def work(tile: Tile) -> None:
        corner = tile.rows.start, tile.columns.start
        if out.flags.c_contiguous:
            source.fill(tile, out, *corner)
        else:
            # Skipped entries may be another tile's to write.
            kept = ~np.tri(*tile.shape, tile.skew - 1, dtype=bool) if tile.is_cut else True
            with np.errstate(over="ignore"):
                np.copyto(out[tile.rows, tile.columns], source.values(tile), "same_kind", kept)
        if mirrored:
            _mirror(out, *corner, tile.rows.stop, tile.columns.stop)

    for _ in over_tiles([source], out.shape, work, 1 if mirrored else None):
        pass
    if mirrored:
        np.fill_diagonal(out, 0)


@kernel
def _mirror(out: np.ndarray, top: int, first: int, bottom: int, last: int) -> None:
    """Copy a tile's entries above the diagonal to their places below it."""
    for block in range(top, bottom, 64):
        for column in range(first, last):
            for row in range(np.uintp(block), np.uintp(min(block + 64, bottom, column))):
                out[np.uintp(column), row] = out[row, np.uintp(column)]


def pdist(
    X: Any, divergence: str | Divergence, *, out: Any = None, scheduler: Any = None
) -> np.ndarray:
    """D(X[i], X[j]) for i < j, in the condensed order of `scipy.spatial.distance.pdist`.

    The divergence must be symmetric. Inputs, options and accuracy are as for `pairwise`.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.pdist([[0, 0], [3, 4], [6, 8]], "euclidean")
    array([ 5., 10.,  5.])
    """
    divergence = catalogue.divergence(divergence)
    if not divergence.symmetric:
        raise ValueError(
            f"pdist needs a symmetric divergence, and {divergence.name} is not; "
            "infobench.pairwise gives both directions"
        )
    divergence.domain.check_labels(X, "X")
    rows = as_rows(X, "X", implicit=True)
    n = rows.shape[0]
    result = _destination(out, (n * (n - 1) // 2,), rows, rows)
    divergence.check(rows, "X")

    def store(tile: Tile, values: np.ndarray) -> None:
        _condense(values, tile.rows.start, tile.columns.start, *tile.shape, n, np.asarray(result))

    if scheduler is not None:
        visit_blocks(divergence, rows, rows, store, scheduler, in_place=False)
    elif result.size:
        for _ in walk([tile_source(divergence, rows, rows)], (n, n), store, lowest=1):
            pass
    return result


@kernel
def _condense(
    values: np.ndarray, top: int, first: int, height: int, width: int, n: int, out: np.ndarray
) -> None:
    """Copy a tile's entries above the diagonal to their places in SciPy's condensed order."""
    for i in range(height):
        row = top + i
        start = row * (2 * n - row - 1) // 2 - row - 1 + first
        for j in range(max(row + 1 - first, 0), width):
            out[np.uintp(start + j)] = values[i, np.uintp(j)]


def _destination(out: Any, shape: tuple[int, ...], X: Rows, Y: Rows) -> np.ndarray:
    if out is None:
        return allocate(shape, X.dtype, _ADVICE)
    if not isinstance(out, np.ndarray) or out.shape != shape:
        found = f"shape {out.shape}" if isinstance(out, np.ndarray) else type(out).__name__
        raise ValueError(f"out must be an array of shape {shape}; got {found}")
    if out.dtype != X.dtype:
        raise ValueError(f"out must be {X.dtype}, as the result is; got {out.dtype}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    stored = (x.buffer if is_implicit(x) else x.data if is_sparse(x) else x for x in (X, Y))
    if any(np.may_share_memory(out, array) for array in stored):
        raise ValueError("out overlaps an input, which it would overwrite")
    return out
