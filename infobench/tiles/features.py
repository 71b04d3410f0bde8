"""Features whose squared Euclidean distance is a divergence, to within a factor fixed in advance.

Where a divergence has a spectrum κ, its term is ∫ |√p·e^(iω ln p) − √q·e^(iω ln q)|² κ(ω) dω. A few
weighted frequencies stand in for the integral. The ratio of the two depends on ln(p/q) alone, so
its extremes over that one variable bracket every pair of rows, of any length.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from infobench.divergences.f_divergences import all_at_zero
from infobench.divergences.record import Divergence
from infobench.kernels.blas import single_threaded_blas
from infobench.kernels.compile import readonly
from infobench.kernels.elementary import log, series
from infobench.kernels.lanes import Lanes, fma, sqrt
from infobench.kernels.memory import allocate
from infobench.kernels.pointwise import Pointwise
from infobench.kernels.threads import run_tasks, spans
from infobench.rows.inputs import Rows, is_sparse

SMALLEST_TOL = 1e-6

Spectrum = Callable[[np.ndarray], np.ndarray]

# The ratio is even in ln(p/q). At these ends it is within 1e-9 of its limits at 0 and infinity.
_LOG_RATIOS = np.linspace(1e-5, 60, 2401)
_MARGIN = 1e-9
_ENTRIES_PER_TASK = 1 << 15


@dataclass(frozen=True, eq=False)
class Features:
    """For each coordinate p: √(wp) at frequency 0, and √(wp)·(cos, sin)(ω ln p) at the others.

    The squared distance between two rows' features is within 1 ± `error` times the divergence,
    up to the rounding of the features. Their squared length is Σw·Σp.
    """

    frequencies: np.ndarray
    weights: np.ndarray
    error: float

    @property
    def count(self) -> int:
        """Features for each coordinate."""
        return len(self.frequencies) + int(np.count_nonzero(self.frequencies))

    @property
    def bracket(self) -> tuple[float, float]:
        return 1 - self.error, 1 + self.error

    @cached_property
    def waves(self) -> list[Pointwise]:
        return [
            Pointwise(_wave, (math.sqrt(weight), frequency / math.pi, shift))
            if frequency
            else Pointwise(_root, (math.sqrt(weight),))
            for frequency, weight in zip(self.frequencies, self.weights, strict=True)
            for shift in ((0.5, 0.0) if frequency else (0.5,))
        ]

    def embed(self, rows: Rows, dtype: Any = None) -> Rows:
        """The features of non-negative rows, those of each coordinate side by side.

        They are computed in float64 and rounded to `dtype`, by default that of the rows.
        Sparse rows give sparse ones.
        """
        (n, d), count = rows.shape, self.count
        entries = rows.data if is_sparse(rows) else rows.reshape(-1)
        out = allocate((entries.size, count), dtype or rows.dtype, "raise tol or pass fewer rows")

        def fill(span: slice) -> None:
            for feature, wave in enumerate(self.waves):
                out[span, feature] = wave(entries[span])

        run_tasks(fill, spans(entries.size, _ENTRIES_PER_TASK))
        if not is_sparse(rows):
            return out.reshape(n, d * count)
        index = np.int32 if max(d * count, out.size) < 2**31 else np.int64
        columns, firsts = np.empty(out.shape, index), rows.indices.astype(index) * count
        for feature in range(count):
            np.add(firsts, feature, out=columns[:, feature])
        bounds = rows.indptr.astype(index) * count
        return csr_array((out.reshape(-1), columns.reshape(-1), bounds), shape=(n, d * count))


def fewest_features(divergence: Divergence, tol: float) -> Features:
    """The fewest features a coordinate whose `error` is at most `tol`."""
    if divergence.spectrum is all_at_zero:
        return Features(np.zeros(1), np.ones(1), 0.0)
    if divergence.spectrum is None:
        raise ValueError(
            f"{divergence.name} has no known feature map; js, triangular and sqhellinger have one"
        )
    if tol < SMALLEST_TOL:
        raise ValueError(f"tol must be at least {SMALLEST_TOL:g}; got {tol:g}")
    count = 1
    while best_features(divergence.spectrum, count).error > tol:
        count += 1
    return best_features(divergence.spectrum, count)


@cache
def best_features(spectrum: Spectrum, count: int) -> Features:
    """The `count` features with the least worst error, by Remez's exchange algorithm."""
    if count <= 2:
        frequencies = np.array([0.4 * (count - 1)])
    else:  # start from the best set of one fewer: mirror it, and respace it
        fewer = best_features(spectrum, count - 1).frequencies
        mirrored = np.union1d(-fewer, fewer)
        places = np.linspace(0, count - 2, count)[count // 2 :]
        frequencies = np.interp(places, np.arange(count - 1), mirrored) * (1 + 0.5 / count)
        frequencies[: count % 2] = 0.0

    with single_threaded_blas():
        terms = _exact_terms(spectrum)
        chosen, signs = np.arange(0, len(terms), 4), None
        for _ in range(5):
            frequencies, weights = _fit(_LOG_RATIOS[chosen], terms[chosen], frequencies, signs)
            errors = frequency_terms(_LOG_RATIOS, frequencies) @ weights / terms - 1
            runs = np.split(np.arange(len(errors)), np.flatnonzero(np.diff(errors > 0)) + 1)
            chosen = np.array([run[abs(errors[run]).argmax()] for run in runs])
            signs = np.sign(errors[chosen])
    # Between grid points a smooth curve strays by an eighth of its second difference: allow twice.
    worst = (abs(errors) + abs(np.diff(np.pad(errors, 1, "reflect"), 2)) / 4).max()
    return Features(readonly(frequencies), readonly(weights), float(worst) + _MARGIN)


def frequency_terms(log_ratios: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """|√p·e^(iω ln p) − √q·e^(iω ln q)|² where p + q = 1, for each ln(p/q) and each ω."""
    half = log_ratios[:, None] / 2
    return 2 * (np.sinh(half / 2) ** 2 + np.sin(half * frequencies) ** 2) / np.cosh(half)


@cache
def _exact_terms(spectrum: Spectrum) -> np.ndarray:
    """The integral, by the trapezoid rule, which converges geometrically for these spectra."""
    step = 1 / 16
    frequencies = np.arange(step / 2, 12, step)
    return frequency_terms(_LOG_RATIOS, frequencies) @ (2 * step * spectrum(frequencies))


def _fit(
    log_ratios: np.ndarray, terms: np.ndarray, frequencies: np.ndarray, signs: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Gauss–Newton for errors that are least in square, or else of one size and the given signs."""
    ones = np.ones(len(terms))
    slopes = (log_ratios / np.cosh(log_ratios / 2) / terms)[:, None]
    for _ in range(100):
        basis = frequency_terms(log_ratios, frequencies) / terms[:, None]
        basis = basis if signs is None else np.column_stack([basis, signs])
        solution = np.linalg.lstsq(basis, ones)[0]
        weights = solution[: len(frequencies)]
        by_log_frequency = (
            slopes * np.sin(log_ratios[:, None] * frequencies) * frequencies * weights
        )
        jacobian = np.column_stack([by_log_frequency, basis])
        step = np.linalg.lstsq(jacobian, ones - basis @ solution)[0][: len(frequencies)]
        if abs(step).max() < (1e-3 if signs is None else 1e-6):
            return frequencies, weights
        frequencies = frequencies * np.exp(step / max(1, 5 * abs(step).max()))
    raise ArithmeticError(f"the search for {len(frequencies)} frequencies did not converge")


def _root(p: Lanes, _: Lanes, amplitude: Lanes) -> Lanes:
    return amplitude * sqrt(p)


def _wave(p: Lanes, _: Lanes, amplitude: Lanes, rate: Lanes, shift: Lanes) -> Lanes:
    """amplitude·√p·sin(π·(rate·ln p + shift)). The logarithm is finite at 0, where √p wins."""
    half_turns = fma(rate, log(p), shift)
    whole = half_turns + 1.5 * 2.0**52  # rounds, and leaves the parity in the last bit
    rest = half_turns - (whole - 1.5 * 2.0**52)
    sine = rest * series(rest * rest, _sine_coefficient, (0, 0.25), 9)
    return ((amplitude * sqrt(p) * sine).bits() + (whole.bits() << 63)).from_bits()


def _sine_coefficient(k: int) -> float:
    return (-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1)
