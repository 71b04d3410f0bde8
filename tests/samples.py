"""The catalogue as test parameters, and rows that are hard for it."""

import numpy as np
from scipy.sparse import csr_array

from infobench.divergences.catalogue import NAMED

NEWCOMERS = ["skewed_js", "bump", "largest_gap"]  # see newcomers.py
FAMILY_MEMBERS = ["alpha:0.5", "alpha:-3", "beta:0.5", "beta:3", "renyi:0.3", "renyi:2"]
EDGE_MEMBERS = [
    *(f"alpha:{a}" for a in (-1, 1, 0, -0.999999999999, 1.000001, 2, 41)),
    *(f"beta:{b}" for b in (0, 1, 2, -1.5, -12, 1e-9, 1.000000001, 12)),
    *(f"renyi:{r}" for r in (1, 0.5, 1e-6, 0.999999, 1.000001, 60, 1e5)),
]
REVERSED = ["reverse:kl", "reverse:chi_square", "reverse:renyi:0.3", "reverse:renyi:2"]
CATALOGUE = [*NAMED, *NEWCOMERS, *FAMILY_MEMBERS, *REVERSED]


def rows_in(domain, rng, n, d, kind="plain", dtype=np.float64):
    """Rows of the domain: plain, close, clusters, repeated, heavy, one_hot, extreme, with zeros."""
    smallest = float(np.finfo(dtype).smallest_subnormal)
    rows = rng.gamma(0.7, size=(n, d)) + 1e-6
    if kind in ("close", "clusters"):
        centres = rows[rng.integers(3 if kind == "clusters" else 1, size=n) % n]
        noise = 10 ** rng.uniform(np.log10(np.finfo(dtype).eps), -1, size=(n, 1))
        rows = centres * (1 + noise * rng.uniform(-1, 1, (n, d)))
    if kind == "heavy":
        rows = rng.gamma(0.1, size=(n, d)) + 1e-30
    if kind == "one_hot":
        rows *= 1e-6
        rows[np.arange(n), rng.integers(min(d, 3), size=n)] = 1
    if kind == "extreme":
        rows = smallest ** rng.uniform(0, 1, (n, d)) ** rng.choice([0.02, 1, 8], (n, d))
        rows[np.arange(n), rng.integers(min(d, 2), size=n)] = 1
    share = {"zeros": 0.2, "half_zero": 0.5, "mostly_zero": 0.9, "extreme": 0.05}.get(kind)
    if share:
        dropped = rng.random((n, d)) < share
        dropped[np.arange(n), rows.argmax(axis=1)] = False
        rows[dropped] = 0
    if kind == "repeated":
        rows = rows[rng.integers(max(n // 3, 1), size=n)]
    if domain.is_simplex:
        rows /= rows.sum(axis=1, keepdims=True)
    elif domain.high == 1:
        rows = np.minimum(rows / 2, 1) if kind == "zeros" else rows / (1 + rows)
    elif kind == "extreme":
        rows *= float(np.finfo(dtype).max) ** rng.choice([0, 0, 0.01, 0.5, 0.999], (n, 1))
    if domain.low < 0:
        rows *= np.where(np.arange(d) % 2, -1, 1)
    return np.maximum(rows, smallest if domain.low > 0 else -np.inf).astype(dtype)


def skewed_counts(rng, n, d, depth):
    """A sparse count table whose columns follow Zipf's law, in one of 8 slightly different ways."""
    reach = np.cumsum(rng.gamma(2, size=(8, d)) / np.arange(1, d + 1), axis=1)
    draws, kinds = rng.random((n, depth)), rng.integers(8, size=n)
    columns = np.empty((n, depth), np.int32)
    for kind, own in enumerate(reach):
        columns[kinds == kind] = own.searchsorted(draws[kinds == kind] * own[-1])
    columns = rng.permutation(d).astype(np.int32)[columns]
    bounds = np.arange(n + 1, dtype=np.int32) * depth
    counts = csr_array((np.ones(n * depth), columns.ravel(), bounds), (n, d))
    counts.sum_duplicates()
    return counts
