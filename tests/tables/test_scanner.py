"""The kernel against Python's `float`, and against the reading cell by cell."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import infobench as ib


def scanned(tmp_path, cells):
    path = tmp_path / "numbers.csv"
    path.write_text("id,a\nfirst,0.5\n" + "".join(f"r,{cell}\n" for cell in cells))
    assert path.stat().st_size > 1 << 17
    return ib.read_table(path).to_numpy()[1:, 0]


@pytest.mark.parametrize("form", ["{!r}", "{:.18e}", "{:.16E}", "{:.9f}", "{:.25g}", "{:.3g}"])
def test_every_float_is_rounded_as_python_rounds_it(tmp_path, form):
    rng = np.random.default_rng(0)
    bits = rng.integers(0, 0x7FE << 52, 10_000).view(np.float64)
    values = [
        *bits.tolist(),
        *(rng.normal(size=20_000) * 10.0 ** rng.integers(-9, 9, 20_000)).tolist(),
    ]
    cells = list(map(form.format, values))
    assert scanned(tmp_path, cells).tolist() == list(map(float, cells))


def test_numbers_at_and_beside_the_middle_of_two_floats(tmp_path):
    rng, cells = np.random.default_rng(1), []
    for low in rng.uniform(1, 10, 3000).tolist():
        middle = round((Fraction(low) + Fraction(np.nextafter(low, 11))) / 2 * 10**18)
        cells += [f"{middle + step}e-18" for step in (-1, 0, 1)]
    for whole in rng.integers(2**52, 2**53, 3000).tolist():
        cells += [f"{whole}.5", f"{2 * whole + 1}", f"{whole}5e-1", f"{2 * whole + 1}.00"]
    cells += ["9999999999999999999", "18446744073709551617", "0e999", "-0.0", "1e-400", ".5", "5."]
    assert scanned(tmp_path, cells).tolist() == list(map(float, cells))


ODD = ["", " ", "-", ".", "1e", "1e+", "+3", "1.2.3", "1,5", "5%", "1 200", "NA", "0x1", "#", "# x"]
QUOTED = [
    '"4"',
    '" 4"',
    '"a',
    'a"',
    '"a""b"',
    '"a" ',
    '"a\nb"',
    "\t",
    "\r",
    "\0",
    "é\u00a0",
    "1e999",
]
CELL = st.one_of(
    *[st.sampled_from(["7", "0.25", "-1e-3", " 12 ", "007"])] * 9, st.sampled_from(ODD + QUOTED)
)
ROW = st.one_of(*[st.lists(CELL, min_size=3, max_size=3)] * 6, st.lists(CELL, max_size=5))


@settings(
    max_examples=300, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(st.lists(ROW, max_size=4), st.sampled_from(",;\t "), st.sampled_from(["\n", "\r\n"]))
def test_scanning_changes_no_reading_and_no_message(tmp_path, monkeypatch, rows, separator, end):
    rows = [["id", "a", "b"], *[["x", "1.5", "20"]] * 8, *rows]
    path = tmp_path / "table.csv"
    path.write_bytes(end.join(map(separator.join, rows)).encode())

    def outcome(fewest):
        monkeypatch.setattr("infobench.tables.text._FEWEST_SCANNED", fewest)
        try:
            return ib.read_table(path).to_dict("split")
        except ValueError as error:
            return str(error)

    assert outcome(0) == outcome(1 << 20)
