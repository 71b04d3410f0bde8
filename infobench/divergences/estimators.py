"""The input handling that all estimators share. It imports scikit-learn, so import it late."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from infobench.divergences.domain import Domain
from infobench.divergences.inputs import Rows, aligned, as_rows, is_labelled


class RowsEstimator(BaseEstimator):
    """An estimator of dense or sparse rows that lie in a domain."""

    def _checked_rows(self, X: Any, domain: Domain, *, fitting: bool, name: str = "X") -> Rows:
        """`X` as `Rows`. Fitting records its width and labels, which later input must match."""
        if not fitting:
            check_is_fitted(self)
        # scikit-learn would drop a mask, and it compares column labels only if they are strings.
        if np.ma.isMaskedArray(X):
            X = as_rows(X, name)
        if not fitting and not hasattr(self, "feature_names_in_"):
            X = aligned(self._labelled_columns, X, ("the fitted rows", name), axes=(-1,))
        domain.check_labels(X, name)
        matrix = validate_data(
            self,
            X,
            reset=fitting,
            accept_sparse="csr",
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,  # the domain's check names the place
        )
        if fitting:
            self._labelled_columns: Any = X.iloc[:0].copy() if is_labelled(X) else None
        rows = as_rows(matrix, name)
        domain.check(rows, name)
        return rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
