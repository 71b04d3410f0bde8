"""Random projections of the sphere, and why they do not lead back to the simplex."""

import math
from typing import Any

import numpy as np
from pydantic import NonNegativeInt, PositiveInt
lazy import pandas as pd
lazy from scipy.spatial.distance import pdist

import infobench as ib
from infobench.claims import papers
from infobench.claims.parameters import Kind
from infobench.claims.reduction.checks import (
    BOUND_RULE,
    DIMENSION_RULE,
    bound_error,
    changed_images,
    dimension_error,
    ignored_option,
    map_errors,
    map_rules,
    replaced_images,
    unit,
    without_last,
)
from infobench.claims.reduction.laws import chord_law, sign_law
from infobench.claims.reduction.trials import (
    DRAWS,
    BelowHalf,
    TwoOrMore,
    deviation_against_k,
    dimension,
    distributions,
    sphere_outcome,
    without_law_cells,
)
from infobench.harness import (
    Claim,
    Curve,
    Exceeds,
    FailureRate,
    Follows,
    Scatter,
    WithinRounding,
    assume,
)


def sphere(
    *,
    rng: np.random.Generator,
    n: TwoOrMore = 100,
    d: PositiveInt = 2000,
    k: PositiveInt | None = None,
    eps: BelowHalf = 0.3,
    kind: Kind = "gaussian",
    data: str = "close-pairs",
    draws: NonNegativeInt = DRAWS,
) -> dict[str, Any]:
    roots = np.sqrt(distributions(data, n, d, rng))
    k = dimension(k, roots, ib.bounds.sphere_vector_count(n), eps)
    projection = ib.SphereProjection(k, kind=kind, random_state=rng)
    images = projection.fit_transform(roots)
    before, after = ib.pdist(roots, "euclidean"), ib.pdist(images, "euclidean")
    shortest = before.min(where=before > 0, initial=2)
    measures = sphere_outcome(*_squared_ratio_range(before, after), roots, k, eps)
    for chords in (before, after):  # into half angles; in place, since n may be large
        np.arcsin(np.divide(chords, 2, out=chords).clip(max=1, out=chords), out=chords)
    low, high = _squared_ratio_range(before, after)
    measures["length_error"] = _length_error(images)
    measures["bound_error"] = bound_error(measures["bound"], len(roots), k, eps, on_sphere=True)
    if draws:
        measures |= map_errors(projection, roots, _normalised_product, rng)
        measures |= chord_law(projection, kind, draws, rng)
        measures["dimension_error"] = dimension_error(
            ib.SphereProjection, rng, on_sphere=True, kind=kind
        )
    if kind == "hadamard":
        del measures["bound"]
    return measures | {"geodesic_deviation": max(high - 1, 1 - low), "shortest_chord": shortest}


def _squared_ratio_range(before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    ratios = np.divide(after, before, out=np.full_like(after, np.nan), where=before > 0)
    return np.nanmin(ratios) ** 2, np.nanmax(ratios) ** 2


def _length_error(images: np.ndarray) -> float:
    return abs(np.linalg.norm(images, axis=1) - 1).max()


def _normalised_product(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return unit(rows @ matrix.T)


def leaves_orthant(
    *,
    rng: np.random.Generator,
    n: TwoOrMore = 50,
    d: PositiveInt = 2000,
    k: TwoOrMore = 200,
    kind: Kind = "gaussian",
    data: str = "dirichlet",
    draws: NonNegativeInt = DRAWS,
) -> dict[str, Any]:
    X = distributions(data, n, d, rng)
    assume(k < X.shape[1], "k ≥ d")
    assume(min(len(X), k) >= 10, "with n or k below 10, all signs may agree by chance")
    roots = np.sqrt(X)
    projection = ib.SphereProjection(k, kind=kind, random_state=rng)
    images = projection.fit_transform(roots)
    squares = ib.normalize(images**2)
    before, after = ib.pdist(X, "sqhellinger"), ib.pdist(squares, "sqhellinger")
    typical = np.argsort(before)[len(before) // 2]
    angle = 2 * math.asin(math.sqrt(before[typical]) / 2)
    squaring = ib.distortion(unit(images), squares, "sqeuclidean", target="sqhellinger")
    measures = {
        "negative_share": (images < 0).mean(),
        "lost_by_squaring": 1 - squaring.min_ratio,
        "chord_min_ratio": ib.distortion(roots, images, "sqeuclidean").min_ratio,
        "hellinger_min_ratio": ib.distortion(X, squares, "sqhellinger").min_ratio,
        "angle": math.degrees(angle),
        "ratio_at_angle": after[typical] / before[typical],
        "length_error": _length_error(images),
        "fold_error": abs(after - pdist(abs(images), "sqeuclidean")).max(),
    }
    if draws:
        measures |= map_errors(projection, roots, _normalised_product, rng)
        measures |= sign_law(projection, kind, angle, draws, rng)
    return measures


def _smallest_ratio(axes: Any, trials: pd.DataFrame) -> None:
    Curve(
        "k",
        "hellinger_min_ratio",
        by="data",
        bounds={"chord_min_ratio": "before squaring", 1: "no distortion"},
        ylabel="smallest ratio of H², after squaring",
        logx=True,
    )(axes, without_law_cells(trials))


def _ratio_against_angle(axes: Any, trials: pd.DataFrame) -> None:
    """For large k, the cosine of two folded images is E|ab|, for normals a and b at that angle."""
    angles = np.linspace(0.01, math.pi / 2, 100)
    cosines = (np.sin(angles) + (math.pi / 2 - angles) * np.cos(angles)) * 2 / math.pi
    limit = (1 - cosines) / (1 - np.cos(angles))
    axes.plot(np.degrees(angles), limit, "k-", linewidth=1.1, label="limit for large k")
    if "k" in trials and (trials["k"] >= 60).any():
        trials = trials[trials["k"] >= 60]
    Scatter(
        "angle",
        "ratio_at_angle",
        by="data",
        xlabel="angle between √p and √q, in degrees",
        ylabel="ratio of H² for the median pair",
    )(axes, trials)


_MAP_RULES = [
    WithinRounding("length_error", 1e-12, label="images have length 1"),
    *map_rules("Ax/‖Ax‖"),
]
_NOT_NORMALISED = replaced_images(
    "images are not normalised", "SphereProjection", lambda fitted, X: X @ fitted.components_.T
)
_THIRD_LOST = changed_images(
    "a third of the coordinates lost before normalising",
    "SphereProjection",
    lambda Z: unit(without_last(1 / 3, Z)),
)

CLAIMS = [
    Claim(
        id="jl-sphere",
        statement=(
            "Agarwal–Phillips–Venkatasubramanian. Project unit vectors, then normalise. For ε < "
            "½, all squared chord ratios lie in [(1−2ε)/(1−ε²), (1+ε)/(1−ε)], very close pairs "
            "included, except with probability 2N·exp(−k·g(ε)/2), where N = n + 3·n(n−1)/2."
        ),
        measure=sphere,
        rules=[
            FailureRate(label="P(some ratio leaves the band) ≤ 2N·exp(−k·g(ε)/2)"),
            Follows("law_p", label="entries follow their law, and Gaussian chords Beta and F laws"),
            DIMENSION_RULE,
            *_MAP_RULES,
            BOUND_RULE,
        ],
        plots=[
            deviation_against_k("squared chord ratio"),
            Scatter(
                "deviation",
                "geodesic_deviation",
                by="data",
                diagonal="equal",
                xlabel="worst |squared chord ratio − 1|",
                ylabel="worst |squared angle ratio − 1|",
            ),
        ],
        controls=[
            _NOT_NORMALISED,
            changed_images("images 10% too long", "SphereProjection", lambda Z: 1.1 * Z),
            changed_images("images 5% too short", "SphereProjection", lambda Z: 0.95 * Z),
            changed_images(
                "three quarters of the coordinates zeroed",
                "SphereProjection",
                lambda Z: unit(without_last(3 / 4, Z)),
            ),
            _THIRD_LOST,
            ignored_option("SphereProjection", "kind"),
        ],
        caption=(
            "The worst distortion of a chord falls like 1/√k, far inside the proven band, though "
            "some pairs are a millionth as far apart as others. Angles are distorted about as "
            "much as chords."
        ),
        slide="Projections on the sphere",
        papers=[papers.AGARWAL],
    ),
    Claim(
        id="jl-leaves-orthant",
        statement=(
            "The plain sphere projection of √p has negative coordinates. Squaring it gives a "
            "distribution, but folds the signs away and so shrinks Hellinger distances, however "
            "large k is."
        ),
        measure=leaves_orthant,
        rules=[
            Exceeds("lost_by_squaring", 0, atol=1e-6, label="squaring shrinks some distance"),
            Exceeds("negative_share", 0, label="some coordinate is negative"),
            Follows("law_p", label="signs are fair, and differ at an angle θ with chance θ/π"),
            WithinRounding("fold_error", 1e-11, label="H(z², w²) = ‖abs(z) − abs(w)‖"),
            *_MAP_RULES,
        ],
        plots=[
            _smallest_ratio,
            _ratio_against_angle,
        ],
        controls=[
            changed_images("images are folded into the orthant", "SphereProjection", abs),
            _NOT_NORMALISED,
            changed_images("images 5% too long", "SphereProjection", lambda Z: 1.05 * Z),
            _THIRD_LOST,
        ],
        caption=(
            "As k grows, the chords are kept ever better (dashed), but the Hellinger distances of "
            "the squared images stay too short. The loss is set by the pair's angle: rows with "
            "disjoint supports keep 1 − 2/π of their H². The right panel leaves out small k."
        ),
        slide="From The Sphere To The Simplex",
        papers=[papers.KYNG],
    ),
]
