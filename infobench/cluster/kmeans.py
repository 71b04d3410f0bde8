"""The k-means estimator, and its seeding."""

import math
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from infobench.cluster.centroids import centroid_rule, check_centroids_exist
from infobench.cluster.problem import Problem
from infobench.cluster.runs import Runs
from infobench.cluster.starts import STARTS, seed_indices
from infobench.divergences import catalogue
from infobench.divergences.bregman import sqeuclidean
from infobench.divergences.record import Divergence
from infobench.kernels.arguments import number_between, one_of, whole_number
from infobench.kernels.memory import allocate
from infobench.kernels.random import Seed, generator
from infobench.rows.containers import (
    aligned,
    in_order,
    labels_along,
    unwrapped,
)
from infobench.rows.distinct import count_distinct, first_copies
from infobench.rows.entries import take
from infobench.rows.estimators import RowsEstimator
from infobench.rows.inputs import Rows, alike, as_dense, as_rows, in_float64, is_logits
from infobench.search.centres import NearestCentre
from infobench.search.found import NOWHERE
from infobench.tiles.matrices import fill_matrix

# A fit holds about this many arrays of the centres' size.
_CENTRE_COPIES = 6
# Small enough that the mass a centre lacks decides between infinite divergences.
_TIE_BREAK = 2.0**-40
# Shared, so that one `random_state` gives `KMeans` and `kmeans_plusplus` the same seeds.
_STREAM = "k-means"


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, RowsEstimator):
    """k-means that minimises Σ weight·D(row‖centre), with each divergence's true centroid.

    Parameters
    ----------
    n_clusters : int
    divergence : str or Divergence
        Required: a Bregman divergence or its reverse, "sqhellinger" or "js".
    init : {"k-means++", "hellinger", "sampling"} or array of shape (n_clusters, n_features)
        From an array, the fit is exactly Lloyd's iteration, with ties to the first centre. From
        the others, rows with zeros get further steps, without which the iteration would stall.
    n_init : "auto" or int
        The best of this many runs is kept. "auto" is 8 for small inputs, and falls to 1 for
        large ones.
    max_iter : int
        The most passes over the rows in one run.
    tol : float
        Stop once Σ D(new centre‖old centre) is at most `tol` times the rows' mean divergence
        from their centroid, for each column. With 0, stop only when no label changes.
    random_state : int, Generator or None

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest centre. No cluster is empty.
    inertia_ : float
        The cost of those labels and centres.
    n_iter_ : int

    Examples
    --------
    >>> import numpy as np
    >>> import infobench as ib
    >>> model = ib.KMeans(2, divergence="kl", random_state=0).fit(np.eye(3))
    >>> round(model.inertia_, 6)  # 2 ln 2
    1.386294
    """

    _takes_implicit_rows = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        divergence: str | Divergence | None = None,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Seed = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.divergence = divergence
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`, dense or sparse. Rows of weight 0 are only labelled."""
        if self.divergence is None:
            raise ValueError("KMeans needs a divergence, as in KMeans(8, divergence='kl')")
        divergence = catalogue.divergence(self.divergence)
        centroid_rule(divergence)
        count = whole_number(self.n_clusters, "n_clusters")
        runs = (
            None if self.n_init == "auto" else whole_number(self.n_init, "n_init, if not 'auto',")
        )
        max_iter = whole_number(self.max_iter, "max_iter")
        tol = 0.0 if self.tol == 0 else number_between(self.tol, "tol, if not 0,", 0)
        rng = generator(self.random_state, _STREAM)
        rows = _for_centres(self._checked_rows(X, divergence.domain, fitting=True))
        divergence.check(take(rows, slice(1)), "X")  # for the width
        given = _checked_weights(X, sample_weight, rows.shape[0])
        # A power of two keeps the weights' ratios exact, and their sums in range.
        exponent = math.frexp(given.max())[1]
        weights = np.ldexp(given, -exponent)
        counted = np.flatnonzero(weights)
        places = np.arange(len(counted))
        problem = Problem(divergence, _subset(rows, counted), weights[counted])
        if isinstance(self.init, str):
            start = STARTS[one_of(self.init, "init, if not an array,", STARTS)]
            problem, firsts, places = _merged(problem)
            _check_count(count, len(firsts), rows, counted)
        else:
            centres = self._given_centres(X, rows, divergence, count)
            _check_count(count, count_distinct(problem.rows, count), rows, counted)
        check_centroids_exist(problem)
        allocate((_CENTRE_COPIES, count, rows.shape[1]), np.float64, "ask for fewer clusters")

        fits = Runs(problem, count, max_iter, tol)
        if isinstance(self.init, str):
            found = fits.best_of(start, runs, rng)
        else:
            found = fits.from_centres(centres)
        self._divergence, self.cluster_centers_ = divergence, np.array(found.centres)
        self.labels_ = np.empty(len(weights), np.intp)
        self.labels_[counted] = found.labels[places]
        if len(counted) < len(weights):
            self.labels_[weights == 0] = self._nearest(take(rows, np.flatnonzero(weights == 0)))
        with np.errstate(over="ignore"):
            self.inertia_ = float(np.ldexp(fits.cost(found), exponent))
        self.n_iter_, self._n_features_out = found.passes, count
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each row's nearest centre.

        A row that is infinitely far from all of them, as a text with an unseen word is under KL,
        gets the one that would be nearest if centres were smoothed a little.
        """
        return self._nearest(self._rows(X))

    def transform(self, X: Any) -> np.ndarray:
        """The matrix of D(row‖centre)."""
        rows = self._rows(X)
        rows, centres = alike(rows, as_rows(self.cluster_centers_, "centres"), ("X", "centres"))
        matrix = allocate((rows.shape[0], centres.shape[0]), rows.dtype, "use predict")
        fill_matrix(matrix, self._divergence, rows, centres)
        return matrix

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the cost of these rows, each at its nearest centre; −inf if one has none."""
        rows = self._rows(X)
        weights = _checked_weights(X, sample_weight, rows.shape[0])
        nearest = self._search(_subset(rows, np.flatnonzero(weights)))
        labels = nearest.labels(self.cluster_centers_).clip(min=0)
        with np.errstate(over="ignore"):
            return -float(
                (nearest.costs(self.cluster_centers_, labels) * weights[weights > 0]).sum()
            )

    def _rows(self, X: Any) -> Rows:
        check_is_fitted(self, "cluster_centers_")
        rows = self._checked_rows(X, self._divergence.domain, fitting=False)
        self._divergence.check(take(rows, slice(0)), "X")
        return _for_centres(rows)

    def _given_centres(self, X: Any, rows: Rows, divergence: Divergence, count: int) -> np.ndarray:
        shape = count, rows.shape[1]
        init = aligned(X, self.init, ("X", "init"), axes=(-1,))
        divergence.domain.check_labels(init, "init")
        centres = as_rows(init, "init")
        if centres.shape != shape:
            raise ValueError(
                f"init must have the shape (n_clusters, columns) = {shape}; got {centres.shape}"
            )
        with np.errstate(over="ignore"):
            centres = as_rows(as_dense(centres).astype(rows.dtype), "init")
        divergence.check(centres, "init")
        return centres

    def _search(self, rows: Rows, divergence: Divergence | None = None) -> NearestCentre:
        if rows.dtype != np.result_type(rows.dtype, self.cluster_centers_.dtype):
            rows = in_float64(rows)
        return NearestCentre(divergence or self._divergence, rows)

    def _nearest(self, rows: Rows) -> np.ndarray:
        centres = self.cluster_centers_
        labels = self._search(rows).labels(centres)
        lost = np.flatnonzero(labels == NOWHERE)
        if len(lost) and self._divergence.poles[1]:
            smoothed = centres.clip(min=_TIE_BREAK)
            if 1 in self._divergence.poles[1]:
                smoothed = smoothed.clip(max=1 - max(_TIE_BREAK, np.finfo(centres.dtype).epsneg))
            labels[lost] = self._search(take(rows, lost)).labels(smoothed)
            lost = np.flatnonzero(labels == NOWHERE)
        if len(lost):  # no smoothing of the centres helps
            labels[lost] = self._search(take(rows, lost), sqeuclidean).labels(centres)
        return labels.clip(min=0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    divergence: str | Divergence,
    n_local_trials: int | None = None,
    random_state: Seed = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Seeds for k-means, each drawn in proportion to D(row‖nearest earlier seed).

    With the same `random_state`, they are those from which the first run of `KMeans` starts.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
    n_clusters : int
        At most the number of distinct rows.
    divergence : str or Divergence
        One that `KMeans` takes. If zeros put rows infinitely far from a seed, divergences are
        taken from the seed moved a tenth of the way to the mean of the distinct rows.
    n_local_trials : int, optional
        Each seed after the first is the best of this many draws; 2 + ⌊ln n_clusters⌋ by default.
        With 1 it is the seeding whose cost Ackermann and Blömer bound.
    random_state : int, Generator or None

    Returns
    -------
    centres : ndarray of shape (n_clusters, n_features)
        Distinct rows of `X`, dense, in the order in which they were drawn.
    indices : ndarray of shape (n_clusters,)
        Their positions in `X`; of equal rows, the first.

    Examples
    --------
    >>> import infobench as ib
    >>> X = [[0.9, 0.1], [0.9, 0.1], [0.2, 0.8]]
    >>> centres, indices = ib.kmeans_plusplus(X, 2, divergence="kl", random_state=0)
    >>> sorted(indices.tolist())
    [0, 2]
    """
    divergence = catalogue.divergence(divergence)
    centroid_rule(divergence)
    count = whole_number(n_clusters, "n_clusters")
    if n_local_trials is not None:
        n_local_trials = whole_number(n_local_trials, "n_local_trials, if not None,")
    rng = generator(random_state, _STREAM)
    X = unwrapped(X, "X")
    divergence.domain.check_labels(X, "X")
    rows = _for_centres(as_rows(X, "X", implicit=True))
    if not rows.shape[0]:
        raise ValueError("X has no rows to draw seeds from")
    divergence.check(rows, "X")
    problem, firsts, _ = _merged(Problem.unweighted(divergence, rows))
    _check_count(count, len(firsts), rows, np.arange(rows.shape[0]))
    centres = allocate((count, rows.shape[1]), rows.dtype, "ask for fewer clusters")
    indices = firsts[seed_indices(problem, count, rng, n_local_trials)]
    centres[:] = as_dense(take(rows, indices))
    return centres, indices


def _for_centres(rows: Rows) -> Rows:
    """Logits get float64 centres, since their probabilities are often too small for float32."""
    return in_float64(rows) if is_logits(rows) else rows


def _merged(problem: Problem) -> tuple[Problem, np.ndarray, np.ndarray]:
    """Equal rows as one, in an order that their values alone decide.

    With it come the number of each one's first copy, and each row's place among those.
    """
    first, hashes, _ = first_copies(problem.rows)
    firsts, places = np.flatnonzero(first == np.arange(len(first))), np.empty_like(first)
    firsts = firsts[np.argsort(hashes[firsts])]
    places[firsts] = np.arange(len(firsts))
    places = places[first]
    weights = np.bincount(places, problem.weights)
    return Problem(problem.divergence, take(problem.rows, firsts), weights), firsts, places


def _subset(rows: Rows, chosen: np.ndarray) -> Rows:
    return rows if len(chosen) == rows.shape[0] else take(rows, chosen)


def _checked_weights(X: Any, sample_weight: Any, count: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(count)
    rows, given = labels_along(unwrapped(X, "X"), -2), unwrapped(sample_weight, "sample_weight")
    what, names = "the labels of X's rows and sample_weight", ("X", "sample_weight")
    weights = np.asarray(in_order(rows, given, -1, what, names), np.float64)
    if weights.shape not in ((), (count,)):
        raise ValueError(
            f"sample_weight must hold a number for each of the {count} rows, "
            f"but its shape is {weights.shape}"
        )
    weights = np.broadcast_to(weights, count)
    for row in np.flatnonzero(~((weights >= 0) & (weights < np.inf)))[:1]:
        raise ValueError(
            f"sample_weight[{row}] is {weights[row]:g}, but weights must be finite and at least 0"
        )
    if not weights.any():
        raise ValueError("every sample_weight is zero; at least one weight must be above zero")
    return weights


def _check_count(count: int, distinct: int, rows: Rows, counted: np.ndarray) -> None:
    if count > distinct:
        which = "" if len(counted) == rows.shape[0] else " of positive weight"
        raise ValueError(
            f"n_clusters={count} is more than the {distinct} distinct rows{which} in X "
            f"(n_samples={rows.shape[0]}); ask for at most {distinct}"
        )
