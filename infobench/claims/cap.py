"""The cap P = {p : Σ√pᵢ ≥ √(d−1)}, and the projection along R = {unit r : Σrᵢ = 1}."""

import math
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
lazy import pandas as pd

import infobench as ib
from infobench.claims.reduction_trials import (
    DELTA,
    BelowHalf,
    TwoOrMore,
    deviation_against_k,
    dimension,
    distributions,
    outcome,
    sphere_outcome,
)
from infobench.harness import (
    AtLeast,
    AtMost,
    Claim,
    Curve,
    Equal,
    Exceeds,
    FailureRate,
    assume,
    describe,
)
from infobench.projections import bounds
lazy from infobench.projections.cap import inside_cap


def centre_as_printed(
    *, rng: np.random.Generator, d: TwoOrMore, n: PositiveInt = 100, power: float = 1.0
) -> dict[str, Any]:
    """The centre has entries d^(−power). Its own direction is the best, by Cauchy–Schwarz."""
    centre = np.full(d, d**-power)
    candidates = np.vstack([centre / np.linalg.norm(centre), np.sqrt(rng.dirichlet(np.ones(d), n))])
    products, threshold = candidates @ centre, math.sqrt((d - 1) / d)
    shown = {"c": centre, "best x": candidates[products.argmax()]} if d <= 4 else {}
    return {
        "largest": products.max(),
        "threshold": threshold,
        "example": describe({"d": d, **shown, "⟨x,c⟩": products.max(), "√((d−1)/d)": threshold}),
    }


def positive(
    *,
    rng: np.random.Generator,
    d: Annotated[int, Field(ge=3)],
    n: TwoOrMore = 50,
    k: TwoOrMore = 100,
    data: str = "cap",
    radius: PositiveFloat = 1.0,
) -> dict[str, Any]:
    """Products are in units of their value at the centre. `radius` scales the cap's angle."""
    X = _pulled_into_cap(distributions(data, n, d, rng))
    d = X.shape[1]
    directions = _directions(d, k, rng)
    away = directions.mean(axis=1, keepdims=True) - directions
    away /= np.linalg.norm(away, axis=1, keepdims=True)

    def opposite(share: float) -> float:
        """Each r against its worst point at this share of the radius: the one facing away."""
        angle = share * math.asin(1 / math.sqrt(d))
        roots = (math.cos(angle) / math.sqrt(d) + math.sin(angle) * away).clip(min=0)
        roots /= np.linalg.norm(roots, axis=1, keepdims=True)
        return math.sqrt(d) * (roots * directions).sum(axis=1).min()

    sampled, on_rim = (
        math.sqrt(d) * (np.sqrt(rows) @ directions.T).min()
        for rows in (X, ib.datasets.cap(n, d, rng, rim=True))
    )
    return {
        "sampled": sampled,
        "lowest": min(sampled, on_rim, opposite(radius)),
        "below_zero_outside": -opposite(1.001 * radius),
        "columns": d,
    }


def moments(
    *,
    rng: np.random.Generator,
    d: TwoOrMore,
    m: Annotated[int, Field(ge=1, le=30)],
    k: PositiveInt = 2000,
    constant: float = 1.0,
) -> dict[str, Any]:
    """The closed form over all directions u, and k draws from R against it at a random u."""
    angles = np.linspace(0, math.pi / 2, 201)
    gaussian = constant * math.prod(range(1, 2 * m, 2))
    angle, across = rng.uniform(0, math.pi), rng.standard_normal(d)
    across -= across.mean()
    u = math.cos(angle) / math.sqrt(d) + math.sin(angle) * across / np.linalg.norm(across)
    squares = d * (_directions(d, k, rng) @ u) ** 2

    def strays(order: int) -> bool:
        """Whether the sample moment is further off than Chebyshev allows with chance DELTA."""
        mean, square = (_moment(d, j, np.array(angle)) for j in (order, 2 * order))
        allowed = math.sqrt(max(square - mean**2, 0) / (k * DELTA)) + 1e-9 * mean
        return abs((squares**order).mean() - mean) > allowed

    second = _moment(d, 1, angles)
    return {
        "share_of_gaussian": _moment(d, m, angles).max() / gaussian,
        "second_moment": second[abs(second - 1).argmax()],
        "sample_over_exact": (squares**m).mean() / _moment(d, m, np.array(angle)),
        "second_strays": strays(1),
        "strays": strays(m),
    }


def _moment(d: int, m: int, angles: np.ndarray) -> Any:
    """dᵐ·E(u·r)²ᵐ for u at these angles to the centre.

    √d·u·r = cos θ + sin θ·√(d−1)·t, where t is one coordinate of a uniform unit vector in d − 1
    dimensions. Its odd moments vanish, and E t²ʲ = Π (2i+1)/(d−1+2i) over i < j.
    """
    total, across = 0.0, 1.0
    for j in range(m + 1):
        weight = math.comb(2 * m, 2 * j) * across
        total += weight * np.cos(angles) ** (2 * (m - j)) * np.sin(angles) ** (2 * j)
        across *= (d - 1) * (2 * j + 1) / (d - 1 + 2 * j)
    return total


def cap_projection(
    *,
    rng: np.random.Generator,
    n: TwoOrMore = 100,
    d: TwoOrMore = 2000,
    k: PositiveInt | None = None,
    eps: BelowHalf = 0.3,
    data: str = "cap",
    pull: bool = False,
) -> dict[str, Any]:
    """With `pull`, rows are first moved towards the centre until all lie in P."""
    X, position = _rows_in_cap(data, n, d, pull, rng)
    k = dimension(k, X, bounds.sphere_vector_count(n), eps)
    Z = ib.CapProjection(k, random_state=rng).fit_transform(X)
    off_simplex = max(abs(Z.sum(axis=1) - 1).max(), -Z.min())
    ratios = ib.distortion(X, Z, "sqhellinger")
    measures = sphere_outcome(ratios.min_ratio, ratios.max_ratio, X, k, eps)
    return measures | position | {"off_simplex": off_simplex}


def shares_inside(trials: pd.DataFrame) -> dict[str, float]:
    if not {"data", "share_inside"} <= set(trials):
        return {}
    shares = trials.groupby("data", sort=False)["share_inside"].mean().dropna()
    return {f"share of {Path(data).name} rows inside P": share for data, share in shares.items()}


def one_sided(
    *,
    rng: np.random.Generator,
    n: TwoOrMore = 100,
    d: TwoOrMore = 2000,
    k: PositiveInt | None = None,
    eps: PositiveFloat = 1.0,
    data: str = "cap",
    pull: bool = False,
) -> dict[str, Any]:
    # The sphere's band at `inner` has ends in the ratio (1+inner)²/(1−2·inner) = (1+eps)².
    width = (1 + eps) ** 2
    inner = (width - 1) / (1 + width + math.sqrt(width * (width + 3)))
    share, vectors = 1 / bounds.sphere_band(inner)[1], bounds.sphere_vector_count(n)
    X, _ = _rows_in_cap(data, n, d, pull, rng)
    k = dimension(k, X, vectors, inner)
    Z = ib.CapProjection(k, random_state=rng).fit_transform(X)
    shrunk = shrink(Z, share)
    ratios, factors = ib.distortion(X, shrunk, "hellinger"), ib.distortion(Z, shrunk, "sqhellinger")
    return outcome(ratios.min_ratio, ratios.max_ratio, (1 / (1 + eps), 1), X, k) | {
        "bound": bounds.failure_bound(vectors, k, inner),
        "floor": 1 / (1 + eps),
        "s": share,
        "factor": max(factors.min_ratio, factors.max_ratio, key=lambda f: abs(f - share)),
    }


def shrink(Z: np.ndarray, share: float) -> np.ndarray:
    return np.column_stack([np.full(len(Z), 1 - share), share * Z])


def _directions(d: int, k: int, rng: np.random.Generator) -> np.ndarray:
    return ib.CapProjection(k, random_state=rng).fit(np.full((1, d), 1 / d)).components_


def _rows_in_cap(
    data: str, n: int, d: int, pull: bool, rng: np.random.Generator
) -> tuple[np.ndarray, dict[str, float]]:
    """Rows inside P, and where they lay to begin with."""
    X = distributions(data, n, d, rng)
    inside = float(inside_cap(X).mean())
    angles = np.arccos(np.minimum(np.sqrt(X / X.shape[1]).sum(axis=1), 1))
    position = {"share_inside": inside, "radii": np.median(angles) / math.asin(X.shape[1] ** -0.5)}
    assume(pull or inside == 1, "rows lie outside P", **position)
    return (_pulled_into_cap(X) if pull else X), position


def _pulled_into_cap(X: np.ndarray) -> np.ndarray:
    """Scale the picture on the plane tangent at the centre, to put the furthest row on the rim."""
    roots, d = np.sqrt(X), X.shape[1]
    offsets = roots / roots.mean(axis=1, keepdims=True) - 1
    offsets *= math.sqrt(d / (d - 1)) / np.linalg.norm(offsets, axis=1).max()
    return ib.normalize((1 + offsets) ** 2)


CLAIMS = [
    Claim(
        id="cap-centre-as-printed",
        statement=(
            "With c = (1/d, …, 1/d), the cap P = {unit x ≥ 0 : ⟨x,c⟩ ≥ √((d−1)/d)} has points."
        ),
        measure=centre_as_printed,
        rules=[AtLeast("largest", "threshold", label="some unit x has ⟨x,c⟩ ≥ √((d−1)/d)")],
        plots=[
            Curve(
                "d",
                "largest",
                spread="max",
                bounds={"threshold": "needed to lie in P"},
                ylabel="largest ⟨x,c⟩",
                logx=True,
            )
        ],
        correction=(
            "The centre must be a unit vector, c = (1, …, 1)/√d. As printed, ⟨x,c⟩ ≤ ‖c‖ = 1/√d, "
            "so P is empty for d ≥ 3."
        ),
    ),
    Claim(
        id="cap-positive",
        statement=(
            "⟨r, √p⟩ ≥ 0 for every p in the cap P = {p : Σ√pᵢ ≥ √(d−1)}, its rim included, and "
            "every unit r whose entries sum to 1. Just outside P it fails."
        ),
        measure=positive,
        rules=[
            AtLeast("lowest", 0, atol=1e-10, label="⟨r, √p⟩ ≥ 0 in P"),
            Exceeds("below_zero_outside", 0, atol=1e-10, label="⟨r, √p⟩ < 0 just outside P"),
        ],
        plots=[
            Curve(
                "columns",
                "sampled",
                by="data",
                spread="min",
                bounds={"lowest": "worst point of the rim"},
                xlabel="d",
                ylabel="smallest √d·⟨r, √p⟩",
                logx=True,
            ),
        ],
    ),
    Claim(
        id="cap-moments",
        statement=(
            "For r uniform among the unit vectors whose entries sum to 1, E[rrᵀ] = I/d, and "
            "E(u·r)²ᵐ ≤ (2m−1)!!/dᵐ for each unit u. The closed form is checked over all u, and "
            "the vectors that CapProjection draws are checked against it by Chebyshev's "
            "inequality."
        ),
        measure=moments,
        rules=[
            AtMost("share_of_gaussian", 1, label="E(u·r)²ᵐ ≤ (2m−1)!!/dᵐ"),
            Equal("second_moment", 1, label="E(u·r)² = 1/d"),
            FailureRate("second_strays", DELTA, label="drawn vectors have second moment 1/d"),
            FailureRate("strays", DELTA, label="drawn vectors have the closed form's moments"),
        ],
        plots=[
            Curve(
                "d",
                "share_of_gaussian",
                by="m",
                spread="max",
                bounds={1: "Gaussian"},
                ylabel="largest E(u·r)²ᵐ / Gaussian moment",
                logx=True,
            ),
            Curve(
                "d",
                "sample_over_exact",
                by="m",
                spread="mean",
                bounds={1: "closed form"},
                ylabel="sample moment / closed form",
                logx=True,
            ),
        ],
    ),
    Claim(
        id="jl-cap",
        statement=(
            "Kyng–Phillips–Venkatasubramanian. On the cap P, the map yⱼ = ⟨rⱼ, √p⟩, p ↦ y²/‖y‖² "
            "lands on the smaller simplex and meets the bound of jl-sphere for squared Hellinger "
            "distances. Real rows are tried as they are, and again pulled into P."
        ),
        measure=cap_projection,
        rules=[
            FailureRate(label="P(some ratio leaves the band) ≤ 2N·exp(−k·g(ε)/2)"),
            AtMost("off_simplex", 1e-12, label="images lie on the simplex"),
        ],
        plots=[
            deviation_against_k("ratio of H²", where={"pull": False}),
            Curve(
                "data",
                "radii",
                bounds={1: "rim of P"},
                ylabel="median angle from c / radius of P",
                logy=True,
            ),
        ],
        figures=shares_inside,
    ),
    Claim(
        id="jl-one-sided",
        statement=(
            "The lecture's form, H(f(p),f(q)) ≤ H(p,q) ≤ (1+ε)·H(f(p),f(q)), is met by the cap's "
            "projection followed by z ↦ (1−s, s·z), which multiplies H² by exactly s. The "
            "constant s is one over the top of the band of jl-sphere, and is fixed before the "
            "draw."
        ),
        measure=one_sided,
        rules=[
            FailureRate(label="P(some pair breaks either side) ≤ the bound of jl-sphere"),
            # Rounding s·z moves the closest pairs of the data sets by about 10⁻⁷ of their distance.
            Equal("factor", "s", rtol=1e-5, label="H² is multiplied by s"),
        ],
        plots=[
            Curve(
                "eps",
                ratio,
                by="data",
                bounds=bound,
                xlabel="ε",
                ylabel=f"{end} H(f(p),f(q))/H(p,q)",
            )
            for ratio, bound, end in (
                ("max_ratio", {1: "no expansion"}, "largest"),
                ("min_ratio", {"floor": "1/(1+ε)"}, "smallest"),
            )
        ],
    ),
]
