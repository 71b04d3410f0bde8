"""Controls that several topics plant in the library."""

from collections.abc import Callable
from typing import Any

import infobench as ib
from infobench.harness import Control


def changed_values(fault: str, change: Callable[[Any], Any], *names: str) -> Control:
    """`change` is applied to the values of pairs and matrices: of these divergences, or of all."""

    def applied(divergence: Any, values: Any) -> Any:
        name = ib.divergence(divergence).name.removeprefix("reverse:")
        return change(values) if name in names or not names else values

    def of_pairs(call: Any) -> Any:
        return lambda D, p, q: applied(D, call(D, p, q))

    def of_matrices(call: Any) -> Any:
        return lambda X, Y=None, divergence=None: applied(divergence, call(X, Y, divergence))

    def of_condensed(call: Any) -> Any:
        return lambda X, divergence: applied(divergence, call(X, divergence))

    patches = {"Divergence.__call__": of_pairs, "pairwise": of_matrices, "pdist": of_condensed}
    return Control(fault, {f"infobench.{name}": spoil for name, spoil in patches.items()})


def off_by(factor: float, subject: str) -> str:
    """The wording of a wrong scale."""
    return f"{subject} {abs(factor - 1):.0%} too {'large' if factor > 1 else 'small'}"


def scaled_values(factor: float, *names: str) -> Control:
    """These divergences, or all, are too large or too small by this factor."""
    fault = off_by(factor, " and ".join(names) or "every divergence")
    return changed_values(fault, lambda values: factor * values, *names)


def with_parameters(**changes: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """For a `Control`: a method that runs with these parameters changed, and hides that it did."""

    def spoil(method: Any) -> Any:
        def faulty(estimator: Any, *arguments: Any, **keywords: Any) -> Any:
            given = {name: getattr(estimator, name) for name in changes}
            estimator.set_params(**{name: changes[name](value) for name, value in given.items()})
            try:
                return method(estimator, *arguments, **keywords)
            finally:
                estimator.set_params(**given)

        return faulty

    return spoil
