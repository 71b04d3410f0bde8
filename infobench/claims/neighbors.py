"""Near neighbours: the bounds that prune a search, and what pruning gains."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt
lazy from scipy.optimize import brentq

import infobench as ib
from infobench.claims.reduction_trials import points
from infobench.divergences.generators import SeparableGenerator
from infobench.divergences.inputs import as_dense, as_rows
from infobench.harness import AtLeast, AtMost, Claim, Curve, Scatter, assume, describe
from infobench.neighbors.choice import obstacle
from infobench.neighbors.index import Index

Measures = dict[str, float | str]
Algorithm = Literal["balltree", "kdtree", "vafile"]
Eps = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Pieces = Annotated[float, Field(ge=1, le=1e6)]

_PROMISE = 1e-10
# The plain loop is slow, so it answers only the first queries.
_PLAIN_QUERIES = 8


def ball_bound(
    *, rng: np.random.Generator, divergence: str, d: int, steps: PositiveInt = 8, shrink: float = 1
) -> Measures:
    """`shrink` multiplies the radius in the bound, which is wrong unless it is 1."""
    D = ib.divergence(divergence)
    phi: Any = D.generator
    assume(isinstance(phi, SeparableGenerator), "not a Bregman divergence that sums coordinates")
    term: Any = (D.reversed if D.swapped else D).term

    def to(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return term(x, y).sum(axis=-1)

    q, m = _entries(rng, (2, d))
    # From a tiny ball to one that nearly reaches the query.
    radius = to(q, m) / (1 + math.exp(rng.uniform(-5, 7)))

    def along(theta: Any) -> tuple[np.ndarray, np.ndarray]:
        share = np.asarray(theta)[..., None]
        x = phi.grad_inverse(share * phi.grad(m) + (1 - share) * phi.grad(q))
        return x, to(x, q) + theta / (1 - theta) * (to(x, m) - shrink * radius)

    low, high, tried = 0.0, 1.0, []
    for _ in range(max(steps, 40)):
        tried.append((low + high) / 2)
        x = along(tried[-1])[0]
        low, high = (tried[-1], high) if to(x, m) > radius else (low, tried[-1])
    # The ball's nearest point is sought at every scale around the best guess, and at random.
    guess = along(min(high, 1 - 1e-12))[0]
    nearby = guess * np.exp(rng.normal(size=(400, d)) * np.geomspace(1e-6, 1, 400)[:, None])
    rivals = np.vstack([m, guess, nearby, _entries(rng, (100, d))])
    rivals = rivals[D.domain.contains(rivals).all(axis=1)]
    rivals = rivals[to(rivals, m) <= radius]
    nearest = rivals[to(rivals, q).argmin()]
    least = float(to(nearest, q))
    thetas = np.concatenate([tried, np.linspace(0, 1, 200, endpoint=False), [rng.random()]])
    shares = along(thetas)[1] / least
    worst = {"q": q, "m": m, "R": radius, "θ": thetas[shares.argmax()], "x": nearest}
    return {
        "largest_share": shares.max(),
        "after_bisection": shares[: len(tried)].max(),
        "gap": np.clip(1 - shares[:steps].max(), 2.0**-52, 1),
        "theta_offset": thetas[-1] - high,
        "share": max(shares[-1], 0.0),
        "example": describe({**worst, "D(x,q)": least}) if d <= 3 else "",
    }


def pruning(
    *,
    rng: np.random.Generator,
    algorithm: Algorithm,
    n: int,
    d: int = 8,
    k: int = 10,
    divergence: str = "reverse:kl",
    data: str = "dirichlet",
    queries: PositiveInt = 100,
    eps: Eps = 0.0,
) -> Measures:
    """A positive `eps` prunes too much, for a search that is meant to be exact."""
    D, rows, asked = _problem(rng, algorithm, divergence, data, n, d, k, queries)
    index, brute, few = Index(D, rows, algorithm), Index(D, rows, "brute"), asked[:_PLAIN_QUERIES]
    found, own_time = _timed(lambda Q: index.search(Q, k, eps=eps), asked)
    expected, brute_time = _timed(lambda Q: brute.search(Q, k), asked)
    plain, plain_time = _timed(lambda Q: _plain_loop(D, Q, rows, k), few)
    # Rows whose values agree within the accuracy promise may swap.
    own = D.of_pairs(asked, rows, np.arange(queries).repeat(k), found.ids.ravel()).reshape(-1, k)
    wrong: Any = ~np.isclose(own, expected.values, rtol=_PROMISE, atol=0).all(axis=1)
    wrong[: len(few)] |= ~np.isclose(own[: len(few)], plain, rtol=_PROMISE, atol=0).all(axis=1)
    wrong |= (np.diff(np.sort(found.ids)) == 0).any(axis=1)
    first = wrong.argmax()
    return {
        "wrong": int(wrong.sum()),
        "examined": found.work[:, 0].mean() / len(index.distinct.rows),
        "over_plain_loop": plain_time / own_time,
        "over_brute": brute_time / own_time,
        "example": describe(query=first, found=found.ids[first], nearest=expected.ids[first]),
    }


def approximate(
    *,
    rng: np.random.Generator,
    algorithm: Algorithm,
    eps: Eps,
    n: int,
    d: int = 8,
    k: int = 10,
    divergence: str = "reverse:kl",
    data: str = "dirichlet",
    queries: PositiveInt = 100,
    overreach: float = 1.0,
) -> Measures:
    """The search prunes with `overreach` times the ε that it is held to."""
    D, rows, asked = _problem(rng, algorithm, divergence, data, n, d, k, queries)
    index = Index(D, rows, algorithm)
    found, best = (
        index.search(asked, k, eps=eps * overreach),
        Index(D, rows, "brute").search(asked, k),
    )
    with np.errstate(all="ignore"):
        ratios = np.where(found.values == best.values, 1.0, found.values / best.values)
    query, rank = np.unravel_index(ratios.argmax(), ratios.shape)
    worst = {"found": found.values[query, rank], "best": best.values[query, rank]}
    return {
        "ratio": ratios.max(),
        "bound": 1 + eps,
        "recall": (found.values <= best.values[:, -1:] * (1 + _PROMISE)).mean(),
        "examined": found.work[:, 0].mean() / len(index.distinct.rows),
        "example": describe({"query": query, "rank": rank + 1, **worst}),
    }


def packing(
    *, rng: np.random.Generator, divergence: str, pieces: Pieces, n: int = 1000, power: float = 1
) -> Measures:
    """`pieces` is s/ℓ. The divergence is raised to `power`, which breaks the claim below ½."""
    D = ib.divergence(divergence)
    assume(isinstance(D.generator, SeparableGenerator), "not a Bregman divergence on a line")
    term: Any = D.term

    def between(a: Any, b: Any) -> Any:
        return term(a, b) ** power

    a, c = np.sort(_entries(rng, (2, n)), axis=0)
    # The ratio nears 1 as b nears an end, so b is placed at every scale from both.
    b = (a + (c - a) / (1 + np.exp(rng.uniform(-25, 25, n)))).clip(a, c)
    b[-1] = rng.uniform(a[-1], c[-1])  # for the plot
    ratios = (between(a, b) + between(b, c)) / between(a, c)
    worst = ratios.argmax()
    # Laying intervals end to end, from the left, fits the most.
    start, end, count = a[0], c[0], 0
    length = between(start, end) / pieces
    while between(start, end) >= length and count <= 2 * pieces:
        start = brentq(lambda x, left=start: between(left, x) - length, start, end, xtol=1e-300)
        count += 1
    return {
        "ratio": ratios[worst],
        "count": count,
        "bound": pieces,
        "if_quadratic": math.sqrt(pieces),
        "middle": (b[-1] - a[-1]) / (c[-1] - a[-1]),
        "ratio_at_middle": ratios[-1],
        "example": describe(a=a[worst], b=b[worst], c=c[worst]),
        "interval": describe({"a": a[0], "c": c[0], "ℓ": length}),
    }


def _entries(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Numbers in (0, 1), which every built-in domain holds; some lie very near its ends."""
    return 1 / (1 + np.exp(3 * rng.normal(size=shape)))


def _problem(
    rng: np.random.Generator,
    algorithm: str,
    divergence: str,
    data: str,
    n: int,
    d: int,
    k: int,
    queries: int,
) -> tuple[ib.Divergence, np.ndarray, np.ndarray]:
    D = ib.divergence(divergence)
    assume(k <= n, "k > n")
    drawn = as_rows(rng.permutation(as_dense(points(data, n + queries, d, rng, D.name))), "data")
    D.check(drawn, "data")
    reason = obstacle(algorithm, D, drawn)
    assume(not reason, f"{algorithm} {reason}")
    return D, drawn[:n], drawn[n:]


def _plain_loop(D: ib.Divergence, queries: np.ndarray, rows: np.ndarray, k: int) -> np.ndarray:
    """The compiled, stable formula on every pair."""
    each = np.arange(len(rows))
    tables = (D.of_pairs(queries, rows, np.full(len(rows), i), each) for i in range(len(queries)))
    return np.array([np.sort(np.partition(values, k - 1)[:k]) for values in tables])


def _timed(search: Callable[[np.ndarray], Any], queries: np.ndarray) -> tuple[Any, float]:
    """The answer, and one thread's processor time for a query, which other jobs barely change."""
    with ib.threads(1):
        search(queries[:3])  # compiles
        start = time.thread_time()
        answer = search(queries)
        return answer, max(time.thread_time() - start, 1e-9) / len(queries)


def _along(curve: Curve) -> Callable[[Any, Any], None]:
    """The curve, at those settings of the other parameters that have the most values of its x."""

    def draw(axes: Any, trials: Any) -> None:
        settings = ("n", "d", "k", "divergence", "data")
        others = [name for name in settings if name != curve.x and name in trials]
        if others and curve.x in trials and len(trials):
            groups = trials.groupby(others, dropna=False, sort=False)
            trials = max((rows for _, rows in groups), key=lambda rows: rows[curve.x].nunique())
        first = trials[others].iloc[0].dropna().to_dict() if len(trials) else {}
        title = ", ".join(v if isinstance(v, str) else f"{x} = {v:,.0f}" for x, v in first.items())
        replace(curve, title=title)(axes, trials)

    return draw


_EXAMINED = "share of the rows examined"
_GAINS: dict[str, tuple[str, dict[Any, str]]] = {
    "examined": (_EXAMINED, {}),
    "over_plain_loop": ("speed-up over a plain loop", {1: "no gain"}),
    "over_brute": ("speed-up over our brute force", {1: "no gain"}),
}

CLAIMS = [
    Claim(
        id="nn-ball-bound",
        statement="Cayton: for the ball {x : D(x,m) ≤ R} and x_θ = ∇φ*(θm* + (1−θ)q*), "
        "D(x_θ,q) + θ/(1−θ)·(D(x_θ,m) − R) is a lower bound on D(x,q) in the ball, for every θ in "
        "[0, 1). Bisection on θ makes it tight.",
        measure=ball_bound,
        rules=[
            AtMost("largest_share", 1, label="bound ≤ D(x,q) in the ball"),
            AtLeast("after_bisection", 1, rtol=1e-6, label="bisection reaches the least D(x,q)"),
        ],
        plots=[
            Scatter(
                "theta_offset",
                "share",
                by="divergence",
                bounds={1: "nearest point found"},
                xlabel="a random θ, less the best θ",
                ylabel="bound/least D(x,q), if positive",
            ),
            Curve(
                "steps",
                "gap",
                by="divergence",
                xlabel="bisection steps",
                ylabel="1 − bound/least D(x,q)",
                logy=True,
            ),
        ],
    ),
    Claim(
        id="nn-pruning",
        statement="The ball tree (Cayton), the kd-tree and the VA-file (Zhang et al.) return "
        "exactly the brute-force answer. A tree examines the rows of the leaves that it visits, "
        "with the same 16-bit filter as our brute force; the VA-file reads every row's cell, and "
        "examines the rows whose exact value it computes. The plain loop has no filter.",
        measure=pruning,
        rules=[AtMost("wrong", 0, label="no query is answered wrongly")],
        plots=[
            _along(Curve(x, y, by="algorithm", ylabel=label, bounds=level, logx=True, logy=True))
            for x in ("d", "n")
            for y, (label, level) in _GAINS.items()
        ],
    ),
    Claim(
        id="nn-approximate",
        statement="Pruning with a factor 1 + ε returns values within 1 + ε of the best.",
        measure=approximate,
        rules=[AtMost("ratio", "bound", label="found/best ≤ 1 + ε")],
        plots=[
            _along(Curve("eps", y, by="algorithm", xlabel="ε", logx=True, **look))
            for y, look in dict[str, dict[str, Any]](
                ratio={"ylabel": "largest found/best", "bounds": {"bound": "1 + ε"}, "logy": True},
                examined={"ylabel": _EXAMINED, "logy": True},
                recall={"ylabel": "recall"},
            ).items()
        ],
    ),
    Claim(
        id="nn-packing",
        statement="In one dimension D(a,b) + D(b,c) ≤ D(a,c) for a ≤ b ≤ c, so an interval of "
        "divergence s holds at most s/ℓ disjoint intervals of divergence ℓ.",
        measure=packing,
        rules=[
            AtMost("ratio", 1, label="D(a,b) + D(b,c) ≤ D(a,c)"),
            AtMost("count", "bound", label="intervals ≤ s/ℓ", example="interval"),
        ],
        plots=[
            Scatter(
                "middle",
                "ratio_at_middle",
                by="divergence",
                bounds={1: "bound"},
                xlabel="(b − a)/(c − a)",
                ylabel="(D(a,b) + D(b,c))/D(a,c)",
            ),
            Curve(
                "pieces",
                "count",
                by="divergence",
                spread="max",
                bounds={"bound": "s/ℓ", "if_quadratic": "√(s/ℓ)"},
                xlabel="s/ℓ",
                ylabel="intervals that fit",
                logx=True,
                logy=True,
            ),
        ],
    ),
]
