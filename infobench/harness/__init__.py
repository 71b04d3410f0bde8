"""Sweeps, their store, verdicts and reports. The names here are those that a claim is made of."""

from infobench.harness.define.claim import Claim
from infobench.harness.define.controls import Control, returning
from infobench.harness.judge.rules import (
    AtLeast,
    AtMost,
    Equal,
    Exceeds,
    FailureRate,
    Follows,
    MeanAtMost,
    Rule,
    WithinRounding,
)
from infobench.harness.plots import Curve, Scatter
from infobench.harness.trial import assume, describe

__all__ = [
    "AtLeast",
    "AtMost",
    "Claim",
    "Control",
    "Curve",
    "Equal",
    "Exceeds",
    "FailureRate",
    "Follows",
    "MeanAtMost",
    "Rule",
    "Scatter",
    "WithinRounding",
    "assume",
    "describe",
    "returning",
]
