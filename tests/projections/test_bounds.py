import subprocess
import sys

import mpmath
import pytest

import infobench as ib
from infobench.projections import bounds


@pytest.mark.parametrize(
    ("n", "eps", "delta"), [(2, 0.9, 0.5), (1000, 0.3, 0.1), (10**9, 0.01, 1e-9)]
)
def test_min_dim_is_the_first_k_whose_union_bound_is_small_enough(n, eps, delta):
    def union_bound(k):
        return n * (n - 1) * mpmath.exp(-k * (mpmath.mpf(eps) ** 2 / 4 - mpmath.mpf(eps) ** 3 / 6))

    k = ib.min_dim(n, eps, delta)
    assert type(k) is int
    assert union_bound(k) <= delta < union_bound(k - 1)
    assert bounds.failure_bound(bounds.pair_count(n), k, eps) == pytest.approx(
        float(union_bound(k))
    )


@pytest.mark.parametrize("eps", [0.01, 0.3, 0.99])
def test_the_sphere_band_at_the_inner_eps_fits_the_outer_one(eps):
    low, high = bounds.sphere_band(eps / (2 + eps))
    assert low >= 1 - eps
    assert high == pytest.approx(1 + eps)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ((1, 0.1), "n"),
        ((9, 0), "eps"),
        ((9, 1), "eps"),
        ((9, 1e-200), "eps"),
        ((9, 0.1, 1), "delta"),
    ],
)
def test_bad_arguments_are_named(arguments, name):
    with pytest.raises(ValueError, match=f"^{name}"):
        ib.min_dim(*arguments)


def test_the_sphere_dimension_is_the_first_whose_union_bound_is_small_enough():
    k, inner = ib.bounds.sphere_min_dim(10, 0.5, 0.01), mpmath.mpf(1) / 5
    at_k, before = (290 * mpmath.exp(-j * (inner**2 / 4 - inner**3 / 6)) for j in (k, k - 1))
    assert at_k <= 0.01 < before


@pytest.mark.parametrize("bracket", [(0.9, 1.01), (0.99, 1.1)])
def test_the_remaining_eps_fills_one_side_of_the_band(bracket):
    left = ib.bounds.remaining_eps(0.3, bracket)
    assert max(bracket[1] * (1 + left) - 1, 1 - bracket[0] * (1 - left)) == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("function", "arguments", "name"),
    [
        ("rate", (1.5,), "eps"),
        ("rate", ("0.1",), "eps"),
        ("failure_bound", (0, 5, 0.1), "vectors"),
        ("failure_bound", (1, 2.5, 0.1), "k"),
        ("pair_count", (-3,), "n"),
        ("sphere_band", (0.5,), "eps"),
        ("sphere_min_dim", (9, 1.5), "eps"),
        ("dimension_for", (1, 0.1, 0), "delta"),
        ("remaining_eps", (0.1, (1.1, 0.9)), "bracket"),
        ("remaining_eps", (0.1, 1.0), "bracket"),
    ],
)
def test_the_other_bounds_name_bad_arguments_too(function, arguments, name):
    with pytest.raises(ValueError, match=f"^{name}"):
        getattr(ib.bounds, function)(*arguments)


def test_min_dim_and_the_generators_load_without_scikit_learn():
    script = (
        "import sys, infobench as ib; ib.min_dim(9, 0.5); ib.datasets.dirichlet(2, 2);"
        "sys.exit('sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
