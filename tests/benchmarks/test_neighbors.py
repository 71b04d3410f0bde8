"""Exact 10-NN on a built index, and building one."""

from functools import cache

import numpy as np
import pytest

import infobench as ib

K = 10


@cache
def problem(d, n=100_000):
    return np.split(ib.datasets.dirichlet(n + 4000, d, 0.3, random_state=0), [n])


def assert_exact(name, rows, queries, found):
    table = ib.pairwise(queries[:20], rows, name)
    np.testing.assert_allclose(found[0][:20], np.sort(table)[:, :K], rtol=1e-9)


def assert_mostly_the_same(ours, theirs):
    """The peers rank in float32."""
    assert (theirs[:, :, None] == ours[:, None]).any(axis=2).mean() > 0.99


def by_faiss(name, rows):
    """KL less its query's own part is an inner product of lifted vectors."""
    import faiss

    def lifted(X, is_first):
        if is_first:
            return np.column_stack([X, -(X * np.log(X)).sum(axis=1)]).astype(np.float32)
        return np.column_stack([np.log(X), np.ones(len(X))]).astype(np.float32)

    index = faiss.IndexFlatIP(rows.shape[1] + 1)
    index.add(lifted(rows, name != "kl"))
    return lambda queries: index.search(lifted(queries, name == "kl"), K)[1]


def by_jax(name, rows):
    import jax

    def negative_entropy(x):
        return (x * jax.numpy.log(x)).sum(axis=-1)

    @jax.jit
    def nearest(queries, rows, own):
        middle = negative_entropy((queries[:, None] + rows) / 2)
        return jax.lax.top_k(middle - own / 2, K)[1]

    stored = jax.device_put(rows.astype(np.float32))
    own = negative_entropy(stored)
    return lambda queries: np.asarray(nearest(queries.astype(np.float32), stored, own))


@pytest.fixture
def searches(side_by_side):
    def compare(name, rows, queries, floor):
        peer_name, peer = ("jax.jit", by_jax) if name == "js" else ("faiss", by_faiss)
        ours, theirs = ib.NearestNeighbors(K, name).fit(rows), peer(name, rows)

        def check(found, indices):
            assert_exact(name, rows, queries, found)
            assert_mostly_the_same(found[1], indices)

        # The peer gives only indices, so it is judged by the true values of the rows it chose.
        some = queries[:20]
        table = np.array([ib.divergence(name)(query, rows) for query in some])
        truth, chosen = np.sort(table)[:, :K], np.take_along_axis(table, theirs(some), 1)
        errors = [abs(found / truth - 1).max() for found in (ours.kneighbors(some)[0], chosen)]
        calls = lambda: ours.kneighbors(queries), lambda: theirs(queries)
        side_by_side(*calls, peer_name, floor, check, rounds=3, errors=errors)

    return compare


@pytest.mark.parametrize(
    ("name", "d", "count", "floor"),
    [
        ("reverse:kl", 8, 4000, 8),
        ("kl", 8, 4000, 8),
        ("reverse:kl", 128, 2000, 1),
        ("kl", 128, 2000, 1),
        ("js", 128, 200, 6),
    ],
    ids=["reverse:kl-8", "kl-8", "reverse:kl-128", "kl-128", "js-128"],
)
def test_neighbors(searches, name, d, count, floor):
    rows, queries = problem(d)
    searches(name, rows, queries[:count], floor)


@pytest.mark.parametrize(("name", "d"), [("reverse:kl", 8), ("reverse:kl", 128), ("js", 128)])
def test_neighbors_of_one_query(searches, name, d):
    rows, queries = problem(d)
    searches(name, rows, queries[:1], None)


@pytest.mark.parametrize("algorithm", ["auto", "brute", "balltree", "kdtree", "vafile"])
def test_neighbors_index_of_a_million_rows(benchmark, algorithm):
    rows, queries = problem(8, 1_000_000)
    search = ib.NearestNeighbors(K, "reverse:kl", algorithm=algorithm)
    assert_exact("reverse:kl", rows, queries, search.fit(rows).kneighbors(queries[:20]))
    benchmark.pedantic(search.fit, (rows,), rounds=3)
