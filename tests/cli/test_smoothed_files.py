"""`--smooth` and `--pseudocount` on a sparse file, against the same table in a dense one."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io

import infobench as ib
from infobench.analyses.samples import Preparation, prepared
from infobench.rows.inputs import is_smoothed
from infobench.tables.table import Table
from tests.cli.test_files import run
from tests.samples import skewed_counts

COUNTS = skewed_counts(np.random.default_rng(0), 30, 50, 40).multiply(np.arange(1, 31)[:, None])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scipy.io.mmwrite("counts.mtx", COUNTS)
    np.save("counts.npy", COUNTS.toarray())


@pytest.mark.parametrize("name", ["kl", "itakura_saito"])
@pytest.mark.parametrize(("pseudocount", "weight"), [(0.5, 0), (0, 0.1), (2, 0.1)])
def test_the_table_stays_sparse(name, pseudocount, weight):
    D, steps = ib.divergence(name), Preparation(pseudocount=pseudocount, smooth=weight)
    values = prepared(Path("counts"), Table.unlabelled(COUNTS.tocsr()), D, steps).table.values
    raised = COUNTS.toarray() + pseudocount
    sums = raised.sum(axis=1, keepdims=True)
    expected = (1 - weight) * raised + weight * sums / 50
    assert is_smoothed(values)
    np.testing.assert_allclose(values, expected / sums if name == "kl" else expected, rtol=1e-14)


@pytest.mark.parametrize("option", ["--smooth 0.1", "--pseudocount 0.5"])
@pytest.mark.parametrize(
    "command",
    [
        "pairwise FILE -d kl",
        "neighbors FILE -d js --queries FILE",
        "cluster FILE -d kl -k 1",
        "project FILE -d js -k 8",
        "paired FILE FILE -d kl",
    ],
)
def test_commands_give_what_the_dense_file_gives(command, option):
    found, expected = (
        pd.read_csv(io.StringIO(run(f"{command.replace('FILE', file)} {option}").stdout))
        for file in ("counts.mtx", "counts.npy")
    )
    pd.testing.assert_frame_equal(found, expected, rtol=1e-8)


def test_check_says_what_it_says_of_the_dense_file():
    found, expected = (run(f"check counts.{kind} --smooth 0.1").stdout for kind in ("mtx", "npy"))
    assert found.partition("What to do")[2] == expected.partition("What to do")[2] != ""
