"""Feature maps: distributions as vectors, whose squared distance is nearly a divergence."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
lazy from scipy.sparse import csr_array

import infobench as ib
from infobench.claims import papers
from infobench.claims.common.faults import scaled_values, with_parameters
from infobench.claims.reduction.trials import Fraction, TwoOrMore, distributions
from infobench.harness import (
    AtLeast,
    AtMost,
    Claim,
    Control,
    Curve,
    Equal,
    Scatter,
    WithinRounding,
    returning,
)
from infobench.harness.plots import COLOURS, legend

Embeddable = Literal["js", "triangular", "sqhellinger"]

SPECTRA: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "js": lambda omega: 1 / (2 * np.cosh(np.pi * omega) * (1 + 4 * omega**2)),
    "triangular": lambda omega: 1 / np.cosh(np.pi * omega),
}
_FEW_ROWS = 4
_SMALLEST_TOL = 1e-6


def embedding(
    *,
    rng: np.random.Generator,
    n: TwoOrMore = 40,
    d: TwoOrMore = 64,
    divergence: Embeddable = "js",
    tol: Fraction = 0.02,
    data: str = "dirichlet",
) -> dict[str, Any]:
    D, X = ib.divergence(divergence), distributions(data, n, d, rng)
    feature_map = ib.FeatureMap(D, tol=tol)
    ratios = ib.distortion(X, feature_map.fit_transform(X), D, target="sqeuclidean")
    low, high = feature_map.bracket_
    promised = max(high - 1, 1 - low)
    measures = {
        "promised": promised,
        "asked": tol,
        "formula_error": _formula_error(feature_map, X[:_FEW_ROWS]),
        "features": feature_map.features_per_coordinate_,
        # A map with features to spare would need yet more to meet the error that it reports.
        "features_needed": (
            ib.FeatureMap(D, tol=max(1.001 * promised, _SMALLEST_TOL)).fit(X[:1])
        ).features_per_coordinate_,
        "columns": X.shape[1],
    }
    log_ratios = np.sort([*10 ** rng.uniform(-3, 2, 300), *np.linspace(0.05, 30, 600), 700])
    swept = _swept_ratios(ib.FeatureMap(divergence, tol=tol), log_ratios)
    if divergence not in SPECTRA:  # all of κ is at ω = 0, so one feature is the whole integral
        return measures | {"integral_error": max(abs(swept - 1).max(), promised)}

    pairs = [(X[i], X[i + 1]) for i in range(min(len(X) - 1, _FEW_ROWS))]
    pairs += [(p, p[::-1]) for p in _coins(log_ratios[::100])]
    errors = [
        abs(integral(p, q, spectrum) / exact - 1)
        for p, q in pairs
        if (exact := D(p, q))
        for spectrum in (SPECTRA[divergence], D.spectrum)
    ]
    on_data = max(ratios.max_ratio - 1, 1 - ratios.min_ratio)
    return measures | {
        "integral_error": max(errors),
        "error": max(on_data, abs(swept - 1).max()),
        "share_reached": min((swept.max() - 1) / (high - 1), (1 - swept.min()) / (1 - low)),
        "share_on_data": on_data / promised,
    }


def _coins(log_ratios: np.ndarray) -> np.ndarray:
    share = 1 / (1 + np.exp(log_ratios))
    return np.column_stack([share, 1 - share])


def _swept_ratios(feature_map: Any, log_ratios: np.ndarray) -> np.ndarray:
    """Two bins with swapped masses have one log-ratio, so sweeping it finds the worst case."""
    P = _coins(log_ratios)
    gaps = feature_map.fit_transform(P) - feature_map.transform(P[:, ::-1])
    return (gaps**2).sum(axis=1) / ib.divergence(feature_map.divergence)(P, P[:, ::-1])


def _waves(x: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """√x·e^(iω ln x), with the frequencies along a new last axis."""
    logs = np.log(x, np.zeros_like(x), where=x > 0)
    return np.sqrt(x)[..., None] * np.exp(1j * logs[..., None] * frequencies)


def integral(p: np.ndarray, q: np.ndarray, spectrum: Any) -> float:
    """Σ ∫ |√p·e^(iω ln p) − √q·e^(iω ln q)|² κ(ω) dω, as written, by the midpoint rule."""
    step, used = 0.1, p + q > 0
    frequencies = np.arange(step / 2, 10, step)
    gaps = _waves(p[used], frequencies) - _waves(q[used], frequencies)
    return 2 * step * spectrum(frequencies) @ (abs(gaps) ** 2).sum(axis=0)


def _formula_error(fitted: Any, X: np.ndarray) -> float:
    """How far the features of dense and sparse rows are from those that the attributes describe."""
    waves = np.sqrt(fitted.weights_) * _waves(X, fitted.frequencies_)
    has_part = np.array([[True, omega > 0] for omega in fitted.frequencies_])
    wanted = np.stack([waves.real, waves.imag], axis=-1)[..., has_part].reshape(len(X), -1)
    found = [fitted.transform(X), fitted.transform(csr_array(X)).toarray()]
    shapes = {wanted.shape, *(Z.shape for Z in found)}
    if shapes != {(len(X), X.shape[1] * fitted.features_per_coordinate_)}:
        return np.inf
    return abs(np.array(found) - wanted).max()


def _ripple_panel(axes: Any, _: Any) -> None:
    log_ratios = np.linspace(0.01, 25, 300)
    for tol, colour in zip((0.02, 0.005), COLOURS, strict=False):
        feature_map = ib.FeatureMap("js", tol=tol)
        ratios = _swept_ratios(feature_map, log_ratios)
        label = f"{feature_map.features_per_coordinate_} features"
        axes.plot(log_ratios, ratios, color=colour, label=label)
        axes.hlines(feature_map.bracket_, 0, log_ratios[-1], colour, "--", linewidth=1.1)
    axes.plot([], [], "k--", linewidth=1.1, label="bracket")
    axes.set(xlabel="ln(p/q)", ylabel="squared distance of the features / JS")
    legend(axes)


def _widened(fitted: Any) -> Any:
    fitted.bracket_ = tuple(1 + 1.05 * (end - 1) for end in fitted.bracket_)
    return fitted


_FIT, _TRANSFORM = "infobench.FeatureMap.fit", "infobench.FeatureMap.transform"

CLAIMS = [
    Claim(
        id="js-embedding",
        statement=(
            "D(p,q) = Σᵢ ∫ |√pᵢ·e^(iω ln pᵢ) − √qᵢ·e^(iω ln qᵢ)|² κ(ω) dω, with κ = "
            "sech(πω)/(2(1+4ω²)) for Jensen–Shannon and sech(πω) for the triangular divergence. A "
            "few weighted frequencies bracket D within a factor that depends on neither d nor the "
            "data."
        ),
        measure=embedding,
        rules=[
            AtMost("error", "promised", rtol=1e-6, label="features are within their bracket"),
            AtLeast("share_reached", 0.99, label="the worst pairs reach both ends of the bracket"),
            AtMost("promised", "asked", label="the bracket is within tol"),
            Equal("features", "features_needed", label="no feature is to spare"),
            # The integrand, as written, loses eight digits on the closest pairs.
            WithinRounding("integral_error", 1e-7, label="the integral equals D"),
            WithinRounding("formula_error", 1e-12, label="features are √(wp)·(cos, sin)(ω ln p)"),
        ],
        plots=[
            _ripple_panel,
            Scatter(
                "features",
                "error",
                by="divergence",
                bounds={"promised": "bracket"},
                xlabel="features a coordinate",
                ylabel="worst relative error found",
                logy=True,
            ),
            Curve(
                "columns",
                "share_on_data",
                by="data",
                spread="max",
                bounds={1: "bracket"},
                xlabel="dimension d",
                ylabel="worst error on the data / bracket",
                logx=True,
            ),
        ],
        controls=[
            Control("tol is ignored", {_FIT: with_parameters(tol=lambda _: 0.02)}),
            Control("tol is halved", {_FIT: with_parameters(tol=lambda t: max(t / 2, 1e-6))}),
            Control("bracket_ is 5% too wide", {_FIT: returning(_widened)}),
            Control("features are 5% too small", {_TRANSFORM: returning(lambda Z: 0.95 * Z)}),
            scaled_values(1.05, "js"),
        ],
        caption=(
            "Left: the error depends on ln(p/q) alone, and ripples between the ends of the "
            "bracket. Middle: a dozen features bring it down to about 10⁻⁴. Right: on data "
            "it stays inside the bracket at every d."
        ),
        slide="Jensen-Shannon Dimensionality Reduction (which leaves the question open)",
        papers=[papers.ABDULLAH],
    ),
]
