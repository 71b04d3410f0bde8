"""`NearestNeighbors(recall=...)`, judged on fresh queries against whole matrices."""

import io
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from typer.testing import CliRunner

import infobench as ib
from infobench.cli import app
from infobench.neighbors import approximate, tuning
from infobench.rows.inputs import as_rows
from infobench.search.filter import Filter
from infobench.search.lists import Cells, Lists
from infobench.search.sparse_lifting import SparseLifting
from tests.samples import rows_in
from tests.topics import topic_shares, word_shares

K, FRESH = 10, 600


def with_zeros(rows):
    return ib.normalize(np.where(rows > 1e-3, rows, 0))


def smoothed(rows, has_background):
    weights, totals = (
        np.linspace(0.05, 0.6, 7).take(range(rows.shape[0]), mode="wrap"),
        rows.sum(axis=0),
    )
    return ib.smooth(rows, weights, ib.normalize(totals + 0.01) if has_background else None)


TABLES = {
    "topics": lambda: topic_shares(16_000 + FRESH, 48, 60),
    "zeros": lambda: with_zeros(topic_shares(16_000 + FRESH, 48, 60)),
    "unclustered": lambda: ib.datasets.dirichlet(30_000 + FRESH, 16, 0.3, random_state=0),
    "words": lambda: word_shares(8000 + FRESH, 1000, 100, 12),
    "smoothed": lambda: smoothed(TABLES["words"](), False),
    "background": lambda: smoothed(TABLES["words"](), True),
}


@cache
def table(kind):
    both = TABLES[kind]()
    return both[:-FRESH], both[-FRESH:]


@cache
def tuned(kind, name, recall=0.9):
    return ib.NearestNeighbors(K, name, algorithm="brute", recall=recall).fit(table(kind)[0])


def recall_of(found, matrix):
    """It also checks that the values are true, in order, and of distinct rows."""
    values, indices = found
    np.testing.assert_allclose(values, np.take_along_axis(matrix, indices, 1), rtol=1e-9)
    assert (values[:, 1:] >= values[:, :-1]).all()
    assert (np.diff(np.sort(indices)) > 0).all()
    k = values.shape[1]
    return (values <= np.partition(matrix, k - 1)[:, k - 1 : k] * (1 + 1e-9)).mean()


def fresh_recall(search, kind, k=K):
    rows, queries = table(kind)
    return recall_of(search.kneighbors(queries, k), ib.pairwise(queries, rows, search.divergence))


def share_examined(search, queries):
    return search.search_work(queries).examined.mean() / search.n_samples_fit_


def assert_same(found, other):
    for ours, theirs in zip(found, other, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.fixture
def always_pays(monkeypatch):
    """These tables are small, and whether approximation pays on them depends on the processor."""
    monkeypatch.setattr(approximate, "_LEAST_GAIN", 0.0)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *(("topics", name) for name in ("kl", "reverse:kl", "js", "hellinger", "euclidean")),
        *(("topics", name) for name in ("jeffreys", "triangular", "renyi:0.3", "alpha:0.5")),
        ("zeros", "jensenshannon"),
        *(("unclustered", name) for name in ("kl", "js")),
        *(("words", name) for name in ("js", "hellinger", "sqeuclidean", "triangular")),
        *(("smoothed", name) for name in ("kl", "reverse:kl")),
        *(("background", name) for name in ("kl", "js")),
    ],
)
def test_fresh_queries_get_the_recall_from_a_part_of_the_rows(always_pays, kind, name):
    search = tuned(kind, name)
    found = fresh_recall(search, kind)
    assert found >= 0.89
    assert 0.9 <= search.recall_ < 1
    assert search.recall_ == pytest.approx(found, abs=0.03)
    assert share_examined(search, table(kind)[1]) < 0.25


@pytest.mark.parametrize("kind", ["unclustered", "words"])
def test_a_higher_recall_takes_more_work(always_pays, kind):
    recalls, queries = (0.6, 0.9, 0.98), table(kind)[1]
    searches = [tuned(kind, "js", recall) for recall in recalls]
    for search, recall in zip(searches, recalls, strict=True):
        assert fresh_recall(search, kind) >= recall - 0.01
    assert (np.diff([share_examined(search, queries) for search in searches]) > 0).all()


@pytest.mark.parametrize("k", [1, 3, 60])
@pytest.mark.parametrize("kind", ["unclustered", "words"])
def test_another_k_gets_the_recall_too(always_pays, kind, k):
    assert fresh_recall(tuned(kind, "js"), kind, k) >= 0.89


@pytest.mark.parametrize("kind", ["topics", "words"])
def test_the_whole_graph_gets_the_recall(always_pays, kind):
    rows, some = table(kind)[0], np.arange(FRESH) * 13
    matrix = ib.pairwise(rows[some], rows, "js")
    matrix[np.arange(FRESH), some] = np.inf
    assert 0.89 <= recall_of([x[some] for x in tuned(kind, "js").kneighbors()], matrix) < 1


@pytest.mark.parametrize("kind", ["topics", "words"])
def test_answers_depend_on_neither_threads_nor_batches(always_pays, kind):
    (rows, queries), search = table(kind), tuned(kind, "js")
    together = search.kneighbors(queries)
    with ib.threads(1):
        alone = ib.NearestNeighbors(K, "js", algorithm="brute", recall=0.9).fit(rows)
        assert_same(alone.kneighbors(queries), together)
    assert alone.recall_ == search.recall_
    for i in range(40):
        assert_same(search.kneighbors(queries[[i]]), [part[[i]] for part in together])


@pytest.mark.parametrize("kind", ["topics", "words"])
def test_a_pickle_learns_and_measures_nothing_again(always_pays, monkeypatch, kind):
    search, queries = tuned(kind, "js"), table(kind)[1]
    before = [search.kneighbors(queries, k) for k in (K, 20)]
    for step in ("cells_of", "basis_of", "least_setting"):
        monkeypatch.delattr(approximate, step)
    loaded = pickle.loads(pickle.dumps(search))
    assert loaded.recall_ == search.recall_ < 1
    for found in before:
        assert_same(loaded.kneighbors(queries, found[0].shape[1]), found)


def test_smoothed_rows_take_sparse_and_dense_queries(always_pays):
    search, queries = tuned("background", "kl"), table("words")[1]
    matrix = ib.pairwise(queries, table("background")[0], "kl")
    assert recall_of(search.kneighbors(queries), matrix) > 0.8  # they are unlike the rows
    assert recall_of(search.kneighbors(queries[:20].toarray()), matrix[:20]) == 1


def test_it_approximates_where_that_pays():
    rows = topic_shares(40_000, 64, 100)
    assert share_examined(ib.NearestNeighbors(K, "js", recall=0.9).fit(rows), rows[:50]) < 0.05


@pytest.mark.filterwarnings("ignore:.*infinitely far")
@pytest.mark.parametrize(
    ("make", "name", "recall"),
    [
        (lambda: table("topics")[0][:500], "kl", 0.9),
        (lambda: table("topics")[0], "kl", 1),
        (lambda: table("topics")[0], "total_variation", 0.9),
        (lambda: table("topics")[0][:300], "emd", 0.9),
        (lambda: ib.datasets.dirichlet(5000, 128, random_state=0), "kl", 0.95),
        (lambda: ib.datasets.dirichlet(5000, 2, random_state=0), "kl", 0.95),
        (lambda: table("words")[0], "kl", 0.9),
        (lambda: ib.logits(np.log(table("topics")[0][:4200])), "kl", 0.9),
    ],
    ids=["few", "all", "no filter", "emd", "no structure", "a tree wins", "poles", "logits"],
)
def test_it_is_exact_where_approximation_would_not_pay(make, name, recall):
    rows = make()
    queries = ib.datasets.dirichlet(20, rows.shape[1], random_state=1)
    search = ib.NearestNeighbors(K, name, recall=recall).fit(rows)
    assert search.recall_ == 1
    assert_same(
        search.kneighbors(queries), ib.NearestNeighbors(K, name).fit(rows).kneighbors(queries)
    )


@pytest.mark.parametrize("radius", [0.3, np.inf])
def test_radius_searches_stay_exact(always_pays, radius):
    rows, queries = table("unclustered")
    found = tuned("unclustered", "js").radius_neighbors(queries[:5], radius)[1]
    for indices, values in zip(found, ib.pairwise(queries[:5], rows, "js"), strict=True):
        np.testing.assert_array_equal(np.sort(indices), np.flatnonzero(values <= radius))


def test_a_row_is_listed_at_infinity_only_if_no_finite_one_is_left(always_pays):
    rows, queries = table("zeros")
    search, matrix = tuned("zeros", "kl"), ib.pairwise(queries, rows, "kl")
    with pytest.warns(UserWarning, match="infinitely far"):
        found = search.kneighbors(queries)
    assert recall_of(found, matrix) >= 0.89
    finite = np.isfinite(matrix).sum(axis=1).clip(max=K)
    np.testing.assert_array_equal(np.isfinite(found[0]).sum(axis=1), finite)


def test_copies_float32_and_queries_of_another_kind(always_pays):
    rows, queries = (x.astype(np.float32) for x in table("zeros"))
    rows = np.vstack([rows, rows[:8000]])
    search = ib.NearestNeighbors(K, "js", recall=0.9).fit(rows)
    values, indices = search.kneighbors(queries)
    assert values.dtype == np.float32
    assert_same(search.kneighbors(csr_array(queries)), (values, indices))
    exact = ib.NearestNeighbors(K, "js").fit(rows).kneighbors(queries)[1]
    assert 0.89 <= (indices[:, :, None] == exact[:, None]).any(axis=2).mean() < 1


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("kind", ["topics", "words"])
def test_rows_beyond_the_filters_range_still_get_the_recall(always_pays, kind, scale):
    rows, queries = table(kind)
    rows, queries = rows[:4200] * scale, queries[:50] * scale
    found = ib.NearestNeighbors(K, "euclidean", recall=0.9).fit(rows).kneighbors(queries)
    assert recall_of(found, ib.pairwise(queries, rows, "euclidean")) >= 0.89


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"recall": bad}, "above 0 and at most 1") for bad in (0, 95, -1, np.nan, True, "0.9")),
        ({"recall": 0.9, "eps": 0.1}, "only one"),
        ({"recall": 0.9, "algorithm": "kdtree"}, "kdtree"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ib.NearestNeighbors(1, "kl", **options).fit([[0.5, 0.5]])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.sampled_from(["kl", "reverse:kl", "js", "sqhellinger"]),
    st.sampled_from(["plain", "heavy", "zeros", "clusters", "repeated"]),
    st.integers(1, 40),
    st.integers(1, 15),
    st.integers(0, 2**32 - 1),
)
def test_all_lists_together_hold_the_exact_answer(name, kind, lists, count, seed):
    D, rng = ib.divergence(name), np.random.default_rng(seed)
    rows, queries = (
        as_rows(x, "X") for x in np.split(rows_in(D.domain, rng, 200 + count, 5, kind), [200])
    )
    cells = Cells(rows_in(D.domain, rng, lists, 5), rng.integers(lists, size=200))
    search = Lists(Filter.of(D, rows), rows, cells)
    found = search.search(queries, 4, search.efforts(4)[-1])
    assert not found.unsure.any()
    np.testing.assert_allclose(found.values, np.sort(ib.pairwise(queries, rows, D))[:, :4], 1e-9)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *(("words", name) for name in ("sqhellinger", "sqeuclidean", "alpha:0.5", "beta:3")),
        *((kind, name) for kind in ("smoothed", "background") for name in ("kl", "sqhellinger")),
    ],
)
def test_sparse_features_give_the_divergence_less_a_constant(kind, name):
    D, rows = ib.divergence(name), table(kind)[0][:200]
    lifting = SparseLifting.of(D, rows)
    left, right = (lifting.lift(rows, side) for side in (0, 1))
    F, G = (
        csr_array((x.features[:, 0].astype(float), x.columns, x.bounds), (200, lifting.width))
        for x in (left, right)
    )
    gaps = ib.pairwise(rows, rows, D) - (F @ G.T).toarray() - right.offsets
    assert np.ptp(gaps, axis=1).max() < 1e-5


def test_the_margin_covers_the_sampling_error_of_the_held_out_rows():
    """Just short of the promise, with all or nothing for each query, where the error is largest."""
    rng = np.random.default_rng(0)
    for asked in (0.5, 0.9, 0.99):
        samples = rng.random((2000, 400, 1)) < asked - 0.01
        assert sum(tuning.is_enough(sample * 1.0, asked) for sample in samples) <= 4
    assert tuning.is_enough(np.full((400, 1), 0.96), 0.95)


@pytest.mark.parametrize(("needed", "affordable"), [(1, 99), (7, 99), (300, 340), (50, 20)])
def test_tuning_finds_nearly_the_least_effort_that_is_enough(needed, affordable):
    def trial(effort):
        return tuning.Trial(np.full((400, 2), float(effort >= needed)), effort <= affordable)

    effort = tuning.least_setting(trial, range(1, 1000), 0.9).effort
    assert needed <= effort <= needed * 1.1 if needed <= affordable else effort == 0


def test_the_command_takes_a_recall_and_reports_the_measured_one(always_pays, tmp_path):
    rows = table("topics")[0][:5000]
    np.save(tmp_path / "rows.npy", rows)
    line = ["neighbors", str(tmp_path / "rows.npy"), "--divergence", "js", "--recall"]
    result = CliRunner().invoke(app, [*line, "0.8"])
    listed = pd.read_csv(io.StringIO(result.stdout))[: 5 * FRESH]
    matrix = ib.pairwise(rows[:FRESH], rows, "js")
    np.fill_diagonal(matrix, np.inf)
    found = [listed[column].to_numpy().reshape(-1, 5) for column in ("js", "neighbor")]
    assert 0.79 <= recall_of(found, matrix) < 1
    assert "measured recall of 0." in result.stderr
    assert CliRunner().invoke(app, [*line, "80"]).exit_code == 2
