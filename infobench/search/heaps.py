"""The k smallest (value, id) pairs of each query, as rows of max-heaps."""

import numpy as np

from infobench.kernels.compile import kernel

# Fills the places that nothing has taken. It sorts after every real id.
NOBODY = np.iinfo(np.intp).max
_FEW = 32


def empty_heaps(count: int, k: int, limit: float) -> tuple[np.ndarray, np.ndarray]:
    """Values and ids that accept only values up to `limit`."""
    values, ids = np.empty((count, k)), np.empty((count, k), np.intp)
    values.fill(limit)  # np.full takes three times as long for one query
    ids.fill(NOBODY)
    return values, ids


@kernel
def offer(values: np.ndarray, ids: np.ndarray, row: int, size: int, value: float, id: int) -> None:
    """Replace the largest of a row's first `size` pairs, if this one is smaller."""
    if not (value < values[row, 0] or (value == values[row, 0] and id < ids[row, 0])):
        return
    place, one = np.uintp(0), np.uintp(1)
    while True:
        child = place + place + one
        if child >= np.uintp(size):
            break
        other = min(child + one, np.uintp(size - 1))
        a, b = values[row, child], values[row, other]
        child += np.uintp((b > a) | ((b == a) & (ids[row, other] > ids[row, child])))
        larger = values[row, child]
        if larger < value or (larger == value and ids[row, child] < id):
            break
        values[row, place], ids[row, place], place = larger, ids[row, child], child
    values[row, place], ids[row, place] = value, id


@kernel
def offer_bound(bounds: np.ndarray, row: int, value: float) -> float:
    """As `offer`, for a value that has no id and is below a row's largest; returns the new one."""
    k, place, one = np.uintp(bounds.shape[1]), np.uintp(0), np.uintp(1)
    if k <= _FEW:  # kept in falling order, which needs no branch on the values
        for at in range(k - one):
            bounds[row, at] = max(min(bounds[row, at], value), bounds[row, at + one])
        bounds[row, k - one] = min(bounds[row, k - one], value)
        return bounds[row, 0]
    while place + place + one < k:
        child = place + place + one
        child += np.uintp(bounds[row, min(child + one, k - one)] > bounds[row, child])
        if bounds[row, child] <= value:
            break
        bounds[row, place], place = bounds[row, child], child
    bounds[row, place] = value
    return bounds[row, 0]


@kernel
def offer_all(
    values: np.ndarray, ids: np.ndarray, rows: np.ndarray, offered: np.ndarray, names: np.ndarray
) -> None:
    """Offer each (offered[k], names[k]) to the heap rows[k]."""
    for k in range(len(rows)):
        offer(values, ids, rows[k], values.shape[1], offered[k], names[k])


@kernel
def sort_heaps(values: np.ndarray, ids: np.ndarray) -> None:
    """Put each heap in ascending order, by value and then by id."""
    for row in range(len(values)):
        for last in range(values.shape[1] - 1, 0, -1):
            value, id = values[row, last], ids[row, last]
            values[row, last], ids[row, last] = values[row, 0], ids[row, 0]
            offer(values, ids, row, last, value, id)
