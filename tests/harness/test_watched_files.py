"""A stored trial counts only while the files behind it are as they were."""

import shutil
import sys
import textwrap

import pytest

import infobench as ib
from tests.studies import Study, wait_for

pytestmark = pytest.mark.usefixtures("in_tmp_path")

# Arrow opens files in native code, which no hook sees.
NATIVE = """
import pyarrow as pa
def read(path): return int(pa.OSFile(str(path)).read())
def write(path, text):
    with pa.OSFile(str(path), "w") as file: file.write(text.encode())
"""
# The trial n = 2 waits for as long as the file `hold` is there.
HELD = """
def run(*, rng, n, path=None):
    note(n)
    while n == 2 and (HERE / "hold").exists():
        time.sleep(0.02)
    return {"x": %s}
"""


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(folder, **files):
    for name, text in files.items():
        path = folder / f"{name.replace('_', '/')}.txt"
        path.parent.mkdir(exist_ok=True)
        path.write_text(str(text))


def study_of(folder, value, before="", settings="[grid]\nn = [1, 2]", parameters="n"):
    source = f"{before}\ndef run(*, rng, {parameters}):\n    note()\n    return {{'x': {value}}}"
    return Study(folder, source, settings)


@pytest.mark.parametrize("reading", ["int(open(table).read())", "read(table)"])
def test_any_parameter_may_name_a_file_and_only_its_cells_run_again(tmp_path, reading):
    grid = '[grid]\ntable = ["a.txt", "b.txt"]'
    study = study_of(tmp_path, reading, NATIVE, grid, "table")
    write(tmp_path, a=1, b=2)
    study.run()
    write(tmp_path, a=5)
    study.write(settings=f"trials = 2\n{grid}")
    said, *found = study.run_again()
    assert found == [[5, 5, 2, 2], 3]
    assert "1 stored trial is dropped, because a.txt has changed." in said
    write(tmp_path, a=1)
    assert "4 trials, 3 stored" in study.run("--dry-run").stdout
    assert study.run_again()[1:] == ([1, 1, 2, 2], 1)


def test_a_named_folder_and_a_default_path_are_watched(tmp_path):
    files = "pa.fs.LocalFileSystem().get_file_info(pa.fs.FileSelector(data))"
    value = f"read(scale) * sum(read(file.path) for file in {files})"
    parameters = "data, scale=HERE / 'scale.txt'"
    study = study_of(
        tmp_path, value, NATIVE + "import pyarrow.fs", '[grid]\ndata = "in"', parameters
    )
    write(tmp_path, in_a=1, in_b=2, scale=1)
    study.run()
    for edit, expected in [({"in_a": 5}, 7), ({"in_c": 1}, 8), ({"scale": 2}, 16)]:
        write(tmp_path, **edit)
        assert study.run_again()[1:] == ([expected], 1)
    write(tmp_path, in_a=5)  # only its date is new
    assert study.run_again()[1:] == ([16], 0)


LOAD = "import functools, subprocess, sys\ndef load(): return int((HERE / 'a.txt').read_text())\n"
READS = {
    "in the trial": ("load()", LOAD),
    "at import": ("A", LOAD + "A = load()"),
    "by an earlier trial": ("cached()", LOAD + "cached = functools.cache(load)"),
    "on a command line": (
        "int(subprocess.check_output([sys.executable, '-I', '-c', CAT, 'a.txt']))",
        LOAD + "CAT = 'import sys; print(open(sys.argv[1]).read())'",
    ),
    "for update": ("int(open('a.txt', 'r+').read())", ""),
    "in a thread": (
        "P(1).submit(load).result()",
        LOAD + "from concurrent.futures import ThreadPoolExecutor as P",
    ),
    "in a process": (
        "POOL.submit(load).result()",
        LOAD + "from concurrent.futures import ProcessPoolExecutor as P\nPOOL = P(1)",
    ),
    "by a program": (
        """int(subprocess.check_output([sys.executable, "-c", "print(open('a.txt').read())"]))""",
        LOAD,
    ),
}


@pytest.mark.parametrize("how", READS)
def test_a_file_that_the_function_opens_is_watched(tmp_path, how):
    study = study_of(tmp_path, *READS[how])
    write(tmp_path, a=1)
    study.run()
    assert study.run_again()[1:] == ([1, 1], 0)
    write(tmp_path, a=2)
    said, *found = study.run_again()
    assert (found, "2 stored trials are dropped, because a.txt" in said) == ([[2, 2], 2], True)


def test_a_named_file_that_is_cached_for_other_cells_counts_for_them_too(tmp_path):
    cache = "import functools\nload = functools.cache(lambda name: int(Path(name).read_text()))"
    grid = '[grid]\ntable = ["a.txt", "b.txt"]'
    study = study_of(tmp_path, "load(table) - load('a.txt')", cache, grid, "table")
    write(tmp_path, a=1, b=10)
    study.run()
    write(tmp_path, a=3)
    assert study.run_again()[1] == [0, 7]


def test_a_file_that_appears_in_a_listing_or_was_missed_is_a_change(tmp_path):
    before = "def extra(): return int(open('c.txt').read()) if Path('c.txt').exists() else 0"
    value = "len(list(HERE.glob('in/*.txt'))) + 10 * len(os.listdir('more')) + extra()"
    study = study_of(tmp_path, value, before, "[grid]\nn = 1")
    write(tmp_path, in_a=0, more_a=0)
    study.run()
    (tmp_path / "in/notes.md").touch()
    assert study.run_again()[1:] == ([11], 0)
    for edit, expected in [({"in_b": 0}, 12), ({"more_b": 0}, 22), ({"c": 100}, 122)]:
        write(tmp_path, **edit)
        assert study.run_again()[1:] == ([expected], 1)


def test_what_the_run_writes_does_not_count(tmp_path):
    source = """
    import sqlite3, subprocess, sys, tempfile, warnings
    def run(*, rng, n, log, folder, native):
        note()
        warnings.warn("whose line is read from this file")
        with open(log, "a") as file:
            print(n, file=file)
        seen = Path(log).read_text() + str(os.listdir(folder))
        Path(folder, f"{rng.random()}.txt").write_text(seen)
        os.makedirs(native, exist_ok=True)
        write(f"{native}/{n}", str(rng.random()))
        with tempfile.NamedTemporaryFile() as scratch:
            write(scratch.name, str(n))
            Path(scratch.name).read_text()
        with tempfile.TemporaryDirectory() as scratch:
            write(f"{scratch}/x", str(n))
            Path(scratch, "x").read_text()
        write(f"{folder}/native{rng.random()}", "")
        subprocess.run([sys.executable, "-S", "-c", f"print({n}, file=open('made{n}', 'w'))"])
        with sqlite3.connect("notes.db", timeout=60) as notes:
            notes.execute(f"CREATE TABLE IF NOT EXISTS t{n}_{rng.integers(10**9)} (x)")
        return {"x": int(Path(f"made{n}").read_text()) * int(Path("a.txt").read_text())}
    """
    grid = '[grid]\nn = [1, 2]\nlog = "log.txt"\nfolder = "kept"\nnative = "native/"'
    study = Study(tmp_path, NATIVE + textwrap.dedent(source), grid)
    write(tmp_path, a=1, kept_old=0, log="")
    assert study.run_again("--jobs", 2)[1:] == ([1, 2], 2)
    study.write(settings=f"trials = 3\n{grid}")
    said, *found = study.run_again("--jobs", 2)
    assert (found, "dropped" in said) == ([[1, 1, 1, 2, 2, 2], 4], False)
    write(tmp_path, a=2)
    assert study.run_again()[1:] == ([2, 2, 2, 4, 4, 4], 6)


@pytest.mark.parametrize(
    ("reading", "named"),
    [
        ("int(Path('a.txt').read_text())", ""),
        ("read(path)", 'path = "a.txt"'),
        ("os.system('exit') + int(open(path, 'r+').read())", 'path = "a.txt"'),
        (
            "int(MAPPED[:1])}\nimport mmap\nMAPPED = mmap.mmap(os.open('a.txt', os.O_RDWR), 1)\n{0",
            "",
        ),
    ],
)
def test_an_edit_during_the_run_stops_it_and_mixes_nothing(tmp_path, reading, named):
    study = Study(tmp_path, NATIVE + HELD % reading, f"[grid]\nn = [1, 2, 3]\n{named}")
    write(tmp_path, a=1)
    (tmp_path / "hold").touch()
    process = study.start()
    wait_for(lambda: "2" in study.calls)
    write(tmp_path, a=2)
    (tmp_path / "hold").unlink()
    said = process.communicate(timeout=120)[1]
    assert (process.returncode, "a.txt has changed since the run began" in said) == (1, True)
    assert ib.load_sweep(study.out).empty
    assert study.run_again()[1] == [2, 2, 2]


def test_a_file_that_was_written_once_counts_when_it_is_edited(tmp_path):
    before = LOAD + "def fetch(): return Path('a.txt').exists() or Path('a.txt').write_text('1')"
    study = study_of(tmp_path, "fetch() and load()", before)
    study.run()
    assert study.run_again()[1:] == ([1, 1], 0)
    write(tmp_path, a=20)
    assert study.run_again()[1:] == ([20, 20], 2)


def test_a_pattern_names_its_matches_and_a_python_file_may_be_data(tmp_path):
    value = "sum(len(pa.OSFile(path).read()) for path in glob.glob(paths))"
    study = study_of(tmp_path, value, NATIVE + "import glob", '[grid]\npaths = "in/*.py"', "paths")
    (tmp_path / "in").mkdir()
    for name, text, expected in [("a", "1", 1), ("a", "1 #", 3), ("b", "2", 4)]:
        (tmp_path / f"in/{name}.py").write_text(text)
        assert study.run_again()[1:] == ([expected], 1)


def test_many_cells_share_one_record_of_their_folder(tmp_path):
    write(tmp_path, **{f"in_{k}": k for k in range(300)})
    grid = f'[grid]\nroot = "in"\npath = {[f"in/{k}.txt" for k in range(300)]}'
    study = study_of(tmp_path, "int(open(path).read())", settings=grid, parameters="root, path")
    assert study.run_again()[1:] == (list(range(300)), 300)
    assert (study.out / "store.sqlite").stat().st_size < 300 * 4000


def test_a_copy_of_the_study_follows_its_own_files(tmp_path):
    (first := tmp_path / "first").mkdir()
    study = study_of(first, "load()", LOAD)
    write(first, a=1)
    study.run()
    copy = study_of(shutil.copytree(first, tmp_path / "copy"), "load()", LOAD)
    moved = study_of(shutil.copytree(first, tmp_path / "moved"), "load()", LOAD)
    write(copy.folder, a=2)
    assert copy.run_again()[1:] == ([2, 2], 2)
    shutil.rmtree(first)
    assert moved.run_again()[1:] == ([1, 1], 0)


def test_a_study_may_name_its_own_folder(tmp_path):
    study = study_of(
        tmp_path, "1", settings='[grid]\ndata = "."\nmark = "/"', parameters="data, mark"
    )
    study.run()
    assert study.run_again()[1:] == ([1], 0)


def test_a_folder_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("infobench.harness.define.cells.MOST_FILES", 1)
    write(tmp_path, in_a=1, in_b=1)
    result = study_of(tmp_path, "1", settings='[grid]\nn = "in"').run()
    assert (result.exit_code, "n = 'in' names a folder of over 1 files" in result.stderr) == (
        2,
        True,
    )


@pytest.mark.parametrize("listed", [False, True])
def test_a_helper_beside_a_dist_info_folder_is_watched(tmp_path, listed):
    study = study_of(tmp_path, "helper.X", "import helper")
    (tmp_path / "helper-1.dist-info").mkdir()
    (tmp_path / "helper-1.dist-info/RECORD").write_text("helper.py,," * listed)
    try:
        for text, expected in [
            ("X = 1", ([1, 1], 2)),
            ("X = 20", ([20, 20], 2)),
            ("X = 20  # !", ([20, 20], 0)),
        ]:
            (tmp_path / "helper.py").write_text(text)
            assert study.run_again()[1:] == expected
    finally:
        sys.modules.pop("helper", None)


def test_a_trials_child_processes_run_the_snapshot(tmp_path):
    source = "from concurrent.futures import ProcessPoolExecutor\ndef value(): return 1\n"
    source += HELD % "ProcessPoolExecutor(1).submit(value).result()"
    study = Study(tmp_path, source, "[grid]\nn = [2, 3]")
    (tmp_path / "hold").touch()
    process = study.start()
    wait_for(lambda: study.calls)
    study.write(source.replace("return 1", "return 200"))
    (tmp_path / "hold").unlink()
    process.communicate(timeout=120)
    assert (process.returncode, list(study.results["x"])) == (0, [1, 1])


def test_a_users_sitecustomize_still_runs_in_child_processes(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("X = 4")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    child = """[sys.executable, "-c", "import sys; print(sys.modules['sitecustomize'].X)"]"""
    study = study_of(tmp_path, f"int(subprocess.check_output({child}))", LOAD)
    assert study.run_again()[1] == [4, 4]
