"""Each claim on a small grid, and the faults that it must catch."""

import math

import numpy as np
import pytest
from scipy import stats

import infobench as ib
from infobench.claims import check
from infobench.claims.reduction import cap, cap_projection
from infobench.claims.reduction import laws as projection_laws
from infobench.claims.reduction import trials as reduction_trials
from infobench.projections import bounds, gaussian, matrices

BOUNDS = {
    "jl-euclidean": {"n": 6, "d": 500, "eps": 0.5},
    "jl-sphere": {"n": 6, "d": 300, "eps": 0.4},
    "jl-cap": {"n": 6, "d": 300, "eps": 0.4},
    "jl-one-sided": {"n": 6, "d": 400, "eps": 1.5},
}


def bound_and_laws(cell):
    return [cell | {"draws": 0, "trials": 30}, cell | {"draws": 300}]


SMALL = {claim: bound_and_laws(cell) for claim, cell in BOUNDS.items()} | {
    "jl-scaling": {"n": 30, "d": 400, "eps": 0.5},
    "jl-leaves-orthant": {"n": 10, "d": 64, "k": 30, "data": "cap"},
    "cap-positive": {"d": [3, 40]},
    "cap-moments": {"d": [2, 6], "m": 2},
}


def run(claim, **fixed):
    return check(claim, grid=SMALL[claim], trials=1, **fixed)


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


@pytest.mark.parametrize("claim", BOUNDS)
def test_a_matrix_of_low_rank_is_refuted(monkeypatch, claim):
    def two_columns_repeated(shape, *rest):
        return matrices.draw_array(shape, *rest).take(np.arange(shape[1]) % 2, axis=1)

    monkeypatch.setattr(gaussian, "draw_array", two_columns_repeated)
    assert refuted(claim).startswith("P(some")


def test_signs_passed_off_as_gaussians_are_refuted_by_their_law_alone(monkeypatch):
    redraw_gaussians(monkeypatch, np.sign)
    assert refuted("jl-euclidean") == "entries and squared norms follow their kind's exact law"


@pytest.mark.parametrize(("factor", "side"), [(4, "≤ 2"), (1 / 4, "≥ 0.5")])
def test_a_wrong_rate_leaves_the_scaling_band(monkeypatch, factor, side):
    rate = bounds.rate
    monkeypatch.setattr(bounds, "rate", lambda eps: factor * rate(eps))
    assert side in refuted("jl-scaling")


def test_a_projection_that_stays_in_the_orthant_refutes_leaving_it(monkeypatch):
    apply = ib.SphereProjection._apply
    monkeypatch.setattr(ib.SphereProjection, "_apply", lambda self, rows: abs(apply(self, rows)))
    assert refuted("jl-leaves-orthant").startswith("squaring shrinks some distance | some coord")


def test_a_cap_of_another_radius_is_refuted():
    assert refuted("cap-positive", radius=1.01) == "⟨r, √p⟩ ≥ 0 in P"
    assert refuted("cap-positive", radius=0.99) == "⟨r, √p⟩ < 0 just outside P"


def test_wrong_moments_are_refuted(monkeypatch):
    assert refuted("cap-moments", constant=0.5) == "E(u·r)²ᵐ ≤ (2m−1)!!/dᵐ"
    redraw_gaussians(monkeypatch, lambda x: x * np.linspace(0, 3, x.size) ** 2)
    assert "Beta law" in refuted("cap-moments")


def test_the_one_sided_form_fails_without_the_shrinking(monkeypatch):
    monkeypatch.setattr(cap_projection, "shrink", lambda Z, share: Z)
    assert len(run("jl-one-sided").refuted) == 2


@pytest.mark.parametrize(("d", "m"), [(3, 1), (5, 3), (40, 4)])
def test_the_closed_form_moments_are_those_of_the_beta_law(d, m):
    t = stats.beta(d / 2 - 1, d / 2 - 1, loc=-1, scale=2)
    expected = t.expect(lambda t: (math.cos(1) + math.sin(1) * math.sqrt(d - 1) * t) ** (2 * m))
    assert cap.moment(d, m, np.array(1.0)) == pytest.approx(expected)


def test_the_test_of_uniformity_keeps_its_level_and_sees_each_side():
    rng = np.random.default_rng(0)
    chances = stats.binom.pmf(np.arange(4), 3, 0.2)
    samples = projection_laws.discrete_quantiles(rng.binomial(3, 0.2, (300, 50)), chances, rng)
    assert np.mean([projection_laws.uniformity(sample) < 0.1 for sample in samples]) < 0.13
    for mean, spread in ((0.2, 1), (-0.2, 1), (0, 1.15), (0, 0.85)):
        assert projection_laws.uniformity(stats.norm.cdf(rng.normal(mean, spread, 3000))) < 1e-9


def test_cells_whose_assumptions_fail_are_no_evidence():
    outside = check("jl-cap", grid={"n": 50, "data": "digits"}, trials=1)
    assert outside.verdict == "inconclusive"
    assert outside.trials["share_inside"].tolist() == [0]
    too_long = check("jl-euclidean", grid={"n": 5, "d": 20, "k": 20}, trials=1)
    assert too_long.trials["message"].tolist() == ["k ≥ d"]


@pytest.mark.parametrize("eps", [0.01, 0.3, 0.9])
def test_the_proven_eps_inverts_min_dim(eps):
    k = ib.min_dim(10, eps)
    assert reduction_trials.proven_eps(45, k) <= eps < reduction_trials.proven_eps(45, k - 1)


def test_a_users_file_with_repeated_rows_is_data_too(tmp_path):
    rows = ib.datasets.dirichlet(5, 400, random_state=0)
    np.savetxt(tmp_path / "rows.csv", rows[[0, 1, 2, 3, 4, 0]], delimiter=",")
    grid = {"n": 6, "eps": 1.5, "data": str(tmp_path / "rows.csv"), "pull": True}
    assert check("jl-one-sided", grid=bound_and_laws(grid), trials=1).verdict == "holds"
    with pytest.raises(ValueError, match="the nearest is 'dirichlet'"):
        check("jl-one-sided", grid={"data": "dirichelt"})


def test_a_file_of_counts_is_rescaled_with_a_notice(tmp_path, caplog):
    counts = np.random.default_rng(0).integers(1, 50, (6, 400))
    np.savetxt(tmp_path / "counts.csv", counts, "%d", delimiter=",")
    data = {"n": 6, "data": str(tmp_path / "counts.csv")}
    grid = bound_and_laws(data | {"eps": 1.5, "pull": True})
    assert check("jl-one-sided", grid=grid, trials=1).verdict == "holds"
    assert check("mu-triangle", grid=data | {"divergence": "kl"}, trials=1).verdict == "holds"
    assert "scaled to sum to 1" in caplog.text
