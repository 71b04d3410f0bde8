"""The rows on which the claims about μ are tried: a box filled for the worst case, or data."""

import numpy as np
lazy from scipy.sparse import issparse

import infobench as ib
from infobench.claims.parameters import rescaled_for
from infobench.harness import assume


def centre_for(D: ib.Divergence, d: int, skew: float) -> np.ndarray:
    assume(d > 1 or not D.domain.is_simplex, "one bin has one distribution")
    centre = np.geomspace(1, 1 / skew, d)
    return centre / (centre.sum() if D.domain.is_simplex else 2)


def rows_for(
    rng: np.random.Generator,
    D: ib.Divergence,
    n: int,
    d: int,
    width: float,
    skew: float,
    data: str,
    pseudocount: float,
) -> np.ndarray:
    if data == "box":
        centre, share = centre_for(D, d, skew), (width - 1) / (width + 1)
        return fill_box(rng, D, n, centre, centre * (1 - share), centre * (1 + share))
    X = ib.datasets.load(data, n, d, random_state=rng)
    X = np.asarray(X.toarray() if issparse(X) else X, np.float64)
    return ib.normalize(X, pseudocount) if pseudocount else rescaled_for(D, X)


def fill_box(
    rng: np.random.Generator,
    D: ib.Divergence,
    n: int,
    centre: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> np.ndarray:
    """Random rows, corners, and a line from face to face.

    A ratio of sums is at most the largest ratio of their terms, so the worst case moves as few
    coordinates as it can. The line is there for the scan of all triples to search.
    """
    d, on_line, corners = len(centre), n // 3, n // 6
    shares = rng.random((n, d))
    shares[:corners] = shares[:corners].round()
    offsets = low + shares * (high - low) - centre
    line, axis = offsets[n - on_line :], rng.integers(d)
    line[:] = 0
    steps = np.append(rng.random(on_line), [0, 1])[2:]
    line[:, axis] = low[axis] + steps * (high - low)[axis] - centre[axis]
    if D.domain.is_simplex:
        partner = axis - 1 if axis else 1
        room = (low - centre)[partner], (high - centre)[partner]
        line[:, partner] = np.clip(-line[:, axis], *room)
        # Shrinking the heavier side keeps a row in the box, and makes it sum to 1.
        up, down = np.maximum(offsets, 0), np.maximum(-offsets, 0)
        rise, fall = (side.sum(axis=1, keepdims=True) + 1e-300 for side in (up, down))
        offsets = np.minimum(rise, fall) * (up / rise - down / fall)
    return np.clip(centre + offsets, low, high)
