"""The inequalities behind near-neighbour searches: a ball's bound, and packing on a line."""

import math
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveInt
lazy from scipy.optimize import brentq

import infobench as ib
from infobench.claims import papers
from infobench.claims.common.faults import changed_values, scaled_values
from infobench.claims.common.separable_forms import (
    HAS_TEXTBOOK_VALUES,
    formula_error,
    off_the_simplex,
)
from infobench.claims.common.worst_case import Measures
from infobench.harness import AtLeast, AtMost, Claim, Control, Curve, Scatter, describe, returning

Pieces = Annotated[float, Field(ge=1, le=1e6)]

SLIDE = "Bregman Near Neighbors"
_ENOUGH_STEPS = 60


def ball_bound(
    *, rng: np.random.Generator, divergence: str, d: int, steps: PositiveInt = 8, shrink: float = 1
) -> Measures:
    """`shrink` multiplies the radius in the bound, which is wrong unless it is 1.

    The ball is built around the answer: x_θ minimises (1−θ)·D(x,q) + θ·D(x,m), so it is the
    nearest point of the ball that has it on its rim.
    """
    D = off_the_simplex(divergence)
    phi: Any = D.generator
    q, m = _entries(rng, (2, d))
    # From a ball that nearly reaches the query to a tiny one.
    theta = 1 / (1 + math.exp(rng.uniform(-4, 4)))
    if D.swapped:
        nearest = theta * m + (1 - theta) * q
    else:
        nearest = phi.grad_inverse(theta * phi.grad(m) + (1 - theta) * phi.grad(q))
    radius, least = D(nearest, m), D(nearest, q)

    def bound(radius: float = shrink * radius, **options: int) -> float:
        return ib.ball_bound(q, m, radius, D.reversed, **options)

    # Rivals lie at every scale around that point, and at random.
    nearby = nearest * np.exp(rng.normal(size=(400, d)) * np.geomspace(1e-4, 1, 400)[:, None])
    rivals = np.vstack([m, nearby, _entries(rng, (100, d))])
    rivals = rivals[D.domain.contains(rivals).all(axis=1)]
    best_rival = D(rivals[D(rivals, m) <= radius], q).min()
    in_tree, early, final = bound(), bound(steps=steps), bound(steps=max(steps, _ENOUGH_STEPS))
    # The tree takes off what rounding in x_θ can cost, which shows where φ is sharply curved.
    slopes = abs(nearest) * phi.hess(nearest) + abs(phi.grad(nearest))
    rounding = 2.0**-50 * slopes @ abs(q - m) / (1 - theta)
    ball = {"q": q, "m": m, "R": radius, "x": nearest, "D(x,q)": least, "bound": final}
    return {
        "largest_share": max(in_tree, early, final) / min(least, best_rival),
        "after_bisection": (final + rounding) / least,
        "from_inside": bound(1.001 * D(q, m)),
        "gap": np.clip(1 - early / least, 2.0**-52, 1),
        "least": least,
        "in_tree": in_tree,
        **formula_error(D, nearest, np.array([m, q]), np.array([radius, least])),
        "example": describe(ball) if d <= 3 else "",
    }


def packing(
    *, rng: np.random.Generator, divergence: str, pieces: Pieces, n: int = 1000, power: float = 1
) -> Measures:
    """`pieces` is s/ℓ. The divergence is raised to `power`, which breaks the claim below ½."""
    D = off_the_simplex(divergence)

    def between(a: Any, b: Any) -> Any:
        return D(np.asarray(a)[..., None], np.asarray(b)[..., None]) ** power

    a, c = np.sort(_entries(rng, (2, n)), axis=0)
    # The ratio nears 1 as b nears an end, so b is placed at every scale from both.
    b = (a + (c - a) / (1 + np.exp(rng.uniform(-25, 25, n)))).clip(a, c)
    b[-1] = rng.uniform(a[-1], c[-1])  # for the plot
    ratios = (between(a, b) + between(b, c)) / between(a, c)
    worst = ratios.argmax()
    # Laying intervals end to end, from the left, fits the most.
    start, end, count = a[0], c[0], 0
    length = between(start, end) / pieces
    while between(start, end) >= length and count <= 2 * pieces:
        start = brentq(lambda x, left=start: between(left, x) - length, start, end, xtol=1e-300)
        count += 1
    left, right = np.concatenate([a, b, a])[:, None], np.concatenate([b, c, c])[:, None]
    return {
        **formula_error(D, left, right, D(left, right)),
        "ratio": ratios[worst],
        "count": count,
        "bound": pieces,
        "if_quadratic": math.sqrt(pieces),
        "middle": (b[-1] - a[-1]) / (c[-1] - a[-1]),
        "ratio_at_middle": ratios[-1],
        "example": describe(a=a[worst], b=b[worst], c=c[worst]),
        "interval": describe({"a": a[0], "c": c[0], "ℓ": length}),
    }


def _entries(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Numbers in (0, 1), which every built-in domain holds; some lie very near its ends."""
    return 1 / (1 + np.exp(3 * rng.normal(size=shape)))


def _faulty_bound(fault: str, call: Any) -> Control:
    """`call` takes the true `ball_bound`, and then its arguments."""
    return Control(fault, {"infobench.ball_bound": lambda true: partial(call, true)})


def _on_two_thirds(true: Any, q: Any, m: Any, *rest: Any, **options: Any) -> float:
    return true(q[len(q) // 3 :], m[len(m) // 3 :], *rest, **options)


CLAIMS = [
    Claim(
        id="nn-ball-bound",
        statement="Cayton: for the ball {x : D(x,m) ≤ R} and x_θ = ∇φ*(θm* + (1−θ)q*), "
        "D(x_θ,q) + θ/(1−θ)·(D(x_θ,m) − R) is a lower bound on D(x,q) in the ball, for every θ in "
        "[0, 1). Bisection on θ makes it tight.",
        caption=(
            "With the few steps that the ball tree takes, its bound lies on or just below the "
            "least value in the ball. Further steps close the gap, down to the tree's allowance "
            "for rounding."
        ),
        slide=SLIDE,
        papers=[papers.CAYTON],
        controls=[
            Control(
                "the bound is 5% too large", {"infobench.ball_bound": returning(lambda b: 1.05 * b)}
            ),
            Control(
                "the bound is 5% too small", {"infobench.ball_bound": returning(lambda b: 0.95 * b)}
            ),
            _faulty_bound("a third of the dimensions is lost", _on_two_thirds),
            _faulty_bound("steps is ignored", lambda true, *given, **_: true(*given)),
            _faulty_bound(
                "the direction is reversed",
                lambda true, q, m, radius, D, **options: true(q, m, radius, D.reversed, **options),
            ),
        ],
        measure=ball_bound,
        rules=[
            AtMost("largest_share", 1, label="bound ≤ D(x,q) in the ball"),
            AtLeast("after_bisection", 1, rtol=1e-6, label="bisection reaches the least D(x,q)"),
            AtMost("from_inside", 0, label="a ball that holds q has the bound 0", example=""),
            HAS_TEXTBOOK_VALUES,
        ],
        plots=[
            Scatter(
                "least",
                "in_tree",
                by="divergence",
                diagonal="equality",
                xlabel="least D(x,q) in the ball",
                ylabel="the tree's bound",
                logx=True,
                logy=True,
            ),
            Curve(
                "steps",
                "gap",
                by="divergence",
                xlabel="bisection steps",
                ylabel="1 − bound/least D(x,q)",
                logy=True,
            ),
        ],
    ),
    Claim(
        id="nn-packing",
        statement="In one dimension D(a,b) + D(b,c) ≤ D(a,c) for a ≤ b ≤ c, so an interval of "
        "divergence s holds at most s/ℓ disjoint intervals of divergence ℓ.",
        caption=(
            "The two parts of an interval never add up to more than the whole, and reach it as b "
            "nears an end. The bound on the count is loose: about √(s/ℓ) intervals fit."
        ),
        slide=SLIDE + " (the lecture only asks for packing bounds)",
        controls=[
            scaled_values(1.05),
            scaled_values(0.95),
            changed_values("every divergence is replaced by its root", np.sqrt),
            Control("the statement is made of D's cube root", arguments={"power": 1 / 3}),
        ],
        measure=packing,
        rules=[
            AtMost("ratio", 1, label="D(a,b) + D(b,c) ≤ D(a,c)"),
            AtMost("count", "bound", label="intervals ≤ s/ℓ", example="interval"),
            AtLeast("ratio", 1, rtol=1e-3, label="the parts come near the whole"),
            HAS_TEXTBOOK_VALUES,
        ],
        plots=[
            Scatter(
                "middle",
                "ratio_at_middle",
                by="divergence",
                bounds={1: "bound"},
                xlabel="(b − a)/(c − a)",
                ylabel="(D(a,b) + D(b,c))/D(a,c)",
            ),
            Curve(
                "pieces",
                "count",
                by="divergence",
                spread="max",
                bounds={"bound": "s/ℓ", "if_quadratic": "√(s/ℓ)"},
                xlabel="s/ℓ",
                ylabel="intervals that fit",
                logx=True,
                logy=True,
            ),
        ],
    ),
]
