from itertools import product

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon
from scipy.stats import multinomial

from infobench.claims import check
from infobench.claims.hellinger_js.plugin_bias import CLAIMS, _exact_mean

(CLAIM,), GRID = CLAIMS, {"m": 48, "fill": [0.0625, 128]}


def test_the_exact_mean_is_the_sum_over_all_pairs_of_samples():
    p = np.array([0.2, 0.3, 0.5])

    def law(depth):
        samples = [x for x in product(range(depth + 1), repeat=3) if sum(x) == depth]
        return [(x, multinomial.pmf(x, depth, p)) for x in samples]

    mean = sum(u * v * jensenshannon(x, y) ** 2 for (x, u), (y, v) in product(law(3), law(5)))
    assert _exact_mean(p, 3, 5) == pytest.approx(mean)


def test_the_claim_holds_and_refutes_its_controls():
    verdicts = [
        check(CLAIM, grid=GRID, trials=1, control=c).verdict for c in (None, *CLAIM.controls)
    ]
    assert verdicts == ["holds"] + ["refuted"] * 4
