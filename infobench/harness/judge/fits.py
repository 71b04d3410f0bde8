"""Power laws y = factor·x^exponent through a quantity's means, by least squares on logarithms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtrc, ndtri, stdtrit

from infobench.harness.errors import SweepError
from infobench.harness.judge.intervals import CONFIDENCE
from infobench.harness.judge.study import Quantity, groups_of, separating, unsolved, warn
from infobench.harness.labels import captions, check_parameters
from infobench.harness.table import beside
from infobench.harness.trial import describe

POOR_LEVEL = 0.01  # the chance that a true power law is said to fit badly
_POOR = "a power law fits badly"
_POOR_MISFIT = 0.05  # where no cell's noise is known
_RESAMPLES = 2000
_NEGLIGIBLE = 0.003  # a relative error that each mean is granted, however many trials it has
_MOST_DRAWS = 2**20  # at a time
_TAIL = (1 - CONFIDENCE) / 2


class Fit(NamedTuple):
    exponent: float = np.nan
    low: float = np.nan
    high: float = np.nan
    factor: float = np.nan
    points: int = 0
    misfit: float = np.nan  # the largest relative distance of a mean from the law
    note: str = ""


def fit_table(quantity: Quantity, x: str, by: Sequence[str]) -> pd.DataFrame:
    """A row for each series. Other swept parameters split the series further."""
    check_parameters([x, *by], quantity.cells)
    if left_out := unsolved(quantity):
        warn("Left out of the fit: %s.", left_out)
    cells = quantity.cells[quantity.cells[x].notna()]
    further, tied = separating(cells, x, by)
    if tied:
        warn("%s changes along with %s, so the exponent is of both.", " and ".join(tied), x)
    series = groups_of(cells, names := [*by, *further])
    fits = [_fit(quantity, *_points(quantity, own, x)) for _, own in series]
    if all(fit.points < 2 for fit in fits):
        raise SweepError(f"a power law needs {quantity.name} at two values of {x!r}, at least")
    for caption, fit in zip(captions(names, [key for key, _ in series]), fits, strict=True):
        if fit.note.startswith(_POOR):
            warn("%s: %s.", caption or quantity.name, fit.note)
    first = cells.loc[[own.index[0] for _, own in series], names]
    return beside(first.reset_index(drop=True), pd.DataFrame(fits))


def _points(quantity: Quantity, cells: pd.DataFrame, x: str) -> tuple[np.ndarray, pd.DataFrame]:
    """The logarithms of x, and the estimates there."""
    found = quantity.estimates.loc[cells.index].dropna(subset="mean")
    places = pd.to_numeric(cells.loc[found.index, x], errors="coerce").astype(float)
    for name, values in ((x, places), (f"the mean of {quantity.name}", found["mean"])):
        for cell in values.index[~((values > 0) & np.isfinite(values))]:
            raise SweepError(
                f"a power law needs positive numbers, but {name} is not one at "
                f"{describe(cells.loc[cell].dropna().to_dict())}; leave that out with 'where'"
            )
    return np.log(places.to_numpy()), found


def _fit(quantity: Quantity, x: np.ndarray, found: pd.DataFrame) -> Fit:
    if len(x) < 2:
        return Fit(points=len(x), note="fewer than two points")
    y, centred = np.log(found["mean"].to_numpy()), x - x.mean()
    weights = centred / (centred @ centred)
    exponent = weights @ (y - y[0])
    residuals = y - y.mean() - exponent * centred
    if quantity.is_threshold:
        trials = np.array([search.trials.max() for search in quantity.samples[found.index]])
    else:
        trials = found["count"].to_numpy()
    misfit = float(np.abs(np.expm1(residuals)).max())
    if trials.min() > 1:
        shifts, variances = _resampled(quantity, found["mean"], weights)
        below, above = _margins(shifts, weights**2 * variances, trials - 1)
        low, high = exponent + min(below, 0), exponent + max(above, 0)
        is_poor, notes = _lack_of_fit(centred, y, variances, trials - 1) < POOR_LEVEL, []
    else:
        spare = len(x) - 2
        error = np.sqrt(residuals @ residuals / spare * (weights @ weights)) if spare else np.nan
        margin = stdtrit(spare, 1 - _TAIL) * error
        low, high, is_poor = exponent - margin, exponent + margin, misfit > _POOR_MISFIT
        notes = ["a cell has one trial, so the scatter may be noise, and gives the interval"]
    if is_poor:
        notes.insert(0, f"{_POOR}, and is off by up to {100 * misfit:.3g}%")
    if len(x) == 2:
        notes.append("two points cannot test the law")
    factor = np.exp(y.mean() - exponent * x.mean())
    return Fit(exponent, low, high, factor, len(x), misfit, "; ".join(notes))


def _resampled(
    quantity: Quantity, means: pd.Series, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """With each cell's trials drawn again: the exponent's shifts, and each logarithm's variance."""
    rng = np.random.default_rng(0)  # the same trials give the same interval
    shifts, variances = np.zeros(_RESAMPLES), []
    for (cell, mean), weight in zip(means.items(), weights, strict=True):
        own = quantity.samples.loc[cell]
        draws = (
            own.resampled(rng, _RESAMPLES)
            if quantity.is_threshold
            else _resampled_means(own.to_numpy(), rng)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(draws.clip(0) / mean)
            shifts += weight * logs if abs(weight) > 1e-12 else 0
        variances.append(np.var(logs, where=np.isfinite(logs)))
    return shifts, np.array(variances)


def _resampled_means(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    # Drawing one fewer than there are gives the means their true variance.
    size = len(values) - 1
    step = max(_MOST_DRAWS // size, 1)
    counts = np.diff([*range(0, _RESAMPLES, step), _RESAMPLES])
    return np.concatenate([rng.choice(values, (count, size)).mean(axis=1) for count in counts])


def _margins(shifts: np.ndarray, shares: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Percentiles, stretched as far as Student's law is wider than the normal one."""
    # Where means of 0 leave the exponent open, it counts against both limits.
    margins = np.array(
        [
            np.quantile(np.where(np.isnan(shifts), end, shifts), share, method="nearest")
            for end, share in ((-np.inf, _TAIL), (np.inf, 1 - _TAIL))
        ]
    )
    if shares.sum() > 0:
        welchs = 1 / ((shares / shares.sum()) ** 2 / freedom).sum()
        margins *= stdtrit(welchs, _TAIL) / ndtri(_TAIL)
    return margins


def _lack_of_fit(x: np.ndarray, y: np.ndarray, variances: np.ndarray, freedom: np.ndarray) -> float:
    """The chance of means this far from any line: χ², allowing for estimated variances as Welch."""
    if not (spare := len(x) - 2):
        return 1.0
    scale = 1 / np.sqrt(variances + _NEGLIGIBLE**2)
    basis = np.linalg.qr(np.column_stack([scale, scale * x]))[0]
    residuals = scale * y - basis @ (basis.T @ (scale * y))
    doubt = ((1 - (basis**2).sum(axis=1)) ** 2 / freedom).sum()
    ratio = residuals @ residuals / (spare + 2 * doubt - 6 * doubt / (spare + 2))
    return fdtrc(spare, spare * (spare + 2) / (3 * doubt), ratio)
