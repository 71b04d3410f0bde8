import stat
import sys

import pytest

from infobench.tables.drafts import replacing


def test_two_writers_each_leave_a_whole_file(tmp_path):
    path = tmp_path / ("long" * 60 + ".csv")
    with replacing(path) as first, first.open("w") as file:
        file.write("first " * 10_000)
        with replacing(path) as second:
            second.write_text("second")
        assert path.read_text() == "second"
        file.write("end")
    assert [found.read_text() for found in tmp_path.iterdir()] == ["first " * 10_000 + "end"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o400])
def test_the_mode_and_a_link_are_kept_and_the_draft_is_private(tmp_path, mode):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch()
    real.chmod(mode)
    link.symlink_to(real)
    with replacing(link) as draft:
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600
        draft.write_text("new")
    assert (link.is_symlink(), real.read_text()) == (True, "new")
    assert stat.S_IMODE(real.stat().st_mode) == mode
