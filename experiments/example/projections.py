import infobench as ib


def distort(*, rng, n: int, k: int, kind: str, d: int = 1024):
    """Project n random distributions to k dimensions, and find the worst change of a distance."""
    X = ib.datasets.dirichlet(n, d, random_state=rng)
    Z = ib.RandomProjection(k, kind=kind, random_state=rng).fit_transform(X)
    ratios = ib.distortion(X, Z, "euclidean")
    return {"error": max(ratios.max_ratio - 1, 1 - ratios.min_ratio)}
