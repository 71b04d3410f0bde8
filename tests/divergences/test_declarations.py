"""What each record declares, against its values."""

import math

import numpy as np
import pytest
from scipy.integrate import quad

import infobench as ib
from infobench.divergences.catalogue import NAMED
from infobench.divergences.f_divergences import all_at_zero
from tests.samples import CATALOGUE, rows_in

every_record = pytest.mark.parametrize("name", CATALOGUE)


def with_rows(name, n=20, d=37, kind="plain"):
    D = ib.divergence(name)
    return D, *np.split(rows_in(D.domain, np.random.default_rng(1), n, d, kind), 2)


@every_record
def test_symmetry_and_reversal(name):
    D, P, Q = with_rows(name)
    assert not D(P, P).any()
    assert np.array_equal(D.reversed(P, Q), D(Q, P))
    assert D.reversed.reversed is D
    assert np.allclose(D(P, Q), D(Q, P), rtol=1e-12, atol=0) == D.symmetric


@every_record
def test_generator(name):
    D, P, Q = with_rows(name)
    if (g := D.generator) is None:
        assert D.centroid != "mean"
        return
    A, B = (Q, P) if D.swapped else (P, Q)
    by_definition = (g.phi(A) - g.phi(B) - g.grad(B) * (A - B)).sum(axis=1)
    np.testing.assert_allclose(D(P, Q), by_definition, rtol=1e-9)
    np.testing.assert_allclose(g.grad_inverse(g.grad(P)), P, rtol=1e-4)
    gaps = -D.centred.scale * D.gradient_gap(P, Q)
    np.testing.assert_allclose(gaps, g.grad(P) - g.grad(Q), rtol=1e-8)
    x = np.linspace(0.1, 0.9, 5)
    np.testing.assert_allclose(g.hess(x), (g.grad(x + 1e-6) - g.grad(x - 1e-6)) / 2e-6, 1e-6)


@every_record
def test_monotone(name):
    D, x = ib.divergence(name), np.linspace(0.001, 0.999, 200)
    if D.term is None or D.link is not None:
        assert not D.monotone
        return
    table, outwards = D.term(*np.meshgrid(x, x)), 1 - 2 * np.tri(200, 199, -1)
    assert all((np.diff(side) * outwards >= 0).all() for side in (table, table.T)) == D.monotone


@every_record
def test_square_and_maximum(name):
    D, P, Q = with_rows(name, 400, 3, "zeros")
    assert D(P, Q).max() <= D.maximum
    if D.square is not None:
        assert D.square.link is None
        np.testing.assert_allclose(D(P, Q) ** 2, D.square(P, Q), rtol=1e-11)
    if D.maximum < math.inf:
        assert D([1, 0], [0, 1]) == pytest.approx(D.maximum, rel=1e-12)


@every_record
def test_centroid(name):
    D, P, Q = with_rows(name, 40, 5)
    if D.centroid is None:
        with pytest.raises(ValueError, match="no centroid rule"):
            ib.KMeans(1, divergence=D).fit(P)
        return
    (centre,) = ib.KMeans(1, divergence=D).fit(P).cluster_centers_
    assert all(D(P, centre).sum() < D(P, centre + 1e-4 * (row - centre)).sum() for row in Q)


@pytest.mark.parametrize("name", [name for name in NAMED if NAMED[name].spectrum])
def test_spectrum(name):
    D, p, q = ib.divergence(name), 0.7, 0.1

    def wave(omega):
        return p + q - 2 * math.sqrt(p * q) * math.cos(omega * math.log(p / q))

    is_point = D.spectrum is all_at_zero
    expected = wave(0) if is_point else quad(lambda w: wave(w) * D.spectrum(w), -20, 20)[0]
    assert D.term(p, q) == pytest.approx(expected, rel=1e-7)


@every_record
def test_distortion_takes_it(name):
    D, P, Q = with_rows(name, 60, 4)
    i, j = np.nonzero(~np.eye(30, dtype=bool))
    ratios, found = D(Q[i], Q[j]) / D(P[i], P[j]), ib.distortion(P, Q, D)
    assert [found.min_ratio, found.max_ratio] == pytest.approx([min(ratios), max(ratios)], 1e-9)
