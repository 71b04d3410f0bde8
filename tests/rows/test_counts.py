import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.stats import chisquare, multivariate_hypergeom

import infobench as ib

COUNTS = pd.DataFrame([[30, 0, 10], [2, 5, 3]], ["x", "y"], list("abc"))
SHARES = COUNTS.div(COUNTS.sum(axis=1), axis=0)


@pytest.mark.parametrize("form", [np.array, csr_array, lambda x: x.tolist(), np.float32])
def test_smooth_is_the_mixture(form):
    X, background = SHARES.to_numpy(), np.array([0.5, 0.25, 0.25])
    given = form(X)
    np.testing.assert_allclose(ib.smooth(given, 0.3), 0.7 * X + 0.1, rtol=1e-7)
    expected = [X[0], 0.75 * X[1] + 0.25 * background]
    np.testing.assert_allclose(ib.smooth(given, [0, 0.25], background), expected, rtol=1e-7)
    np.testing.assert_allclose(ib.smooth(given, 0), X, rtol=1e-7)


def test_smooth_matches_weights_and_background_by_label():
    weights, background = pd.Series({"y": 1, "x": 0}), pd.Series({"c": 0.7, "a": 0.2, "b": 0.1})
    found = ib.smooth(SHARES, weights, background)
    assert found.to_dict("list") == {"a": [0.75, 0.2], "b": [0, 0.1], "c": [0.25, 0.7]}
    assert ib.smooth(SHARES.loc["x"], 1, background).to_dict() == background.to_dict()
    with pytest.raises(ValueError, match="labels"):
        ib.smooth(SHARES, weights.rename({"x": "z"}))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((COUNTS, 0.1), "sums to 40"),
        ((SHARES, 1.5), "between 0 and 1"),
        ((SHARES, [0.1, np.nan]), "between 0 and 1"),
        ((SHARES, [0.1] * 3), "one for each of 2 rows"),
        ((SHARES, "0.1"), "must be a number"),
        ((SHARES, 0.1, [1, 1, 1]), "background sums to 3"),
        ((SHARES, 0.1, [0.5, 0.5]), "3 entries"),
    ],
)
def test_smooth_refuses(arguments, message):
    with pytest.raises(ValueError, match=message):
        ib.smooth(*arguments)


@pytest.mark.parametrize("largest", [10**9, 0], ids=["NumPy's sampler", "huge totals"])
def test_rarefy_follows_the_hypergeometric_law(monkeypatch, largest):
    monkeypatch.setattr("infobench.rows.counts._MOST_FOR_NUMPY", largest)
    drawn = ib.rarefy([[3, 0, 4, 2]] * 3000, 5, random_state=0)
    outcomes, found = np.unique(drawn, axis=0, return_counts=True)
    chances = multivariate_hypergeom.pmf(outcomes, [3, 0, 4, 2], 5)
    assert chances.sum() == pytest.approx(1) and chisquare(found, 3000 * chances).pvalue > 0.001


def test_rarefy_keeps_the_form_and_leaves_its_input():
    dense, sparse = COUNTS.to_numpy(copy=True), csr_array(COUNTS.to_numpy())
    found = ib.rarefy(COUNTS, 10, random_state=1)
    assert found.loc["y"].to_dict() == {"a": 2, "b": 5, "c": 3} and found.loc["x"].sum() == 10
    assert np.array_equal(ib.rarefy(dense, 10, 1), found)
    assert np.array_equal(ib.rarefy(sparse, 10, 1).toarray(), found)
    assert np.array_equal(dense, COUNTS) and np.array_equal(sparse.toarray(), COUNTS)
    assert ib.rarefy([3e12, 0, 1e12], 4000, 0) == pytest.approx([3000, 0, 1000], abs=120)


@pytest.mark.parametrize(
    ("counts", "depth", "message"),
    [
        (COUNTS, 11, r"row 1 \('y'\) of counts sums to 10, less than the depth 11"),
        (SHARES, 1, "row 0, column 0 .* whole numbers"),
        ([[-1, 5]], 1, "negative"),
        (COUNTS, 0, "depth must be"),
        (COUNTS, 2.5, "depth must be"),
    ],
)
def test_rarefy_refuses(counts, depth, message):
    with pytest.raises(ValueError, match=message):
        ib.rarefy(counts, depth)
