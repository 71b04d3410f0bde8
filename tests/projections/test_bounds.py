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


def test_min_dim_and_the_generators_load_without_scikit_learn():
    script = (
        "import sys, infobench as ib; ib.min_dim(9, 0.5); ib.datasets.dirichlet(2, 2);"
        "sys.exit('sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
