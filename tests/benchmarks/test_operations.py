"""Every divergence through every operation and interface. A new record is picked up by itself."""

import math
from functools import cache, partial

import numpy as np
import pytest
from scipy.sparse import csr_array

import infobench as ib
from infobench.divergences.catalogue import NAMED
from tests.samples import FAMILY_MEMBERS, rows_in

# These are made for a given number of coordinates.
BUILT = {
    "sqmahalanobis": lambda d: ib.sqmahalanobis(np.eye(d) + 0.5),
    "sqmmd": lambda d: ib.sqmmd(np.arange(d), 2.0),
    "own_bregman": lambda d: ib.bregman(lambda x: x * math.log(x), lambda x: math.log(x) + 1),
    "own_f": lambda d: ib.f_divergence(lambda t: t * math.log(t)),
}
NAMES = [*NAMED, *FAMILY_MEMBERS, "renyi:60", "reverse:kl", *BUILT]

# Rows on each side, coordinates, the kind of rows, their dtype and their container.
CASES = {
    "small-float64": (30, 16, "plain", np.float64, np.asarray),
    "small-float32": (30, 16, "plain", np.float32, np.asarray),
    "large-float64": (600, 128, "plain", np.float64, np.asarray),
    "large-float32": (600, 128, "plain", np.float32, np.asarray),
    "sparse-float64": (600, 256, "mostly_zero", np.float64, csr_array),
    "sparse-float32": (600, 256, "mostly_zero", np.float32, csr_array),
}
# Shapes that no kernel is tuned for, to show cliffs.
SHAPES = {
    "d2": (1000, 2, "plain", np.float64, np.asarray),
    "d3": (1000, 3, "plain", np.float64, np.asarray),
    "d1000000": (8, 10**6, "plain", np.float64, np.asarray),
    "fortran": (600, 128, "plain", np.float64, np.asfortranarray),
    "clustered": (600, 128, "clusters", np.float64, np.asarray),
    "repeated": (600, 128, "repeated", np.float64, np.asarray),
    "heavy_tails": (600, 128, "heavy", np.float64, np.asarray),
    "one_hot": (600, 128, "one_hot", np.float64, np.asarray),
    "half_zeros": (600, 128, "half_zero", np.float64, np.asarray),
}


def over(cases, everywhere=(), extra=()):
    """All divergences × cases. The core set has two divergences, and all in `everywhere`.

    It has none of the `extra` cases.
    """
    parameters = [
        pytest.param(
            name,
            case,
            marks=[pytest.mark.core] if name in ("js", "kl") or case in everywhere else [],
        )
        for name in NAMES
        for case in cases
    ]
    parameters += [(name, case) for name in NAMES for case in extra]
    return pytest.mark.parametrize(("name", "case"), parameters)


@cache
def divergence(name, d):
    return BUILT[name](d) if name in BUILT else ib.divergence(name)


def prepared(name, case):
    n, d, kind, dtype, container = (CASES | SHAPES)[case]
    if name.startswith("sqm") and d > 10**4:
        pytest.skip("a quadratic form's matrix would not fit")
    D = divergence(name, d if name.startswith("sqm") else 0)
    if "zero" in kind and D.domain.low > 0:
        pytest.skip("zeros are outside the domain")
    domain = ib.generalized_kl.domain if name == "own_bregman" else D.domain
    rows = rows_in(domain, np.random.default_rng(0), 2 * n, d, kind, dtype)
    return D, container(rows[:n]), container(rows[n:])


def timed(benchmark, call):
    result = call()  # compiles
    benchmark(call)
    return result


@over([case for case in CASES if not case.startswith("sparse")])
def test_single(benchmark, name, case):
    D, X, Y = prepared(name, case)
    assert timed(benchmark, partial(D, X[0], Y[0])) > 0


@over(CASES)
def test_paired(benchmark, name, case):
    D, X, Y = prepared(name, case)
    assert (timed(benchmark, partial(D, X, Y)) > 0).all()


@over(CASES | SHAPES, everywhere=["large-float64"])
def test_pairwise(benchmark, name, case):
    D, X, Y = prepared(name, case)
    assert timed(benchmark, partial(ib.pairwise, X, Y, D)).max() > 0


@over(["small-float64"])
def test_pairwise_one_row_to_a_million(benchmark, name, case):
    D, X, Y = prepared(name, case)
    Y = np.tile(Y, (10**6 // len(Y), 1))
    assert (timed(benchmark, partial(ib.pairwise, X[:1], Y, D)) > 0).all()


@over(CASES)
def test_pdist(benchmark, name, case):
    D, X, _ = prepared(name, case)
    if not D.symmetric:
        pytest.skip("pdist needs a symmetric divergence")
    assert (timed(benchmark, partial(ib.pdist, X, D)) > 0).all()


@over(CASES)
def test_distortion(benchmark, name, case):
    D, X, _ = prepared(name, case)
    Z = np.random.default_rng(1).normal(size=(X.shape[0], 8))
    assert timed(benchmark, partial(ib.distortion, X, Z, D, "sqeuclidean")).n_pairs > 0


@over(CASES)
def test_mu_similarity(benchmark, name, case):
    D, X, _ = prepared(name, case)
    assert timed(benchmark, partial(ib.mu_similarity, X, D)).n_scanned == X.shape[0]


def fitted(estimator, X):
    try:
        return estimator.fit(X)
    except ValueError as error:
        if "centroid" in str(error) or "no centre" in str(error):
            pytest.skip(str(error))
        raise


@over(CASES, extra=SHAPES)
@pytest.mark.filterwarnings("ignore:.*infinite")
def test_neighbors(benchmark, name, case):
    D, X, Y = prepared(name, case)
    search = ib.NearestNeighbors(5, D).fit(X)
    assert timed(benchmark, partial(search.kneighbors, Y))[0].shape == (Y.shape[0], 5)


@over(CASES, extra=SHAPES)
def test_kmeans(benchmark, name, case):
    D, X, _ = prepared(name, case)
    model = fitted(
        ib.KMeans(min(8, X.shape[0] // 2), divergence=D, n_init=1, max_iter=10, random_state=0), X
    )
    assert benchmark(model.fit, X).inertia_ > 0


@over(CASES)
def test_simplex_projection(benchmark, name, case):
    D, X, _ = prepared(name, case)
    if not D.spectrum:
        pytest.skip("it has no feature map")
    projection = ib.SimplexProjection(12, divergence=D, random_state=0)
    assert timed(benchmark, partial(projection.fit_transform, X)).min() > 0


@pytest.mark.parametrize("command", ["pairwise", "neighbors", "cluster"])
@over(["small-float64", "large-float64"])
def test_command(benchmark, tmp_path, command, name, case):
    """In this process, since start-up has benchmarks of its own."""
    from typer.testing import CliRunner

    from infobench.cli import app

    if name in BUILT:
        pytest.skip("commands take divergences by name")
    table, out = tmp_path / "table.csv", tmp_path / "out.csv"
    np.savetxt(table, prepared(name, case)[1], delimiter=",")
    arguments = [command, str(table), "--divergence", name, "--out", str(out)]
    call = partial(CliRunner().invoke, app, arguments + ["-k", "5"] * (command != "pairwise"))
    first = call()
    if "centroid" in first.stderr:
        pytest.skip("it has no centroid rule")
    assert benchmark(call).exit_code == 0
