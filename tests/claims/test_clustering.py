from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest
from scipy.stats import binom

import infobench as ib
from infobench.claims import check
from infobench.claims.clustering.costs import optimal_cost, partition_costs
from infobench.claims.clustering.sampling import worst_failure_rate
from infobench.claims.clustering.seeding import expected_cost
from infobench.cluster import lloyd
from infobench.cluster.centroids import centroids
from infobench.cluster.potential import Potential


def test_the_exact_optima_agree_with_trying_every_labelling():
    X = np.random.default_rng(0).uniform(0.1, 3, (6, 1))

    def cost(labels):
        parts = [X[np.array(labels) == c] for c in set(labels)]
        return sum((part * np.log(part / part.mean())).sum() for part in parts)

    least = min(map(cost, product(range(3), repeat=6)))
    assert optimal_cost(ib.generalized_kl, X, 3) == pytest.approx(least)
    assert partition_costs(ib.generalized_kl, X, 3).min() == pytest.approx(least)


def test_the_expected_cost_agrees_with_trying_every_sequence():
    values = ib.pairwise(np.random.default_rng(0).uniform(0.1, 3, (5, 2)), None, "itakura_saito")
    mean = 0
    for a, b, c in permutations(range(5), 3):
        one, two = values[:, a], values[:, [a, b]].min(axis=1)
        mean += one[b] / one.sum() * two[c] / two.sum() * np.minimum(two, values[:, c]).sum() / 5
    assert expected_cost(values, 3) == pytest.approx(mean)


def test_the_worst_failure_rate_agrees_with_summing_over_every_sample():
    share, drawn = np.linspace(1e-4, 0.5, 20_000)[:, None], np.arange(11)
    fails = (drawn / 10 - share) ** 2 > 0.5 * share * (1 - share)
    rate = (binom.pmf(drawn, 10, share) * fails).sum(axis=1).max()
    found = worst_failure_rate(ib.sqeuclidean, np.array([[0.0], [1.0]]), 10, 0.5)
    assert found == pytest.approx(rate, rel=0.01)


def test_the_mean_is_refuted_as_the_centre_of_reversed_kl():
    small = {"grid": {"divergence": ["kl", "reverse:kl"]}, "trials": 1}
    assert check("centroid-mean", **small).verdict == "holds"
    wrong = check("centroid-mean", **small, centre_of=lambda D, X: X.mean(axis=0))
    assert len(wrong.refuted) == 3


def test_wrong_or_restless_centres_refute_lloyds_descent(monkeypatch):
    small = {"grid": {"n": 60, "sigma": 0.5, "patience": 40}, "trials": 2}
    rng = np.random.default_rng(0)

    def reversed_rule(problem, k):
        return centroids(replace(problem, divergence=ib.kl.reversed), k)

    def restless(problem, k):
        return lambda labels: problem.rows[rng.choice(60, k, replace=False)]

    assert check("lloyd-descent", **small).verdict == "holds"
    monkeypatch.setattr(lloyd, "centroids", reversed_rule)
    assert "the cost never rises" in check("lloyd-descent", **small).refuted
    monkeypatch.setattr(lloyd, "centroids", restless)
    assert "the labels stop changing" in check("lloyd-descent", **small).refuted


def test_lloyds_transfer_needs_the_hessian(monkeypatch):
    small = {"grid": {"n": 40, "divergence": "itakura_saito"}, "trials": 2}
    assert check("lloyd-transfer", **small).verdict == "holds"

    def flat(X, divergence, diagonal=False):
        return np.ones_like(X) if diagonal else np.eye(len(X))

    monkeypatch.setattr(ib.geometry, "hessian", flat)
    assert len(check("lloyd-transfer", **small).refuted) >= 2


def test_a_smaller_power_of_mu_is_refuted_for_euclidean_partitions():
    small = {"grid": {"mu": 4, "rows": "two pairs"}, "trials": 1}
    assert check("euclidean-transfer", **small).verdict == "holds"
    assert check("euclidean-transfer", **small, power=0.9).verdict == "refuted"


def draw_by_power(monkeypatch, power):
    draw = Potential.draw

    def skewed(self, rng, count, taken):
        other = Potential(self._weights)
        other.costs = self.costs**power
        return draw(other, rng, count, taken)

    monkeypatch.setattr(Potential, "draw", skewed)


@pytest.mark.parametrize("power", [0.5, 2])
def test_draws_by_another_power_of_the_divergence_are_refuted(power, monkeypatch):
    grid = {"mu": 3, "k": 6, "n": 40, "rows": "uniform", "draws": 250}
    draw_by_power(monkeypatch, power)
    refuted = check("seeding-bound", grid=grid, trials=1).refuted
    assert refuted == ["kmeans_plusplus draws in proportion to D"]


def test_uniform_seeds_break_the_bound_itself(monkeypatch):
    small = {"grid": {"mu": 1.1, "k": 4, "n": 12, "rows": "lopsided"}, "trials": 3}
    assert check("seeding-bound", **small).verdict == "holds"
    draw_by_power(monkeypatch, 0)
    assert "the drawn seeds' mean cost is not above that" in check("seeding-bound", **small).refuted


def test_smaller_samples_are_refuted():
    small = {"grid": {"mu": 2, "gamma": 0.2, "delta": 0.1}, "trials": 1}
    assert check("sampling-lemma", **small).verdict == "holds"
    assert check("sampling-lemma", **small, constant=0.03).verdict == "refuted"


def test_tighter_hellinger_bounds_are_refuted():
    small = {"grid": {"t": [2, 1000], "rows": "one apart", "steps": 5}, "trials": 2}
    assert check("hellinger-clustering", **small).verdict == "holds"
    assert check("hellinger-clustering", **small, log_weight=0).refuted == ["ΣKL/E ≤ 2(2 + ln t)"]
    assert check("hellinger-clustering", **small, lower=1.6).refuted == ["ΣKL/E ≥ 1"]
