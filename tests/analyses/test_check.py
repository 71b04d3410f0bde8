from itertools import permutations

import numpy as np
import pytest
from scipy.special import rel_entr

import infobench as ib
from infobench.analyses.check import check
from infobench.analyses.findings import findings
from infobench.analyses.reduction import Reduction
from infobench.tables.table import Table


def checked(rows, name="kl", sample=100):
    return check(Table.unlabelled(rows), [ib.divergence(name)], sample, 0, lambda *_: None)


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
    errors = result.trials.groupby("k")[["error", "bound"]].median()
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
