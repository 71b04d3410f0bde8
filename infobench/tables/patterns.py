"""Patterns in a row or column of numbers that tell what they stand for."""

import numpy as np


def are_whole(values: np.ndarray) -> bool:
    return bool((values == np.floor(values)).all())


def are_distinct(values: np.ndarray) -> bool:
    return len(np.unique(values)) == len(values)


def rise(values: np.ndarray, least: int = 3) -> bool:
    return len(values) >= least and bool((values[1:] > values[:-1]).all())


def step_evenly(values: np.ndarray) -> bool:
    return len(values) > 2 and values[0] != values[1] and bool(np.ptp(np.diff(values)) == 0)


def count_up(values: np.ndarray) -> bool:
    return len(values) > 1 and bool((np.diff(values) == 1).all())


def are_years(values: np.ndarray, first: int = 1900, last: int = 2100) -> bool:
    return len(values) > 0 and are_whole(values) and first <= values.min() <= values.max() <= last


def are_shares(values: np.ndarray) -> bool:
    """Whether a row, or each row of a matrix, sums to 1 or to 100 but for rounding."""
    sums = values.sum(axis=-1)
    return bool((abs(sums - 1) < 0.02).all() or (abs(sums - 100) < 0.5).all())


def have_one_sum(sums: np.ndarray) -> bool:
    """Whether these are the sums of shares, of parts per million, or of counts at one depth."""
    is_depth = len(sums) > 2 and sums[0] >= 100 and np.ptp(sums) <= 1e-9 * sums[0]
    return len(sums) > 1 and (is_depth or are_shares(sums[:, None]) or np.allclose(sums, 1e6, 1e-3))
