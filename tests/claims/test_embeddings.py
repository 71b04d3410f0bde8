"""Feature maps, the map between simplices and MDS, with faults planted in their internals."""

from dataclasses import replace

import pytest

import infobench as ib
from infobench.claims import check
from infobench.claims.reduction import simplex_map
from infobench.projections import place_center, simplex

GRIDS = {
    "js-embedding": {"n": 10, "divergence": ["js", "triangular", "sqhellinger"], "data": "digits"},
    "jl-simplex": [{"n": 4, "d": 300}, {"n": 4, "d": 300, "sharp": False, "trials": 30}],
    "mds-descent": {"n": 20, "space": ["euclidean", "sphere"], "loss": ["squared", "absolute"]},
}


def run(claim):
    return check(claim, grid=GRIDS[claim], trials=1)


@pytest.mark.parametrize("claim", GRIDS)
def test_the_claim_holds(claim):
    assert run(claim).verdict == "holds"


def test_a_wrong_spectrum_is_refuted(monkeypatch):
    wrong = replace(ib.js, spectrum=lambda omega: ib.triangular.spectrum(omega) / 4)
    monkeypatch.setattr(ib, "divergence", lambda name: wrong)
    refuted = check("js-embedding", grid={"n": 10, "data": "digits"}, trials=1).refuted
    assert {"features are within their bracket", "the integral equals D"} <= set(refuted)


def test_a_wrong_constant_in_the_statement_is_refuted(monkeypatch):
    monkeypatch.setitem(simplex_map.LOCAL_CONSTANTS, "js", 0.124)
    assert "D/(C·k·t²‖z−z′‖²) ≤ 1/(1−η)" in run("jl-simplex").refuted


@pytest.mark.parametrize("constant", [0.95 / 8, 1.05 / 8])
def test_a_wrong_constant_in_the_scale_is_refuted(monkeypatch, constant):
    monkeypatch.setattr(simplex, "_local_constant", lambda divergence: constant)
    assert run("jl-simplex").refuted == ["the mean ratio is scale_"]


@pytest.mark.parametrize(("factor", "rule"), [(2, "every coordinate"), (0.5, "under H²")])
def test_images_spread_too_far_or_too_little_are_refuted(monkeypatch, factor, rule):
    draw = ib.SimplexProjection._draw

    def stretched(self, *arguments):
        draw(self, *arguments)
        self._shrink *= factor
        self.scale_ *= factor**2

    monkeypatch.setattr(ib.SimplexProjection, "_draw", stretched)
    (refuted,) = run("jl-simplex").refuted
    assert refuted.startswith(rule)


def test_the_simplex_claim_reports_its_tiny_scale():
    outcome = check("jl-simplex", grid={"d": 512, "sharp": False}, trials=1)
    assert outcome.figures["median scale for js"] == pytest.approx(8e-8, rel=0.05)


def test_overshooting_the_centre_too_far_raises_the_cost(monkeypatch):
    sweep = place_center.Layout.sweep

    def overshoot(self):
        before = self._points.copy()
        sweep(self)
        self._points += 5 * (self._points - before)

    monkeypatch.setattr(place_center.Layout, "sweep", overshoot)
    assert "no sweep raises the cost" in run("mds-descent").refuted


def test_a_sweep_that_leaves_a_point_out_is_refuted(monkeypatch):
    sweep = place_center._sweep
    monkeypatch.setattr(place_center, "_sweep", lambda *given: sweep(*given[:-1], given[-1] - 1))
    assert "a sweep moves the points as stated" in run("mds-descent").refuted
