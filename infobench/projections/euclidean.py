"""Random projections of Euclidean space, and of its unit sphere."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from infobench.kernels.arguments import one_of
from infobench.kernels.random import Seed
from infobench.projections.base import Projection
from infobench.projections.bounds import min_dim, sphere_min_dim
from infobench.projections.gaussian import GaussianMatrix
from infobench.projections.hadamard import HadamardMatrix
from infobench.projections.ternary import ACHLIOPTAS, SIGN, TernaryMatrix
from infobench.rows.inputs import Rows, is_sparse

KINDS: dict[str, Callable[[int, int, np.random.Generator], Any]] = {
    "gaussian": GaussianMatrix.draw,
    "sign": partial(TernaryMatrix.draw, SIGN),
    "achlioptas": partial(TernaryMatrix.draw, ACHLIOPTAS),
    "hadamard": HadamardMatrix.draw,
}
_NORM_SLACK = 1e-4


class RandomProjection(Projection):
    """A random linear map from ℝᵈ to ℝᵏ that nearly keeps Euclidean distances.

    Parameters
    ----------
    n_components : int or "auto"
        k. "auto" is `min_dim(n, eps, delta)` for the n fitted rows, and is refused above d.
    eps, delta : float in (0, 1)
        With "auto", all squared distances stay within 1 ± eps with probability 1 − delta.
    kind : {"gaussian", "sign", "achlioptas", "hadamard"}
        Normal entries; ±1; √3·{+1, 0, −1} with probabilities 1/6, 2/3, 1/6; or a randomised
        Hadamard transform. The last is much the fastest, but the proof does not cover it.
    random_state : int, Generator or None

    Attributes
    ----------
    n_components_ : int
    components_ : ndarray of shape (k, d)
        The matrix, built each time it is asked for.

    Examples
    --------
    >>> import infobench as ib
    >>> X = ib.datasets.dirichlet(100, 2000, random_state=0)
    >>> ib.RandomProjection(eps=0.3, random_state=0).fit_transform(X).shape
    (100, 640)
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        eps: float = 0.1,
        delta: float = 0.1,
        kind: str = "gaussian",
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.eps = eps
        self.delta = delta
        self.kind = kind
        self.random_state = random_state

    @property
    def components_(self) -> np.ndarray:
        return self._matrix.toarray().T

    def _proven_dimension(self, n: int) -> int:
        return min_dim(n, self.eps, self.delta)

    def _draw(self, d: int, k: int, rng: np.random.Generator) -> None:
        self._matrix = KINDS[one_of(self.kind, "kind", KINDS)](d, k, rng)

    def _apply(self, rows: Rows) -> np.ndarray:
        return self._matrix.project(rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class SphereProjection(RandomProjection):
    """Unit vectors to unit vectors: project, then normalise (Agarwal, Phillips and
    Venkatasubramanian).

    Rows must have length 1 within 1e-4. Parameters and attributes are `RandomProjection`'s,
    but "auto" is the larger k that keeps the *output's* squared chords within 1 ± eps.

    Examples
    --------
    >>> import infobench as ib
    >>> roots = ib.datasets.dirichlet(3, 500, random_state=0) ** 0.5
    >>> Z = ib.SphereProjection(40, random_state=0).fit_transform(roots)
    >>> (Z**2).sum(axis=1).round(12)
    array([1., 1., 1.])
    """

    def _rows(self, X: Any, *, fitting: bool) -> Rows:
        rows = super()._rows(X, fitting=fitting)
        lengths = row_lengths(rows)
        for row in np.flatnonzero(abs(lengths - 1) > _NORM_SLACK)[:1]:
            raise ValueError(
                f"row {row} of X has length {lengths[row]:.10g}, but a unit vector has length 1 "
                f"(within {_NORM_SLACK:g}); divide rows by their lengths, or for distributions "
                "take square roots"
            )
        return rows

    def _proven_dimension(self, n: int) -> int:
        return sphere_min_dim(n, self.eps, self.delta)

    def _apply(self, rows: Rows) -> np.ndarray:
        images = super()._apply(rows)
        lengths = row_lengths(images)
        for row in np.flatnonzero(lengths == 0)[:1]:
            raise ValueError(
                f"row {row} of X projects to zero, which has no direction; "
                "raise n_components or use kind='gaussian'"
            )
        images /= lengths[:, None]
        return images


def row_lengths(rows: Rows) -> np.ndarray:
    """Euclidean norms, summed in float64."""
    with np.errstate(over="ignore"):
        if is_sparse(rows):
            return np.sqrt(rows.power(2, np.float64).sum(axis=1))
        return np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
