"""Exact 10-NN on a built index, and building one."""

from functools import cache

import numpy as np
import pytest

import infobench as ib
from tests.benchmarks import experts

K = 10


@cache
def problem(d, n=100_000):
    return np.split(ib.datasets.dirichlet(n + 4000, d, 0.3, random_state=0), [n])


def assert_exact(name, rows, queries, found):
    table = ib.pairwise(queries[:20], rows, name)
    np.testing.assert_allclose(found[0][:20], np.sort(table)[:, :K], rtol=1e-9)


def by_faiss(name, rows):
    """KL less its query's own part is an inner product of lifted vectors."""
    faiss = pytest.importorskip("faiss")
    if name == "kl":
        stored, lifted = np.log(rows), lambda queries: queries.astype(np.float32)
    else:
        stored = np.column_stack([rows, -np.vecdot(rows, np.log(rows))])

        def lifted(queries):
            out = np.ones((len(queries), stored.shape[1]), np.float32)
            np.log(queries, out=out[:, :-1], dtype=np.float32)
            return out

    index = faiss.IndexFlatIP(stored.shape[1])
    index.add(stored.astype(np.float32))
    return lambda queries: index.search(lifted(queries), K)[1]


def by_jax(name, rows, queries):
    jax, (term, alone) = experts.load_jax(), experts.jax_term(name)

    def single(X):
        """Entries stay above 10⁻¹⁵, so that their ratios and powers stay in float32's range."""
        return X.astype(np.float32).clip(1e-15)

    stored = jax.device_put(single(rows))
    sums, own = experts.jax_sums(term, single(queries), stored), alone(stored) if alone else 0.0
    nearest = jax.jit(lambda table, own: jax.lax.top_k(-table - own, K)[1])
    return lambda queries: np.asarray(nearest(sums(single(queries), stored), own))


@pytest.fixture
def searches(side_by_side):
    def compare(name, rows, queries, floor, agreement=0.99):
        """The peers rank in float32, and must find this share of the true neighbours."""
        if name.endswith("kl"):
            peer_name, theirs = "faiss", by_faiss(name, rows)
        else:
            peer_name, theirs = "jax.jit", by_jax(name, rows, queries)
        D = experts.users_f(name) if name in experts.GENERATORS else ib.divergence(name)
        ours = ib.NearestNeighbors(K, D).fit(rows)

        # The peer gives only indices, so it is judged by the true values of the rows it chose.
        table = np.array([D(query, rows) for query in queries[:8]])
        truth, errors = np.sort(table)[:, :K], []

        def check(found, indices):
            np.testing.assert_allclose(found[0][:8], truth, rtol=1e-9)
            assert (indices[:, :, None] == found[1][:, None]).any(axis=2).mean() > agreement
            chosen = np.take_along_axis(table, indices[:8], 1)
            errors.extend(abs(values / truth - 1).max() for values in (found[0][:8], chosen))

        calls = lambda: ours.kneighbors(queries), lambda: theirs(queries)
        side_by_side(*calls, peer_name, floor, check, rounds=3, errors=errors)

    return compare


@pytest.mark.blas("faiss")
@pytest.mark.parametrize(("d", "count", "floor"), [(8, 4000, 8), (128, 1000, 2)], ids=["8", "128"])
@pytest.mark.parametrize("name", ["reverse:kl", "kl"])
def test_neighbors(searches, name, d, count, floor):
    rows, queries = problem(d)
    searches(name, rows, queries[:count], floor)


@pytest.mark.blas("faiss")
@pytest.mark.parametrize(
    ("n", "d", "count"),
    [(1000, 128, 1000), (512, 50_257, 128), (32, 64_000, 32)],
    ids=["1000x128", "512x50257", "32x64000"],
)
def test_neighbors_among_few_long_rows(searches, n, d, count):
    searches("kl", *np.split(ib.datasets.dirichlet(n + count, d, 0.3, random_state=0), [n]), 1)


@pytest.mark.blas("faiss")
def test_neighbors_in_tight_clusters(searches):
    """As tight as faiss can take: at ten times this, it misses an eighth of the neighbours."""
    both = ib.datasets.mixture(101_000, 128, tightness=1000, random_state=0)
    searches("kl", *np.split(both, [100_000]), 1, agreement=0.97)


def test_neighbors_js(searches):
    rows, queries = problem(128)
    searches("js", rows, queries[:100], 6)


@pytest.mark.parametrize("f", experts.GENERATORS)
def test_neighbors_users_f(searches, f):
    rows, queries = problem(128, 20_000)
    searches(f, rows, queries[:200], 2)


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
