import numpy as np
import pytest
from scipy.sparse import csr_array

from infobench.rows.distinct import _match, first_copies
from infobench.rows.inputs import as_rows


@pytest.mark.parametrize("count", [500, 40_000])
def test_copies_ignore_order_layout_and_the_sign_of_zero(count):
    rng = np.random.default_rng(5)
    X = rng.integers(-1, 2, (count, 7)) * rng.choice([-1.0, 1.0], (count, 1))
    first, hashes, copies = first_copies(as_rows(X, "X"))
    _, leaders, groups = np.unique(X + 0.0, axis=0, return_index=True, return_inverse=True)
    assert np.array_equal(first, leaders[groups]) and copies == count - len(leaders)
    assert np.array_equal(first_copies(as_rows(csr_array(X[::-1]), "X"))[1], hashes[::-1])


def test_rows_whose_hashes_collide_are_told_apart():
    entries, first = np.array([1.0, 2, 1, 2, 3]), np.arange(5)
    _match(entries, np.arange(6), np.arange(0), np.zeros(5, np.uint64), 0, 1, first)
    assert first.tolist() == [0, 1, 0, 1, 4]
