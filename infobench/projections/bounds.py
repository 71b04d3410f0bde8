"""The Johnson–Lindenstrauss bounds, and the dimensions that they call for."""

import math

from infobench.kernels.arguments import number_between, whole_number


def rate(eps: float) -> float:
    """g(ε) = ε²/2 − ε³/3."""
    return eps**2 / 2 - eps**3 / 3


def failure_bound(vectors: int, k: int, eps: float) -> float:
    """A bound on the chance that any of so many squared norms leaves 1 ± eps in k dimensions."""
    return 2 * vectors * math.exp(-k * rate(eps) / 2)


def pair_count(n: int) -> int:
    return n * (n - 1) // 2


def sphere_vector_count(n: int) -> int:
    """How many norms the proof on the sphere must preserve: each point's, and three a pair."""
    return n + 3 * pair_count(n)


def sphere_band(eps: float) -> tuple[float, float]:
    """Where squared chord ratios lie once those norms are within 1 ± eps, for eps < ½."""
    return (1 - 2 * eps) / (1 - eps**2), (1 + eps) / (1 - eps)


def remaining_eps(eps: float, bracket: tuple[float, float]) -> float:
    """The widest 1 ± ε that, times any factor within `bracket`, stays within 1 ± eps."""
    return min((1 + eps) / bracket[1] - 1, 1 - (1 - eps) / bracket[0])


def dimension_for(vectors: int, eps: float, delta: float) -> int:
    """The smallest k at which `failure_bound` is at most `delta`."""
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
    return dimension_for(
        pair_count(whole_number(n, "n", least=2)),
        number_between(eps, "eps", 0, 1),
        number_between(delta, "delta", 0, 1),
    )


def sphere_min_dim(n: int, eps: float, delta: float) -> int:
    """As `min_dim`, for squared chords after normalising. At ε = eps/(2+eps) the band tops out
    at 1 + eps, and its bottom is above 1 − eps."""
    return dimension_for(sphere_vector_count(n), eps / (2 + eps), delta)
