"""The projection from the cap P to a smaller simplex."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
lazy import pandas as pd

import infobench as ib
from infobench.claims import papers
from infobench.claims.reduction.cap import IN_R_RULE, direction_error, pulled_into_cap, radii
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
from infobench.claims.reduction.laws import hellinger_law
from infobench.claims.reduction.trials import (
    DRAWS,
    BelowHalf,
    TwoOrMore,
    deviation_against_k,
    dimension,
    distributions,
    outcome,
    sphere_outcome,
)
from infobench.harness import (
    Claim,
    Control,
    Curve,
    Equal,
    FailureRate,
    Follows,
    WithinRounding,
    assume,
    returning,
)


def cap_projection(
    *,
    rng: np.random.Generator,
    n: TwoOrMore = 100,
    d: TwoOrMore = 2000,
    k: PositiveInt | None = None,
    eps: BelowHalf = 0.3,
    data: str = "cap",
    pull: bool = False,
    draws: NonNegativeInt = DRAWS // 2,
) -> dict[str, Any]:
    """With `pull`, rows are first moved towards the centre until all lie in P."""
    X, position = _rows_in_cap(data, n, d, pull, rng)
    k = dimension(k, X, ib.bounds.sphere_vector_count(n), eps)
    Z = ib.CapProjection(k, random_state=rng).fit_transform(X)
    off_simplex = max(abs(Z.sum(axis=1) - 1).max(), -Z.min())
    ratios = ib.distortion(X, ib.normalize(abs(Z)), "sqhellinger")
    measures = sphere_outcome(ratios.min_ratio, ratios.max_ratio, X, k, eps)
    measures["bound_error"] = bound_error(measures["bound"], len(X), k, eps, on_sphere=True)
    return measures | position | {"off_simplex": off_simplex} | _sharp_checks(X, k, draws, rng)


def _sharp_checks(X: np.ndarray, k: int, draws: int, rng: np.random.Generator) -> dict[str, Any]:
    if not draws:
        return {}
    projection = ib.CapProjection(k)
    return (
        map_errors(projection, X, _squared_products, rng)
        | hellinger_law(projection, draws, rng)
        | {
            "direction_error": direction_error(projection.components_),
            "dimension_error": dimension_error(ib.CapProjection, rng, on_sphere=True),
        }
    )


def _squared_products(X: np.ndarray, directions: np.ndarray) -> np.ndarray:
    return unit(np.sqrt(X, dtype=np.float64) @ directions.T) ** 2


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
    draws: NonNegativeInt = DRAWS // 2,
) -> dict[str, Any]:
    # The sphere's band at `inner` has ends in the ratio (1+inner)²/(1−2·inner) = (1+eps)².
    width = (1 + eps) ** 2
    inner = (width - 1) / (1 + width + math.sqrt(width * (width + 3)))
    share, vectors = 1 / ib.bounds.sphere_band(inner)[1], ib.bounds.sphere_vector_count(n)
    X, _ = _rows_in_cap(data, n, d, pull, rng)
    k = dimension(k, X, vectors, inner)
    Z = ib.CapProjection(k, random_state=rng).fit_transform(X)
    shrunk = shrink(Z, share)
    ratios, factors = ib.distortion(X, shrunk, "hellinger"), ib.distortion(Z, shrunk, "sqhellinger")
    bound = ib.bounds.failure_bound(vectors, k, inner)
    measures = outcome(ratios.min_ratio, ratios.max_ratio, (1 / (1 + eps), 1), X, k) | {
        "bound": bound,
        "bound_error": bound_error(bound, n, k, inner, on_sphere=True),
        "floor": 1 / (1 + eps),
        "s": share,
        "root_s": math.sqrt(share),
        "factor": max(factors.min_ratio, factors.max_ratio, key=lambda f: abs(f - share)),
    }
    return measures | _sharp_checks(X, k, draws, rng)


def shrink(Z: np.ndarray, share: float) -> np.ndarray:
    return np.column_stack([np.full(len(Z), 1 - share), share * Z])


def _rows_in_cap(
    data: str, n: int, d: int, pull: bool, rng: np.random.Generator
) -> tuple[np.ndarray, dict[str, float]]:
    """Rows inside P, and where they lay to begin with."""
    X = distributions(data, n, d, rng)
    inside = float(ib.CapProjection.contains(X).mean())
    position = {"share_inside": inside, "radii": np.median(radii(X))}
    assume(pull or inside == 1, "rows lie outside P", **position)
    return (pulled_into_cap(X) if pull else X), position


def _both_sides(axes: Any, trials: pd.DataFrame) -> None:
    ends = {"max_ratio": "largest", "min_ratio": "smallest"}
    sides = [trials.assign(ratio=trials.get(name), end=end) for name, end in ends.items()]
    Curve(
        "eps",
        "ratio",
        by="end",
        bounds={1: "no expansion", "root_s": "√s", "floor": "1/(1+ε)"},
        xlabel="ε",
        ylabel="H(f(p),f(q))/H(p,q)",
    )(axes, pd.concat(sides, ignore_index=True))


def _gaussian_squared(fitted: Any, X: np.ndarray) -> np.ndarray:
    plain = ib.SphereProjection(fitted.n_components_, random_state=fitted.random_state)
    return plain.fit_transform(np.sqrt(X, dtype=np.float64)) ** 2


def _stretched(factor: float, Z: np.ndarray) -> np.ndarray:
    """The roots, moved this many times as far from the centre."""
    return unit(factor * np.sqrt(Z) + (1 - factor) * Z.shape[1] ** -0.5) ** 2


_SHARP_RULES = [
    Follows("law_p", label="each r is uniform in R, and ratios of H² follow χ²ₖ₋₁/k"),
    DIMENSION_RULE,
    *map_rules("y²/‖y‖²"),
    IN_R_RULE,
    BOUND_RULE,
]
_CONTROLS = [
    replaced_images("a plain Gaussian projection, squared", "CapProjection", _gaussian_squared),
    changed_images("distances 5% too long", "CapProjection", lambda Z: _stretched(1.05, Z)),
    changed_images("distances 5% too short", "CapProjection", lambda Z: _stretched(0.95, Z)),
    changed_images(
        "a third of the coordinates lost",
        "CapProjection",
        lambda Z: ib.normalize(without_last(1 / 3, Z)),
    ),
]

CLAIMS = [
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
            WithinRounding("off_simplex", 1e-12, label="images lie on the simplex"),
            *_SHARP_RULES,
        ],
        plots=[
            deviation_against_k("ratio of H²", where={"pull": False}),
            Curve(
                "law_dimension",
                "ratio_spread",
                bounds={"exact_spread": "that of χ²ₖ₋₁/k"},
                xlabel="k",
                ylabel="standard deviation of a ratio of H²",
                logx=True,
                logy=True,
            ),
            Curve(
                "data",
                "radii",
                bounds={1: "rim of P"},
                ylabel="median angle from c / radius of P",
                logy=True,
            ),
        ],
        figures=shares_inside,
        controls=[*_CONTROLS, ignored_option("CapProjection", "delta")],
        caption=(
            "Inside P, the worst distortion falls like 1/√k, and one pair's ratio scatters as "
            "χ²ₖ₋₁/k does. But P is tiny: other rows lie many times its radius from the centre."
        ),
        slide="A Restricted Result",
        papers=[papers.KYNG],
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
            *_SHARP_RULES,
        ],
        plots=[_both_sides],
        controls=[
            *_CONTROLS,
            Control(
                "the top of the band is 5% too low",
                {"infobench.bounds.sphere_band": returning(lambda band: (band[0], 0.95 * band[1]))},
            ),
        ],
        caption=(
            "The ratios gather around √s. At every ε, the largest stays below 1 and the smallest "
            "above 1/(1+ε), with room to spare."
        ),
        slide="Preserving Distances Approximately",
        papers=[papers.KYNG],
    ),
]
