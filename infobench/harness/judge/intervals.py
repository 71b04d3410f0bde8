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


def is_count(values: pd.Series, spreads: Any) -> bool:
    """Random whole numbers often tie by chance, which must not pass for certainty.

    So their spread is taken to be at least what it would be if one trial differed by 1.
    """
    known = values.dropna()
    return bool((known == known.round()).all() and (spreads > 0).any(axis=None))


def unit_of(sizes: pd.Series) -> pd.Series:
    """Powers of two to divide by, so that the squares of such values stay in a float's range."""
    return np.ldexp(0.5, np.frexp(sizes)[1])


def means_with_limits(values: pd.Series, groups: Any, *, are_flags: bool) -> pd.DataFrame:
    """Each group's `mean`, `count`, `low` and `high`.

    They are exact for values 0 and 1. Otherwise they are Student's, widened towards a skew.
    """
    values = values.astype(float)
    found = values.groupby(groups).agg(["mean", "count"])
    mean, count, level = found["mean"], found["count"], (1 - CONFIDENCE) / 2
    if are_flags:
        low, high = clopper_pearson((mean * count).round(), count, level)
    else:
        units = unit_of(values.abs().groupby(groups).transform("max"))
        scaled = (values / units).groupby(groups)
        error = scaled.sem() * units.groupby(groups).first()
        if is_count(values, error):
            error = np.maximum(error, 1 / count)
        below, above = skewed_margins(error, skew_of_means(scaled), count - 1, level)
        low, high = mean - below, mean + above
    limits = pd.DataFrame({"low": low, "high": high}, index=found.index).where(count > 0)
    return found[["mean", "count"]].join(limits)


def skew_of_means(groups: Any) -> Any:
    return groups.skew().fillna(0) / np.sqrt(groups.count())


def skewed_margins(error: Any, skew: Any, freedom: Any, level: float) -> tuple[Any, Any]:
    """From an estimate down and up to its limits, by Hall's cubic transformation of t.

    It never narrows Student's: symmetric laws with heavy tails give samples that look skewed.
    """
    student = stdtrit(freedom, 1 - level)

    def margin(skew: Any) -> Any:
        shifted = student + skew / 6
        root = np.cbrt(1 - skew * shifted)
        return error * np.maximum(3 * shifted / (root**2 + root + 1), student)

    return margin(-skew), margin(skew)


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
