import numpy as np
import pytest

import infobench as ib
from infobench.divergences.catalogue import NAMED
from infobench.kernels.compile import kernel
from infobench.kernels.routines import call_routine
from infobench.tiles.operands import Packer

SINGLE, COUNT = np.dtype(np.float32), 1 << 14


@kernel
def call(address, arguments):
    return call_routine(address, arguments)


def packed_in_float32(form, side, entries, centre):
    """The offsets and the features of rows that have one coordinate."""
    packer = Packer(form, side, (), 16, SINGLE, SINGLE, 1.0)
    features, terms, constants = np.empty(COUNT, SINGLE), np.zeros((3, COUNT)), packer.constants(1)
    x, c, f, t, k = (a.ctypes.data for a in (entries, centre, features, terms, constants))
    call(packer.address, (x, 4, COUNT, c, 1, f, 64, t, 8 * COUNT, k))
    return terms[0], features


@pytest.mark.parametrize(
    "name", [n for n, D in NAMED.items() if D.centred and D.centred.float32_error]
)
def test_parts_in_float32_are_within_their_declared_error(name):
    form, rng, worst = ib.divergence(name).centred, np.random.default_rng(0), np.zeros((2, 2))
    for spread in [1e-3, 0.5, 0.5, 8] * 10:
        centre = np.array([float(np.float32(10 ** rng.uniform(-10, 0)))])
        entries = (centre * np.exp(spread * rng.uniform(-1, 1, COUNT))).astype(SINGLE)
        entries[entries == centre] *= 2
        for side, (features, offset) in enumerate((s.features, s.offset) for s in form.sides):
            exact = np.array([offset(entries, centre), features[0](entries, centre)])
            errors = abs(np.array(packed_in_float32(form, side, entries, centre)) / exact - 1)
            worst[side] = np.maximum(worst[side], errors.max(axis=1))
    # The offsets bound the products too, so their error and both features' add up.
    assert worst[:, 0].max() + worst[:, 1].sum() <= form.float32_error
