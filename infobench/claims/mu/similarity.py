"""μ-similarity: how nearly a Bregman divergence is a squared distance on a region."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import infobench as ib
from infobench.claims import papers
from infobench.claims.common.faults import scaled_values
from infobench.claims.common.separable_forms import HAS_TEXTBOOK_VALUES
from infobench.claims.mu.trials import around_a_point, sandwich, triangle, triangle_as_printed
from infobench.harness import (
    AtLeast,
    AtMost,
    Claim,
    Control,
    Curve,
    Equal,
    Exceeds,
    WithinRounding,
    returning,
)

_RATIO = "largest D(a,c) / (D(a,b) + D(b,c))"
_WIDTH = "width of the box, u/l"

_REGION = "infobench.geometry.region"  # with dots alone, this names the module
_SLIDE = "μ-similarity"
_CLOSED_FORMS = WithinRounding("mu_error", 1e-9, label="μ and μ₁ have their closed forms")


def _misreported(fault: str, **changes: Callable[[float], float]) -> Control:
    """`mu_similarity`, with a change to each of these fields."""

    def changed(found: Any) -> Any:
        return replace(found, **{name: f(getattr(found, name)) for name, f in changes.items()})

    return Control(fault, {"infobench.mu_similarity": returning(changed)})


def _with_columns_lost(mu_similarity: Any) -> Any:
    def faulty(X: Any, D: ib.Divergence, **options: Any) -> Any:
        if not D.domain.is_simplex and isinstance(X, np.ndarray):
            X = X[:, X.shape[1] // 3 :]
        return mu_similarity(X, D, **options)

    return faulty


def _resized(fault: str, factor: float) -> Control:
    def spoil(region: Any) -> Any:
        def faulty(point: np.ndarray, mu: float, D: ib.Divergence) -> list[np.ndarray]:
            low, high = region(point, mu, D)
            inside = (low + D.domain.low) / 2, (high + D.domain.high) / 2
            return [np.clip(point + factor * (end - point), *inside) for end in (low, high)]

        return faulty

    return Control(fault, {_REGION: spoil})


_FOURTH_ROOT = _misreported(
    "μ and μ₁ are replaced by their fourth roots",
    mu=lambda mu: mu**0.25,
    coordinate_mu=lambda mu: mu**0.25,
)
_LOW_RATIO = _misreported("the triangle ratio times 0.75", triangle_ratio=lambda r: 0.75 * r)

CLAIMS = [
    Claim(
        id="mu-triangle-as-printed",
        statement="A μ-similar Bregman divergence has D(a,b) + D(b,c) ≥ D(a,c)/μ.",
        correction=(
            "D(a,b) + D(b,c) ≥ D(a,c)/(2μ). A squared distance has μ = 1, and already needs the 2."
        ),
        caption=(
            "Three equally spaced points in [1, u]. The slide fails wherever a solid line is above "
            "its dashed one: as the interval shrinks, the ratio tends to 2 and μ to 1."
        ),
        slide=_SLIDE,
        controls=[
            Control("the constant is corrected to 2", arguments={"constant": 2.0}),
            _misreported("μ is doubled", mu=lambda mu: 2 * mu),
            _misreported("the triangle ratio is halved", triangle_ratio=lambda r: r / 2),
        ],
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
        caption=(
            "In a narrow box the ratio meets 2μ₁, so the 2 cannot be lowered. In wider boxes and "
            "on real rows the bound grows much faster than the ratio does."
        ),
        slide=_SLIDE,
        papers=[papers.ACKERMANN_BLOMER_SOHLER],
        controls=[
            _FOURTH_ROOT,
            _misreported("μ₁ is 5% too large", coordinate_mu=lambda mu: 1.05 * mu),
            _LOW_RATIO,
            Control(
                "a third of the dimensions is lost", {"infobench.mu_similarity": _with_columns_lost}
            ),
            Control(
                "sample is ignored",
                {"infobench.mu_similarity": lambda scan: lambda X, D, **_: scan(X, D)},
            ),
        ],
        measure=triangle,
        rules=[
            AtMost("ratio", "sharper_bound", label="triangle ratio ≤ 2μ₁"),
            AtMost("ratio", "bound", label="triangle ratio ≤ 2μ"),
            Equal("evenly_spaced", 2, rtol=1e-3, label="evenly spaced points near 2", example=""),
            _CLOSED_FORMS,
            WithinRounding("scan_error", 1e-9, label="ratio and asymmetry equal a plain scan's"),
            WithinRounding("sample_error", 1e-9, label="a sample has its size, and all rows' μ"),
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
        caption=(
            "D stays between the two squared distances, and close pairs at a face of the box reach "
            "both. Under kl two bins must move at once, so it nears them only in a narrow box. "
            "The asymmetry stays below μ."
        ),
        slide="Euclidean Approximations",
        papers=[papers.ACKERMANN_BLOMER_SOHLER],
        controls=[
            scaled_values(1.05),
            scaled_values(0.95),
            _FOURTH_ROOT,
            _misreported("μ is 5% too large", mu=lambda mu: 1.05 * mu),
            _misreported("the asymmetry is 5% too small", asymmetry=lambda a: 0.95 * a),
        ],
        measure=sandwich,
        rules=[
            AtMost("below_upper", 1, label="D / (½·λmax·‖p − q‖²) ≤ 1", example="upper_pair"),
            AtLeast("above_lower", 1, label="D / (½·λmin·‖p − q‖²) ≥ 1", example="lower_pair"),
            AtMost("asymmetry", "mu", label="D(p,q)/D(q,p) ≤ μ", example="asymmetric_pair"),
            _CLOSED_FORMS,
            WithinRounding("scan_error", 1e-9, label="the asymmetry equals a plain scan's"),
            HAS_TEXTBOOK_VALUES,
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
        caption=(
            "The ratio stays below m, and meets it as m nears 2. The box is as wide as μ₁ = m/2 "
            "allows. As it shrinks, μ₁ tends to 1, but μ only to its value at the point: 9 for "
            "both KLs, whose lines coincide."
        ),
        slide=_SLIDE,
        controls=[
            _resized("the region is 1,000 times too small", 1e-3),
            _resized("the region is 5% too small", 0.95),
            _resized("the region is 5% too large", 1.05),
            Control(
                "the region ignores mu",
                {_REGION: lambda region: lambda x, _, D: region(x, 1.005, D)},
            ),
            _FOURTH_ROOT,
        ],
        measure=around_a_point,
        rules=[
            AtMost("ratio", "m", label="triangle ratio ≤ m"),
            AtMost("coordinate_mu", "half_m", label="μ₁ ≤ m/2", example=""),
            AtLeast("least_side_mu", "half_m", rtol=1e-6, label="no side can grow", example=""),
            Exceeds("narrowest", 0, label="the point is inside the box", example=""),
            WithinRounding("off_centre", 1e-9, label="the box is centred on the point", example=""),
            _CLOSED_FORMS,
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
                bounds={"mu_at_point": "μ at the point"},
                ylabel="μ of the box, d = 2",
                logx=True,
                logy=True,
            ),
        ],
    ),
]
