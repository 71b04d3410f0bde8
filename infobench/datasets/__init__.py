"""Seeded generators of distributions, and real ones from the data that scikit-learn ships."""

from infobench.datasets.boxes import box
from infobench.datasets.catalogue import NAMES, load
from infobench.datasets.real import color_histograms, digits, photo_patches
from infobench.datasets.synthetic import cap, close_pairs, dirichlet, mixture, sparse

__all__ = [
    "NAMES",
    "box",
    "cap",
    "close_pairs",
    "color_histograms",
    "digits",
    "dirichlet",
    "load",
    "mixture",
    "photo_patches",
    "sparse",
]
