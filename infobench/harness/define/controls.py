"""Faults that are planted on purpose, to show that a claim's verdict can fail."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import wraps
from pkgutil import resolve_name
from typing import Any
lazy from unittest.mock import patch

type Spoiler = Callable[[Any], Any]


@dataclass(frozen=True)
class Control:
    """A fault that a claim must refute.

    Parameters
    ----------
    fault : str
        What is wrong, for the report.
    patches : dict
        From a dotted name to a function that takes the object of that name and returns a faulty
        one. They are in place during each trial.
    arguments : dict
        Further keywords for the measure, such as a wrong constant.

    Examples
    --------
    >>> import infobench as ib
    >>> from infobench.harness import Control, returning
    >>> control = Control("min_dim is halved", {"infobench.min_dim": returning(lambda k: k // 2)})
    >>> with control.planted():
    ...     ib.min_dim(100, 0.5)
    138
    """

    fault: str
    patches: Mapping[str, Spoiler] = field(default_factory=dict)
    arguments: Mapping[str, Any] = field(default_factory=dict)

    @contextmanager
    def planted(self) -> Iterator[None]:
        with ExitStack() as stack:
            for name, spoil in self.patches.items():
                # By its owner, since a function may share its name with a module beside it.
                home, _, attribute = name.rpartition(".")
                owner = resolve_name(home)
                stack.enter_context(
                    patch.object(owner, attribute, spoil(getattr(owner, attribute)))
                )
            yield

    def spoil(self, measure: Callable[..., Any]) -> Callable[..., Any]:
        """The measure, with this fault in place whenever it runs."""

        def faulty(**parameters: Any) -> Any:
            with self.planted():
                return measure(**parameters | dict(self.arguments))

        return faulty


def returning(change: Callable[[Any], Any]) -> Spoiler:
    """For a `Control`: the function or method, with `change` applied to what it returns."""

    def spoil(original: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(original, updated=())
        def faulty(*arguments: Any, **keywords: Any) -> Any:
            return change(original(*arguments, **keywords))

        return faulty

    return spoil
