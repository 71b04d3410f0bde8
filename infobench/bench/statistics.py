"""When a difference between timings is real."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

# A change within this factor is no change.
THRESHOLD = 1.1
FALSE_ALARM_RATE = 0.05
LEAST_RATIOS = 2


class Judgement(NamedTuple):
    verdict: str  # "slower", "faster", "unchanged" or "inconclusive"
    ratio: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.ratio:.2f} ({self.low:.2f} to {self.high:.2f})"


def judge(ratios: Sequence[float], comparisons: float, threshold: float = THRESHOLD) -> Judgement:
    """Judge new/old ratios, one from each pair of fresh processes, as often as one is added.

    Timings within a process share its memory layout, so only processes count as independent.
    The interval is Student's at 95%, and "unchanged" needs all of it within the threshold. A
    change needs a ratio beyond the threshold, and far more evidence that it is not 1: the rate
    of false alarms is shared out among all `comparisons`, and all the looks at each.
    """
    logs, count = np.log(ratios), len(ratios)
    centre, limit = float(logs.mean()), math.log(threshold)
    if count < LEAST_RATIOS:
        return Judgement("inconclusive", math.exp(centre), 0.0, math.inf)

    def margin(risk: float) -> float:
        return -stdtrit(count - 1, risk / 2) * logs.std(ddof=1) / math.sqrt(count)

    this_look = 3 / (count * (count + 1))  # from 3 ratios on, these sum to 1
    reach, verdict = margin(0.05), "inconclusive"
    if count > 2 and abs(centre) > max(limit, margin(FALSE_ALARM_RATE * this_look / comparisons)):
        verdict = "slower" if centre > 0 else "faster"
    elif abs(centre) + reach <= limit:
        verdict = "unchanged"
    return Judgement(verdict, *map(math.exp, (centre, centre - reach, centre + reach)))


def steps(values: Sequence[float], threshold: float = THRESHOLD) -> list[int]:
    """The positions at which a series moves to a new level, by repeated splitting.

    A step is larger than the threshold and than the series' own scatter allows. A lone value
    between two equal levels is an outlier.
    """
    logs = np.log(values)
    changes = np.abs(np.diff(logs))
    # The lower quartile of the changes is 0.45σ, and steps hardly move it.
    noise = np.quantile(changes, 0.25) / 0.45 if len(changes) > 2 else 0.0
    if len(logs) > 2:
        logs[1:-1] = np.median([logs[:-2], logs[1:-1], logs[2:]], axis=0)

    def split(start: int, stop: int) -> list[int]:
        if stop - start < 2:
            return []
        # The cut that leaves the least sum of squares.
        sums = np.cumsum(logs[start:stop] - logs[start:stop].mean())[:-1]
        before = np.arange(1, stop - start)
        cut = start + 1 + int(np.argmax(sums**2 / (before * before[::-1])))
        size = abs(np.median(logs[cut:stop]) - np.median(logs[start:cut]))
        spread = 4 * noise * math.sqrt(1 / (cut - start) + 1 / (stop - cut))
        if size <= max(math.log(threshold), spread):
            return []
        return [*split(start, cut), cut, *split(cut, stop)]

    return split(0, len(logs))
