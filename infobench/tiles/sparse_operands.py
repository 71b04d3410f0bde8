"""Sparse and smoothed rows, made ready for a product of features.

Let t(p, q) = a(p) + b(q) + scale·L(p)·R(q), and let two rows have the levels u and v wherever they
store nothing. With ΔL = L(p) − L(u) and ΔR = R(q) − R(v), which are 0 there,

    Σ L·R = Σ ΔL·ΔR + L(u)·Σ R + (Σ ΔL)·R(v):

a sparse product, and two more dense columns. Over an uneven background, a homogeneous term is
background·t(p/background, q/background), which is the same with a weight for each column.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from infobench.divergences.forms import Side
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.products import DOT, pack
from infobench.rows.smoothed import Smoothed
from infobench.tiles.postings import VECTOR_BYTES, Postings, Tail, invert

# For each row: its offset and mass; its relative error; and sizes that bound the absolute ones.
OFFSET, MASS, ERROR, OFFSET_SIZE, LEVEL_SIZE, SUM_SIZE, NORM_1, NORM_2, LARGEST = range(9)
# Added to sizes, for what underflows.
_TINY = 1e-150


@dataclass(frozen=True, eq=False)
class Expansion:
    """A term as a product of features, whose parts have this relative `error`."""

    sides: tuple[Side, Side]
    scale: float
    error: float
    is_centred: bool
    dtype: np.dtype

    @property
    def count(self) -> int:
        return len(self.sides[0].features)


class Operand(NamedTuple):
    """A block of rows: its packed head, its tail (by column, on the right), and its terms."""

    head: np.ndarray
    tail: Tail | Postings
    terms: np.ndarray


@np.errstate(all="ignore")
def operand(
    rows: Smoothed, position: int, expansion: Expansion, reference: float, head: np.ndarray
) -> Operand:
    """For the left (0) or right (1) argument. `head` lists the dense columns, in order."""
    stored, side, count = rows.stored, expansion.sides[position], expansion.count
    weights = np.empty(0) if rows.background is None else rows.background[stored.indices]
    entries = stored.data / weights if weights.size else stored.data.astype(np.float64, copy=False)

    def parts(x: np.ndarray) -> np.ndarray:
        found = np.empty((count + 1, len(x)))
        for line, part in zip(found, (*side.features, side.offset), strict=True):
            line[:] = part(x, reference) if part else 0.0
        if expansion.is_centred:
            found[:, x == reference] = 0.0
        return found

    dense = np.zeros((len(rows), (len(head) + 2) * count), expansion.dtype)
    lanes = 1 if count == 1 else VECTOR_BYTES // expansion.dtype.itemsize
    given = stored.indptr.astype(np.intp), stored.indices.astype(np.intp), readonly(entries)
    scale = 1.0 if position else expansion.scale
    settings = position, scale, expansion.error, rows.background_sum, lanes
    on_levels = readonly(rows.levels), parts(rows.levels)
    *tail, terms = _split((*given, parts(entries), weights), on_levels, head, settings, dense)
    listed = Postings(*invert(*tail, rows.shape[1])) if position else Tail(*tail)
    return Operand(pack(DOT, dense, position), listed, terms)


@kernel
def _split(
    given: tuple[np.ndarray, ...],
    on_levels: tuple[np.ndarray, np.ndarray],
    head: np.ndarray,
    settings: tuple[Any, ...],
    dense: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Put each ΔL or ΔR into `dense` or the `Tail`; return that, and the rows' terms."""
    (bounds, columns, entries, parts, weights), (levels, bases) = given, on_levels
    position, scale, error, whole, lanes = settings
    count, in_tail = len(parts) - 1, 0
    places = np.full(len(columns), -1, np.intp)
    for row in range(len(levels)):
        place = 0
        for at in range(bounds[row], bounds[row + 1]):
            while place < len(head) and head[place] < columns[at]:
                place += 1
            if place < len(head) and head[place] == columns[at]:
                places[at] = place
            else:
                in_tail += 1
    tail_bounds, tail_columns = np.zeros(len(bounds), np.intp), np.empty(in_tail, np.intp)
    tail, terms = np.zeros((in_tail, lanes), dense.dtype), np.empty((9, len(levels)))
    sums, filled = np.empty(count), 0
    for row in range(len(levels)):
        offset, mass = whole * bases[count, row], whole * levels[row]
        offset_size, norm_1, squares, largest = abs(offset), 0.0, 0.0, 0.0
        sums[:] = 0
        for at in range(np.uintp(bounds[row]), np.uintp(bounds[row + 1])):
            weight = weights[at] if weights.size else 1.0
            root, place = scale * math.sqrt(weight), places[at]
            offset += weight * (parts[count, at] - bases[count, row])
            offset_size += weight * (abs(parts[count, at]) + abs(bases[count, row]))
            mass += weight * (entries[at] - levels[row])
            for f in range(count):
                gap, size = parts[f, at] - bases[f, row], abs(parts[f, at]) + abs(bases[f, row])
                sums[f] += weight * gap
                norm_1, squares = norm_1 + weight * size, squares + weight * size * size
                largest = max(largest, size)
                if place < 0:
                    tail[filled, f] = root * gap
                else:
                    dense[row, (place + 2) * count + f] = root * gap
            if place < 0:
                tail_columns[filled], filled = columns[at], filled + 1
        tail_bounds[row + 1], level_size = filled, 0.0
        for f in range(count):
            base = bases[f, row]
            level_size += abs(base)
            if position:
                dense[row, f], dense[row, count + f] = whole * base + sums[f], base
            else:
                dense[row, f], dense[row, count + f] = scale * base, scale * sums[f]
        terms[OFFSET, row], terms[MASS, row] = offset, mass
        terms[ERROR, row] = error + (count * (bounds[row + 1] - bounds[row]) + 24) * 2.0**-53
        # Dividing by an uneven background rounds the entries, which close rows would show.
        rounded = 1e-18 * mass / terms[ERROR, row] if weights.size else 0.0
        terms[OFFSET_SIZE, row] = offset_size + rounded + 1e-250
        sum_size = norm_1 + position * whole * level_size
        for place, size in enumerate((level_size, sum_size, norm_1, math.sqrt(squares), largest)):
            terms[LEVEL_SIZE + place, row] = abs(scale) * size + _TINY
    return tail_bounds, tail_columns, tail, terms
