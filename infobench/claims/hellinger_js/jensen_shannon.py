"""Jensen–Shannon as a squared distance in a Hilbert space, and what no such sum can see."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

import infobench as ib
from infobench.claims.bregman.laws import triangle_ratio
from infobench.claims.common.definitions import DEFINITIONS, as_defined, definition_error
from infobench.claims.common.faults import changed_values, scaled_values
from infobench.claims.common.worst_case import Inputs, Measures, draw, mismatch, worst_case
from infobench.harness import AtLeast, AtMost, Claim, Control, Curve, Equal, Exceeds, WithinRounding
from infobench.harness.plots import MARKERS, legend, log_scale

_ROUNDING = 1e-12
_REORDERING = 2e-12  # each of two values may be off by the promised 1e-12
_EMD_UNIT = 10  # bins, so that the figure's curves share an axis


def metric(*, rng: np.random.Generator, inputs: Inputs, d: int, n: int = 200) -> Measures:
    plain, rooted = triangle_ratio(ib.js, 1), triangle_ratio(ib.jensenshannon, 1)

    def by_way_of_the_middle(score: Any) -> Any:
        """In many dimensions a random third point is far from both, and tests nothing."""
        return lambda a, c: score(a, (a + c) / 2, c)

    def with_middle(score: Any) -> Any:
        worst = worst_case(by_way_of_the_middle(score), rng, ib.js.domain, (2, n, d), inputs, True)
        a, c = worst.points
        return worst._replace(points=np.array([a, (a + c) / 2, c]))

    free = worst_case(rooted, rng, ib.js.domain, (3, n, d), inputs, zeros=True)
    root, square = max(free, with_middle(rooted), key=lambda w: w.value), with_middle(plain)
    start, end = draw(rng, ib.js.domain, (2, 1, d), "random")
    # Steps in proportion to the start's entries keep every one of them close.
    way = (end - start) / abs(end / start - 1).max()
    in_line = [start + step * way for step in (-1e-5, 0, 1e-5)]
    return {
        "root_ratio_in_line": rooted(*in_line).item(),
        "plain_ratio_in_line": plain(*in_line).item(),
        "definition_error": definition_error(rng, d, inputs, "js", "jensenshannon"),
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

    worst = worst_case(error, rng, ib.js.domain, (2, n, d), inputs, zeros=True)
    # The least eigenvalue is itself the worst case over all weights on these rows.
    X = draw(rng, ib.js.domain, (n, d), inputs, zeros=True)
    spectra = np.linalg.eigvalsh([[js_kernel(row, X) for row in X], _implied_gram(X)])
    return {
        "error": worst.value,
        "example": worst.example(),
        "least_eigenvalue": float((spectra[:, 0] / spectra[:, -1]).min()),
        "definition_error": definition_error(rng, d, inputs, "js"),
    }


def _implied_gram(X: np.ndarray) -> np.ndarray:
    """K from the library's JS, since K(p,p) = ½·ln 2 for every distribution."""
    return (math.log(2) - np.array([ib.js(row, X) for row in X])) / 2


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
        "mmd_error": max(_mmd_error(rng, shape) for shape in [(min(d, 64),), (min(d, 64), 2)]),
        "disjoint_error": abs(ib.js(X[0], X[width:]) / math.log(2) - 1).max(),
        "definition_error": definition_error(rng, d, inputs, *{"js", divergence} & {*DEFINITIONS}),
    }
    if has_zero:
        apart = D(X[0], X[width:])
        measures["shifted_change"] = mismatch(apart, apart[0], apart[0]).max()
    return measures


def _mmd_error(rng: np.random.Generator, shape: tuple[int, ...]) -> float:
    """Against the double sum, for bins at random positions on a line or in a plane."""
    positions, bandwidth = rng.normal(size=shape), rng.uniform(0.3, 3)
    points = positions.reshape(len(positions), -1)
    gram = np.exp(-((points[:, None] - points) ** 2).sum(axis=-1) / (2 * bandwidth**2))
    X, D = rng.dirichlet(np.ones(len(points)), 6), ib.sqmmd(positions, bandwidth)
    gaps = X[:, None] - X
    exact = np.einsum("abi,ij,abj->ab", gaps, gram, gaps)
    return max(abs(ib.pairwise(X, divergence=D) - exact).max(), abs(D(X[0], X) - exact[0]).max())


def _shift_panel(axes: Any, _: Any) -> None:
    X = _shifted(np.array([1, 2, 3, 2, 1]) / 9, 32)
    shown = (ib.js, ib.sqhellinger, ib.total_variation, ib.sqmmd(np.arange(32), 8))
    for D, dashes in zip(shown, ("--", "-.", ":", "-"), strict=True):
        axes.plot(D(X[0], X), dashes, label=D.name)
    axes.plot(ib.emd()(X[0], X) / _EMD_UNIT, ".-", label=f"emd / {_EMD_UNIT}")
    axes.set(xlabel="shift of a histogram 5 bins wide", ylabel="divergence")
    legend(axes)


def _permutation_panel(axes: Any, _: Any) -> None:
    X = _shifted(np.array([1, 2, 3, 2, 1]) / 9, 32)
    shuffled = X[:, np.random.default_rng(0).permutation(32)]
    for D, look in ((ib.js, "C0o"), (ib.sqmmd(np.arange(32), 8), "C3s")):
        axes.plot(D(X[0], X), D(shuffled[0], shuffled), look, label=D.name)
    before, after = (ib.emd()(rows[0], rows) / _EMD_UNIT for rows in (X, shuffled))
    axes.plot(before, after, "C4^", label=f"emd / {_EMD_UNIT}")
    axes.axline((0, 0), slope=1, color="black", linestyle="--", linewidth=1.1, label="no change")
    axes.set(xlabel="divergence", ylabel="divergence with the bins permuted")
    legend(axes)


def _powers_panel(axes: Any, _: Any) -> None:
    gaps = np.linspace(0.001, 1, 200)
    A = np.column_stack([1 + gaps, 1 - gaps]) / 2
    for power, label in ((0.5, "√JS"), (1, "JS")):
        axes.plot(gaps, triangle_ratio(ib.js, power)(A, np.full(2, 0.5), A[:, ::-1]), label=label)
    axes.axhline(1, color="black", linestyle="--", linewidth=1.1, label="a metric's limit")
    axes.set(
        xlabel="t, for a, c = (1 ± t, 1 ∓ t)/2 and b midway", ylabel="D(a,c) / (D(a,b) + D(b,c))"
    )
    legend(axes)


def _kernel_panel(axes: Any, _: Any) -> None:
    P, Q = np.random.default_rng(0).dirichlet([0.3] * 3, (2, 60))
    form = js_kernel(P, P) + js_kernel(Q, Q) - 2 * js_kernel(P, Q)
    axes.plot(form, ib.js(P, Q), "o", ms=3, label="pairs, d = 3")
    axes.plot([0, math.log(2)], [0, math.log(2)], "k--", linewidth=1.1, label="equality")
    axes.set(xlabel="K(p,p) + K(q,q) − 2K(p,q)", ylabel="JS(p,q)")
    legend(axes)


def _spectrum_panel(axes: Any, _: Any) -> None:
    rng, n = np.random.default_rng(0), 20
    for d, marker in zip((3, 8, 32), MARKERS, strict=False):
        spectrum = np.linalg.eigvalsh(_implied_gram(rng.dirichlet(np.ones(d), n)))
        axes.plot(np.arange(n) + 1, spectrum[::-1], marker=marker, label=f"d = {d}")
    axes.set(xlabel="rank", ylabel=f"eigenvalue of K on {n} random rows", xticks=[1, 5, 10, 15, n])
    log_scale(axes, "y")
    legend(axes)


def _with_bandwidth(change: Any) -> dict[str, Any]:
    def spoil(sqmmd: Any) -> Any:
        return lambda positions, bandwidth: sqmmd(positions, change(bandwidth))

    return {"infobench.sqmmd": spoil}


def _seeing_places(call: Any) -> Any:
    """The value grows with the distance between the heaviest bins."""

    def faulty(D: Any, p: Any, q: Any) -> Any:
        return call(D, p, q) * (1 + 1e-3 * abs(p.argmax(axis=-1) - q.argmax(axis=-1)))

    return faulty


_SLIDE = "Jensen-Shannon Dimensionality Reduction"
_STEEPER = changed_values("JS is raised to the power 1.05", lambda values: values**1.05, "js")

CLAIMS = [
    Claim(
        id="js-metric",
        statement=(
            "√JS obeys the triangle inequality. JS does not. For three close, equally spaced "
            "points on a line, D(a,c)/(D(a,b) + D(b,c)) tends to 1 for √JS and to 2 for JS."
        ),
        measure=metric,
        rules=[
            AtMost("root_ratio", 1, label="√JS obeys it", example="root_triple"),
            Exceeds("plain_ratio", 1, label="JS breaks it", example="plain_triple"),
            Equal("root_ratio_in_line", 1, label="√JS reaches 1 on a line"),
            Equal("plain_ratio_in_line", 2, label="JS reaches 2 on a line"),
            as_defined("JS and √JS are"),
        ],
        plots=[
            _powers_panel,
            Curve(
                "d",
                "root_ratio",
                by="inputs",
                bounds={1: "a metric's limit"},
                spread="max",
                xlabel="dimension d",
                ylabel="largest ratio for √JS",
                logx=True,
            ),
        ],
        controls=[
            changed_values("√JS lacks its root", np.square, "jensenshannon"),
            scaled_values(1.05, "jensenshannon"),
            scaled_values(0.95, "js"),
            _STEEPER,
        ],
        caption=(
            "Left: a detour through the midpoint is never shorter under √JS, and as little as half "
            "as long under JS. Right: in each dimension the worst triple found comes up to the "
            "limit and does not pass it."
        ),
        slide=_SLIDE,
    ),
    Claim(
        id="js-kernel",
        statement=(
            "JS = K(p,p) + K(q,q) − 2K(p,q), where K = ¼·Σ[p ln(1 + q/p) + q ln(1 + p/q)] is "
            "positive semidefinite."
        ),
        measure=kernel,
        rules=[
            WithinRounding("error", _ROUNDING, label="K gives JS"),
            AtLeast("least_eigenvalue", 0, atol=_ROUNDING, label="λmin/λmax ≥ 0", example=""),
            as_defined("JS is"),
        ],
        plots=[_kernel_panel, _spectrum_panel],
        controls=[scaled_values(1.05, "js"), scaled_values(0.95, "js"), _STEEPER],
        caption=(
            "Left: the kernel form gives JS. Right: all 20 eigenvalues of K's Gram matrix are "
            "positive, as they must be if √JS is a distance in a Hilbert space."
        ),
        slide=_SLIDE,
    ),
    Claim(
        id="spatial-blindness",
        statement=(
            "Permuting the bins changes no separable divergence, and disjoint histograms are "
            "equally far however they are shifted. The squared MMD grows with the shift."
        ),
        measure=blindness,
        rules=[
            WithinRounding("permuted_change", _REORDERING, label="a permutation changes nothing"),
            WithinRounding(
                "shifted_change", _REORDERING, label="a further shift changes nothing", example=""
            ),
            WithinRounding("disjoint_error", _ROUNDING, label="disjoint: JS = ln 2", example=""),
            AtLeast("least_growth", 1e-9, label="sqmmd grows at every step", example=""),
            WithinRounding("mmd_error", 1e-10, label="sqmmd equals its double sum", example=""),
            as_defined("the divergences are"),
        ],
        plots=[_shift_panel, _permutation_panel],
        controls=[
            Control("values depend on the bins", {"infobench.Divergence.__call__": _seeing_places}),
            Control("sqmmd ignores its bandwidth", _with_bandwidth(lambda _: 8.0)),
            Control("sqmmd's bandwidth is 5% too large", _with_bandwidth(lambda b: 1.05 * b)),
            scaled_values(0.95, "sqmmd"),
            scaled_values(1.05, "total_variation"),
        ],
        caption=(
            "Left: once the histograms are disjoint, at a shift of 5, only the squared MMD and "
            "the earth mover's distance go on growing; the latter is the shift itself. Right: for "
            "the same pairs, permuting the bins leaves JS as it was and changes those two."
        ),
        slide="Spatial Sensitivity",
    ),
]
