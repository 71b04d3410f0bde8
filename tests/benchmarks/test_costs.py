"""The table of costs, and the records' own, beside what this machine measures on one thread."""

import time

import numpy as np
import pytest

import infobench as ib
from infobench.divergences.catalogue import NAMED
from tests.samples import rows_in

# Comparisons load this file with packages that lack these modules.
lazy from infobench.kernels import costs
lazy from infobench.search.filter import Filter
lazy from infobench.search.heaps import empty_heaps, offer_all, sort_heaps
lazy from infobench.tiles.fast import Block
lazy from infobench.tiles.plans import plan_for
lazy from infobench.tiles.window import NO_SKEW, Window


@pytest.fixture
def fit(benchmark, report):
    """`fit(job, cases, amounts, **assumed)`: least squares for the nanoseconds of each amount."""

    def nanoseconds(call):
        def once():
            start = time.thread_time_ns()
            call()
            return time.thread_time_ns() - start

        return min(once() for _ in range(6))

    def run(job, cases, amounts, **assumed):
        with ib.threads(1):
            times = benchmark.pedantic(
                lambda: [nanoseconds(job(*case)) for case in cases], rounds=1
            )
        relative = np.array([amounts(*case) for case in cases]) / np.array(times)[:, None]
        found = dict(zip(assumed, np.linalg.lstsq(relative, np.ones(len(cases)))[0], strict=True))
        report(
            "; ".join(f"{k} {found[k]:.3g} (assumed {assumed[k]:.3g})" for k in assumed), **found
        )

    return run


def rows(D, n, d):
    return np.broadcast_to(rows_in(D.domain, np.random.default_rng(0), n, d), (n, d))


@pytest.mark.parametrize("name", NAMED)
def test_costs_of_a_term(fit, name):
    D, i = NAMED[name], np.arange(4000) % 100

    def job(d):
        X = rows(D, 101, d)
        return lambda: D.of_pairs(X, X, i, i + 1)

    assumed = {"pair": costs.PAIR, "term": costs.vector(D.term_cost)}
    fit(job, [(8,), (32,), (256,)], lambda d: (len(i), len(i) * d), **assumed)


@pytest.mark.parametrize(
    ("name", "place"), [(name, k) for name, D in NAMED.items() for k in range(len(D.forms))]
)
def test_costs_of_a_form(fit, name, place):
    D, out = NAMED[name], np.empty((480, 480))
    attempts = plan_for(D, out.dtype, 480, 480, 256).attempts
    attempt = next(attempt for attempt in attempts if attempt.form.sides is D.forms[place].sides)

    def job(n, m, d):
        X, Y = map(Block, np.split(rows(D, n + m, d), [n]))
        return lambda: attempt.compiled(X, Y, Window(out, 0, 0, n, m, NO_SKEW))

    (value, _), (pair, entry) = attempt.rates(0), attempt.rates(1)
    cases = [(n, m, d) for n, m in ((24, 480), (480, 32), (480, 480)) for d in (16, 256)]
    assumed = {"value": value, "step": pair - value, "entry": entry}
    fit(job, cases, lambda n, m, d: (n * m, n * m * d, (n + m) * d), **assumed)


def test_costs_of_a_scan(fit):
    def job(d):
        X = rows(ib.kl, 50_060, d)
        filter = Filter.of(ib.kl, X)
        coded = filter.code(X[:60], 0), filter.code(X[60:], 1)
        return lambda: filter.shortlist(*coded, 1)

    assumed = {"row": costs.scan(1, 0), "code": costs.scan(1, 1) - costs.scan(1, 0)}
    fit(job, [(8,), (32,), (128,)], lambda d: (3e6, 3e6 * d), **assumed)


def test_costs_of_a_heap(fit):
    values, i = np.random.default_rng(0).random(20_000), np.arange(20_000) // 200

    def job(k):
        def call():
            heaps = empty_heaps(100, k, np.inf)
            offer_all(*heaps, i, values, i)
            sort_heaps(*heaps)

        return call

    def levels(k):
        return (100 * costs.selection(200, k) / costs.HEAP_LEVEL,)

    fit(job, [(10,), (100,)], levels, level=costs.HEAP_LEVEL)
