"""The rows that come first by their 16-bit codes alone, where a guess will do."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from infobench.kernels.compile import kernel
from infobench.search.filter import Coded
from infobench.search.heaps import empty_heaps, offer, sort_heaps
from infobench.search.scan import HEIGHT, WIDTH, scan_one, scan_strip

# So many bytes of panels stay in the second-level cache while all queries pass over them.
_CHUNK_BYTES = 1 << 17


def first_by_codes(
    queries: np.ndarray, rows: Coded, bias: int, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """For the words of each query, the k least lower bounds and their rows, in order.

    The bounds lack the query's own offset, and poles are ignored. It runs on one thread.
    """
    values, ids = empty_heaps(len(queries), k, np.inf)
    _offer_rows(np.ascontiguousarray(queries), rows.words, len(rows.terms), bias, values, ids)
    sort_heaps(values, ids)
    return values, ids


@kernel
def _offer_rows(
    queries: np.ndarray, panels: np.ndarray, n: int, bias: int, heaps: np.ndarray, ids: np.ndarray
) -> None:
    count, k = heaps.shape
    limits = np.empty(count, np.float32)
    for query in range(count):
        limits[query] = np.inf
    values, hits = np.empty((HEIGHT, WIDTH), np.float32), np.empty(HEIGHT, np.int32)
    chunk = _CHUNK_BYTES // panels.strides[0] + 1
    for begin in range(0, len(panels), chunk):
        end, top = min(begin + chunk, len(panels)), 0
        while top < count:
            height, panel = HEIGHT if top + HEIGHT <= count else 1, begin
            while True:
                if height == 1:
                    panel = scan_one(queries, top, limits, panels, panel, end, bias, values, hits)
                else:
                    panel = scan_strip(queries, top, limits, panels, panel, end, bias, values, hits)
                if panel == end:
                    break
                for place in range(height):
                    i = top + place
                    mask = np.intp(hits[place]) & ((1 << min(n - panel * WIDTH, WIDTH)) - 1)
                    while mask:
                        lane, mask = trailing_zeros(mask), mask & (mask - 1)
                        if values[place, lane] <= limits[i]:
                            value = np.float64(values[place, lane])
                            offer(heaps, ids, i, k, value, panel * WIDTH + lane)
                            limits[i] = heaps[i, 0]
                panel += 1
            top += height
