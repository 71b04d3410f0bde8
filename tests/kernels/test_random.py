import numpy as np
import pytest

from infobench.kernels.random import generator


def draws(random_state, purpose="test"):
    return generator(random_state, purpose).standard_normal(4000)


@pytest.mark.parametrize("seed", [int, np.int64, np.random.default_rng, np.random.RandomState])
def test_a_seed_fixes_the_stream_and_shares_it_with_nothing(seed):
    assert np.array_equal(draws(seed(3)), draws(seed(3)))
    others = [
        draws(seed(4)),
        draws(seed(3), "another"),
        np.random.default_rng(3).standard_normal(4000),
        np.random.Generator(np.random.SFC64(3)).standard_normal(4000),
    ]
    assert abs(np.corrcoef(draws(seed(3)), others)[0, 1:]).max() < 0.06


def test_a_generator_advances_and_none_is_fresh():
    rng = np.random.default_rng(0)
    assert not np.array_equal(draws(rng), draws(rng))
    assert not np.array_equal(draws(None), draws(None))


@pytest.mark.parametrize("bad", [-1, 1.5, "0"])
def test_bad_seeds_are_refused(bad):
    with pytest.raises(ValueError, match="random_state must be"):
        generator(bad, "test")
