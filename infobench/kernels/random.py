"""Turns a `random_state` into a stream that nothing else shares."""

import zlib
from numbers import Integral

import numpy as np

Seed = int | np.random.Generator | np.random.RandomState | None


def generator(random_state: Seed, purpose: str) -> np.random.Generator:
    """A generator for one `purpose`, independent of other purposes and of `default_rng(seed)`.

    People reuse one seed everywhere. Were it passed on as it is, Gaussian data would reappear
    as the rows of the Gaussian matrix that projects it. A generator that is passed in advances,
    so two calls with it give different streams.
    """
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        entropy = int.from_bytes(random_state.bytes(16), "little")
    elif isinstance(random_state, Integral) and random_state >= 0:
        entropy = int(random_state)
    elif random_state is None:
        entropy = None
    else:
        raise ValueError(
            "random_state must be a non-negative integer, a numpy Generator or None; "
            f"got {random_state!r}"
        )
    sequence = np.random.SeedSequence(entropy, spawn_key=(zlib.crc32(purpose.encode()),))
    return np.random.Generator(np.random.SFC64(sequence))  # NumPy's fastest
