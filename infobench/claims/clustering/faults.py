"""Controls that the clustering claims plant in `KMeans`."""

from collections.abc import Callable
from typing import Any

import infobench as ib
from infobench.claims.common.faults import off_by, with_parameters
from infobench.harness import Control, returning

_FIT = "infobench.KMeans.fit"


def with_options(fault: str, **changes: Callable[[Any], Any]) -> Control:
    return Control(fault, {_FIT: with_parameters(**changes)})


def scaled_inertia(factor: float) -> Control:
    def scale(model: Any) -> Any:
        model.inertia_ *= factor
        return model

    fault = off_by(factor, "inertia_")
    return Control(fault, {_FIT: returning(scale)})


def replaced_start(name: str, other: str) -> Control:
    return with_options(
        f"init={name!r} runs {other!r}",
        init=lambda init: other if isinstance(init, str) and init == name else init,
    )


ONE_PASS = with_options("KMeans stops after one pass", max_iter=lambda _: 1)
EUCLIDEAN = with_options("KMeans ignores the divergence", divergence=lambda _: "sqeuclidean")
UNREVERSED = with_options(
    "KMeans ignores that a divergence is reversed",
    divergence=lambda given: D.reversed if (D := ib.divergence(given)).swapped else given,
)
UNWEIGHTED = Control(
    "KMeans ignores sample_weight",
    {_FIT: lambda fit: lambda model, X, y=None, sample_weight=None: fit(model, X)},
)
