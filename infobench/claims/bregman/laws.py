"""The laws that Bregman divergences obey, and those that they do not."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

import infobench as ib
from infobench.claims import papers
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
    Worst,
    draw,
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
    Exceeds,
    WithinRounding,
    assume,
    describe,
)
from infobench.harness.plots import legend

_BY_HAND = np.array([[0.5], [0.1], [0.01]])


def asymmetry(
    *, rng: np.random.Generator, divergence: str, inputs: Inputs, d: int, n: int = 200
) -> Measures:
    book = Textbook.of(divergence, "by name", rng, d, reversible=True)
    D, factor = book.D, rng.normal(size=(d, d))
    form = ib.sqmahalanobis(factor @ factor.T)

    def lopsidedness(p: np.ndarray, q: np.ndarray) -> np.ndarray:
        """Both ways round, and by the definition too, in which the symmetry is not built in."""
        at_p, at_q = ib.geometry.generator(p, form), ib.geometry.generator(q, form)
        forward = at_p - at_q - dot(ib.geometry.gradient(q, form), p - q)
        backward = at_q - at_p - dot(ib.geometry.gradient(p, form), q - p)
        values = np.array([forward, backward, form(p, q), form(q, p)])
        size = np.sum(factor**2) * (dot(p, p) + dot(q, q))
        return mismatch(values, np.sum(((p - q) @ factor) ** 2, axis=1), size).max(axis=0)

    even = worst_case(lopsidedness, rng, form.domain, (2, n, d), inputs)
    measures: Measures = {"mahalanobis_error": even.value, "mahalanobis_pair": even.example()}
    if not book.is_quadratic:
        worst = worst_case(lambda p, q: ratio(D(p, q), D(q, p)), rng, D.domain, (2, n, d), inputs)
        measures |= {"asymmetry": worst.value, "example": worst.example()}
        measures["wrong_flags"] = int(D.symmetric) + int(not form.symmetric)
    return measures | book.anchor(rng, inputs, n, d)


def duality(
    *,
    rng: np.random.Generator,
    divergence: str,
    inputs: Inputs,
    d: int,
    n: int = 200,
    built: Built = "by name",
) -> Measures:
    book = Textbook.of(divergence, built, rng, d)
    D = book.D

    def error(p: np.ndarray, q: np.ndarray) -> np.ndarray:
        u, v = ib.geometry.gradient(q, D), ib.geometry.gradient(p, D)
        at_u, at_v = ib.geometry.conjugate(u, D), ib.geometry.conjugate(v, D)
        dual = at_u - at_v - dot(ib.geometry.gradient_inverse(v, D), u - v)
        return mismatch(D(p, q), dual, book.size(p, q))

    def closed_form_error(p: np.ndarray) -> np.ndarray:
        star = book.gradient(p)
        # On the simplex, a constant added to the slopes leaves their point where it is.
        y, size = star + D.domain.is_simplex * p[:, :1], book.size(p)
        errors = [
            mismatch(ib.geometry.generator(p, D), book.generator(p), size),
            mismatch(ib.geometry.conjugate(y, D), book.conjugate(y), size),
            mismatch(ib.geometry.gradient(p, D), star, 1 + abs(star)).max(axis=1),
            mismatch(ib.geometry.gradient_inverse(y, D), p, 1 + abs(p)).max(axis=1),
        ]
        return np.max(errors, axis=0)

    worst = worst_case(error, rng, D.domain, (2, n, d), inputs)
    point = worst_case(closed_form_error, rng, D.domain, (1, n, d), inputs)
    return book.anchor(rng, inputs, n, d) | {
        "error": worst.value,
        "example": worst.example(),
        "conjugate_error": point.value,
        "conjugate_point": point.example(),
        "off_segment": _off_segment(book, *draw(rng, D.domain, (2, d), "random")),
    }


def _off_segment(book: Textbook, p: np.ndarray, q: np.ndarray) -> float:
    """How far the geodesic is from the segment in x, and its reverse from that in x*."""
    t, errors = np.linspace(0, 1, 6), []
    charts: list[Callable[[np.ndarray], np.ndarray]] = [np.asarray, book.gradient]
    for D, chart in zip([book.D, book.D.reversed], charts, strict=True):
        wanted = np.outer(1 - t, chart(p)) + np.outer(t, chart(q))
        gap = chart(ib.geometry.geodesic(p, q, t, D)) - wanted
        if D.swapped and D.domain.is_simplex:  # x* is defined up to a constant there
            gap -= gap[:, :1]
        errors.append(abs(gap).max() / (1 + abs(wanted).max()))
    return max(errors)


def cosine_rule(
    *,
    rng: np.random.Generator,
    divergence: str,
    inputs: Inputs,
    d: int,
    n: int = 200,
    built: Built = "by name",
) -> Measures:
    book = Textbook.of(divergence, built, rng, d)
    D = book.D

    def error(p: np.ndarray, q: np.ndarray, r: np.ndarray) -> np.ndarray:
        at_q, at_r = ib.geometry.gradient(q, D), ib.geometry.gradient(r, D)
        detour, direct = D(p, q) + D(q, r), D(p, r)
        size = detour + direct + dot(abs(at_q) + abs(at_r) + 1, abs(p - q))
        return mismatch(detour, direct + dot(at_r - at_q, p - q), size)

    worst = worst_case(error, rng, D.domain, (3, n, d), inputs)
    return {"error": worst.value, "example": worst.example(), **book.anchor(rng, inputs, n, d)}


def triangle_ratio(D: Any, power: float) -> Callable[..., np.ndarray]:
    """A score that is above 1 where D to this power breaks the triangle inequality."""
    return lambda a, b, c: ratio(D(a, c) ** power, D(a, b) ** power + D(b, c) ** power)


def not_metric(
    *,
    rng: np.random.Generator,
    divergence: str,
    inputs: Inputs | Literal["by hand"],
    d: int,
    n: int = 200,
) -> Measures:
    book = Textbook.of(divergence, "by name", rng, d, reversible=True)
    D = book.D
    if inputs == "by hand":
        assume(d == 1 and not D.domain.is_simplex, "the example has one coordinate")
        errors = book.off_definition(_BY_HAND[[0, 1, 0]], _BY_HAND[[1, 2, 2]])
        measures: Measures = {"off_definition": errors.max()}
    else:
        measures = book.anchor(rng, inputs, n, d)
    for name, power in [("plain", 1.0), ("quadratic" if book.is_quadratic else "root", 0.5)]:
        score = triangle_ratio(D, power)
        if inputs == "by hand":
            worst = Worst(score(*_BY_HAND[:, None])[0], _BY_HAND)
        else:
            worst = worst_case(score, rng, D.domain, (3, n, d), inputs)
        measures |= {f"{name}_ratio": worst.value, f"{name}_triple": worst.example("abc")}
    return measures


def _by_hand(trials: Any) -> Measures:
    roots = np.sqrt(ib.logistic(_BY_HAND[[0, 1, 0]], _BY_HAND[[1, 2, 2]]))
    named = dict(zip(["√D(a,b)", "√D(b,c)", "√D(a,c)"], roots.round(4), strict=True))
    return {"Bernoulli KL at 0.5, 0.1, 0.01": describe(named)}


def _detour_panel(axes: Any, _: Any) -> None:
    (a, b, c), between = _BY_HAND[:, None], np.geomspace(0.005, 0.7, 200)[:, None]
    for label, power in [("D", 1.0), ("√D", 0.5)]:
        axes.plot(between, triangle_ratio(ib.logistic, power)(a, between, c), label=label)
    axes.plot(b, triangle_ratio(ib.logistic, 0.5)(a, b, c), "ko", label="b = 0.1")
    axes.axhline(1, color="black", linestyle="--", linewidth=1.1, label="a metric's limit")
    axes.set(xlabel="b", ylabel="direct way / detour through b")
    axes.set_title("Bernoulli KL from a = 0.5 to c = 0.01")
    legend(axes)


def _ratio_panel(y: str, label: str, line: str) -> Curve:
    return Curve(
        "divergence",
        y,
        by="inputs",
        bounds={1: line},
        spread="max",
        xlabel=" ",  # the names explain themselves, and need the room
        ylabel=label,
        logy=True,
    )


_COSINE_SLIDE = "Properties II: Generalized Cosine Rule"

CLAIMS = [
    Claim(
        id="bregman-asymmetry",
        statement="D(p,q) ≠ D(q,p) in general. A Mahalanobis form is symmetric.",
        measure=asymmetry,
        rules=[
            Exceeds("asymmetry", 1, label="some D(p,q)/D(q,p) > 1"),
            WithinRounding(
                "mahalanobis_error",
                ROUNDING,
                label="Mahalanobis is (p − q)ᵀA(p − q) both ways",
                example="mahalanobis_pair",
            ),
            Equal("wrong_flags", 0, label="each says whether it is symmetric", example=""),
            DEFINITION,
        ],
        plots=[
            pictures.generator_gaps,
            pictures.balls,
            _ratio_panel("asymmetry", "largest D(p,q) / D(q,p)", "symmetry"),
        ],
        controls=[
            Control(
                "divergences are averaged with their reverses",
                {
                    "infobench.Divergence.__call__": lambda call: (
                        lambda D, p, q: (call(D, p, q) + call(D, q, p)) / 2
                    )
                },
            ),
            SWAPPED_ARGUMENTS,
            scaled_values(1.05, "sqmahalanobis"),
            scaled_values(0.95, "itakura_saito"),
            LOST_DIMENSIONS,
        ],
        caption=(
            "D(p,q) is the height of φ at p above its tangent at q, and the two heights differ. "
            "So a centre has two different balls. Near the edge of a domain, one direction can "
            "be many times the other."
        ),
        slide="Properties: Asymmetry",
    ),
    Claim(
        id="bregman-duality",
        statement=(
            "With x* = ∇φ(x), the divergence of φ from p to q is that of its conjugate φ* from "
            "q* to p*."
        ),
        measure=duality,
        rules=[
            WithinRounding("error", ROUNDING, label="D(p,q) = D*(q*,p*)"),
            WithinRounding(
                "conjugate_error",
                ROUNDING,
                label="φ, φ* and their gradients have their closed forms",
                example="conjugate_point",
            ),
            WithinRounding(
                "off_segment", ROUNDING, label="geodesics are straight in x or in x*", example=""
            ),
            DEFINITION,
        ],
        plots=[pictures.generator_gaps, pictures.conjugate_gaps],
        controls=[
            scaled_geometry("conjugate", 1.05),
            scaled_geometry("gradient_inverse", 0.95),
            scaled_geometry("generator", 0.95),
            SWAPPED_ARGUMENTS,
            Control(
                "geodesic ignores a reversal",
                {
                    "infobench.geometry.geodesic": lambda geodesic: (
                        lambda p, q, t, D: geodesic(p, q, t, D.reversed if D.swapped else D)
                    )
                },
            ),
        ],
        caption=(
            "Each bar is a divergence: the height of a convex function above one of its tangents. "
            "Bars of one colour are equally long under φ and under φ*, where p and q change places."
        ),
        slide="Properties: Asymmetry",
        papers=[papers.BOISSONNAT],
    ),
    Claim(
        id="bregman-cosine",
        statement="D(p,q) + D(q,r) = D(p,r) + ⟨r* − q*, p − q⟩.",
        measure=cosine_rule,
        rules=[WithinRounding("error", ROUNDING, label="the cosine rule"), DEFINITION],
        plots=[pictures.cosine_map, pictures.cosine_path],
        controls=[
            *WRONG_SCALES,
            scaled_geometry("gradient", 1.05),
            SWAPPED_ARGUMENTS,
            LOST_DIMENSIONS,
        ],
        caption=(
            "A detour through q is shorter than the direct way exactly inside the curve on which "
            "the inner product vanishes; for Euclid that is the circle with diameter pr. Along a "
            "path across it, the two sides of the rule coincide."
        ),
        slide=_COSINE_SLIDE,
    ),
    Claim(
        id="bregman-not-metric",
        statement=(
            "In general neither D nor √D obeys the triangle inequality. The root of Bernoulli KL "
            "fails at 0.5, 0.1, 0.01."
        ),
        measure=not_metric,
        rules=[
            Exceeds("root_ratio", 1, label="√D breaks the inequality", example="root_triple"),
            Exceeds("plain_ratio", 1, label="D breaks the inequality", example="plain_triple"),
            AtMost(
                "quadratic_ratio",
                1,
                label="the root of a quadratic form obeys it",
                example="quadratic_triple",
            ),
            DEFINITION,
        ],
        plots=[
            _detour_panel,
            _ratio_panel("plain_ratio", "D(a,c) / (D(a,b) + D(b,c))", "a metric's limit"),
            _ratio_panel("root_ratio", "√D(a,c) / (√D(a,b) + √D(b,c))", "a metric's limit"),
        ],
        figures=_by_hand,
        controls=[
            changed_values("divergences are cut off at 0.01", lambda D: np.minimum(D, 0.01)),
            *WRONG_SCALES,
            SWAPPED_ARGUMENTS,
        ],
        caption=(
            "Above the broken line, a detour through b is shorter than the direct way, which no "
            "metric allows. Taking the root narrows the excess but does not remove it, for any of "
            "these divergences except the squared Euclidean distance."
        ),
        slide=_COSINE_SLIDE,
    ),
]
