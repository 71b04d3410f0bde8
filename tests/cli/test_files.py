"""The commands on a file, run as a user would, against SciPy's answers."""

import io
import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from scipy.spatial.distance import cdist
from scipy.special import rel_entr
from typer.testing import CliRunner

import infobench as ib
from infobench.cli import app

LABELS = ["NA", "007", "Café", *(f"s{i}" for i in range(9))]
COUNTS = pd.DataFrame(np.random.default_rng(0).integers(1, 99, (12, 5)), LABELS, list("abcde"))
SHARES = COUNTS.div(COUNTS.sum(axis=1), axis=0).to_numpy()
COMMANDS = ["pairwise", "neighbors", "cluster -k 2", "project -k 3", "embed", "check"]


def kl(P, Q):
    return rel_entr(P[:, None], Q[None]).sum(axis=2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    COUNTS.to_csv("counts.csv")
    return tmp_path


def run(line, status=0):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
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


@pytest.mark.parametrize("form", ["long", "MetaPhlAn"])
def test_files_that_list_only_what_they_found_may_differ_in_features(form):
    def write(counts, name):
        if form == "long":
            counts.stack().rename_axis(["sample", "taxon"]).rename("count").to_csv(name)
        else:
            counts.T.to_csv(name, index_label="clade_name")

    write(COUNTS[list("abcd")], "table.csv")
    write(COUNTS[list("edb")][:3], "queries.csv")
    line = (
        f"pairwise table.csv -d kl --smooth 0.1 --queries queries.csv {'--long' * (form == 'long')}"
    )
    table, queries = COUNTS.to_numpy() * [1, 1, 1, 1, 0], COUNTS.to_numpy()[:3] * [0, 1, 0, 1, 1]
    expected = kl(*(0.9 * x / x.sum(axis=1, keepdims=True) + 0.02 for x in (queries, table)))
    np.testing.assert_allclose(printed(line), expected, rtol=1e-10)
    assert "0 for 2 features that only the other file has" in run(line).stderr
    write(COUNTS.add_prefix("x"), "queries.csv")
    assert "only FILE has" in run(line, 2).stderr


def test_empty_rows_may_be_features_that_no_sample_has():
    scipy.io.mmwrite("genes.mtx", scipy.sparse.coo_array(COUNTS.assign(f=0).T))
    assert "pass --transpose" in run("pairwise genes.mtx -d kl", 2).stderr
    np.testing.assert_allclose(printed("pairwise genes.mtx -d kl --transpose"), kl(SHARES, SHARES))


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
    assert page.count("data:image/png") == 5 and "&lt;script&gt;" in page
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
        ("pairwise . -d js", "it is a folder"),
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
        ("check counts.csv --eps 1", "--eps must be"),
        ("pairwise counts.csv -d js --smooth 2", "--smooth must be between 0 and 1"),
        ("pairwise counts.csv -d js --rarefy 9999", "the deepest sample has"),
        ("pairwise counts.csv -d js --drop z", "no column or row 'z'"),
        ("pairwise counts.csv -d braycurtis", "total_variation"),
        ("embed counts.csv -d js --color a --plot a.png", "go together"),
        ("embed counts.csv -d js --metadata counts.csv --color z --plot a.png", "no column 'z'"),
        ("embed counts.csv -d js --plot a.bmp", "must end in .png"),
        ("embed counts.csv -d js -k 12", "the file has 12"),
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
    with subprocess.Popen([sys.executable, "-c", code], stderr=device, env=environment) as child:
        os.close(device)
        parts = []
        with suppress(OSError):  # which is how a terminal ends
            while part := os.read(screen, 1 << 16):
                parts.append(part)
    os.close(screen)
    shown = b"".join(parts).decode(errors="replace")
    assert child.returncode == 0 and "Computing" in shown
    assert "Reading" in shown and "━" in shown


def test_zeros_are_not_blamed_for_an_overflow():
    remarks = run("pairwise counts.csv -d exponential --pseudocount 1000").stderr
    assert "pairs are at infinity." in remarks and "zeros" not in remarks


def test_clustering_is_refused_in_the_terms_of_the_command(folder):
    (folder / "same.csv").write_text("id,a,b\nx,1,1\ny,2,2\nz,3,3\n")
    assert "only 1 distinct sample" in run("cluster same.csv -d kl -k 2", 2).stderr
    (folder / "apart.csv").write_text("id,a,b\nx,1,0\ny,0,2\n")
    assert "--smooth" in run("cluster apart.csv -d reverse:kl -k 1", 2).stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_takes_the_options_for_columns(command):
    lines = COUNTS.stack().rename_axis(["who", "what"]).reset_index(name="count")
    lines[["what", "who", "count"]].assign(x=1, y=2).to_csv("long.csv", index=False)
    result = run(f"{command} long.csv -d js --long --label-column who --drop x --drop 4")
    assert result.stderr.startswith("Read 12 samples × 5 features")
    if command == "pairwise":
        expected = cdist(SHARES, SHARES, "jensenshannon") ** 2
        np.testing.assert_allclose(frame(result.stdout, index_col=0), expected, atol=1e-12)


def test_the_advice_of_a_refusal_can_be_typed_as_it_stands():
    COUNTS.assign(**{"birth year": range(1980, 1992), "3": range(12)}).to_csv("years.csv")
    advice = re.search("pass (--drop .*) if that is no", run("pairwise years.csv -d kl", 2).stderr)
    matrix = printed(f"pairwise years.csv -d kl {advice[1]} --queries counts.csv")
    np.testing.assert_allclose(matrix, kl(SHARES, SHARES), rtol=1e-10)


def test_cell_rangers_folder_is_read_and_none_of_it_written_over(folder):
    (folder / "run").mkdir()
    scipy.io.mmwrite("run/matrix.mtx", scipy.sparse.coo_array(COUNTS.T))
    (folder / "run/features.tsv").write_text("\n".join(COUNTS.columns))
    (folder / "run/barcodes.tsv").write_text("\n".join(LABELS), "utf-8")
    result = run("pairwise run -d kl")
    assert "from run; format Cell Ranger" in result.stderr
    assert list(frame(result.stdout)["sample"]) == LABELS
    assert "is an input" in run("pairwise run -d kl --out run/barcodes.tsv", 2).stderr


def test_smoothing_mixes_in_the_uniform_distribution(folder):
    (folder / "zeros.csv").write_text("sample,a,b\nx,20,0\ny,1,3\n")
    assert "--smooth" in run("pairwise zeros.csv -d kl").stderr
    rows = np.array([[0.95, 0.05], [0.275, 0.725]])
    np.testing.assert_allclose(printed("pairwise zeros.csv -d kl --smooth 0.1"), kl(rows, rows))
    assert "--smooth" in run("pairwise zeros.csv -d itakura_saito", 2).stderr
    ratios = rows[0] * 20 / (rows[1] * 4)
    found = printed("pairwise zeros.csv -d itakura_saito --smooth 0.1").loc["x", "y"]
    assert found == pytest.approx((ratios - np.log(ratios) - 1).sum())


def test_rarefying_undoes_the_clusters_that_depth_makes():
    rng, is_deep = np.random.default_rng(0), np.arange(60) % 2
    counts = rng.multinomial(np.where(is_deep, 20_000, 200), rng.dirichlet(np.full(300, 0.3)))
    pd.DataFrame(counts).add_prefix("t").add_prefix("s", axis=0).to_csv("one.csv")

    def by_depth(options):
        result = run(f"cluster one.csv -d kl -k 2 {options}")
        agreement = (frame(result.stdout)["cluster"] == is_deep).mean()
        return max(
            agreement, 1 - agreement
        ), "depths differ widely, from 200 to 20,000" in result.stderr

    assert by_depth("--pseudocount 0.5") == (1, True)
    agreement, warned = by_depth("--rarefy 200 --smooth 0.01")
    assert agreement < 0.7 and not warned


def test_rarefying_leaves_out_shallow_samples_and_names_them():
    depth = COUNTS.sum(axis=1).nsmallest(3).max()
    deep = COUNTS[COUNTS.sum(axis=1) >= depth]
    result = run(f"pairwise counts.csv -d kl --rarefy {depth} --seed 3")
    shallow = ", ".join(repr(label) for label in LABELS if label not in deep.index)
    assert f"left out 2 shallower samples: {shallow};" in result.stderr
    rows = ib.rarefy(deep, depth, random_state=3).to_numpy() / depth
    np.testing.assert_allclose(frame(result.stdout, index_col=0), kl(rows, rows), rtol=1e-10)
    (COUNTS / 7).to_csv("parts.csv")
    assert "whole numbers" in run("pairwise parts.csv -d kl --rarefy 5", 2).stderr


def test_more_starts_reach_a_lower_cost():
    rows = np.random.default_rng(0).dirichlet(np.full(30, 0.5), 200)
    np.save("rows.npy", rows)
    costs = [printed(f"cluster rows.npy -d kl -k 12 --n-init {n}")["kl"].sum() for n in (1, 20)]
    model = ib.KMeans(12, divergence="kl", n_init=20, random_state=0).fit(ib.normalize(rows))
    assert costs[0] > costs[1] == pytest.approx(model.inertia_)


def test_check_and_project_agree_on_eps():
    said = run("check counts.csv -d sqhellinger").stdout
    assert said.startswith("What to do") and "±10%" in said
    k = re.search(r"k = ([\d,]+) is enough", said)[1].replace(",", "")
    assert "within ±10%" in run(f"project counts.csv -d sqhellinger -k {k}").stderr
    assert re.search("beyond ±10%.*infobench embed", run("project counts.csv -d js -k 2").stderr)


@pytest.mark.parametrize("name", ["euclidean", "sqeuclidean"])
def test_embed_recovers_points_of_a_plane(name):
    points = np.random.default_rng(0).normal(size=(12, 2)) * [3, 1]
    pd.DataFrame(points @ np.eye(5)[:2], LABELS, list("abcde")).to_csv("flat.csv")
    found = printed(f"embed flat.csv -d {name}")
    assert list(found.index) == LABELS and found["mds1"].std() > found["mds2"].std()
    np.testing.assert_allclose(cdist(found, found), cdist(points, points), atol=1e-8)


def test_embed_says_what_it_makes_of_kl(folder):
    result = run("embed counts.csv -d kl -k 4")
    points, wanted = frame(result.stdout, index_col=0), kl(SHARES, SHARES)
    np.testing.assert_allclose(cdist(points, points), ((wanted + wanted.T) / 2) ** 0.5, atol=0.1)
    assert "square root of the mean of kl in both directions" in result.stderr
    COUNTS.replace(COUNTS.iloc[0, 0], 0).to_csv("zeros.csv")
    assert "--smooth" in run("embed zeros.csv -d kl", 2).stderr


@pytest.mark.parametrize("name", ["facts.tsv", "facts.csv", "facts.xlsx", "facts.parquet"])
def test_embed_colours_by_label_and_not_by_position(folder, monkeypatch, name):
    groups = pd.Series(["$a$", "_b c"] * 6, LABELS, name="site")
    facts = groups[:0:-1].to_frame().rename_axis("#SampleID").assign(ph="low")
    if name.endswith("sv"):
        facts.to_csv(name, sep="\t" if "tsv" in name else ";")
    else:
        getattr(facts, "to_excel" if "xlsx" in name else "to_parquet")(name)
    drawn = {}

    def scatter(axes, x, y, label, **_):
        drawn[label.strip()] = list(x)

    monkeypatch.setattr("matplotlib.axes.Axes.scatter", scatter)
    result = run(f"embed counts.csv -d js --metadata {name} --color site --plot map.png")
    x = frame(result.stdout)["mds1"]
    assert drawn == {"$a$": list(x[2::2]), "_b c": list(x[1::2]), "none": [x[0]]}
    assert "1 of 12 samples have no 'site'" in result.stderr
    assert (folder / "map.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("text", "message"),
    [("id,site\nq,a\n", "no column holds"), ("id,site\ns1,a\ns1,b\n", "'s1' several values")],
)
def test_metadata_that_does_not_fit_is_refused(folder, text, message):
    (folder / "facts.csv").write_text(text)
    line = "embed counts.csv -d js --metadata facts.csv --color site --plot map.png"
    assert message in run(line, 2).stderr


def test_a_square_matrix_between_tabs_is_as_scikit_bio_takes_it(folder):
    run("pairwise counts.csv -d jensenshannon --out matrix.tsv")
    header, *rows = (line.split("\t") for line in (folder / "matrix.tsv").read_text().splitlines())
    matrix = np.array([row[1:] for row in rows], float)
    assert header == ["", *LABELS] and [row[0] for row in rows] == LABELS
    assert np.array_equal(matrix, matrix.T) and not matrix.diagonal().any()


def test_the_worked_page_finds_its_habitats(pytestconfig):
    page = (pytestconfig.rootpath / "docs/counts.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    results = [run(line) for line in re.findall(r"^infobench (.*)", page, re.MULTILINE)]
    assert "Add --rarefy 500" in results[0].stdout
    both = pd.read_csv("clusters.csv").merge(pd.read_csv("samples.tsv", sep="\t"))
    assert len(both) == 60 and both.groupby("habitat")["cluster"].unique().map(len).sum() == 3
    assert both["cluster"].nunique() == 3
