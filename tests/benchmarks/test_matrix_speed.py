"""Matrices and single pairs, beside the fastest peer found for each."""

from functools import cache, partial

import mpmath
import numpy as np
import pytest
from scipy.sparse import issparse, random_array
from scipy.spatial.distance import jensenshannon
from sklearn.metrics.pairwise import additive_chi2_kernel

import infobench as ib
from tests.benchmarks import experts
from tests.oracle import exact


def dirichlet(d, dtype="float64", n=1000):
    return np.random.default_rng(0).dirichlet(np.ones(d), (2, n)).astype(dtype)


def nudged(rows):
    """Nearly the same rows: as close as two runs of one model might be."""
    noise = np.random.default_rng(1).normal(size=rows.shape)
    scale = 1e-6 if rows.dtype == np.float64 else 1e-3
    return ib.normalize(rows * (1 + scale * noise)).astype(rows.dtype)


def exact_value(name, p, q):
    if name not in experts.GENERATORS:
        return exact(name, p, q)
    f = experts.GENERATORS[name](mpmath)
    with mpmath.workdps(50):
        pairs = [(mpmath.mpf(float(a)), mpmath.mpf(float(b))) for a, b in zip(p, q, strict=True)]
        # `f_divergence` takes off the tangent at 1, which is all but 0 over distributions.
        return float(
            sum(b * f(a / b) for a, b in pairs) - mpmath.diff(f, 1) * sum(a - b for a, b in pairs)
        )


def worst_errors(name, functions, X, Y):
    """Each function's, on three pairs of the timed rows and three nearly equal ones."""
    X, Y = (rows[:200].toarray() if issparse(rows) else rows[:200] for rows in (X, Y))
    Y = np.vstack([nudged(X[:3]), Y[::-1][3:]])
    truth = np.array([exact_value(name, X[k], Y[k]) for k in range(6)])
    return [np.abs(np.diag(function(X, Y))[:6] / truth - 1).max() for function in functions]


@pytest.fixture
def matrices(side_by_side):
    def compare(
        name, X, Y, peer, peer_name, floor, rtol, rounds=5, as_peer_takes=lambda rows: rows
    ):
        D = experts.users_f(name) if name in experts.GENERATORS else name
        ours, theirs = partial(ib.pairwise, divergence=D), [as_peer_takes(M) for M in (X, Y)]
        theirs[1] = theirs[0] if X is Y else theirs[1]
        check = partial(np.testing.assert_allclose, rtol=rtol)
        errors = worst_errors(name, (ours, peer), X, Y)
        calls = partial(ours, X, Y), partial(peer, *theirs)
        side_by_side(*calls, peer_name, floor, check, rounds, errors)

    return compare


def by_jax(name, X, Y):
    jax, (term, alone) = experts.load_jax(), experts.jax_term(name)
    sums = experts.jax_sums(term, *jax.device_put((X, Y)))
    if alone is None:
        return sums
    add_own = jax.jit(lambda out, P, Q: out + alone(P)[:, None] + alone(Q), donate_argnums=0)
    return lambda P, Q: add_own(sums(P, Q), P, Q).block_until_ready()


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("d", [16, 256, 4096])
def test_pairwise_js(matrices, d, dtype):
    X, Y = dirichlet(d, dtype, 500 if d > 1000 else 1000)
    rtol, floor = (1e-9, 2.5) if dtype == "float64" else (1e-3, 2)
    peer, rounds = by_jax("js", X, Y), 3 if d > 16 else 5
    matrices("js", X, Y, peer, "jax.jit", floor, rtol, rounds, experts.load_jax().device_put)


@pytest.mark.parametrize("f", experts.GENERATORS)
def test_pairwise_users_f(matrices, f):
    X, Y = dirichlet(128)
    matrices(f, X, Y, by_jax(f, X, Y), "jax.jit", 2, 1e-9, 3, experts.load_jax().device_put)


def by_fastjsd(X, Y, **options):
    fastjsd = pytest.importorskip("fastjsd")
    return fastjsd.jsd_matrix(X, None if X is Y else Y, base=np.e, squared=True, **options)


def test_pairwise_js_close_rows(matrices):
    X, Y = np.split(nudged(np.tile(dirichlet(256, n=1)[0], (2000, 1))), 2)
    matrices("js", X, Y, partial(by_fastjsd, well_conditioned=True), "fastjsd", 4, 1e-6, 3)


def test_pairwise_js_sparse(matrices):
    X = ib.normalize(random_array((2000, 10**4), density=0.01, rng=0))
    matrices("js", X, X, by_fastjsd, "fastjsd", 10, 1e-9, 3, lambda rows: rows.toarray())


def test_pairwise_triangular(matrices):
    def peer(X, Y):
        parts = experts.blocks(len(X))
        return -np.vstack(
            experts.on_all_cores(lambda part: additive_chi2_kernel(X[part], Y), parts)
        )

    matrices("triangular", *dirichlet(256), peer, "scikit-learn", 6, 1e-10)


def by_numpy(name, is_folded, is_threaded):
    """One product, whose operands are kept between calls: only the result is allocated.

    The row terms are added to it in place, or `is_folded` into it as one more column.
    """

    @cache
    def operand(side, shape, dtype):
        return np.ones((shape[0], shape[1] + is_folded), dtype)

    def matrix(X, Y):
        A, B = operand(0, X.shape, X.dtype), operand(1, Y.shape, Y.dtype)
        d, own = X.shape[1], np.full(len(X), 2, X.dtype)

        def prepare(part):
            left, right = A[part, :d], B[part, :d]
            if name == "kl":
                np.vecdot(X[part], np.log(X[part], out=left), out=own[part])
                np.log(Y[part], out=right)
                if is_folded:
                    np.negative(X[part], out=left)
            else:
                np.sqrt(X[part], out=left)
                np.sqrt(Y[part], out=right)
                left *= -2 if is_folded else 2

        experts.on_all_cores(prepare, experts.blocks(len(X))) if is_threaded else prepare(
            slice(None)
        )
        if is_folded:
            A[:, d] = own
            return A @ B.T
        out = (X if name == "kl" else A) @ B.T
        return np.subtract(own[:, None], out, out=out)

    return matrix


@pytest.mark.blas("numpy")
@pytest.mark.parametrize(
    ("d", "dtype", "floor"),
    [
        (16, "float64", 1.5),
        (256, "float64", 1.1),
        (2048, "float64", 1.1),
        (256, "float32", 1),
        (2048, "float32", 1),
    ],
    ids=["16-float64", "256-float64", "2048-float64", "256-float32", "2048-float32"],
)
@pytest.mark.parametrize("name", ["kl", "sqhellinger"])
def test_pairwise_product(matrices, name, d, dtype, floor):
    X, Y = dirichlet(d, dtype)
    variants = [by_numpy(name, *choices) for choices in np.ndindex(2, 2)]
    rtol = 1e-9 if dtype == "float64" else 1e-3
    matrices(
        name, X, Y, experts.fastest(variants, X, Y), "NumPy", floor, rtol, 7 if d < 1000 else 5
    )


def test_single_jensenshannon(side_by_side):
    (p,), (q,) = dirichlet(64, n=1)
    functions = ib.jensenshannon, jensenshannon
    errors = [
        max(abs(function(p, r) / exact("jensenshannon", p, r) - 1) for r in (q, nudged(p)))
        for function in functions
    ]
    check = partial(np.testing.assert_allclose, rtol=1e-12)
    side_by_side(*(partial(f, p, q) for f in functions), "SciPy", 8, check, errors=errors)
