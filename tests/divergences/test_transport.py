"""The earth mover's distance against linear programming, exact arithmetic and its own duals."""

import pickle
import threading
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment, linprog
from scipy.sparse import csr_array, eye_array, issparse, kron, vstack
from scipy.spatial.distance import cdist, squareform
from scipy.special import softmax

import infobench as ib
from infobench.divergences.transport import simplex, solver
from tests.oracle import assert_accurate, exact
from tests.samples import rows_in

KINDS = ["plain", "close", "zeros", "mostly_zero", "extreme", "one_hot", "repeated"]
GROUNDS = ["grid", "squared", "root", "line", "squared line", "concave line"]
GROUNDS += ["lopsided", "lopsided metric", "equal", "ties", "free", "any scale"]


def ground(name, d=12):
    """The divergence, and its costs."""
    rng, away = np.random.default_rng(0), 1 - np.eye(d)
    grid, line = np.transpose(np.divmod(np.arange(d), 4)), rng.normal(size=(d, 1)).round(1)
    placed = {"grid": (grid, 1), "squared": (grid, 2), "root": (rng.random((d, 3)), 0.5)}
    placed |= {"line": (line, 1), "squared line": (line, 2), "concave line": (line, 0.5)}
    if name in placed:
        points, power = placed[name]
        return ib.emd(points, power=power), cdist(points, points) ** power
    cost = {
        "lopsided": rng.random((d, d)) ** 2 * away,
        "lopsided metric": (1 + rng.random((d, d))) * away,
        "equal": away,
        "ties": rng.integers(3, size=(d, d)) * away,
        "free": 0 * away,
        "any scale": 10 ** rng.uniform(-12, 12, (d, d)) * away,
    }[name]
    return ib.emd(cost=cost), cost


def shares(n, d=12, kind="plain", seed=1):
    return rows_in(ib.js.domain, np.random.default_rng(seed), n, d, kind)


def by_linprog(p, q, cost):
    d, scale = len(p), cost.max() or 1
    sums = vstack([kron(eye_array(d), np.ones((1, d))), kron(np.ones((1, d)), eye_array(d))])
    return scale * linprog(cost.ravel() / scale, A_eq=sums, b_eq=np.append(p, q)).fun


def assert_certified(D, p, q, cost):
    """The plan moves p to q for the value, and in exact arithmetic a dual shows none is cheaper."""
    value, plan, rational = D(p, q), D.plan(p, q), np.vectorize(Fraction, otypes=[object])
    allowed = 1e-10 * value + 1e-14 * cost.max()
    P, Q = (rational(row) / rational(row).sum() for row in (p, q))
    assert plan.min() >= 0
    assert abs(plan.sum(axis=1) - P).sum() + abs(plan.sum(axis=0) - Q).sum() < 3e-15
    assert abs((plan * cost).sum() - value) <= allowed
    g = rational(ib.emd(cost=cost).tangents(p[None], q[None])[2][0])
    f = (rational(cost.astype(float)) - g).min(axis=1)  # feasible, whatever g is
    assert abs(f @ P + g @ Q - Fraction(value)) <= allowed


@pytest.mark.parametrize("name", GROUNDS)
def test_values_are_those_of_linear_programming(name):
    (D, cost), X = ground(name), np.vstack([shares(3), shares(3, kind="half_zero")])
    expected = [by_linprog(p, q, cost) for p, q in zip(X, X[::-1], strict=True)]
    np.testing.assert_allclose(D(X, X[::-1]), expected, rtol=1e-9, atol=1e-7 * cost.max())


@pytest.mark.parametrize("name", GROUNDS)
def test_a_dual_certifies_each_value_and_plan(name):
    D, cost = ground(name)
    for kind in KINDS:
        for p, q in shares(6, kind=kind).reshape(3, 2, -1):
            assert_certified(D, p * (1 + 5e-5), q, cost)
            assert np.array_equal(
                D.reversed.plan(q, p), D.plan(q, p) if D.symmetric else D.plan(p, q).T
            )


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(data=st.data(), d=st.integers(1, 10))
def test_degenerate_problems_end_at_the_optimum(data, d):
    masses = st.lists(st.sampled_from([0, 1, 1, 2, 1e-300]), min_size=d, max_size=d).filter(any)
    p = ib.normalize(data.draw(masses))
    q = np.array(data.draw(st.permutations(p) | masses.map(ib.normalize)))
    costs = data.draw(st.lists(st.integers(0, 3), min_size=d * d, max_size=d * d))
    cost = np.reshape(costs, (d, d)) * (1 - np.eye(d))
    assert_certified(ib.emd(cost=cost), p, q, cost)


@pytest.mark.parametrize("levels", [2, 5, 1000])
def test_equal_masses_give_the_assignment_and_strongly_feasible_trees(levels):
    """Every basis is degenerate here. An empty arc that led down would allow cycling."""
    n, rng = 64, np.random.default_rng(levels)
    costs, potentials = rng.integers(levels, size=(n, n)), np.empty(2 * n, np.int64)
    nodes, row = np.zeros(2 * n, simplex.NODE), 0
    nodes["flow"] = 1
    root = simplex.plant(costs.ravel(), nodes, potentials, n, n)
    while row >= 0:
        assert np.delete(nodes["flow"][:n], root).min() > 0
        row, _ = simplex.improve(costs.ravel(), nodes, potentials, (n, n), row, 0)
    cost = np.zeros((2 * n, 2 * n))
    cost[:n, n:], p = costs, np.repeat([1 / n, 0], n)
    assert ib.emd(cost=cost)(p, p[::-1]) == costs[linear_sum_assignment(costs)].sum() / n


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_the_solver_agrees_with_the_closed_form_on_many_bins(power):
    x, X = np.random.default_rng(2).random((300, 1)), shares(8, 300, "zeros")
    D = ib.emd(cost=cdist(x, x) ** power)
    np.testing.assert_allclose(ib.pdist(X, D), ib.pdist(X, ib.emd(x, power=power)), rtol=1e-12)


def test_shared_mass_moves_if_a_relay_is_cheaper():
    p, q, cost = [0.5, 0.5, 0], [0, 0.5, 0.5], np.array([[0, 1, 2], [1, 0, 1], [2, 1, 0.0]])
    for direct in (2 + 1e-8, 4):
        cost[0, 2] = direct
        assert ib.emd(cost=cost)(p, q) == 1
    assert ib.emd([[0, 0], [1, 0], [2, 0]], power=2)(p, q) == 1
    assert ib.emd([0, 1, 2], power=0.5)(p, q) == pytest.approx(0.5**0.5, rel=1e-15)


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_positions_in_any_unit(unit):
    points, X = np.random.default_rng(3).random((12, 2)), shares(4)
    for x in (points, points[:, 0]):
        np.testing.assert_allclose(
            ib.pdist(X, ib.emd(unit * x)) / unit, ib.pdist(X, ib.emd(x)), 1e-12
        )


@pytest.mark.parametrize("name", ["grid", "squared", "lopsided", "line", "squared line"])
def test_every_operation_gives_the_pairs_values(name):
    (D, _), X = ground(name), shares(40, kind="half_zero")
    table = D(X[:, None], X)
    assert not table.diagonal().any() and np.array_equal(table, table.T) == D.symmetric
    for rows in (X, csr_array(X)):
        assert_accurate(ib.pairwise(rows, divergence=D), table, 1e-13)
        assert_accurate(ib.pairwise(rows[:7], rows, D.reversed), table.T[:7], 1e-13)
        assert_accurate(D(rows[:20], rows[20:]), table.diagonal(20), 0)
    assert_accurate(ib.pairwise(X.astype(np.float32), divergence=D), table, 1e-4)
    if D.symmetric:
        assert_accurate(squareform(ib.pdist(X, D)), table, 1e-13)
    A = np.random.default_rng(4).normal(size=(9, 12))
    expected = ib.pairwise(softmax(A, axis=1), X, D)
    assert_accurate(ib.pairwise(ib.logits(A), X, D), expected, 1e-12)
    assert_accurate(D(ib.logits(A), X[:9]), expected.diagonal(), 1e-12)
    ratios = (D(X[::-1, None], X[::-1]) / np.where(table, table, np.nan)).ravel()
    assert ib.distortion(X, X[::-1], D).max_ratio == pytest.approx(np.nanmax(ratios), 1e-9)
    assert np.array_equal(pickle.loads(pickle.dumps(D.reversed))(X[0], X), table[:, 0])
    plan = D.plan(csr_array(X[:1]), X[1])
    assert issparse(plan) and np.array_equal(plan.toarray(), D.plan(X[0], X[1]))
    with pytest.raises(ValueError, match="no centroid rule"):
        ib.KMeans(2, divergence=D).fit(X)


def test_a_line_of_a_billion_bins_stays_sparse():
    rng, width = np.random.default_rng(5), 10**9
    places = rng.integers(width, size=600)
    X = csr_array((np.ones(600), places, np.arange(601)), (600, width))
    assert np.array_equal(ib.pairwise(X, divergence="emd"), abs(places[:, None] - places))
    assert np.array_equal(ib.emd(power=2)(X[:300], X[300:]), (places[:300] - places[300:]) ** 2.0)
    assert np.array_equal(ib.emd().plan(X[:1], X[1:2]).coords, places[:2, None])


def test_long_rows_on_a_line_lose_nothing_to_their_running_sums():
    d = 20_000
    p = np.full(d, 1 / d)
    q = p * (1 + 1e-9 * (np.arange(d) < d // 2))
    for value in (ib.emd()(p, q), ib.pairwise([p], [q], "emd")[0, 0]):
        assert_accurate(value, exact("emd", p, q), 1e-10, 1e-15 * d)


def test_labelled_bins_are_not_paired_by_position():
    names, p, q = list("abc"), [1, 0, 0], [0, 0, 1]
    cost = pd.DataFrame([[0, 1, 5], [1, 0, 7], [2, 1, 0]], names, names)
    for D in (ib.emd(cost=cost.iloc[::-1]), ib.emd(pd.Series([0, 9, 5], names))):
        D = pickle.loads(pickle.dumps(D))
        assert D(pd.Series(p, names), pd.Series(q, names)[::-1]) == 5
        assert D.plan(pd.Series(p, names), pd.Series(q, names)[::-1])[0, 2] == 1
        for call in (D, D.plan):
            with pytest.raises(ValueError, match="built for the coordinates"):
                call(pd.Series(p, names[::-1]), q)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cost": [[0, -1], [1, 0]]}, r"row 0, column 1 of cost is negative"),
        ({"cost": [[0, 1], [np.inf, 0]]}, "row 1, column 0 of cost is infinite"),
        ({"cost": [[0, np.nan], [1, 0]]}, "of cost is NaN"),
        ({"cost": [[0, 1], [1, 2]]}, r"diagonal, but cost\[1, 1\] is 2"),
        ({"cost": [[0, 1, 1], [1, 0, 1]]}, "must be square"),
        ({"cost": [0, 1]}, "must be square"),
        ({"cost": np.zeros((2, 2, 2))}, "shape"),
        ({"cost": csr_array((5000, 5000))}, "at most 4,096 bins"),
        ({"cost": [[0]], "positions": [0]}, "one or the other"),
        ({"cost": [[0]], "power": 2}, "one or the other"),
        ({"positions": np.zeros((4097, 2))}, "at most 4,096 bins"),
        ({"positions": np.zeros((0, 2))}, "no bins"),
        ({"positions": [0, np.nan]}, "of positions is NaN"),
        ({"positions": [-1e308, 1e308]}, "overflows"),
        ({"positions": [[0, 0], [0, 1e200]], "power": 2}, "overflows"),
        ({"power": 0.5}, "needs positions"),
        ({"power": 0}, "above 0"),
        ({"power": "2"}, "above 0"),
    ],
)
def test_bad_costs_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        ib.emd(**arguments)


def test_bad_rows_are_refused():
    D = ib.emd([[0, 0], [0, 1]])
    for call in (D, D.plan):
        with pytest.raises(ValueError, match="3 coordinates, but this emd has 2"):
            call([1, 0, 0], [1, 0, 0])
        with pytest.raises(ValueError, match="q sums to 2"):
            call([1, 0], [1, 1])
    with pytest.raises(ValueError, match="one pair, but p has 2 rows"):
        D.plan(np.eye(2), [1, 0])


def test_pauses_and_threads_change_no_bit(monkeypatch):
    (D, _), X = ground("squared", 40), shares(30, 40)
    expected = ib.pdist(X, D)
    monkeypatch.setattr(solver, "_BUDGET", 3000)
    with ib.threads(1):
        assert np.array_equal(ib.pdist(X, D), expected)


def test_ctrl_c_stops_every_thread_within_its_pair(monkeypatch):
    (D, _), X = ground("squared", 400), shares(3, 400)
    advance, finished, heard = solver._advance, [], threading.Event()

    def interrupting(P, Q, ground, work, *rest):
        advance(P, Q, ground, work, *rest)
        finished.append(work[0]["pair"][0])
        if threading.current_thread() is threading.main_thread():
            heard.set()
            raise KeyboardInterrupt  # background jobs ignore the real signal
        heard.wait(60)
        threading.Event().wait(0.01)

    monkeypatch.setattr(solver, "_BUDGET", 0)
    monkeypatch.setattr(solver, "_advance", interrupting)
    with pytest.raises(KeyboardInterrupt):
        D(X[:2], X[2])
    assert finished and not any(finished)
