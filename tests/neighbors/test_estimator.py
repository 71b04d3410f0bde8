import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array, csr_matrix
from sklearn import config_context
from sklearn.cluster import DBSCAN
from sklearn.exceptions import NotFittedError
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

import infobench as ib
from infobench.neighbors.choice import ALGORITHMS
from infobench.search.brute import Brute
from tests.estimator_checks import failed_checks, feed_distributions

X = ib.datasets.dirichlet(300, 4, random_state=0)


def fitted(rows=X, divergence="kl", k=3, **options):
    return ib.NearestNeighbors(k, divergence, **options).fit(rows)


def assert_same(found, other):
    for ours, theirs in zip(found, other, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_scikit_learns_checks(monkeypatch):
    assert failed_checks(ib.NearestNeighbors(divergence="sqeuclidean")) == {}
    feed_distributions(monkeypatch, ib.NearestNeighbors)
    assert failed_checks(ib.NearestNeighbors(divergence="kl")) == {}


@pytest.mark.parametrize("store", [np.array, csr_array])
def test_with_no_queries_a_row_is_not_its_own_neighbour(store):
    rows = np.vstack([X[:40], X[[0] * 6]])
    table = np.array([ib.kl(row, rows) for row in rows])
    np.fill_diagonal(table, np.inf)
    search = fitted(store(rows))
    assert (search.kneighbors(return_distance=False) == table.argsort(kind="stable")[:, :3]).all()
    assert search.kneighbors(n_neighbors=45)[1].shape == (46, 45)
    assert (search.radius_neighbors_graph(radius=0.2).toarray() == (table <= 0.2)).all()
    with pytest.raises(ValueError, match="not its own neighbour"):
        search.kneighbors(n_neighbors=46)


def test_graphs_feed_precomputed_estimators():
    rows = np.vstack([X[:150], X[:5]])
    search, matrix = fitted(rows, "jensenshannon"), ib.pairwise(rows, divergence="jensenshannon")
    dbscan = DBSCAN(0.1, metric="precomputed")
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("error")  # scikit-learn warns of rows that are not sorted
        graph = search.kneighbors_graph(rows, n_neighbors=17, mode="distance")
        tsne = TSNE(metric="precomputed", init="random", perplexity=5, max_iter=250, n_jobs=1)
        assert tsne.fit_transform(graph).shape == (155, 2)
        labels = dbscan.fit_predict(search.radius_neighbors_graph(rows, 0.1, mode="distance"))
    assert labels.max() > 0
    assert (labels == dbscan.fit_predict(matrix)).all()
    assert (np.diff(graph.indptr) == 17).all()  # the zeros between copies are stored
    np.testing.assert_allclose(graph.data, matrix[np.arange(155).repeat(17), graph.indices])
    assert (search.kneighbors_graph(rows[:2]).data == 1).all()


@pytest.mark.parametrize(("interface", "kind"), [("sparray", csr_array), ("spmatrix", csr_matrix)])
def test_graphs_have_the_type_that_scikit_learn_is_set_to(interface, kind):
    with config_context(sparse_interface=interface):
        assert type(fitted().kneighbors_graph()) is type(fitted().radius_neighbors_graph()) is kind


def test_radius_answers_are_object_arrays_even_if_empty_or_equally_long():
    for radius, size in ((0.0, 0), (1e9, 290)):
        values, indices = fitted(X[10:]).radius_neighbors(X[:10], radius)
        assert values.shape == indices.shape == (10,)
        assert {(len(row), row.dtype) for row in indices} == {(size, np.dtype(np.intp))}


def test_infinite_neighbours_come_with_advice():
    search = fitted([[1, 0], [0.5, 0.5], [0, 1]], k=2)
    with pytest.warns(ib.InfiniteNeighborsWarning, match=r"infobench.smooth.*'js'") as seen:
        assert search.kneighbors([[0.4, 0.6]])[1].tolist() == [[1, 0]]
    assert seen[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        search.kneighbors([[0.4, 0.6]], 1)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_fitted_index_pickles_and_owns_its_rows(algorithm):
    rows = np.vstack([X, X[:9]]).astype(np.float32)
    search = fitted(rows, ib.kl.reversed, algorithm=algorithm)
    before = search.kneighbors()
    rows[:] = 0.25
    assert_same(search.kneighbors(), before)
    assert_same(pickle.loads(pickle.dumps(search)).kneighbors(), before)


def test_a_pickle_of_another_format_is_refused():
    restore, (version, *rest) = fitted()._index.__reduce__()
    with pytest.raises(ValueError, match="fit it again"):
        restore(version + 1, *rest)


def test_float32_comes_out_only_if_both_sides_are():
    single = X.astype(np.float32)
    assert fitted(single).kneighbors(single)[0].dtype == np.float32
    assert fitted(single).radius_neighbors(single, 0.1)[0][0].dtype == np.float32
    assert fitted(single).kneighbors(X)[0].dtype == np.float64
    assert fitted(X).kneighbors(single)[0].dtype == np.float64


def test_layouts_and_labels():
    expected = fitted().kneighbors(X[::2].copy())
    assert_same(fitted(np.asfortranarray(X)).kneighbors(X[::2]), expected)
    assert_same(fitted(X.tolist()).kneighbors(X[::2].tolist()), expected)
    frame = pd.DataFrame(X)
    assert_same(fitted(frame).kneighbors(frame.iloc[::2, ::-1]), expected)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_thread_count_changes_nothing(algorithm):
    rows = ib.datasets.dirichlet(6000, 6, random_state=1)
    with ib.threads(1):
        alone = fitted(rows, algorithm=algorithm, eps=0.5).kneighbors(rows[:900])
    assert_same(fitted(rows, algorithm=algorithm, eps=0.5).kneighbors(rows[:900]), alone)


@pytest.mark.parametrize("name", ["kl", "total_variation"])
def test_brute_force_holds_no_whole_matrix(name):
    rows = ib.datasets.dirichlet(12_000, 4, random_state=2)
    search = fitted(rows, name, algorithm="brute")
    search.kneighbors(rows[:500])
    tracemalloc.start()
    with ib.threads(2):
        search.kneighbors()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(rows) ** 2 * 8 / 20


@pytest.mark.parametrize(("d", "by_brute_force"), [(3, False), (64, True)])
def test_auto_takes_the_tree_only_where_it_prunes(monkeypatch, d, by_brute_force):
    rows, calls = ib.datasets.dirichlet(20_000, d, random_state=3), []
    search, original = fitted(rows), Brute.search
    monkeypatch.setattr(Brute, "search", lambda *a: calls.append(1) or original(*a))
    search.kneighbors(rows[:200])
    assert bool(calls) == by_brute_force
    assert (search._index._method._tree is None) == by_brute_force


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitted(divergence=None), "needs a divergence"),
        (lambda: fitted(k=0), "n_neighbors must be"),
        (lambda: fitted(eps=-1), "eps must be"),
        (lambda: fitted(eps=np.inf), "eps must be"),
        (lambda: fitted(algorithm="ball_tree"), "'balltree'"),
        (lambda: fitted(divergence="js", algorithm="balltree"), "js is not one"),
        (lambda: fitted(divergence="js", algorithm="vafile"), "needs a Bregman"),
        (lambda: fitted(divergence="renyi:2", algorithm="kdtree"), "needs a sum"),
        (lambda: fitted(csr_array(X), algorithm="kdtree"), "needs dense rows"),
        (lambda: fitted(2 * X), "infobench.normalize"),
        (lambda: fitted(divergence=ib.sqmahalanobis(np.eye(3))), "4 coordinates"),
        (lambda: fitted().kneighbors(X, 301), "n_samples_fit is 300"),
        (lambda: fitted().kneighbors(X[:, :3]), "3 features"),
        (lambda: fitted().kneighbors(X[:0]), "0 sample"),
        (lambda: fitted().kneighbors(X[0]), "2D array"),
        (lambda: fitted().kneighbors(X * np.nan), "row 0, column 0 of X is NaN"),
        (lambda: fitted().radius_neighbors(X, np.nan), "radius must be"),
        (lambda: fitted().kneighbors_graph(mode="weights"), "mode must be"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_result_past_the_memory_is_refused():
    search = fitted(np.arange(1e6)[:, None], "sqeuclidean", algorithm="brute")
    with pytest.raises(MemoryError, match="fewer neighbours"):
        search.kneighbors(n_neighbors=900_000)


def test_a_failed_fit_leaves_nothing_to_answer_from():
    search = fitted()
    with pytest.raises(ValueError, match="sums to"):
        search.fit(np.ones((5, 7)))
    with pytest.raises(NotFittedError):
        search.kneighbors()


@pytest.mark.parametrize("algorithm", ["brute", "kdtree", "balltree", "vafile"])
def test_work_counts_each_distinct_row_once_and_only_trees_have_nodes(algorithm):
    search = fitted(np.vstack([X, X[:50]]), algorithm=algorithm)
    assert search.search_work(X[:4], n_neighbors=350).examined.tolist() == [300] * 4
    examined, evaluated, nodes = search.search_work()
    assert examined.shape == (350,)
    assert ((evaluated >= 4) & (evaluated <= examined)).all()
    assert (examined.mean() < 300) == (algorithm != "brute")
    assert nodes.any() == algorithm.endswith("tree")
    with pytest.raises(ValueError, match="n_neighbors is 351"):
        search.search_work(X, 351)
    with pytest.raises(NotFittedError):
        ib.NearestNeighbors(3, "kl").search_work(X)
