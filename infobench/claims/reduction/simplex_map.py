"""The map between simplices, which keeps a divergence up to one very small scale."""

import math
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy.sparse import csr_array, eye_array

import infobench as ib
from infobench.claims import papers
from infobench.claims.common.faults import off_by, with_parameters
from infobench.claims.reduction.embeddings import Embeddable
from infobench.claims.reduction.trials import (
    DELTA,
    Fraction,
    TwoOrMore,
    deviation_against_k,
    distributions,
    outcome,
    proven_eps,
)
from infobench.harness import (
    AtLeast,
    AtMost,
    Claim,
    Control,
    Curve,
    Equal,
    FailureRate,
    Follows,
    WithinRounding,
    assume,
    returning,
)
from infobench.harness.plots import legend

# The C of the statement. `SimplexProjection` finds its own.
LOCAL_CONSTANTS = {"sqhellinger": 1 / 4, "js": 1 / 8, "triangular": 1 / 2}
_FEATURE_SHARE, _PLACEMENT_SHARE = 1 / 8, 1 / 32  # of eps, as the class documents them

_SMALL_K = 12  # at which one dimension more or less shows
_FINE_EPS = 0.02  # at which the features and the placement blur a ratio by 0.3% at most
_SQUARES = 120_000  # in a mean ratio: enough to refute a scale that is 4% off


def simplex(
    *,
    rng: np.random.Generator,
    n: TwoOrMore = 30,
    d: TwoOrMore = 1000,
    k: TwoOrMore | None = None,
    eps: Fraction = 0.5,
    eta: Fraction = 0.1,
    divergence: Embeddable = "js",
    data: str = "spiky",
    sharp: bool = True,
) -> dict[str, Any]:
    """The map is fitted on one row, and applied to `n` others and to two corners.

    `sharp` adds slower checks that hardly depend on the data, and so need few trials.
    """
    rows = distributions(data, n, d, rng)
    X = np.vstack([rows, np.eye(2, rows.shape[1])])
    pairs = ib.bounds.pair_count(len(X))
    projection = ib.SimplexProjection(2, divergence=divergence, eps=eps, random_state=rng)
    uniform = np.full((1, X.shape[1]), 1 / X.shape[1])
    bracket = projection.fit(uniform).bracket_
    left_over = ib.bounds.remaining_eps(eps, bracket)
    proven_k = 1 + ib.bounds.dimension_for(pairs, left_over, DELTA)
    k = proven_k if k is None else k
    assume(k < X.shape[1], "k ≥ d", dimension=k, columns=X.shape[1])
    Z = projection.set_params(n_components=k).fit(uniform).transform(X)

    ratios, scale = ib.distortion(X, Z, divergence), projection.scale_
    measures = outcome(ratios.min_ratio / scale, ratios.max_ratio / scale, (1 - eps, 1 + eps), X, k)
    if (proven := proven_eps(pairs, k - 1)) < 1:
        measures["proven_deviation"] = (1 + proven) * bracket[1] - 1
    measures |= {
        "bound": ib.bounds.failure_bound(pairs, k - 1, left_over),
        "proven_k": k >= proven_k,
        "scale": scale,
        "reach": abs(k * Z - 1).max() / projection.eta_,
        "sum_error": abs(Z.sum(axis=1) - 1).max(),
        **_placement(k * Z - 1, eta, divergence),
    }
    if not sharp:
        return measures
    furthest = _furthest_reach(rng)
    return measures | {
        "reach": max(measures["reach"], furthest),
        "furthest_reach": furthest,
        **_scale_law(rng, divergence, k),
        **_as_documented(rng, divergence),
    }


def _placement(offsets: np.ndarray, eta: float, divergence: str) -> dict[str, float]:
    """D/(C·k·‖z−z′‖²) for the images stretched until they fill (1 ± eta)/k, and for the worst
    case: close pairs that differ only where both are at one end of that range."""
    k = offsets.shape[1]
    offsets = offsets - offsets.mean(axis=1, keepdims=True)
    offsets = offsets / abs(offsets).max()
    if k >= 4:
        ends = np.zeros((3, k))
        ends[:, :4] = 0.999 * np.array([1, 1, -1, -1])
        ends[1, :2] += 0.001, -0.001
        ends[2, 2:4] += 0.001, -0.001
        offsets = np.vstack([offsets, ends])
    placed = (1 + eta * offsets) / k
    ratios = ib.distortion(placed, placed, "sqeuclidean", target=divergence)
    unit = LOCAL_CONSTANTS[divergence] * k
    low, high = ratios.min_ratio / unit, ratios.max_ratio / unit
    reached = {"share_of_eta": min(1 / low - 1, 1 - 1 / high) / eta} if k >= 4 else {}
    return reached | {
        "placed_eta": eta,
        "placed_min": low,
        "placed_max": high,
        "placed_floor": 1 / (1 + eta),
        "placed_ceiling": 1 / (1 - eta),
    }


def _scale_law(rng: np.random.Generator, divergence: str, k: int) -> dict[str, float]:
    """Test that the mean ratio is `scale_`, at this k and a small one, and count dimensions.

    Each pair of rows has two bins to itself, so one draw of the map gives each an independent
    projection. Their mean obeys the tail bound of a single projection to all their dimensions.
    """
    D, p_values = ib.divergence(divergence), []
    blur = (1 + _FINE_EPS * _FEATURE_SHARE) / (1 - _FINE_EPS * _PLACEMENT_SHARE)
    for length in (k, _SMALL_K):
        count = math.ceil(_SQUARES / (length - 1))
        first = rng.uniform(0, 0.4, count)
        P, Q = (_on_own_bins(shares) for shares in (first, first + rng.uniform(0.1, 0.6, count)))
        projection = ib.SimplexProjection(length, divergence=D, eps=_FINE_EPS, random_state=rng)
        images = projection.fit_transform(P), projection.transform(Q)
        mean = np.mean(D(*images) / D(P, Q)) / projection.scale_
        gap = np.clip(max(mean / blur - 1, 1 - mean * blur), 1e-9, 0.99)
        p_values.append(ib.bounds.failure_bound(1, count * (length - 1), gap))
    spread = np.linalg.svdvals(images[0] - images[1])
    return {
        "mean_ratio": mean,
        "scale_p": min(2 * min(p_values), 1),
        "dimensions_used": (spread > spread[0] / 2).sum(),
    }


def _on_own_bins(shares: np.ndarray) -> Any:
    """Row i has this share in bin 2i, and the rest in the next."""
    bins = np.arange(2 * len(shares) + 1)
    return csr_array((np.column_stack([shares, 1 - shares]).ravel(), bins[:-1], bins[::2]))


def _furthest_reach(rng: np.random.Generator) -> float:
    """The largest share of `eta_` that any distribution reaches, under H².

    There an image is linear in √p, so the corners' images give the worst p for each coordinate.
    """
    projection = ib.SimplexProjection(_SMALL_K, divergence="sqhellinger", random_state=rng)
    slopes = projection.fit_transform(eye_array(512, format="csr")).T - 1 / _SMALL_K
    worst = ib.normalize(np.vstack([slopes, -slopes]).clip(min=0) ** 2 + 1e-300)
    return abs(_SMALL_K * projection.transform(worst) - 1).max() / projection.eta_


def _as_documented(rng: np.random.Generator, divergence: str) -> dict[str, float]:
    """With random options: the attributes against their formulas, and each way to the images."""
    n, eps, delta = int(rng.integers(3, 9)), rng.uniform(0.5, 0.9), rng.uniform(0.01, 0.5)
    X, seed = ib.datasets.sparse(n, 1000, random_state=rng), int(rng.integers(2**31))

    def unfitted(seed: int) -> Any:
        return ib.SimplexProjection(divergence=divergence, eps=eps, delta=delta, random_state=seed)

    fitted, eta = unfitted(seed).fit(X), eps * _PLACEMENT_SHARE
    low, high = ib.FeatureMap(divergence, tol=eps * _FEATURE_SHARE).fit(X).bracket_
    low, high = low / (1 + eta), high / (1 - eta)
    left = min((1 + eps) / high - 1, 1 - (1 - eps) / low)
    k = 1 + math.ceil(2 * math.log(n * (n - 1) / delta) / (left**2 / 2 - left**3 / 3))
    reported = np.array([fitted.n_components_, fitted.eta_, *fitted.bracket_])

    Z = fitted.transform(X)
    again, other = unfitted(seed).fit_transform(X.toarray()), unfitted(seed + 1).fit_transform(X)
    return {
        "attribute_error": abs(reported / [k, eta, low, high] - 1).max(),
        "route_error": abs(again / Z - 1).max() if again.shape == Z.shape else np.inf,
        "seed_matters": not np.array_equal(other, Z),
    }


def _pairs_panel(axes: Any, _: Any) -> None:
    X = ib.datasets.load("colors", 20, 512, random_state=0)
    projection = ib.SimplexProjection(330, divergence="js", eps=0.5, random_state=0)
    before, after = ib.pdist(X, "js"), ib.pdist(projection.fit_transform(X), "js")
    ends, scale = np.array([0, math.log(2)]), 1e8 * projection.scale_
    axes.plot(before, 1e8 * after, "o", ms=2, alpha=0.7, label="pairs of colour histograms")
    axes.plot(ends, scale * ends, "k--", linewidth=1.1, label=f"slope {scale:.1f}·10⁻⁸, the scale")
    axes.set(xlabel="JS between rows", ylabel="JS between images, in units of 10⁻⁸")
    axes.set_title("d = 512, k = 330, ε = 0.5")
    legend(axes)


def _placement_panel(axes: Any, trials: pd.DataFrame) -> None:
    if "placed_eta" in trials:
        cells = trials.groupby("placed_eta")
        axes.plot(cells["placed_max"].max(), "o", label="largest found")
        axes.plot(cells["placed_min"].min(), "s", label="smallest found")
        etas = np.linspace(0, trials["placed_eta"].max())
        axes.plot(etas, 1 / (1 - etas), "k--", linewidth=1.1, label="1/(1−η)")
        axes.plot(etas, 1 / (1 + etas), "k:", linewidth=1.1, label="1/(1+η)")
    axes.set(xlabel="η", ylabel="D/(C·k·t²‖z−z′‖²)")
    legend(axes)


def _scales(trials: pd.DataFrame) -> dict[str, float]:
    cells = trials.groupby("divergence") if "divergence" in trials else [("js", trials)]
    return {f"median scale for {name}": float(rows["scale"].median()) for name, rows in cells}


def _wrong_scale(factor: float) -> Control:
    def spoil(method: Any) -> Any:
        def faulty(projection: Any, X: Any) -> Any:
            result = method(projection, X)
            projection.scale_ *= factor
            return result

        return faulty

    fault = off_by(factor, "scale_ is")
    return Control(fault, _in_both("fit", spoil))


def _in_both(method: str, spoil: Any) -> dict[str, Any]:
    return {f"infobench.SimplexProjection.{name}": spoil for name in (method, "fit_transform")}


def _flattened(Z: np.ndarray) -> np.ndarray:
    """A third of the coordinates become equal, and the rest make up the lost length."""
    k = Z.shape[1]
    offsets = Z - 1 / k
    offsets[:, -(k // 3) :] = offsets[:, -(k // 3) :].mean(axis=1, keepdims=True)
    return 1 / k + offsets * math.sqrt((k - 1) / (k - k // 3))


CLAIMS = [
    Claim(
        id="jl-simplex",
        statement=(
            "The lecture's open question, answered as by Abdullah et al.: embed, project to k−1 "
            "dimensions, place isometrically in {Σz = 0}, and output 1/k + t·z with every "
            "coordinate in (1 ± η)/k. Then D/(C·k·t²‖z−z′‖²) lies in [1/(1+η), 1/(1−η)], with C = "
            "¼ for H², ⅛ for JS and ½ for Δ, so divergences survive within 1 ± ε up to one scale. "
            "That scale is tiny: about 8·10⁻⁸ for JS at d = 512 and ε = 0.5, and it falls like 1/d."
        ),
        measure=simplex,
        rules=[
            AtMost("placed_max", "placed_ceiling", label="D/(C·k·t²‖z−z′‖²) ≤ 1/(1−η)"),
            AtLeast("placed_min", "placed_floor", label="D/(C·k·t²‖z−z′‖²) ≥ 1/(1+η)"),
            AtLeast("share_of_eta", 0.99, label="the worst pairs reach both of those limits"),
            FailureRate(label="P(some scaled ratio leaves 1 ± ε) ≤ the projection's bound"),
            Follows("scale_p", label="the mean ratio is scale_"),
            Equal("dimensions_used", _SMALL_K - 1, label="the images fill k − 1 dimensions"),
            AtMost("reach", 1, label="every coordinate is in (1 ± η)/k"),
            AtLeast("furthest_reach", 0.5, label="under H², some image uses half of that range"),
            WithinRounding("sum_error", 1e-12, label="images sum to 1"),
            WithinRounding("attribute_error", 1e-12, label="k, η and the bracket are as stated"),
            WithinRounding("route_error", 1e-12, label="one seed gives one map, by every route"),
            Equal("seed_matters", 1, label="another seed gives another map"),
        ],
        plots=[
            _pairs_panel,
            Curve(
                "columns",
                "scale",
                by="divergence",
                xlabel="dimension d",
                ylabel="scale: D(images) / D(rows)",
                logx=True,
                logy=True,
            ),
            deviation_against_k("ratio/scale", by="divergence"),
            _placement_panel,
        ],
        figures=_scales,
        controls=[
            _wrong_scale(1.05),
            _wrong_scale(0.95),
            _wrong_scale(1.1),
            Control("a third of the dimensions lost", _in_both("transform", returning(_flattened))),
            Control("delta is ignored", _in_both("fit", with_parameters(delta=lambda _: 0.1))),
            Control("eps is ignored", _in_both("fit", with_parameters(eps=lambda _: 0.5))),
        ],
        caption=(
            "Top: the images' divergences are proportional to the rows', but some ten million "
            "times smaller, and more so as d grows: every image is almost the uniform "
            "distribution. Bottom: after dividing by that scale the distortion falls with k, and "
            "the placement's error reaches both of its limits."
        ),
        slide="Jensen-Shannon Dimensionality Reduction (which leaves the question open)",
        papers=[papers.ABDULLAH],
    ),
]
