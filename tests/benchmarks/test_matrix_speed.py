"""Matrices and single pairs, beside the fastest peer found for each."""

from functools import partial

import numpy as np
import pytest
from scipy.sparse import issparse, random_array
from scipy.spatial.distance import jensenshannon
from sklearn.metrics.pairwise import additive_chi2_kernel

import infobench as ib
from tests.oracle import exact


def dirichlet(d, dtype="float64", n=1000):
    return np.random.default_rng(0).dirichlet(np.ones(d), (2, n)).astype(dtype)


def nudged(rows):
    """Nearly the same rows: as close as two runs of one model might be."""
    noise = np.random.default_rng(1).normal(size=rows.shape)
    scale = 1e-6 if rows.dtype == np.float64 else 1e-3
    return ib.normalize(rows * (1 + scale * noise)).astype(rows.dtype)


def worst_errors(name, functions, X, Y):
    """Each function's, on three pairs of the timed rows and three nearly equal ones."""
    X, Y = (rows[:200].toarray() if issparse(rows) else rows[:200] for rows in (X, Y))
    Y = np.vstack([nudged(X[:3]), Y[::-1][3:]])
    truth = np.array([exact(name, X[k], Y[k]) for k in range(6)])
    return [np.abs(np.diag(function(X, Y))[:6] / truth - 1).max() for function in functions]


@pytest.fixture
def matrices(side_by_side):
    def compare(
        name, X, Y, peer, peer_name, floor, rtol, rounds=5, as_peer_takes=lambda rows: rows
    ):
        ours, theirs = partial(ib.pairwise, divergence=name), [as_peer_takes(M) for M in (X, Y)]
        theirs[1] = theirs[0] if X is Y else theirs[1]
        check = partial(np.testing.assert_allclose, rtol=rtol)
        errors = worst_errors(name, (ours, peer), X, Y)
        calls = partial(ours, X, Y), partial(peer, *theirs)
        side_by_side(*calls, peer_name, floor, check, rounds, errors)

    return compare


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("d", [16, 256, 4096])
def test_pairwise_js(matrices, d, dtype):
    import jax

    jax.config.update("jax_enable_x64", True)

    def negative_entropy(x):
        return (x * jax.numpy.log(x)).sum(axis=-1)

    @jax.jit
    def entropy_form(P, Q):
        own = negative_entropy(P)[:, None] + negative_entropy(Q)
        return own / 2 - negative_entropy((P[:, None] + Q) / 2)

    def peer(P, Q):
        return entropy_form(P, Q).block_until_ready()

    rtol, rounds = 1e-9 if dtype == "float64" else 1e-3, 3 if d > 1000 else 5
    matrices("js", *dirichlet(d, dtype), peer, "jax.jit", 2, rtol, rounds, jax.device_put)


def by_fastjsd(X, Y, **options):
    import fastjsd

    return fastjsd.jsd_matrix(X, None if X is Y else Y, base=np.e, squared=True, **options)


def test_pairwise_js_close_rows(matrices):
    X, Y = np.split(nudged(np.tile(dirichlet(256, n=1)[0], (2000, 1))), 2)
    matrices("js", X, Y, partial(by_fastjsd, well_conditioned=True), "fastjsd", 4, 1e-6, 3)


def test_pairwise_js_sparse(matrices):
    X = ib.normalize(random_array((2000, 10**4), density=0.01, rng=0))
    matrices("js", X, X, by_fastjsd, "fastjsd", 10, 1e-9, 3, lambda rows: rows.toarray())


def test_pairwise_triangular(matrices):
    def peer(X, Y):
        return -additive_chi2_kernel(X, Y)

    matrices("triangular", *dirichlet(256), peer, "scikit-learn", 6, 1e-10)


PRODUCTS = {
    "kl": lambda X, Y: (X * np.log(X)).sum(axis=1)[:, None] - X @ np.log(Y).T,
    "sqhellinger": lambda X, Y: 2 - 2 * np.sqrt(X) @ np.sqrt(Y).T,
}


@pytest.mark.parametrize(("d", "floor"), [(16, 1.5), (256, 0.9)], ids=["16", "256"])
@pytest.mark.parametrize("name", PRODUCTS)
def test_pairwise_product(matrices, name, d, floor):
    matrices(name, *dirichlet(d), PRODUCTS[name], "NumPy", floor, 1e-9, 9)


def test_single_jensenshannon(side_by_side):
    (p,), (q,) = dirichlet(64, n=1)
    functions = ib.jensenshannon, jensenshannon
    errors = [
        max(abs(function(p, r) / exact("jensenshannon", p, r) - 1) for r in (q, nudged(p)))
        for function in functions
    ]
    check = partial(np.testing.assert_allclose, rtol=1e-12)
    side_by_side(*(partial(f, p, q) for f in functions), "SciPy", 8, check, errors=errors)
