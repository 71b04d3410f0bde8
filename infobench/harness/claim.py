"""A statement, with the means to measure, judge and draw it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

lazy import pandas as pd

from infobench.harness.plots import Panel
from infobench.harness.rules import HOLDS, REFUTED, Rule

# An alias, since a data class evaluates its annotations, and that would load pandas.
type Figures = Callable[[pd.DataFrame], Mapping[str, float | str]]


@dataclass(frozen=True, kw_only=True)
class Claim:
    """A statement that is tested by a sweep.

    Parameters
    ----------
    id : str
        Also the name of its sweep file. One that ends in `-as-printed` is expected to be refuted.
    statement : str
        Plain text, for the report.
    measure : callable
        Runs one trial: takes `rng` and a cell's parameters by keyword, and returns a dict.
    rules : sequence of Rule
        How the trials are judged. The first gives the figures in the table of verdicts.
    plots : sequence of callable
        The panels of its figure: `Curve`, `Scatter`, or any `function(axes, trials)`.
    figures : callable, optional
        Takes the table of trials and returns further named figures, such as fitted exponents.
    correction : str
        For a statement taken as printed, what it should have said.

    Examples
    --------
    >>> from infobench.harness import AtMost, Claim, Curve
    >>> Claim(
    ...     id="largest-uniform",
    ...     statement="No uniform draw exceeds 1.",
    ...     measure=lambda *, rng, n: {"largest": rng.random(n).max()},
    ...     rules=[AtMost("largest", 1)],
    ...     plots=[Curve("n", "largest", bounds={1: "bound"})],
    ... ).expected
    'holds'
    """

    id: str
    statement: str
    measure: Callable[..., Mapping[str, Any]]
    rules: Sequence[Rule]
    plots: Sequence[Panel]
    figures: Figures | None = None
    correction: str = ""

    @property
    def as_printed(self) -> bool:
        return self.id.endswith("-as-printed")

    @property
    def expected(self) -> str:
        return REFUTED if self.as_printed else HOLDS
