"""Each claim holds on one small cell, and is refuted once something in it is made wrong."""

from dataclasses import replace

import numpy as np
import pytest

import infobench as ib
from infobench import geometry
from infobench.claims import bregman_laws, check, hellinger, jensen_shannon
from infobench.claims.worst_case import worst_case

SEARCH = {"inputs": "search", "d": 3, "n": 40}
KL = {"divergence": "generalized_kl", **SEARCH}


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


def with_constant(constant):
    return lambda table: {**table, "JS ≤ H²/2": ("js", constant, "sqhellinger", True)}


def indefinite(kernel):
    """Functions of one point cancel in JS, but not in the spectrum."""
    return lambda p, q: kernel(p, q) - p[..., 0] - q[..., 0]


def weighted_by_place(call):
    return lambda self, p, q: call(self, p, q) + np.abs(p - q) @ np.arange(p.shape[-1])


SITES = {"divergence": "generalized_kl", "inputs": "random", "d": 2, "n": 20}
SHARP = {"inequality": "JS ≤ H²/2", **SEARCH}
BLIND = {"divergence": "js", **SEARCH, "d": 8}
CALL = (ib.Divergence, "__call__")

# The claim, its cell, what is broken and how, and a part of each rule that must notice.
CONTROLS = [
    ("family-overlap", {"identity": "D₀ = 2H²", **SEARCH}, (ib, "sqhellinger"), scaled, ["agree"]),
    (
        "family-overlap",
        {"identity": "KL is f", **SEARCH},
        (ib, "kl"),
        lambda D: D.reversed,
        ["agree"],
    ),
    ("bregman-asymmetry", KL, CALL, always(ib.sqeuclidean), ["some D"]),
    ("bregman-asymmetry", KL, (geometry, "gradient"), scaled, ["Mahalanobis"]),
    ("bregman-duality", KL, (geometry, "conjugate"), scaled, ["D*(q*,p*)", "closed form"]),
    ("bregman-cosine", KL, (geometry, "gradient"), scaled, ["cosine"]),
    ("bregman-not-metric", KL, CALL, always(ib.euclidean), ["√D breaks", "D breaks"]),
    ("bregman-bisector", KL, (geometry, "conjugate"), scaled, ["affine"]),
    ("bregman-bisector", KL, (geometry, "bisector"), moved, ["lie on it"]),
    (
        "bregman-bisector",
        {**KL, "divergence": "reverse:generalized_kl"},
        CALL,
        always(ib.generalized_kl),
        ["affine", "lie on it", "curved"],
    ),
    ("bregman-voronoi", SITES, (geometry, "voronoi"), of_another_divergence, ["power", "walls"]),
    ("bregman-voronoi", SITES, (geometry, "delaunay"), of_another_divergence, ["empty", "circum"]),
    ("bregman-voronoi", SITES, (geometry, "delaunay"), without_a_simplex, ["fill"]),
    (
        "mean-value",
        {**KL, "inputs": "boundary"},
        (geometry, "hessian"),
        lambda f: scaled(f, 2),
        ["r found"],
    ),
    (
        "local-mahalanobis",
        {**KL, "size": 1e-3},
        (geometry, "hessian"),
        lambda f: scaled(f, 1.01),
        ["≤"],
    ),
    (
        "local-mahalanobis",
        {**KL, "size": 1e-3},
        (geometry, "local_mahalanobis"),
        lambda f: lambda q, D: f(1.01 * q, D),
        ["halving"],
    ),
    ("hellinger-chord", SEARCH, (ib, "hellinger"), scaled, ["‖√p − √q‖", "Fisher–Rao"]),
    (
        "hellinger-fisher",
        {"divergence": "js", "size": 1e-3, **SEARCH},
        (hellinger, "FISHER_FACTORS"),
        lambda _: {"js": 4.01},
        ["ratio"],
    ),
    ("hellinger-bounds", SHARP, (hellinger, "INEQUALITIES"), with_constant(0.499), ["left side"]),
    ("hellinger-bounds", SHARP, (hellinger, "INEQUALITIES"), with_constant(0.501), ["sharp"]),
    ("js-metric", SEARCH, (ib, "js"), lambda js: lambda p, q: js(p, q) ** 1.01, ["√JS obeys"]),
    ("js-metric", SEARCH, (ib, "js"), lambda _: ib.jensenshannon, ["JS breaks"]),
    ("js-kernel", SEARCH, (jensen_shannon, "js_kernel"), scaled, ["gives JS"]),
    ("js-kernel", SEARCH, (jensen_shannon, "js_kernel"), indefinite, ["λmin"]),
    ("spatial-blindness", BLIND, CALL, weighted_by_place, ["permutation", "shift"]),
    ("spatial-blindness", BLIND, (ib, "sqmmd"), lambda _: lambda *_: ib.sqeuclidean, ["grows"]),
]


@pytest.mark.parametrize(
    ("id", "cell", "target", "spoil", "rules"), CONTROLS, ids=[c[0] for c in CONTROLS]
)
def test_negative_control(id, cell, target, spoil, rules, monkeypatch):
    assert check(id, grid=cell, trials=1).refuted == []
    monkeypatch.setattr(*target, spoil(getattr(*target)))
    outcome = check(id, grid=cell, trials=1)
    assert outcome.verdict == "refuted"
    assert len(outcome.refuted) == len(rules)
    assert all(part in rule for part, rule in zip(rules, outcome.refuted, strict=True))


def test_the_mean_value_form_needs_its_half():
    outcome = check("mean-value-as-printed")
    assert outcome.verdict == "refuted"
    assert "p = 1, q = 0, D(p,q) = 1, closest sᵀ∇²φ(r)s = 2" in outcome.counterexample
    assert check("mean-value-as-printed", factor=0.5).verdict == "holds"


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
