"""The exact laws of random projections, and the p-values of draws against them."""

import math
from functools import cache
from typing import Any

import numpy as np
lazy from scipy import sparse, special, stats

import infobench as ib

# Each kind's equally likely entries, before scaling to variance 1.
_FACES = {"sign": (-1, 1), "achlioptas": (-1, 0, 0, 0, 0, 1), "hadamard": (-1, 1)}
_MOST_ENTRIES = 10_000
# The laws hold for every shape, so they are drawn at one that is cheap.
_MOST_COMPONENTS, _COLUMNS = 64, 512
_SPREAD = 8  # the coordinates over which a spread vector is flat


def uniformity(*samples: np.ndarray) -> float:
    """A two-sided p-value for each sample's being independent and uniform on (0, 1).

    Exact tests of the shape, the location and the scale share the level, by Bonferroni's rule.
    """
    values = []
    for sample in samples:
        count, scores = len(sample), special.ndtri(sample.clip(1e-15, 1 - 1e-15))
        if 2 * len(np.unique(sample)) < count or np.isnan(sample).any():
            return 0.0
        squares = scores @ scores
        values += [
            stats.ks_1samp(sample, lambda x: x).pvalue,
            2 * special.ndtr(-abs(scores.sum()) / math.sqrt(count)),
            2 * min(special.chdtr(count, squares), special.chdtrc(count, squares)),
        ]
    return min(1.0, len(values) * min(values))


def discrete_quantiles(
    values: np.ndarray, chances: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For a law on 0, 1, 2, …, a uniform place within each value's step of its distribution."""
    steps, atoms = np.append(0, np.cumsum(chances)), np.arange(len(chances))
    low, high = (steps[np.searchsorted(atoms, values + side)] for side in (-1e-6, 1e-6))
    return rng.uniform(low, high)


def entry_quantiles(projection: Any, kind: str, rng: np.random.Generator) -> np.ndarray:
    """Of a sample of the matrix's entries. A Hadamard matrix's are independent only in one row."""
    matrix = projection.components_
    entries = matrix[0] if kind == "hadamard" else matrix.ravel()
    entries = rng.choice(entries, min(len(entries), _MOST_ENTRIES), replace=False)
    entries = entries * math.sqrt(len(matrix))
    if kind == "gaussian":
        return special.ndtr(entries)
    faces = np.array(_FACES[kind])
    return discrete_quantiles(entries * faces.std() + 1, np.bincount(faces + 1) / len(faces), rng)


def norm_law(projection: Any, kind: str, draws: int, rng: np.random.Generator) -> dict[str, float]:
    """`RandomProjection`: its entries, and the squared norms of concentrated and spread vectors."""
    k = min(projection.n_components_, _MOST_COMPONENTS)
    samples, measures = [entry_quantiles(projection, kind, rng)], {}
    if kind == "hadamard":
        return {"law_p": uniformity(*samples, _hadamard_quantiles(k, -(-draws // 5), rng))}
    fresh = ib.RandomProjection(k, kind=kind, random_state=rng)
    for name, width in (("concentrated", 1), ("spread", _SPREAD)):
        images = _independent_images(fresh, np.full((1, width), width**-0.5), draws)
        norms = (images[0] ** 2).sum(axis=1)
        if kind == "gaussian":
            samples.append(special.chdtr(k, k * norms))
        else:
            sums = k * width * np.var(_FACES[kind]) * norms
            samples.append(discrete_quantiles(sums, _sum_of_squares(kind, width, k), rng))
        measures[f"{name}_variance"] = k * np.mean((norms - 1) ** 2)
    fourth_moment = 1 if kind == "sign" else 3
    return measures | {"exact_variance": fourth_moment - 1, "law_p": uniformity(*samples)}


@cache
def _sum_of_squares(kind: str, width: int, k: int) -> np.ndarray:
    """The law of the sum of k squares, each of a sum of `width` entries."""
    faces, power = np.array(_FACES[kind]), np.polynomial.polynomial.polypow
    sums = power(np.bincount(faces + 1) / len(faces), width)
    return power(np.bincount(np.arange(-width, width + 1) ** 2, sums), k)


def _hadamard_quantiles(k: int, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Two rows of Sylvester's matrix agree in half of the columns, and k columns are chosen."""
    d = 2 << (k - 1).bit_length()
    projection = ib.RandomProjection(k, kind="hadamard", random_state=rng)
    vectors = rng.permuted(np.tile(np.arange(d) < 2, (draws, 1, 1)), axis=2) / math.sqrt(2)
    norms = np.array([(projection.fit_transform(u) ** 2).sum() for u in vectors])
    chances = stats.hypergeom.pmf(np.arange(k + 1), d, d // 2, k)
    return discrete_quantiles(k * norms / 2, chances, rng)


def chord_law(projection: Any, kind: str, draws: int, rng: np.random.Generator) -> dict[str, float]:
    """`SphereProjection`: its entries, and the chords of orthogonal and of very close pairs."""
    k = min(projection.n_components_, _MOST_COMPONENTS)
    entries = entry_quantiles(projection, kind, rng)
    if kind != "gaussian" or k < 2:
        return {"law_p": uniformity(entries)}
    far, close = (
        ((a - b) ** 2).sum(axis=1) / (2 * math.sin(angle / 2)) ** 2
        for angle in (math.pi / 2, 1e-6)
        for a, b in [_sphere_pairs(angle, k, draws, rng)]
    )
    beta = special.betainc((k - 1) / 2, (k - 1) / 2, (far / 2).clip(max=1))
    return {"law_p": uniformity(entries, beta, special.fdtr(k - 1, k, close * k / (k - 1)))}


def sign_law(
    projection: Any, kind: str, angle: float, draws: int, rng: np.random.Generator
) -> dict[str, float]:
    """`SphereProjection`: each Gaussian coordinate is negative with chance ½, and has opposite
    signs in a pair with chance angle/π."""
    k = min(projection.n_components_, _MOST_COMPONENTS)
    samples = [entry_quantiles(projection, kind, rng)]
    if kind == "gaussian":
        a, b = _sphere_pairs(angle, k, draws, rng)
        for events, chance in ((a < 0, 0.5), (a * b < 0, angle / math.pi)):
            chances = stats.binom.pmf(np.arange(k + 1), k, chance)
            samples.append(discrete_quantiles(events.sum(axis=1), chances, rng))
    return {"law_p": uniformity(*samples)}


def _sphere_pairs(angle: float, k: int, draws: int, rng: np.random.Generator) -> np.ndarray:
    pair = np.array([[1, 0], [math.cos(angle), math.sin(angle)]])
    return _independent_images(ib.SphereProjection(k, random_state=rng), pair, draws)


def _independent_images(projection: Any, vectors: np.ndarray, draws: int) -> np.ndarray:
    """images[i, j] is draw j of vector i. Copies on disjoint coordinates are independent."""
    copies = _COLUMNS // vectors.shape[1]
    rows = sparse.csr_array(sparse.kron(sparse.eye_array(copies), vectors))
    images = np.vstack([projection.fit_transform(rows) for _ in range(-(-draws // copies))])
    return images.reshape(-1, len(vectors), images.shape[1]).swapaxes(0, 1)


def direction_quantiles(directions: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Of vectors that should be uniform in R, seen along an axis, a step and a random vector.

    Across the centre, each is a uniform unit vector in d − 1 dimensions.
    """
    d = directions.shape[1]
    views = np.array([np.arange(d) == rng.integers(d), np.arange(d) < d // 2, rng.normal(size=d)])
    views -= views.mean(axis=1, keepdims=True)
    views /= np.linalg.norm(views, axis=1, keepdims=True)
    places = (1 + views @ directions.T / math.sqrt(1 - 1 / d)) / 2
    if d == 2:
        return [discrete_quantiles(row, np.full(2, 0.5), rng) for row in places]
    return list(special.betainc(d / 2 - 1, d / 2 - 1, places.clip(0, 1)))


def hellinger_law(projection: Any, draws: int, rng: np.random.Generator) -> dict[str, float]:
    """`CapProjection`: its directions, and ratios of H² against χ²ₖ₋₁/k.

    That law, and the independence of a few pairs under one draw, are limits for large d. At the
    d taken here, they move each test by less than a tenth of its standard deviation.
    """
    d, pairs, k = 4096, 16, min(projection.n_components_, _MOST_COMPONENTS)
    samples = direction_quantiles(projection.components_, rng)
    if k < 2:
        return {"law_p": uniformity(*samples)}
    X, fresh = ib.datasets.cap(2 * pairs, d, rng), ib.CapProjection(k, random_state=rng)

    def squared_chords(rows: np.ndarray) -> np.ndarray:
        return ((np.sqrt(rows[:pairs]) - np.sqrt(rows[pairs:])) ** 2).sum(axis=1)

    after = [squared_chords(fresh.fit_transform(X)) for _ in range(-(-draws // pairs))]
    ratios = (after / squared_chords(X)).ravel()
    return {
        "law_p": uniformity(*samples, special.chdtr(k - 1, k * ratios)),
        "law_dimension": k,
        "ratio_spread": ratios.std(),
        "exact_spread": math.sqrt(2 * (k - 1)) / k,
    }
