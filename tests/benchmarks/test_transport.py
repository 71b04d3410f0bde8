"""The earth mover's distance beside POT, and on a line beside SciPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import infobench as ib
from infobench.kernels.threads import thread_count

K = 10


def bins(layout):
    if layout == "scattered":
        return 15 * np.random.default_rng(0).random((256, 2))
    side = int(layout.partition("x")[0])
    return np.indices((side, side), float).reshape(2, -1).T


def histograms(kind, n, points):
    """Noise in every bin; or, as in pictures, three smooth blobs."""
    rng, side = np.random.default_rng(1), points.max()
    if kind == "noise":
        return rng.dirichlet(np.ones(len(points)), n)
    squares = cdist(side * rng.random((3 * n, 2)), points, "sqeuclidean")
    widths = side * rng.uniform(0.08, 0.25, (3 * n, 1))
    blobs = rng.random((3 * n, 1)) * np.exp(-squares / (2 * widths**2))
    return ib.normalize(blobs.reshape(n, 3, -1).sum(axis=1))


def by_pot(X, Y, cost):
    """Its solver releases the GIL, so threads share the rows of Y."""
    ot = pytest.importorskip("ot")

    def columns(part):
        return [
            [ot.emd2(p, q, cost, center_dual=False, check_marginals=False) for p in X] for q in part
        ]

    with ThreadPoolExecutor(thread_count()) as pool:
        return np.vstack(list(pool.map(columns, np.array_split(Y, thread_count())))).T


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("kind", ["noise", "blobs"])
@pytest.mark.parametrize("layout", ["8x8", "16x16", "scattered"])
def test_pairwise_emd(side_by_side, layout, kind, power):
    points = bins(layout)
    n, floor = (48, 5) if len(points) == 64 else (16, 3)
    (X, Y), D = np.split(histograms(kind, 2 * n, points), 2), ib.emd(points, power=power)
    cost = cdist(points, points) ** power

    def check(ours, theirs):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9)

    calls = lambda: ib.pairwise(X, Y, D), lambda: by_pot(X, Y, cost)
    side_by_side(*calls, "POT", floor, check, rounds=3)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("kind", ["noise", "blobs"])
def test_neighbors_emd(side_by_side, kind, power):
    points = bins("8x8")
    queries, rows = np.split(histograms(kind, 10_004, points), [4])
    search = ib.NearestNeighbors(K, ib.emd(points, power=power)).fit(rows)
    cost = cdist(points, points) ** power

    def scan():
        table = by_pot(queries, rows, cost)
        nearest = np.argsort(table)[:, :K]
        return np.take_along_axis(table, nearest, 1), nearest

    def check(ours, theirs):
        np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-9)
        assert np.array_equal(ours[1], theirs[1])

    side_by_side(lambda: search.kneighbors(queries), scan, "POT, scanning", 100, check, rounds=1)


def test_pairwise_emd_on_a_line(side_by_side):
    X, Y = np.split(ib.datasets.dirichlet(2000, 256, 1.0, random_state=0), 2)

    def by_scipy():
        G = Y.cumsum(axis=1)
        with ThreadPoolExecutor(thread_count()) as pool:
            parts = np.array_split(X, thread_count())
            return np.vstack(
                list(pool.map(lambda P: cdist(P.cumsum(axis=1), G, "cityblock"), parts))
            )

    def check(ours, theirs):
        np.testing.assert_allclose(ours, theirs, rtol=1e-10)

    side_by_side(lambda: ib.pairwise(X, Y, "emd"), by_scipy, "SciPy", 4, check)
