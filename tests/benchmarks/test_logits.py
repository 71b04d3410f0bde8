"""Divergences of logits, row by row, beside PyTorch's compiler."""

import numpy as np
import pytest
from scipy.special import log_softmax

import infobench as ib

ROWS, VOCABULARY = 512, 50_257


def by_torch(name):
    torch = pytest.importorskip("torch")

    def kl(A, B):
        a, b = A.log_softmax(-1), B.log_softmax(-1)
        return (a.exp() * (a - b)).sum(-1)

    def js(A, B):
        a, b = A.log_softmax(-1), B.log_softmax(-1)
        p, q = a.exp(), b.exp()
        return (p * a + q * b - (p + q) * (0.5 * (p + q)).log()).sum(-1) / 2

    compiled = torch.compile({"kl": kl, "js": js}[name], dynamic=False)
    return lambda A, B: compiled(torch.from_numpy(A), torch.from_numpy(B)).numpy()


def in_float64(name, A, B):
    """By the definition. Rows 10⁻³ apart cancel about 7 of its 16 digits."""
    a, b = (log_softmax(M.astype(np.float64), axis=1) for M in (A, B))
    if name == "kl":
        return np.vecdot(np.exp(a), a - b)
    middle = np.logaddexp(a, b) - np.log(2)
    return (np.vecdot(np.exp(a), a - middle) + np.vecdot(np.exp(b), b - middle)) / 2


@pytest.mark.parametrize("name", ["kl", "js"])
def test_paired_logits(side_by_side, name):
    """Rows differ by from 1 down to 10⁻³, as a distilled and a quantised model's do."""
    rng, D, peer = np.random.default_rng(0), ib.divergence(name), by_torch(name)
    A = 3 * rng.standard_normal((ROWS, VOCABULARY), np.float32)
    gaps = np.geomspace(1, 1e-3, ROWS, dtype=np.float32)[:, None]
    B = A + gaps * rng.standard_normal(A.shape, np.float32)
    truth, errors = in_float64(name, A[::8], B[::8]), []

    def check(ours, theirs):
        np.testing.assert_allclose(ours[::8], truth, rtol=1e-4)
        np.testing.assert_allclose(theirs[:64], ours[:64], rtol=1e-2)
        errors.extend(abs(values[::8] / truth - 1).max() for values in (ours, theirs))

    calls = lambda: D(ib.logits(A), ib.logits(B)), lambda: peer(A, B)
    side_by_side(*calls, "torch.compile", 2, check, errors=errors)
