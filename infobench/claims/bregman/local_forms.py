"""A Bregman divergence as a quadratic form: exactly at a point between, and nearly at an end."""

import math
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field
lazy from scipy.optimize.elementwise import find_root

import infobench as ib
from infobench.claims.bregman import pictures
from infobench.claims.common.bregman_formulas import (
    DEFINITION,
    LOST_DIMENSIONS,
    ROUNDING,
    SWAPPED_ARGUMENTS,
    WRONG_SCALES,
    Built,
    Textbook,
    dot,
    scaled_geometry,
)
from infobench.claims.common.faults import changed_values, scaled_values
from infobench.claims.common.worst_case import (
    Inputs,
    Measures,
    bregman_named,
    mismatch,
    ratio,
    worst_case,
)
from infobench.harness import (
    AtMost,
    Claim,
    Control,
    Curve,
    Equal,
    WithinRounding,
    assume,
    describe,
    returning,
)
from infobench.harness.plots import COLOURS, legend

_ROOT_ROUNDING = 1e-9
_SLIDE = "Euclidean Approximations"
_SHOWN = ("sqeuclidean", "generalized_kl", "itakura_saito", "exponential")


def _form(D: ib.Divergence, at: np.ndarray, s: np.ndarray) -> np.ndarray:
    """sᵀ∇²φ(at)s, row by row."""
    if D.width is not None:  # a matrix, which is the same at every point
        return dot(s @ ib.geometry.hessian(at[0], D), s)
    return dot(ib.geometry.hessian(at, D, diagonal=True), s * s)


def _share(D: ib.Divergence, P: np.ndarray, Q: np.ndarray, t: np.ndarray) -> np.ndarray:
    """sᵀ∇²φ(q + t·s)s / D(p,q), row by row."""
    return ratio(_form(D, (1 - t[:, None]) * Q + t[:, None] * P, P - Q), D(P, Q))


def _best_between(
    D: ib.Divergence, P: np.ndarray, Q: np.ndarray, factor: float
) -> tuple[np.ndarray, np.ndarray]:
    """The t at which factor·sᵀ∇²φ(q + t·s)s / D(p,q) comes closest to 1, and that ratio."""

    def excess(t: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return factor * _share(D, P[rows], Q[rows], t) - 1

    grid, rows = np.linspace(0, 1, 17), np.arange(len(P))
    sampled = excess(grid.repeat(len(P)), np.tile(rows, len(grid))).reshape(len(grid), -1)
    t = grid[abs(sampled).argmin(axis=0)]
    crossing = rows[(sampled.min(axis=0) < 0) & (sampled.max(axis=0) > 0)]
    if len(crossing):
        ends = np.sort(grid[[sampled.argmin(axis=0), sampled.argmax(axis=0)]], axis=0)[:, crossing]
        close_enough = {"fatol": _ROOT_ROUNDING / 1000}
        found = find_root(excess, tuple(ends), args=(crossing,), tolerances=close_enough)
        t[crossing] = np.where(found.success, found.x, t[crossing])
    return t, factor * _share(D, P, Q, t)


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
    built: Built = "by name",
) -> Measures:
    book = Textbook.of(divergence, built, rng, d, reversible=True)
    D = book.D

    def error(P: np.ndarray, Q: np.ndarray) -> np.ndarray:
        closest = _best_between(D, P, Q, factor)[1]
        return np.where(closest == -np.inf, closest, abs(closest - 1))

    worst = worst_case(error, rng, D.domain, (2, n, d), inputs)
    p, q = worst.points
    (t,), _ = _best_between(D, p[None], q[None], factor)
    found = worst._replace(points=np.array([p, q, q + t * (p - q)]))
    measures: Measures = {"error": worst.value, "share_of_the_way": t, "example": found.example()}
    if built != "from φ":  # whose Hessian is numerical
        measures["hessian_error"] = _off_hessian(book, found.points)
    return measures | book.anchor(rng, inputs, n, d)


def _off_hessian(book: Textbook, X: np.ndarray) -> float:
    """A wrong Hessian would only move r, so it is compared with its closed form."""
    wanted = book.formulas.second(X)
    error = mismatch(ib.geometry.hessian(X, book.D, diagonal=True), wanted, wanted).max()
    if X.shape[1] > 1000:  # the whole matrix is large
        return error
    whole = mismatch(ib.geometry.hessian(X[0], book.D), book.hessian(X[0]), wanted[0])
    return max(error, whole.max())


def _segment_panel(factor: float, label: str, axes: Any, _: Any) -> None:
    t = np.linspace(0, 1, 50)
    P, Q = np.full((len(t), 1), 1.5), np.ones((len(t), 1))
    for name in _SHOWN:
        axes.plot(1 + t / 2, factor * _share(ib.divergence(name), P, Q, t), label=name)
    axes.axhline(1, color="black", linestyle="--", linewidth=1.1, label="equality")
    axes.set(xlabel="r, from q = 1 to p = 1.5", ylabel=label)
    legend(axes)


def _position_panel(axes: Any, _: Any) -> None:
    P = np.linspace(0.05, 4, 60)[:, None]
    for name, colour in zip(_SHOWN[1:], COLOURS[1:], strict=False):
        t = _best_between(ib.divergence(name), P, np.ones_like(P), 0.5)[0]
        axes.plot(P, t, color=colour, label=name)
    axes.axhline(1 / 3, color="black", linestyle=":", linewidth=1.1, label="⅓, the limit at p = q")
    axes.set(xlabel="p, with q = 1", ylabel="where r lies: (r − q)/(p − q)", ylim=(0, 0.7))
    legend(axes)


def local_form(
    *,
    rng: np.random.Generator,
    divergence: str,
    inputs: Inputs,
    d: int,
    size: Annotated[float, Field(ge=1e-6, le=0.1)],
    n: int = 50,
    built: Built = "by name",
) -> Measures:
    book = Textbook.of(divergence, built, rng, d)
    D = book.D
    assume(not book.is_quadratic, "a quadratic form has no remainder")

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
        curvature = [book.formulas.second(Q + k * size * u) for k in (-1, 0, 1, 2)]
        change = abs(np.diff(curvature, axis=0)).max(axis=0)
        remainder = abs(D(P, Q) - _form(D, Q, P - Q) / 2)
        # A tuple whose points differ by rounding alone gives no direction.
        moves = abs(u).max(axis=1) > 1e-13
        return np.where(moves, ratio(remainder, np.sum(change * (P - Q) ** 2, axis=1) / 6), -np.inf)

    worst = worst_case(share_of_bound, rng, D.domain, (2, n, d), inputs)
    q = worst.points[1]
    u, local = direction(*worst.points[:, None])[0], ib.geometry.local_mahalanobis(q, D)
    whole, half = (D(q + h * u, q) - local(q + h * u, q) for h in (size, size / 2))
    p = q + size * u
    form = local(p, q)
    measures: Measures = {
        "share_of_bound": worst.value,
        "remainder": abs(whole) / (form / size**2),
        "cube": size**3,
        "example": worst._replace(points=np.array([p, q])).example(),
    }
    if built != "from φ":  # whose Hessian is numerical
        measures["form_error"] = abs(2 * form / dot(book.formulas.second(q), (p - q) ** 2) - 1)
    # Longer steps leave too much of the fourth order.
    if size <= 0.01:
        measures["exponent"] = math.log2(abs(whole / half))
    if size <= 0.001 and book.formulas.third is not None:
        measures["share_of_cubic"] = 6 * whole / dot(book.formulas.third(q), (p - q) ** 3)
    return measures


def _matrix_halved(hessian: Any) -> Any:
    return lambda X, D, *, diagonal=False: hessian(X, D, diagonal=diagonal) / (1 if diagonal else 2)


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
            partial(_segment_panel, 1.0, "sᵀ∇²φ(r)s / D"),
            Curve(
                "p",
                "closest",
                by="divergence",
                where={"q": 1.0},
                bounds={1: "equality"},
                xlabel="p, with q = 1",
                ylabel="sᵀ∇²φ(r)s / D at the best r",
            ),
        ],
        controls=[
            Control("the statement has its factor ½", arguments={"factor": 0.5}),
            Control(
                "the Hessian is halved", {"infobench.geometry.hessian": returning(lambda H: H / 2)}
            ),
            changed_values("every divergence is doubled", lambda values: 2 * values),
        ],
        caption=(
            "Without the factor ½, the form stays near twice the divergence along a short segment, "
            "so no r gives equality. Only when p is far from q can the curvature vary enough to "
            "make up for it, and for the squared Euclidean distance it never does."
        ),
        slide=_SLIDE,
    ),
    Claim(
        id="mean-value",
        statement="D(p,q) = ½·sᵀ∇²φ(r)s for some r between p and q, where s = p − q.",
        measure=mean_value,
        rules=[
            WithinRounding("error", _ROOT_ROUNDING, label="the r found gives ½·sᵀ∇²φ(r)s = D"),
            WithinRounding("hessian_error", ROUNDING, label="∇²φ has its closed form"),
            DEFINITION,
        ],
        plots=[partial(_segment_panel, 0.5, "½·sᵀ∇²φ(r)s / D"), _position_panel],
        controls=[
            scaled_geometry("hessian", 1.05),
            scaled_geometry("hessian", 0.95),
            Control(
                "the Hessian is halved unless only its diagonal is asked for",
                {"infobench.geometry.hessian": _matrix_halved},
            ),
            scaled_values(1.05, "kl"),
            LOST_DIMENSIONS,
        ],
        caption=(
            "As r moves from q to p, each curve crosses 1, at the r of the statement; for the "
            "squared Euclidean distance every r will do. When p is near q, that r lies a third of "
            "the way from q."
        ),
        slide=_SLIDE,
    ),
    Claim(
        id="local-mahalanobis",
        statement="D(p,q) − ½·sᵀ∇²φ(q)s shrinks like ‖s‖³, where s = p − q.",
        measure=local_form,
        rules=[
            Equal("exponent", 3, atol=0.05, label="halving s divides the remainder by 2³"),
            Equal("share_of_cubic", 1, atol=0.02, label="the remainder tends to Σ φ‴(q)·s³/6"),
            AtMost("share_of_bound", 1, rtol=1e-3, label="remainder ≤ Σ max|φ‴|·|s|³/6"),
            WithinRounding("form_error", ROUNDING, label="the local form is ½·sᵀ∇²φ(q)s"),
        ],
        plots=[
            pictures.shrinking_balls,
            Curve(
                "size",
                "remainder",
                by="divergence",
                bounds={"cube": "h³"},
                xlabel="h, for s = h·u",
                ylabel="|remainder| / (½·uᵀ∇²φ(q)u)",
                logx=True,
                logy=True,
            ),
        ],
        controls=[
            *WRONG_SCALES,
            scaled_geometry("hessian", 1.05),
            scaled_values(0.95, "sqmahalanobis"),
            SWAPPED_ARGUMENTS,
        ],
        caption=(
            "As a KL ball shrinks, it becomes the ellipse of the Hessian at its centre. What the "
            "quadratic form leaves over runs parallel to h³ for every divergence."
        ),
        slide=_SLIDE,
    ),
]
