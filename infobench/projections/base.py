"""What the random projections share: choosing k, and scikit-learn's transformer protocol."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from infobench.kernels.arguments import number_between, whole_number
from infobench.kernels.random import Seed, generator
from infobench.rows.domain import REALS, Domain
from infobench.rows.estimators import RowsEstimator
from infobench.rows.inputs import Rows


class Projection(ClassNamePrefixFeaturesOutMixin, TransformerMixin, RowsEstimator):
    """A map that is drawn at random, knowing only the shape of the data."""

    n_components: int | str
    eps: float
    delta: float
    random_state: Seed

    _domain: ClassVar[Domain] = REALS
    _fewest_components: ClassVar[int] = 1

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the rows of `X`, choose k and draw the map. `y` is ignored."""
        self._fit(X)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The image of each row of `X`, whether or not `fit` saw it."""
        return self._apply(self._rows(X, fitting=False))

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """`fit` and `transform`, checking `X` once."""
        return self._apply(self._fit(X))

    def _fit(self, X: Any) -> Rows:
        self.__dict__.pop("n_components_", None)  # a refit that fails must not leave the old map
        number_between(self.eps, "eps", 0, 1)
        number_between(self.delta, "delta", 0, 1)
        rows = self._rows(X, fitting=True)
        n, d = rows.shape
        if isinstance(self.n_components, str) and self.n_components == "auto":
            k = self._proven_dimension(max(n, 2))
            if k > d:
                raise ValueError(
                    f"n_components='auto' needs k={k} to prove eps={self.eps} for {n} rows, which "
                    f"exceeds their d={d} coordinates. The proof is cautious: choose n_components "
                    "yourself and measure the result with infobench.distortion, or raise eps"
                )
        else:
            k = whole_number(
                self.n_components, "n_components, if not 'auto',", self._fewest_components
            )
        self._draw(d, k, generator(self.random_state, "projection"))
        self.n_components_ = k
        return rows

    def _rows(self, X: Any, *, fitting: bool) -> Rows:
        return self._checked_rows(X, self._domain, fitting=fitting)

    def _proven_dimension(self, n: int) -> int:
        raise NotImplementedError

    def _draw(self, d: int, k: int, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def _apply(self, rows: Rows) -> np.ndarray:
        raise NotImplementedError

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_components_")
