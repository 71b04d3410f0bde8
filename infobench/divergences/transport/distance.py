"""`emd`: its arguments, and the record that they make."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.spatial.distance import cdist

from infobench.divergences.positions import bin_positions
from infobench.divergences.record import Divergence
from infobench.divergences.sums import WholeRows
from infobench.divergences.transport.line import Line
from infobench.divergences.transport.solver import MOST_BINS, Solver
from infobench.kernels.memory import allocate
from infobench.rows.containers import aligned, is_labelled, labels_along, square, unwrapped
from infobench.rows.domain import NON_NEGATIVE, SIMPLEX
from infobench.rows.inputs import Rows, alike, as_dense, as_rows_or_vector, is_sparse

# The closed form's error grows with the power, and would pass the promise not far above this.
_HIGHEST_POWER = 16


@dataclass(frozen=True, eq=False, repr=False)
class EarthMovers(Divergence):
    """What `emd` returns: a divergence that also gives its transport plans."""

    moves: Callable[[Rows, Rows], tuple[np.ndarray, ...]] = field(kw_only=True)

    def plan(self, p: Any, q: Any) -> Any:
        """A cheapest plan for two vectors: entry [i, j] is the mass that goes from bin i to bin j.

        It is a float64 array, or a `scipy.sparse.coo_array` if either vector is sparse.

        Examples
        --------
        >>> import infobench as ib
        >>> ib.emd().plan([0.5, 0.5], [0.25, 0.75])
        array([[0.25, 0.25],
               [0.  , 0.5 ]])
        """
        p = unwrapped(p, "p")
        given, rows = {"p": p, "q": aligned(p, q, ("p", "q"), axes=(-1,))}, []
        for name, data in given.items():
            self.domain.check_labels(data, name)
            rows.append(as_rows_or_vector(data, name)[0])
            if (count := rows[-1].shape[0]) != 1:
                raise ValueError(f"a plan is for one pair, but {name} has {count} rows")
            self.check(rows[-1], name)
        P, Q = alike(rows[0], rows[1], ("p", "q"))
        *ends, amounts = self.moves(Q, P) if self.swapped else self.moves(P, Q)
        used, shape = amounts > 0, (P.shape[1],) * 2
        places = tuple(end[used] for end in (ends[::-1] if self.swapped else ends))
        plan = coo_array((amounts[used], places), shape)
        if is_sparse(P):
            return plan
        return plan.toarray(out=allocate(shape, np.float64, "sparse rows give a sparse plan"))


def emd(positions: Any = None, *, cost: Any = None, power: float = 1) -> EarthMovers:
    """The earth mover's distance: the least cost of moving one distribution to another.

    Rows are rescaled to sum to exactly 1, and no root is taken. The error is at most 1e-10 of the
    value plus 1e-14 of the largest cost.

    Parameters
    ----------
    positions : array of shape (bins,) or (bins, dimensions), optional
        Moving a unit of mass from bin i to bin j costs ‖xᵢ − xⱼ‖^power. By default the bins lie
        on a line at 0, 1, 2, …
    cost : array of shape (bins, bins), optional
        Those costs themselves: finite, at least 0, and 0 on the diagonal.
    power : float

    Examples
    --------
    >>> import infobench as ib
    >>> ib.emd([[0, 0], [3, 4]])([1, 0], [0.5, 0.5])
    2.5
    """
    if isinstance(power, bool) or not (isinstance(power, Real) and 0 < float(power) < math.inf):
        raise ValueError(f"power must be finite and above 0; got {power!r}")
    if cost is not None:
        if positions is not None or power != 1:
            raise ValueError("cost takes the place of positions and power; pass one or the other")
        return _with_costs(unwrapped(cost, "cost"))
    recipe, power = (_rebuilt, (None, None, power)), float(power)
    if positions is None:
        if not 1 <= power <= _HIGHEST_POWER:
            raise ValueError(
                f"a power outside 1 to {_HIGHEST_POWER} needs positions, such as "
                f"numpy.arange(bins); got {power:g}"
            )
        return unit_line if power == 1 else replace(_on_a_line(Line(None, power)), recipe=recipe)
    points, labels, kept = bin_positions(positions)
    if points.shape[1] == 1 and 1 <= power <= _HIGHEST_POWER:
        with np.errstate(over="ignore"):
            _check_reach(np.ptp(points) ** power)
        record = _on_a_line(Line(points[:, 0], power))
    else:
        record = _by_solver(Solver(_costs_between(points, power), is_metric=power <= 1))
    domain, recipe = replace(SIMPLEX, labels=labels), (_rebuilt, (kept, None, power))
    return replace(record, domain=domain, recipe=recipe, width=len(points))


def _rebuilt(positions: Any, cost: Any, power: float) -> EarthMovers:
    return emd(positions, cost=cost, power=power)


def _on_a_line(line: Line) -> EarthMovers:
    return EarthMovers(
        "emd",
        SIMPLEX,
        (line,),
        term_cost=12.0,
        symmetric=True,
        own_matrix=line.matrix,
        moves=line.moves,
    )


def _by_solver(solver: Solver) -> EarthMovers:
    return EarthMovers(
        "emd",
        SIMPLEX,
        (WholeRows(solver.values),),
        term_cost=solver.pair_cost / solver.bins,
        symmetric=solver.symmetric,
        tangents=solver.tangents,
        exceeds=solver.exceeds,
        width=solver.bins,
        moves=solver.moves,
    )


def _with_costs(cost: Any) -> EarthMovers:
    if labels_along(cost, -2) is not None:
        cost = square(cost.T, "cost").T  # the columns' order is the bins'
    given = as_rows_or_vector(cost, "cost")[0]
    if given.shape[0] != given.shape[1]:
        raise ValueError(f"cost must be square, but its shape is {np.shape(cost)}")
    _check_size(given.shape[0])
    NON_NEGATIVE.check(given, "cost")
    matrix = as_dense(given).astype(np.float64)
    for k in np.flatnonzero(matrix.diagonal())[:1]:
        raise ValueError(f"cost must be 0 on its diagonal, but cost[{k}, {k}] is {matrix[k, k]:g}")
    labels = labels_along(cost, -1)
    return replace(
        _by_solver(Solver(matrix)),
        domain=replace(SIMPLEX, labels=None if labels is None else tuple(labels)),
        recipe=(_rebuilt, (None, cost.copy() if is_labelled(cost) else matrix, 1)),
    )


@np.errstate(over="ignore")
def _costs_between(points: np.ndarray, power: float) -> np.ndarray:
    _check_size(len(points))
    # In units in which squares neither overflow nor vanish.
    exponent = np.frexp(np.ptp(points / 2, axis=0).max())[1]
    scaled = np.ldexp(points[:, np.ptp(points, axis=0) > 0], -exponent)
    cost: np.ndarray = np.ldexp(cdist(scaled, scaled), exponent) ** power
    _check_reach(cost.max())
    return cost


def _check_reach(largest: float) -> None:
    if largest == math.inf:
        raise ValueError("the cost between the farthest bins overflows; use a larger unit")


def _check_size(bins: int) -> None:
    if bins > MOST_BINS:
        raise ValueError(
            f"emd takes at most {MOST_BINS:,} bins, unless they lie on a line and the power is "
            f"from 1 to {_HIGHEST_POWER}; got {bins:,}"
        )


unit_line = _on_a_line(Line())
