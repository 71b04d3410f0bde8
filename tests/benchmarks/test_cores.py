"""The speed-up that each job's tasks allow on many cores."""

from functools import partial
from operator import attrgetter

import numpy as np
import pytest

import infobench as ib

dense = partial(ib.datasets.dirichlet, concentration=0.3, random_state=0)


def sparse(n, d):
    return ib.datasets.sparse(n, d, nonzeros=100, random_state=0)


def shapes(*cases):
    """Each case is a divergence, a kind of rows, n, d and then any further words of its name."""
    names = ["-".join([D, rows_name(rows), f"{n}x{d}", *rest]) for D, rows, n, d, *rest in cases]
    return pytest.mark.parametrize("case", cases, ids=names)


def rows_name(rows):
    return "dense" if rows is dense else "sparse"


@shapes(
    ("js", dense, 1000, 1024),
    ("js", dense, 4000, 32),
    ("kl", dense, 1000, 4096),
    ("kl", dense, 1000, 16_384),
    ("kl", dense, 5000, 256),
    ("js", sparse, 5000, 10_000),
    ("kl", sparse, 6000, 10_000),
)
def test_matrix(on_many_cores, case):
    name, rows, n, d = case
    both = rows(2 * n, d)
    on_many_cores(partial(ib.pairwise, both[:n], both[n:], name))


@shapes(("js", dense, 2500, 256), ("sqhellinger", dense, 5000, 512), ("js", sparse, 7000, 10_000))
def test_pdist(on_many_cores, case):
    name, rows, n, d = case
    on_many_cores(partial(ib.pdist, rows(n, d), name))


@shapes(
    ("js", dense, 2500, 256),
    ("sqeuclidean", dense, 10_000, 128),
    ("sqeuclidean", dense, 1000, 20_000),
    ("js", sparse, 6000, 10_000),
)
def test_distortion(on_many_cores, case):
    name, rows, n, d = case
    Z = np.random.default_rng(1).normal(size=(n, 32))
    job = partial(ib.distortion, rows(n, d), Z, name, "sqeuclidean")
    on_many_cores(job, attrgetter("min_ratio", "max_ratio"))


@shapes(
    ("kl", dense, 200_000, 128, "brute"),
    ("js", dense, 100_000, 128, "brute"),
    ("total_variation", dense, 30_000, 128, "brute"),
    ("js", sparse, 50_000, 10_000, "brute"),
    ("reverse:kl", dense, 200_000, 24, "kdtree"),
    ("reverse:kl", dense, 200_000, 12, "balltree"),
    ("reverse:kl", dense, 50_000, 16, "vafile"),
)
def test_1000_searches(on_many_cores, case):
    name, rows, n, d, algorithm = case
    both = rows(n + 1000, d)
    search = ib.NearestNeighbors(10, name, algorithm=algorithm).fit(both[:n])
    on_many_cores(partial(search.kneighbors, both[n:]))


@shapes(
    ("kl", dense, 200_000, 128, "auto"),
    ("js", dense, 100_000, 128, "auto"),
    ("js", sparse, 200_000, 10_000, "auto"),
    ("reverse:kl", dense, 1_000_000, 8, "auto"),
    ("reverse:kl", dense, 1_000_000, 8, "kdtree"),
    ("reverse:kl", dense, 1_000_000, 8, "balltree"),
    ("reverse:kl", dense, 1_000_000, 8, "vafile"),
)
def test_index(on_many_cores, case):
    name, rows, n, d, algorithm = case
    X = rows(n, d)
    on_many_cores(
        lambda: ib.NearestNeighbors(10, name, algorithm=algorithm).fit(X),
        lambda search: search.kneighbors(X[:3]),
    )


@shapes(
    ("kl", dense, 100_000, 128, "k64", "given"),
    ("kl", dense, 100_000, 128, "k64", "seeded"),
    ("kl", dense, 100_000, 8, "k1000", "given"),
    ("js", dense, 20_000, 64, "k32", "given"),
    ("kl", sparse, 50_000, 20_000, "k64", "given"),
    ("kl", sparse, 10_000, 5000, "k32", "seeded"),
)
def test_kmeans(on_many_cores, case):
    name, rows, n, d, count, start = case
    X, k = rows(n, d), int(count[1:])
    options = {"divergence": name, "n_init": 1, "max_iter": 20, "tol": 0, "random_state": 0}
    if start == "given":
        options["init"] = X[:k] if rows is dense else 0.9 * X[:k].toarray() + 0.1 / d
    on_many_cores(lambda: ib.KMeans(k, **options).fit(X), attrgetter("labels_", "cluster_centers_"))
