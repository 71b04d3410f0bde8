"""Matrices and single pairs, beside the fastest peer found for each."""

from functools import partial

import numpy as np
import pytest
from scipy.sparse import csr_array, random_array
from scipy.spatial.distance import jensenshannon
from sklearn.metrics.pairwise import additive_chi2_kernel

import infobench as ib
from tests.samples import CATALOGUE, rows_in


def dirichlet(d, dtype="float64", n=1000):
    return np.random.default_rng(0).dirichlet(np.ones(d), (2, n)).astype(dtype)


def agree(rtol):
    return partial(np.testing.assert_allclose, rtol=rtol)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("d", [16, 256, 4096])
def test_pairwise_js(side_by_side, d, dtype):
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)

    def negative_entropy(x):
        return (x * jax.numpy.log(x)).sum(axis=-1)

    @jax.jit
    def entropy_form(P, Q):
        own = negative_entropy(P)[:, None] + negative_entropy(Q)
        return own / 2 - negative_entropy((P[:, None] + Q) / 2)

    X, Y = dirichlet(d, dtype)
    P, Q = jax.device_put(X), jax.device_put(Y)
    side_by_side(
        lambda: ib.pairwise(X, Y, "js"),
        lambda: entropy_form(P, Q).block_until_ready(),
        "jax.jit",
        2,
        agree(1e-9 if dtype == "float64" else 1e-3),
        rounds=3 if d > 1000 else 5,
    )


def test_pairwise_js_close_rows(side_by_side):
    fastjsd = pytest.importorskip("fastjsd")
    rng = np.random.default_rng(0)
    rows = rng.dirichlet(np.ones(256)) * (1 + 1e-6 * rng.normal(size=(2000, 256)))
    X, Y = np.split(ib.normalize(rows), 2)
    peer = partial(fastjsd.jsd_matrix, X, Y, base=np.e, squared=True, well_conditioned=True)
    side_by_side(lambda: ib.pairwise(X, Y, "js"), peer, "fastjsd", 4, agree(1e-6), rounds=3)


def test_pairwise_js_sparse(side_by_side):
    fastjsd = pytest.importorskip("fastjsd")
    X = ib.normalize(random_array((2000, 10**4), density=0.01, rng=0))
    peer = partial(fastjsd.jsd_matrix, X.toarray(), base=np.e, squared=True)
    ours = partial(ib.pairwise, X, divergence="js")
    side_by_side(ours, peer, "fastjsd", 10, agree(1e-9), rounds=3)


def test_pairwise_triangular(side_by_side):
    X, Y = dirichlet(256)
    ours = partial(ib.pairwise, X, Y, "triangular")
    side_by_side(ours, lambda: -additive_chi2_kernel(X, Y), "scikit-learn", 6, agree(1e-10))


def kl_as_a_product(X, Y):
    return (X * np.log(X)).sum(axis=1)[:, None] - X @ np.log(Y).T


def sqhellinger_as_a_product(X, Y):
    return 2 - 2 * np.sqrt(X) @ np.sqrt(Y).T


@pytest.mark.parametrize(("d", "floor"), [(16, 1.5), (256, 0.9)])
@pytest.mark.parametrize("name", ["kl", "sqhellinger"])
def test_pairwise_product(side_by_side, name, d, floor):
    X, Y = dirichlet(d)
    peer = partial({"kl": kl_as_a_product, "sqhellinger": sqhellinger_as_a_product}[name], X, Y)
    side_by_side(lambda: ib.pairwise(X, Y, name), peer, "NumPy", floor, agree(1e-9), rounds=9)


def test_pair_js(side_by_side):
    (p,), (q,) = dirichlet(64, n=1)
    ours = partial(ib.jensenshannon, p, q)
    side_by_side(ours, partial(jensenshannon, p, q), "SciPy", 8, agree(1e-12))


@pytest.mark.parametrize("operation", ["pairwise", "sparse", "paired"])
@pytest.mark.parametrize("name", CATALOGUE)
def test_catalogue(benchmark, name, operation):
    """Most divergences have no peer, but none may fall off the tuned path unnoticed."""
    D, sparse = ib.divergence(name), operation == "sparse"
    if sparse and D.domain.low > 0:
        pytest.skip("zeros are outside the domain")
    rows = rows_in(
        D.domain, np.random.default_rng(0), 2000, 256, "mostly_zero" if sparse else "plain"
    )
    X, Y = map(csr_array if sparse else np.asarray, np.split(rows, 2))
    call = partial(D, X, Y) if operation == "paired" else partial(ib.pairwise, X, Y, D)
    assert (benchmark.pedantic(call, rounds=5, warmup_rounds=1) > 0).all()
