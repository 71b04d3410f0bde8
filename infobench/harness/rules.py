"""The rules that turn a cell's trials into a verdict.

A rule names a measured `value` and a `bound`, which is a number or another measure. It passes
over the trials that leave either out.
"""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
lazy import pandas as pd
lazy from scipy.special import betaincinv, stdtrit

HOLDS, REFUTED, INCONCLUSIVE, NO_EVIDENCE = "holds", "refuted", "inconclusive", "no evidence"

HOLD_LEVEL = 0.05  # one-sided, in each cell
REFUTE_LEVEL = 0.001  # one-sided, shared among the cells
FEWEST_FOR_A_MEAN = 5


def clopper_pearson(failures: Any, trials: Any, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The exact lower and upper limits of a rate, each one-sided at `level`."""
    lower = np.where(failures > 0, betaincinv(failures, trials - failures + 1, level), 0.0)
    upper = np.where(failures < trials, betaincinv(failures + 1, trials - failures, 1 - level), 1.0)
    return lower, upper


def mean_margin(deviation: Any, trials: Any, level: float) -> np.ndarray:
    """The distance from a mean to its one-sided Student limit at `level`."""
    return np.asarray(stdtrit(trials - 1, 1 - level) * deviation / np.sqrt(trials))


@dataclass(frozen=True)
class Rule(ABC):
    """The base of all rules. `label` words the rule for the report."""

    value: str
    bound: str | float
    _: KW_ONLY
    label: str = ""

    pattern: ClassVar[str]

    @property
    def name(self) -> str:
        bound = self.bound if isinstance(self.bound, str) else f"{self.bound:.6g}"
        return self.label or self.pattern.format(self.value, bound)

    @abstractmethod
    def judge(self, trials: pd.DataFrame) -> pd.DataFrame:
        """Judge each cell.

        `trials` has the columns `cell`, `value` and `bound`. The answer is indexed by cell and
        has `verdict`, `trials`, `measured`, `bound`, and `closeness`, by which the worst cell is
        chosen. It may add `lower`, `upper`, `note`, and the `row` of `trials` that decided.
        """


@dataclass(frozen=True)
class FailureRate(Rule):
    """`value` is 1 in a trial that failed and 0 otherwise; `bound` is the claimed probability.

    Examples
    --------
    >>> from infobench.harness import FailureRate
    >>> FailureRate().name
    'P(failed) ≤ bound'
    """

    value: str = "failed"
    bound: str | float = "bound"
    pattern = "P({}) ≤ {}"

    def judge(self, trials: pd.DataFrame) -> pd.DataFrame:
        if not trials["value"].isin([0, 1]).all():
            raise ValueError(f"{self.value!r} must be 0 or 1 in every trial")
        cells = _means(trials)
        # A trial fails once at most: its bound of 30 must not excuse the failures of others.
        capped = trials["bound"].clip(upper=1).groupby(trials["cell"]).mean()
        count, vacuous = cells["trials"], capped >= 1
        cells["bound"] = cells["bound"].where(vacuous, capped)
        failures = (cells["measured"] * count).round()
        level = REFUTE_LEVEL / max((~vacuous).sum(), 1)
        cells["lower"] = clopper_pearson(failures, count, level)[0]
        cells["upper"] = clopper_pearson(failures, count, HOLD_LEVEL)[1]
        cells["closeness"] = cells["upper"] / cells["bound"]
        cells["verdict"] = np.where(vacuous, NO_EVIDENCE, _by_interval(cells))
        cells["note"] = np.where(vacuous, "the bound is not below 1", "")
        return cells


class InferredFailureRate(FailureRate):
    """The rule for a sweep that states none, but returns `failed` and `bound`.

    A bound of 0 says that no trial may fail.
    """

    def judge(self, trials: pd.DataFrame) -> pd.DataFrame:
        cells = super().judge(trials)
        cells.loc[(cells["bound"] == 0) & (cells["measured"] == 0), "verdict"] = HOLDS
        return cells


@dataclass(frozen=True)
class MeanAtMost(Rule):
    """The expectation of `value` is at most that of `bound`, by Student's interval.

    Examples
    --------
    >>> from infobench.harness import MeanAtMost
    >>> MeanAtMost("cost", "guarantee").name
    'E[cost] ≤ guarantee'
    """

    pattern = "E[{}] ≤ {}"

    def judge(self, trials: pd.DataFrame) -> pd.DataFrame:
        cells = _means(trials)
        count = cells["trials"]
        deviation = (trials["value"] - trials["bound"]).groupby(trials["cell"]).std()
        deviation = deviation.where(count >= FEWEST_FOR_A_MEAN)
        level = REFUTE_LEVEL / len(cells)
        cells["lower"] = cells["measured"] - mean_margin(deviation, count, level)
        cells["upper"] = cells["measured"] + mean_margin(deviation, count, HOLD_LEVEL)
        cells["closeness"] = _relative(cells["upper"] - cells["bound"], cells["bound"].abs())
        cells["verdict"] = _by_interval(cells)
        cells["note"] = np.where(count < FEWEST_FOR_A_MEAN, "too few trials for an interval", "")
        return cells


@dataclass(frozen=True)
class _WorstCase(Rule):
    """Decided by the trial that goes furthest. Rounding is allowed `atol + rtol·|bound|`."""

    _: KW_ONLY
    rtol: float = 1e-9
    atol: float = 0.0
    example: str = "example"  # the text measure that describes a trial's worst input

    beyond: ClassVar[str] = REFUTED
    within: ClassVar[str] = HOLDS

    def _excess(self, difference: pd.Series) -> pd.Series:
        return difference

    def judge(self, trials: pd.DataFrame) -> pd.DataFrame:
        value, bound = trials["value"], trials["bound"]
        excess = self._excess((value - bound).mask(value == bound, 0.0))  # inf meets inf
        size = bound.abs().replace(np.inf, 1.0)
        allowance = self.atol + self.rtol * size
        closeness = _relative(excess - allowance, size + allowance)
        rows = closeness.groupby(trials["cell"]).idxmax()
        cells = trials.loc[rows].set_index("cell").rename(columns={"value": "measured"})
        worst = closeness[rows].to_numpy()
        return cells.assign(
            row=rows,
            trials=trials.groupby("cell").size(),
            closeness=worst if self.beyond == REFUTED else -worst,
            verdict=np.where(worst > 0, self.beyond, self.within),
        )


class AtMost(_WorstCase):
    """`value` ≤ `bound` in every trial, up to `atol + rtol·|bound|`.

    Examples
    --------
    >>> from infobench.harness import AtMost
    >>> AtMost("relative_error", 1e-10).name
    'relative_error ≤ 1e-10'
    """

    pattern = "{} ≤ {}"


class AtLeast(_WorstCase):
    """`value` ≥ `bound` in every trial, up to `atol + rtol·|bound|`.

    Examples
    --------
    >>> from infobench.harness import AtLeast
    >>> AtLeast("eigenvalue", 0, atol=1e-12).name
    'eigenvalue ≥ 0'
    """

    pattern = "{} ≥ {}"

    def _excess(self, difference: pd.Series) -> pd.Series:
        return -difference


class Equal(_WorstCase):
    """`value` = `bound` in every trial, up to `atol + rtol·|bound|`.

    Examples
    --------
    >>> from infobench.harness import Equal
    >>> Equal("left", "right", rtol=1e-12).name
    'left = right'
    """

    pattern = "{} = {}"

    def _excess(self, difference: pd.Series) -> pd.Series:
        return difference.abs()


class Exceeds(_WorstCase):
    """In every cell, some trial finds `value` > `bound` by more than `atol + rtol·|bound|`.

    This is the rule for "there is an input that ...". A cell whose search finds none is refuted.

    Examples
    --------
    >>> from infobench.harness import Exceeds
    >>> Exceeds("triangle_ratio", 1).name
    'some triangle_ratio > 1'
    """

    pattern = "some {} > {}"
    beyond, within = HOLDS, REFUTED


def _means(trials: pd.DataFrame) -> pd.DataFrame:
    return trials.groupby("cell").agg(
        trials=("value", "size"), measured=("value", "mean"), bound=("bound", "mean")
    )


def _relative(difference: pd.Series, size: pd.Series) -> pd.Series:
    return difference / size.mask(size == 0, 1.0)


def _by_interval(cells: pd.DataFrame) -> np.ndarray:
    conditions = [cells["lower"] > cells["bound"], cells["upper"] <= cells["bound"]]
    return np.select(conditions, [REFUTED, HOLDS], INCONCLUSIVE)
