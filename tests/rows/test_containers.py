"""Labels are never paired by position, and masks never lost, whatever holds them."""

from collections import deque, namedtuple

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import infobench as ib
from infobench import geometry

ROWS = np.array([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7], [0.3, 0.3, 0.4], [0.5, 0.25, 0.25]])
FRAME = pd.DataFrame(ROWS, columns=["red", "green", "blue"])
SHUFFLED = FRAME[["blue", "red", "green"]]


def series_of(frame):
    return [row for _, row in frame.iterrows()]


WRAPPERS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "arrow batch": pa.RecordBatch.from_pandas,
    "polars struct": lambda frame: pl.from_pandas(frame).to_struct(),
    "xarray": xr.DataArray,
    "xarray, with no index": lambda f: xr.DataArray(
        f.to_numpy(), {"n": ("c", list(f))}, ("r", "c")
    ),
    "list of series": series_of,
    "deque of series": lambda frame: deque(series_of(frame)),
    "values of a dict": lambda frame: dict(enumerate(series_of(frame))).values(),
    "named tuples": lambda frame: list(frame.itertuples(index=False)),
}


@pytest.mark.parametrize("second", WRAPPERS)
@pytest.mark.parametrize("first", ["pandas", "polars", "list of series"])
def test_columns_are_matched_by_name(first, second):
    X, Y = WRAPPERS[first](FRAME), WRAPPERS[second](SHUFFLED)
    expected = ib.pairwise(ROWS, ROWS.copy(), "kl")
    assert np.array_equal(ib.pairwise(X, Y, "kl"), expected)
    np.testing.assert_allclose(ib.kl(ib.normalize(X), ib.normalize(Y)), 0, atol=1e-30)
    assert list(geometry.voronoi(X, "kl").locate(Y)) == [0, 1, 2, 3]
    assert list(ib.KMeans(4, divergence="kl", init=Y).fit(X).labels_) == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="same order"):
        ib.NearestNeighbors(1, "kl").fit(X).kneighbors(Y)
    with pytest.raises(ValueError, match="same order"):
        ib.pairwise(Y, divergence=ib.sqmahalanobis(FRAME.T @ FRAME))
    with pytest.raises(ValueError, match="only X has \\['red'\\]"):
        ib.pairwise(X, WRAPPERS[second](SHUFFLED.rename(columns={"red": "pink"})), "kl")


def test_the_rows_of_a_list_are_matched_with_each_other():
    a = pd.Series({"red": 0.7, "green": 0.2, "blue": 0.1})
    b = pd.Series({"blue": 0.7, "green": 0.2, "red": 0.1})
    assert ib.pairwise([a, b], divergence="js")[0, 1] == pytest.approx(0.253101615443, rel=1e-11)
    assert ib.js(a, namedtuple("B", b.index)(*b)) == ib.js(a, b) > 0.25
    with pytest.raises(ValueError, match=r"only X\[0\] has \['red'\]"):
        ib.pairwise([a, b.rename({"red": "pink"})], divergence="js")


def test_rows_without_labels_go_by_position_beside_rows_with_them():
    named = FRAME.set_axis(list("wxyz"))
    assert not ib.kl(named, pl.from_pandas(SHUFFLED)).any()
    weights = pd.Series([1, 0, 0, 0], list("wxyz"))
    assert not ib.kl(named, series_of(named)[::-1]).any()
    relabelled = ib.normalize(pl.from_pandas(FRAME)).set_axis(named.index)
    assert not ib.kl(relabelled, relabelled[::-1]).any()
    assert ib.kl(series_of(named)[:2], series_of(named)[2:]).all()
    with pytest.raises(ValueError, match="transpose one"):
        ib.euclidean(xr.DataArray(ROWS[:3]), xr.DataArray(ROWS[:3]).T)
    for X in (series_of(named), named[::-1], pl.from_pandas(FRAME)):
        model = ib.KMeans(1, divergence="kl").fit(X, sample_weight=weights)
        np.testing.assert_allclose(model.cluster_centers_, ROWS[:1])


def test_numbered_columns_are_not_paired_with_named_ones():
    search = ib.NearestNeighbors(1, "kl").fit(FRAME)
    with pytest.raises(ValueError, match=r"labels.*differ"):
        search.kneighbors(FRAME.set_axis([2, 0, 1], axis=1))


def test_labels_reach_mds_and_the_geometry():
    names = list("wxyz")
    distances = pd.DataFrame(ib.pairwise(ROWS, divergence="hellinger"), names, names)
    start, mds = pd.DataFrame(ROWS[:, :2], names), ib.MDS(2)
    expected = mds.fit_transform(distances.to_numpy(), init=start.to_numpy())
    assert np.array_equal(mds.fit_transform(distances[names[::-1]], init=start[::-1]), expected)
    local = geometry.local_mahalanobis(FRAME.iloc[0], "kl")
    for call in (geometry.generator, geometry.conjugate, geometry.voronoi, ib.pdist):
        with pytest.raises(ValueError, match="same order"):
            call(SHUFFLED, local)


def test_a_mask_is_refused_wherever_it_is():
    masked = np.ma.array([1.0, 2.0], mask=[0, 1])
    with pytest.raises(ValueError, match=r"X\[1\]\[1\] is masked"):
        ib.normalize([[1.0, 1.0], masked])
    with pytest.raises(ValueError, match="is masked"):
        ib.NearestNeighbors(1, "euclidean").fit([masked, masked])
    with pytest.raises(ValueError, match=r"sample_weight\[1\] is masked"):
        ib.KMeans(1, divergence="kl").fit(ROWS[:2], sample_weight=masked)


def test_gensims_pairs_are_named():
    p, q = [(0, np.float32(0.6)), (3, np.float32(0.39))], [(1, 0.99)]
    for call in (lambda: ib.js(p, p), lambda: ib.normalize(p), lambda: ib.pdist([p, q], "js")):
        with pytest.raises(ValueError, match=r"\(topic, share\) pairs"):
            call()
    assert list(ib.pdist([(0, 0.5), (3, 0.5)], "euclidean")) == [3]


class Tensor:
    """What matters here of PyTorch's, which is too large to install for a test."""

    def __init__(self, array, requires_grad=False):
        self.array, self.requires_grad = array, requires_grad

    def __array__(self, dtype=None, copy=None):
        if self.requires_grad or self.array.dtype == ml_dtypes.bfloat16:
            raise RuntimeError("cannot call numpy()")
        return self.array

    def detach(self):
        return Tensor(self.array)

    def double(self):
        return Tensor(self.array.astype(float), self.requires_grad)

    def is_floating_point(self):
        return True

    def element_size(self):
        return self.array.itemsize


@pytest.mark.parametrize("wrap", [np.asarray, lambda X: Tensor(X, requires_grad=True), list])
@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, np.float64])
def test_narrow_floats_and_tensors_are_read(dtype, wrap):
    exact = np.array([[0.5, 0.25, 0.25], [0.125, 0.875, 0.0]])
    given = wrap(exact.astype(dtype))
    assert ib.pdist(given, "js")[0] == ib.pdist(exact, "js")[0]
    assert ib.NearestNeighbors(1, "js").fit(given).kneighbors(given)[1].tolist() == [[0], [1]]
