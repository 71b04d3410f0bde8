"""Fast, accurate information distances, and a suite that tests their theory."""

from importlib import import_module
from typing import Any

from infobench.divergences.catalogue import NAMED as _NAMED
from infobench.divergences.catalogue import divergence
from infobench.divergences.custom import bregman, f_divergence
from infobench.divergences.normalization import normalize
from infobench.divergences.powers import alpha, beta
from infobench.divergences.quadratic import sqmahalanobis, sqmmd
from infobench.divergences.record import Divergence
from infobench.divergences.renyi import renyi
from infobench.kernels.threads import threads
from infobench.measures.distortion import distortion
from infobench.measures.similarity import mu_similarity
from infobench.tiles.matrices import pairwise, pdist

__version__ = "0.1.0"

# Loaded on first use, because SciPy and scikit-learn take longer to import than the rest.
_LAZY_MODULES: set[str] = {"datasets", "geometry"}
_LAZY_NAMES: dict[str, str] = {
    "CapProjection": "projections.cap",
    "FeatureMap": "projections.feature_map",
    "KMeans": "cluster.kmeans",
    "MDS": "projections.mds",
    "InfiniteNeighborsWarning": "neighbors.estimator",
    "NearestNeighbors": "neighbors.estimator",
    "RandomProjection": "projections.euclidean",
    "SimplexProjection": "projections.simplex",
    "SphereProjection": "projections.euclidean",
    "load_sweep": "claims.sweeps",
    "min_dim": "projections.bounds",
    "read_table": "tables.reading",
    "plot_sweep": "claims.sweeps",
    "sweep": "claims.sweeps",
}

__all__ = [
    "Divergence",
    "alpha",
    "beta",
    "bregman",
    "distortion",
    "divergence",
    "f_divergence",
    "mu_similarity",
    "normalize",
    "pairwise",
    "pdist",
    "renyi",
    "sqmahalanobis",
    "sqmmd",
    "threads",
]

# ib.kl, ib.js and the rest: a new record needs no entry here.
globals().update(_NAMED)
__all__ += sorted(_NAMED)


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return import_module(f"infobench.{name}")
    if name in _LAZY_NAMES:
        return getattr(import_module(f"infobench.{_LAZY_NAMES[name]}"), name)
    raise AttributeError(f"module 'infobench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_LAZY_MODULES, *_LAZY_NAMES})
