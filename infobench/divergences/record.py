"""The record of one divergence, from which every operation is derived."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from infobench.divergences.forms import Factor, Form
from infobench.divergences.generators import Elementwise, Generator
from infobench.divergences.log_forms import LogForm
from infobench.divergences.logit_pairs import of_logit_pairs
from infobench.divergences.long_rows import against_one_row
from infobench.divergences.maxima import SURELY_BELOW, cap
from infobench.divergences.smoothed_pairs import shortened
from infobench.divergences.sums import Link, Stage, TermSum, WholeRows
from infobench.kernels import costs
from infobench.kernels.pointwise import Pointwise
from infobench.kernels.threads import run_tasks, shares, spans
from infobench.rows.containers import aligned, unwrapped
from infobench.rows.domain import Domain
from infobench.rows.inputs import (
    Rows,
    alike,
    as_dense,
    as_stacked_rows,
    in_float64,
    is_implicit,
    is_logits,
    is_smoothed,
    is_sparse,
    on_one_background,
    row_spans,
)

_FLOAT64, _FLOAT32 = np.dtype(np.float64), np.dtype(np.float32)
_ENTRIES_PER_TASK = 1 << 17


@dataclass(frozen=True, eq=False, repr=False)
class Divergence:
    """A divergence D(p‖q). Call it on vectors, or on arrays of rows whose leading axes broadcast.

    Attributes
    ----------
    name : str
    domain : Domain
    symmetric : bool
    monotone : bool
        Whether D is a sum of terms, each of which grows as either entry moves away from the other.
    maximum : float
        The largest value between distributions; infinite if there is none.
    generator : SeparableGenerator, QuadraticGenerator or None
        The φ of a Bregman divergence. If `swapped`, this is D_φ with its arguments exchanged.
    square : Divergence or None
        The sum of terms whose square root this is.
    spectrum : function or None
        The κ with D = Σ ∫ |√p·exp(iω ln p) − √q·exp(iω ln q)|² κ(ω) dω.
    centroid : str or None
        Which of k-means' rules gives the c with the least Σ D(row‖c).

    Examples
    --------
    >>> import infobench as ib
    >>> round(ib.kl([0.875, 0.125], [0.5, 0.5]), 6)
    0.316377
    >>> ib.kl.reversed([[1, 0], [0.5, 0.5]], [0.5, 0.5])
    array([inf,  0.])
    """

    name: str
    domain: Domain
    # Stable evaluation; a pair goes to the next stage if one gives NaN.
    stages: tuple[Stage, ...]
    # For dense matrices. Filters and trees build on the one that is `centred`, if any.
    forms: tuple[Form, ...] = ()
    # Nanoseconds for one coordinate of a pair in the first stage.
    term_cost: float = 4.0
    # For sparse matrices, if the first stage is ill-conditioned for rows that share little.
    overlap: TermSum | None = None
    symmetric: bool = False
    monotone: bool = False
    maximum: float = math.inf
    generator: Generator | None = None
    spectrum: Elementwise | None = None
    square: Divergence | None = None
    centroid: Literal["mean", "mean of roots", "least entropy gap"] | None = None
    # For logits. Without it they are expanded, where that is safe.
    in_logs: LogForm | None = None
    # Of a quadratic form, whose `forms` take the rows times this.
    factor: Factor | None = None
    # If it has a quicker way than pair by pair: all the values between two blocks of rows.
    own_matrix: Callable[[Rows, Rows], np.ndarray] | None = None
    # For searches, if values are dear. From paired, dense rows: their values, and for each pair an
    # f and a g with D(p‖q) ≥ f·p/Σp + g·q/Σq for all rows, rounding included, and tight for it.
    tangents: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, ...]] | None = None
    # With those: which of the pairs a quick bound shows to be above a limit.
    exceeds: Callable[[np.ndarray, np.ndarray, float], np.ndarray] | None = None
    # The fields above describe the unswapped divergence; the properties below, this one.
    swapped: bool = False
    # A function and its arguments that build the unswapped record again, if its name does not.
    recipe: tuple[Callable[..., Divergence], tuple[Any, ...]] | None = None
    # The number of coordinates, if it is fixed.
    width: int | None = None

    def __call__(self, p: Any, q: Any) -> Any:
        """D(p‖q): a float for two vectors, and an array otherwise."""
        if type(p) is type(q) is np.ndarray and p.ndim == 1 and p.strides == q.strides:
            function, settings = self._one_pair
            a, b = (q, p) if self.swapped else (p, q)
            if p.strides == (8,) and p.dtype is q.dtype is _FLOAT64:
                if (value := function(a, b, settings)) <= self.maximum:  # and so not NaN
                    return value
            elif p.strides == (4,) and p.dtype is q.dtype is _FLOAT32:
                value = function(a.astype(_FLOAT64), b.astype(_FLOAT64), settings)
                if value < min(self.maximum * SURELY_BELOW, 1e38):
                    return np.float32(value)
        return self._paired(p, q)

    @cached_property
    def reversed(self) -> Divergence:
        """The divergence with its arguments swapped."""
        if self.symmetric:
            return self
        square = self.square and self.square.reversed
        opposite = replace(self, name=f"reverse:{self.name}", swapped=True, square=square)
        opposite.__dict__["reversed"] = self
        return opposite

    @cached_property
    def centred(self) -> Form | None:
        """The form that expands the term around any point, with its sides in this order."""
        form = next((form for form in self.forms if form.is_centred), None)
        return replace(form, sides=form.sides[::-1]) if form and self.swapped else form

    @property
    def gradient_gap(self) -> Pointwise:
        """φ′(a) − φ′(b) of a separable Bregman divergence; a multiple, if D is symmetric."""
        assert self.centred is not None
        return self.centred.sides[not self.swapped].features[0]

    @property
    def term(self) -> Pointwise | None:
        """The per-coordinate term t with D = link(Σ t(pₖ, qₖ)); None if D is no such sum."""
        return self._term_sum.term if self._term_sum else None

    @property
    def link(self) -> Link | None:
        """None if the divergence is the plain sum of its terms."""
        return self._term_sum.link if self._term_sum else None

    @property
    def is_homogeneous(self) -> bool:
        """Whether t(cp, cq) = c·t(p, q), as a form in logarithms presupposes."""
        return self.in_logs is not None

    @cached_property
    def sparse_sum(self) -> TermSum | None:
        """The sum that sparse matrices use."""
        return self._oriented(self.overlap) if self.overlap else self._term_sum

    @cached_property
    def poles(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """For each argument, the entries that make D infinite unless the other has the same."""
        term = self.term
        if term is None or not self.domain.low <= 0.5 <= self.domain.high:
            return (), ()
        edges = [edge for edge in (0.0, 1.0) if self.domain.is_edge(edge)]
        left, right = (
            tuple(edge for edge in edges if side(edge, 0.5) == math.inf)
            for side in (term, term.reversed)
        )
        return left, right

    def check(self, rows: Rows, name: str, unread: bool = False) -> None:
        """Raise a ValueError, naming the place and the cause, unless `rows` are in the domain.

        Logits may stay `unread`, if `of_pairs` is about to read them all.
        """
        if self.width is not None and rows.shape[1] != self.width:
            raise ValueError(
                f"{name} has {rows.shape[1]} coordinates, but this {self.name} has {self.width}"
            )
        if is_logits(rows) and not (self.in_logs or self._can_expand_logits):
            raise ValueError(
                f"{self.name} has no form in logarithms, and would be wrong where a probability "
                f"rounds to 0 or 1; pass numpy.asarray({name}) for the probabilities as they round"
            )
        if not (is_logits(rows) and unread):
            self.domain.check(rows, name)

    def of_pairs(self, X: Rows, Y: Rows, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """D(X[i]‖Y[j]) in float64, to 1e-12, for rows that are checked and `alike`."""
        i, j = np.asarray(i, np.intp), np.asarray(j, np.intp)
        operands = (Y, X, j, i) if self.swapped else (X, Y, i, j)
        values = np.empty(len(i))

        def fill(span: slice) -> None:
            values[span] = self._unswapped(*operands[:2], *(k[span] for k in operands[2:]))

        run_tasks(fill, self._tasks(X, Y, i, j))
        if np.isnan(values).any():
            pair = np.argmax(np.isnan(values))
            raise ValueError(
                f"{self.name} is not defined from row {i[pair]} of the first argument to row "
                f"{j[pair]} of the second: its functions overflow or give NaN there"
            )
        return values

    def cost_unexpanded(self, X: Rows, Y: Rows) -> float | None:
        """Nanoseconds for a pair, if `of_pairs` need not expand these smoothed rows."""
        sides = on_one_background(X, Y) if self.term else None
        if sides is None:
            return None
        lengths = sum(rows.stored.nnz / len(rows) for rows in sides)
        return costs.PAIR + (lengths + 16) * (costs.SPARSE_ENTRY + costs.vector(self.term_cost))

    def __repr__(self) -> str:
        return f"<divergence {self.name}>"

    def __deepcopy__(self, memo: Any) -> Divergence:
        return self

    def _unswapped(self, X: Rows, Y: Rows, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        if not (is_implicit(X) or is_implicit(Y)):
            return _staged(self.stages, X, Y, i, j)
        if self.in_logs and (is_logits(X) or is_logits(Y)):
            link = (self.reversed if self.swapped else self).link
            P, Q = (as_dense(rows) if is_smoothed(rows) else rows for rows in (X[i], Y[j]))
            return of_logit_pairs(self.in_logs, link, P, Q)
        values, left = np.empty(len(i)), np.arange(len(i))
        if self.term and (sides := on_one_background(X, Y)):
            pairs, are_short = shortened(*sides, i, j, self.is_homogeneous)
            short, left = left[are_short], left[~are_short]
            values[short] = _staged(self.stages, pairs, pairs, short, short)
        for chosen in (left[span] for span in spans(len(left), _ENTRIES_PER_TASK // X.shape[1])):
            P, Q = (in_float64(as_dense(rows)) for rows in (X[i[chosen]], Y[j[chosen]]))
            values[chosen] = _staged(self.stages, P, Q, *[np.arange(len(chosen))] * 2)
        return values

    @cached_property
    def _can_expand_logits(self) -> bool:
        return bool(self.domain.contains(np.array([0.0, 1.0])).all()) and not any(self.poles)

    @cached_property
    def _term_sum(self) -> TermSum | None:
        first = self.stages[0]
        return self._oriented(first) if isinstance(first, TermSum) else None

    def _oriented(self, total: TermSum) -> TermSum:
        return total.reversed if self.swapped else total

    @cached_property
    def _one_pair(self) -> tuple[Any, tuple[Any, ...]]:
        first = self.stages[0]
        if isinstance(first, TermSum):
            return first.for_one_pair(self.domain)
        return (lambda *_: math.nan), ()

    def _tasks(self, X: Rows, Y: Rows, i: np.ndarray, j: np.ndarray) -> list[slice]:
        if is_implicit(X) or is_implicit(Y):
            most = _ENTRIES_PER_TASK * (16 if self.in_logs else 1) // (X.shape[1] + 64)
            if len(i) and (cost := self.cost_unexpanded(X, Y)):
                most = int(_ENTRIES_PER_TASK * costs.SPARSE_ENTRY / cost)
            return shares(len(i), most / 64, most)
        if not is_sparse(X) or isinstance(self.stages[0], WholeRows):
            most = _ENTRIES_PER_TASK // (X.shape[1] + 4)
            return spans(len(i), most) if self.term is None else shares(len(i), most / 12, 2 * most)
        entries = X.indptr[i + 1] - X.indptr[i] + Y.indptr[j + 1] - Y.indptr[j] + 4
        return row_spans(np.append(0, np.cumsum(entries, dtype=np.int64)), _ENTRIES_PER_TASK)

    def _against_one_row(self, P: Rows, Q: Rows, count: int) -> np.ndarray:
        """Values, or NaN, where sparse rows meet a single much longer one."""
        for oriented, rows, single in ((self, P, Q), (self.reversed, Q, P)):
            total = oriented.sparse_sum if single.shape[0] == 1 else None
            if total is not None and single.nnz * count > 4 * rows.nnz:
                values = against_one_row(total, rows, single)
                if 0 in oriented.poles[0]:  # a shorter row lacks one of the long row's entries
                    values[np.diff(rows.indptr) < single.nnz] = math.inf
                return values
        return np.full(count, math.nan)

    def _paired(self, p: Any, q: Any) -> Any:
        names = ("p", "q")
        p = unwrapped(p, "p")
        q = aligned(p, q, names, axes=(-1, -2))
        self.domain.check_labels(p, "p")
        self.domain.check_labels(q, "q")
        (P, left), (Q, right) = as_stacked_rows(p, "p"), as_stacked_rows(q, "q")
        P, Q = alike(P, Q, names)
        value: Any = math.nan
        if not (left or right) and type(P) is type(Q) is np.ndarray:
            function, settings = self._one_pair
            vectors = (Q, P) if self.swapped else (P, Q)
            value = function(*(x[0].astype(np.float64, copy=False) for x in vectors), settings)
        if not value < self.maximum * SURELY_BELOW:
            i, j, shape = _partners(left, right)
            self.check(P, "p", unread=True)
            self.check(Q, "q", unread=True)
            are_sparse = is_sparse(P) and is_sparse(Q)
            values = self._against_one_row(P, Q, len(i)) if are_sparse else np.empty(len(i))
            pending = np.flatnonzero(np.isnan(values)) if are_sparse else slice(None)
            values[pending] = self.of_pairs(P, Q, i[pending], j[pending])
            cap(values, self.maximum, P.dtype)
            value = values.reshape(shape) if shape else float(values[0])
        if P.dtype == np.float64:
            return value
        with np.errstate(over="ignore"):
            return np.float32(value)


def _partners(left: tuple[int, ...], right: tuple[int, ...]) -> tuple[Any, Any, tuple[int, ...]]:
    """Which rows meet, as their leading axes broadcast, and the shape that this gives."""
    i, j = np.arange(math.prod(left)), np.arange(math.prod(right))
    if left == right:
        return i, j, left
    if len(left) + len(right) == 1:  # a vector against rows, for which NumPy's way is slow
        return *((i, np.zeros_like(i)) if left else (np.zeros_like(j), j)), left + right
    try:
        i, j = np.broadcast_arrays(i.reshape(left), j.reshape(right))
    except ValueError:
        sizes = [" × ".join(map(str, shape)) for shape in (left, right)]
        raise ValueError(
            f"p has {sizes[0]} rows and q has {sizes[1]}, so they cannot be paired; "
            "infobench.pairwise compares every row with every other"
        ) from None
    return i.flatten(), j.flatten(), i.shape


def _staged(stages: tuple[Stage, ...], X: Rows, Y: Rows, i: Any, j: Any) -> np.ndarray:
    values = stages[0].values(X, Y, i, j)
    if len(stages) > 1:
        pending = np.flatnonzero(np.isnan(values))
        if len(pending):
            values[pending] = _staged(stages[1:], X, Y, i[pending], j[pending])
    return values
