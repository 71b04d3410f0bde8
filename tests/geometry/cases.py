"""One divergence of each kind that the geometry serves, and points for it."""

import math

import numpy as np

import infobench as ib

# With neither a Hessian nor an inverse nor a stated domain, so all three are found numerically.
OWN = ib.bregman(lambda x: -2 * math.sqrt(x), lambda x: -1 / math.sqrt(x), name="own")
FORM = np.array([[3.0, 1.0, 0.2], [1.0, 1.0, 0.0], [0.2, 0.0, 0.5]])

BUILT_IN = ["kl", "generalized_kl", "itakura_saito", "logistic", "exponential", "beta:3"]
FORWARD = [*BUILT_IN, "own", "sqeuclidean", "sqmahalanobis"]
EVERY = [*FORWARD, *(f"reverse:{name}" for name in (*BUILT_IN, "own"))]


def case(name, n, d=3, seed=0):
    """The divergence, and n points inside its domain."""
    base = name.removeprefix("reverse:")
    D = (
        ib.sqmahalanobis(FORM[:d, :d])
        if base == "sqmahalanobis"
        else OWN
        if base == "own"
        else base
    )
    D = ib.divergence(D)
    X = np.random.default_rng(seed).uniform(0.05, 0.95, (n, d))
    return D if base == name else D.reversed, ib.normalize(X) if D.domain.is_simplex else X
