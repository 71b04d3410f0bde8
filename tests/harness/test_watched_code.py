"""A stored trial counts only while its code does the same, and a run says what it has dropped."""

import importlib
import sys

import pytest

import infobench as ib
from infobench.harness.errors import SweepError, SweepStopped
from tests.studies import DRAW, Study

STUDY = """
import functools, threading
import helper
SCALE, CONFIG, UNUSED, LOCK = 1, {"shift": 0}, object(), threading.Lock()
GUARDED = {"lock": LOCK, "value": 0}
class Model:
    weight = 1
    def __call__(self): return self.weight
@functools.cache
def base(): return helper.BASE
def run(*, rng, config=CONFIG):
    with LOCK:
        return {"x": SCALE * Model()() * base() + config["shift"] + GUARDED["value"] + helper.f()}
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    (tmp_path / "helper.py").write_text("BASE = 2\ndef f(): return 0")
    (tmp_path / "lab.py").write_text(STUDY)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield importlib.import_module("lab")
    del sys.modules["lab"], sys.modules["helper"]


def swept(function, **options):
    trials = ib.sweep(function, **options)
    assert list(trials["message"].unique()) == [""]
    return trials["x"][0]


def test_comments_and_docstrings_drop_nothing_and_other_changes_say_what_they_drop(tmp_path):
    study = Study(tmp_path, settings="trials = 2\n[grid]\nn = [1, 2]")
    study.run()
    study.write("# A comment.\n" + DRAW.replace("    note", '    """A docstring."""\n\n    note'))
    said, _, ran = study.run_again()
    assert (ran, "dropped" in said) == (0, False)
    for source, settings, message in [
        (
            None,
            "trials = 2\n[grid]\nn = 1",
            "2 stored trials are dropped, because the grid no longer",
        ),
        (DRAW.replace("scale *", "scale +"), None, "because the module study has changed"),
        (None, "seed = 1\n[grid]\nn = 1", "2 stored trials are dropped, because the seed has"),
    ]:
        study.write(source, settings)
        assert message in study.run_again()[0]


def test_a_docstring_that_the_code_reads_counts(tmp_path):
    source = 'def run(*, rng, n):\n    "{}"\n    return dict(x=len(run.__doc__))'
    study = Study(tmp_path, source.format("a"))
    study.run()
    study.write(source.format("abc"))
    assert study.run_again()[1] == [3, 3]


def test_another_version_of_a_library_drops_the_trials(tmp_path, monkeypatch):
    def install(version):
        for old in tmp_path.glob("site/*.dist-info"):
            old.rename(old.with_suffix(".gone"))
        (info := tmp_path / f"site/mylib-{version}.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: mylib\nVersion: {version}")
        (info / "RECORD").write_text("mylib.py,,")

    install(1)
    (tmp_path / "site/mylib.py").touch()
    monkeypatch.syspath_prepend(tmp_path / "site")
    study = Study(tmp_path, DRAW.replace("    note", "    import mylib\n    note"))
    study.run()
    install(2)
    said, _, ran = study.run_again()
    assert (ran, "because the version of mylib has changed" in said) == (2, True)


def test_a_worker_with_another_version_of_a_library_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("infobench.harness.define.experiment.versions", lambda _: {"numpy": "1.0"})
    with pytest.raises(SweepStopped, match=r"it has numpy .* began with 1\.0"):
        ib.sweep(Study(tmp_path).file, out=tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        "study.SCALE = 10",
        "study.CONFIG['shift'] = 5",
        "study.Model.weight = 3",
        "study.helper.BASE = 7",
        "study.helper.f = lambda: 100",
        "study.helper.f.__code__ = (lambda: 50).__code__",
        "study.run.__kwdefaults__ = {'config': {'shift': 9}}",
    ],
)
def test_a_sweep_gives_what_a_direct_call_gives(study, change, capsys):
    assert swept(study.run) == 2
    exec(change, {"study": study, "__name__": "__main__"})
    assert swept(study.run) == study.run(rng=None)["x"] != 2
    assert "as set here, not as on import" in capsys.readouterr().err


def test_a_value_that_cannot_be_sent_or_told_from_an_edit_is_refused(study, tmp_path):
    study.GUARDED["value"] = 1
    with pytest.raises(SweepError, match=r"this process's lab\.GUARDED.*cannot be sent"):
        ib.sweep(study.run)
    study.GUARDED["value"] = 0
    (tmp_path / "helper.py").write_text("BASE = 2\ndef f(): return 100")
    assert swept(study.run) == 102
    (tmp_path / "helper.py").write_text("BASE = 30\ndef f(): return 0")
    with pytest.raises(SweepError, match=r"helper\.py has been edited.*helper\.BASE.*reload"):
        ib.sweep(study.run)


ANNOTATED = """
from typing import TYPE_CHECKING, Literal
lazy import absent
lazy import statistics
lazy from fractions import Fraction
if TYPE_CHECKING:
    from numpy.random import Generator
class Box[T]:
    def half(self, value: T, unit: absent.Unit = None) -> Generator: return Fraction(value, 2)
def run(*, rng: Generator, n: int, kind: Literal["a"] = "a", other: absent.Thing = None):
    if n < 0:
        absent.complain()
    return {"x": statistics.mean([float(Box().half(n)), 0])}
"""


def test_annotations_and_lazy_imports_work_in_a_module_and_in_a_notebook(tmp_path, capsys):
    study = Study(tmp_path, ANNOTATED, "[grid]\nn = 2e0")
    assert study.run_again()[1] == [0.5]
    for comment in ("", '"""Only a docstring."""\n    '):
        notebook = {"__name__": "__main__"}
        exec(
            ANNOTATED.replace("if n <", f"{comment}if n <").replace(
                "def half", f"{comment}def half"
            ),
            notebook,
        )
        assert swept(notebook["run"], grid={"n": 2.0}, out=tmp_path / "notebook") == 0.5
        assert ("1 of 1 trials are stored" in capsys.readouterr().err) == bool(comment)
    with pytest.raises(SweepError, match="unknown value of 'kind'"):
        ib.sweep(notebook["run"], {"n": 2, "kind": "b"})
