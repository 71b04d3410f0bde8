"""Jensen–Shannon between two samples of one distribution, which is not 0."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from scipy.special import rel_entr
from scipy.stats import binom

import infobench as ib
from infobench.claims.common.faults import scaled_values
from infobench.harness import AtMost, Claim, Control, Curve, Equal

_WELL_FILLED, _NEARLY_EMPTY = 50, 0.125  # counts that the shallower sample expects in a bin
_DEGREES = 100_000  # of freedom in a trial, which put its mean within 0.45% or so
_TAIL = 1e-12


def bias(
    *,
    rng: np.random.Generator,
    m: Annotated[int, Field(ge=2, le=10_000)],
    fill: Annotated[float, Field(gt=0, le=10_000)],
    factor: Annotated[int, Field(ge=1, le=1000)] = 1,
) -> dict[str, float]:
    """The shallower sample has `fill` counts a bin, and the other `factor` times as many."""
    p = ib.smooth(rng.dirichlet(np.ones(m)), 0.5)
    a, pairs = max(round(fill * m), 1), max(_DEGREES // (m - 1), 400)
    b = factor * a
    # Rarefied, a sample has the law of one that was drawn at the lower depth.
    shallow = ib.rarefy(rng.multinomial(2 * a, p, pairs), a, rng)
    values = ib.js(ib.normalize(shallow), ib.normalize(rng.multinomial(b, p, pairs)))
    ratio = values.mean() / ((m - 1) / 8 * (1 / a + 1 / b))
    error = max(values.std(ddof=1) / math.sqrt(pairs), 1e-3 * values.mean())
    measures = {"ratio": ratio, "errors": abs(values.mean() - _exact_mean(p, a, b)) / error}
    if a * p.min() >= _WELL_FILLED:
        measures["filled_ratio"] = ratio
    if a / m <= _NEARLY_EMPTY:
        measures["empty_ratio"] = ratio
    return measures


def _exact_mean(p: np.ndarray, a: int, b: int) -> float:
    """JS is a sum over bins, and each bin's two counts are independent binomials."""

    def law(depth: int) -> list[tuple[np.ndarray, np.ndarray]]:
        ends = zip(p, binom.ppf(_TAIL, depth, p), binom.isf(_TAIL, depth, p), strict=True)
        counts = ((share, np.arange(low, high + 1)) for share, low, high in ends)
        return [(k / depth, binom.pmf(k, depth, share)) for share, k in counts]

    total = 0.0
    for (x, x_chance), (y, y_chance) in zip(law(a), law(b), strict=True):
        middle = (x[:, None] + y) / 2
        total += x_chance @ (rel_entr(x[:, None], middle) + rel_entr(y, middle)) @ y_chance / 2
    return total


def _with_replacement(_: Any) -> Any:
    return lambda counts, depth, rng: rng.multinomial(depth, counts / counts.sum(axis=1)[:, None])


CLAIMS = [
    Claim(
        id="plugin-bias",
        statement=(
            "For two samples of one distribution with m bins, all well filled, at depths a and b, "
            "E[JS] ≈ (m − 1)/8·(1/a + 1/b). With few counts in a bin the formula fails."
        ),
        measure=bias,
        rules=[
            Equal("filled_ratio", 1, atol=0.03, label="within 3%, with 50 counts in every bin"),
            AtMost("empty_ratio", 0.75, label="a third too high or more, with most bins empty"),
            AtMost("errors", 6, label="the exact binomial sum, within 6 standard errors"),
        ],
        plots=[
            Curve(
                "fill",
                "ratio",
                by="factor",
                bounds={1: "the formula"},
                xlabel="counts per bin in the shallower sample, a/m",
                ylabel="mean JS / formula, for b = factor·a",
                logx=True,
            )
        ],
        controls=[
            scaled_values(1.05, "js"),
            scaled_values(0.95, "js"),
            Control("rarefy draws with replacement", {"infobench.rarefy": _with_replacement}),
            Control(
                "normalize adds a pseudocount",
                {"infobench.normalize": lambda normalize: lambda X: normalize(X, 0.5)},
            ),
        ],
        caption=(
            "The formula is right from some tens of counts a bin. Around one count it is too low, "
            "since an empty bin costs more than its variance says. Far below that it is too high, "
            "since JS cannot pass ln 2."
        ),
        slide="no slide: the lecture takes distributions as given, and this is what counts add",
    )
]
