"""Each side runs its own commit's code, or the comparison is refused."""

import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import psutil
import pytest

from tests.bench.toys import bench, commit, files, git, set_benchmarks, set_costs, verdicts, write

SLOWER = "slower 1.20 (1.20 to 1.20)"
# What an editable install may do, ahead of every other way to find a module.
HOOK = """
import sys
from importlib.util import spec_from_file_location
class Finder:
    def find_spec(self, name, path=None, target=None):
        return spec_from_file_location(name, {file!r}) if name == "toy" else None
sys.meta_path.insert(0, Finder())
"""


@pytest.mark.parametrize(
    ("root", "way"), [(".", "PYTHONPATH"), ("src", "hook"), ("src", None), ("lib", "pytest.ini")]
)
def test_layouts_and_installs(repository, monkeypatch, root, way):
    shutil.rmtree("toy")
    source = repository / root / "toy" / "__init__.py"
    set_costs(path=source, same=1, worse=1)
    if way == "pytest.ini":
        write(way, f"[pytest]\npythonpath = {root}")
    elif way == "PYTHONPATH":
        monkeypatch.setenv(way, str(repository / root))
    elif way == "hook":
        write("../site/sitecustomize.py", HOOK.format(file=str(source)))
        monkeypatch.setenv("PYTHONPATH", str(repository.parent / "site"))
    commit()
    set_costs(path=source, same=1, worse=1.2)
    assert verdicts(bench("--against", "HEAD", "-k", "worse")) == {"worse": SLOWER}


def test_a_project_that_must_be_built_is_refused_until_it_has_a_command(repository, monkeypatch):
    write("toy/__init__.py", "from built import work")
    set_costs(path="source.txt", same=1, worse=1)
    commit()
    set_costs(path="source.txt", same=1, worse=1.2)
    shutil.copy("source.txt", "built.py")
    monkeypatch.setenv("PYTHONPATH", str(repository))
    result = bench("--against", "HEAD")
    assert (result.exit_code, "--install" in result.stderr) == (2, True)
    before = files()
    build = "git describe --always && python -m base64 source.txt | python -m base64 -d > built.py"
    # pip's isolated builds drop what the environment adds to the path.
    build += " && ! grep -x " + sysconfig.get_path("stdlib") + " $VIRTUAL_ENV/lib/*/*/*.pth"
    result = bench("--against", "HEAD", "-k", "worse", "--install", build)
    assert (verdicts(result), files()) == ({"worse": SLOWER}, before)


def test_a_path_that_leads_back_to_the_working_tree_is_refused(repository):
    set_benchmarks("same", preamble=f"import sys; sys.path.insert(0, {str(repository)!r})")
    result = bench("--against", "HEAD")
    assert (result.exit_code, f"imported from {repository}" in result.stderr) == (2, True)


def test_benchmarks_that_use_nothing_of_the_commit_are_refused(repository):
    git("mv", "toy/__init__.py", "tests/toy.py")
    commit()
    result = bench("--against", "HEAD")
    assert (result.exit_code, "would run the same code" in result.stderr) == (2, True)


def test_nothing_is_written_through_a_commits_link(repository):
    outside = Path(shutil.move("tests", repository.parent))
    write(outside / "kept.py", "")
    Path("tests").symlink_to(outside)
    commit()
    Path("tests").unlink()
    set_benchmarks("same")
    assert bench("--against", "HEAD").exit_code == 0
    assert (outside / "kept.py").exists() and "worse" in (outside / "test_it.py").read_text()


def test_ctrl_c_leaves_no_process_no_copy_and_no_change(repository, monkeypatch):
    sign, scratch = repository.parent / "sign", repository.parent / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    # The first call warms up. During the second, the other side is paused.
    set_costs(f"now[0] and (open({str(sign)!r}, 'w'), time.sleep(600))", same=1, worse=1)
    before = files()
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    start += "from infobench.cli import app; app()"
    with subprocess.Popen([sys.executable, "-c", start, "bench", "--against", "HEAD"]) as process:
        while not sign.exists() and process.poll() is None:
            time.sleep(0.05)
        children = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGINT)
    assert (process.returncode, len(children)) == (130, 2)
    assert psutil.wait_procs(children, timeout=10)[1] == []
    assert (files(), list(scratch.iterdir())) == (before, [])
