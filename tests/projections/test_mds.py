import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold import smacof

import infobench as ib
from infobench.rows.domain import REALS
from infobench.rows.inputs import as_rows
from tests.estimator_checks import failed_checks

every_problem = pytest.mark.parametrize(
    ("space", "loss"),
    [(s, loss) for s in ("euclidean", "sphere") for loss in ("squared", "absolute")],
)


def points(n, d, space, seed=0):
    X = np.random.default_rng(seed).standard_normal((n, d))
    return X / np.linalg.norm(X, axis=1, keepdims=True) if space == "sphere" else X


def distances(X, space):
    return 2 * np.arcsin(pdist(X).clip(max=2) / 2) if space == "sphere" else pdist(X)


@every_problem
@pytest.mark.parametrize("init", ["classical", "random"])
def test_the_reported_cost_is_the_embeddings_and_never_rises(space, loss, init):
    X = points(60, 8, space)
    X[1], X[2] = X[0], -X[0]
    wanted = distances(X, space)
    mds = ib.MDS(3, space=space, loss=loss, init=init, random_state=0).fit(squareform(wanted))
    errors = abs(distances(mds.embedding_, space) - wanted)
    assert mds.stress_ == pytest.approx((errors ** (2 if loss == "squared" else 1)).sum(), rel=1e-8)
    assert len(mds.stress_history_) == mds.n_iter_ + 1 > 3
    assert np.diff(mds.stress_history_).max() <= 1e-12 * mds.stress_
    if space == "sphere":
        np.testing.assert_allclose(np.linalg.norm(mds.embedding_, axis=1), 1, rtol=1e-14)


@every_problem
@pytest.mark.parametrize("n", [1, 2, 50, 250])
def test_distances_that_fit_exactly_are_recovered(space, loss, n):
    X = points(n, 3, space)
    wanted = distances(X, space)
    for init in ("classical", X + 0.3 * points(n, 3, space, seed=1)):
        mds = ib.MDS(3, space=space, loss=loss, init=init, random_state=0)
        found = distances(mds.fit_transform(squareform(wanted)), space)
        np.testing.assert_allclose(found, wanted, atol=1e-6)


@pytest.mark.parametrize("space", ["euclidean", "sphere"])
def test_the_absolute_loss_ignores_outliers_that_bend_the_squared_one(space):
    true = distances(points(80, 3, space), space)
    given = np.where(np.arange(len(true)) % 23 == 0, 3.0, true)
    errors = {}
    for loss in ("squared", "absolute"):
        Z = ib.MDS(3, space=space, loss=loss, random_state=0).fit_transform(squareform(given))
        errors[loss] = abs(distances(Z, space) - true).max()
    assert errors["absolute"] < 0.01 < 0.1 < errors["squared"]


def test_it_reaches_smacofs_stress_from_the_same_start():
    wanted, start = squareform(pdist(points(150, 6, "euclidean"))), points(150, 2, "euclidean", 1)
    given = start.copy()
    theirs = smacof(wanted, init=start.copy(), n_init=1, normalized_stress=False)[1]
    assert ib.MDS().fit(wanted, init=given).stress_ <= theirs
    assert np.array_equal(given, start)


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_the_unit_of_length_does_not_matter(scale):
    wanted = pdist(points(20, 2, "euclidean"))
    Z = ib.MDS(random_state=0).fit_transform(squareform(wanted * scale))
    np.testing.assert_allclose(pdist(Z / scale), wanted, atol=1e-8)


def test_dtype_is_kept_and_threads_do_not_matter():
    wanted = squareform(pdist(points(900, 5, "euclidean")))
    mds = ib.MDS(max_iter=3, random_state=0)
    with ib.threads(1):
        alone = mds.fit_transform(wanted)
    assert np.array_equal(alone, mds.fit_transform(wanted))
    assert mds.fit_transform(wanted.astype(np.float32)).dtype == np.float32


PAIR = [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.ones((2, 3)), {}, "square"),
        ([[0, 1], [2, 0]], {}, r"X\[0, 1\] is 1 and X\[1, 0\] is 2"),
        ([[0, 1], [1, 1]], {}, r"X\[1, 1\] is 1"),
        ([[0, -1], [-1, 0]], {}, "negative"),
        ([[0, np.inf], [np.inf, 0]], {}, "infinite"),
        ([[0, 4], [4, 0]], {"space": "sphere"}, "more than π"),
        (scipy.sparse.csr_array(PAIR), {}, "dense"),
        (PAIR, {"space": "torus"}, "space must be"),
        (PAIR, {"loss": "huber"}, "loss must be"),
        (PAIR, {"init": "pca"}, "init"),
        (PAIR, {"init": np.eye(3)}, r"shape \(2, 2\)"),
        (PAIR, {"init": np.ones((2, 2))}, "all rows of init are equal"),
        (PAIR, {"init": [[0, 0], [0, 1]], "space": "sphere"}, "row 0 of init is zero"),
    ],
)
def test_bad_input_is_named(X, options, message):
    with pytest.raises(ValueError, match=message):
        ib.MDS(**options).fit(X)


def test_it_passes_scikit_learns_checks_on_distances(monkeypatch):
    checked_rows = ib.MDS._checked_rows

    def as_distances(self, X, domain, **options):
        rows = checked_rows(self, X, REALS, **options)  # the checks feed Gram matrices
        square = rows.shape[0] == rows.shape[1]
        return as_rows(squareform(pdist(rows)), "X") if square else rows

    monkeypatch.setattr(ib.MDS, "_checked_rows", as_distances)
    assert not failed_checks(ib.MDS(max_iter=5))


@pytest.mark.parametrize("space", ["euclidean", "sphere"])
def test_a_random_start_puts_coincident_points_together(space):
    embedding = ib.MDS(3, space=space, init="random").fit_transform(np.zeros((4, 4)))
    assert np.ptp(embedding, axis=0).tolist() == [0, 0, 0]
