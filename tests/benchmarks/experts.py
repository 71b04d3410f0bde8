"""What lets a peer run as its expert would have it: on all cores, in its fastest variant."""

import math
import os
import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

CORES = os.process_cpu_count()
_pool = ThreadPoolExecutor(CORES)

# Users' f, each written once for `math` or for `jax.numpy`.
GENERATORS = {
    "log": lambda library: lambda t: t * library.log(t),
    "power": lambda library: lambda t: (t**1.5 - 1) / 0.75,
    "log-of-sum": lambda library: lambda t: t * library.log(t) - (1 + t) * library.log((1 + t) / 2),
    "rational": lambda library: lambda t: (t - 1) ** 2 / (t + 1),
    "abs": lambda library: lambda t: abs(t - 1) / 2,
}


def users_f(name):
    import infobench as ib

    return ib.f_divergence(GENERATORS[name](math))


def on_all_cores(function, items):
    """For NumPy's and SciPy's loops, which release the GIL."""
    return list(_pool.map(function, items))


def blocks(count, parts=CORES):
    step = -(-count // parts)
    return [slice(start, start + step) for start in range(0, count, step)]


def fastest(variants, *arguments):
    """The variant that takes least time on these arguments, once all have agreed."""
    first, *others = [variant(*arguments) for variant in variants]
    for other in others:
        np.testing.assert_allclose(other, first, rtol=1e-3)
    return min(
        variants, key=lambda f: min(timeit.repeat(partial(f, *arguments), number=1, repeat=3))
    )


def load_jax():
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)
    return jax


def jax_sums(term, P, Q):
    """(P, Q) ↦ the matrix of Σ term(p, q), compiled.

    XLA's speed changes twofold with the layout and with what is fused around the sum, so the
    fastest layout is taken, and callers compile their own steps apart from it.
    """
    jax = load_jax()

    def at_once(P, Q):
        return term(P[:, None], Q).sum(axis=-1)

    def transposed(P, Q):
        return term(P[:, :, None], Q.T).sum(axis=1)

    def by_rows(P, Q):
        return jax.lax.map(lambda p: term(p, Q).sum(axis=-1), P)

    def waited_for(function):
        compiled = jax.jit(function)
        return lambda P, Q: compiled(P, Q).block_until_ready()

    variants = [waited_for(function) for function in (at_once, transposed, by_rows)]
    return fastest(variants, P[: max(8, 2**24 // Q.size)], Q)


def jax_term(name):
    """A term, and what a row adds alone, if anything: for `js`, all logarithms but one."""
    numpy = load_jax().numpy
    if name == "js":
        return (
            lambda p, q: -(p + q) / 2 * numpy.log((p + q) / 2),
            lambda X: (X * numpy.log(X)).sum(axis=-1) / 2,
        )
    f = GENERATORS[name](numpy)
    return lambda p, q: q * f(p / q), None
