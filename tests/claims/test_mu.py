import numpy as np
import pytest

import infobench as ib
from infobench.claims import check
from infobench.divergences.generators import SeparableGenerator
from infobench.measures import similarity

BOXES = {"divergence": ["generalized_kl", "kl"], "width": [1.05, 10], "d": 2, "n": 60}
POINT = {"divergence": "kl", "m": [2.1, 6], "n": 60}


def test_the_printed_inequality_fails_at_the_known_points_and_holds_with_a_2():
    outcome = check("mu-triangle-as-printed")
    assert outcome.counterexample.startswith(
        "a = 0, b = 1, c = 2, D(a,b) = 1, D(b,c) = 1, D(a,c) = 4, μ = 1"
    )
    near_one = {"divergence": "generalized_kl", "low": 1, "high": 1.2}
    assert check("mu-triangle-as-printed", grid=near_one).verdict == "refuted"
    assert check("mu-triangle-as-printed", constant=2).verdict == "holds"


def test_triangle_holds_and_its_constant_cannot_be_lowered():
    assert check("mu-triangle", grid=BOXES).verdict == "holds"
    assert check("mu-triangle", grid=BOXES, constant=1.8).refuted == ["triangle ratio ≤ 2μ₁"]
    assert len(check("mu-triangle", grid={**BOXES, "skew": 1}, constant=1.8).refuted) == 2


@pytest.mark.parametrize(
    ("cell", "note"),
    [
        ({"divergence": "kl", "data": "digits"}, "μ is infinite"),
        ({"divergence": "js"}, "not a Bregman divergence"),
    ],
)
def test_cells_outside_the_assumptions_are_no_evidence(cell, note):
    outcome = check("mu-triangle", grid={**cell, "n": 20}, trials=1)
    assert (outcome.verdict, set(outcome.checks["note"])) == ("inconclusive", {note})


def test_sandwich_refutes_wrong_constants_and_a_wrong_curvature(monkeypatch):
    assert check("mu-sandwich", grid=BOXES).verdict == "holds"
    assert check("mu-sandwich", grid=BOXES, constant=0.48).refuted == ["D / (½·λmax·‖p − q‖²) ≤ 1"]
    assert check("mu-sandwich", grid=BOXES, constant=0.52).refuted == ["D / (½·λmin·‖p − q‖²) ≥ 1"]
    true = SeparableGenerator.curvature_range
    monkeypatch.setattr(SeparableGenerator, "curvature_range", lambda *box: np.square(true(*box)))
    assert check("mu-sandwich", grid=BOXES).refuted == ["μ and μ₁ have their closed forms"]


def test_triangle_refutes_a_scan_that_skips_a_third_of_the_rows(monkeypatch):
    true = similarity._worst_triple
    monkeypatch.setattr(similarity, "_worst_triple", lambda M, flag: true(M[:40, :40].copy(), flag))
    assert "ratio and asymmetry equal a plain scan's" in check("mu-triangle", grid=BOXES).refuted


def test_sandwich_refutes_a_kernel_that_is_too_asymmetric(monkeypatch):
    pairwise = ib.pairwise

    def lopsided(X, divergence):
        values = pairwise(X, divergence=divergence)
        values[0] *= 1 if divergence.symmetric else 1.2
        return values

    monkeypatch.setattr(ib, "pairwise", lopsided)
    assert "D(p,q)/D(q,p) ≤ μ" in check("mu-sandwich", grid=BOXES).refuted


def test_region_holds_where_mu_itself_stays_above_nine():
    outcome = check("mu-region", grid=POINT)
    assert outcome.verdict == "holds"
    assert outcome.trials["mu"].min() > 9
    assert outcome.trials["mu_at_point"].to_numpy() == pytest.approx(9)


def test_region_refutes_a_box_that_is_too_wide_or_is_a_point():
    wide = check("mu-region", grid=POINT, build=lambda x, _, D: ib.geometry.region(x, 50, D))
    assert wide.refuted == ["triangle ratio ≤ m", "μ₁ ≤ m/2"]
    empty = check("mu-region", grid=POINT, build=lambda x, *_: (x, x))
    assert empty.refuted == ["the point is inside the box"]
