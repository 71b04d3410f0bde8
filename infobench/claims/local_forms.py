"""A Bregman divergence as a quadratic form: exactly at a point between, and nearly at an end."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

import infobench as ib
from infobench import geometry
from infobench.claims.worst_case import (
    Inputs,
    Measures,
    bregman_named,
    error_panel,
    is_quadratic,
    ratio,
    worst_case,
)
from infobench.harness import AtMost, Claim, Curve, Equal, assume, describe
from infobench.harness.plots import legend
from infobench.kernels.bisection import bisect

_ROUNDING = 1e-9


def _form(D: ib.Divergence, at: np.ndarray, s: np.ndarray) -> np.ndarray:
    """sᵀ∇²φ(at)s, row by row."""
    return np.sum(geometry.hessian(at, D, diagonal=True) * s * s, axis=1)


def _best_between(
    D: ib.Divergence, P: np.ndarray, Q: np.ndarray, factor: float
) -> tuple[np.ndarray, np.ndarray]:
    """The t at which factor·sᵀ∇²φ(q + t·s)s / D(p,q) comes closest to 1, and that ratio."""
    values = D(P, Q)

    def share(t: np.ndarray) -> np.ndarray:
        between = (1 - t[:, None]) * Q + t[:, None] * P
        return ratio(factor * _form(D, between, P - Q), values)

    grid = np.linspace(0, 1, 17)
    sampled = np.array([share(np.full(len(P), t)) for t in grid])
    # If the ratio stays on one side of 1, this ends at the extreme that is nearer to it.
    t = bisect(lambda t: share(t) <= 1, grid[sampled.argmin(0)], grid[sampled.argmax(0)])[0]
    return t, share(t)


def mean_value_as_printed(
    *, rng: np.random.Generator, divergence: str, p: float, q: float, factor: float = 1.0
) -> Measures:
    D, (P, Q) = bregman_named(divergence), np.array([[[p]], [[q]]], np.float64)
    assume(p != q and not D.domain.is_simplex, "the domain holds no such interval")
    (t,), (closest,) = _best_between(D, P, Q, factor)
    value = D(P, Q)[0]
    shown = {"p": p, "q": q, "D(p,q)": value, "closest sᵀ∇²φ(r)s": closest * value}
    return {"closest": closest, "example": describe(shown, r=q + t * (p - q))}


def mean_value(
    *,
    rng: np.random.Generator,
    divergence: str,
    inputs: Inputs,
    d: int,
    n: int = 50,
    factor: float = 0.5,
) -> Measures:
    D = bregman_named(divergence, reversible=True)

    def error(P: np.ndarray, Q: np.ndarray) -> np.ndarray:
        closest = _best_between(D, P, Q, factor)[1]
        return np.where(closest == -np.inf, closest, abs(closest - 1))

    worst = worst_case(error, rng, D.domain, (2, n, d), inputs)
    p, q = worst.points
    (t,), _ = _best_between(D, p[None], q[None], factor)
    found = worst._replace(points=np.array([p, q, q + t * (p - q)]))
    return {"error": worst.value, "share_of_the_way": t, "example": found.example()}


def _position_panel(axes: Any, _: Any) -> None:
    P = np.linspace(0.05, 4, 60)[:, None]
    for D in (ib.generalized_kl, ib.itakura_saito, ib.exponential):
        axes.plot(P, _best_between(D, P, np.ones_like(P), 0.5)[0], label=D.name)
    axes.set(xlabel="p, with q = 1", ylabel="where r lies: (r − q)/(p − q)", ylim=(0, 1))
    legend(axes)


def local_form(
    *,
    rng: np.random.Generator,
    divergence: str,
    inputs: Inputs,
    d: int,
    size: Annotated[float, Field(ge=1e-6, le=0.1)],
    n: int = 50,
) -> Measures:
    D = bregman_named(divergence)
    assume(not is_quadratic(D), "a quadratic form has no remainder")

    def direction(towards: np.ndarray, Q: np.ndarray) -> np.ndarray:
        """Each entry moves by up to its distance from the domain's edge, or by 1 on the reals."""
        room = np.minimum(Q - D.domain.low, D.domain.high - Q) if D.domain.low >= 0 else 1.0
        step = np.sign(towards - Q) * room
        return step - Q * step.sum(axis=1, keepdims=True) if D.domain.is_simplex else step

    def share_of_bound(towards: np.ndarray, Q: np.ndarray) -> np.ndarray:
        """Taylor bounds the remainder by Σ max|φ‴|·|s|³/6. The maximum comes from chords of φ″
        just outside the segment, which are the steeper if φ″ is convex or concave."""
        u = direction(towards, Q)
        P = Q + size * u
        curvature = [geometry.hessian(Q + k * size * u, D, diagonal=True) for k in (-1, 0, 1, 2)]
        change = abs(np.diff(curvature, axis=0)).max(axis=0)
        remainder = abs(D(P, Q) - _form(D, Q, P - Q) / 2)
        # A tuple whose points differ by rounding alone gives no direction.
        moves = abs(u).max(axis=1) > 1e-13
        return np.where(moves, ratio(remainder, np.sum(change * (P - Q) ** 2, axis=1) / 6), -np.inf)

    worst = worst_case(share_of_bound, rng, D.domain, (2, n, d), inputs)
    q = worst.points[1]
    u, local = direction(*worst.points[:, None])[0], geometry.local_mahalanobis(q, D)
    whole, half = (abs(D(q + h * u, q) - local(q + h * u, q)) for h in (size, size / 2))
    measures: Measures = {
        "share_of_bound": worst.value,
        "remainder": whole / (local(q + size * u, q) / size**2),
        "cube": size**3,
        "example": worst._replace(points=np.array([q + size * u, q])).example(),
    }
    return measures | ({"exponent": math.log2(whole / half)} if size <= 0.01 else {})


CLAIMS = [
    Claim(
        id="mean-value-as-printed",
        statement="D(p,q) = sᵀ∇²φ(r)s for some r between p and q, where s = p − q.",
        correction=(
            "D(p,q) = ½·sᵀ∇²φ(r)s: Taylor's remainder has a factor ½. For φ(x) = x², D is s², "
            "but s·φ″(r)·s is 2s² at every r."
        ),
        measure=mean_value_as_printed,
        rules=[Equal("closest", 1, label="some r gives sᵀ∇²φ(r)s / D = 1")],
        plots=[
            Curve(
                "p",
                "closest",
                by="divergence",
                where={"q": 1.0},
                bounds={1: "as printed"},
                xlabel="p, with q = 1",
                ylabel="sᵀ∇²φ(r)s / D at the best r",
            )
        ],
    ),
    Claim(
        id="mean-value",
        statement="D(p,q) = ½·sᵀ∇²φ(r)s for some r between p and q, where s = p − q.",
        measure=mean_value,
        rules=[AtMost("error", _ROUNDING, label="the r found gives ½·sᵀ∇²φ(r)s = D")],
        plots=[
            error_panel("divergence", "error", _ROUNDING, "relative error at the r found"),
            _position_panel,
        ],
    ),
    Claim(
        id="local-mahalanobis",
        statement="D(p,q) − ½·sᵀ∇²φ(q)s shrinks like ‖s‖³, where s = p − q.",
        measure=local_form,
        rules=[
            Equal("exponent", 3, atol=0.05, label="halving s divides the remainder by 2³"),
            AtMost("share_of_bound", 1, rtol=1e-3, label="remainder ≤ Σ max|φ‴|·|s|³/6"),
        ],
        plots=[
            Curve(
                "size",
                "remainder",
                by="divergence",
                bounds={"cube": "h³"},
                xlabel="h, for s = h·u",
                ylabel="remainder / (½·uᵀ∇²φ(q)u)",
                logx=True,
                logy=True,
            )
        ],
    ),
]
