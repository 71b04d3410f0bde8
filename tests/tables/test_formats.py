"""Each tool's layout, written here from one known table."""

import gzip
import json
import re

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

import infobench as ib

COUNTS = np.array([[31, 4, 0, 65], [0, 52, 8, 40], [17, 9, 71, 3]])
SAMPLES = ["9204", "311", "4077"]
SPECIES = [
    "k__B|p__P|g__G|s__G_one",
    "k__B|p__P|g__G|s__G_two",
    "k__B|p__P|g__H|s__H_one",
    "k__B|p__Q|g__J|s__J_one",
]


def lines(*rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def by_feature(labels, before=(), after=(), counts=COUNTS):
    return [[label, *before, *row, *after] for label, row in zip(labels, counts.T, strict=True)]


def clades(kind=int, before=()):
    """Every ancestor of the species, with its sum."""
    sums = {}
    for lineage, row in zip(SPECIES, COUNTS.T.astype(kind), strict=True):
        parts = lineage.split("|")
        for end in range(len(parts)):
            clade = "|".join(parts[: end + 1])
            sums[clade] = sums.get(clade, 0) + row
    return [[clade, *before, *row] for clade, row in sums.items()]


OTUS = ["Otu1", "Otu2", "Otu3", "Otu4"]
SHARED = [[0.03, sample, 4, *row, ""] for sample, row in zip(SAMPLES, COUNTS, strict=True)]
EXONS = [";".join(["chr1"] * 300), ";".join(["1200"] * 300), "1900;2400", "+;+", 830]
FILES = {
    "mothur": lines(["label", "Group", "numOtus", *OTUS], *SHARED),
    "mothur, no header": lines(*SHARED),
    "mothur, simple summary": lines(
        ["taxonomy", "total", *SAMPLES],
        ["Root", 300, 100, 100, 100],
        *([f"B;t{j};", row.sum(), *row] for j, row in enumerate(COUNTS.T)),
    ),
    "mothur, counts": lines(
        ["Representative_Sequence", "total", *SAMPLES],
        *([f"q{j}", row.sum(), *row] for j, row in enumerate(COUNTS.T)),
    ),
    "mothur, summary": lines(
        ["taxlevel", "rankID", "taxon", "daughterlevels", "total", *SAMPLES],
        [0, 0, "Root", 4, 300, 100, 100, 100],
        *([1, f"0.{j}", f"t{j}", 0, row.sum(), *row] for j, row in enumerate(COUNTS.T)),
    ),
    "MetaPhlAn, 2": lines(
        ["ID", *SAMPLES], ["#SampleID", *["Metaphlan2_Analysis"] * 3], *clades(float)
    ),
    "MetaPhlAn, 3": lines(
        ["#mpa_v30"],
        ["clade_name", "NCBI_tax_id", *SAMPLES],
        *clades(float, ["2|976|200643|171549"]),
    ),
    "MetaPhlAn, 4": lines(
        ["#mpa_vJun23"], ["clade_name", *SAMPLES], ["UNCLASSIFIED", 1, 2, 3], *clades(float)
    ),
    "MetaPhlAn, species only": lines(["clade_name", *SAMPLES], *by_feature("abcd")),
    "MetaPhlAn, through a spreadsheet": lines(
        ["clade_name", *SAMPLES], *clades(float), separator=","
    ),
    "Kraken's mpa": lines(["#Classification", *SAMPLES], *clades(), ["k__B|x__odd group", 1, 1, 1]),
    "Kraken's mpa, 1": lines(["#Sample ID", *SAMPLES], *clades()).replace("k__", "d__"),
    "Bracken": lines(
        [
            "name",
            "taxonomy_id",
            "taxonomy_lvl",
            *(f"{s}_{x}" for s in SAMPLES for x in ("num", "frac")),
        ],
        *([f"G sp. {j}", 700 + j, "S", *np.c_[r, r / 100].ravel()] for j, r in enumerate(COUNTS.T)),
    ),
    "Bracken, renamed": lines(
        ["name", "taxonomy_id", "taxonomy_lvl", *SAMPLES], *by_feature("abcd", [700, "S"])
    ),
    "HUMAnN": lines(
        ["# Gene Family", *SAMPLES],
        *by_feature("abcd"),
        *by_feature(f"{x}|g__G.s__G_one" for x in "abcd"),
    ),
    "HUMAnN, 4": lines(
        ["# Pathway HUMAnN v4.0", *SAMPLES], *by_feature(f"PWY-{x}: a, b" for x in "1234")
    ),
    "HUMAnN, stratified only": lines(
        ["# Pathway", *SAMPLES], *by_feature(f"a|g__{x}" for x in "abcd")
    ),
    "featureCounts": lines(
        ['# Program:featureCounts v2.0.6; Command:"featureCounts" "-T" "4"'],
        ["Geneid", "Chr", "Start", "End", "Strand", "Length", "gene_name", *SAMPLES],
        *by_feature(["11", "5", "802", "7"], [*EXONS, "Abc1"]),
    ),
    "BIOM": lines(["#OTU ID", *SAMPLES, "taxonomy"], *by_feature("1234", after=["k__B; p__P"])),
    "BIOM, spaced corner": lines(["# OTU ID", *SAMPLES], *by_feature("abcd")),
    "BIOM, spaces": lines(["#OTU ID", *SAMPLES], *by_feature("abcd"), separator=" "),
    "BIOM, of lineages": lines(["# Constructed from biom file"], ["#OTU ID", *SAMPLES], *clades()),
    "R's write.table": lines(
        ['"1"', '"2"', '"3"', '"4"'],
        *([f'"{s}"', *row] for s, row in zip(SAMPLES, COUNTS, strict=True)),
        separator=" ",
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_a_tools_table_gives_its_samples_and_is_named(read, name):
    table = read(FILES[name])
    assert table.to_numpy().tolist() == COUNTS.tolist() and list(table.index) == SAMPLES
    assert table.attrs["notes"][0] == f"format {name.partition(',')[0]}"


@pytest.mark.parametrize("name", ["mothur", "MetaPhlAn, 3", "Bracken", "HUMAnN"])
def test_a_format_is_known_in_a_workbook_too(tmp_path, name):
    cells = [line.split("\t") for line in FILES[name].splitlines()]
    pd.DataFrame(map(pd.Series, cells)).to_excel(tmp_path / "a.xlsx", header=False, index=False)
    assert ib.read_table(tmp_path / "a.xlsx").to_numpy().tolist() == COUNTS.tolist()


def test_the_rank_is_named_and_can_be_chosen(read):
    text = FILES["MetaPhlAn, 4"]
    notes = "; ".join(read(text).attrs["notes"])
    assert "rank 'species' (--level" in notes and "left out 'UNCLASSIFIED'" in notes
    for level in ("phylum", "p"):
        assert read(text, level=level).to_numpy().tolist() == [[35, 65], [60, 40], [97, 3]]
    assert read(text, keep="UNCLASSIFIED")["UNCLASSIFIED"].tolist() == [1, 2, 3]
    assert read(text, level="all").shape == (3, 11)
    with pytest.raises(ValueError, match="no rank 'order', but 'kingdom', 'phylum'"):
        read(text, level="order")
    with pytest.raises(ValueError, match="no ranks"):
        read(FILES["BIOM"], level="genus")


def test_strains_are_taken_only_where_every_species_has_them(read):
    strains = by_feature(f"{species}|t__SGB1" for species in SPECIES)
    assert read(FILES["MetaPhlAn, 4"] + lines(*strains)).columns[0].endswith("t__SGB1")
    assert list(read(FILES["MetaPhlAn, 2"] + lines(strains[0])).columns) == SPECIES


def test_counts_that_stop_above_the_rank_are_noted(read):
    table = read("d__B\t100\nd__B|g__G\t80\nd__B|g__G|s__a\t30\nd__B|g__G|s__b\t10\n")
    assert table.to_numpy().tolist() == [[30, 10]] and "40%" in "".join(table.attrs["notes"])


def test_nested_ranks_are_not_pooled_in_any_layout(read):
    frame = pd.DataFrame(clades()).set_index(0).T.set_axis(["a", "b", "c"])
    assert read(frame.to_csv()).to_numpy().tolist() == COUNTS.tolist()
    text = frame.to_csv().replace("|", ";")
    with pytest.raises(ValueError, match="--level"):
        read(text)
    assert read(text, level="species").to_numpy().tolist() == COUNTS.tolist()
    assert read("id,k__B,k__B;p__P,k__B;p__Q\na,1,20,30\nb,0,5,9\n").shape == (2, 3)


def test_lineages_that_name_no_ranks_have_numbered_levels(read):
    text = re.sub("[a-z]__", "", lines(["", *"abc"], *clades()))
    assert read(text, transpose=True).to_numpy().tolist() == COUNTS.tolist()
    assert read(text.replace("|", ";"), transpose=True, level="2").shape == (3, 2)


def test_a_format_keeps_its_labels(read):
    for name, column in [("mothur", "Group"), ("MetaPhlAn, 4", 0), ("mothur, summary", "taxon")]:
        with pytest.raises(ValueError, match="holds the labels"):
            read(FILES[name], drop=column)
    assert read(FILES["mothur"], keep="label")["label"].tolist() == [0.03] * 3
    assert list(read(FILES["mothur"], label_column="label").index) == ["0.03"] * 3


def test_the_profile_of_one_sample(read):
    head = [
        ["#SampleID", "x"],
        ["#clade_name", "NCBI_tax_id", "relative_abundance", "additional_species"],
    ]
    table = read(lines(*head, *(row[:3] for row in clades(float, ["2|9"]))))
    assert table.to_numpy().tolist() == COUNTS[:1].tolist()
    head = "name taxonomy_id taxonomy_lvl kraken_assigned_reads added_reads new_est_reads fraction"
    table = read(lines(head.split(), ["a b", 7, "S", 5, 1, 6, 0.75], ["c", 9, "S", 2, 0, 2, 0.25]))
    assert table.to_numpy().tolist() == [[6, 2]]


def test_a_profile_with_genome_lengths_or_without_its_header(read):
    head = ["#clade_name", "relative_abundance", "average_genome_length_in_the_clade"]
    table = read(lines(head, *([*row[:2], 3_000_000] for row in clades(float))))
    assert table.to_numpy().tolist() == COUNTS[:1].tolist()
    table = read(lines(*(row[:3] for row in clades(float, ["2|9"]))))
    assert table.to_numpy().tolist() == COUNTS[:1].tolist()


@pytest.mark.parametrize("name", ["length", "taxid"])
def test_a_column_about_the_features_is_no_sample(read, name):
    text = lines(["#OTU ID", *SAMPLES, name], *by_feature("abcd", after=[253]))
    with pytest.raises(ValueError, match=f"--drop {name} .* --keep {name} "):
        read(text)
    assert read(text, drop=name).to_numpy().tolist() == COUNTS.tolist()
    assert len(read(text, keep=name)) == 4


def test_a_tools_table_that_r_has_written_again(read):
    names = ["Geneid", "Chr", "Start", "End", "Strand", "Length", *"abc"]
    rows = by_feature("wxyz", [1, 1200, 1900, "+", 701])
    text = lines([f'"{x}"' for x in names], *([f'"{j + 1}"', *row] for j, row in enumerate(rows)))
    with pytest.raises(ValueError, match="--drop Chr --drop Start --drop End --drop Strand"):
        read(text)
    assert read(text, drop=names[1:6], transpose=True).to_numpy().tolist() == COUNTS.tolist()


def test_humann_has_two_levels_and_says_that_it_keeps_unmapped_reads(read):
    text = FILES["HUMAnN"] + "UNMAPPED\t900\t800\t700\n"
    assert "with 'UNMAPPED', which --drop leaves out" in read(text).attrs["notes"]
    assert list(read(text, drop="UNMAPPED").columns) == list("abcd")
    assert read(text, level="stratified").columns[0] == "a|g__G.s__G_one"


@pytest.mark.parametrize("header", ["", "label\tGroup\tnumOtus\tOtu1\tOtu2\n"])
@pytest.mark.parametrize("counts", [[5, 6], [1, 2, 3, 4]])
def test_several_cut_offs_need_a_choice(read, header, counts):
    header = header if len(counts) == 2 else ""
    text = FILES["mothur"] + header + lines(*([0.1, s, len(counts), *counts] for s in SAMPLES))
    with pytest.raises(ValueError, match=r"several cut-offs, '0.03', '0.1'.*--level"):
        read(text)
    assert read(text, level="0.03").to_numpy().tolist() == COUNTS.tolist()
    assert read(text, level="0.1").loc["311"].tolist() == counts


def test_options_change_what_a_format_chose(read):
    text = FILES["featureCounts"]
    assert set(read(text, label_column="gene_name").columns) == {"Abc1"}
    assert list(read(text, drop="name:311").index) == ["9204", "4077"]
    assert read(text, transpose=False).equals(read(text).T)
    assert list(read(FILES["mothur"], drop="Otu2").columns) == ["Otu1", "Otu3", "Otu4"]


SHARES, DOCS = COUNTS / 100, ["file:/a b.txt", "file:/c.txt", "file:/d.txt"]
PAIRS = [[x for j in np.argsort(-row) if row[j] for x in (j, row[j])] for row in SHARES]


@pytest.mark.parametrize("title", ["", "#doc name topic proportion ...\n"])
@pytest.mark.parametrize("rows", [SHARES, PAIRS], ids=["dense", "pairs"])
def test_mallet(read, title, rows):
    table = read(title + lines(*([i, DOCS[i], *row, ""] for i, row in enumerate(rows))))
    assert table.to_numpy().tolist() == SHARES.tolist() and list(table.index) == DOCS
    assert table.attrs["notes"] == ["format MALLET"]


def test_pairs_are_known_without_a_header_or_names(read):
    table = read(lines(*([i, 7 * i, *row] for i, row in enumerate(PAIRS))))
    assert table.to_numpy().tolist() == SHARES.tolist()


def test_pairs_are_known_from_any_document_on_and_without_small_shares(read):
    table = read(lines(*([5 + 2 * i, DOCS[i], *row[:4]] for i, row in enumerate(PAIRS))))
    assert table.to_numpy().tolist() == np.where(SHARES > 0.1, SHARES, 0).tolist()


def test_strata_are_not_pooled_without_humanns_signature(read):
    text = FILES["HUMAnN"].replace("# Gene Family", "")
    with pytest.raises(ValueError, match="--transpose"):
        read(text)
    assert read(text, transpose=True).to_numpy().tolist() == COUNTS.tolist()


def test_early_mallet_has_spaces_and_no_names(read):
    rows = ([i, "null-source", *row] for i, row in enumerate(PAIRS))
    table = read("#doc source topic proportion ...\n" + lines(*rows, separator=" "))
    assert table.to_numpy().tolist() == SHARES.tolist() and list(table.index) == list("012")


def biom(kind):
    data = COUNTS.T.tolist()
    if kind == "sparse":
        data = [[i, j, x] for i, row in enumerate(data) for j, x in enumerate(row) if x]
    ids = {"rows": [{"id": x} for x in OTUS], "columns": [{"id": x} for x in SAMPLES]}
    return {"matrix_type": kind, "shape": [4, 3], "data": data, **ids}


@pytest.mark.parametrize("kind", ["sparse", "dense"])
def test_biom_as_json(read, kind):
    table = read(json.dumps(biom(kind), indent=1), "a.biom")
    assert table.equals(pd.DataFrame(COUNTS, SAMPLES, OTUS, dtype=float))
    untyped = {key: value for key, value in biom("sparse").items() if key != "matrix_type"}
    assert read(json.dumps(untyped), "a.biom").equals(table)
    with pytest.raises(ValueError, match="cannot be read as BIOM"):
        read(json.dumps(biom(kind) | {"rows": [{"id": "a"}]}), "a.biom")


def cell_ranger(folder, prefix="", genes="features", end=".gz", kinds=["Gene Expression"] * 4):
    scipy.io.mmwrite(folder / "m.mtx", scipy.sparse.coo_array(COUNTS.T))
    contents = {
        "matrix.mtx": (folder / "m.mtx").read_text(),
        f"{genes}.tsv": lines(*([otu, "same", *kinds[j : j + 1]] for j, otu in enumerate(OTUS))),
        "barcodes.tsv": "\n".join(SAMPLES),
    }
    (folder / "m.mtx").unlink()
    for name, text in contents.items():
        (folder / f"{prefix}{name}{end}").write_bytes(
            gzip.compress(text.encode()) if end else text.encode()
        )
    return folder / f"{prefix}matrix.mtx{end}"


@pytest.mark.parametrize(
    "form", [{}, {"prefix": "GSM1_"}, {"genes": "genes", "end": "", "kinds": []}]
)
def test_cell_ranger_stays_sparse_and_has_its_labels(tmp_path, form):
    for path in (cell_ranger(tmp_path, **form), tmp_path):
        table = ib.read_table(path)
        assert table.format == "csr" and table.toarray().tolist() == COUNTS.tolist()
        assert (list(table.index), list(table.columns)) == (SAMPLES, OTUS)
        assert table.attrs["notes"][0] == "format Cell Ranger"
    assert ib.pairwise(ib.normalize(table), divergence="js").shape == (3, 3)


def test_cell_ranger_keeps_antibodies_apart_and_refuses_other_labels(tmp_path):
    cell_ranger(tmp_path, kinds=["Antibody Capture"] + ["Gene Expression"] * 3)
    assert list(ib.read_table(tmp_path).columns) == OTUS[1:]
    assert list(ib.read_table(tmp_path, level="antibody capture").columns) == OTUS[:1]
    (tmp_path / "barcodes.tsv.gz").write_bytes(gzip.compress(b"a\nb\n"))
    with pytest.raises(ValueError, match="4 features and 2 barcodes"):
        ib.read_table(tmp_path)
    with pytest.raises(ValueError, match="it is a folder"):
        ib.read_table(tmp_path.parent)


def test_cell_rangers_matrix_alone_is_known_by_its_comment(read):
    text = "%%MatrixMarket matrix coordinate integer general\n%metadata_json: {}\n"
    text += "3 2 2\n1 1 5\n3 2 1\n"
    assert read(text, "a.mtx").toarray().tolist() == [[5, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (b"\x89HDF\r\n\x1a\n\0", "a b.biom", r"BIOM 2.*biom convert -i '\S*a b.biom'"),
        (b"\x89HDF\r\n\x1a\n\0", "a.h5ad", "HDF5.*anndata.read_h5ad"),
        (b"\x89HDF\r\n\x1a\n\0", "a.txt", "HDF5"),
        (b"PK\3\4", "a.qza", "qiime tools export"),
        ('{"a": 1}', "a.json", "JSON, but not BIOM"),
        (" 9.50\t19\t19\tU\t0\tunclassified\n90.50\t181\t3\tR\t1\troot\n", "a.txt", "kreport2mpa"),
        ("#Compressed Format: groupIndex,abundance.\nq1\t5\t1,5\n", "a.txt", "compress=f"),
    ],
)
def test_what_must_be_converted_is_named_with_the_command(read, content, name, message):
    with pytest.raises(ValueError, match=message):
        read(content, name)
