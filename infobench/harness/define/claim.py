"""A statement, with the means to measure, judge and draw it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

lazy import pandas as pd

from infobench.harness.define.controls import Control
from infobench.harness.judge.rules import HOLDS, REFUTED, Rule
from infobench.harness.plots import Panel

_TAKEN = ("claims", "controls", "constructions")
# An alias, since a data class evaluates its annotations, and that would load pandas.
type Figures = Callable[[pd.DataFrame], Mapping[str, float | str]]


@dataclass(frozen=True, kw_only=True)
class Claim:
    """A statement that is tested by a sweep.

    Parameters
    ----------
    id : str
        Also the name of its files. One that ends in `-as-printed` is expected to be refuted.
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
    expect : {"holds", "refuted"}, optional
        The verdict that counts as success, if not the one that the id implies.
    grid : dict or list of dict, optional
    trials : int, optional
        As in a sweep file. They replace those of `ID.toml`, if that lies beside the claim's file.
    controls : sequence of Control
        Faults that the claim must refute on that grid.
    caption : str
        What to see in its figure.
    slide : str
        Where it is stated, such as a slide's title or a section.
    papers : sequence of str
        References, for the report's bibliography.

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
    plots: Sequence[Panel] = ()
    figures: Figures | None = None
    correction: str = ""
    expect: str = ""
    grid: Any = None
    trials: int | None = None
    controls: Sequence[Control] = ()
    caption: str = ""
    slide: str = ""
    papers: Sequence[str] = ()

    def __post_init__(self) -> None:
        is_a_name = isinstance(self.id, str) and re.fullmatch(r"\w[\w.-]{0,99}", self.id)
        if not is_a_name or self.id.lower() in _TAKEN:
            raise ValueError(
                "a claim's id names its files, so it is made of letters, digits, '-', '_' and '.', "
                f"and is none of {', '.join(_TAKEN)}; got {self.id!r}"
            )
        kinds: Any = {"rules": Rule, "plots": Callable, "controls": Control, "papers": str}
        for name, kind in kinds.items():
            items = getattr(self, name)
            if not (isinstance(items, list | tuple) and all(isinstance(x, kind) for x in items)):
                raise ValueError(f"{self.id}: {name} must be a list, each item a {kind.__name__}")
        if self.expect not in ("", HOLDS, REFUTED):
            raise ValueError(f"{self.id}: expect is 'holds' or 'refuted'; got {self.expect!r}")
        if not self.rules:
            raise ValueError(f"{self.id}: a claim needs at least one rule")

    def measure_under(self, control: int | None) -> Callable[..., Mapping[str, Any]]:
        return self.measure if control is None else self.controls[control].spoil(self.measure)

    @property
    def as_printed(self) -> bool:
        return self.id.endswith("-as-printed")

    @property
    def expected(self) -> str:
        return self.expect or (REFUTED if self.as_printed else HOLDS)
