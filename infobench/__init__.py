"""Fast, accurate information distances, and a suite that tests their theory."""

from importlib import import_module
from typing import Any

from infobench.divergences.normalization import normalize
from infobench.kernels.threads import threads

__version__ = "0.1.0"

# Loaded on first use, because SciPy and scikit-learn take longer to import than the rest.
_LAZY_MODULES: set[str] = {"datasets"}
_LAZY_NAMES: dict[str, str] = {
    "CapProjection": "projections.cap",
    "RandomProjection": "projections.euclidean",
    "SphereProjection": "projections.euclidean",
    "min_dim": "projections.bounds",
}

__all__ = ["normalize", "threads"]


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return import_module(f"infobench.{name}")
    if name in _LAZY_NAMES:
        return getattr(import_module(f"infobench.{_LAZY_NAMES[name]}"), name)
    raise AttributeError(f"module 'infobench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_LAZY_MODULES, *_LAZY_NAMES})
