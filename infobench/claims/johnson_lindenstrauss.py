"""Random projections of Euclidean space and of the sphere."""

import math
from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt
lazy import pandas as pd
lazy from scipy.sparse import eye_array
lazy from scipy.special import chdtr

import infobench as ib
from infobench.claims.reduction_trials import (
    BelowHalf,
    Fraction,
    Kind,
    TwoOrMore,
    deviation_against_k,
    dimension,
    distributions,
    outcome,
    points,
    proven_eps,
    sphere_outcome,
)
from infobench.harness import AtLeast, AtMost, Claim, Curve, Exceeds, FailureRate, Scatter, assume
from infobench.projections import bounds


def euclidean(
    *,
    rng: np.random.Generator,
    n: TwoOrMore = 100,
    d: PositiveInt = 2000,
    k: PositiveInt | None = None,
    eps: Fraction = 0.3,
    kind: Kind = "gaussian",
    data: str = "dirichlet",
) -> dict[str, Any]:
    X, pairs = points(data, n, d, rng), bounds.pair_count(n)
    k = dimension(k, X, pairs, eps)
    projection = ib.RandomProjection(k, kind=kind, random_state=rng)
    ratios = ib.distortion(X, projection.fit_transform(X), "sqeuclidean")
    measures = outcome(ratios.min_ratio, ratios.max_ratio, (1 - eps, 1 + eps), X, k)
    if kind != "hadamard":
        measures["bound"] = bounds.failure_bound(pairs, k, eps)
    if n > 2 and (proven := proven_eps(pairs, k)) < 1:
        measures |= {"proven_deviation": proven, "share": measures["deviation"] / proven}
    if kind == "gaussian":
        measures |= _against_chi_square(projection)
    return measures


def _against_chi_square(projection: Any) -> dict[str, float]:
    """Orthogonal unit vectors have independent images. Compare the law of their squared norms
    with χ²ₖ/k, allowing what the Dvoretzky–Kiefer–Wolfowitz inequality allows once in 10⁹."""
    d, k = projection.n_features_in_, projection.n_components_
    count = min(d, 500)
    images = projection.transform(eye_array(count, d, format="csr"))
    quantiles = np.sort(chdtr(k, k * np.einsum("ij,ij->i", images, images)))
    return {
        "chi_square_gap": abs(quantiles - (np.arange(count) + 0.5) / count).max() + 0.5 / count,
        "chi_square_allowance": math.sqrt(math.log(2e9) / (2 * count)),
    }


def sphere(
    *,
    rng: np.random.Generator,
    n: TwoOrMore = 100,
    d: PositiveInt = 2000,
    k: PositiveInt | None = None,
    eps: BelowHalf = 0.3,
    kind: Kind = "gaussian",
    data: str = "close-pairs",
) -> dict[str, Any]:
    roots = np.sqrt(distributions(data, n, d, rng))
    k = dimension(k, roots, bounds.sphere_vector_count(n), eps)
    images = ib.SphereProjection(k, kind=kind, random_state=rng).fit_transform(roots)
    before, after = ib.pdist(roots, "euclidean"), ib.pdist(images, "euclidean")
    shortest = before.min(where=before > 0, initial=2)
    measures = sphere_outcome(*_squared_ratio_range(before, after), roots, k, eps)
    for chords in (before, after):  # into half angles; in place, since n may be large
        np.arcsin(np.divide(chords, 2, out=chords).clip(max=1, out=chords), out=chords)
    low, high = _squared_ratio_range(before, after)
    if kind == "hadamard":
        del measures["bound"]
    return measures | {"geodesic_deviation": max(high - 1, 1 - low), "shortest_chord": shortest}


def _squared_ratio_range(before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    ratios = np.divide(after, before, out=np.full_like(after, np.nan), where=before > 0)
    return np.nanmin(ratios) ** 2, np.nanmax(ratios) ** 2


def scaling(
    *,
    rng: np.random.Generator,
    n: TwoOrMore = 100,
    d: PositiveInt = 2000,
    eps: Fraction = 0.3,
    kind: Literal["gaussian", "sign", "achlioptas"] = "gaussian",
    data: str = "dirichlet",
    projections: PositiveInt = 9,
) -> dict[str, Any]:
    """Bisect for the k at which half of the projections reach eps. Each k uses the first k
    coordinates of the same long projections."""
    X = points(data, n, d, rng)
    before = ib.pdist(X, "sqeuclidean")
    distinct = before > 0
    before = before[distinct]
    unit = math.log(n * (n - 1)) / bounds.rate(eps)
    longest = math.ceil(2.5 * unit)  # past the band, so that the search can end outside it
    projection = ib.RandomProjection(longest, kind=kind, random_state=rng)
    images = [projection.fit_transform(X) for _ in range(projections)]

    def reaches(image: np.ndarray, k: int) -> bool:
        ratios = ib.pdist(image[:, :k], "sqeuclidean")[distinct] / before
        return 1 - eps <= ratios.min() * longest / k and ratios.max() * longest / k <= 1 + eps

    too_few, enough = 0, longest
    while enough - too_few > max(1, enough // 50):
        k = (too_few + enough) // 2
        if 2 * sum(reaches(image, k) for image in images) >= projections:
            enough = k
        else:
            too_few = k
    measures = {"needed": enough, "constant": enough / unit, "columns": X.shape[1]}
    assume(enough < X.shape[1], "k ≥ d", **measures)
    measures["proven"] = ib.min_dim(n, eps)
    # The band is claimed for well-spread points: here, distances within a factor 2 of each other.
    if n >= 30 and before.max() <= 4 * before.min():
        measures |= {"band_low": 0.5, "band_high": 2.0}
    return measures


def fitted_exponents(trials: pd.DataFrame) -> dict[str, float]:
    """Least squares for log k on the logarithms of ln n, ε and d, over well-spread points."""
    if "band_low" not in trials:
        return {}
    trials = trials[trials["band_low"].notna()]
    names = {"n": "exponent of ln n", "eps": "exponent of ε", "columns": "exponent of d"}
    varied = [name for name in names if name in trials and trials[name].nunique() > 1]
    factors = [np.log(trials[name]) if name == "n" else trials[name] for name in varied]
    design = np.column_stack([*map(np.log, factors), np.ones(len(trials))]).astype(float)
    exponents = np.linalg.lstsq(design, np.log(trials["needed"].to_numpy(float)))[0]
    return {names[name]: float(value) for name, value in zip(varied, exponents, strict=False)}


def leaves_orthant(
    *,
    rng: np.random.Generator,
    n: TwoOrMore = 50,
    d: PositiveInt = 2000,
    k: TwoOrMore = 200,
    kind: Kind = "gaussian",
    data: str = "dirichlet",
) -> dict[str, Any]:
    X = distributions(data, n, d, rng)
    assume(k < X.shape[1], "k ≥ d")
    assume(min(len(X), k) >= 10, "with n or k below 10, all signs may agree by chance")
    roots = np.sqrt(X)
    images = ib.SphereProjection(k, kind=kind, random_state=rng).fit_transform(roots)
    squaring = ib.distortion(images, images**2, "sqeuclidean", target="sqhellinger")
    return {
        "negative_share": (images < 0).mean(),
        "lost_by_squaring": 1 - squaring.min_ratio,
        "chord_min_ratio": ib.distortion(roots, images, "sqeuclidean").min_ratio,
        "hellinger_min_ratio": ib.distortion(X, images**2, "sqhellinger").min_ratio,
    }


CLAIMS = [
    Claim(
        id="jl-euclidean",
        statement=(
            "Johnson–Lindenstrauss, Achlioptas. With Gaussian, ±1 or √3·{+1, 0, −1} entries and "
            "g(ε) = ε²/2 − ε³/3, some squared distance among n points leaves 1 ± ε with "
            "probability at most n(n−1)·exp(−k·g(ε)/2). For n = 2 that is the tail of one vector, "
            "whose Gaussian image has squared norm χ²ₖ/k. The Hadamard kind is measured beside "
            "them, with no bound claimed."
        ),
        measure=euclidean,
        rules=[
            FailureRate(label="P(some ratio leaves 1 ± ε) ≤ n(n−1)·exp(−k·g(ε)/2)"),
            AtMost("chi_square_gap", "chi_square_allowance", label="Gaussian norms follow χ²ₖ/k"),
        ],
        plots=[
            deviation_against_k("squared distance ratio"),
            Curve(
                "dimension",
                "failed",
                by="kind",
                where={"n": 2},
                spread="rate",
                bounds={"bound": "2·exp(−k·g(ε)/2)"},
                xlabel="k",
                ylabel="P(one vector leaves 1 ± ε)",
            ),
            Curve(
                "data",
                "share",
                by="kind",
                bounds={1: "proven for 90% of draws"},
                ylabel="worst deviation / proven ε",
            ),
        ],
    ),
    Claim(
        id="jl-sphere",
        statement=(
            "Agarwal–Phillips–Venkatasubramanian. Project unit vectors, then normalise. For ε < "
            "½, all squared chord ratios lie in [(1−2ε)/(1−ε²), (1+ε)/(1−ε)], very close pairs "
            "included, except with probability 2N·exp(−k·g(ε)/2), where N = n + 3·n(n−1)/2."
        ),
        measure=sphere,
        rules=[FailureRate(label="P(some ratio leaves the band) ≤ 2N·exp(−k·g(ε)/2)")],
        plots=[
            deviation_against_k("squared chord ratio"),
            Scatter(
                "deviation",
                "geodesic_deviation",
                by="data",
                diagonal="equal",
                xlabel="worst |squared chord ratio − 1|",
                ylabel="worst |squared angle ratio − 1|",
            ),
        ],
    ),
    Claim(
        id="jl-scaling",
        statement=(
            "The smallest k that reaches ε in half of the draws grows like log n/ε², and not with "
            "d: for n ≥ 30 well-spread points, k·g(ε)/ln(n(n−1)) stays between 0.5 and 2. Points "
            "count as well spread if their distances are within a factor 2 of each other; others "
            "are measured but not judged. At these sizes the exponents are not yet 1 and −2."
        ),
        measure=scaling,
        rules=[
            AtMost("constant", "band_high", label="k·g(ε)/ln(n(n−1)) ≤ 2"),
            AtLeast("constant", "band_low", label="k·g(ε)/ln(n(n−1)) ≥ 0.5"),
        ],
        plots=[
            Curve(
                "n",
                "needed",
                by="eps",
                where={"band_low": 0.5},
                bounds={"proven": "min_dim"},
                ylabel="smallest k that reaches ε",
                logx=True,
                logy=True,
            ),
            Curve(
                "columns",
                "constant",
                by="data",
                bounds={2: "2", 0.5: "0.5"},
                xlabel="d",
                ylabel="k·g(ε)/ln(n(n−1))",
                logx=True,
            ),
        ],
        figures=fitted_exponents,
    ),
    Claim(
        id="jl-leaves-orthant",
        statement=(
            "The plain sphere projection of √p has negative coordinates. Squaring it gives a "
            "distribution, but folds the signs away and so shrinks Hellinger distances, however "
            "large k is."
        ),
        measure=leaves_orthant,
        rules=[
            Exceeds("lost_by_squaring", 0, atol=1e-6, label="squaring shrinks some distance"),
            Exceeds("negative_share", 0, label="some coordinate is negative"),
        ],
        plots=[
            Curve(
                "k",
                "hellinger_min_ratio",
                by="data",
                bounds={"chord_min_ratio": "before squaring", 1: "no distortion"},
                ylabel="smallest ratio of H², after squaring",
                logx=True,
            ),
            Curve(
                "k", "negative_share", by="data", ylabel="share of negative coordinates", logx=True
            ),
        ],
    ),
]
