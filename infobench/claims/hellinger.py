"""The Hellinger distance: a chord, the local form of the others, and a bound on them."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

import infobench as ib
from infobench.claims.worst_case import Inputs, Measures, error_panel, mismatch, ratio, worst_case
from infobench.divergences.domain import SIMPLEX
from infobench.harness import AtLeast, AtMost, Claim, Curve
from infobench.harness.plots import legend

_ROUNDING = 1e-12

# Each times its factor tends to ½·Σ(p − q)²/p.
FISHER_FACTORS = {"kl": 1, "triangular": 1, "sqhellinger": 2, "js": 4, "bhattacharyya": 4}

# smaller ≤ constant·larger, and whether no smaller constant is claimed to do.
INEQUALITIES = {
    "(ln 2/2)·H² ≤ JS": ("sqhellinger", 2 / math.log(2), "js", True),
    "JS ≤ H²/2": ("js", 0.5, "sqhellinger", True),
    "H² ≤ Δ": ("sqhellinger", 1.0, "triangular", True),
    "Δ ≤ 2H²": ("triangular", 2.0, "sqhellinger", True),
    "H² ≤ 2B": ("sqhellinger", 2.0, "bhattacharyya", False),
    "2B ≤ KL": ("bhattacharyya", 0.5, "kl", False),
}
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
        worst = worst_case(error, rng, SIMPLEX, (2, n, d), inputs, zeros=True)
        measures |= {f"{name}_error": worst.value, f"{name}_pair": worst.example()}
    return measures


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

    def deviation(p: np.ndarray, towards: np.ndarray) -> np.ndarray:
        q = nearby(p, towards)
        share = ratio(factor * D(p, q), np.sum((p - q) ** 2 / p, axis=1) / 2)
        return np.where(share == -np.inf, share, abs(share - 1))

    worst = worst_case(deviation, rng, SIMPLEX, (2, n, d), inputs)
    pair = worst._replace(points=np.array([worst.points[0], nearby(*worst.points)]))
    return {"deviation": worst.value, "bound": size, "example": pair.example()}


def _share_of_bound(inequality: str) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    smaller, constant, larger, _ = INEQUALITIES[inequality]
    return lambda p, q: ratio(ib.divergence(smaller)(p, q), constant * ib.divergence(larger)(p, q))


def _mirrored(gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of coins, from equal at a gap of 0 to disjoint at 1."""
    P = np.column_stack([1 + gaps, 1 - gaps]) / 2
    return P, P[:, ::-1]


def bounds(
    *, rng: np.random.Generator, inequality: Inequality, inputs: Inputs, d: int, n: int = 200
) -> Measures:
    share = _share_of_bound(inequality)
    worst = worst_case(share, rng, SIMPLEX, (2, n, d), inputs, zeros=True)
    measures: Measures = {"share_of_bound": worst.value, "example": worst.example()}
    if INEQUALITIES[inequality][3]:
        measures["share_at_extreme"] = share(*_mirrored(np.array([1e-6, 1.0]))).max()
    return measures


def _arc_panel(axes: Any, _: Any) -> None:
    P, Q = np.random.default_rng(0).dirichlet([0.2] * 3, (2, 80))
    chords = np.linspace(0, math.sqrt(2))
    axes.plot(ib.hellinger(P, Q), ib.fisher_rao(P, Q), "o", ms=3, label="pairs, d = 3")
    axes.plot(chords, 4 * np.arcsin(chords / 2), "k--", linewidth=1.1, label="4·arcsin(H/2)")
    axes.set(xlabel="H", ylabel="Fisher–Rao distance")
    legend(axes)


def _sharpness_panel(axes: Any, _: Any) -> None:
    gaps = 1 - np.linspace(0, 0.999, 100) ** 3
    for inequality, dashes in zip(INEQUALITIES, ("-", "--", "-.", ":"), strict=False):
        axes.plot(gaps, _share_of_bound(inequality)(*_mirrored(gaps)), dashes, label=inequality)
    axes.set(xlabel="t, for p = (1 + t, 1 − t)/2 and its mirror image", ylabel="left / right side")
    legend(axes)


CLAIMS = [
    Claim(
        id="hellinger-chord",
        statement=(
            "H is the chord between √p and √q on the unit sphere, and the Fisher–Rao distance is "
            "4·arcsin(H/2)."
        ),
        measure=chord,
        rules=[
            AtMost("chord_error", _ROUNDING, label="H = ‖√p − √q‖", example="chord_pair"),
            AtMost("arc_error", _ROUNDING, label="Fisher–Rao = 4·arcsin(H/2)", example="arc_pair"),
        ],
        plots=[error_panel("d", "chord_error", _ROUNDING, "|H − chord|"), _arc_panel],
    ),
    Claim(
        id="hellinger-fisher",
        statement=(
            "As q → p, each of KL, Δ, 2H², 4·JS and 4·Bhattacharyya approaches ½·Σ(p − q)²/p. If "
            "no entry changes by more than a share h ≤ ¼, the ratio is within h of 1."
        ),
        measure=fisher,
        rules=[AtMost("deviation", "bound", label="|ratio − 1| ≤ h")],
        plots=[
            Curve(
                "size",
                "deviation",
                by="divergence",
                bounds={"bound": "h"},
                spread="max",
                xlabel="h, the largest |q/p − 1|",
                ylabel="|ratio to ½·Σ(p − q)²/p − 1|",
                logx=True,
                logy=True,
            )
        ],
    ),
    Claim(
        id="hellinger-bounds",
        statement=(
            "(ln 2/2)·H² ≤ JS ≤ H²/2 and H² ≤ Δ ≤ 2H², with no better constants. With B the "
            "Bhattacharyya distance, H² ≤ 2B ≤ KL."
        ),
        measure=bounds,
        rules=[
            AtMost("share_of_bound", 1, label="left side / right side ≤ 1"),
            AtLeast("share_at_extreme", 1, label="the bounds on JS and Δ are sharp", example=""),
        ],
        plots=[
            Curve(
                "inequality",
                "share_of_bound",
                by="inputs",
                bounds={1: "bound"},
                spread="max",
                ylabel="left / right side",
            ),
            _sharpness_panel,
        ],
    ),
]
