"""The trials of the claims about μ."""

import math
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeFloat
lazy from scipy.sparse import csr_array
lazy from scipy.spatial.distance import cdist

import infobench as ib
from infobench.claims.common.separable_forms import curvature_range, formula_error
from infobench.claims.common.worst_case import Measures, bregman_named, mismatch, ratio
from infobench.claims.mu.rows import centre_for, fill_box, rows_for
from infobench.harness import assume, describe

RowCount = Annotated[int, Field(ge=3, le=5000)]  # `mu_similarity` scans no more
Width = Annotated[float, Field(gt=1, allow_inf_nan=False)]  # u/l, on each side of a box
Skew = Annotated[float, Field(ge=1, allow_inf_nan=False)]  # the centre's largest entry over least

_MOST_FOR_A_PLAIN_SCAN = 400


def triangle_as_printed(
    *,
    rng: np.random.Generator,
    divergence: str,
    low: float,
    high: float,
    n: RowCount = 3,
    constant: float = 1.0,
) -> Measures:
    D = bregman_named(divergence, reversible=True)
    assume(low < high and not D.domain.is_simplex, "the domain holds no such interval")
    X = np.linspace(low, high, n)[:, None]
    found = _scan(X, D)
    return {
        "ratio": found.triangle_ratio,
        "bound": constant * found.mu,
        "example": _worst_triple(X, D, found),
    }


def triangle(
    *,
    rng: np.random.Generator,
    divergence: str,
    n: RowCount,
    d: int = 8,
    width: Width = 4.0,
    skew: Skew = 3.0,
    data: str = "box",
    pseudocount: NonNegativeFloat = 0.0,
    constant: float = 2.0,
) -> Measures:
    D = bregman_named(divergence, reversible=True)
    X = rows_for(rng, D, n, d, width, skew, data, pseudocount)
    found = _scan(X, D)
    return {
        "ratio": found.triangle_ratio,
        "bound": constant * found.mu,
        "sharper_bound": constant * found.coordinate_mu,
        "share_of_bound": found.triangle_ratio / (constant * found.coordinate_mu),
        "example": _worst_triple(X, D, found),
        "evenly_spaced": _evenly_spaced(X, D),
        "scan_error": _scan_error(X, D, found),
        "sample_error": _sample_error(rng, X, D, found),
        "mu_error": _mu_error(X, D, found),
    }


def sandwich(
    *,
    rng: np.random.Generator,
    divergence: str,
    n: RowCount,
    d: int = 8,
    width: Width = 4.0,
    skew: Skew = 1.0,
    data: str = "box",
    pseudocount: NonNegativeFloat = 0.0,
    constant: float = 0.5,
) -> Measures:
    D = bregman_named(divergence, reversible=True)
    X = rows_for(rng, D, n, d, width, skew, data, pseudocount)
    least, greatest = curvature_range(D, X.min(axis=0), X.max(axis=0))
    assume(least.min() > 0 and greatest.max() < math.inf, "μ is infinite on these rows")
    values, squares = ib.pairwise(X, divergence=D), cdist(X, X, "sqeuclidean")
    p, q = np.nonzero(squares)
    assume(len(p) > 0, "all rows are equal")
    curvature = values[p, q] / (constant * squares[p, q])
    asymmetry, found = values[p, q] / values[q, p], ib.mu_similarity(X, D)

    def pair(index: np.intp) -> str:
        x, y = X[p[index]], X[q[index]]
        points = {"p": x, "q": y} if X.shape[1] <= 3 else {"rows": [p[index], q[index]]}
        return describe({**points, "D(p,q)": D(x, y), "D(q,p)": D(y, x)})

    return {
        "above_lower": curvature.min() / least.min(),
        "below_upper": curvature.max() / greatest.max(),
        "asymmetry": asymmetry.max(),
        "mu": found.mu or 0.0,
        "mu_error": _mu_error(X, D, found),
        "scan_error": _error(found.asymmetry, asymmetry.max()),
        **formula_error(D, X[0], X, values[0]),
        "lower_pair": pair(curvature.argmin()),
        "upper_pair": pair(curvature.argmax()),
        "asymmetric_pair": pair(asymmetry.argmax()),
    }


def around_a_point(
    *,
    rng: np.random.Generator,
    divergence: str,
    m: float,
    n: RowCount,
    d: int = 2,
    skew: Skew = 9.0,
    build: Callable[..., Any] | None = None,
) -> Measures:
    D = bregman_named(divergence, reversible=True)
    assume(m > 2, "m ≤ 2, which even squared distances break")
    centre = centre_for(D, d, skew)
    low, high = (build or ib.geometry.region)(centre, m / 2, D)
    narrowest = np.minimum(centre - low, high - centre).min()
    if narrowest <= 0:
        return {"narrowest": narrowest}
    X = fill_box(rng, D, n, centre, low, high)
    found = _scan(X, D)
    least, greatest = curvature_range(D, low, high)
    at_point = curvature_range(D, centre, centre)[0]
    # A side is narrower if the domain's edge cuts it off, or if its curvature is constant.
    free = (low > D.domain.low) & (high < D.domain.high) & (least < greatest)
    return {
        "ratio": found.triangle_ratio,
        "coordinate_mu": (greatest / least).max(),
        "least_side_mu": (greatest / least)[free].min(initial=m / 2),
        "off_centre": (abs(low + high - 2 * centre) / (high - low))[free].max(initial=0),
        "half_m": m / 2,
        "mu": greatest.max() / least.min(),
        "mu_at_point": at_point.max() / at_point.min(),
        "mu_error": _mu_error(X, D, found),
        "narrowest": narrowest,
        "example": _worst_triple(X, D, found),
    }


def _scan(X: np.ndarray, D: ib.Divergence) -> Any:
    found = ib.mu_similarity(X, D)
    assume(found.triple is not None, "no triple has a ratio")
    assume(found.coordinate_mu != math.inf, "μ is infinite", ratio=found.triangle_ratio)
    return found


def _worst_triple(X: np.ndarray, D: ib.Divergence, found: Any) -> str:
    a, b, c = X[list(found.triple or ())]
    points = {"a": a, "b": b, "c": c} if X.shape[1] <= 3 else {"rows": found.triple}
    return describe(
        {**points, "D(a,b)": D(a, b), "D(b,c)": D(b, c), "D(a,c)": D(a, c), "μ": found.mu}
    )


def _error(reported: Any, expected: Any) -> float:
    """The largest relative error. A figure that is missing is infinitely wrong."""
    errors = mismatch(np.array(reported, float), np.array(expected, float), np.abs(expected))
    return float(np.where(np.isnan(errors), np.inf, errors).max())


def _mu_error(X: np.ndarray, D: ib.Divergence, found: Any) -> float:
    low, high = X.min(axis=0), X.max(axis=0)
    least, greatest = curvature_range(D, low, high)
    each = ratio(greatest, least)[low < high].max(initial=1.0)
    return _error([found.mu, found.coordinate_mu], [ratio(greatest.max(), least.min()), each])


def _ratio_at(X: np.ndarray, D: ib.Divergence, triple: Any) -> float:
    a, b, c = X[list(triple)]
    return float(ratio(np.array(D(a, c)), D(a, b) + D(b, c)))


def _scan_error(X: np.ndarray, D: ib.Divergence, found: Any) -> float:
    """Against a plain scan. Of many rows it takes the first few, and the worst triple."""
    kept = np.union1d(np.arange(min(len(X), _MOST_FOR_A_PLAIN_SCAN)), found.triple)
    values = ib.pairwise(X[kept], divergence=D)
    legs = values + np.diag(np.full(len(kept), np.inf))  # a detour has a third row
    detours = np.array([(first[:, None] + legs).min(axis=0) for first in legs])
    largest, asymmetry = ratio(values, detours).max(), ratio(values, values.T).max()
    if len(kept) < len(X):  # the most asymmetric pair may have been left out
        asymmetry = max(asymmetry, found.asymmetry)
    return _error(
        [found.triangle_ratio, _ratio_at(X, D, found.triple), found.asymmetry],
        [largest, largest, asymmetry],
    ) + (found.sampled or found.n_scanned != len(X))


def _sample_error(rng: np.random.Generator, X: np.ndarray, D: ib.Divergence, found: Any) -> float:
    """A sample, here of sparse rows, keeps the μ of all rows and names its triple among them."""
    size, seed = min(len(X), 20), int(rng.integers(2**32))
    some, again = (
        ib.mu_similarity(rows, D, sample=size, random_state=seed) for rows in (csr_array(X), X)
    )
    own = _ratio_at(X, D, some.triple) if some.triple else math.nan
    pairs = [(some.n_scanned, size), (some.mu, found.mu), (some.coordinate_mu, found.coordinate_mu)]
    if some.triple:
        pairs += [(some.triangle_ratio, own), (again.triangle_ratio, own)]
    return _error(*zip(*pairs, strict=True)) + (some.sampled != (size < len(X)))


def _evenly_spaced(X: np.ndarray, D: ib.Divergence) -> float:
    """The ratio of three equally spaced points in a tiny box around the mean."""
    centre = X.mean(axis=0)
    offsets = X - centre
    step = 1e-7 * offsets[abs(offsets).sum(axis=1).argmax()]
    return ib.mu_similarity([centre - step, centre, centre + step], D).triangle_ratio
