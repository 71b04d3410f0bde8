import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import infobench as ib
from tests.samples import CATALOGUE

ROWS = np.array([[0.5, 0.25, 0.25], [0.125, 0.875, 0.0], [0.25, 0.25, 0.5]])


def duplicated_entries(X):
    coo = sparse.coo_array(X)
    order = np.argsort(np.tile(coo.row, 2), kind="stable")
    data, columns = np.tile(coo.data / 2, 2)[order], np.tile(coo.col, 2)[order]
    return sparse.csr_matrix((data, columns, 2 * coo.tocsr().indptr), X.shape)


CONTAINERS = {
    "list": lambda X: X.tolist(),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": lambda X: np.broadcast_to(X, X.shape),
    "big-endian": lambda X: X.astype(">f8"),
    "half": lambda X: X.astype(np.float16),
    "long": lambda X: X.astype(np.longdouble),
    "objects": lambda X: X.astype(object),
    "masked": np.ma.array,
    "frame": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X, dtype="Float64"),
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "duplicates": duplicated_entries,
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers_give_the_same_float64_result_and_are_unchanged(container):
    given = CONTAINERS[container](ROWS)
    before = pickle.dumps(given)
    actual = ib.pairwise(given, ROWS, "kl")
    assert actual.dtype == np.float64
    np.testing.assert_allclose(actual, ib.pairwise(ROWS, ROWS, "kl"), rtol=1e-14)
    np.testing.assert_allclose(ib.kl(given, ROWS[0]), actual[:, 0], rtol=1e-14)
    np.testing.assert_allclose(ib.normalize(given, 1), (ROWS + 1) / 4, rtol=1e-15)
    assert pickle.dumps(given) == before


def test_dtypes(tmp_path):
    single = ROWS.astype(np.float32)
    assert type(ib.js(ROWS[0], ROWS[1])) is type(ib.js(single[0], ROWS[1])) is float
    assert type(ib.js(single[0], single[1])) is np.float32
    assert ib.pairwise(single, ROWS, "js").dtype == np.float64
    assert ib.sqeuclidean(np.uint8([1, 0]), np.uint8([3, 255])) == 4 + 255**2
    assert ib.sqeuclidean(np.int64([1, 0]), np.int64([3, 2])) == 8
    assert ib.total_variation([True, False], [False, True]) == 1
    np.save(tmp_path / "rows.npy", single)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert np.array_equal(ib.pdist(mapped, "js"), ib.pdist(single, "js"))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("name", "entry", "message"),
    [
        ("js", np.nan, "row 2, column 1 of Y is NaN"),
        ("sqeuclidean", -np.inf, "row 2, column 1 of Y is infinite"),
        ("generalized_kl", -0.5, r"row 2, column 1 of Y is negative \(-0.5\)"),
        ("logistic", 1.5, "row 2, column 1 of Y is 1.5, .* between 0 and 1"),
        ("beta:-1", 0, "row 2, column 1 of Y is 0, .* above 0"),
        ("kl", 0.2502, r"row 2 of Y sums to 1.0002, .*infobench.normalize"),
    ],
)
def test_bad_entries_are_named(name, entry, message, container):
    good = ROWS[[0, 0, 2]]
    bad = good.copy()
    bad[2, 1] = entry
    with pytest.raises(ValueError, match=message):
        ib.pairwise(container(good), container(bad), name)
    with pytest.raises(ValueError, match="row 0"):
        ib.divergence(name)(bad[2], bad[2])


def test_the_first_bad_row_is_named_in_a_large_matrix():
    X = np.full((600_000, 2), 0.5)
    X[[400_001, 590_000], 1] = np.nan
    with pytest.raises(ValueError, match="row 400001, column 1"):
        ib.js(X, X[0])


@pytest.mark.parametrize(
    ("p", "message"),
    [
        ([[1, 0], [1]], "differ in length"),
        (["a", "b"], "real numbers"),
        (pd.DataFrame({"x": [1.0], "taxon": ["Bacteria"]}), r"p\[0, 1\] is 'Bacteria'"),
        (np.array([1j, 0]), "real numbers"),
        (np.ma.array([1, 0], mask=[0, 1]), r"p\[1\] is masked"),
        (0.5, "vector or a matrix"),
        (np.full((1, 2, 2), 0.5), "1 × 2 rows and q has 3"),
        (np.array([]), "no coordinates"),
        (np.eye(2), "2 rows and q has 3.*pairwise"),
    ],
)
def test_bad_shapes_and_types_are_named(p, message):
    with pytest.raises(ValueError, match=message):
        ib.js(p, np.full((3, 2), 0.5))


def test_a_matrix_takes_no_leading_axes():
    with pytest.raises(ValueError, match="vector or a matrix"):
        ib.pairwise(np.full((1, 1, 2), 0.5), divergence="js")


def test_labels_are_matched_and_never_paired_by_position():
    frame = pd.DataFrame(ROWS, index=list("xyz"), columns=list("abc"))
    shuffled = frame.loc[list("zxy"), list("cab")]
    assert not ib.kl(frame, shuffled).any()
    assert ib.kl(frame.loc["x"], shuffled.loc["x"]) == 0
    assert np.array_equal(ib.kl(frame, shuffled.loc["x"]), ib.kl(ROWS, ROWS[0]))
    assert np.array_equal(
        ib.pairwise(frame, shuffled, "kl"), ib.pairwise(ROWS, ROWS[[2, 0, 1]], "kl")
    )
    assert ib.distortion(frame, shuffled, "js").max_ratio == pytest.approx(1)
    with pytest.raises(ValueError, match=r"coordinate labels.*only X has \['c'\]"):
        ib.pairwise(frame, frame.rename(columns={"c": "d"}), "kl")
    with pytest.raises(ValueError, match=r"row labels.*only p has \['x'\]"):
        ib.kl(frame, frame.rename(index={"x": "w"}))
    with pytest.raises(ValueError, match="repeat"):
        ib.kl(pd.Series(ROWS[0], list("aab")), pd.Series(ROWS[0], list("aba")))


def test_normalize():
    counts = pd.DataFrame([[1, 3], [0, 0]], index=["s1", "s2"], columns=["a", "b"])
    expected = pd.DataFrame([[1 / 3, 2 / 3], [0.5, 0.5]], counts.index, counts.columns)
    pd.testing.assert_frame_equal(ib.normalize(counts, pseudocount=1), expected)
    assert ib.normalize([1e308, 1e308]).tolist() == ib.normalize([5e-324] * 2).tolist() == [0.5] * 2
    assert ib.normalize(sparse.csr_array([[1, 0, 3]])).data.tolist() == [0.25, 0.75]
    for rows in (counts, sparse.csr_array(counts)):
        with pytest.raises(ValueError, match="row 1 of X is all zero"):
            ib.normalize(rows)
    with pytest.raises(ValueError, match="negative"):
        ib.normalize([1, -1], 2)
    with pytest.raises(ValueError, match="pseudocount"):
        ib.normalize([1, 1], -1)


@pytest.mark.parametrize("name", CATALOGUE)
def test_names_and_pickles_resolve_to_the_same_record(name):
    D = ib.divergence(name)
    assert ib.divergence(D.name) is ib.divergence(D) is pickle.loads(pickle.dumps(D)) is D
    assert ":" in name or getattr(ib, name) is (ib.emd if D is ib.emd() else D)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("helinger", "nearest known: hellinger"),
        ("reverse:KL", "nearest known: kl"),
        ("reny:2", "renyi:<number>"),
        ("alpha", "takes a number"),
        ("alpha:nan", "real number"),
        ("renyi:0", "above 0"),
        ("sqmmd", r"infobench.sqmmd\("),
        (max, "infobench.bregman"),
    ],
)
def test_bad_names_get_advice(name, message):
    with pytest.raises(ValueError, match=message):
        ib.divergence(name)
