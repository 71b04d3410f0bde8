import csv
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from infobench.analyses.output import Sheet, check_fit, write_sheet

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", '=HYPERLINK("x","y")']
HARMLESS = ["007", "NA", "-5", "a-b", "a;=1", 'say "hi", twice', "1e3", "<r><t>x</t></r>", "é\n中"]
LABELS = pd.Index(FORMULAS + HARMLESS, name="=corner")
NUMBERS = np.exp(np.random.default_rng(0).normal(0, 100, (len(LABELS), len(LABELS))))
NUMBERS[0, :2] = 0, np.inf
SHEET = Sheet.of_matrix(NUMBERS, LABELS, LABELS)


def quietly(*_):
    pass


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.TSV", "\t")])
def test_text_escapes_only_formulas_and_keeps_every_bit(tmp_path, name, separator):
    write_sheet(SHEET, tmp_path / name, quietly)
    with open(tmp_path / name, newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file, delimiter=separator)
    expected = [f"'{label}" for label in FORMULAS] + HARMLESS
    assert header == ["'=corner", *expected] and [row[0] for row in rows] == expected
    assert np.array_equal([list(map(float, row[1:])) for row in rows], NUMBERS)


def test_a_long_result_is_written_in_order(tmp_path):
    numbers = np.arange(1_500_000.0).reshape(-1, 3)
    sheet = Sheet.of_matrix(numbers, pd.RangeIndex(len(numbers)), pd.Index(list("abc")))
    write_sheet(sheet, tmp_path / "a.csv", quietly)
    found = pd.read_csv(tmp_path / "a.csv", index_col=0)
    assert np.array_equal(found, numbers) and np.array_equal(found.index, range(len(numbers)))


def test_a_workbook_stores_every_label_as_text(tmp_path):
    write_sheet(SHEET, tmp_path / "a.xlsx", quietly)
    header, *rows = openpyxl.load_workbook(tmp_path / "a.xlsx").active.rows
    for cells in (header[1:], [row[0] for row in rows]):
        assert [(cell.value, cell.data_type) for cell in cells] == [(x, "s") for x in LABELS]
    values = [[float(cell.value) for cell in row[1:]] for row in rows]
    np.testing.assert_allclose(values, NUMBERS, rtol=1e-15)
    assert b"<f>" not in zipfile.ZipFile(tmp_path / "a.xlsx").read("xl/worksheets/sheet1.xml")


def test_a_result_too_large_for_a_worksheet_is_refused(tmp_path):
    check_fit(tmp_path / "a.csv", 20_000, 20_000)
    with pytest.raises(ValueError, match="a worksheet holds"):
        check_fit(tmp_path / "a.xlsx", 20_000, 20_000)


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_an_interrupted_write_leaves_the_old_file(tmp_path, name):
    def interrupt(*_):
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_sheet(SHEET, tmp_path / name, interrupt)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
