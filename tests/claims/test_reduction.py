"""Each claim on a small grid, and the faults that it must catch."""

import math
from dataclasses import replace

import numpy as np
import pytest

import infobench as ib
from infobench.claims import cap, check, embeddings, reduction_trials
from infobench.projections import bounds, gaussian, matrices, place_center, simplex

SMALL = {
    "jl-euclidean": ({"n": 6, "d": 500, "eps": 0.5}, 30),
    "jl-sphere": ({"n": 6, "d": 300, "eps": 0.4}, 30),
    "jl-scaling": ({"n": 30, "d": 400, "eps": 0.5}, 1),
    "jl-leaves-orthant": ({"n": 10, "d": 64, "k": 30, "data": "cap"}, 1),
    "cap-positive": ({"d": [3, 40]}, 1),
    "cap-moments": ({"d": 6, "m": 2}, 50),
    "jl-cap": ({"n": 6, "d": 300, "eps": 0.4}, 30),
    "jl-one-sided": ({"n": 6, "d": 400, "eps": 1.5}, 30),
    "js-embedding": ({"n": 10, "divergence": ["js", "triangular"], "data": "digits"}, 1),
    "jl-simplex": ({"n": 4, "d": 300}, 30),
    "mds-descent": (
        {"n": 20, "space": ["euclidean", "sphere"], "loss": ["squared", "absolute"]},
        1,
    ),
}


def run(claim, **fixed):
    grid, trials = SMALL[claim]
    return check(claim, grid=grid, trials=trials, **fixed)


def refuted(claim, **fixed):
    return " | ".join(run(claim, **fixed).refuted)


def redraw_gaussians(monkeypatch, change):
    draw = gaussian._draw_normals

    def changed(rng, out):
        draw(rng, out)
        out[:] = change(out)

    monkeypatch.setattr(gaussian, "_draw_normals", changed)


@pytest.mark.parametrize("claim", SMALL)
def test_the_claim_holds(claim):
    assert run(claim).verdict == "holds"


def test_the_printed_centre_is_refuted_from_three_coordinates_and_the_right_one_is_not():
    assert "d = 3" in check("cap-centre-as-printed").counterexample
    assert check("cap-centre-as-printed", grid={"d": 2}).verdict == "holds"
    assert check("cap-centre-as-printed", power=0.5).verdict == "holds"


@pytest.mark.parametrize("claim", ["jl-euclidean", "jl-sphere", "jl-cap", "jl-one-sided"])
def test_a_matrix_of_low_rank_is_refuted(monkeypatch, claim):
    def two_columns_repeated(shape, *rest):
        return matrices.draw_array(shape, *rest).take(np.arange(shape[1]) % 2, axis=1)

    monkeypatch.setattr(gaussian, "draw_array", two_columns_repeated)
    assert refuted(claim).startswith("P(some")


def test_signs_passed_off_as_gaussians_are_refuted_by_their_law_alone(monkeypatch):
    redraw_gaussians(monkeypatch, np.sign)
    assert refuted("jl-euclidean") == "Gaussian norms follow χ²ₖ/k"


@pytest.mark.parametrize(("factor", "side"), [(4, "≤ 2"), (1 / 4, "≥ 0.5")])
def test_a_wrong_rate_leaves_the_scaling_band(monkeypatch, factor, side):
    rate = bounds.rate
    monkeypatch.setattr(bounds, "rate", lambda eps: factor * rate(eps))
    assert refuted("jl-scaling").endswith(side)


def test_a_projection_that_stays_in_the_orthant_refutes_leaving_it(monkeypatch):
    def cap_roots(self, roots):
        return np.sqrt(ib.CapProjection(self.n_components, random_state=0).fit_transform(roots**2))

    monkeypatch.setattr(ib.SphereProjection, "fit_transform", cap_roots)
    assert len(run("jl-leaves-orthant").refuted) == 2


def test_a_cap_of_another_radius_is_refuted():
    assert refuted("cap-positive", radius=1.01) == "⟨r, √p⟩ ≥ 0 in P"
    assert refuted("cap-positive", radius=0.99) == "⟨r, √p⟩ < 0 just outside P"


def test_wrong_moments_are_refuted(monkeypatch):
    assert refuted("cap-moments", constant=0.5) == "E(u·r)²ᵐ ≤ (2m−1)!!/dᵐ"
    redraw_gaussians(monkeypatch, lambda x: x * np.linspace(0, 3, x.size) ** 2)
    assert "second moment" in refuted("cap-moments")


def test_the_one_sided_form_fails_without_the_shrinking(monkeypatch):
    monkeypatch.setattr(cap, "shrink", lambda Z, share: Z)
    assert len(run("jl-one-sided").refuted) == 2


def test_a_wrong_kernel_is_refuted(monkeypatch):
    wrong = replace(ib.js, spectrum=lambda omega: ib.triangular.spectrum(omega) / 4)
    monkeypatch.setattr(ib, "divergence", lambda name: wrong)
    assert len(run("js-embedding").refuted) == 2


def test_wrong_local_constants_are_refuted(monkeypatch):
    monkeypatch.setitem(embeddings.LOCAL_CONSTANTS, "js", 0.124)
    monkeypatch.setattr(simplex, "_local_constant", lambda divergence: 1 / 4)
    first, second = run("jl-simplex").refuted
    assert first.startswith("P(some")
    assert second.endswith("≤ 1/(1−η)")


def test_overshooting_the_centre_too_far_raises_the_cost(monkeypatch):
    sweep = place_center.Layout.sweep

    def overshoot(self):
        before = self._points.copy()
        sweep(self)
        self._points += 5 * (self._points - before)

    monkeypatch.setattr(place_center.Layout, "sweep", overshoot)
    assert "no sweep raises the cost" in refuted("mds-descent")


def test_cells_whose_assumptions_fail_are_no_evidence():
    outside = check("jl-cap", grid={"n": 50, "data": "digits"}, trials=1)
    assert outside.verdict == "inconclusive"
    assert outside.trials["share_inside"].tolist() == [0]
    too_long = check("jl-euclidean", grid={"n": 5, "d": 20, "k": 20}, trials=1)
    assert too_long.trials["message"].tolist() == ["k ≥ d"]


@pytest.mark.parametrize("eps", [0.01, 0.3, 0.95])
def test_the_proven_eps_inverts_min_dim(eps):
    k = 2 * math.log(90 / 0.1) / (eps**2 / 2 - eps**3 / 3)
    assert reduction_trials.proven_eps(45, k) == pytest.approx(eps)


def test_a_users_file_with_repeated_rows_is_data_too(tmp_path):
    rows = ib.datasets.dirichlet(5, 400, random_state=0)
    np.savetxt(tmp_path / "rows.csv", rows[[0, 1, 2, 3, 4, 0]], delimiter=",")
    grid = {"n": 6, "eps": 1.5, "data": str(tmp_path / "rows.csv"), "pull": True}
    assert check("jl-one-sided", grid=grid, trials=30).verdict == "holds"
    with pytest.raises(ValueError, match="the nearest is 'dirichlet'"):
        check("jl-one-sided", grid={"data": "dirichelt"})


def test_a_file_of_counts_is_rescaled_with_a_notice(tmp_path, caplog):
    counts = np.random.default_rng(0).integers(1, 50, (6, 400))
    np.savetxt(tmp_path / "counts.csv", counts, "%d", delimiter=",")
    data = {"n": 6, "data": str(tmp_path / "counts.csv")}
    assert (
        check("jl-one-sided", grid=data | {"eps": 1.5, "pull": True}, trials=30).verdict == "holds"
    )
    assert check("mu-triangle", grid=data | {"divergence": "kl"}, trials=1).verdict == "holds"
    assert "scaled to sum to 1" in caplog.text
