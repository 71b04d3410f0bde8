"""scikit-learn's estimator checks, for estimators that refuse the rows those checks feed them."""

import numpy as np
from sklearn.utils.estimator_checks import check_estimator

from infobench.rows.domain import REALS
from infobench.rows.inputs import as_rows, is_sparse


def failed_checks(estimator):
    """The exception of each check that fails, by the check's name."""
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    assert len(results) > 30
    return {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


def feed_distributions(monkeypatch, estimator_class, then=lambda rows: rows):
    """Move finite rows to near the simplex's centre, so that every check can run in full."""
    checked_rows = estimator_class._checked_rows

    def moved_rows(self, X, domain, **options):
        rows = checked_rows(self, X, REALS, **options)
        weights = 100 + np.tanh(rows.toarray() if is_sparse(rows) else rows)
        rows = as_rows(then(weights / weights.sum(axis=1, keepdims=True)), "X")
        domain.check(rows, "X")
        return rows

    monkeypatch.setattr(estimator_class, "_checked_rows", moved_rows)
