"""Seeded generators. Each returns `n` rows of length `d`, in float64."""

from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from infobench.kernels.arguments import number_between, whole_number
from infobench.kernels.random import Seed, generator


def dirichlet(n: int, d: int, concentration: float = 1.0, random_state: Seed = None) -> np.ndarray:
    """Distributions from the symmetric Dirichlet law.

    Parameters
    ----------
    concentration : float
        1 is uniform on the simplex. Less gives spikier rows, more gives flatter ones.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.datasets.dirichlet(2, 5, random_state=0).sum(axis=1).round(12)
    array([1., 1.])
    """
    n, d = whole_number(n, "n"), whole_number(d, "d")
    weights = np.full(d, number_between(concentration, "concentration", 0))
    return generator(random_state, "dirichlet").dirichlet(weights, n)


def mixture(
    n: int,
    d: int,
    n_clusters: int = 8,
    tightness: float = 20.0,
    random_state: Seed = None,
    *,
    return_labels: bool = False,
) -> Any:
    """Clusters of distributions, around centres that are uniform on the simplex.

    Parameters
    ----------
    tightness : float
        A row is Dirichlet with parameters `tightness * d * centre`, so its mean is the centre.
    return_labels : bool
        Also return each row's cluster. Clusters are equal in size, to within one row.

    Examples
    --------
    >>> import infobench as ib
    >>> X, labels = ib.datasets.mixture(6, 4, n_clusters=2, random_state=0, return_labels=True)
    >>> X.shape, int(labels.sum())
    ((6, 4), 3)
    """
    n, d = whole_number(n, "n"), whole_number(d, "d")
    n_clusters = whole_number(n_clusters, "n_clusters")
    tightness = number_between(tightness, "tightness", 0)
    rng = generator(random_state, "mixture")
    labels = rng.permutation(n) % n_clusters
    rows = np.empty((n, d))
    for label in range(min(n_clusters, n)):
        members = np.flatnonzero(labels == label)
        rows[members] = rng.dirichlet(tightness * d * rng.dirichlet(np.ones(d)), len(members))
    return (rows, labels) if return_labels else rows


def sparse(n: int, d: int, nonzeros: int | None = None, random_state: Seed = None) -> Any:
    """A `scipy.sparse.csr_array` of distributions, each uniform on a random face of the simplex.

    Parameters
    ----------
    nonzeros : int, optional
        Entries in each row. The default is 1% of `d`, and at least 2.

    Examples
    --------
    >>> import infobench as ib
    >>> ib.datasets.sparse(10, 1000, nonzeros=3, random_state=0).nnz
    30
    """
    n, d = whole_number(n, "n"), whole_number(d, "d")
    if nonzeros is None:
        nonzeros = min(max(d // 100, 2), d)
    if whole_number(nonzeros, "nonzeros") > d:
        raise ValueError(f"a row of length d={d} cannot hold nonzeros={nonzeros} entries")
    rng = generator(random_state, "sparse")
    index_type = np.int32 if max(d, n * nonzeros) < 2**31 else np.int64
    columns = np.empty((n, nonzeros), index_type)
    for row in columns:
        row[:] = rng.choice(d, nonzeros, replace=False, shuffle=False)
    columns.sort(axis=1)
    values = rng.dirichlet(np.ones(nonzeros), n)
    starts = np.arange(n + 1, dtype=index_type) * nonzeros
    return csr_array((values.ravel(), columns.ravel(), starts), shape=(n, d))


def cap(n: int, d: int, random_state: Seed = None, *, rim: bool = False) -> np.ndarray:
    """Distributions inside the cap P = {p : Σ√pᵢ ≥ √(d−1)}, which `CapProjection` needs.

    √p leans away from the centre in a uniform direction, by a uniform share of the cap's radius.

    Parameters
    ----------
    rim : bool
        Put every row on the cap's boundary.

    Examples
    --------
    >>> import infobench as ib
    >>> (ib.datasets.cap(2, 10, random_state=0, rim=True) ** 0.5).sum(axis=1).round(12)
    array([3., 3.])
    """
    n, d = whole_number(n, "n"), whole_number(d, "d", least=2)
    rng = generator(random_state, "cap")
    roots = rng.standard_normal((n, d))
    for _ in range(2):  # nearly equal draws cancel, and once would leave them off the rim
        roots -= roots.mean(axis=1, keepdims=True)
    sine = (np.ones(n) if rim else rng.random(n)) / np.sqrt(d)
    roots *= (sine / np.linalg.norm(roots, axis=1))[:, None]
    roots += np.sqrt((1 - sine**2) / d)[:, None]
    return np.square(roots, out=roots)


def close_pairs(n: int, d: int, random_state: Seed = None) -> np.ndarray:
    """Uniform distributions, each followed by a near copy: a hard case for ratios of distances.

    A copy lies between 10⁻⁷ and 10⁻¹ of the way to another uniform distribution.

    Examples
    --------
    >>> import infobench as ib
    >>> X = ib.datasets.close_pairs(4, 3, random_state=0)
    >>> bool(abs(X[0] - X[1]).max() < 0.1)
    True
    """
    rng = generator(random_state, "close pairs")
    rows = dirichlet(n, d, random_state=rng)
    originals, copies = rows[: n - 1 : 2], rows[1::2]
    share = 10 ** rng.uniform(-7, -1, (len(copies), 1))
    copies[:] = originals + share * (copies - originals)
    return rows
