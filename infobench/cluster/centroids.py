"""For each divergence that has one, the rule for the centre c that minimises Σ w·D(row‖c)."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import chain

import numpy as np

from infobench.cluster.js_centroids import js_centroids
from infobench.cluster.problem import Problem, differs_from
from infobench.cluster.sums import Change, RunningSums, group_sums
from infobench.divergences.custom import invert_increasing
from infobench.divergences.f_divergences import ROOT
from infobench.divergences.generators import SeparableGenerator
from infobench.divergences.record import Divergence
from infobench.kernels.threads import run_tasks, shares, spans
from infobench.rows.inputs import is_implicit, is_logits, is_sparse

_ENTRIES_PER_TASK = 1 << 16

# From new labels, which leave no cluster empty, to their centres.
Update = Callable[[Change], np.ndarray]
Rule = Callable[[Problem, tuple[int, int]], Update]


def centroid_rule(divergence: Divergence) -> Rule:
    """The rule that the record implies, or a ValueError."""
    means = _dual_means if divergence.swapped else _means
    rules = {"mean": means, "mean of roots": _root_means, "least entropy gap": js_centroids}
    if divergence.centroid is not None:
        return rules[divergence.centroid]
    raise ValueError(
        f"{divergence.name} has no centroid rule, so k-means cannot use it; it takes Bregman "
        "divergences such as kl, their reverses, sqhellinger and js"
    )


def check_centroids_exist(problem: Problem) -> None:
    """Refuse rows of which some group has no centre at a finite divergence."""
    divergence, forced = problem.divergence, problem.divergence.poles[0]
    # A centre has to be at a pole of the first argument wherever one of its rows is.
    columns = [problem.count_at(pole) > 0 for pole in forced]
    if forced and divergence.domain.is_simplex and columns[0].all():
        cause = "the rows share no support: each column is zero in some row"
    elif len(forced) == 2 and (columns[0] & columns[1]).any():
        cause = f"column {np.argmax(columns[0] & columns[1])} holds both 0 and 1"
    else:
        return
    raise ValueError(
        f"under {divergence.name} no centre is at a finite divergence from all rows, because "
        f"{cause}; use {divergence.reversed.name}, or smooth the rows, as "
        "infobench.smooth(X, 0.01) and the commands' --smooth do"
    )


def centroids(problem: Problem, count: int) -> Callable[[np.ndarray], np.ndarray]:
    """A function from labels to `count` centres in the rows' dtype. It remembers its last call."""
    update = centroid_rule(problem.divergence)(problem, (count, problem.rows.shape[1]))
    before = np.full(len(problem.weights), -1)

    def centres_of(labels: np.ndarray) -> np.ndarray:
        change = Change.to(labels, before, problem.weights, count)
        with np.errstate(all="ignore"):
            centres = update(change).astype(problem.rows.dtype, copy=False)
        before[change.moved] = labels[change.moved]
        if not all(run_tasks(lambda s: np.isfinite(centres[s]).all(), _by_centre(centres.shape))):
            raise ValueError(
                f"a centre under {problem.divergence.name} overflows; rescale the rows"
            )
        return centres

    return centres_of


def _by_centre(shape: tuple[int, ...]) -> list[slice]:
    return shares(shape[0], _ENTRIES_PER_TASK / shape[1])


def _means(problem: Problem, shape: tuple[int, int]) -> Update:
    running = RunningSums(problem.entries, problem.weights, shape)
    domain, dtype, poles = (
        problem.divergence.domain,
        problem.rows.dtype,
        problem.divergence.poles[1],
    )
    beside = cache(partial(_entries_beside, problem))

    def update(change: Change) -> np.ndarray:
        sums, centres = running(change), np.empty(shape, dtype)

        def divide(span: slice) -> list[float]:
            np.clip(sums[span] / change.totals[span], domain.low, domain.high, out=centres[span])
            return [pole for pole in poles if pole in centres[span]]

        # A mean that is rounded onto a pole would be infinitely far from one of its own rows.
        # Implicit rows have a floor or a background, which keeps theirs off it.
        reached = set(chain(*run_tasks(divide, _by_centre(shape))))
        for pole in () if is_implicit(problem.rows) else reached:
            rows, columns = beside(pole)
            places, step = (
                (change.labels[rows], columns),
                np.nextafter(dtype.type(pole), dtype.type(0.5)),
            )
            centres[places] = np.where(centres[places] == pole, step, centres[places])
        return centres

    return update


def _entries_beside(problem: Problem, pole: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of entries that are off the pole by too little to move a mean."""
    values, bounds, columns = problem.entries
    weights = problem.weights
    spacing = float(np.spacing(values.dtype.type(pole))) * (len(weights) if pole else 2)
    reach = spacing * max(weights.sum(), 1) / weights.min()

    def among(span: slice) -> np.ndarray:
        own = values[span]
        return span.start + np.flatnonzero(
            (own != pole) & (np.abs(own - pole) <= np.float64(reach))
        )

    found = np.concatenate(run_tasks(among, spans(max(len(values), 1), _ENTRIES_PER_TASK)))
    rows = np.searchsorted(bounds, found, side="right") - 1
    return rows, columns[found] if columns.size else found - bounds[rows]


def _root_means(problem: Problem, shape: tuple[int, int]) -> Update:
    """The mean of the square roots, brought back to the unit sphere and squared."""
    sums = RunningSums(problem.entries, problem.weights, shape, ROOT)
    return lambda change: _normalised(np.square(sums(change) / change.totals))


def _dual_means(problem: Problem, shape: tuple[int, int]) -> Update:
    """∇φ*(mean of ∇φ(row)); on the simplex, where φ is the entropy, normalised.

    Gradients are taken as gaps from the gradient at a typical entry, which keeps their digits.
    """
    divergence, entries, weights = problem.divergence, problem.entries, problem.weights
    if is_logits(problem.rows) and divergence.in_logs:
        return _geometric_means(problem, shape)
    generator, domain = divergence.generator, divergence.domain
    assert isinstance(generator, SeparableGenerator)
    gap, reference = divergence.gradient_gap, domain.inner(problem.mean)
    sums = RunningSums(entries, weights, shape, gap, reference[None])
    stored = partial(group_sums, entries, shape=shape, features=[differs_from(0.0)])

    def update(change: Change) -> np.ndarray:
        labels, totals = change.labels, change.totals
        targets = sums(change) / totals
        settled = np.zeros(shape, bool)
        if is_sparse(problem.rows):
            (counts,) = stored(np.ones(len(labels)), labels)
            absent = np.maximum(1 - stored(weights, labels)[0] / totals, 1e-300)
            partly = counts < np.bincount(labels)[:, None]
            targets += np.where(partly, absent * gap(np.zeros(shape[1]), reference), 0.0)
            settled = counts == 0
        centres = generator.grad_inverse(targets + generator.grad(reference))
        centres = np.where(settled, 0.0, centres.clip(domain.low, domain.high))
        for pole in divergence.poles[0]:
            at_pole = targets == gap(np.full(shape[1], pole), reference)
            centres[at_pole], settled = pole, settled | at_pole
        # Where adding the reference's gradient has absorbed the target, solve for the gap itself.
        scales = np.abs(targets) + np.abs(gap(reference * (1 - 2.0**-10), reference))
        solved = np.isfinite(centres) & (
            np.abs(gap(centres, reference) - targets) <= 1e-11 * scales
        )
        wrong = ~(settled | solved)
        if wrong.any():
            around = np.broadcast_to(reference, shape)[wrong]
            centres[wrong] = invert_increasing(lambda x: gap(x, around), domain, targets[wrong])
        return _normalised(centres) if domain.is_simplex else centres

    return update


def _geometric_means(problem: Problem, shape: tuple[int, int]) -> Update:
    """`_dual_means` for the entropy, from logarithms that have not underflowed."""
    sums = RunningSums(replace(problem.rows, in_logs=True), problem.weights, shape)

    def update(change: Change) -> np.ndarray:
        logs = sums(change) / change.totals
        if not problem.divergence.domain.is_simplex:
            return np.exp(logs)
        return _normalised(np.exp(logs - logs.max(axis=1, keepdims=True)))

    return update


def _normalised(centres: np.ndarray) -> np.ndarray:
    centres /= centres.sum(axis=1, keepdims=True)
    return centres
