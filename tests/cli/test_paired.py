import io
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import rel_entr, softmax
from typer.testing import CliRunner

from infobench.analyses import paired
from infobench.cli import app

A, B = np.float32(2 * np.random.default_rng(0).normal(size=(2, 3, 40, 6)))


def kl(A, B, temperature=1.0):
    P, Q = (softmax(M.astype(float) / temperature, axis=-1) for M in (A, B))
    return rel_entr(P, Q).sum(axis=-1)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(paired, "_ENTRIES_PER_BLOCK", 100)

    def invoke(first, second, *options):
        names = []
        for stem, data in (("a", first), ("b", second)):
            names.append(stem + (".npy" if isinstance(data, np.ndarray) else ".csv"))
            np.save(stem, data) if isinstance(data, np.ndarray) else data.to_csv(names[-1])
        return CliRunner().invoke(app, ["paired", *names, "--divergence", "kl", *options])

    return invoke


def table(result):
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout))


@pytest.mark.parametrize("second", [B, np.asfortranarray(B), B[0], B.astype(np.float16)])
def test_logits_get_a_value_for_each_row(run, second):
    found = table(run(A, second, "--logits", "--temperature", "0.5"))
    assert list(found) == ["axis_0", "axis_1", "kl"] and len(found) == 120
    np.testing.assert_allclose(found.kl, kl(A, second, 0.5)[found.axis_0, found.axis_1], 1e-4)


def test_the_summary_is_printed_beside_a_file(run):
    result, values = run(A[0], B[0], "--logits", "--out", "o.csv"), kl(A[0], B[0])
    np.testing.assert_allclose(pd.read_csv("o.csv", index_col="row").kl, values, 1e-4)
    mean, low, high = map(float, re.search(r": (\S+) .*l (\S+) to (\S+)\)", result.stdout).groups())
    assert mean == pytest.approx(values.mean(), 1e-4)
    assert mean - low == pytest.approx(2.023 * values.std(ddof=1) / 40**0.5, 0.01)
    assert high - mean >= mean - low - 0.002
    assert f"100% {values.max():.4g}." in result.stdout


def test_infinite_values_are_counted(run):
    masked = B[0].copy()
    masked[:4, 1] = -np.inf
    assert "inf, since 4 of 40 values are" in run(A[0], masked, "--logits").stderr


def test_probabilities_counts_and_tables(run):
    P, Q = softmax(A[0].astype(float), axis=1), softmax(B[0].astype(float), axis=1)
    np.testing.assert_allclose(table(run(P, Q)).kl, kl(A[0], B[0]), 1e-9)
    counts = np.array([[[1, 3], [2, 2]], [[5, 5], [1, 1]]])
    np.testing.assert_allclose(table(run(*counts)).kl, [rel_entr([0.25, 0.75], 0.5).sum(), 0])
    names = pd.Index([f"s{k}" for k in range(40)], name="text"), list("uvwxyz")
    for first, second, options in ((P, Q, []), (A[0], B[0], ["--logits"])):
        shuffled = pd.DataFrame(second, *names).iloc[::-1, ::-1]
        found = table(run(pd.DataFrame(first, *names), shuffled, *options))
        assert list(found.text) == list(names[0])
        np.testing.assert_allclose(found.kl, kl(A[0], B[0]), 1e-5)


def spoiled():
    C = B.copy()
    C[2, 17, 3] = np.nan
    return C


@pytest.mark.parametrize(
    ("first", "second", "options", "message"),
    [
        (A, spoiled(), ["--logits"], r"axis_0 2, axis_1 17 .*3\] is NaN"),
        (A, B, [], "negative.*pass --logits"),
        (A, B[:2], ["--logits"], "cannot be paired"),
        (A, B[..., :5], ["--logits"], "lengths differ"),
        (A, B, ["--temperature", "2"], "needs --logits"),
        (A, B, ["--logits", "--temperature", "0"], "temperature must be"),
        (A, B, ["--logits", "--smooth", "0.1"], "for counts"),
        (A, np.array(["x"]), ["--logits"], "real numbers"),
        (A, B, ["--logits", "--out", "a.npy"], "is an input"),
        (*(pd.DataFrame(A[0, :2], [s, "t"], list("uvwxyz")) for s in "rs"), ["--logits"], "only"),
    ],
)
def test_bad_input_is_refused(run, first, second, options, message):
    result = run(first, second, *options)
    assert result.exit_code == 2 and re.search(message, result.stderr), result.output
