import math
import pickle
import textwrap

import mpmath
import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special
from scipy.sparse import csr_array

import infobench as ib
from infobench.kernels.pointwise import Pointwise
from infobench.kernels.user_functions import UserFunction
from tests.oracle import assert_accurate
from tests.samples import rows_in

own_kl = ib.bregman(lambda x: x * math.log(x), lambda x: math.log(x) + 1)
TWINS = {
    "generalized_kl": own_kl,
    "itakura_saito": ib.bregman(lambda x: -np.log(x), lambda x: -1 / x, lambda x: x**-2),
    "exponential": ib.bregman(np.exp, math.exp),
    "logistic": ib.bregman(
        lambda x: x * math.log(x) + (1 - x) * math.log1p(-x), lambda x: math.log(x / (1 - x))
    ),
    "beta:1": ib.bregman(lambda x: special.xlogy(x, x) - x, np.log),
    "kl": ib.f_divergence(lambda t: t * math.log(t)),
    "reverse:kl": ib.f_divergence(lambda t: -math.log(t)),
    "reverse:chi_square": ib.f_divergence(lambda t: t**-1 - 1),
    "sqhellinger": ib.f_divergence(lambda t: (math.sqrt(t) - 1) ** 2),
    "total_variation": ib.f_divergence(lambda t: (t - 1) / 2 if t > 1 else (1 - t) / 2),
    "triangular": ib.f_divergence(lambda t: (t - 1) ** 2 / (t + 1)),
}


@pytest.mark.parametrize("name", TWINS)
def test_a_users_divergence_matches_its_built_in_twin(name):
    D, own = ib.divergence(name), TWINS[name]
    X = rows_in(
        D.domain, np.random.default_rng(0), 80, 11, "zeros" if D.domain.low <= 0 else "plain"
    )
    expected = ib.pairwise(X, divergence=D)
    assert_accurate(ib.pairwise(X, divergence=own), expected, 1e-9)
    assert_accurate(ib.pairwise(csr_array(X), divergence=own.reversed), expected.T, 1e-9)
    assert_accurate(own(X, X[0]), expected[:, 0], 1e-9)
    assert_accurate(own(X[1], X[0]), expected[1, 0], 1e-9)
    assert ib.pairwise(X.astype(np.float32), divergence=own).dtype == np.float32


@pytest.mark.parametrize("name", ["generalized_kl", "itakura_saito", "exponential", "logistic"])
def test_derived_hessians_and_inverses(name):
    own, known = TWINS[name].generator, ib.divergence(name).generator
    x = np.array([1e-9, 1e-3, 0.3, 0.5, 0.999])
    np.testing.assert_allclose(own.hess(x), known.hess(x), rtol=1e-6)
    np.testing.assert_allclose(own.grad_inverse(own.grad(x[1:])), x[1:], rtol=1e-12)
    X = np.random.default_rng(1).uniform(0.2, 0.7, (20, 3))
    assert ib.mu_similarity(X, TWINS[name]).mu == pytest.approx(ib.mu_similarity(X, name).mu)


def test_close_rows_do_not_cancel():
    p = np.array([0.3, 2.0])
    q = p * (1 + 1e-9)
    assert_accurate(own_kl(p, q), ib.generalized_kl(p, q), 1e-10)
    assert_accurate(TWINS["itakura_saito"](p, q), ib.itakura_saito(p, q), 1e-12)


@pytest.mark.parametrize("spread", [1e-2, 3e-3, 1e-7, 1e-12, 1e-15])
def test_a_hessian_keeps_matrices_and_searches_of_close_rows_accurate(spread):
    own, rng = TWINS["itakura_saito"], np.random.default_rng(2)
    X = rng.uniform(1, 2, (3, 8))[np.arange(90) % 3] * (1 + spread * rng.uniform(-1, 1, (90, 8)))
    expected = np.array([ib.itakura_saito(row, X) for row in X])
    assert_accurate(ib.pairwise(X, divergence=own), expected, 1e-10)
    assert_accurate(ib.pairwise(X[::3], divergence=own), expected[::3, ::3], 1e-10)
    found = ib.NearestNeighbors(3, own, algorithm="brute").fit(X).kneighbors(X)[0]
    assert_accurate(found, np.sort(expected)[:, :3], 1e-10)


def test_a_large_linear_part_does_not_swamp_small_entries():
    own = ib.bregman(lambda x: x * x + 1e4 * x, lambda x: 2 * x + 1e4, lambda x: 2.0)
    X = 1e-8 * np.random.default_rng(3).gamma(0.3, size=(60, 20))
    assert_accurate(ib.pairwise(X, divergence=own), np.square(X[:, None] - X).sum(axis=2), 1e-10)


def test_entries_outside_the_generators_domain_are_named():
    for p, q in (([1.0, -2.0], [1.0, 1.0]), ([1.0, -2.0], [1.0, -2.0])):
        with pytest.raises(ValueError, match="row 0, column 1 of p is negative"):
            own_kl(np.array(p), np.array(q))
    with pytest.raises(ValueError, match="column 0 of q is 0"):
        TWINS["itakura_saito"]([1.0], [0.0])
    cubic = ib.bregman(lambda x: x**3, lambda x: 3 * x**2, domain=(0, math.inf))
    assert cubic([2], [1]) == 4
    with pytest.raises(ValueError, match="from 0 to inf"):
        cubic([2], [-1])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ib.bregman(lambda x: x**3, lambda x: 3 * x**2), "convex.*domain="),
        (lambda: ib.bregman(lambda x: x**2, lambda x: x), "slope of phi"),
        (lambda: ib.bregman(lambda x: x**2, lambda x: 2 * x, lambda x: 1.0), "slope of grad"),
        (lambda: ib.f_divergence(lambda t: t * t), r"f\(1\) must be 0"),
        (lambda: ib.f_divergence(lambda t: math.log(t)), "convex"),
        (lambda: ib.f_divergence(lambda t: 1 - t**0.999), "slope_at_infinity="),
        (lambda: ib.f_divergence(lambda t: pickle.dumps(t)), "cannot compile f"),
        (lambda: ib.f_divergence("kl"), "must be a function"),
    ],
)
def test_unfit_functions_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_lambdas_pickle():
    for D in (own_kl.reversed, TWINS["kl"], ib.f_divergence(lambda t: special.xlogy(t, t))):
        copy = pickle.loads(pickle.dumps(D))
        assert copy([0.5, 0.5], [0.1, 0.9]) == D([0.5, 0.5], [0.1, 0.9])


def test_variables_are_read_when_the_divergence_is_made():
    scale = 1.0
    D = ib.f_divergence(lambda t: scale * (t - 1) ** 2)
    scale = 5.0
    assert D([0.75, 0.25], [0.5, 0.5]) == 0.25


@numba.njit
def _helper(x):
    return x + 1


@pytest.mark.parametrize(
    ("function", "vectorised"),
    [
        (lambda x: x * math.log(x) if x > 0 else 0.0, True),
        (lambda x: np.exp(-x) + np.float64(2) * x**1.5 - 1 / abs(x) ** 3, True),
        (lambda x: max(x, 2.0) + (x > 1) * math.log1p(x) + (3.0 if x != 2 else math.log(2)), True),
        (lambda x: special.xlogy(x, x) + special.xlog1py(x - 1, x), True),
        (lambda x: special.entr(x), True),
        (lambda x: np.maximum(x, 1.0) - np.minimum(0.4, np.negative(x)), True),
        (lambda x: np.power(x, 2.5) + math.pow(x, -0.5) + math.log10(x), True),
        (lambda x: 2.0**x if np.float64(1) > x else 1.0, True),
        (lambda x: math.cosh(x), False),
        (lambda x: 2.0**x + _helper(x), False),
    ],
)
def test_tracing_agrees_with_numba(function, vectorised):
    own = UserFunction(function, "f")
    x = np.array([-1e300, -2, -0.5, 0, 1e-310, 0.3, 1, 2, 50, np.inf, np.nan])
    assert own.is_vectorised == vectorised
    np.testing.assert_allclose(Pointwise(lambda a, _: own(a))(x), list(map(own.at, x)), rtol=1e-13)


@pytest.mark.parametrize("name", ["xlogy", "xlog1py", "entr"])
def test_scipys_functions_are_as_in_scipy(name):
    known, x = getattr(special, name), [-2, -1, -0.5, 0, 1e-310, 0.3, 1, 50, np.inf, np.nan]
    functions = [lambda x: known(x, x), lambda x: known(0, x), lambda x: known(x, 0)]
    for function in [lambda x: known(x)] if name == "entr" else functions:
        own = UserFunction(function, "f")
        np.testing.assert_allclose(list(map(own.at, x)), list(map(function, x)), rtol=1e-14)


@pytest.mark.parametrize(
    ("name", "small"),
    [
        ("kl", 1e-307),
        ("kl", 5e-324),
        ("triangular", 1e-200),
        ("reverse:kl", 5e-324),
        ("sqhellinger", 1e-320),
    ],
)
def test_f_divergences_survive_ratios_at_which_f_overflows(name, small):
    p, q = [0.5, 0.5], [small, 1.0]
    D = ib.divergence(name)
    assert_accurate([TWINS[name](p, q), TWINS[name](q, p)], [D(p, q), D(q, p)], 1e-9)


def test_powers_survive_ratios_at_which_f_overflows():
    pearson, p, q = ib.f_divergence(lambda t: (t - 1) ** 2), [0.5, 0.5], [1e-160, 1.0]
    assert_accurate(pearson(p, q), 2.5e159, 1e-9)
    p, q = [1e-320, 1], [1e-10, 1]
    assert_accurate(TWINS["reverse:chi_square"](p, q), ib.chi_square(q, p), 1e-9)


def test_a_gradient_that_overflows_is_an_error_and_not_a_value():
    for p in (1e-310, 3e-310):
        with pytest.raises(ValueError, match="overflow"):
            TWINS["itakura_saito"]([p], [2e-310])


def test_cancellation_inside_phi_is_avoided_too():
    D = ib.bregman(lambda x: x - np.log(x) - 1, lambda x: 1 - 1 / x, lambda x: 1 / x**2)
    q = np.full((6, 1), 1.001)
    p = q * (1 + 10.0 ** -np.arange(4, 10)[:, None])
    assert_accurate(D(p, q), ib.itakura_saito(p, q), 1e-11)


def test_arrays_are_read_when_the_divergence_is_made():
    power = np.array([2.0])
    D = ib.f_divergence(lambda t: abs(t - 1) ** power[0])
    power[0] = 4
    assert D([0.75, 0.25], [0.5, 0.5]) == 0.25


# Each takes `math`, for the library, or `mpmath`, for the exact value.
GENERATORS = {
    "entropy": lambda m: (lambda x: x * m.log(x), lambda x: m.log(x) + 1, lambda x: 1 / x),
    "cancelling": lambda m: (
        lambda x: 1e6 * (x - m.log(x) - 1),
        lambda x: 1e6 * (1 - 1 / x),
        lambda x: 1e6 / x**2,
    ),
    "untraced": lambda m: (lambda x: m.cosh(x) - 1, lambda x: m.sinh(x), lambda x: m.cosh(x)),
    "negative binomial": lambda m: (
        lambda x: x * m.log(x) - (1 + x) * m.log(1 + x),
        lambda x: m.log(x) - m.log(1 + x),
        lambda x: 1 / (x * (1 + x)),
    ),
    "softplus": lambda m: (
        lambda x: m.log(1 + m.exp(x - 8)),
        lambda x: 1 / (1 + m.exp(8 - x)),
        lambda x: m.exp(8 - x) / (1 + m.exp(8 - x)) ** 2,
    ),
    "cubic": lambda m: (lambda x: abs(x) ** 3, lambda x: 3 * x * abs(x), lambda x: 6 * abs(x)),
}
# With the slope at 1.
CONVEX = {
    "js": (lambda m: lambda t: (t * m.log(t) - (t + 1) * m.log((t + 1) / 2)) / 2, 0),
    "untraced": (lambda m: lambda t: m.expm1(t - 1) if t < 2 else m.e * (t - 1) - 1, 1),
    "kinked": (lambda m: lambda t: t * m.log(t) + abs(t - 1), 1),
    "two-sided": (
        lambda m: lambda t: t * m.log(t) - t + 1 if t > 1 else 3 * (t * t - 2 * t + 1),
        0,
    ),
    "flat": (lambda m: lambda t: (t - 1) ** 4, 0),
    "rough": (lambda m: lambda t: abs(t - 1) ** 1.5, 0),
}
GAPS = st.builds(
    lambda power, sign: sign * 10**power, st.floats(-14, -0.5), st.sampled_from([-1, 1])
)
seeded = settings(max_examples=150, derandomize=True, deadline=None)


@pytest.mark.parametrize("with_hess", [False, True])
@pytest.mark.parametrize("name", GENERATORS)
def test_a_users_bregman_divergence_is_accurate_at_any_distance(name, with_hess):
    own = ib.bregman(*GENERATORS[name](math)[: 2 + with_hess])
    phi, grad, _ = GENERATORS[name](mpmath)

    @seeded
    @given(st.floats(-12, 1.2 if name == "softplus" else 1.5).map(lambda power: 10**power), GAPS)
    def check(q, gap):
        with mpmath.workdps(90):
            p, q = mpmath.mpf(q * (1 + gap)), mpmath.mpf(q)
            exact = float(phi(p) - phi(q) - grad(q) * (p - q))
        assert_accurate(own([float(p)], [float(q)]), exact, 1e-9)

    check()
    assert_accurate(own([100.0], [1.0]), float(phi(100) - phi(1) - 99 * grad(1)), 1e-12)
    if name == "cubic":  # the same curvature at both ends, and none between
        assert_accurate(own([1e-5], [-1e-5]), 6e-15, 1e-12)


@pytest.mark.parametrize("name", CONVEX)
def test_a_users_f_divergence_is_accurate_at_any_distance(name):
    build, slope = CONVEX[name]
    own, f = ib.f_divergence(build(math)), build(mpmath)

    @seeded
    @given(st.floats(1e-6, 0.5), GAPS)
    def check(share, gap):
        p, q = [share * (1 + gap), 1 - share * (1 + gap)], [share, 1 - share]
        with mpmath.workdps(90):
            ratios = [mpmath.mpf(a) / b for a, b in zip(p, q, strict=True)]
            exact = float(sum(b * (f(t) - slope * (t - 1)) for t, b in zip(ratios, q, strict=True)))
        assert_accurate(own(p, q), exact, 1e-10)

    check()


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kdtree"])
@pytest.mark.parametrize("name", ["js", "generalized_kl"])
def test_neighbours_among_close_rows_are_those_of_the_built_in_twin(name, algorithm):
    own = own_kl if name in TWINS else ib.f_divergence(CONVEX[name][0](math))
    rng = np.random.default_rng(4)
    X = ib.normalize(rng.dirichlet(np.ones(8)) * (1 + 1e-8 * rng.normal(size=(200, 8))))
    found, expected = (
        ib.NearestNeighbors(3, D, algorithm=algorithm).fit(X).kneighbors() for D in (own, name)
    )
    assert np.array_equal(found[1], expected[1])
    assert_accurate(found[0], expected[0], 1e-9)
    assert_accurate(ib.pairwise(X, divergence=own), ib.pairwise(X, divergence=name), 1e-9)


def test_lazy_imports_work_in_a_function_and_in_its_helpers():
    notebook = {"__name__": "__main__", "numba": numba}
    source = """
    lazy import math
    lazy from numpy import log
    helper = numba.njit(lambda t: log(t))
    plain, helped = lambda t: t * math.log(t), lambda t: t * helper(t)"""
    exec(textwrap.dedent(source), notebook)
    for f in (notebook["plain"], notebook["helped"]):
        assert_accurate(ib.f_divergence(f)([0.5, 0.5], [0.2, 0.8]), math.log(1.25), 1e-12)
