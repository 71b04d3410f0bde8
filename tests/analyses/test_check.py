from itertools import permutations

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.special import rel_entr

import infobench as ib
from infobench.analyses.check import check
from infobench.analyses.decisions import decisions
from infobench.analyses.depth import measure_depths
from infobench.analyses.dimension import measure_dimension
from infobench.analyses.findings import findings
from infobench.analyses.reduction import Reduction
from infobench.analyses.samples import Preparation, Samples
from infobench.tables.table import Table


def quietly(*_):
    pass


def checked(rows, name="kl", sample=100):
    samples = Samples(Table.unlabelled(rows), None, Preparation())
    return check(samples, [ib.divergence(name)], sample, 0.3, quietly)


def of_counts(counts, **preparation):
    steps = Preparation(**preparation)
    return Samples(Table.unlabelled(steps.as_distributions(counts)), counts.astype(float), steps)


def answers(result):
    return {finding.topic: " ".join(finding.answer) for finding in findings(result)}


def test_the_figures_are_those_of_a_direct_count():
    rows = np.random.default_rng(0).dirichlet(np.full(4, 3), 12)
    result = checked(rows)
    matrix = rel_entr(rows[:, None], rows[None]).sum(axis=2)
    worst = max(
        matrix[a, c] / (matrix[a, b] + matrix[b, c]) for a, b, c in permutations(range(12), 3)
    )
    mu, sharper = rows.max() / rows.min(), (rows.max(axis=0) / rows.min(axis=0)).max()
    expected = f"is {worst:.3g}, against the bound 2μ₁ = {2 * sharper:.3g} (μ = {mu:.3g})"
    assert expected in answers(result)["triangles"]
    assert "sqhellinger stands in" in answers(result)["distortion"]
    assert result.cap.inside == (np.sqrt(rows).sum(axis=1) >= 3**0.5).sum()
    assert result.cap.inside == (result.cap.angles <= result.cap.radius).sum()
    errors = result.dimensions[0].trials.groupby("k")[["error", "bound"]].median()
    assert errors["error"][1024] < errors["bound"][1024] < errors["error"][4]
    assert np.isnan(errors["bound"][4])


def test_a_root_is_kept_by_the_projection_of_its_square():
    said = answers(checked(np.eye(3), "hellinger"))["distortion"]
    assert "sqhellinger: k =" in said and "stands in" not in said


def test_zeros_make_pairs_and_mu_infinite():
    said = answers(checked(np.array([[1, 0], [0.5, 0.5], [0.25, 0.75]])))
    assert said["zeros"] == "16.7% of the cells are zero. kl is infinite for 33.3% of pairs."
    assert "do not apply" in said["triangles"]


def test_a_sample_is_called_one_and_equal_rows_are_no_error():
    said = answers(checked(np.full((9, 2), 0.5), sample=4))
    assert "among 4 random samples" in said["zeros"] and "no triple" in said["triangles"]
    assert "CapProjection applies" in said["cap"] and "all equal" in said["distortion"]


@pytest.mark.parametrize("name", ["sqeuclidean", "sqhellinger", "js"])
def test_the_drawn_bound_reaches_eps_at_the_proven_dimension(name):
    reduction, rows = Reduction(ib.divergence(name)), np.eye(3)
    k = reduction.proven_dimension(100, 0.3)
    at, below = (
        reduction.proven_error(reduction.projection(j, 0, 0.3).fit(rows), 100) for j in (k, k - 1)
    )
    assert at <= 0.3 < below


def test_the_noise_floor_of_full_bins_is_the_formulas():
    rng = np.random.default_rng(0)
    communities = rng.dirichlet(np.full(20, 50), 40)
    depths = measure_depths(of_counts(rng.multinomial([2000, 8000] * 20, communities)), [ib.js], 0)
    assert depths.noise[0].floor.mean() == pytest.approx(19 / 8 * (1 / 2000 + 1 / 8000), rel=0.06)
    assert depths.extreme_floors(depths.noise[0]) == pytest.approx([19 / 8000, 19 / 32000], rel=0.1)
    typical = (pdist(communities, "jensenshannon") ** 2).mean()
    assert depths.noise[0].share == pytest.approx(1 / (1 + typical / 0.00148), rel=0.1)


@pytest.mark.parametrize("preparation", [{}, {"pseudocount": 0.5}, {"smooth": 0.01}])
def test_samples_of_one_community_are_at_the_floor_however_empty_their_bins(preparation):
    rng = np.random.default_rng(0)
    counts = rng.multinomial([200, 20_000] * 30, rng.dirichlet(np.full(500, 0.3)))
    depths = measure_depths(of_counts(counts, **preparation), [ib.js], 0)
    assert depths.noise[0].share == pytest.approx(1, abs=0.03)


def test_decisions_follow_the_table():
    rng = np.random.default_rng(0)

    def said(counts):
        return " ".join(decisions(check(of_counts(counts), [ib.kl], 100, 0.3, quietly)))

    noisy = said(rng.multinomial([5, *[200, 20_000] * 10], rng.dirichlet(np.ones(40))))
    assert "Add --smooth" in noisy and "Add --rarefy 200, which keeps 20 of 21" in noisy
    assert "Do not read much" in noisy and "vacuous" in noisy and "Do not project" in noisy
    clear = said(rng.multinomial(10**7, rng.dirichlet(np.full(900, 200), 6)))
    assert "No more smoothing" in clear and "no need to rarefy" in clear and "are real" in clear
    assert "vacuous" not in clear and "project --divergence sqhellinger -k" in clear


@pytest.mark.parametrize(("n", "d"), [(5, 200), (80, 200), (600, 30)])
def test_the_k_that_is_enough_holds_in_9_draws_of_10_and_a_third_of_it_does_not(n, d):
    rows = np.random.default_rng(0).normal(size=(n, d))
    found = measure_dimension(Table.unlabelled(rows), Reduction(ib.sqeuclidean), 0.3, 0, quietly)
    before, nearest = pdist(rows, "sqeuclidean"), cdist(rows, rows).argsort()[:, 1]

    def draws(k, count):
        return [ib.RandomProjection(k, random_state=s).fit_transform(rows) for s in range(count)]

    def held(images):
        return np.mean([abs(pdist(z, "sqeuclidean") / before - 1).max() <= 0.3 for z in images])

    images = draws(found.enough, 20)
    assert held(images) >= 0.9 > held(draws(found.enough // 3, 20))
    kept = np.mean([cdist(z, z).argsort()[:, 1] == nearest for z in images[: 4000 // (n + 400)]])
    assert found.kept == pytest.approx(kept, abs=0.07 if n > 5 else 0.2)
