"""The sets on which divergences are defined, and the check that rows lie in them."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from infobench.kernels.compile import kernel
from infobench.kernels.threads import run_tasks, shares, spans
from infobench.rows.containers import labels_along, refuse_topic_pairs, unwrapped
from infobench.rows.inputs import Rows, as_dense, is_logits, is_smoothed, row_spans, row_sums

_LARGEST = sys.float_info.max
_ENTRIES_PER_TASK = 1 << 17, 1 << 22  # at least, and at most


@kernel(fastmath=("reassoc",))
def all_valid(entries: np.ndarray, width: int, low: float, high: float, slack: float) -> bool:
    """Whether flattened rows lie in [low, high] and sum to 1 within `slack`."""
    inside, step = (
        True,
        width if width > 128 else width << 5,
    )  # so that rows are still in cache for their sums
    for first in range(0, entries.size, step):
        last = min(first + step, entries.size)
        for entry in range(np.uintp(first), np.uintp(last)):
            inside &= (entries[entry] >= low) & (entries[entry] <= high)
        for start in range(first, last if slack < math.inf else first, width):
            total = 0.0
            for column in range(width):
                total += entries[np.uintp(start + column)]
            inside &= abs(total - 1.0) <= slack
    return inside


@dataclass(frozen=True)
class Domain:
    """Rows with entries in [low, high], whose sums are within `slack` of 1.

    `admits` narrows it further: it tells, entry by entry, where a user's function is defined.
    """

    requirement: str
    low: float = -_LARGEST
    high: float = _LARGEST
    slack: float = math.inf
    admits: Callable[[np.ndarray], np.ndarray] | None = None
    # The coordinates' names, if the divergence was built from labelled data.
    labels: tuple[Any, ...] | None = None

    @property
    def is_simplex(self) -> bool:
        return self.slack < math.inf

    def is_edge(self, entry: float) -> bool:
        """Whether the entry is in the domain, with its outside just to one side."""
        inside = self.contains(entry + np.array([0, -1e-9, 1e-9]))
        return bool(inside[0] and not inside.all())

    def inner(self, entries: np.ndarray) -> np.ndarray:
        """These entries, with a typical one of the others in place of each that is on an edge."""
        on_edge = np.isin(entries, [edge for edge in (0.0, 1.0) if self.is_edge(edge)])
        return np.where(on_edge, 0.5 if on_edge.all() else entries[~on_edge].max(), entries)

    def check_labels(self, data: Any, name: str) -> None:
        """Refuse labelled data whose coordinates are not the divergence's own, or not shares."""
        if type(data) is np.ndarray:
            return
        if self.is_simplex:
            refuse_topic_pairs(data, name)
        given = None if self.labels is None else labels_along(unwrapped(data, name), -1)
        if self.labels is not None and given is not None and tuple(given) != self.labels:
            raise ValueError(
                f"the divergence was built for the coordinates {list(self.labels[:5])}, but "
                f"{name} has {given[:5].tolist()} (the first 5 at most); select the same "
                "labels in the same order, or pass .to_numpy() to pair them by position"
            )

    def check(self, rows: Rows, name: str) -> None:
        """Raise a ValueError that names the first place at which `rows` leave the domain."""
        if is_logits(rows):
            rows.check()
        elif is_smoothed(rows):
            if len(rows) and not self._surely_holds(rows):
                blocks = spans(len(rows), _ENTRIES_PER_TASK[0] // rows.shape[1])
                run_tasks(lambda s: self._check_dense(as_dense(rows[s]), name, s.start), blocks)
        elif type(rows) is not np.ndarray:
            blocks = row_spans(rows.indptr, _ENTRIES_PER_TASK[0] // 2)
            run_tasks(lambda span: self._check_sparse(rows, name, span), blocks)
        elif rows.size <= 2 * _ENTRIES_PER_TASK[0]:
            self._check_dense(rows, name, 0)
        else:
            blocks = shares(len(rows), *(size / rows.shape[1] for size in _ENTRIES_PER_TASK))
            run_tasks(lambda span: self._check_dense(rows[span], name, span.start), blocks)

    def _surely_holds(self, rows: Rows) -> bool:
        """Whether smoothed rows are inside, as far as that shows without expanding them."""
        shares = np.ones(1) if rows.background is None else rows.background
        if self.admits is None:
            ends = np.outer([rows.levels.min(), rows.levels.max()], [shares.min(), shares.max()])
        elif rows.background is None or np.ptp(rows.levels) == 0:
            ends = np.outer(np.unique(rows.levels), shares)
        else:
            return False
        if not (self.contains(ends.ravel()).all() and self.contains(rows.buffer).all()):
            return False
        return not self.is_simplex or bool((abs(rows.sum(axis=1) - 1) <= self.slack).all())

    def _check_dense(self, block: np.ndarray, name: str, first_row: int) -> None:
        entries, width = block.ravel(), block.shape[1]
        if all_valid(entries, width, self.low, self.high, self.slack) and self.admits is None:
            return
        for entry in np.flatnonzero(~self.contains(entries))[:1]:
            self._refuse(name, first_row + entry // width, entry % width, entries[entry])
        if self.is_simplex:
            self._check_sums(block.sum(axis=1, dtype=np.float64), name, first_row)

    def _check_sparse(self, rows: Rows, name: str, span: slice) -> None:
        first, bounds = rows.indptr[span.start], rows.indptr[span.start : span.stop + 1]
        entries = rows.data[first : bounds[-1]]
        for entry in first + np.flatnonzero(~self.contains(entries))[:1]:
            row = np.searchsorted(rows.indptr, entry, side="right") - 1
            self._refuse(name, row, rows.indices[entry], rows.data[entry])
        if not self.contains(np.zeros(1))[0]:
            for row in span.start + np.flatnonzero(np.diff(bounds) < rows.shape[1])[:1]:
                self._refuse(name, row, np.argmin(rows[[row]].toarray() != 0), 0.0)
        if self.is_simplex:
            self._check_sums(row_sums(entries, bounds - first), name, span.start)

    def contains(self, entries: np.ndarray) -> np.ndarray:
        inside = (entries >= np.float64(self.low)) & (entries <= np.float64(self.high))
        return inside if self.admits is None else inside & self.admits(entries)

    def _refuse(self, name: str, row: int | np.integer, column: int | np.integer, x: float) -> None:
        kind = "NaN" if np.isnan(x) else "infinite" if np.isinf(x) else f"{float(x):.6g}"
        kind = f"negative ({kind})" if -math.inf < x < 0 else kind
        hint = "; if these are logits or log-probabilities, pass infobench.logits(...)"
        raise ValueError(
            f"row {row}, column {column} of {name} is {kind}, "
            f"but entries must be {self.requirement}{hint if x < 0 and self.is_simplex else ''}"
        )

    def _check_sums(self, sums: np.ndarray, name: str, first_row: int) -> None:
        for row in np.flatnonzero(np.abs(sums - 1) > self.slack)[:1]:
            raise ValueError(
                f"row {first_row + row} of {name} sums to {sums[row]:.10g}, but a distribution "
                f"sums to 1 (within {self.slack:g}); infobench.normalize rescales counts"
            )


REALS = Domain("finite")
NON_NEGATIVE = Domain("finite and at least 0", low=0.0)
POSITIVE = Domain("finite and above 0", low=math.ulp(0.0))
UNIT_INTERVAL = Domain("between 0 and 1", low=0.0, high=1.0)
SIMPLEX = Domain("finite and at least 0", low=0.0, slack=1e-4)
