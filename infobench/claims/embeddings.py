"""Reduction for any distributions: feature maps, the map between simplices, and scaling."""

from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt
lazy from scipy.spatial.distance import squareform

import infobench as ib
from infobench.claims.reduction_trials import (
    DELTA,
    Fraction,
    TwoOrMore,
    deviation_against_k,
    distributions,
    outcome,
    proven_eps,
)
from infobench.harness import AtLeast, AtMost, Claim, Curve, Equal, FailureRate, Scatter, assume
from infobench.projections import bounds

# The C of jl-simplex, as the claim states it. `SimplexProjection` finds its own.
LOCAL_CONSTANTS = {"sqhellinger": 1 / 4, "js": 1 / 8, "triangular": 1 / 2}
_PAIRS_INTEGRATED = 4


def embedding(
    *,
    rng: np.random.Generator,
    n: TwoOrMore = 40,
    d: TwoOrMore = 64,
    divergence: Literal["js", "triangular"] = "js",
    tol: Fraction = 0.02,
    data: str = "dirichlet",
) -> dict[str, Any]:
    D, X = ib.divergence(divergence), distributions(data, n, d, rng)
    # Two bins with swapped masses have one log-ratio, and sweeping it finds the worst case.
    share = 1 / (1 + np.exp(np.append(np.sort(10 ** rng.uniform(-3, 2, 300)), 700)))
    swapped = np.column_stack([share, 1 - share])

    feature_map = ib.FeatureMap(D, tol=tol)
    ratios = ib.distortion(X, feature_map.fit_transform(X), D, target="sqeuclidean")
    gaps = feature_map.fit_transform(swapped) - feature_map.transform(swapped[:, ::-1])
    searched = abs((gaps**2).sum(axis=1) / D(swapped, swapped[:, ::-1]) - 1).max()
    on_data, promised = max(ratios.max_ratio - 1, 1 - ratios.min_ratio), feature_map.bracket_[1] - 1

    pairs = [(X[i], X[i + 1]) for i in range(min(len(X) - 1, _PAIRS_INTEGRATED))]
    pairs += [(p, p[::-1]) for p in swapped[::100]]
    errors = [abs(integral(p, q, D.spectrum) / exact - 1) for p, q in pairs if (exact := D(p, q))]
    return {
        "integral_error": max(errors),
        "error": max(on_data, searched),
        "promised": promised,
        "share_on_data": on_data / promised,
        "features": feature_map.features_per_coordinate_,
        "columns": X.shape[1],
    }


def integral(p: np.ndarray, q: np.ndarray, spectrum: Any) -> float:
    """Σ ∫ |√p·e^(iω ln p) − √q·e^(iω ln q)|² κ(ω) dω, as written, by the midpoint rule."""
    step, used = 0.1, p + q > 0
    frequencies = np.arange(step / 2, 10, step)
    first, second = (
        np.sqrt(x) * np.exp(1j * frequencies[:, None] * np.log(x, np.zeros_like(x), where=x > 0))
        for x in (p[used], q[used])
    )
    return 2 * step * spectrum(frequencies) @ (abs(first - second) ** 2).sum(axis=1)


def simplex(
    *,
    rng: np.random.Generator,
    n: TwoOrMore = 30,
    d: TwoOrMore = 1000,
    k: TwoOrMore | None = None,
    eps: Fraction = 0.5,
    eta: Fraction = 0.1,
    divergence: Literal["js", "triangular", "sqhellinger"] = "js",
    data: str = "spiky",
) -> dict[str, Any]:
    """The map is fitted on one row, and applied to `n` others and to two corners."""
    rows = distributions(data, n, d, rng)
    X = np.vstack([rows, np.eye(2, rows.shape[1])])
    pairs = bounds.pair_count(len(X))
    projection = ib.SimplexProjection(2, divergence=divergence, eps=eps, random_state=rng)
    uniform = np.full((1, X.shape[1]), 1 / X.shape[1])
    bracket = projection.fit(uniform).bracket_
    left_over = bounds.remaining_eps(eps, bracket)
    proven_k = 1 + bounds.dimension_for(pairs, left_over, DELTA)
    k = proven_k if k is None else k
    assume(k < X.shape[1], "k ≥ d", dimension=k, columns=X.shape[1])
    Z = projection.set_params(n_components=k).fit(uniform).transform(X)

    ratios, scale = ib.distortion(X, Z, divergence), projection.scale_
    measures = outcome(ratios.min_ratio / scale, ratios.max_ratio / scale, (1 - eps, 1 + eps), X, k)
    if (proven := proven_eps(pairs, k - 1)) < 1:
        measures["proven_deviation"] = (1 + proven) * bracket[1] - 1
    return measures | {
        "bound": bounds.failure_bound(pairs, k - 1, left_over),
        "proven_k": k >= proven_k,
        "reach": abs(k * Z - 1).max() / projection.eta_,
        **_placement(k * Z - 1, eta, divergence),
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
    return {
        "placed_min": ratios.min_ratio / unit,
        "placed_max": ratios.max_ratio / unit,
        "placed_floor": 1 / (1 + eta),
        "placed_ceiling": 1 / (1 - eta),
    }


def descent(
    *,
    rng: np.random.Generator,
    n: TwoOrMore = 80,
    d: TwoOrMore = 64,
    k: TwoOrMore = 3,
    space: Literal["euclidean", "sphere"] = "euclidean",
    loss: Literal["squared", "absolute"] = "squared",
    data: str = "dirichlet",
    sweeps: PositiveInt = 60,
) -> dict[str, Any]:
    """Scale the chords or the angles between square roots, starting from a random projection."""
    roots = np.sqrt(distributions(data, n, d, rng))
    assume(k < roots.shape[1], "k ≥ d")
    sphere, power = space == "sphere", 2 if loss == "squared" else 1

    def distances(rows: np.ndarray) -> np.ndarray:
        chords = ib.pdist(rows, "euclidean")
        return 2 * np.arcsin(chords.clip(max=2) / 2) if sphere else chords

    def cost(rows: np.ndarray) -> float:
        return (abs(distances(rows) - wanted) ** power).sum() / unit

    wanted = distances(roots)
    unit = (wanted**power).sum()
    projection = (ib.SphereProjection if sphere else ib.RandomProjection)(k, random_state=rng)
    start = projection.fit_transform(roots)
    mds = ib.MDS(k, space=space, loss=loss, init=start, max_iter=sweeps).fit(squareform(wanted))
    history = mds.stress_history_ / unit
    return {
        "largest_rise": max(np.diff(history), default=0.0),
        "reported_cost": history[-1],
        "cost": cost(mds.embedding_),
        "projection_cost": cost(start),
        "sweeps_run": mds.n_iter_,
    }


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
            # The integrand, as written, loses eight digits on the closest pairs.
            AtMost("integral_error", 1e-7, label="the integral equals D"),
        ],
        plots=[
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
                xlabel="d",
                ylabel="worst error on the data / bracket",
                logx=True,
            ),
        ],
    ),
    Claim(
        id="jl-simplex",
        statement=(
            "The lecture's open question, answered as by Abdullah et al.: embed, project to k−1 "
            "dimensions, place isometrically in {Σz = 0}, and output 1/k + t·z with every "
            "coordinate in (1 ± η)/k. Then D/(C·k·t²‖z−z′‖²) lies in [1/(1+η), 1/(1−η)], with C = "
            "¼ for H², ⅛ for JS and ½ for Δ, so divergences survive within 1 ± ε up to one scale."
        ),
        measure=simplex,
        rules=[
            FailureRate(label="P(some scaled ratio leaves 1 ± ε) ≤ the projection's bound"),
            AtMost("reach", 1, label="every coordinate is in (1 ± η)/k"),
            AtMost("placed_max", "placed_ceiling", label="D/(C·k·t²‖z−z′‖²) ≤ 1/(1−η)"),
            AtLeast("placed_min", "placed_floor", label="D/(C·k·t²‖z−z′‖²) ≥ 1/(1+η)"),
        ],
        plots=[
            deviation_against_k("scaled ratio", by="divergence"),
            Curve(
                "data",
                "deviation",
                by="divergence",
                where={"proven_k": True},
                bounds={"eps": "ε"},
                ylabel="worst |scaled ratio − 1| at a proven k",
            ),
            Scatter(
                "eta",
                "placed_max",
                by="divergence",
                bounds={"placed_ceiling": "1/(1−η)"},
                xlabel="η",
                ylabel="largest D/(C·k·t²‖z−z′‖²)",
            ),
        ],
    ),
    Claim(
        id="mds-descent",
        statement=(
            "PlaceCenter: for each point i, put zⱼ at the wanted distance from xⱼ towards xᵢ, and "
            "move xᵢ to the centre of the zⱼ (their mean or median, in the space's own geometry). "
            "The cost never rises. MDS moves by 1.9 times one step towards that centre, which "
            "keeps the guarantee. It starts here from a random projection of equal k."
        ),
        measure=descent,
        rules=[
            AtMost("largest_rise", 0, atol=1e-12, label="no sweep raises the cost"),
            AtMost("cost", "projection_cost", atol=1e-12, label="it ends below the projection"),
            Equal(
                "reported_cost", "cost", rtol=1e-6, atol=1e-9, label="the cost is the points' own"
            ),
        ],
        plots=[
            Curve(
                "k",
                "cost",
                by=("data", "space"),
                where={"loss": loss},
                bounds={"projection_cost": "random projection"},
                ylabel=f"relative {loss} error",
                logx=True,
                logy=True,
            )
            for loss in ("squared", "absolute")
        ],
    ),
]
