"""The orders in which a point sees n sites, as the cells of their bisectors' arrangement."""

import math
from functools import partial
from itertools import combinations, permutations
from typing import Any

import numpy as np

import infobench as ib
from infobench.claims import papers
from infobench.claims.bregman import pictures
from infobench.claims.bregman.diagrams import MATRIX, MOVED_BISECTORS, SLIDE, ignoring_reversal
from infobench.claims.common.bregman_formulas import Built, Textbook
from infobench.claims.common.faults import scaled_values
from infobench.claims.common.worst_case import Measures, draw
from infobench.harness import AtMost, Claim, Control, Curve, Equal, Scatter, assume

_MOST_ENTRIES = 15_000_000  # of the table of corners against bisectors
_TIE = 1e-9


def most_orders(n: int, dimension: int) -> int:
    """Σ c(n, n − i) for i up to the dimension: the first coefficients of Π (1 + jt), j < n."""
    coefficients = [1] + [0] * dimension
    for j in range(n):
        for i in range(dimension, 0, -1):
            coefficients[i] += j * coefficients[i - 1]
    return sum(coefficients)


def _corners(n: int, rank: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each way to link sites into chains with `rank` links: their two ends, and each site's chain.

    The sites of a chain tie at a vertex, and one corner at that vertex has them in its order.
    """
    tails, heads = (
        np.array(list(choose(range(n), rank))) for choose in (combinations, permutations)
    )
    tails, heads = np.repeat(tails, len(heads), axis=0), np.tile(heads, (len(tails), 1))
    chains = np.tile(np.arange(n), (len(tails), 1))
    np.put_along_axis(chains, tails, heads, axis=1)
    for _ in range(rank.bit_length()):  # follow the links to the end
        chains = np.take_along_axis(chains, chains, axis=1)
    ends = np.take_along_axis(chains, tails, axis=1)
    has_cycle = (ends[:, :, None] == tails[:, None, :]).any(axis=(1, 2))
    return tails[~has_cycle], heads[~has_cycle], chains[~has_cycle]


def cell_sides(normals: np.ndarray, offsets: np.ndarray, n: int) -> np.ndarray:
    """Rows that say on which side of each bisector a cell lies; a cell has one for each corner.

    The bisectors are those of the pairs i < j. Every cell has a vertex, so a short step from each
    vertex into each of its corners visits them all, however small or remote.
    """
    i, j = np.triu_indices(n, 1)
    number = np.zeros((n, n), np.intp)
    number[i, j] = number[j, i] = np.arange(len(i))
    tails, heads, chains = _corners(n, min(normals.shape[1], n - 1))
    walls = number[tails, heads]
    solve = np.linalg.pinv(normals[walls])
    at_vertex = np.matvec(solve, offsets[walls]) @ normals.T - offsets
    rates = np.matvec(solve, np.sign(tails - heads)) @ normals.T
    with np.errstate(all="ignore"):
        reach = np.where(chains[:, i] == chains[:, j], np.inf, abs(at_vertex / rates))
    return at_vertex + reach.min(axis=1, keepdims=True).clip(max=1) / 2 * rates < 0


def _distinct(sides: np.ndarray) -> set[bytes]:
    return set(map(bytes, np.packbits(sides, axis=1)))


def arrangement(
    *,
    rng: np.random.Generator,
    divergence: str,
    dimension: int,
    n: int,
    probes: int = 2000,
    built: Built = "by name",
) -> Measures:
    assume(n > 1 and dimension > 0, "an order needs two sites and a dimension")
    rank, (i, j) = min(dimension, n - 1), np.triu_indices(n, 1)
    assume(math.comb(n, rank) * math.perm(n, rank) * len(i) <= _MOST_ENTRIES, "too many cells")
    on_simplex = ib.divergence(divergence).domain.is_simplex
    d = dimension + on_simplex
    book = Textbook.of(divergence, built, rng, d, reversible=True)
    sites = draw(rng, book.D.domain, (n, d), "random")
    planes = [ib.geometry.bisector(p, q, book.D) for p, q in combinations(sites, 2)]
    normals = np.array([plane.normal for plane in planes])
    offsets = np.array([plane.offset for plane in planes])
    if on_simplex:  # the last coordinate is 1 less the others in x, and can be made 0 in x*
        last = normals[:, -1] * (not book.swapped)
        normals, offsets = normals[:, :-1] - last[:, None], offsets - last
    cells = _distinct(cell_sides(normals, offsets, n))

    X = draw(rng, book.D.domain, (probes, d), "random")
    X[::2] = draw(rng, book.D.domain, X[::2].shape, "boundary")
    matrix = ib.pairwise(X, sites, book.D)
    gaps = matrix[:, i] - matrix[:, j]
    untied = (abs(gaps) > _TIE * matrix.max(axis=1, keepdims=True)).all(axis=1)
    nearer, sides = gaps[untied] < 0, book.lifted(X[untied])[:, :-1] @ normals.T < offsets
    orders = _distinct(nearer)
    return {
        "cells": len(cells),
        "orders": len(orders),
        "stirling": most_orders(n, dimension),
        "misplaced": int((sides != nearer).any(axis=1).sum()) + len(orders - cells),
        "off_matrix": book.off_matrix(matrix, X, sites),
    }


def _euclidean(bisector: Any) -> Any:
    return lambda p, q, _: bisector(p, q, "sqeuclidean")


def _through_the_midpoint(bisector: Any) -> Any:
    def faulty(p: np.ndarray, q: np.ndarray, D: ib.Divergence) -> Any:
        plane = bisector(p, q, D)
        return ib.geometry.Bisector(plane.normal, plane.offset + plane((p + q) / 2), D)

    return faulty


_STIRLING = "Σ c(n, n − i)"

CLAIMS = [
    Claim(
        id="bregman-arrangement",
        statement=(
            "The orders of n sites by D(x,pᵢ) are the cells of the arrangement of their bisectors. "
            "In general position and on all of ℝᵈ there are Σ c(n, n − i) of them, summed over "
            "i = 0, …, d, as for Euclid; c is the unsigned Stirling number of the first kind. A "
            "smaller domain has at most that many."
        ),
        measure=arrangement,
        rules=[
            Equal("cells", "stirling", label="the bisectors cut ℝᵈ into Σ c(n, n − i) cells"),
            AtMost("orders", "stirling", label="the domain shows no more orders than that"),
            Equal("misplaced", 0, label="each point sees the order of its cell"),
            MATRIX,
        ],
        plots=[
            partial(
                pictures.arrangement,
                "exponential",
                [[-0.9, -0.6], [0.9, -0.5], [0.1, 0.9], [0.15, -0.1]],
            ),
            partial(
                pictures.arrangement,
                "kl",
                [[0.7, 0.2, 0.1], [0.1, 0.75, 0.15], [0.15, 0.15, 0.7], [0.3, 0.4, 0.3]],
            ),
            Scatter(
                "stirling",
                "cells",
                by="dimension",
                diagonal="equality",
                xlabel=_STIRLING,
                ylabel="cells counted in all of ℝᵈ",
                logx=True,
                logy=True,
            ),
            Curve(
                "n",
                "orders",
                by="dimension",
                bounds={"stirling": _STIRLING},
                xlabel="sites n",
                ylabel="orders that random probes see",
                logy=True,
            ),
        ],
        controls=[
            MOVED_BISECTORS,
            Control(
                "bisectors pass through the midpoint",
                {"infobench.geometry.bisector": _through_the_midpoint},
            ),
            Control("bisectors are Euclid's", {"infobench.geometry.bisector": _euclidean}),
            ignoring_reversal("bisector"),
            scaled_values(0.95),
        ],
        caption=(
            "Each colour is one order of four sites, and changes only across a bisector: the plane "
            "has 18 cells, and the simplex cuts some off. Below, the exact count of cells lies on "
            "the Stirling sum for every divergence. Random probes of the domain see fewer, since "
            "they also miss small and remote cells."
        ),
        slide=f"{SLIDE} (which only cites this)",
        papers=[papers.BOISSONNAT],
    )
]
