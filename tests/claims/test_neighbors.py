import pytest

from infobench.claims import check
from infobench.neighbors import balls

ALGORITHMS = ["balltree", "kdtree", "vafile"]
SMALL = {"n": 3000, "d": 4, "queries": 60}


def test_the_ball_bound_holds_and_fails_with_another_radius():
    small = {"grid": {"divergence": ["generalized_kl", "itakura_saito"], "d": [2, 9]}, "trials": 3}
    assert check("nn-ball-bound", **small).verdict == "holds"
    assert check("nn-ball-bound", **small, shrink=0.99).refuted == ["bound ≤ D(x,q) in the ball"]
    loose = check("nn-ball-bound", **small, shrink=1.01)
    assert loose.refuted == ["bisection reaches the least D(x,q)"]


def test_the_claim_judges_the_radii_that_the_tree_prunes_with(monkeypatch):
    true = balls.BallGeometry.balls
    monkeypatch.setattr(balls.BallGeometry, "balls", lambda own, c, R: true(own, c, 0.95 * R))
    assert check("nn-ball-bound", grid={"divergence": "kl", "d": 3}).verdict == "refuted"


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_pruning_is_exact_and_pruning_too_much_is_not(algorithm):
    grid = {"algorithm": algorithm, **SMALL}
    assert check("nn-pruning", grid=grid).verdict == "holds"
    assert check("nn-pruning", grid=grid, eps=30.0).verdict == "refuted"


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_eps_bounds_the_error_unless_the_search_takes_more(algorithm):
    grid = {"algorithm": algorithm, "eps": 0.1, **SMALL}
    assert check("nn-approximate", grid=grid).verdict == "holds"
    assert check("nn-approximate", grid=grid, overreach=1.05).verdict == "refuted"
    assert check("nn-approximate", grid=grid, overreach=0.95).verdict == "refuted"


def test_packing_holds_and_fails_for_a_cube_root():
    small = {"grid": {"divergence": ["kl", "reverse:itakura_saito"], "pieces": 9}, "trials": 2}
    assert check("nn-packing", **small).verdict == "holds"
    assert len(check("nn-packing", **small, power=1 / 3).refuted) == 2


@pytest.mark.parametrize(
    ("claim", "cell"),
    [
        ("nn-ball-bound", {"d": 2}),
        ("nn-packing", {"pieces": 4}),
        ("nn-pruning", {"algorithm": "balltree", "n": 50}),
    ],
)
def test_a_divergence_that_is_not_bregman_is_no_evidence(claim, cell):
    assert check(claim, grid={"divergence": "js", **cell}).verdict == "inconclusive"
