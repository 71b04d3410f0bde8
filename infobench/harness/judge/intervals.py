"""Confidence limits for rates and means."""

import math
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy.optimize import brentq
lazy from scipy.special import betaincinv, logsumexp, stdtrit

CONFIDENCE = 0.95  # of the two-sided intervals in a study's tables and plots

# The shares of its capital that each of several bettors stakes, from bold to timid.
_STAKES = np.concatenate([[0.99, 0.9], 0.7 * 0.5 ** np.arange(10)])


def clopper_pearson(failures: Any, trials: Any, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The exact lower and upper limits of a rate, each one-sided at `level`."""
    lower = np.where(failures > 0, betaincinv(failures, trials - failures + 1, level), 0.0)
    upper = np.where(failures < trials, betaincinv(failures + 1, trials - failures, 1 - level), 1.0)
    return lower, upper


def mean_margin(deviation: Any, trials: Any, level: float) -> np.ndarray:
    """The distance from a mean to its one-sided Student limit at `level`."""
    return np.asarray(stdtrit(trials - 1, 1 - level) * deviation / np.sqrt(trials))


def is_flag(values: pd.Series) -> bool:
    return bool(values.dropna().isin([0, 1]).all())


def means_with_limits(values: pd.Series, groups: Any, *, are_flags: bool) -> pd.DataFrame:
    """Each group's `mean`, `count`, `low` and `high`: exact for values 0 and 1, else Student's."""
    found = values.astype(float).groupby(groups).agg(["mean", "count", "std"])
    mean, count, level = found["mean"], found["count"], (1 - CONFIDENCE) / 2
    if are_flags:
        low, high = clopper_pearson((mean * count).round(), count, level)
    else:
        margin = mean_margin(found["std"], count, level)
        low, high = mean - margin, mean + margin
    limits = pd.DataFrame({"low": low, "high": high}, index=found.index).where(count > 0)
    return found[["mean", "count"]].join(limits)


def lower_limit_by_betting(shares: np.ndarray, level: float) -> float:
    """For the mean of independent values in [0, 1], whatever their law (Waudby-Smith and Ramdas).

    If the mean is m, a bet that pays x/m is fair, so capital grows 1/level-fold with probability
    at most `level`. The limit is the largest m against which it has grown that much.
    """

    def surprise(mean: float) -> float:
        growth = np.log1p(_STAKES[:, None] * (shares / mean - 1)).sum(axis=1)
        return float(logsumexp(growth)) + math.log(level / len(_STAKES))

    least = 1e-12
    return brentq(surprise, least, 1.0) if surprise(least) > 0 else 0.0
