"""The input handling that all estimators share. It imports scikit-learn, so import it late."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from infobench.rows.containers import (
    aligned,
    is_labelled,
    labels_along,
    unwrapped,
)
from infobench.rows.domain import Domain
from infobench.rows.inputs import Rows, as_rows, is_smoothed
from infobench.rows.logits import Logits


class RowsEstimator(BaseEstimator):
    """An estimator of dense or sparse rows that lie in a domain."""

    # Otherwise logits and smoothed rows are expanded.
    _takes_implicit_rows = False

    def _checked_rows(self, X: Any, domain: Domain, *, fitting: bool, name: str = "X") -> Rows:
        """`X` as `Rows`. Fitting records its width and labels, which later input must match."""
        if not fitting:
            check_is_fitted(self)
        X = unwrapped(X, name)
        # scikit-learn compares column labels only if both sides' are strings.
        columns = labels_along(X, -1)
        has_names = columns is not None and all(isinstance(label, str) for label in columns)
        if not fitting and not (has_names and hasattr(self, "feature_names_in_")):
            X = aligned(self._labelled_columns, X, ("the fitted rows", name), axes=(-1,))
        domain.check_labels(X, name)
        stay_implicit = self._takes_implicit_rows and (type(X) is Logits or is_smoothed(X))
        rows = as_rows(X, name, implicit=True) if stay_implicit else None
        matrix = validate_data(
            self,
            X if rows is None else np.broadcast_to(0.0, rows.shape),
            reset=fitting,
            accept_sparse="csr",
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,  # the domain's check names the place
        )
        if fitting:
            self._labelled_columns: Any = X.iloc[:0].copy() if is_labelled(X) else None
        rows = as_rows(matrix, name) if rows is None else rows
        domain.check(rows, name)
        return rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
