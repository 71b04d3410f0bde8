import math
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.special import rel_entr
from sklearn.cluster import KMeans as EuclideanKMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV

import infobench as ib
from infobench.cluster.moves import move_rows
from infobench.cluster.problem import Problem
from infobench.cluster.runs import Runs
from infobench.rows.inputs import as_rows
from tests.estimator_checks import failed_checks, feed_distributions

STARTS = ["k-means++", "hellinger", "sampling"]


def kl_cost(X, labels, weights=None):
    weights = np.ones(len(X)) if weights is None else weights
    groups = [(X[labels == c], weights[labels == c]) for c in np.unique(labels)]
    return sum(w @ rel_entr(P, np.average(P, 0, w)).sum(axis=1) for P, w in groups)


def word_counts(n=240, d=500, topics=6, words=25):
    rng = np.random.default_rng(0)
    usage = rng.gamma(0.3, size=(topics, d)) / np.arange(5, d + 5) ** 0.5
    labels = np.arange(n) % topics
    return ib.normalize(rng.multinomial(words, ib.normalize(usage)[labels])), labels


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("max_iter", [1, 3, 300])
def test_from_given_centres_the_fit_is_lloyds_iteration(max_iter, sparse):
    X = ib.datasets.dirichlet(1500, 12, 0.5, random_state=0)
    weights, centres, labels, passes = 1.0 + np.arange(1500) % 3, X[:7], None, 0
    while passes < max_iter:
        previous, labels = labels, rel_entr(X[:, None], centres).sum(axis=2).argmin(axis=1)
        centres = np.array([np.average(X[labels == c], 0, weights[labels == c]) for c in range(7)])
        passes += 1
        if np.array_equal(labels, previous):
            break
    model = ib.KMeans(7, divergence="kl", init=X[:7], max_iter=max_iter, tol=0)
    model.fit(csr_array(X) if sparse else X, sample_weight=weights)
    values = rel_entr(X[:, None], centres).sum(axis=2)
    np.testing.assert_allclose(model.cluster_centers_, centres, rtol=1e-12)
    np.testing.assert_allclose(model.transform(X), values, rtol=1e-9)
    assert np.array_equal(model.labels_, values.argmin(axis=1))
    assert np.array_equal(model.predict(X), model.labels_)
    assert model.n_iter_ == passes
    assert model.inertia_ == pytest.approx(weights @ values.min(axis=1), rel=1e-11)
    assert model.score(X, sample_weight=weights) == pytest.approx(-model.inertia_, rel=1e-11)


@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
def test_under_sqeuclidean_it_is_scikit_learns_fit(tol):
    X = np.random.default_rng(1).normal(size=(2000, 5))
    ours = ib.KMeans(6, divergence="sqeuclidean", init=X[:6], tol=tol).fit(X)
    theirs = EuclideanKMeans(6, init=X[:6], tol=tol).fit(X)
    assert (ours.n_iter_, ours.labels_.tolist()) == (theirs.n_iter_, theirs.labels_.tolist())
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-10)


def test_mahalanobis_is_euclid_after_a_linear_map():
    rng = np.random.default_rng(2)
    X, L = rng.normal(size=(3000, 6)), rng.normal(size=(6, 6))
    theirs = EuclideanKMeans(5, init=X[:5] @ L, max_iter=5).fit(X @ L)
    for rows in (X, csr_array(X)):
        ours = ib.KMeans(5, divergence=ib.sqmahalanobis(L @ L.T), init=X[:5], max_iter=5).fit(rows)
        assert np.array_equal(ours.labels_, theirs.labels_)


@pytest.mark.parametrize("init", STARTS)
@pytest.mark.parametrize("name", ["kl", "reverse:kl", "sqhellinger", "js"])
def test_every_start_recovers_separate_clusters(name, init):
    X, truth = ib.datasets.mixture(2500, 16, 5, 100, random_state=0, return_labels=True)
    model = ib.KMeans(5, divergence=name, init=init, random_state=0).fit(X)
    assert adjusted_rand_score(truth, model.labels_) == 1


@pytest.mark.parametrize("init", STARTS)
def test_the_identity_matrix(init):
    model = ib.KMeans(2, divergence="kl", init=init, random_state=0).fit(np.eye(3))
    assert model.inertia_ == pytest.approx(2 * math.log(2))
    assert ib.KMeans(3, divergence="kl", init=init).fit(np.eye(3)[[0, 1, 2, 1]]).inertia_ == 0


@pytest.mark.parametrize(
    ("X", "k"),
    [(ib.datasets.digits(), 10), (word_counts(words=12)[0], 6)],
    ids=["digits", "words"],
)
def test_the_default_kl_fit_beats_k_means_on_square_roots(X, k):
    model = ib.KMeans(k, divergence="kl", random_state=0).fit(csr_array(X))
    assert len(np.unique(model.labels_)) == k
    assert model.inertia_ == pytest.approx(kl_cost(X, model.labels_), rel=1e-10)
    rival = EuclideanKMeans(k, n_init=10, random_state=0).fit(np.sqrt(X))
    assert model.inertia_ < kl_cost(X, rival.labels_)


@pytest.mark.parametrize("name", ["js", "sqhellinger", "kl"])
def test_small_tables_get_several_runs_by_default(name):
    X = ib.datasets.dirichlet(300, 6, 0.5, random_state=0)
    one, default, eight = (
        [
            ib.KMeans(9, divergence=name, n_init=runs, random_state=s).fit(X).inertia_
            for s in range(3)
        ]
        for runs in (1, "auto", 8)
    )
    assert default == eight and sum(default) < sum(one)


def test_swaps_repair_a_start_that_misses_several_topics():
    X, truth = word_counts(600, topics=10, words=150)
    groups = np.where(truth < 6, truth // 2, truth - 3)  # three pairs of topics share a centre
    groups[(truth > 6) & (np.arange(600) < 300)] += 3  # and three topics have two
    centres = np.array([X[groups == c].mean(axis=0) for c in range(10)])
    search = Runs(Problem.unweighted(ib.kl, as_rows(X, "X")), 10, 300, 1e-4)
    found = search.best_of(lambda *_: centres, 1, np.random.default_rng(0))
    assert adjusted_rand_score(truth, found.labels) == 1


def test_rows_that_differ_by_rounding_share_a_cluster():
    rng = np.random.default_rng(5)
    shapes = rng.integers(1, 9, (5, 8)) * (rng.random((5, 8)) < 0.6)
    X = ib.normalize(np.tile(shapes, (12, 1)) * rng.random((60, 1)))
    model = ib.KMeans(5, divergence="kl", random_state=0).fit(X, sample_weight=rng.random(60))
    assert adjusted_rand_score(np.arange(60) % 5, model.labels_) == 1


def test_after_single_moves_no_single_move_gains():
    X, rng = word_counts(40, 30, words=8)[0], np.random.default_rng(3)
    weights = rng.uniform(0.05, 1, 40)
    labels, _ = move_rows(Problem(ib.kl, as_rows(X, "X"), weights), np.arange(40) % 9, 9, 100, 0)
    least = kl_cost(X, labels, weights)
    assert len(np.unique(labels)) == 9
    for row, cluster in np.ndindex(40, 9):
        assert kl_cost(X, np.where(np.arange(40) == row, cluster, labels), weights) > least - 1e-8


@pytest.mark.parametrize("name", ["kl", "logistic", "beta:0.5", "sqhellinger", "js"])
def test_rows_with_zeros_do_not_stall_the_fit(name):
    X, truth = word_counts(words=80)
    model = ib.KMeans(6, divergence=name, n_init=3, random_state=0).fit(csr_array(X))
    own = ib.divergence(name)(X, model.cluster_centers_[model.labels_])
    assert model.inertia_ == pytest.approx(own.sum(), rel=1e-10)
    assert adjusted_rand_score(truth, model.labels_) > 0.75


@pytest.mark.parametrize("init", STARTS)
def test_reversed_kl_on_rows_that_share_some_support(init):
    X = ib.normalize(word_counts(60, 40)[0] + np.isin(np.arange(40), [0, 1]) / 10)
    model = ib.KMeans(4, divergence="reverse:kl", init=init, n_init=1, random_state=0).fit(X)
    assert model.inertia_ == pytest.approx(rel_entr(model.cluster_centers_[model.labels_], X).sum())
    assert model.inertia_ < math.inf


def test_a_row_with_an_unseen_column_gets_the_centre_that_explains_the_rest():
    X = np.array([[0.9, 0.1, 0, 0], [0, 0.1, 0.9, 0]])
    model = ib.KMeans(2, divergence="kl", init=X).fit(X)
    unseen = np.array([[0, 0.1, 0.8, 0.1], [0.8, 0.1, 0, 0.1]])
    assert model.predict(unseen).tolist() == model.predict(csr_array(unseen)).tolist() == [1, 0]
    assert model.score(unseen) == -math.inf


@pytest.mark.parametrize("max_iter", [1, 2, 50])
def test_no_cluster_ends_empty(max_iter):
    X = np.repeat(ib.datasets.dirichlet(6, 3, random_state=0), 5, axis=0)
    for init in (X[[0] * 6], "k-means++", "sampling"):
        model = ib.KMeans(6, divergence="kl", init=init, max_iter=max_iter, random_state=0).fit(X)
        assert len(np.unique(model.labels_)) == 6
        assert np.array_equal(model.predict(X), model.labels_)
        assert model.n_iter_ <= max_iter


def test_weights_are_repeats_in_any_order_and_zero_weights_do_not_count():
    X, rng = word_counts(60, 40)[0], np.random.default_rng(4)
    weights, model = rng.integers(4, size=60), ib.KMeans(4, divergence="kl", random_state=0)
    repeated = model.fit(rng.permutation(np.repeat(X, weights, axis=0))).cluster_centers_
    inertia = model.inertia_
    model.fit(X, sample_weight=weights * 2.0**900)
    np.testing.assert_allclose(model.cluster_centers_, repeated, rtol=1e-12)
    assert model.inertia_ == pytest.approx(inertia * 2.0**900)
    assert np.array_equal(model.labels_, model.predict(X))


@pytest.mark.parametrize(("name", "sparse"), [("kl", False), ("kl", True), ("js", False)])
def test_results_are_the_same_for_any_thread_count(name, sparse):
    X = ib.datasets.sparse(9000, 60, 30, random_state=0)
    X, fits = X if sparse else X.toarray(), []
    for count in (1, 2):
        with ib.threads(count):
            model = ib.KMeans(5, divergence=name, n_init=1, max_iter=4, random_state=0).fit(X)
        fits.append((model.cluster_centers_.tobytes(), model.labels_.tobytes(), model.inertia_))
    assert fits[0] == fits[1]


@pytest.mark.parametrize("sparse", [False, True])
def test_memory_stays_far_below_a_value_for_each_row_and_centre(sparse):
    X = ib.datasets.dirichlet(20_000, 4, random_state=0)
    model = ib.KMeans(1000, divergence="kl", init=X[:1000], max_iter=1)
    X = csr_array(X) if sparse else X
    model.fit(X[:1200])
    tracemalloc.start()
    with ib.threads(2):
        model.fit(X).score(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 1000


def test_float32_gives_float32_and_the_cost_of_those_centres():
    X = word_counts()[0].astype(np.float32)
    model = ib.KMeans(6, divergence="kl", n_init=1, random_state=0).fit(X)
    assert model.cluster_centers_.dtype == model.transform(X).dtype == np.float32
    own = ib.kl(X.astype(np.float64), model.cluster_centers_[model.labels_])
    assert model.inertia_ == pytest.approx(own.sum(), rel=1e-11)
    assert np.array_equal(model.predict(X.astype(np.float64)), model.labels_)


def test_labelled_inputs_are_matched_by_label():
    X = pd.DataFrame(ib.datasets.dirichlet(30, 3, random_state=0), columns=list("abc"))
    weights = pd.Series(np.arange(30.0))
    plain = ib.KMeans(2, divergence="kl", init=X[:2]).fit(X, sample_weight=weights)
    turned = ib.KMeans(2, divergence="kl", init=X[:2][list("cab")])
    assert turned.fit(X, sample_weight=weights[::-1]).inertia_ == plain.inertia_


@pytest.mark.parametrize(
    ("options", "X", "weights", "message"),
    [
        ({"divergence": None}, np.eye(3), None, "needs a divergence"),
        ({"divergence": "triangular"}, np.eye(3), None, "triangular has no centroid rule"),
        ({"divergence": "hellinger"}, np.eye(3), None, "hellinger has no centroid rule"),
        ({"divergence": "reverse:kl"}, np.eye(3), None, "reverse:kl.*share no support"),
        ({"divergence": "reverse:kl"}, csr_array(np.eye(3)), None, "share no support"),
        ({"divergence": "reverse:logistic"}, np.eye(3), None, "column 0 holds both 0 and 1"),
        ({"n_clusters": 3}, np.eye(2)[[0, 1, 0, 1]], None, "more than the 2 distinct rows"),
        ({"init": np.eye(2)}, np.eye(2)[[0] * 40], None, "more than the 1 distinct rows"),
        ({}, np.eye(3), [1, 0, 0], "1 distinct rows of positive weight"),
        ({"divergence": "sqhellinger"}, [[1, 0], [1.00001, 0]], None, "tells fewer"),
        ({"divergence": "js", "tol": 0}, [[1, 0], [1.00001, 0]], None, "tells fewer"),
        ({}, 2 * np.eye(3), None, "row 0 of X sums to 2.*infobench.normalize"),
        ({"init": np.eye(3)}, np.eye(3), None, r"init must have the shape.*\(2, 3\)"),
        ({"init": np.ones((2, 3))}, np.eye(3), None, "row 0 of init sums to 3"),
        ({"init": "random"}, np.eye(3), None, "init, if not an array, must be one of"),
        ({"init": "hellinger", "divergence": "sqeuclidean"}, -np.eye(3), None, "square roots"),
        ({"divergence": ib.sqmahalanobis(np.eye(2))}, np.eye(3), None, "X has 3 coordinates"),
        ({"n_init": 0}, np.eye(3), None, "n_init"),
        ({"tol": -1}, np.eye(3), None, "tol"),
        ({}, np.eye(3), [1, -1, 1], r"sample_weight\[1\] is -1"),
        ({}, np.eye(3), [1, 1], "each of the 3 rows"),
    ],
)
def test_bad_input_is_refused_with_its_cause(options, X, weights, message):
    with pytest.raises(ValueError, match=message):
        model = ib.KMeans(2, divergence="kl", random_state=0).set_params(**options)
        model.fit(X, sample_weight=weights)


def test_grid_search_and_pickling():
    X = ib.datasets.mixture(90, 6, 3, random_state=0)
    search = GridSearchCV(ib.KMeans(divergence=ib.kl, random_state=0), {"n_clusters": [1, 3]}, cv=2)
    best = pickle.loads(pickle.dumps(search.fit(X).best_estimator_))
    assert best.n_clusters == 3
    assert np.array_equal(best.predict(X), best.labels_)


def test_scikit_learns_checks_pass_under_sqeuclidean():
    assert failed_checks(ib.KMeans(2, divergence="sqeuclidean")) == {}


def test_scikit_learns_checks_pass_under_kl_on_distributions(monkeypatch):
    feed_distributions(monkeypatch, ib.KMeans)
    failed = failed_checks(ib.KMeans(2, divergence="kl"))
    # These draw entries near 100, which all become the same distribution.
    assert set(failed) == {
        "check_fit_check_is_fitted",
        "check_fit_idempotent",
        "check_n_features_in",
    }
    assert all("1 distinct rows" in str(error) for error in failed.values())


def test_rows_with_zeros_whose_total_overflows():
    X = np.kron(np.eye(4), np.ones((3, 1))) * np.linspace(5.0e307, 5.1e307, 12)[:, None]
    labels = ib.KMeans(4, divergence="generalized_kl", random_state=0).fit_predict(X)
    assert len(set(labels)) == 4 and np.array_equal(labels, labels[::3].repeat(3))
