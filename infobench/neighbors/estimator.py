"""`NearestNeighbors`."""

import math
import warnings
from itertools import pairwise, starmap
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted

from infobench.divergences import catalogue
from infobench.divergences.record import Divergence
from infobench.kernels.arguments import one_of, whole_number
from infobench.neighbors.choice import ALGORITHMS
from infobench.neighbors.index import Index
from infobench.neighbors.remote import RemoteIndex
from infobench.rows.estimators import RowsEstimator
from infobench.rows.inputs import Rows, as_rows
from infobench.search.found import Work

_MODES = ("connectivity", "distance")


class InfiniteNeighborsWarning(UserWarning):
    """Some of the neighbours returned are infinitely far away."""


class NearestNeighbors(RowsEstimator):
    """The rows with the smallest D(query‖row) under any divergence, exactly by default.

    For D(row‖query), pass the divergence's `.reversed`. Neighbours come nearest first, ties by
    index, and rows at infinity last.

    Parameters
    ----------
    n_neighbors : int
    divergence : str or Divergence
        Required.
    algorithm : {"auto", "brute", "balltree", "kdtree", "vafile"}
        "brute" takes everything. The others need dense rows; "kdtree" a sum over coordinates,
        its root or a quadratic form, and "balltree" and "vafile" a Bregman divergence.
    eps : float
        The j-th value of `kneighbors` may be up to 1 + eps times the j-th smallest.
    radius : float
        The default of `radius_neighbors`, which is always exact.
    scheduler : str, or Dask's Cluster or Client, optional
        Searches blocks of queries there.
    recall : float, optional
        Search approximately where that pays, and find this share of the true neighbours of
        queries like the fitted rows. Values stay true for their rows. `fit` tunes the search for
        up to `n_neighbors`; the first request for more tunes it for those.

    Attributes
    ----------
    divergence_ : Divergence
    n_samples_fit_, n_features_in_ : int
    recall_ : float
        As measured on held-out rows; 1 for exact search.

    Examples
    --------
    >>> import infobench as ib
    >>> rows = [[0.1, 0.9], [0.5, 0.5], [0.8, 0.2]]
    >>> search = ib.NearestNeighbors(2, divergence="kl").fit(rows)
    >>> values, indices = search.kneighbors([[0.6, 0.4]])
    >>> values.round(3), indices
    (array([[0.02 , 0.105]]), array([[1, 2]]))
    """

    scheduler = None  # for estimators that were pickled without it
    recall: float | None = None  # likewise
    _takes_implicit_rows = True

    def __init__(
        self,
        n_neighbors: int = 5,
        divergence: str | Divergence | None = None,
        *,
        algorithm: str = "auto",
        eps: float = 0.0,
        radius: float = 1.0,
        scheduler: Any = None,
        recall: float | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.divergence = divergence
        self.algorithm = algorithm
        self.eps = eps
        self.radius = radius
        self.scheduler = scheduler
        self.recall = recall

    def fit(self, X: Any, y: Any = None) -> NearestNeighbors:
        """Index a copy of the rows of X, dense or scipy.sparse. `y` is ignored."""
        if self.divergence is None:
            raise ValueError("NearestNeighbors needs a divergence, as in divergence='js'")
        divergence = catalogue.divergence(self.divergence)
        algorithm = one_of(self.algorithm, "algorithm", ALGORITHMS)
        k, eps = whole_number(self.n_neighbors, "n_neighbors"), at_least_0(self.eps, "eps")
        at_least_0(self.radius, "radius", finite=False)
        recall = _checked_recall(self.recall, algorithm, eps)
        self.__dict__.pop("_index", None)  # a fit that fails leaves no old rows to answer from
        rows = self._checked_rows(X, divergence.domain, fitting=True)
        divergence.check(rows[:0], "X")  # for the width, and the kind of rows
        self._index = Index(divergence, rows, algorithm, min(k, rows.shape[0]), eps, recall)
        self.divergence_, self.n_samples_fit_ = divergence, rows.shape[0]
        self.recall_ = self._index.approximate.recall if self._index.approximate else 1.0
        return self

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Each query's nearest rows.

        Parameters
        ----------
        X : matrix, optional
            The queries. By default the fitted rows, and then no row is its own neighbour.
        n_neighbors : int, optional
        return_distance : bool

        Returns
        -------
        values, indices : arrays of shape (queries, n_neighbors)
            Or the indices alone. Values are float32 if the rows and the queries both are.

        Warns
        -----
        InfiniteNeighborsWarning
        """
        values, indices = self._nearest(X, n_neighbors)
        return (values, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> csr_matrix | csr_array:
        """`kneighbors` as a sparse matrix of queries × rows, holding ones or divergences.

        With mode="distance" it suits scikit-learn's `metric="precomputed"`: each row is sorted
        by value, and zeros are stored.
        """
        one_of(mode, "mode", _MODES)
        values, indices = self._nearest(X, n_neighbors)
        sizes = np.full(len(values), values.shape[1])
        return self._graph(sizes, values.ravel(), indices.ravel(), mode)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = True,
    ) -> Any:
        """The rows with D(query‖row) ≤ radius, as object arrays with an array for each query.

        The arguments are as for `kneighbors`. Results are sorted, whatever `sort_results` says.
        """
        sizes, *flat = self._within(X, radius)
        parts = list(starmap(slice, pairwise([0, *np.cumsum(sizes).tolist()])))
        values, indices = (np.fromiter((a[p] for p in parts), object, len(parts)) for a in flat)
        return (values, indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = True,
    ) -> csr_matrix | csr_array:
        """`radius_neighbors` as a sparse matrix, like `kneighbors_graph`."""
        one_of(mode, "mode", _MODES)
        return self._graph(*self._within(X, radius), mode)

    def search_work(self, X: Any = None, n_neighbors: int | None = None) -> Work:
        """Search as `kneighbors` does, and count the work. Identical rows count once.

        Returns
        -------
        examined, evaluated, nodes : integer arrays with an entry for each query
            A named tuple: the rows that no tree or VA-file ruled out, those of them whose exact
            value was computed, and the nodes of a tree that were considered.

        Examples
        --------
        >>> import infobench as ib
        >>> X = ib.datasets.dirichlet(10_000, 3, random_state=0)
        >>> search = ib.NearestNeighbors(5, "kl", algorithm="kdtree").fit(X)
        >>> bool(search.search_work(X[:100]).examined.mean() < 500)
        True
        """
        request = self._request(X, n_neighbors)
        return Work(*self._index.work(*request).T)

    def __sklearn_is_fitted__(self) -> bool:
        return "_index" in self.__dict__

    @property
    def _searcher(self) -> Index | RemoteIndex:
        return self._index if self.scheduler is None else RemoteIndex(self._index, self.scheduler)

    def _queries(self, X: Any) -> Rows:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if X is None:
            return self._index.distinct.all_rows(self._index.dtype)
        is_plain = type(X) is np.ndarray and X.dtype.kind == "f" and self._labelled_columns is None
        if not (is_plain and X.shape[1:] == (self.n_features_in_,) and len(X)):
            queries = self._checked_rows(X, self.divergence_.domain, fitting=False)
            self.divergence_.check(queries[:0], "X")
            return queries
        # scikit-learn's validation would take longer than a search.
        queries = as_rows(X, "X")
        self.divergence_.check(queries, "X")
        return queries

    def _request(self, X: Any, n_neighbors: int | None) -> tuple[Rows, int, float]:
        """The queries, k and eps for the index. A fitted row finds itself too."""
        queries, own = self._queries(X), X is None
        k = whole_number(self.n_neighbors if n_neighbors is None else n_neighbors, "n_neighbors")
        if k + own > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors is {k}, but n_samples_fit is {self.n_samples_fit_}"
                + (", and a row is not its own neighbour" if own else "")
            )
        return queries, k + own, at_least_0(self.eps, "eps")

    def _nearest(self, X: Any, n_neighbors: int | None) -> tuple[np.ndarray, np.ndarray]:
        queries, k, eps = self._request(X, n_neighbors)
        values, indices = self._searcher.nearest(queries, k, eps)
        if X is None:
            itself = indices == np.arange(len(indices))[:, None]
            itself[:, -1] |= ~itself.any(axis=1)  # earlier copies crowded it out
            values, indices = (found[~itself].reshape(-1, k - 1) for found in (values, indices))
        return self._reported(values, queries.dtype == np.float32), indices

    def _within(self, X: Any, radius: float | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        queries, own = self._queries(X), X is None
        radius = at_least_0(self.radius if radius is None else radius, "radius", finite=False)
        sizes, values, indices = self._searcher.within(queries, radius)
        if own:
            others = indices != np.repeat(np.arange(len(sizes)), sizes)
            sizes, values, indices = sizes - 1, values[others], indices[others]
        return sizes, self._reported(values, queries.dtype == np.float32), indices

    def _reported(self, values: np.ndarray, may_be_single: bool) -> np.ndarray:
        """The values in their dtype, with a warning if any is infinite."""
        if may_be_single and self._index.dtype == np.float32:
            with np.errstate(over="ignore"):
                values = values.astype(np.float32)
        infinite = np.count_nonzero(np.isinf(values))
        if infinite:
            warnings.warn(
                f"{infinite:,} of these {values.size:,} neighbours are infinitely "
                f"far under {self.divergence_.name}, so they come last, by index. Zeros are the "
                "usual cause: smooth them with infobench.smooth(X, 0.01), or use "
                "'js', which is always finite. For unequal depths, use infobench.rarefy first",
                InfiniteNeighborsWarning,
                stacklevel=4,
            )
        return values

    def _graph(
        self, sizes: np.ndarray, values: np.ndarray, indices: np.ndarray, mode: str
    ) -> csr_matrix | csr_array:
        data = values if mode == "distance" else np.ones_like(values)
        bounds = np.concatenate([[0], np.cumsum(sizes)])
        kind = csr_array if get_config()["sparse_interface"] == "sparray" else csr_matrix
        return kind((data, indices, bounds), shape=(len(sizes), self.n_samples_fit_))


def _checked_recall(recall: Any, algorithm: str, eps: float) -> float:
    if recall is None:
        return 1.0
    if isinstance(recall, bool) or not (isinstance(recall, Real) and 0 < float(recall) <= 1):
        raise ValueError(f"recall must be above 0 and at most 1, as in 0.95; got {recall!r}")
    if eps:
        raise ValueError("recall and eps are two ways to approximate; give only one of them")
    if algorithm not in ("auto", "brute"):
        raise ValueError(
            f"recall chooses its own method, so it cannot take algorithm={algorithm!r}"
        )
    return float(recall)


def at_least_0(value: Any, name: str, finite: bool = True) -> float:
    is_number = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    if not (is_number and value >= 0 and (value < math.inf or not finite)):
        kind = "finite number" if finite else "number"
        raise ValueError(f"{name} must be a {kind}, at least 0; got {value!r}")
    return float(value)
