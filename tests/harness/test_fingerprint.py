import sys

import pytest

from infobench.harness.watch.fingerprint import fingerprint

CELL = """
import numba, numpy as np
LIMIT, NAMES, UNUSED = np.arange(3), {"a", "b"}, 1
class Model:
    def score(self): return 1
@numba.njit
def fast(x): return x + 2
def again(n): return again(n - 1) if n else 3
def run(*, rng, n=4):
    return {"x": [Model().score() + fast(n) + again(n) + LIMIT.sum() for _ in NAMES]}
"""


def identity(source, file="cell-1"):
    notebook = {"__name__": "__main__", "__file__": file}
    exec(compile(source, file, "exec"), notebook)
    return fingerprint(notebook["run"])[0]


def test_a_notebook_function_keeps_its_identity_when_it_is_defined_again():
    assert identity(CELL) == identity("\n\n" + CELL.replace('"}, 1', '"}, 2'), "cell-2")
    assert identity(CELL) == identity(CELL + "fast(1)")


def test_any_change_to_what_it_uses_changes_it():
    edits = [("return 1", "return 5"), ("+ 2", "+ 5"), ("else 3", "else 5"), ("n=4", "n=5")]
    edits += [("arange(3)", "arange(5)"), ('"b"', '"c"'), (".sum()", ".max()")]
    assert len({identity(CELL), *(identity(CELL.replace(*edit)) for edit in edits)}) == 8


def test_compiler_options_and_attributes_of_a_function_count():
    sources = [CELL.replace("njit", f"njit(fastmath={on})") for on in (True, False)]
    sources += [f"{CELL}again.scale = {scale}" for scale in (1, 2)]
    assert len({identity(source) for source in sources}) == 4


@pytest.mark.parametrize(
    "source",
    [
        "from lab.deep.part import cached\ndef run(): return cached()",
        "import lab.deep.part\ndef run(): return lab.deep.part.cached()",
        "def run():\n    from lab.deep import part",
        "def run():\n    def inner():\n        import lab.deep.part",
    ],
)
def test_the_modules_that_it_uses_are_found(source, tmp_path, monkeypatch):
    (tmp_path / "lab/deep").mkdir(parents=True)
    (tmp_path / "lab/deep/part.py").write_text(
        "import functools\n@functools.cache\ndef cached(): 1"
    )
    monkeypatch.syspath_prepend(tmp_path)
    notebook = {"__name__": "__main__"}
    try:
        exec(source, notebook)
        assert "lab.deep.part" in fingerprint(notebook["run"])[1]
    finally:
        for name in ("lab", "lab.deep", "lab.deep.part"):
            sys.modules.pop(name, None)
