"""The trials of searches: their answers against a plain scan, and the work that they did."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt
lazy from scipy.sparse import issparse

import infobench as ib
from infobench.claims.common.separable_forms import ROUNDING, formula_error
from infobench.claims.common.worst_case import Measures
from infobench.claims.reduction.trials import points
from infobench.harness import assume, describe

Algorithm = Literal["balltree", "kdtree", "vafile", "brute", "auto"]
Eps = Annotated[float, Field(ge=0, allow_inf_nan=False)]

# The methods that prune, and the most that each may examine of topic-like rows.
_SMALL_SHARES = {"balltree": 0.4, "kdtree": 0.3, "vafile": 0.03}
_PROMISE = 1e-10


@contextmanager
def _allowing_infinities() -> Iterator[None]:
    with warnings.catch_warnings(action="ignore", category=ib.InfiniteNeighborsWarning):
        yield


@_allowing_infinities()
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
    D, rows, asked = _problem(rng, divergence, data, n, d, k, queries)
    search = _fitted(rows, k, D, algorithm=algorithm, eps=eps)
    values, ids = search.kneighbors(asked)
    radius = _typical(values[:, -1])
    within = zip(*search.radius_neighbors(asked, radius), strict=True)
    wrong, example = 0, ""
    for query, (point, inside) in enumerate(zip(asked, within, strict=True)):
        scan = D(point, rows)
        if not (_are_nearest(scan, values[query], ids[query], k) and _fill(scan, inside, radius)):
            wrong, nearest = wrong + 1, np.argsort(scan, kind="stable")[:k]
            example = example or describe(query=query, found=ids[query], nearest=nearest)
    errors = formula_error(D, asked[:, None], rows[ids], values).values()
    work = search.search_work(asked)
    examined = work.examined.mean() / _distinct(rows)
    has_ceiling = algorithm in _SMALL_SHARES and _is_topic_like(D, data, n, d, k, queries)
    return {
        "wrong": wrong + any(error > ROUNDING for error in errors),
        "examined": examined,
        "of_ceiling": examined / _SMALL_SHARES[algorithm] if has_ceiling else 0.0,
        "other_calls": _wrong_calls(rows[:200], D, algorithm),
        "miscounted": _miscounted(work, rows, asked, D, algorithm),
        "example": example,
    }


@_allowing_infinities()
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
    D, rows, asked = _problem(rng, divergence, data, n, d, k, queries)
    options = {"algorithm": algorithm, "eps": eps * overreach}
    search = _fitted(rows, k, D, **options)
    values, ids = search.kneighbors(asked)
    radius = _typical(values[:, -1])
    within = zip(*search.radius_neighbors(asked, radius), strict=True)
    best, wrong = np.empty_like(values), 0
    for query, (point, inside) in enumerate(zip(asked, within, strict=True)):
        scan = D(point, rows)
        best[query] = _smallest(scan, k)
        wrong += not (_are_own(scan, values[query], ids[query]) and _fill(scan, inside, radius))
    with np.errstate(all="ignore"):
        ratios = np.where(values == best, 1.0, values / best)
    query, rank = map(int, np.unravel_index(ratios.argmax(), ratios.shape))
    worst = {"found": values[query, rank], "best": best[query, rank]}
    examined = search.search_work(asked).examined.mean()
    measures: Measures = {
        "ratio": ratios.max(),
        "bound": 1 + eps,
        "wrong": wrong,
        "no_saving": 0,
        "recall": (values <= best[:, -1:] * (1 + _PROMISE)).mean(),
        "examined": examined / _distinct(rows),
        "example": describe({"query": query, "rank": rank + 1, **worst}),
    }
    if algorithm in _SMALL_SHARES and 1e-3 <= eps <= 100:  # the range that the decoys are built for
        measures["just_inside"] = _against_decoys(rng, 1 + 0.99 * eps, options)
        measures["just_outside"] = _against_decoys(rng, 1 + 1.01 * eps, options)
        measures["nearly_bound"] = 1 + 0.98 * eps
    # A smaller ε saves too little to be sure of. Past 1, the VA-file examines hardly more than k.
    if algorithm in _SMALL_SHARES and 0.3 <= eps <= 1 and _is_topic_like(D, data, n, d, k, queries):
        stricter = search.set_params(eps=eps * overreach / 3).search_work(asked).examined.mean()
        measures["no_saving"] = int(examined >= stricter)
    return measures


def _against_decoys(rng: np.random.Generator, factor: float, options: dict[str, Any]) -> float:
    """found/best for a query at 0, among decoys that are `factor` times as far as the best row.

    The decoys' bounds are loose, so they are met first. The best row's is tight, so it is skipped
    exactly when `factor` is below 1 + ε. The groups are equal in size, so that none is split up.
    """
    size, best = 256, factor**-0.5
    if options["algorithm"] == "vafile":
        # On a line. Rows far away move the mean, which makes a wide cell's bound loose.
        groups = best + 1e-12 * np.arange(size), -np.linspace(1, 50, size)
        rows = np.concatenate([*groups, -1000 - 1e-3 * np.arange(2 * size)])[:, None]
    else:
        # A segment that points away from the query, and a sphere around the query.
        rows = np.zeros((2 * size, 32))
        rows[:size, 0] = np.linspace(best, best + 3 / best, size)
        rows[size:, 1:] = rng.normal(size=(size, 31))
        rows[size:] /= np.linalg.norm(rows[size:], axis=1, keepdims=True)
    search = ib.NearestNeighbors(1, "sqeuclidean", **options).fit(rows)
    found = search.kneighbors(np.zeros_like(rows[:1]), return_distance=False)[0, 0]
    return (rows[found] ** 2).sum() / best**2


def _problem(
    rng: np.random.Generator, divergence: str, data: str, n: int, d: int, k: int, queries: int
) -> tuple[ib.Divergence, np.ndarray, np.ndarray]:
    D = ib.divergence(divergence)
    assume(k <= n, "k > n")
    drawn = points(data, n + queries, d, rng, D.name)
    drawn = rng.permutation(drawn.toarray() if issparse(drawn) else drawn)
    return D, drawn[:n], drawn[n:]


def _fitted(rows: np.ndarray, k: int, D: ib.Divergence, **options: Any) -> Any:
    try:
        return ib.NearestNeighbors(k, D, **options).fit(rows)
    except ValueError as error:
        assume(not str(error).startswith("algorithm="), str(error).partition(";")[0])
        raise


def _is_topic_like(D: ib.Divergence, data: str, n: int, d: int, k: int, queries: int) -> bool:
    """Cayton's setting: many spiky or clustered distributions of few bins, under his KL."""
    is_large = n >= 10_000 and queries >= 100
    return (
        D.name == "reverse:kl"
        and data in ("spiky", "mixture")
        and is_large
        and 4 <= d <= 8
        and k <= 10
    )


def _distinct(rows: np.ndarray) -> int:
    return len({row.tobytes() for row in rows + 0.0})  # −0 is 0


def _typical(values: np.ndarray) -> float:
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if len(finite) else 1.0


def _smallest(scan: np.ndarray, k: int) -> np.ndarray:
    return np.sort(np.partition(scan, k - 1)[:k]) if k else scan[:0]


def _agree(values: np.ndarray, expected: np.ndarray) -> bool:
    """Rows whose values are within the accuracy promise may swap."""
    return bool(
        ((values >= expected * (1 - _PROMISE)) & (values <= expected * (1 + _PROMISE))).all()
    )


def _are_own(scan: np.ndarray, values: np.ndarray, ids: np.ndarray) -> bool:
    """Whether different rows come with their true values, in order, and ties by index."""
    ascends = (values[1:] > values[:-1]) | ((values[1:] == values[:-1]) & (ids[1:] > ids[:-1]))
    return ascends.all() and len(set(ids.tolist())) == len(ids) and _agree(values, scan[ids])


def _are_nearest(scan: np.ndarray, values: np.ndarray, ids: np.ndarray, k: int) -> bool:
    return len(ids) == k and _are_own(scan, values, ids) and _agree(values, _smallest(scan, k))


def _fill(scan: np.ndarray, found: Any, radius: float) -> bool:
    """Whether these values and indices are those of the rows within the radius."""
    values, ids = found
    surely = np.count_nonzero(scan[ids] <= radius * (1 - _PROMISE))
    is_whole = surely == np.count_nonzero(scan <= radius * (1 - _PROMISE))
    is_inside = (values <= radius * (1 + _PROMISE)).all()
    return bool(is_whole and is_inside and _are_own(scan, values, ids))


def _wrong_calls(rows: np.ndarray, D: ib.Divergence, algorithm: str) -> int:
    """How many of the other ways to ask go wrong: the rows as queries, options and graphs."""
    if len(rows) < 2:
        return 0
    k, radius = min(3, len(rows) - 1), _typical(D(rows[0], rows))
    search = _fitted(rows, 1, D, algorithm=algorithm, radius=radius)
    nearest, within = search.kneighbors(n_neighbors=k), search.radius_neighbors()
    right = [np.array_equal(search.kneighbors(None, k, return_distance=False), nearest[1])]
    for own in range(0, len(rows), 40):
        scan = D(rows[own], rows)
        scan[own] = np.nan  # a row is not its own neighbour
        right.append(_are_nearest(scan, nearest[0][own], nearest[1][own], k))
        right.append(_fill(scan, (within[0][own], within[1][own]), radius))
    for mode in ("distance", "connectivity"):
        graphs = search.kneighbors_graph(None, k, mode), search.radius_neighbors_graph(mode=mode)
        for graph, (values, ids) in zip(graphs, (nearest, within), strict=True):
            entries = np.concatenate(values) if mode == "distance" else np.ones(graph.nnz)
            right.append(np.array_equal(graph.data, entries))
            right.append(np.array_equal(graph.indices, np.concatenate(ids)))
            right.append(np.array_equal(np.diff(graph.indptr), list(map(len, ids))))
    return len(right) - sum(map(bool, right))


def _miscounted(
    work: Any, rows: np.ndarray, asked: np.ndarray, D: ib.Divergence, algorithm: str
) -> int:
    """How many counts are impossible. Asked for all of its rows, a search must examine them all."""
    few = rows[:500]
    search = _fitted(few, len(few), D, algorithm=algorithm)
    whole = search.search_work(asked[:5])
    # Rows at infinity need not be looked at.
    finite = np.isfinite(search.kneighbors(asked[:5])[0]).all(axis=1)
    wrong = (whole.examined[finite] != _distinct(few)).sum() + (
        work.evaluated > work.examined
    ).sum()
    if algorithm != "auto" and _distinct(few) > 400:  # and so more than one leaf
        wrong += work.nodes.any() != algorithm.endswith("tree")
    return int(wrong)
