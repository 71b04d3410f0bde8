"""Jensen–Shannon as a squared distance in a Hilbert space, and what no such sum can see."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

import infobench as ib
from infobench.claims.bregman_laws import triangle_ratio
from infobench.claims.worst_case import Inputs, Measures, draw, error_panel, mismatch, worst_case
from infobench.divergences.domain import SIMPLEX
from infobench.harness import AtLeast, AtMost, Claim, Curve, Exceeds
from infobench.harness.plots import legend

_ROUNDING = 1e-12
_REORDERING = 2e-12  # each of two values may be off by the promised 1e-12


def metric(*, rng: np.random.Generator, inputs: Inputs, d: int, n: int = 200) -> Measures:
    plain, rooted = triangle_ratio(ib.js, 1), triangle_ratio(ib.js, 0.5)

    def by_way_of_the_middle(score: Any) -> Any:
        """In many dimensions a random third point is far from both, and tests nothing."""
        return lambda a, c: score(a, (a + c) / 2, c)

    def with_middle(score: Any) -> Any:
        worst = worst_case(by_way_of_the_middle(score), rng, SIMPLEX, (2, n, d), inputs, True)
        a, c = worst.points
        return worst._replace(points=np.array([a, (a + c) / 2, c]))

    free = worst_case(rooted, rng, SIMPLEX, (3, n, d), inputs, zeros=True)
    root, square = max(free, with_middle(rooted), key=lambda w: w.value), with_middle(plain)
    return {
        "root_ratio": root.value,
        "root_triple": root.example("abc"),
        "plain_ratio": square.value,
        "plain_triple": square.example("abc"),
    }


def js_kernel(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """¼·Σ[p ln(1 + q/p) + q ln(1 + p/q)], with 0 where either entry is."""
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = p * np.log1p(q / p) + q * np.log1p(p / q)
    return np.where((p > 0) & (q > 0), terms, 0).sum(axis=-1) / 4


def kernel(*, rng: np.random.Generator, inputs: Inputs, d: int, n: int = 100) -> Measures:
    def error(p: np.ndarray, q: np.ndarray) -> np.ndarray:
        return mismatch(ib.js(p, q), js_kernel(p, p) + js_kernel(q, q) - 2 * js_kernel(p, q), 1)

    worst = worst_case(error, rng, SIMPLEX, (2, n, d), inputs, zeros=True)
    # The least eigenvalue is itself the worst case over all weights on these rows.
    X = draw(rng, SIMPLEX, (n, d), inputs, zeros=True)
    spectrum = np.linalg.eigvalsh([js_kernel(row, X) for row in X])
    least = spectrum[0] / spectrum[-1]
    return {"error": worst.value, "example": worst.example(), "least_eigenvalue": least}


def _shifted(shape: np.ndarray, d: int) -> np.ndarray:
    """Row k is the histogram `shape`, moved k bins along."""
    return np.array([np.pad(shape, (k, d - len(shape) - k)) for k in range(d - len(shape) + 1)])


def blindness(
    *,
    rng: np.random.Generator,
    divergence: str,
    inputs: Inputs,
    d: Annotated[int, Field(ge=4, le=2000)],
    n: int = 100,
) -> Measures:
    D, order = ib.divergence(divergence), rng.permutation(d)
    has_zero = D.domain.low <= 0

    def change(p: np.ndarray, q: np.ndarray) -> np.ndarray:
        before = D(p, q)
        return mismatch(D(p[:, order], q[:, order]), before, before)

    worst = worst_case(change, rng, D.domain, (2, n, d), inputs, zeros=D.domain.low == 0)
    width = rng.integers(1, d // 4 + 1)
    X = _shifted(rng.dirichlet(np.ones(width)), d)
    aware = ib.sqmmd(np.arange(d), d / 4)(X[0], X[width:])
    measures: Measures = {
        "permuted_change": worst.value,
        "example": worst.example(),
        "least_growth": np.min(aware[1:] / aware[:-1] - 1),
    }
    if has_zero:
        apart = D(X[0], X[width:])
        measures["shifted_change"] = mismatch(apart, apart[0], apart[0]).max()
    return measures


def _shift_panel(axes: Any, _: Any) -> None:
    X = _shifted(np.array([1, 2, 3, 2, 1]) / 9, 32)
    shown = (ib.js, ib.sqhellinger, ib.total_variation, ib.sqmmd(np.arange(32), 8))
    for D, dashes in zip(shown, ("--", "-.", ":", "-"), strict=True):
        axes.plot(D(X[0], X), dashes, label=D.name)
    axes.set(xlabel="shift of a histogram 5 bins wide", ylabel="divergence")
    legend(axes)


def _triangle_panel(y: str, label: str) -> Curve:
    limit = {1: "a metric's limit"}
    return Curve("d", y, by="inputs", bounds=limit, spread="max", ylabel=label, logx=True)


CLAIMS = [
    Claim(
        id="js-metric",
        statement="√JS obeys the triangle inequality. JS does not.",
        measure=metric,
        rules=[
            AtMost("root_ratio", 1, label="√JS obeys it", example="root_triple"),
            Exceeds("plain_ratio", 1, label="JS breaks it", example="plain_triple"),
        ],
        plots=[
            _triangle_panel("root_ratio", "√JS(a,c) / (√JS(a,b) + √JS(b,c))"),
            _triangle_panel("plain_ratio", "the same for JS, with b midway"),
        ],
    ),
    Claim(
        id="js-kernel",
        statement=(
            "JS = K(p,p) + K(q,q) − 2K(p,q), where K = ¼·Σ[p ln(1 + q/p) + q ln(1 + p/q)] is "
            "positive semidefinite."
        ),
        measure=kernel,
        rules=[
            AtMost("error", _ROUNDING, label="K gives JS"),
            AtLeast("least_eigenvalue", 0, atol=_ROUNDING, label="λmin/λmax ≥ 0", example=""),
        ],
        plots=[
            error_panel("d", "error", _ROUNDING, "|JS − its kernel form|"),
            Curve(
                "d",
                "least_eigenvalue",
                by="inputs",
                bounds={0: "bound"},
                spread="min",
                ylabel="λmin/λmax of the Gram matrix",
                logx=True,
            ),
        ],
    ),
    Claim(
        id="spatial-blindness",
        statement=(
            "Permuting the bins changes no separable divergence, and disjoint histograms are "
            "equally far however they are shifted. The squared MMD grows with the shift."
        ),
        measure=blindness,
        rules=[
            AtMost("permuted_change", _REORDERING, label="a permutation changes nothing"),
            AtMost("shifted_change", _REORDERING, label="nor does a shift", example=""),
            AtLeast("least_growth", 1e-9, label="sqmmd grows at every step", example=""),
        ],
        plots=[
            error_panel("d", "permuted_change", _REORDERING, "relative change when permuted"),
            _shift_panel,
        ],
    ),
]
