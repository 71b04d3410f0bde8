"""What the projections and their bounds must equal, by the textbook, and faults to plant."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
lazy from scipy import sparse
lazy from scipy.spatial.distance import pdist

import infobench as ib
from infobench.harness import Control, Equal, Rule, WithinRounding, returning

_MOST_ROWS = 40


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def map_errors(
    projection: Any, X: Any, formula: Callable[[Any, Any], Any], rng: np.random.Generator
) -> dict[str, float]:
    """How far each way to an image is from `formula(rows, components_)`. It refits `projection`."""
    X = X[:_MOST_ROWS].toarray() if sparse.issparse(X) else X[:_MOST_ROWS]
    projection.set_params(random_state=int(rng.integers(2**31)))
    at_once = projection.fit_transform(X)
    matrix = projection.fit(X[:1]).components_  # so the other rows are unseen
    shape = (projection.n_components, X.shape[1])
    if matrix.shape != shape or (projection.n_components_, projection.n_features_in_) != shape:
        return {"map_error": math.inf}
    expected = formula(X, matrix)

    def error(images: np.ndarray) -> float:
        if images.shape != expected.shape:
            return math.inf
        return abs(images - expected).max() / (abs(expected).max() or 1)

    ways = [at_once, projection.transform(X), projection.transform(sparse.csr_array(X))]
    return {
        "map_error": max(map(error, ways)),
        "float32_error": error(projection.transform(X.astype(np.float32))),
    }


def map_rules(formula: str) -> list[Rule]:
    return [
        WithinRounding("map_error", 1e-10, label=f"the image is {formula}, dense or sparse"),
        WithinRounding("float32_error", 1e-4, label=f"the image is {formula}, in float32"),
    ]


def ratio_error(X: Any, Z: np.ndarray) -> float:
    """How far the extreme ratios of `distortion` are from SciPy's, on a few rows."""
    X, Z = X[:_MOST_ROWS].toarray() if sparse.issparse(X) else X[:_MOST_ROWS], Z[:_MOST_ROWS]
    before, after = pdist(X, "sqeuclidean"), pdist(Z, "sqeuclidean")
    if not before.any():
        return 0.0
    ratios, found = after[before > 0] / before[before > 0], ib.distortion(X, Z, "sqeuclidean")
    return max(abs(found.min_ratio - ratios.min()), abs(found.max_ratio - ratios.max()))


def _log_bound(n: int, k: int, eps: float, on_sphere: bool) -> float:
    tails = 2 * n + 3 * n * (n - 1) if on_sphere else n * (n - 1)
    return math.log(tails) - k * (eps**2 / 4 - eps**3 / 6)


def bound_error(bound: float, n: int, k: int, eps: float, on_sphere: bool = False) -> float:
    """The relative error of the library's bound on a failure rate, and of the sphere's band."""
    expected = math.exp(_log_bound(n, k, eps, on_sphere))
    error = abs(bound - expected) / max(expected, 1e-290)
    if not on_sphere:
        return error
    low, high = ib.bounds.sphere_band(eps)
    return max(error, abs(low - (1 - 2 * eps) / (1 - eps**2)), abs(high - (1 + eps) / (1 - eps)))


def dimension_error(
    estimator: Any, rng: np.random.Generator, on_sphere: bool = False, **options: Any
) -> int:
    """How far "auto" and the stated dimension are from the first k whose bound is at most δ."""
    n, eps, delta = int(rng.integers(2, 30)), rng.uniform(0.6, 0.95), 10 ** rng.uniform(-3, -0.3)
    inner = eps / (2 + eps) if on_sphere else eps
    k = next(k for k in range(1, 10**4) if _log_bound(n, k, inner, on_sphere) <= math.log(delta))
    stated = (ib.bounds.sphere_min_dim if on_sphere else ib.min_dim)(n, eps, delta)
    d = max(k, stated) * 5 // 4
    rows = np.full((n, d), 1 / d if estimator is ib.CapProjection else d**-0.5)
    fitted = estimator(eps=eps, delta=delta, random_state=rng, **options).fit(rows)
    return max(abs(stated - k), abs(fitted.n_components_ - k))


BOUND_RULE = WithinRounding("bound_error", 1e-10, label="the library's bound is the stated one")
DIMENSION_RULE = Equal("dimension_error", 0, label="the proven k is the first with a bound ≤ δ")


def changed_images(fault: str, estimator: str, change: Callable[[np.ndarray], Any]) -> Control:
    methods = (f"infobench.{estimator}.{name}" for name in ("transform", "fit_transform"))
    return Control(fault, dict.fromkeys(methods, returning(change)))


def replaced_images(fault: str, estimator: str, images: Callable[[Any, Any], Any]) -> Control:
    """The images are `images(fitted estimator, dense rows)`."""

    def transform(self: Any, X: Any) -> Any:
        return images(self, X.toarray() if sparse.issparse(X) else X)

    patches = {
        f"infobench.{estimator}.transform": lambda _: transform,
        f"infobench.{estimator}.fit_transform": lambda _: lambda own, X: transform(own.fit(X), X),
    }
    return Control(fault, patches)


def scaled_kinds(fault: str, factor: float, *kinds: str) -> Control:
    """The images and the matrix of these kinds are scaled alike, so only a law can tell."""

    def scaled(call: Any) -> Any:
        return lambda self, *X: call(self, *X) * (factor if self.kind in kinds else 1)

    patches = {
        "transform": scaled,
        "fit_transform": scaled,
        "components_": lambda original: property(scaled(original.fget)),
    }
    return Control(fault, {f"infobench.RandomProjection.{name}": patches[name] for name in patches})


def ignored_option(estimator: str, name: str) -> Control:
    def spoil(original: Any) -> Any:
        def faulty(self: Any, *arguments: Any, **options: Any) -> None:
            original(self, *arguments, **options)
            setattr(self, name, original.__kwdefaults__[name])

        faulty.__wrapped__ = original  # type: ignore[attr-defined]  # scikit-learn reads it
        return faulty

    return Control(f"{name} is ignored", {f"infobench.{estimator}.__init__": spoil})


def changed_directions(fault: str, change: Callable[[np.ndarray], np.ndarray]) -> Control:
    def spoil(original: Any) -> Any:
        return property(returning(change)(original.fget))

    return Control(fault, {"infobench.CapProjection.components_": spoil})


def without_last(share: float, rows: np.ndarray) -> np.ndarray:
    """The rows, with this share of their coordinates set to 0."""
    return rows * (np.arange(rows.shape[1]) < (1 - share) * rows.shape[1])
