"""Where the Bregman divergences, the f-divergences and the α-divergences meet."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, Literal

import numpy as np

import infobench as ib
from infobench.claims.worst_case import Inputs, Measures, error_panel, mismatch, worst_case
from infobench.divergences.domain import SIMPLEX
from infobench.harness import AtMost, Claim, assume
from infobench.harness.plots import legend

Identity = Literal[
    "KL is Bregman", "KL is f", "Σ p f(q/p)", "α is f", "D₀ = 2H²", "D₋₁ = KL", "D₁ = reverse KL"
]
_ROUNDING = 1e-11


def _t_log_t(t: float) -> float:
    return t * math.log(t)


@cache
def _from_entropy() -> ib.Divergence:
    return ib.bregman(_t_log_t, lambda x: math.log(x) + 1)


@cache
def _from_t_log_t() -> ib.Divergence:
    return ib.f_divergence(_t_log_t)


@cache
def _from_power(a: float) -> ib.Divergence:
    scale, power = 4 / (1 - a * a), (1 - a) / 2
    return ib.f_divergence(
        lambda t: scale * (1 - t**power),
        at_zero=scale if a < 1 else math.inf,
        slope_at_infinity=0.0 if a > -1 else math.inf,
    )


def _sides(identity: Identity, a: float) -> tuple[Callable[..., Any], Callable[..., Any]]:
    match identity:
        case "KL is Bregman":
            return _from_entropy(), ib.kl
        case "KL is f":
            return _from_t_log_t(), ib.kl
        case "Σ p f(q/p)":
            return _from_t_log_t().reversed, lambda p, q: np.sum(p * (q / p) * np.log(q / p), 1)
        case "α is f":
            assume(abs(a) != 1, "the power has a pole at ±1, where the limit is a KL")
            return _from_power(a), ib.alpha(a)
        case "D₀ = 2H²":
            return ib.alpha(0), lambda p, q: 2 * ib.sqhellinger(p, q)
        case "D₋₁ = KL":
            return ib.alpha(-1), ib.kl
        case "D₁ = reverse KL":
            return ib.alpha(1), lambda p, q: ib.kl(q, p)


def overlap(
    *,
    rng: np.random.Generator,
    identity: Identity,
    inputs: Inputs,
    d: int,
    n: int = 200,
    a: float = 0.5,
) -> Measures:
    left, right = _sides(identity, a)

    def error(p: np.ndarray, q: np.ndarray) -> np.ndarray:
        expected = right(p, q)
        return mismatch(left(p, q), expected, 1 + expected)

    worst = worst_case(error, rng, SIMPLEX, (2, n, d), inputs, zeros=identity != "Σ p f(q/p)")
    return {"error": worst.value, "example": worst.example()}


def _alpha_panel(axes: Any, _: Any) -> None:
    p, q, orders = [0.9, 0.1], [0.4, 0.6], np.linspace(-2, 2, 21)
    axes.plot(orders, [ib.alpha(a)(p, q) for a in orders], label="α-divergence")
    axes.plot(-1, ib.kl(p, q), "s", label="KL(p‖q)")
    axes.plot(0, 2 * ib.sqhellinger(p, q), "^", label="2H²")
    axes.plot(1, ib.kl(q, p), "D", label="KL(q‖p)")
    axes.set(xlabel="α", ylabel="divergence", title="p = (0.9, 0.1), q = (0.4, 0.6)")
    legend(axes)


CLAIMS = [
    Claim(
        id="family-overlap",
        statement=(
            "KL is both the Bregman divergence of Σ x ln x and the f-divergence of t ln t. The "
            "lecture's Σ p f(q/p) is the reverse of the textbook's Σ q f(p/q). Each α-divergence "
            "is an f-divergence, with D₀ = 2H², D₋₁ = KL(p‖q) and D₁ = KL(q‖p)."
        ),
        measure=overlap,
        rules=[AtMost("error", _ROUNDING, label="the two sides agree")],
        plots=[error_panel("identity", "error", _ROUNDING, "difference / (1 + D)"), _alpha_panel],
    )
]
