"""How far apart two samples of one community would be at a table's depths: its noise floor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.sparse import csr_array

from infobench.analyses.samples import Samples
from infobench.divergences.record import Divergence
from infobench.kernels.random import generator
from infobench.rows.counts import subsampled

_MOST_PAIRS, _FEWEST_PAIRS, _MOST_CELLS = 1000, 50, 1 << 23


@dataclass(frozen=True)
class Noise:
    """One divergence on random pairs: as `measured`, and with each pair's counts dealt anew."""

    divergence: Divergence
    measured: np.ndarray
    floor: np.ndarray

    @property
    def share(self) -> float:
        """The floor over the measured value, or NaN if that is 0 or either is infinite."""
        floor, measured = float(self.floor.mean()), float(self.measured.mean())
        return floor / measured if 0 < measured < np.inf and floor < np.inf else np.nan


@dataclass(frozen=True)
class Depths:
    of_samples: np.ndarray
    of_pairs: np.ndarray  # harmonic means, on which the floor depends
    noise: list[Noise]

    @property
    def finite_noise(self) -> Noise:
        """That of the first divergence which can be compared with its floor, if any can."""
        return min(self.noise, key=lambda noise: np.isnan(noise.share))

    def extreme_floors(self, noise: Noise) -> tuple[float, float]:
        """Among the shallowest fifth of the pairs, and among the deepest."""
        fifths = np.array_split(noise.floor[np.argsort(self.of_pairs)], 5)
        return fifths[0].mean(), fifths[-1].mean()


def measure_depths(samples: Samples, divergences: Sequence[Divergence], seed: int) -> Depths | None:
    """None unless the samples are counts, compared as distributions.

    Two samples of one community, pooled and dealt out again at their depths, have the same law
    as before. So this needs no model of the community, and holds for rare features too.
    """
    if samples.counts is None or not divergences[0].domain.is_simplex:
        return None
    depths, rng = samples.counts.sum(axis=1).astype(np.int64), generator(seed, "depths")
    filled = np.flatnonzero(depths)
    if len(filled) < 2:
        return None
    pairs = int(np.clip(_MOST_CELLS // len(samples.table.columns), _FEWEST_PAIRS, _MOST_PAIRS))
    places = rng.integers(len(filled), size=pairs)
    first, second = filled[places], filled[places - rng.integers(1, len(filled), pairs)]
    pooled = csr_array(samples.counts[first] + samples.counts[second])
    dealt = subsampled(pooled, depths[first], rng)
    null = [samples.preparation.as_distributions(part) for part in (dealt, pooled - dealt)]
    rows = samples.table.values
    noise = [Noise(D, D(rows[first], rows[second]), D(*null)) for D in divergences]
    return Depths(depths, 2 / (1 / depths[first] + 1 / depths[second]), noise)
