import numpy as np
import pytest
from scipy.stats import ttest_1samp

from infobench.bench.statistics import judge, steps


@pytest.mark.parametrize(
    ("ratios", "verdict"),
    [
        ([1.2, 1.22, 1.19, 1.21], "slower"),
        ([0.5, 0.52, 0.49, 0.5], "faster"),
        ([1.05, 1.051, 1.049, 1.05], "unchanged"),
        ([0.7, 1.9, 1.0, 1.6], "inconclusive"),
        ([3.0], "inconclusive"),
    ],
)
def test_verdicts(ratios, verdict):
    found = judge(ratios, comparisons=5)
    assert found.verdict == verdict
    assert found.low < found.ratio < found.high


def test_the_interval_is_students():
    ratios = [0.7, 1.9, 1.0, 1.6]
    expected = np.exp(ttest_1samp(np.log(ratios), 0).confidence_interval())
    np.testing.assert_allclose(judge(ratios, comparisons=5)[2:], expected)


def test_steps_are_found_and_noise_is_not():
    noise = np.exp(np.random.default_rng(0).normal(0, 0.02, 30))
    assert steps(noise) == []
    assert steps(noise * np.repeat([1, 1.3, 0.8], 10)) == [10, 20]
    assert steps(noise * np.where(np.arange(30) == 12, 2, 1)) == []
    assert steps(noise**6) == []
    assert steps([1.0, 1.5]) == [1]
    assert steps([1.0]) == []
