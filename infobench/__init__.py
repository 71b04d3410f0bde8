"""Fast, accurate information distances, and a suite that tests their theory."""

from infobench.divergences.bregman import (
    euclidean,
    exponential,
    generalized_kl,
    itakura_saito,
    kl,
    logistic,
    sqeuclidean,
)
from infobench.divergences.catalogue import NAMED as _NAMED
from infobench.divergences.catalogue import divergence
from infobench.divergences.f_divergences import (
    chi_square,
    fisher_rao,
    hellinger,
    jeffreys,
    jensenshannon,
    js,
    sqhellinger,
    total_variation,
    triangular,
)
from infobench.divergences.powers import alpha, beta
from infobench.divergences.record import Divergence
from infobench.divergences.renyi import bhattacharyya, renyi
from infobench.divergences.transport.distance import emd
from infobench.kernels.threads import threads
from infobench.rows.logits import logits
from infobench.tiles.matrices import pairwise, pdist

# isort: split
# Loaded on first use. SciPy and scikit-learn take longer to import than all of the above.
lazy from infobench import datasets, geometry
lazy from infobench.cluster.kmeans import KMeans, kmeans_plusplus
lazy from infobench.divergences.custom import bregman, f_divergence
lazy from infobench.divergences.quadratic import sqmahalanobis, sqmmd
lazy from infobench.measures.distortion import distortion
lazy from infobench.measures.similarity import mu_similarity
lazy from infobench.neighbors.estimator import InfiniteNeighborsWarning, NearestNeighbors
lazy from infobench.neighbors.one_ball import ball_bound
lazy from infobench.projections import bounds
lazy from infobench.projections.bounds import min_dim
lazy from infobench.projections.cap import CapProjection
lazy from infobench.projections.euclidean import RandomProjection, SphereProjection
lazy from infobench.projections.feature_map import FeatureMap
lazy from infobench.projections.mds import MDS
lazy from infobench.projections.simplex import SimplexProjection
lazy from infobench.rows.counts import rarefy, smooth
lazy from infobench.rows.normalization import normalize
lazy from infobench.studies.results import compare_sweeps, fit_sweep, plot_sweep, tabulate_sweep
lazy from infobench.studies.sweeps import load_sweep, sweep
lazy from infobench.tables.reading import read_table

__version__ = "0.1.0"

__all__ = [
    "MDS",
    "CapProjection",
    "Divergence",
    "FeatureMap",
    "InfiniteNeighborsWarning",
    "KMeans",
    "NearestNeighbors",
    "RandomProjection",
    "SimplexProjection",
    "SphereProjection",
    "alpha",
    "ball_bound",
    "beta",
    "bhattacharyya",
    "bounds",
    "bregman",
    "chi_square",
    "compare_sweeps",
    "datasets",
    "distortion",
    "divergence",
    "emd",
    "euclidean",
    "exponential",
    "f_divergence",
    "fisher_rao",
    "fit_sweep",
    "generalized_kl",
    "geometry",
    "hellinger",
    "itakura_saito",
    "jeffreys",
    "jensenshannon",
    "js",
    "kl",
    "kmeans_plusplus",
    "load_sweep",
    "logistic",
    "logits",
    "min_dim",
    "mu_similarity",
    "normalize",
    "pairwise",
    "pdist",
    "plot_sweep",
    "rarefy",
    "read_table",
    "renyi",
    "smooth",
    "sqeuclidean",
    "sqhellinger",
    "sqmahalanobis",
    "sqmmd",
    "sweep",
    "tabulate_sweep",
    "threads",
    "total_variation",
    "triangular",
]

# A new record is `ib.NAME` at once. The list above is for editors and type checkers.
globals().update({name: record for name, record in _NAMED.items() if name not in __all__})
