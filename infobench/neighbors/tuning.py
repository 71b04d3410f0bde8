"""The least effort that reaches a recall, measured on rows that the index did not learn from."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from infobench.search.found import Found
from infobench.tiles.tile import NEAR_TIE

# Fresh queries may fall short of the asked recall by this much.
_SHORTFALL = 0.01
# Efforts are told apart up to this factor.
_FINENESS = 1.1


class Setting(NamedTuple):
    """An effort of 0 is exact search. `recalls` are the measured ones for k = 1, 2, …"""

    effort: int = 0
    recalls: tuple[float, ...] = ()


class Trial(NamedTuple):
    """The held-out rows' recalls at one effort, a column for each k, and whether it saves time."""

    recalls: np.ndarray
    pays: bool


def others(found: Found, own: np.ndarray) -> np.ndarray:
    """The values of queries that are the rows `own`, less themselves: what fresh ones would get."""
    itself = found.ids == own[:, None]
    itself[:, -1] |= ~itself.any(axis=1)
    return found.values[~itself].reshape(len(own), -1)


def recalls_of(values: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each query and k, the share of its first k values that are within the true k-th."""
    with np.errstate(over="ignore"):
        reaches = truth * (1 + NEAR_TIE)
    within = [np.searchsorted(*pair, side="right") for pair in zip(values, reaches, strict=True)]
    return np.minimum(np.array(within) / np.arange(1, truth.shape[1] + 1), 1.0)


def is_enough(recalls: np.ndarray, asked: float) -> bool:
    """Whether each mean is 2 standard errors above the asked recall, and 4 above the promised.

    Two queries with no neighbour found are added to the variance, for misses too rare to be seen.
    """
    count = len(recalls)
    errors = np.sqrt((recalls.var(axis=0, ddof=1) + 2 / count) / count)
    return bool(
        (recalls.mean(axis=0) - np.maximum(2 * errors, 4 * errors - _SHORTFALL) >= asked).all()
    )


def least_setting(trial: Callable[[int], Trial], efforts: range, asked: float) -> Setting:
    """By doubling and then bisection. It is exact search if no effort that pays is enough."""
    too_little, effort, best, ceiling = efforts.start - 1, efforts.start, Setting(), efforts.stop
    while too_little < effort < ceiling and ceiling > too_little * _FINENESS:
        recalls, pays = trial(effort)
        if is_enough(recalls, asked):
            ceiling = effort
            best = Setting(effort, tuple(recalls.mean(axis=0).tolist())) if pays else best
        elif pays:
            too_little = effort
        else:
            break
        effort = min(2 * too_little, math.ceil((too_little + ceiling) / 2))
    return best
