"""The rules that turn a cell's trials into a verdict.

A rule names a measured `value` and a `bound`, which is a number or another measure. It passes
over the trials that leave either out.
"""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np
lazy import pandas as pd

from infobench.harness.errors import SweepError
from infobench.harness.judge.intervals import clopper_pearson, lower_limit_by_betting, mean_margin

HOLDS, REFUTED, INCONCLUSIVE, NO_EVIDENCE = "holds", "refuted", "inconclusive", "no evidence"

HOLD_LEVEL = 0.05  # one-sided, in each cell
REFUTE_LEVEL = 0.001  # one-sided, shared among the cells
LAW_LEVEL = 1e-5  # shared among all trials. The law is exact, so correct code meets this level.
FEWEST_FOR_A_MEAN = 5


@dataclass(frozen=True)
class Rule(ABC):
    """The base of all rules. `label` words the rule for the report."""

    value: str
    bound: str | float
    _: KW_ONLY
    label: str = ""

    pattern: ClassVar[str]
    # The most that chance alone refutes a true statement.
    false_alarms: ClassVar[float] = 0.0
    estimates: ClassVar[bool] = False  # whether it measures an estimate of what is bounded

    @property
    def name(self) -> str:
        bound = self.bound if isinstance(self.bound, str) else f"{self.bound:.6g}"
        return self.label or self.pattern.format(self.value, bound)

    @property
    def method(self) -> str:
        """What its limits rest on, if it has any."""
        return ""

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
    pattern, false_alarms, estimates = "P({}) ≤ {}", REFUTE_LEVEL, True

    @property
    def method(self) -> str:
        return "Clopper–Pearson limits"

    def judge(self, trials: pd.DataFrame) -> pd.DataFrame:
        if not trials["value"].isin([0, 1]).all():
            raise SweepError(f"{self.value!r} must be 0 or 1 in every trial")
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
    """The expectation of `value` is at most that of `bound`.

    With a `range` (low, high) that no value can leave, the limits are valid for any law.
    Without one they are Student's, which a heavy tail makes too low.

    Examples
    --------
    >>> from infobench.harness import MeanAtMost
    >>> MeanAtMost("cost", "guarantee", range=(0, 100)).name
    'E[cost] ≤ guarantee'
    """

    range: tuple[float, float] | None = None
    pattern, false_alarms, estimates = "E[{}] ≤ {}", REFUTE_LEVEL, True

    def __post_init__(self) -> None:
        ends = np.asarray((0, 1) if self.range is None else self.range)
        if ends.shape != (2,) or ends.dtype.kind not in "iuf" or not 0 < np.diff(ends) < np.inf:
            raise ValueError(f"range must be finite numbers (low, high); got {self.range!r}")

    @property
    def method(self) -> str:
        if self.range is None:
            return "Student's limits, which assume a light tail"
        return f"limits by betting, for values from {self.range[0]:g} to {self.range[1]:g}"

    def judge(self, trials: pd.DataFrame) -> pd.DataFrame:
        cells = _means(trials)
        level = REFUTE_LEVEL / len(cells)
        if self.range is None:
            count = cells["trials"]
            deviation = (trials["value"] - trials["bound"]).groupby(trials["cell"]).std()
            deviation = deviation.where(count >= FEWEST_FOR_A_MEAN)
            cells["lower"] = cells["measured"] - mean_margin(deviation, count, level)
            cells["upper"] = cells["measured"] + mean_margin(deviation, count, HOLD_LEVEL)
            lacking = "too few trials for an interval"
        else:
            limits = [_by_betting(own, self.range, level) for _, own in trials.groupby("cell")]
            cells[["lower", "upper"]] = limits
            lacking = "a value lies outside the stated range"
        cells["closeness"] = _relative(cells["upper"] - cells["bound"], cells["bound"].abs())
        cells["verdict"] = _by_interval(cells)
        cells["note"] = np.where(cells["upper"].isna(), lacking, "")
        return cells


def _by_betting(trials: pd.DataFrame, ends: tuple[float, float], level: float) -> list[float]:
    """A cell's lower and upper limit. A bound that varies is taken off, trial by trial."""
    (low, high), values, shift = ends, trials["value"].to_numpy(), 0.0
    if not ((values >= low) & (values <= high)).all():
        return [np.nan, np.nan]
    if trials["bound"].nunique() > 1:
        bounds = trials["bound"].to_numpy()
        if bounds.min() < low:
            return [np.nan, np.nan]
        values, shift = values - bounds.clip(max=high), bounds.mean()
        low, high = low - high, high - low
    shares = (values - low) / (high - low)
    lower = lower_limit_by_betting(shares, level)
    upper = 1 - lower_limit_by_betting(1 - shares, HOLD_LEVEL)
    if shift and bounds.max() > ends[1]:  # a lowered bound can confirm, and cannot refute
        lower = 0.0
    return [shift + low + (high - low) * limit for limit in (lower, upper)]


@dataclass(frozen=True)
class Follows(Rule):
    """Draws follow an exact law: `value` is the p-value of a trial's two-sided test of that.

    It is refuted by a p-value below `bound`, divided by the number of trials in the sweep. So
    `bound` is the chance of a false alarm.

    Examples
    --------
    >>> from infobench.harness import Follows
    >>> Follows("chi_square_p", label="squared norms follow χ²ₖ/k").bound
    1e-05
    """

    bound: str | float = LAW_LEVEL
    pattern = "{} is not below {} in any trial"

    @property
    def false_alarms(self) -> float:  # type: ignore[override]
        return LAW_LEVEL if isinstance(self.bound, str) else self.bound

    @property
    def method(self) -> str:
        return "the least p-value, against the level for one trial"

    def judge(self, trials: pd.DataFrame) -> pd.DataFrame:
        if not trials["value"].between(0, 1).all():
            raise SweepError(f"{self.value!r} must be a p-value in every trial")
        shared = trials.assign(bound=trials["bound"] / len(trials))
        return AtLeast(self.value, self.bound, rtol=0).judge(shared)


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


class WithinRounding(AtMost):
    """An identity's error `value` is at most `bound`. A report gathers these in one table.

    Examples
    --------
    >>> from infobench.harness import WithinRounding
    >>> WithinRounding("error", 1e-12, label="H = ‖√p − √q‖").name
    'H = ‖√p − √q‖'
    """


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
