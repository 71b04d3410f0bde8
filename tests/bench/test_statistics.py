import numpy as np
import pytest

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


def test_intervals_cover_the_truth_together():
    rng = np.random.default_rng(0)
    runs = [[judge(np.exp(rng.normal(0, 0.2, 4)), 10) for _ in range(10)] for _ in range(150)]
    misses = sum(any(not found.low < 1 < found.high for found in run) for run in runs)
    assert 1 <= misses <= 15  # 7.5 are expected


def test_steps_are_found_and_noise_is_not():
    noise = np.exp(np.random.default_rng(0).normal(0, 0.02, 30))
    assert steps(noise) == []
    assert steps(noise * np.repeat([1, 1.3, 0.8], 10)) == [10, 20]
    assert steps(noise * np.where(np.arange(30) == 12, 2, 1)) == []
    assert steps(noise**6) == []
    assert steps([1.0, 1.5]) == [1]
    assert steps([1.0]) == []
