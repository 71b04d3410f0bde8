"""Divergences by name."""

import copyreg
import re
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

from infobench.divergences import bregman, f_divergences, powers, renyi
from infobench.divergences.record import Divergence
from infobench.divergences.transport import distance

# Every record that a family's module defines is found here.
NAMED = {
    record.name: record
    for module in (bregman, f_divergences, powers, renyi, distance)
    for record in vars(module).values()
    if isinstance(record, Divergence)
}
FAMILIES: dict[str, Callable[[float], Divergence]] = {
    "alpha": powers.alpha,
    "beta": powers.beta,
    "renyi": renyi.renyi,
}
_BUILT_BY_A_CALL = ("sqmahalanobis", "sqmmd", "bregman", "f_divergence")


def divergence(name: str | Divergence) -> Divergence:
    """The divergence for a name such as "js", "alpha:0.5" or "reverse:kl".

    A divergence itself is returned as it is.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.divergence("reverse:kl") is ib.kl.reversed
    True
    """
    if isinstance(name, Divergence):
        return name
    if name is distance.emd:
        raise ValueError(
            "infobench.emd makes a divergence: pass infobench.emd(positions), or 'emd'"
        )
    if not isinstance(name, str):
        raise ValueError(
            f"divergence must be a name such as 'js' or 'alpha:0.5', or one of infobench's "
            f"objects; got {name!r}. infobench.bregman and infobench.f_divergence take functions"
        )
    head, colon, rest = name.partition(":")
    if head == "reverse" and colon:
        return divergence(rest).reversed
    if head in FAMILIES:
        try:
            parameter = float(rest)
        except ValueError:
            raise ValueError(f"{head} takes a number, as in '{head}:0.5'; got {name!r}") from None
        return FAMILIES[head](parameter)
    if name in NAMED:
        return NAMED[name]
    if head in _BUILT_BY_A_CALL:
        raise ValueError(f"{head} takes arguments, so pass infobench.{head}(...) and not a name")
    if re.fullmatch(r"bray[ _–-]?(curtis)?", name, re.I):
        raise ValueError(
            "Bray–Curtis is not built in. It equals total_variation on shares, and on counts only "
            "at equal depths: use total_variation, after rarefying if you want both to agree"
        )
    known = [*sorted(NAMED), *(f"{family}:<number>" for family in FAMILIES), "reverse:<name>"]
    by_stem = {entry.partition(":")[0]: entry for entry in known}
    nearest = [by_stem[stem] for stem in get_close_matches(head.lower(), by_stem, cutoff=0.5)]
    hint = "the nearest known" if nearest else "known"
    raise ValueError(f"unknown divergence {name!r}; {hint}: {', '.join(nearest or known)}")


def _reduced(record: Divergence) -> tuple[Any, ...]:
    """A record holds compiled code, so a pickle holds its recipe, or else its name."""
    if record.swapped:
        return getattr, (record.reversed, "reversed")
    return record.recipe or (divergence, (record.name,))


copyreg.pickle(Divergence, _reduced)
copyreg.pickle(distance.EarthMovers, _reduced)
