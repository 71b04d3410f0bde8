"""The laws that Bregman divergences obey, and those that they do not."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

import infobench as ib
from infobench import geometry
from infobench.claims.worst_case import (
    Inputs,
    Measures,
    Worst,
    bregman_named,
    error_panel,
    is_quadratic,
    mismatch,
    ratio,
    worst_case,
)
from infobench.harness import AtMost, Claim, Curve, Exceeds, assume, describe

_ROUNDING = 1e-12

# Textbook conjugates, entry by entry, which owe nothing to the library's.
CONJUGATES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sqeuclidean": lambda y: y * y / 4,
    "generalized_kl": np.exp,
    "itakura_saito": lambda y: -1 - np.log(-y),
    "logistic": lambda y: np.logaddexp(0, y),
    "exponential": lambda y: y * np.log(y) - y,
}


def _dot(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.sum(x * y, axis=-1)


def asymmetry(
    *, rng: np.random.Generator, divergence: str, inputs: Inputs, d: int, n: int = 200
) -> Measures:
    D = bregman_named(divergence, reversible=True)
    factor = rng.normal(size=(d, d))
    form = ib.sqmahalanobis(factor @ factor.T)

    def lopsidedness(p: np.ndarray, q: np.ndarray) -> np.ndarray:
        """By the definition, in which the symmetry is not built in."""
        at_p, at_q = geometry.generator(p, form), geometry.generator(q, form)
        forward = at_p - at_q - _dot(geometry.gradient(q, form), p - q)
        backward = at_q - at_p - _dot(geometry.gradient(p, form), q - p)
        return mismatch(forward, backward, np.sum(factor**2) * (_dot(p, p) + _dot(q, q)))

    even = worst_case(lopsidedness, rng, form.domain, (2, n, d), inputs)
    measures: Measures = {"mahalanobis_error": even.value, "mahalanobis_pair": even.example()}
    if not is_quadratic(D):
        worst = worst_case(lambda p, q: ratio(D(p, q), D(q, p)), rng, D.domain, (2, n, d), inputs)
        measures |= {"asymmetry": worst.value, "example": worst.example()}
    return measures


def duality(
    *, rng: np.random.Generator, divergence: str, inputs: Inputs, d: int, n: int = 200
) -> Measures:
    D = bregman_named(divergence)

    def error(p: np.ndarray, q: np.ndarray) -> np.ndarray:
        u, v = geometry.gradient(q, D), geometry.gradient(p, D)
        at_u, at_v = geometry.conjugate(u, D), geometry.conjugate(v, D)
        dual = at_u - at_v - _dot(geometry.gradient_inverse(v, D), u - v)
        return mismatch(D(p, q), dual, abs(at_u) + abs(at_v) + _size(D, p, q))

    def conjugate_error(p: np.ndarray) -> np.ndarray:
        y = geometry.gradient(p, D)
        terms = CONJUGATES[D.name](y)
        return mismatch(geometry.conjugate(y, D), terms.sum(1), abs(terms).sum(1) + _size(D, p))

    worst = worst_case(error, rng, D.domain, (2, n, d), inputs)
    measures: Measures = {"error": worst.value, "example": worst.example()}
    if D.name in CONJUGATES:
        worst = worst_case(conjugate_error, rng, D.domain, (1, n, d), inputs)
        measures |= {"conjugate_error": worst.value, "conjugate_point": worst.example()}
    return measures


def cosine_rule(
    *, rng: np.random.Generator, divergence: str, inputs: Inputs, d: int, n: int = 200
) -> Measures:
    D = bregman_named(divergence)

    def error(p: np.ndarray, q: np.ndarray, r: np.ndarray) -> np.ndarray:
        at_q, at_r = geometry.gradient(q, D), geometry.gradient(r, D)
        detour, direct = D(p, q) + D(q, r), D(p, r)
        size = detour + direct + _dot(abs(at_q) + abs(at_r) + 1, abs(p - q))
        return mismatch(detour, direct + _dot(at_r - at_q, p - q), size)

    worst = worst_case(error, rng, D.domain, (3, n, d), inputs)
    return {"error": worst.value, "example": worst.example()}


def _size(D: ib.Divergence, *points: np.ndarray) -> np.ndarray:
    """How large the products ⟨x, y*⟩ are among these points, which sets their rounding."""
    slopes = np.sum([abs(geometry.gradient(x, D)) for x in points], axis=0)
    return _dot(np.sum(np.abs(points), axis=0), slopes + 1)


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
    D = bregman_named(divergence, reversible=True)
    measures: Measures = {}
    for name, power in [("plain", 1.0), ("root", 0.5)][: 1 if is_quadratic(D) else 2]:
        score = triangle_ratio(D, power)
        if inputs == "by hand":
            assume(d == 1 and not D.domain.is_simplex, "the example has one coordinate")
            points = np.array([[0.5], [0.1], [0.01]])
            worst = Worst(score(*points[:, None])[0], points)
        else:
            worst = worst_case(score, rng, D.domain, (3, n, d), inputs)
        measures |= {f"{name}_ratio": worst.value, f"{name}_triple": worst.example("abc")}
    return measures


def _by_hand(trials: Any) -> Measures:
    roots = np.sqrt(ib.logistic([[0.5], [0.1], [0.5]], [[0.1], [0.01], [0.01]]))
    named = dict(zip(["√D(a,b)", "√D(b,c)", "√D(a,c)"], roots.round(4), strict=True))
    return {"Bernoulli KL at 0.5, 0.1, 0.01": describe(named)}


def _ratio_panel(y: str, label: str, line: str) -> Curve:
    return Curve(
        "divergence", y, by="inputs", bounds={1: line}, spread="max", ylabel=label, logy=True
    )


_SCALED = "error / size of the terms"

CLAIMS = [
    Claim(
        id="bregman-asymmetry",
        statement="D(p,q) ≠ D(q,p) in general. A Mahalanobis form is symmetric.",
        measure=asymmetry,
        rules=[
            Exceeds("asymmetry", 1, label="some D(p,q)/D(q,p) > 1"),
            AtMost(
                "mahalanobis_error",
                _ROUNDING,
                label="Mahalanobis is symmetric",
                example="mahalanobis_pair",
            ),
        ],
        plots=[
            _ratio_panel("asymmetry", "largest D(p,q) / D(q,p)", "symmetry"),
            error_panel("d", "mahalanobis_error", _ROUNDING, "asymmetry of Mahalanobis forms"),
        ],
    ),
    Claim(
        id="bregman-duality",
        statement=(
            "With x* = ∇φ(x), the divergence of φ from p to q is that of its conjugate φ* from "
            "q* to p*."
        ),
        measure=duality,
        rules=[
            AtMost("error", _ROUNDING, label="D(p,q) = D*(q*,p*)"),
            AtMost(
                "conjugate_error",
                _ROUNDING,
                label="φ* has its closed form",
                example="conjugate_point",
            ),
        ],
        plots=[error_panel("divergence", "error", _ROUNDING, _SCALED)],
    ),
    Claim(
        id="bregman-cosine",
        statement="D(p,q) + D(q,r) = D(p,r) + ⟨r* − q*, p − q⟩.",
        measure=cosine_rule,
        rules=[AtMost("error", _ROUNDING, label="the cosine rule")],
        plots=[error_panel("divergence", "error", _ROUNDING, _SCALED)],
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
        ],
        plots=[
            _ratio_panel("plain_ratio", "D(a,c) / (D(a,b) + D(b,c))", "a metric's limit"),
            _ratio_panel("root_ratio", "the same for √D", "a metric's limit"),
        ],
        figures=_by_hand,
    ),
]
