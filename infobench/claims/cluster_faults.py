"""Controls that the clustering claims plant in `KMeans`."""

from collections.abc import Callable
from typing import Any

import infobench as ib
from infobench.harness import Control, returning

_FIT = "infobench.KMeans.fit"


def with_options(fault: str, change: Callable[[Any], dict[str, Any]]) -> Control:
    """A fit runs with the options that `change` gives for the model, in place of its own."""

    def spoil(fit: Any) -> Any:
        def faulty(model: Any, *arguments: Any, **keywords: Any) -> Any:
            own = model.get_params(deep=False)
            return fit(model.set_params(**change(model)), *arguments, **keywords).set_params(**own)

        return faulty

    return Control(fault, {_FIT: spoil})


def scaled_inertia(factor: float) -> Control:
    def scale(model: Any) -> Any:
        model.inertia_ *= factor
        return model

    fault = f"inertia_ {abs(factor - 1):.0%} too {'large' if factor > 1 else 'small'}"
    return Control(fault, {_FIT: returning(scale)})


def replaced_start(name: str, other: str) -> Control:
    return with_options(
        f"init={name!r} runs {other!r}",
        lambda model: {"init": other} if isinstance(model.init, str) and model.init == name else {},
    )


ONE_PASS = with_options("KMeans stops after one pass", lambda _: {"max_iter": 1})
EUCLIDEAN = with_options("KMeans ignores the divergence", lambda _: {"divergence": "sqeuclidean"})
UNREVERSED = with_options(
    "KMeans ignores that a divergence is reversed",
    lambda model: (
        {"divergence": D.reversed} if (D := ib.divergence(model.divergence)).swapped else {}
    ),
)
UNWEIGHTED = Control(
    "KMeans ignores sample_weight",
    {_FIT: lambda fit: lambda model, X, y=None, sample_weight=None: fit(model, X)},
)
