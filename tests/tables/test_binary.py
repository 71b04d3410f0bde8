import gzip
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

import infobench as ib

VALUES = np.array([[1.234, 3, 0], [4, 0.1, 2], [0, 1, 3456]])
FRAME = pd.DataFrame(VALUES, ["007", "NA", "12"], ["oak", "ash", "elm"])


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_with_titles_margins_and_an_empty_first_sheet(tmp_path):
    body = [[None, label, *row] for label, row in zip(["007", "NA", 12], VALUES, strict=True)]
    rows = [["Trees"], [], [None, "site", *FRAME.columns], body[0], [], *body[1:]]
    table = ib.read_table(workbook(tmp_path / "a.xlsx", data=rows))
    assert table.equals(FRAME)
    assert table.attrs["notes"] == ["sheet 'data' of 2", "skipped 1 title line"]


def test_sheets_dates_and_numbers_stored_as_text(tmp_path):
    rows = [["day", "a", "b"], [date(2024, 1, 2), "1.5", 2], [date(2024, 1, 3), 3, 4]]
    path = workbook(tmp_path / "a.xlsx", about=[["Read me"]], data=rows)
    assert ib.read_table(path, sheet="data").loc["2024-01-02"].tolist() == [1.5, 2]
    with pytest.raises(ValueError, match=r"in sheet 'about'.*--sheet.*'data'"):
        ib.read_table(path)
    with pytest.raises(ValueError, match="no sheet 'x'"):
        ib.read_table(path, sheet="x")


@pytest.mark.parametrize("cell", [None, "#N/A", "few", True])
def test_a_bad_cell_of_a_workbook_is_named(tmp_path, cell):
    rows = [["id", "a", "b"], ["x", 1, 2], ["y", cell, 4]]
    with pytest.raises(ValueError, match="row 'y', column 'a' is"):
        ib.read_table(workbook(tmp_path / "a.xlsx", data=rows))


@pytest.mark.parametrize(
    "frame",
    [FRAME, FRAME.reset_index(names="plot"), FRAME.assign(note="x"), FRAME.astype({"oak": str})],
)
def test_parquet(tmp_path, frame):
    frame.to_parquet(tmp_path / "a.parquet")
    assert ib.read_table(tmp_path / "a.parquet").equals(FRAME)


def test_parquet_of_a_filtered_frame_takes_its_labels_and_not_its_row_numbers(tmp_path):
    FRAME.reset_index(names="plot").set_axis([5, 2, 9]).to_parquet(tmp_path / "a.parquet")
    assert ib.read_table(tmp_path / "a.parquet").equals(FRAME)


def test_parquet_without_labels_and_with_a_null(tmp_path):
    path = tmp_path / "a.parquet"
    pd.DataFrame(VALUES).to_parquet(path)
    assert np.array_equal(ib.read_table(path), VALUES)
    FRAME.astype("Float64").mask(FRAME == 4).to_parquet(path)
    with pytest.raises(ValueError, match="row 'NA', column 'oak' is empty"):
        ib.read_table(path)


def test_arrays_keep_float32_and_sparse_files_stay_sparse(tmp_path):
    np.save(tmp_path / "a.npy", VALUES.astype(np.float32))
    table = ib.read_table(tmp_path / "a.npy").to_numpy()
    assert table.dtype == np.float32 and np.array_equal(table, VALUES.astype(np.float32))
    scipy.io.mmwrite(tmp_path / "dense.mtx", VALUES)
    assert np.array_equal(ib.read_table(tmp_path / "dense.mtx"), VALUES)

    scipy.sparse.save_npz(tmp_path / "a.npz", scipy.sparse.csc_matrix(VALUES))
    scipy.io.mmwrite(tmp_path / "a.mtx", scipy.sparse.coo_array(VALUES))
    (tmp_path / "a.mtx.gz").write_bytes(gzip.compress((tmp_path / "a.mtx").read_bytes()))
    for name in ("a.npz", "a.mtx", "a.mtx.gz"):
        rows = ib.read_table(tmp_path / name, transpose=True)
        assert rows.format == "csr" and np.array_equal(rows.toarray(), VALUES.T)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones(3), r"shape \(3,\)"),
        (np.ones((2, 2), complex), "real numbers"),
        (np.array([[{}]]), "cannot be read"),
        (np.array([[1, 2], [np.nan, 3]]), r"row 1, column 0 \(counting from 0\) is 'nan'"),
    ],
)
def test_arrays_that_are_no_tables_are_refused(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ValueError, match=message):
        ib.read_table(tmp_path / "a.npy")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "npy", "npz", "mtx"])
@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n"])
def test_a_damaged_file_is_a_value_error(tmp_path, suffix, content):
    (tmp_path / f"a.{suffix}").write_bytes(content)
    with pytest.raises(ValueError, match=rf"a\.{suffix}: it cannot be read as"):
        ib.read_table(tmp_path / f"a.{suffix}")


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    book = openpyxl.load_workbook(workbook(tmp_path / "a.xlsx", old=[[1, 2]], new=[[3, 4]]))
    book["old"].sheet_state = "hidden"
    book.save(tmp_path / "a.xlsx")
    assert ib.read_table(tmp_path / "a.xlsx").to_numpy().tolist() == [[3, 4]]
    assert ib.read_table(tmp_path / "a.xlsx", sheet="old").to_numpy().tolist() == [[1, 2]]


@pytest.mark.parametrize("row", [[1, "#REF!"], ["#DIV/0!", "#DIV/0!"], ["#N/A", "#N/A"]])
@pytest.mark.parametrize("place", [1, 2, 3])
def test_error_cells_are_called_errors_and_never_vanish(tmp_path, row, place):
    rows = [["a", "b"], [1, 2], [5, 3]]
    rows.insert(place, row)
    with pytest.raises(ValueError, match=f"row {place - 1}.* a spreadsheet's error"):
        ib.read_table(workbook(tmp_path / "a.xlsx", data=rows))


def test_no_level_of_an_index_becomes_a_feature(tmp_path):
    index = pd.MultiIndex.from_arrays([["n", "n", "s"], [5, 20, 5]], names=["site", "depth"])
    FRAME.set_axis(index).to_parquet(tmp_path / "a.parquet")
    assert ib.read_table(tmp_path / "a.parquet").equals(
        FRAME.set_axis(["n / 5", "n / 20", "s / 5"])
    )
    assert np.array_equal(ib.read_table(tmp_path / "a.parquet", label_column="site"), VALUES)
