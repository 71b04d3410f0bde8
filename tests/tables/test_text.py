import csv
import gzip

import numpy as np
import pandas as pd
import pytest

VALUES = [[1200.5, 3, 0], [4, 15.5, 2], [9, 1, 3456]]
ROWS, COLUMNS = ["s 1", "NA", "007"], ["oak", "ash", "elm"]
CLEAN = "site,oak,ash,elm\ns 1,1200.5,3,0\nNA,4,15.5,2\n007,9,1,3456\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SPACED = CLEAN.replace("s 1", '"s 1"').replace(",", "   ")


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "pipes": CLEAN.replace(",", "|"),
    "padded": CLEAN.replace(",", " , "),
    "spaces": SPACED,
    "spaces under a title": "Table 1 of 2\n\n" + SPACED,
    "spaces and decimal commas": SPACED.replace(".", ","),
    "R": SPACED.removeprefix("site"),
    "R with tabs": CLEAN.removeprefix("site,").replace(",", "\t"),
    "empty corner": CLEAN.removeprefix("site"),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "UTF-16, big end first": CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "row numbers": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "decimal commas": GERMAN,
    "quoted decimal commas": CLEAN.replace("1200.5", '"1200,5"').replace("15.5", '"15,5"'),
    "thousands points": GERMAN.replace("1200", "1.200").replace("3456", "3.456"),
    "thousands spaces": GERMAN.replace("1200", "1\u00a0200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"').replace("3456", '"3,456"'),
    "title": "Trees, by site\n\n" + CLEAN,
    "padded title": "Trees,,,\n,,,\n" + CLEAN,
    "details": "Exported,2024\nRows,3\n" + CLEAN,
    "groups": ",broad,,other\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "comments": "#made in 2024\n# 1 2\n" * 50 + CLEAN + "# end\n",
    "fence": f"```csv\n{CLEAN}```\n",
    "empty rows": CLEAN.replace("\nNA", "\n\n   \n,,,\nNA") + ",,,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "totals": CLEAN + "Total,1213.5,19.5,3458\n",
    "row sums": "site,oak,ash,elm,Sum\ns 1,1200.5,3,0,1203.5\nNA,4,15.5,2,21.5\n007,9,1,3456,3466",
    "notes": "site,kind,oak,ash,elm,note\ns 1,a,1200.5,3,0,x\nNA,a,4,15.5,2,\n007,b,9,1,3456,y\n",
    "labels last": "oak,ash,elm,site\n1200.5,3,0,s 1\n4,15.5,2,NA\n9,1,3456,007\n",
    "NUL": CLEAN.replace("NA", "NA\0"),
}


@pytest.mark.parametrize("name", SAME)
def test_files_as_people_save_them_read_as_the_clean_one(read, name):
    table = read(SAME[name])
    assert table.to_numpy().tolist() == VALUES
    assert (list(table.index), list(table.columns)) == (ROWS, COLUMNS)


@pytest.mark.parametrize("name", ["clean", "spaces", "decimal commas", "empty rows", "notes"])
@pytest.mark.parametrize("read", ["scanned"], indirect=True)
def test_ordinary_files_are_not_read_cell_by_cell(read, monkeypatch, name):
    monkeypatch.delattr("infobench.tables.grid.from_records")
    assert read(SAME[name]).to_numpy().tolist() == VALUES


@pytest.mark.parametrize("name", ["clean", "empty rows", "comments", "notes", "spaces"])
def test_a_file_cut_into_pieces_reads_the_same(read, monkeypatch, name):
    monkeypatch.setattr("infobench.tables.scanner._PIECE_BYTES", 2)
    assert read(SAME[name]).equals(read(CLEAN))
    assert read(CLEAN.replace("NA", '"a\nb,1,2,3\nc"')).index[1] == "a\nb,1,2,3\nc"


def test_gzip_and_transposition(read):
    table = read(gzip.compress(CLEAN.encode()), "TABLE.CSV.GZ", transpose=True)
    assert table.T.to_numpy().tolist() == VALUES
    assert (list(table.index), list(table.columns)) == (COLUMNS, ROWS)


def test_what_is_left_out_is_noted(read):
    notes = read("Trees\n" + SAME["notes"] + "Total,,1213.5,19.5,3458,\n").attrs["notes"]
    assert notes == [
        "skipped 1 title line",
        "left out the text column 'kind'",
        "left out the text column 'note'",
        "left out the row of totals 'Total'",
    ]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("dose,10,20,5\na,3,4,1\nb,1,0,2\n", "no header, so the row 'dose' is data"),
        ("mouse,a,b\n17,3,4\n12,1,0\n", "no labels, so the column 'mouse' is data"),
        ("doc,ego,id\na,3,4\nb,1,0\n", "left out the column 'id'"),
    ],
)
def test_numbers_that_may_be_names_are_noted(read, text, note):
    assert read(text).attrs["notes"] == [note]


def test_a_sample_called_total_that_is_no_total_is_kept(read):
    assert list(read(CLEAN + "Total,1,2,3\n").index) == [*ROWS, "Total"]


@pytest.mark.parametrize(
    ("label", "encoding", "given"),
    [
        ("Genève, São Paulo", "cp1252", None),
        ("13 ℃, 57 µm, 51 ㎡, № 23", "utf-8", None),
        ("東京サンプル", "cp932", None),
        ("Łódź", "cp1250", "cp1250"),
    ],
)
def test_encodings(read, label, encoding, given):
    table = read(GERMAN.replace("s 1", label).encode(encoding), encoding=given)
    assert table.index[0] == label


@pytest.mark.parametrize("title", ["", "# Constructed from biom file\n"])
@pytest.mark.parametrize("taxonomy", [("", "", ""), ("\ttaxonomy", "\tk__A; p__1", "\t")])
@pytest.mark.parametrize("samples", [["a", "b", "c"], ["10", "3", "7"]])
def test_biom_tables_have_samples_in_columns(read, title, taxonomy, samples):
    lines = ["\t".join(["#OTU ID", *samples]), "0\t1.0\t2.0\t3.0", "1\t4.0\t5.0\t0.0"]
    text = title + "".join(f"{line}{end}\n" for line, end in zip(lines, taxonomy, strict=True))
    table = read(text)
    assert table.to_numpy().tolist() == [[1, 4], [2, 5], [3, 0]]
    assert (list(table.index), list(table.columns)) == (samples, ["0", "1"])
    assert read(text, transpose=True).equals(table)
    assert read(text, transpose=False).equals(table.T)


def test_the_biom_title_is_enough(read):
    table = read("# Constructed from biom file\nfeature\ta\tb\n5\t1\t2\n9\t3\t4\n")
    assert table.loc["b"].to_dict() == {"5": 2, "9": 4}


@pytest.mark.parametrize(
    ("text", "values", "rows", "columns"),
    [
        ("1,2,3\n3,1,2\n", [[1, 2, 3], [3, 1, 2]], [0, 1], [0, 1, 2]),
        ("0,1\n0.5,0.5\n0.25,0.75", [[0, 1], [0.5, 0.5], [0.25, 0.75]], [0, 1, 2], [0, 1]),
        ("  1e-1  9e-1\n  5e-1  5e-1\n", [[0.1, 0.9], [0.5, 0.5]], [0, 1], [0, 1]),
        ("0,5 0,5\n0,25 0,75\n", [[0.5, 0.5], [0.25, 0.75]], [0, 1], [0, 1]),
        ("Topic shares\n.5 .25 .25\n1 0 0\n", [[0.5, 0.25, 0.25], [1, 0, 0]], [0, 1], [0, 1, 2]),
        ("# a b\n1 2\n4 3\n", [[1, 2], [4, 3]], [0, 1], ["a", "b"]),
        ("a,b\n25%,75 %\n", [[0.25, 0.75]], [0], ["a", "b"]),
        ("a,1,2\nb,4,3\n", [[1, 2], [4, 3]], ["a", "b"], [0, 1]),
        ("day 1 2,1,2\nday 1 3,4,3\n", [[1, 2], [4, 3]], ["day 1 2", "day 1 3"], [0, 1]),
        ("#1,1,2\n#2,4,3\n", [[1, 2], [4, 3]], ["#1", "#2"], [0, 1]),
        ("x,a,b\n007,1,2\n12,4,3\n", [[1, 2], [4, 3]], ["007", "12"], ["a", "b"]),
        ("SampleID,a,b\n7,1,2\n1e3,4,3\n", [[1, 2], [4, 3]], ["7", "1e3"], ["a", "b"]),
        ("sample,400,410\na,1,2\nb,4,3\n", [[1, 2], [4, 3]], ["a", "b"], ["400", "410"]),
        ("x,400,410\n5,1,2\n3,4,3\n9,1,1", [[1, 2], [4, 3], [1, 1]], list("539"), ["400", "410"]),
        (",0,1\n0,1,2\n1,4,3\n", [[1, 2], [4, 3]], ["0", "1"], ["0", "1"]),
        (
            "0,1,2\n.5,.25,.25\n.1,.2,.7\n",
            [[0.5, 0.25, 0.25], [0.1, 0.2, 0.7]],
            [0, 1],
            list("012"),
        ),
        ("id,a,a\nNA,1,2\nNA,4,3\n", [[1, 2], [4, 3]], ["NA", "NA"], ["a", "a"]),
        ("x,NA,K\na,1,2\nb,4,3\n", [[1, 2], [4, 3]], ["a", "b"], ["NA", "K"]),
        ("a,b,plot_id\n1,2,7\n4,3,5\n", [[1, 2], [4, 3]], ["7", "5"], ["a", "b"]),
        (",sample,a,b\n0,101,1,2\n1,205,4,3\n", [[1, 2], [4, 3]], ["101", "205"], ["a", "b"]),
        ('"",x,a,b\n"1","007",1,2\n"2","120",4,3\n', [[1, 2], [4, 3]], ["007", "120"], ["a", "b"]),
        (",kind,a,b\n5,u,1,2\n9,u,4,3\n", [[1, 2], [4, 3]], ["5", "9"], ["a", "b"]),
        ("1.125\t2.375\n", [[1.125, 2.375]], [0], [0, 1]),
        ("1\n2.5\n", [[1], [2.5]], [0, 1], [0]),
    ],
)
def test_layouts(read, text, values, rows, columns):
    options = {"header": True, "labels": True} if text.startswith("x,400") else {}
    table = read(text, **options)
    assert table.to_numpy().tolist() == values
    assert (list(table.index), list(table.columns)) == (rows, columns)


@pytest.mark.parametrize(
    ("text", "option", "choice", "first_row"),
    [
        ("id;a;b\nx;1,234;5\n", "decimal", ",", [1.234, 5]),
        ("id;a;b\nx;1.234;5\n", "decimal", ",", [1234, 5]),
        ("id;a;b\n" + "x;1;5\n" * 99 + "y;1.020;2\n", "decimal", ",", [1, 5]),
        ("id\ta\tb\nx\t1.200\t5\n", "decimal", ",", [1200, 5]),
        ('id,a,b\nx,"1,234",5\n', "decimal", ".", [1234, 5]),
        ("land,2001,2002,2003\nx,5,1,2\ny,4,3,9\n", "header", True, [5, 1, 2]),
        ("1,2,3\n.5,.25,.25\n.1,.2,.7\n", "header", False, [1, 2, 3]),
        ("land,2019,2020\nx,5,1\ny,4,3\n", "header", True, [5, 1]),
        ("land,2021,2020,2015\nx,5,1,2\ny,4,3,9\n", "header", True, [5, 1, 2]),
        ("film,1,2,3,4,5\nx,5,1,2,0,0\ny,4,3,9,1,1\n", "header", True, [5, 1, 2, 0, 0]),
        ("dose,10,20,5\nx,.5,.25,.25\ny,0,1,0\n", "header", True, [0.5, 0.25, 0.25]),
        ("land,0,1,2,3+\nx,5,1,2,0\ny,4,3,9,1\n", "header", True, [5, 1, 2, 0]),
        ("year,a,b\n2001,3,4\n2005,1,0\n", "labels", True, [3, 4]),
        ("x,a,b\n" + "".join(f"{i * i},{i % 3},1\n" for i in range(12)), "labels", True, [0, 1]),
        ("mouse,a,b\n12,.5,.5\n17,.1,.9\n3,1,0\n", "labels", True, [0.5, 0.5]),
        ("1,9,2\n2,3,3\n3,8,1\n4,1,1\n5,2,7\n", "labels", False, [1, 9, 2]),
    ],
)
def test_a_doubt_is_an_error_that_names_its_option(read, text, option, choice, first_row):
    with pytest.raises(ValueError, match=f"--{option}"):
        read(text)
    assert read(text, **{option: choice}).iloc[0].tolist() == first_row


def test_skip_passes_over_a_title_that_looks_like_the_header(read):
    assert read("a,b,c,d\n" + CLEAN, skip=1).equals(read(CLEAN))


@pytest.mark.parametrize("cell", ["", "NA", "nan", "inf", "1e999", "ca. 5", "#DIV/0!", "True"])
@pytest.mark.parametrize("row", [0, 1, 99])
@pytest.mark.parametrize("column", [0, 2])
@pytest.mark.parametrize("form", ["labelled", "header", "bare"])
def test_a_bad_cell_is_named_wherever_it_stands(read, cell, row, column, form):
    cells = [[str(7 - i % 3), "2.5", "1"] for i in range(100)]
    cells[row][column] = cell
    place = f"row {row}, column {column}"
    if form != "bare":
        cells, place = [COLUMNS, *cells], f"row {row}, column '{COLUMNS[column]}'"
    if form == "labelled":
        cells = [[f"r{i - 1}", *line] for i, line in enumerate(cells)]
        place = f"row 'r{row}', column '{COLUMNS[column]}'"
    with pytest.raises(ValueError, match=rf"table\.csv: {place}"):
        read("\n".join(map(",".join, cells)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("site,oak,ash\n", "no rows of numbers"),
        ("#SampleID\tVar\nS1\tlow\nS2\thigh\n", "no rows of numbers"),
        (CLEAN + "x,1,2\n", "row 'x', column 'elm' is empty"),
        (CLEAN + "x,1,2,3,4\n", "'x' is longer than the others: '4'"),
        (CLEAN.replace("3,0\n", "3,0,8\n"), "'s 1' is longer"),
        (CLEAN + "x,,,\n", "row 'x', column 'oak' is empty"),
        (CLEAN.replace("1200.5,3,0", ",,"), "row 's 1', column 'oak' is empty"),
        (CLEAN.replace("1200.5,3,0", "a,b,c"), "row 's 1', column 'oak' is 'a'"),
        (CLEAN.replace("elm", "elm,yew"), "row 's 1', column 'yew' is empty"),
        ("x,NA,NA\ny,1,2\nz,3,4\n", "row 'x', column 0 .* is 'NA'"),
        ("id,a,b\nx,1,NA\ny,2,NA\n", "row 'x', column 'b' is 'NA'"),
        ("a,b,c\nNA,3,4\nNA,1,0\n2,2,2\n", "row 0, column 'a' .* is 'NA'"),
        ("nan 3 4\nnan 1 0\n", "row 0, column 0 .* is 'nan'"),
        ("id,a,b,c\nx,1,u,3\ny,2,v,4\n", "column 'b' holds text, such as 'u'"),
        ("id,a,b\nx,1,True\n", "column 'b' is 'True'"),
        ("a,b\n1,2\nx,4\n5,6\n", "is 'x'.*--labels"),
        (GERMAN + "x;1.5;2;3\n", "row 'x', column 'oak' is '1.5'.*decimal mark"),
        (CLEAN + '"x,1,2,3\ny,1,2,3\n', "is empty"),
        ("#OTU ID\ta\tb\nt1\t1\t\nt2\t1\t2\n", "row 't1', column 'b' is empty"),
        (bytes(range(256)) * 4, "table.csv: "),
    ],
)
def test_what_is_no_table_is_refused_with_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_a_cut_gzip_file_and_bad_options_are_refused(read):
    with pytest.raises(ValueError, match="not a whole gzip file"):
        read(gzip.compress(CLEAN.encode())[:-12], "table.csv.gz")
    with pytest.raises(ValueError, match="unknown encoding"):
        read(CLEAN, encoding="hex")
    for option in ({"encoding": "klingon"}, {"decimal": ";"}, {"skip": -1}, {"header": 0}):
        with pytest.raises(ValueError, match=next(iter(option))):
            read(CLEAN, **option)


@pytest.mark.parametrize("seed", range(40))
def test_whatever_pandas_writes_comes_back_to_the_last_bit(read, seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(3, 90), rng.integers(2, 12)
    values = rng.dirichlet(np.full(d, 0.2), n) if seed % 2 else rng.poisson(30, (n, d))
    odd = ['a "b"', "c,d;e", "f\tg", "h\ni", "é 中", "=1+1", "NA", "007", "<b>"]
    rows = [f"{rng.choice(odd)}{'' if i % 5 == 4 else f'x{i}'}" for i in range(n)]
    frame = pd.DataFrame(values, rows, [f"{rng.choice(odd)}y{j}" for j in range(d)])
    separator, decimal = [",.", "\t.", ";,", "\t,", "|."][seed % 5]
    quoting = [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC][seed % 3 == 0 and decimal == "."]
    text = frame.to_csv(sep=separator, decimal=decimal, quoting=quoting)
    table = read(text)
    assert np.array_equal(table, values)
    assert (list(table.index), list(table.columns)) == (rows, list(frame.columns))


def test_a_mothur_table_keeps_its_groups_and_drops_its_count_of_columns(read):
    table = read("label\tGroup\tnumOtus\tOtu1\tOtu2\n0.03\tA\t2\t5\t1\n0.03\tB\t2\t0\t7\n")
    assert table.to_dict("index") == {"A": {"Otu1": 5, "Otu2": 1}, "B": {"Otu1": 0, "Otu2": 7}}


def test_stray_quotation_marks_do_not_swallow_rows(read):
    with pytest.raises(ValueError, match="quotation mark"):
        read('site,oak,ash\na,1,2\n"b,3,4\nc,5,6\n"d,7,8\ne,9,1\n')
