"""Divergences added as the manual says, one record each. The generic tests must take them."""

import math

import numpy as np

from infobench.divergences.bregman import generalized_kl
from infobench.divergences.record import Divergence
from infobench.divergences.sums import TermSum, WholeRows
from infobench.kernels.lanes import maximum, where
from infobench.kernels.pointwise import Pointwise
from infobench.rows.domain import SIMPLEX


def _skewed_js_term(p, q):
    kl, mixed = generalized_kl.term.formula, maximum(0.75 * p + 0.25 * q, math.ulp(0.0))
    return where(
        p == q, 0.0, 0.75 * kl(p, mixed, 0.25 * (p - q)) + 0.25 * kl(q, mixed, 0.75 * (q - p))
    )


def _bump_term(p, q):
    """It falls again once the gap is past 0.1."""
    ratio = (p - q) / (1.0 + 100.0 * (p - q) * (p - q))
    return ratio * ratio


def _largest_gap(P, Q):
    return np.abs(P - Q).max(axis=1)


_RECORDS = [
    Divergence("skewed_js", SIMPLEX, (TermSum(Pointwise(_skewed_js_term)),), monotone=True),
    Divergence("bump", SIMPLEX, (TermSum(Pointwise(_bump_term)),), symmetric=True),
    Divergence("largest_gap", SIMPLEX, (WholeRows(_largest_gap),), symmetric=True),
]
RECORDS = {record.name: record for record in _RECORDS}
