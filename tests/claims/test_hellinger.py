"""The claims on Hellinger and Jensen–Shannon, and wrong statements that they must refute."""

import numpy as np
import pytest

import infobench as ib
from infobench.claims import check, find_claim
from infobench.claims.common.definitions import definition_error
from infobench.claims.hellinger_js import hellinger, jensen_shannon

SEARCH = {"inputs": "search", "d": 3, "n": 40}
CELLS = {
    "hellinger-chord": SEARCH,
    "hellinger-fisher": {"divergence": "js", "size": 1e-3, **SEARCH},
    "hellinger-bounds": {"inequality": "JS ≤ H²/2", **SEARCH},
    "js-metric": SEARCH,
    "js-kernel": SEARCH,
    "spatial-blindness": {"divergence": "js", **SEARCH, "d": 8},
    "emd-bounds": {"dimensions": 2, **SEARCH},
}


def run(claim, **options):
    return check(claim, grid=CELLS[claim], trials=1, **options)


@pytest.mark.parametrize("claim", CELLS)
def test_the_claim_holds_and_refutes_its_first_control(claim):
    assert run(claim).verdict == "holds"
    assert run(claim, control=find_claim(claim).controls[0]).verdict == "refuted"


def test_a_wrong_local_factor_or_slope_is_refuted(monkeypatch):
    monkeypatch.setattr(hellinger, "_SLOPE_IF_SYMMETRIC", 0.51)
    assert run("hellinger-fisher").refuted == ["the ratio is within h² of its first-order form"]
    monkeypatch.setitem(hellinger.FISHER_FACTORS, "js", 4.01)
    assert "|ratio − 1| ≤ h" in run("hellinger-fisher").refuted


@pytest.mark.parametrize(
    ("constant", "rules"), [(0.499, ["left side / right side ≤ 1"]), (0.501, [])]
)
def test_no_other_constant_will_do(monkeypatch, constant, rules):
    monkeypatch.setitem(hellinger.INEQUALITIES, "JS ≤ H²/2", ("js", constant, "sqhellinger"))
    assert run("hellinger-bounds").refuted == [*rules, "each bound is reached"]


def test_a_metric_in_place_of_js_does_not_break_the_triangle(monkeypatch):
    monkeypatch.setattr(ib, "js", ib.jensenshannon)
    assert "JS breaks it" in run("js-metric").refuted


def test_an_indefinite_kernel_is_refuted_by_its_spectrum_alone(monkeypatch):
    kernel = jensen_shannon.js_kernel
    # Functions of one point cancel in JS.
    monkeypatch.setattr(
        jensen_shannon, "js_kernel", lambda p, q: kernel(p, q) - p[..., 0] - q[..., 0]
    )
    assert run("js-kernel").refuted == ["λmin/λmax ≥ 0"]


def test_an_mmd_without_positions_does_not_grow(monkeypatch):
    monkeypatch.setattr(ib, "sqmmd", lambda *_: ib.sqeuclidean)
    assert "sqmmd grows at every step" in run("spatial-blindness").refuted


def test_a_fault_in_sparse_matrices_alone_departs_from_the_definition(monkeypatch):
    pdist = ib.pdist
    monkeypatch.setattr(ib, "pdist", lambda X, D: pdist(X, D) * (1 + 1e-6 * hasattr(X, "nnz")))
    error = definition_error(np.random.default_rng(0), 5, "random", "js")
    assert error == pytest.approx(1e-6, rel=0.1)
