"""Matrices and searches in blocks: to a file, on a cluster, and with their progress."""

import os
import signal
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from typer.testing import CliRunner

import infobench as ib
from infobench.cli import app
from infobench.kernels.progress import watching
from infobench.tiles import blocks
from tests.studies import local_cluster

X = np.random.default_rng(0).dirichlet(np.full(12, 0.5), 2500)
SPARSE = ib.normalize(csr_array(X * (X > 0.08)))


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(n_workers=2, threads_per_worker=1) as found:
        yield found


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "_MOST_TILES", 2)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.mark.parametrize(
    ("name", "sides"),
    [
        ("js", [X]),
        ("kl", [X.astype(np.float32), X[:700].astype(np.float32)]),
        ("js", [SPARSE]),
        ("js", [ib.logits(np.log(X[:900]))]),
        (ib.f_divergence(lambda t: (t - 1) ** 2 / (t + 1)), [X[:600]]),
    ],
    ids=["symmetric", "float32", "sparse", "logits", "own"],
)
def test_a_matrix_has_the_same_bits(cluster, name, sides):
    local = ib.pairwise(*sides, divergence=name)
    out = np.full_like(local, np.nan)
    ib.pairwise(*sides, divergence=name, out=out, scheduler=cluster.scheduler_address)
    np.testing.assert_array_equal(out, local)


def test_pdist_has_the_same_bits(cluster):
    np.testing.assert_array_equal(ib.pdist(X, "js", scheduler=cluster), ib.pdist(X, "js"))


@pytest.mark.parametrize("rows", [X[:700], SPARSE[:700]], ids=["dense", "sparse"])
def test_searches_find_the_same_rows(cluster, rows):
    here, there = (
        ib.NearestNeighbors(4, "js", radius=0.08, scheduler=where).fit(rows)
        for where in (None, cluster)
    )
    for ask in (lambda s: s.kneighbors_graph, lambda s: s.radius_neighbors_graph):
        local, remote = (ask(search)(mode="distance") for search in (here, there))
        assert local.nnz > 500
        np.testing.assert_array_equal(remote.indices, local.indices)
        np.testing.assert_allclose(remote.data, local.data, rtol=1e-10)


def test_a_killed_worker_loses_nothing(cluster):
    killed = []

    def kill(share):
        if share > 0.2 and not killed:
            killed.append(share)
            os.kill(next(iter(cluster.workers.values())).pid, signal.SIGKILL)

    with watching(kill):
        found = ib.pairwise(X, divergence="kl", scheduler=cluster)
    assert killed[0] < 0.8
    np.testing.assert_array_equal(found, ib.pairwise(X, divergence="kl"))


@pytest.mark.parametrize("remote", [False, True])
def test_the_commands_write_what_scipy_computes(cluster, tmp_path, remote):
    np.save(source := tmp_path / "rows.npy", X[:1100])
    options = [source, "-d", "js", *["--scheduler", cluster.scheduler_address] * remote, "--out"]
    for command, name in ("pairwise", "m.npy"), ("pairwise", "m.csv"), ("neighbors", "n.csv"):
        assert run(command, *options, tmp_path / name).exit_code == 0
    matrix, truth = np.load(tmp_path / "m.npy"), cdist(X[:1100], X[:1100], "jensenshannon") ** 2
    np.testing.assert_allclose(matrix, truth, rtol=1e-9)
    np.testing.assert_array_equal(matrix, matrix.T)
    text = pd.read_csv(tmp_path / "m.csv", index_col=0)
    np.testing.assert_array_equal(text, matrix)
    nearest = pd.read_csv(tmp_path / "n.csv")["neighbor"]
    np.testing.assert_array_equal(nearest, truth.argsort()[:, 1:6].ravel())
    assert len(list(tmp_path.iterdir())) == 4


def test_a_failure_midway_leaves_the_old_file(tmp_path, monkeypatch):
    np.save(source := tmp_path / "rows.npy", X)
    (target := tmp_path / "m.npy").write_text("old")
    values = blocks._values

    def failing(*arguments):
        if arguments[-1].rows.start:
            raise ConnectionError("the scheduler has gone")
        return values(*arguments)

    monkeypatch.setattr(blocks, "_values", failing)
    result = run("pairwise", source, "-d", "js", "--out", target)
    assert result.exit_code == 2 and "has gone" in result.stderr
    assert target.read_text() == "old" and len(list(tmp_path.iterdir())) == 2


def test_a_matrix_that_the_disk_cannot_hold_is_refused(tmp_path, monkeypatch):
    np.save(source := tmp_path / "rows.npy", X)
    monkeypatch.setattr("shutil.disk_usage", lambda _: pd.Series({"free": 10**7}))
    assert "GB free" in run("pairwise", source, "-d", "js").stderr


@pytest.mark.parametrize(
    "call",
    [
        lambda: ib.pairwise(np.tile(X, (2, 1)), divergence="js"),
        lambda: ib.NearestNeighbors(3, "js", algorithm="brute").fit(X).kneighbors()[1],
        lambda: ib.KMeans(9, divergence="kl", random_state=0).fit(SPARSE).labels_,
    ],
    ids=["matrix", "search", "k-means"],
)
def test_progress_rises_in_small_steps_and_changes_nothing(call):
    shares = []
    with watching(shares.append):
        found = call()
    assert all(0 <= after - before < 0.4 for before, after in pairwise(shares))
    assert shares[0] == 0 and shares[-1] == pytest.approx(1, abs=0.35)
    np.testing.assert_array_equal(found, call())
