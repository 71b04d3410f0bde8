"""Controls that several topics plant in the library's divergences."""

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


def scaled_values(factor: float, *names: str) -> Control:
    """These divergences, or all, are too large or too small by this factor."""
    subject = " and ".join(names) or "every divergence"
    fault = f"{subject} {abs(factor - 1):.0%} too {'large' if factor > 1 else 'small'}"
    return changed_values(fault, lambda values: factor * values, *names)
