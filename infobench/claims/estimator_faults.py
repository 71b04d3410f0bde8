"""Faults that controls plant in an estimator's `fit`."""

from collections.abc import Callable
from typing import Any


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
