import pytest

import infobench as ib


@pytest.fixture(params=["cell by cell", "scanned"])
def read(request, tmp_path, monkeypatch):
    """Small files are read cell by cell and long ones scanned, so each case is read both ways."""
    if request.param == "scanned":
        monkeypatch.setattr("infobench.tables.text._FEWEST_SCANNED", 0)

    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return ib.read_table(path, **options)

    return read
