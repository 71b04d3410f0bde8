import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_sample_images

from infobench import datasets


def dense(rows):
    return rows.toarray() if scipy.sparse.issparse(rows) else rows


@pytest.mark.parametrize("name", datasets.NAMES)
def test_named_sets_are_seeded_distributions(name):
    first, again, other = (dense(datasets.load(name, 21, 50, seed)) for seed in (0, 0, 1))
    assert first.shape == (21, 64 if name == "digits" else 50)
    assert first.min() >= 0
    np.testing.assert_allclose(first.sum(axis=1), 1, rtol=1e-13)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_dirichlet_has_the_variance_of_its_concentration():
    rows = datasets.dirichlet(4000, 10, concentration=0.3, random_state=0)
    assert rows.var() == pytest.approx(0.1 * 0.9 / (10 * 0.3 + 1), rel=0.03)


def test_mixture_rows_are_nearest_their_own_cluster():
    rows, labels = datasets.mixture(90, 20, n_clusters=3, random_state=0, return_labels=True)
    centres = [rows[labels == label].mean(axis=0) for label in range(3)]
    assert np.array_equal(cdist(rows, centres).argmin(axis=1), labels)


@pytest.mark.parametrize("nonzeros", [1, 7, 30])
def test_sparse_rows_have_the_stated_support(nonzeros):
    rows = datasets.sparse(40, 30, nonzeros, random_state=0)
    assert rows.has_canonical_format
    assert set((rows.toarray() > 0).sum(axis=1)) == {nonzeros}


@pytest.mark.parametrize("d", [2, 3, 500])
def test_cap_rows_are_inside_or_on_the_rim(d):
    assert np.sqrt(datasets.cap(50, d, 0)).sum(axis=1).min() > np.sqrt(d - 1)
    np.testing.assert_allclose(np.sqrt(datasets.cap(50, d, 0, rim=True)).sum(1), np.sqrt(d - 1))


def test_close_pairs_span_many_scales():
    rows = datasets.close_pairs(201, 20, random_state=0)
    gaps = abs(rows[:-1:2] - rows[1::2]).sum(axis=1)
    assert 0 < gaps.min() < 1e-6
    assert 1e-2 < gaps.max() < 0.2


def test_eight_colour_bins_are_the_octants_of_the_rgb_cube():
    expected = [
        np.histogramdd(photo[:, left : left + 427].reshape(-1, 3), [[0, 128, 256]] * 3)[0].ravel()
        for photo in load_sample_images().images
        for left in (0, 213)
    ]
    rows = datasets.color_histograms(2 * 214, 8, side=427, random_state=0)
    assert cdist(np.divide(expected, 427**2), rows).min(axis=1).max() < 1e-15


def test_changing_the_digits_does_not_change_the_next_copy():
    rows, labels = datasets.digits(return_labels=True)
    rows[:], labels[:] = 0, 0
    assert all(part.any() for part in datasets.digits(return_labels=True))


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.txt", "a.npy", "a.npz"])
def test_files_are_read_as_they_are(tmp_path, name):
    rows, path = np.arange(12.0).reshape(4, 3), tmp_path / name
    if name == "a.npy":
        np.save(path, rows)
    elif name == "a.npz":
        scipy.sparse.save_npz(path, scipy.sparse.coo_matrix(rows))
    else:
        delimiter = {"a.csv": ",", "a.tsv": "\t", "a.txt": "   "}[name]
        np.savetxt(path, rows, delimiter=delimiter, header="a comment, with a comma")
    assert np.array_equal(dense(datasets.load(path)), rows)
    subset = dense(datasets.load(str(path), n=3, random_state=0))
    assert len({*map(tuple, subset)} & {*map(tuple, rows)}) == 3


@pytest.mark.parametrize("text", ["", "a,b\n1,2\n3,x\n", "1 2\n3\n", "1,,2\n"])
def test_files_that_are_not_numbers_are_refused(tmp_path, text):
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(ValueError, match=r"bad\.csv: "):
        datasets.load(tmp_path / "bad.csv")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: datasets.load("dirichelt"), "neither a file nor one of dirichlet"),
        (lambda: datasets.load("digits", n=2000), "1797 rows, fewer than n=2000"),
        (lambda: datasets.dirichlet(2.5, 3), "n must be a whole number"),
        (lambda: datasets.dirichlet(2, 3, 0), "concentration must be a number above 0"),
        (lambda: datasets.sparse(2, 3, 4), "cannot hold"),
        (lambda: datasets.cap(2, 1), "d must be a whole number, at least 2"),
        (lambda: datasets.photo_patches(2, 10**6), "0 windows"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("divergence", "mu_of"),
    [
        ("kl", lambda low, high: high / low),
        ("reverse:generalized_kl", lambda low, high: high / low),
        ("itakura_saito", lambda low, high: (high / low) ** 2),
        ("exponential", lambda low, high: np.exp(high - low)),
        ("logistic", lambda low, high: 0.25 / (high * (1 - high))),
    ],
)
@pytest.mark.parametrize("mu", [1.01, 500])
def test_a_box_has_the_mu_that_was_asked_for(divergence, mu_of, mu):
    rows = datasets.box(30, 5, mu, divergence, random_state=0)
    assert mu_of(rows.min(), rows.max()) == pytest.approx(mu)
    assert (abs(rows.sum(axis=1) - 1).max() < 1e-12) == (divergence == "kl")


@pytest.mark.parametrize(
    ("divergence", "message"), [("js", "not a Bregman"), ("sqeuclidean", "no cube")]
)
def test_a_box_that_cannot_exist_is_refused(divergence, message):
    with pytest.raises(ValueError, match=message):
        datasets.box(3, 3, 2, divergence)
