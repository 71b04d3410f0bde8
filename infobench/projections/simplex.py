"""From any distributions to shorter ones, as by Abdullah, Kumar, McGregor, Vassilvitskii and
Venkatasubramanian: embed, project, and place the result near the centre of a simplex."""

import math
from typing import Any

import numpy as np

from infobench.divergences.catalogue import divergence as resolve
from infobench.kernels.progress import paced_tasks
from infobench.kernels.random import Seed
from infobench.kernels.threads import spans
from infobench.projections.base import Projection
from infobench.projections.bounds import min_dim, remaining_eps
from infobench.projections.matrices import allocate_images, sparse_spans
from infobench.projections.ternary import SIGN, TernaryMatrix
from infobench.rows.domain import SIMPLEX
from infobench.rows.inputs import Rows, is_sparse
from infobench.tiles.features import SMALLEST_TOL, Features, fewest_features

# The shares of eps that the feature map and the placement may use. The projection has the rest.
_FEATURE_SHARE, _PLACEMENT_SHARE = 1 / 8, 1 / 32
_DENSE_FEATURES_PER_TASK = 1 << 22
_SPARSE_FEATURES_PER_TASK = 1 << 17


class SimplexProjection(Projection):
    """Any distributions to distributions of length k, keeping a divergence up to one scale.

    D(zᵢ, zⱼ) ≈ `scale_`·D(xᵢ, xⱼ). The map depends on the data's shape alone, and sends the whole
    simplex inside the smaller one, so rows that `fit` never saw have the same guarantee. The
    images lie very close together, and so are always float64.

    Parameters
    ----------
    n_components : int or "auto"
        k, at least 2. "auto" is the proven dimension for the fitted rows, and is refused above d.
    divergence : {"js", "triangular", "sqhellinger"} or its object
    eps, delta : float in (0, 1)
        With "auto", every ratio stays within 1 ± eps with probability 1 − delta. At any k, the
        feature map and the placement add errors of at most eps/8 and eps/32 to the projection's.
    random_state : int, Generator or None

    Attributes
    ----------
    n_components_ : int
    scale_ : float
    bracket_ : (float, float)
        Bounds on the factor by which the feature map and the placement together change a ratio.
    eta_ : float
        Every coordinate of every image lies in (1 ± eta_)/k.

    Examples
    --------
    >>> import infobench as ib
    >>> X = ib.datasets.sparse(2, 10_000, random_state=0)
    >>> projection = ib.SimplexProjection(500, divergence="js", random_state=0)
    >>> Z = projection.fit_transform(X)
    >>> 0.8 < ib.js(Z[0], Z[1]) / projection.scale_ / ib.pdist(X, "js").item() < 1.2
    True
    """

    _domain = SIMPLEX
    _fewest_components = 2

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        divergence: Any,
        eps: float = 0.1,
        delta: float = 0.1,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.divergence = divergence
        self.eps = eps
        self.delta = delta
        self.random_state = random_state

    def _fixed_errors(self) -> tuple[Features, float, tuple[float, float]]:
        """The features, the placement's η, and the bracket on their joint effect."""
        if self.eps * _FEATURE_SHARE < SMALLEST_TOL:
            raise ValueError(
                f"eps must be at least {SMALLEST_TOL / _FEATURE_SHARE:g}; got {self.eps}"
            )
        features = fewest_features(resolve(self.divergence), self.eps * _FEATURE_SHARE)
        (low, high), eta = features.bracket, self.eps * _PLACEMENT_SHARE
        return features, eta, (low / (1 + eta), high / (1 - eta))

    def _proven_dimension(self, n: int) -> int:
        return 1 + min_dim(n, remaining_eps(self.eps, self._fixed_errors()[2]), self.delta)

    def _draw(self, d: int, k: int, rng: np.random.Generator) -> None:
        self._features, self.eta_, self.bracket_ = self._fixed_errors()
        # Signs have the Gaussian's bound in a sixteenth of the memory.
        self._matrix = TernaryMatrix.draw(SIGN, d * self._features.count, k - 1, rng)
        # A placed coordinate is the product of the features with one vector. By Cauchy–Schwarz,
        # their two lengths bound it over the whole simplex.
        sums, root = self._matrix.row_sums(), math.sqrt(k)
        summed = math.sqrt(np.square(sums).sum())
        longest = max(math.sqrt(len(sums)) + summed / (k + root), summed / root)
        feature_length = math.sqrt(self._features.weights.sum() * (1 + SIMPLEX.slack))
        self._shrink = self.eta_ / k / (self._matrix.scale * longest * feature_length)
        self.scale_ = _local_constant(resolve(self.divergence)) * k * self._shrink**2

    def _apply(self, rows: Rows) -> np.ndarray:
        (n, d), k = rows.shape, self.n_components_
        images = allocate_images(n, k, np.float64)

        def place(span: slice) -> None:
            projected = self._matrix.project(self._features.embed(rows[span], np.float64))
            projected *= self._shrink
            # A reflection that takes ℝᵏ⁻¹ to the plane Σz = 0, and so keeps all distances.
            sums = projected.sum(axis=1)
            projected -= (sums / (k + math.sqrt(k)))[:, None]
            np.add(projected, 1 / k, out=images[span, :-1])
            images[span, -1] = 1 / k - sums / math.sqrt(k)

        count = self._features.count
        if is_sparse(rows):
            blocks = sparse_spans(rows, _SPARSE_FEATURES_PER_TASK // count)
        else:
            blocks = spans(n, max(_DENSE_FEATURES_PER_TASK // max(d * count, k), 128))
        paced_tasks(place, blocks)
        return images


def _local_constant(divergence: Any) -> float:
    """The C for which D(p, q) → C·Σ(p − q)²/p as q → p."""
    step = 2.0**-24
    return divergence([0.5 + step, 0.5 - step], [0.5, 0.5]) / (4 * step**2)
