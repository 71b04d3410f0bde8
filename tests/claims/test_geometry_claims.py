"""The claims on Bregman geometry notice faults far smaller than those of their controls."""

from dataclasses import replace
from itertools import combinations, permutations

import mpmath
import numpy as np
import pytest
from scipy.optimize import linprog

import infobench as ib
from infobench import geometry
from infobench.claims import check
from infobench.claims.bregman import laws as bregman_laws
from infobench.claims.bregman.arrangements import cell_sides, most_orders
from infobench.claims.common.bregman_formulas import Textbook
from infobench.claims.common.worst_case import worst_case

SEARCH = {"inputs": "search", "d": 3, "n": 40}
KL = {"divergence": "generalized_kl", **SEARCH}
SITES = {"divergence": "generalized_kl", "inputs": "random", "d": 2, "n": 20}
CALL = (ib.Divergence, "__call__")


def scaled(function, factor=1 + 1e-6):
    return lambda *arguments, **options: factor * function(*arguments, **options)


def always(record):
    """Makes every divergence give the values of this one."""
    call = ib.Divergence.__call__
    return lambda _: lambda self, p, q: call(record, p, q)


def of_another_divergence(function):
    return lambda sites, D: function(sites, "itakura_saito")


def without_a_simplex(function):
    def broken(sites, D):
        whole = function(sites, D)
        parts = {name: getattr(whole, name)[1:] for name in ("simplices", "centres", "radii")}
        return replace(whole, **parts)

    return broken


def moved(function):
    return lambda p, q, D: function(p, (p + 99 * q) / 100, D)


def changed_vertices(change):
    return lambda cached: property(lambda diagram: change(cached.func(diagram)))


# The claim, its cell, what is broken and how, and a part of each rule that must notice.
FAULTS = [
    ("family-overlap", {"identity": "D₀ = 2H²", **SEARCH}, (ib, "sqhellinger"), scaled, ["same"]),
    ("family-overlap", {"identity": "D₋₁ = KL", **SEARCH}, CALL, scaled, ["textbook"]),
    ("bregman-asymmetry", KL, CALL, always(ib.sqeuclidean), ["some D"]),
    ("bregman-asymmetry", KL, (geometry, "gradient"), scaled, ["Mahalanobis"]),
    ("bregman-duality", KL, (geometry, "conjugate"), scaled, ["D*(q*,p*)", "closed form"]),
    ("bregman-cosine", KL, (geometry, "gradient"), scaled, ["cosine"]),
    ("bregman-not-metric", KL, CALL, always(ib.euclidean), ["√D breaks", "D breaks"]),
    ("bregman-bisector", KL, (geometry, "conjugate"), scaled, ["affine"]),
    ("bregman-bisector", KL, (geometry, "bisector"), moved, ["closed form", "lie on"]),
    (
        "bregman-bisector",
        {**KL, "divergence": "reverse:generalized_kl"},
        CALL,
        always(ib.generalized_kl),
        ["affine", "lie on", "curved"],
    ),
    (
        "bregman-voronoi",
        SITES,
        (geometry, "voronoi"),
        of_another_divergence,
        ["power", "walls", "location"],
    ),
    ("bregman-voronoi", SITES, (geometry, "delaunay"), of_another_divergence, ["empty", "circum"]),
    ("bregman-voronoi", SITES, (geometry, "delaunay"), without_a_simplex, ["fill", "lower hull"]),
    (
        "bregman-voronoi",
        SITES,
        (geometry.Voronoi, "vertices"),
        changed_vertices(lambda V: V[1:]),
        ["dual ball"],
    ),
    (
        "bregman-voronoi",
        SITES,
        (geometry.Voronoi, "vertices"),
        changed_vertices(lambda V: 1.001 * V),
        ["equally far"],
    ),
    ("mean-value", {**KL, "inputs": "random"}, (geometry, "hessian"), scaled, ["closed form"]),
    (
        "local-mahalanobis",
        {**KL, "size": 1e-3},
        (geometry, "local_mahalanobis"),
        lambda f: lambda q, D: f(1.01 * q, D),
        ["halving", "tends to", "local form"],
    ),
]


@pytest.mark.parametrize(
    ("id", "cell", "target", "spoil", "rules"), FAULTS, ids=[fault[0] for fault in FAULTS]
)
def test_a_fault_is_refuted_by_its_rules(id, cell, target, spoil, rules, monkeypatch):
    assert check(id, grid=cell, trials=1).refuted == []
    monkeypatch.setattr(*target, spoil(getattr(*target)))
    refuted = check(id, grid=cell, trials=1).refuted
    assert [part for part in rules if not any(part in rule for rule in refuted)] == []


@pytest.mark.parametrize(
    ("name", "phi"),
    [
        ("generalized_kl", lambda x: x * mpmath.log(x) - x),
        ("itakura_saito", lambda x: -mpmath.log(x)),
        ("logistic", lambda x: x * mpmath.log(x) + (1 - x) * mpmath.log(1 - x)),
        ("exponential", mpmath.exp),
        ("beta:3", lambda x: x**3 / 6),
    ],
)
def test_the_textbook_formulas_are_derivatives_and_conjugates(name, phi):
    formulas, x = Textbook.of(name, "by name", None, 1).formulas, 0.3
    wanted = [float(mpmath.diff(phi, x, order)) for order in range(4)]
    assert [formula(x) for formula in formulas[:4]] == pytest.approx(wanted, rel=1e-12)
    assert formulas.conjugate(wanted[1]) == pytest.approx(x * wanted[1] - wanted[0], rel=1e-12)


def test_the_stirling_sums():
    assert [most_orders(n, 2) for n in range(2, 8)] == [2, 6, 18, 46, 101, 197]
    assert [most_orders(5, d) for d in (1, 3, 4, 9)] == [11, 96, 120, 120]


@pytest.mark.parametrize(("n", "d"), [(4, 1), (4, 2), (5, 3), (3, 4)])
def test_the_cells_are_the_orders_that_a_linear_program_can_reach(n, d):
    rng = np.random.default_rng(n + d)
    slopes, levels, (i, j) = rng.normal(size=(n, d)), rng.normal(size=n), np.triu_indices(n, 1)
    reachable = {
        tuple(order.index(a) < order.index(b) for a, b in combinations(range(n), 2))
        for order in permutations(range(n))
        if linprog(
            np.zeros(d),
            -np.diff(slopes[list(order)], axis=0),
            -np.diff(levels[list(order)]),
            bounds=(None, None),
        ).success
    }
    found = cell_sides(slopes[i] - slopes[j], levels[i] - levels[j], n)
    assert set(map(tuple, found)) == reachable


def test_the_mean_value_form_needs_its_half():
    outcome = check("mean-value-as-printed")
    assert outcome.verdict == "refuted"
    assert "p = 1, q = 0, D(p,q) = 1, closest sᵀ∇²φ(r)s = 2" in outcome.counterexample


def test_the_root_of_bernoulli_kl_fails_where_the_statement_says():
    measures = bregman_laws.not_metric(rng=None, divergence="logistic", inputs="by hand", d=1)
    assert measures["root_ratio"] == pytest.approx(1.2706 / (0.7147 + 0.3801), rel=1e-3)


def test_the_search_climbs_above_what_sampling_finds():
    def closeness(p):
        return -np.abs(p - [0.7, 0.2, 0.06, 0.04]).max(axis=1)

    sampled, searched = (
        worst_case(closeness, np.random.default_rng(0), ib.kl.domain, (1, 100, 4), inputs).value
        for inputs in ("random", "search")
    )
    assert sampled < -0.01 < -0.001 < searched
