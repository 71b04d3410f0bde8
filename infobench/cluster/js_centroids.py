"""The Jensen–Shannon centroid on the simplex, by Newton's method.

At the optimum, gⱼ = mean ln(1 + xⱼ/cⱼ) takes one value, the level, in every column that some row
uses. Each gⱼ is convex in ln cⱼ, with the slope −mean xⱼ/(xⱼ + cⱼ), so Newton's steps in ln c
are safe from any start. The usual fixed-point iteration crawls in columns that few rows use.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from infobench.cluster.problem import Problem
from infobench.cluster.sums import Change, group_sums
from infobench.kernels.compile import kernel
from infobench.kernels.elementary import log_ratio
from infobench.kernels.lanes import Lanes, where
from infobench.kernels.pointwise import Pointwise
from infobench.kernels.threads import run_tasks, spans

# A column that few rows use gets an exponentially small share; below this, none.
_LEAST = 1e-290
# The step after a residual this small leaves an error of about its square.
_RESIDUAL, _MOST_STEPS = 1e-7, 100


def _excess(x: Lanes, c: Lanes) -> Lanes:
    return where(c > 0.0, log_ratio(x + c, c, gap=x), 0.0)


def _share(x: Lanes, c: Lanes) -> Lanes:
    return where(c > 0.0, x / (x + c), 0.0)


_EXCESS, _SHARE = Pointwise(_excess), Pointwise(_share)


def js_centroids(problem: Problem, shape: tuple[int, int]) -> Callable[[Change], np.ndarray]:
    """The centroid rule. It solves again only for clusters that have gained or lost a row."""
    sums = partial(group_sums, problem.entries, problem.weights, shape=shape)
    centres, ratios = np.zeros(shape), np.ones(shape, np.float32)

    def update(change: Change) -> np.ndarray:
        (labels, moved, before, totals), unsolved = change, np.zeros(shape[0], np.bool_)
        unsolved[labels[moved]] = unsolved[before[moved].clip(min=0)] = True
        chosen = np.flatnonzero(unsolved[labels])
        means = (sums(labels, chosen=chosen)[0] / totals)[unsolved]
        # A centre's ratio to the mean changes little from pass to pass, so it is kept as a guess.
        centres[unsolved] = np.where(
            means > _LEAST, np.maximum(means * ratios[unsolved], _LEAST), 0
        )
        changed = unsolved.copy()
        for _ in range(_MOST_STEPS):
            if not unsolved.any():
                break
            count = np.count_nonzero(unsolved)
            g, slopes = sums(labels, features=(_EXCESS, _SHARE), references=centres, chosen=chosen)
            run_tasks(
                lambda s: _step(centres[s], g[s] / totals[s], slopes[s] / totals[s], unsolved[s]),  # noqa: B023
                spans(shape[0], (1 << 13) // shape[1]),
            )
            if np.count_nonzero(unsolved) < count:
                chosen = chosen[unsolved[labels[chosen]]] if unsolved.any() else chosen
        found = centres[changed] / np.maximum(means, _LEAST)
        ratios[changed] = np.where((found > 0.01) & (found < 100), found, 1.0)
        return np.where(centres > _LEAST, centres, 0.0)

    return update


@kernel
def _step(
    centres: np.ndarray, excesses: np.ndarray, slopes: np.ndarray, unsolved: np.ndarray
) -> None:
    """Move each ln cⱼ by (gⱼ − level)/slopeⱼ, at the level that makes the centre sum to 1."""
    width = centres.shape[1]
    used, logs = np.empty(width, np.intp), np.empty(width)
    for cluster in range(len(centres)):
        c, g, slope = centres[cluster], excesses[cluster], slopes[cluster]
        count, level = 0, 0.0
        for j in range(width if unsolved[cluster] else 0):
            if slope[j] > 0:
                used[count], logs[count] = j, math.log(c[j])
                count, level = count + 1, level + c[j] * g[j]
        top = total = 0.0
        # ln Σc is convex in the level, too.
        for _ in range(_MOST_STEPS if count else 0):
            top, total, rate = -math.inf, 0.0, 0.0
            for k in range(count):
                top = max(top, logs[k] + (g[used[k]] - level) / slope[used[k]])
            for k in range(count):
                j = used[k]
                c[j] = math.exp(logs[k] + (g[j] - level) / slope[j] - top)
                total, rate = total + c[j], rate + c[j] / slope[j]
            surplus = top + math.log(total)
            if abs(surplus) < 1e-11:
                break
            level += surplus * total / rate
        unsolved[cluster] = False
        for j in used[:count]:
            c[j] = max(c[j] / total, _LEAST)
            unsolved[cluster] |= c[j] > _LEAST and abs(g[j] - level) > _RESIDUAL * slope[j]
