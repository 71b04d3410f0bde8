"""The Johnson–Lindenstrauss bounds, and the dimensions that they call for."""

import math
from numbers import Real

from infobench.kernels.arguments import number_between, whole_number

__all__ = [
    "dimension_for",
    "failure_bound",
    "min_dim",
    "pair_count",
    "rate",
    "remaining_eps",
    "sphere_band",
    "sphere_min_dim",
    "sphere_vector_count",
]


def rate(eps: float) -> float:
    """g(ε) = ε²/2 − ε³/3, for ε from 0 to 1.

    Examples
    --------
    >>> import infobench as ib
    >>> round(ib.bounds.rate(0.3), 6)
    0.036
    """
    if isinstance(eps, bool) or not isinstance(eps, Real) or not 0 <= float(eps) <= 1:
        raise ValueError(f"eps must be a number from 0 to 1; got {eps!r}")
    return float(eps) ** 2 / 2 - float(eps) ** 3 / 3


def failure_bound(vectors: int, k: int, eps: float) -> float:
    """A bound on the chance that any of so many squared norms leaves 1 ± eps in k dimensions.

    It is 2·vectors·exp(−k·g(ε)/2), which may exceed 1.

    Examples
    --------
    >>> import infobench as ib
    >>> round(ib.bounds.failure_bound(ib.bounds.pair_count(1000), k=896, eps=0.3), 3)
    0.099
    """
    return 2 * whole_number(vectors, "vectors") * math.exp(-whole_number(k, "k") * rate(eps) / 2)


def pair_count(n: int) -> int:
    """How many norms the Euclidean proof must preserve: one for each pair of `n` points.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.bounds.pair_count(10)
    45
    """
    return math.comb(whole_number(n, "n"), 2)


def sphere_vector_count(n: int) -> int:
    """How many norms the proof on the sphere must preserve: each point's, and three a pair.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.bounds.sphere_vector_count(10)
    145
    """
    return whole_number(n, "n") + 3 * pair_count(n)


def sphere_band(eps: float) -> tuple[float, float]:
    """Where squared chord ratios lie once those norms are within 1 ± eps, for eps < ½.

    Examples
    --------
    >>> import infobench as ib
    >>> [round(end, 3) for end in ib.bounds.sphere_band(0.2)]
    [0.625, 1.5]
    """
    eps = number_between(eps, "eps", 0, 0.5)
    return (1 - 2 * eps) / (1 - eps**2), (1 + eps) / (1 - eps)


def remaining_eps(eps: float, bracket: tuple[float, float]) -> float:
    """The widest 1 ± ε that, times any factor within `bracket`, stays within 1 ± eps.

    It is negative if the bracket alone is too wide.

    Examples
    --------
    >>> import infobench as ib
    >>> round(ib.bounds.remaining_eps(0.32, (0.9, 1.1)), 6)
    0.2
    """
    eps = number_between(eps, "eps", 0, 1)
    try:
        low, high = (number_between(end, "bracket", 0) for end in bracket)
    except TypeError, ValueError:
        low = high = math.nan
    if not low <= high:
        raise ValueError(f"bracket must be (low, high), with 0 < low ≤ high; got {bracket!r}")
    return min((1 + eps) / high - 1, 1 - (1 - eps) / low)


def dimension_for(vectors: int, eps: float, delta: float) -> int:
    """The smallest k at which `failure_bound` is at most `delta`.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.bounds.dimension_for(1, eps=0.5, delta=0.1)
    72
    """
    vectors = whole_number(vectors, "vectors")
    eps, delta = number_between(eps, "eps", 0, 1), number_between(delta, "delta", 0, 1)
    if rate(eps) < 1e-300:
        raise ValueError(f"eps={eps:g} is too small: the dimension would overflow")
    return math.ceil(2 * (math.log(2 * vectors) - math.log(delta)) / rate(eps))


def min_dim(n: int, eps: float, delta: float = 0.1) -> int:
    """A dimension at which a random projection provably keeps the distances among `n` points.

    It is ⌈2·ln(n(n−1)/δ) / (ε²/2 − ε³/3)⌉, for Gaussian, ±1 and Achlioptas entries.

    Parameters
    ----------
    n : int
        The number of points, at least 2.
    eps : float in (0, 1)
        Every *squared* distance stays within a factor 1 ± eps.
    delta : float in (0, 1)
        The chance allowed that some distance does not.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.min_dim(1000, eps=0.3)
    896
    """
    return dimension_for(pair_count(whole_number(n, "n", least=2)), eps, delta)


def sphere_min_dim(n: int, eps: float, delta: float = 0.1) -> int:
    """As `min_dim`, for squared chords after normalising.

    At ε = eps/(2+eps) the band tops out at 1 + eps, and its bottom is above 1 − eps.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.bounds.sphere_min_dim(1000, eps=0.3)
    4434
    """
    n, eps = whole_number(n, "n", least=2), number_between(eps, "eps", 0, 1)
    return dimension_for(sphere_vector_count(n), eps / (2 + eps), delta)
