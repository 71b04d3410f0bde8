"""The Hellinger distance: a chord, the local form of the others, and a bound on them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

import infobench as ib
from infobench.claims.common.definitions import as_defined, definition_error
from infobench.claims.common.faults import changed_values, scaled_values
from infobench.claims.common.worst_case import Inputs, Measures, mismatch, ratio, worst_case
from infobench.harness import AtMost, Claim, Control, Curve, Equal, WithinRounding, returning
from infobench.harness.plots import COLOURS, legend

_ROUNDING = 1e-12

# Each times its factor tends to ½·Σ(p − q)²/p.
FISHER_FACTORS = {"kl": 1, "triangular": 1, "sqhellinger": 2, "js": 4, "bhattacharyya": 4}
# The ratio to it is 1 − c·Σps³/Σps² + O(s²), with s = q/p − 1. Every symmetric one has c = ½.
_SLOPE_OF_KL, _SLOPE_IF_SYMMETRIC = 2 / 3, 1 / 2

# smaller ≤ constant·larger
INEQUALITIES = {
    "(ln 2/2)·H² ≤ JS": ("sqhellinger", 2 / math.log(2), "js"),
    "JS ≤ H²/2": ("js", 0.5, "sqhellinger"),
    "H² ≤ Δ": ("sqhellinger", 1.0, "triangular"),
    "Δ ≤ 2H²": ("triangular", 2.0, "sqhellinger"),
    "H² ≤ 2B": ("sqhellinger", 2.0, "bhattacharyya"),
    "2B ≤ KL": ("bhattacharyya", 0.5, "kl"),
}
# Each is an equality for a close pair, a disjoint pair, or a corner against the centre.
_EXTREMES = np.array([[[0.5 + 1e-6, 0.5 - 1e-6], [1, 0], [1, 0]], [[0.5, 0.5], [0, 1], [0.5, 0.5]]])
Quantity = Literal["kl", "triangular", "sqhellinger", "js", "bhattacharyya"]
Inequality = Literal["(ln 2/2)·H² ≤ JS", "JS ≤ H²/2", "H² ≤ Δ", "Δ ≤ 2H²", "H² ≤ 2B", "2B ≤ KL"]


def chord(*, rng: np.random.Generator, inputs: Inputs, d: int, n: int = 200) -> Measures:
    def chord_error(p: np.ndarray, q: np.ndarray) -> np.ndarray:
        """Against the sphere's radius, since √p − √q cancels."""
        return mismatch(ib.hellinger(p, q), np.linalg.norm(np.sqrt(p) - np.sqrt(q), axis=1), 1)

    def arc_error(p: np.ndarray, q: np.ndarray) -> np.ndarray:
        arc = ib.fisher_rao(p, q)
        return mismatch(arc, 4 * np.arcsin(ib.hellinger(p, q) / 2), arc)

    measures: Measures = {}
    for name, error in (("chord", chord_error), ("arc", arc_error)):
        worst = worst_case(error, rng, ib.js.domain, (2, n, d), inputs, zeros=True)
        measures |= {f"{name}_error": worst.value, f"{name}_pair": worst.example()}
    names = ("hellinger", "sqhellinger", "fisher_rao")
    return measures | {"definition_error": definition_error(rng, d, inputs, *names)}


def fisher(
    *,
    rng: np.random.Generator,
    divergence: Quantity,
    inputs: Inputs,
    d: int,
    size: Annotated[float, Field(ge=1e-10, le=0.25)],
    n: int = 100,
) -> Measures:
    D, factor = ib.divergence(divergence), FISHER_FACTORS[divergence]

    def nearby(p: np.ndarray, towards: np.ndarray) -> np.ndarray:
        """A distribution whose entries differ from p's by a share of `size` at most."""
        shift = (towards - p) / (towards + p)
        shift -= np.sum(p * shift, axis=-1, keepdims=True)
        return p * (1 + size * shift / (abs(shift).max(axis=-1, keepdims=True) + 1e-9))

    def departure(p: np.ndarray, towards: np.ndarray, slope: float) -> np.ndarray:
        """How far the ratio is from 1 − slope·Σps³/Σps²."""
        q = nearby(p, towards)
        squares = (q - p) ** 2 / p
        share = ratio(factor * D(p, q), squares.sum(axis=1) / 2)
        skew = np.sum(squares * (q - p) / p, axis=1) / squares.sum(axis=1).clip(min=1e-300)
        return np.where(share == -np.inf, share, abs(share - 1 + slope * skew))

    measures: Measures = {"bound": size, "remainder_bound": size**2}
    first_order = _SLOPE_OF_KL if divergence == "kl" else _SLOPE_IF_SYMMETRIC
    for name, slope in (("deviation", 0), ("remainder", first_order)):
        worst = worst_case(partial(departure, slope=slope), rng, ib.js.domain, (2, n, d), inputs)
        pair = worst._replace(points=np.array([worst.points[0], nearby(*worst.points)]))
        measures |= {name: worst.value, f"{name}_pair": pair.example()}
    return measures


def _share_of_bound(inequality: str) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    smaller, constant, larger = INEQUALITIES[inequality]
    return lambda p, q: ratio(ib.divergence(smaller)(p, q), constant * ib.divergence(larger)(p, q))


def _mirrored(gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of coins, from equal at a gap of 0 to disjoint at 1."""
    P = np.column_stack([1 + gaps, 1 - gaps]) / 2
    return P, P[:, ::-1]


def bounds(
    *, rng: np.random.Generator, inequality: Inequality, inputs: Inputs, d: int, n: int = 200
) -> Measures:
    share = _share_of_bound(inequality)
    worst = worst_case(share, rng, ib.js.domain, (2, n, d), inputs, zeros=True)
    smaller, _, larger = INEQUALITIES[inequality]
    return {
        "share_of_bound": worst.value,
        "example": worst.example(),
        "share_at_extreme": share(*_EXTREMES).max(),
        "definition_error": definition_error(rng, d, inputs, smaller, larger),
    }


def _circle_panel(axes: Any, _: Any) -> None:
    p, q = np.array([[0.85, 0.15], [0.15, 0.85]])
    quarter = np.linspace(0, math.pi / 2)
    arc = np.linspace(*np.arccos(np.sqrt([p[0], q[0]])))
    axes.plot([0, 1], [1, 0], ":", color=COLOURS[-1], label="the simplex")
    axes.plot(np.cos(quarter), np.sin(quarter), color=COLOURS[-1], label="its square roots")
    axes.plot(*np.sqrt([p, q]).T, label=f"chord: H = {ib.hellinger(p, q):.3f}")
    half = ib.fisher_rao(p, q) / 2
    axes.plot(np.cos(arc), np.sin(arc), linewidth=2.5, label=f"arc: ½ Fisher–Rao = {half:.3f}")
    for name, point in {"p": p, "q": q, "√p": np.sqrt(p), "√q": np.sqrt(q)}.items():
        axes.plot(*point, "ko")
        axes.annotate(name, point, (5, 3), textcoords="offset points")
    axes.set(xlabel="first bin", ylabel="second bin", xlim=(0, 1.15), ylim=(0, 1.1), aspect=1)
    legend(axes)


def _arc_panel(axes: Any, _: Any) -> None:
    P, Q = np.random.default_rng(0).dirichlet([0.2] * 3, (2, 80))
    chords = np.linspace(0, math.sqrt(2))
    axes.plot(ib.hellinger(P, Q), ib.fisher_rao(P, Q), "o", ms=3, label="pairs, d = 3")
    axes.plot(chords, 4 * np.arcsin(chords / 2), "k--", linewidth=1.1, label="4·arcsin(H/2)")
    axes.set(xlabel="H", ylabel="Fisher–Rao distance")
    legend(axes)


def _limit_panel(axes: Any, _: Any) -> None:
    changes, p = np.linspace(-0.5, 0.5, 100), np.array([0.1, 0.9])
    Q = p + np.outer(changes, [0.1, -0.1])
    limit = ((Q - p) ** 2 / p).sum(axis=1) / 2
    labels, lines = ("KL", "Δ", "2H²", "4·JS", "4·B"), ("-", "-", "--", "-.", ":")
    for (name, factor), label, line in zip(FISHER_FACTORS.items(), labels, lines, strict=True):
        axes.plot(changes, factor * ib.divergence(name)(p, Q) / limit, line, label=label)
    axes.set(xlabel="q₁/p₁ − 1, for p = (0.1, 0.9)", ylabel="ratio to ½·Σ(p − q)²/p")
    legend(axes)


def _sharpness_panel(axes: Any, _: Any) -> None:
    gaps = 1 - np.linspace(0, 0.999, 100) ** 3
    for inequality, dashes in zip(INEQUALITIES, ("-", "--", "-.", ":"), strict=False):
        axes.plot(gaps, _share_of_bound(inequality)(*_mirrored(gaps)), dashes, label=inequality)
    axes.set(xlabel="t, for p = (1 + t, 1 − t)/2 and its mirror image", ylabel="left / right side")
    legend(axes)


def _exchanged(call: Any) -> Any:
    return lambda D, p, q: call(D, q, p)


_SLIDE = "The Hellinger Distance"

CLAIMS = [
    Claim(
        id="hellinger-chord",
        statement=(
            "H is the chord between √p and √q on the unit sphere, and the Fisher–Rao distance is "
            "4·arcsin(H/2)."
        ),
        measure=chord,
        rules=[
            WithinRounding("chord_error", _ROUNDING, label="H = ‖√p − √q‖", example="chord_pair"),
            WithinRounding(
                "arc_error", _ROUNDING, label="Fisher–Rao = 4·arcsin(H/2)", example="arc_pair"
            ),
            as_defined("H, H² and Fisher–Rao are"),
        ],
        plots=[_circle_panel, _arc_panel],
        controls=[
            scaled_values(0.95, "hellinger"),
            scaled_values(1.05, "fisher_rao"),
            changed_values("H² has a factor ½", lambda values: values / 2, "sqhellinger"),
            Control("pdist is 5% too large", {"infobench.pdist": returning(lambda v: 1.05 * v)}),
        ],
        caption=(
            "Left: square roots carry the simplex to the sphere, where H is the chord and the "
            "Fisher–Rao distance is twice the arc. Right: random pairs lie on the curve that this "
            "implies."
        ),
        slide="Hellinger Is Chordal Distance on Sphere",
    ),
    Claim(
        id="hellinger-fisher",
        statement=(
            "As q → p, each of KL, Δ, 2H², 4·JS and 4·Bhattacharyya approaches ½·Σ(p − q)²/p. If "
            "no entry of s = q/p − 1 exceeds h ≤ ¼ in size, the ratio is within h of 1, and within "
            "h² of 1 − c·Σps³/Σps², where c is ⅔ for KL and ½ for the others."
        ),
        measure=fisher,
        rules=[
            AtMost("deviation", "bound", label="|ratio − 1| ≤ h", example="deviation_pair"),
            AtMost(
                "remainder",
                "remainder_bound",
                atol=_ROUNDING,
                label="the ratio is within h² of its first-order form",
                example="remainder_pair",
            ),
        ],
        plots=[
            _limit_panel,
            Curve(
                "size",
                "deviation",
                by="divergence",
                bounds={"bound": "h"},
                spread="max",
                xlabel="h, the largest |q/p − 1|",
                ylabel="|ratio − 1|",
                logx=True,
                logy=True,
            ),
        ],
        controls=[
            scaled_values(1.05, "js"),
            scaled_values(0.95, "triangular"),
            changed_values("KL is in bits", lambda values: values / math.log(2), "kl"),
            Control("KL's arguments are exchanged", {"infobench.Divergence.__call__": _exchanged}),
        ],
        caption=(
            "Left: all five ratios pass through 1 at q = p, the four symmetric ones with one slope "
            "and KL with a steeper one. Right: the worst departure found is proportional to h, "
            "and the five lines nearly coincide."
        ),
        slide=_SLIDE,
    ),
    Claim(
        id="hellinger-bounds",
        statement=(
            "(ln 2/2)·H² ≤ JS ≤ H²/2 and H² ≤ Δ ≤ 2H². With B the Bhattacharyya distance, "
            "H² ≤ 2B ≤ KL. None of the constants can be improved."
        ),
        measure=bounds,
        rules=[
            AtMost("share_of_bound", 1, label="left side / right side ≤ 1"),
            Equal("share_at_extreme", 1, label="each bound is reached", example=""),
            as_defined("both sides are"),
        ],
        plots=[
            Curve(
                "inequality",
                "share_of_bound",
                by="inputs",
                bounds={1: "bound"},
                spread="max",
                xlabel=" ",  # the names explain themselves, and need the room
                ylabel="largest left / right side",
            ),
            _sharpness_panel,
        ],
        controls=[
            scaled_values(1.05),
            scaled_values(0.95, "js"),
            scaled_values(1.05, "kl"),
            scaled_values(0.95, "bhattacharyya"),
        ],
        caption=(
            "Left: no pair passes a bound, and the search reaches each. Right: the bounds on JS "
            "and Δ become equalities for close pairs (t → 0) or for disjoint ones (t = 1)."
        ),
        slide=f"{_SLIDE} (which calls them closely related, and gives no constants)",
    ),
]
