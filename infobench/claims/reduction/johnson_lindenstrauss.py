"""Random projections of Euclidean space."""

import math
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveInt
lazy import pandas as pd
lazy from scipy.optimize import brentq
lazy from scipy.special import chdtr, chdtrc

import infobench as ib
from infobench.claims import papers
from infobench.claims.parameters import Kind
from infobench.claims.reduction.checks import (
    BOUND_RULE,
    DIMENSION_RULE,
    bound_error,
    changed_images,
    dimension_error,
    ignored_option,
    map_errors,
    map_rules,
    ratio_error,
    scaled_kinds,
    without_last,
)
from infobench.claims.reduction.laws import norm_law
from infobench.claims.reduction.trials import (
    DELTA,
    DRAWS,
    Fraction,
    TwoOrMore,
    deviation_against_k,
    dimension,
    outcome,
    points,
    proven_eps,
)
from infobench.harness import (
    AtLeast,
    AtMost,
    Claim,
    Control,
    Curve,
    FailureRate,
    Follows,
    WithinRounding,
    assume,
    returning,
)


def euclidean(
    *,
    rng: np.random.Generator,
    n: TwoOrMore = 100,
    d: PositiveInt = 2000,
    k: PositiveInt | None = None,
    eps: Fraction = 0.3,
    kind: Kind = "gaussian",
    data: str = "dirichlet",
    draws: NonNegativeInt = DRAWS,
) -> dict[str, Any]:
    X, pairs, proven_k = points(data, n, d, rng), ib.bounds.pair_count(n), ib.min_dim(n, eps, DELTA)
    k = dimension(k or proven_k, X, pairs, eps)
    Z = ib.RandomProjection(k, kind=kind, random_state=rng).fit_transform(X)
    ratios, bound = ib.distortion(X, Z, "sqeuclidean"), ib.bounds.failure_bound(pairs, k, eps)
    measures = outcome(ratios.min_ratio, ratios.max_ratio, (1 - eps, 1 + eps), X, k) | {
        "bound_error": bound_error(bound, n, k, eps),
        "gaussian_tail": _gaussian_tail(k, eps),
        "union_at_min_dim": pairs * _gaussian_tail(proven_k, eps),
    }
    if kind != "hadamard":
        measures["bound"] = bound
    if n > 2 and (proven := proven_eps(pairs, k)) < 1:
        measures |= {"proven_deviation": proven, "share": measures["deviation"] / proven}
    if draws:
        measures |= _sharp_checks(X, k, kind, draws, rng) | {"ratio_error": ratio_error(X, Z)}
    return measures


def _gaussian_tail(k: float, eps: float) -> float:
    return chdtr(k, k * (1 - eps)) + chdtrc(k, k * (1 + eps))


def _sharp_checks(
    X: Any, k: int, kind: str, draws: int, rng: np.random.Generator
) -> dict[str, Any]:
    projection = ib.RandomProjection(k, kind=kind)
    measures = map_errors(projection, X, lambda rows, matrix: rows @ matrix.T, rng)
    measures["dimension_error"] = dimension_error(ib.RandomProjection, rng, kind=kind)
    return measures | norm_law(projection, kind, draws, rng)


def scaling(
    *,
    rng: np.random.Generator,
    n: TwoOrMore = 100,
    d: PositiveInt = 2000,
    eps: Fraction = 0.3,
    kind: Literal["gaussian", "sign", "achlioptas"] = "gaussian",
    data: str = "dirichlet",
    projections: PositiveInt = 9,
    draws: NonNegativeInt = DRAWS,
) -> dict[str, Any]:
    """Bisect for the k at which half of the projections reach eps. Each k uses the first k
    coordinates of the same long projections."""
    X = points(data, n, d, rng)
    before = ib.pdist(X, "sqeuclidean")
    distinct = before > 0
    before = before[distinct]
    unit = math.log(n * (n - 1)) / ib.bounds.rate(eps)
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
    measures |= {"proven": ib.min_dim(n, eps), "predicted": _needed_by_independent_pairs(n, eps)}
    measures["accuracy"] = f"ε = {eps:g}"
    measures["rate_error"] = abs(ib.bounds.rate(eps) / (eps**2 / 2 - eps**3 / 3) - 1)
    if draws:
        measures |= _sharp_checks(X, enough, kind, draws, rng)
    # The band is claimed for well-spread points: here, distances within a factor 2 of each other.
    if n >= 30 and before.max() <= 4 * before.min():
        measures |= {"band_low": 0.5, "band_high": 2.0}
    return measures


def _needed_by_independent_pairs(n: int, eps: float) -> float:
    """The k at which n(n−1)/2 independent Gaussian ratios all reach eps half of the time."""
    allowed = -math.expm1(-math.log(2) / math.comb(n, 2))
    return brentq(lambda k: _gaussian_tail(k, eps) - allowed, 1e-3, 1e12)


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


def _one_vector_tail(axes: Any, trials: pd.DataFrame) -> None:
    if "bound" in trials:  # one line for all kinds, though none is claimed for Hadamard's
        trials = trials.assign(bound=trials.groupby("dimension")["bound"].transform("mean"))
    Curve(
        "dimension",
        "failed",
        by="kind",
        where={"n": 2},
        spread="rate",
        bounds={"bound": "2·exp(−k·g(ε)/2)", "gaussian_tail": "exact, for χ²ₖ/k"},
        xlabel="k",
        ylabel="P(one vector leaves 1 ± ε)",
    )(axes, trials)


_BAND: dict[str, Any] = {
    "bounds": {2: "top of the band", 0.5: "bottom"},
    "ylabel": "k·g(ε)/ln(n(n−1))",
    "logx": True,
}


def _constant_against_d(axes: Any, trials: pd.DataFrame) -> None:
    """At the n and ε for which most values of d were tried."""
    if "columns" in trials and (fixed := [name for name in ("n", "eps") if name in trials]):
        tried = trials.groupby(fixed, dropna=False)["columns"].transform("nunique")
        trials = trials[tried == tried.max()]
    Curve("columns", "constant", by="data", xlabel="d", **_BAND)(axes, trials)


_SHARP_RULES = [
    Follows("law_p", label="entries and squared norms follow their kind's exact law"),
    DIMENSION_RULE,
    *map_rules("Ax"),
]
_CONTROLS = [
    Control("min_dim returns 1", {"infobench.min_dim": returning(lambda k: 1)}),
    scaled_kinds("±1 and Achlioptas images 5% too long", 1.05, "sign", "achlioptas"),
    scaled_kinds("Gaussian images 5% too short", 0.95, "gaussian"),
    changed_images(
        "a third of the coordinates lost, and the rest rescaled",
        "RandomProjection",
        lambda Z: without_last(1 / 3, Z) * math.sqrt(1.5),
    ),
]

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
            AtMost("union_at_min_dim", DELTA, label="at min_dim, the union of χ² tails is ≤ δ"),
            *_SHARP_RULES,
            BOUND_RULE,
            WithinRounding("ratio_error", 1e-8, label="the extreme ratios are a plain scan's"),
        ],
        plots=[
            deviation_against_k("squared distance ratio"),
            _one_vector_tail,
            Curve(
                "data",
                "share",
                by="kind",
                where={"k": np.nan},
                bounds={1: "proven for 90% of draws"},
                xlabel="data, at k = min_dim",
                ylabel="worst deviation / proven ε",
            ),
            Curve(
                "kind",
                "concentrated_variance",
                bounds={"exact_variance": "exact: fourth moment − 1"},
                xlabel="entries",
                ylabel="k · variance of ‖Ae‖², for an axis e",
            ),
        ],
        controls=[*_CONTROLS, ignored_option("RandomProjection", "kind")],
        caption=(
            "The worst distortion falls like 1/√k and stays under the proven ε, for every kind "
            "and data set. One vector's tail follows the χ² law, well below its bound. The last "
            "panel tells the kinds apart: ±1 entries keep the length of an axis exactly."
        ),
        slide="Projections on the sphere",
        papers=[papers.JOHNSON, papers.ACHLIOPTAS],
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
            AtMost("needed", "proven", label="min_dim is enough"),
            *_SHARP_RULES,
            WithinRounding("rate_error", 1e-12, label="g(ε) = ε²/2 − ε³/3"),
        ],
        plots=[
            Curve(
                "n",
                "needed",
                by="accuracy",
                where={"band_low": 0.5},
                bounds={"predicted": "independent χ² ratios"},
                ylabel="smallest k that reaches ε",
                logx=True,
                logy=True,
            ),
            Curve("n", "constant", by="accuracy", where={"band_low": 0.5}, **_BAND),
            _constant_against_d,
        ],
        figures=fitted_exponents,
        controls=_CONTROLS,
        caption=(
            "The k that is needed grows slowly with n and quickly as ε falls. It is close to what "
            "independent χ² ratios would need, which is about half of min_dim. Divided by "
            "ln(n(n−1))/g(ε), it stays within the band at every n, ε and d."
        ),
        slide="Projections on the sphere",
        papers=[papers.JOHNSON, papers.ACHLIOPTAS],
    ),
]
