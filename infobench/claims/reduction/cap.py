"""The cap P = {p : Σ√pᵢ ≥ √(d−1)}, and the directions R = {unit r : Σrᵢ = 1}."""

import math
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
lazy import pandas as pd

import infobench as ib
from infobench.claims import papers
from infobench.claims.reduction.checks import changed_directions, unit, without_last
from infobench.claims.reduction.laws import direction_quantiles, uniformity
from infobench.claims.reduction.trials import TwoOrMore, distributions
from infobench.harness import (
    AtLeast,
    AtMost,
    Claim,
    Control,
    Curve,
    Equal,
    Exceeds,
    Follows,
    Scatter,
    WithinRounding,
    describe,
)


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
        "largest_error": abs(products.max() / d ** (0.5 - power) - 1),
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
    given = distributions(data, n, d, rng)
    X, d = pulled_into_cap(given), given.shape[1]
    projection = ib.CapProjection(k, random_state=rng).fit(np.full((1, d), 1 / d))
    directions = projection.components_
    away = unit(directions.mean(axis=1, keepdims=True) - directions)

    def opposite(share: float) -> np.ndarray:
        """Each r's worst root at this share of the radius: the one facing away."""
        angle = share * math.asin(1 / math.sqrt(d))
        return unit((math.cos(angle) / math.sqrt(d) + math.sin(angle) * away).clip(min=0))

    def worst_product(share: float) -> float:
        return math.sqrt(d) * (opposite(share) * directions).sum(axis=1).min()

    rim = ib.datasets.cap(n, d, rng, rim=True)
    sampled, on_rim = (math.sqrt(d) * (np.sqrt(rows) @ directions.T).min() for rows in (X, rim))
    near_rim = [opposite(share)[:10] ** 2 for share in (0.999, 1, 1.001, 1.04)]
    return {
        "sampled": sampled,
        "lowest": min(sampled, on_rim, worst_product(radius)),
        "below_zero_outside": -worst_product(1.001 * radius),
        "share_of_radius": (share := rng.uniform(0, 1.5)),
        "worst_at_share": worst_product(share),
        "misplaced": sum(_misplaced(projection, rows) for rows in (given, X, rim, *near_rim)),
        "rim_error": max(abs(radii(rim) - 1).max(), abs(worst_product(1))),
        "direction_error": direction_error(directions),
        "columns": d,
    }


def _misplaced(projection: Any, X: np.ndarray) -> int:
    """How many rows the library puts on the wrong side of the rim, or wrongly maps or refuses."""
    distances = radii(X)
    inside = distances <= 1 + 1e-12
    clear = inside | (distances > 1 + 1e-9)
    wrong = int((ib.CapProjection.contains(X) != inside)[clear].sum())
    for row in np.flatnonzero(clear)[:2]:
        try:
            projection.transform(X[[row]])
        except ValueError:
            wrong += int(inside[row])
        else:
            wrong += int(not inside[row])
    return wrong


def radii(X: np.ndarray) -> np.ndarray:
    """Each √p's angle from the centre, in radii of P."""
    roots, d = np.sqrt(X), X.shape[1]
    means = roots.mean(axis=1)
    across = np.linalg.norm(roots - means[:, None], axis=1)
    return np.arctan2(across, math.sqrt(d) * means) / math.asin(d**-0.5)


def direction_error(directions: np.ndarray) -> float:
    """How far the vectors are from R."""
    return max(abs((directions**power).sum(axis=1) - 1).max() for power in (1, 2))


def pulled_into_cap(X: np.ndarray) -> np.ndarray:
    """Scale the picture on the plane tangent at the centre, to put the furthest row on the rim."""
    roots, d = np.sqrt(X), X.shape[1]
    offsets = roots / roots.mean(axis=1, keepdims=True) - 1
    offsets *= math.sqrt(d / (d - 1)) / np.linalg.norm(offsets, axis=1).max()
    return ib.normalize((1 + offsets) ** 2)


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
    directions = ib.CapProjection(k, random_state=rng).fit(np.full((1, d), 1 / d)).components_
    squares = d * (directions @ u) ** 2
    second = moment(d, 1, angles)
    return {
        "share_of_gaussian": moment(d, m, angles).max() / gaussian,
        "second_moment": second[abs(second - 1).argmax()],
        "sample_over_exact": (squares**m).mean() / moment(d, m, np.array(angle)),
        "law_p": uniformity(*direction_quantiles(directions, rng)),
        "direction_error": direction_error(directions),
    }


def moment(d: int, m: int, angles: np.ndarray) -> Any:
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


def _worst_against_radius(axes: Any, trials: pd.DataFrame) -> None:
    axes.axvline(1, color="black", linestyle=":", linewidth=1.1, label="rim of P")
    Scatter(
        "share_of_radius",
        "worst_at_share",
        bounds={0: "0"},
        xlabel="angle of √p from c, in radii of P",
        ylabel="√d·⟨r, √p⟩ at the worst p",
    )(axes, trials)


def _into_r(rows: np.ndarray) -> np.ndarray:
    d = rows.shape[1]
    return 1 / d + math.sqrt(1 - 1 / d) * unit(rows - rows.mean(axis=1, keepdims=True))


def _resized_cap(fault: str, factor: float) -> Control:
    def spoil(_: Any) -> Any:
        return staticmethod(lambda X: radii(X) <= factor)

    return Control(fault, {"infobench.CapProjection.contains": spoil})


IN_R_RULE = WithinRounding("direction_error", 1e-9, label="each r has length 1 and sum 1")
_SCALED_DIRECTIONS = [
    changed_directions(
        f"vectors lean 5% too {word} from the centre",
        partial(lambda factor, R: factor * R + (1 - factor) / R.shape[1], factor),
    )
    for word, factor in (("far", 1.05), ("little", 0.95))
]

CLAIMS = [
    Claim(
        id="cap-centre-as-printed",
        statement=(
            "With c = (1/d, …, 1/d), the cap P = {unit x ≥ 0 : ⟨x,c⟩ ≥ √((d−1)/d)} has points."
        ),
        measure=centre_as_printed,
        rules=[
            AtLeast("largest", "threshold", label="some unit x has ⟨x,c⟩ ≥ √((d−1)/d)"),
            WithinRounding("largest_error", 1e-10, label="the largest ⟨x,c⟩ is ‖c‖"),
        ],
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
        controls=[Control("the centre is a unit vector", arguments={"power": 0.5})],
        caption=(
            "With the printed centre, the largest ⟨x,c⟩ is 1/√d. It falls as the threshold rises, "
            "and they meet only at d = 2."
        ),
        slide="A Restricted Result",
        papers=[papers.KYNG],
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
            Equal("misplaced", 0, label="CapProjection takes the rows of P, and no others"),
            WithinRounding("rim_error", 1e-9, label="on the rim, the least ⟨r, √p⟩ is 0"),
            IN_R_RULE,
        ],
        plots=[
            _worst_against_radius,
            Curve(
                "columns",
                "sampled",
                by="data",
                spread="min",
                bounds={0: "worst point of the rim"},
                xlabel="d",
                ylabel="smallest √d·⟨r, √p⟩ among rows in P",
                logx=True,
            ),
        ],
        controls=[
            *_SCALED_DIRECTIONS,
            _resized_cap("the cap is 5% too wide", 1.05),
            _resized_cap("the cap is 5% too narrow", 0.95),
        ],
        caption=(
            "The worst product crosses 0 exactly at the rim, so P cannot be larger. Rows that "
            "are not chosen against r stay further from 0 as d grows."
        ),
        slide="A Restricted Result",
        papers=[papers.KYNG],
    ),
    Claim(
        id="cap-moments",
        statement=(
            "For r uniform among the unit vectors whose entries sum to 1, E[rrᵀ] = I/d, and "
            "E(u·r)²ᵐ ≤ (2m−1)!!/dᵐ for each unit u. The closed form is checked over all u, and "
            "the vectors that CapProjection draws are checked against the Beta law that it "
            "comes from."
        ),
        measure=moments,
        rules=[
            AtMost("share_of_gaussian", 1, label="E(u·r)²ᵐ ≤ (2m−1)!!/dᵐ"),
            Equal("second_moment", 1, label="E(u·r)² = 1/d"),
            Follows("law_p", label="drawn vectors are uniform in R: u·r follows its Beta law"),
            IN_R_RULE,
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
        controls=[
            *_SCALED_DIRECTIONS,
            changed_directions(
                "vectors are made from signs, not normals",
                lambda R: _into_r(np.sign(R - 1 / R.shape[1]) + 1e-3 * R),
            ),
            changed_directions(
                "a third of the coordinates are not drawn",
                lambda R: _into_r(without_last(1 / 3, R - 1 / R.shape[1])),
            ),
            Control("the Gaussian moment is 5% too small", arguments={"constant": 0.95}),
        ],
        caption=(
            "Even along the worst u, each moment is below the Gaussian's, and nears it as d "
            "grows. The moments of the drawn vectors scatter around the closed form."
        ),
        slide="Proof Idea",
        papers=[papers.KYNG, papers.ACHLIOPTAS],
    ),
]
