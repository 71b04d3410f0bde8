"""Multidimensional scaling in a flat space or on a sphere."""

import math
from typing import Any, Self

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh

from infobench.kernels.arguments import number_between, one_of, whole_number
from infobench.kernels.blas import single_threaded_blas
from infobench.kernels.progress import open_ended
from infobench.kernels.random import Seed, generator
from infobench.kernels.threads import run_tasks, spans
from infobench.projections.place_center import Layout
from infobench.rows.containers import aligned, square, unwrapped
from infobench.rows.domain import NON_NEGATIVE, REALS
from infobench.rows.estimators import RowsEstimator
from infobench.rows.inputs import as_rows, is_sparse

_SLACK = 1e-6  # rounding that a distance matrix may show, relative to its largest entry
_EXACT = 1e-11  # a fit this close, relative to the mean distance, needs no more sweeps
_TILE = 256


class MDS(RowsEstimator):
    """Points whose distances match a given matrix, by PlaceCenter (Agarwal, Phillips and
    Venkatasubramanian).

    Each point in turn moves towards the centre of the places where the others want it. The cost
    never rises, and ends at a local minimum.

    Parameters
    ----------
    n_components : int
        Coordinates of each point. The ordinary sphere has 3.
    space : {"euclidean", "sphere"}
        On the sphere, points are unit vectors and distances are angles, at most π.
    loss : {"squared", "absolute"}
        The cost is the sum of this function of each pair's error. "absolute" resists outliers.
    init : {"classical", "random"} or array of shape (n, n_components)
        The start. "classical" takes the leading eigenvectors of the implied inner products.
    max_iter : int
        The most sweeps over the points.
    tol : float
        Stop once a sweep gains less than this share of the cost.
    random_state : int, Generator or None

    Attributes
    ----------
    embedding_ : ndarray of shape (n, n_components)
    stress_ : float
        The final cost, over pairs i < j.
    stress_history_ : ndarray
        The cost at the start and after each sweep.
    n_iter_ : int

    Examples
    --------
    >>> import infobench as ib
    >>> mds = ib.MDS(random_state=0).fit([[0, 3, 4], [3, 0, 5], [4, 5, 0]])
    >>> mds.embedding_.shape, round(mds.stress_, 9)
    ((3, 2), 0.0)
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        space: str = "euclidean",
        loss: str = "squared",
        init: Any = "classical",
        max_iter: int = 300,
        tol: float = 3e-6,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.space = space
        self.loss = loss
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, init: Any = None) -> Self:
        """Embed the square matrix of distances `X`. `init` overrides the parameter of that name."""
        sphere = one_of(self.space, "space", ("euclidean", "sphere")) == "sphere"
        absolute = one_of(self.loss, "loss", ("squared", "absolute")) == "absolute"
        k = whole_number(self.n_components, "n_components", least=2 if sphere else 1)
        max_iter = whole_number(self.max_iter, "max_iter")
        tol = 0.0 if self.tol == 0 else number_between(self.tol, "tol, if not 0,", 0)
        if is_sparse(X):
            raise ValueError("X must be dense: a sparse matrix would make its gaps zero distances")
        X = square(unwrapped(X, "X"), "X")
        distances = self._checked_rows(X, NON_NEGATIVE, fitting=True)
        wanted, unit = _wanted_distances(distances, sphere)
        init = self.init if init is None else init
        if isinstance(init, str):
            start = _drawn_start(init, wanted, k, sphere, generator(self.random_state, "mds"))
        else:
            init = aligned(X, init, ("X", "init"), axes=(-2,))
            start = _given_start(init, (len(wanted), k), sphere) / unit
        if sphere:
            start /= np.linalg.norm(start, axis=1, keepdims=True)

        layout = Layout(wanted, start, sphere, absolute)
        exact = wanted.size * (_EXACT * wanted.mean()) ** (1 if absolute else 2) / 2
        costs = [layout.cost()]
        for _ in open_ended(range(max_iter)):
            if not costs[-1] > exact:
                break
            layout.sweep()
            costs.append(layout.cost())
            if costs[-2] - costs[-1] <= tol * costs[-1]:
                break
        self.embedding_ = (layout.points * unit).astype(distances.dtype)
        with np.errstate(over="ignore"):
            self.stress_history_ = np.array(costs) * unit * (1.0 if absolute else unit)
        self.stress_, self.n_iter_ = float(self.stress_history_[-1]), len(costs) - 1
        return self

    def fit_transform(self, X: Any, y: Any = None, init: Any = None) -> np.ndarray:
        """`fit`, and return `embedding_`."""
        return self.fit(X, init=init).embedding_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise, tags.input_tags.sparse = True, False
        return tags


def _wanted_distances(distances: np.ndarray, sphere: bool) -> tuple[np.ndarray, float]:
    """An exactly symmetric float64 copy, in a unit that keeps squares in range, and that unit."""
    n, largest = len(distances), float(distances.max())
    if distances.shape != (n, n):
        raise ValueError(
            f"X must be a square matrix of distances, such as infobench.pairwise gives, "
            f"but its shape is {distances.shape}"
        )
    slack = largest * (_SLACK if distances.dtype == np.float64 else 200 * _SLACK)
    for i in np.flatnonzero(distances.diagonal() > slack)[:1]:
        raise ValueError(f"X[{i}, {i}] is {distances[i, i]:.6g}, but a point is at 0 from itself")
    if sphere and largest > math.pi + slack:
        raise ValueError(
            f"X holds {largest:.6g}, but no two points of a sphere are more than π apart"
        )
    unit = 1.0 if sphere else largest or 1.0
    wanted = np.empty((n, n))

    def average(tile: tuple[slice, slice]) -> None:
        upper, lower = distances[tile], distances[tile[::-1]].T
        gap = np.subtract(lower, upper, dtype=np.float64)
        if abs(gap).max() > slack:
            i, j = np.argwhere(abs(gap) > slack)[0] + (tile[0].start, tile[1].start)
            raise ValueError(
                f"X must be symmetric, but X[{i}, {j}] is {distances[i, j]:.6g} "
                f"and X[{j}, {i}] is {distances[j, i]:.6g}"
            )
        wanted[tile] = np.minimum((upper + gap / 2) / unit, math.pi)
        wanted[tile[::-1]] = wanted[tile].T

    run_tasks(average, [(i, j) for i in spans(n, _TILE) for j in spans(n, _TILE, i.start)])
    np.fill_diagonal(wanted, 0)
    return wanted, unit


def _given_start(init: Any, shape: tuple[int, int], sphere: bool) -> np.ndarray:
    start = as_rows(init, "init")
    REALS.check(start, "init")
    if is_sparse(start) or start.shape != shape:
        raise ValueError(f"init must be a dense array of shape {shape}; got {start.shape}")
    for row in np.flatnonzero(sphere & ~start.any(axis=1))[:1]:
        raise ValueError(f"row {row} of init is zero, which gives no point of the sphere")
    if len(start) > 1 and (start == start[0]).all():
        raise ValueError("all rows of init are equal, so no point has a direction to move in")
    return start.astype(np.float64)


def _drawn_start(
    init: str, wanted: np.ndarray, k: int, sphere: bool, rng: np.random.Generator
) -> np.ndarray:
    n = len(wanted)
    noise = rng.standard_normal((n, k))
    one_of(init, "init, if not an array,", ("classical", "random"))
    if not wanted.any():
        return np.ones((n, k)) * sphere
    if init == "random":
        return noise * wanted.mean() / math.sqrt(2 * k)
    products = np.cos(wanted) if sphere else -0.5 * wanted**2
    if not sphere:
        products -= products.mean(axis=0)
        products -= products.mean(axis=1, keepdims=True)
    with single_threaded_blas():
        if n > max(200, 10 * k):
            values, vectors = eigsh(products, k, which="LA", v0=noise[:, 0], tol=1e-12)
        else:
            values, vectors = eigh(products)
    leading = np.argsort(-values)[:k]
    # The noise parts coincident points, and lets all leave a subspace that is too small.
    start = 0.1 * _EXACT * wanted.mean() * noise
    start[:, : len(leading)] += vectors[:, leading] * np.sqrt(values[leading].clip(min=0))
    return start
