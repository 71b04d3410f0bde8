"""How nearly a divergence is a squared Euclidean distance on given rows."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from infobench.divergences import catalogue
from infobench.divergences.record import Divergence
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.lanes import Lanes, minimum
from infobench.kernels.microkernel import Product
from infobench.kernels.products import BLOCK, multiply, pack
from infobench.kernels.random import generator
from infobench.kernels.threads import run_tasks, spans
from infobench.rows.inputs import Rows, as_rows, is_sparse
from infobench.tiles.matrices import fill_matrix

# The scan takes a few seconds at this size, and three matrices of 200 MB.
MOST_ROWS = 5000


@dataclass(frozen=True)
class MuSimilarity:
    """Bounds from the generator's curvature, beside what the rows really do.

    Attributes
    ----------
    mu : float or None
        λmax/λmin of the generator's Hessian over the bounding box of all rows. None unless the
        divergence is a Bregman divergence or the reverse of one.
    coordinate_mu : float or None
        μ₁ ≤ μ, which compares each coordinate's curvature only with itself.
    triangle_ratio : float
        The largest D(a,c)/(D(a,b) + D(b,c)) over three different row numbers; at most 2μ₁.
        Triples that give 0/0 or ∞/∞ are passed over, and if all do, this is NaN.
    triple : (int, int, int) or None
        Those rows a, b and c.
    asymmetry : float
        The largest D(p,q)/D(q,p); at most μ₁.
    sampled : bool
        Whether the last three come from a sample of the rows, and so are lower bounds.
    n_scanned : int
    """

    mu: float | None
    coordinate_mu: float | None
    triangle_ratio: float
    triple: tuple[int, int, int] | None
    asymmetry: float
    sampled: bool
    n_scanned: int


def mu_similarity(
    X: Any, divergence: str | Divergence, *, sample: int | None = None, random_state: Any = None
) -> MuSimilarity:
    """Measure the relaxed triangle inequality on the rows of X, beside its bound.

    Parameters
    ----------
    X : matrix of at least 3 rows, dense or scipy.sparse
    divergence : str or Divergence
    sample : int, optional
        Scan this many random rows. The scan is cubic, so past 5,000 rows this is required.
    random_state : int or numpy.random.Generator, optional

    Examples
    --------
    >>> import infobench as ib
    >>> result = ib.mu_similarity([[0], [1], [2]], "sqeuclidean")
    >>> result.mu, result.triangle_ratio, result.triple
    (1.0, 2.0, (0, 1, 2))
    """
    divergence, rows = catalogue.divergence(divergence), as_rows(X, "X")
    n = rows.shape[0]
    chosen = _chosen_rows(n, sample, random_state)
    divergence.domain.check_labels(X, "X")
    divergence.check(rows, "X")

    scanned = as_rows((rows if len(chosen) == n else rows[chosen]).astype(np.float64), "X")
    matrix = np.empty((len(chosen), len(chosen)))
    fill_matrix(matrix, divergence, scanned, scanned)
    ratio, triple, asymmetry = _worst_triple(matrix, divergence.symmetric)
    named: Any = triple and tuple(chosen[list(triple)].tolist())
    mu, coordinate_mu = _curvature_ratios(divergence, rows)
    return MuSimilarity(mu, coordinate_mu, ratio, named, asymmetry, len(chosen) < n, len(chosen))


def _chosen_rows(n: int, sample: Any, random_state: Any) -> np.ndarray:
    if n < 3:
        raise ValueError(f"mu_similarity needs at least 3 rows; X has {n}")
    if sample is not None and not (isinstance(sample, Integral) and int(sample) >= 3):
        raise ValueError(f"sample must be a number of rows, at least 3; got {sample!r}")
    count = n if sample is None else min(int(sample), n)
    if count > MOST_ROWS:
        raise ValueError(
            f"the scan of all triples is cubic and takes at most {MOST_ROWS:,} rows, not "
            f"{count:,}; pass sample={MOST_ROWS} or less to scan a random subset"
        )
    if count == n:
        return np.arange(n)
    return np.sort(generator(random_state, "sample").choice(n, count, replace=False))


def _curvature_ratios(divergence: Divergence, rows: Rows) -> tuple[float | None, float | None]:
    if divergence.generator is None:
        return None, None
    if is_sparse(rows) and divergence.term is not None and rows.nnz < rows.shape[1]:
        # One column of zeros stands for all the unused ones.
        used, columns = np.unique(rows.indices, return_inverse=True)
        rows = type(rows)((rows.data, columns, rows.indptr), (rows.shape[0], len(used) + 1))
    box = rows.min(axis=0), rows.max(axis=0)
    # Curvatures can leave the range of float64 when their ratios do not.
    low, high = (np.ravel(x.toarray() if is_sparse(x) else x).astype(np.longdouble) for x in box)
    least, greatest = divergence.generator.curvature_range(low, high)
    with np.errstate(all="ignore"):
        overall, each = greatest.max() / least.min(), greatest / least
    # Coordinates that never vary cannot separate rows, and a quadratic form is its own model.
    varying = each[(low < high) & (divergence.term is not None)]
    mu, coordinate_mu = np.nan_to_num(
        [overall, varying.max(initial=1.0)], nan=np.inf, posinf=np.inf
    )
    return float(mu), float(coordinate_mu)


def _shortest_step(total: Lanes, first_leg: Lanes, second_leg: Lanes, _: Lanes) -> Lanes:
    return minimum(total, first_leg + second_leg)


_SHORTEST_DETOUR = Product(_shortest_step, rows=4, merge=minimum, identity=math.inf)


def _worst_triple(matrix: np.ndarray, symmetric: bool) -> tuple[float, Any, float]:
    """The largest ratio, its triple, and the largest asymmetry. The diagonal is overwritten."""
    np.fill_diagonal(matrix, math.inf)  # so that no detour stops at one of its own ends
    blocks = spans(len(matrix), 2 * BLOCK)

    def operands(span: slice) -> tuple[np.ndarray, np.ndarray]:
        arriving = matrix[span] if symmetric else np.ascontiguousarray(matrix[:, span].T)
        return pack(_SHORTEST_DETOUR, matrix[span], 0), pack(_SHORTEST_DETOUR, arriving, 1)

    packed = run_tasks(operands, blocks)

    def scan(place: tuple[int, int]) -> tuple[float, int, int, float]:
        rows, columns = blocks[place[0]], blocks[place[1]]
        detours = multiply(_SHORTEST_DETOUR, packed[place[0]][0], packed[place[1]][1])
        return _scan(readonly(matrix), detours, rows.start, rows.stop, columns.start, columns.stop)

    count = len(blocks)
    found = run_tasks(scan, [(i, j) for i in range(count) for j in range(i * symmetric, count)])
    ratio, a, c, _ = max(found, key=lambda result: result[0])
    asymmetry = max(result[3] for result in found)
    if ratio < 0:
        return math.nan, None, asymmetry
    others = np.setdiff1d(np.arange(len(matrix)), [a, c])
    with np.errstate(over="ignore"):
        b = others[np.argmin(matrix[a, others] + matrix[others, c])]
    return ratio, (a, b, c), asymmetry


@kernel
def _scan(
    matrix: np.ndarray, detours: np.ndarray, top: int, bottom: int, first: int, last: int
) -> tuple[float, int, int, float]:
    """The largest ratio of a value to its shortest detour, its place, and the asymmetry."""
    worst, worst_a, worst_c, asymmetry = -1.0, 0, 0, 1.0
    for a in range(top, bottom):
        for c in range(first, last):
            ratio, skew = matrix[a, c] / detours[a - top, c - first], matrix[a, c] / matrix[c, a]
            if ratio > worst and a != c:
                worst, worst_a, worst_c = ratio, a, c
            if skew > asymmetry:
                asymmetry = skew
    return worst, worst_a, worst_c, asymmetry
