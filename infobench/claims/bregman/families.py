"""Where the Bregman divergences, the f-divergences and the α-divergences meet."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, Literal

import numpy as np

import infobench as ib
from infobench.claims.common.bregman_formulas import SWAPPED_ARGUMENTS
from infobench.claims.common.definitions import DEFINITIONS
from infobench.claims.common.faults import scaled_values
from infobench.claims.common.worst_case import Inputs, Measures, draw, mismatch, worst_case
from infobench.harness import Claim, Control, WithinRounding, assume
from infobench.harness.plots import COLOURS, legend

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


_kl = DEFINITIONS["kl"]


def _alpha(a: float, p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """The lecture's formula, with its limits at ±1."""
    if abs(a) == 1:
        return _kl(q, p) if a == 1 else _kl(p, q)
    with np.errstate(all="ignore"):
        terms = np.where(p == q, p, p ** ((1 - a) / 2) * q ** ((1 + a) / 2))
    return 4 / (1 - a * a) * (1 - terms.sum(axis=-1))


def _sides(identity: Identity, a: float) -> tuple[Callable[..., Any], Callable[..., Any], float]:
    """The two sides, and the α of the divergence that both should be."""
    match identity:
        case "KL is Bregman":
            return _from_entropy(), ib.kl, -1
        case "KL is f":
            return _from_t_log_t(), ib.kl, -1
        case "Σ p f(q/p)":
            return _from_t_log_t().reversed, lambda p, q: np.sum(p * (q / p) * np.log(q / p), 1), 1
        case "α is f":
            assume(abs(a) != 1, "the power has a pole at ±1, where the limit is a KL")
            return _from_power(a), ib.alpha(a), a
        case "D₀ = 2H²":
            return ib.alpha(0), lambda p, q: 2 * ib.sqhellinger(p, q), 0
        case "D₋₁ = KL":
            return ib.alpha(-1), ib.kl, -1
        case "D₁ = reverse KL":
            return ib.alpha(1), lambda p, q: ib.kl(q, p), 1


def overlap(
    *,
    rng: np.random.Generator,
    identity: Identity,
    inputs: Inputs,
    d: int,
    n: int = 200,
    a: float = 0.5,
) -> Measures:
    left, right, order = _sides(identity, a)
    simplex, zeros = ib.js.domain, identity != "Σ p f(q/p)"

    def error(p: np.ndarray, q: np.ndarray) -> np.ndarray:
        expected = right(p, q)
        return mismatch(left(p, q), expected, 1 + expected)

    def off_formula(values: np.ndarray, p: np.ndarray, q: np.ndarray) -> np.ndarray:
        expected = _alpha(order, p, q)
        return mismatch(values, expected, 1 + expected)

    worst = worst_case(error, rng, simplex, (2, n, d), inputs, zeros)
    anchor = worst_case(
        lambda p, q: off_formula(left(p, q), p, q), rng, simplex, (2, n, d), inputs, zeros
    )
    P, Q = draw(rng, simplex, (2, 30, d), inputs, zeros)
    return {
        "error": worst.value,
        "example": worst.example(),
        "off_formula": anchor.value,
        "off_pair": anchor.example(),
        "off_matrix": off_formula(ib.pairwise(P, Q, f"alpha:{order}"), P[:, None], Q).max(),
    }


def _kl_panel(axes: Any, _: Any) -> None:
    x, q = np.linspace(0.01, 0.97, 49), [0.1, 0.9]
    P, (blue, red, green) = np.column_stack([x, 1 - x]), COLOURS[:3]
    axes.plot(x, ib.kl(P, q), color=blue, label="KL(p‖q)")
    axes.plot(x[::6], _from_entropy()(P[::6], q), "o", color=blue, label="Bregman, φ = x ln x")
    axes.plot(x[3::6], _from_t_log_t()(P[3::6], q), "s", color=green, label="Σ q f(p/q)")
    axes.plot(x, ib.kl(q, P), "--", color=red, label="KL(q‖p)")
    axes.plot(x[::4], _from_t_log_t().reversed(P[::4], q), "^", color=red, label="Σ p f(q/p)")
    axes.set(xlabel="p₁, with q = (0.1, 0.9)", ylabel="divergence", title="f(t) = t ln t")
    legend(axes)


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
        rules=[
            WithinRounding("error", _ROUNDING, label="the two families give the same value"),
            WithinRounding(
                "off_formula", _ROUNDING, label="it is the textbook's value", example="off_pair"
            ),
            WithinRounding(
                "off_matrix", _ROUNDING, label="matrices of α-divergences have it too", example=""
            ),
        ],
        plots=[_kl_panel, _alpha_panel],
        controls=[
            scaled_values(1.05),
            scaled_values(0.95, "f_divergence"),
            scaled_values(0.95, "sqhellinger"),
            SWAPPED_ARGUMENTS,
            Control("α has the wrong sign", {"infobench.alpha": lambda alpha: lambda a: alpha(-a)}),
        ],
        caption=(
            "Built as a Bregman divergence or as an f-divergence, the markers fall on KL(p‖q); in "
            "the lecture's order they fall on KL(q‖p). The α-divergences pass through both KLs and "
            "through 2H²."
        ),
        slide="Review: The Rogues’ Club",
    )
]
