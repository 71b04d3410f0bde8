from itertools import product

import numpy as np
import pytest

import infobench as ib
from infobench.claims import check
from infobench.claims.cluster_costs import optimal_cost, partition_costs
from infobench.cluster.centroids import centroids


def test_the_exact_optima_agree_with_trying_every_labelling():
    X = np.random.default_rng(0).uniform(0.1, 3, (6, 1))

    def cost(labels):
        parts = [X[np.array(labels) == c] for c in set(labels)]
        return sum((part * np.log(part / part.mean())).sum() for part in parts)

    least = min(map(cost, product(range(3), repeat=6)))
    assert optimal_cost(ib.generalized_kl, X, 3) == pytest.approx(least)
    assert partition_costs(ib.generalized_kl, X, 3).min() == pytest.approx(least)


def test_the_mean_is_refuted_as_the_centre_of_reversed_kl():
    small = {"grid": {"divergence": ["kl", "reverse:kl"]}, "trials": 1}
    assert check("centroid-mean", **small).verdict == "holds"
    assert len(check("centroid-mean", **small, centre_of=lambda D, X: X.mean(axis=0)).refuted) == 3


def test_wrong_or_restless_centres_refute_lloyds_descent():
    small = {"grid": {"n": 60, "sigma": 0.5}, "trials": 2}
    rng = np.random.default_rng(0)

    def reversed_rule(problem, k):
        return centroids(type(problem)(ib.kl.reversed, problem.rows, problem.weights), k)

    def restless(problem, k):
        return lambda labels: problem.rows[rng.choice(60, k, replace=False)]

    assert check("lloyd-descent", **small).verdict == "holds"
    wrong = check("lloyd-descent", **small, centre_rule=reversed_rule, patience=50)
    assert "the cost never rises" in wrong.refuted
    endless = check("lloyd-descent", **small, centre_rule=restless, patience=50)
    assert "the labels stop changing" in endless.refuted


def test_a_smaller_power_of_mu_is_refuted_for_euclidean_partitions():
    small = {"grid": {"mu": 4, "rows": "two pairs"}, "trials": 1}
    assert check("euclidean-transfer", **small).verdict == "holds"
    assert check("euclidean-transfer", **small, power=0.9).verdict == "refuted"


def test_uniform_seeding_is_refuted():
    small = {"grid": {"mu": 1.1, "k": 4}, "trials": 40}

    def uniformly(assigner, k, rng):
        return rng.choice(assigner.problem.rows, k, replace=False)

    assert check("seeding-bound", **small).verdict == "holds"
    assert check("seeding-bound", **small, seed_with=uniformly).verdict == "refuted"


def test_smaller_samples_are_refuted():
    small = {"grid": {"mu": 2, "gamma": 0.2, "delta": 0.1}, "trials": 60}
    assert check("sampling-lemma", **small).verdict == "holds"
    assert check("sampling-lemma", **small, constant=0.03).verdict == "refuted"


def test_tighter_hellinger_bounds_are_refuted():
    small = {"grid": {"t": [2, 1000], "rows": "one apart", "steps": 5}, "trials": 2}
    assert check("hellinger-clustering", **small).verdict == "holds"
    assert check("hellinger-clustering", **small, log_weight=0).refuted == ["ΣKL/E ≤ 2(2 + ln t)"]
    assert check("hellinger-clustering", **small, lower=1.6).refuted == ["ΣKL/E ≥ 1"]
