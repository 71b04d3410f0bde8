"""Files written by commit 08a3275, in each stored format's first version, open whole."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd

import infobench as ib
from infobench.bench.history import quantity
from infobench.bench.page import write_page
from tests.studies import Study

HERE = Path(__file__).parent


def rows_of(path):
    with closing(sqlite3.connect(path)) as store:
        return {
            table: {row[:7] for row in store.execute(f"SELECT * FROM {table}")}
            for table in ("runs", "code", "cells", "trials")
        }


def test_a_sweeps_store_is_read_as_it_is_and_keeps_its_rows_when_it_is_upgraded(tmp_path):
    study, released = Study(tmp_path), HERE / "sweep-1.sqlite"
    study.out.mkdir()
    store = shutil.copy(released, study.out / "store.sqlite")
    expected = pd.read_csv(HERE / "sweep-1.csv").fillna({"message": ""})
    found = ib.load_sweep(study.out)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_exact=True)
    assert found.attrs["verdict"] == "inconclusive"
    assert {path.name for path in ib.plot_sweep(study.out)} == {"x.png", "failed.png", "big.png"}
    assert study.run("--dry-run").exit_code == 0
    assert store.read_bytes() == released.read_bytes()

    assert "30 stored trials are dropped, because infobench has changed" in study.run_again()[0]
    after = rows_of(store)
    assert all(rows < after[table] for table, rows in rows_of(released).items())


def test_a_saved_benchmark_run_is_drawn(tmp_path):
    (tmp_path / "runs").mkdir()
    run = json.loads(
        Path(shutil.copy(HERE / "benchmark-run-1.json", tmp_path / "runs")).read_bytes()
    )
    page = write_page(tmp_path).read_text("utf-8")
    assert len(run["results"]) == 4
    for name, figures in run["results"].items():
        assert name in page and f"{quantity(figures['seconds'])} at 08a3275" in page
