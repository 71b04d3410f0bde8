"""When a difference between timings is real."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import t as student

# A change within this factor is no change.
TOLERANCE = 1.1
FALSE_ALARM_RATE = 0.05


class Judgement(NamedTuple):
    verdict: str  # "slower", "faster", "unchanged" or "inconclusive"
    ratio: float
    low: float
    high: float


def judge(ratios: Sequence[float], comparisons: int) -> Judgement:
    """Judge new/old ratios, one from each pair of fresh processes.

    Timings within a process share its memory layout, so only processes count as independent.
    The interval is Student's, widened so that all `comparisons` intervals hold together. A
    change needs a ratio beyond the tolerance, and an interval that leaves out 1.
    """
    logs = np.log(ratios)
    ratio = math.exp(logs.mean())
    if len(logs) < 2:
        return Judgement("inconclusive", ratio, 0.0, math.inf)
    quantile = student.isf(FALSE_ALARM_RATE / 2 / comparisons, len(logs) - 1)
    factor = math.exp(min(quantile * logs.std(ddof=1) / math.sqrt(len(logs)), 700))
    low, high = ratio / factor, ratio * factor
    verdict = "inconclusive"
    if ratio > TOLERANCE and low > 1:
        verdict = "slower"
    elif ratio < 1 / TOLERANCE and high < 1:
        verdict = "faster"
    elif low >= 1 / TOLERANCE and high <= TOLERANCE:
        verdict = "unchanged"
    return Judgement(verdict, ratio, low, high)


def steps(values: Sequence[float]) -> list[int]:
    """The positions at which a series moves to a new level, by repeated splitting.

    A step is larger than the tolerance and than the series' own scatter allows. A lone value
    between two equal levels is an outlier.
    """
    logs = np.log(values)
    changes = np.abs(np.diff(logs))
    # The lower quartile of the changes is 0.45σ, and steps hardly move it.
    noise = np.quantile(changes, 0.25) / 0.45 if len(changes) > 2 else 0.0
    if len(logs) > 2:
        logs[1:-1] = np.median([logs[:-2], logs[1:-1], logs[2:]], axis=0)

    def split(start: int, stop: int) -> list[int]:
        def cost(cut: int) -> float:
            return sum(np.abs(x - np.median(x)).sum() for x in (logs[start:cut], logs[cut:stop]))

        if stop - start < 2:
            return []
        cut = min(range(start + 1, stop), key=cost)
        size = abs(np.median(logs[cut:stop]) - np.median(logs[start:cut]))
        spread = 4 * noise * math.sqrt(1 / (cut - start) + 1 / (stop - cut))
        if size <= max(math.log(TOLERANCE), spread):
            return []
        return [*split(start, cut), cut, *split(cut, stop)]

    return split(0, len(logs))
