"""`read_table` on tables of 100 MB, beside pandas."""

import numpy as np
import pandas as pd
import pytest

import infobench as ib

SIZE = 100_000_000


def shares(rng):
    return rng.dirichlet(np.ones(100), 500)


def counts(rng):
    return rng.negative_binomial(0.2, 0.01, (100, 2000))


@pytest.mark.parametrize(
    ("draw", "form"),
    [
        pytest.param(shares, {"sep": ","}, id="shares"),
        pytest.param(shares, {"sep": ";", "decimal": ","}, id="decimal-commas"),
        pytest.param(counts, {"sep": "\t"}, id="counts"),
    ],
)
def test_read_100_mb(side_by_side, tmp_path, draw, form):
    block = pd.DataFrame(draw(np.random.default_rng(0))).add_prefix("c").add_prefix("r", axis=0)
    header, body = block.to_csv(**form).split("\n", 1)
    path = tmp_path / "table.csv"
    path.write_text(f"{header}\n{body * (SIZE // len(body) + 1)}")

    def check(ours, theirs):
        assert np.array_equal(ours, theirs) and np.array_equal(ours[: len(block)], block)
        assert ours.index.equals(theirs.index) and ours.columns.equals(theirs.columns)

    side_by_side(
        lambda: ib.read_table(path),
        lambda: pd.read_csv(path, index_col=0, **form),
        "pandas.read_csv",
        floor=1,
        check=check,
        rounds=3,
    )
    path.unlink()
