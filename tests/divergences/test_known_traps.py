"""Small inputs that other libraries get wrong."""

import math

import numpy as np
import pytest
from scipy.sparse import csr_array

import infobench as ib
from tests.oracle import assert_accurate

# Each is a divergence, a dtype, p, q and the right value.
VALUES = {
    "js-near-f32": (
        "jensenshannon",
        "f4",
        [0.2, 0.3, 0.5],
        [0.20007, 0.29993, 0.5],
        7.143801616397161e-05,
    ),
    "js-near-f64": (
        "jensenshannon",
        "f8",
        [0.2, 0.3, 0.5],
        [0.2000000002, 0.2999999998, 0.5],
        2.041241451074797e-10,
    ),
    "js-one-sided-zero": (
        "jensenshannon",
        "f8",
        [0.5, 0.25, 0.25, 0.0],
        [0.125, 0.125, 0.25, 0.5],
        0.4941034522334345,
    ),
    "js-shared-zero": (
        "jensenshannon",
        "f4",
        [0.75, 0.25, 0.0],
        [0.25, 0.75, 0.0],
        0.3616794657443756,
    ),
    "js-disjoint-base": (
        "jensenshannon",
        "f8",
        [0.5, 0.5, 0.0, 0.0],
        [0.0, 0.0, 0.25, 0.75],
        0.8325546111576977,
    ),
    "js-counts": (
        "jensenshannon",
        "f8",
        ib.normalize([10.0, 30.0, 60.0]),
        ib.normalize([2.0, 1.0, 1.0]),
        0.33322265842187804,
    ),
    "kl-ratio-overflow": ("kl", "f8", [0.5, 0.5], [1.0, 1e-310], 356.20754223351713),
    "gkl-ratio-overflow": ("generalized_kl", "f8", [3.0, 1.0], [1e-308, 1.0], 2127.8844627925027),
    "kl-support-inf": (
        "kl",
        "f8",
        [9.5367431640625e-07, 0.5, 0.4999990463256836],
        [0.0, 0.5, 0.5],
        math.inf,
    ),
    "kl-zero-p": ("kl", "f4", [0.0, 0.25, 0.75], [0.5, 0.25, 0.25], 0.8239592165010823),
    "kl-order": ("kl", "f8", [0.875, 0.125], [0.5, 0.5], 0.31637701930350853),
    "gkl-vs-kl": ("generalized_kl", "f8", [1.0, 2.0, 3.0], [4.0, 1.0, 2.0], 2.216395324324493),
    "jeffreys-zero": ("jeffreys", "f8", [0.5, 0.5, 0.0], [0.25, 0.25, 0.5], math.inf),
    "hellinger-near": (
        "hellinger",
        "f4",
        [0.25, 0.25, 0.5],
        [0.25006104, 0.24993896, 0.5],
        8.631674655419834e-05,
    ),
    "bhattacharyya-counts": (
        "bhattacharyya",
        "f8",
        ib.normalize([3.0, 1.0, 4.0]),
        ib.normalize([3.0, 1.0, 4.0]),
        0.0,
    ),
    "renyi-zero": ("renyi:2.0", "f8", [0.0, 0.25, 0.75], [0.0, 0.5, 0.5], 0.22314355131420976),
    "renyi-near-one": ("renyi:1.000001", "f8", [0.875, 0.125], [0.5, 0.5], 0.31637722638125276),
    "alpha-near-limit": (
        "alpha:-0.999999999999",
        "f8",
        [0.875, 0.125],
        [0.5, 0.5],
        0.3163770193035382,
    ),
    "sqeuclid-gram": ("sqeuclidean", "f8", [100000000.0, 1.0], [100000000.5, 1.25], 0.3125),
}
ERRORS = {
    "js-empty-sample": (
        "jensenshannon",
        "f8",
        [0.0, 0.0, 0.0],
        [0.25, 0.25, 0.5],
        r"row 0 of . sums to 0.*infobench.normalize",
    ),
    "kl-negative-input": (
        "kl",
        "f8",
        [-0.25, 1.25],
        [0.5, 0.5],
        r"row 0, column 0 of . is negative",
    ),
    "is-zero": (
        "itakura_saito",
        "f8",
        [0.0, 1.0],
        [0.5, 0.5],
        r"row 0, column 0 of . is 0.*above 0",
    ),
    "kl-counts-refused": (
        "kl",
        "f8",
        [0.25, 0.75],
        [1.0, 3.0],
        r"row 0 of . sums to 4.*infobench.normalize",
    ),
    "js-length-mismatch": ("js", "f8", [0.25, 0.75], [1.0], r"has 2 coordinates and . has 1"),
}

# Enough copies of each row for a matrix to take the fast forms.
COPIES = 100
CALLS = {
    "pair": lambda D, p, q: D(p, q),
    "rows": lambda D, p, q: D(np.tile(p, (3, 1)), q),
    "matrix": lambda D, p, q: ib.pairwise(np.tile(p, (COPIES, 1)), np.tile(q, (COPIES, 1)), D),
    "sparse": lambda D, p, q: ib.pairwise(csr_array(p[None]), csr_array(q[None]), D),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("case", VALUES)
def test_value(case, call):
    name, dtype, p, q, expected = VALUES[case]
    actual = np.asarray(CALLS[call](ib.divergence(name), np.array(p, dtype), np.array(q, dtype)))
    assert actual.dtype == dtype
    tolerance = 1e-4 if dtype == "f4" else 1e-12 if actual.ndim < 2 else 1e-10
    assert_accurate(actual, np.full(actual.shape, expected), tolerance)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("case", ERRORS)
def test_error(case, call):
    name, dtype, p, q, message = ERRORS[case]
    with pytest.raises(ValueError, match=message):
        CALLS[call](ib.divergence(name), np.array(p, dtype), np.array(q, dtype))
