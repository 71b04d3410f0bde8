"""μ-similarity: how nearly a Bregman divergence is a squared distance on a region."""

import math
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeFloat

import infobench as ib
from infobench.claims.parameters import rescaled_for
from infobench.claims.worst_case import Measures, bregman_named
from infobench.divergences.inputs import is_sparse
from infobench.geometry.region import region
from infobench.harness import AtLeast, AtMost, Claim, Curve, Equal, Exceeds, assume, describe
from infobench.measures.similarity import MOST_ROWS, MuSimilarity

RowCount = Annotated[int, Field(ge=3, le=MOST_ROWS)]
Width = Annotated[float, Field(gt=1, allow_inf_nan=False)]  # u/l, on each side of a box
Skew = Annotated[float, Field(ge=1, allow_inf_nan=False)]  # the centre's largest entry over least

# μ on [l, u]ᵈ.
CLOSED_FORMS: dict[str, Callable[[float, float], float]] = {
    "sqeuclidean": lambda low, high: 1.0,
    "kl": lambda low, high: high / low,
    "generalized_kl": lambda low, high: high / low,
    "itakura_saito": lambda low, high: (high / low) ** 2,
    "exponential": lambda low, high: math.exp(high - low),
}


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
    X = _rows(rng, D, n, d, width, skew, data, pseudocount)
    found = _scan(X, D)
    return {
        "ratio": found.triangle_ratio,
        "bound": constant * found.mu,
        "sharper_bound": constant * found.coordinate_mu,
        "share_of_bound": found.triangle_ratio / (constant * found.coordinate_mu),
        "example": _worst_triple(X, D, found),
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
    D: Any = bregman_named(divergence, reversible=True)
    X = _rows(rng, D, n, d, width, skew, data, pseudocount)
    least, greatest = D.generator.curvature_range(X.min(axis=0), X.max(axis=0))
    assume(least.min() > 0 and greatest.max() < math.inf, "μ is infinite on these rows")
    values, squares = ib.pairwise(X, divergence=D), ib.pairwise(X, divergence=ib.sqeuclidean)
    p, q = np.nonzero(squares)
    assume(len(p) > 0, "all rows are equal")
    curvature = values[p, q] / (constant * squares[p, q])
    asymmetry = values[p, q] / values[q, p]

    def pair(index: np.intp) -> str:
        x, y = X[p[index]], X[q[index]]
        points = {"p": x, "q": y} if X.shape[1] <= 3 else {"rows": [p[index], q[index]]}
        return describe({**points, "D(p,q)": D(x, y), "D(q,p)": D(y, x)})

    measures: Measures = {
        "above_lower": curvature.min() / least.min(),
        "below_upper": curvature.max() / greatest.max(),
        "asymmetry": asymmetry.max(),
        "mu": greatest.max() / least.min(),
        "lower_pair": pair(curvature.argmin()),
        "upper_pair": pair(curvature.argmax()),
        "asymmetric_pair": pair(asymmetry.argmax()),
    }
    if closed_form := CLOSED_FORMS.get(D.name.removeprefix("reverse:")):
        measures["closed_form"] = closed_form(X.min(), X.max())
    return measures


def around_a_point(
    *,
    rng: np.random.Generator,
    divergence: str,
    m: float,
    n: RowCount,
    d: int = 2,
    skew: Skew = 9.0,
    build: Callable[..., Any] = region,
) -> Measures:
    D = bregman_named(divergence, reversible=True)
    assume(m > 2, "m ≤ 2, which even squared distances break")
    centre = _centre(D, d, skew)
    low, high = build(centre, m / 2, D)
    narrowest = np.minimum(centre - low, high - centre).min()
    if narrowest <= 0:
        return {"narrowest": narrowest}
    X = _fill_box(rng, D, n, centre, low, high)
    found = _scan(X, D)
    return {
        "ratio": found.triangle_ratio,
        "coordinate_mu": found.coordinate_mu,
        "half_m": m / 2,
        "mu": found.mu,
        "narrowest": narrowest,
        "example": _worst_triple(X, D, found),
    }


def _scan(X: np.ndarray, D: ib.Divergence) -> Any:
    found = ib.mu_similarity(X, D)
    assume(found.triple is not None, "no triple has a ratio")
    assume(found.coordinate_mu != math.inf, "μ is infinite", ratio=found.triangle_ratio)
    return found


def _worst_triple(X: np.ndarray, D: ib.Divergence, found: MuSimilarity) -> str:
    a, b, c = X[list(found.triple or ())]
    points = {"a": a, "b": b, "c": c} if X.shape[1] <= 3 else {"rows": found.triple}
    return describe(
        {**points, "D(a,b)": D(a, b), "D(b,c)": D(b, c), "D(a,c)": D(a, c), "μ": found.mu}
    )


def _centre(D: ib.Divergence, d: int, skew: float) -> np.ndarray:
    assume(d > 1 or not D.domain.is_simplex, "one bin has one distribution")
    centre = np.geomspace(1, 1 / skew, d)
    return centre / (centre.sum() if D.domain.is_simplex else 2)


def _rows(
    rng: np.random.Generator,
    D: ib.Divergence,
    n: int,
    d: int,
    width: float,
    skew: float,
    data: str,
    pseudocount: float,
) -> np.ndarray:
    if data == "box":
        centre, share = _centre(D, d, skew), (width - 1) / (width + 1)
        return _fill_box(rng, D, n, centre, centre * (1 - share), centre * (1 + share))
    X = ib.datasets.load(data, n, d, random_state=rng)
    X = np.asarray(X.toarray() if is_sparse(X) else X, np.float64)
    return ib.normalize(X, pseudocount) if pseudocount else rescaled_for(D, X)


def _fill_box(
    rng: np.random.Generator,
    D: ib.Divergence,
    n: int,
    centre: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> np.ndarray:
    """Random rows, corners, and a line from face to face.

    A ratio of sums is at most the largest ratio of their terms, so the worst case moves as few
    coordinates as it can. The line is there for the scan of all triples to search.
    """
    d, on_line, corners = len(centre), n // 3, n // 6
    shares = rng.random((n, d))
    shares[:corners] = shares[:corners].round()
    offsets = low + shares * (high - low) - centre
    line, axis = offsets[n - on_line :], rng.integers(d)
    line[:] = 0
    steps = np.append(rng.random(on_line), [0, 1])[2:]
    line[:, axis] = low[axis] + steps * (high - low)[axis] - centre[axis]
    if D.domain.is_simplex:
        partner = axis - 1 if axis else 1
        room = (low - centre)[partner], (high - centre)[partner]
        line[:, partner] = np.clip(-line[:, axis], *room)
        # Shrinking the heavier side keeps a row in the box, and makes it sum to 1.
        up, down = np.maximum(offsets, 0), np.maximum(-offsets, 0)
        rise, fall = (side.sum(axis=1, keepdims=True) + 1e-300 for side in (up, down))
        offsets = np.minimum(rise, fall) * (up / rise - down / fall)
    return np.clip(centre + offsets, low, high)


_RATIO = "largest D(a,c) / (D(a,b) + D(b,c))"
_WIDTH = "width of the box, u/l"

CLAIMS = [
    Claim(
        id="mu-triangle-as-printed",
        statement="A μ-similar Bregman divergence has D(a,b) + D(b,c) ≥ D(a,c)/μ.",
        correction=(
            "D(a,b) + D(b,c) ≥ D(a,c)/(2μ). A squared distance has μ = 1, and already needs the 2."
        ),
        measure=triangle_as_printed,
        rules=[AtMost("ratio", "bound", label="triangle ratio ≤ μ")],
        plots=[
            Curve(
                "high",
                "ratio",
                by="divergence",
                where={"low": 1.0},
                bounds={"bound": "μ, as printed"},
                xlabel="u, for points in [1, u]",
                ylabel=_RATIO,
            )
        ],
    ),
    Claim(
        id="mu-triangle",
        statement=(
            "D(a,b) + D(b,c) ≥ D(a,c)/(2μ), where μ is λmax/λmin of ∇²φ over the region. For a "
            "separable φ on a box it holds even with μ₁ ≤ μ, which compares each coordinate's "
            "curvature only with itself."
        ),
        measure=triangle,
        rules=[
            AtMost("ratio", "sharper_bound", label="triangle ratio ≤ 2μ₁"),
            AtMost("ratio", "bound", label="triangle ratio ≤ 2μ"),
        ],
        plots=[
            Curve(
                "width",
                "ratio",
                by="divergence",
                where={"data": "box", "d": 8, "divergence": ["generalized_kl", "itakura_saito"]},
                bounds={"sharper_bound": "2μ₁", "bound": "2μ"},
                spread="max",
                xlabel=_WIDTH,
                ylabel=_RATIO,
                logx=True,
                logy=True,
            ),
            *(
                Curve(
                    x,
                    "share_of_bound",
                    by=by,
                    where=where,
                    bounds={1: "bound"},
                    spread="max",
                    xlabel=label,
                    ylabel="triangle ratio / 2μ₁",
                    logx=True,
                    logy=x == "n",
                )
                for x, label, by, where in (
                    ("d", "dimension d", "divergence", {"data": "box", "width": 4.0}),
                    ("n", "rows n, under kl", "data", {"divergence": "kl", "width": 4.0}),
                )
            ),
        ],
    ),
    Claim(
        id="mu-sandwich",
        statement=(
            "½·λmin·‖p − q‖² ≤ D(p,q) ≤ ½·λmax·‖p − q‖², hence D(p,q) ≤ μ·D(q,p). On [l, u]ᵈ, μ is "
            "u/l for KL, (u/l)² for Itakura–Saito and exp(u − l) for the exponential."
        ),
        measure=sandwich,
        rules=[
            AtMost("below_upper", 1, label="D / (½·λmax·‖p − q‖²) ≤ 1", example="upper_pair"),
            AtLeast("above_lower", 1, label="D / (½·λmin·‖p − q‖²) ≥ 1", example="lower_pair"),
            AtMost("asymmetry", "mu", label="D(p,q)/D(q,p) ≤ μ", example="asymmetric_pair"),
            Equal("mu", "closed_form", label="μ has its closed form"),
        ],
        plots=[
            Curve(
                "width",
                y,
                by="divergence",
                where={"data": "box"},
                bounds={"mu": "μ"} if y == "asymmetry" else {1: "bound"},
                spread="min" if y == "above_lower" else "max",
                xlabel=_WIDTH,
                ylabel=label,
                logx=True,
                logy=y != "below_upper",
            )
            for y, label in (
                ("above_lower", "smallest D / (½·λmin·‖p − q‖²)"),
                ("below_upper", "largest D / (½·λmax·‖p − q‖²)"),
                ("asymmetry", "largest D(p,q) / D(q,p)"),
            )
        ],
    ),
    Claim(
        id="mu-region",
        statement=(
            "For each m > 2, a point has a box around it in which D(a,c) ≤ m·(D(a,b) + D(b,c)): "
            "one with μ₁ ≤ m/2. μ would not do: for KL around (0.9, 0.1) it never falls below 9."
        ),
        measure=around_a_point,
        rules=[
            AtMost("ratio", "m", label="triangle ratio ≤ m"),
            AtMost("coordinate_mu", "half_m", label="μ₁ ≤ m/2"),
            Exceeds("narrowest", 0, label="the point is inside the box", example=""),
        ],
        plots=[
            Curve(
                "m",
                "ratio",
                by="divergence",
                bounds={"m": "m"},
                spread="max",
                ylabel=_RATIO,
                logx=True,
                logy=True,
            ),
            Curve(
                "m",
                "mu",
                by="divergence",
                where={"d": 2},
                bounds={"half_m": "m/2, the limit on μ₁"},
                ylabel="μ in the same box, d = 2",
                logx=True,
                logy=True,
            ),
        ],
    ),
]
