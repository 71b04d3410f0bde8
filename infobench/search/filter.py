"""A 16-bit filter with a proven bound: for each query, the few rows that may be its nearest.

Each segment a of a lifted row is stored as step·codes, with a step such that ‖a‖ ≤ N·step and the
codes are off by at most h in length. Then by Cauchy–Schwarz

    |⟨a, b⟩ − step_a·step_b·⟨codes_a, codes_b⟩| ≤ step_a·step_b·(2Nh + h²).

Rounding can leave H = √length/2, but nearly always leaves far less, and h is that usual figure. A
segment that misses it gets four times the step; it is then shorter by enough to make up for H.
The integer product is exact, since (N + H)² < 2³¹. That gives each pair a lower and an upper bound.
A row is left out only if its lower bound is above the upper bounds of k others.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import register_jitable

from infobench.divergences.record import Divergence
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.products import aligned_empty
from infobench.kernels.threads import run_tasks, spans
from infobench.search.heaps import NOBODY, offer_bound
from infobench.search.lifting import Lifted, Lifting, largest_sum, lifting_for
from infobench.search.scan import HEIGHT, SEGMENT, WIDTH, scan_one, scan_strip, words_for
from infobench.tiles.poles import pole_masks

# Among fewer, a filter leaves out too little to repay its making.
FEW_ROWS = 64
_LENGTH, _LARGEST_CODE = 46000.0, 32767.0
# A panel of rows is lifted at once, which past this depth would take too much memory.
_DEEPEST = 1 << 17
_ENTRIES_PER_TASK = 1 << 17
# So many bytes of panels stay in the second-level cache while all queries pass over them.
_CHUNK_BYTES = 1 << 17


class Coded(NamedTuple):
    """Rows as one argument of the filter."""

    # Queries: a line of words each. Rows: panels, as `scan` reads them.
    words: np.ndarray
    # The length of each row's steps, its lowest possible offset, and how much higher that may be.
    terms: np.ndarray
    poles: np.ndarray
    masses: np.ndarray
    least_and_most: tuple[float, float]


class Shortlist(NamedTuple):
    """Pairs (queries[i], rows[i]), by query, except for the `crowded` queries.

    Those have a row of `marks` each, with a bit for every row that was searched.
    """

    queries: np.ndarray
    rows: np.ndarray
    crowded: np.ndarray
    marks: np.ndarray


class Filter:
    """Codes queries and rows, and lists the pairs that need an exact value.

    Examples
    --------
    >>> import numpy as np
    >>> import infobench as ib
    >>> rows, queries = np.array([[0.1, 0.9], [0.5, 0.5], [0.8, 0.2]]), np.array([[0.6, 0.4]])
    >>> filter = Filter.of(ib.kl, rows)
    >>> filter.shortlist(filter.code(queries, 0), filter.code(rows, 1), k=1).rows
    array([1])
    """

    def __init__(self, lifting: Lifting, sample: np.ndarray) -> None:
        self.lifting = lifting
        length, segments = min(lifting.depth, SEGMENT), -(-lifting.depth // SEGMENT)
        # The last part covers the features' own errors, and float32's in `scan`.
        self.bias = math.ceil(2 * _LENGTH * _usual_error(length) + length / 4) + 256 * (
            7 + segments
        )
        # A feature's size can move from one side to the other; the bound is best when they match.
        with np.errstate(all="ignore"):
            left, right = (abs(lifting.lift(sample, side).features).mean(axis=0) for side in (0, 1))
            balance = np.sqrt(right / left)
        usable = (balance > 1e-100) & (balance < 1e100)
        balance[~usable] = np.median(balance[usable]) if usable.any() else 1.0
        self.weights = balance * lifting.scale, 1 / balance

    @classmethod
    def of(cls, divergence: Divergence, rows: np.ndarray, waves: int = 3) -> Filter | None:
        """The filter that suits these dense, checked rows; None if the divergence has none."""
        lifting = lifting_for(divergence, rows, waves)
        if lifting is None or lifting.depth > _DEEPEST:
            return None
        return cls(lifting, np.ascontiguousarray(rows[:: len(rows) // 64 + 1]))

    def code(self, rows: np.ndarray, position: int, kept: Lifted | None = None) -> Coded:
        """Dense, checked rows as queries (0), D's left argument, or as rows to search (1).

        They need not be lifted again if they are `kept` so.
        """
        count, lifting, width = len(rows), self.lifting, WIDTH if position else 1
        shape = (-(-count // width), words_for(lifting.depth), width)
        words, terms = aligned_empty(shape, np.dtype(np.int32)), np.empty((count, 3))

        def fill(span: slice) -> tuple[np.ndarray, np.ndarray]:
            lifted = (
                Lifted(*(x[span] for x in kept)) if kept else lifting.lift(rows[span], position)
            )
            panels = words[span.start // width : -(-span.stop // width)]
            quantise(*lifted[:3], self.weights[position], panels, terms[span])
            return pole_masks(lifting.divergence, rows[span], position), lifted.masses

        step = (_ENTRIES_PER_TASK // lifting.depth // WIDTH + 1) * WIDTH
        parts = zip(*run_tasks(fill, spans(count, step)), strict=True)
        poles, masses = map(np.concatenate, parts)
        extremes = float(masses.min()), float(masses.max())
        return Coded(words if position else words[:, :, 0], terms, poles, masses, extremes)

    def code_queries(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The words and terms alone of a block of queries, which is all that `scan` needs."""
        words = np.empty((len(queries), words_for(self.lifting.depth), 1), np.int32)
        terms = np.empty((len(queries), 3))
        quantise(*self.lifting.lift(queries, 0)[:3], self.weights[0], words, terms)
        return words[:, :, 0], terms

    def shortlist(
        self,
        queries: Coded,
        rows: Coded,
        k: int,
        limit: float = math.inf,
        part: slice = slice(None),
        longest: int = NOBODY,
    ) -> Shortlist:
        """Pairs that include each query's k nearest rows with a finite divergence ≤ `limit`.

        It runs on one thread, over a `part` of the rows that starts at a multiple of `WIDTH`.
        A query is crowded if its list would be past the `longest`, or take too much room.
        """
        largest = largest_sum(self.lifting.divergence, limit)
        bracket = *map(float, (*self.lifting.bracket, largest)), *rows.least_and_most
        start, stop, _ = part.indices(len(rows.terms))
        room = min(2 * k + 256 + min((stop - start) // 32, 8192, 2 * longest), 2 * (stop - start))
        settings = start, stop, self.bias, k, bracket, room, longest
        i, j, crowded, marks = _shortlist(tuple(map(readonly, queries[:4])), rows[:3], settings)
        return Shortlist(i, j, np.flatnonzero(crowded), marks[crowded].view(np.uint64))


@register_jitable
def _usual_error(length: int) -> float:
    """Three standard deviations above the mean length of so many rounding errors, or H."""
    return min(math.sqrt(length) / 2, math.sqrt(length / 12) + 0.4)


@kernel(fastmath=("reassoc",))
def _code_segment(x: np.ndarray, length: int, allowed: float, codes: np.ndarray) -> float:
    """Code x[:length] with a squared error that is `allowed`; returns the step, 0 out of range."""
    square, peak_bits = 0.0, np.int32(0)
    for k in range(length):
        square += x[k] * x[k]
        bits = np.float32(abs(x[k])).view(np.int32)  # the maximum of floats would not vectorise
        peak_bits = bits if bits > peak_bits else peak_bits
    # Within these ranges nothing in `scan` overflows or underflows.
    if not square < 2.0**110:
        return 0.0
    peak = float(np.int32(peak_bits).view(np.float32))
    least = max(math.sqrt(square) / _LENGTH, peak / _LARGEST_CODE, 2.0**-55)
    for factor in (1.000001, 1.003, 1.007, 4.0):
        step, error = float(np.float64(np.float32(least * factor))), 0.0
        for k in range(length):
            code = np.rint(x[k] * (1 / step))
            codes[k], error = np.int32(code), error + (x[k] * (1 / step) - code) ** 2
        if error <= allowed:
            break
    return step


@kernel
def quantise(
    features: np.ndarray,
    offsets: np.ndarray,
    errors: np.ndarray,
    weights: np.ndarray,
    panels: np.ndarray,
    terms: np.ndarray,
) -> None:
    """Code lifted rows, with their features times `weights`, into `panels` and `terms`."""
    count, depth = features.shape
    pairs, segments, width = (depth + 1) // 2, -(-depth // SEGMENT), panels.shape[2]
    x, codes = np.empty(SEGMENT), np.zeros(SEGMENT + 1, np.int32)
    allowed = _usual_error(min(depth, SEGMENT)) ** 2 + 1e-6
    for row in range(len(panels) * width):
        panel, lane, steps = np.uintp(row // width), np.uintp(row % width), 0.0
        in_range = row < count and errors[row] < 2.0**90 and abs(offsets[row]) < 2.0**110
        for segment in range(segments if in_range else 0):
            first, length = np.uintp(segment * SEGMENT), min(SEGMENT, depth - segment * SEGMENT)
            for k in range(length):
                x[k] = features[row, first + np.uintp(k)] * weights[first + np.uintp(k)]
            step = _code_segment(x, length, allowed, codes)
            if step == 0:
                in_range = False
                break
            codes[length], steps = 0, steps + step * step
            for k in range((length + 1) // 2):
                word = (codes[2 * k] & 0xFFFF) | (codes[2 * k + 1] << 16)
                panels[panel, (first >> np.uintp(1)) + np.uintp(k), lane] = word
            panels[panel, pairs + segment, lane] = np.float32(step).view(np.int32)
        for k in range(0 if in_range else pairs + segments):
            panels[panel, k, lane] = 0
        lowest = math.inf  # for the spare lanes
        if row < count:
            error = errors[row] + abs(offsets[row]) * 2.0**-23 * (3 + segments) + 2.0**-120
            own = (math.sqrt(steps), offsets[row] - error, 2 * error)
            terms[row, 0], terms[row, 1], terms[row, 2] = (
                own if in_range else (0.0, -math.inf, math.inf)
            )
            lowest = terms[row, 1]
        panels[panel, pairs + segments, lane] = np.float32(lowest).view(np.int32)


@kernel
def scan_limit(reach: float, offset: float) -> float:
    """What `scan` compares with, rounded up, for lifted values up to `reach`."""
    return (reach - offset) + (abs(reach) + abs(offset)) * 2.0**-22


@kernel
def _shortlist(
    coded_queries: tuple[Any, ...], coded_rows: tuple[Any, ...], settings: tuple[Any, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Scan rows[start:stop] for each query, under a limit that falls as its heap of k fills.

    Rows that pass are listed, or marked once the query has more than `room` of them.
    """
    (queries, query_terms, query_poles, masses), (panels, terms, poles) = coded_queries, coded_rows
    start, stop, bias, k, (low, high, largest, least, most), room, longest = settings
    count, first_panel, last_panel = len(queries), start // WIDTH, -(-stop // WIDTH)
    uppers = np.empty((count, k))
    lowers, listed = np.empty((count, room + WIDTH)), np.empty((count, room + WIDTH), np.intp)
    sizes, crowded = np.empty(count, np.intp), np.empty(count, np.bool_)
    limits, stretches = np.empty(count, np.float32), np.empty(count)
    for query in range(count):
        # By each query's own mass, so that its list does not depend on the others in its block.
        lightest, heaviest = low * (masses[query] + least), high * (masses[query] + most)
        stretches[query], reach = (
            heaviest / lightest if lightest > 0 else math.inf,
            largest * heaviest,
        )
        for place in range(k):
            uppers[query, place] = reach
        sizes[query], crowded[query] = 0, False
        limits[query] = scan_limit(reach, query_terms[query, 1])
    values, hits = np.empty((HEIGHT, WIDTH), np.float32), np.empty(HEIGHT, np.int32)
    # A word for each panel. Only the rows of crowded queries are ever touched.
    marks = np.empty((count, (last_panel - first_panel + 3) & -4), np.uint16)
    chunk = min(_CHUNK_BYTES // panels.strides[0] + 1, 64)
    chunks = -(-(last_panel - first_panel) // chunk)
    for turn in range(chunks):
        # A prime stride scatters the visits, or sorted rows would each beat all before them.
        begin = first_panel + turn * 2654435761 % chunks * chunk
        end, top = min(begin + chunk, last_panel), 0
        while top < count:
            height, panel = HEIGHT if top + HEIGHT <= count else 1, begin
            while True:
                if height == 1:
                    panel = scan_one(queries, top, limits, panels, panel, end, bias, values, hits)
                else:
                    panel = scan_strip(queries, top, limits, panels, panel, end, bias, values, hits)
                if panel == end:
                    break
                for strip_row in range(height):
                    i = np.uintp(top + strip_row)
                    mask = np.intp(hits[strip_row]) & ((1 << min(stop - panel * WIDTH, WIDTH)) - 1)
                    if crowded[i]:  # a few of its many hits are enough to lower its limit
                        marks[i, np.uintp(panel - first_panel)] = mask
                        mask &= 0 if panel & 7 else -mask
                    while mask:
                        lane = trailing_zeros(mask)
                        j, mask = np.uintp(panel * WIDTH + lane), mask & (mask - 1)
                        if values[strip_row, lane] > limits[i]:
                            continue
                        word = 0
                        while word < poles.shape[1] and not query_poles[i, word] & poles[j, word]:
                            word += 1
                        if word < poles.shape[1]:
                            continue
                        lower = values[strip_row, lane] + query_terms[i, 1]
                        if not crowded[i]:
                            lowers[i, sizes[i]], listed[i, sizes[i]] = lower, j
                            sizes[i] += 1
                        spread = 2.001 * bias * query_terms[i, 0] * terms[j, 0]
                        upper = (lower + spread + query_terms[i, 2] + terms[j, 2]) * stretches[i]
                        if upper < uppers[i, 0]:
                            limits[i] = scan_limit(
                                offer_bound(uppers, np.intp(i), upper), query_terms[i, 1]
                            )
                    if sizes[i] > room:
                        sizes[i] = keep_below(lowers, listed, i, sizes[i], uppers[i, 0])
                        if sizes[i] > room - room // 4:
                            _mark(marks[i], listed[i, : sizes[i]], start)
                            sizes[i], crowded[i] = 0, True
                panel += 1
            top += height
    total = 0
    for query in range(count):
        sizes[query] = keep_below(lowers, listed, np.uintp(query), sizes[query], uppers[query, 0])
        if sizes[query] > longest:
            _mark(marks[query], listed[query, : sizes[query]], start)
            sizes[query], crowded[query] = 0, True
        total += sizes[query]
    left, right, total = np.empty(total, np.intp), np.empty(total, np.intp), 0
    for query in range(count):
        for place in range(sizes[query]):
            left[total], right[total] = query, listed[query, place]
            total += 1
    return left, right, crowded, marks


@kernel
def _mark(marks: np.ndarray, rows: np.ndarray, start: int) -> None:
    """Turn a query's list of rows into bits."""
    for word in range(len(marks)):
        marks[word] = 0
    for row in rows:
        marks[(row - start) // WIDTH] |= 1 << (row - start) % WIDTH


@kernel
def keep_below(lowers: np.ndarray, listed: np.ndarray, i: int, size: int, limit: float) -> int:
    """Drop from a query's list the rows that its limit has since ruled out."""
    kept = 0
    for place in range(size):
        lowers[i, kept], listed[i, kept] = lowers[i, place], listed[i, place]
        kept += not lowers[i, kept] > limit
    return kept
