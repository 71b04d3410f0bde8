"""The projection of Kyng, Phillips and Venkatasubramanian, from a cap of the simplex."""

import math
from typing import Any

import numpy as np

from infobench.kernels.random import Seed
from infobench.kernels.threads import run_tasks, spans
from infobench.projections.base import Projection
from infobench.projections.bounds import sphere_min_dim
from infobench.projections.euclidean import row_lengths
from infobench.projections.gaussian import GaussianMatrix
from infobench.rows.domain import SIMPLEX
from infobench.rows.inputs import Rows, as_rows, is_sparse

_ENTRIES_PER_TASK = 1 << 17


class CapProjection(Projection):
    """Distributions near the uniform one to shorter distributions, keeping Hellinger distances.

    With k random unit vectors rⱼ whose entries sum to 1, yⱼ = ⟨rⱼ, √p⟩ and the image is
    yⱼ²/‖y‖². That works only where y ≥ 0, in the cap P = {p : Σ√pᵢ ≥ √(d−1)}. P is tiny, and rows
    outside it are refused: `SimplexProjection` takes any.

    Parameters
    ----------
    n_components : int or "auto"
        k. "auto" is the proven dimension for the fitted rows, and is refused above d.
    eps, delta : float in (0, 1)
        With "auto", `sqhellinger` stays within 1 ± eps for all pairs with probability 1 − delta.
    random_state : int, Generator or None

    Attributes
    ----------
    n_components_ : int
    components_ : ndarray of shape (k, d)
        The vectors rⱼ, built each time they are asked for.

    Examples
    --------
    >>> import infobench as ib
    >>> X = ib.datasets.cap(3, 500, random_state=0)
    >>> ib.CapProjection(40, random_state=0).fit_transform(X).sum(axis=1).round(12)
    array([1., 1., 1.])
    """

    _domain = SIMPLEX

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        eps: float = 0.1,
        delta: float = 0.1,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.eps = eps
        self.delta = delta
        self.random_state = random_state

    @property
    def components_(self) -> np.ndarray:
        normals = self._normals.toarray()
        return (1 / len(normals) + (normals - normals.mean(axis=0)) * self._stretch).T

    @staticmethod
    def contains(X: Any) -> np.ndarray:
        """Which rows lie in the cap P, and so can be projected. The rim counts.

        Parameters
        ----------
        X : matrix of distributions, dense or scipy.sparse

        Returns
        -------
        ndarray of bool

        Examples
        --------
        >>> import infobench as ib
        >>> ib.CapProjection.contains([[0.3, 0.3, 0.4], [0.5, 0.5, 0], [0.9, 0.1, 0]])
        array([ True,  True, False])
        """
        rows = as_rows(X, "X")
        SIMPLEX.check(rows, "X")
        return inside_cap(rows) if rows.shape[0] else np.zeros(0, bool)

    def _rows(self, X: Any, *, fitting: bool) -> Rows:
        rows = super()._rows(X, fitting=fitting)
        d = rows.shape[1]
        if d < 2:
            raise ValueError("the cap needs at least 2 coordinates, but X has n_features=1")
        for row in np.flatnonzero(~inside_cap(rows))[:1]:
            roots = np.sqrt(_dense(rows[[row]]), dtype=np.float64)
            raise ValueError(
                f"row {row} of X lies outside the cap P: its square roots sum to "
                f"{roots.sum() / np.linalg.norm(roots):.10g}, below √(d−1) = "
                f"{math.sqrt(d - 1):.10g}; infobench.SimplexProjection takes any distributions"
            )
        return rows

    def _proven_dimension(self, n: int) -> int:
        return sphere_min_dim(n, self.eps, self.delta)

    def _draw(self, d: int, k: int, rng: np.random.Generator) -> None:
        # rⱼ = 1/d + stretchⱼ·(gⱼ − mean gⱼ) for a Gaussian gⱼ. Only g is stored.
        normals = GaussianMatrix.draw(d, k, rng).stored
        # In float32 two draws can be equal, which at d = 2 would leave no direction.
        ties = np.flatnonzero(normals[0] == normals[1])
        normals[0, ties] += rng.choice([-1e-3, 1e-3], len(ties))

        def moments(span: slice) -> np.ndarray:
            block = normals[span].astype(np.float64) - normals[0]  # shifted, against cancellation
            return np.stack([block.sum(axis=0), np.einsum("ij,ij->j", block, block)])

        sums, squares = np.sum(
            run_tasks(moments, spans(d, max(_ENTRIES_PER_TASK // k, 256))), axis=0
        )
        self._normals = GaussianMatrix(normals, k, 1.0)
        self._stretch = np.sqrt((1 - 1 / d) / (squares - sums**2 / d))

    def _apply(self, rows: Rows) -> np.ndarray:
        means, offsets = _split_roots(rows)
        images = self._normals.project(offsets)
        images *= self._stretch
        images += means[:, None]
        np.square(images, out=images)
        images /= images.sum(axis=1, keepdims=True)
        return images


def inside_cap(rows: Rows) -> np.ndarray:
    """Which distributions lie in P. The rim counts, to within the rounding of the rows."""
    n, d = rows.shape
    slack = 8 * float(np.finfo(rows.dtype).eps)

    def inside(span: slice) -> np.ndarray:
        # By the sine of the angle to the centre: its cosine is too near 1 to tell.
        means, offsets = _split_roots(rows[span])
        across = row_lengths(offsets)
        return across <= np.sqrt(across**2 + d * means**2) * (1 / math.sqrt(d) + slack)

    if is_sparse(rows) and not (np.diff(rows.indptr) >= d - 1).any():
        return np.zeros(n, bool)  # a row of P has at most one zero
    return np.concatenate(run_tasks(inside, spans(n, _ENTRIES_PER_TASK // d)))


def _split_roots(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The mean of each row's square roots, and their offsets from it."""
    roots = np.sqrt(_dense(rows), dtype=np.float64)
    means = roots.mean(axis=1)
    roots -= means[:, None]
    return means, roots


def _dense(rows: Rows) -> np.ndarray:
    return rows.toarray() if is_sparse(rows) else rows
