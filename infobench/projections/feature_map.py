"""Distributions as Euclidean vectors."""

from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from infobench.divergences.catalogue import divergence as resolve
from infobench.kernels.arguments import number_between
from infobench.rows.domain import SIMPLEX
from infobench.rows.estimators import RowsEstimator
from infobench.tiles.features import fewest_features


class FeatureMap(ClassNamePrefixFeaturesOutMixin, TransformerMixin, RowsEstimator):
    """Vectors whose squared Euclidean distance is within 1 ± `tol` of a divergence, for every pair.

    Each coordinate p becomes √(wp) and pairs √(wp)·(cos, sin)(ω ln p), side by side. Nothing is
    random, and nothing is learnt from the data. Zeros stay zeros, and sparse rows stay sparse.
    The guarantee ends at the features' own rounding, so use float64 for very close rows.

    Parameters
    ----------
    divergence : {"js", "triangular", "sqhellinger"} or its object
    tol : float in [1e-6, 1)
        The map has the fewest features that meet it.

    Attributes
    ----------
    features_per_coordinate_ : int
    frequencies_, weights_ : ndarray
        Each ω and its w.
    bracket_ : (float, float)
        Bounds on the squared distance over the divergence.

    Examples
    --------
    >>> import infobench as ib
    >>> a, b = ib.FeatureMap(divergence="js").fit_transform([[1, 0], [0.5, 0.5]])
    >>> len(a), round(float(((a - b) ** 2).sum()), 2), round(ib.js([1, 0], [0.5, 0.5]), 2)
    (6, 0.22, 0.22)
    """

    def __init__(self, divergence: Any, *, tol: float = 0.02) -> None:
        self.divergence = divergence
        self.tol = tol

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the rows of `X`, and choose the frequencies. `y` is ignored."""
        features = fewest_features(resolve(self.divergence), number_between(self.tol, "tol", 0, 1))
        self._checked_rows(X, SIMPLEX, fitting=True)
        self._features = features
        self.frequencies_, self.weights_ = features.frequencies, features.weights
        self.features_per_coordinate_, self.bracket_ = features.count, features.bracket
        self._n_features_out = self.n_features_in_ * features.count
        return self

    def transform(self, X: Any) -> np.ndarray | scipy.sparse.csr_array:
        """The features of each row of `X`."""
        rows = self._checked_rows(X, SIMPLEX, fitting=False)
        features = self._features.embed(rows)
        return scipy.sparse.csr_matrix(features) if scipy.sparse.isspmatrix(X) else features

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "bracket_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
