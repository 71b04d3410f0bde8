"""The commands on a file, run as a user would, against SciPy's answers."""

import io
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist
from scipy.special import rel_entr
from typer.testing import CliRunner

from infobench.cli import app

LABELS = ["NA", "007", "Café", *(f"s{i}" for i in range(9))]
COUNTS = pd.DataFrame(np.random.default_rng(0).integers(1, 99, (12, 5)), LABELS, list("abcde"))
SHARES = COUNTS.div(COUNTS.sum(axis=1), axis=0).to_numpy()
COMMANDS = ["pairwise", "neighbors", "cluster -k 2", "project -k 3", "check"]


def kl(P, Q):
    return rel_entr(P[:, None], Q[None]).sum(axis=2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    COUNTS.to_csv("counts.csv")
    return tmp_path


def run(line, status=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def frame(text, **options):
    labels = {"sample": str, "neighbor": str}
    return pd.read_csv(io.StringIO(text), dtype=labels, keep_default_na=False, **options)


def printed(line):
    return frame(run(line).stdout).set_index("sample")


def test_pairwise_keeps_labels_and_direction_and_says_one_line(folder):
    result = run("pairwise counts.csv --divergence kl --out out.csv")
    matrix = frame((folder / "out.csv").read_text()).set_index("sample")
    assert list(matrix.index) == list(matrix.columns) == LABELS
    np.testing.assert_allclose(matrix, kl(SHARES, SHARES), rtol=1e-10)
    assert result.output == (
        "Read 12 samples × 5 features from counts.csv; scaled each sample's counts to sum to 1.\n"
    )
    assert sorted(path.name for path in folder.iterdir()) == ["counts.csv", "out.csv"]


@pytest.mark.parametrize(("whole", "kind"), [(100, "percentages"), (1, "shares")])
def test_rounded_shares_become_distributions(whole, kind):
    rounded = SHARES.round(2) * whole
    pd.DataFrame(rounded, LABELS, COUNTS.columns).to_csv("rounded.csv")
    result = run("pairwise rounded.csv -d kl")
    rows = rounded / rounded.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(frame(result.stdout, index_col=0), kl(rows, rows), rtol=1e-10)
    assert kind in result.stderr


def test_zeros_are_reported_and_a_pseudocount_smooths_them(folder):
    (folder / "zeros.csv").write_text("id,a,b\nx,2,0\ny,1,1\n")
    result = run("pairwise zeros.csv -d kl")
    assert "y,inf,0" in result.stdout and "1 of 2 pairs are at infinity" in result.stderr
    rows = np.array([[0.75, 0.25], [0.5, 0.5]])
    smoothed = frame(run("pairwise zeros.csv -d kl --pseudocount 1").stdout, index_col=0)
    np.testing.assert_allclose(smoothed, kl(rows, rows), rtol=1e-10)


def test_other_divergences_take_the_values_as_they_are():
    (COUNTS - 50).T.to_csv("signed.tsv", sep="\t")
    matrix = printed("pairwise signed.tsv -d sqeuclidean --transpose")
    np.testing.assert_allclose(matrix, cdist(COUNTS, COUNTS, "sqeuclidean"), rtol=1e-10)


def test_a_sparse_file_gives_the_same_matrix():
    scipy.sparse.save_npz("counts.npz", scipy.sparse.csr_array(COUNTS.to_numpy()))
    np.testing.assert_allclose(printed("pairwise counts.npz -d kl"), kl(SHARES, SHARES), rtol=1e-10)


def test_queries_are_matched_by_their_columns_names():
    COUNTS.iloc[:3, ::-1].to_csv("queries.csv")
    matrix = printed("pairwise counts.csv -d kl --queries queries.csv")
    np.testing.assert_allclose(matrix, kl(SHARES[:3], SHARES), rtol=1e-10)
    nearest = printed("neighbors counts.csv -d kl -k 1 --queries queries.csv")
    assert list(nearest["neighbor"]) == LABELS[:3]
    COUNTS.rename(columns={"a": "z"}).to_csv("queries.csv")
    assert "only FILE has ['a']" in run("pairwise counts.csv -d kl --queries queries.csv", 2).stderr


def test_neighbors_are_the_nearest_others_even_among_repeats():
    chosen = [*range(12), 0, 0, 0, 0]
    labels = np.array([f"r{i}" for i in range(16)])
    COUNTS.iloc[chosen].set_axis(labels).to_csv("repeats.csv")
    found = printed("neighbors repeats.csv -d kl -k 2")
    matrix = kl(SHARES[chosen], SHARES[chosen]) + np.diag(np.full(16, np.inf))
    assert list(found.index) == list(labels.repeat(2)) and list(found["rank"]) == [1, 2] * 16
    assert list(found["neighbor"]) == list(labels[matrix.argsort(stable=True)[:, :2].ravel()])
    np.testing.assert_allclose(found["kl"], np.sort(matrix)[:, :2].ravel(), rtol=1e-10)


def test_cluster_finds_two_plain_groups_and_their_means(folder):
    groups = np.arange(12) % 2
    counts = COUNTS + 2000 * np.eye(5, dtype=int)[groups]
    counts.to_csv("groups.csv")
    found = printed("cluster groups.csv -d kl -k 2 --centers centres.tsv")
    assert list(found.index) == LABELS
    assert np.array_equal(found["cluster"], groups ^ found["cluster"].iloc[0])
    shares = counts.div(counts.sum(axis=1), axis=0)
    means = shares.groupby(found["cluster"]).mean().to_numpy()
    np.testing.assert_allclose(pd.read_csv("centres.tsv", sep="\t", index_col=0), means, rtol=1e-9)
    expected = kl(shares.to_numpy(), means)[range(12), found["cluster"]]
    np.testing.assert_allclose(found["kl"], expected, rtol=1e-8)


def test_project_states_the_scale_and_the_true_distortion():
    result = run("project counts.csv -d hellinger -k 400")
    images = frame(result.stdout).set_index("sample")
    assert list(images.index) == LABELS and np.allclose(images.sum(axis=1), 1)
    stated = re.search(r"by (\S+)\. .* is (\S+) to (\S+) times", result.stderr)
    scale, low, high = map(float, stated.groups())
    before, after = (cdist(x**0.5, x**0.5, "sqeuclidean") for x in (SHARES, images))
    ratios = after[before > 0] / before[before > 0] / scale
    assert 0.7 < low < high < 1.3
    np.testing.assert_allclose([low, high], [ratios.min(), ratios.max()], rtol=5e-3)
    assert run("project counts.csv -d hellinger -k 400").stdout == result.stdout


def test_check_writes_a_page_in_which_labels_stay_text(folder):
    COUNTS.add_prefix("<script>", axis=0).to_csv("<b>.csv")
    result = run("check <b>.csv")
    page = (folder / "<b>-check.html").read_text()
    assert page.count("data:image/png") == 4 and "&lt;script&gt;" in page
    assert "<script>" not in page and "<b>" not in page
    inside = (np.sqrt(SHARES).sum(axis=1) >= 2).sum()
    assert f"{inside} of 12 do" in result.stdout and f"{inside} of 12 do" in page


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,", "row 'bad', column 'b' is empty"),
        ("1,-2", "row 'bad', column 'b' is negative (-2)"),
        ("few,2", "row 'bad', column 'a' is 'few'"),
        ("0,0", "sample 'bad' is all zero"),
    ],
)
def test_bad_cells_get_status_2_and_their_labels(folder, command, row, message):
    (folder / "bad.csv").write_text(f"id,a,b\nx,1,2\nbad,{row}\ny,3,1\n")
    result = run(f"{command} bad.csv -d js", 2)
    assert result.stderr.startswith(f"error: bad.csv: {message}") and not result.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pairwise absent.csv -d js", "absent.csv: No such file"),
        ("pairwise . -d js", "Is a directory"),
        ("pairwise counts.csv -d jss", "nearest known: js"),
        ("pairwise counts.csv -d js --pseudocount -1", "--pseudocount must be"),
        ("pairwise counts.csv -d js --out a.pdf", "must end in .csv or .tsv or .xlsx"),
        ("pairwise counts.csv -d js --out absent/a.csv", "no folder absent"),
        ("pairwise counts.csv -d logistic", "row 'NA', column 'a' is 84, but for logistic"),
        ("pairwise counts.csv -d logistic --transpose", "row 'NA', column 'a' is 84"),
        ("neighbors counts.csv -d js -k 12", "only 11 other samples"),
        ("cluster counts.csv -d js -k 13", "only 12 samples"),
        ("cluster counts.csv -d js -k 2 --out a.csv --centers a.csv", "the same file"),
        ("project counts.csv -d kl -k 3", "no projection is known to keep kl"),
        ("project counts.csv -d js -k 1000000000", "far more than the 5 features"),
        ("project counts.csv -d js", "choose -k"),
    ],
)
def test_bad_usage_gets_status_2_and_its_cause(line, message):
    assert message in run(line, 2).stderr


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_an_input_is_never_written_over(folder, command, link):
    before, out = (folder / "counts.csv").read_bytes(), "alias.csv" if link else "./counts.csv"
    if link:
        link("counts.csv", out)
    assert "is an input" in run(f"{command} counts.csv -d js --out {out}", 2).stderr
    assert (folder / "counts.csv").read_bytes() == before


def test_progress_shows_on_a_terminal(pytestconfig):
    pty = pytest.importorskip("pty")
    screen, device = pty.openpty()
    code = "from infobench.cli import app; app('pairwise counts.csv -d kl -o out.csv'.split())"
    environment = os.environ | {"TERM": "xterm", "PYTHONPATH": str(pytestconfig.rootpath)}
    subprocess.run([sys.executable, "-c", code], stderr=device, env=environment, check=True)
    shown = os.read(screen, 1 << 16).decode(errors="replace")
    os.close(device)
    os.close(screen)
    assert "Reading" in shown and "━" in shown


def test_zeros_are_not_blamed_for_an_overflow():
    remarks = run("pairwise counts.csv -d exponential --pseudocount 1000").stderr
    assert "pairs are at infinity." in remarks and "zeros" not in remarks


def test_clustering_is_refused_in_the_terms_of_the_command(folder):
    (folder / "same.csv").write_text("id,a,b\nx,1,1\ny,2,2\nz,3,3\n")
    assert "only 1 distinct sample" in run("cluster same.csv -d kl -k 2", 2).stderr
    (folder / "apart.csv").write_text("id,a,b\nx,1,0\ny,0,2\n")
    assert "--pseudocount" in run("cluster apart.csv -d reverse:kl -k 1", 2).stderr
