import numpy as np
import pytest
from scipy import spatial

import infobench as ib


@pytest.mark.parametrize(("n", "d"), [(50_000, 2), (5_000, 3)])
def test_delaunay(side_by_side, n, d):
    """No peer has a Bregman triangulation. Both sides spend their time in Qhull."""
    sites = np.random.default_rng(0).random((n, d))

    def check(ours, theirs):
        assert ours.simplices.tolist() == sorted(np.sort(theirs.simplices).tolist())

    side_by_side(
        lambda: ib.geometry.delaunay(sites, "sqeuclidean"),
        lambda: spatial.Delaunay(sites),
        "SciPy, without the balls",
        None,
        check,
        rounds=3,
    )
